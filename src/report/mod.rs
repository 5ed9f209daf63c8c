//! Writes a run out: its log, its artifacts and its telemetry.

mod artifacts;
mod log;
mod telemetry;

pub use artifacts::{claim, prepare, pretty, save, save_context, write};
pub use log::Log;
pub use telemetry::Telemetry;
