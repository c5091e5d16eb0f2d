//! The solver and the back end die with eggopt, and are known to be dead when they die without it.

use std::fs;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::corpus::{Corpus, function, is_running, kill};
use crate::support::{assert_says, messages, wait_for, z3};

/// Z3 needs far longer for it than any test takes.
const HARD_PAIR: &str = "
    define i64 @src(i64 noundef %x, i64 noundef %y) {
      %low = and i64 %x, %y
      %high = or i64 %x, %y
      %left = sub i64 %x, %low
      %right = sub i64 %y, %low
      %a = mul i64 %low, %high
      %b = mul i64 %left, %right
      %r = add i64 %a, %b
      ret i64 %r
    }
    define i64 @tgt(i64 noundef %x, i64 noundef %y) {
      %r = mul i64 %x, %y
      ret i64 %r
    }";

fn children(process: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(|child| child.parse().unwrap()).collect()
}

#[test]
fn a_solver_behind_a_wrapper_ends_with_eggopt_and_is_missed_when_it_dies() {
    let corpus = Corpus::new();
    corpus.write("pair.ll", HARD_PAIR);
    let script = format!(
        "#!/bin/sh\ntee -a log | sh -c 'echo $$ >pid; exec \"$0\" \"$@\"' {:?} \"$@\"",
        z3()
    );
    corpus.write_program("wrapper", &script);
    let start = || {
        corpus.write("log", "");
        let mut command = corpus.command("verify pair.ll --z3 ./wrapper --timeout 600");
        let run = command.stderr(Stdio::piped()).spawn().unwrap();
        let read = |name| corpus.read(name);
        wait_for("a query", || read("log").contains(":timeout").then_some(()));
        (run, read("pid").trim().parse::<i32>().unwrap())
    };
    let (mut run, solver) = start();
    run.kill().unwrap();
    run.wait().unwrap();
    wait_for("the solver to end", || (!is_running(solver)).then_some(()));

    // A short query that runs out of time gets a new solver, so the first may be gone already.
    let (mut run, _) = start();
    wait_for("the run to end", || {
        let latest = corpus.read("pid").trim().parse().ok();
        let _ = latest.and_then(Pid::from_raw).map(|solver| kill_process(solver, Signal::KILL));
        run.try_wait().unwrap()
    });
    assert_says(&messages(run.wait_with_output().unwrap(), 2), "the solver `./wrapper` died");
}

#[test]
fn a_solver_that_dies_or_talks_nonsense_fails_the_file_until_it_is_well() {
    let (corpus, z3) = (Corpus::new(), z3());
    corpus.write("one/a.ll", function("f", 32));
    let args = "one -o out --verify --z3 ./ill --timeout 600 --resume --report r.json";
    for (symptom, message) in [
        ("kill -KILL $$", "SIGKILL"),
        ("exit 0", "exit status: 0"),
        ("echo maybe; sleep 600", "\"maybe\", which makes no sense"),
        ("yes unsat", "makes no sense"),
        ("echo end-of-reply; sleep 600", "makes no sense"),
    ] {
        let illness = format!("sed -u /check-sat/Q | {z3:?} \"$@\"; {symptom}");
        corpus.write_program("ill", &format!("#!/bin/sh\n{illness}"));
        let said = corpus.run(args, 1);
        assert_says(&said, "one/a.ll: error: the solver `./ill` died");
        assert_says(&said, message);
        assert_eq!(corpus.failures("r.json"), ["one/a.ll helper"]);
    }
    corpus
        .write_program("ill", &format!("#!/bin/sh\nsed -u /check-sat/Q | {z3:?} \"$@\"; exit 101"));
    let starved = corpus.shell(&format!("ulimit -v 1024000; eggopt {args}"), 1);
    assert_says(&starved, "died: it ran out of memory under the limit of 1000 MiB");

    corpus.write_program("ill", &format!("#!/bin/sh\nexec {z3:?} \"$@\""));
    assert_says(&corpus.run(args, 0), "1 proved");
}

/// The back end takes minutes for it.
fn slow_module() -> String {
    let divisions = (0..20_000).map(|at| format!("%v{} = sdiv i256 %v{at}, %y\n", at + 1));
    format!(
        "define i256 @f(i256 %v0, i256 %y) {{\n{}ret i256 %v20000 }}",
        divisions.collect::<String>()
    )
}

fn back_end_of(process: i32) -> Option<i32> {
    let command = fs::read_to_string(format!("/proc/{process}/cmdline")).ok()?;
    let below = || children(process).into_iter().find_map(back_end_of);
    command.contains("internal-compile").then_some(process).or_else(below)
}

#[test]
fn a_back_end_ends_with_eggopt_and_is_missed_when_it_dies() {
    let corpus = Corpus::new();
    corpus.write("slow/a.ll", slow_module());
    let start = |args| {
        let run = corpus.command(args).stderr(Stdio::piped()).spawn().unwrap();
        let back_end = wait_for("the back end", || back_end_of(run.id() as i32));
        (run, back_end)
    };
    let (mut run, back_end) = start("compare slow slow -j1");
    // With this much memory, it is compiling.
    let pages = || fs::read_to_string(format!("/proc/{back_end}/statm")).unwrap();
    wait_for("its work", || {
        (pages().split(' ').nth(1)?.parse::<u32>().ok()? > 30_000).then_some(())
    });
    run.kill().unwrap();
    run.wait().unwrap();
    wait_for("the back end to end", || (!is_running(back_end)).then_some(()));

    let (run, back_end) = start("slow -o out --measure --function none --report r.json");
    kill(back_end, Signal::KILL);
    assert_says(&messages(run.wait_with_output().unwrap(), 1), "the back end died");
    assert_eq!(corpus.failures("r.json"), ["slow/a.ll helper"]);
}

#[test]
fn a_limit_on_the_address_space_changes_no_result() {
    let corpus = Corpus::new();
    corpus.write(
        "in/deep.ll",
        format!("@g = external global {}i8{}", "{".repeat(6_000), "}".repeat(6_000)),
    );
    corpus.run("in -o free", 0);
    let lines = "ulimit -v 500000; eggopt in -o out -j12; eggopt in/deep.ll -j64 -o deep.ll
        eggopt in/0.ll --measure --verify -j8 -o 0.ll; eggopt compare in out -j8";
    corpus.shell(lines, 0);
    assert_eq!(corpus.tree("out"), corpus.tree("free"));
}

#[test]
fn a_limit_on_the_address_space_is_named_when_it_is_the_cause() {
    let corpus = Corpus::new();
    corpus.write(
        "large/a.ll",
        format!("define void @f() {{\n{}ret void }}", "alloca i8\n".repeat(2_000_000)),
    );
    corpus.write("deep.ll", format!("@g = external global {}", "{".repeat(10_000_000)));
    for (mebibytes, command, status, message) in [
        (100, "in/0.ll", 2, "libLLVM does not fit into the limit of 100 MiB (ulimit -v)"),
        (400, "large/a.ll", 1, "large/a.ll: error: it ran out of memory under the limit of 400"),
        (400, "large -o out --report r.json", 1, "large/a.ll: error: it ran out of memory under"),
        (400, "cost large", 2, "it ran out of memory under the limit of 400 MiB"),
        (400, "deep.ll", 1, "leaves 24 MiB of stack"),
    ] {
        let lines = format!("ulimit -v {}; eggopt {command}", mebibytes << 10);
        assert_says(&corpus.shell(&lines, status), message);
    }
    assert_eq!(corpus.failures("r.json"), ["large/a.ll memory"]);
}
