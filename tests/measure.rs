//! Measured mode and `compare`, against `llc`.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{ROOT, Workspace, assert_says, eggopt, feed, messages, succeed, text};

fn compare(before: &str, after: impl AsRef<std::path::Path>) -> Value {
    serde_json::from_str(&text(
        eggopt(ROOT, &["compare", "--json", before]).arg(after.as_ref()),
        b"",
    ))
    .unwrap()
}

#[test]
fn compare_counts_what_llc_emits() {
    let out = TempDir::new().unwrap();
    succeed(eggopt(ROOT, &["fixtures/examples", "-o"]).arg(out.path()), b"");
    let comparison = compare("fixtures/examples", &out);
    let assembly =
        text(Command::new("llc-22").arg("-O3"), &fs::read(out.path().join("tour.ll")).unwrap());
    let count = |start: &str| {
        assembly
            .lines()
            .filter(|line| {
                line.starts_with(start) && !line.starts_with("\t.") && !line.starts_with("\t/")
            })
            .count()
    };
    assert_eq!(comparison["after"]["instructions"], count("\t"));
    assert_eq!(comparison["after"]["selects"], count("\tcs"));
    assert!(comparison["better"].as_u64() >= Some(2) && comparison["worse"] == 0, "{comparison}");

    let reversed = text(eggopt(ROOT, &["compare"]).arg(out.path()).arg("fixtures/examples"), b"");
    assert!(
        reversed
            .lines()
            .any(|line| line.starts_with("worse") && line.ends_with("tour:select_of_select")),
        "{reversed}"
    );
    let listing = text(
        eggopt(ROOT, &["compare", "--function", "saturating_step_back", "fixtures/examples"])
            .arg(out.path()),
        b"",
    );
    assert!(listing.lines().any(|line| line.contains("cset") && line.ends_with('<')), "{listing}");
}

#[test]
fn measuring_undoes_what_a_wrong_cost_model_does() {
    let (scratch, plain, measured) =
        (TempDir::new().unwrap(), TempDir::new().unwrap(), TempDir::new().unwrap());
    let costs = scratch.path().join("free-division.json");
    fs::write(&costs, r#"{"version": 1, "extends": "aarch64", "ops": {"divide_by_constant": 0}}"#)
        .unwrap();
    for (out, mode) in [(&plain, "--quiet"), (&measured, "--measure")] {
        succeed(
            eggopt(ROOT, &["fixtures/rewrites", mode, "--costs"])
                .arg(&costs)
                .arg("-o")
                .arg(out.path()),
            b"",
        );
    }
    let (plain, measured) =
        (compare("fixtures/rewrites", &plain), compare("fixtures/rewrites", &measured));
    assert!(plain["worse"].as_u64() > Some(0), "{plain}");
    assert_eq!(measured["worse"], 0, "{measured}");
    // It refuses the few gains that rest on a guessed frequency.
    let [measured, plain] = [measured, plain].map(|it| it["better"].as_f64().unwrap());
    assert!(measured >= 0.95 * plain, "{measured} of {plain}");
}

#[test]
fn the_counts_are_those_of_the_module_as_written() {
    let (input, out) = ("fixtures/amdgpu/flow-edge.ll", tempfile::tempdir().unwrap());
    let output = out.path().join("flow-edge.ll");
    let options = [input, "--measure", "--restructure", "always", "--report", "-", "-o"];
    let report = succeed(eggopt(ROOT, &options).arg(&output), b"");
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    let measured = &report["files"][0]["functions"][0]["measured"]["after"];
    assert_eq!(*measured, compare(input, &output)["after"]);
}

#[test]
fn a_back_end_that_aborts_is_an_error_and_no_crash() {
    let module = b"target triple = \"aarch64\"\ndefine i32 @f() {\n  %id = call i32 @llvm.amdgcn.workitem.id.x()\n  ret i32 %id\n}";
    let output = feed(&mut eggopt(ROOT, &["-", "--measure"]), module);
    assert_says(&messages(output, 2), "<stdin>: error: the back end cannot compile it");
}

#[test]
fn functions_with_odd_names_are_measured() {
    let names = ["a", r"a\0Ab", r"a\0A\0A c", r"a\0A@a", r"\01raw", r"two words\22"];
    let names = names.map(|name| format!("\"{name}\"")).into_iter().chain(["0".into(), "1".into()]);
    let triples = [
        "aarch64",
        "arm64-apple-macos",
        "amdgcn-amd-amdhsa",
        "x86_64",
        "x86_64-apple-macos",
        "x86_64-windows",
    ];
    for triple in triples {
        // A small local function has no directive before its label.
        for linkage in ["", "internal"] {
            let define = |name| {
                format!("define {linkage} i32 @{name}(i32 %x) optsize {{\n  ret i32 %x\n}}\n")
            };
            let definitions: String = names.clone().map(define).collect();
            let used: String = names.clone().map(|name| format!("ptr @{name}, ")).collect();
            let table = format!("@table = global [9 x ptr] [{used}ptr null]");
            let module = format!("target triple = \"{triple}\"\n{table}\n{definitions}");
            let options = ["-", "--measure", "--report", "-", "-o", "/dev/null"];
            let report = succeed(&mut eggopt(ROOT, &options), module.as_bytes());
            let report: Value = serde_json::from_slice(&report).unwrap();
            for index in 0..names.clone().count() {
                let function = &report["files"][0]["functions"][index];
                let instructions = function["measured"]["before"]["instructions"].as_u64();
                assert!(instructions > Some(0), "{triple} {linkage}: {function}");
            }
        }
    }
}

#[test]
fn counts_are_recalled_only_for_the_same_module_and_the_same_code_generation() {
    let module =
        "target triple = \"aarch64\"\ndefine i32 @f(i32 %x) { %r = add i32 %x, 1  ret i32 %r }";
    let other = module.replace("add", "xor");
    let space = Workspace::with(&[("f.ll", module.as_bytes()), ("g.ll", other.as_bytes())]);
    let counted = |options: &str| {
        let line = format!("{options} -o out.ll --measure --report r.json");
        space.eggopt(&line.split(' ').collect::<Vec<_>>()).expect(0, "");
        space.read_json("r.json")["files"][0]["functions"][0]["measured"]["before"]["instructions"]
            .take()
    };
    let spoil = |from: &str, to: &str| {
        for file in fs::read_dir(space.path("eggopt/measured")).unwrap() {
            let path = file.unwrap().path();
            fs::write(&path, fs::read_to_string(&path).unwrap().replace(from, to)).unwrap();
        }
    };
    assert_eq!(counted("f.ll"), 2);
    spoil("\"instructions\":2", "\"instructions\":7");
    assert_eq!(["f.ll", "g.ll", "f.ll --pic", "f.ll --mcpu cortex-a53"].map(counted), [7, 2, 2, 2]);
    spoil("}]", "");
    assert_eq!(counted("f.ll"), 2);
}
