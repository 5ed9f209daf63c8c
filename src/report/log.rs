//! Shows a run on stderr as it happens: live progress in a terminal, plain lines in collapsible sections in CI.

use std::collections::HashMap;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Environment;
use crate::domain::{Events, RecordedEvent, RunEvent, counted};
use crate::io::lock;
use crate::sanitize::{Redactor, one_line, terminal};
use crate::view::render;

#[derive(Default)]
struct Display {
    redactor: Redactor,
    /// Set in a terminal.
    progress: Option<MultiProgress>,
    spinners: HashMap<String, ProgressBar>,
    in_ci: bool,
    sections: usize,
    section_open: bool,
    history: Vec<RecordedEvent>,
}

#[derive(Clone)]
pub struct Log(Arc<Mutex<Display>>);

impl Log {
    pub fn start(env: &Environment, verbose: bool) -> Self {
        let ours = Targets::new()
            .with_target("tribunal", if verbose { Level::DEBUG } else { Level::INFO });
        let lines = tracing_subscriber::fmt::layer()
            .without_time()
            .with_target(false)
            .with_level(false);
        tracing_subscriber::registry()
            .with(lines.with_writer(std::io::stderr).with_filter(ours))
            .try_init()
            .ok();
        let live = std::io::stderr().is_terminal() && !env.in_ci();
        let display = Display {
            progress: live.then(MultiProgress::new),
            in_ci: env.in_ci(),
            ..Display::default()
        };
        Self(Arc::new(Mutex::new(display)))
    }

    fn display(&self) -> MutexGuard<'_, Display> {
        lock(&self.0)
    }

    pub fn conceal(&self, redactor: &Redactor) {
        self.display().redactor = redactor.clone();
    }

    pub fn events(&self) -> Events {
        let log = self.clone();
        Events::new(move |event| {
            let mut display = log.display();
            display.show(&event);
            let at = SystemTime::now();
            display.history.push(RecordedEvent { at, event });
        })
    }

    /// Ends the display, and hands over all that has happened.
    pub fn finish(&self) -> Vec<RecordedEvent> {
        let mut display = self.display();
        display.end_section();
        display
            .spinners
            .drain()
            .for_each(|(_, spinner)| spinner.finish_and_clear());
        std::mem::take(&mut display.history)
    }

    pub fn error(&self, message: &str) {
        let message = terminal(&self.display().redactor.redact(message));
        tracing::error!("error: {message}");
    }
}

impl Display {
    fn line(&self, level: Level, text: &str) {
        let text = one_line(&self.redactor.redact(text));
        let print = || match level {
            Level::DEBUG => tracing::debug!("{text}"),
            Level::WARN => tracing::warn!("warning: {text}"),
            _ => tracing::info!("{text}"),
        };
        match &self.progress {
            Some(progress) => progress.suspend(print),
            None => print(),
        }
    }

    fn section_mark(&self, edge: &str, rest: &str) {
        let now = chrono::Utc::now().timestamp();
        let _ = write!(
            std::io::stderr(),
            "\x1b[0Ksection_{edge}:{now}:tribunal_{}{rest}",
            self.sections
        );
    }

    fn end_section(&mut self) {
        if std::mem::take(&mut self.section_open) {
            self.section_mark("end", "\r\x1b[0K\n");
        }
    }

    /// In a terminal it replaces the agent's progress message; elsewhere it is a line of the log.
    fn activity(&self, level: Level, agent: &str, text: &str) {
        match self.spinners.get(agent) {
            Some(spinner) if !tracing::enabled!(Level::DEBUG) => {
                spinner.set_message(one_line(&self.redactor.redact(text)))
            }
            _ => self.line(level, &format!("{agent}: {text}")),
        }
    }

    fn show(&mut self, event: &RunEvent) {
        match event {
            RunEvent::Step(title) if self.in_ci => {
                self.end_section();
                (self.sections, self.section_open) = (self.sections + 1, true);
                self.section_mark("start", &format!("\r\x1b[0K{title}\n"));
            }
            RunEvent::Step(title) => self.line(Level::INFO, &format!("{title}…")),
            RunEvent::Info(text) => self.line(Level::INFO, text),
            RunEvent::Warning(text) => self.line(Level::WARN, text),
            RunEvent::AgentStarted { agent, model } => {
                if let Some(progress) = &self.progress {
                    let style = ProgressStyle::with_template(
                        "{spinner} {prefix:<16} {elapsed:>4} {wide_msg}",
                    );
                    let spinner = ProgressBar::new_spinner()
                        .with_style(style.expect("the template is a constant"));
                    let spinner = progress.add(spinner.with_prefix(agent.clone()));
                    spinner.enable_steady_tick(Duration::from_millis(120));
                    self.spinners.insert(agent.clone(), spinner);
                }
                self.activity(Level::INFO, agent, &format!("started on {model}"));
            }
            RunEvent::Thinking { agent, silent } => {
                self.activity(
                    Level::INFO,
                    agent,
                    &format!(
                        "Model is thinking… ({}s since last output)",
                        silent.as_secs()
                    ),
                );
            }
            RunEvent::FailedBack {
                agent,
                from,
                to,
                reason,
            } => {
                self.line(
                    Level::WARN,
                    &format!("{agent}: failing back from {from} to {to}: {reason}"),
                );
            }
            RunEvent::ModelCall(call) => match call.error {
                Some(error) => self.activity(
                    Level::INFO,
                    &call.agent,
                    &format!("{}: {error}", call.model),
                ),
                None => self.activity(
                    Level::DEBUG,
                    &call.agent,
                    &format!("{} answered", call.model),
                ),
            },
            RunEvent::ToolCall(call) => self.activity(
                Level::DEBUG,
                &call.agent,
                &format!("{} {}", call.tool, call.arguments),
            ),
            RunEvent::AgentFinished(agent) => {
                self.spinners
                    .remove(&agent.label)
                    .inspect(|spinner| spinner.finish_and_clear());
                let (turns, cost) = (
                    counted(agent.turns as usize, "turn"),
                    render::dollars(agent.spend.cost_usd()),
                );
                let receipt = format!("{turns}, {cost}, {}", render::seconds(agent.duration));
                match &agent.failure {
                    None => self.line(Level::INFO, &format!("{}: done ({receipt})", agent.label)),
                    Some(failure) => self.line(
                        Level::WARN,
                        &format!("{}: failed ({receipt}): {}", agent.label, failure.reason),
                    ),
                }
            }
        }
    }
}
