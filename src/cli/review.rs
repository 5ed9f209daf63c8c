//! `tribunal review`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};

use super::context::{Context, print};
use super::path_from;
use super::target::{TargetArguments, Writing};
use crate::domain::{RecordedEvent, Report, RunEvent};
use crate::report;
use crate::report::Telemetry;
use crate::review::{self, Run, Target};
use crate::sanitize::Redactor;
use crate::view::render;

/// After a signal, the time in which what has been done may still be posted.
const LAST_WORDS: Duration = Duration::from_millis(2500);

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

pub async fn run(context: &Context, arguments: Arguments) -> Result<u8> {
    let Arguments {
        mut target,
        post,
        dry_run,
        format,
        out,
        ingest,
    } = arguments;
    let out = path_from(out, context, "TRIBUNAL_OUT")
        .or(context.env.in_ci().then(|| "tribunal-report".into()));
    out.as_deref().map(report::prepare).transpose()?;
    let writing = match (post, dry_run) {
        (true, _) => Writing::Always,
        (_, true) => Writing::Never,
        _ => Writing::AsUsual,
    };

    let mut report = Report::default();
    let mut redactor = Redactor::default();
    let mut telemetry = None;
    let work = async {
        // An event that needs nothing is no review, and must end without touching the network.
        if let Some(reason) = target.idle_event()? {
            report.skipped = Some(reason.to_owned());
            return Ok(());
        }
        let run = Run {
            out: out.clone(),
            full: target.full,
            reports: ingest,
            ..context.run().await?
        };
        redactor = run.redactor.clone();
        let resolved = target.resolve(context, &run, writing).await;
        telemetry = Some(start_telemetry(&run, resolved.iter().flatten().next()));
        match resolved? {
            Ok(target) => review::review(&run, target, &mut report).await?,
            Err(reason) => report.skipped = Some(reason.to_owned()),
        }
        anyhow::Ok(())
    };
    let given_up = async {
        context.cancel.cancelled().await;
        tokio::time::sleep(LAST_WORDS).await;
    };
    let result = tokio::select! {
        result = work => result,
        () = given_up => Err(anyhow!("The run was cancelled.")),
    };
    if let Err(error) = result {
        report.fail(&error);
    }
    report.duration = context.started.elapsed();
    let history = context.log.finish();
    account_for_unfinished(&mut report, &history);
    mark_unread(&mut report);

    if let Some(error) = &report.error {
        context.log.error(&error.message);
    }
    let colour = std::io::stdout().is_terminal() && context.env.get("NO_COLOR").is_none();
    print(&match format {
        Format::Text
            if report.error.is_some() && report.findings.is_empty() && report.agents.is_empty() =>
        {
            String::new()
        }
        Format::Text => redactor
            .redact(&render::review_text(&report, colour))
            .into_owned(),
        Format::Json => report::pretty(&crate::view::report::report_json(&report), &redactor),
        Format::Sarif => report::pretty(&crate::view::report::sarif(&report), &redactor),
    });
    if let Some(Err(error)) = out.map(|out| report::save(&out, &report, &history, &redactor)) {
        context.log.error(&format!("{error:#}"));
        report.fail(&error);
    }
    if let Some(telemetry) = telemetry {
        telemetry.finish(&report, &history, &context.cancel).await;
    }
    Ok(report.exit_code())
}

fn start_telemetry(run: &Run, target: Option<&Target>) -> Telemetry {
    let config = run.operator.clone().and_then(|layers| layers.config());
    let merge_request = match target {
        Some(Target::MergeRequest(request)) => Some((request.project.to_string(), request.iid)),
        _ => None,
    };
    let (http, events) = (run.http.clone(), run.events.clone());
    Telemetry::start(
        &run.env,
        &config.unwrap_or_default(),
        http,
        events,
        merge_request,
    )
}

/// A file that passed the filter is not reviewed until somebody has read it.
fn mark_unread(report: &mut Report) {
    if !report.follows_a_review && report.agents.iter().all(|agent| agent.failure.is_some()) {
        for file in &mut report.files {
            file.left_out
                .get_or_insert_with(|| "not read by any reviewer".to_owned());
        }
    }
}

/// A run that was cut off in mid-review has still spent money, and its events know how much.
fn account_for_unfinished(report: &mut Report, history: &[RecordedEvent]) {
    if report.agents.is_empty() {
        for RecordedEvent { event, .. } in history {
            match event {
                RunEvent::ModelCall(call) => report.spend += call.spend,
                RunEvent::AgentFinished(agent) => report.agents.push(agent.clone()),
                _ => {}
            }
        }
    }
}
