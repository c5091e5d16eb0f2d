//! A function as a graph of points, so that a region can start and end within a block.

use std::cell::OnceCell;
use std::hash::BuildHasher;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

use crate::ir::{Block, Editor, EffectKind, EffectOp, Limit, Op, Point, Value};

/// Liveness is given up beyond this many live values for each point.
const LIVE_PER_POINT: Limit = Limit::new("values-live-at-a-point", 200);

/// An index into [`Points::all`]. Those of a block follow each other.
pub type PointId = usize;

pub struct Place {
    pub point: Point,
    pub block: Block,
    /// Where its instructions are in the block's list, its own included.
    pub span: std::ops::Range<usize>,
    /// Like points have the same. `None` if it can be in no region.
    pub shape: Option<u64>,
}

pub struct Points<'a> {
    pub editor: &'a Editor,
    pub all: Vec<Place>,
    starts: IndexVec<Block, PointId>,
    /// How many edges lead to each block.
    pub edges_into: IndexVec<Block, usize>,
    homes: IndexVec<Value, Option<PointId>>,
    live: OnceCell<Option<Vec<Vec<Value>>>>,
}

/// Whether an instruction must run exactly where and as often as it does.
fn is_point(editor: &Editor, value: Value) -> bool {
    let inst = &editor[value];
    inst.op != Op::Phi
        && (!editor.is_speculatable(value) || inst.op == Op::Freeze || inst.op.may_vary(inst.flags))
}

/// A hash of an instruction's kind, and of the operands that must be the same in its likes.
pub fn shape_of(editor: &Editor, value: Value) -> u64 {
    let inst = &editor[value];
    let is_fixed = |&(slot, &arg): &(usize, &Value)| {
        !editor.may_vary_operand(value, slot, editor[arg].op.is_constant())
    };
    let fixed = inst.args.iter().enumerate().filter(is_fixed);
    let identity = |(_, &arg): (usize, &Value)| (editor[arg].op, editor[arg].block.map(|_| arg));
    let fixed: SmallVec<[_; 2]> = fixed.map(identity).collect();
    let (op, kind) = match inst.op {
        Op::Effect(EffectOp::Other(_)) => (None, editor.effect(value).and_then(|it| it.convention)),
        Op::Effect(EffectOp::Store(_)) => (None, Some(editor[inst.args[0]].ty.total_bits())),
        Op::Effect(EffectOp::Load(_)) => (None, None),
        Op::Switch => (Some(Op::Switch), inst.block.map(|it| editor[it].cases.len() as u32)),
        op => (Some(op), None),
    };
    FxBuildHasher.hash_one((op, kind, inst.ty, inst.args.len(), fixed))
}

impl<'a> Points<'a> {
    /// The editor must be in sync.
    pub fn new(editor: &'a Editor) -> Self {
        let mut points = Self {
            editor,
            all: Vec::new(),
            starts: index_vec![0; editor.blocks.len()],
            edges_into: index_vec![0; editor.blocks.len()],
            homes: index_vec![None; editor.values.len()],
            live: OnceCell::new(),
        };
        for block in editor.live_blocks() {
            editor[block].succs.iter().for_each(|&succ| points.edges_into[succ] += 1);
        }
        for &block in &editor.cfg().order {
            let (data, phis) = (&editor[block], editor.phis(block).count());
            // Its stack slots must stay where they are, and nothing can jump to it.
            let is_free = block != Block::ENTRY && !data.phis_only;
            points.starts[block] = points.all.len();
            let shape =
                (is_free && !data.is_address_taken).then_some(points.edges_into[block] as u64);
            points.add(Place { point: Point::Start(block), block, span: 0..phis, shape });
            let mut first = phis;
            for (index, &value) in
                data.insts.iter().enumerate().filter(|it| is_point(editor, *it.1))
            {
                let may_merge = is_free && editor.may_copy(value) && editor.are_alike(value, value);
                let (span, shape) = (first..index + 1, may_merge.then(|| shape_of(editor, value)));
                points.add(Place { point: Point::Inst(value), block, span, shape });
                first = index + 1;
            }
        }
        points
    }

    fn add(&mut self, place: Place) {
        for &value in &self.editor[place.block].insts[place.span.clone()] {
            self.homes[value] = Some(self.all.len());
        }
        self.all.push(place);
    }

    pub fn start(&self, block: Block) -> PointId {
        self.starts[block]
    }

    /// The point that an instruction belongs to.
    pub fn home(&self, value: Value) -> Option<PointId> {
        self.homes[value]
    }

    pub fn id(&self, point: Point) -> Option<PointId> {
        match point {
            Point::Start(block) => (self.editor.size(block) > 0).then(|| self.starts[block]),
            Point::Inst(value) => self.homes[value],
        }
    }

    pub fn inst(&self, id: PointId) -> Option<Value> {
        match self.all[id].point {
            Point::Inst(value) => Some(value),
            Point::Start(_) => None,
        }
    }

    /// The point's own instruction is the last.
    pub fn values(&self, id: PointId) -> &'a [Value] {
        let place = &self.all[id];
        &self.editor[place.block].insts[place.span.clone()]
    }

    pub fn ends_block(&self, id: PointId) -> bool {
        self.all.get(id + 1).is_none_or(|next| next.block != self.all[id].block)
    }

    pub fn edge_count(&self, id: PointId) -> usize {
        if self.ends_block(id) { self.editor[self.all[id].block].succs.len() } else { 1 }
    }

    pub fn next(&self, id: PointId, side: usize) -> PointId {
        if self.ends_block(id) {
            self.starts[self.editor[self.all[id].block].succs[side]]
        } else {
            id + 1
        }
    }

    pub fn end(&self, block: Block) -> PointId {
        self.homes[self.editor.terminator(block)].expect("the block is reachable")
    }

    /// The values that are live on the way to a point, less the entry block's stack slots. A use of
    /// a constant offset from a pointer counts as one of the pointer. `None` if there are too many.
    pub fn live_before(&self, id: PointId) -> Option<&[Value]> {
        Some(&self.live.get_or_init(|| self.liveness()).as_ref()?[id])
    }

    fn liveness(&self) -> Option<Vec<Vec<Value>>> {
        let editor = self.editor;
        let (mut live, mut total) = (vec![Vec::new(); self.all.len()], 0);
        let is_kept = |&value: &Value| {
            let is_slot = editor.effect_kind(value) == Some(EffectKind::Alloca)
                && editor[value].block == Some(Block::ENTRY);
            !is_slot && editor.offset_base(value).is_none()
        };
        for value in editor.params.iter().copied().chain(editor.insts()).filter(is_kept) {
            let offsets =
                editor.users(value).iter().filter(|&&it| editor.offset_base(it).is_some());
            let uses = [&value].into_iter().chain(offsets).flat_map(|&it| editor.uses(it));
            let reader = |(user, slot): (Value, usize)| match editor[user].op {
                Op::Phi => Some(self.end(editor.use_position(user, slot).block)),
                _ => self.homes[user],
            };
            let mut work: Vec<PointId> = uses.filter_map(reader).collect();
            while let Some(id) = work.pop() {
                if Some(id) != self.homes[value] && live[id].last() != Some(&value) {
                    live[id].push(value);
                    total += 1;
                    let before: SmallVec<[PointId; 4]> = match self.all[id].point {
                        Point::Start(block) => {
                            editor[block].preds.iter().map(|&it| self.end(it)).collect()
                        }
                        Point::Inst(_) => smallvec![id - 1],
                    };
                    work.extend(before);
                }
            }
            LIVE_PER_POINT.allows(total / self.all.len()).then_some(())?;
        }
        Some(live)
    }
}
