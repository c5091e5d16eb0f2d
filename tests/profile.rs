//! `eggopt profile`, on a program that is built and run.

use std::process::Command;

use serde_json::Value;

use crate::support::{
    Workspace, assert_says, feed, fixture, functions_of, messages, optimize, text,
};

/// The modules of a program in `modules`, and the counts of two runs of it, for 30 and 70 numbers.
fn trained() -> Workspace {
    let space = Workspace::new();
    space.write("collatz.c", std::fs::read(fixture("objectives/collatz.c")).unwrap());
    let steps = "
        mkdir modules
        clang-22 -O2 -emit-llvm -c collatz.c -o modules/collatz.bc
        eggopt profile instrument modules -o counting
        clang-22 -fprofile-instr-generate counting/*.bc -o training
        ./training 30 >totals
        LLVM_PROFILE_FILE='-other, run.profraw' ./training 70 >>totals";
    space.shell(steps, 0);
    space
}

fn named<'a>(functions: &'a [Value], name: &str) -> &'a Value {
    functions.iter().find(|function| function["name"] == name).unwrap()
}

#[test]
fn the_counts_of_training_runs_are_exact_and_choose_the_objectives() {
    let space = trained();
    let said = space
        .shell("eggopt profile use modules --counts default.profraw ./-other* -o profiled -S", 0);
    assert_eq!(said, "eggopt: 2 of 3 functions ran\n");
    let iterations: u64 = space.read("totals").lines().map(|it| it.parse::<u64>().unwrap()).sum();
    let module = space.read("profiled/collatz.ll");
    assert_says(&module, r#""function_entry_count", i64 100}"#);
    // All calls but those for the number 1 enter the loop.
    assert_says(&module, &format!(r#""branch_weights", i32 {}, i32 98}}"#, iterations - 98));

    space.shell("eggopt profiled -o better --measure --report report.json", 0);
    let functions = functions_of(&space.read("report.json"));
    let (hot, cold) = (named(&functions, "steps"), named(&functions, "complain"));
    assert_eq!([&hot["objective"], &cold["objective"]], ["speed", "bytes"]);
    assert_eq!(cold["measured"]["before"]["speed"], 0.0);
    let counts = &hot["measured"]["before"];
    let each = counts["speed"].as_f64().unwrap() / iterations as f64;
    assert!(each > 4.0 && each < counts["instructions"].as_f64().unwrap(), "{counts}");
    space.shell("clang-22 better/*.ll -o program; [ $(./program 30) = $(head -n 1 totals) ]", 0);
}

#[test]
fn the_search_compiles_more_bodies_only_of_what_is_hot() {
    let space = trained();
    space.shell("eggopt profile use modules --counts default.profraw -o profiled", 0);
    space.shell(
        "eggopt profiled -o better --effort high --measure --verify --report report.json",
        0,
    );
    let functions = functions_of(&space.read("report.json"));
    let [hot, cold] = ["steps", "complain"].map(|name| &named(&functions, name)["measured"]);
    assert!(hot["candidates"].as_u64() > cold["candidates"].as_u64(), "{hot} {cold}");
    assert!(hot["after"]["speed"].as_f64() <= hot["before"]["speed"].as_f64(), "{hot}");
    assert!(functions.iter().all(|it| it["validation"]["verdict"] != "refuted"));
}

#[test]
fn counts_that_do_not_fit_are_told_and_nothing_is_lost() {
    let space = trained();
    space.write("other.ll", "define void @stranger() {\n  ret void\n}\n");
    let said =
        space.shell("eggopt profile use modules other.ll --counts default.profraw -o both", 0);
    assert_says(&said, "other.ll: warning: the counts do not fit 1 function, such as");
    assert_says(&said, "stranger");
    let original = space.read("modules/collatz.bc");
    for (command, message) in [
        ("use other.ll --counts default.profraw -o out.ll", "are not of these modules"),
        ("use modules --counts collatz.c -o out", "collatz.c"),
        ("use modules --counts missing.profraw -o out", "missing.profraw"),
        ("use other.ll --counts default.profraw -o default.profraw", "this is an input"),
        ("instrument modules -o modules", "give another output"),
        ("instrument collatz.c -o out.ll", "collatz.c:"),
    ] {
        assert_says(&space.shell(&format!("eggopt profile {command}"), 2), message);
    }
    assert!(!space.has("out.ll") && !space.has("out/collatz.bc"));
    assert_eq!(space.read("modules/collatz.bc"), original);
}

/// How many loads LLVM expects of one call of each function.
fn loads_by_weights(module: &str) -> Vec<f64> {
    let opt = |passes: &str| {
        let mut command = Command::new("opt-22");
        command.args(["-S", "-passes", passes]);
        command
    };
    let named = text(&mut opt("instnamer"), module.as_bytes());
    let printed = messages(feed(&mut opt("print<block-freq>"), named.as_bytes()), 0);
    let loads = |(body, frequencies): (&str, &str)| {
        let in_block = |block: &str| {
            let label = block.split("{\n").last()?.split(':').next()?;
            let line = frequencies.split_once(&format!(" - {label}: float = "))?.1;
            let runs: f64 = line.split(',').next()?.parse().ok()?;
            Some(runs * block.matches(" = load ").count() as f64)
        };
        body.split("\n}").next().unwrap().split("\n\n").map(|it| in_block(it).unwrap()).sum()
    };
    let functions = named.split("\ndefine ").zip(printed.split("block-frequency-info: "));
    functions.skip(1).map(loads).collect()
}

#[test]
fn the_copies_of_a_loop_run_as_often_together_as_it_did() {
    let source = std::fs::read_to_string(fixture("loops/unrolling.ll")).unwrap();
    let [before, after] = [&source, &optimize("-", &source, &[]).0].map(|it| loads_by_weights(it));
    assert_eq!([before.len(), after.len()], [9; 2]);
    for (before, after) in before.into_iter().zip(after) {
        assert!((after / before - 1.0).abs() < 0.01, "{before} loads have become {after}");
    }
}
