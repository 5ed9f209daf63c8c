//! A run's report in the formats that other tools and browsers read.

mod findings;
mod html;
mod json;
mod metrics;

pub use findings::{code_quality, sarif};
pub use html::html;
pub use json::{plan_json, report_json};
pub use metrics::metrics;
