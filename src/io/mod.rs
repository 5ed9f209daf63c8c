//! Network, file and process plumbing that several folders share.

pub mod atomic;
pub mod cache;
pub mod checksum;
mod mutex;
pub mod net;
mod process_group;
mod tls;

pub use mutex::lock;
pub use process_group::ProcessGroup;
