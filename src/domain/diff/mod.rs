//! Diffs as values: reading git's patches, addressing their lines, and showing them. Pure.

mod parse;
mod position;
mod replay;
mod show;
mod split;
#[cfg(test)]
pub mod tests;
mod trace;
mod widen;

pub use parse::HunkParser;
pub use position::{address, carry, pair, touches};
pub use replay::replay;
pub use show::{numbered, numbered_len, patch_id, unified};
pub use split::split;
pub use trace::LineMap;
pub use widen::widen;
