//! Says which rules apply to a change, and why each reviewer joins its review or not.

use super::panel::work_for;
use super::{ReviewPlan, TriageInput};
use crate::domain::{AppliedRule, Reviewer, ReviewerChoice, Rule};

impl TriageInput<'_> {
    pub fn explain_rules(&self) -> Vec<AppliedRule> {
        let applied = |rule: &Rule| AppliedRule {
            id: rule.id.clone(),
            level: rule.level.name(),
            blocks: rule.blocks(),
            text: rule.text.clone(),
        };
        let rules = self.applicable_rules(self.reviewable);
        rules.into_iter().map(applied).collect()
    }

    /// Those that join come first. `switched_off` are the reviewers that the configuration has removed.
    pub fn explain_panel(&self, plan: &ReviewPlan, switched_off: &[String]) -> Vec<ReviewerChoice> {
        let rules_apply = !self.applicable_rules(self.reviewable).is_empty();
        let choose = |reviewer| self.choice(plan, reviewer, rules_apply);
        let mut choices: Vec<ReviewerChoice> = self.reviewers.iter().map(choose).collect();
        choices.extend(switched_off.iter().map(|name| ReviewerChoice {
            name: name.clone(),
            joins: false,
            reason: format!("reviewers.{name}.enabled is false"),
        }));
        choices.sort_by_key(|choice| !choice.joins);
        choices
    }

    fn choice(&self, plan: &ReviewPlan, reviewer: &Reviewer, rules_apply: bool) -> ReviewerChoice {
        let (name, tier) = (reviewer.name.clone(), plan.tier.name());
        let assignment = plan
            .assignments
            .iter()
            .find(|each| each.reviewer.name == name);
        let in_tier = reviewer.tiers.contains(&plan.tier);
        let reason = match (assignment, work_for(reviewer, self.all, rules_apply)) {
            (Some(_), _) if !in_tier => "it has not read the earlier part of this change".into(),
            (Some(_), Ok(Some(work))) => work,
            (Some(assignment), _) if assignment.holds_rules && rules_apply => {
                format!("it is in every {tier} review, where it also applies the rules")
            }
            (Some(_), _) => format!("it is in every {tier} review"),
            _ if self.reviewable.is_empty() => "no changed file needs a review".into(),
            _ if !in_tier => format!("this review is {tier}, which is not one of its tiers"),
            (None, Err(no_work)) => no_work.into(),
            (None, Ok(_)) => "nothing new for it has been pushed since the last review".into(),
        };
        ReviewerChoice {
            name,
            joins: assignment.is_some(),
            reason,
        }
    }
}
