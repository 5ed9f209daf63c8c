//! Turns what a model or another tool proposes into a finding that is tied to the code, or says why not.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use crate::decide::evidence;
use crate::domain::diff;
use crate::domain::{
    Candidate, CandidateOutcome, Change, ChangedFile, ExternalFinding, Finding, Rule, STANDARDS,
    Severity, Side, digest,
};
use crate::git::Repository;
use crate::sanitize::{Redactor, clip, one_line, secrets_in};

const TITLE_CHARS: usize = 200;
const BODY_CHARS: usize = 4000;
const MAX_LEAD_LINES: usize = 20;
pub const LEAD_PREFIX: &str = "ingest:";

#[derive(Clone)]
pub struct FindingValidator {
    pub repository: Repository,
    pub change: Arc<Change>,
    pub rules: Arc<[Rule]>,
    pub redactor: Redactor,
}

/// A finding as it was submitted.
pub struct ProposedFinding<'a> {
    pub reviewer: &'a str,
    pub fields: &'a Value,
}

pub fn text_field<'v>(fields: &'v Value, name: &str) -> Option<&'v str> {
    fields[name].as_str().filter(|text| !text.trim().is_empty())
}

/// Some models send a list as the text of its JSON.
pub fn list_field(fields: &Value, name: &str) -> Option<Vec<Value>> {
    match &fields[name] {
        Value::Array(items) => Some(items.clone()),
        Value::String(json) => serde_json::from_str(json).ok(),
        _ => None,
    }
}

impl ProposedFinding<'_> {
    fn required(&self, name: &str) -> Result<&str, String> {
        text_field(self.fields, name).ok_or_else(|| format!("`{name}` is missing"))
    }

    fn line(&self) -> u32 {
        let line = &self.fields["line"];
        let number = line.as_u64().or_else(|| line.as_str()?.trim().parse().ok());
        number
            .and_then(|number| u32::try_from(number).ok())
            .unwrap_or(1)
    }

    fn side(&self) -> Result<Side, String> {
        match text_field(self.fields, "side")
            .map(|side| side.trim().to_lowercase())
            .as_deref()
        {
            None | Some("new") => Ok(Side::New),
            Some("old") => Ok(Side::Old),
            Some(_) => Err("`side` must be new or old".to_owned()),
        }
    }
}

impl FindingValidator {
    pub fn clean_title(&self, title: &str) -> String {
        clip(one_line(&self.redactor.redact(title)).trim(), TITLE_CHARS).into_owned()
    }

    pub fn clean_body(&self, body: &str) -> String {
        clip(self.redactor.redact(body).trim(), BODY_CHARS).into_owned()
    }

    /// The file as that side has it. `path` may be either name of a renamed file.
    pub async fn text(&self, side: Side, path: &str) -> Option<String> {
        let path = match (self.change.file(path), side) {
            (Some(file), Side::New) => file.path.as_str(),
            (Some(file), Side::Old) => file.old_path.as_str(),
            (None, _) => path,
        };
        self.repository
            .text(self.change.commit(side), path)
            .await
            .ok()
            .flatten()
    }

    /// The error is for the model, and says how to mend the finding.
    pub async fn examine(&self, proposal: &ProposedFinding<'_>) -> Result<Finding, String> {
        let (path, quote) = (proposal.required("path")?, proposal.required("quote")?);
        let (title, body) = (proposal.required("title")?, proposal.required("body")?);
        let severity = Severity::parse(proposal.required("severity")?)
            .ok_or("`severity` must be critical, warning or suggestion")?;
        let file = self
            .change
            .file(path)
            .or_else(|| self.change.file(path.trim().trim_start_matches("./")));
        let path = file.map_or(path.trim().trim_start_matches("./"), |file| &file.path);
        let (side, line) = match file {
            Some(file) => self.side_to_follow(file, proposal, quote).await?,
            None => (Side::New, proposal.line()),
        };
        let rule = self.cited_rule(proposal, path)?;

        let text = (self.text(side, path).await).ok_or_else(|| {
            format!(
                "{path:?} is no text file on the {} side: check `path` and `side`",
                side.name()
            )
        })?;
        let lines = evidence::lines_of(&text);
        let quoted = evidence::locate(&lines, quote, line)
            .map_err(|problem| format!("{problem}; a removed line needs side old"))?;
        let suggestion = text_field(proposal.fields, "suggestion")
            .and_then(|code| evidence::fit_suggestion(&lines[quoted.clone()], quote, code));

        let category = if rule.is_some() {
            STANDARDS
        } else {
            proposal.reviewer
        };
        let mut finding = self.finding(path, &lines, quoted, category, (title, body));
        finding.id = digest([finding.id.as_str(), rule.map_or("", |rule| &rule.id)]);
        finding.rule = rule.map(Rule::citation);
        finding.severity = finding
            .rule
            .as_ref()
            .map_or(severity, |rule| rule.severity());
        (finding.side, finding.reviewer) = (side, proposal.reviewer.to_owned());
        // A model sees bytes that are not UTF-8 as U+FFFD, and committing that would destroy them.
        finding.suggestion = suggestion.filter(|code| {
            self.redactor.redact(code) == *code && !code.contains(char::REPLACEMENT_CHARACTER)
        });
        Ok(finding)
    }

    /// Code that the change leaves alone is on both sides, and only the new one can be followed through pushes.
    async fn side_to_follow(
        &self,
        file: &ChangedFile,
        proposal: &ProposedFinding<'_>,
        quote: &str,
    ) -> Result<(Side, u32), String> {
        let claimed = (proposal.side()?, proposal.line());
        if claimed.0 == Side::New {
            return Ok(claimed);
        }
        let kept = self.text(Side::Old, &file.path).await.and_then(|text| {
            let quoted = evidence::locate(&evidence::lines_of(&text), quote, claimed.1).ok()?;
            let on_new_side = |index: usize| diff::pair(file, Side::Old, index as u32 + 1)?.new;
            let lines: Vec<u32> = quoted.map(on_new_side).collect::<Option<_>>()?;
            let in_a_row = lines.windows(2).all(|pair| pair[0] + 1 == pair[1]);
            lines.first().copied().filter(|_| in_a_row)
        });
        Ok(kept.map_or(claimed, |line| (Side::New, line)))
    }

    fn cited_rule(
        &self,
        proposal: &ProposedFinding<'_>,
        path: &str,
    ) -> Result<Option<&Rule>, String> {
        let Some(id) = text_field(proposal.fields, "rule") else {
            return match proposal.reviewer {
                STANDARDS => {
                    Err("`rule` is missing: cite the id of the rule that is broken".to_owned())
                }
                _ => Ok(None),
            };
        };
        match self
            .rules
            .iter()
            .find(|rule| rule.id.eq_ignore_ascii_case(id.trim()))
        {
            Some(rule) if rule.covers(path) => Ok(Some(rule)),
            Some(rule) => Err(format!("the rule {} does not cover this file", rule.id)),
            None => Err(format!(
                "there is no rule {:?}: cite an id that you were given, or none",
                clip(id, 80)
            )),
        }
    }

    fn finding(
        &self,
        path: &str,
        lines: &[&str],
        quoted: Range<usize>,
        category: &str,
        (title, body): (&str, &str),
    ) -> Finding {
        let code = evidence::fingerprint(lines, quoted.start, quoted.len());
        // The quote may come from a file outside the change, whose secrets are not known yet.
        let careful = match secrets_in(&lines[quoted.clone()].join("\n")) {
            found if found.is_empty() => self.clone(),
            found => Self {
                redactor: self.redactor.with(found),
                ..self.clone()
            },
        };
        Finding {
            id: digest([&code.code, &code.before, &code.after, category]),
            path: path.to_owned(),
            side: Side::New,
            line: quoted.start as u32 + 1,
            code,
            severity: Severity::Suggestion,
            category: category.to_owned(),
            reviewer: category.to_owned(),
            title: careful.clean_title(title),
            body: careful.clean_body(body),
            rule: None,
            suggestion: None,
        }
    }

    /// `None` unless the lead touches a line that the change wrote.
    pub async fn adopt(&self, lead: &ExternalFinding) -> Option<Finding> {
        let file = self
            .change
            .file(&lead.path)
            .filter(|file| file.path == lead.path)?;
        let added =
            |line: &crate::domain::DiffLine| line.at.old.is_none().then_some(line.at.new).flatten();
        let first_added = file
            .lines()
            .filter_map(added)
            .find(|line| lead.lines.contains(line))?;
        let text = self.text(Side::New, &lead.path).await?;
        let lines = evidence::lines_of(&text);
        let whole = (*lead.lines.start()).max(1) as usize - 1
            ..(*lead.lines.end() as usize).min(lines.len());
        let quoted = if whole.len() <= MAX_LEAD_LINES {
            whole
        } else {
            first_added as usize - 1..first_added as usize
        };
        lines
            .get(quoted.clone())
            .filter(|lines| !lines.is_empty())?;
        let tool = self.clean_title(&lead.tool);
        let mut finding =
            self.finding(&lead.path, &lines, quoted, &tool, (&lead.title, &lead.body));
        (finding.severity, finding.reviewer) = (lead.severity, format!("{LEAD_PREFIX}{tool}"));
        Some(finding)
    }

    pub fn rejected(&self, proposal: &ProposedFinding<'_>, reason: &str) -> Candidate {
        let field = |name| text_field(proposal.fields, name).unwrap_or("");
        Candidate {
            reviewer: proposal.reviewer.to_owned(),
            path: self.clean_title(field("path")),
            side: proposal.side().unwrap_or_default(),
            line: proposal.line(),
            end_line: proposal.line(),
            severity: Severity::parse(field("severity")),
            title: self.clean_title(field("title")),
            body: self.clean_body(field("body")),
            fate: CandidateOutcome::Rejected(self.clean_body(reason)),
        }
    }

    /// Less than critical, on code that was reviewed before and is not among the lines that are new to this reviewer.
    pub fn is_stale(&self, finding: &Finding, assigned: &[Arc<ChangedFile>]) -> bool {
        if finding.severity == Severity::Critical || self.change.file(&finding.path).is_none() {
            return false;
        }
        match assigned.iter().find(|file| file.path == finding.path) {
            Some(file) => file.since_review && !diff::touches(file, finding.side, finding.lines()),
            None => true,
        }
    }
}
