//! Watches a job's processes through `/proc`. On a system without it, nothing is seen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

#[derive(Default)]
pub struct Watch {
    /// Each descendant seen, with its start time, which tells it from a later user of its id.
    descendants: BTreeMap<u32, String>,
    pub commands: BTreeSet<String>,
    pub opencode_environments: BTreeSet<String>,
    pub own_peak_kb: u64,
    pub tree_peak_kb: u64,
}

impl Watch {
    pub fn sample(&mut self, root: u32) {
        let mut total = kilobytes(root, "VmRSS:");
        for pid in descendants(root) {
            // The command is read first: between fork and exec, both are still the parent's.
            let (Some(started), command) = (start_time(pid), read(pid, "cmdline")) else {
                continue;
            };
            if is_opencode(&command) {
                self.opencode_environments.insert(read(pid, "environ"));
            }
            self.descendants.insert(pid, started);
            self.commands.insert(command);
            total += kilobytes(pid, "VmRSS:");
        }
        self.own_peak_kb = self.own_peak_kb.max(kilobytes(root, "VmHWM:"));
        self.tree_peak_kb = self.tree_peak_kb.max(total);
    }

    /// Kills the job's processes that outlive `grace`, and names them. One that no sample caught
    /// is known by an environment that points into the job's own folder.
    pub fn end_survivors(&self, folder: &Path, grace: Duration) -> Vec<String> {
        let (deadline, mark) = (Instant::now() + grace, format!("={}/", folder.display()));
        loop {
            let survivors = numbers_in("/proc").into_iter().filter(|pid| {
                start_time(*pid).is_some_and(|started| {
                    self.descendants.get(pid) == Some(&started)
                        || read(*pid, "environ").contains(&mark)
                })
            });
            let survivors: Vec<_> = survivors.collect();
            if survivors.is_empty() || Instant::now() >= deadline {
                let names = survivors.iter().map(|pid| read(*pid, "cmdline")).collect();
                survivors
                    .into_iter()
                    .for_each(|pid| signal(pid, Signal::KILL));
                return names;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

pub fn signal(pid: u32, signal: Signal) {
    // The process may have ended by itself in the meantime.
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).ok();
}

/// The OpenCode processes below `root` that run this subcommand.
pub fn opencode_below(root: u32, subcommand: &str) -> Vec<u32> {
    let wanted = |pid: &u32| {
        let command = read(*pid, "cmdline");
        is_opencode(&command) && command.split(' ').any(|word| word == subcommand)
    };
    descendants(root).into_iter().filter(wanted).collect()
}

/// The binary, or a script that stands for it.
fn is_opencode(command: &str) -> bool {
    let program = command.split(' ').find(|word| *word != "/bin/bash");
    program
        .unwrap_or_default()
        .rsplit('/')
        .next()
        .is_some_and(|name| name.contains("opencode"))
}

fn descendants(root: u32) -> Vec<u32> {
    let mut found = Vec::new();
    for thread in numbers_in(&format!("/proc/{root}/task")) {
        for child in read(root, &format!("task/{thread}/children")).split_whitespace() {
            let child = child.parse().unwrap();
            found.push(child);
            found.extend(descendants(child));
        }
    }
    found
}

fn numbers_in(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

fn read(pid: u32, file: &str) -> String {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    // `replace` goes byte by byte, which is slow without optimisation, and this runs very often.
    Vec::from_iter(String::from_utf8_lossy(&bytes).split('\0')).join(" ")
}

/// `None` for a process that has ended, even if nobody has collected it yet.
fn start_time(pid: u32) -> Option<String> {
    let stat = read(pid, "stat");
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(18).map(str::to_owned)
}

fn kilobytes(pid: u32, field: &str) -> u64 {
    let status = read(pid, "status");
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok())
        .unwrap_or(0)
}
