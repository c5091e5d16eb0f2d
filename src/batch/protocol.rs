//! What a run and its workers say to each other, and the worker's side of that.
//!
//! The run sends the [`Options`] and gets a [`Handshake`]; after that, each [`Request`] gets a [`Reply`].

use std::io;
use std::sync::mpsc::channel;

use rustix::process::{Signal, getpid, kill_process_group};
use serde::{Deserialize, Serialize};

use super::task::{Task, TaskFailure, TaskReport};
use crate::address_space::{affordable_threads, thread_pool};
use crate::driver::{Optimizer, Options};
use crate::message::{receive, send};

/// The optimizer's fingerprint, or why it cannot be made.
pub(super) type Handshake = Result<String, String>;

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub task: Task,
    pub threads: usize,
}

pub(super) type Reply = Result<TaskReport, TaskFailure>;

/// Optimizes what arrives on standard input until that closes, as it does however the run ends.
pub fn serve() -> io::Result<()> {
    let (options, _) = receive::<Options>(io::stdin())?;
    let (sender, requests) = channel::<(Request, Vec<u8>)>();
    std::thread::spawn(move || {
        while receive(io::stdin()).is_ok_and(|request| sender.send(request).is_ok()) {}
        // The back end is in the group that this process leads.
        let _ = kill_process_group(getpid(), Signal::KILL);
    });
    let mut pool = thread_pool(1).map_err(io::Error::other)?;
    let optimizer = match pool.install(|| Optimizer::new(options)) {
        Ok(optimizer) => optimizer,
        Err(error) => return send(io::stdout(), &Handshake::Err(error.to_string()), &[]),
    };
    send(io::stdout(), &Handshake::Ok(optimizer.fingerprint()), &[])?;
    for (Request { task, threads }, input) in requests {
        if pool.current_num_threads() != affordable_threads(threads) {
            drop(pool);
            pool = thread_pool(threads).map_err(io::Error::other)?;
        }
        match pool.install(|| task.perform(&optimizer, &input)) {
            Ok((account, output)) => send(io::stdout(), &Reply::Ok(account), &output)?,
            Err(failure) => send(io::stdout(), &Reply::Err(failure), &[])?,
        }
    }
    Ok(())
}
