//! A library of standards: reads its files from wherever the operator keeps them, and gathers their rules.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use crate::config::{Environment, FileError, SettingsFile, is_standard_name, parse_standard};
use crate::domain::{Rule, clean_text};
use crate::forge::gitlab::{GitLab, Instance, ProjectRef};
use crate::io::net;

pub const REPOSITORY_STANDARDS: &str = ".tribunal/standards";

const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_FILES: usize = 1000;
const URL_TIMEOUT: Duration = Duration::from_secs(10);
const PROJECT_TIMEOUT: Duration = Duration::from_mins(1);

/// The files of a directory, a file, a URL or `gitlab:group/project[@ref][:dir]`. The error names the place.
pub async fn read(
    place: &str,
    http: &reqwest::Client,
    env: &Environment,
) -> Result<Vec<SettingsFile>> {
    let name = net::without_secrets(place);
    let files = async {
        let files = match place.strip_prefix("gitlab:") {
            Some(address) => tokio::time::timeout(PROJECT_TIMEOUT, in_project(address, http, env))
                .await
                .map_err(|_| anyhow!("GitLab did not answer in time"))??,
            None if Path::new(place).is_dir() => in_directory(place, http).await?,
            None => vec![document(place, http).await?],
        };
        // A volume that failed to mount is an empty directory, and must not pass for a library without rules.
        ensure!(!files.is_empty(), "there is no .json file");
        Ok(files)
    };
    files
        .await
        .with_context(|| format!("The standards at {name} cannot be read"))
}

async fn document(place: &str, http: &reqwest::Client) -> Result<SettingsFile> {
    let read = || net::read_place(http, place, URL_TIMEOUT, MAX_FILE_BYTES);
    let bytes = match read().await {
        // One dropped connection should not cost a whole review.
        Err(_) if net::is_url(place) => read().await?,
        result => result?,
    };
    Ok(SettingsFile::new(
        net::without_secrets(place),
        clean_text(&bytes),
    ))
}

async fn in_directory(directory: &str, http: &reqwest::Client) -> Result<Vec<SettingsFile>> {
    let mut walk = ignore::WalkBuilder::new(directory);
    walk.standard_filters(false)
        .hidden(true)
        .follow_links(true)
        .sort_by_file_path(Path::cmp);
    let mut files = Vec::new();
    for entry in walk.build() {
        let entry = entry?;
        if entry.path().is_file() && is_standard_name(&entry.file_name().to_string_lossy()) {
            ensure!(
                files.len() < MAX_FILES,
                "there are more than {MAX_FILES} .json files; name a narrower directory"
            );
            let path = entry.path().to_string_lossy();
            files.push(
                document(&path, http)
                    .await
                    .with_context(|| path.into_owned())?,
            );
        }
    }
    Ok(files)
}

/// The project, the ref and the directory. Neither a project's path nor a ref can hold a colon.
fn project_address(address: &str) -> (&str, Option<&str>, &str) {
    let (repository, directory) = address.split_once(':').unwrap_or((address, ""));
    let (project, reference) = repository.split_once('@').unwrap_or((repository, ""));
    let reference = (!reference.is_empty()).then_some(reference);
    (project.trim().trim_matches('/'), reference, directory)
}

async fn in_project(
    address: &str,
    http: &reqwest::Client,
    env: &Environment,
) -> Result<Vec<SettingsFile>> {
    let (path, reference, directory) = project_address(address);
    ensure!(
        path.contains('/'),
        "write it as gitlab:group/project[@ref][:dir]"
    );
    let gitlab = GitLab::new(Instance::from_env(env)?, env, http.clone())?;
    let project = ProjectRef::Path(path.to_owned());
    let inside = crate::domain::joined_path(directory, "");
    let files = gitlab
        .files_under(&project, reference, &inside, "json")
        .await?;
    let standards = files
        .into_iter()
        .filter(|(file, _)| is_standard_name(file.strip_prefix(&inside).unwrap_or(file)));
    Ok(standards
        .map(|(file, bytes)| SettingsFile::new(format!("gitlab:{path}:{file}"), clean_text(&bytes)))
        .collect())
}

/// Two files that give one id to different rules.
pub struct DuplicateRule {
    pub id: String,
    pub kept: String,
    pub ignored: String,
}

#[derive(Default)]
pub struct StandardSet {
    pub rules: Vec<Rule>,
    pub broken: Vec<FileError>,
    pub clashes: Vec<DuplicateRule>,
    /// By id in lower case, the rule's place in `rules` and its file.
    known: BTreeMap<String, (usize, String)>,
}

impl StandardSet {
    /// A rule of an earlier call always stands. Between rules of one call, one that blocks does, or else the first.
    pub fn add(&mut self, files: &[SettingsFile]) {
        let settled = self.rules.len();
        for file in files {
            match parse_standard(file) {
                Ok(rules) => rules
                    .into_iter()
                    .for_each(|rule| self.add_rule(rule, &file.name, settled)),
                Err(error) => self.broken.push(error),
            }
        }
    }

    fn add_rule(&mut self, rule: Rule, file: &str, settled: usize) {
        let Some((index, kept)) = self.known.get_mut(&rule.id.to_lowercase()) else {
            self.known
                .insert(rule.id.to_lowercase(), (self.rules.len(), file.to_owned()));
            self.rules.push(rule);
            return;
        };
        let earlier = &mut self.rules[*index];
        if earlier.digest() == rule.digest() {
            return;
        }
        let mut ignored = file.to_owned();
        if *index >= settled && rule.blocks() && !earlier.blocks() {
            *earlier = rule;
            std::mem::swap(kept, &mut ignored);
        }
        self.clashes.push(DuplicateRule {
            id: earlier.id.clone(),
            kept: kept.clone(),
            ignored,
        });
    }
}

impl std::fmt::Display for DuplicateRule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { id, kept, ignored } = self;
        write!(
            f,
            "The rule `{id}` in {ignored} is ignored, because {kept} defines it. Give it a slug of its own."
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rfc(file: &str, name: &str, stage: &str) -> SettingsFile {
        let statement = serde_json::json!({"slug": "utc", "level": "must", "text": "Store UTC."});
        let rfc = serde_json::json!({"rfc": name, "stage": stage, "statements": [statement]});
        SettingsFile::new(file, rfc.to_string())
    }

    #[test]
    fn an_earlier_layer_stands_whatever_a_later_one_says() {
        for (first, second) in [("enforced", "approved"), ("approved", "enforced")] {
            let mut library = StandardSet::default();
            library.add(&[rfc("operator.json", "time", first)]);
            library.add(&[
                rfc("team.json", "Time", second),
                rfc("copy.json", "time", first),
            ]);
            assert_eq!(library.rules.len(), 1);
            assert_eq!(library.rules[0].blocks(), first == "enforced");
            assert_eq!(library.clashes.len(), 1);
            assert_eq!(library.clashes[0].ignored, "team.json");
        }
    }

    #[test]
    fn within_a_layer_the_rule_that_blocks_stands() {
        let mut library = StandardSet::default();
        library.add(&[
            rfc("a.json", "time", "approved"),
            SettingsFile::new("b.json", "\n{"),
            rfc("c.json", "time", "enforced"),
        ]);
        assert!(library.rules[0].blocks());
        assert_eq!(library.clashes[0].ignored, "a.json");
        assert!(library.broken[0].brief().starts_with("b.json:2: "));
    }

    #[test]
    fn a_project_has_an_optional_ref_and_directory() {
        assert_eq!(project_address("a/b"), ("a/b", None, ""));
        assert_eq!(project_address("a/b:rfcs/@new"), ("a/b", None, "rfcs/@new"));
        assert_eq!(
            project_address("a/b/c@release/2:rfcs"),
            ("a/b/c", Some("release/2"), "rfcs")
        );
    }
}
