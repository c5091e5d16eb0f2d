//! The loop that applies rules until nothing changes or the fuel runs out.

use std::cell::OnceCell;

use egg::Id;
use rayon::prelude::*;

use super::assumptions::Assumptions;
use super::context::{Context, ValueClasses};
use super::dirty_set::DirtySet;
use super::index::Scope;
use super::matches::Match;
use super::procedural::{self, Procedures};
use super::value_tracking::Query;
use super::{
    Fuel, Graph, Growth, Hindrance, Node, Offer, Part, RuleIndex, correlated, lower, matcher,
    undefined,
};
use crate::analysis::facts::FactTable;
use crate::ir::{Editor, Flags, Limit, Op, Value};

/// Classes that one task searches. Most functions fit in one.
const SEARCH_CHUNK: usize = 512;

type Matches<'r> = Vec<(Id, Match<'r>)>;

pub struct Saturated {
    pub graph: Graph,
    pub classes: ValueClasses,
    /// The instructions that it is for, if there are other graphs for the rest.
    pub own: Option<Vec<Value>>,
    pub offers: Vec<Offer>,
    pub iterations: u32,
    /// The part of the fuel that ran out, if one did.
    pub limit: Option<&'static str>,
}

pub fn saturate(
    editor: &Editor,
    facts: &FactTable,
    index: &RuleIndex,
    fuel: Fuel,
    part: &Part,
    keeps_log: bool,
) -> Saturated {
    // The back end reshapes counters itself, so only a deep search looks into them.
    let has_recurrences = (fuel.detours > 1 || index.has_added_recurrence) && !fuel.ignores_undef;
    let (mut graph, classes) = lower::lower(editor, &part.schedule, facts, has_recurrences);
    graph.log = keeps_log.then(Box::default);
    graph.max_detours = fuel.detours;
    if let Some(focus) = &part.focus {
        let trees = focus.iter().filter_map(|value| Some(graph.trees.get(value)?.class));
        graph.egraph.analysis.touched =
            focus.iter().filter_map(|&value| classes[value]).chain(trees).collect();
    }
    let max_size = fuel.base_nodes + fuel.growth * graph.size();
    let cx = Context { editor, part, classes: &classes, index, fuel, memory: &OnceCell::new() };
    let mut procedures = Procedures::new(cx);
    let (mut offers, mut iterations, mut limit) = (Vec::new(), 0, None);
    loop {
        // This waits for one iteration, which gives conditions the forms that tell most about their operands.
        if iterations == 1 {
            offers = correlated::offers(&mut graph, cx, 2 * max_size);
        }
        graph.rebuild();
        let growth = Growth { nodes: graph.size(), classes: graph.class_count() };
        graph.log.iter_mut().for_each(|log| log.growth.push(growth));
        let dirty = DirtySet::take(&mut graph);
        if dirty.classes.is_empty() && iterations > 0 {
            break;
        }
        if iterations == fuel.iterations || graph.size() >= 2 * max_size {
            limit = Some(if graph.size() >= max_size { "nodes" } else { "iterations" });
            break;
        }
        iterations += 1;
        graph.iteration += 1;
        let matches = search(&graph, index, &dirty, graph.size() < max_size);
        // Rewrites that do not grow go first and may use twice the nodes, so that none is crowded out.
        apply(&mut graph, cx, &matches, false, 2 * max_size);
        for &class in &dirty.classes {
            let may_grow = graph.size() < max_size;
            procedures.apply(&mut graph, class, &dirty, may_grow);
        }
        apply(&mut graph, cx, &matches, true, max_size);
    }
    offers.extend(procedural::selects_as_phis(&mut graph, cx));
    offers.extend(freeze_offers(&mut graph, cx));
    offers.extend(undefined::offers(&mut graph, cx));
    graph.index_divisions();
    Saturated { graph, classes, own: part.own().map(Vec::from_iter), offers, iterations, limit }
}

/// The matches of each chunk. They take more memory than the graph, so they are not copied into one list.
fn search<'r>(
    graph: &Graph,
    index: &'r RuleIndex,
    dirty: &DirtySet,
    may_grow: bool,
) -> Vec<Matches<'r>> {
    let search_chunk = |classes: &[Id]| {
        let query = Query { graph, assumed: &Assumptions::default() };
        let (mut all, mut found) = (Vec::new(), Vec::new());
        // Nothing is better than the constant that a class is known to be.
        for &class in classes.iter().filter(|&&class| graph.number(class).is_none()) {
            for node in dirty.nodes(graph, class) {
                let may_detour = node.detours < graph.max_detours;
                let scope = if may_detour { Scope::All } else { Scope::Simplifying };
                matcher::find(index, query, node, scope, &mut found);
            }
            for found in found.drain(..) {
                match may_grow || !found.rewrite.grows {
                    true => all.push((class, found)),
                    false => found.log_miss(graph, Hindrance::Nodes),
                }
            }
        }
        all
    };
    if dirty.classes.len() <= SEARCH_CHUNK {
        return vec![search_chunk(&dirty.classes)];
    }
    // Limits are counted by thread, so each task brings its counts back to this one.
    let task = |classes| Limit::count_apart(move || search_chunk(classes));
    let results: Vec<_> = dirty.classes.par_chunks(SEARCH_CHUNK).map(task).collect();
    results.into_iter().map(|counted| counted()).collect()
}

fn apply(graph: &mut Graph, cx: Context, matches: &[Matches], grows: bool, max_size: usize) {
    for (class, found) in matches.iter().flatten().filter(|entry| entry.1.rewrite.grows == grows) {
        if graph.size() >= max_size {
            found.log_miss(graph, Hindrance::Nodes);
            continue;
        }
        let mark = graph.mark();
        let Some(result) = found.build_in(graph, cx) else {
            found.log_miss(graph, Hindrance::Unbuildable);
            continue;
        };
        if found.merges(graph) {
            graph.merge(*class, result, found.reason());
        } else {
            graph.refine(*class, result, found.reason());
        }
        graph.log_step(mark, found.reason(), [*class, result], &found.premises, false);
        graph.log_work(mark, found.reason(), 0);
    }
}

/// All users of a freeze must see one value, so what may replace it is an offer and never an edge.
fn freeze_offers(graph: &mut Graph, cx: Context) -> Vec<Offer> {
    let Context { editor, part, classes, index, .. } = cx;
    let (mut offers, assumed) = (Vec::new(), &Assumptions::default());
    for value in part.insts(editor).filter(|&value| editor[value].op == Op::Freeze) {
        let Some(operand) = classes[editor[value].args[0]] else { continue };
        let node = Node::new(Op::Freeze, editor[value].ty, Flags::NONE, &[operand]);
        let mut matches = Vec::new();
        matcher::find(index, Query { graph, assumed }, &node, Scope::All, &mut matches);
        offers.extend(matches.iter().filter_map(|found| {
            Some(Offer { value, operand: None, class: found.build(graph)?, reason: found.reason() })
        }));
    }
    offers
}
