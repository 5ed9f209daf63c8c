//! Shows how far a long read has come: a bar on a terminal, and elsewhere a line now and then.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::domain::{Events, counted};
use crate::review::Run;

const BETWEEN_LINES: Duration = Duration::from_secs(10);
const ITEMS_BETWEEN_LINES: usize = 100;
const MOST_LINES_BY_COUNT: usize = 10;

pub struct Progress<'a> {
    bar: Option<ProgressBar>,
    events: &'a Events,
    done: usize,
    total: usize,
    last_line: Instant,
}

impl<'a> Progress<'a> {
    pub fn start(run: &'a Run, total: usize, noun: &str) -> Self {
        run.events
            .info(format!("Reading {}…", counted(total, noun)));
        // A job's log shows plain lines, even where it is a terminal.
        let bar = (std::io::stderr().is_terminal() && !run.env.in_ci()).then(|| {
            let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left");
            ProgressBar::new(total as u64)
                .with_style(style.expect("the template is a constant"))
                .with_finish(ProgressFinish::AndClear)
        });
        Self {
            bar,
            events: &run.events,
            done: 0,
            total,
            last_line: Instant::now(),
        }
    }

    pub fn advance(&mut self) {
        self.done += 1;
        let step = ITEMS_BETWEEN_LINES.max(self.total / MOST_LINES_BY_COUNT);
        if let Some(bar) = &self.bar {
            bar.inc(1);
        } else if self.done.is_multiple_of(step) || self.last_line.elapsed() >= BETWEEN_LINES {
            self.last_line = Instant::now();
            self.events
                .info(format!("Read {} of {}", self.done, self.total));
        }
    }
}
