//! Has the plugins contribute what the agents need to know.

use anyhow::Result;

use super::planning::PlannedReview;
use super::plugins::{Contributions, ForgeContext, PluginContext, Plugins};
use super::{EffectiveConfig, ReviewInput, Run, file_checks};
use crate::config::is_settings_file;
use crate::view::prompt::SharedContext;

fn plugin_context<'a>(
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
    say_which_version_applies(run, input);
    let (mut plugins, mut given) = (Plugins::new(forge), Contributions::default());
    given.shared_context.details = input.details.clone();
    given.shared_context.language = config.config.review.language.clone();
    given.warnings = config.layers.warnings();
    plugins
        .configure(plugin_context(run, config, input), &mut given)
        .await?;
    let enabled = given.reviewers.iter().map(|reviewer| &reviewer.name);
    let names: Vec<&str> = enabled
        .chain(&given.switched_off)
        .map(String::as_str)
        .collect();
    let unmatched = config.layers.unmatched_reviewers(&names);
    for warning in given.warnings.drain(..).chain(unmatched) {
        run.warn(warning);
    }
    file_checks::warn_of_settings(run, config, input).await?;
    Ok((given, plugins))
}

fn say_which_version_applies(run: &Run, input: &ReviewInput) {
    let target = &input.details.target_branch;
    let mut paths = input.change.files.iter().flat_map(|file| file.paths());
    if run.branch_config {
        run.events.warn(format!(
            "This run uses the branch's own .tribunal/. Until the branch is merged, a review that posts uses the version on {target}."
        ));
    } else if paths.any(is_settings_file) {
        run.events.warn(format!(
            "This change edits .tribunal/, but the version on {target} applies until it is merged. \
             To try the branch's own, run `tribunal plan` or `tribunal review` locally with --branch-config."
        ));
    }
}

/// Only when a model is about to be called. Updates the planned routes, and returns the shared context with what was fetched.
pub async fn load_remote_overrides(
    run: &Run,
    planned: &PlannedReview,
    plugins: &mut Plugins,
) -> SharedContext {
    let context = plugin_context(run, &planned.config, &planned.input);
    let mut late = Contributions {
        routes: planned.context.routes.clone(),
        shared_context: planned.context.shared_context.clone(),
        ..Contributions::default()
    };
    plugins.post_configure(context, &mut late).await;
    late.warnings
        .into_iter()
        .for_each(|warning| run.warn(warning));
    late.shared_context
}
