//! Has one agent draft a repository's `AGENTS.md`.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::watch;

use crate::agent::gateway::{Attribution, GatewaySettings};
use crate::agent::runner::{AgentTask, Runner, RunnerSettings};
use crate::agent::tools::{RepositoryTools, ToolHandler, ToolReply, Toolset};
use crate::config::{Config, Isolation, Routes};
use crate::domain::{
    AGENTS_MD, Change, FailureKind, ModelClass, RunEvent, SetupError, Sha, StoredState,
};
use crate::git::Repository;
use crate::review::budget::budget;
use crate::review::plugins::catalogue::backstage::DESCRIPTOR_NAMES;
use crate::review::plugins::{self, Contributions, Plugins};
use crate::review::runtime::StartingRuntime;
use crate::review::{ReviewInput, Run, plugin_context};
use crate::sanitize::terminal;
use crate::view::prompt::{self, ChangeDescription};

const MAX_LINES: usize = 200;
/// It reads far more files than a reviewer does.
const TIMEOUT_FACTOR: u32 = 2;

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
    warnings
        .into_iter()
        .for_each(|warning| run.events.warn(warning));
    Ok(prompt::drafter_brief(&files, catalogue.lines()))
}

async fn start_runner(
    run: &Run,
    config: &Config,
    routes: watch::Receiver<Arc<Routes>>,
    runtime: StartingRuntime,
) -> Result<Runner> {
    let limits = &config.limits;
    let gateway = GatewaySettings {
        routes,
        http: run.http.clone(),
        budget: budget(limits, &StoredState::default(), &config.routes, None),
        stall_timeout: limits.stall_timeout,
        heartbeat: limits.heartbeat,
        deadline: run.started + limits.total_timeout,
        attribution: Attribution {
            project: String::new(),
            author: String::new(),
        },
        events: run.events.clone(),
    };
    let settings = RunnerSettings {
        gateway,
        isolation: Isolation::Process,
        concurrency: 1,
        max_turns: limits.max_turns,
        events_dir: None,
        redactor: run.redactor.clone(),
        cancel: run.cancel.clone(),
    };
    Runner::start(runtime.ready().await?, settings).await
}

/// From the work tree at `root`, as it is now.
pub async fn draft(run: &Run, root: &Path) -> Result<InstructionsDraft> {
    run.events.emit(RunEvent::Step("Reading the work tree"));
    let (repository, tree) =
        Repository::for_work_tree(root, Some("HEAD"), &run.scratch, &run.env).await?;
    let run = &run.for_checkout(root).await;
    let policy = run.policy_at(&repository, &tree.head).await?;
    let unchanged = Change {
        base: tree.head.clone(),
        head: tree.head.clone(),
        files: Vec::new(),
    };
    let input = ReviewInput {
        repository,
        change: Arc::new(unchanged),
        target: tree.head,
        details: ChangeDescription::default(),
    };
    let (site, config) = (plugin_context(run, &policy, &input), &policy.config);
    let (mut plugins, mut given) = (Plugins::routing(), Contributions::default());
    plugins.configure(site, &mut given).await?;
    plugins.post_configure(site, &mut given).await;
    given
        .warnings
        .drain(..)
        .for_each(|warning| run.events.warn(warning));
    given
        .routes
        .borrow()
        .check(AGENTS_MD, ModelClass::Standard)?;
    let runtime = StartingRuntime::start(run, false);
    let brief = brief(run, config, site.repository, site.target).await?;

    run.events.emit(RunEvent::Step("Drafting"));
    let tools = Arc::new(DrafterTools {
        reader: RepositoryTools::new(input.repository.clone(), input.change.clone()),
        submitted: OnceLock::new(),
    });
    let runner = start_runner(run, config, given.routes.subscribe(), runtime).await?;
    let task = AgentTask {
        name: AGENTS_MD.to_owned(),
        class: ModelClass::Standard,
        toolset: Toolset::Drafter,
        shared: brief.into(),
        role: "Draft this repository's AGENTS.md.".to_owned(),
        shared_with_others: false,
        timeout: config.limits.agent_timeout * TIMEOUT_FACTOR,
        leaves_time: std::time::Duration::ZERO,
        handler: tools.clone(),
    };
    let outcome = runner.run(task).await;
    runner.stop().await;
    match (tools.submitted.get(), outcome.failure) {
        (Some(text), _) => Ok(InstructionsDraft {
            text: run.redactor.redact(text).into_owned(),
            cost_usd: (outcome.spend.unpriced_tokens == 0).then_some(outcome.spend.usd),
        }),
        (None, Some(failure)) if failure.kind == FailureKind::Setup => {
            bail!(SetupError(failure.reason))
        }
        (None, failure) => bail!(
            "There is no draft: {}.",
            failure.map_or("the model submitted none".to_owned(), |failure| failure
                .reason)
        ),
    }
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
