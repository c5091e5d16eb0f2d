//! Living within a limit on the address space, as cluster schedulers set with `ulimit -v`.
//!
//! Such a limit counts what is reserved and never touched: stacks, and the allocator's arenas.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};

use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::process::{Resource, getrlimit};

const MIB: u64 = 1 << 20;
/// Deeply nested types and constants recurse, in LLVM as here.
const FULL_STACK: u64 = 256 * MIB;
/// What LLVM's own tools usually have.
const LEAST_STACK: u64 = 8 * MIB;
/// About what libLLVM and its libraries take.
const LIBRARIES: u64 = 256 * MIB;
/// The stacks get one part in this many of what is left.
const STACK_PARTS: u64 = 6;

/// How a helper process ends when it has run into the limit.
pub const EXHAUSTED_STATUS: u8 = 12;

#[derive(Clone, Copy, Debug)]
pub struct AddressLimit {
    bytes: u64,
    flag: char,
}

impl AddressLimit {
    pub fn current() -> Option<Self> {
        let of = |(resource, flag)| Some(Self { bytes: getrlimit(resource).current?, flag });
        let limits = [(Resource::As, 'v'), (Resource::Data, 'd')].into_iter().filter_map(of);
        limits.min_by_key(|limit| limit.bytes)
    }

    /// The limit, if a helper process has ended because of it.
    pub fn that_ended(helper: ExitStatus) -> Option<Self> {
        Self::current().filter(|_| helper.code() == Some(EXHAUSTED_STATUS.into()))
    }

    fn for_stacks(self) -> u64 {
        (self.bytes.saturating_sub(LIBRARIES) / STACK_PARTS).max(LEAST_STACK) / MIB * MIB
    }

    pub fn is_below(self, mebibytes: u32) -> bool {
        self.bytes < u64::from(mebibytes) * MIB
    }

    /// The cause of a failure to get memory.
    pub fn exhausted(self) -> String {
        format!("it ran out of memory under {self}")
    }

    /// What to say of a crash, which may have been an overflow of the stack.
    pub fn short_stack(self) -> Option<String> {
        let stack = Some(self.for_stacks()).filter(|&stack| stack < FULL_STACK)? / MIB;
        Some(format!("{self} leaves {stack} MiB of stack, which deeply nested input may overflow"))
    }

    /// Starts this process again with small arenas, which mimalloc reads from the environment before
    /// `main`. Returns if that is done already, or cannot be.
    pub fn restart_with_small_arenas(self) {
        const MIMALLOC: &str = "MIMALLOC_ARENA_RESERVE";
        let (None, Ok(program)) = (std::env::var_os(MIMALLOC), std::env::current_exe()) else {
            return;
        };
        let mut words = std::env::args_os();
        let mut command = Command::new(program);
        command.arg0(words.next().unwrap_or_default()).args(words);
        // It would reserve 1 GiB at once.
        let gibibytes = self.bytes >> 30;
        let _ = command.env(MIMALLOC, format!("{}MiB", 32 * gibibytes.min(32))).exec();
    }
}

impl std::fmt::Display for AddressLimit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "the limit of {} MiB (ulimit -{})", self.bytes / MIB, self.flag)
    }
}

/// Threads go before their stacks shrink, so that what can be read does not depend on their number.
pub fn affordable_threads(wanted: usize) -> usize {
    let most = AddressLimit::current().map_or(u64::MAX, |limit| limit.for_stacks() / FULL_STACK);
    (wanted as u64).min(most.max(1)) as usize
}

/// Each worker process has the limit to itself, but its parent needs a few small threads for it.
pub fn affordable_workers(wanted: usize) -> usize {
    let most = AddressLimit::current().map_or(u64::MAX, |limit| limit.bytes / (32 * MIB));
    (wanted as u64).min(most.max(1)) as usize
}

pub fn thread_pool(wanted: usize) -> Result<ThreadPool, String> {
    let stack =
        AddressLimit::current().map_or(FULL_STACK, |limit| limit.for_stacks().min(FULL_STACK));
    let threads = ThreadPoolBuilder::new().num_threads(affordable_threads(wanted));
    threads.stack_size(stack as usize).build().map_err(|cause| match AddressLimit::current() {
        Some(limit) => format!("cannot start a thread under {limit}: {cause}"),
        None => format!("cannot start a thread: {cause}"),
    })
}
