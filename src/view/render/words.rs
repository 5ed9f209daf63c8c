//! Phrases that the summary, the terminal and the commit status share.

use crate::decide::reconcile::ThreadAction;
use crate::domain::{Completion, PublishedFinding, Report, Severity, Verdict, Vote, counted};

pub fn dollars(cost: Option<f64>) -> String {
    match cost {
        None => "unknown cost".to_owned(),
        Some(usd) if usd > 0.0 && usd < 0.095 => format!("${usd:.3}"),
        Some(usd) => format!("${usd:.2}"),
    }
}

pub fn tokens(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

pub fn seconds(duration: std::time::Duration) -> String {
    match duration.as_secs() {
        0..60 => format!("{:.1} s", duration.as_secs_f64()),
        whole => format!("{} min {} s", whole / 60, whole % 60),
    }
}

pub fn label(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical => "Critical",
        Severity::Warning => "Warning",
        Severity::Suggestion => "Suggestion",
    }
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}

fn tally(report: &Report) -> String {
    let open = report.open_findings();
    let count = |severity| {
        let found = open
            .iter()
            .filter(|each| each.finding.severity == severity)
            .count();
        let noun = if severity == Severity::Critical {
            "critical finding"
        } else {
            severity.name()
        };
        (found > 0).then(|| counted(found, noun))
    };
    let mut parts: Vec<String> = Severity::WORST_FIRST
        .into_iter()
        .filter_map(count)
        .collect();
    let unusable = report.unusable_findings().len();
    if unusable > 0 {
        parts.push(format!(
            "{} that could not be checked",
            counted(unusable, "finding")
        ));
    }
    listed(&parts)
}

/// The verdict in a word or two, and the rest of its sentence. Neither holds anyone's text.
pub fn headline(report: &Report) -> (&'static str, String) {
    let tally = tally(report);
    let so_far = if tally.is_empty() {
        String::new()
    } else {
        format!(" Open so far: {tally}.")
    };
    let Some(verdict) = report.verdict() else {
        return match report.completion() {
            Completion::Skipped => ("Not reviewed", format!("nothing is approved.{so_far}")),
            _ => (
                "Incomplete",
                format!("the review could not be finished, so nothing is approved.{so_far}"),
            ),
        };
    };
    let sentence = match verdict {
        Verdict::BreakGlass => {
            "break glass allows the merge, whatever the review found.".to_owned()
        }
        Verdict::SignificantConcerns if report.completion() == Completion::Incomplete => {
            format!("{tally}. The review is also incomplete.")
        }
        Verdict::MinorIssues if tally.is_empty() => {
            "the change breaks Tribunal's settings.".to_owned()
        }
        Verdict::Approved if report.findings.iter().any(|each| each.is_open()) => {
            "nothing in this change needs a fix.".to_owned()
        }
        Verdict::Approved => "no open findings.".to_owned(),
        _ => format!("{tally}."),
    };
    (verdict.title(), sentence)
}

/// For a dry run's list and the report. It holds a model's text.
pub fn describe_action(action: &ThreadAction) -> String {
    match action {
        ThreadAction::OpenThread { published, .. } => {
            let finding = &published.finding;
            format!(
                "open a thread on {}:{}: {}",
                finding.path, finding.line, finding.title
            )
        }
        ThreadAction::Reply { messages, .. } => {
            let said = |(published, _): &(PublishedFinding, _)| {
                format!("{} ({})", published.finding.title, published.status.name())
            };
            format!(
                "reply about: {}",
                messages.iter().map(said).collect::<Vec<_>>().join("; ")
            )
        }
        ThreadAction::SetResolved {
            resolved: true,
            thread,
        } => format!("resolve thread {thread}"),
        ThreadAction::SetResolved {
            resolved: false,
            thread,
        } => format!("reopen thread {thread}"),
    }
}

pub fn describe_vote(vote: &Vote) -> &'static str {
    match vote {
        Vote::Approve(_) => "approve",
        Vote::Unapprove => "withdraw the approval",
        Vote::RequestChanges => "request changes",
        Vote::WithdrawChangeRequest(_) => "withdraw the request for changes",
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_count_that_rounds_to_a_million_takes_that_unit() {
        let shown = [999, 1000, 999_949, 999_950].map(super::tokens);
        assert_eq!(shown, ["999", "1.0k", "999.9k", "1.0M"]);
    }
}
