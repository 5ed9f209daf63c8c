//! A configuration under test.

use crate::config::{Config, Layers, builtin_reviewers};
use crate::domain::{BASELINE, GENERAL, ModelClass, Reviewer, SetupError, Tier, digest};
use crate::view::prompt;

pub struct EvalConfig {
    pub name: String,
    pub layers: Layers,
    pub config: Config,
    /// One prompt, no panel and no coordinator.
    pub naive: bool,
    /// A digest of the settings, the prompts and the version. A review is reused only under the same one.
    pub key: String,
}

/// Journals store a digest of this text, so its form must not change.
fn key_text(reviewer: &Reviewer) -> String {
    let class = match reviewer.class {
        ModelClass::Top => "Top",
        ModelClass::Standard => "Standard",
        ModelClass::Light => "Light",
    };
    let tiers: Vec<&str> = (reviewer.tiers.iter())
        .map(|tier| match tier {
            Tier::Trivial => "Trivial",
            Tier::Lite => "Lite",
            Tier::Full => "Full",
        })
        .collect();
    format!(
        "Reviewer {{ name: {:?}, description: {:?}, class: {class}, tiers: [{}], paths: {:?}, timeout_factor: {:?}, prompt: {:?} }}",
        reviewer.name,
        reviewer.description,
        tiers.join(", "),
        reviewer.paths,
        reviewer.timeout_factor,
        reviewer.prompt
    )
}

impl EvalConfig {
    /// Fails on a missing key now, before anything is paid for.
    pub fn new(name: String, layers: Layers, naive: bool) -> Result<Self, SetupError> {
        let config = layers.config()?;
        let routes = &config.routes;
        if naive {
            routes.check(BASELINE, ModelClass::Standard)?;
        } else {
            for class in [ModelClass::Top, ModelClass::Standard, ModelClass::Light] {
                routes.check(GENERAL, class)?;
            }
            routes
                .reviewers
                .keys()
                .try_for_each(|reviewer| routes.check(reviewer, ModelClass::Standard))?;
        }
        let settings: Vec<_> = layers
            .origins()
            .into_iter()
            .map(|each| (each.key, each.value))
            .collect();
        let roles = match naive {
            true => prompt::BASELINE.to_owned(),
            false => {
                let reviewers: Vec<String> = builtin_reviewers().iter().map(key_text).collect();
                format!("{}[{}]", prompt::COORDINATOR, reviewers.join(", "))
            }
        };
        let key = digest([
            env!("CARGO_PKG_VERSION"),
            &format!("{settings:?}"),
            prompt::SPECIALIST,
            &roles,
        ]);
        Ok(Self {
            name,
            layers,
            config,
            naive,
            key,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reviewer_is_hashed_as_journals_hold_it() {
        let reviewer = Reviewer {
            name: "sql".to_owned(),
            description: "Queries".to_owned(),
            class: ModelClass::Light,
            tiers: vec![Tier::Lite, Tier::Full],
            paths: vec!["db/**".to_owned()],
            timeout_factor: 1.0,
            prompt: "Read.\n".to_owned(),
        };
        assert_eq!(digest([key_text(&reviewer)]), "b46b6700460758be");
    }
}
