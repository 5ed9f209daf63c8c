//! Which folder of `src/` may import which. `docs/architecture.md` gives the reasons.

use std::fs;
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// Each folder, and the folders that it may import.
#[rustfmt::skip]
const LAYERS: [(&str, &[&str]); 13] = [
    ("cli", &["commands", "review", "report", "agent", "forge", "git", "io", "view", "decide", "config", "sanitize", "domain"]),
    ("commands", &["review", "report", "agent", "forge", "git", "io", "view", "decide", "config", "sanitize", "domain"]),
    ("review", &["report", "agent", "forge", "git", "io", "view", "decide", "config", "sanitize", "domain"]),
    ("report", &["view", "io", "config", "sanitize", "domain"]),
    ("agent", &["git", "io", "config", "sanitize", "domain"]),
    ("forge", &["io", "config", "sanitize", "domain"]),
    ("git", &["io", "config", "sanitize", "domain"]),
    ("io", &["config", "sanitize", "domain"]),
    ("view", &["decide", "config", "sanitize", "domain"]),
    ("decide", &["config", "sanitize", "domain"]),
    ("config", &["sanitize", "domain"]),
    ("sanitize", &[]),
    ("domain", &[]),
];

/// These folders read no clock and do no input or output.
const PURE: [&str; 4] = ["view", "decide", "sanitize", "domain"];
const IMPURE_PATHS: [&str; 6] = [
    "tokio",
    "reqwest",
    "std::env",
    "std::fs",
    "std::net",
    "std::process",
];

#[test]
fn imports_run_one_way() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut complaints = Vec::new();
    for file in product_files(&source) {
        let name = file.strip_prefix(&source).unwrap().to_str().unwrap();
        for (line, path, rule) in breaches(name, &fs::read_to_string(&file).unwrap()) {
            complaints.push(format!("src/{name}:{line} uses {path}, but {rule}"));
        }
    }
    assert!(complaints.is_empty(), "\n{}\n", complaints.join("\n"));
}

#[test]
fn each_kind_of_breach_is_found_with_its_line() {
    let code = r#"use crate::{
            domain::Sha, // crate::git is only named here
            forge::{self, gitlab::Client},
        };
        use std::{fmt, fs};
        use super::super::{git, view::words};
        fn stamp() -> String { format!("crate::cli at http://{:?}", chrono::Utc::now()) }
        #[cfg(test)]
        mod tests { use crate::cli; fn f() { let _ = '}'; crate::git::version() } }
        #[cfg(test)]
        use crate::agent;
        use tokio::time;"#;
    let found = |file| -> Vec<_> {
        let breaches = breaches(file, code).into_iter();
        breaches
            .map(|(line, path, _)| format!("{line} {path}"))
            .collect()
    };
    let expected = [
        "3 crate::forge::self",
        "3 crate::forge::gitlab::Client",
        "5 std::fs",
        "6 crate::git",
        "7 chrono::Utc::now",
        "12 tokio::time",
    ];
    assert_eq!(found("view/page.rs"), expected);
    assert_eq!(found("review/page.rs"), ["3 crate::forge::gitlab::Client"]);
    assert_eq!(
        found("forge/project.rs")[0],
        "3 crate::forge::gitlab::Client"
    );
}

/// The Rust files below `folder`, except those of tests.
fn product_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.file_stem().unwrap() == "tests" {
            continue;
        } else if path.is_dir() {
            files.extend(product_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files.sort();
    files
}

/// The line, the path and the broken rule of each breach. `file` is relative to `src/`.
fn breaches(file: &str, code: &str) -> Vec<(usize, String, String)> {
    if ["lib.rs", "main.rs"].contains(&file) {
        return Vec::new();
    }
    let module = file.trim_end_matches(".rs").trim_end_matches("/mod");
    let module: Vec<_> = module.split('/').collect();
    let folder = module[0];
    let layer = LAYERS.iter().find(|(name, _)| *name == folder);
    let (_, allowed) = layer.unwrap_or_else(|| panic!("add src/{folder} to LAYERS"));

    let may_name_gitlab = matches!(module[..], ["forge", "gitlab" | "select", ..]);
    let breach = |(line, path): (usize, String)| {
        let path = from_crate_root(&path, &module);
        let other = (path.strip_prefix("crate::")).and_then(|rest| rest.split("::").next());
        let is_impure =
            path.ends_with("::now") || IMPURE_PATHS.iter().any(|start| is_within(&path, start));
        let rule = match other.filter(|other| *other != folder) {
            Some(other) if !allowed.contains(&other) => format!("{folder} may not import {other}"),
            _ if is_within(&path, "crate::forge::gitlab") && !may_name_gitlab => {
                "only forge/select.rs chooses a forge".into()
            }
            _ if is_impure && PURE.contains(&folder) => format!("{folder} is pure"),
            _ => return None,
        };
        Some((line, path, rule))
    };
    paths(code).into_iter().filter_map(breach).collect()
}

fn is_within(path: &str, start: &str) -> bool {
    (path.strip_prefix(start)).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// Rewrites a path that starts with `super`, as seen from `module`.
fn from_crate_root(path: &str, module: &[&str]) -> String {
    let rest = path.trim_start_matches("super::");
    match (path.len() - rest.len()) / "super::".len() {
        0 => path.to_owned(),
        steps => {
            let parent = &module[..module.len().saturating_sub(steps)];
            [&["crate"], parent, &[rest]].concat().join("::")
        }
    }
}

type Tokens<'a> = Peekable<std::vec::IntoIter<(usize, &'a str)>>;

/// Every path outside comments, literals and test code, with its line.
fn paths(code: &str) -> Vec<(usize, String)> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let literal =
            r###"r##"(?s:.*?)"##|r#"(?s:.*?)"#|r"[^"]*"|"(?s:\\.|[^"\\])*"|'(\\.|[^'\\])'"###;
        Regex::new(&format!(
            r"//.*|{literal}|#\[cfg\(test\)\]|[A-Za-z0-9_]+|::|\n|\S"
        ))
        .unwrap()
    });
    let (mut line, mut tokens) = (1, Vec::new());
    for token in TOKEN.find_iter(code).map(|found| found.as_str()) {
        if token != "\n" && !token.starts_with("//") {
            tokens.push((line, token));
        }
        line += token.matches('\n').count();
    }
    let (mut tokens, mut found) = (tokens.into_iter().peekable(), Vec::new());
    while let Some((_, token)) = tokens.peek() {
        match *token {
            "#[cfg(test)]" => skip_item(&mut tokens),
            _ => read_path(&mut tokens, "", &mut found),
        }
    }
    found
}

/// Reads `a::b` as one path, and `a::{b, c}` as two.
fn read_path(tokens: &mut Tokens, prefix: &str, found: &mut Vec<(usize, String)>) {
    let (line, token) = tokens.next().unwrap();
    if token == "{" && !prefix.is_empty() {
        while tokens.next_if(|(_, next)| *next == "}").is_none() {
            if tokens.next_if(|(_, next)| *next == ",").is_none() {
                read_path(tokens, prefix, found);
            }
        }
    } else if tokens.next_if(|(_, next)| *next == "::").is_some() {
        read_path(tokens, &format!("{prefix}{token}::"), found);
    } else if !prefix.is_empty() {
        found.push((line, format!("{prefix}{token}")));
    }
}

fn skip_item(tokens: &mut Tokens) {
    let mut depth = 0;
    for (_, token) in tokens {
        depth += i32::from(token == "{") - i32::from(token == "}");
        if depth <= 0 && [";", "}"].contains(&token) {
            return;
        }
    }
}
