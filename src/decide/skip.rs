//! The rules by which a merge request is not reviewed at all.

use crate::config::Config;
use crate::domain::MergeRequest;

/// `*` stands for any text. Brackets, as in `[skip review]` and `renovate[bot]`, are only brackets.
fn matches(pattern: &str, text: &str) -> bool {
    let parts: Vec<String> = pattern.trim().split('*').map(regex::escape).collect();
    regex::Regex::new(&format!("(?is)^{}$", parts.join(".*")))
        .is_ok_and(|pattern| pattern.is_match(text.trim()))
}

/// The reason, as a clause.
pub fn skip_reason(merge_request: &MergeRequest, config: &Config) -> Option<String> {
    if merge_request.draft && !config.review.drafts {
        return Some("it is a draft, and review.drafts is off".to_owned());
    }
    let skip = &config.skip;
    let one = std::slice::from_ref;
    let rules = [
        (
            "author",
            "authors",
            &skip.authors,
            one(&merge_request.author.username),
        ),
        ("label", "labels", &skip.labels, &merge_request.labels[..]),
        ("title", "titles", &skip.titles, one(&merge_request.title)),
        (
            "source branch",
            "source_branches",
            &skip.source_branches,
            one(&merge_request.source_branch),
        ),
        (
            "target branch",
            "target_branches",
            &skip.target_branches,
            one(&merge_request.target_branch),
        ),
    ];
    rules.into_iter().find_map(|(what, key, patterns, values)| {
        let pattern = patterns
            .iter()
            .find(|pattern| values.iter().any(|value| matches(pattern, value)))?;
        Some(format!("its {what} matches \"{pattern}\" in skip.{key}"))
    })
}
