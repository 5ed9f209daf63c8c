//! Has the plugins contribute what the agents need to know.

use anyhow::Result;

use super::plugins::{Contributions, ForgeContext, PluginContext, Plugins};
use super::{EffectiveConfig, ReviewInput, Run, StageResult};

pub fn plugin_context<'a>(
    run: &'a Run,
    config: &'a EffectiveConfig,
    input: &'a ReviewInput,
) -> PluginContext<'a> {
    PluginContext {
        env: &run.env,
        http: &run.http,
        events: &run.events,
        layers: &config.layers,
        config: &config.config,
        repository: &input.repository,
        change: &input.change,
        target: &input.target,
        reports: &run.reports,
    }
}

pub async fn load_plugins(
    run: &Run,
    config: &EffectiveConfig,
    input: &ReviewInput,
    forge: Option<ForgeContext>,
) -> Result<(Contributions, Plugins)> {
    let (mut plugins, mut given) = (Plugins::new(forge), Contributions::default());
    given.shared_context.details = input.details.clone();
    given
        .shared_context
        .language
        .clone_from(&config.config.review.language);
    given.warnings = config.layers.warnings();
    plugins
        .configure(plugin_context(run, config, input), &mut given)
        .await?;
    given
        .warnings
        .drain(..)
        .for_each(|warning| run.warn(warning));
    run.log
        .record(StageResult::BrokenSettings(given.broken_settings.clone()));
    Ok((given, plugins))
}

/// Only when a model is about to be called. The overrides reach the agents through `given.routes`.
pub async fn load_remote_overrides(
    run: &Run,
    context: PluginContext<'_>,
    plugins: &mut Plugins,
    given: &Contributions,
) {
    let mut late = Contributions {
        routes: given.routes.clone(),
        ..Contributions::default()
    };
    plugins.post_configure(context, &mut late).await;
    late.warnings
        .into_iter()
        .for_each(|warning| run.warn(warning));
}
