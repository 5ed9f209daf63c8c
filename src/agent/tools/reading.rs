//! The tools with which agents read the repository. Answers come from git objects, and are bounded.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use serde_json::Value;

use crate::domain::diff;
use crate::domain::{Change, Globs, Side, counted};
use crate::git::{FileContent, MAX_FILE_BYTES, Repository, decode};
use crate::sanitize::{clip, fence};

const MAX_ANSWER_BYTES: usize = 32 * 1024;
const MAX_LINES: usize = 600;
const MAX_LINE_CHARS: usize = 2000;
const MAX_MATCHES: usize = 60;
const MAX_MATCH_CHARS: usize = 240;
const MAX_PATTERN_BYTES: usize = 1000;
const MAX_PATHS: usize = 200;
const MAX_SUGGESTIONS: usize = 3;

/// What the model is told, either way.
type Answer = Result<String, String>;

#[derive(Clone)]
pub struct RepositoryTools {
    repository: Repository,
    change: Arc<Change>,
}

impl RepositoryTools {
    pub fn new(repository: Repository, change: Arc<Change>) -> Self {
        Self { repository, change }
    }

    /// None if `tool` is not one of the four reading tools.
    pub async fn call(&self, tool: &str, arguments: &Value) -> Option<Result<String, String>> {
        let arguments = Arguments(arguments);
        Some(match tool {
            "read_file" => self.read_file(arguments).await,
            "search" => self.search(arguments).await,
            "list_files" => self.list_files(arguments).await,
            "read_diff" => self.read_diff(arguments),
            _ => return None,
        })
    }

    async fn read_file(&self, arguments: Arguments<'_>) -> Answer {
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

    async fn search(&self, arguments: Arguments<'_>) -> Answer {
        let pattern = arguments
            .text("pattern")?
            .ok_or("Give `pattern`, a regular expression.")?;
        if pattern.len() > MAX_PATTERN_BYTES || pattern.contains(['\n', '\0']) {
            return Err(format!(
                "`pattern` is matched against single lines. Give one line of at most {MAX_PATTERN_BYTES} bytes."
            ));
        }
        let (head, within) = (
            &self.change.head,
            arguments.path("path")?.unwrap_or_default(),
        );
        if !within.contains(['*', '?'])
            && self
                .repository
                .read(head, within)
                .await
                .map_err(failure)?
                .is_none()
        {
            return Err(self.no_such_path(Side::New, within).await);
        }
        let found = self
            .repository
            .search(head, pattern, within, MAX_MATCHES + 1)
            .await
            .map_err(failure)?;
        let (mut listing, mut last_path) = (String::new(), "");
        for hit in found.matches.iter().take(MAX_MATCHES) {
            if hit.path != last_path {
                listing.extend([&hit.path, "\n"]);
                last_path = &hit.path;
            }
            let _ = writeln!(
                listing,
                "  {} {}",
                hit.line,
                clip(hit.text.trim(), MAX_MATCH_CHARS)
            );
        }
        let mut answer = if listing.is_empty() {
            "No match.".to_owned()
        } else {
            fence(listing.trim_end())
        };
        if found.literal {
            answer.push_str(
                "\nThe pattern is not a valid regular expression, so it was taken as plain text.",
            );
        }
        if found.timed_out {
            answer.push_str("\nTime ran out before every file was searched. Give a `path` or a simpler pattern.");
        } else if found.matches.len() > MAX_MATCHES {
            let _ = write!(
                answer,
                "\nThese are the first {MAX_MATCHES} matches. For the rest, narrow `pattern` or give a `path`."
            );
        }
        Ok(answer)
    }

    async fn list_files(&self, arguments: Arguments<'_>) -> Answer {
        let glob = arguments.path("glob")?.filter(|glob| !glob.is_empty());
        let mut paths = self
            .repository
            .list(&self.change.head, "")
            .await
            .map_err(failure)?;
        if let Some(glob) = glob {
            // A name such as `app/[id]` is meant as it stands.
            let below = format!("{glob}/");
            if paths.iter().any(|path| path.starts_with(&below)) {
                paths.retain(|path| path.starts_with(&below));
            } else {
                let globs = Globs::new(&[glob])
                    .map_err(|_| "`glob` is not valid. Write it like `src/**/*.py`.")?;
                paths.retain(|path| globs.matches(path));
            }
        }
        Ok(match paths.len() {
            0 => "No file matches. A glob is like a line of .gitignore: `*.py`, `src/` or `src/**/test_*`.".into(),
            1..=MAX_PATHS => fence(&paths.join("\n")),
            count => format!("{count} files match, so directories are folded. For more, give a narrower `glob`.\n{}", fence(&folded(&paths))),
        })
    }

    fn read_diff(&self, arguments: Arguments<'_>) -> Answer {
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

    async fn no_such_path(&self, side: Side, path: &str) -> String {
        let paths = self
            .repository
            .list(self.change.commit(side), "")
            .await
            .unwrap_or_default();
        let near = suggestions(path, paths.iter().map(String::as_str));
        format!(
            "There is no such path. Paths start at the repository's root; list_files shows them.{near}"
        )
    }
}

fn failure(error: anyhow::Error) -> String {
    format!("The repository could not be read: {error:#}")
}

fn excerpt(text: &str, side: Side, arguments: Arguments) -> Answer {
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

/// The entries of the deepest directory that holds all the paths, its subdirectories first.
fn folded(paths: &[String]) -> String {
    let first = paths.first().map_or("", String::as_str);
    let mut parents = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
    let shared = parents
        .find(|parent| paths.iter().all(|path| path.starts_with(parent)))
        .map_or(0, str::len);
    let (mut directories, mut files) = (BTreeMap::<&str, usize>::new(), Vec::new());
    for path in paths {
        match path[shared..].find('/') {
            Some(at) => *directories.entry(&path[..=shared + at]).or_default() += 1,
            None => files.push(path),
        }
    }
    let left_out = (directories.len() + files.len()).saturating_sub(MAX_PATHS);
    let directories = directories
        .into_iter()
        .map(|(name, count)| format!("{name} ({})", counted(count, "file")));
    let mut lines: Vec<String> = directories
        .chain(files.into_iter().cloned())
        .take(MAX_PATHS)
        .collect();
    if left_out > 0 {
        lines.push(format!("and {left_out} more"));
    }
    lines.join("\n")
}

/// Paths whose file name is the wanted one, or nearly.
fn suggestions<'a>(wanted: &str, paths: impl Iterator<Item = &'a str>) -> String {
    const MAX_TYPOS: usize = 2;
    const MAX_COMPARED: usize = 500;
    let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_lowercase();
    let wanted_name = name(wanted);
    let mut near: Vec<(usize, &str)> = paths
        .filter_map(|path| {
            let name = name(path);
            let comparable = name.len().abs_diff(wanted_name.len()) <= MAX_TYPOS;
            let typos = comparable.then(|| strsim::levenshtein(&name, &wanted_name))?;
            (typos <= MAX_TYPOS).then_some((typos, path))
        })
        .collect();
    near.sort_unstable();
    near.truncate(MAX_COMPARED);
    near.sort_by_cached_key(|&(typos, path)| (typos, strsim::levenshtein(path, wanted)));
    let best: Vec<&str> = near
        .iter()
        .take(MAX_SUGGESTIONS)
        .map(|(_, path)| *path)
        .collect();
    if best.is_empty() {
        String::new()
    } else {
        format!(" Did you mean:\n{}", fence(&best.join("\n")))
    }
}

/// Arguments as models write them: null or empty for what they leave out, and numbers as strings.
#[derive(Clone, Copy)]
struct Arguments<'a>(&'a Value);

impl<'a> Arguments<'a> {
    fn given(self, name: &str) -> Option<&'a Value> {
        self.0
            .get(name)
            .filter(|value| !value.is_null() && value.as_str() != Some(""))
    }

    fn text(self, name: &str) -> Result<Option<&'a str>, String> {
        let text = |value: &'a Value| {
            value
                .as_str()
                .ok_or_else(|| format!("`{name}` must be a string."))
        };
        self.given(name).map(text).transpose()
    }

    fn path(self, name: &str) -> Result<Option<&'a str>, String> {
        match self.text(name)? {
            Some(path) if path.len() > MAX_LINE_CHARS || path.contains('\0') => {
                Err(format!("`{name}` is not a path."))
            }
            Some(".") => Ok(Some("")),
            path => Ok(path.map(|path| path.trim_start_matches("./").trim_matches('/'))),
        }
    }

    fn required_path(self) -> Result<&'a str, String> {
        self.path("path")?
            .ok_or_else(|| "Give `path`, from the repository's root.".into())
    }

    /// A negative number reads as 0.
    fn number(self, name: &str) -> Result<Option<usize>, String> {
        let number = |value: &Value| {
            let number = value
                .as_f64()
                .or_else(|| value.as_str()?.trim().parse().ok());
            number
                .map(|number| number as usize)
                .ok_or_else(|| format!("`{name}` must be a number."))
        };
        self.given(name).map(number).transpose()
    }

    fn side(self) -> Result<Side, String> {
        match self.text("side")?.map(str::to_lowercase).as_deref() {
            None | Some("new") => Ok(Side::New),
            Some("old") => Ok(Side::Old),
            Some(_) => Err("`side` is \"new\" or \"old\".".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::git::tests::{Project, delete, link, put, source};

    async fn shop() -> (Project, RepositoryTools) {
        let project = Project::new();
        let mut before = vec![
            put("shop/orders.py", "total(a)\nrefund(b)\n"),
            put("gone.py", "old\n"),
            put("app/[id]/page.tsx", "page\n"),
        ];
        before.extend((0..250).map(|name| put(&format!("many/{}/{name}", name % 2), "x\n")));
        let after = [
            put("long.py", source("line", 5000)),
            delete("gone.py"),
            link("notes", "../outside"),
        ];
        let (repository, change) = project.change(&before, &after).await;
        (project, RepositoryTools::new(repository, Arc::new(change)))
    }

    #[tokio::test]
    async fn answers_are_numbered_bounded_and_say_how_to_go_on() {
        let (_project, reader) = shop().await;
        let calls = [
            (
                "read_file",
                json!({"path": "./shop/orders.py", "start_line": "2", "end_line": null}),
                fence("2 refund(b)"),
            ),
            (
                "read_file",
                json!({"path": "gone.py", "side": "old"}),
                fence("1 old"),
            ),
            (
                "read_file",
                json!({"path": "long.py"}),
                "start_line 601".into(),
            ),
            ("read_file", json!({"path": "notes"}), "not followed".into()),
            (
                "search",
                json!({"pattern": r"\bref\w+"}),
                fence("shop/orders.py\n  2 refund(b)"),
            ),
            (
                "search",
                json!({"pattern": "total(", "path": "**/*.py"}),
                fence("shop/orders.py\n  1 total(a)"),
            ),
            (
                "search",
                json!({"pattern": "page", "path": "app/[id]"}),
                "1 page".into(),
            ),
            (
                "search",
                json!({"pattern": "--total", "path": "shop/"}),
                "No match".into(),
            ),
            (
                "search",
                json!({"pattern": "line"}),
                "first 60 matches".into(),
            ),
            (
                "list_files",
                json!({"glob": "*.py"}),
                fence("long.py\nshop/orders.py"),
            ),
            (
                "list_files",
                json!({"glob": "app/[id]"}),
                fence("app/[id]/page.tsx"),
            ),
            (
                "list_files",
                json!({"glob": "many"}),
                fence("many/0/ (125 files)\nmany/1/ (125 files)"),
            ),
            ("list_files", json!({}), "many/ (250 files)".into()),
            (
                "read_diff",
                json!({"path": "long.py"}),
                "part 1 of 3".into(),
            ),
            (
                "read_diff",
                json!({"path": "long.py", "part": 3}),
                "5000 + line 5000;".into(),
            ),
        ];
        for (tool, arguments, expected) in calls {
            let answer = reader.call(tool, &arguments).await.unwrap().unwrap();
            assert!(answer.contains(&expected), "{tool} {arguments}: {answer}");
            assert!(answer.len() < MAX_ANSWER_BYTES + 500);
        }
        assert_eq!(reader.call("submit_findings", &json!({})).await, None);
    }

    #[tokio::test]
    async fn errors_say_how_to_mend_the_call() {
        let (_project, reader) = shop().await;
        let calls = [
            (
                "read_file",
                json!({"path": "src/order.py"}),
                "shop/orders.py",
            ),
            (
                "read_file",
                json!({"path": "../origin.git/config"}),
                "no such path",
            ),
            ("read_file", json!({"path": "gone.py"}), "side \"old\""),
            ("read_file", json!({"path": "shop"}), "list_files"),
            (
                "read_file",
                json!({"path": "long.py", "start_line": 1e30}),
                "5000 lines",
            ),
            ("read_file", json!({"path": 3}), "must be a string"),
            ("search", json!({}), "`pattern`"),
            (
                "search",
                json!({"pattern": "a", "path": "nowhere"}),
                "no such path",
            ),
            ("list_files", json!({"glob": "[a"}), "not valid"),
            ("read_diff", json!({"path": "Long.py"}), "long.py"),
        ];
        for (tool, arguments, expected) in calls {
            let error = reader.call(tool, &arguments).await.unwrap().unwrap_err();
            assert!(error.contains(expected), "{tool} {arguments}: {error}");
        }
    }
}
