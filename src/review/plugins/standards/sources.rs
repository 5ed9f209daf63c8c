//! A library of standards: reads its files from wherever the operator keeps them, and gathers their rules.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::config::{Environment, FileError, SettingsFile, is_standard_name, parse_standard};
use crate::domain::Rule;
use crate::forge::sources::{SourceKind, SourceReader};

pub const REPOSITORY_STANDARDS: &str = ".tribunal/standards";

const STANDARDS: SourceKind = SourceKind {
    plural: "standards",
    extension: "json",
    is_read: is_standard_name,
};

/// The files of a directory, a file, a URL or `gitlab:group/project[@ref][:path]`. The error names the place.
pub async fn read(
    place: &str,
    http: &reqwest::Client,
    env: &Environment,
) -> Result<Vec<SettingsFile>> {
    SourceReader { http, env }.files(&STANDARDS, place).await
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
}
