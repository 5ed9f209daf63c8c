//! The settings of a run, where they come from, and the other files under `.tribunal/`. Callers do the I/O.

mod check;
mod discovery;
mod effective;
mod endpoints;
mod environment;
mod families;
mod file;
mod formats;
mod known_models;
mod layers;
mod memory;
mod misplaced;
mod models;
mod node;
mod origins;
mod place;
mod projects;
mod providers;
mod reviewers;
mod routing;
mod secrets;
mod settings;
mod sign_in;
mod source;
mod standards;
mod store;
#[cfg(test)]
mod tests;
mod validate;

pub use check::{check_file, is_settings_file, is_standard_name, reviewer_name};
pub use discovery::{Company, CompanySettings, Discovery, LOGIN_VARIABLE};
pub use environment::Environment;
pub use file::{ServiceSettings, schema};
pub use layers::{Layers, Overrides};
pub use memory::{MEMORY_FILE, MEMORY_VERSION, parse_memory};
pub use misplaced::{is_tribunal_name, misplaced_files};
pub use models::*;
pub use origins::SettingSource;
pub use projects::matches_project;
pub use reviewers::{builtin_reviewers, parse_reviewer, unread_front_matter};
pub use secrets::secrets;
pub use settings::*;
pub use sign_in::{
    AwsKeys, GOOGLE_SCOPE, JWT_BEARER_GRANT, Proof, SignIn, TokenCommand, TokenRequest, TokenSource,
};
pub use source::{FileError, MAX_SETTINGS_BYTES, SettingsFile};
pub use standards::{MAX_RULES, parse_standard};
