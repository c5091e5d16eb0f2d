//! `--resume` redoes what is missing or out of date, and nothing else.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};

use super::corpus::{Corpus, FILES, STALLING, function};
use crate::support::{EGGOPT, assert_says, feed, messages};

/// Resumes, and returns the outputs that were written anew.
#[track_caller]
fn redone(corpus: &Corpus, args: &str) -> Vec<String> {
    let identity = |name: &String| {
        let metadata = fs::metadata(corpus.path("out").join(name)).unwrap();
        (name.clone(), metadata.ino(), metadata.modified().unwrap())
    };
    let before: Vec<_> = corpus.outputs("out").iter().map(identity).collect();
    corpus.run(&format!("in -o out --resume {args}"), 0);
    corpus.outputs("out").into_iter().filter(|name| !before.contains(&identity(name))).collect()
}

#[test]
fn an_interrupted_run_is_completed() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let corpus = Corpus::new();
        corpus.run(&format!("in -o unbroken --report unbroken.json {STALLING}"), 0);
        let args = format!("-j1 --report r.json {STALLING}");
        let stalled = corpus.stall(&mut corpus.command(&format!("in -o out {args}")));
        kill_process_group(Pid::from_child(&stalled.run), signal).unwrap();
        let end = stalled.finish();
        assert_eq!(end.status.signal(), Some(signal.as_raw()));
        assert_eq!(
            String::from_utf8_lossy(&end.stderr).contains("--resume"),
            signal != Signal::KILL
        );
        assert_eq!(corpus.outputs("out"), ["0.ll", "1.ll", "2.ll"]);
        assert!(!corpus.path("r.json").exists());

        assert_eq!(redone(&corpus, &args), ["3.ll", "4.ll", "5.ll", "6.ll", "7.ll"]);
        assert_eq!(corpus.tree("out"), corpus.tree("unbroken"));
        assert_eq!(corpus.report("r.json"), corpus.report("unbroken.json"));
    }
}

#[test]
fn only_what_has_changed_is_redone() {
    let corpus = Corpus::new();
    corpus.write("r.rules", "(rule swap-back (bswap (bswap ?x)) => ?x)");
    corpus.write("c.json", r#"{"version": 1}"#);
    let args = "--rules r.rules --costs c.json";
    corpus.run(&format!("in -o out {args}"), 0);
    assert_eq!(redone(&corpus, &format!("{args} -j1 --timeout 100")), [""; 0]);

    corpus.write("in/1.ll", function("g", 32));
    corpus.write("in/new.ll", function("f", 32));
    corpus.write("out/2.ll", "damaged");
    fs::remove_file(corpus.path("out/5.ll")).unwrap();
    assert_eq!(redone(&corpus, args), ["1.ll", "2.ll", "5.ll", "new.ll"]);

    corpus.write("r.rules", "; Only a comment is new.\n(rule swap-back (bswap (bswap ?x)) => ?x)");
    assert_eq!(redone(&corpus, args).len(), 0);
    corpus.write("r.rules", "(rule swap-back (ctpop (bswap ?x)) => (ctpop ?x))");
    assert_eq!(redone(&corpus, args).len(), FILES + 1);
    corpus.write("c.json", r#"{"version": 1, "ops": {"shift": 9}}"#);
    assert_eq!(redone(&corpus, args).len(), FILES + 1);
    assert_eq!(redone(&corpus, &format!("{args} --effort low")).len(), FILES + 1);
}

#[test]
fn a_record_that_is_damaged_or_of_another_version_is_not_trusted() {
    let corpus = Corpus::new();
    corpus.run("in -o out", 0);
    let whole = corpus.tree("out");
    let mut records = whole.iter().filter(|(name, _)| name.starts_with(".eggopt"));
    let changes: [fn(&str) -> String; 2] =
        [|record| record[..40].into(), |record| record.replace("\"version\":1", "\"version\":2")];
    for (change, (name, record)) in changes.into_iter().zip(&mut records) {
        fs::write(corpus.path("out").join(name), change(record)).unwrap();
    }
    assert_eq!(redone(&corpus, "").len(), 2);
    assert_eq!(corpus.tree("out"), whole);
}

#[test]
fn a_folder_that_is_its_own_output_is_not_optimized_twice() {
    let corpus = Corpus::new();
    corpus.run("in -o in --report first.json", 0);
    assert_says(&corpus.run("in -o in --resume --report second.json", 0), "8 files done already");
    assert_eq!(corpus.report("second.json"), corpus.report("first.json"));
}

/// A shell that runs eggopt with no room for a file of more than 8 KiB.
fn with_little_room(corpus: &Corpus, args: &str) -> Command {
    let mut shell = Command::new("sh");
    let script = format!("ulimit -c 0; ulimit -f 16; exec \"$0\" {args}");
    shell.args(["-c", &script, EGGOPT]).current_dir(corpus.path(""));
    shell
}

#[test]
fn a_write_that_fails_or_is_cut_off_leaves_nothing_behind() {
    let corpus = Corpus::new();
    corpus.write("in/long.ll", format!("@g = global [20000 x i8] c\"{}\"", "x".repeat(20_000)));
    corpus.run("in -o unbroken", 0);
    let said = messages(feed(&mut with_little_room(&corpus, "in -o out"), b""), 1);
    assert_says(&said, "out/long.ll: error: cannot write it");
    assert_eq!(corpus.outputs("out").len(), FILES);
    assert_eq!(redone(&corpus, ""), ["long.ll"]);

    // Outside a batch, the same limit kills the process in the middle of the write.
    let end = feed(&mut with_little_room(&corpus, "in/long.ll -o out/long.ll"), b"");
    assert_eq!(end.status.signal(), Some(Signal::XFSZ.as_raw()));
    assert_eq!(corpus.outputs("out").len(), FILES + 2);
    assert_eq!(redone(&corpus, "").len(), 0);
    assert_eq!(corpus.tree("out"), corpus.tree("unbroken"));
}

#[test]
fn a_full_disk_stops_the_run() {
    let corpus = Corpus::new();
    fs::create_dir(corpus.path("out")).unwrap();
    let names: Vec<String> = (0..30).map(|index| format!("small-{index}.ll")).collect();
    for name in &names {
        corpus.write(&format!("in/{name}"), "");
        symlink("/dev/full", corpus.path("out").join(name)).unwrap();
    }
    let said = corpus.run("in -o out -j1", 1);
    assert_says(&said, "No space left on device");
    assert_says(&said, "stopped after 8 of 38 files");
    names.iter().for_each(|name| fs::remove_file(corpus.path("out").join(name)).unwrap());
    assert_eq!(redone(&corpus, "").len(), names.len());
    corpus.run("in -o unbroken", 0);
    assert_eq!(corpus.tree("out"), corpus.tree("unbroken"));
}
