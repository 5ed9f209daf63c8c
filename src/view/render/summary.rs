//! The summary note: the verdict, then the findings, and folded away what was left out and what it cost.

use std::collections::BTreeMap;

use super::answer::break_glass_record;
use super::next_step::next_step;
use super::run_details::run_details;
use super::thread::provenance;
use super::words::{headline, label, listed};
use super::{details, note};
use crate::config::{BreakGlassPolicy, DismissCritical};
use crate::decide::marker;
use crate::domain::{
    FindingStatus, Handling, PublishedFinding, Report, Severity, StoredState, counted,
};
use crate::sanitize::{Sanitizer, clip};

/// Of a body that stands in a list.
const ROW_BODY_CHARS: usize = 400;

/// How much prose to keep: the first of these that fits is used.
const SIZE_LIMITS: [SizeLimits; 4] = [
    SizeLimits {
        body_chars: usize::MAX,
        title_chars: usize::MAX,
        rows: 200,
        lesser_findings: usize::MAX,
    },
    SizeLimits {
        body_chars: 400,
        title_chars: usize::MAX,
        rows: 50,
        lesser_findings: usize::MAX,
    },
    SizeLimits {
        body_chars: 0,
        title_chars: 120,
        rows: 10,
        lesser_findings: 500,
    },
    SizeLimits {
        body_chars: 0,
        title_chars: 40,
        rows: 0,
        lesser_findings: 0,
    },
];

#[derive(Clone, Copy)]
struct SizeLimits {
    body_chars: usize,
    title_chars: usize,
    /// In each of the other lists.
    rows: usize,
    /// Open findings below critical.
    lesser_findings: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Links {
    /// By finding id: its thread, or else its line in the repository.
    pub findings: BTreeMap<String, String>,
    /// The job to retry. `None` outside a merge request's own pipeline.
    pub job: Option<String>,
    /// A comment starts a run by itself.
    pub comments_start_runs: bool,
    pub dismiss_critical: DismissCritical,
    pub break_glass: BreakGlassPolicy,
    /// This run has looked at the fixes and the replies.
    pub findings_checked: bool,
    /// Findings below this grade are folded away, unless they have a thread.
    pub min_severity: Option<Severity>,
}

pub fn summary(
    report: &Report,
    state: &StoredState,
    links: &Links,
    max_bytes: usize,
    text: &Sanitizer,
) -> String {
    let mut body = String::new();
    for limits in SIZE_LIMITS {
        let page = Summary {
            report,
            state,
            links,
            text,
            limits,
        };
        body = note(
            &page.paragraphs(),
            &marker::write(&shortened_state(state, limits)),
        );
        if body.len() <= max_bytes {
            break;
        }
    }
    body
}

/// Every finding stays, with all that identifies it; only its wording gets shorter.
fn shortened_state(state: &StoredState, limits: SizeLimits) -> StoredState {
    let mut state = state.clone();
    for PublishedFinding {
        finding, status, ..
    } in &mut state.findings
    {
        if let FindingStatus::Dismissed { reason, .. } | FindingStatus::Withdrawn { reason } =
            status
        {
            *reason = clip(reason, limits.body_chars).into_owned();
        }
        finding.title = clip(&finding.title, limits.title_chars).into_owned();
        finding.body = clip(&finding.body, limits.body_chars).into_owned();
    }
    state
}

struct Summary<'a> {
    report: &'a Report,
    state: &'a StoredState,
    links: &'a Links,
    text: &'a Sanitizer,
    limits: SizeLimits,
}

impl Summary<'_> {
    fn paragraphs(&self) -> Vec<String> {
        let Self { report, text, .. } = self;
        let (verdict, sentence) = headline(report);
        let mut paragraphs = vec![format!("**{verdict}:** {sentence}{}", self.progress())];
        if let Some(reason) = &report.skipped {
            paragraphs.push(format!("Skipped because {}.", text.inline(reason)));
        }
        if let Some(glass) = &report.break_glass {
            paragraphs.push(break_glass_record(glass, text));
        }
        paragraphs.push(text.prose(&report.overview).to_string());
        paragraphs.extend(self.open_findings());
        paragraphs.push(next_step(report, self.links, text));
        if let Some(error) = &report.error {
            paragraphs.push(text.code_block(&error.message, "text").to_string());
        }
        paragraphs.push(self.titled_list(
            "**Could not be checked.** A reviewer reported these, but they could not be matched to the code. They block nothing, and \
             Tribunal does not approve while they are open. Check each one, then push a fix or reply here:",
            self.short_rows(report.unusable_findings()).into_iter(),
        ));
        paragraphs.push(self.titled_list(
            "**Existed before this change.** These block nothing:",
            self.short_rows(report.preexisting_findings()).into_iter(),
        ));
        let plain = |title: &str, items: &[String]| {
            self.titled_list(
                title,
                items.iter().map(|item| text.inline(item).to_string()),
            )
        };
        paragraphs.push(plain("**This change breaks Tribunal's settings.** If it is merged as it is, later reviews will fail or ignore these files:", &report.broken_settings));
        paragraphs.push(plain("**What the review did not do:**", &report.missing));
        paragraphs.push(self.unverified());
        paragraphs.push(self.dismissed_criticals());
        paragraphs.push(plain("Notes on this run:", &report.warnings));
        paragraphs.extend([
            self.small(),
            self.closed(),
            self.left_out(),
            run_details(report, self.state, self.limits.rows, text),
        ]);
        paragraphs
    }

    /// What is new, fixed and still open, for a review that follows another.
    fn progress(&self) -> String {
        let report = self.report;
        let count = |changed: bool, status: &str| {
            let matches = |each: &&PublishedFinding| {
                let informs = each.is_open() && each.finding.handling.only_informs();
                !informs
                    && each.status.name() == status
                    && report.changed.contains(&each.finding.id) == changed
            };
            report.findings.iter().filter(matches).count()
        };
        let counts = [
            (count(true, "open"), "new"),
            (count(true, "fixed"), "fixed"),
            (count(true, "dismissed"), "dismissed"),
            (count(true, "withdrawn"), "withdrawn"),
            (count(false, "open"), "still open"),
        ];
        let parts: Vec<String> = counts
            .iter()
            .filter(|(n, _)| *n > 0)
            .map(|(n, what)| format!("{n} {what}"))
            .collect();
        match report.follows_a_review && !parts.is_empty() {
            true => format!(" Since the last review: {}.", listed(&parts)),
            false => String::new(),
        }
    }

    fn list(&self, mut rows: impl Iterator<Item = String>) -> String {
        let shown = rows.by_ref().take(self.limits.rows);
        let mut lines: Vec<String> = shown.map(|row| format!("- {row}")).collect();
        let more = rows.count();
        if more > 0 {
            lines.push(format!("- and {more} more, in `report.json`"));
        }
        lines.join("\n")
    }

    /// Nothing when there are no rows.
    fn collapsed_list(&self, title: &str, rows: Vec<String>) -> String {
        if rows.is_empty() {
            return String::new();
        }
        details(title, &self.list(rows.into_iter()))
    }

    fn titled_list(&self, title: &str, rows: impl Iterator<Item = String>) -> String {
        match self.list(rows) {
            list if list.is_empty() => list,
            list => format!("{title}\n\n{list}"),
        }
    }

    fn mention(&self, published: &PublishedFinding) -> String {
        let finding = &published.finding;
        let title = clip(&finding.title, self.limits.title_chars);
        let title = match self.links.findings.get(&finding.id) {
            Some(url) => self.text.link(&title, url),
            None => self.text.inline(&title),
        };
        format!(
            "{title} in {}",
            self.text
                .code_span(&format!("{}:{}", finding.path, finding.line))
        )
    }

    /// Those with a thread are a list of links. The others have no other place, so they are given in full.
    fn open_findings(&self) -> Vec<String> {
        let mut open = self.report.open_findings();
        open.retain(|each| !self.is_below_threshold(each));
        let criticals = open
            .iter()
            .filter(|each| each.finding.severity == Severity::Critical)
            .count();
        let omitted = open
            .len()
            .saturating_sub(criticals.saturating_add(self.limits.lesser_findings));
        open.truncate(open.len() - omitted);

        let mut paragraphs: Vec<String> = Vec::new();
        let mut in_list = false;
        for published in open {
            let finding = &published.finding;
            let new = self.report.follows_a_review && self.report.changed.contains(&finding.id);
            let line = format!(
                "**{}{}:** {}",
                label(finding.severity),
                if new { ", new" } else { "" },
                self.mention(published)
            );
            let body = clip(&finding.body, self.limits.body_chars);
            let linked = published.thread.is_some() || body.is_empty();
            match paragraphs.last_mut() {
                Some(list) if linked && in_list => *list += &format!("\n- {line}"),
                _ if linked => paragraphs.push(format!("- {line}")),
                _ => paragraphs.extend([
                    format!("{line} ({})", provenance(finding, self.text)),
                    self.text.prose(&body).to_string(),
                ]),
            }
            in_list = linked;
        }
        if omitted > 0 {
            paragraphs.push(format!(
                "{} did not fit here; see `report.json`.",
                counted(omitted, "more finding")
            ));
        }
        paragraphs
    }

    /// One row for each finding that has no thread and needs none.
    fn short_rows(&self, findings: Vec<&PublishedFinding>) -> Vec<String> {
        let row = |published: &PublishedFinding| {
            let finding = &published.finding;
            let body = clip(&finding.body, self.limits.body_chars.min(ROW_BODY_CHARS));
            let why = match &finding.handling {
                Handling::Unusable(reason) => format!(" ({})", self.text.inline(reason)),
                _ => String::new(),
            };
            format!(
                "**{}:** {}{why}. {}",
                label(finding.severity),
                self.mention(published),
                self.text.inline(&body)
            )
        };
        findings.into_iter().map(row).collect()
    }

    fn is_below_threshold(&self, published: &PublishedFinding) -> bool {
        published.thread.is_none() && Some(published.finding.severity) < self.links.min_severity
    }

    fn small(&self) -> String {
        let mut small = self.report.open_findings();
        small.retain(|each| self.is_below_threshold(each));
        small.extend(self.report.small_findings());
        self.collapsed_list(
            &counted(small.len(), "small finding"),
            self.short_rows(small),
        )
    }

    fn unverified(&self) -> String {
        let rows = self.report.unverified().map(|each| {
            let place = self.text.code_span(&format!("{}:{}", each.path, each.line));
            let (title, body) = (
                self.text.inline(&each.title),
                clip(&each.body, self.limits.body_chars.min(ROW_BODY_CHARS)),
            );
            format!(
                "{title} in {place} ({}). {}",
                self.text.inline(&each.reviewer),
                self.text.inline(&body)
            )
        });
        self.titled_list("**Unverified.** Reviewers proposed these findings, but the run ended before they were checked. They block nothing:", rows)
    }

    fn closed_row(&self, published: &PublishedFinding) -> Option<String> {
        let how = match &published.status {
            FindingStatus::Open => return None,
            FindingStatus::Fixed { commit, .. } => format!("Fixed in `{}`", commit.short()),
            FindingStatus::Dismissed {
                by,
                code_gone: true,
                ..
            } => format!("Changed, and resolved by {}", self.text.code_span(by)),
            FindingStatus::Dismissed { by, .. } => {
                format!("Dismissed by {}", self.text.code_span(by))
            }
            FindingStatus::Withdrawn { .. } => "Withdrawn".to_owned(),
        };
        Some(format!("{how}: {}", self.mention(published)))
    }

    fn is_dismissed_critical(published: &PublishedFinding) -> bool {
        published.finding.severity == Severity::Critical
            && matches!(published.status, FindingStatus::Dismissed { .. })
    }

    /// Whoever merges should see these, so they are not folded away.
    fn dismissed_criticals(&self) -> String {
        let dismissed = self
            .report
            .findings
            .iter()
            .filter(|each| Self::is_dismissed_critical(each));
        self.titled_list(
            "**Critical findings that a person has dismissed.** They no longer block the merge:",
            dismissed.filter_map(|each| self.closed_row(each)),
        )
    }

    fn closed(&self) -> String {
        let others = self
            .report
            .findings
            .iter()
            .filter(|each| !Self::is_dismissed_critical(each));
        let rows: Vec<String> = others.filter_map(|each| self.closed_row(each)).collect();
        self.collapsed_list(&counted(rows.len(), "closed finding"), rows)
    }

    fn left_out(&self) -> String {
        let rows: Vec<String> = (self.report.files.iter())
            .filter_map(|file| {
                Some(format!(
                    "{}: {}",
                    self.text.code_span(&file.path),
                    self.text.inline(file.left_out.as_ref()?)
                ))
            })
            .collect();
        let title = format!("{} not reviewed", counted(rows.len(), "file"));
        self.collapsed_list(&title, rows)
    }
}
