//! Shards, reports and progress.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::corpus::{Corpus, FILES, STALLING, function, kill};
use crate::support::{EGGOPT, assert_says, text, wait_for};

#[test]
fn shards_together_equal_one_run() {
    let corpus = Corpus::new();
    corpus.write("in/deep/a.ll", function("f", 8));
    corpus.write("in/invalid.ll", "define");
    corpus.run("in -o whole --report whole.json", 1);
    corpus.run("in -o out --shard 2/3 --report 2.json", 0);
    assert_eq!(corpus.outputs("out"), ["1.ll", "4.ll", "7.ll"]);
    assert_eq!(corpus.report("2.json")["shard"], json!({"index": 2, "count": 3}));
    corpus.run("in -o out --shard 1/3 --report 1.json", 1);
    corpus.run("in -o out --shard 3/3 --report 3.jsonl", 0);
    assert_eq!(corpus.tree("out"), corpus.tree("whole"));
    corpus.run("merge-reports 3.jsonl 1.json 2.json -o merged.json", 1);
    assert_eq!(corpus.report("merged.json"), corpus.report("whole.json"));
}

#[test]
fn a_shard_depends_on_names_alone_and_may_be_empty() {
    let corpus = Corpus::new();
    let backwards: Vec<String> = (0..FILES).rev().map(|index| format!("in/{index}.ll")).collect();
    corpus.run(&format!("{} -o out --shard 2/3", backwards.join(" ")), 0);
    assert_eq!(corpus.outputs("out"), ["1.ll", "4.ll", "7.ll"]);
    corpus.run("in -o out --shard 20/20 --report empty.json", 0);
    assert_eq!(corpus.report("empty.json")["files"], json!([]));
}

#[test]
fn reports_that_do_not_fit_together_are_not_merged_in_silence() {
    let corpus = Corpus::new();
    corpus.run("in -o out --shard 1/2 --report 1.json", 0);
    assert_says(&corpus.run("merge-reports 1.json -o part.json", 1), "shard 2/2 is missing");
    let report = corpus.read("1.json");
    corpus.write("cut.json", &report[..report.len() / 2]);
    corpus.write("newer.json", report.replace("\"version\": 1", "\"version\": 2"));
    corpus.write("other.json", "[]");
    for (reports, message) in [
        ("1.json part.json", "part.json: error: in/0.ll is also in 1.json"),
        ("cut.json", "cut.json: error: this is no whole report: EOF"),
        ("newer.json", "it has version 2"),
        ("other.json", "other.json: error:"),
    ] {
        assert_says(&corpus.run(&format!("merge-reports {reports} -o merged.json"), 2), message);
        assert!(!corpus.path("merged.json").exists());
    }
}

#[test]
fn lines_are_written_as_files_end() {
    let corpus = Corpus::new();
    let stalled =
        corpus.stall(&mut corpus.command(&format!("in -o out -j1 --report r.jsonl {STALLING}")));
    let lines = wait_for("the lines", || {
        Some(corpus.read("r.jsonl")).filter(|it| it.matches('\n').count() == 4)
    });
    kill(stalled.run.id() as i32, Signal::KILL);
    stalled.finish();
    let lines: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&lines[0], &lines[3]["input"]), (&json!({"version": 1}), &json!("in/2.ll")));
    assert_says(&corpus.run("merge-reports r.jsonl", 2), "its run did not end");
}

#[test]
fn diffs_come_in_the_inputs_order_even_after_a_resume() {
    let corpus = Corpus::new();
    corpus.write("in/7.ll", function("f", 32) + &function("largest", 32));
    corpus.run("in -o out", 0);
    let diff = || text(&mut corpus.command("in -o out --diff --resume"), b"");
    let first = diff();
    let headers: Vec<&str> = first.lines().filter(|line| line.starts_with("--- ")).collect();
    assert_eq!(headers, (0..FILES).map(|index| format!("--- in/{index}.ll")).collect::<Vec<_>>());
    assert_eq!(diff(), first);
}

#[test]
fn a_terminal_shows_progress() {
    let corpus = Corpus::new();
    let screen = |options: &str| {
        let command = format!("stty cols 100 rows 24; \"$EGGOPT\" in -o out {options}");
        let mut terminal = Command::new("script");
        terminal.args(["-qec", &command, "/dev/null"]).current_dir(corpus.path(""));
        text(terminal.env("EGGOPT", EGGOPT).env("TERM", "xterm"), b"")
    };
    let shown = screen("");
    ["/8 files, ", "/s, ", " left"].iter().for_each(|part| assert_says(&shown, part));
    assert!(!screen("-q").contains("files"));
}
