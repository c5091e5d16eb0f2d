//! What a run and its workers say to each other, and the worker's side of that.
//!
//! A message is a JSON value and a module, each after its length. The run sends the [`Options`] and
//! gets a [`Greeting`]; after that, each [`Request`] gets a [`Reply`].

use std::io::{self, BufWriter, Read, Write};
use std::sync::mpsc::channel;

use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::process::{Signal, getpid, kill_process_group};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::task::{Account, Task, rule_warnings};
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

pub(super) fn send(pipe: impl Write, value: &impl Serialize, module: &[u8]) -> io::Result<()> {
    let mut pipe = BufWriter::new(pipe);
    for part in [&serde_json::to_vec(value)?, module] {
        pipe.write_all(&(part.len() as u64).to_le_bytes())?;
        pipe.write_all(part)?;
    }
    pipe.flush()
}

pub(super) fn receive<T: DeserializeOwned>(mut pipe: impl Read) -> io::Result<(T, Vec<u8>)> {
    let mut part = || {
        let (mut length, mut bytes) = ([0; 8], Vec::new());
        pipe.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        bytes.try_reserve_exact(length as usize)?;
        match pipe.by_ref().take(length).read_to_end(&mut bytes)? as u64 == length {
            true => Ok(bytes),
            false => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
        }
    };
    Ok((serde_json::from_slice(&part()?)?, part()?))
}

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
