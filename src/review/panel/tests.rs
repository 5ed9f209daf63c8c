//! The parts of the panel that need no agent. `decide::intake` tests submissions and rulings.

use std::sync::Arc;

use super::batch::batches;
use super::specialists::is_stale;
use crate::domain::{
    Change, ChangedFile, Finding, Fingerprint, Handling, Severity, Sha, Side, diff,
};

fn warning(path: &str, line: u32) -> Finding {
    Finding {
        id: format!("{path}:{line}"),
        path: path.to_owned(),
        side: Side::New,
        line,
        code: Fingerprint::lost(),
        severity: Severity::Warning,
        category: "security".to_owned(),
        reviewer: "security".to_owned(),
        title: "A fault".to_owned(),
        body: String::new(),
        rule: None,
        handling: Handling::Ordinary,
        rank: None,
        suggestion: None,
    }
}

fn batched(places: &[(&str, u32)], size: usize) -> Vec<String> {
    let candidates = places
        .iter()
        .map(|(path, line)| warning(path, *line))
        .collect();
    let ids = |batch: &super::batch::Batch| {
        Vec::from_iter(batch.findings().map(|each| each.id.as_str())).join(" ")
    };
    batches(candidates, Vec::new(), size)
        .iter()
        .map(ids)
        .collect()
}

#[test]
fn a_file_stays_in_one_batch_and_else_what_shares_a_line_does() {
    assert_eq!(
        batched(&[("b", 1), ("a", 1), ("b", 9), ("a", 5)], 3),
        ["a:1 a:5", "b:1 b:9"]
    );
    assert_eq!(
        batched(&[("a", 1), ("a", 5), ("a", 5)], 2),
        ["a:1", "a:5 a:5"]
    );
    assert_eq!(batched(&[("a", 5); 3], 2), ["a:5 a:5", "a:5"]);
    assert_eq!(batched(&[], 2), [""]);
}

#[test]
fn only_a_lesser_finding_that_is_surely_on_reviewed_lines_is_stale() {
    let pushed = Arc::new(ChangedFile {
        since_review: true,
        ..diff::tests::file("a", "@@ -1,1 +1,2 @@\n old\n+new")
    });
    let sha = Sha::parse(&"1".repeat(40)).unwrap();
    let change = Change {
        base: sha.clone(),
        head: sha,
        files: vec![pushed],
    };
    let stale = |finding| is_stale(&finding, &change, &change.files);
    assert!(stale(warning("a", 30)));
    assert!(!stale(warning("a", 2)) && !stale(warning("elsewhere", 30)));
    assert!(!stale(Finding {
        severity: Severity::Critical,
        ..warning("a", 30)
    }));
    assert!(!stale(Finding {
        handling: Handling::Unusable(String::new()),
        ..warning("a", 30)
    }));
}
