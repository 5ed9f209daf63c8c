//! An agent's turns: tool results in, tool calls out, and the gateway's own words in between.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::failback;
use super::handle::AgentState;
use super::session::{SessionReply, SessionRequest};
use super::transcript::{TokenEstimate, ToolResult, Transcript, TranscriptEntry};
use crate::config::Model;
use crate::domain::{AgentFailure, FailureKind, counted, digest};

const MAX_REMINDERS: u32 = 2;
const MAX_REPLAYS: u32 = 3;
/// With less of its share of the run's time left than this, an agent is told to submit.
const CLOSING_TIME: Duration = Duration::from_secs(90);
/// As `reasoning_from`, it leaves the reasoning out of every entry, later ones included.
pub const NO_REASONING: usize = usize::MAX;

pub struct Dialogue {
    pub conversation: Transcript,
    pub prefix_size: TokenEstimate,
    /// Equal for agents whose prompts are equal up to the end of the shared block.
    pub prefix_key: String,
    /// The model that gave the last answer. The agent stays with it for as long as it can.
    pub model: Option<Arc<Model>>,
    /// What that model's provider said of the last request.
    pub accounting: PromptAccounting,
    /// The first entry whose reasoning is sent back.
    pub reasoning_from: usize,
    /// The models that declined to answer. None of them is asked again.
    pub refused_by: BTreeSet<String>,
    pub told_to_submit: bool,
    turns: u32,
    reminders: u32,
    /// The reply whose tool results are awaited.
    pending: Option<SessionReply>,
    replays: u32,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct PromptAccounting {
    /// The number of entries in the last request, and that request's tokens.
    pub counted: Option<(usize, u64)>,
    /// The number of entries that are in the cache.
    pub cached: Option<usize>,
}

impl Dialogue {
    pub fn open(agent: &AgentState, prompt: SessionRequest) -> Result<Self, AgentFailure> {
        let conversation = prompt.into_opening(&agent.separator);
        let names = || conversation.tools.iter().map(|tool| tool.name.as_str());
        // OpenCode says nothing when it cannot reach a tool server.
        if !names().any(|name| name == agent.spec.submit_tool) {
            let reason = format!("OpenCode did not offer the tool {}", agent.spec.submit_tool);
            return Err(AgentFailure::new(FailureKind::Runtime, reason));
        }
        let content = agent.spec.shared_key.as_ref().unwrap_or(&agent.ticket);
        Ok(Self {
            prefix_size: conversation.prefix_size(),
            prefix_key: digest(
                [content.as_str(), &conversation.system]
                    .into_iter()
                    .chain(names()),
            ),
            conversation,
            model: None,
            accounting: PromptAccounting::default(),
            reasoning_from: 0,
            refused_by: BTreeSet::new(),
            told_to_submit: false,
            turns: 0,
            reminders: 0,
            pending: None,
            replays: 0,
        })
    }

    pub async fn resume(
        &mut self,
        agent: &AgentState,
        prompt: SessionRequest,
    ) -> Result<SessionReply, AgentFailure> {
        let mut results = prompt.into_results();
        if let Some(reply) = self.pending.take() {
            if !(0..reply.calls.len())
                .any(|position| results.contains_key(&reply.call_id(position)))
            {
                return self.replay(reply);
            }
            for (position, call) in reply.calls.iter().enumerate() {
                let result = results
                    .remove(&reply.call_id(position))
                    .filter(|result| !result.text.is_empty());
                let result = result.unwrap_or_else(|| ToolResult {
                    text: "The tool gave no output.".to_owned(),
                    failed: false,
                });
                self.conversation.entries.push(TranscriptEntry::ToolResult {
                    id: call.id.clone(),
                    result,
                });
            }
        }
        drop(results);
        self.advance(agent).await
    }

    /// OpenCode asks again for an answer that has been paid for.
    fn replay(&mut self, reply: SessionReply) -> Result<SessionReply, AgentFailure> {
        self.replays += 1;
        if self.replays > MAX_REPLAYS {
            return Err(AgentFailure::new(
                FailureKind::Runtime,
                "OpenCode did not run the model's tool calls",
            ));
        }
        Ok(self.pending.insert(reply).clone())
    }

    /// Asks the model until it calls a tool.
    pub async fn advance(&mut self, agent: &AgentState) -> Result<SessionReply, AgentFailure> {
        let mut reply = SessionReply::default();
        loop {
            if self.turns >= agent.spec.max_turns {
                let turns = counted(self.turns as usize, "turn");
                return Err(AgentFailure::new(
                    FailureKind::Turns,
                    format!("it had no accepted submission after {turns} (limits.max_turns)"),
                ));
            }
            let (model, answer, usage) = failback::answer(agent, self).await?;
            self.turns += 1;
            reply.id = agent.count_turn(&model.id);
            reply.usage += usage;
            reply.text.push_str(&answer.text);
            self.model = Some(model);
            if !answer.said.is_empty() {
                self.conversation.entries.push(TranscriptEntry::Answer {
                    said: answer.said,
                    output_tokens: usage.output,
                });
            }
            if !answer.calls.is_empty() {
                reply.calls = answer.calls;
                return Ok(self.pending.insert(reply).clone());
            }
            reply.text.push_str("\n\n");
            self.remind(&agent.spec.submit_tool, answer.cut)
                .inspect_err(|_| self.suspect_no_tools(agent))?;
        }
    }

    /// llama-server accepts tools for a model whose chat template has no place for them, and leaves them out.
    fn suspect_no_tools(&self, agent: &AgentState) {
        let is_result =
            |entry: &TranscriptEntry| matches!(entry, TranscriptEntry::ToolResult { .. });
        if !self.conversation.entries.iter().any(is_result) {
            agent.shared.settings.events.warn(format!(
                "{}: the model never called a tool. Run `tribunal doctor` to check that the model and its server support tool calls.",
                agent.spec.label
            ));
        }
    }

    fn remind(&mut self, tool: &str, was_cut: bool) -> Result<(), AgentFailure> {
        if self.reminders == MAX_REMINDERS {
            let how = if was_cut {
                "its answer was cut at the output limit"
            } else {
                "it submitted nothing"
            };
            return Err(AgentFailure::new(
                FailureKind::NoSubmission,
                format!("{how}, even after {MAX_REMINDERS} reminders"),
            ));
        }
        self.reminders += 1;
        self.conversation.entries.push(TranscriptEntry::Note(if was_cut {
            format!("Your answer was cut off at the output limit, so nothing was submitted. Be brief, and call {tool} now.")
        } else {
            format!("Nothing has been submitted: plain text is not read. Call {tool} now, even if you have nothing to report.")
        }));
        Ok(())
    }

    /// Another provider cannot read the last one's reasoning, ids or protocol.
    pub fn move_to(&mut self, model: &Model) {
        let Some(last) = self.model.as_ref().filter(|last| last.id != model.id) else {
            return;
        };
        self.accounting = PromptAccounting::default();
        if last.provider.name != model.provider.name {
            self.conversation.entries.clear();
            self.model = None;
            (
                self.turns,
                self.reminders,
                self.reasoning_from,
                self.told_to_submit,
            ) = (0, 0, 0, false);
        }
    }

    /// Whether turns or time are nearly used up. One turn is kept for mending a submission.
    pub fn is_late(&self, agent: &AgentState) -> bool {
        self.turns + 2 >= agent.spec.max_turns
            || agent.clock.used() >= agent.spec.timeout.mul_f64(0.7)
            || agent.run_time_left() < agent.spec.leaves_time + CLOSING_TIME
    }

    /// Said once, and kept in every later request. Before the first turn there is nothing to submit.
    pub fn tell_to_submit(&mut self, agent: &AgentState) {
        if !self.told_to_submit && (self.turns > 0 || agent.spec.max_turns == 1) {
            self.told_to_submit = true;
            let tool = &agent.spec.submit_tool;
            let note = format!(
                "You are near your limit. Read nothing more: call {tool} now and submit what you have."
            );
            self.conversation.entries.push(TranscriptEntry::Note(note));
        }
    }
}
