//! Runs agents: OpenCode drives each one, its tools read git objects, and its model requests pass through the gateway.

pub mod gateway;
pub mod opencode;
pub mod runner;
pub mod tools;
