//! Has the plugins contribute what the agents need to know.

use anyhow::Result;

use super::plugins::{Contributions, ForgeContext, PluginContext, Plugins};
use super::{EffectiveConfig, ReviewInput, Run};
use crate::view::prompt::SharedContext;

pub fn plugin_context<'a>(
    run: &'a Run,
    config: &'a EffectiveConfig,
    input: &'a ReviewInput,
) -> PluginContext<'a> {
    PluginContext {
        env: &run.env,
        http: &run.http,
        events: &run.events,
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
    Ok((given, plugins))
}

/// Only when a model is about to be called. Updates `given.routes`, and returns the shared context with what was fetched.
pub async fn load_remote_overrides(
    run: &Run,
    context: PluginContext<'_>,
    plugins: &mut Plugins,
    given: &Contributions,
) -> SharedContext {
    let mut late = Contributions {
        routes: given.routes.clone(),
        shared_context: given.shared_context.clone(),
        ..Contributions::default()
    };
    plugins.post_configure(context, &mut late).await;
    late.warnings
        .into_iter()
        .for_each(|warning| run.warn(warning));
    late.shared_context
}
