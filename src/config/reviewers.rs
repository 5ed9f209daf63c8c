//! A reviewer's file: optional TOML front matter between `+++` lines, then the prompt.

use super::keys::CLASSES;
use super::node::Node;
use super::shape::Shape::{self, *};
use super::shape::{is_slug, key};
use super::source::{ConfigError, FileError, SettingsFile, quoted};
use crate::domain::{COORDINATOR, ModelClass, Reviewer, Tier};

const FENCE: &str = "+++";

#[rustfmt::skip]
const FRONT_MATTER: Shape = Table(&[
    key("description", Text, "What it looks for, in a line."),
    key("class", Choice(&CLASSES), "The class of its model."),
    key("tiers", List(&Choice(&["trivial", "lite", "full"])), "The tiers whose panel it joins."),
    key("paths", List(&Glob), "It joins only when one of these changes."),
    key("timeout_factor", Number(0.1, 10.0), "Its share of `limits.agent_timeout`."),
]);

macro_rules! embedded {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../prompts/reviewers/", $name, ".md")))),*]
    };
}

const BUILTIN: &[(&str, &str)] = &embedded![
    "general",
    "code-quality",
    "security",
    "performance",
    "documentation",
    "release",
    "standards",
    "agents-md"
];

pub fn builtin_reviewers() -> Vec<Reviewer> {
    let parse = |&(name, text): &(&str, &str)| {
        parse_reviewer(name, &SettingsFile::new(name, text))
            .expect("a test parses every built-in reviewer")
    };
    BUILTIN.iter().map(parse).collect()
}

/// `name` is the file's name without `.md`.
pub fn parse_reviewer(name: &str, file: &SettingsFile) -> Result<Reviewer, FileError> {
    let file = file.cleaned();
    let refuse = |message| Err(FileError::of_whole(&file, message));
    let name = name.to_lowercase();
    if !is_slug(&name, "_-") {
        let (name, expected) = (quoted(&name), Name.expectation());
        return refuse(format!(
            "{name} cannot name a reviewer. Rename the file with {expected}."
        ));
    }
    if name == COORDINATOR {
        return refuse("The coordinator is not a reviewer. Rename the file.".to_owned());
    }
    let (settings, prompt) = split(&file.text).map_err(|fault| file.error(fault))?;
    if prompt.is_empty() {
        return refuse("The reviewer has no prompt. Write what it should look for.".to_owned());
    }
    let description: Option<String> = settings.get("description");
    Ok(Reviewer {
        description: description.unwrap_or_else(|| format!("The team's {name} reviewer")),
        class: settings.get("class").unwrap_or(ModelClass::Standard),
        tiers: settings
            .get("tiers")
            .unwrap_or_else(|| vec![Tier::Lite, Tier::Full]),
        paths: settings.get("paths").unwrap_or_default(),
        timeout_factor: settings.get("timeout_factor").unwrap_or(1.0),
        prompt: prompt.to_owned(),
        name,
    })
}

/// The checked front matter and the prompt.
fn split(text: &str) -> Result<(Node, &str), ConfigError> {
    let body = text.trim_start();
    let start = text.len() - body.len();
    let at_fence = |message: &str| ConfigError {
        span: start..start + FENCE.len(),
        message: message.to_owned(),
    };
    let mut lines = body.split_inclusive('\n');
    let first = lines.next().unwrap_or_default();
    if first.trim() == "---" && lines.any(|line| line.trim() == "---") {
        return Err(at_fence(
            r#"Front matter is TOML between two `+++` lines, such as class = "light"."#,
        ));
    }
    if first.trim() != FENCE {
        return Ok((Node::of_toml("")?, body.trim_end()));
    }
    let opened = start + first.len();
    let mut end = opened;
    for line in lines {
        if line.trim() == FENCE {
            // Padding in place of the fence keeps positions those of the file.
            let mut settings = Node::of_toml(&(" ".repeat(opened) + &text[opened..end]))?;
            FRONT_MATTER.check(&mut settings, "The front matter")?;
            return Ok((settings, text[end + line.len()..].trim()));
        }
        end += line.len();
    }
    Err(at_fence(
        "The front matter never ends. Close it with a `+++` line.",
    ))
}
