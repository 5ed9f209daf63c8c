//! A reviewer's file: optional TOML front matter between `+++` lines, then the prompt.

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::formats::{Glob, is_slug};
use super::node::Node;
use super::source::{ConfigError, FileError, SettingsFile, quoted};
use super::validate;
use crate::domain::{COORDINATOR, ModelClass, Reviewer, Tier};

const FENCE: &str = "+++";

#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct FrontMatter {
    description: Option<String>,
    #[default(ModelClass::Standard)]
    class: ModelClass,
    #[default(vec![Tier::Lite, Tier::Full])]
    tiers: Vec<Tier>,
    #[schemars(with = "Vec<Glob>")]
    paths: Vec<String>,
    #[default(1.0)]
    #[schemars(range(min = 0.1, max = 10))]
    timeout_factor: f64,
}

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
        let name = quoted(&name);
        return refuse(format!(
            "{name} cannot name a reviewer. Rename the file with up to 64 letters, digits, `-` and `_`."
        ));
    }
    if name == COORDINATOR {
        return refuse("The coordinator is not a reviewer. Rename the file.".to_owned());
    }
    let (settings, prompt) = split(&file.text).map_err(|fault| file.error(fault))?;
    if prompt.is_empty() {
        return refuse("The reviewer has no prompt. Write what it should look for.".to_owned());
    }
    Ok(Reviewer {
        description: settings
            .description
            .unwrap_or_else(|| format!("The team's {name} reviewer")),
        class: settings.class,
        tiers: settings.tiers,
        paths: settings.paths,
        timeout_factor: settings.timeout_factor,
        prompt: prompt.to_owned(),
        name,
    })
}

/// The checked front matter and the prompt.
fn split(text: &str) -> Result<(FrontMatter, &str), ConfigError> {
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
        return Ok((FrontMatter::default(), body.trim_end()));
    }
    let opened = start + first.len();
    let mut end = opened;
    for line in lines {
        if line.trim() == FENCE {
            // Padding in place of the fence keeps positions those of the file.
            let mut node = Node::of_toml(&(" ".repeat(opened) + &text[opened..end]))?;
            let settings = validate::read(&mut node, "The front matter")?;
            return Ok((settings, text[end + line.len()..].trim()));
        }
        end += line.len();
    }
    Err(at_fence(
        "The front matter never ends. Close it with a `+++` line.",
    ))
}
