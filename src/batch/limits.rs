//! The time and the memory that one file may take.

use std::fs;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::error::FailureKind;

/// Memory is looked at this often.
const TICK: Duration = Duration::from_millis(20);
/// A tick that takes longer than this was spent suspended, which is not the file's fault.
const LONGEST_TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceLimits {
    pub time: Option<Duration>,
    /// Resident bytes of a worker and its children.
    pub memory: Option<u64>,
}

pub(super) type Breach = (FailureKind, String);

impl ResourceLimits {
    pub fn are_set(self) -> bool {
        self.time.is_some() || self.memory.is_some()
    }

    pub(super) fn can_be_enforced(self) -> bool {
        self.memory.is_none() || status_bytes(std::process::id(), "VmHWM:").is_some()
    }

    /// Returns when `process` breaks a limit, or when `done` closes.
    pub(super) fn watch(self, process: u32, done: Receiver<()>) -> Option<Breach> {
        let mut left = self.time.unwrap_or(Duration::MAX);
        loop {
            let tick = Instant::now();
            let is_done = done.recv_timeout(left.min(TICK)) != Err(RecvTimeoutError::Timeout);
            left = left.saturating_sub(tick.elapsed().min(LONGEST_TICK));
            let breach = self.memory.and_then(|_| self.check_memory(memory_of(process)));
            if breach.is_some() || is_done {
                return breach;
            }
            if let Some(time) = self.time.filter(|_| left.is_zero()) {
                let seconds = time.as_secs_f64();
                return Some((
                    FailureKind::Timeout,
                    format!("it exceeded the timeout of {seconds} s"),
                ));
            }
        }
    }

    pub(super) fn check_memory(self, bytes: u64) -> Option<Breach> {
        let limit = self.memory.filter(|&limit| bytes > limit)? >> 20;
        Some((FailureKind::Memory, format!("it exceeded the memory limit of {limit} MiB")))
    }
}

/// The kernel keeps a process's own peak, so that none is missed between two ticks.
fn memory_of(process: u32) -> u64 {
    status_bytes(process, "VmHWM:").unwrap_or(0).max(resident_with_children(process))
}

fn resident_with_children(process: u32) -> u64 {
    let command = |process: u32| fs::read(format!("/proc/{process}/cmdline")).ok();
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let children = children.split_whitespace().filter_map(|child| child.parse().ok());
    // Until a child has started its own program, its memory is its parent's.
    let children = children.filter(|&child| command(child) != command(process));
    status_bytes(process, "VmRSS:").unwrap_or(0) + children.map(resident_with_children).sum::<u64>()
}

fn status_bytes(process: u32, key: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(key))?;
    Some(kibibytes.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
