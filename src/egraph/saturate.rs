//! The loop that applies rules until nothing changes or the fuel runs out.

use egg::Id;
use rayon::prelude::*;

use super::assumptions::Assumptions;
use super::found::Match;
use super::index::Scope;
use super::knowledge::Knowledge;
use super::matcher;
use super::news::News;
use super::procedural::{self, Procedures};
use super::{Graph, Node, Reason, RuleIndex, contexts, lower};
use crate::analysis::facts::FactTable;
use crate::ir::{Editor, Flags, Op, Value};
use crate::rules::Builtin;

/// Classes that one task searches. Most functions fit in one.
const SEARCH_CHUNK: usize = 4096;

type Matches<'r> = Vec<(Id, Match<'r>)>;

/// The limits of one saturation. None is a clock, so results do not depend on the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fuel {
    pub iterations: u32,
    /// The graph may grow to `base_nodes + growth * (its size at the start)`.
    pub base_nodes: usize,
    pub growth: usize,
    /// How many rewrites that do not simplify may follow each other.
    pub detours: u8,
    /// How many ops deep specializing rebuilds.
    pub depth: u32,
    /// Whether a select is specialized again as its operands change, and after a detour.
    pub revisits_selects: bool,
}

/// A class that may replace one value, or one operand of it, though not the whole class.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub value: Value,
    pub operand: Option<usize>,
    pub class: Id,
    pub reason: Reason,
}

pub struct Saturated {
    pub graph: Graph,
    /// The class of each value, by its index.
    pub classes: Vec<Option<Id>>,
    pub offers: Vec<Offer>,
    pub iterations: u32,
    /// The limit that stopped it, if one did.
    pub limit: Option<&'static str>,
}

/// With a `focus`, rules are tried only near those values: the rest has been saturated before.
pub fn saturate(
    editor: &Editor,
    facts: &FactTable,
    index: &RuleIndex,
    fuel: Fuel,
    focus: Option<&[Value]>,
    keeps_log: bool,
) -> Saturated {
    let (mut graph, classes) = lower::lower(editor, facts);
    graph.log = keeps_log.then(Box::default);
    graph.max_detours = fuel.detours;
    if let Some(focus) = focus {
        graph.egraph.analysis.touched =
            focus.iter().filter_map(|value| classes[value.index()]).collect();
    }
    let max_size = fuel.base_nodes + fuel.growth * graph.size();
    let mut procedures = Procedures::new(editor, &classes, index, fuel, graph.size());
    let (mut offers, mut iterations, mut limit) = (Vec::new(), 0, None);
    loop {
        // After one iteration, conditions have the other forms that tell more about their operands.
        if iterations == 1
            && index.allows(Builtin::Context)
            && focus.is_none_or(|focus| !focus.is_empty())
        {
            graph.rebuild();
            graph.now.detours = 0;
            let outset = graph.outset();
            offers = contexts::offers(
                editor,
                &classes,
                &mut graph,
                index,
                focus,
                fuel.depth,
                2 * max_size,
            );
            graph.log_work(outset, Reason::Builtin(Builtin::Context), offers.len());
        }
        graph.rebuild();
        graph.log_growth();
        let news = News::take(&mut graph);
        if news.classes.is_empty() && iterations > 0 {
            break;
        }
        if iterations == fuel.iterations || graph.size() >= 2 * max_size {
            limit = Some(if graph.size() >= max_size { "nodes" } else { "iterations" });
            break;
        }
        iterations += 1;
        graph.now.iteration += 1;
        let matches = search(&graph, index, &news, graph.size() < max_size);
        // What simplifies goes first and may use more fuel, so that it is never crowded out.
        apply(&mut graph, &matches, false, 2 * max_size);
        for &class in &news.classes {
            let may_grow = graph.size() < max_size;
            procedures.apply(&mut graph, class, &news, may_grow);
        }
        apply(&mut graph, &matches, true, max_size);
    }
    offers.extend(procedural::selects_as_phis(editor, &classes, &mut graph, index));
    offers.extend(freeze_offers(editor, &classes, &mut graph, index));
    Saturated { graph, classes, offers, iterations, limit }
}

/// The matches of each chunk. They take more memory than the graph, so they are not copied into one list.
fn search<'r>(
    graph: &Graph,
    index: &'r RuleIndex,
    news: &News,
    may_grow: bool,
) -> Vec<Matches<'r>> {
    let search_chunk = |classes: &[Id]| {
        let known = Knowledge { graph, assumed: &Assumptions::default() };
        let (mut all, mut found) = (Vec::new(), Vec::new());
        // Nothing is better than the constant that a class is known to be.
        for &class in classes.iter().filter(|&&class| graph.int(class).is_none()) {
            for node in graph.nodes(class).filter(|node| news.concern(graph, node)) {
                let may_detour = node.age.detours < graph.max_detours;
                let scope = if may_detour { Scope::All } else { Scope::Simplifying };
                matcher::find(index, known, node, scope, &mut found);
            }
            let usable = found.drain(..).filter(|found| may_grow || !found.rewrite.grows);
            all.extend(usable.map(|found| (class, found)));
        }
        all
    };
    let dirty = &news.classes;
    if dirty.len() <= SEARCH_CHUNK {
        vec![search_chunk(dirty)]
    } else {
        dirty.par_chunks(SEARCH_CHUNK).map(search_chunk).collect()
    }
}

fn apply(graph: &mut Graph, matches: &[Matches], grows: bool, max_size: usize) {
    for (class, found) in matches.iter().flatten().filter(|entry| entry.1.rewrite.grows == grows) {
        if graph.size() >= max_size {
            return;
        }
        let outset = graph.outset();
        let Some(result) = found.build(graph) else { continue };
        if found.merges(graph) {
            graph.merge(*class, result, found.reason());
        } else {
            graph.refine(*class, result, found.reason());
        }
        graph.log_step(outset, found.reason(), [*class, result], &found.premises, false);
        graph.log_work(outset, found.reason(), 0);
    }
}

/// A rule on a freeze replaces it for all its users at once. No rule sees the result in this round.
fn freeze_offers(
    editor: &Editor,
    classes: &[Option<Id>],
    graph: &mut Graph,
    index: &RuleIndex,
) -> Vec<Offer> {
    let mut offers = Vec::new();
    for value in editor.insts().filter(|&value| editor[value].op == Op::Freeze) {
        let Some(operand) = classes[editor[value].args[0].index()] else { continue };
        let node = Node::new(Op::Freeze, editor[value].ty, Flags::NONE, &[operand], Reason::Input);
        let mut matches = Vec::new();
        matcher::find(
            index,
            Knowledge { graph, assumed: &Assumptions::default() },
            &node,
            Scope::All,
            &mut matches,
        );
        offers.extend(matches.iter().filter_map(|found| {
            Some(Offer { value, operand: None, class: found.build(graph)?, reason: found.reason() })
        }));
    }
    offers
}
