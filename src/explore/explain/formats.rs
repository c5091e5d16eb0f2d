//! An explanation for other tools: egraph-serialize's JSON, and Graphviz.

use egraph_serialize::{ClassData, Cost, EGraph, Node};
use serde_json::{Value, json};

use super::Explanation;
use super::view::{Class, View};

const FORMAT_VERSION: u32 = 1;

/// The e-graph of one round, counted from 0. All else is under the key `eggopt`.
pub fn json(explanation: &Explanation, round: usize) -> Value {
    let Explanation { file, costs, report, ir: [before, after], machine, story, .. } = explanation;
    let view = &story.rounds[round].view;
    let mut graph = EGraph::default();
    graph.root_eclasses.extend(view.roots.iter().map(|root| root.to_string().into()));
    for (id, Class { name, ty, facts, entries, .. }) in &view.classes {
        let extra = [("name".into(), name.clone()), ("facts".into(), facts.join(", "))].into();
        graph.class_data.insert(id.to_string().into(), ClassData { typ: Some(ty.clone()), extra });
        for (index, entry) in entries.iter().enumerate() {
            let op = if entry.is_edge { "refine".into() } else { entry.op.clone() };
            let children = entry.children.iter().map(|child| format!("{child}.0").into()).collect();
            let (eclass, cost) = (id.to_string().into(), Cost::new(entry.cost).unwrap_or_default());
            graph.add_node(
                format!("{id}.{index}"),
                Node { op, children, eclass, cost, subsumed: false },
            );
        }
    }
    let mut document = json!(graph);
    // The crate keeps a class's further keys in a hash map, and has no place for a node's.
    document["class_data"].sort_all_objects();
    for (id, entry) in graph.nodes.keys().zip(view.classes.values().flat_map(|it| &it.entries)) {
        document["nodes"][id.as_ref()]["rule"] = json!(entry.rule);
        document["nodes"][id.as_ref()]["chosen"] = json!(entry.is_chosen);
    }
    document["eggopt"] = json!({
        "version": FORMAT_VERSION,
        "file": file,
        "function": report.name,
        "costs": costs,
        "objective": report.objective,
        "round": round + 1,
        "changed": report.changed,
        "before": { "ir": before, "predicted": report.before, "machine": machine.as_ref().map(|it| it.delta.before) },
        "after": { "ir": after, "predicted": report.after, "machine": machine.as_ref().map(|it| it.delta.after) },
        "changes": story.changes,
        "rejected": story.rejected,
        "growth": story.rounds.iter().map(|round| &round.growth).collect::<Vec<_>>(),
        "limits": report.limits,
        "verdict": machine.as_ref().map(|it| it.delta.verdict()),
        "measured": report.measured,
        "source": explanation.source,
        "blame": explanation.blame,
        "matches": explanation.rule.as_ref().map(|it| &it.1),
    });
    document
}

/// A label in which nothing is an escape or an entity.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}

/// The e-graph of one round, counted from 0: a cluster for each class that is no constant.
pub fn dot(explanation: &Explanation, round: usize) -> String {
    let view @ View { classes, .. } = &explanation.story.rounds[round].view;
    let mut text = format!(
        "digraph egraph {{\n  label={};\n  compound=true;\n  node [shape=box, style=filled, fillcolor=white];\n",
        quoted(&format!("{}, round {}", explanation.title(), round + 1))
    );
    let mut arrows = String::new();
    for (id, Class { name, ty, entries, .. }) in view.variable_classes() {
        let label = quoted(&format!("{name}: {ty}"));
        text += &format!("  subgraph cluster_{id} {{\n    style=rounded;\n    label={label};\n");
        for (index, entry) in entries.iter().enumerate() {
            let fill = if entry.is_chosen { ", fillcolor=palegreen" } else { "" };
            let shape = if entry.is_edge { ", shape=cds" } else { "" };
            let line = if entry.is_edge { ", style=dashed, color=darkorange" } else { "" };
            let (label, rule) = (quoted(&entry.label), quoted(&entry.rule));
            text += &format!("    n{id}_{index} [label={label}, tooltip={rule}{shape}{fill}];\n");
            for child in entry.children.iter().filter(|child| !classes[child].is_constant) {
                let head = if child == id {
                    "arrowhead=normal".into()
                } else {
                    format!("lhead=cluster_{child}")
                };
                arrows += &format!("  n{id}_{index} -> n{child}_0 [{head}{line}];\n");
            }
        }
        text += "  }\n";
    }
    text + &arrows + "}\n"
}
