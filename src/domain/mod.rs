//! The words that every other module shares. Nothing here does I/O or knows a forge's shapes.

mod agent;
mod change;
mod checks;
pub mod diff;
mod digest;
mod error;
mod event;
mod finding;
mod globs;
mod memory;
mod merge_request;
pub mod names;
mod path;
mod report;
mod reviewer;
mod rule;
pub mod source;
mod state;
mod text;

pub use agent::*;
pub use change::*;
pub use checks::*;
pub use digest::digest;
pub use error::SetupError;
pub use event::*;
pub use finding::*;
pub use globs::Globs;
pub use memory::*;
pub use merge_request::*;
pub use path::*;
pub use report::*;
pub use reviewer::*;
pub use rule::*;
pub use state::*;
pub use text::*;
