//! Cases from a data file of AACR-Bench. It names commits, which are fetched when their case is run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail};
use serde::Deserialize;
use url::Url;

use super::case::{Case, Code, Label, Suite};
use crate::config::SettingsFile;
use crate::domain::{SetupError, Sha, Side};
use crate::git::{Remote, Repository};
use crate::io::net;
use crate::review::Run;
use crate::view::prompt::ChangeDescription;

const MAX_FILE_BYTES: usize = 64 << 20;
const CREDIT: &str = "The labels are from AACR-Bench (github.com/alibaba/aacr-bench, Apache-2.0). Its authors and \
                      annotators wrote some, and checked the rest, which models wrote.";
const CAVEAT: &str = "Many of its labels are about readability, which Tribunal does not comment on by design. It has no clean \
                      changes, and no titles or descriptions.";

#[derive(Deserialize)]
struct AacrRecord {
    /// The tip of the target branch, which is often ahead of the merge base.
    source_commit: Sha,
    /// The head of the pull request.
    target_commit: Sha,
    #[serde(rename = "githubPrUrl")]
    url: String,
    project_main_language: Option<String>,
    comments: Vec<AacrComment>,
}

#[derive(Deserialize)]
struct AacrComment {
    note: String,
    path: String,
    side: Option<String>,
    from_line: Option<u32>,
    to_line: Option<u32>,
}

pub async fn aacr_bench(file: &Path, run: &Run) -> Result<Suite> {
    let refuse = |problem: String| {
        SetupError(format!(
            "{} {problem}. Give --aacr the file positive_samples.json of AACR-Bench.",
            file.display()
        ))
    };
    // Both of its files have the same shape, so only the name tells them apart.
    if file
        .file_name()
        .is_some_and(|name| name.eq_ignore_ascii_case("negative_samples.json"))
    {
        bail!(refuse(
            "holds the comments that were judged wrong".to_owned()
        ));
    }
    let bytes = net::read_file(file, MAX_FILE_BYTES);
    let bytes = bytes.map_err(|error| refuse(format!("cannot be read ({error})")))?;
    let decoded = SettingsFile::decode(&file.to_string_lossy(), &bytes);
    if let Some(problem) = decoded.encoding_problem {
        run.events.warn(problem);
    }
    let records: Vec<AacrRecord> = serde_json::from_str(&decoded.text)
        .map_err(|error| refuse(format!("is in another format ({error})")))?;
    if records.is_empty() {
        bail!(refuse("is empty".to_owned()));
    }

    let mut repositories: BTreeMap<String, Repository> = BTreeMap::new();
    let (mut cases, mut names) = (Vec::new(), BTreeSet::new());
    for (index, record) in records.into_iter().enumerate() {
        let (url, project, number) = pull_request(&record.url)
            .ok_or_else(|| refuse(format!("has no pull request's URL in record {}", index + 1)))?;
        if !repositories.contains_key(&url) {
            // Never with a token: ours is GitLab's, and the file chooses the host.
            let remote = Remote {
                url: url.clone(),
                logins: Vec::new(),
            };
            let repository =
                Repository::for_remote(remote, None, None, &run.scratch, &run.env).await?;
            repositories.insert(url.clone(), repository);
        }
        let group = format!("{project}#{number}");
        let name = match names.insert(group.clone()) {
            true => group.clone(),
            false => format!("{group} (record {})", index + 1),
        };
        cases.push(Case {
            name,
            group,
            clean: false,
            labels: record
                .comments
                .into_iter()
                .map(AacrComment::into_label)
                .collect(),
            kinds: record
                .project_main_language
                .iter()
                .map(|language| language.to_lowercase())
                .collect(),
            details: ChangeDescription {
                title: format!("Pull request {number}"),
                ..ChangeDescription::default()
            },
            code: Code::Commits {
                repository: repositories[&url].clone(),
                target: record.source_commit,
                base: None,
                head: record.target_commit,
                hints: vec![format!("refs/pull/{number}/head"), "HEAD".to_owned()],
                public: true,
            },
        });
    }
    Ok(Suite {
        name: "AACR-Bench".to_owned(),
        notes: vec![CREDIT.to_owned(), CAVEAT.to_owned()],
        cases,
        traffic: None,
    })
}

/// The repository's URL, its `owner/name`, and the number.
fn pull_request(url: &str) -> Option<(String, String, u64)> {
    let (repository, rest) = url.trim().rsplit_once("/pull/")?;
    let number = rest.split(['/', '#', '?']).next()?.parse().ok()?;
    let parsed = Url::parse(repository).ok()?;
    let mut segments = parsed.path_segments()?;
    let (name, owner) = (segments.next_back()?, segments.next_back()?);
    Some((repository.to_owned(), format!("{owner}/{name}"), number))
}

impl AacrComment {
    /// A comment with no line is about the whole file.
    fn into_label(self) -> Label {
        let lines = || self.from_line.into_iter().chain(self.to_line);
        let old = self
            .side
            .is_some_and(|side| side.eq_ignore_ascii_case("left"));
        Label {
            path: self.path,
            side: if old { Side::Old } else { Side::New },
            line: lines().min().unwrap_or(1),
            end_line: lines().max().unwrap_or(u32::MAX),
            reviewer: None,
            description: self.note,
        }
    }
}
