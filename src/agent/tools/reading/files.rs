//! `read_file` and `read_diff`.

use std::fmt::Write;

use super::paths::suggestions;
use super::{Answer, RepositoryTools, ToolArguments, failure};
use crate::domain::{Side, counted, diff};
use crate::git::{FileContent, MAX_FILE_BYTES, decode};
use crate::sanitize::{clip, fence};

pub(super) const MAX_ANSWER_BYTES: usize = 32 * 1024;
const MAX_LINES: usize = 600;
const MAX_LINE_CHARS: usize = 2000;

impl RepositoryTools {
    pub(super) async fn read_file(&self, arguments: ToolArguments<'_>) -> Answer {
        let (asked, side) = (arguments.required_path()?, arguments.side()?);
        let changed = self.change.file(asked);
        let path = match (changed, side) {
            (Some(file), Side::Old) if file.old.is_some() => &file.old_path,
            _ => asked,
        };
        let content = self
            .repository
            .read(self.change.commit(side), path)
            .await
            .map_err(failure)?;
        match content {
            Some(FileContent::Text(bytes)) => excerpt(&decode(&bytes), side, arguments),
            Some(FileContent::Symlink(target)) => Ok(format!(
                "This is a symlink, which is not followed. It points to:\n{}",
                fence(&clip(&target, MAX_LINE_CHARS))
            )),
            Some(FileContent::Submodule(commit)) => Ok(format!(
                "This is a submodule at commit {commit}. Its files cannot be read."
            )),
            Some(FileContent::Binary) => Err("This is a binary file, which cannot be read.".into()),
            Some(FileContent::TooLarge(bytes)) => Err(format!(
                "This file has {bytes} bytes, and the limit is {MAX_FILE_BYTES}. Use search with its path."
            )),
            Some(FileContent::Directory) => {
                Err("This is a directory. Give it to list_files as the glob.".into())
            }
            None => Err(match (changed, side) {
                (Some(file), Side::New) if file.new.is_some() => {
                    format!("The change renames this file to:\n{}", fence(&file.path))
                }
                (Some(_), Side::New) => {
                    "The change deletes this file. Read it with side \"old\".".into()
                }
                (Some(_), Side::Old) => {
                    "The change adds this file. Read it with side \"new\".".into()
                }
                (None, _) => self.no_such_path(side, path).await,
            }),
        }
    }

    pub(super) fn read_diff(&self, arguments: ToolArguments<'_>) -> Answer {
        let path = arguments.required_path()?;
        let Some(file) = self.change.file(path) else {
            let changed = self.change.files.iter().map(|file| file.path.as_str());
            return Err(format!(
                "The change does not touch this path; read_file reads any file.{}",
                suggestions(path, changed)
            ));
        };
        let parts = diff::split(file, MAX_ANSWER_BYTES);
        let (number, count) = (arguments.number("part")?.unwrap_or(1).max(1), parts.len());
        let part = parts
            .get(number - 1)
            .ok_or_else(|| format!("This diff has {}.", counted(count, "part")))?;
        let mut answer = fence(&clip(
            diff::numbered(part).trim_end_matches('\n'),
            MAX_ANSWER_BYTES,
        ));
        if number < count {
            let _ = write!(
                answer,
                "\nThis is part {number} of {count}. For the next, call again with part {}.",
                number + 1
            );
        }
        Ok(answer)
    }
}

fn excerpt(text: &str, side: Side, arguments: ToolArguments) -> Answer {
    let total = text.lines().count();
    let first = arguments.number("start_line")?.unwrap_or(1).max(1);
    let wanted_last = arguments
        .number("end_line")?
        .filter(|&line| line > 0)
        .unwrap_or(total)
        .min(total);
    if total == 0 {
        return Ok("This file is empty.".into());
    }
    if first > wanted_last {
        return Err(format!(
            "This file has {}. Give a `start_line` within it, and no greater than `end_line`.",
            counted(total, "line")
        ));
    }
    let (mut listing, mut last) = (String::new(), first);
    for (number, line) in (first..=wanted_last)
        .zip(text.lines().skip(first - 1))
        .take(MAX_LINES)
    {
        if listing.len() >= MAX_ANSWER_BYTES {
            break;
        }
        let _ = writeln!(listing, "{number} {}", clip(line, MAX_LINE_CHARS));
        last = number;
    }
    let mut answer = format!(
        "Lines {first}-{last} of {total}, side {}:\n{}",
        side.name(),
        fence(listing.trim_end_matches('\n'))
    );
    if last < wanted_last {
        let _ = write!(
            answer,
            "\nFor the rest, call again with start_line {}.",
            last + 1
        );
    }
    Ok(answer)
}
