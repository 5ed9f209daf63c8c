//! Contributes the findings that did not stand in earlier merge requests.

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;

use super::{Contributions, Plugin, PluginContext};
use crate::config::{MEMORY_FILE, SettingsFile, parse_memory};
use crate::domain::MemoryEntry;

const LEFT_OUT: &str = "The memory was left out";

#[derive(Default)]
pub struct Memory(Vec<MemoryEntry>);

#[async_trait]
impl Plugin for Memory {
    async fn bootstrap(&mut self, context: PluginContext<'_>) -> Result<()> {
        let text = context
            .repository
            .settings_file(context.target, MEMORY_FILE)
            .await;
        let file = SettingsFile::new(MEMORY_FILE, text.context(LEFT_OUT)?.unwrap_or_default());
        self.0 = parse_memory(&file)
            .map_err(|error| anyhow!(error.brief()))
            .context(LEFT_OUT)?;
        Ok(())
    }

    async fn configure(&mut self, _: PluginContext<'_>, into: &mut Contributions) -> Result<()> {
        into.memory.append(&mut self.0);
        Ok(())
    }
}
