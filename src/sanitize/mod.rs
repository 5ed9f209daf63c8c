//! Makes untrusted text safe for comments, logs and prompts. Pure, and independent of the rest of
//! the crate.

mod blocks;
mod break_glass;
mod code;
mod inert;
mod links;
mod markdown;
mod mention;
mod plain;
mod prompt;
mod redact;
mod secrets;
mod spans;
#[cfg(test)]
mod tests;
mod unquoted;

pub use break_glass::{BreakGlassWords, break_glass_words};
pub use markdown::{Sanitizer, seal};
pub use mention::{Mention, mention_of};
pub use plain::{clip, one_line, terminal};
pub use prompt::{fence, prompt_attribute, prompt_prose};
pub use redact::Redactor;
pub use secrets::secrets_in;

/// Compiles a pattern that is written in this module's source.
fn pattern(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the pattern is a constant that the tests compile")
}
