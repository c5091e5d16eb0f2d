//! Why a rule was not used: `eggopt rules try` and `eggopt explain --rule`.

use super::{AARCH64, function, json, output};
use crate::support::Workspace;

const RULES: &str = "
    (rule wraps (ult (and (add ?x #c) #m) ?x) => (ugt ?x #m) (if (eq #m (not #c))))
    (rule long-xor (xor ?x ?y) => (sub (or ?x ?y) (and ?x ?y)))";

fn corpus() -> Workspace {
    let space = Workspace::new();
    let wraps = |mask| {
        format!(
            "%a = add i32 %x, 7; %b = and i32 %a, {mask}; %w = icmp ult i32 %b, %x; %r = zext i1 %w to i32"
        )
    };
    let xor = |name, body| {
        function(name, body).replace("(i32 %x, i32 %y)", "(i32 noundef %x, i32 noundef %y)")
    };
    let functions = [
        function("used", &wraps(-8)),
        function("_Z5otherv", &wraps(-64)),
        xor("dearer", "%r = xor i32 %x, %y"),
        xor("beaten", "%a = xor i32 %x, %y; %r = xor i32 %a, %y"),
    ];
    space.write("in.ll", AARCH64.to_owned() + &functions.concat());
    space.write("my.rules", RULES);
    space
}

#[test]
fn each_match_is_listed_under_its_fate() {
    let space = corpus();
    let report = json(&space, &["rules", "try", "my.rules", "in.ll", "--json"]);
    for (rule, function, value, fate, why) in [
        (0, "used", "%w", "used", "saves"),
        (0, "_Z5otherv", "%w", "condition_failed", "(eq #m (not #c))"),
        (1, "dearer", "%r", "cost_more", "more"),
        (1, "beaten", "%r", "other_form_won", "another"),
    ] {
        let fates = report["rules"][rule]["fates"].as_array().unwrap();
        let is_there = |it: &serde_json::Value| {
            it["function"] == function
                && it["fate"] == fate
                && it["why"].as_str().unwrap().contains(why)
                && (it["value"] == value || fate == "other_form_won")
        };
        assert!(fates.iter().any(is_there), "{function}: {fates:#?}");
    }
    let told = space.eggopt(&["rules", "try", "my.rules", "in.ll"]);
    told.expect(0, "a condition failed at 1 place\n    in.ll other()\n      %w = (ult %b %x)");
}

#[test]
fn a_full_graph_is_named_as_the_limit() {
    let space = Workspace::new();
    let lines: String = (0..60).map(|at| format!("%v{} = mul i32 %v{at}, %y;", at + 1)).collect();
    space.write(
        "in.ll",
        function("f", &format!("%v0 = sub i32 %x, %y; {lines} %r = sub i32 %v60, %x")),
    );
    let long = (0..40).fold("?x".into(), |term: String, at| {
        format!("({} {term})", ["bswap", "ctlz", "bitreverse"][at % 3])
    });
    space.write("my.rules", format!("(rule bloat (mul ?x ?y) => (mul {long} ?y))"));
    let args = ["explain", "in.ll", "--rules=my.rules", "--trust-rules", "--rule=bloat", "--json"];
    let matches = json(&space, &args)["eggopt"]["matches"].take();
    assert!(matches.as_array().unwrap().iter().any(|it| it["fate"] == "limit_hit"), "{matches:#}");
}

#[test]
fn explain_finds_a_function_with_the_rule_and_shows_its_match() {
    let space = corpus();
    let explain = |rule: &str, more: &[&str]| {
        output(&space, &[&["explain", "in.ll", "--rules=my.rules", rule], more].concat())
    };
    assert!(explain("--rule=wraps", &[]).starts_with("@used in"));
    let told = explain("--rule=long-xor", &["--function=dearer"]);
    assert!(
        told.contains("it did not pay") && told.contains("by long-xor: (xor %x %y) =>"),
        "{told}"
    );
    space
        .eggopt(&["explain", "in.ll", "--rule=wrap", "--rules=my.rules"])
        .expect(2, "did you mean `wraps`?");
    space
        .eggopt(&["explain", "in.ll", "--rule=lane-of-splat"])
        .expect(2, "none of its functions has");
}
