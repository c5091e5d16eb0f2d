//! The fixtures against their expected output, which `scripts/refresh-fixtures` writes.
//!
//! A comment above each function says what must happen, so that a refresh cannot hide a loss:
//! `; uses: RULE...` or `; unchanged`.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{ROOT, eggopt, optimize, succeed, text};

fn fixtures() -> Vec<String> {
    let mut found = Vec::new();
    for folder in ["examples", "folds", "loops", "rewrites", "survival"] {
        for entry in fs::read_dir(format!("{ROOT}/fixtures/{folder}")).unwrap() {
            found.push(format!("fixtures/{folder}/{}", entry.unwrap().file_name().display()));
        }
    }
    assert!(found.len() >= 9);
    found
}

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

#[test]
fn each_gives_its_expected_output_on_any_number_of_threads() {
    for fixture in fixtures() {
        let expected = read(&fixture.replace("fixtures/", "fixtures/expected/"));
        for jobs in ["1", "3"] {
            let (output, _) = optimize(&fixture, "", &["-j", jobs]);
            assert!(
                output == expected,
                "{fixture} differs; see scripts/refresh-fixtures:\n{output}"
            );
        }
    }
}

#[test]
fn each_function_does_what_its_comment_says() {
    for fixture in fixtures() {
        let source = read(&fixture);
        let claims: Vec<&str> = source
            .lines()
            .filter(|line| line.starts_with("; uses: ") || *line == "; unchanged")
            .collect();
        let (_, functions) = optimize(&fixture, "", &[]);
        assert_eq!(claims.len(), functions.len(), "{fixture}");
        for (claim, function) in claims.into_iter().zip(functions) {
            assert_eq!(function["changed"], claim != "; unchanged", "{fixture}: {function}");
            for rule in claim.split(' ').skip(2) {
                assert!(function["rules"][rule].is_u64(), "{fixture}: no {rule} in {function}");
            }
        }
    }
}

/// The validator does not find every closed form and invariant. Generated functions check those.
#[test]
fn every_change_is_proved() {
    let is_provable =
        |it: &String| !it.starts_with("fixtures/loops") && !it.ends_with("unproved.ll");
    for fixture in fixtures().into_iter().filter(is_provable) {
        assert_eq!(
            optimize(&fixture, "", &["--verify"]).0,
            optimize(&fixture, "", &[]).0,
            "{fixture}"
        );
    }
}

#[test]
fn every_output_compiles_under_each_cost_model_and_effort() {
    for fixture in fixtures() {
        for options in [
            ["--costs", "aarch64", "--effort", "high"],
            ["--costs", "generic", "--effort", "low"],
            ["--costs", "amdgpu", "--restructure", "auto"],
            ["--no-undef-inputs", "--quiet", "--restructure", "always"],
        ] {
            succeed(
                Command::new("llc-22").arg("-O3"),
                optimize(&fixture, "", &options).0.as_bytes(),
            );
        }
    }
}

#[test]
fn the_form_of_a_saturating_subtract_does_not_matter() {
    let (output, _) = optimize("fixtures/rewrites/saturating.ll", "", &[]);
    for form in ["intrinsic", "select", "maximum"] {
        assert!(
            output.contains(&format!("@as_{form}(i32 %x, i32 %y) {{\n  ret i32 %x\n}}")),
            "{output}"
        );
    }
}

#[test]
fn an_input_is_frozen_only_if_it_may_be_undef_and_is_read_twice() {
    let frozen = |options: &[&str]| {
        let (output, _) = optimize("fixtures/survival/undef.ll", "", options);
        let bodies = output.split("\ndefine ").skip(1).filter(|body| body.contains(" = freeze "));
        bodies.map(|body| body.split(['@', '(']).nth(1).unwrap().to_owned()).collect::<Vec<_>>()
    };
    let expected = [
        "argument",
        "load",
        "call_result",
        "loop_phi",
        "address_after_a_call_that_may_not_return",
        "address_on_one_path",
        "only_compared",
    ];
    assert_eq!(frozen(&[]), expected);
    assert_eq!(frozen(&["--no-undef-inputs", "--strict-undef"]), expected);
    assert_eq!(frozen(&["--strict-undef", "--no-undef-inputs"]), [""; 0]);
    assert_eq!(frozen(&["--disable", "add-freeze"]), [""; 0]);
}

#[test]
fn names_locations_and_weights_go_to_what_replaces_an_instruction() {
    let (output, _) = optimize("fixtures/survival/debug-info.ll", "", &[]);
    let select = output
        .lines()
        .find(|line| line.contains("%second = select i1 %low, i32 %x, i32 0"))
        .unwrap();
    assert!(select.contains("!dbg") && select.contains("!prof"), "{output}");
    assert!(
        output.contains("#dbg_value(i32 %second") && output.contains("#dbg_value(i32 poison"),
        "{output}"
    );
}

#[test]
fn new_branches_and_selects_have_weights_and_speculated_code_has_no_location() {
    let (output, _) = optimize("fixtures/survival/profile.ll", "", &[]);
    for weights in ["i32 20, i32 703}", "i32 700, i32 3}", "i32 45, i32 55}"] {
        assert!(output.contains(weights), "{output}");
    }
    let line = |start| output.lines().find(|line| line.trim().starts_with(start)).unwrap();
    assert!(
        !line("%grown = ").contains("!dbg") && line("%result = select").contains("!prof"),
        "{output}"
    );
}

#[test]
fn the_records_of_a_deleted_block_do_not_turn_up_in_a_new_one() {
    let source = read("fixtures/survival/debug-info.ll");
    let (_, metadata) = source.split_once("!llvm.dbg.cu").unwrap();
    let mut module = String::from("define void @folded(i32 %x) !dbg !3 {\n  br label %b0\n");
    for block in 0..40 {
        let next = block + 1;
        module += &format!(
            "b{block}:\n  br i1 false, label %dead{block}, label %b{next}\ndead{block}:\n  \
             #dbg_value(i32 %x, !6, !DIExpression(), !7)\n  br label %b{next}\n"
        );
    }
    module += "b40:\n  ret void\n}\n";
    for function in 0..40 {
        module += &format!(
            "define i8 @split{function}(i32 %a, i32 %b) {{\n  %o = call i8 @llvm.ucmp.i8.i32(i32 %a, i32 %b)\n  \
             switch i8 %o, label %x [ i8 0, label %y  i8 1, label %z ]\nx:\n  ret i8 3\ny:\n  ret i8 9\nz:\n  ret i8 7\n}}\n"
        );
    }
    let module = format!("{module}!llvm.dbg.cu{metadata}");
    let output = text(&mut eggopt(ROOT, &["-", "--restructure", "always"]), module.as_bytes());
    assert!(!output.contains("#dbg_value"), "{output}");
}

#[test]
fn the_low_bits_of_an_address_follow_from_the_alignment_of_its_object() {
    let module = "@table = global [8 x i32] zeroinitializer, align 16
        define i64 @f() {
          %slot = alloca i64, align 32
          %entry = getelementptr i8, ptr @table, i64 20
          %a = ptrtoint ptr %slot to i64
          %b = ptrtoint ptr %entry to i64
          %both = or i64 %a, %b
          %low = and i64 %both, MASK
          ret i64 %low
        }";
    let output = |mask| text(&mut eggopt(ROOT, &["-"]), module.replace("MASK", mask).as_bytes());
    assert!(output("15").contains("ret i64 4"));
    assert!(output("31").contains("ret i64 %"));
}

#[test]
fn merged_effects_promise_only_what_all_did() {
    let (output, _) = optimize("fixtures/merged-promises.ll", "", &[]);
    let body = &output[output.find("define").unwrap()..];
    assert_eq!((body.matches("store ").count(), body.matches("@log(").count()), (1, 2), "{body}");
    for lost in ["align 4", "nonnull", "nontemporal", "tail call"] {
        assert!(!body.contains(lost), "{lost} in {body}");
    }
    assert!(body.contains("i32 noundef %x"), "{body}");
}
