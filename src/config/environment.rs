//! The process's environment, read once and handed down.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// It holds secrets, so it cannot be printed.
#[derive(Clone, Default)]
pub struct Environment(Arc<BTreeMap<String, String>>);

impl Environment {
    pub fn of_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// The value without the white space that pasting adds. CI sets unused variables empty, so empty is unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        let value = self.0.get(name)?.trim();
        (!value.is_empty()).then_some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.trim()))
    }

    pub fn in_ci(&self) -> bool {
        self.get("GITLAB_CI").is_some()
    }

    /// Where OpenCode and fetched repositories are kept between runs.
    pub fn cache_dir(&self) -> Option<PathBuf> {
        let under =
            |name: &str, rest: &str| self.get(name).map(|dir| PathBuf::from(dir).join(rest));
        self.get("TRIBUNAL_CACHE")
            .map(PathBuf::from)
            .or_else(|| under("XDG_CACHE_HOME", "tribunal"))
            .or_else(|| under("HOME", ".cache/tribunal"))
    }
}

impl<Name: Into<String>, Value: Into<String>> FromIterator<(Name, Value)> for Environment {
    fn from_iter<Pairs: IntoIterator<Item = (Name, Value)>>(pairs: Pairs) -> Self {
        let pairs = pairs
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        Self(Arc::new(pairs.collect()))
    }
}
