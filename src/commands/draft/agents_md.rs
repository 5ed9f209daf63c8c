//! Has one agent draft a repository's `AGENTS.md`.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{Drafting, MODEL_CLASS, TIMEOUT_FACTOR, no_draft};
use crate::agent::runner::AgentTask;
use crate::agent::tools::{RepositoryTools, ToolHandler, ToolReply, Toolset};
use crate::config::Config;
use crate::domain::{AGENTS_MD, Change, RunEvent, Sha};
use crate::git::Repository;
use crate::review::plugins;
use crate::review::plugins::catalogue::backstage::DESCRIPTOR_NAMES;
use crate::review::{Run, warn_of_secrets};
use crate::sanitize::terminal;
use crate::view::prompt;

const MAX_LINES: usize = 200;

pub struct InstructionsDraft {
    pub text: String,
    /// `None` when the model has no price.
    pub cost_usd: Option<f64>,
}

struct DrafterTools {
    reader: RepositoryTools,
    submitted: OnceLock<String>,
}

/// The error is for the model.
fn accept(markdown: &str) -> Result<String, String> {
    let cleaned = terminal(markdown);
    let text = cleaned.trim();
    let unwrapped = ["```markdown\n", "```md\n"]
        .into_iter()
        .find_map(|fence| text.strip_prefix(fence)?.strip_suffix("```"));
    let text = unwrapped.unwrap_or(text).trim();
    match text.lines().count() {
        0 => Err("`markdown` is missing: submit the whole file.".to_owned()),
        1..=MAX_LINES => Ok(format!("{text}\n")),
        lines => Err(format!(
            "The draft has {lines} lines, and the limit is {MAX_LINES}. Shorten it and submit again."
        )),
    }
}

#[async_trait]
impl ToolHandler for DrafterTools {
    async fn call(&self, tool: &str, arguments: Value) -> ToolReply {
        if let Some(answer) = self.reader.call(tool, &arguments).await {
            return answer.map_or_else(ToolReply::error, ToolReply::answer);
        }
        match accept(arguments["markdown"].as_str().unwrap_or_default()) {
            Ok(text) => {
                self.submitted.get_or_init(|| text);
                ToolReply::finished("Accepted.")
            }
            Err(problem) => ToolReply::error(problem),
        }
    }
}

/// The repository's files and its catalogue entry.
async fn brief(run: &Run, config: &Config, repository: &Repository, head: &Sha) -> Result<String> {
    let files = repository.list(head, "").await?;
    let is_descriptor = |path: &&String| {
        let name = path.rsplit('/').next().unwrap_or_default();
        DESCRIPTOR_NAMES
            .iter()
            .any(|known| known.eq_ignore_ascii_case(name))
    };
    let mut descriptors: Vec<String> = files.iter().filter(is_descriptor).cloned().collect();
    descriptors.sort_by_key(|path| path.matches('/').count());
    let mut warnings = Vec::new();
    let mut catalogue = plugins::read_catalogue(repository, head, descriptors, &mut warnings).await;
    let completed = catalogue
        .complete(&config.backstage, &run.http, &run.env)
        .await;
    warnings.extend(completed.err().map(|error| format!("{error:#}")));
    for warning in warnings {
        run.events.warn(warning);
    }
    Ok(prompt::drafter_brief(&files, catalogue.lines()))
}

/// From the work tree at `root`, as it is now.
pub async fn draft(run: &Run, root: &Path) -> Result<InstructionsDraft> {
    run.events.emit(RunEvent::Step("Reading the work tree"));
    let (repository, tree) = Repository::for_work_tree(root, &run.scratch, &run.env).await?;
    let run = &run.for_checkout(root).await;
    warn_of_secrets(run, &tree);
    let config = &run.config_at(&repository, &tree.head).await?.config;
    let drafting = Drafting::start(run, config, AGENTS_MD).await?;
    let brief = brief(run, config, &repository, &tree.head).await?;

    run.events.emit(RunEvent::Step("Drafting"));
    let unchanged = Change {
        base: tree.head.clone(),
        head: tree.head,
        files: Vec::new(),
    };
    let tools = Arc::new(DrafterTools {
        reader: RepositoryTools::new(repository, Arc::new(unchanged)),
        submitted: OnceLock::new(),
    });
    let task = AgentTask {
        name: AGENTS_MD.to_owned(),
        class: MODEL_CLASS,
        toolset: Toolset::Drafter,
        shared: brief.into(),
        role: "Draft this repository's AGENTS.md.".to_owned(),
        shared_with_others: false,
        timeout: config.limits.agent_timeout * TIMEOUT_FACTOR,
        leaves_time: std::time::Duration::ZERO,
        handler: tools.clone(),
    };
    let outcome = drafting.runner.run(task).await;
    drafting.runner.stop().await;
    let text = tools
        .submitted
        .get()
        .ok_or_else(|| no_draft(outcome.failure))?;
    Ok(InstructionsDraft {
        text: run.redactor.redact(text).into_owned(),
        cost_usd: outcome.spend.cost_usd(),
    })
}

#[cfg(test)]
mod tests {
    use super::accept;

    #[test]
    fn a_draft_is_unwrapped_cleaned_and_bounded() {
        assert_eq!(
            accept("```markdown\n# A\r\n\n```sh\nmake\u{1b}[2J\n```\n```").unwrap(),
            "# A\n\n```sh\nmake\n```\n"
        );
        assert!(accept(" \n").unwrap_err().contains("missing"));
        assert!(accept(&"x\n".repeat(200)).is_ok());
        assert!(
            accept(&"x\n".repeat(201))
                .unwrap_err()
                .contains("201 lines")
        );
    }
}
