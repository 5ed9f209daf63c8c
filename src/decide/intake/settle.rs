//! Works out what the coordinator's rulings mean for each candidate.
//!
//! A merge never lowers a grade: the finding that stands for several gets the worst of their grades. Only a
//! ruling on a candidate itself can lower that candidate's grade.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::check::FindingChecker;
use super::rulings::{Decision, ItemId, Rulings};
use crate::domain::{
    Candidate, CandidateOutcome, ConfirmedFinding, Finding, Handling, RuledBy, Severity,
};

#[derive(Debug, Default)]
pub struct Settlement {
    /// One for each candidate, in their order.
    pub fates: Vec<Candidate>,
    /// What goes on to `reconcile`.
    pub confirmed: Vec<ConfirmedFinding>,
}

impl Rulings {
    fn decision(&self, at: usize) -> Option<&Decision> {
        self.candidates.get(&at).map(|ruling| &ruling.decision)
    }

    /// The end of a chain of duplicates. In a ring, the first stands for all.
    fn original(&self, mut at: usize) -> ItemId {
        let mut seen = Vec::new();
        while let Some(Decision::DuplicateOf(next)) = self.decision(at) {
            if let Some(start) = seen.iter().position(|earlier| *earlier == at) {
                return ItemId::Candidate(seen[start..].iter().copied().min().unwrap_or(at));
            }
            seen.push(at);
            match next {
                ItemId::Candidate(next) => at = *next,
                thread => return *thread,
            }
        }
        ItemId::Candidate(at)
    }

    /// The candidate's grade after its own ruling. A rule fixes the grade of its breach.
    fn grade(&self, at: usize, candidates: &[Finding]) -> Severity {
        let given = self.candidates.get(&at).and_then(|ruling| ruling.severity);
        given
            .filter(|_| candidates[at].rule.is_none())
            .unwrap_or(candidates[at].severity)
    }

    /// Whether the reason to drop `original` may not hold for its duplicate, which is worse or better founded.
    fn survives_drop_of(&self, at: usize, original: usize, candidates: &[Finding]) -> bool {
        let (duplicate, dropped) = (&candidates[at], &candidates[original]);
        at != original
            && (self.grade(at, candidates) > dropped.severity
                || (duplicate.is_enforced() && !dropped.is_enforced())
                || (dropped.is_unusable() && !duplicate.is_unusable()))
    }

    /// Questions about rulings that will have another effect than the coordinator seems to intend.
    pub(super) fn doubts(&self, candidates: &[Finding]) -> Vec<String> {
        let doubt = |at: usize| {
            let ItemId::Candidate(original) = self.original(at) else {
                return None;
            };
            let (own, other) = (self.candidates.get(&at)?, self.candidates.get(&original)?);
            let (id, of, grade) = (at + 1, original + 1, self.grade(at, candidates));
            if other.decision == Decision::Drop {
                let question = format!(
                    "c{id} is a duplicate of c{of}, which you drop. Give c{id} a ruling of its own: keep or drop"
                );
                return self
                    .survives_drop_of(at, original, candidates)
                    .then_some(question);
            }
            if own.decision == Decision::Keep(Handling::Small) && grade == Severity::Critical {
                return Some(format!(
                    "c{id} is critical, so it cannot be small. Keep it, or also set its `severity` to the grade that you mean"
                ));
            }
            let ungraded = own.severity.is_none() && candidates[at].rule.is_none();
            (ungraded && other.severity.is_some_and(|given| given < grade)).then(|| {
                format!("c{id} is graded {}, and c{of} takes that grade from it. Set the `severity` of c{id} to the grade that you mean", grade.name())
            })
        };
        (0..candidates.len()).filter_map(doubt).collect()
    }

    /// The candidate with the corrections of its own ruling.
    fn corrected(
        &self,
        at: usize,
        candidates: &[Finding],
        categories: &[&str],
        checker: &FindingChecker,
    ) -> ConfirmedFinding {
        let mut confirmed = ConfirmedFinding::from(candidates[at].clone());
        let (finding, Some(ruling)) = (&mut confirmed.finding, self.candidates.get(&at)) else {
            return confirmed;
        };
        finding.severity = self.grade(at, candidates);
        let known = |name: &&String| categories.contains(&name.as_str()) && finding.rule.is_none();
        if let Some(category) = ruling.category.as_ref().filter(known) {
            finding.category.clone_from(category);
        }
        if let Some(title) = &ruling.title {
            finding.title = checker.clean_title(title);
        }
        if let Some(body) = &ruling.body {
            finding.body = checker.clean_body(body);
        }
        if ruling.strikes_suggestion {
            finding.suggestion = None;
        }
        match &ruling.decision {
            _ if finding.is_enforced() || finding.is_unusable() => {}
            Decision::Keep(Handling::Small) if finding.severity == Severity::Critical => {}
            Decision::Keep(handling) => finding.handling = handling.clone(),
            Decision::Drop | Decision::DuplicateOf(_) => {}
        }
        finding.rank = ruling.rank;
        confirmed
    }

    /// Whether its own ruling ends it. An unusable finding ends only if it is refuted, or graded as a suggestion.
    fn drops(&self, at: usize, candidates: &[Finding]) -> bool {
        match self.decision(at) {
            Some(Decision::Drop) => true,
            Some(Decision::Keep(_)) => {
                candidates[at].is_unusable() && self.grade(at, candidates) == Severity::Suggestion
            }
            Some(Decision::DuplicateOf(_)) | None => false,
        }
    }

    /// `threads` are the earlier findings that were shown, and `categories` the names that a category may have.
    pub fn settle(
        &self,
        candidates: &[Finding],
        threads: &[&Finding],
        categories: &[&str],
        checker: &FindingChecker,
    ) -> Settlement {
        let mut settlement = Settlement {
            fates: candidates
                .iter()
                .map(|each| Candidate::of(each, CandidateOutcome::Unverified))
                .collect(),
            confirmed: Vec::new(),
        };
        let mut groups: BTreeMap<ItemId, Vec<usize>> = BTreeMap::new();
        for at in 0..candidates.len() {
            match self.original(at) {
                ItemId::Candidate(original) if !self.has_ruled_on(original) => {}
                ItemId::Candidate(original)
                    if self.drops(original, candidates)
                        && !self.survives_drop_of(at, original, candidates) =>
                {
                    let reason = checker.clean_body(&self.candidates[&original].reason);
                    settlement.fates[at].fate = CandidateOutcome::Dropped(reason);
                    settlement.fates[at].ruled_by = RuledBy::Coordinator;
                }
                original => groups.entry(original).or_default().push(at),
            }
        }
        for (original, mut members) in groups {
            members.sort_by_key(|at| {
                let grade = Reverse(self.grade(*at, candidates));
                (
                    candidates[*at].is_unusable(),
                    ItemId::Candidate(*at) != original,
                    grade,
                )
            });
            let thread = match original {
                ItemId::Thread(at) => Some(threads[at]),
                ItemId::Candidate(_) => None,
            };
            let first = settlement.confirmed.len();
            for at in members {
                settlement.add(
                    at,
                    self.corrected(at, candidates, categories, checker),
                    first,
                    thread,
                );
            }
        }
        settlement
    }
}

impl Settlement {
    /// Merges a candidate into a finding of its group, which begins at `first`, or lets it stand where none can take it.
    fn add(
        &mut self,
        at: usize,
        mut member: ConfirmedFinding,
        first: usize,
        thread: Option<&Finding>,
    ) {
        let (candidate, finding) = (&mut self.fates[at], &member.finding);
        let thread =
            thread.filter(|earlier| earlier.can_stand_for(finding) || earlier.code.is_lost());
        let repeats = thread.map(|earlier| earlier.id.clone());
        let takes_it = |into: &&mut ConfirmedFinding| {
            into.repeats == repeats && into.finding.can_stand_for(finding)
        };
        let into = self.confirmed[first..].iter_mut().find(takes_it);
        let standing = thread.or(into.as_ref().map(|into| &into.finding));
        (candidate.fate, candidate.ruled_by) = match (standing, &finding.handling) {
            (Some(standing), _) => (
                CandidateOutcome::Duplicate(standing.title.clone()),
                RuledBy::Coordinator,
            ),
            (None, Handling::Unusable(reason)) => (
                CandidateOutcome::Rejected(reason.clone()),
                RuledBy::Tribunal,
            ),
            (None, _) => (CandidateOutcome::Kept, RuledBy::Coordinator),
        };
        let Some(into) = into else {
            member.repeats = repeats;
            return self.confirmed.push(member);
        };
        let worse = finding.severity > into.finding.severity;
        if worse && into.finding.handling.only_informs() {
            into.finding.handling = Handling::Ordinary;
        }
        into.finding.severity = into.finding.severity.max(finding.severity);
        into.candidates.append(&mut member.candidates);
    }
}
