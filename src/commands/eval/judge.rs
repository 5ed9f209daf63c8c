//! Asks a model which findings mean the same as which labels.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::case::Label;
use super::matching::Pairs;
use super::review::{Cost, ReportedFinding};
use crate::agent::gateway;
use crate::config::{Layers, Model};
use crate::domain::{AgentFailure, FailureKind, ModelClass, SetupError, Usage, digest};
use crate::review::Run;
use crate::sanitize::{clip, fence};

const AGENT: &str = "judge";
const PROMPT: &str = include_str!("../../../prompts/judge.md");
const TEXT_CHARS: usize = 1500;
/// The answer is short, but reasoning counts as output.
const MAX_OUTPUT_TOKENS: u64 = 4000;

pub struct Judge(Arc<Model>);

pub struct JudgeQuestion {
    pub key: String,
    text: String,
    remarks: usize,
    labels: usize,
}

#[derive(Deserialize)]
struct JudgeAnswer {
    matches: Vec<JudgedPair>,
}

#[derive(Deserialize)]
struct JudgedPair {
    finding: usize,
    fault: usize,
}

impl Judge {
    /// `layers` route every class to the judge's model.
    pub fn new(layers: &Layers) -> Result<Self, SetupError> {
        let routes = layers.config()?.routes;
        routes.check(AGENT, ModelClass::Top)?;
        Ok(Self(routes.chain(AGENT, ModelClass::Top).swap_remove(0)))
    }

    pub fn model(&self) -> &str {
        &self.0.id
    }

    /// `None` when there is nothing to compare. It does not say who raised a finding, or what became of it.
    pub(super) fn question(
        &self,
        remarks: &[ReportedFinding],
        labels: &[Label],
        run: &Run,
    ) -> Option<JudgeQuestion> {
        let item = |index: usize, path: &str, line: u32, text: &str| json!({"number": index + 1, "path": path, "line": line, "text": clip(&run.redactor.redact(text), TEXT_CHARS)});
        let fault = |(index, label): (usize, &Label)| {
            item(index, &label.path, label.line, &label.description)
        };
        let finding = |(index, reported): (usize, &ReportedFinding)| {
            item(
                index,
                &reported.path,
                reported.line,
                &format!("{}\n{}", reported.title, reported.body),
            )
        };
        let text = fence(&format!(
            "{:#}",
            json!({
                "faults": labels.iter().enumerate().map(fault).collect::<Vec<_>>(),
                "findings": remarks.iter().enumerate().map(finding).collect::<Vec<_>>(),
            })
        ));
        (!remarks.is_empty() && !labels.is_empty()).then(|| JudgeQuestion {
            key: digest([&self.0.id, PROMPT, &text]),
            text,
            remarks: remarks.len(),
            labels: labels.len(),
        })
    }

    /// The most that the question can cost: no token is shorter than a byte.
    pub(super) fn max_cost(&self, question: &JudgeQuestion) -> Cost {
        let usage = Usage {
            input: (PROMPT.len() + question.text.len()) as u64,
            output: MAX_OUTPUT_TOKENS.min(self.0.max_output),
            ..Usage::default()
        };
        match self.0.price_for(usage.input) {
            Some(price) => Cost {
                usd: price.of(&usage),
                unpriced_tokens: 0,
            },
            None => Cost {
                usd: 0.0,
                unpriced_tokens: usage.total(),
            },
        }
    }

    pub(super) async fn ask(
        &self,
        question: &JudgeQuestion,
        run: &Run,
    ) -> (Result<Pairs, AgentFailure>, Cost) {
        match gateway::ask(
            &run.http,
            &self.0,
            AGENT,
            PROMPT,
            &question.text,
            MAX_OUTPUT_TOKENS,
        )
        .await
        {
            Ok((answer, spend)) => {
                let pairs = question.read(&answer).ok_or_else(|| {
                    AgentFailure::new(
                        FailureKind::NoSubmission,
                        "its answer is not a list of matches",
                    )
                });
                (pairs, spend.into())
            }
            // An answer that was cut off has been paid for.
            Err(failure) if failure.kind == FailureKind::NoSubmission => {
                (Err(failure), self.max_cost(question))
            }
            Err(failure) => (Err(failure), Cost::default()),
        }
    }
}

impl JudgeQuestion {
    /// Models wrap JSON in fences and prose, so the last object of the right shape counts.
    fn read(&self, answer: &str) -> Option<Pairs> {
        let answer: JudgeAnswer = answer.rmatch_indices('{').find_map(|(start, _)| {
            serde_json::Deserializer::from_str(&answer[start..])
                .into_iter()
                .next()?
                .ok()
        })?;
        let index =
            |number: usize, count: usize| number.checked_sub(1).filter(|index| *index < count);
        let pair = |each: &JudgedPair| {
            Some((
                index(each.finding, self.remarks)?,
                index(each.fault, self.labels)?,
            ))
        };
        answer.matches.iter().map(pair).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_cannot_be_read_is_not_taken_for_no_match() {
        let question = JudgeQuestion {
            key: String::new(),
            text: String::new(),
            remarks: 2,
            labels: 1,
        };
        let wrapped =
            "I think {this}:\n```json\n{\"matches\": [{\"finding\": 2, \"fault\": 1}]}\n```";
        assert_eq!(question.read(wrapped), Some([(1, 0)].into()));
        assert_eq!(question.read(r#"{"matches": []}"#), Some(Pairs::new()));
        for answer in [
            "None match.",
            "{}",
            r#"{"matches": [{"finding": 3, "fault": 1}]}"#,
            r#"{"matches": [{"finding": 1, "fault": 0}]}"#,
        ] {
            assert_eq!(question.read(answer), None, "{answer}");
        }
    }
}
