//! The prefix that a panel shares. A provider can serve it from its cache only once the answer to the
//! request that wrote it has begun, so one agent leads and the others wait for that.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// The shortest life of a provider's cache entry.
const CACHE_LIFE: Duration = Duration::from_secs(300);
/// A silent leader must not cost its followers a whole stall time-out.
const LONGEST_HOLD: Duration = Duration::from_secs(60);

/// By a key that covers the real model and the prefix's content.
#[derive(Default)]
pub struct PrefixCache(watch::Sender<HashMap<String, Prefix>>);

#[derive(Default)]
struct Prefix {
    led: bool,
    used: Option<Instant>,
    /// The shortest prompt with this prefix that the provider has counted.
    tokens: Option<u64>,
}

/// Dropped before the prefix is cached, it makes a follower the leader.
pub struct CacheLeader<'a> {
    prefixes: &'a PrefixCache,
    key: &'a str,
}

impl Prefix {
    fn is_cached(&self) -> bool {
        self.used.is_some_and(|used| used.elapsed() < CACHE_LIFE)
    }
}

impl PrefixCache {
    pub fn is_cached(&self, key: &str) -> bool {
        self.0.borrow().get(key).is_some_and(Prefix::is_cached)
    }

    pub fn most_tokens(&self, key: &str) -> Option<u64> {
        self.0.borrow().get(key)?.tokens
    }

    /// Returns when the prefix is cached, or with the lead.
    pub async fn lead_or_follow<'a>(&'a self, key: &'a str) -> Option<CacheLeader<'a>> {
        let mut changes = self.0.subscribe();
        let wait = async {
            loop {
                let (mut cached, mut leads) = (false, false);
                self.0.send_if_modified(|prefixes| {
                    let prefix = prefixes.entry(key.to_owned()).or_default();
                    cached = prefix.is_cached();
                    leads = !cached && !std::mem::replace(&mut prefix.led, true);
                    false
                });
                if cached || leads {
                    return leads.then(|| CacheLeader {
                        prefixes: self,
                        key,
                    });
                }
                _ = changes.changed().await;
            }
        };
        timeout(LONGEST_HOLD, wait).await.ok().flatten()
    }

    pub fn cached(&self, key: &str) {
        self.update(key, |prefix| prefix.used = Some(Instant::now()));
    }

    pub fn counted(&self, key: &str, prompt_tokens: u64) {
        self.update(key, |prefix| {
            prefix.tokens = Some(prefix.tokens.unwrap_or(u64::MAX).min(prompt_tokens));
        });
    }

    fn update(&self, key: &str, change: impl FnOnce(&mut Prefix)) {
        self.0
            .send_modify(|prefixes| change(prefixes.entry(key.to_owned()).or_default()));
    }
}

impl Drop for CacheLeader<'_> {
    fn drop(&mut self) {
        self.prefixes.update(self.key, |prefix| prefix.led = false);
    }
}
