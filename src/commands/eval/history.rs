//! Cases from a git history: a commit that fixes a bug labels the commit that wrote the lines it mends.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;

use super::case::{Case, Code, Label, Suite};
use crate::domain::{
    Change, ChangedFile, DiffLine, LineKind, RunEvent, SetupError, Sha, Side, counted, diff,
    pattern, source,
};
use crate::git::{self, LineOrigin, PastCommit, Repository};
use crate::review::Run;
use crate::sanitize::clip;
use crate::view::prompt::ChangeDescription;

const CAVEAT: &str = "The labels are guessed from commit messages and git blame, and nobody has checked them. Many are \
                      wrong: a fix may follow a new requirement, or repair lines that the labelled change only moved. \
                      Most faults never get a commit that is marked as a fix, so a finding with no label may be right, and a clean \
                      change may have faults. Use these scores to compare configurations, not as a measure of quality.";

const MAX_COMMITS: usize = 5000;
const DAY_SECONDS: i64 = 24 * 60 * 60;
/// A later fix more often follows a new requirement than a fault.
const MAX_SECONDS_TO_FIX: i64 = 365 * DAY_SECONDS;
/// A younger change has had no time to show its faults.
const MIN_CLEAN_SECONDS: i64 = 90 * DAY_SECONDS;
const LABELLED_PER_CLEAN: usize = 3;

/// Sizes count the added and removed lines of source code, without tests.
const MAX_CHANGE_LINES: usize = 1000;
const MIN_CLEAN_LINES: usize = 20;
/// A larger fix does other things too, so its lines do not point at the fault.
const MAX_LABELLING_FIX_LINES: usize = 40;
/// Lines of one fault may lie this far apart.
const MAX_GAP_LINES: u32 = 5;
const DESCRIPTION_CHARS: usize = 3000;

static FIX: LazyLock<Regex> =
    LazyLock::new(|| any_word("(bug|hot)?fix(e[sd]|ing)?|bug|regression|crash(es)?"));
/// Things that get fixed although the program worked.
static CHORE: LazyLock<Regex> = LazyLock::new(|| {
    any_word(
        "typos?|spelling|grammar|wording|docs?|documentation|readme|lints?|linter|linting|clippy|mypy|warnings?|\
         formatting|style|whitespace|indentation|annotations?|hints?|tests?|ci|compilation|deprecations?",
    )
});

fn any_word(words: &str) -> Regex {
    pattern(&format!(r"(?i-u)\b({words})\b"))
}

/// Reads from new to old, so every fix of a commit has been seen when that commit is reached.
struct FixTracer {
    repository: Repository,
    labels: HashMap<Sha, Vec<Label>>,
    /// Commits with a line that some fix touched.
    suspected: HashSet<Sha>,
}

/// The newest `last` changes that have a label or count as clean.
pub async fn history(directory: &Path, last: usize, run: &Run) -> Result<Suite> {
    run.events
        .emit(RunEvent::Step("Reading the repository's history"));
    let opening = Repository::for_history(directory, &run.scratch, &run.env);
    let (repository, head) = git::or_too_old(&run.env, opening).await?;
    let commits = repository.past_commits(&head, MAX_COMMITS).await?;
    let newest = commits.first().map_or(0, |commit| commit.time);
    let mut tracer = FixTracer {
        repository: repository.clone(),
        labels: HashMap::new(),
        suspected: HashSet::new(),
    };
    let (mut cases, mut clean, mut unreadable) = (Vec::new(), 0, Vec::new());
    for commit in &commits {
        if cases.len() >= last {
            break;
        }
        let is_fix = FIX.is_match(&commit.subject);
        let labels = tracer.labels.remove(&commit.id).unwrap_or_default();
        let may_be_clean = !is_fix
            && !tracer.suspected.contains(&commit.id)
            && newest - commit.time >= MIN_CLEAN_SECONDS
            && (clean + 1) * LABELLED_PER_CLEAN <= cases.len() - clean;
        if !is_fix && labels.is_empty() && !may_be_clean {
            continue;
        }
        let read = async {
            let change = repository.change(&commit.parent, &commit.id).await?;
            if is_fix {
                tracer.trace(commit, &change).await?;
            }
            anyhow::Ok(change)
        };
        match read.await {
            Ok(change) => {
                let case = case(&repository, commit, &change, labels);
                let case = case.filter(|case| !case.clean || may_be_clean);
                clean += usize::from(case.as_ref().is_some_and(|case| case.clean));
                cases.extend(case);
            }
            Err(error) => unreadable.push(format!("{}: {error:#}", commit.id.short())),
        }
    }
    let mut notes = vec![CAVEAT.to_owned()];
    notes.extend(unreadable.first().map(|first| {
        let count = counted(unreadable.len(), "commit");
        format!("Left out: {count} that could not be read, such as {first}.")
    }));
    if cases.is_empty() {
        bail!(SetupError(format!(
            "No fix in the last {} of {} points at an earlier change. A fix is a small commit whose subject has a \
             word such as \"fix\" or \"bug\". In a shallow clone, run git fetch --unshallow; a clone made with --filter may lack old files. {}",
            counted(commits.len(), "commit"),
            directory.display(),
            notes[1..].concat(),
        ).trim_end().to_owned()));
    }
    Ok(Suite {
        name: format!("the git history of {}", directory.display()),
        notes,
        cases,
        traffic: None,
    })
}

impl FixTracer {
    /// Labels the commit that wrote most of the lines which the fix mends.
    async fn trace(&mut self, fix: &PastCommit, change: &Change) -> Result<()> {
        let size = source_lines(change);
        if size > MAX_CHANGE_LINES {
            return Ok(());
        }
        let (mut origins, mut fixed_count) = (Vec::new(), 0);
        for file in source_files(change) {
            let (lines, since) = (fixed_lines(file), fix.time - MAX_SECONDS_TO_FIX);
            fixed_count += lines.len();
            origins.extend(
                self.repository
                    .line_origins(&fix.parent, &file.old_path, &lines, since)
                    .await?,
            );
        }
        self.suspected
            .extend(origins.iter().map(|origin| origin.commit.clone()));
        let lines_of = |commit: &Sha| -> Vec<&LineOrigin> {
            origins
                .iter()
                .filter(|origin| origin.commit == *commit)
                .collect()
        };
        if size <= MAX_LABELLING_FIX_LINES
            && !CHORE.is_match(&fix.subject)
            && let Some(lines) = (origins.iter().map(|origin| lines_of(&origin.commit)))
                .find(|lines| 2 * lines.len() > fixed_count)
        {
            let labels = self.labels.entry(lines[0].commit.clone()).or_default();
            labels.extend(label(&lines, fix, change));
        }
        Ok(())
    }
}

fn source_files(change: &Change) -> impl Iterator<Item = &ChangedFile> {
    let files = change.files.iter().map(AsRef::as_ref);
    files.filter(|file: &&ChangedFile| source::is_product_code(&file.path))
}

fn source_lines(change: &Change) -> usize {
    source_files(change).map(ChangedFile::changed_lines).sum()
}

/// The old numbers of the statements that a fix removes or, in a hunk that only adds, of those on either side.
fn fixed_lines(file: &ChangedFile) -> Vec<u32> {
    let mut numbers = Vec::new();
    for hunk in file.hunks() {
        let statements = hunk
            .lines
            .iter()
            .filter(|line| source::is_statement(&line.text));
        let statements: Vec<&DiffLine> = statements.collect();
        let removed = statements
            .iter()
            .filter(|line| line.kind == LineKind::Removed);
        let removed: Vec<u32> = removed.filter_map(|line| line.at.old).collect();
        if removed.is_empty() {
            let edges = statements
                .windows(2)
                .filter(|pair| pair[0].kind != pair[1].kind);
            numbers.extend(edges.flatten().filter_map(|line| line.at.old));
        }
        numbers.extend(removed);
    }
    numbers.dedup();
    numbers
}

/// One fix is one fault, which is placed on the longest stretch of its lines.
fn label(lines: &[&LineOrigin], fix: &PastCommit, change: &Change) -> Option<Label> {
    let together = |a: &&LineOrigin, b: &&LineOrigin| {
        a.path == b.path && (a.line..=a.line + MAX_GAP_LINES).contains(&b.line)
    };
    let stretch = lines
        .chunk_by(together)
        .rev()
        .max_by_key(|stretch| stretch.len())?;
    let patch: String = source_files(change).map(diff::numbered).collect();
    let description = format!(
        "Fixed by {}: {}\n\n{patch}\n{}",
        fix.id.short(),
        fix.subject,
        fix.body
    );
    Some(Label {
        path: stretch.first()?.path.clone(),
        side: Side::New,
        line: stretch.first()?.line,
        end_line: stretch.last()?.line,
        reviewer: None,
        description: clip(description.trim_end(), DESCRIPTION_CHARS).into_owned(),
    })
}

/// None if the change is too large for a review, or too small to tell anything by being clean.
fn case(
    repository: &Repository,
    commit: &PastCommit,
    change: &Change,
    labels: Vec<Label>,
) -> Option<Case> {
    let least = if labels.is_empty() {
        MIN_CLEAN_LINES
    } else {
        1
    };
    let main_file = source_files(change).max_by_key(|file| file.changed_lines())?;
    (least..=MAX_CHANGE_LINES)
        .contains(&source_lines(change))
        .then(|| Case {
            name: commit.id.short().to_owned(),
            group: commit.id.short().to_owned(),
            clean: labels.is_empty(),
            labels,
            kinds: Vec::from_iter(source::language(&main_file.path).map(str::to_owned)),
            details: ChangeDescription {
                title: commit.subject.clone(),
                description: commit.body.clone(),
                ..ChangeDescription::default()
            },
            code: Code::Commits {
                repository: repository.clone(),
                target: commit.parent.clone(),
                base: Some(commit.parent.clone()),
                head: commit.id.clone(),
                hints: Vec::new(),
                public: false,
            },
        })
}
