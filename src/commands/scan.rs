//! Reads our markers out of the merge requests of a project or group.

use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::{StreamExt, stream};

use super::progress::Progress;
use crate::decide::marker;
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{MergeRequest, Note, SetupError, counted};
use crate::forge::project::{MergeRequestQuery, ProjectHost, ProjectRef};
use crate::review::Run;

const READS_AT_ONCE: usize = 8;
/// So many unreadable merge requests in a row mean that GitLab is down or the token has ended.
const FAILURES_THAT_END_A_SCAN: usize = 3 * READS_AT_ONCE;
const NAMED_IN_A_WARNING: usize = 3;

pub struct Scan<'a> {
    pub host: &'a dyn ProjectHost,
    pub query: MergeRequestQuery<'a>,
    /// Beside those that the operator's configuration has for each project.
    pub bot_users: &'a [String],
    pub run: &'a Run,
}

/// What a scan covered, and what it could not. Merge requests are named by their URLs.
#[derive(Debug, Default)]
pub struct Scanned {
    pub listed: usize,
    /// With the reason.
    pub unreadable: Vec<(String, String)>,
    pub damaged: Vec<String>,
    pub newer_format: Vec<String>,
    /// Merge requests with a marker that counts.
    pub reviewed: usize,
    /// By user name, the merge requests whose only markers are that user's, which do not count.
    pub untrusted: BTreeMap<String, usize>,
    /// The paths of the projects that merge requests were listed for, or that the group has. True if all could be read.
    pub projects: BTreeMap<String, bool>,
    /// Those of them whose merge requests could not even be listed.
    pub closed_projects: Vec<String>,
}

impl Scan<'_> {
    /// Shows `visit` each merge request that could be read, reviewed or not, with its project's path. They come last
    /// created first, so that no more than a few are in memory.
    pub async fn run(
        &self,
        mut visit: impl FnMut(&str, MergeRequest, ReviewHistory),
    ) -> Result<Scanned> {
        let Self {
            host, query, run, ..
        } = *self;
        let (me, operator) = (host.me().await?, run.operator.clone()?);
        run.events
            .info(format!("Listing the merge requests of {}…", query.scope));
        let listed = host.merge_requests(query).await?;
        let mut scanned = Scanned {
            listed: listed.len(),
            ..Scanned::default()
        };
        let mut progress = Progress::start(run, listed.len(), "merge request");
        let read = |each: MergeRequest| async move {
            let threads = host.threads(&each).await;
            (each, threads)
        };
        let mut reads = stream::iter(listed).map(read).buffered(READS_AT_ONCE);
        let (mut bot_users, mut failures_in_a_row) = (BTreeMap::new(), 0);
        while let Some((merge_request, threads)) = reads.next().await {
            progress.advance();
            let project = host
                .project_path_of(&merge_request)
                .unwrap_or_else(|| query.scope.to_owned());
            *scanned.projects.entry(project.clone()).or_insert(true) &= threads.is_ok();
            match threads {
                Ok(threads) => {
                    failures_in_a_row = 0;
                    if !bot_users.contains_key(&project) {
                        let listed = operator.for_project(&project).config()?.bot_users;
                        bot_users.insert(project.clone(), [&listed, self.bot_users].concat());
                    }
                    let history = ReviewHistory::read(threads, &me, &bot_users[&project]);
                    scanned.note(&merge_request.web_url, &history);
                    visit(&project, merge_request, history);
                }
                Err(error) => {
                    failures_in_a_row += 1;
                    if failures_in_a_row == scanned.listed.min(FAILURES_THAT_END_A_SCAN) {
                        // One project may refuse a token that is good for the others.
                        let is_one_project =
                            SetupError::caused(&error) && failures_in_a_row < scanned.listed;
                        if !is_one_project || host.me().await.is_err() {
                            let failed = counted(failures_in_a_row, "merge request");
                            return Err(
                                error.context(format!("{failed} in a row could not be read"))
                            );
                        }
                        failures_in_a_row = 0;
                    }
                    let reason = format!("{error:#}");
                    scanned.unreadable.push((merge_request.web_url, reason));
                }
            }
        }
        Ok(scanned)
    }

    /// Adds the group's projects that had no merge request in the list. That list hides what the token may not read.
    pub async fn add_quiet_projects(&self, scanned: &mut Scanned) -> Result<()> {
        let (host, scope) = (self.host, self.query.scope);
        if host
            .project(&ProjectRef::Path(scope.to_owned()))
            .await
            .is_ok()
        {
            return Ok(());
        }
        let mut quiet = host.group_projects(scope).await?.unwrap_or_default();
        quiet.retain(|project| !scanned.projects.contains_key(&project.path));
        if quiet.is_empty() {
            return Ok(());
        }
        let mut progress = Progress::start(self.run, quiet.len(), "other project");
        let read = |path: String| async move {
            let one = MergeRequestQuery {
                scope: &path,
                limit: Some(1),
                ..self.query
            };
            let is_readable = host.merge_requests(one).await.is_ok();
            (path, is_readable)
        };
        let paths: Vec<String> = quiet.into_iter().map(|project| project.path).collect();
        let reads = stream::iter(paths).map(read).buffered(READS_AT_ONCE);
        let read: Vec<_> = reads.inspect(|_| progress.advance()).collect().await;
        let closed = read.iter().filter(|(_, is_readable)| !is_readable);
        scanned.closed_projects = closed.map(|(path, _)| path.clone()).collect();
        scanned.projects.extend(read);
        Ok(())
    }
}

/// Who wrote the markers of a merge request in which none counts.
pub fn untrusted_author(history: &ReviewHistory) -> Option<&str> {
    let mut marked = marked_notes(history);
    match marked.clone().any(|note| history.is_ours(note)) {
        true => None,
        false => marked.next().map(|note| note.author.username.as_str()),
    }
}

fn marked_notes(history: &ReviewHistory) -> impl Iterator<Item = &Note> + Clone {
    let firsts = history
        .threads
        .iter()
        .filter_map(|thread| thread.notes.first());
    firsts.filter(|note| marker::is_marked(&note.body))
}

impl Scanned {
    fn note(&mut self, url: &str, history: &ReviewHistory) {
        if history.newer_format.is_some() {
            self.newer_format.push(url.to_owned());
        } else if history.damaged {
            self.damaged.push(url.to_owned());
        }
        match untrusted_author(history) {
            Some(author) => *self.untrusted.entry(author.to_owned()).or_default() += 1,
            None => self.reviewed += usize::from(marked_notes(history).next().is_some()),
        }
    }

    /// A sentence for each way in which the result falls short.
    pub fn warnings(&self) -> Vec<String> {
        let requests = |count: usize| counted(count, "merge request");
        let mut warnings = Vec::new();
        if let Some((_, reason)) = self.unreadable.first() {
            let urls: Vec<String> = self.unreadable.iter().map(|each| each.0.clone()).collect();
            warnings.push(format!(
                "Left out {} that could not be read: {}. The first failure: {reason}",
                requests(urls.len()),
                some_of(&urls)
            ));
        }
        if !self.closed_projects.is_empty() {
            warnings.push(format!(
                "The merge requests of {} could not be listed: {}. The token's user needs at least the Reporter role there",
                counted(self.closed_projects.len(), "project"),
                some_of(&self.closed_projects)
            ));
        }
        if !self.damaged.is_empty() {
            warnings.push(format!(
                "A marker is damaged in {}, so its data is left out: {}",
                requests(self.damaged.len()),
                some_of(&self.damaged)
            ));
        }
        if !self.newer_format.is_empty() {
            warnings.push(format!(
                "A later release wrote markers in {}. Upgrade Tribunal to read them: {}",
                requests(self.newer_format.len()),
                some_of(&self.newer_format)
            ));
        }
        let mut untrusted: Vec<_> = self.untrusted.iter().collect();
        untrusted.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        for (user, count) in untrusted.into_iter().take(NAMED_IN_A_WARNING) {
            warnings.push(format!(
                "Left out {} with markers by {user}, who is neither the token's user nor in gitlab.bot_users. If that is your review bot, add --bot-user {user}",
                requests(*count)
            ));
        }
        warnings
    }
}

fn some_of(urls: &[String]) -> String {
    let (named, rest) = urls.split_at(urls.len().min(NAMED_IN_A_WARNING));
    match rest.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
