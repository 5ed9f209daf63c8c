//! Network and file plumbing that several folders share.

pub mod atomic;
mod mutex;
pub mod net;

pub use mutex::lock;
