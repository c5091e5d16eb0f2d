//! `eggopt explain` on what gets worse, and on what measured mode chooses.

use serde_json::Value;

use super::{FREE_DIVISION, MIXED, json, output};
use crate::support::{Workspace, fixture};

#[test]
fn the_edit_to_blame_is_the_one_at_which_compare_sees_the_loss() {
    let space = Workspace::new();
    space.write("in.ll", MIXED);
    let explained = &json(&space, &["explain", "in.ll", FREE_DIVISION, "--json"])["eggopt"];
    let (blame, culprit) = (&explained["blame"], &explained["blame"]["culprit"]);
    assert!(explained["verdict"] == "worse" && blame["edits"].as_u64() > Some(1), "{blame:#}");
    let counts = |option: String| {
        output(&space, &["in.ll", "-o", "out.ll", FREE_DIVISION, &option]);
        json(&space, &["compare", "in.ll", "out.ll", "--json"])["after"].take()
    };
    let edit = culprit["first"].as_u64().unwrap();
    assert_eq!(counts(format!("--edit-limit={}", edit - 1)), culprit["before"]);
    assert_eq!(counts(format!("--edit-limit={edit}")), culprit["after"]);
    let divisions = |side: usize| culprit["ir"][side].as_str().unwrap().matches("udiv").count();
    assert!(divisions(1) > divisions(0), "{culprit:#}");
    assert!(!culprit["ir"].to_string().contains(", !dbg"), "those numbers shift with every edit");
    let remedy = &culprit["without"][0];
    assert_eq!(counts(format!("--disable={}", remedy["rule"].as_str().unwrap())), remedy["after"]);

    let told = space.eggopt(&["explain", "in.ll", FREE_DIVISION, "--function=Grid::mix"]);
    for part in ["Grid::mix() in in.ll", "Regression: ", &format!("Edit {edit} of")] {
        told.expect(0, part);
    }
    assert!(json(&space, &["explain", "in.ll", "--json"])["eggopt"]["blame"].is_null());
    space
        .eggopt(&["explain", "in.ll", "--blame"])
        .expect(0, "No edit makes the machine code worse");
}

#[test]
fn a_measured_result_is_explained_as_it_is_written() {
    let space = Workspace::new();
    space.write("in.ll", MIXED);
    let kernels = ["amdgpu/sink-load.ll", "amdgpu/steer-scheduler.ll"].map(fixture);
    for (file, option) in
        [("in.ll", FREE_DIVISION), (&kernels[0], "--effort=high"), (&kernels[1], "--effort=low")]
    {
        output(&space, &[file, "-o", "out.ll", "--measure", option, "--report=report.json"]);
        let reported = &space.read_json("report.json")["files"][0]["functions"][0];
        let name = reported["name"].as_str().unwrap();
        let explained = &json(
            &space,
            &["explain", file, "--function", name, "--measure", option, "--json"],
        )["eggopt"];
        assert_eq!(explained["after"]["machine"], reported["measured"]["after"], "{name}");
        assert_ne!(explained["verdict"], "worse");
        let changes = explained["changes"].as_array().unwrap();
        let links: Vec<&Value> =
            changes.iter().flat_map(|it| it["chain"].as_array().unwrap()).collect();
        for rule in
            reported["rules"].as_object().unwrap().keys().filter(|it| *it != "steer-scheduler")
        {
            assert!(
                links.iter().any(|link| link["rule"] == **rule),
                "{name}: no {rule} in {changes:?}"
            );
        }
    }
}

#[test]
fn a_value_has_one_name_in_the_diff_and_in_the_changes() {
    let space = Workspace::new();
    space.write("in.ll", MIXED);
    let explained = &json(&space, &["explain", "in.ll", FREE_DIVISION, "--json"])["eggopt"];
    let (after, changes) =
        (explained["after"]["ir"].as_str().unwrap(), explained["changes"].to_string());
    let new: Vec<_> = after.lines().filter_map(|line| line.trim().split_once(" = udiv")).collect();
    assert_eq!(new.len(), 2, "{after}");
    for (name, _) in new {
        assert!(changes.contains(&format!("+ {name} = udiv")), "no {name} in {changes}");
    }
}

#[test]
fn only_source_files_are_quoted() {
    let space = Workspace::new();
    for (file, quoted) in [("grid.c", Value::from("two")), ("notes.txt", Value::Null)] {
        space.write(file, "one\r\ntwo\r\n");
        space.write("in.ll", MIXED.replace("grid.c", file));
        let source = json(&space, &["explain", "in.ll", "--json"])["eggopt"]["source"].take();
        let line = source.as_array().unwrap().iter().find(|it| it["is_changed"] == true).unwrap();
        assert_eq!((&line["place"], &line["text"]), (&format!("{file}:2").into(), &quoted));
    }
}

#[test]
fn a_higher_effort_is_advised_only_if_there_is_one() {
    let space = Workspace::new();
    space.write("in.ll", super::function("f", "%a = mul i32 %x, %y; %r = xor i32 %a, %y"));
    space.write("endless.rules", "(rule grow (mul ?x ?y) => (mul (ctlz ?x) (bswap ?y)))");
    let told = |effort| {
        output(&space, &["explain", "in.ll", "--rules=endless.rules", "--trust-rules", effort])
    };
    assert!(told("--effort=low").contains("a higher --effort"));
    assert!(!told("--effort=high").contains("a higher --effort"));
}
