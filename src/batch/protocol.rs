//! What a run and its workers say to each other, and the worker's side of that.
//!
//! The run sends the [`Options`] and gets a [`Greeting`]; after that, each [`Request`] gets a [`Reply`].

use std::io;
use std::sync::mpsc::channel;

use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::process::{Signal, getpid, kill_process_group};
use serde::{Deserialize, Serialize};

use super::task::{Account, Task, rule_warnings};
use crate::message::{receive, send};
use crate::pipeline::{Optimizer, Options};

#[derive(Serialize, Deserialize)]
pub(super) struct Ready {
    pub fingerprint: String,
    pub warnings: String,
}

pub(super) type Greeting = Result<Ready, String>;

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub task: Task,
    pub threads: usize,
}

pub(super) type Reply = Result<Account, String>;

/// Optimizes what arrives on standard input until that closes, as it does however the run ends.
pub fn serve(stack_bytes: usize) -> io::Result<()> {
    let (options, _) = receive::<Options>(io::stdin())?;
    let (sender, requests) = channel::<(Request, Vec<u8>)>();
    std::thread::spawn(move || {
        while receive(io::stdin()).is_ok_and(|request| sender.send(request).is_ok()) {}
        // The solver and the back end are in the group that this process leads.
        let _ = kill_process_group(getpid(), Signal::KILL);
    });
    let optimizer = match Optimizer::new(options) {
        Ok(optimizer) => optimizer,
        Err(error) => return send(io::stdout(), &Greeting::Err(error.to_string()), &[]),
    };
    let ready = Ready { fingerprint: optimizer.fingerprint(), warnings: rule_warnings(&optimizer) };
    send(io::stdout(), &Greeting::Ok(ready), &[])?;
    let mut pool: Option<ThreadPool> = None;
    for (Request { task, threads }, input) in requests {
        let fitting = pool.take().filter(|pool| pool.current_num_threads() == threads);
        let build =
            || ThreadPoolBuilder::new().num_threads(threads).stack_size(stack_bytes).build();
        let pool = pool.insert(fitting.map_or_else(build, Ok).map_err(io::Error::other)?);
        match pool.install(|| task.perform(&optimizer, &input)) {
            Ok((account, output)) => send(io::stdout(), &Reply::Ok(account), &output)?,
            Err(error) => send(io::stdout(), &Reply::Err(error.to_string()), &[])?,
        }
    }
    Ok(())
}
