//! Ties what a specialist or a scanner proposes to the code, or says why that cannot be done.

use std::ops::Range;

use super::proposal::ProposedFinding;
use crate::decide::evidence::{self, QuoteMatch, lines_of};
use crate::decide::reconcile::FileTexts;
use crate::domain::diff;
use crate::domain::{
    Change, Citation, DiffLine, ExternalFinding, Finding, Fingerprint, Handling, Rule,
    SCANNER_PREFIX, STANDARDS, Severity, Side, digest,
};
use crate::sanitize::{Redactor, clip, one_line, secrets_in};

const TITLE_CHARS: usize = 200;
const BODY_CHARS: usize = 4000;
const RULE_CHARS: usize = 80;
const MAX_SCANNER_LINES: usize = 20;
const UNGRADED: &str = "it has no grade";

#[derive(Clone, Copy)]
pub struct FindingChecker<'a> {
    pub change: &'a Change,
    pub rules: &'a [Rule],
    pub redactor: &'a Redactor,
}

/// A proposal after the check. One that failed it is an unusable finding.
pub(super) struct CheckedFinding {
    pub finding: Finding,
    /// What to ask the model. A finding can be usable and still have a question.
    pub repair: Option<String>,
}

/// Why a proposal is unusable, for people, and how to mend it, for the model.
struct Problem {
    reason: &'static str,
    fix: String,
}

struct Place<'t> {
    path: &'t str,
    side: Side,
    lines: Vec<&'t str>,
    quoted: QuoteMatch,
}

/// Whether its grade is only our stand-in for one that could not be read.
pub(super) fn is_ungraded(finding: &Finding) -> bool {
    matches!(&finding.handling, Handling::Unusable(reason) if reason == UNGRADED)
}

impl FindingChecker<'_> {
    pub fn clean_title(&self, title: &str) -> String {
        clip(one_line(&self.redactor.redact(title)).trim(), TITLE_CHARS).into_owned()
    }

    pub fn clean_body(&self, body: &str) -> String {
        clip(self.redactor.redact(body).trim(), BODY_CHARS).into_owned()
    }

    /// `texts` holds both sides of the files that [`ProposedFinding::paths`] names, where they exist.
    pub(super) fn check(
        &self,
        reviewer: &str,
        proposal: &ProposedFinding,
        texts: &FileTexts,
    ) -> CheckedFinding {
        let paths = proposal.paths(self.change);
        let usable = self
            .place(proposal, &paths, texts)
            .and_then(|place| self.usable(reviewer, proposal, &place));
        usable.unwrap_or_else(|Problem { reason, fix }| CheckedFinding {
            finding: self.unusable(reviewer, proposal, reason),
            repair: Some(format!("{reason}: {fix}")),
        })
    }

    /// The proposal as it was claimed. Without a grade it may be serious, so it counts as a warning.
    pub(super) fn unusable(
        &self,
        reviewer: &str,
        proposal: &ProposedFinding,
        reason: &str,
    ) -> Finding {
        let paths = proposal.paths(self.change);
        let changed = paths.iter().find(|path| self.change.file(path).is_some());
        let path = self.clean_title(changed.or(paths.first()).map_or("", String::as_str));
        // The breach of a rule has the rule's grade, whatever was claimed.
        let by_rule = self
            .cited_rule(proposal, &path)
            .map(|rule| rule.citation().severity());
        let (title, body) = self.clean_words(&proposal.quote, &proposal.title, &proposal.body);
        Finding {
            id: digest([&path, &title]),
            side: proposal.side,
            line: proposal.line,
            code: Fingerprint::lost(),
            severity: by_rule.or(proposal.severity).unwrap_or(Severity::Warning),
            category: reviewer.to_owned(),
            reviewer: reviewer.to_owned(),
            rule: None,
            handling: Handling::Unusable(reason.to_owned()),
            rank: None,
            suggestion: None,
            path,
            title,
            body,
        }
    }

    fn place<'t>(
        &self,
        proposal: &ProposedFinding,
        paths: &'t [String],
        texts: &'t FileTexts,
    ) -> Result<Place<'t>, Problem> {
        let sides = match proposal.side {
            Side::New => [Side::New, Side::Old],
            Side::Old => [Side::Old, Side::New],
        };
        let files = || {
            let wanted = paths.iter().flat_map(|path| sides.map(|side| (path, side)));
            wanted.filter_map(|(path, side)| {
                Some((path, side, lines_of(texts.get(&(side, path.clone()))?)))
            })
        };
        let found = files().find_map(|(path, side, lines)| {
            let quoted = evidence::locate(&lines, &proposal.quote, side, proposal.line)?;
            // Part of a line that was rewritten says too little to overrule the side that was claimed.
            (quoted.whole
                || side == proposal.side
                || !texts.contains_key(&(proposal.side, path.clone())))
            .then_some(Place {
                path,
                side,
                lines,
                quoted,
            })
        });
        match (found, files().next()) {
            (Some(place), _) => Ok(self.on_the_new_side(&place, texts).unwrap_or(place)),
            (None, Some((.., lines))) => Err(Problem {
                reason: "its quote is not in the file",
                fix: format!(
                    "set `quote` to one or more consecutive lines, copied exactly ({})",
                    evidence::describe_place(&lines, &proposal.quote, proposal.line)
                ),
            }),
            (None, None) => Err(Problem {
                reason: "its path names no text file",
                fix: "give `path` from the root of the repository".to_owned(),
            }),
        }
    }

    /// Code that the change leaves alone is on both sides, and only the new one can be followed through pushes.
    fn on_the_new_side<'t>(&self, place: &Place<'t>, texts: &'t FileTexts) -> Option<Place<'t>> {
        let file = self
            .change
            .file(place.path)
            .filter(|_| place.side == Side::Old)?;
        let carried =
            |index: usize| Some(diff::pair(file, Side::Old, index as u32 + 1)?.new? as usize);
        let numbers: Vec<usize> = place
            .quoted
            .lines
            .clone()
            .map(carried)
            .collect::<Option<_>>()?;
        let lines = lines_of(texts.get(&(Side::New, place.path.to_owned()))?);
        let range = numbers.first()?.checked_sub(1)?..*numbers.last()?;
        (range.len() == numbers.len() && range.end <= lines.len()).then_some(Place {
            path: place.path,
            side: Side::New,
            lines,
            quoted: QuoteMatch {
                lines: range,
                whole: place.quoted.whole,
            },
        })
    }

    fn usable(
        &self,
        reviewer: &str,
        proposal: &ProposedFinding,
        place: &Place,
    ) -> Result<CheckedFinding, Problem> {
        let problem = |reason, fix: &str| Problem {
            reason,
            fix: fix.to_owned(),
        };
        if proposal.lacks_title() {
            return Err(problem(
                "its title is a placeholder",
                "say what the fault is",
            ));
        }
        let rule = self.cited_rule(proposal, place.path);
        if rule.is_none() && reviewer == STANDARDS {
            return Err(problem(
                "it cites no rule that covers the file",
                "set `rule` to an id that you were given",
            ));
        }
        let citation = rule.map(Rule::citation);
        let by_rule = citation.as_ref().map(Citation::severity);
        let Some(severity) = by_rule.or(proposal.severity) else {
            return Err(problem(
                UNGRADED,
                "set `severity` to critical, warning or suggestion",
            ));
        };
        let category = if rule.is_some() { STANDARDS } else { reviewer };
        let Place {
            path,
            side,
            lines,
            quoted,
        } = place;
        let suggestion = (proposal.suggestion.as_ref())
            .filter(|_| quoted.whole && *side == Side::New)
            .and_then(|code| {
                evidence::fit_suggestion(path, lines, quoted.lines.clone(), &proposal.quote, code)
            })
            // A model sees bytes that are not UTF-8 as U+FFFD, and committing that would destroy them.
            .filter(|code| {
                self.redactor.redact(code) == *code && !code.contains(char::REPLACEMENT_CHARACTER)
            });
        let plain = self.finding(
            path,
            lines,
            quoted.lines.clone(),
            category,
            (&proposal.title, &proposal.body),
        );
        // A name such as CWE-89 is another catalogue's. One in the form of ours may be an enforced rule, misspelt.
        let in_doubt = |id: &&String| {
            rule.is_none() && id.contains('/') && self.rules.iter().any(|rule| rule.covers(path))
        };
        Ok(CheckedFinding {
            repair: proposal.rule.as_ref().filter(in_doubt).map(|id| {
                let id = clip(id, RULE_CHARS);
                format!("there is no rule {id:?} for this file, so the finding is kept without one. If it breaks a rule that you were given, cite that id")
            }),
            finding: Finding {
                id: digest([plain.id.as_str(), rule.map_or("", |rule| &rule.id)]),
                side: *side,
                severity,
                reviewer: reviewer.to_owned(),
                rule: citation,
                suggestion,
                ..plain
            },
        })
    }

    /// By its id or, where only one rule has it, by the part after the slash.
    fn cited_rule(&self, proposal: &ProposedFinding, path: &str) -> Option<&Rule> {
        let cited = proposal.rule.as_ref()?.to_lowercase();
        let words: Vec<&str> = cited
            .split(|c: char| c.is_whitespace() || "`\"'[](),:".contains(c))
            .collect();
        let named = |name: &str| {
            name.to_lowercase() == cited.trim() || words.contains(&name.to_lowercase().as_str())
        };
        let covering = || self.rules.iter().filter(|rule| rule.covers(path));
        let by_slug: Vec<&Rule> = covering()
            .filter(|rule| {
                rule.id
                    .split_once('/')
                    .is_some_and(|(_, slug)| slug.eq_ignore_ascii_case(cited.trim()))
            })
            .collect();
        covering()
            .find(|rule| named(&rule.id))
            .or(by_slug.first().copied().filter(|_| by_slug.len() == 1))
    }

    /// The code may come from a file outside the change, whose secrets are not known yet.
    fn clean_words(&self, code: &str, title: &str, body: &str) -> (String, String) {
        let secrets = secrets_in(code);
        let widened = (!secrets.is_empty()).then(|| self.redactor.with(secrets));
        let careful = FindingChecker {
            redactor: widened.as_ref().unwrap_or(self.redactor),
            ..*self
        };
        (careful.clean_title(title), careful.clean_body(body))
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
        let (title, body) = self.clean_words(&lines[quoted.clone()].join("\n"), title, body);
        Finding {
            id: digest([&code.code, &code.before, &code.after, category]),
            path: path.to_owned(),
            side: Side::New,
            line: quoted.start as u32 + 1,
            code,
            severity: Severity::Suggestion,
            category: category.to_owned(),
            reviewer: category.to_owned(),
            title,
            body,
            rule: None,
            handling: Handling::Ordinary,
            rank: None,
            suggestion: None,
        }
    }

    /// The first line of a scanner's result that the change wrote.
    fn first_added_line(&self, result: &ExternalFinding) -> Option<u32> {
        let file = self
            .change
            .file(&result.path)
            .filter(|file| file.path == result.path)?;
        let added = |line: &DiffLine| line.at.new.filter(|_| line.at.old.is_none());
        file.lines()
            .filter_map(added)
            .find(|line| result.lines.contains(line))
    }

    /// A scanner's result as a finding. It is unusable when `text`, its file, does not have its lines.
    pub(super) fn check_scanner_result(&self, result: &ExternalFinding, text: &str) -> Finding {
        let (tool, lines) = (self.clean_title(&result.tool), lines_of(text));
        let first = (*result.lines.start()).max(1);
        let whole = first as usize - 1..(*result.lines.end() as usize).min(lines.len());
        let quoted = match self.first_added_line(result) {
            Some(added) if whole.len() > MAX_SCANNER_LINES => added as usize - 1..added as usize,
            _ => whole,
        };
        let finding = if lines
            .get(quoted.clone())
            .is_some_and(|lines| !lines.is_empty())
        {
            self.finding(
                &result.path,
                &lines,
                quoted,
                &tool,
                (&result.title, &result.body),
            )
        } else {
            let claimed = ProposedFinding {
                path: result.path.clone(),
                side: Side::New,
                line: first,
                quote: String::new(),
                severity: None,
                title: result.title.clone(),
                body: result.body.clone(),
                suggestion: None,
                rule: None,
            };
            self.unusable(&tool, &claimed, "its lines are not in the file")
        };
        Finding {
            severity: result.severity,
            reviewer: format!("{SCANNER_PREFIX}{tool}"),
            ..finding
        }
    }
}
