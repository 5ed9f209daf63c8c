//! The settings of a run, where they come from, and the other files under `.tribunal/`. Callers do the I/O.

mod catalogue;
mod check;
mod effective;
mod endpoints;
mod environment;
mod keys;
mod layers;
mod memory;
mod misplaced;
mod models;
mod node;
mod origins;
mod reviewers;
mod routing;
mod schema;
mod secrets;
mod settings;
mod shape;
mod source;
mod standards;
mod store;
#[cfg(test)]
mod tests;

pub use check::{check_file, is_settings_file, is_standard_name};
pub use environment::Environment;
pub use layers::{Layers, Overrides};
pub use memory::{MEMORY_FILE, MEMORY_VERSION, parse_memory};
pub use misplaced::{is_tribunal_name, misplaced_files};
pub use models::*;
pub use origins::SettingSource;
pub use reviewers::{builtin_reviewers, parse_reviewer};
pub use schema::schema;
pub use secrets::secrets;
pub use settings::*;
pub use source::{FileError, SettingsFile};
pub use standards::parse_standard;
