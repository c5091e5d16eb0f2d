//! Makes the loads that rules ask for.
//!
//! A *version* of memory is named by a load of the input: it is all of memory as it is there. A
//! *witness* is a load at or above that one whose bytes have not changed since. A new load reads only
//! bytes of witnesses, so it cannot trap, and its version is right for each of its bytes.

use egg::Id;
use smallvec::SmallVec;

use super::context::Context;
use super::index::OpSet;
use super::linear::Sum;
use super::reads::{Read, Spot};
use super::{Graph, Kind, Node};
use crate::analysis::{Location, Memory};
use crate::ir::eval::mask;
use crate::ir::{Op, Type, Value};

/// Lets rules see through the leaf of a plain load.
pub fn add_read(graph: &mut Graph, value: Value, class: Id, address: Id) {
    let mut sum = Sum::zero(graph.ty(address));
    let base = sum.add_offset(graph, address, 1);
    let spot = Spot { origin: graph.reads.intern((base, sum.terms)), offset: sum.constant };
    graph.reads.push(Read { value, class, address, spot, condition: sum.condition });
    graph.egraph.analysis.data[usize::from(class)].ops |= OpSet::of(Kind::Op(Op::LOAD));
}

/// Where an address is if a condition has this outcome. `None` if the input loads nothing near it.
pub fn spot_of(graph: &Graph, address: Id, assumed: Option<(Id, bool)>) -> Option<Spot> {
    let (condition, outcome) = assumed.unzip();
    let mut sum = Sum { condition, outcome, ..Sum::zero(graph.ty(address)) };
    let base = sum.add_offset(graph, address, 1);
    Some(Spot { origin: graph.reads.number_of(&(base, sum.terms))?, offset: sum.constant })
}

/// In bytes, if the type is made of whole bytes that another type may share. A pointer is more than those.
fn plain_size(ty: Type) -> Option<i64> {
    let is_plain = (ty.is_int() || ty.is_float()) && ty.lane_bits().is_multiple_of(8);
    is_plain.then_some(i64::from(ty.total_bits() / 8))
}

#[derive(Clone, Copy)]
pub struct Version<'a> {
    cx: Context<'a>,
    load: Value,
}

impl<'a> Version<'a> {
    pub fn of(cx: Context<'a>, load: Value) -> Self {
        Self { cx, load }
    }

    /// That of the last of some loads, if all the others are its witnesses.
    pub fn shared_by(
        graph: &Graph,
        cx: Context<'a>,
        mut loads: impl Iterator<Item = Value> + Clone,
    ) -> Option<Self> {
        let version = Self::of(cx, loads.clone().max_by_key(|&load| graph.reads.index(load))?);
        loads.all(|load| version.has_witness(load)).then_some(version)
    }

    fn has_witness(self, load: Value) -> bool {
        let editor = self.cx.editor;
        let [from, to] = [load, self.load].map(|it| editor.position(it));
        load == self.load
            || editor.dominates(from, to) && {
                let memory = self.cx.memory.get_or_init(|| Memory::new(editor));
                let mut location = Location::of(editor, load);
                // A store may give the bytes another type, which a later load of that type sees.
                location
                    .tags
                    .tbaa
                    .take_if(|it| editor[self.load].attributes().tags.tbaa.as_ref() != Some(&*it));
                memory.is_unchanged(editor, &location, from, to)
            }
    }

    /// A witness whose result is just what memory holds at the spot, among those that are `wanted`.
    pub fn loaded(
        self,
        graph: &Graph,
        spot: Spot,
        ty: Type,
        wanted: impl Fn(&Read) -> bool,
    ) -> Option<Id> {
        let fits = |read: &&Read| {
            let inst = &self.cx.editor[read.value];
            // With `noundef`, a result outside its range is undefined behaviour and never poison.
            read.spot == spot
                && inst.ty == ty
                && wanted(read)
                && !inst.has_attributes(|it| it.make_poison() && !it.result.noundef)
                && self.has_witness(read.value)
        };
        graph.reads.up_to(self.load, spot.origin).find(fits).map(|read| read.class)
    }

    /// The address of a spot and its alignment, if witnesses read all the bytes of a `ty` there.
    /// That address is well defined, however the one that was asked for is computed.
    fn covered(self, graph: &mut Graph, spot: Spot, ty: Type) -> Option<(Id, u32)> {
        let editor = self.cx.editor;
        let size = plain_size(ty).or(ty.is_ptr().then(|| (ty.total_bits() / 8).into()))?;
        let (mut missing, mut align) = (mask(u32::try_from(size).ok().filter(|&it| it <= 16)?), 1);
        let mut first: Option<(Id, i64)> = None;
        for read in graph.reads.up_to(self.load, spot.origin) {
            let (inst, start) = (&editor[read.value], read.spot.after(spot)?);
            let length = match plain_size(ty).and(plain_size(inst.ty)) {
                Some(length) => length,
                None if inst.ty == ty && start == 0 => size,
                None => continue,
            };
            let [from, to] =
                [start, start.saturating_add(length)].map(|it| it.clamp(0, size) as u32);
            let bytes = mask(to) & !mask(from);
            if bytes & missing != 0 && self.has_witness(read.value) {
                missing &= !bytes;
                let known = u64::from(inst.op.as_access()?.align.max(1)) | start as u64;
                align = align.max(1 << known.trailing_zeros());
                first = first.or((from == 0).then_some((read.address, -start)));
            }
        }
        let (address, offset) = first.filter(|_| missing == 0)?;
        graph.traits.target.can_load(size as u32, align).then_some(())?;
        if offset == 0 {
            return Some((address, align));
        }
        let pointer = graph.ty(address);
        let offset = graph
            .integer(offset as u128 & mask(pointer.lane_bits()), Type::int(pointer.lane_bits()));
        Some((graph.add_op(Op::BYTE_GEP, pointer, &[address, offset])?, align))
    }

    fn add(self, graph: &mut Graph, (address, align): (Id, u32), ty: Type) -> Option<Id> {
        let kind =
            Kind::Load { version: self.load, block: self.cx.editor[self.load].block?, align };
        graph.add(Node::of_kind(kind, ty, &[address]))
    }

    /// What memory holds at a spot: a witness, or a new load.
    pub fn load_at(self, graph: &mut Graph, spot: Spot, ty: Type) -> Option<Id> {
        self.loaded(graph, spot, ty, |_| true).or_else(|| {
            let address = self.covered(graph, spot, ty)?;
            self.add(graph, address, ty)
        })
    }

    /// The same at an address, which may also be a select of two.
    pub fn load(self, graph: &mut Graph, address: Id, ty: Type) -> Option<Id> {
        if let Some(spot) = spot_of(graph, address, None) {
            return self.load_at(graph, spot, ty);
        }
        // A select of values may be poison or undef, but an address may not.
        let select = graph.nodes(address).find(|node| node.is(Op::Select))?.clone();
        graph.facts(select.args[0]).is_well_defined().then_some(())?;
        let arm = |&arm: &Id| {
            let spot = spot_of(graph, arm, None)?;
            self.covered(graph, spot, ty)
        };
        let arms = select.args[1..].iter().map(arm).collect::<Option<SmallVec<[_; 2]>>>()?;
        let chosen = graph.add_select(select.args[0], arms[0].0, arms[1].0)?;
        self.add(graph, (chosen, arms[0].1.min(arms[1].1)), ty)
    }
}
