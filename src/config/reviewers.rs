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
const FRONT_MATTER_FORM: &str =
    r#"Front matter is TOML between two `+++` lines, such as class = "light"."#;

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
        prompt,
        name,
    })
}

/// Where the front matter opens. A licence or a heading may stand above it, but an example in a code block is none.
fn opening_fence(text: &str) -> Option<usize> {
    let (mut start, mut in_code) = (0, false);
    for line in text.split_inclusive('\n') {
        in_code ^= line.trim_start().starts_with("```");
        if line.trim() == FENCE && !in_code {
            let (above, below) = (&text[..start], &text[start + line.len()..]);
            let mut inside = below.lines().take_while(|line| line.trim() != FENCE);
            let has_settings = inside.any(|line| is_setting(line, '='));
            return (above.trim().is_empty() || has_settings).then_some(start);
        }
        start += line.len();
    }
    None
}

/// Whether the line begins as one of the front matter does.
fn is_setting(line: &str, separator: char) -> bool {
    let keys = ["description", "class", "tiers", "paths", "timeout_factor"];
    line.split_once(separator)
        .is_some_and(|(key, _)| keys.contains(&key.trim()))
}

/// Says so, if the prompt holds settings in YAML. Below the first line they are no error, since `---` is also a rule in Markdown.
pub fn unread_front_matter(path: &str, reviewer: &Reviewer) -> Option<String> {
    let lines = reviewer.prompt.lines();
    let mut pairs = lines.clone().zip(lines.skip(1));
    pairs
        .any(|(line, next)| line.trim() == "---" && is_setting(next, ':'))
        .then(|| {
            format!(
                "The settings between the `---` lines of {path} are not read. {FRONT_MATTER_FORM}"
            )
        })
}

/// The checked front matter, and the prompt around it.
fn split(text: &str) -> Result<(FrontMatter, String), ConfigError> {
    let at_fence = |start: usize, message: &str| ConfigError {
        span: start..start + FENCE.len(),
        message: message.to_owned(),
    };
    let body = text.trim_start();
    let mut dashes = body.lines().map(|line| line.trim() == "---");
    if dashes.next() == Some(true) && dashes.any(|is_fence| is_fence) {
        return Err(at_fence(text.len() - body.len(), FRONT_MATTER_FORM));
    }
    let Some(start) = opening_fence(text) else {
        return Ok((FrontMatter::default(), body.trim_end().to_owned()));
    };
    let mut lines = text[start..].split_inclusive('\n');
    let opened = start + lines.next().unwrap_or_default().len();
    let mut end = opened;
    for line in lines {
        if line.trim() == FENCE {
            // Padding in place of the fence keeps positions those of the file.
            let mut node = Node::of_toml(&(" ".repeat(opened) + &text[opened..end]))?;
            let settings = validate::read(&mut node, "The front matter")?;
            let prompt = [&text[..start], &text[end + line.len()..]].concat();
            return Ok((settings, prompt.trim().to_owned()));
        }
        end += line.len();
    }
    Err(at_fence(
        start,
        "The front matter never ends. Close it with a `+++` line.",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Reviewer {
        parse_reviewer("a", &SettingsFile::new("a.md", text)).unwrap()
    }

    #[test]
    fn front_matter_may_stand_below_a_licence_but_not_in_an_example() {
        let settings = "+++\npaths = [\"web/**\"]\n+++\n";
        for above in [
            "",
            "<!-- MIT -->\n",
            "<!--\nCopyright\n-->\n\n",
            "# Styles\n",
        ] {
            let reviewer = read(&format!("{above}{settings}Check it.\n"));
            assert_eq!(reviewer.paths, ["web/**"]);
            assert_eq!(reviewer.prompt, format!("{above}Check it."));
        }
        for prompt in [
            &format!("Hugo has:\n```\n{settings}```"),
            "One\n+++\nTwo\n+++\nThree",
        ] {
            assert_eq!(read(prompt).prompt, prompt);
        }
    }

    #[test]
    fn yaml_below_a_licence_is_named() {
        let said = |text| unread_front_matter("a.md", &read(text)).is_some();
        assert!(said("<!-- MIT -->\n---\npaths: [web]\n---\nCheck it."));
        assert!(!said("Check it.\n---\nNote: not style.\n---\n"));
    }
}
