//! A child process that takes its own children with it when it is ended.

use std::io;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// A child in a process group of its own. Dropping it kills the whole group.
pub struct ProcessGroup {
    pub leader: Child,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let leader = command.process_group(0).spawn()?;
        Ok(Self { leader })
    }

    /// Our children keep nothing worth saving, so there is no polite signal first.
    pub fn kill(&self) {
        // A child that was waited for has no id, so a stranger who inherits it is never signalled.
        let id = self.leader.id().map(u32::cast_signed);
        if let Some(group) = id.and_then(Pid::from_raw) {
            // It fails only if the group has already gone.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}
