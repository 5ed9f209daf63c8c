//! `tribunal plan`.

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::context::{Context, print};
use super::target::{TargetArguments, Writing};
use crate::domain::{Estimate, Outcome};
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
    let mut outcome = Outcome::default();
    let estimate = match arguments
        .target
        .resolve(context, &run, Writing::Never)
        .await?
    {
        Ok(target) => review::plan(&run, target, &mut outcome).await?,
        Err(reason) => {
            outcome.skipped = Some(reason.to_owned());
            Estimate::default()
        }
    };
    context.log.finish();
    print(&match arguments.format {
        Format::Text => run
            .redactor
            .redact(&render::plan_text(&outcome, &estimate))
            .into_owned(),
        Format::Json => report::pretty(
            &crate::view::report::plan_json(&outcome, &estimate),
            &run.redactor,
        ),
    });
    Ok(0)
}
