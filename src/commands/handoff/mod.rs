//! Hands a merge request's open findings to whoever will fix them. Nothing here writes to the forge.

mod fix;
mod mcp;
mod splice;
mod task;

use anyhow::{Result, bail};
use comrak::nodes::NodeValue;
use comrak::{Arena, Options, parse_document};

pub use self::fix::{FixOutcome, apply, choose};
pub use self::mcp::serve;
pub use self::task::{json, markdown};
use super::scan::untrusted_author;
use crate::config::SettingsFile;
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{
    Finding, MergeRequest, PublishedFinding, SetupError, Sha, Side, Time, clean_text,
};
use crate::forge::project::ProjectHost;
use crate::review::{REPOSITORY_CONFIG, Run};

pub struct Handoff {
    pub merge_request: MergeRequest,
    /// The commit that the last review was about.
    pub reviewed: Option<Sha>,
    /// Worst first, and without those that have no effect on the verdict.
    pub findings: Vec<OpenFinding>,
    /// Each way in which the list may fall short.
    pub warnings: Vec<String>,
}

pub struct OpenFinding {
    /// With the suggestion that its thread shows.
    pub finding: Finding,
    pub url: String,
    pub posted_at: Time,
    /// Someone has resolved its thread, and no review has judged that yet.
    pub is_resolved: bool,
}

/// Markers count only by the token's user and by those that `bot_users` or the configuration names.
pub async fn read(
    run: &Run,
    host: &dyn ProjectHost,
    url: &str,
    bot_users: &[String],
) -> Result<Handoff> {
    let (project, iid) = host.merge_request_in(url)?;
    let project = host.project(&project).await?;
    let (me, merge_request) = tokio::try_join!(host.me(), host.merge_request(project.id, iid))?;

    // The target branch says whom to trust, and never the work tree, which the change under review can write.
    let mut layers = run.operator.clone()?.for_project(&project.path);
    if let Some(tip) = host
        .branch_tip(project.id, &merge_request.target_branch)
        .await?
        && let Some(bytes) = host.file_at(project.id, &tip, REPOSITORY_CONFIG).await?
    {
        layers =
            layers.with_repository(&SettingsFile::new(REPOSITORY_CONFIG, clean_text(&bytes)))?;
    }
    let bot_users = [&layers.config()?.bot_users, bot_users].concat();
    let history = ReviewHistory::read(host.threads(&merge_request).await?, &me, &bot_users);
    if let Some(user) = untrusted_author(&history) {
        bail!(SetupError(format!(
            "The only review here is by {user}, who is neither the token's user nor in gitlab.bot_users. If that is your review bot, list it there, or add --bot-user {user}."
        )));
    }
    if history.newer_format.is_some() {
        bail!(SetupError::new(
            "A later release of Tribunal wrote this review. Upgrade Tribunal to read it."
        ));
    }

    let open = history
        .state
        .findings
        .iter()
        .filter(|published| published.is_open() && !published.finding.handling.only_informs());
    let mut findings: Vec<OpenFinding> = open
        .map(|published| open_finding(host, &merge_request, &history, published))
        .collect();
    findings.sort_by_key(|open| {
        (
            open.finding.priority(),
            open.finding.path.clone(),
            open.finding.line,
        )
    });
    Ok(Handoff {
        warnings: warnings(&merge_request, &history),
        reviewed: history.state.head,
        merge_request,
        findings,
    })
}

fn open_finding(
    host: &dyn ProjectHost,
    merge_request: &MergeRequest,
    history: &ReviewHistory,
    published: &PublishedFinding,
) -> OpenFinding {
    let thread = history.thread_of(published);
    let own_note = thread
        .and_then(|thread| thread.notes.first())
        .filter(|note| history.is_ours(note));
    let fence = (host.note_format().suggestion_fence)(published.finding.code.lines);
    let fence = fence.filter(|_| published.finding.side == Side::New);
    let shown_in = thread
        .or(history.summary_thread())
        .and_then(|thread| thread.notes.first());
    OpenFinding {
        finding: Finding {
            suggestion: own_note
                .zip(fence)
                .and_then(|(note, fence)| suggestion_in(&note.body, &fence)),
            ..published.finding.clone()
        },
        url: shown_in.map_or(merge_request.web_url.clone(), |note| {
            host.note_url(merge_request, note.id)
        }),
        posted_at: shown_in.map_or(merge_request.created_at, |note| note.created_at),
        is_resolved: thread.is_some_and(|thread| thread.resolved.is_some()),
    }
}

/// The note is parsed as Markdown, because a model's own code block may hold a line that looks like a suggestion's fence.
fn suggestion_in(note: &str, fence: &str) -> Option<String> {
    let arena = Arena::new();
    let document = parse_document(&arena, note, &Options::default());
    document
        .children()
        .find_map(|node| match &node.data.borrow().value {
            NodeValue::CodeBlock(block) if block.info == fence => {
                Some(block.literal.lines().collect::<Vec<_>>().join("\n"))
            }
            _ => None,
        })
}

fn warnings(merge_request: &MergeRequest, history: &ReviewHistory) -> Vec<String> {
    let state = &history.state;
    let is_unreviewed = history.summary_thread().is_none() && state.findings.is_empty();
    let has_failed = state.failure.is_some() || state.runs.last().is_some_and(|run| !run.complete);
    let is_outdated =
        state.head.is_some() && merge_request.tip.is_some() && state.head != merge_request.tip;
    let all = [
        (
            is_unreviewed,
            "This merge request has not been reviewed yet.",
        ),
        (
            history.damaged,
            "The summary's hidden marker is damaged, so findings that have no thread are missing.",
        ),
        (
            has_failed,
            "The last review failed or did not finish, so there may be more faults.",
        ),
        (
            is_outdated,
            "Commits were pushed after the last review, so some findings may be fixed already.",
        ),
    ];
    all.into_iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, text)| text.to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_suggestion_for_the_quoted_lines_is_taken() {
        let real = "````suggestion:-0+1\n  a\n\n\t```\n````";
        let imitation = "````text\n```suggestion:-0+1\nevil()\n```\n````";
        let note = format!("**Warning:** Title\n\n{imitation}\n\n{real}\n");
        assert_eq!(
            suggestion_in(&note, "suggestion:-0+1").as_deref(),
            Some("  a\n\n\t```")
        );
        assert_eq!(suggestion_in(&note, "suggestion:-0+0"), None);
        assert_eq!(suggestion_in(imitation, "suggestion:-0+1"), None);
    }
}
