//! An agent's own time: from its first request, without the waits that are not its doing.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

#[derive(Default)]
pub struct Clock(watch::Sender<ClockState>);

#[derive(Default, Clone, Copy)]
struct ClockState {
    started: bool,
    pauses: u32,
    counted: Duration,
    running_since: Option<Instant>,
}

/// The clock stands still while any of these lives.
pub struct PauseGuard(watch::Sender<ClockState>);

impl ClockState {
    fn used(&self) -> Duration {
        self.counted
            + self
                .running_since
                .map_or(Duration::ZERO, |since| since.elapsed())
    }
}

fn adjust(clock: &watch::Sender<ClockState>, change: impl FnOnce(&mut ClockState)) {
    clock.send_modify(|state| {
        state.counted = state.used();
        change(state);
        state.running_since = (state.started && state.pauses == 0).then(Instant::now);
    });
}

impl Clock {
    pub fn start(&self) {
        adjust(&self.0, |state| state.started = true);
    }

    /// Back to zero, until the next `start`.
    pub fn reset(&self) {
        adjust(&self.0, |state| {
            (state.started, state.counted) = (false, Duration::ZERO)
        });
    }

    pub fn pause(&self) -> PauseGuard {
        adjust(&self.0, |state| state.pauses += 1);
        PauseGuard(self.0.clone())
    }

    /// Gives back time that turned out not to be the agent's doing.
    pub fn refund(&self, time: Duration) {
        adjust(&self.0, |state| {
            state.counted = state.counted.saturating_sub(time)
        });
    }

    pub fn used(&self) -> Duration {
        self.0.borrow().used()
    }

    pub async fn reaches(&self, limit: Duration) {
        let mut changes = self.0.subscribe();
        loop {
            let state = *changes.borrow_and_update();
            let left = limit.saturating_sub(state.used());
            if left.is_zero() {
                return;
            }
            tokio::select! {
                () = sleep(left), if state.running_since.is_some() => {}
                _ = changes.changed() => {}
            }
        }
    }
}

impl Drop for PauseGuard {
    fn drop(&mut self) {
        adjust(&self.0, |state| state.pauses -= 1);
    }
}
