//! Cuts each reviewer's assignment into sessions that fit its model, and writes what each session reads.

use std::collections::HashMap;
use std::sync::Arc;

use super::callers;
use crate::config::{Limits, Model, Routes};
use crate::decide::callers::SymbolUses;
use crate::decide::triage::{self, Assignment};
use crate::domain::{
    Change, ChangedFile, FileOutcome, Globs, ModelClass, Reviewer, Rule, RuleIndex, diff,
};
use crate::git::Repository;
use crate::view::prompt::{self, ShardScope, SharedContext};

/// Code is dense, so sizing assumes fewer bytes a token than an estimate does.
const SIZING_BYTES_PER_TOKEN: u64 = 3;
/// The share of the context that the first request may fill. The rest is for tool answers.
const FIRST_REQUEST_PERCENT: u64 = 60;
const USUAL_CONTEXT: u64 = 128_000;
/// The system prompt, the tools and a role.
pub(super) const FIXED_BYTES: usize = 12_000;
const MIN_SHARD_BYTES: usize = 4000;
/// The share of a run's budget that a first request may reserve, at up to a token a byte.
const FIRST_REQUEST_BUDGET_SHARE: f64 = 0.375;
/// The share that it may reserve when most of it is context that every shard would repeat.
const CROWDED_REQUEST_BUDGET_SHARE: f64 = 0.55;
/// Below this, what every shard repeats costs more than a smaller shard saves.
const LEAST_BUDGETED_BYTES: usize = 48_000;
/// For lines of enclosing functions, in one block.
const WIDENING_BYTES: usize = 24_000;
const MAX_WIDENED_FILES: usize = 60;
/// For the callers of what changed, in one block. They get no more than a tenth of what the code may have.
const CALLERS_BYTES: usize = 8000;

const LINE_TOO_LONG: &str = "a line is longer than the model's context; if its file needs no review, add it to review.ignore";
const RULES_TOO_LONG: &str = "the rules that cover these files are longer than the model's context; give them narrower paths, or route this reviewer to a larger model";

type Files = Vec<Arc<ChangedFile>>;

/// The bytes that a first request may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
struct PromptBudget {
    usual: usize,
    most: usize,
}

impl PromptBudget {
    /// Where it can, a shard holds as much code as context, or repeating the context would be most of the bill.
    fn for_code(self, context: usize) -> usize {
        let as_much = context.min(self.most.saturating_sub(context));
        self.usual
            .saturating_sub(context)
            .max(as_much)
            .max(MIN_SHARD_BYTES)
    }
}

/// One run of one specialist.
#[derive(Clone)]
pub struct SpecialistTask {
    pub reviewer: Reviewer,
    pub shared: Arc<str>,
    pub role: String,
    pub paths: Vec<String>,
    /// Another session reads the same block from the same model.
    pub shared_with_others: bool,
    /// Counted from 0.
    pub shard: usize,
    /// Why its first request cannot fit the model's context.
    pub too_long: Option<&'static str>,
}

pub struct ShardPlanner {
    pub repository: Repository,
    pub change: Arc<Change>,
    pub shared_context: SharedContext,
    pub files: Vec<FileOutcome>,
    pub rules: RuleIndex,
    pub routes: Arc<Routes>,
    pub sensitive: Globs,
    pub limits: Limits,
    /// Each session is followed by a second pass over the same block.
    pub reads_twice: bool,
}

/// An assignment's shards, and the list of all files that goes with each.
pub(super) struct Shards {
    pub shards: Vec<Files>,
    pub file_list: String,
    pub partial: bool,
    room: usize,
}

fn code_bytes(files: &[Arc<ChangedFile>]) -> usize {
    files.iter().map(|file| diff::numbered_len(file)).sum()
}

impl ShardPlanner {
    pub(super) fn model(&self, name: &str, class: ModelClass) -> Option<Arc<Model>> {
        self.routes
            .chain(name, class)
            .into_iter()
            .find(|model| self.routes.can_call(model))
    }

    /// The changed files that passed the filter.
    pub(super) fn reviewable(&self) -> Files {
        let kept = self.files.iter().filter(|file| file.left_out.is_none());
        kept.filter_map(|file| self.change.file(&file.path))
            .cloned()
            .collect()
    }

    /// The bytes that an agent's first request may hold, on any model that it may fail back to.
    pub fn room(&self, name: &str, class: ModelClass) -> usize {
        let chain = self.routes.chain(name, class);
        let input = |model: &Arc<Model>| model.context - model.max_output.min(model.context / 2);
        let tokens = chain.iter().map(input).min().unwrap_or(USUAL_CONTEXT);
        (tokens * FIRST_REQUEST_PERCENT / 100 * SIZING_BYTES_PER_TOKEN) as usize
    }

    /// A shard that no run can afford would never be read, however often the job is retried.
    fn affordable_room(&self, Reviewer { name, class, .. }: &Reviewer) -> PromptBudget {
        let limits = &self.limits;
        let tokens = match self.model(name, *class).and_then(|model| model.price) {
            Some(price) => {
                let usd = limits.run_usd.min(limits.merge_request_usd);
                usd * 1e6 / price.input.max(price.cache_write)
            }
            None => limits.run_tokens.min(limits.merge_request_tokens) as f64,
        };
        let at = |share: f64| {
            let bytes = (tokens * share) as usize;
            self.room(name, *class).min(bytes.max(LEAST_BUDGETED_BYTES))
        };
        PromptBudget {
            usual: at(FIRST_REQUEST_BUDGET_SHARE),
            most: at(CROWDED_REQUEST_BUDGET_SHARE),
        }
    }

    fn rules_for(&self, files: &[Arc<ChangedFile>]) -> Vec<&Rule> {
        self.rules
            .covering(files.iter().map(|file| file.path.as_str()))
    }

    /// What the assignment's reviewer is sent with these files.
    pub(super) fn rule_bytes(&self, assignment: &Assignment, files: &[Arc<ChangedFile>]) -> usize {
        match assignment.holds_rules {
            true => prompt::rules(&self.rules_for(files)).len(),
            false => 0,
        }
    }

    /// The bytes that the code must leave free for rules.
    ///
    /// A few rules fit beside any shard, so that their reviewer reads the same cached blocks as the others.
    /// Very many get half of the room, since still smaller shards would only repeat them more often.
    fn room_for_rules(&self, assignment: &Assignment, room: PromptBudget) -> usize {
        let are_few = |bytes: usize| bytes <= room.usual / 10;
        if are_few(self.rule_bytes(assignment, &assignment.files)) {
            return 0;
        }
        let shards = self.cut(&assignment.files, room, 0).shards;
        let most = shards
            .iter()
            .map(|shard| self.rule_bytes(assignment, shard))
            .max();
        most.filter(|bytes| !are_few(*bytes))
            .unwrap_or(0)
            .min(room.usual / 2)
    }

    /// What the first request of every shard holds beside its code and rules.
    pub(super) fn overhead_bytes(&self, file_list: &str, scope: ShardScope) -> usize {
        prompt::shared_context(&self.shared_context, file_list, scope, &[]).len() + FIXED_BYTES
    }

    fn cut(&self, files: &[Arc<ChangedFile>], room: PromptBudget, rule_bytes: usize) -> Shards {
        let file_list = prompt::file_list(&self.files, room.usual / 6);
        let partial = files.iter().any(|file| file.since_review)
            || files.len()
                < self
                    .files
                    .iter()
                    .filter(|file| file.left_out.is_none())
                    .count();
        let scope = ShardScope {
            shard: 1,
            shards: 2,
            partial,
        };
        let room = room.for_code(self.overhead_bytes(&file_list, scope) + rule_bytes);
        let mut shards = triage::shards(files, room, &self.sensitive);
        // An overlong line goes last, since a shard that exhausts the budget stops those after it.
        shards.sort_by_cached_key(|shard| code_bytes(shard) > room);
        Shards {
            shards,
            file_list,
            partial,
            room,
        }
    }

    /// The distinct ways to shard the assignments, and for each assignment the index of its own.
    /// Reviewers with the same files and the same room share one.
    pub(super) fn cuts(&self, assignments: &[Assignment]) -> (Vec<Shards>, Vec<usize>) {
        let mut keys: Vec<(&Files, PromptBudget, usize)> = Vec::new();
        let (mut cuts, mut indexes) = (Vec::new(), Vec::new());
        for assignment in assignments {
            let room = self.affordable_room(&assignment.reviewer);
            let rule_bytes = self.room_for_rules(assignment, room);
            let key = (&assignment.files, room, rule_bytes);
            let known = keys.iter().position(|earlier| *earlier == key);
            indexes.push(known.unwrap_or(keys.len()));
            if known.is_none() {
                keys.push(key);
                cuts.push(self.cut(&assignment.files, room, rule_bytes));
            }
        }
        (cuts, indexes)
    }

    /// Gives the first request what a reviewer would otherwise fetch: the functions that enclose the hunks.
    async fn widened(&self, shard: &[Arc<ChangedFile>], room: usize) -> Files {
        let edited = |file: &ChangedFile| {
            file.old.is_some() && file.new.is_some() && !file.hunks().is_empty()
        };
        let count = shard.iter().filter(|file| edited(file)).count();
        if count == 0 || count > MAX_WIDENED_FILES {
            return shard.to_vec();
        }
        let used = code_bytes(shard);
        let share = room.saturating_sub(used).min(WIDENING_BYTES) / count;
        let mut files = Vec::new();
        for file in shard {
            let text = match edited(file) {
                true => self
                    .repository
                    .text(&self.change.head, &file.path)
                    .await
                    .ok()
                    .flatten(),
                false => None,
            };
            files.push(text.map_or_else(
                || file.clone(),
                |text| Arc::new(diff::widen(file, &text, share)),
            ));
        }
        files
    }

    async fn block(&self, cut: &Shards, shard: usize, uses: &[SymbolUses]) -> Arc<str> {
        let scope = ShardScope {
            shard: shard + 1,
            shards: cut.shards.len(),
            partial: cut.partial,
        };
        let files = self.widened(&cut.shards[shard], cut.room).await;
        let in_shard = |uses: &&SymbolUses| files.iter().any(|file| file.path == uses.symbol.path);
        let uses: Vec<&SymbolUses> = uses.iter().filter(in_shard).collect();
        let block = prompt::shared_context(&self.shared_context, &cut.file_list, scope, &files);
        (block + &prompt::callers(&uses, CALLERS_BYTES.min(cut.room / 10))).into()
    }

    fn session(
        &self,
        assignment: &Assignment,
        files: &Files,
        shared: Arc<str>,
        question: Option<&str>,
    ) -> SpecialistTask {
        let rules = if assignment.holds_rules {
            self.rules_for(files)
        } else {
            Vec::new()
        };
        let room = self.room(&assignment.reviewer.name, assignment.reviewer.class);
        // Twice the room is about the whole context.
        let context = 2 * room.max(MIN_SHARD_BYTES);
        let sizes = [
            (code_bytes(files), LINE_TOO_LONG),
            (prompt::rules(&rules).len(), RULES_TOO_LONG),
        ];
        SpecialistTask {
            too_long: sizes
                .into_iter()
                .find(|(bytes, _)| *bytes > context)
                .map(|(_, why)| why),
            role: prompt::role(&self.shared_context, &assignment.reviewer, &rules, question),
            reviewer: assignment.reviewer.clone(),
            paths: files.iter().map(|file| file.path.clone()).collect(),
            shared,
            shared_with_others: false,
            shard: 0,
        }
    }

    /// Every reviewer's riskiest shard comes first.
    pub async fn sessions(&self, assignments: &[Assignment]) -> Vec<SpecialistTask> {
        let (cuts, indexes) = self.cuts(assignments);
        let uses = callers::find(&self.repository, &self.change, assignments).await;
        let mut sessions = Vec::new();
        for shard in 0..cuts.iter().map(|cut| cut.shards.len()).max().unwrap_or(0) {
            let mut blocks: HashMap<usize, Arc<str>> = HashMap::new();
            for (index, cut) in cuts.iter().enumerate() {
                if shard < cut.shards.len() {
                    blocks.insert(index, self.block(cut, shard, &uses).await);
                }
            }
            let cache_key = |(assignment, index): (&Assignment, &usize)| {
                let model = self.model(&assignment.reviewer.name, assignment.reviewer.class);
                Some((blocks.get(index)?, model.map(|model| model.id.clone())))
            };
            let cache_keys: Vec<_> = assignments.iter().zip(&indexes).map(cache_key).collect();
            for ((assignment, index), cache_key) in
                assignments.iter().zip(&indexes).zip(&cache_keys)
            {
                let Some((block, _)) = cache_key else {
                    continue;
                };
                let session = self.session(
                    assignment,
                    &cuts[*index].shards[shard],
                    Arc::clone(block),
                    None,
                );
                let readers = cache_keys.iter().filter(|other| *other == cache_key);
                let shared_with_others = self.reads_twice || readers.count() > 1;
                sessions.push(SpecialistTask {
                    shared_with_others,
                    shard,
                    ..session
                });
            }
        }
        sessions
    }

    /// For a specialist that the coordinator calls in: the shard that holds most of the paths in question.
    pub async fn follow_up(
        &self,
        assignment: &Assignment,
        paths: &[String],
        question: Option<&str>,
    ) -> Option<SpecialistTask> {
        let assignments = std::slice::from_ref(assignment);
        let cut = self.cuts(assignments).0.pop()?;
        let relevance = |shard: &usize| {
            cut.shards[*shard]
                .iter()
                .filter(|file| paths.contains(&file.path))
                .count()
        };
        let shard = (0..cut.shards.len()).rev().max_by_key(relevance)?;
        let uses = callers::find(&self.repository, &self.change, assignments).await;
        let block = self.block(&cut, shard, &uses).await;
        Some(self.session(assignment, &cut.shards[shard], block, question))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_holds_as_much_code_as_context_where_the_budget_allows() {
        let budget = PromptBudget {
            usual: 100_000,
            most: 150_000,
        };
        let code = [20_000, 70_000, 90_000, 200_000].map(|context| budget.for_code(context));
        assert_eq!(code, [80_000, 70_000, 60_000, MIN_SHARD_BYTES]);
    }
}
