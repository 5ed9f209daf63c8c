//! `search`: matching lines, those that people wrote first.

use std::collections::HashSet;
use std::fmt::Write;
use std::ops::ControlFlow;

use super::paths::{NO_FILE_MATCHES, shared_directory};
use super::{Answer, RepositoryTools, ToolArguments, failure};
use crate::domain::{Side, source};
use crate::git::SearchMatch;
use crate::sanitize::{clip, fence};

const MAX_PATTERN_BYTES: usize = 1000;
const MAX_MATCHES: usize = 60;
/// Of matches in generated files, when there are others to show.
const MAX_GENERATED_MATCHES: usize = 6;
/// The search ends when so many written files match. They are enough to fill an answer with the best.
const MAX_FILES: usize = 200;
const MAX_MATCH_CHARS: usize = 240;
/// Nobody writes a longer line by hand.
const BUNDLE_LINE_BYTES: usize = 1000;
/// Up to this many matches come with the lines around them.
const FEW_MATCHES: usize = 10;
const LINES_AROUND: u32 = 4;

/// The order in which files are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FileRole {
    Source,
    Other,
    Generated,
}

struct FileMatches {
    path: String,
    role: FileRole,
    lines: Vec<(u32, String)>,
}

/// The matches so far, of which it keeps no more than an answer could need.
#[derive(Default)]
struct Matches {
    files: Vec<FileMatches>,
    written_files: usize,
    generated_lines: usize,
}

impl Matches {
    fn add(&mut self, SearchMatch { path, line, text }: SearchMatch) -> ControlFlow<()> {
        if self.files.last().is_none_or(|file| file.path != path) {
            let role = if source::is_machine_made(&path) || text.len() > BUNDLE_LINE_BYTES {
                FileRole::Generated
            } else if source::is_product_code(&path) {
                FileRole::Source
            } else {
                FileRole::Other
            };
            if role == FileRole::Generated && self.generated_lines > MAX_MATCHES {
                return ControlFlow::Continue(());
            }
            self.written_files += usize::from(role != FileRole::Generated);
            let lines = Vec::new();
            self.files.push(FileMatches { path, role, lines });
        }
        if let Some(file) = self
            .files
            .last_mut()
            .filter(|file| file.lines.len() <= MAX_MATCHES)
        {
            self.generated_lines += usize::from(file.role == FileRole::Generated);
            file.lines
                .push((line, clip(text.trim(), MAX_MATCH_CHARS).into_owned()));
        }
        match self.written_files > MAX_FILES {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }
}

impl RepositoryTools {
    pub(super) async fn search(&self, arguments: ToolArguments<'_>) -> Answer {
        let pattern = arguments
            .text("pattern")?
            .ok_or("Give `pattern`, a regular expression.")?;
        if pattern.len() > MAX_PATTERN_BYTES || pattern.contains(['\n', '\0']) {
            return Err(format!(
                "`pattern` is matched against single lines. Give one line of at most {MAX_PATTERN_BYTES} bytes."
            ));
        }
        let (within, only) = self
            .scope(arguments.path("path")?.unwrap_or_default())
            .await?;
        let mut matches = Matches::default();
        let each = |found: SearchMatch| match &only {
            Some(paths) if !paths.contains(&found.path) => ControlFlow::Continue(()),
            _ => matches.add(found),
        };
        let end = self
            .repository
            .search(&self.change.head, pattern, &within, each);
        let end = end.await.map_err(failure)?;
        let mut answer = self.show(matches.files).await;
        if end.literal {
            answer +=
                "\nThe pattern is not a valid regular expression, so it was taken as plain text.";
        }
        if end.timed_out {
            answer += "\nTime ran out before every file was searched. Give a `path` or a simpler pattern.";
        }
        Ok(answer)
    }

    /// The file or directory that git searches and, for a glob, the files there that match it.
    async fn scope(&self, path: &str) -> Result<(String, Option<HashSet<String>>), String> {
        let entry = self.repository.read(&self.change.head, path).await;
        if entry.map_err(failure)?.is_some() {
            return Ok((path.to_owned(), None));
        }
        let paths = self.matching_paths(path).await?;
        if !paths.is_empty() {
            let directory = shared_directory(&paths).to_owned();
            Ok((directory, Some(HashSet::from_iter(paths))))
        } else if path.contains(['*', '?', '{']) {
            Err(NO_FILE_MATCHES.to_owned())
        } else {
            Err(self.no_such_path(Side::New, path).await)
        }
    }

    async fn show(&self, mut files: Vec<FileMatches>) -> String {
        if files.is_empty() {
            return "No match.".to_owned();
        }
        if files.len() > 1 {
            let paths: Vec<&str> = files.iter().map(|file| file.path.as_str()).collect();
            // Without this answer the order is only a little worse.
            let declared = self
                .repository
                .generated_among(&self.change.head, &paths)
                .await;
            let declared = declared.unwrap_or_default();
            for file in files
                .iter_mut()
                .filter(|file| declared.contains(&file.path))
            {
                file.role = FileRole::Generated;
            }
            files.sort_by_key(|file| file.role);
        }
        let count =
            |files: &[FileMatches]| files.iter().map(|file| file.lines.len()).sum::<usize>();
        let written =
            count(&files[..files.partition_point(|file| file.role != FileRole::Generated)]);
        let limit = match written {
            0 => MAX_MATCHES,
            _ => MAX_MATCHES.min(written + MAX_GENERATED_MATCHES),
        };
        let (mut listing, mut left) = (String::new(), limit);
        for file in &files {
            let lines = &file.lines[..file.lines.len().min(left)];
            if lines.is_empty() {
                break;
            }
            left -= lines.len();
            let text = match written <= FEW_MATCHES && file.role != FileRole::Generated {
                true => self.repository.text(&self.change.head, &file.path).await,
                false => Ok(None),
            };
            listing.extend([&file.path, "\n"]);
            match text {
                Ok(Some(text)) => write_with_neighbours(&mut listing, lines, &text),
                _ => lines.iter().for_each(|(number, text)| {
                    let _ = writeln!(listing, "> {number} {text}");
                }),
            }
        }
        let mut answer = fence(listing.trim_end());
        if written > limit || (written == 0 && count(&files) > limit) {
            let _ = write!(
                answer,
                "\nThese are the first {limit} matches. For the rest, narrow `pattern` or give a `path`."
            );
        } else if count(&files) > limit {
            answer += "\nThe other matches are in bundles or generated files. To see them, give their `path`.";
        }
        answer
    }
}

/// A match is marked with `>`, and a gap with `…`.
fn write_with_neighbours(listing: &mut String, matches: &[(u32, String)], text: &str) {
    let end = matches.last().map_or(0, |(last, _)| last + LINES_AROUND);
    let mut last_shown = None;
    for (number, line) in (1..=end).zip(text.lines()) {
        let distance = matches.iter().map(|(each, _)| each.abs_diff(number)).min();
        let Some(distance) = distance.filter(|&distance| distance <= LINES_AROUND) else {
            continue;
        };
        if last_shown.is_some_and(|last| last + 1 < number) {
            listing.push_str("  …\n");
        }
        let mark = if distance == 0 { '>' } else { ' ' };
        let _ = writeln!(
            listing,
            "{mark} {number} {}",
            clip(line.trim_end(), MAX_MATCH_CHARS)
        );
        last_shown = Some(number);
    }
}
