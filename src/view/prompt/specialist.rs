//! A specialist's two blocks: the context that the whole panel shares, and then its own role.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{SharedContext, prose, rules, section};
use crate::domain::diff;
use crate::domain::{ChangedFile, FileOutcome, Finding, Reviewer, Rule, counted};
use crate::sanitize::{fence, one_line};

const SECOND_PASS: &str = include_str!("../../../prompts/second-pass.md");
const QUESTION_CHARS: usize = 2000;
const FOUND_CHARS: usize = 8000;

/// Which part of the change a block shows.
#[derive(Debug, Clone, Copy)]
pub struct ShardScope {
    /// Counted from 1.
    pub shard: usize,
    pub shards: usize,
    /// The rest of the change was reviewed before.
    pub partial: bool,
}

impl ShardScope {
    fn describe(self) -> String {
        let mut text = String::new();
        if self.partial {
            text += "The rest of this merge request has been reviewed. The diff shows only what has changed since: review that. \
                     A removed line with no number came from an earlier push and cannot be quoted; quote a line beside it. \
                     Outside the diff, report only a critical fault.\n";
        }
        if self.shards > 1 {
            let Self { shard, shards, .. } = self;
            text += &format!(
                "The change is large, and the diff shows part {shard} of {shards}. Others review the other parts.\n"
            );
        }
        text
    }
}

/// Every changed file or, past `max_bytes`, every directory.
pub fn file_list(files: &[FileOutcome], max_bytes: usize) -> String {
    let line = |file: &FileOutcome| match &file.left_out {
        Some(reason) => format!("{} (not shown: {reason})\n", one_line(&file.path)),
        None => format!(
            "{} +{} -{}\n",
            one_line(&file.path),
            file.added,
            file.removed
        ),
    };
    let mut list: String = files.iter().map(line).collect();
    for depth in (1..=4).rev() {
        if list.len() <= max_bytes {
            break;
        }
        let mut directories: BTreeMap<String, usize> = BTreeMap::new();
        for file in files {
            let directory = file
                .path
                .rsplit_once('/')
                .map_or(".", |(directory, _)| directory);
            let leading: Vec<&str> = directory.split('/').take(depth).collect();
            *directories.entry(leading.join("/")).or_default() += 1;
        }
        let line = |(directory, count): (&String, &usize)| {
            format!("{}/ ({})\n", one_line(directory), counted(*count, "file"))
        };
        list = directories.iter().map(line).collect();
    }
    section("files", &prose(&list, max_bytes))
}

pub fn shared_context(
    shared_context: &SharedContext,
    file_list: &str,
    scope: ShardScope,
    files: &[Arc<ChangedFile>],
) -> String {
    let patches: Vec<String> = files
        .iter()
        .map(|file| diff::numbered(file).trim_end_matches('\n').to_owned())
        .collect();
    [
        shared_context.merge_request(),
        shared_context.comments(),
        shared_context.issues(),
        shared_context.instructions(),
        shared_context.catalogue(),
        file_list.to_owned(),
        section("scope", &scope.describe()),
        section("diff", &fence(&patches.join("\n\n"))),
    ]
    .concat()
}

/// What follows the role of a reviewer who reads after another.
pub fn second_pass(found: &[Finding]) -> String {
    let line = |finding: &Finding| {
        format!(
            "{}:{} {}\n",
            one_line(&finding.path),
            finding.line,
            one_line(&finding.title)
        )
    };
    let list = match found {
        [] => "Nothing.".to_owned(),
        found => found.iter().map(line).collect(),
    };
    section("scope", SECOND_PASS) + &section("found", &prose(&list, FOUND_CHARS))
}

pub fn role(
    shared_context: &SharedContext,
    reviewer: &Reviewer,
    applied: &[&Rule],
    question: Option<&str>,
) -> String {
    [
        section("role", reviewer.prompt.trim()),
        rules(applied),
        section("question", &prose(question.unwrap_or(""), QUESTION_CHARS)),
        shared_context.language(),
    ]
    .concat()
}
