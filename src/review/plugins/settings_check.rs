//! Tells a change that it breaks a file under `.tribunal/`. The files are checked, never obeyed.

use anyhow::Result;
use async_trait::async_trait;

use super::{Contributions, Plugin, PluginContext};
use crate::config::{check_file, is_settings_file};

pub struct SettingsCheck;

#[async_trait]
impl Plugin for SettingsCheck {
    async fn configure(
        &mut self,
        context: PluginContext<'_>,
        into: &mut Contributions,
    ) -> Result<()> {
        for file in context
            .change
            .files
            .iter()
            .filter(|file| is_settings_file(&file.path))
        {
            let problem = match context
                .repository
                .settings_file(&context.change.head, &file.path)
                .await
            {
                Ok(Some(text)) => {
                    check_file(&file.path, &text, context.layers).map(|error| error.brief())
                }
                Ok(None) if file.new.is_some() => Some(format!(
                    "{} leads to no file in the repository. Commit the file itself.",
                    file.path
                )),
                Ok(None) => None,
                Err(error) => Some(format!("{error:#}")),
            };
            into.broken_settings.extend(problem);
        }
        Ok(())
    }
}
