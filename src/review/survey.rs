//! Filters the change, lets the plugins contribute, and works out who has to read what.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::{Policy, Run, Subject};
use crate::decide::reconcile::{Conversation, Facts, Place};
use crate::decide::triage::{self, Exclusion};
use crate::decide::triage::{Assignment, Since, Workload, Workplan, earlier_revisions};
use crate::domain::diff;
use crate::domain::{
    BASELINE, ChangedFile, Class, Coverage, Estimate, FileOutcome, Globs, LineKind, Outcome,
    Reviewer, Revision, Role, RunEvent, SetupError, Tier,
};
use crate::review::panel::Layout;
use crate::review::plugins::{Contributions, ForgeContext, Plugins, Site};
use crate::view::prompt;

type Files = Vec<Arc<ChangedFile>>;

/// The change after the filter.
struct Sorted {
    reviewable: Files,
    set_aside: BTreeSet<String>,
    since: Since,
    sensitive: Globs,
}

/// All that is known before a model is asked.
pub struct Survey {
    pub subject: Subject,
    pub policy: Policy,
    pub plugins: Plugins,
    pub contributions: Contributions,
    pub revision: Revision,
    pub plan: Workplan,
    /// No coordinator hears the findings. Only an evaluation asks for that, and it posts nothing.
    pub naive: bool,
    sorted: Sorted,
}

pub fn site<'a>(run: &'a Run, policy: &'a Policy, subject: &'a Subject) -> Site<'a> {
    Site {
        env: &run.env,
        http: &run.http,
        events: &run.events,
        layers: &policy.layers,
        config: &policy.config,
        repository: &subject.repository,
        change: &subject.change,
        target: &subject.target,
        reports: &run.reports,
    }
}

fn workload<'a>(
    subject: &'a Subject,
    revision: &'a Revision,
    sorted: &'a Sorted,
    given: &'a Contributions,
) -> Workload<'a> {
    Workload {
        revision,
        target_branch: &subject.details.target_branch,
        all: &subject.change.files,
        reviewable: &sorted.reviewable,
        set_aside: &sorted.set_aside,
        since: &sorted.since,
        reviewers: &given.reviewers,
        rules: &given.rules,
        sensitive: &sorted.sensitive,
    }
}

impl Survey {
    pub async fn take(
        run: &Run,
        policy: Policy,
        subject: Subject,
        forge: Option<ForgeContext>,
        coverage: &Coverage,
        outcome: &mut Outcome,
    ) -> Result<Self> {
        run.events.emit(RunEvent::Step("Sorting the change"));
        let change = &subject.change;
        let revision = Revision {
            base: change.base.clone(),
            head: change.head.clone(),
            patch: diff::patch_id(change),
        };
        let coverage = if run.full {
            &Coverage::default()
        } else {
            coverage
        };

        let mut plugins = Plugins::new(forge);
        let mut contributions = Contributions::default();
        contributions.background.details = subject.details.clone();
        contributions
            .background
            .language
            .clone_from(&policy.config.review.language);
        contributions.warnings = policy.layers.warnings();
        let (configured, sorted) = tokio::join!(
            plugins.configure(site(run, &policy, &subject), &mut contributions),
            sort(run, &policy, &subject, &revision, coverage, outcome),
        );
        configured?;
        let sorted = sorted?;
        let plan = workload(&subject, &revision, &sorted, &contributions).plan(coverage);

        outcome
            .broken_settings
            .clone_from(&contributions.broken_settings);
        let mut survey = Self {
            subject,
            policy,
            plugins,
            contributions,
            revision,
            plan,
            naive: false,
            sorted,
        };
        survey.pass_on_warnings(run, outcome);
        if survey.sorted.reviewable.is_empty() {
            survey.plan.assignments.clear();
            outcome.skipped = outcome
                .missing
                .is_empty()
                .then(|| "no changed file needs a review".to_owned());
        } else if survey.plan.unstaffed {
            outcome.skipped = Some("every reviewer for this change is switched off".to_owned());
        } else {
            outcome.tier = Some((survey.plan.tier, survey.plan.reason.clone()));
            outcome
                .missing
                .extend(survey.contributions.missing.iter().cloned());
        }
        Ok(survey)
    }

    /// Puts one reviewer with one prompt in the panel's place.
    pub fn make_naive(&mut self) {
        self.naive = true;
        let reviewer = Reviewer {
            name: BASELINE.to_owned(),
            description: String::new(),
            class: Class::Standard,
            tiers: Vec::new(),
            paths: Vec::new(),
            timeout_factor: 2.0,
            prompt: prompt::BASELINE.to_owned(),
        };
        if !self.plan.assignments.is_empty() {
            let files = self.sorted.reviewable.clone();
            self.plan.assignments = vec![Assignment {
                reviewer,
                files,
                holds_rules: true,
            }];
        }
    }

    pub fn pass_on_warnings(&mut self, run: &Run, outcome: &mut Outcome) {
        for warning in self.contributions.warnings.drain(..) {
            run.events.warn(&warning);
            outcome.warnings.push(warning);
        }
    }

    pub fn workload(&self) -> Workload<'_> {
        workload(
            &self.subject,
            &self.revision,
            &self.sorted,
            &self.contributions,
        )
    }

    /// What reconciling needs, short of what only a forge can tell.
    pub fn facts<'a>(
        &'a self,
        conversation: &'a Conversation,
        places: &'a BTreeMap<String, Place>,
        roles: &'a BTreeMap<u64, Role>,
    ) -> Facts<'a> {
        let Contributions { rules, missing, .. } = &self.contributions;
        Facts {
            conversation,
            change: &self.subject.change,
            revision: &self.revision,
            since: &self.sorted.since,
            places,
            rules: missing.is_empty().then_some(rules),
            refs: None,
            versions: &[],
            resolves_outdated_threads: None,
            author: None,
            bot: None,
            roles,
            dismiss_critical: self.policy.config.review.dismiss_critical,
            max_comments: self.policy.config.review.max_comments,
        }
    }

    pub fn coordinator_class(&self) -> Class {
        if self.plan.tier == Tier::Trivial {
            Class::Standard
        } else {
            Class::Top
        }
    }

    pub fn layout(&self, outcome: &Outcome) -> Layout {
        Layout {
            repository: self.subject.repository.clone(),
            change: self.subject.change.clone(),
            background: self.contributions.background.clone(),
            files: outcome.files.clone(),
            rules: self.contributions.rules.clone().into(),
            routes: self.contributions.routes.borrow().clone(),
            sensitive: self.sorted.sensitive.clone(),
            limits: self.policy.config.limits.clone(),
        }
    }

    pub fn estimate(&self, outcome: &Outcome) -> Estimate {
        self.layout(outcome)
            .estimate(&self.plan.assignments, self.coordinator_class())
    }
}

async fn sort(
    run: &Run,
    policy: &Policy,
    subject: &Subject,
    revision: &Revision,
    coverage: &Coverage,
    outcome: &mut Outcome,
) -> Result<Sorted> {
    let Subject {
        repository,
        change,
        target,
        ..
    } = subject;
    let globs = |patterns| Globs::new(patterns).map_err(SetupError);
    let (ignore, sensitive) = (
        globs(&policy.config.review.ignore)?,
        globs(&policy.config.review.sensitive)?,
    );
    let generated = repository.generated(target, change).await?;
    let exclusion =
        |file: &ChangedFile| triage::exclusion(file, &ignore, generated.get(&file.path).copied());

    let mut sorted = Sorted {
        reviewable: Vec::new(),
        set_aside: BTreeSet::new(),
        since: BTreeMap::new(),
        sensitive,
    };
    for file in &change.files {
        let excluded = exclusion(file);
        match excluded {
            None => sorted.reviewable.push(file.clone()),
            Some(why) if why.by_policy() || why == Exclusion::TooLarge => {
                sorted.set_aside.insert(file.path.clone());
            }
            Some(_) => {}
        }
        if excluded == Some(Exclusion::TooLarge) {
            let cure = match crate::domain::names::always_reviewed(file) {
                true => "it cannot be ignored, so split it",
                false => "if it needs no review, add it to review.ignore",
            };
            outcome
                .missing
                .push(format!("{} is too large to read; {cure}", file.path));
        }
        outcome.files.push(FileOutcome {
            path: file.path.clone(),
            added: file.count(LineKind::Added),
            removed: file.count(LineKind::Removed),
            left_out: excluded.map(|why| why.reason().to_owned()),
        });
    }

    for earlier in earlier_revisions(coverage) {
        let changed = match earlier.patch == revision.patch {
            true => Ok(Vec::new()),
            false => changes_since(subject, earlier).await,
        };
        match changed {
            Ok(all) => {
                // The whole change decides what is noise; a file that has left it speaks for itself.
                let is_read = |since: &&Arc<ChangedFile>| {
                    let whole = change.file(&since.path).filter(|file| file.path == since.path);
                    exclusion(whole.unwrap_or(since)).is_none()
                };
                let reviewable: Files = all.iter().filter(is_read).cloned().collect();
                sorted.since.insert(earlier.patch.clone(), (all, reviewable));
            }
            Err(error) => run.events.warn(format!(
                "The commit {} of an earlier review cannot be compared with, so the change is read again: {error:#}",
                earlier.head.short()
            )),
        }
    }
    Ok(sorted)
}

async fn changes_since(subject: &Subject, earlier: &Revision) -> Result<Files> {
    subject
        .repository
        .fetch(&[&earlier.base, &earlier.head], &[])
        .await?;
    subject
        .repository
        .changes_since((&earlier.base, &earlier.head), &subject.change)
        .await
}
