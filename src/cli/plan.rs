//! `tribunal plan`.

use anyhow::Result;
use clap::Args;

use super::context::{Context, Format, print};
use super::target::{TargetArguments, Writing};
use crate::domain::ReviewEstimate;
use crate::report;
use crate::review::{self, Run, StageResult};
use crate::view::render;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

pub async fn run(context: &Context, mut arguments: Arguments) -> Result<u8> {
    let run = Run {
        full: arguments.target.full,
        branch_config: arguments.target.branch_config,
        ..context.run().await?
    };
    let estimate = match arguments.target.event_skip_reason()? {
        Some(reason) => {
            run.log.record(StageResult::Skipped(reason.to_owned()));
            ReviewEstimate::default()
        }
        None => review::plan(&run, &arguments.target.resolve(&run, Writing::Never)?).await?,
    };
    let report = run.log.report();
    context.log.finish();
    print(&match arguments.format {
        Format::Text => run
            .redactor
            .redact(&render::plan_text(&report, &estimate))
            .into_owned(),
        Format::Json => report::pretty(
            &crate::view::report::plan_json(&report, &estimate),
            &run.redactor,
        ),
    });
    Ok(0)
}
