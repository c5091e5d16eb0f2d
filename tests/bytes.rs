//! Predicted sizes against those that llc-22 makes, and rewrites that only look like gains.

use std::process::Command;

use crate::support::{ROOT, eggopt, fixture, functions_of, optimize, succeed, text};

const TARGETS: [&str; 4] = ["aarch64", "x86_64", "riscv64", "riscv32"];

/// A fixture for the target, each of its functions with these attributes.
fn module(name: &str, target: &str, attributes: &str) -> String {
    let features = if target.starts_with("riscv") { "+m,+f,+d,+c" } else { "" };
    let body = std::fs::read_to_string(fixture(name)).unwrap();
    format!(
        "target triple = \"{target}-unknown-linux-gnu\"\n{body}\n\
         attributes #0 = {{ nounwind {attributes} \"target-features\"=\"{features}\" }}"
    )
}

/// The name and size of each section of code or read-only data.
fn sections(module: &str) -> Vec<(String, f64)> {
    let mut llc = Command::new("llc-22");
    llc.args(["-filetype=obj", "-relocation-model=pic", "-function-sections"]);
    let code = succeed(llc.arg("-enable-machine-outliner=never"), module.as_bytes());
    let table = text(Command::new("llvm-size-22").args(["-A", "-"]), &code);
    let section = |line: &str| {
        let mut words = line.split_whitespace();
        let name = words.next()?;
        let name = name.strip_prefix(".text.").or(name.strip_prefix(".rodata."))?;
        Some((name.to_owned(), words.next()?.parse().ok()?))
    };
    table.lines().filter_map(section).collect()
}

/// With its jump tables. A function named for a section of the constant pool is its only user.
fn size_of(function: &str, sections: &[(String, f64)]) -> f64 {
    let is_own = |name: &str| name == function || function.ends_with(&format!("_in_{name}"));
    sections.iter().filter(|it| is_own(&it.0)).map(|it| it.1).sum()
}

#[test]
fn each_kind_of_code_is_predicted_to_a_quarter_or_one_instruction() {
    let mut misses = Vec::new();
    for target in &TARGETS[..3] {
        for attributes in ["", "optsize minsize"] {
            let module = module("bytes/kinds.ll", target, attributes);
            let report = text(&mut eggopt(ROOT, &["cost", "--json", "-"]), module.as_bytes());
            let (functions, sections) = (functions_of(&report), sections(&module));
            assert!(functions.len() > 10);
            for function in functions {
                let name = function["name"].as_str().unwrap();
                let (predicted, real) =
                    (function["bytes"].as_f64().unwrap(), size_of(name, &sections));
                if (predicted - real).abs() > (real / 4.0).max(4.0) {
                    misses.push(format!("{target} {attributes} @{name}: {predicted}, not {real}"));
                }
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn no_idiom_grows_into_a_form_that_the_target_selects_badly() {
    let (mut grown, mut shrunk) = (Vec::new(), Vec::new());
    for target in TARGETS {
        let module = module("bytes/idioms.ll", target, "optsize minsize");
        let (before, after) = (sections(&module), sections(&optimize("-", &module, &[]).0));
        for (name, old) in &before {
            let new = size_of(name, &after);
            grown.extend((new > *old).then(|| format!("{target} @{name}: {old} to {new}")));
            shrunk.extend((new < *old).then(|| format!("{target} @{name}")));
        }
    }
    assert!(grown.is_empty(), "{grown:#?}");
    for gain in ["aarch64 @decrement_above_one", "aarch64 @signed_difference_overflows"] {
        assert!(shrunk.iter().any(|it| it == gain), "{gain} is not among {shrunk:#?}");
    }
}

/// Three functions share their stores through the machine outliner, until one proves its own dead.
#[test]
fn a_gain_stays_although_it_raises_the_others_share_of_outlined_code() {
    let stores: String =
        (0..12).map(|at| format!("store volatile i32 {}, ptr %p\n", 1000 + 7 * at)).collect();
    let function = |name: &str, tested: &str| {
        format!(
            "define void @{name}(ptr %p, i32 noundef %x, i32 noundef %y) minsize optsize nounwind {{\n\
             %s = add nuw i32 %x, %y\n%same = call i32 @llvm.usub.sat.i32(i32 %s, i32 %y)\n\
             %c = icmp ne i32 {tested}, %x\nbr i1 %c, label %stores, label %done\n\
             stores:\n{stores}br label %done\ndone:\nret void\n}}\n"
        )
    };
    let bodies = [function("dead", "%same"), function("b", "%y"), function("c", "%y")].concat();
    let module = format!("target triple = \"aarch64-unknown-linux-gnu\"\n{bodies}");
    let (_, functions) = optimize("-", &module, &["--measure"]);
    let growth = |at: usize| {
        let bytes = |side: &str| functions[at]["measured"][side]["bytes"].as_i64().unwrap();
        bytes("after") - bytes("before")
    };
    assert!(functions[0]["changed"] == true && growth(1) > 0, "{functions:?}");
    assert!((0..3).map(growth).sum::<i64>() < 0, "{functions:?}");
}
