//! Answers members' questions, after the review has been published. Nothing here can change a verdict.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::join_all;
use serde_json::Value;

use super::agents::start_runner;
use super::budget::budget;
use super::comments::Question;
use super::context::load_remote_overrides;
use super::open::{OpenedMergeRequest, OpenedTarget};
use super::planning::{PlannedReview, sole_reader};
use super::runtime::StartingRuntime;
use super::{Run, RunLog, StageResult, plan_review, publish, spend};
use crate::agent::runner::{AgentTask, Runner};
use crate::agent::tools::{RepositoryTools, ToolHandler, ToolReply, Toolset};
use crate::decide::answer::{AnswerContent, CommentAnswer};
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{ANSWER, AgentOutcome, ModelClass, Note, RunEvent, Thread};
use crate::sanitize::{Redactor, clip};
use crate::view::prompt;

const ANSWER_CHARS: usize = 10_000;

struct OpenQuestion<'a> {
    thread: &'a Thread,
    note: &'a Note,
    addressed: bool,
}

pub async fn answer_questions(run: &Run, opened: &OpenedTarget, questions: &[Question]) {
    let Some(merge_request) = opened
        .merge_request()
        .filter(|_| !questions.is_empty() && !run.cancel.is_cancelled())
    else {
        return;
    };
    if !merge_request.target.post {
        let listed = questions
            .iter()
            .map(|each| format!("answer comment {}", each.note));
        listed.for_each(|action| run.log.record(StageResult::Wrote(action)));
    } else if let Err(error) = answer_all(run, opened, merge_request, questions).await {
        run.warn(format!(
            "A question was not answered, and the next run tries again: {error:#}"
        ));
    }
}

async fn answer_all(
    run: &Run,
    opened: &OpenedTarget,
    merge_request: &OpenedMergeRequest,
    questions: &[Question],
) -> Result<()> {
    // The coordinator, or another job, may have replied by now.
    let history = merge_request.read_history().await?;
    let still_open = |question: &Question| {
        let (thread, note) = history.notes().find(|(_, note)| note.id == question.note)?;
        let addressed = question.addressed;
        (!history.has_dealt_with(note, addressed)).then_some(OpenQuestion {
            thread,
            note,
            addressed,
        })
    };
    let open: Vec<OpenQuestion> = questions.iter().filter_map(still_open).collect();
    if open.is_empty() || history.newer_format.is_some() {
        return Ok(());
    }
    let (texts, redactor) = ask(run, opened, &history, &open)
        .await
        .unwrap_or_else(|error| {
            (
                vec![Err(format!("{error:#}")); open.len()],
                run.redactor.clone(),
            )
        });
    let (mut answers, mut passed_over) = (Vec::new(), Vec::new());
    for (question, text) in open.iter().zip(texts) {
        let content = match text {
            Ok(text) if !text.is_empty() => AnswerContent::Text(text),
            // A cancelled job leaves the question to the next one.
            Err(_) if run.cancel.is_cancelled() => continue,
            Err(reason) if question.addressed => AnswerContent::Unanswered(reason),
            Ok(_) | Err(_) => {
                passed_over.push(question.note.id);
                continue;
            }
        };
        answers.push(CommentAnswer {
            to: question.note.id,
            thread: Some(question.thread.id.clone()),
            content,
        });
    }
    publish::publish_answers(run, opened, merge_request, &redactor, answers, &passed_over).await
}

/// For each question, its answer or the reason why there is none.
async fn ask(
    run: &Run,
    opened: &OpenedTarget,
    history: &ReviewHistory,
    open: &[OpenQuestion<'_>],
) -> Result<(Vec<Result<String, String>>, Redactor)> {
    let runtime = StartingRuntime::start(run, false);
    // What these stages find is in the report already, or has no place there.
    let unreported = Run {
        log: RunLog::default(),
        ..run.clone()
    };
    let (mut planned, mut plugins) = plan_review(&unreported, opened).await?;
    planned.context.shared_context = load_remote_overrides(run, &planned, &mut plugins).await;
    let routes = planned.context.routes.borrow().clone();
    routes.check(ANSWER, ModelClass::Standard)?;

    run.events.emit(RunEvent::Step("Answering"));
    let (mut limits, spent) = (planned.config.config.limits.clone(), run.log.report().spend);
    limits.run_usd = (limits.run_usd - spent.usd).max(0.0);
    limits.run_tokens = limits.run_tokens.saturating_sub(spent.unpriced_tokens);
    let runner = start_runner(
        run,
        opened,
        &planned,
        budget(&limits, &history.state, &routes, None),
        runtime,
    )
    .await?;
    let asked = join_all(
        open.iter()
            .map(|question| ask_one(&runner, &planned, history, question)),
    );
    let (agents, texts) = spend::track(run, opened, &runner, asked)
        .await
        .into_iter()
        .unzip();
    runner.stop().await;
    run.log.record(StageResult::AgentsRan {
        agents,
        assigned_files: BTreeMap::new(),
        spend: runner.spend(),
        unread: BTreeMap::new(),
    });
    Ok((texts, planned.redactor))
}

async fn ask_one(
    runner: &Runner,
    planned: &PlannedReview,
    history: &ReviewHistory,
    question: &OpenQuestion<'_>,
) -> (AgentOutcome, Result<String, String>) {
    let OpenQuestion {
        thread,
        note,
        addressed,
    } = *question;
    let mut planner = planned.shard_planner();
    planner.shared_context.redact(&planned.redactor);
    let about: Vec<String> = thread
        .position
        .iter()
        .map(|position| position.new_path.clone())
        .collect();
    let reader = sole_reader(ANSWER, "", planned.files.reviewable.clone());
    let change = planner.follow_up(&reader, &about, None).await;
    let role = prompt::question(
        &planner.shared_context,
        &history.state.findings,
        thread,
        note,
        addressed,
    );
    let tools = Arc::new(AnswerTools {
        reader: RepositoryTools::new(
            planned.input.repository.clone(),
            planned.input.change.clone(),
        ),
        may_be_empty: !addressed,
        submitted: OnceLock::new(),
    });
    let task = AgentTask {
        name: ANSWER.to_owned(),
        class: ModelClass::Standard,
        toolset: Toolset::Answerer,
        shared: change.map_or("No changed file is shown.\n".into(), |task| task.shared),
        role: planned.redactor.redact(&role).into_owned(),
        shared_with_others: false,
        timeout: planned.config.config.limits.agent_timeout,
        leaves_time: Duration::ZERO,
        handler: tools.clone(),
    };
    let outcome = runner.run(task).await;
    let failure = || {
        outcome
            .failure
            .as_ref()
            .map_or("the model gave no answer".to_owned(), |failure| {
                failure.reason.clone()
            })
    };
    let text = tools.submitted.get().cloned().ok_or_else(failure);
    (outcome, text)
}

struct AnswerTools {
    reader: RepositoryTools,
    may_be_empty: bool,
    submitted: OnceLock<String>,
}

#[async_trait]
impl ToolHandler for AnswerTools {
    async fn call(&self, tool: &str, arguments: Value) -> ToolReply {
        if let Some(answer) = self.reader.call(tool, &arguments).await {
            return answer.map_or_else(ToolReply::error, ToolReply::answer);
        }
        match arguments["text"].as_str().map(str::trim) {
            Some(text) if self.may_be_empty || !text.is_empty() => {
                self.submitted
                    .get_or_init(|| clip(text, ANSWER_CHARS).into_owned());
                ToolReply::finished("Accepted.")
            }
            _ => ToolReply::error("`text` is missing: submit your whole answer."),
        }
    }
}
