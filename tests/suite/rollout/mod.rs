//! What an operator does: set up, diagnose, and run from one trusted project inside a company's network.

mod central;
mod doctor;
mod group;
mod init;
mod listener;
mod manual;
mod network;
mod setup;

use crate::rig::run::Run;

#[track_caller]
fn says(run: &Run, phrases: &[&str]) {
    let all = format!("{}{}", run.stdout, run.stderr);
    for phrase in phrases {
        assert!(all.contains(phrase), "no {phrase:?} in:\n{all}");
    }
}
