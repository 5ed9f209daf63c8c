//! Lets a model that is newer than the presets run with the limits of the one before it.

use std::collections::BTreeSet;

use super::known_models::{in_use, provider_of};
use super::source::quoted;
use super::store::SettingStore;

/// A price is never guessed, and a failback is the operator's choice.
const NOT_INHERITED: [&str; 2] = ["price", "failback"];
/// A number further ahead, as in `gpt-oss-20b`, is not the version of a successor.
const MOST_VERSIONS_AHEAD: u32 = 2;

/// `claude-opus-5-6` has the words `claude` and `opus`, and the version 5.6.
struct ModelName {
    words: BTreeSet<String>,
    version: Vec<u32>,
}

impl ModelName {
    fn of(id: &str) -> Self {
        let name = id.rsplit('/').next().unwrap_or(id).to_lowercase();
        let words = name.split(|letter: char| !letter.is_alphabetic());
        let numbers = name.trim_start_matches(|letter: char| !letter.is_ascii_digit());
        // It ends at a word, or at a date.
        let version = numbers
            .split(['-', '.', '_', ':', '@'])
            .map_while(|part| part.parse().ok().filter(|number| *number < 100));
        Self {
            words: (words.filter(|word| !word.is_empty()).map(str::to_owned)).collect(),
            version: version.collect(),
        }
    }

    /// An older model would refuse the request settings of a newer one.
    fn may_follow(&self, earlier: &Self) -> bool {
        let versions = self.version.first().zip(earlier.version.first());
        self.version >= earlier.version
            && versions.is_some_and(|(own, its)| *own <= its + MOST_VERSIONS_AHEAD)
    }
}

/// Of the provider's models that are no newer, the one with the most words in common, and of those the newest.
fn predecessor<'a>(store: &'a SettingStore, id: &str) -> Option<&'a str> {
    let name = ModelName::of(id);
    let mut known = store.names(&["models"]);
    known.retain(|other| provider_of(other) == provider_of(id) && has_limits(store, other));
    let ranked = known.into_iter().filter_map(|other| {
        let earlier = ModelName::of(other);
        let shared = earlier.words.intersection(&name.words).count();
        let is_relative = shared > 0 && 2 * shared >= earlier.words.len();
        (is_relative && name.may_follow(&earlier)).then_some((shared, earlier.version, other))
    });
    ranked.max().map(|(.., other)| other)
}

fn has_limits(store: &SettingStore, id: &str) -> bool {
    store.setting(&["models", id, "context"]).is_some()
}

/// Gives each model with no `context` the keys of its predecessor that it does not set itself.
/// A declared model gets only the limits, since its name may be a deployment's and say little.
pub fn fill_in(store: &mut SettingStore, declared: &[String]) {
    let mut inherited = Vec::new();
    for id in in_use(store, declared) {
        if has_limits(store, &id) {
            continue;
        }
        let Some(earlier) = predecessor(store, &id) else {
            continue;
        };
        for (path, setting) in store.within(&["models", earlier]) {
            let is_inherited = path.get(2).is_some_and(|key| {
                let mut own = store.within(&["models", &id, key]);
                let is_limit = ["context", "max_output"].contains(&key.as_str());
                !NOT_INHERITED.contains(&key.as_str())
                    && own.next().is_none()
                    && (is_limit || !declared.contains(&id))
            });
            if is_inherited {
                let mut path = path.clone();
                path[1].clone_from(&id);
                inherited.push((path, setting.clone()));
            }
        }
    }
    store.0.extend(inherited);
}

/// One for each model that a review could call and that no preset or file describes.
pub fn warnings(store: &SettingStore) -> Vec<String> {
    let known = store.names(&["models"]);
    let unknown = in_use(store, &[]).into_iter();
    let unknown = unknown.filter(|id| !known.contains(&id.as_str()));
    let warning = |id: String| {
        let limits = match predecessor(store, &id) {
            Some(earlier) => format!("the limits and request settings of {earlier}"),
            None => "cautious limits".to_owned(),
        };
        let file = store.settings();
        let cost = match file.providers[provider_of(&id)].free {
            true => String::new(),
            false => format!(
                " It has no price, so the ceiling of {} tokens (limits.run_tokens) applies to it.",
                file.limits.run_tokens
            ),
        };
        // A name that differs only in its numbers is more likely a new model than a typo.
        let words = ModelName::of(&id).words;
        let typo = known.iter().find(|other| {
            strsim::osa_distance(&id, other) == 1 && ModelName::of(other).words != words
        });
        let typo = typo.map(|near| format!(" Did you mean `{near}`?"));
        format!(
            "The model {} is not known, so it runs with {limits}.{cost} Declare it under [models] to set its limits and price.{}",
            quoted(&id),
            typo.unwrap_or_default()
        )
    };
    unknown.map(warning).collect()
}
