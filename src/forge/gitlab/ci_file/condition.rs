//! Evaluates a rule's `if` for a typical push to a merge request's branch. `None` means that it depends.

use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::pattern;

/// Bounds the recursion.
const MAX_TOKENS: usize = 500;
const TOPIC: &str = "a-topic-branch";

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"\$\{?\w+\}?|"[^"]*"|'[^']*'|/(?:\\.|[^/\\])*/[a-z]*|[=!][=~]|&&|\|\||\w+|\S"#)
});

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pipeline {
    Branch,
    MergeRequest,
}

impl Pipeline {
    /// An unset variable is empty.
    fn value(self, token: &str) -> Option<&str> {
        let Some(name) = token.strip_prefix('$') else {
            let text = token
                .starts_with(['"', '\''])
                .then(|| token.trim_matches(['"', '\'']));
            return text.or((token == "null").then_some(""));
        };
        let either = |branch, merge_request| match self {
            Self::Branch => Some(branch),
            Self::MergeRequest => Some(merge_request),
        };
        match name.trim_matches(['{', '}']) {
            "CI_PIPELINE_SOURCE" => either("push", "merge_request_event"),
            "CI_COMMIT_BRANCH" => either(TOPIC, ""),
            "CI_COMMIT_REF_NAME" => Some(TOPIC),
            "CI_COMMIT_TAG" => Some(""),
            "CI_DEFAULT_BRANCH" => Some("main"),
            "CI_OPEN_MERGE_REQUESTS" => Some("group/project!1"),
            "CI_MERGE_REQUEST_ID" | "CI_MERGE_REQUEST_IID" => either("", "1"),
            name if name.starts_with("CI_MERGE_REQUEST_") && self == Self::Branch => Some(""),
            _ => None,
        }
    }

    pub fn satisfies(self, condition: &str) -> Option<bool> {
        let tokens: Vec<&str> = TOKEN
            .find_iter(condition)
            .map(|each| each.as_str())
            .collect();
        if tokens.len() > MAX_TOKENS {
            return None;
        }
        let mut tokens = tokens.into_iter().peekable();
        let result = self.any(&mut tokens);
        result.filter(|_| tokens.next().is_none())
    }

    fn any(self, tokens: &mut Tokens) -> Option<bool> {
        let mut result = self.all(tokens);
        while tokens.next_if_eq(&"||").is_some() {
            result = decide(true, result, self.all(tokens));
        }
        result
    }

    fn all(self, tokens: &mut Tokens) -> Option<bool> {
        let mut result = self.comparison(tokens);
        while tokens.next_if_eq(&"&&").is_some() {
            result = decide(false, result, self.comparison(tokens));
        }
        result
    }

    fn comparison(self, tokens: &mut Tokens) -> Option<bool> {
        let left = match tokens.next()? {
            "!" => return self.comparison(tokens).map(|holds| !holds),
            "(" => {
                let inner = self.any(tokens);
                return tokens.next_if_eq(&")").and(inner);
            }
            token => self.value(token),
        };
        let Some(operator) = tokens.next_if(|token| ["==", "!=", "=~", "!~"].contains(token))
        else {
            return left.map(|value| !value.is_empty());
        };
        let (right, left) = (tokens.next()?, left?);
        let holds = if operator.ends_with('=') {
            left == self.value(right)?
        } else {
            let (pattern, _flags) = right.strip_prefix('/')?.rsplit_once('/')?;
            let matches = Regex::new(pattern).ok()?.is_match(left);
            // Some other branch's name may match.
            (matches || left != TOPIC).then_some(matches)?
        };
        Some(holds != operator.starts_with('!'))
    }
}

type Tokens<'a> = Peekable<std::vec::IntoIter<&'a str>>;

/// `deciding` is the value of which one side suffices: true for "or", false for "and".
fn decide(deciding: bool, left: Option<bool>, right: Option<bool>) -> Option<bool> {
    if left == Some(deciding) || right == Some(deciding) {
        Some(deciding)
    } else {
        left.and(right)
    }
}
