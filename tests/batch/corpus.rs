//! A small corpus, and the means to stop a run at a known point and to look at its processes.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Workspace, eggopt, feed, messages, wait_for, z3};

pub const FILES: usize = 8;
/// With these, a run stands still at `in/3.ll` after [`Corpus::stall`].
pub const STALLING: &str = "--verify --z3 ./solver --timeout 300";
const STALLING_WIDTH: usize = 57;

/// A function that eggopt improves, and whose proof needs the solver.
pub fn function(name: &str, width: usize) -> String {
    format!(
        "define i{width} @{name}(i1 %c, i{width} %x) {{
           %a = add nuw i{width} %x, 1
           %b = select i1 %c, i{width} %a, i{width} 0
           %r = call i{width} @llvm.usub.sat.i{width}(i{width} %b, i{width} 1)
           ret i{width} %r
         }}\n"
    )
}

pub struct Corpus(Workspace);

impl Deref for Corpus {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.0
    }
}

impl Corpus {
    /// `in/0.ll` is the largest and so goes first, `in/1.ll` next, and so on.
    pub fn new() -> Self {
        let corpus = Self(Workspace::new());
        for index in 0..FILES {
            let body = function("f", if index == 3 { STALLING_WIDTH } else { 32 });
            corpus.write(&format!("in/{index}.ll"), body + &";".repeat(10 * (FILES - index)));
        }
        // The real solver, behind a filter that can hold a query back for good, on bits or on integers.
        let (z3, largest) = (z3(), (1_u64 << STALLING_WIDTH) - 1);
        let script = format!(
            "#!/bin/sh
             grep -qx -e any -e $PPID stall 2>/dev/null || exec {z3:?} \"$@\"
             {{ sed -u '/BitVec {STALLING_WIDTH}/Q1; /{largest}/Q1' || exec sh -c 'echo $$ $0 >>stalled; exec sleep 600' $PPID; }} | {z3:?} \"$@\""
        );
        corpus.write_program("solver", &script);
        corpus
    }

    pub fn command(&self, args: &str) -> Command {
        eggopt(&self.0, &args.split_whitespace().collect::<Vec<_>>())
    }

    /// Returns the messages of a command that must end with `status`.
    #[track_caller]
    pub fn run(&self, args: &str, status: i32) -> String {
        messages(feed(&mut self.command(args), b""), status)
    }

    /// Starts a command in a group of its own, as a shell does, and waits until its solver stalls.
    pub fn stall(&self, command: &mut Command) -> Stalled {
        self.write("stall", "any");
        self.write("stalled", "");
        let run = command.process_group(0).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut run = run.unwrap();
        let (solver, worker) = wait_for("the solver to stall", || {
            assert!(run.try_wait().unwrap().is_none(), "{command:?} ended");
            let stalls = fs::read_to_string(self.path("stalled")).ok()?;
            let (solver, worker) = stalls.split_once('\n')?.0.split_once(' ')?;
            Some((solver.parse().unwrap(), worker.parse::<i32>().unwrap()))
        });
        // This worker stalls again if it starts another solver. Other workers do not.
        self.write("stall", worker.to_string());
        Stalled { run, worker, solver }
    }

    /// Every file below a folder, hidden ones too.
    pub fn tree(&self, folder: &str) -> BTreeMap<PathBuf, String> {
        let root = self.path(folder);
        let paths =
            walkdir::WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
        let read = |path: PathBuf| {
            let text = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
            (path.strip_prefix(&root).unwrap().into(), text)
        };
        paths.filter(|path| path.is_file()).map(read).collect()
    }

    pub fn outputs(&self, folder: &str) -> Vec<String> {
        let names = self.tree(folder).into_keys().filter(|name| !name.starts_with(".eggopt"));
        names.map(|name| name.to_string_lossy().into_owned()).collect()
    }

    /// A report, less the times and the name of the output folder.
    pub fn report(&self, name: &str) -> Value {
        let mut report: Value = self.read_json(name);
        report["totals"]["seconds"].take();
        for file in report["files"].as_array_mut().unwrap() {
            let output = file["output"].as_str().and_then(|output| output.split_once('/'));
            file["output"] = output.map(|split| split.1).into();
            for function in file["functions"].as_array_mut().unwrap() {
                function["seconds"].take();
                function["phases"].take();
            }
        }
        report
    }

    /// The input and the cause of each file that failed.
    pub fn failures(&self, report: &str) -> Vec<String> {
        let report = self.report(report);
        let failed = report["files"].as_array().unwrap().iter().filter(|it| !it["error"].is_null());
        let show =
            |file: &Value| ["input", "cause"].map(|key| file[key].as_str().unwrap()).join(" ");
        failed.map(show).collect()
    }
}

pub struct Stalled {
    pub run: Child,
    pub worker: i32,
    solver: i32,
}

impl Stalled {
    /// Waits for the command's end, and for that of all that it started.
    pub fn finish(self) -> Output {
        let output = self.run.wait_with_output().unwrap();
        for process in [self.worker, self.solver] {
            wait_for("the run's processes to end", || (!is_running(process)).then_some(()));
        }
        output
    }
}

pub fn kill(process: i32, signal: Signal) {
    kill_process(Pid::from_raw(process).unwrap(), signal).unwrap();
}

fn status(process: i32, key: &str) -> Option<String> {
    let status = fs::read_to_string(Path::new("/proc").join(process.to_string()).join("status"));
    Some(status.ok()?.lines().find_map(|line| line.strip_prefix(key))?.trim().into())
}

pub fn parent(process: i32) -> i32 {
    status(process, "PPid:").unwrap().parse().unwrap()
}

pub fn is_running(process: i32) -> bool {
    status(process, "State:").is_some_and(|state| !state.starts_with('Z'))
}
