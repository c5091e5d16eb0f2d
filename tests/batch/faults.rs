//! A file that goes wrong fails alone, by name and cause.

use std::process::Command;

use rustix::process::Signal;

use super::corpus::{Corpus, FILES, STALLING, function, kill};
use crate::support::{EGGOPT, ROOT, assert_says, feed, messages, succeed, text};

/// Modules on which `faulty.so` gives up, reads through a bad pointer, and overflows its stack.
fn crashers() -> [(&'static str, String, &'static str); 3] {
    [("fatal", "LLVM ERROR: as asked"), ("segv", "(SIG"), ("stack", "(SIG")]
        .map(|(name, detail)| (name, format!("source_filename = \"{name}\""), detail))
}

fn with_faulty_llvm() -> Corpus {
    let corpus = Corpus::new();
    let mut clang = Command::new("clang-22");
    clang.args([
        "-shared",
        "-fPIC",
        "-I/usr/lib/llvm-22/include",
        "-Wl,--no-as-needed",
        "-lLLVM-22",
    ]);
    succeed(
        clang.arg(format!("{ROOT}/fixtures/faulty-llvm.c")).arg("-o").arg(corpus.path("faulty.so")),
        b"",
    );
    corpus
}

/// Its text is a few bytes for each value, and LLVM needs hundreds.
fn large_module() -> String {
    format!("define void @f() {{\n{}ret void }}", "alloca i8\n".repeat(2_000_000))
}

#[test]
fn invalid_files_and_crashes_fail_alone() {
    let corpus = with_faulty_llvm();
    corpus.run("in -o clean", 0);
    corpus.write("in/invalid.ll", "define");
    crashers().iter().for_each(|(name, module, _)| corpus.write(&format!("in/{name}.ll"), module));
    succeed(Command::new("mkfifo").arg(corpus.path("in/pipe.ll")), b"");
    let said = corpus.run("in -o out -j2 --report r.json --llvm ./faulty.so", 1);
    for (name, _, detail) in crashers() {
        assert_says(&said, &format!("in/{name}.ll: error: LLVM or eggopt crashed on it"));
        assert_says(&said, detail);
    }
    assert_eq!(
        corpus.failures("r.json"),
        [
            "in/fatal.ll crash",
            "in/invalid.ll rejected",
            "in/pipe.ll io",
            "in/segv.ll crash",
            "in/stack.ll crash"
        ]
    );
    assert_eq!(corpus.tree("out"), corpus.tree("clean"));
}

#[test]
fn a_crash_on_a_single_file_names_it() {
    let corpus = with_faulty_llvm();
    for (_, module, detail) in crashers() {
        corpus.write("bad.ll", module);
        for limit in ["", "--timeout 100"] {
            let said = corpus.run(&format!("bad.ll -o out.ll --llvm ./faulty.so {limit}"), 1);
            assert_says(&said, "bad.ll: error: LLVM or eggopt crashed on it");
            assert_says(&said, detail);
            assert!(!corpus.path("out.ll").exists());
        }
    }
}

#[test]
fn a_killed_worker_fails_its_file_and_takes_its_solver_with_it() {
    let corpus = Corpus::new();
    let stalled =
        corpus.stall(&mut corpus.command(&format!("in -o out -j1 --report r.json {STALLING}")));
    kill(stalled.worker, Signal::KILL);
    assert_says(&messages(stalled.finish(), 1), "in/3.ll: error: its worker was killed");
    assert_eq!(corpus.failures("r.json"), ["in/3.ll killed"]);
    assert_eq!(corpus.outputs("out").len(), FILES - 1);
}

#[test]
fn a_single_files_solver_ends_with_the_run() {
    let corpus = Corpus::new();
    let stalled = corpus.stall(&mut corpus.command(&format!("in/3.ll -o out.ll {STALLING}")));
    kill(stalled.run.id() as i32, Signal::KILL);
    stalled.finish();
    assert!(!corpus.path("out.ll").exists());
}

#[test]
fn a_file_that_takes_too_long_fails_alone() {
    let corpus = Corpus::new();
    let args = format!("in -o out -j1 --report r.json --file-timeout 5 {STALLING}");
    let said = messages(corpus.stall(&mut corpus.command(&args)).finish(), 1);
    assert_says(&said, "in/3.ll: error: it exceeded the timeout of 5 s");
    assert_eq!(corpus.failures("r.json"), ["in/3.ll timeout"]);
    assert_eq!(corpus.outputs("out").len(), FILES - 1);

    corpus.write("large.ll", large_module());
    assert_says(
        &corpus.run("large.ll -o out.ll --timeout 0.05", 1),
        "large.ll: error: it exceeded the timeout",
    );
}

#[test]
fn a_file_that_needs_too_much_memory_fails_alone() {
    let corpus = Corpus::new();
    corpus.write("in/large.ll", large_module());
    let said = corpus.run("in -o out -j1 --report r.json --memory 200M", 1);
    assert_says(&said, "in/large.ll: error: it exceeded the memory limit of 200 MiB");
    assert_eq!(corpus.failures("r.json"), ["in/large.ll memory"]);
    assert_eq!(corpus.outputs("out").len(), FILES);
    assert_says(&corpus.run("in -o out --memory lots", 2), "such as 500M");
}

#[test]
fn a_worker_gives_what_this_process_gives() {
    let corpus = Corpus::new();
    let module = function("f", 32);
    let [direct, limited] = ["-", "- --timeout 100 --memory 4G"]
        .map(|args| text(&mut corpus.command(args), module.as_bytes()));
    assert_eq!(direct, limited);
    assert!(!direct.contains("call "), "{direct}");

    corpus.run("in -o one -j1", 0);
    corpus.run("in -o three -j3", 0);
    assert_eq!(corpus.tree("one"), corpus.tree("three"));
    assert_eq!(
        corpus.tree("one")[std::path::Path::new("2.ll")],
        text(&mut corpus.command("in/2.ll"), b"")
    );
}

#[test]
fn many_workers_do_not_run_out_of_descriptors() {
    let corpus = Corpus::new();
    let mut shell = Command::new("sh");
    shell.args(["-c", "ulimit -Sn 16; exec \"$0\" in -o out -j8", EGGOPT]);
    succeed(shell.current_dir(corpus.path("")), b"");
    assert_eq!(corpus.outputs("out").len(), FILES);
}

#[test]
fn every_worker_gets_rules_that_come_through_a_pipe() {
    let corpus = Corpus::new();
    let rules = b"(rule idle (add ?x #c) => ?x (if (ult #c 0)))";
    let mut command = corpus.command("in -o out -j2 --rules /dev/stdin");
    let said = messages(feed(&mut command, rules), 0);
    assert_eq!(said.matches("`idle` can never hold").count(), 1, "{said}");
}

#[test]
fn what_no_file_could_survive_is_refused_before_any_work() {
    let corpus = Corpus::new();
    corpus.write("other/3.ll", "");
    corpus.write("nested/3.ll/inner.ll", "");
    corpus.write("file", "");
    corpus.write("deep/twice/0.ll", "");
    corpus.write("deep/twice/twice/0.ll", "");
    for (args, message) in [
        ("deep/twice -o deep", "deep/twice/0.ll: error: this is an input"),
        ("in -o out --report in/1.ll", "in/1.ll: error: this is an input"),
        ("in/0.ll --rules file -o file", "file: error: this is an input"),
        ("explain in/0.ll --html in/0.ll", "in/0.ll: error: this is an input"),
        ("in other -o out", "in/3.ll and other/3.ll would both be written to out/3.ll"),
        ("in other -o out --shard 1/8", "would both be written to out/3.ll"),
        ("in nested -o out", "in/3.ll and nested/3.ll/inner.ll would both be written"),
        ("in -o out --report file/r.json", "file/r.json: error: cannot write it"),
        ("in -o out --report in", "in: error: cannot write it"),
        ("in/0.ll -o out --report in/0.ll", "in/0.ll: error: this is an input"),
        ("in -o file/out", "file/out: error: cannot write it"),
        ("in -o out --rules missing.rules", "missing.rules: error: cannot read the rules"),
        ("in/0.ll -o out.ll --shard 1/2", "the output must be a folder"),
        ("in -o out --shard 0/2", "K from 1 to N"),
        ("in -o out --shard 3/2", "K from 1 to N"),
    ] {
        assert_says(&corpus.run(args, 2), message);
        assert!(!corpus.path("out").exists(), "{args}");
    }
}
