//! Contributes the findings that did not stand in earlier merge requests.

use anyhow::{Result, anyhow};
use async_trait::async_trait;

use super::{Contribution, Plugin, PluginContext};
use crate::config::{MEMORY_FILE, SettingsFile, parse_memory};
use crate::domain::unmatchable_pattern;

#[derive(Default)]
pub struct Memory {
    text: String,
}

#[async_trait]
impl Plugin for Memory {
    fn name(&self) -> &'static str {
        "memory"
    }

    async fn bootstrap(&mut self, context: PluginContext<'_>) -> Result<()> {
        let (repository, target) = (context.repository, context.target);
        let text = repository.settings_file(target, MEMORY_FILE).await?;
        self.text = text.unwrap_or_default();
        Ok(())
    }

    fn configure(&mut self, _: PluginContext<'_>) -> Contribution {
        let mut given = Contribution::default();
        match parse_memory(&SettingsFile::new(MEMORY_FILE, &self.text)) {
            Ok(entries) => {
                let unmatchable = entries
                    .iter()
                    .find_map(|entry| unmatchable_pattern(MEMORY_FILE, &entry.paths));
                given.warnings.extend(unmatchable);
                given.memory = entries;
            }
            Err(error) => {
                given.failures = vec![anyhow!("The memory was left out: {}", error.brief())]
            }
        }
        given
    }
}
