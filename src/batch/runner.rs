//! Shares the files of a batch out among workers.

use std::io;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::sync_channel;

use super::error::{JobError, cannot};
use super::plan::Batch;
use super::protocol::Request;
use super::state::{self, Entry};
use super::{FileReport, Job, Worker, WorkerConfig};

/// What any file costs, in bytes of input.
const FILE_WEIGHT: u64 = 1024;
/// Size is a rough guide to time, so a file gets this many times its share of the threads.
const THREAD_MARGIN: u64 = 4;
/// After so many files have found the disk full, the rest are not tried.
const MAX_FULL_DISKS: usize = 16;

pub struct Finished {
    /// Its place in the batch.
    pub index: usize,
    pub weight: u64,
    pub report: FileReport,
    /// An earlier run had done it.
    pub was_done: bool,
}

pub struct Runner<'a> {
    batch: &'a Batch,
    config: &'a WorkerConfig,
    threads: usize,
    /// Each file's weight and index. The largest come first, so that none is left for the end.
    queue: Vec<(u64, usize)>,
    pub resume: bool,
    pub diff: bool,
}

impl<'a> Runner<'a> {
    pub fn new(batch: &'a Batch, config: &'a WorkerConfig, threads: usize) -> Self {
        let size = |index| batch.input(index).metadata().map_or(0, |metadata| metadata.len());
        let mut queue: Vec<_> =
            (0..batch.len()).map(|index| (size(index) + FILE_WEIGHT, index)).collect();
        queue.sort_unstable_by_key(|&(weight, index)| (std::cmp::Reverse(weight), index));
        Self { batch, config, threads, queue, resume: false, diff: false }
    }

    pub fn weight(&self) -> u64 {
        self.queue.iter().map(|entry| entry.0).sum()
    }

    /// Fails if no file could be done.
    pub fn start(&self) -> Result<Vec<Worker<'a>>, JobError> {
        let workers =
            (0..self.threads.min(self.queue.len()).max(1)).map(|_| Worker::start(self.config));
        let mut workers = workers.collect::<Result<Vec<_>, _>>()?;
        // Bad options end the run before it writes anything.
        workers[0].fingerprint(&[])?;
        state::prepare(&self.batch.folder).map(|()| workers)
    }

    /// Hands each file to `finish` as it ends. Returns whether every file had its turn.
    pub fn run<E: From<JobError>>(
        &self,
        workers: Vec<Worker>,
        mut finish: impl FnMut(Finished) -> Result<(), E>,
    ) -> Result<bool, E> {
        let (next, full_disks) = (&AtomicUsize::new(0), &AtomicUsize::new(0));
        let unfinished = &AtomicU64::new(self.weight());
        std::thread::scope(|scope| {
            let (sender, results) = sync_channel(workers.len());
            for mut worker in workers {
                let sender = sender.clone();
                scope.spawn(move || {
                    while full_disks.load(Relaxed) < MAX_FULL_DISKS
                        && let Some(&(weight, index)) = self.queue.get(next.fetch_add(1, Relaxed))
                    {
                        let job = Job { diff: self.diff, ..self.batch.job(index) };
                        let threads = threads_for(weight, unfinished.load(Relaxed), self.threads);
                        let finished = match self.work(&mut worker, index, &job, threads) {
                            Err(error @ JobError::Setup(_)) => Err(error),
                            Err(error) => {
                                full_disks.fetch_add(error.is_full_disk().into(), Relaxed);
                                Ok(Finished {
                                    index,
                                    weight,
                                    report: job.failure(&error),
                                    was_done: false,
                                })
                            }
                            Ok((report, was_done)) => {
                                Ok(Finished { index, weight, report, was_done })
                            }
                        };
                        unfinished.fetch_sub(weight, Relaxed);
                        if sender.send(finished).is_err() {
                            break;
                        }
                    }
                });
            }
            drop(sender);
            results.into_iter().try_for_each(|finished| finish(finished?))
        })?;
        Ok(unfinished.load(Relaxed) == 0)
    }

    /// The file's report, and whether it was done already.
    fn work(
        &self,
        worker: &mut Worker,
        index: usize,
        job: &Job,
        threads: usize,
    ) -> Result<(FileReport, bool), JobError> {
        job.output.sweep();
        let path = self.batch.input(index);
        let metadata = path.metadata().map_err(cannot("read", &path))?;
        // No limit covers the reading, which a pipe or a device might never let end.
        if !metadata.is_file() {
            return Err(cannot("read", &path)(io::Error::other("it is not a regular file")));
        }
        if let Some((cause, message)) = self.config.limits.check_memory(metadata.len()) {
            return Err(JobError::Fault { file: job.name(), cause, message });
        }
        let input = job.read()?;
        let task = job.task(&input);
        let (name, fingerprint) = (self.batch.output_name(index), worker.fingerprint(&input)?);
        let entry = Entry::new(&self.batch.folder, &name, &fingerprint, &task, &input);
        if let Some(account) = self.resume.then(|| entry.recall(job)).flatten() {
            return Ok((job.report(account), true));
        }
        job.output.check()?;
        let (account, output) = worker.ask(&Request { task, threads }, &input)?;
        entry.record(account.clone(), &output)?;
        job.output.write(&output)?;
        Ok((job.report(account), false))
    }
}

/// A file that is much of what is left spreads its functions over several threads.
fn threads_for(weight: u64, unfinished: u64, threads: usize) -> usize {
    let share = weight.saturating_mul(THREAD_MARGIN * threads as u64).div_ceil(unfinished.max(1));
    (share as usize).clamp(1, threads)
}

#[cfg(test)]
mod tests {
    use super::threads_for;

    #[test]
    fn only_a_large_share_of_the_work_gets_more_threads() {
        assert_eq!(threads_for(10, 100_000, 64), 1);
        assert_eq!(threads_for(5_000, 100_000, 64), 13);
        assert_eq!(threads_for(60_000, 100_000, 64), 64);
        assert_eq!(threads_for(100_000, 100_000, 1), 1);
    }
}
