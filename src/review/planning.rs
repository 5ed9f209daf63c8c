//! Chooses the tier, and works out who has to read what.

use std::sync::Arc;

use super::filter::FilteredChange;
use super::open::{ChangeSource, OpenedTarget};
use super::panel::{FindingValidator, ShardPlanner};
use super::plugins::Contributions;
use super::{EffectiveConfig, ReviewInput, Run, StageResult};
use crate::decide::triage::{Assignment, ReviewPlan, TriageInput};
use crate::domain::{
    BASELINE, ChangedFile, Coverage, Depth, ModelClass, ReviewEstimate, Reviewer, RuleIndex, Tier,
};
use crate::sanitize::{Redactor, secrets_in};
use crate::view::prompt;

/// All that is known before a model is asked.
pub struct PlannedReview {
    pub config: Arc<EffectiveConfig>,
    pub input: ReviewInput,
    pub files: FilteredChange,
    pub context: Contributions,
    pub plan: ReviewPlan,
    /// Knows our secrets, and those that the change holds.
    pub redactor: Redactor,
    /// No coordinator judges the findings. Only an evaluation asks for that, and it posts nothing.
    pub naive: bool,
}

pub fn triage(
    run: &Run,
    opened: &OpenedTarget,
    config: Arc<EffectiveConfig>,
    input: ReviewInput,
    files: FilteredChange,
    context: Contributions,
) -> PlannedReview {
    let mut plan = triage_input(&config, &input, &files, &context).plan(&opened.coverage(run));
    let skip = |reason: &str| run.log.record(StageResult::Skipped(reason.to_owned()));
    if files.reviewable.is_empty() {
        plan.assignments.clear();
        if files.missing.is_empty() {
            skip("no changed file needs a review");
        }
    } else if plan.no_reviewers {
        plan.assignments.clear();
        skip("every reviewer for this change is switched off");
    } else {
        run.log
            .record(StageResult::Triaged(plan.tier, plan.reason.clone()));
    }
    // A scanner's results count even where no reviewer has anything to read.
    if !(files.reviewable.is_empty() || plan.no_reviewers) || !run.reports.is_empty() {
        run.log
            .record(StageResult::Missing(context.missing.clone()));
    }

    let naive = matches!(opened.source, ChangeSource::Local { naive: true, .. });
    if naive && !plan.assignments.is_empty() {
        plan.assignments = vec![sole_reader(
            BASELINE,
            prompt::BASELINE,
            files.reviewable.clone(),
        )];
    }
    let secrets = input.change.files.iter().flat_map(|file| {
        let lines: Vec<&str> = file.lines().map(|line| line.text.as_str()).collect();
        secrets_in(&lines.join("\n"))
    });
    let redactor = run.redactor.with(secrets);
    PlannedReview {
        config,
        input,
        files,
        context,
        plan,
        redactor,
        naive,
    }
}

fn triage_input<'a>(
    config: &EffectiveConfig,
    input: &'a ReviewInput,
    files: &'a FilteredChange,
    context: &'a Contributions,
) -> TriageInput<'a> {
    TriageInput {
        revision: &files.revision,
        target_branch: &input.details.target_branch,
        all: &input.change.files,
        reviewable: &files.reviewable,
        set_aside: &files.set_aside,
        since: &files.since,
        reviewers: &context.reviewers,
        rules: &context.rules,
        sensitive: &files.sensitive,
        depth: config.config.review.depth,
    }
}

/// One agent with one prompt, in the panel's place.
pub fn sole_reader(name: &str, prompt: &str, files: Vec<Arc<ChangedFile>>) -> Assignment {
    let reviewer = Reviewer {
        name: name.to_owned(),
        description: String::new(),
        class: ModelClass::Standard,
        tiers: Vec::new(),
        paths: Vec::new(),
        timeout_factor: 2.0,
        prompt: prompt.to_owned(),
    };
    Assignment {
        reviewer,
        files,
        holds_rules: true,
    }
}

impl PlannedReview {
    pub fn triage_input(&self) -> TriageInput<'_> {
        triage_input(&self.config, &self.input, &self.files, &self.context)
    }

    /// No specialist can read it. Earlier findings and other tools' results are still judged.
    pub fn has_nothing_to_read(&self) -> bool {
        self.files.reviewable.is_empty() || self.plan.no_reviewers
    }

    pub fn coordinator_class(&self) -> ModelClass {
        coordinator_class(self.plan.tier)
    }

    pub fn validator(&self) -> FindingValidator {
        FindingValidator {
            repository: self.input.repository.clone(),
            change: self.input.change.clone(),
            rules: self.context.rules.clone().into(),
            redactor: self.redactor.clone(),
        }
    }

    pub fn shard_planner(&self) -> ShardPlanner {
        ShardPlanner {
            repository: self.input.repository.clone(),
            change: self.input.change.clone(),
            shared_context: self.context.shared_context.clone(),
            files: self.files.outcomes.clone(),
            rules: RuleIndex::new(self.context.rules.clone()),
            routes: self.context.routes.borrow().clone(),
            sensitive: self.files.sensitive.clone(),
            limits: self.config.config.limits.clone(),
            reads_twice: self.config.config.review.depth == Depth::Thorough && !self.naive,
        }
    }

    /// For the depth in force, with the cost of every depth beside it.
    pub fn estimate(&self, earlier: &Coverage) -> ReviewEstimate {
        let at = |depth| {
            let plan = TriageInput {
                depth,
                ..self.triage_input()
            }
            .plan(earlier);
            let assignments = if plan.no_reviewers {
                &[][..]
            } else {
                &plan.assignments
            };
            let planner = ShardPlanner {
                reads_twice: depth == Depth::Thorough,
                ..self.shard_planner()
            };
            planner.estimate(assignments, coordinator_class(plan.tier))
        };
        let input = self.triage_input();
        let depth = self.config.config.review.depth;
        ReviewEstimate {
            reviewers: input.explain_panel(&self.plan, &self.context.switched_off),
            rules: input.explain_rules(),
            depth,
            cost_by_depth: Depth::ALL.map(|depth| (depth, at(depth).cost_usd)).into(),
            ..self
                .shard_planner()
                .estimate(&self.plan.assignments, self.coordinator_class())
        }
    }
}

fn coordinator_class(tier: Tier) -> ModelClass {
    match tier {
        Tier::Trivial => ModelClass::Standard,
        Tier::Lite | Tier::Full => ModelClass::Top,
    }
}
