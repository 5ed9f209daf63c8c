//! Contributes instructions: the operator's template, those for a path, and `AGENTS.md` above the change.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use smart_default::SmartDefault;

use super::{Contribution, Plugin, PluginContext, nearby};
use crate::domain::{Globs, SetupError, counted};
use crate::io::net;
use crate::view::prompt::Instruction;

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// Every agent pays for these bytes on every turn.
const BYTES_OF_ONE: usize = 20_000;
const BYTES_OF_ALL: usize = 48_000;
/// With less room than this, the beginning of one more file would say nothing.
const LEAST_ROOM: usize = 500;
const TEMPLATE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_TEMPLATE_BYTES: usize = 1 << 20;
const NAMED_IN_A_WARNING: usize = 3;

#[derive(Default)]
pub struct InstructionsPlugin {
    budget: InstructionBudget,
    warnings: Vec<String>,
}

/// Takes instructions while there is room, and remembers what did not fit.
#[derive(SmartDefault)]
struct InstructionBudget {
    #[default(BYTES_OF_ALL)]
    room: usize,
    taken: Vec<Instruction>,
    shortened: Vec<String>,
}

impl InstructionBudget {
    fn is_full(&self) -> bool {
        self.room < LEAST_ROOM
    }

    fn add(&mut self, name: &str, source: String, text: &str) {
        let text = text.trim();
        let mut kept = beginning(text, self.room.min(BYTES_OF_ONE)).to_owned();
        self.room = self.room.saturating_sub(source.len() + kept.len());
        let is_cut = kept.len() < text.len();
        if is_cut {
            self.shortened.push(name.to_owned());
        }
        if !kept.is_empty() {
            if is_cut {
                kept += "\n[The rest is left out.]";
            }
            self.taken.push(Instruction { source, text: kept });
        }
    }

    fn warning(&self) -> Option<String> {
        let (named, others) = self
            .shortened
            .split_at(self.shortened.len().min(NAMED_IN_A_WARNING));
        let others = match others.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        (!named.is_empty()).then(|| {
            format!(
                "Some instructions were cut or left out: {}{others}. Reviewers read {BYTES_OF_ONE} bytes of each and {BYTES_OF_ALL} in total, so shorten them.",
                named.join(", ")
            )
        })
    }
}

/// At most `bytes`, ending with a whole line unless that would lose half of them.
fn beginning(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes {
        return text;
    }
    let start = &text[..text.floor_char_boundary(bytes)];
    start
        .rfind('\n')
        .filter(|end| *end >= bytes / 2)
        .map_or(start, |end| &start[..end])
}

/// Models count lines badly, and the `agents-md` reviewer has to judge a file's length.
async fn with_length(context: PluginContext<'_>, path: &str, text: &str) -> String {
    let mut source = format!("{path}, {}", counted(text.lines().count(), "line"));
    if let Some(changed) = context.change.file(path) {
        match context
            .repository
            .settings_file(&context.change.head, &changed.path)
            .await
        {
            Ok(Some(after)) => source += &format!(", {} after this change", after.lines().count()),
            Ok(None) => source += ", deleted by this change",
            Err(_) => {}
        }
    }
    source
}

async fn add_files(
    context: PluginContext<'_>,
    budget: &mut InstructionBudget,
    warnings: &mut Vec<String>,
) -> Result<()> {
    for choices in nearby::files_named(context, &NAMES).await? {
        if budget.is_full() {
            budget.shortened.extend(choices.into_iter().next());
            continue;
        }
        for path in choices {
            match context.repository.decoded_file(context.target, &path).await {
                Ok(Some(file)) if !file.text.trim().is_empty() => {
                    budget.add(
                        &path,
                        with_length(context, &path, &file.text).await,
                        &file.text,
                    );
                    warnings.extend(file.encoding_problem);
                    break;
                }
                Ok(_) => {}
                Err(error) => warnings.push(format!("Instructions were left out: {error:#}")),
            }
        }
    }
    Ok(())
}

#[async_trait]
impl Plugin for InstructionsPlugin {
    fn name(&self) -> &'static str {
        "instructions"
    }

    async fn bootstrap(&mut self, context: PluginContext<'_>) -> Result<()> {
        for entry in &context.config.instructions.paths {
            let globs = Globs::new(&entry.paths).map_err(SetupError)?;
            let mut changed = context.change.files.iter().flat_map(|file| file.paths());
            if changed.any(|path| globs.matches(path)) {
                let source = format!("the configuration for {}", entry.paths.join(", "));
                self.budget.add(&source, source.clone(), &entry.text);
            }
        }
        add_files(context, &mut self.budget, &mut self.warnings).await
    }

    fn configure(&mut self, _: PluginContext<'_>) -> Contribution {
        let Self {
            budget,
            mut warnings,
        } = std::mem::take(self);
        warnings.extend(budget.warning());
        Contribution {
            instructions: budget.taken,
            warnings,
            ..Contribution::default()
        }
    }

    async fn post_configure(&mut self, context: PluginContext<'_>) -> Contribution {
        let mut given = Contribution::default();
        let Some(place) = &context.config.instructions.url else {
            return given;
        };
        let name = net::without_secrets(place);
        match context
            .reader()
            .file(place, TEMPLATE_TIMEOUT, MAX_TEMPLATE_BYTES)
            .await
        {
            Ok(file) => {
                let mut budget = InstructionBudget::default();
                budget.add(&name, "the organisation".to_owned(), &file.text);
                given.warnings.extend(budget.warning());
                given.warnings.extend(file.encoding_problem);
                given.leading_instructions = budget.taken;
            }
            Err(error) => given.failures.push(error.context(format!(
                "The organisation's instructions at {name} were left out"
            ))),
        }
        given
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_is_cut_at_a_line_or_else_at_a_character() {
        assert_eq!(beginning("one\ntwo\nthree", 9), "one\ntwo");
        assert_eq!(beginning("a\néééé", 7), "a\néé");
        assert_eq!(beginning("short", 5), "short");
    }

    #[test]
    fn what_does_not_fit_is_named() {
        let mut budget = InstructionBudget::default();
        budget.add("small", "small".to_owned(), "Use tabs.\n");
        assert_eq!(budget.warning(), None);
        for name in ["a", "b", "c", "d", "e"] {
            budget.add(name, name.to_owned(), &"A line.\n".repeat(5000));
        }
        let bytes: usize = budget.taken.iter().map(|each| each.text.len()).sum();
        assert!(budget.is_full() && bytes < BYTES_OF_ALL + 100);
        assert!(budget.warning().unwrap().contains("a, b, c and 2 more."));
    }
}
