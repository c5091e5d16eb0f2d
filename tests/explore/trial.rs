//! `eggopt rules try` and `eggopt rules list --stats`.

use serde_json::Value;

use super::{AARCH64, function, json, output};
use crate::support::{Workspace, eggopt, fixture};

fn named<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["rules"].as_array().unwrap().iter().find(|rule| rule["name"] == name).unwrap()
}

#[test]
fn the_change_in_machine_code_is_what_compare_finds() {
    let (space, corpus, rules) = (
        Workspace::new(),
        fixture("manual/rule-tools/corpus"),
        fixture("manual/rule-tools/wraps.rules"),
    );
    let report = json(&space, &["rules", "try", &rules, &corpus, "--json"]);
    let rule = named(&report, "rounding-wraps");
    assert_eq!((&report["functions"], &rule["uses"]), (&3.into(), &2.into()));
    assert_eq!(report["proofs"][0]["verdict"], "proved");
    output(&space, &[&corpus, "-o", "without"]);
    output(&space, &[&corpus, "-o", "with", "--rules", &rules]);
    let compared = json(&space, &["compare", "without", "with", "--json"]);
    let counts = |places: &Value| {
        let mut counts: Vec<String> = places
            .as_array()
            .unwrap()
            .iter()
            .map(|place| format!("{} {}", place["before"], place["after"]))
            .collect();
        counts.sort();
        counts
    };
    assert_eq!(counts(&rule["places"]).len(), 2);
    assert_eq!(counts(&rule["places"]), counts(&compared["differences"]));
}

#[test]
fn each_rule_answers_for_its_own_effect_and_regressions_come_first() {
    let space = Workspace::new();
    let wraps = "%a = add i32 %x, 7; %b = and i32 %a, -8; %w = icmp ult i32 %b, %x; %m = select i1 %w, i32 %y, i32 %x";
    let functions = [
        function("gains", &format!("{wraps}; %r = mul i32 %m, %m")),
        function(
            "both",
            &format!(
                "{wraps}; store volatile i32 %m, ptr null; %r = call i32 @llvm.cttz.i32(i32 %y, i1 false)"
            ),
        ),
        function("loses", "%r = call i32 @llvm.cttz.i32(i32 %y, i1 false)"),
    ];
    space.write("code.ll", &(AARCH64.to_owned() + &functions.concat()));
    // This model is wrong about `cttz`, so the second rule makes the machine code worse.
    space.write("costs.json", r#"{"version": 1, "extends": "aarch64", "ops": {"count_bits": 50}}"#);
    let count = "(rule count (cttz ?x) => (ctpop (and (not ?x) (add ?x -1))))";
    let rules = std::fs::read_to_string(fixture("manual/rule-tools/wraps.rules")).unwrap()
        + count
        + "(rule idle (bitreverse (bitreverse ?x)) => ?x)";
    space.write("new.rules", &rules);
    let args = ["rules", "try", "new.rules", "code.ll", "--costs", "costs.json", "--json"];
    let report = json(&space, &args);
    let changes = |places: &Value| -> Vec<i64> {
        let count = |counts: &Value| counts["instructions"].as_i64().unwrap();
        places
            .as_array()
            .unwrap()
            .iter()
            .map(|place| (count(&place["after"]) - count(&place["before"])).signum())
            .collect()
    };
    assert_eq!(changes(&named(&report, "rounding-wraps")["places"]), [-1, -1]);
    assert_eq!(changes(&named(&report, "count")["places"]), [1, 1]);
    assert_eq!(named(&report, "idle")["matches"], 0);
    let together = changes(&report["places"]);
    assert!(together[0] == 1 && together.contains(&-1), "{together:?}");
    space.eggopt(&args[..6]).expect(0, "count\n  worse");
}

#[test]
fn a_wrong_rule_is_not_measured() {
    let reply = Workspace::new().eggopt(&[
        "rules",
        "try",
        &fixture("manual/rule-tools/guess.rules"),
        &fixture("manual/rule-tools/corpus"),
    ]);
    reply.expect(1, "`rounding-wraps` is wrong");
    assert!(!reply.text.contains("Together"), "{}", reply.text);
}

#[test]
fn json_has_the_counterexample_of_a_wrong_rule() {
    let (rules, corpus) =
        (fixture("manual/rule-tools/guess.rules"), fixture("manual/rule-tools/corpus"));
    let args = ["rules", "try", &rules, &corpus, "--json"];
    let space = Workspace::new();
    let reply = eggopt(&space, &args).output().unwrap();
    assert_eq!(reply.status.code(), Some(1));
    let report: Value = serde_json::from_slice(&reply.stdout).unwrap();
    let proof = &report["proofs"][0];
    assert_eq!([&proof["name"], &proof["verdict"]], ["rounding-wraps", "wrong"]);
    assert!(proof["counterexample"][0].as_str().unwrap().starts_with("?x = i"), "{report}");
    assert!(report["rules"].is_null() && report["version"] == 1, "{report}");
}

#[test]
fn stats_tell_used_unused_dead_and_explosive_rules_apart() {
    let (space, corpus) = (Workspace::new(), fixture("manual/rule-tools/corpus"));
    space.write(
        "more.rules",
        "(rule swell (and ?x ?y) => (and (or ?x (bitreverse ?x)) (and (or ?x (not (bitreverse ?x))) (bitreverse (bitreverse ?y)))))
         (rule detour (sub ?x ?y) => (not (add (not ?x) ?y)))
         (rule idle (ctpop (bswap ?x)) => (ctpop ?x))",
    );
    let report = json(
        &space,
        &[
            "rules",
            "list",
            "more.rules",
            &fixture("manual/rule-tools/wraps.rules"),
            "--stats",
            &corpus,
            "--no-undef-inputs",
            "--json",
        ],
    );
    assert_eq!(report["rules"].as_array().unwrap().len(), 4);
    for (name, remark) in
        [("rounding-wraps", ""), ("detour", "unused"), ("idle", "dead"), ("swell", "explosive")]
    {
        assert_eq!(named(&report, name)["remark"], remark, "{report}");
    }
    let table = output(&space, &["rules", "list", "--stats", &corpus, "--disable", "saturating"]);
    assert!(table.contains("into-select") && !table.contains("usub-sat-of-add"), "{table}");
}

#[test]
fn a_bad_module_is_named_and_the_rest_are_measured() {
    let space = Workspace::new();
    space.write("bad.ll", "define");
    let (rules, corpus) =
        (fixture("manual/rule-tools/wraps.rules"), fixture("manual/rule-tools/corpus"));
    let reply = space.eggopt(&["rules", "try", &rules, &corpus, "bad.ll"]);
    reply.expect(1, "bad.ll:1:");
    reply.expect(1, "2 better, 0 worse");
}
