//! `eggopt triage`.

use super::pair;
use crate::support::{Workspace, eggopt, feed, fixture};

#[test]
fn each_verdict_is_given_and_like_cases_are_grouped() {
    let space = Workspace::new();
    std::fs::create_dir(space.path("cases")).unwrap();
    let idea = std::fs::read_to_string(fixture("manual/rule-tools/idea.ll")).unwrap();
    // It is wrong from 0.0 up to 1.0, but the validator does not know what `exp` does.
    let unproved = "target triple = \"aarch64-unknown-linux-gnu\"
        define i1 @src(double %x) { %f = call double @llvm.exp.f64(double %x)  %r = fcmp ogt double %f, 1.0  ret i1 %r }
        define i1 @tgt(double %x) { %r = fcmp ogt double %x, 1.0  ret i1 %r }";
    let cases = [
        ("wrong", pair("%a = shl i32 %x, 1; %r = lshr i32 %a, 1", "%r = add i32 %x, 0")),
        ("no-gain", pair("%r = mul i32 %x, 8", "%r = shl i32 %x, 3")),
        (
            "llvm-does-it",
            pair(
                "%a = or i32 %x, %y; %b = and i32 %x, %y; %r = add i32 %a, %b",
                "%r = add i32 %x, %y",
            ),
        ),
        (
            "eggopt-does-it",
            pair(
                "%a = and i32 %x, 1; %h = lshr i32 %x, 1; %r = add i32 %a, %h",
                "%h = lshr i32 %x, 1; %r = sub i32 %x, %h",
            ),
        ),
        ("unproved", unproved.into()),
        ("missed-again", idea.replace("%size", "%bytes").replace("15", "63").replace("-16", "-64")),
        ("missed", idea),
    ];
    cases.iter().for_each(|(name, text)| space.write(&format!("cases/{name}.ll"), text));

    let args = ["triage", "cases", "--no-undef-inputs", "--json"];
    let printed = feed(&mut eggopt(&space, &args), b"");
    assert_eq!(printed.status.code(), Some(1));
    let report: serde_json::Value = serde_json::from_slice(&printed.stdout).unwrap();
    assert_eq!(report["cases"].as_array().unwrap().len(), cases.len());
    for case in report["cases"].as_array().unwrap() {
        let expected = format!("cases/{}", case["verdict"].as_str().unwrap());
        assert!(case["file"].as_str().unwrap().starts_with(&expected), "{case}");
    }

    space.write("cases/lone.ll", "define void @src() {\n  ret void\n}\n");
    let reply = space.eggopt(&args[..3]);
    reply.expect(1, "cases/lone.ll: error: it defines no function @tgt");
    reply.expect(1, "cases/wrong.ll: wrong\n    the target does what the source cannot");
    reply.expect(1, "by rest-of-half");
    reply.expect(1, ")\n    cases/missed-again.ll\n    cases/missed.ll\n");
    reply.expect(
        1,
        "wrong: 1, no gain: 1, LLVM does it: 1, eggopt does it: 1, missed: 2; unproved: 1",
    );
    space.eggopt(&["triage", "cases/unproved.ll"]).expect(3, "cases/unproved.ll: unproved");
    space.eggopt(&["triage", "cases/lone.ll"]).expect(2, "no function @tgt");
    space
        .eggopt(&[
            "triage",
            "cases/missed.ll",
            "--rules",
            &fixture("manual/rule-tools/wraps.rules"),
        ])
        .expect(0, "by rounding-wraps");
}
