//! What users have stored with a release still opens, whole. The build of cdee17c wrote or read all of
//! `fixtures/older/release-0.1`.

use serde_json::Value;
use snapbox::dir::copy_template;

use crate::support::{Workspace, fixture, printed};

fn stored() -> Workspace {
    let space = Workspace::new();
    copy_template(fixture("older/release-0.1"), &space).unwrap();
    space
}

#[track_caller]
fn assert_holds_all_of(new: &Value, old: &Value, path: &str) {
    match old {
        Value::Object(keys) => keys
            .iter()
            .for_each(|(key, it)| assert_holds_all_of(&new[key], it, &format!("{path}.{key}"))),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, it)| assert_holds_all_of(&new[at], it, path))
        }
        Value::Number(number) => assert_eq!(number.as_f64(), new.as_f64(), "{path}"),
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn rules_are_proved_and_used() {
    let space = stored();
    space.eggopt(&["rules", "check", "mine.rules"]).expect(0, "8 proved");
    space.eggopt(&["in/sum.ll", "--rules=mine.rules"]).expect(0, "icmp ugt i32 %size, -16");
}

#[test]
fn a_cost_file_keeps_every_value() {
    let space = stored();
    for file in ["aarch64.json", "amdgpu.json"] {
        assert_holds_all_of(
            &printed(&space, &["cost", "--model", "--costs", file]),
            &space.read_json(file),
            file,
        );
    }
}

#[test]
fn a_report_keeps_every_value_in_either_form() {
    let space = stored();
    let merged = printed(&space, &["merge-reports", "report.json"]);
    assert_holds_all_of(&merged["files"], &space.read_json("report.json")["files"], "report.json");
    let line = serde_json::from_str(space.read("report.jsonl").lines().nth(1).unwrap()).unwrap();
    assert_holds_all_of(
        &printed(&space, &["merge-reports", "report.jsonl"])["files"][0],
        &line,
        "report.jsonl",
    );
}

#[test]
fn a_batch_s_records_are_read_and_the_batch_resumes() {
    let space = stored();
    let compared = printed(&space, &["compare", "in", "out", "--json"]).to_string();
    assert!(compared.contains("usub-sat-of-add"), "only the record has the rules: {compared}");
    space.eggopt(&["in", "-o", "out", "--resume", "--report=new.json"]).expect(0, "");
    assert_eq!(space.read_json("new.json")["files"][0]["functions"][0]["changed"], true);
}
