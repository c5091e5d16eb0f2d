//! `scripts/run-on-ray`, on a real cluster of two nodes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use tempfile::TempDir;

use super::corpus::{Corpus, STALLING, kill, parent};
use crate::support::{EGGOPT, ROOT, assert_says, feed, messages, wait_for};

struct Cluster {
    process: Child,
    address: String,
    home: TempDir,
}

/// Keeps Ray on loopback, and its files in `home`.
fn python(home: &TempDir, script: &str) -> Command {
    let mut command = Command::new(format!("{ROOT}/target/tools/ray/bin/python"));
    command.arg(format!("{ROOT}/{script}")).env("HOME", home.path()).env("RAY_TMPDIR", home.path());
    command.env("RAY_USAGE_STATS_ENABLED", "0").env("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0");
    command.env_remove("RAY_ADDRESS");
    command
}

impl Cluster {
    fn start() -> Self {
        // The paths of sockets must be short.
        let home = TempDir::new_in("/tmp").unwrap();
        let mut command = python(&home, "tests/batch/ray_cluster.py");
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.expect("scripts/test installs Ray");
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        let address =
            lines.find(|line| line.starts_with("127.0.0.1:")).expect("an address on loopback");
        Self { process, address, home }
    }

    fn driver(&self, corpus: &Corpus, args: &str) -> Command {
        let mut command = python(&self.home, "scripts/run-on-ray");
        command.args(["--address", &self.address, "--eggopt", EGGOPT]);
        // The script must keep itself on loopback.
        command.env_remove("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER");
        command.args(args.split_whitespace()).current_dir(corpus.path(""));
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.process.wait();
    }
}

/// As `/proc` writes them, in which 127.0.0.1 is 0100007F.
fn listening_addresses(process: u32) -> Vec<String> {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).unwrap().flatten();
    let own: Vec<_> = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).collect();
    let tables =
        ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/net/{it}")).unwrap_or_default());
    let rows = tables.iter().flat_map(|table| table.lines());
    let rows = rows.map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[3] == "0A" && own.contains(&format!("socket:[{}]", row[9]).into()))
        .map(|row| row[1].split(':').next().unwrap().into())
        .collect()
}

#[test]
fn no_cluster_is_started_and_no_file_is_lost() {
    let (corpus, home) = (Corpus::new(), TempDir::new().unwrap());
    corpus.write("costs.json", r#"{"version": 1}"#);
    for (args, variable, message) in [
        ("--address local", "", "a running cluster"),
        ("--address=", "", "a running cluster"),
        ("--address local://", "", "a running cluster"),
        ("", "local", "a running cluster"),
        ("--address 127.0.0.1:1 --report costs.json -- --costs costs.json", "", "this is an input"),
    ] {
        let mut command = python(&home, "scripts/run-on-ray");
        command.args(["in", "-o", "out", "--eggopt", EGGOPT]);
        command.args(args.split_whitespace()).env("RAY_ADDRESS", variable);
        assert_says(&messages(feed(command.current_dir(corpus.path("")), b""), 2), message);
    }
}

#[test]
fn a_cluster_that_loses_a_worker_gives_what_a_local_run_gives() {
    let (corpus, cluster) = (Corpus::new(), Cluster::start());
    corpus.write("in/invalid.ll", "define");
    corpus.run(&format!("in -o local --report local.json {STALLING}"), 1);

    let args = format!("in -o out --report ray.json --shards 3 -- {STALLING}");
    let stalled = corpus.stall(&mut cluster.driver(&corpus, &args));
    assert!(corpus.path("out/0.ll").exists(), "the shard is under way");
    // The stalled shard holds its node's only processor, so the second must run on the other node.
    wait_for("the second shard", || corpus.path("out/1.ll").exists().then_some(()));
    let addresses = listening_addresses(stalled.run.id());
    assert!(
        !addresses.is_empty() && addresses.iter().all(|it| it.ends_with("0100007F")),
        "{addresses:?}"
    );
    let ray_worker = parent(parent(stalled.worker));
    kill(ray_worker, Signal::KILL);
    let said = messages(stalled.finish(), 1);
    assert_says(&said, "shard 1/3 is tried again");
    assert_eq!(said.matches("tried again").count(), 1, "{said}");

    assert_eq!(corpus.tree("out"), corpus.tree("local"));
    assert_eq!(corpus.report("ray.json"), corpus.report("local.json"));

    let refused = feed(&mut cluster.driver(&corpus, "in -o out -- --effort most"), b"");
    assert_says(&messages(refused, 2), "invalid value 'most'");
}
