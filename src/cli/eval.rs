//! `tribunal eval`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::{Args, ValueEnum, value_parser};

use super::context::{Context, print};
use super::path_from;
use crate::commands::eval::{self, EvalConfig, Evaluation, Gates, Journal, Judge, Results, Suite};
use crate::config;
use crate::domain::{BASELINE, SetupError};
use crate::forge;
use crate::io::net;
use crate::report;
use crate::review::Run;

pub const EXIT_CODES: &str = "Exit codes: 0 measured, 1 a gate failed, 2 wrong arguments or set-up, 3 some reviews did not finish.";

#[derive(Args)]
pub struct Arguments {
    /// Your own cases, in the format of the built-in corpus
    #[arg(long, value_name = "DIR", group = "source")]
    cases: Option<PathBuf>,
    /// A project whose merged merge requests are reviewed in their first version
    #[arg(long, value_name = "PROJECT_URL", groups = ["source", "past"])]
    replay: Option<String>,
    /// A git repository whose commits are reviewed, labelled by the later commits that fixed them [default: .]
    #[arg(long, value_name = "DIR", groups = ["source", "past"], num_args = 0..=1, default_missing_value = ".")]
    history: Option<PathBuf>,
    /// How many changes to take from --replay or --history
    #[arg(long, value_name = "N", default_value_t = 20, requires = "past", value_parser = value_parser!(u16).range(1..))]
    last: u16,
    /// The file positive_samples.json of AACR-Bench
    #[arg(long, value_name = "FILE", group = "source")]
    aacr: Option<PathBuf>,
    /// Only the cases with these names, in both their faulty and clean versions
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// List the cases and their labels, and call no model
    #[arg(long)]
    list: bool,
    /// How many times each case is reviewed
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=100))]
    repeats: u32,
    /// Compare with another configuration, a path or a URL; may be repeated
    #[arg(long, value_name = "FILE")]
    compare: Vec<String>,
    /// Compare with this model for every agent; may be repeated
    #[arg(long, value_name = "PROVIDER/MODEL")]
    compare_model: Vec<String>,
    /// Compare with the naive design: one prompt, no panel, no coordinator
    #[arg(long)]
    baseline: bool,
    /// A model that matches findings with labels by meaning
    #[arg(long, value_name = "PROVIDER/MODEL")]
    judge: Option<String>,
    /// Exit 1 if F1 is below this value, such as 0.6 or 60%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    min_f1: Option<f64>,
    /// Exit 1 if more than this share of the clean changes gets a finding
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    max_false_alarms: Option<f64>,
    /// The spending limit in dollars, including what was spent before an interruption
    #[arg(long, value_name = "USD", default_value_t = 25.0, value_parser = parse_dollars)]
    budget: f64,
    /// The limit in tokens for models with no price
    #[arg(long, value_name = "TOKENS", default_value_t = 25_000_000)]
    token_budget: u64,
    /// How many reviews run at the same time
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u16).range(1..=32))]
    jobs: u16,
    /// Forget earlier results and spending
    #[arg(long)]
    fresh: bool,
    /// What goes to stdout
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// Where eval.json, eval.html and the journal go [env: TRIBUNAL_OUT] [default: tribunal-eval]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    #[value(alias = "table")]
    Text,
    Json,
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let share = match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse().map(|percent: f64| percent / 100.0),
        None => text.trim().parse(),
    };
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("give a share from 0 to 1, or a percentage such as 60%")
}

fn parse_dollars(text: &str) -> Result<f64, &'static str> {
    let dollars = text.trim().trim_start_matches('$').parse().ok();
    dollars
        .filter(|dollars: &f64| dollars.is_finite() && *dollars >= 0.0)
        .ok_or("give an amount in dollars, such as 25 or 0.5")
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<u8> {
    if arguments.list {
        return context.unless_cancelled(list(context, &arguments)).await;
    }
    let out =
        path_from(arguments.out.clone(), context, "TRIBUNAL_OUT").unwrap_or("tribunal-eval".into());
    let evaluation = context
        .unless_cancelled(prepare(context, &arguments, &out))
        .await?;
    let eval_run = evaluation.execute().await;
    let gates = Gates {
        min_f1: arguments.min_f1,
        max_false_alarms: arguments.max_false_alarms,
    };
    let results = Results::new(&evaluation, &eval_run, gates);
    context.log.finish();

    let redactor = &evaluation.run.redactor;
    let json = report::pretty(&serde_json::to_value(&results)?, redactor);
    match arguments.format {
        Format::Text => print(&redactor.redact(&eval::text(&results))),
        Format::Json => print(&json),
    }
    report::write(&out.join("eval.json"), &json)?;
    report::write(
        &out.join("eval.html"),
        &redactor.redact(&eval::html(&results)?),
    )?;
    eval_run.stopped.map_or(Ok(results.exit_code()), Err)
}

async fn list(context: &Context, arguments: &Arguments) -> Result<u8> {
    let run = context.run().await?;
    let suite = suite(arguments, &run).await?;
    context.log.finish();
    match arguments.format {
        Format::Text => print(&run.redactor.redact(&suite.listing_text())),
        Format::Json => print(&report::pretty(&suite.listing_json(), &run.redactor)),
    }
    Ok(0)
}

async fn suite(arguments: &Arguments, run: &Run) -> Result<Suite> {
    let last = arguments.last.into();
    let mut suite = if let Some(directory) = &arguments.cases {
        eval::in_directory(directory)?
    } else if let Some(url) = &arguments.replay {
        let host = forge::connect(&run.env, &run.http)?;
        eval::replay(&*host, url, last, run).await?
    } else if let Some(directory) = &arguments.history {
        eval::history(directory, last, run).await?
    } else if let Some(file) = &arguments.aacr {
        eval::aacr_bench(file, run).await?
    } else {
        eval::built_in()
    };
    suite.keep(&arguments.only)?;
    Ok(suite)
}

async fn prepare(context: &Context, arguments: &Arguments, out: &Path) -> Result<Evaluation> {
    let mut run = context.run().await?;
    let eval_configs = eval_configs(context, arguments, &run).await?;
    let secrets = eval_configs
        .iter()
        .flat_map(|each| config::secrets(&each.config, &run.env));
    run.redactor = run.redactor.with(secrets);
    context.log.conceal(&run.redactor);
    eval_configs
        .iter()
        .flat_map(|each| each.layers.warnings())
        .for_each(|warning| run.events.warn(warning));
    let judge = match &arguments.judge {
        Some(model) => Some(Judge::new(
            &run.operator.clone()?.with_model(model, "--judge")?,
        )?),
        None => None,
    };
    let suite = suite(arguments, &run).await?;
    Ok(Evaluation {
        run,
        suite,
        eval_configs,
        judge,
        journal: Journal::open(out, arguments.fresh)?,
        repeats: arguments.repeats,
        jobs: arguments.jobs.into(),
        budget_usd: arguments.budget,
        budget_tokens: arguments.token_budget,
    })
}

async fn eval_configs(
    context: &Context,
    arguments: &Arguments,
    run: &Run,
) -> Result<Vec<EvalConfig>> {
    let own = run.operator.clone()?;
    let mut all = vec![EvalConfig::new("current".to_owned(), own.clone(), false)?];
    for place in &arguments.compare {
        let layers = context.operator(&run.http, Some(place)).await?;
        let name = net::without_secrets(place);
        let in_that_file = |SetupError(problem)| {
            SetupError(format!(
                "--compare takes a whole configuration, and {name} cannot be used: {problem}"
            ))
        };
        all.push(EvalConfig::new(name.clone(), layers, false).map_err(in_that_file)?);
    }
    for model in &arguments.compare_model {
        all.push(EvalConfig::new(
            model.clone(),
            own.with_model(model, "--compare-model")?,
            false,
        )?);
    }
    if arguments.baseline {
        all.push(EvalConfig::new(BASELINE.to_owned(), own, true)?);
    }
    for (index, eval_config) in all.iter().enumerate() {
        if let Some(twin) = all[..index]
            .iter()
            .find(|earlier| earlier.key == eval_config.key)
        {
            bail!(SetupError(format!(
                "The configurations {} and {} are the same, so there is nothing to compare. Change one; \
                 --model and TRIBUNAL_MODEL apply to both.",
                twin.name, eval_config.name
            )));
        }
    }
    Ok(all)
}
