//! What the reviews of a project or group cost and found, from our markers alone. Pure.

mod figures;
mod spreadsheet;
mod tally;
#[cfg(test)]
mod tests;
mod view;

pub use spreadsheet::csv;
pub use tally::Tally;
pub use view::{html, text};
