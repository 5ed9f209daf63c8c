//! Network, file and process plumbing that several folders share.

pub mod atomic;
mod mutex;
pub mod net;
mod process_group;

pub use mutex::lock;
pub use process_group::ProcessGroup;
