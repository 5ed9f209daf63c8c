//! Measures reviews against labelled changes. `docs/evaluation.md` gives the method.
//!
//! A source yields cases, `schedule` has each configuration review them and keeps a journal, and
//! everything from `matching` on is pure.

mod aacr;
mod case;
mod corpus;
mod eval_config;
mod history;
mod journal;
mod judge;
mod listing;
mod matching;
mod replay;
mod results;
mod review;
mod schedule;
mod score;
mod spoiled;
mod statistics;
mod view;

pub use aacr::aacr_bench;
pub use case::Suite;
pub use corpus::{built_in, in_directory};
pub use eval_config::EvalConfig;
pub use history::history;
pub use journal::Journal;
pub use judge::Judge;
pub use replay::replay;
pub use results::{Gates, Results};
pub use schedule::Evaluation;
pub use view::{html, text};
