//! A library of standards: reads its files from wherever the operator keeps them, and gathers their rules.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::config::{
    Environment, FileError, MAX_RULES, SettingsFile, is_standard_name, parse_standard,
};
use crate::domain::{Rule, unmatchable_pattern};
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
    /// Says that files were not read, because there are too many rules already.
    pub past_limit: Option<String>,
    /// About what loads, but not as it was meant.
    pub warnings: Vec<String>,
    /// By id in lower case, the rule's place in `rules` and its file.
    known: BTreeMap<String, (usize, String)>,
}

impl StandardSet {
    /// A rule of an earlier call always stands. Between rules of one call, one that blocks does, or else the first.
    pub fn add(&mut self, files: &[SettingsFile]) {
        let settled = self.rules.len();
        for file in files {
            let name = &file.name;
            self.warnings.extend(file.encoding_problem.clone());
            if file.text.trim().is_empty() {
                self.warnings
                    .push(format!("{name} is empty, so it adds no rule."));
            }
            let rules = match parse_standard(file) {
                Ok(rules) => rules,
                Err(error) => {
                    self.broken.push(error);
                    continue;
                }
            };
            if self.rules.len() + rules.len() > MAX_RULES {
                self.past_limit = Some(format!(
                    "The standards have more than {MAX_RULES} rules, which is the limit, so {name} and the files after it are not read. Remove some rules."
                ));
                return;
            }
            // One per file, since its rules often share their patterns.
            self.warnings.extend(rules.iter().find_map(|rule| {
                unmatchable_pattern(&format!("the rule `{}` in {name}", rule.id), &rule.paths)
            }));
            for rule in rules {
                self.add_rule(rule, name, settled);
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
    fn too_many_rules_are_refused_in_one_file_and_over_all() {
        let with = |name: &str, count: usize| {
            let statement = |n| serde_json::json!({"slug": n, "level": "may", "text": "So."});
            let statements = Vec::from_iter((0..count).map(statement));
            let rfc =
                serde_json::json!({"rfc": name, "stage": "approved", "statements": statements});
            SettingsFile::new(name, rfc.to_string())
        };
        let mut library = StandardSet::default();
        library.add(&[with("a", MAX_RULES + 1), with("b", MAX_RULES), with("c", 1)]);
        assert!(library.broken[0].message.contains("the limit"));
        assert_eq!(library.rules.len(), MAX_RULES);
        assert!(library.past_limit.unwrap().contains("so c and the files"));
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
