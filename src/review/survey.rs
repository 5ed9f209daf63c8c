//! Filters the change, lets the plugins contribute, and works out who has to read what.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::{EffectiveConfig, ReviewInput, Run};
use crate::decide::reconcile::{FindingLocation, ReconcileInput, ReviewHistory};
use crate::decide::triage::{self, Exclusion};
use crate::decide::triage::{
    Assignment, ChangesSinceReview, ReviewPlan, TriageInput, earlier_revisions,
};
use crate::domain::diff;
use crate::domain::{
    BASELINE, ChangedFile, Coverage, FileOutcome, Globs, LineKind, ModelClass, Report,
    ReviewEstimate, Reviewer, Revision, Role, RunEvent, SetupError, Tier,
};
use crate::review::panel::ShardPlanner;
use crate::review::plugins::{Contributions, ForgeContext, PluginContext, Plugins};
use crate::view::prompt;

type Files = Vec<Arc<ChangedFile>>;

/// The change after the filter.
struct FilteredChange {
    reviewable: Files,
    set_aside: BTreeSet<String>,
    since: ChangesSinceReview,
    sensitive: Globs,
}

/// All that is known before a model is asked.
pub struct Survey {
    pub input: ReviewInput,
    pub policy: EffectiveConfig,
    pub plugins: Plugins,
    pub contributions: Contributions,
    pub revision: Revision,
    pub plan: ReviewPlan,
    /// No coordinator hears the findings. Only an evaluation asks for that, and it posts nothing.
    pub naive: bool,
    sorted: FilteredChange,
}

pub fn context<'a>(
    run: &'a Run,
    policy: &'a EffectiveConfig,
    input: &'a ReviewInput,
) -> PluginContext<'a> {
    PluginContext {
        env: &run.env,
        http: &run.http,
        events: &run.events,
        layers: &policy.layers,
        config: &policy.config,
        repository: &input.repository,
        change: &input.change,
        target: &input.target,
        reports: &run.reports,
    }
}

fn workload<'a>(
    input: &'a ReviewInput,
    revision: &'a Revision,
    sorted: &'a FilteredChange,
    given: &'a Contributions,
) -> TriageInput<'a> {
    TriageInput {
        revision,
        target_branch: &input.details.target_branch,
        all: &input.change.files,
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
        policy: EffectiveConfig,
        input: ReviewInput,
        forge: Option<ForgeContext>,
        coverage: &Coverage,
        report: &mut Report,
    ) -> Result<Self> {
        run.events.emit(RunEvent::Step("Sorting the change"));
        let change = &input.change;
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
        contributions.shared_context.details = input.details.clone();
        contributions
            .shared_context
            .language
            .clone_from(&policy.config.review.language);
        contributions.warnings = policy.layers.warnings();
        let (configured, sorted) = tokio::join!(
            plugins.configure(context(run, &policy, &input), &mut contributions),
            sort(run, &policy, &input, &revision, coverage, report),
        );
        configured?;
        let sorted = sorted?;
        let plan = workload(&input, &revision, &sorted, &contributions).plan(coverage);

        report
            .broken_settings
            .clone_from(&contributions.broken_settings);
        let mut survey = Self {
            input,
            policy,
            plugins,
            contributions,
            revision,
            plan,
            naive: false,
            sorted,
        };
        survey.pass_on_warnings(run, report);
        if survey.sorted.reviewable.is_empty() {
            survey.plan.assignments.clear();
            report.skipped = report
                .missing
                .is_empty()
                .then(|| "no changed file needs a review".to_owned());
        } else if survey.plan.no_reviewers {
            report.skipped = Some("every reviewer for this change is switched off".to_owned());
        } else {
            report.tier = Some((survey.plan.tier, survey.plan.reason.clone()));
            report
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
            class: ModelClass::Standard,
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

    pub fn pass_on_warnings(&mut self, run: &Run, report: &mut Report) {
        for warning in self.contributions.warnings.drain(..) {
            run.events.warn(&warning);
            report.warnings.push(warning);
        }
    }

    pub fn workload(&self) -> TriageInput<'_> {
        workload(
            &self.input,
            &self.revision,
            &self.sorted,
            &self.contributions,
        )
    }

    /// What reconciling needs, short of what only a forge can tell.
    pub fn input<'a>(
        &'a self,
        history: &'a ReviewHistory,
        places: &'a BTreeMap<String, FindingLocation>,
        roles: &'a BTreeMap<u64, Role>,
    ) -> ReconcileInput<'a> {
        let Contributions { rules, missing, .. } = &self.contributions;
        ReconcileInput {
            history,
            change: &self.input.change,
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

    pub fn coordinator_class(&self) -> ModelClass {
        if self.plan.tier == Tier::Trivial {
            ModelClass::Standard
        } else {
            ModelClass::Top
        }
    }

    pub fn layout(&self, report: &Report) -> ShardPlanner {
        ShardPlanner {
            repository: self.input.repository.clone(),
            change: self.input.change.clone(),
            shared_context: self.contributions.shared_context.clone(),
            files: report.files.clone(),
            rules: self.contributions.rules.clone().into(),
            routes: self.contributions.routes.borrow().clone(),
            sensitive: self.sorted.sensitive.clone(),
            limits: self.policy.config.limits.clone(),
        }
    }

    pub fn estimate(&self, report: &Report) -> ReviewEstimate {
        self.layout(report)
            .estimate(&self.plan.assignments, self.coordinator_class())
    }
}

async fn sort(
    run: &Run,
    policy: &EffectiveConfig,
    input: &ReviewInput,
    revision: &Revision,
    coverage: &Coverage,
    report: &mut Report,
) -> Result<FilteredChange> {
    let ReviewInput {
        repository,
        change,
        target,
        ..
    } = input;
    let globs = |patterns| Globs::new(patterns).map_err(SetupError);
    let (ignore, sensitive) = (
        globs(&policy.config.review.ignore)?,
        globs(&policy.config.review.sensitive)?,
    );
    let generated = repository.generated(target, change).await?;
    let exclusion =
        |file: &ChangedFile| triage::exclusion(file, &ignore, generated.get(&file.path).copied());

    let mut sorted = FilteredChange {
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
            report
                .missing
                .push(format!("{} is too large to read; {cure}", file.path));
        }
        report.files.push(FileOutcome {
            path: file.path.clone(),
            added: file.count(LineKind::Added),
            removed: file.count(LineKind::Removed),
            left_out: excluded.map(|why| why.reason().to_owned()),
        });
    }

    for earlier in earlier_revisions(coverage) {
        let changed = match earlier.patch == revision.patch {
            true => Ok(Vec::new()),
            false => changes_since(input, earlier).await,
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

async fn changes_since(input: &ReviewInput, earlier: &Revision) -> Result<Files> {
    input
        .repository
        .fetch(&[&earlier.base, &earlier.head], &[])
        .await?;
    input
        .repository
        .changes_since((&earlier.base, &earlier.head), &input.change)
        .await
}
