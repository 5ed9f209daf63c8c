//! Finds the files of the repository that a report's paths mean. Pure.
//!
//! A tool may have run in a subdirectory, in a container or on another runner, and tools for Java start at a
//! source root. So a path is matched by its ending, and the rest of the report decides between several matches.

use std::collections::{HashMap, HashSet};

use crate::domain::joined_path;

/// Every path of a commit with a slash before it, sorted by its ending.
pub struct FileIndex(Vec<String>);

/// The files that end alike.
#[derive(Clone, Copy, Default)]
struct Matches<'a> {
    files: &'a [String],
    /// Of the ending, with the slash before it.
    ending_bytes: usize,
}

impl<'a> Matches<'a> {
    /// Each file, and the directory in which the tool must have run if it meant that file.
    fn with_roots(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.files.iter().map(move |file| {
            let root = &file[..file.len() - self.ending_bytes];
            (&file[1..], root.trim_start_matches('/'))
        })
    }

    fn found(self) -> Option<Self> {
        (!self.files.is_empty()).then_some(self)
    }
}

impl FileIndex {
    pub fn new(mut paths: Vec<String>) -> Self {
        paths.iter_mut().for_each(|path| path.insert(0, '/'));
        paths.sort_unstable_by(|a, b| a.bytes().rev().cmp(b.bytes().rev()));
        Self(paths)
    }

    /// For each written path that names any file: that file, or all that it may mean equally well.
    ///
    /// `checkout` is the absolute path of the repository. `report_directory` starts at the repository's root.
    pub fn resolve(
        &self,
        written: impl Iterator<Item = String>,
        checkout: Option<&str>,
        report_directory: &str,
    ) -> HashMap<String, Vec<&str>> {
        let mut matches = HashMap::new();
        for path in written {
            if !matches.contains_key(&path)
                && let Some(found) = self.matches(&path, checkout, report_directory)
            {
                matches.insert(path, found);
            }
        }
        let mut paths_under: HashMap<&str, usize> = HashMap::new();
        let all: HashSet<_> = matches
            .values()
            .flat_map(|found| found.with_roots())
            .collect();
        for (_, root) in all {
            *paths_under.entry(root).or_default() += 1;
        }
        let likelihood = |root: &str| {
            let names = root.split('/').zip(report_directory.split('/'));
            let shared_with_report = names.take_while(|(a, b)| a == b && !a.is_empty()).count();
            let holds_report = shared_with_report == root.split_terminator('/').count();
            (paths_under[root], shared_with_report, holds_report)
        };
        let likeliest =
            |found: Matches<'_>| found.with_roots().map(|(_, root)| likelihood(root)).max();
        (matches.into_iter())
            .map(|(path, found)| {
                let best = likeliest(found);
                let files = found
                    .with_roots()
                    .filter(|(_, root)| Some(likelihood(root)) == best);
                (path, files.map(|(file, _)| file).collect())
            })
            .collect()
    }

    fn matches(
        &self,
        written: &str,
        checkout: Option<&str>,
        report_directory: &str,
    ) -> Option<Matches<'_>> {
        let forward = written.replace('\\', "/");
        let path = joined_path("", &forward);
        if !forward.starts_with('/') && forward.get(1..3) != Some(":/") {
            return match path.trim_start_matches("../") {
                below if below == path => self.ending_with(below),
                below => (self.exactly(&joined_path(report_directory, &path)))
                    .or_else(|| self.ending_with(below)),
            };
        }
        let inside =
            checkout.and_then(|root| path.strip_prefix(&joined_path("", root))?.strip_prefix('/'));
        if let Some(inside) = inside {
            // Given one file to scan, Trivy names it both as the base and as the path.
            let doubled = inside
                .rsplit_once('/')
                .filter(|(base, name)| base.ends_with(name));
            return self.exactly(inside).or_else(|| self.exactly(doubled?.0));
        }
        let shorter = path.match_indices('/').map(|(slash, _)| &path[slash + 1..]);
        let is_deep = path.matches('/').count() > 1;
        [path.as_str()]
            .into_iter()
            .chain(shorter)
            .find_map(|ending| {
                // The name alone is too little to tie a library's `index.js` to one of ours.
                if is_deep && !ending.contains('/') {
                    self.exactly(ending)
                } else {
                    self.ending_with(ending)
                }
            })
    }

    fn ending_with(&self, path: &str) -> Option<Matches<'_>> {
        let ending = format!("/{path}");
        let start = self
            .0
            .partition_point(|file| file.bytes().rev().lt(ending.bytes().rev()));
        let rest = &self.0[start..];
        let files = &rest[..rest.partition_point(|file| file.ends_with(&ending))];
        Matches {
            files,
            ending_bytes: ending.len(),
        }
        .found()
    }

    fn exactly(&self, path: &str) -> Option<Matches<'_>> {
        let all = self.ending_with(path)?;
        // The path itself sorts before all longer ones that end with it.
        (all.files[0].len() == all.ending_bytes).then(|| Matches {
            files: &all.files[..1],
            ..all
        })
    }
}

#[cfg(test)]
mod tests {
    use super::FileIndex;

    const FILES: &str = "src/a.py lib/src/a.py lib/src/b.py ab.py web/src/cart.js infra/main.tf Dockerfile \
        one/src/main/java/acme/Util.java two/src/main/java/acme/Util.java";

    /// What the first of a report's paths means.
    fn meant(written: &[&str], report_directory: &str) -> String {
        let index = FileIndex::new(FILES.split(' ').map(str::to_owned).collect());
        let paths = written.iter().map(ToString::to_string);
        let resolved = index.resolve(paths, Some("/builds/app/"), report_directory);
        let mut files = resolved.get(written[0]).cloned().unwrap_or_default();
        files.sort_unstable();
        files.join(" or ")
    }

    #[test]
    fn a_path_may_start_anywhere() {
        for (written, file) in [
            ("./src//a.py", "src/a.py"),
            ("src\\x\\..\\a.py", "src/a.py"),
            ("src/cart.js", "web/src/cart.js"),
            ("b.py", "lib/src/b.py"),
            ("../src/cart.js", "web/src/cart.js"),
            ("//builds/app/src/a.py", "src/a.py"),
            ("/builds/app/Dockerfile/Dockerfile", "Dockerfile"),
            ("/builds/apple/lib/src/a.py", "lib/src/a.py"),
            ("C:\\work\\src\\a.py", "src/a.py"),
            ("/app/src/cart.js", "web/src/cart.js"),
            ("/scan/main.tf", "infra/main.tf"),
            ("/builds/app/build/src/a.py", ""),
            ("/usr/lib/node/cart.js", ""),
            ("art.js", ""),
            ("", ""),
        ] {
            assert_eq!(meant(&[written], ""), file, "{written}");
        }
    }

    #[test]
    fn the_other_paths_decide_and_then_the_place_of_the_report() {
        assert_eq!(meant(&["src/a.py"], "reports"), "src/a.py");
        assert_eq!(meant(&["src/a.py"], "lib"), "lib/src/a.py");
        assert_eq!(meant(&["src/a.py", "src/b.py"], ""), "lib/src/a.py");
        assert_eq!(meant(&["src/a.py", "ab.py"], "lib"), "src/a.py");
        assert_eq!(meant(&["../src/a.py"], "lib/out"), "lib/src/a.py");
        let [one, two] =
            ["one", "two"].map(|module| format!("{module}/src/main/java/acme/Util.java"));
        assert_eq!(meant(&["acme/Util.java"], "two/target"), two);
        assert_eq!(meant(&["acme/Util.java"], ""), format!("{one} or {two}"));
    }
}
