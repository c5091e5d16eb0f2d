//! How far a batch has come: a bar on a terminal, and now and then a line in a log.

use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

const LOG_INTERVAL: Duration = Duration::from_secs(30);
const REDRAW_INTERVAL: Duration = Duration::from_millis(250);

/// There is one standard error, so there is one bar.
static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// Prints to standard error, clear of the bar. A log that has gone does not end the run.
pub fn say(text: &str) {
    if !text.is_empty() {
        let _ = BAR.suspend(|| std::io::stderr().write_all(text.as_bytes()));
    }
}

pub fn clear() {
    BAR.finish_and_clear();
}

/// The largest files go first, so the time left is judged by weight, not by the number of files.
pub struct Progress {
    started: Instant,
    /// When the next line is due, if this is a log.
    next_line: Option<Duration>,
    files: usize,
    finished: usize,
    weight_left: u64,
    /// The files that this run worked on, and their weight.
    worked: (usize, u64),
}

impl Progress {
    pub fn start(files: usize, weight: u64, quiet: bool) -> Self {
        let is_terminal = std::io::stderr().is_terminal();
        let progress = Self {
            started: Instant::now(),
            next_line: (!quiet && !is_terminal).then_some(LOG_INTERVAL),
            files,
            finished: 0,
            weight_left: weight,
            worked: (0, 0),
        };
        if let Ok(style) = ProgressStyle::with_template("{elapsed_precise} {wide_bar} {msg}")
            && is_terminal
            && !quiet
        {
            BAR.set_style(style);
            BAR.set_length(weight);
            BAR.set_message(progress.describe(Duration::ZERO));
            BAR.set_draw_target(ProgressDrawTarget::stderr());
            BAR.enable_steady_tick(REDRAW_INTERVAL);
        }
        progress
    }

    pub fn advance(&mut self, weight: u64, was_done: bool) {
        self.finished += 1;
        self.weight_left -= weight;
        if !was_done {
            self.worked = (self.worked.0 + 1, self.worked.1 + weight);
        }
        let elapsed = self.started.elapsed();
        if !BAR.is_hidden() {
            BAR.set_message(self.describe(elapsed));
            BAR.inc(weight);
        } else if self.next_line.is_some_and(|due| due <= elapsed) {
            say(&format!("eggopt: {}\n", self.describe(elapsed)));
            self.next_line = Some(elapsed + LOG_INTERVAL);
        }
    }

    fn describe(&self, elapsed: Duration) -> String {
        let count = format!("{}/{} files", self.finished, self.files);
        let ((files, weight), seconds) = (self.worked, elapsed.as_secs_f64());
        match Duration::try_from_secs_f64(seconds * self.weight_left as f64 / weight as f64) {
            Ok(left) => {
                let rate = files as f64 / seconds;
                let decimals = if rate < 0.1 { 3 } else { 1 };
                format!("{count}, {rate:.decimals$}/s, {} left", HumanDuration(left))
            }
            Err(_) => count,
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_goes_by_the_weight_that_this_run_has_done() {
        let mut progress = Progress::start(10, 1000, true);
        progress.advance(600, true);
        assert_eq!(progress.describe(Duration::from_secs(1)), "1/10 files");
        progress.advance(100, false);
        assert_eq!(
            progress.describe(Duration::from_secs(10)),
            "2/10 files, 0.1/s, 30 seconds left"
        );
        assert_eq!(
            progress.describe(Duration::from_secs(40)),
            "2/10 files, 0.025/s, 2 minutes left"
        );
    }
}
