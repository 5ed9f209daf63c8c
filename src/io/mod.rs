//! Network and file plumbing that several folders share.

pub mod atomic;
pub mod net;
