//! `same-address`, `load-of-select` and `load-lanes`: what may stand for one load.
//!
//! ```text
//! load (gep (gep p, i), j)           =>  load (gep (gep p, j), i)                       if that is above
//! load (gep p, (select c, i, j))     =>  select c, (load (gep p, i)), (load (gep p, j))  if those are
//! shuffle (load <4 x i32> p), 2, 3   =>  load <2 x i32> (gep p, 8)
//! ```

use egg::Id;

use super::rewriter::Rewriter;
use crate::egraph::context::Context;
use crate::egraph::loads::{Version, spot_of};
use crate::egraph::reads::Read;
use crate::egraph::{Graph, Node};
use crate::ir::Op;
use crate::rules::Builtin;

pub fn simplify(rewriter: &mut Rewriter, cx: Context, leaf: &Node) {
    let Some(&read) = rewriter.graph.reads.of_node(leaf) else { return };
    let version = Version::of(cx, read.value);
    rewriter.apply(Builtin::SameAddress, |graph| {
        // Loads of one and the same pointer are many, and are left to the passes on memory.
        let is_other = |it: &Read| cx.editor[it.value].args[0] != cx.editor[read.value].args[0];
        let is_spelled_otherwise = |it: &Read| graph.find(it.address) != graph.find(read.address);
        let simpler = graph.edges(read.address).map(|edge| edge.0);
        let mut simpler =
            simpler.filter_map(|it| spot_of(graph, it, None)).filter(|&it| it != read.spot);
        version
            .loaded(graph, read.spot, leaf.ty, is_spelled_otherwise)
            .or_else(|| simpler.find_map(|spot| version.loaded(graph, spot, leaf.ty, is_other)))
    });
    let Some(condition) = read.condition else { return };
    rewriter.apply(Builtin::LoadOfSelect, |graph| {
        let arm = |holds: bool| {
            let spot = spot_of(graph, read.address, Some((condition, holds)))?;
            version.loaded(graph, spot, leaf.ty, |it| it.value != read.value)
        };
        let (yes, no) = (arm(true)?, arm(false)?);
        graph.add_select(condition, yes, no)
    });
}

pub fn lanes(graph: &mut Graph, cx: Context, shuffle: &Node) -> Option<Id> {
    let (Op::Shuffle(lanes), vector) = (shuffle.op()?, graph.oldest(shuffle.args[0])) else {
        return None;
    };
    let read = *graph.reads.of_node(vector)?;
    let first = (*lanes.first()?)?;
    let is_part = lanes.iter().zip(first..).all(|(lane, next)| lane.is_none_or(|it| it == next))
        && first + shuffle.ty.lane_count() <= vector.ty.lane_count();
    let spot = is_part.then(|| read.spot.plus((first * shuffle.ty.lane_bits() / 8).into()))?;
    shuffle.ty.lane_bits().is_multiple_of(8).then_some(())?;
    Version::of(cx, read.value).load_at(graph, spot, shuffle.ty)
}
