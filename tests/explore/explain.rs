//! `eggopt explain` as text, JSON and DOT.

use std::process::Command;

use serde_json::Value;

use super::{AARCH64, HOSTILE, function, json, output};
use crate::support::{Workspace, fixture, text};

#[test]
fn the_chain_has_each_step_in_order_with_its_terms() {
    let told = output(
        &Workspace::new(),
        &["explain", &fixture("examples/tour.ll"), "--function", "@saturating_step_back"],
    );
    let places = [
        "-  %size = select i1 %present",
        "%last becomes (select %present %length 0)  (saves",
        "by into-select: (usub.sat %size 1) => (select %present (usub.sat %with.terminator 1) 0)",
        "by usub-sat-of-add: (usub.sat (add.nuw %length 1) 1) => %length",
    ]
    .map(|part| told.find(part).unwrap_or_else(|| panic!("no {part} in\n{told}")));
    assert!(places.is_sorted(), "{told}");
}

#[test]
fn a_step_that_left_nothing_in_the_result_is_in_the_chain() {
    let space = Workspace::new();
    space.write(
        "f.ll",
        &(AARCH64.to_owned()
            + &function("f", "%a = call i32 @llvm.bswap.i32(i32 %x); %r = mul i32 %a, %y")),
    );
    // Only the chain is of interest, so the rules need not be right.
    space.write("two.rules", "(rule first (mul (bswap ?x) ?y) => (mul (ctlz ?x) (cttz ?y)))\n(rule second (mul (ctlz ?x) (cttz ?y)) => ?y)");
    let explained =
        json(&space, &["explain", "f.ll", "--rules=two.rules", "--trust-rules", "--json"]);
    let chain = explained["eggopt"]["changes"][0]["chain"].as_array().unwrap();
    assert_eq!(chain.iter().map(|link| &link["rule"]).collect::<Vec<_>>(), ["first", "second"]);
}

#[test]
fn what_is_explained_is_what_the_optimizer_does() {
    let space = Workspace::new();
    for file in
        ["rewrites/freeze.ll", "rewrites/conditions.ll", "amdgpu/anchor.ll", "amdgpu/flow-edge.ll"]
            .map(fixture)
    {
        output(&space, &[&file, "-o", "out.ll", "--report", "report.json"]);
        let report: Value = space.read_json("report.json");
        for reported in report["files"][0]["functions"].as_array().unwrap() {
            let name = reported["name"].as_str().unwrap();
            let explained =
                &json(&space, &["explain", &file, "--function", name, "--json"])["eggopt"];
            assert_eq!(explained["after"]["predicted"], reported["after"], "{name}");
            assert_eq!(explained["growth"].as_array().unwrap().len(), reported["rounds"], "{name}");
            let links = || {
                explained["changes"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .flat_map(|change| change["chain"].as_array().unwrap())
            };
            for rule in reported["rules"].as_object().unwrap().keys() {
                assert!(
                    links().any(|link| link["rule"] == **rule),
                    "{name}: no {rule} in {}",
                    explained["changes"]
                );
            }
        }
    }
}

#[test]
fn it_says_why_not() {
    let space = Workspace::new();
    space.write("f.ll", &(AARCH64.to_owned() + &function("f", "%r = xor i32 %x, %y")));
    space.write("long.rules", "(rule long-xor (xor ?x ?y) => (sub (or ?x ?y) (and ?x ?y)))");
    let told = output(&space, &["explain", "f.ll", "--rules", "long.rules"]);
    for part in [
        "no rewrite made it cheaper",
        "%r becomes (sub (or %x %y) (and %x %y))",
        "more",
        "by long-xor",
    ] {
        assert!(told.contains(part), "no {part} in\n{told}");
    }
    let tour = fixture("examples/tour.ll");
    space
        .eggopt(&["explain", &tour, "--function", "saturating_step_back", "--effort", "low"])
        .expect(0, "ran out of iterations");
}

#[test]
fn egraph_serialize_loads_the_json() {
    let space = Workspace::new();
    let args =
        ["explain", &fixture("examples/tour.ll"), "--function", "saturating_step_back", "--json"];
    let printed = output(&space, &args);
    space.write("graph.json", &printed);
    let graph = egraph_serialize::EGraph::from_json_file(space.path("graph.json")).unwrap();
    assert!(
        graph
            .nodes
            .values()
            .flat_map(|node| &node.children)
            .all(|child| graph.nodes.contains_key(child))
    );
    let [root] = &graph.root_eclasses[..] else { panic!("{:?}", graph.root_eclasses) };
    let ops: Vec<&str> = graph[root].nodes.iter().map(|node| &*graph[node].op).collect();
    assert!(ops.contains(&"usub.sat") && ops.contains(&"refine"), "{ops:?}");
    assert_eq!(graph.class_data[root].typ.as_deref(), Some("i32"));

    assert!(["name", "facts"].iter().all(|&key| graph.class_data[root].extra.contains_key(key)));
    let nodes = &space.read_json("graph.json")["nodes"];
    let is_chosen_edge = |id: &egraph_serialize::NodeId| {
        let node = &nodes[id.as_ref()];
        node["op"] == "refine" && node["chosen"] == true && node["rule"] != ""
    };
    assert!(graph[root].nodes.iter().any(is_chosen_edge), "{nodes}");
    assert_eq!(printed, output(&space, &args));
}

#[test]
fn graphviz_takes_names_as_text() {
    let space = Workspace::new();
    space.write("hostile.ll", HOSTILE);
    let dot = output(&space, &["explain", "hostile.ll", "--dot", "-", "--effort", "low"]);
    let svg = text(Command::new("dot").arg("-Tsvg"), dot.as_bytes());
    assert!(
        svg.contains(r"%&quot;];x&#45;&gt;y[&amp;amp;\5C: i32") && !svg.contains("<script"),
        "{svg}"
    );
}

#[test]
fn a_wrong_request_says_what_there_is() {
    let (space, tour) = (Workspace::new(), fixture("examples/tour.ll"));
    space
        .eggopt(&["explain", &tour])
        .expect(2, "choose one of its 5 functions with --function, such as select_of_select");
    space
        .eggopt(&["explain", &tour, "--function", "phi_of_opps"])
        .expect(2, "did you mean `phi_of_ops`?");
    space
        .eggopt(&["explain", &tour, "--function", "phi_of_ops", "--json", "--round", "99"])
        .expect(2, "has no round 99");
    space.eggopt(&["explain", "absent.ll"]).expect(2, "absent.ll: error: cannot read it");
    space.write("fixed.ll", "define void @f() noinline optnone {\n  ret void\n}\n");
    space.eggopt(&["explain", "fixed.ll"]).expect(0, "It is left alone");
}
