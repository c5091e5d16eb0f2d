//! `eggopt rules export`.

use std::process::Command;

use super::output;
use crate::support::{Workspace, feed, fixture, succeed};

#[test]
fn a_pair_is_right_if_and_only_if_its_rule_is() {
    let space = Workspace::new();
    space.write(
        "some.rules",
        "(rule conditional (and (shl ?x #c) #m) => (shl ?x #c) (if (eq (shl -1 #c) (and #m (shl -1 #c)))))
         (rule casts (ult (zext ?x) (zext (as ?x ?y))) => (ult ?x ?y))
         (rule fields (uadd.overflow ?x ?y) => (ult (uadd.value ?x ?y) ?x))
         (rule thaw (freeze ?x) => ?x (if (well-defined ?x)))
         (rule low (as i8 (trunc (as i16 (load ?p)))) => (load ?p) (if little-endian))
         (rule floats (folt (fabs ?x) #c) => false (if (fole #c 0.0)))
         (rule edges (abs.poison (scmp ?x ?y)) => (zext (ne ?x ?y)))",
    );
    for name in
        ["conditional", "casts", "fields", "thaw", "edges", "usub-sat-of-add"].into_iter().chain([
            "round-up",
            "eq-in-bounds-null",
            "low",
            "floats",
            "lane-just-set",
            "reduce-umin-of-splat",
        ])
    {
        output(
            &space,
            &["rules", "export", name, "--rules", "some.rules", "--width", "16", "-o", "pair.ll"],
        );
        space.eggopt(&["verify", "pair.ll", "--strict-undef"]).expect(0, "proved");
    }
    output(
        &space,
        &["rules", "export", &fixture("manual/rule-tools/guess.rules"), "-o", "pair.ll"],
    );
    space.eggopt(&["verify", "pair.ll"]).expect(1, "refuted");
    space.eggopt(&["rules", "export", "some.rules"]).expect(2, "it holds 7 rules");
    space
        .eggopt(&["rules", "export", "usub-sat-of-ad"])
        .expect(2, "did you mean `usub-sat-of-add`?");
    space.eggopt(&["rules", "export", "into-select"]).expect(2, "is built in");
}

/// Whether the test that is exported for a rule passes with LLVM 22, and the test.
fn run_lit(rule: &str) -> (bool, String) {
    let space = Workspace::new();
    space.write("one.rules", rule);
    let test = output(&space, &["rules", "export", "one.rules", "--format", "lit"]);
    space.write("test.ll", &test);
    let combined =
        succeed(Command::new("opt-22").args(["-passes=instcombine", "-S"]), test.as_bytes());
    let checked = feed(Command::new("FileCheck-22").arg(space.path("test.ll")), &combined);
    (checked.status.success(), test + &String::from_utf8_lossy(&checked.stderr))
}

#[test]
fn a_lit_test_passes_where_llvm_has_the_fold() {
    let (passes, test) = run_lit("(rule back (sub (ptrtoint (gep ?p ?a)) (ptrtoint ?p)) => ?a)");
    assert!(passes && test.contains("@use.ptr(ptr"), "{test}");
    let (passes, test) = run_lit("(rule undo (sub (add ?x ?y) ?y) => ?x)");
    assert!(passes, "{test}");
    for variant in [
        "@undo(",
        "@undo_commuted(",
        "@undo_vector(",
        "@undo_multi_use(",
        "@undo_negative_operand(",
    ] {
        assert!(test.contains(&format!("; CHECK-LABEL: {variant}")), "no {variant} in\n{test}");
    }
}

#[test]
fn a_lit_test_fails_where_llvm_lacks_it() {
    let (passes, test) =
        run_lit(&std::fs::read_to_string(fixture("manual/rule-tools/wraps.rules")).unwrap());
    assert!(!passes && test.contains("_negative_condition("), "{test}");
    let (_, test) = run_lit("(rule cap (ult (add.nuw ?x #c) #d) => false (if (uge #c #d)))");
    assert!(
        test.contains("@cap_negative_flag(") && test.contains("@cap_negative_condition("),
        "{test}"
    );
}

#[test]
fn floats_lanes_and_counters_are_exported() {
    let (passes, test) = run_lit("(rule back (fneg (fneg ?x)) => ?x)");
    assert!(passes && test.contains("<2 x float>"), "{test}");
    let (_, test) = run_lit("(rule same (fadd.nnan (fneg ?x) ?x) => 0.0)");
    assert!(test.contains("_negative_flag(") && test.contains("ret float 0.0"), "{test}");
    let (passes, test) = run_lit("(rule set (extractelement (insertelement ?v ?x #i) #i) => ?x)");
    assert!(passes && test.contains("<4 x i32>"), "{test}");

    let space = Workspace::new();
    let test =
        output(&space, &["rules", "export", "sign-cleared-as-fabs", "--format=lit", "--width=64"]);
    assert!(test.contains("@llvm.fabs.f64"), "{test}");
    space.write("nested.rules", "(rule nested (rec (rec ?a 0) 0) => ?a)");
    space.eggopt(&["rules", "export", "nested.rules"]).expect(2, "no single loop has");
    space.write("wrong.rules", "(rule sum (add (rec ?a ?s) ?x) => (rec ?a ?s) (if (eq ?s 1)))");
    space.write("right.rules", "(rule same (eq (rec ?a 1) (rec ?b 1)) => (eq ?a ?b))");
    for (file, status, verdict) in [("wrong.rules", 1, "refuted"), ("right.rules", 0, "proved")] {
        output(&space, &["rules", "export", file, "--width=8", "-o", "pair.ll"]);
        space.eggopt(&["verify", "pair.ll", "--no-undef-inputs"]).expect(status, verdict);
    }
    assert!(run_lit(&space.read("right.rules")).1.contains("; CHECK:       loop.body:"));
}
