//! `tribunal review`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};

use super::context::{Context, check_output, print};
use super::path_from;
use super::target::{TargetArguments, Writing};
use crate::domain::{Report, SetupError, Verdict};
use crate::forge::job_ids;
use crate::report::{self, Telemetry};
use crate::review::{self, Run, RunLog, StageResult, Target};
use crate::sanitize::Redactor;
use crate::view::{self, render};

/// After a signal, the time in which what has been done may still be posted.
const GRACE: Duration = Duration::from_millis(2500);

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
    /// Post the review of a URL
    #[arg(long, conflicts_with = "dry_run")]
    post: bool,
    /// Write nothing to GitLab, and list what would be written
    #[arg(long)]
    dry_run: bool,
    /// What goes to stdout; json is the report
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// Where the report and other artifacts go [env: TRIBUNAL_OUT] [default in CI: tribunal-report]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A SARIF, Code Quality or SAST report whose findings on changed lines become candidates; may be repeated
    #[arg(long, value_name = "FILE")]
    ingest: Vec<PathBuf>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Sarif,
}

/// What a run has set up so far. It outlives a review that is cut off.
#[derive(Default)]
struct Progress {
    log: RunLog,
    run: Option<Run>,
    target: Option<Target>,
    telemetry: Option<Telemetry>,
}

pub async fn run(context: &Context, mut arguments: Arguments) -> Result<u8> {
    let out = path_from(arguments.out.take(), context, "TRIBUNAL_OUT")
        .or(context.env.in_ci().then(|| "tribunal-report".into()));
    let prepared = out
        .as_deref()
        .map(|out| report::prepare(out, context.env.in_ci()))
        .transpose();
    arguments.out = out.filter(|_| prepared.is_ok());

    let mut progress = Progress::default();
    let given_up = async {
        context.cancel.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    let result = tokio::select! {
        result = work(context, &mut arguments, prepared.err(), &mut progress) => result,
        () = given_up => Err(anyhow!("The run was cancelled.")),
    };
    let Progress {
        log,
        run,
        target,
        telemetry,
    } = progress;
    if let Err(error) = result {
        log.fail(&error);
    }

    let events = context.log.finish();
    let final_report = || log.final_report(&events, context.started.elapsed());
    let redactor = run
        .as_ref()
        .map(|run| run.redactor.clone())
        .unwrap_or_default();
    let save = |report: &Report| {
        let save = |out: &Path| report::save(out, report, &events, &redactor);
        arguments.out.as_deref().map_or(Ok(()), save)
    };
    let mark_unwritten = async |error: anyhow::Error| {
        if final_report().verdict() == Some(Verdict::BreakGlass) {
            log.record(StageResult::Warning(format!("{error:#}")));
            context.log.events().warn(format!("{error:#}"));
        } else {
            log.fail(&error);
            if let Some((run, target)) = run.as_ref().zip(target.as_ref()) {
                review::withdraw_own_approval(run, target).await;
            }
        }
        let report = final_report();
        // Whatever part of the artifacts can be written must agree with the exit code.
        save(&report).ok();
        report
    };
    let mut report = final_report();
    if let Err(error) = save(&report) {
        report = mark_unwritten(error).await;
    }
    print(&output(context, arguments.format, &report, &redactor));
    if let Err(error) = check_output() {
        report = mark_unwritten(error).await;
    }

    if let Some(error) = &report.error {
        context.log.error(&error.message);
    }
    if let Some(telemetry) = telemetry {
        telemetry.finish(&report, &events, &context.cancel).await;
    }
    Ok(report.exit_code())
}

async fn work(
    context: &Context,
    arguments: &mut Arguments,
    bad_out: Option<SetupError>,
    progress: &mut Progress,
) -> Result<()> {
    // An event that needs nothing is no review, and must end without touching the network.
    if let Some(reason) = arguments.target.event_skip_reason()? {
        progress.log.record(StageResult::Skipped(reason.to_owned()));
        return bad_out.map_or(Ok(()), |error| Err(error.into()));
    }
    let scratch = context.scratch();
    let run = progress.run.insert(Run {
        scratch: scratch.clone().map(Path::to_owned).unwrap_or_default(),
        out: arguments.out.clone(),
        log: progress.log.clone(),
        full: arguments.target.full,
        branch_config: arguments.target.branch_config,
        reports: arguments.ingest.clone(),
        ..context.run_without_files().await?
    });
    progress.telemetry = Some(start_telemetry(run, &arguments.target));
    let writing = match (arguments.post, arguments.dry_run) {
        (true, _) => Writing::Always,
        (_, true) => Writing::Never,
        _ => Writing::UnlessUrl,
    };
    let problem = bad_out.or(scratch.err());
    let target = match (arguments.target.resolve(run, writing), &problem) {
        (Ok(target), _) => progress.target.insert(target),
        (Err(_), Some(problem)) => return Err(problem.clone().into()),
        (Err(error), None) => return Err(error),
    };
    match problem {
        None => review::review(run, target).await,
        Some(problem) => review::abort(run, target, &problem.into()).await,
    }
    Ok(())
}

fn start_telemetry(run: &Run, target: &TargetArguments) -> Telemetry {
    let config = run.operator.clone().and_then(|layers| layers.config());
    let address = target.address(&run.env).ok().flatten();
    Telemetry::start(
        &run.env,
        &config.unwrap_or_default(),
        run.http.clone(),
        run.events.clone(),
        job_ids(&run.env),
        address.map(|address| (address.project_name(&run.env), address.iid)),
    )
}

fn output(context: &Context, format: Format, report: &Report, redactor: &Redactor) -> String {
    let colour = std::io::stdout().is_terminal() && context.env.get("NO_COLOR").is_none();
    let only_an_error =
        report.error.is_some() && report.findings.is_empty() && report.agents.is_empty();
    match format {
        Format::Text if only_an_error => String::new(),
        Format::Text => redactor
            .redact(&render::review_text(report, colour))
            .into_owned(),
        Format::Json => report::pretty(&view::report::report_json(report), redactor),
        Format::Sarif => report::pretty(&view::report::sarif(report), redactor),
    }
}
