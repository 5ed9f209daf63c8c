//! OpenCode, the agent runtime: finding it, configuring it, running it and reading its events.

mod build;
mod config;
mod event;
mod event_log;
mod install;
mod launcher;
mod lines;
mod locate;
mod process;
mod run;
mod serve;

pub use config::Profile;
pub use event::{EventKind, OpenCodeEvent};
pub use event_log::EventLog;
pub use launcher::Launcher;
pub use locate::{locate, version};
pub use run::RunChild;
pub use serve::{Server, ServerSession};

/// Much of what we rely on is undocumented, so check it again before changing this.
pub const PINNED_VERSION: &str = "1.19.5";
