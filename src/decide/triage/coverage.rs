//! Works out who still has to read what, so that a run pays only for what changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::decide::triage;
use crate::domain::{
    ChangedFile, Coverage, Covered, Depth, GENERAL, Globs, Reviewer, Revision, Rule, RuleIndex,
    STANDARDS, Tier, digest,
};

/// Past this many ranges of unread files, coverage is forgotten rather than stored.
const MAX_GAPS: usize = 1000;
/// A reviewer that does a whole panel's work gets this much more time.
const ONLY_REVIEWER_TIME_FACTOR: f64 = 2.0;

type Files = Vec<Arc<ChangedFile>>;

/// What changed since each earlier patch that could be compared: all files, and those that passed the filter.
pub type ChangesSinceReview = BTreeMap<String, (Files, Files)>;

/// The change, and the policy under which it is to be read.
pub struct TriageInput<'a> {
    pub revision: &'a Revision,
    pub target_branch: &'a str,
    /// Every changed file, and those of them that passed the filter. Both are sorted by path.
    pub all: &'a [Arc<ChangedFile>],
    pub reviewable: &'a [Arc<ChangedFile>],
    /// The paths that another policy, or a smaller file, could bring into review.
    pub set_aside: &'a BTreeSet<String>,
    pub since: &'a ChangesSinceReview,
    pub reviewers: &'a [Reviewer],
    pub rules: &'a [Rule],
    pub sensitive: &'a Globs,
    pub depth: Depth,
}

#[derive(Debug, Clone)]
pub struct Assignment {
    pub reviewer: Reviewer,
    pub files: Files,
    /// This reviewer applies the standards.
    pub holds_rules: bool,
}

#[derive(Debug, Clone)]
pub struct ReviewPlan {
    pub tier: Tier,
    pub reason: String,
    pub assignments: Vec<Assignment>,
    /// No tier has a reviewer for this change.
    pub no_reviewers: bool,
    /// Once all is read, the whole change has been reviewed at its own tier.
    whole_review_tier: Option<Tier>,
    /// This very patch has had a complete review.
    reviewed: bool,
    earlier: Coverage,
}

/// What one reviewer got through.
#[derive(Debug, Clone, Default)]
pub struct FilesRead {
    /// The paths that it did not read, or whose findings could not be judged.
    pub unread: BTreeSet<String>,
}

/// The revisions to compare with before the work can be planned.
pub fn earlier_revisions(coverage: &Coverage) -> Vec<&Revision> {
    let whole = coverage
        .last_whole_review
        .iter()
        .map(|(covered, _)| covered);
    let all = whole
        .chain(&coverage.latest)
        .chain(coverage.reviewers.values());
    let mut revisions: Vec<&Revision> = all.map(|covered| &covered.revision).collect();
    revisions.sort_by_key(|revision| &revision.patch);
    revisions.dedup_by_key(|revision| &revision.patch);
    revisions
}

fn policy(reviewer: &Reviewer) -> String {
    let tiers: Vec<&str> = reviewer.tiers.iter().map(|tier| tier.name()).collect();
    digest([
        &reviewer.prompt,
        &tiers.join(","),
        &reviewer.paths.join("\n"),
    ])
}

impl TriageInput<'_> {
    /// What is unread after `covered`: the changes since, and the whole of each file that `whole` picks or that was missed.
    ///
    /// A file that went back to how `covered` had it may have lost a fix, so what changed since `latest` counts too.
    fn unread(
        &self,
        covered: Option<&Covered>,
        latest: Option<&Covered>,
        whole: impl Fn(&str) -> bool,
    ) -> Files {
        let Some((covered, (_, changed))) =
            covered.and_then(|c| Some((c, self.since.get(&c.revision.patch)?)))
        else {
            return self.reviewable.to_vec();
        };
        let lately = latest.and_then(|latest| self.since.get(&latest.revision.patch));
        let changed = lately.iter().flat_map(|(_, lately)| lately).chain(changed);
        let mut files: BTreeMap<&str, &Arc<ChangedFile>> =
            changed.map(|file| (file.path.as_str(), file)).collect();
        let missed = |file: &&Arc<ChangedFile>| {
            let renamed_from = files
                .get(file.path.as_str())
                .is_some_and(|since| covered.misses(&since.old_path));
            renamed_from || covered.misses(&file.path) || whole(&file.path)
        };
        let missed: Vec<_> = self.reviewable.iter().filter(missed).collect();
        files.extend(missed.into_iter().map(|file| (file.path.as_str(), file)));
        files.into_values().cloned().collect()
    }

    /// Whether a file was passed over then. A gap is a range of paths, which a later file can fall into.
    fn missed(&self, covered: &Covered) -> bool {
        let since = self.since.get(&covered.revision.patch);
        let is_new = |file: &ChangedFile| {
            let mut changed = since.iter().flat_map(|(_, changed)| changed);
            changed.any(|each| each.path == file.path && !each.since_review)
        };
        let missed = |file: &Arc<ChangedFile>| covered.misses(&file.path) && !is_new(file);
        self.reviewable.iter().any(missed)
    }

    pub(super) fn applicable_rules(&self, files: &[Arc<ChangedFile>]) -> Vec<&Rule> {
        let index = RuleIndex::new(self.rules);
        let paths = files.iter().map(|file| file.path.as_str());
        index.covering(paths).into_iter().copied().collect()
    }

    /// The one reviewer of a quick review. Where `general` is switched off, the usual panel reads instead.
    fn only_reviewer(&self) -> Option<&Reviewer> {
        let general = self.reviewers.iter().find(|each| each.name == GENERAL);
        general.filter(|_| self.depth == Depth::Quick)
    }

    /// The panel of `tier` or, where all of its reviewers are switched off, of the next that has one.
    fn panel(
        &self,
        tier: Tier,
        all: &[Arc<ChangedFile>],
        reviewable: &[Arc<ChangedFile>],
    ) -> (Tier, Vec<&Reviewer>) {
        if let Some(general) = self.only_reviewer() {
            return (tier, vec![general]);
        }
        let rules_apply = !self.applicable_rules(reviewable).is_empty();
        [Tier::Trivial, Tier::Lite, Tier::Full]
            .into_iter()
            .filter(|each| *each >= tier)
            .map(|each| (each, triage::panel(each, self.reviewers, all, rules_apply)))
            .find(|(tier, panel)| match tier {
                // There, `general` alone applies the standards.
                Tier::Trivial if rules_apply => panel.iter().any(|each| each.name == GENERAL),
                _ => !panel.is_empty(),
            })
            .unwrap_or((tier, Vec::new()))
    }

    pub fn plan(&self, earlier: &Coverage) -> ReviewPlan {
        let earlier =
            match earlier.target_branch == self.target_branch && earlier.depth >= self.depth {
                true => earlier.clone(),
                false => Coverage::default(),
            };
        let (whole_tier, whole_reason) = triage::tier(self.reviewable, self.sensitive);
        let (panel_tier, whole_panel) = self.panel(whole_tier, self.all, self.reviewable);

        let whole = earlier
            .last_whole_review
            .as_ref()
            .filter(|(_, tier)| *tier >= whole_tier);
        let since_whole = whole
            .and_then(|(covered, _)| Some((covered, self.since.get(&covered.revision.patch)?)));
        let (tier, reason, panel) = match since_whole {
            None => (panel_tier, whole_reason, whole_panel.clone()),
            Some((covered, (all, _))) => {
                let unread = self.unread(Some(covered), earlier.latest.as_ref(), |_| false);
                if unread.is_empty() {
                    (panel_tier, whole_reason, Vec::new())
                } else {
                    let (tier, reason) = triage::tier(&unread, self.sensitive);
                    let (tier, panel) =
                        self.panel(tier.min(whole_tier), &[&all[..], &unread].concat(), &unread);
                    let reason = format!(
                        "{reason}, since the review of {}",
                        covered.revision.head.short()
                    );
                    (tier, reason, panel)
                }
            }
        };

        let reviewed = (earlier.latest.as_ref()).is_some_and(|latest| {
            latest.revision.patch == self.revision.patch && !self.missed(latest)
        });
        let mut new_rules = self.applicable_rules(self.reviewable);
        new_rules.retain(|rule| !earlier.rules.contains(&rule.digest()));
        let new_rules = RuleIndex::new(new_rules);
        let under_new_rule = |path: &str| new_rules.covers(path);
        let mut ruled = (self.reviewable.iter()).filter(|file| under_new_rule(&file.path));
        // Code that has been reviewed meets a new rule at the whole change's tier, however small the push.
        let fresh = self.unread(earlier.latest.as_ref(), None, |_| false);
        let is_fresh = |file: &Arc<ChangedFile>| {
            let place = fresh.binary_search_by(|each| each.path.cmp(&file.path));
            place.is_ok_and(|place| fresh[place] == *file)
        };
        let holder_at = |tier| match tier {
            _ if self.only_reviewer().is_some() => GENERAL,
            Tier::Trivial => GENERAL,
            Tier::Lite | Tier::Full => STANDARDS,
        };
        let new_rules_holder = holder_at(match ruled.all(is_fresh) {
            true => tier,
            false => panel_tier,
        });

        let assign = |reviewer: &Reviewer| {
            let name = reviewer.name.as_str();
            let known = earlier.policies.get(name) == Some(&policy(reviewer));
            let covered = covered_by(&earlier, reviewer, known);
            let again = |path: &str| name == new_rules_holder && under_new_rule(path);
            let owed = !known
                || covered.is_none_or(|covered| self.missed(covered))
                || self.reviewable.iter().any(|file| again(&file.path));
            let is_in = |panel: &[&Reviewer]| panel.iter().any(|member| member.name == name);
            let takes_part = match is_in(&panel) {
                true => owed || !reviewed,
                false => owed && is_in(&whole_panel),
            };
            let own = earlier.reviewers.get(name);
            let up_to_date = own.is_some_and(|own| own.revision.patch == self.revision.patch);
            let latest = earlier.latest.as_ref().filter(|_| !up_to_date);
            let files = takes_part.then(|| self.unread(covered, latest, again))?;
            (!files.is_empty()).then(|| Assignment {
                reviewer: match self.only_reviewer() {
                    Some(only) if tier > Tier::Trivial => Reviewer {
                        timeout_factor: only.timeout_factor * ONLY_REVIEWER_TIME_FACTOR,
                        ..only.clone()
                    },
                    _ => reviewer.clone(),
                },
                files,
                holds_rules: [STANDARDS, holder_at(tier)].contains(&name),
            })
        };
        ReviewPlan {
            assignments: self.reviewers.iter().filter_map(assign).collect(),
            no_reviewers: whole_panel.is_empty(),
            whole_review_tier: (tier >= whole_tier).then_some(tier),
            reviewed,
            tier,
            reason: match self.depth {
                Depth::Standard => reason,
                depth => format!("{reason}, at {} depth", depth.name()),
            },
            earlier,
        }
    }

    /// Consecutive unread files are stored as one range of paths.
    fn covered(&self, unread: &BTreeSet<String>) -> Option<Covered> {
        let mut gaps: Vec<(String, String)> = Vec::new();
        let mut in_gap = false;
        for file in self.all {
            let missed = unread.contains(&file.path) || self.set_aside.contains(&file.path);
            match gaps.last_mut() {
                Some((_, last)) if missed && in_gap => last.clone_from(&file.path),
                _ if missed => gaps.push((file.path.clone(), file.path.clone())),
                _ => {}
            }
            in_gap = missed;
        }
        (gaps.len() <= MAX_GAPS).then(|| Covered {
            revision: self.revision.clone(),
            gaps,
        })
    }

    /// The coverage after a run in which each assigned reviewer got this far. One that is absent read nothing.
    pub fn record(&self, plan: &ReviewPlan, readings: &BTreeMap<String, FilesRead>) -> Coverage {
        let mut coverage = plan.earlier.clone();
        coverage.target_branch = self.target_branch.to_owned();
        if !plan.assignments.is_empty() {
            coverage.depth = self.depth;
        }
        let (mut complete, mut rules_applied) = (true, true);
        for reviewer in self.reviewers {
            let name = &reviewer.name;
            let policy = policy(reviewer);
            let Some(assignment) = plan
                .assignments
                .iter()
                .find(|each| each.reviewer.name == *name)
            else {
                if coverage.policies.insert(name.clone(), policy.clone()) != Some(policy) {
                    coverage.reviewers.remove(name);
                }
                continue;
            };
            let unread = readings.get(name).map(|reading| &reading.unread);
            let finished = unread.is_some_and(BTreeSet::is_empty);
            let progressed = unread.filter(|unread| {
                // A gap can name only files of the change, not one that has left it.
                let in_change = |path: &String| {
                    self.all
                        .binary_search_by(|file| file.path.cmp(path))
                        .is_ok()
                };
                let mut assigned = assignment.files.iter();
                assigned.any(|file| !unread.contains(&file.path)) && unread.iter().all(in_change)
            });
            complete &= finished;
            match progressed.and_then(|unread| self.covered(unread)) {
                Some(covered) => {
                    coverage.reviewers.insert(name.clone(), covered);
                    coverage.policies.insert(name.clone(), policy);
                }
                None => rules_applied &= !assignment.holds_rules,
            }
        }
        coverage
            .policies
            .retain(|name, _| self.reviewers.iter().any(|reviewer| reviewer.name == *name));
        coverage
            .reviewers
            .retain(|name, _| coverage.policies.contains_key(name));
        if rules_applied {
            coverage.rules = self
                .applicable_rules(self.reviewable)
                .iter()
                .map(|rule| rule.digest())
                .collect();
        }
        if complete && !plan.no_reviewers {
            coverage.latest = self.covered(&BTreeSet::new());
            coverage.reviewers.remove(GENERAL);
            let idle = plan.reviewed && plan.assignments.is_empty();
            if let Some(tier) = plan.whole_review_tier.filter(|_| !idle) {
                coverage.last_whole_review = coverage.latest.clone().map(|covered| (covered, tier));
                coverage.reviewers.clear();
            }
        }
        coverage
    }
}

/// How far a reviewer has read. `general` reads on from any complete review, the others from one at their tier.
///
/// A reviewer whose definition is not `known` has read nothing, but the specialists' work stands for `general`.
fn covered_by<'c>(coverage: &'c Coverage, reviewer: &Reviewer, known: bool) -> Option<&'c Covered> {
    let own = coverage.reviewers.get(&reviewer.name);
    let whole_review_if = |fits: &dyn Fn(Tier) -> bool| {
        let (covered, tier) = coverage.last_whole_review.as_ref()?;
        fits(*tier).then_some(covered)
    };
    match (reviewer.name == GENERAL, known) {
        (true, true) => own.or(coverage.latest.as_ref()),
        (true, false) => whole_review_if(&|tier| tier > Tier::Trivial),
        (false, true) => own.or(whole_review_if(&|tier| {
            reviewer.tiers.iter().any(|each| *each <= tier)
        })),
        (false, false) => None,
    }
}
