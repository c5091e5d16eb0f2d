//! The e-class analysis: known bits, ranges and the rest of what egg keeps up to date for a class.
//!
//! egg finds a class by hashing its id, and the rules ask about classes far more often than they
//! change them. So the data lives in a vector here, and egg holds only the index.

use std::sync::Arc;

use egg::{Analysis, DidMerge, EGraph, Id};
use smallvec::SmallVec;

use super::index::OpSet;
use super::{Kind, Node, Reason};
use crate::analysis::facts::{self, Facts};
use crate::ir::{Block, Cfg, Editor, Limit, Op, Tables, Type};

/// How often a class's facts may narrow. On a cycle a range can shrink by one value a step.
const NARROWINGS: Limit = Limit::new("class-narrowings", 6);

#[derive(Clone, Debug)]
pub struct ClassData {
    pub facts: Facts,
    pub ty: Type,
    /// The constant node in the class. Facts that admit one value still allow poison; this does not.
    pub literal: Option<Op>,
    /// The highest block in which the class can be computed.
    pub home: Block,
    /// The ops in the class, and in those that may replace it.
    pub ops: OpSet,
    /// A Bloom filter of the leaves that it is computed from. Classes that share no bit share no leaf.
    pub leaves: u64,
    /// The id of its first node.
    pub oldest: Id,
    /// Whether it has other nodes than the first.
    pub is_merged: bool,
    /// The classes that may directly replace it, the oldest edge first.
    pub edges: SmallVec<[(Id, Reason); 1]>,
    narrowings: u8,
}

/// What egg holds for a class in place of its data.
#[derive(Debug)]
pub enum Slot {
    /// An index into `ClassAnalysis::data`, equal to the class's id.
    At(usize),
    /// The data was recomputed from one node, and waits in `ClassAnalysis::remade` to be merged in.
    Remade,
}

pub struct ClassAnalysis {
    pub tables: Arc<Tables>,
    pub cfg: Arc<Cfg>,
    may_flush_denormals: bool,
    /// The facts and the home of the leaf that is being added. With no operand, it is never remade.
    pub leaf: (Facts, Block),
    /// The classes that have changed since the last search.
    pub touched: Vec<Id>,
    pub data: Vec<ClassData>,
    remade: Option<ClassData>,
}

impl ClassAnalysis {
    pub fn new(editor: &Editor, instructions: usize) -> Self {
        let (tables, cfg) = (editor.tables.clone(), editor.shared_cfg().clone());
        let may_flush_denormals = editor.traits.target.may_flush_denormals;
        let (leaf, data) =
            ((Facts::unknown(1), Block::ENTRY), Vec::with_capacity(3 * instructions));
        Self { tables, cfg, may_flush_denormals, leaf, touched: Vec::new(), data, remade: None }
    }

    fn data_of(egraph: &EGraph<Node, Self>, node: &Node, id: Id) -> ClassData {
        let this = &egraph.analysis;
        let arg = |&class: &Id| &this.data[usize::from(egraph.find(class))];
        let args = || node.args.iter().map(arg);
        let computed = |op| match &node.args[..] {
            [a] => facts::transfer(op, node.flags, node.ty, &[arg(a).facts]),
            [a, b] => facts::transfer(op, node.flags, node.ty, &[arg(a).facts, arg(b).facts]),
            _ => {
                let operands: SmallVec<[Facts; 3]> = args().map(|arg| arg.facts).collect();
                facts::transfer(op, node.flags, node.ty, &operands)
            }
        };
        let lowest_home = || {
            args()
                .map(|arg| arg.home)
                .max_by_key(|&home| this.cfg.rank(home))
                .unwrap_or(Block::ENTRY)
        };
        let block_below = |a, b| std::cmp::max_by_key(a, b, |&home| this.cfg.rank(home));
        let mut ops = OpSet::of(node.kind);
        let is_constant = |arg: &ClassData| {
            arg.facts.number(arg.ty).is_some()
                || matches!(arg.literal, Some(Op::Vector(_) | Op::Float(_)))
        };
        if args().any(is_constant) {
            ops = ops.on_constant();
        }
        let mut leaves = args().fold(0, |leaves, arg| leaves | arg.leaves);
        let (facts, home) = match node.kind {
            Kind::Op(op) if op.is_constant() => {
                (Facts::of_constant(op, node.ty, &this.tables), Block::ENTRY)
            }
            Kind::Op(op) => (computed(op), lowest_home()),
            Kind::Phi(block) => {
                // Specializing does not look into a phi.
                leaves = 1 << (usize::from(id) % 64);
                (computed(Op::Phi), block)
            }
            Kind::Recurrence(header) => {
                // The number of the trip is a leaf that all of a loop's recurrences share.
                leaves |= 1 << (header.index() % 64);
                let [start, step] = [0, 1].map(|slot| arg(&node.args[slot]).facts);
                (facts::of_recurrence(node.flags, &start, &step), header)
            }
            Kind::Leaf(_) => {
                leaves = 1 << (usize::from(id) % 64);
                this.leaf
            }
            Kind::Load { block, .. } => {
                leaves = 1 << (usize::from(id) % 64);
                (Facts::unknown(Facts::width_of(node.ty)), block_below(block, lowest_home()))
            }
            Kind::Refine => {
                // A value that is not poison equals its replacement, so it has that one's bits
                // and range. This fails for an undef, whose replacement may have fewer values.
                let (replaced, replacement) = (arg(&node.args[0]), arg(&node.args[1]));
                let known = replaced.facts;
                (ops, leaves) = (replacement.ops, 0);
                let facts = if known.not_undef { known.narrowed(replacement.facts) } else { known };
                (facts, replaced.home)
            }
        };
        // No rule may read twice what may be another value each time, as with an undef.
        let op = node.op().or(matches!(node.kind, Kind::Phi(_)).then_some(Op::Phi));
        let varies =
            op.is_some_and(|op| facts::varies(op, node.flags, &facts, this.may_flush_denormals));
        ClassData {
            facts: Facts { not_undef: facts.not_undef && !varies, ..facts },
            ty: node.ty,
            literal: node.op().filter(|op| op.is_constant()),
            home,
            ops,
            leaves,
            oldest: id,
            is_merged: false,
            edges: SmallVec::new(),
            narrowings: 0,
        }
    }
}

impl Analysis<Node> for ClassAnalysis {
    type Data = Slot;

    fn make(egraph: &mut EGraph<Node, Self>, node: &Node, id: Id) -> Slot {
        let mut data = Self::data_of(egraph, node, id);
        if node.kind == Kind::Refine {
            data.edges.push((node.args[1], node.reason));
            data.oldest = egraph.analysis.data[usize::from(node.args[0])].oldest;
        }
        egraph.analysis.data.push(data);
        Slot::At(id.into())
    }

    fn remake(egraph: &mut EGraph<Node, Self>, node: &Node, id: Id) -> Slot {
        let (data, old) = (Self::data_of(egraph, node, id), &egraph.analysis.data[usize::from(id)]);
        let (oldest, leaves) = (old.oldest, old.leaves);
        egraph.analysis.remade = Some(ClassData { oldest, leaves, ..data });
        Slot::Remade
    }

    fn merge(&mut self, ours: &mut Slot, theirs: Slot) -> DidMerge {
        let Slot::At(index) = *ours else { unreachable!("a class in the graph has its place") };
        let [ours, theirs] = match theirs {
            Slot::At(other) => self.data.get_disjoint_mut([index, other]).expect("two classes"),
            Slot::Remade => [&mut self.data[index], self.remade.as_mut().expect("it was remade")],
        };
        let before = (ours.facts, ours.ops, ours.literal);
        ours.narrowings = ours.narrowings.max(theirs.narrowings);
        if NARROWINGS.allows(usize::from(ours.narrowings) + 1) {
            ours.facts = ours.facts.narrowed(theirs.facts);
            ours.narrowings += u8::from(ours.facts != before.0);
        }
        ours.facts.not_poison |= theirs.facts.not_poison;
        ours.facts.not_undef &= theirs.facts.not_undef;
        ours.ops |= theirs.ops;
        ours.leaves |= theirs.leaves;
        ours.literal = ours.literal.or(theirs.literal);
        ours.is_merged |= theirs.is_merged || ours.oldest != theirs.oldest;
        ours.oldest = ours.oldest.min(theirs.oldest);
        ours.edges.append(&mut theirs.edges);
        // The two are known to be equal only where both are in scope, which is the lower home.
        if self.cfg.rank(theirs.home) > self.cfg.rank(ours.home) {
            ours.home = theirs.home;
        }
        let after = (ours.facts, ours.ops, ours.literal);
        DidMerge(after != before, after != (theirs.facts, theirs.ops, theirs.literal))
    }

    fn modify(egraph: &mut EGraph<Node, Self>, id: Id) {
        egraph.analysis.touched.push(id);
    }
}
