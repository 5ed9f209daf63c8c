//! Turns values into text: comments, prompts, pages and reports. Pure.

pub mod page;
pub mod prompt;
pub mod render;
pub mod report;
