//! Reads our markers out of the merge requests of a project or group.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::decide::reconcile::ReviewHistory;
use crate::domain::{Events, MergeRequest, counted};
use crate::forge::project::{MergeRequestQuery, ProjectHost};

const READS_AT_ONCE: usize = 8;
/// So many unreadable merge requests in a row mean that GitLab is down or the token has ended.
const FAILURES_THAT_END_A_SCAN: usize = 3 * READS_AT_ONCE;
const BETWEEN_LINES: Duration = Duration::from_secs(10);
const NAMED_IN_A_WARNING: usize = 3;

pub struct Scan<'a> {
    pub host: &'a dyn ProjectHost,
    pub query: MergeRequestQuery<'a>,
    pub bot_users: &'a [String],
    pub events: &'a Events,
    /// Progress is then shown as plain lines, even on a terminal.
    pub in_ci: bool,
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
}

impl Scan<'_> {
    /// Shows `visit` each merge request that could be read, reviewed or not, last created first, so that
    /// no more than a few are in memory. Logs the warnings of the result.
    pub async fn run(&self, mut visit: impl FnMut(MergeRequest, ReviewHistory)) -> Result<Scanned> {
        let Self { host, query, .. } = *self;
        let me = host.me().await?;
        self.events
            .info(format!("Listing the merge requests of {}…", query.scope));
        let listed = host.merge_requests(query).await?;
        let mut scanned = Scanned {
            listed: listed.len(),
            ..Scanned::default()
        };
        let mut progress = Progress::start(self, listed.len());
        let read = |each: MergeRequest| async move {
            let threads = host.threads(&each).await;
            (each, threads)
        };
        let mut reads = stream::iter(listed).map(read).buffered(READS_AT_ONCE);
        let mut failures_in_a_row = 0;
        while let Some((merge_request, threads)) = reads.next().await {
            progress.advance();
            match threads {
                Ok(threads) => {
                    failures_in_a_row = 0;
                    let history = ReviewHistory::read(threads, &me, self.bot_users);
                    scanned.note(&merge_request.web_url, &history);
                    visit(merge_request, history);
                }
                Err(error) => {
                    failures_in_a_row += 1;
                    if failures_in_a_row == scanned.listed.min(FAILURES_THAT_END_A_SCAN) {
                        let failed = counted(failures_in_a_row, "merge request");
                        return Err(error.context(format!("{failed} in a row could not be read")));
                    }
                    let reason = format!("{error:#}");
                    scanned.unreadable.push((merge_request.web_url, reason));
                }
            }
        }
        drop(progress);
        for warning in scanned.warnings() {
            self.events.warn(warning);
        }
        Ok(scanned)
    }
}

impl Scanned {
    fn note(&mut self, url: &str, history: &ReviewHistory) {
        if history.newer_format.is_some() {
            self.newer_format.push(url.to_owned());
        } else if history.damaged {
            self.damaged.push(url.to_owned());
        }
        let firsts = history.threads.iter();
        let mut marked = firsts
            .filter_map(|thread| thread.notes.first())
            .filter(|note| crate::decide::marker::is_marked(&note.body));
        if marked.clone().any(|note| history.is_ours(note)) {
            self.reviewed += 1;
        } else if let Some(note) = marked.next() {
            let author = note.author.username.clone();
            *self.untrusted.entry(author).or_default() += 1;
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
        if !self.damaged.is_empty() {
            warnings.push(format!(
                "A marker is damaged in {}, so what it held is left out: {}",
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

/// A bar on a terminal, and elsewhere a line now and then.
struct Progress<'a> {
    bar: Option<ProgressBar>,
    events: &'a Events,
    done: usize,
    total: usize,
    last_line: Instant,
}

impl<'a> Progress<'a> {
    fn start(scan: &Scan<'a>, total: usize) -> Self {
        let reading = format!("Reading {}…", counted(total, "merge request"));
        scan.events.info(reading);
        let bar = (std::io::stderr().is_terminal() && !scan.in_ci).then(|| {
            let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left");
            ProgressBar::new(total as u64)
                .with_style(style.expect("the template is a constant"))
                .with_finish(ProgressFinish::AndClear)
        });
        Self {
            bar,
            events: scan.events,
            done: 0,
            total,
            last_line: Instant::now(),
        }
    }

    fn advance(&mut self) {
        self.done += 1;
        if let Some(bar) = &self.bar {
            bar.inc(1);
        } else if self.last_line.elapsed() >= BETWEEN_LINES {
            self.last_line = Instant::now();
            self.events
                .info(format!("Read {} of {}", self.done, self.total));
        }
    }
}
