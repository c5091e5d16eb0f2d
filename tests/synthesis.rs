//! `--synthesize`, and the part of it that high effort does without a solver.

use crate::support::{
    INTEGER_RULES, Workspace, eggopt, feed, fixture, messages, optimize, text, z3,
};

const BARE: [&str; 2] = ["--disable", INTEGER_RULES];
const TRIPLE: &str = "target triple = \"aarch64-unknown-linux-gnu\"\n";
const FOLDED: &str = "icmp ult i32 %n, 1500";
/// No decision diagram takes a division, so this needs Z3.
const QUOTIENT: &str = "define i1 @f(i32 %n) {
      %pages = udiv i32 %n, 300
      %rest = call i32 @llvm.usub.sat.i32(i32 %pages, i32 4)
      %r = icmp eq i32 %rest, 0
      ret i1 %r
    }";

fn with_quotient() -> Workspace {
    let space = Workspace::new();
    space.write("in.ll", format!("{TRIPLE}{QUOTIENT}"));
    space
}

/// A run with a cache of its own.
fn synthesizing(space: &Workspace, args: &[&str]) -> std::process::Command {
    let mut command = eggopt(space, &[args, &["--synthesize"], &BARE].concat());
    command.env("XDG_CACHE_HOME", space.path("cache"));
    command
}

/// A solver that greets as Z3 does, and does this for each query.
fn write_solver(space: &Workspace, on_query: &str) {
    let cases = format!(
        "*get-info*) echo Z3;; *check-sat*) {on_query};; *end-of-reply*) echo end-of-reply;;"
    );
    space.write_program(
        "solver",
        &format!("#!/bin/sh\nwhile read -r line; do case $line in {cases} esac; done"),
    );
}

#[test]
fn each_function_becomes_what_its_comment_says_and_is_proved() {
    let path = fixture("synthesis.ll");
    let source = std::fs::read_to_string(&path).unwrap();
    let claims = source.lines().filter(|it| it.starts_with("; has: ") || *it == "; unchanged");
    let options = [&BARE[..], &["--synthesize", "--effort", "high"]].concat();
    let (output, functions) = optimize(&path, "", &options);
    let bodies: Vec<&str> =
        output.split("\ndefine ").skip(1).map(|it| it.split("\n}").next().unwrap()).collect();
    assert_eq!(claims.clone().count(), bodies.len());
    for ((claim, body), function) in claims.zip(bodies).zip(functions) {
        let wanted = claim.strip_prefix("; has: ");
        assert_eq!(function["rules"]["synthesize"].is_u64(), wanted.is_some(), "{body}");
        assert!(body.contains(wanted.unwrap_or_default()), "no `{claim}` in {body}");
    }
    let (_, validated) =
        optimize(&path, "", &[&options[..], &["--verify", "--timeout", "2"]].concat());
    let is_refuted = |it: &serde_json::Value| it["validation"].to_string().contains("refuted");
    assert!(!validated.iter().any(is_refuted), "{validated:?}");
    let proved = validated.iter().filter(|it| it["rules"]["synthesize"].is_u64()).count();
    assert!(proved >= 8, "{validated:?}");
}

#[test]
fn high_effort_tries_every_input_of_a_byte_without_a_solver() {
    let space = with_quotient();
    space.write(
        "byte.ll",
        format!("{TRIPLE}{}", QUOTIENT.replace("i32", "i8").replace("300", "30")),
    );
    let run = |file, options: &[&str]| {
        text(eggopt(&space, &[&[file], options, &BARE].concat()).env("EGGOPT_Z3", "none"), b"")
    };
    assert!(run("byte.ll", &["--effort", "high"]).contains("icmp ult i8 %n, -106"));
    assert!(run("byte.ll", &[]).contains("udiv"));
    assert!(run("byte.ll", &["--effort", "high", "--disable", "synthesize"]).contains("udiv"));
    assert!(run("in.ll", &["--effort", "high"]).contains("udiv"));
}

#[test]
fn a_missing_or_dying_solver_is_an_error() {
    let space = with_quotient();
    let said = |solver, status| {
        messages(feed(&mut synthesizing(&space, &["in.ll", "--z3", solver]), b""), status)
    };
    assert!(said("./none", 2).contains("install Z3"));
    write_solver(&space, "exit 7");
    assert!(said("./solver", 1).contains("died"));
    // A death is not remembered as a failure to prove.
    assert!(text(&mut synthesizing(&space, &["in.ll"]), b"").contains(FOLDED));
}

#[test]
fn a_guess_that_is_not_proved_changes_nothing() {
    let space = with_quotient();
    write_solver(&space, "echo unknown");
    let args = ["in.ll", "--z3", "./solver", "--report", "report.json"];
    assert!(text(&mut synthesizing(&space, &args), b"").contains("udiv"));
    let report = space.read_json("report.json");
    assert!(report["files"][0]["functions"][0]["limits"]["proof-steps"].is_u64(), "{report}");
}

#[test]
fn a_later_batch_finds_the_proofs_of_an_earlier_run_by_their_content() {
    let space = with_quotient();
    space.write_program(
        "solver",
        &format!("#!/bin/sh\ntee -a queries | '{}' \"$@\"", z3().display()),
    );
    assert!(text(&mut synthesizing(&space, &["in.ll", "--z3", "./solver"]), b"").contains(FOLDED));
    assert!(space.read("queries").contains("check-sat"));
    space.write("queries", "");
    for name in ["a", "b"] {
        space.write(
            &format!("all/{name}.ll"),
            format!("{TRIPLE}{}", QUOTIENT.replace("@f", &format!("@{name}"))),
        );
    }
    text(&mut synthesizing(&space, &["all", "-o", "out", "-j2", "--z3", "./solver"]), b"");
    assert!(["out/a.ll", "out/b.ll"].iter().all(|file| space.read(file).contains(FOLDED)));
    assert!(!space.read("queries").contains("check-sat"));

    // The option is part of what a batch resumes from, and a damaged cache only costs time.
    text(&mut eggopt(&space, &[&["all", "-o", "out", "--resume"][..], &BARE].concat()), b"");
    assert!(space.read("out/a.ll").contains("udiv"));
    space.shell("for file in cache/eggopt/synthesis/*; do truncate -s -3 $file; done", 0);
    assert!(text(&mut synthesizing(&space, &["in.ll"]), b"").contains(FOLDED));
}

#[test]
fn explain_names_it_like_any_rule() {
    let said =
        text(&mut synthesizing(&with_quotient(), &["explain", "in.ll", "--function", "f"]), b"");
    assert!(said.contains(FOLDED) && said.contains("synthesize"), "{said}");
}
