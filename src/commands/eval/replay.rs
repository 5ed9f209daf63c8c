//! Cases from a project's merged merge requests as they first stood, labelled by people's threads.

use anyhow::{Result, bail};
use chrono::{TimeDelta, Utc};

use super::case::{Case, Code, Label, Suite, Traffic, is_gone};
use crate::domain::diff;
use crate::domain::{
    Change, DiffContent, DiffRefs, MARKER_OPENING, MergeRequest, MergeRequestState, Note, NoteKind,
    Position, RunEvent, SetupError, Side, Thread, counted,
};
use crate::forge::project::{MergeRequestQuery, ProjectHost, ProjectRef};
use crate::git::{Remote, Repository};
use crate::review::Run;
use crate::view::prompt::ChangeDescription;

const CAVEAT: &str = "The labels are people's threads on lines that a later push changed. People miss faults, so a \
                      finding with no label may be right: read the findings before you trust precision or false alarms.";

struct Replay<'a> {
    host: &'a dyn ProjectHost,
    repository: Repository,
    bot_users: &'a [String],
    /// What the cases lack, for the reader of the scores.
    omitted_descriptions: usize,
    omitted_threads: usize,
}

pub async fn replay(host: &dyn ProjectHost, url: &str, last: usize, run: &Run) -> Result<Suite> {
    run.events
        .emit(RunEvent::Step("Reading the project's history"));
    let path = host.path_in(url)?;
    let project = host.project(&ProjectRef::Path(path)).await?;
    let month_ago = Utc::now() - TimeDelta::days(30);
    let all = MergeRequestQuery {
        scope: &project.path,
        ..MergeRequestQuery::default()
    };
    let (merged, recent) = tokio::try_join!(
        host.merge_requests(MergeRequestQuery {
            state: Some(MergeRequestState::Merged),
            limit: Some(last),
            ..all
        }),
        host.merge_requests(MergeRequestQuery {
            updated_after: Some(month_ago),
            ..all
        }),
    )?;
    if merged.is_empty() {
        bail!(SetupError(format!(
            "{} has no merged merge request. Give --replay another project.",
            project.path
        )));
    }
    let remote = Remote {
        url: project.clone_url.clone(),
        logins: host.git_logins(),
    };
    let cache = run.env.cache_dir();
    let mut replay = Replay {
        host,
        repository: Repository::for_remote(remote, None, cache.as_deref(), &run.scratch, &run.env)
            .await?,
        bot_users: &run.operator.clone()?.config()?.bot_users,
        omitted_descriptions: 0,
        omitted_threads: 0,
    };

    let (mut cases, mut pushes) = (Vec::new(), 0);
    for merge_request in &merged {
        let (versions, threads) =
            tokio::try_join!(host.versions(merge_request), host.threads(merge_request))?;
        pushes += versions.len().max(1);
        // One that was opened before its first commit starts with an empty version.
        let first = versions
            .iter()
            .map(|version| &version.refs)
            .find(|refs| refs.base != refs.head);
        cases.push(replay.case(merge_request, first, &threads).await?);
    }

    let mut notes = vec![CAVEAT.to_owned()];
    if replay.omitted_descriptions > 0 {
        let count = counted(replay.omitted_descriptions, "description");
        notes.push(format!("Left out: {count}, edited later."));
    }
    if replay.omitted_threads > 0 {
        let count = counted(replay.omitted_threads, "thread");
        notes.push(format!(
            "Left out: {count} on code that the first version lacks."
        ));
    }
    Ok(Suite {
        name: format!("the history of {}", project.path),
        notes,
        cases,
        traffic: Some(Traffic {
            opened_in_30_days: recent
                .iter()
                .filter(|each| each.created_at >= month_ago)
                .count(),
            mean_pushes: pushes as f64 / merged.len() as f64,
        }),
    })
}

impl Replay<'_> {
    async fn case(
        &mut self,
        merge_request: &MergeRequest,
        first: Option<&DiffRefs>,
        threads: &[Thread],
    ) -> Result<Case> {
        let acted_on: Vec<_> = threads
            .iter()
            .filter_map(|thread| self.acted_on(thread, merge_request))
            .collect();
        let hints = vec![
            self.host.head_ref(merge_request),
            format!("refs/heads/{}", merge_request.target_branch),
        ];
        let (labels, code) = match first {
            None => (
                Vec::new(),
                Code::Gone("GitLab keeps no version of it".to_owned()),
            ),
            Some(first) => match self.labels(first, &acted_on, &hints).await {
                Err(error) if is_gone(&error) => (Vec::new(), Code::Gone(format!("{error:#}"))),
                labels => (
                    labels?,
                    Code::Commits {
                        repository: self.repository.clone(),
                        target: first.start.clone(),
                        base: Some(first.base.clone()),
                        head: first.head.clone(),
                        hints,
                        public: false,
                    },
                ),
            },
        };
        // A later title or description may tell what the review found.
        let first = self.host.first_text(merge_request, threads);
        self.omitted_descriptions += usize::from(first.description.is_none());
        let details = ChangeDescription {
            title: first.title,
            description: first.description.unwrap_or_default(),
            author: merge_request.author.username.clone(),
            source_branch: merge_request.source_branch.clone(),
            target_branch: merge_request.target_branch.clone(),
        };
        let name = format!("!{}", merge_request.iid);
        Ok(Case {
            group: name.clone(),
            name,
            clean: acted_on.is_empty(),
            labels,
            kinds: Vec::new(),
            details,
            code,
        })
    }

    /// The thread's place and words, if a person other than the author began it and a push then changed its line.
    fn acted_on<'t>(
        &self,
        thread: &'t Thread,
        merge_request: &MergeRequest,
    ) -> Option<(&'t Position, &'t Note)> {
        let note = thread.notes.first()?;
        // The token's own user may well be a person.
        let is_bot = self.host.looks_like_bot(&note.author)
            || note.author.is_among(self.bot_users)
            || note.body.contains(MARKER_OPENING);
        // A label goes to the judge and into the results, where an internal note must not.
        let human = note.kind == NoteKind::Comment && !note.internal && !is_bot;
        let changed = thread
            .notes
            .iter()
            .any(|later| later.kind == NoteKind::LineChanged);
        let position = thread.position.as_ref()?;
        (human && changed && note.author.id != merge_request.author.id).then_some((position, note))
    }

    async fn labels(
        &mut self,
        first: &DiffRefs,
        acted_on: &[(&Position, &Note)],
        hints: &[String],
    ) -> Result<Vec<Label>> {
        if acted_on.is_empty() {
            return Ok(Vec::new());
        }
        self.repository
            .fetch(&[&first.base, &first.head], hints)
            .await?;
        let change = self.repository.change(&first.base, &first.head).await?;
        let mut labels = Vec::new();
        for (position, note) in acted_on {
            match self.trace(position, &change, hints).await {
                Ok(Some(label)) => labels.push(Label {
                    description: note.body.clone(),
                    ..label
                }),
                Err(error) if !is_gone(&error) => return Err(error),
                _ => self.omitted_threads += 1,
            }
        }
        Ok(labels)
    }

    /// GitLab moves a thread along with each push that spares its line, so its line is followed back to the first version.
    async fn trace(
        &self,
        position: &Position,
        first: &Change,
        hints: &[String],
    ) -> Result<Option<Label>> {
        let (side, later, path) = match position.at.new.is_none() && position.at.old.is_some() {
            true => (Side::Old, &position.refs.base, &position.old_path),
            false => (Side::New, &position.refs.head, &position.new_path),
        };
        self.repository.fetch(&[later], hints).await?;
        let since = self.repository.change(first.commit(side), later).await?;
        let edited = since.file(path);
        let Some(file) = first.file(edited.map_or(path, |file| &file.old_path)) else {
            return Ok(None);
        };
        let moved = edited.filter(|file| file.content != DiffContent::Text(Vec::new()));
        let lines = match (position.at.on(side), moved) {
            // A comment on the whole file.
            (None, _) => Some((1, u32::MAX)),
            (Some(line), None) => Some((line, line)),
            (Some(line), Some(moved)) => diff::address(moved, Side::New, line)
                .and_then(|at| at.old)
                .map(|line| (line, line)),
        };
        Ok(lines.map(|(line, end_line)| Label {
            path: file.path.clone(),
            side,
            line,
            end_line,
            reviewer: None,
            description: String::new(),
        }))
    }
}
