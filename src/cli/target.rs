//! Works out from the arguments and the environment what is to be reviewed.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;

use crate::config::Environment;
use crate::domain::SetupError;
use crate::forge::merge_request::{Trigger, WebhookEvent};
use crate::forge::{MergeRequestAddress, parse_event};
use crate::git::{LocalChange, LocalContent};
use crate::io::net;
use crate::review::{MergeRequestTarget, Run, Target};

/// GitLab's own limit on a webhook's payload.
const MAX_EVENT_BYTES: usize = 25 << 20;

#[derive(Args)]
pub struct TargetArguments {
    /// A merge request's URL, or a range of commits such as main..HEAD, or paths that limit a local review.
    /// Without any: this pipeline's merge request, or else the work tree
    #[arg(value_name = "URL|RANGE|PATH", conflicts_with = "event")]
    subjects: Vec<String>,
    /// Review only the changes that are staged for the next commit
    #[arg(long, conflicts_with = "event")]
    staged: bool,
    /// Compare local work with the commit where it branched from this ref [default: the default branch; with --staged, HEAD]
    #[arg(long, value_name = "REF", conflicts_with = "event")]
    base: Option<String>,
    /// Review the merge request that a webhook's payload names
    #[arg(long, value_name = "FILE")]
    event: Option<PathBuf>,
    /// The event's file may be a pipe, so it is read once.
    #[arg(skip)]
    parsed_event: Option<WebhookEvent>,
    /// Ignore what earlier reviews covered, and read everything again
    #[arg(long)]
    pub full: bool,
    /// Try the change's own .tribunal/ instead of the target branch's; not in a run that posts
    #[arg(long)]
    pub branch_config: bool,
}

/// Whether to write to GitLab.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writing {
    /// In a pipeline and for an event, but not for a URL.
    UnlessUrl,
    Always,
    Never,
}

/// The merge request of an event that needs a review, or why there is none.
pub fn read_event(file: &Path) -> Result<Result<WebhookEvent, &'static str>> {
    let payload = net::read_file(file, MAX_EVENT_BYTES).map_err(|error| {
        SetupError(format!(
            "The event {} cannot be read: {error}. In a triggered job, pass \"$TRIGGER_PAYLOAD\".",
            file.display()
        ))
    })?;
    Ok(match parse_event(&payload)? {
        None => Err("the event is not about a merge request"),
        Some(event) => event.needs_nothing.map_or(Ok(event), Err),
    })
}

impl TargetArguments {
    /// Why the event needs nothing, if so. It takes no configuration and no network.
    pub fn event_skip_reason(&mut self) -> Result<Option<&'static str>> {
        let Some(file) = self.event.take() else {
            return Ok(None);
        };
        let event = read_event(&file)?;
        self.parsed_event = event.clone().ok();
        Ok(event.err())
    }

    /// `None` for local work. [`Self::event_skip_reason`] must have been asked first.
    pub fn address(&self, env: &Environment) -> Result<Option<MergeRequestAddress>, SetupError> {
        let is_local = self.staged || self.base.is_some();
        match (&self.subjects[..], &self.parsed_event) {
            ([url], _) if is_url(url) && !is_local => {
                MergeRequestAddress::of_url(env, url).map(Some)
            }
            (subjects, _) if subjects.iter().any(|each| is_url(each)) => Err(SetupError::new(
                "A merge request's URL cannot be used with --base, --staged, a range, a path or another URL. Give it alone.",
            )),
            (_, Some(event)) => Ok(Some(MergeRequestAddress::of_event(event))),
            ([], _) if !is_local => MergeRequestAddress::of_job(env),
            _ => Ok(None),
        }
    }

    fn local_change(&self) -> Result<LocalChange> {
        let mut change = LocalChange {
            directory: std::env::current_dir()?,
            content: if self.staged {
                LocalContent::Staged
            } else {
                LocalContent::WorkTree
            },
            base: self.base.clone(),
            paths: Vec::new(),
        };
        for subject in &self.subjects {
            match range(subject) {
                None => change.paths.push(subject.clone()),
                Some(_) if self.staged || change.base.is_some() => bail!(SetupError::new(
                    "A range of commits cannot be used with --base, --staged or another range. Give only one of them."
                )),
                Some([start, end]) => {
                    (change.base, change.content) = (Some(start), LocalContent::Commit(end))
                }
            }
        }
        Ok(change)
    }

    /// Makes no request.
    pub fn resolve(&self, run: &Run, writing: Writing) -> Result<Target> {
        let Some(address) = self.address(&run.env)? else {
            if writing == Writing::Always {
                bail!(SetupError::new(
                    "A local review cannot be posted. Give a merge request's URL, or remove --post."
                ));
            }
            return Ok(Target::Local(self.local_change()?));
        };
        let post = match writing {
            Writing::UnlessUrl => !matches!(address.trigger, Trigger::Url),
            Writing::Always => true,
            Writing::Never => false,
        };
        if post && self.branch_config {
            bail!(SetupError::new(
                "--branch-config cannot be used in a run that posts, because a change must not configure its own review. \
                 Remove it, or use it with --dry-run."
            ));
        }
        Ok(Target::MergeRequest(MergeRequestTarget {
            host: address.connect(&run.env, &run.http, &run.cancel)?,
            post,
            trigger: address.trigger,
        }))
    }
}

/// The scheme may be left out.
fn is_url(subject: &str) -> bool {
    subject.contains("://")
        || (subject.contains("/merge_requests/") && !Path::new(subject).exists())
}

/// The ends of `A..B` or `A...B`. As in git, a missing end is `HEAD`.
fn range(subject: &str) -> Option<[String; 2]> {
    if Path::new(subject).exists() || subject.split('/').any(|part| part == "..") {
        return None;
    }
    let (start, end) = subject
        .split_once("...")
        .or_else(|| subject.split_once(".."))?;
    Some([start, end].map(|name| if name.is_empty() { "HEAD" } else { name }.to_owned()))
}
