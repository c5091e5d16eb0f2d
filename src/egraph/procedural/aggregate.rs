//! `aggregate` forwards fields and lanes through inserts.
//!
//! ```text
//! extractvalue (insertvalue s, x, 0), 0  =>  x
//! insertvalue s, (extractvalue s, 1), 1  =>  s
//! ```

use egg::Id;

use crate::egraph::{Graph, Node};
use crate::ir::{Checked, Limit, Op, Path, Scalar, Type};

/// How far a chain of inserts is followed. Each of its members walks it, which is quadratic.
const CHAIN: Limit = Limit::new("chain-of-inserts", 64);
/// A select of an aggregate with more fields is not split, since each field takes a select.
const SELECTED_FIELDS: Limit = Limit::new("fields-of-a-select", 4);

/// A field is rebuilt from at most so many inserts of its parts.
const PARTS: usize = 8;

pub fn simplify(graph: &mut Graph, node: &Node) -> Option<Id> {
    match node.op()? {
        Op::ExtractValue(path) => field(graph, node.args[0], path.indices(), node.ty, PARTS),
        Op::InsertValue(path) => {
            add_checked_ops(graph, node, path);
            original(graph, node).or_else(|| without_overwritten(graph, node, path))
        }
        Op::ExtractElement => lane(graph, node),
        // A lane is put back where it came from.
        _ => {
            let lane = graph.int(node.args[2])?;
            let reads = graph.forms_of(node.args[1], Op::ExtractElement);
            let mut of_lane = reads.filter(|read| graph.int(read.args[1]) == Some(lane));
            of_lane.find_map(|read| graph.common(read.args[0], node.args[0]))
        }
    }
}

/// Adds both fields of an overflow intrinsic, for the rules to equate with what they mean.
pub fn add_fields(graph: &mut Graph, pair: Id) {
    for index in 0..2 {
        let ty = graph.tables().field(graph.ty(pair), index.into());
        graph.add_op(Op::ExtractValue(Path::single(index)), ty, &[pair]);
    }
}

/// Where a result goes into a pair with a flag, adds the intrinsics that might give that pair.
fn add_checked_ops(graph: &mut Graph, node: &Node, path: Path) {
    if !matches!(node.ty.scalar, Scalar::Checked(_)) || path != Path::single(0) {
        return;
    }
    let result = graph.oldest(node.args[1]).clone();
    let (kinds, operands) = match (result.op(), &result.args[..]) {
        (Some(Op::Shl), &[x, by]) if graph.int(by) == Some(1) => {
            ([Checked::UAdd, Checked::SAdd], [x, x])
        }
        (Some(Op::Add), &[x, y]) => ([Checked::UAdd, Checked::SAdd], [x, y]),
        (Some(Op::Sub), &[x, y]) => ([Checked::USub, Checked::SSub], [x, y]),
        (Some(Op::Mul), &[x, y]) => ([Checked::UMul, Checked::SMul], [x, y]),
        _ => return,
    };
    for kind in kinds {
        if let Some(pair) = graph.add_op(Op::WithOverflow(kind), node.ty, &operands) {
            add_fields(graph, pair);
        }
    }
}

/// A select of small aggregates that are being built, as a select for each field.
pub fn select_by_field(graph: &mut Graph, select: &Node) -> Option<Id> {
    let fields = graph.tables().field_count(select.ty);
    let is_built = |&arm: &Id| graph.literal(arm).is_some() || insertion(graph, arm).is_some();
    if !select.args[1..].iter().any(is_built)
        || !SELECTED_FIELDS.allows(fields as usize)
        || !select.args.iter().all(|&arg| graph.facts(arg).not_undef)
    {
        return None;
    }
    let empty = graph.constant(Op::Poison, select.ty);
    (0..fields as u16)
        .try_fold(empty, |whole, index| {
            let ty = graph.tables().field(select.ty, index.into());
            let [yes, no] = [1, 2].map(|arm| {
                field(graph, select.args[arm], &[index], ty, PARTS).filter(|_| !ty.is_opaque())
            });
            let chosen = graph.add_select(select.args[0], yes?, no?)?;
            graph.add_op(Op::InsertValue(Path::single(index)), select.ty, &[whole, chosen])
        })
        .filter(|_| fields > 0)
}

fn insertion(graph: &Graph, class: Id) -> Option<(Id, Id, Path)> {
    graph.forms(class).find_map(|form| match form.op()? {
        Op::InsertValue(path) => Some((form.args[0], form.args[1], path)),
        _ => None,
    })
}

fn extraction(graph: &Graph, class: Id) -> Option<(Id, Path)> {
    graph.forms(class).find_map(|form| match form.op()? {
        Op::ExtractValue(path) => Some((form.args[0], path)),
        _ => None,
    })
}

/// The field at `path`, read as directly as the inserts and extracts below allow.
fn field(graph: &mut Graph, mut whole: Id, path: &[u16], ty: Type, fuel: usize) -> Option<Id> {
    let mut path = path.to_vec();
    for _ in CHAIN.take(0..) {
        if path.is_empty() {
            return Some(whole);
        }
        if let Some(constant) = graph.literal(whole) {
            let (outer, index) = (graph.ty(whole), path.remove(0).into());
            let element = graph.tables().element(constant, outer, index)?;
            whole = graph.constant(element, graph.tables().field(outer, index));
        } else if let Some((base, inserted, at)) = insertion(graph, whole) {
            if path.starts_with(at.indices()) {
                path.drain(..at.indices().len());
                whole = inserted;
            } else if at.indices().starts_with(&path) {
                // A field that is set in part is that part, set in the field as it was.
                let rest = Path::new(&at.indices()[path.len()..])?;
                let before = field(graph, base, &path, ty, fuel.checked_sub(1)?)?;
                return graph.add_op(Op::InsertValue(rest), ty, &[before, inserted]);
            } else {
                whole = base;
            }
        } else {
            break;
        }
    }
    graph.add_op(Op::ExtractValue(Path::new(&path)?), ty, &[whole])
}

fn without_overwritten(graph: &mut Graph, node: &Node, path: Path) -> Option<Id> {
    let (base, _, _) = insertion(graph, node.args[0])
        .filter(|earlier| earlier.2.indices().starts_with(path.indices()))?;
    graph.add(node.with_args([base, node.args[1]][..].into()))
}

/// The aggregate that a chain of inserts takes all its fields from.
fn original(graph: &mut Graph, node: &Node) -> Option<Id> {
    let Op::InsertValue(mut path) = node.op()? else { return None };
    let (mut base, mut inserted) = (node.args[0], node.args[1]);
    let mut source: Option<(Id, Vec<u16>)> = None;
    let mut written: Vec<Path> = Vec::new();
    for step in 1.. {
        CHAIN.allows(step).then_some(())?;
        if !written.iter().any(|later| path.indices().starts_with(later.indices())) {
            let (from, indices) = access_path(graph, inserted)?;
            let found = (from, indices.strip_suffix(path.indices())?.to_vec());
            if *source.get_or_insert_with(|| found.clone()) != found {
                return None;
            }
            written.push(path);
        }
        let Some(earlier) = insertion(graph, base) else { break };
        (base, inserted, path) = earlier;
    }
    let (from, prefix) = source?;
    let found_type = Path::new(&prefix)
        .map_or(graph.ty(from), |prefix| graph.tables().type_at(graph.ty(from), prefix));
    if found_type != node.ty {
        return None;
    }
    let whole = field(graph, from, &prefix, node.ty, PARTS)?;
    let rest_is_free = match graph.literal(base) {
        Some(Op::Poison) => true,
        Some(Op::Undef) => graph.facts(whole).not_poison,
        _ => graph.find(base) == graph.find(whole),
    };
    (rest_is_free || covers(graph, node.ty, &mut Vec::new(), &written)).then_some(whole)
}

/// The outermost aggregate that a class is extracted from, and all the indices on the way.
fn access_path(graph: &Graph, class: Id) -> Option<(Id, Vec<u16>)> {
    let (mut from, path) = extraction(graph, class)?;
    let mut indices = path.indices().to_vec();
    while let Some((outer, path)) =
        extraction(graph, from).filter(|_| CHAIN.allows(indices.len() + 1))
    {
        indices.splice(0..0, path.indices().iter().copied());
        from = outer;
    }
    Some((graph.find(from), indices))
}

/// Whether every part of the field at `at`, whose type is `ty`, has been written.
fn covers(graph: &Graph, ty: Type, at: &mut Vec<u16>, written: &[Path]) -> bool {
    if written.iter().any(|path| path.indices() == at) {
        return true;
    }
    let fields = graph.tables().field_count(ty);
    let is_entered = fields == 0 || written.iter().any(|path| path.indices().starts_with(at));
    let field_is_covered = |index: u64| {
        at.push(index as u16);
        let covered = covers(graph, graph.tables().field(ty, index as usize), at, written);
        at.pop();
        covered
    };
    ty.is_aggregate()
        && is_entered
        && CHAIN.allows(fields as usize)
        && (0..fields).all(field_is_covered)
}

fn lane(graph: &mut Graph, node: &Node) -> Option<Id> {
    let (mut vector, mut lane) = (node.args[0], graph.int(node.args[1])?);
    for _ in CHAIN.take(0..) {
        let ty = graph.ty(vector);
        if lane >= ty.lanes.into() {
            return Some(graph.constant(Op::Poison, node.ty));
        }
        if let Some(constant) = graph.literal(vector) {
            return Some(
                graph.constant(graph.tables().element(constant, ty, lane as usize)?, node.ty),
            );
        }
        let form = graph.oldest(vector);
        match form.op() {
            Some(Op::InsertElement) => match graph.int(form.args[2]) {
                Some(set) if set == lane => return Some(form.args[1]),
                Some(_) => vector = form.args[0],
                None => break,
            },
            Some(Op::Shuffle(mask)) => {
                let Some(from) = mask[lane as usize] else {
                    return Some(graph.constant(Op::Poison, node.ty));
                };
                let count = graph.ty(form.args[0]).lane_count();
                (vector, lane) = (form.args[(from / count) as usize], (from % count).into());
            }
            _ => break,
        }
    }
    if vector == node.args[0] {
        return None;
    }
    let index = graph.integer(lane, Type::int(64));
    graph.add_op(Op::ExtractElement, node.ty, &[vector, index])
}
