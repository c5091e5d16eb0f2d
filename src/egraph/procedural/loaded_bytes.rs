//! Where in memory each byte of an integer comes from, and the one load that gives the same bytes.

use egg::Id;
use smallvec::{SmallVec, smallvec};

use crate::egraph::Graph;
use crate::egraph::context::Context;
use crate::egraph::loads::Version;
use crate::egraph::reads::Spot;
use crate::ir::{Limit, Op, Type, Value};

/// An integer is traced through so many ops. Eight bytes take up to 40, with their constants.
const OPS: Limit = Limit::new("ops-of-loaded-bytes", 48);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Byte {
    /// With the load that read it.
    Loaded(Spot, Value),
    Known(u8),
    /// Copies of the highest bit of the byte below.
    Sign,
}

pub const ZERO: Byte = Byte::Known(0);

/// The lowest first.
pub type Bytes = SmallVec<[Byte; 8]>;

impl Byte {
    pub fn load(self) -> Option<Value> {
        if let Self::Loaded(_, load) = self { Some(load) } else { None }
    }

    pub fn spot(self) -> Option<Spot> {
        if let Self::Loaded(spot, _) = self { Some(spot) } else { None }
    }

    pub fn known(self) -> Option<u8> {
        if let Self::Known(bits) = self { Some(bits) } else { None }
    }

    pub fn may_be_poison(self, graph: &Graph) -> bool {
        self.load().is_some_and(|load| !graph.facts(graph.reads.get(load).class).not_poison)
    }
}

pub fn are_of_several_loads(bytes: impl IntoIterator<Item = Byte>) -> bool {
    let mut loads = bytes.into_iter().filter_map(Byte::load);
    loads.next().is_some_and(|first| loads.any(|load| load != first))
}

/// The class is poison if one of these bytes is.
pub fn bytes_of(graph: &Graph, class: Id) -> Option<Bytes> {
    trace(graph, class, &mut 0)
}

/// The bytes of the `or` of two integers, if one of each two is zero. It is their sum and `xor` too.
pub fn overlay(these: &[Byte], those: &[Byte]) -> Option<Bytes> {
    let either =
        |(&a, &b): (&Byte, &Byte)| if a == ZERO { Some(b) } else { (b == ZERO).then_some(a) };
    these.iter().zip(those).map(either).collect()
}

fn trace(graph: &Graph, class: Id, ops: &mut usize) -> Option<Bytes> {
    let node = graph.oldest(class);
    let width = node.ty.int_width().filter(|&it| it.is_multiple_of(8) && it <= u64::BITS)?;
    *ops += 1;
    (!node.ty.is_vector() && OPS.allows(*ops)).then_some(())?;
    let size = width as usize / 8;
    let Some(op) = node.op() else {
        let read = graph.reads.of_node(node)?;
        let mut bytes: Bytes =
            (0..size as i64).map(|at| Byte::Loaded(read.spot.plus(at), read.value)).collect();
        if graph.traits.big_endian {
            bytes.reverse();
        }
        return Some(bytes);
    };
    let mut operand = |slot: usize| trace(graph, node.args[slot], ops);
    let constant = node.args.get(1).and_then(|&arg| graph.literal(arg)?.as_int());
    let shift = constant.filter(|&by| by % 8 == 0 && by < width.into()).map(|by| by as usize / 8);
    let without_sign = |bytes: Bytes| (!bytes.contains(&Byte::Sign)).then_some(bytes);
    let mut bytes: Bytes = match op {
        Op::Int(bits) => {
            bits.get().to_le_bytes()[..size].iter().map(|&it| Byte::Known(it)).collect()
        }
        Op::ZExt | Op::Trunc => operand(0)?,
        Op::SExt => {
            operand(0).filter(|bytes| bytes.last().is_some_and(|top| top.known().is_none()))?
        }
        Op::Shl => {
            let below: Bytes = smallvec![ZERO; shift?];
            below.into_iter().chain(operand(0)?).collect()
        }
        Op::LShr if let Some(shift) = shift => without_sign(operand(0)?)?[shift..].into(),
        Op::Bswap => without_sign(operand(0)?)?.into_iter().rev().collect(),
        Op::And if let Some(mask) = constant => {
            let keep = |(byte, mask): (Byte, u8)| {
                [(0, ZERO), (0xff, byte)].into_iter().find(|it| it.0 == mask).map(|it| it.1)
            };
            without_sign(operand(0)?)?
                .into_iter()
                .zip(mask.to_le_bytes())
                .map(keep)
                .collect::<Option<_>>()?
        }
        Op::Or | Op::Add | Op::Xor => overlay(&operand(0)?, &operand(1)?)?,
        _ => return None,
    };
    bytes.resize(size, if op == Op::SExt { Byte::Sign } else { ZERO });
    Some(bytes)
}

/// The integer with these bytes, as a constant or as one load, which may be reversed or rotated.
/// That is poison if any of the bytes is.
pub fn gather(graph: &mut Graph, cx: Context, bytes: &[Byte]) -> Option<Id> {
    let size = bytes.len() as i64;
    let ty = (1..=8).contains(&size).then(|| Type::int(8 * size as u32))?;
    let number = |high: u128, byte: &Byte| Some(high << 8 | u128::from(byte.known()?));
    if let Some(number) = bytes.iter().rev().try_fold(0, number) {
        return Some(graph.integer(number, ty));
    }
    let start = bytes.iter().map(|byte| byte.spot()).min()??;
    // Where each byte is in the result of the load.
    let place = |byte: &Byte| {
        let offset = byte.spot()?.after(start).filter(|it| (0..size).contains(it))?;
        Some(if graph.traits.big_endian { size - 1 - offset } else { offset })
    };
    let places = bytes.iter().map(place).collect::<Option<SmallVec<[i64; 8]>>>()?;
    let is_rotated = (0..size).map(|at| (places[0] + at) % size).eq(places.iter().copied());
    // There is no `bswap` of an odd number of bytes.
    let is_reversed = size % 2 == 0 && (0..size).rev().eq(places.iter().copied());
    (is_rotated || is_reversed).then_some(())?;
    let version = Version::shared_by(graph, cx, bytes.iter().filter_map(|byte| byte.load()))?;
    let load = version.load_at(graph, start, ty)?;
    match places[0] {
        0 => Some(load),
        _ if is_reversed => graph.add_op(Op::Bswap, ty, &[load]),
        // A rotation reads its operand twice, but no bit of it.
        lowest => {
            let by = graph.integer(8 * lowest as u128, ty);
            graph.add_op(Op::Fshr, ty, &[load, load, by])
        }
    }
}
