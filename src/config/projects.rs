//! The operator's `[[projects]]` sections: settings that hold only for some projects.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::formats::Glob;
use super::store::SettingStore;
use crate::domain::Globs;

/// A section's other keys are the tables that a repository may set. `file::SCHEMA` copies them in.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProjectSelector {
    /// The projects that the section is for, as patterns such as "platform/**".
    #[schemars(with = "Vec<Glob>")]
    pub paths: Vec<String>,
}

#[derive(Clone)]
pub struct ProjectSection {
    pub paths: Vec<String>,
    pub settings: SettingStore,
}

/// Whether the patterns cover a project's path. Each starts at the top-level group, and letter case does not count.
pub fn matches_project(patterns: &[String], project: &str) -> bool {
    let anchored = |pattern: &String| {
        let (not, path) = pattern.split_at(usize::from(pattern.starts_with('!')));
        format!("{not}/{}", path.to_lowercase().trim_start_matches('/'))
    };
    let patterns: Vec<String> = patterns.iter().map(anchored).collect();
    Globs::new(&patterns).is_ok_and(|globs| globs.matches(&project.to_lowercase()))
}
