//! The part of a summary that says whether the author may merge, and what comes next.

use super::answer::who_may_break_glass;
use super::summary::Links;
use super::thread::who_may_dismiss;
use crate::domain::{Completion, REPOSITORY_CONFIG, Report, Verdict};
use crate::sanitize::Sanitizer;

pub(super) fn next_step(report: &Report, links: &Links, text: &Sanitizer) -> String {
    let again = match &links.job {
        _ if links.comments_start_runs => "add any comment".to_owned(),
        Some(url) => text.link("retry the job", url).to_string(),
        None => "run the review again".to_owned(),
    };
    let step = match report.verdict() {
        _ if report.advisory => "You may merge. This review is advisory, so Tribunal does not vote and blocks nothing.".to_owned(),
        Some(Verdict::Approved) => "As far as Tribunal is concerned, you may merge.".to_owned(),
        Some(Verdict::ApprovedWithComments) => "As far as Tribunal is concerned, you may merge. Please read the findings first.".to_owned(),
        Some(Verdict::BreakGlass) => "You may merge. A push that changes the code is reviewed as usual.".to_owned(),
        Some(Verdict::MinorIssues) => "Tribunal neither approves nor blocks this merge request. Push a fix, or ask a person to review it before you merge.".to_owned(),
        Some(Verdict::SignificantConcerns) => ways_past_a_block(report, links, &again),
        None => "Tribunal has not approved this code, so ask a person to review it before you merge.".to_owned(),
    };
    match &report.error {
        Some(error) if error.setup => {
            let who = match error.message.contains(REPOSITORY_CONFIG) {
                true => "Anyone who can merge into the target branch can correct the file there.",
                false => {
                    "A Maintainer of this project, or whoever runs Tribunal for it, can correct it."
                }
            };
            format!(
                "{step}\n\n**The set-up is wrong,** so trying again does not help yet. {who} After that, {again}."
            )
        }
        _ if report.completion() == Completion::Incomplete => {
            format!(
                "{step}\n\nWhen the problem below is fixed, {again}. The next run reads only what is missing."
            )
        }
        _ => step,
    }
}

fn ways_past_a_block(report: &Report, links: &Links, again: &str) -> String {
    let mut ways = Vec::new();
    if report.skipped.is_some() && !links.findings_checked {
        ways.push(
            "Have the change reviewed. A skipped run does not check fixes or replies.".to_owned(),
        );
    } else {
        ways.push("Push a fix.".to_owned());
        ways.push(
            "If a finding is wrong, say why in a reply to it, and Tribunal checks it again."
                .to_owned(),
        );
        let dismissible = report
            .open_findings()
            .iter()
            .any(|each| each.finding.blocks() && !each.finding.is_enforced());
        let who = who_may_dismiss(links.dismiss_critical).filter(|_| dismissible);
        ways.extend(who.map(|who| format!("To accept the risk, {who} can dismiss the finding: by resolving its thread, or by saying so in a reply.")));
    }
    let who = who_may_break_glass(links.break_glass);
    ways.extend(
        who.map(|who| format!("In an emergency, {who} can comment `break glass: the reason`.")),
    );
    let after = match links.comments_start_runs {
        true => String::new(),
        false => format!(
            "\n\nIf Tribunal does not react to a comment or a resolved thread by itself, {again}."
        ),
    };
    format!(
        "**You may not merge yet.** Any one of these can remove the block:\n\n- {}{after}",
        ways.join("\n- ")
    )
}
