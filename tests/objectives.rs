//! Objectives: who chooses them, what they count, and how they rank machine code.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Workspace, command, eggopt, fixture, optimize, printed, text};

const AARCH64: &str = "target triple = \"aarch64-unknown-linux-gnu\"\n";

fn counts(space: &Workspace, file: &str, options: &[&str]) -> Value {
    printed(space, &[&["compare", file, file, "--json"], options].concat())["before"].take()
}

#[test]
fn a_function_chooses_its_objective_unless_an_option_or_the_costs_do() {
    let space = Workspace::new();
    let define = |(name, marks)| format!("define void @{name}() {marks} {{\n  ret void\n}}\n");
    let functions = [("plain", ""), ("small", "optsize"), ("smallest", "minsize")].map(define);
    let objectives = |options: &[&str]| {
        let (_, reports) = optimize("-", &(AARCH64.to_owned() + &functions.concat()), options);
        reports.iter().map(|it| it["objective"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let costs = |name: &str, keys: &str| {
        space.write(name, format!(r#"{{"version": 1, "extends": "aarch64", {keys}}}"#));
        format!("--costs={}", space.path(name).display())
    };
    let named =
        costs("named.json", r#""objective": "3*selects + instructions", "frequency": {"size": 1}"#);
    for options in
        [&[][..], &[&named, "--objective=auto"], &[&costs("op.json", r#""ops": {"shift": 2}"#)]]
    {
        assert_eq!(objectives(options), ["speed", "bytes", "bytes"], "{options:?}");
    }
    let older = |name: &str| format!("--costs={}", fixture(&format!("older/{name}-costs.json")));
    for (options, objective) in [
        (&["--objective=speed"][..], "speed"),
        (&[&named], "instructions+3*selects"),
        (&[&named, "--set=objective=weighted"], "weighted"),
        (&[&named, "--objective=bytes", "--set=objective=weighted"], "bytes"),
        (&["--mtriple=amdgcn-amd-amdhsa"], "size"),
        (&["--mtriple=amdgcn-amd-amdhsa", "--costs=generic"], "size"),
        // These say what `size` is, and name no other objective.
        (&[&costs("rank.json", r#""machine": {"rank": [{"selects": 1}]}"#)], "size"),
        (&[&costs("blend.json", r#""frequency": {"speed": 0}"#)], "size"),
        (&["--set=frequency.size=1"], "size"),
        (&[&older("printed")], "size"),
        (&[&older("tuned")], "size"),
        (&[&older("tuned"), "--objective=bytes"], "bytes"),
    ] {
        assert_eq!(objectives(options), [objective; 3], "{options:?}");
    }
}

#[test]
fn a_printed_model_keeps_its_objective() {
    let space = Workspace::new();
    let older = format!("--costs={}", fixture("older/tuned-costs.json"));
    for (option, objective) in
        [("--costs=aarch64", "auto"), ("--objective=bytes", "bytes"), (&older, "size")]
    {
        let model = printed(&space, &["cost", "--model", option]);
        space.write("whole.json", model.to_string());
        assert_eq!(model["objective"], objective);
        assert_eq!(printed(&space, &["cost", "--model", "--costs=whole.json"]), model);
    }
}

#[test]
fn every_command_refuses_a_wrong_objective_and_says_why() {
    let space = Workspace::new();
    for command in [
        "x.ll",
        "compare a b",
        "tune c -o o",
        "sweep c --vary k=1",
        "triage c",
        "rules try r c",
        "cost c",
        "explain c --function f",
        "plugin",
        "cc",
    ] {
        let words: Vec<&str> =
            command.split(' ').chain(["--objective", "instructions+3*selcts"]).collect();
        space.eggopt(&words).expect(2, "`selcts` is no objective; did you mean `selects`?");
    }
    space.write("costs.json", "{\"version\": 1,\n \"objective\": \"2*\"}");
    space
        .eggopt(&["cost", "--model", "--costs=costs.json"])
        .expect(2, "costs.json:2:2: error: objective: a term is missing");
}

#[test]
fn bytes_are_those_of_the_object_that_llc_writes() {
    let space = Workspace::new();
    let module = fs::read_to_string(fixture("objectives/tables.ll")).unwrap();
    for (triple, features) in [
        ("aarch64-linux-gnu", "+lse"),
        ("x86_64-linux-gnu", "+avx2"),
        ("riscv64-linux-gnu", "+c,+d"),
        ("riscv32-linux-gnu", "+d"),
        ("arm64-apple-macos", ""),
        ("x86_64-apple-macos", ""),
        ("x86_64-pc-windows-msvc", ""),
        ("aarch64-pc-windows-msvc", ""),
    ] {
        // Without padding between the functions, the sections hold nothing else.
        let marked = module.replace(
            ") {",
            &format!(") nounwind minsize optsize \"target-features\"=\"{features}\" {{"),
        );
        space.write("in.ll", format!("target triple = \"{triple}\"\n{marked}"));
        text(command("llc-22", &space).args(["-O3", "-filetype=obj", "in.ll", "-o", "in.o"]), b"");
        let sections = text(command("llvm-size-22", &space).args(["-A", "in.o"]), b"");
        let size = |line: &str| {
            let counted =
                [".text", ".rodata", ".srodata", ".rdata", "__text", "__const", "__literal"];
            counted
                .iter()
                .any(|it| line.starts_with(it))
                .then(|| line.split_whitespace().nth(1)?.parse::<u64>().ok())?
        };
        let (written, counted) = (
            sections.lines().filter_map(size).sum::<u64>(),
            counts(&space, "in.ll", &[])["bytes"].as_u64().unwrap(),
        );
        // A table among the code is aligned.
        let padding = if triple == "x86_64-apple-macos" { 3 } else { 0 };
        assert!(
            (counted..=counted + padding).contains(&written),
            "{triple}: {counted}\n{sections}"
        );
    }
}

#[test]
fn the_back_end_can_be_set_as_the_build_will_set_it() {
    let (space, module) = (Workspace::new(), fixture("objectives/tables.ll"));
    let bytes =
        |option| counts(&space, &module, &["--mtriple=x86_64-linux-gnu", option])["bytes"].as_u64();
    // Position-independent code has jump tables of half the size.
    assert!(bytes("--pic") < bytes("--codegen-level=3"));
}

/// A loop of three instructions and a `ret`, after `before`.
fn spin(before: &str, branch: &str, entry: &str) -> String {
    format!(
        "{AARCH64}define void @f(ptr %p) {entry} {{
        entry:
          {before}
          br label %again
        again:
          %seen = load volatile i32, ptr %p
          store volatile i32 %seen, ptr %p
          %more = icmp ne i32 %seen, 0
          br i1 %more, label %again, label %done{branch}
        done:
          ret void
        }}"
    )
}

#[test]
fn speed_follows_branch_weights_and_entry_counts_without_a_cap() {
    let space = Workspace::new();
    let weights = r#", !prof !{!"branch_weights", i32 999, i32 1}"#;
    let speed = |branch, entry| {
        space.write("in.ll", spin("", branch, entry));
        counts(&space, "in.ll", &[])["speed"].as_f64().unwrap().round()
    };
    assert_eq!(speed("", ""), 3.0 * 32.0 + 1.0);
    assert_eq!(speed(weights, ""), 3001.0);
    assert_eq!(speed(weights, r#"!prof !{!"function_entry_count", i64 7}"#), 7.0 * 3001.0);
}

#[test]
fn each_objective_ranks_the_same_change_its_own_way() {
    let space = Workspace::new();
    let store = "store volatile i32 0, ptr %p\n";
    let longer_loop = |entry| spin("", "", entry).replace("%more =", &format!("{store}%more ="));
    let verdict = |entry, options: &[&str]| {
        space.write("before.ll", longer_loop(entry));
        space.write("after.ll", spin(&store.repeat(2), "", entry));
        let compared =
            printed(&space, &[&["compare", "before.ll", "after.ll", "--json"], options].concat());
        json!([compared["differences"][0]["objective"], compared["better"], compared["worse"]])
    };
    assert_eq!(verdict("", &[]), json!(["speed", 1, 0]));
    assert_eq!(verdict("optsize", &[]), json!(["bytes", 0, 1]));
    for (objective, better) in [
        ("size", 0),
        ("instructions", 0),
        ("weighted", 1),
        ("bytes+speed", 1),
        ("100*bytes+speed", 0),
    ] {
        assert_eq!(
            verdict("", &["--objective", objective]),
            json!([objective, better, 1 - better])
        );
    }
}

#[test]
fn measured_mode_is_never_worse_by_the_objective_in_force() {
    let (space, corpus) = (Workspace::new(), fixture("rewrites"));
    for objective in
        ["--objective=speed", "--objective=bytes", "--objective=instructions+3*selects"]
    {
        let target = ["--mtriple=x86_64-linux-gnu", objective];
        let worse = |mode| {
            let options = [&*corpus, "-o", "out", "--chaos=1", "--effort=low", mode];
            text(&mut eggopt(&space, &[&options[..], &target].concat()), b"");
            let compared =
                printed(&space, &[&["compare", &corpus, "out", "--json"][..], &target].concat());
            compared["worse"].as_u64().unwrap()
        };
        assert!(worse("--quiet") > 0 && worse("--measure") == 0, "{objective}");
    }
}
