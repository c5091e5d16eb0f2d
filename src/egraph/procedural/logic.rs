//! `range-logic` joins two tests of one value. `select-tree` turns selects on logic over a few tests
//! into a decision tree.
//!
//! ```text
//! (x >= 3) & (x <= 7)                  =>  (x - 3) <u 5
//! select (a & b), x, (select a, y, z)  =>  select a, (select b, x, y), z
//! ```

use egg::Id;

use crate::analysis::facts::Range;
use crate::egraph::context::Context;
use crate::egraph::specialize::Specializer;
use crate::egraph::{Graph, Node};
use crate::ir::eval::{mask, sign_bit};
use crate::ir::{Limit, Op, Pred, Type};

/// Selects on more tests than this are not split. Each test specializes the whole tree twice.
const TREE_TESTS: Limit = Limit::new("tests-of-a-select-tree", 3);

/// The two sides of an `and` (true) or an `or` (false), in either spelling.
pub fn junction(graph: &Graph, node: &Node) -> Option<(bool, Id, Id)> {
    match node.op().filter(|_| node.ty.is_bool())? {
        op @ (Op::And | Op::Or) => Some((op == Op::And, node.args[0], node.args[1])),
        Op::Select if graph.ty(node.args[0]) != node.ty => None,
        Op::Select if graph.int(node.args[2]) == Some(0) => {
            Some((true, node.args[0], node.args[1]))
        }
        Op::Select if graph.int(node.args[1]) == Some(1) => {
            Some((false, node.args[0], node.args[2]))
        }
        _ => None,
    }
}

/// Each way to read a test as "this class is in this range".
fn range_tests(graph: &Graph, test: Id) -> Vec<(Id, Range)> {
    let mut found = Vec::new();
    for form in graph.forms(test) {
        let Some(Op::ICmp(pred)) = form.op() else { continue };
        let against = |side: usize, pred: Pred| {
            Some((graph.find(form.args[1 - side]), pred, graph.int(form.args[side])?))
        };
        let Some((subject, pred, bound)) = against(1, pred).or(against(0, pred.swapped())) else {
            continue;
        };
        let width = graph.ty(subject).lane_bits();
        let Some(range) = Range::satisfying(pred, Range { low: bound, high: bound }, width) else {
            continue;
        };
        found.push((subject, range));
        let unshifted = |sum: &Node| {
            let offset = graph.int(sum.args[1])?;
            Some((graph.find(sum.args[0]), range.shifted(offset.wrapping_neg(), width)))
        };
        found.extend(graph.forms_of(subject, Op::Add).filter_map(unshifted).take(1));
    }
    found
}

/// The one compare that tests for the range.
fn test_for(graph: &mut Graph, subject: Id, range: Range) -> Option<Id> {
    let ty = graph.ty(subject);
    let width = ty.lane_bits();
    let compare = |graph: &mut Graph, pred, left, bound| {
        let bound = graph.integer(bound, ty);
        graph.add_op(Op::ICmp(pred), ty.with_width(1), &[left, bound])
    };
    match (range.low, range.high) {
        (low, high) if low == high => compare(graph, Pred::Eq, subject, low),
        (low, _) if range.span(width) == mask(width) - 1 => {
            compare(graph, Pred::Ne, subject, low.wrapping_sub(1) & mask(width))
        }
        (0, high) => compare(graph, Pred::Ule, subject, high),
        (low, high) if high == mask(width) => compare(graph, Pred::Uge, subject, low),
        (low, high) if low == sign_bit(width) => compare(graph, Pred::Sle, subject, high),
        (low, high) if high == sign_bit(width) - 1 => compare(graph, Pred::Sge, subject, low),
        (low, _) => {
            let offset = graph.integer(low.wrapping_neg() & mask(width), ty);
            let shifted = graph.add_op(Op::Add, ty, &[subject, offset])?;
            compare(graph, Pred::Ule, shifted, range.span(width))
        }
    }
}

/// One test for both (`is_and`) or either of two. It reads only what `first` reads.
fn combine(graph: &mut Graph, is_and: bool, first: Id, second: Id) -> Option<Id> {
    if let (Some(Op::FCmp(one)), Some(Op::FCmp(other))) =
        (graph.oldest(first).op(), graph.oldest(second).op())
    {
        let (args, theirs) = (graph.oldest(first).args.clone(), &graph.oldest(second).args);
        let is_swapped = graph.are_same(&args, &[theirs[1], theirs[0]]);
        let other = if is_swapped { Op::swapped_fcmp(other) } else { other };
        (is_swapped || graph.are_same(&args, theirs)).then_some(())?;
        return graph.add_op(
            Op::FCmp(if is_and { one & other } else { one | other }),
            graph.ty(first),
            &args,
        );
    }
    let seconds = range_tests(graph, second);
    let (subject, range) = range_tests(graph, first).into_iter().find_map(|(subject, one)| {
        let other = seconds.iter().find(|entry| entry.0 == subject)?.1;
        let width = graph.ty(subject).lane_bits();
        let both = match is_and {
            true => one.exact_intersection(other, width),
            false => one
                .complement(width)?
                .exact_intersection(other.complement(width)?, width)?
                .complement(width),
        };
        Some((subject, both?))
    })?;
    test_for(graph, subject, range)
}

pub fn combine_ranges(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (is_and, first, second) = junction(graph, node)?;
    if let Some(combined) = combine(graph, is_and, first, second) {
        return Some(combined);
    }
    // The two tests may have a third between them.
    let guards = node.is(Op::Select);
    let sides = [(first, second), (second, first)].into_iter().take(if guards { 1 } else { 2 });
    for (nested, outer) in sides {
        let inner = graph.oldest(nested);
        let Some((_, a, b)) = junction(graph, inner).filter(|found| found.0 == is_and) else {
            continue;
        };
        let inner_guards = inner.is(Op::Select);
        for (test, third) in [(a, b), (b, a)] {
            let Some(combined) = combine(graph, is_and, test, outer) else { continue };
            // A test that shielded the third's poison must still come first, as part of the combined one.
            return match inner_guards && test == a {
                true => graph.add_logical(is_and, combined, third),
                false => graph.add_logical(is_and, third, combined),
            };
        }
    }
    None
}

/// Adds the tests that a condition combines. Returns whether it is more than one test.
fn collect_tests(graph: &Graph, condition: Id, depth: u32, tests: &mut Vec<Id>) -> bool {
    let node = graph.oldest(condition);
    let parts = match junction(graph, node) {
        Some((_, first, second)) => vec![first, second],
        None if node.is(Op::Xor) => node.args.to_vec(),
        None => Vec::new(),
    };
    let condition = graph.find(condition);
    if depth == 0 || parts.is_empty() {
        if graph.literal(condition).is_none() && !tests.contains(&condition) {
            tests.push(condition);
        }
        return false;
    }
    for part in parts {
        collect_tests(graph, part, depth - 1, tests);
    }
    true
}

/// Splits nested selects on each of the tests that their conditions share.
pub fn select_trees(graph: &mut Graph, cx: Context, class: Id) -> Vec<Id> {
    let depth = cx.fuel.depth;
    let root = graph.oldest(class).clone();
    if !root.is(Op::Select)
        || graph.ty(root.args[0]) != Type::BOOL
        || junction(graph, &root).is_some()
    {
        return Vec::new();
    }
    let nested = root.args[1..]
        .iter()
        .map(|&arm| graph.oldest(arm))
        .filter(|arm| arm.is(Op::Select) && graph.ty(arm.args[0]) == Type::BOOL);
    let conditions: Vec<Id> =
        std::iter::once(&root).chain(nested).map(|select| select.args[0]).collect();
    let mut tests = Vec::new();
    let compound = conditions
        .iter()
        .filter(|&&condition| collect_tests(graph, condition, depth, &mut tests))
        .count();
    if compound == 0 || conditions.len() < 2 || !TREE_TESTS.allows(tests.len()) {
        return Vec::new();
    }
    let mut specializer = Specializer::new(graph, cx.index);
    let split_on = |test: Id| {
        let query = specializer.query();
        if !query.facts(test).not_undef || !query.poison_implies(test, class) {
            return None;
        }
        let [yes, no] = [true, false].map(|holds| specializer.given(test, holds, class, depth + 2));
        specializer.graph.add_select(test, yes, no)
    };
    tests.into_iter().filter_map(split_on).collect()
}
