//! `tribunal plan`.

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::context::{Context, print};
use super::target::{TargetArguments, Writing};
use crate::domain::{Report, ReviewEstimate};
use crate::report;
use crate::review::{self, Run};
use crate::view::render;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<u8> {
    let run = Run {
        full: arguments.target.full,
        ..context.run().await?
    };
    let mut report = Report::default();
    let estimate = match arguments
        .target
        .resolve(context, &run, Writing::Never)
        .await?
    {
        Ok(target) => review::plan(&run, target, &mut report).await?,
        Err(reason) => {
            report.skipped = Some(reason.to_owned());
            ReviewEstimate::default()
        }
    };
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
