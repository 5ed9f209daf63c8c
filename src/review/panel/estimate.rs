//! Estimates what a review would read and cost, for `tribunal plan`.

use super::sharding::{FIXED_BYTES, ShardPlanner, Shards};
use crate::decide::triage::Assignment;
use crate::domain::{AgentEstimate, COORDINATOR, ModelClass, ReviewEstimate, Usage};
use crate::view::prompt::ShardScope;

const BYTES_PER_TOKEN: u64 = 4;
const TOOL_TOKENS: u64 = 3000;
const OUTPUT_TOKENS: u64 = 1500;

/// What one agent reads, over all its shards.
struct AgentInput<'a> {
    name: &'a str,
    class: ModelClass,
    /// The index of its shards in [`ShardPlanner::cuts`]. The coordinator has none.
    cut: Option<usize>,
    shards: usize,
    shared_tokens: u64,
    own_tokens: u64,
}

impl ShardPlanner {
    fn shared_tokens(&self, cut: &Shards) -> u64 {
        let lines = cut.shards.iter().flatten().flat_map(|file| file.lines());
        let code: usize = lines.map(|line| line.text.len() + 8).sum();
        let scope = ShardScope {
            shard: 1,
            shards: cut.shards.len(),
            partial: cut.partial,
        };
        let overhead = self.overhead_bytes(&cut.file_list, scope);
        (code + overhead * cut.shards.len()) as u64 / BYTES_PER_TOKEN
    }

    /// Supposes three turns an agent and one candidate, with a block cached once for each model that reads it.
    pub fn estimate(&self, assignments: &[Assignment], coordinator: ModelClass) -> ReviewEstimate {
        let (cuts, indexes) = self.cuts(assignments);
        let tokens: Vec<u64> = cuts.iter().map(|cut| self.shared_tokens(cut)).collect();
        let mut agents = Vec::new();
        for (each, index) in assignments.iter().zip(indexes) {
            let shards = &cuts[index].shards;
            let rule_bytes = shards.iter().map(|shard| self.rule_bytes(each, shard));
            agents.push(AgentInput {
                name: &each.reviewer.name,
                class: each.reviewer.class,
                cut: Some(index),
                shards: shards.len(),
                shared_tokens: tokens[index],
                own_tokens: rule_bytes.sum::<usize>() as u64 / BYTES_PER_TOKEN,
            });
        }
        if !assignments.is_empty() {
            agents.push(AgentInput {
                name: COORDINATOR,
                class: coordinator,
                cut: None,
                shards: 1,
                shared_tokens: FIXED_BYTES as u64 / BYTES_PER_TOKEN,
                own_tokens: 0,
            });
        }

        let mut estimate = ReviewEstimate {
            cost_usd: Some(0.0),
            ..ReviewEstimate::default()
        };
        let mut cached = Vec::new();
        for agent in agents {
            let model = self
                .model(agent.name, agent.class)
                .or_else(|| self.routes.chain(agent.name, agent.class).first().cloned());
            let key = (agent.cut, model.as_ref().map(|model| model.id.clone()));
            let input_tokens = agent.shared_tokens + agent.own_tokens;
            let written = match cached.contains(&key) {
                true => agent.own_tokens,
                false => input_tokens,
            };
            let passes = 1 + u64::from(self.reads_twice && agent.name != COORDINATOR);
            let usage = Usage {
                input: TOOL_TOKENS * passes * agent.shards as u64,
                output: OUTPUT_TOKENS * passes * agent.shards as u64,
                cache_read: 3 * passes * input_tokens - written,
                cache_write: written,
            };
            let price = model.and_then(|model| model.price);
            estimate.cost_usd = estimate
                .cost_usd
                .zip(price)
                .map(|(so_far, price)| so_far + price.of(&usage));
            estimate.panel.push(AgentEstimate {
                name: agent.name.to_owned(),
                model: key.1.clone(),
                shards: agent.shards,
                input_tokens,
            });
            cached.push(key);
        }
        if let Some(finest) = cuts.iter().max_by_key(|cut| cut.shards.len()) {
            for shard in &finest.shards {
                let paths = shard.iter().map(|file| file.path.clone());
                estimate.shards.push(paths.collect());
            }
        }
        estimate
    }
}
