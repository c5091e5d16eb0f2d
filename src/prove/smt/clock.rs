//! Time as a solver has it: what passes while it waits for a processor does not count.
//!
//! So a busy machine makes a proof slow, but not unknown. Where the system does not tell how long a
//! process has waited, this is the time on the wall.

use std::cell::Cell;
use std::time::{Duration, Instant};

thread_local! {
    /// How long the solvers that this thread asked have waited, in all.
    static WAITED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// It must be read on the thread that started it.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    start: Instant,
    waited_before: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { start: Instant::now(), waited_before: WAITED.get() }
    }

    pub fn elapsed(self) -> Duration {
        self.start.elapsed().saturating_sub(WAITED.get() - self.waited_before)
    }
}

/// Takes the waits of one process off this thread's stopwatches.
pub struct Waits {
    process: u32,
    counted: Duration,
}

impl Waits {
    pub fn from_now(process: u32) -> Self {
        Self { process, counted: total_wait(process).unwrap_or_default() }
    }

    pub fn count(&mut self) {
        let total = total_wait(self.process).unwrap_or_default().max(self.counted);
        WAITED.set(WAITED.get() + (total - std::mem::replace(&mut self.counted, total)));
    }
}

fn total_wait(process: u32) -> Option<Duration> {
    let figures = std::fs::read_to_string(format!("/proc/{process}/schedstat")).ok()?;
    Some(Duration::from_nanos(figures.split(' ').nth(1)?.parse().ok()?))
}
