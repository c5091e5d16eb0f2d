//! What egg keeps up to date for each class.

use std::sync::Arc;

use egg::{Analysis, DidMerge, EGraph, Id};
use smallvec::SmallVec;

use super::index::OpSet;
use super::{Kind, Node};
use crate::facts::{self, Facts};
use crate::ir::{Block, Cfg, Op, Tables, Type};

/// On a cycle a range can shrink by one value a step, so each class narrows only this often.
const MAX_NARROWINGS: u8 = 6;

#[derive(Clone, Debug)]
pub struct ClassData {
    pub facts: Facts,
    pub ty: Type,
    /// The class is this constant, and never poison unless the constant is.
    pub literal: Option<Op>,
    /// The highest block in which the class can be computed.
    pub home: Block,
    /// The ops in the class, and in those that may replace it.
    pub ops: OpSet,
    /// The first node that it had.
    pub oldest: Id,
    narrowings: u8,
}

pub struct Classes {
    pub tables: Arc<Tables>,
    pub cfg: Cfg,
    /// The facts and the home of each value that may be a leaf.
    pub leaves: Vec<(Facts, Block)>,
    /// The classes that have changed since the last search.
    pub touched: Vec<Id>,
}

impl Analysis<Node> for Classes {
    type Data = ClassData;

    fn make(egraph: &mut EGraph<Node, Self>, node: &Node, id: Id) -> ClassData {
        let this = &egraph.analysis;
        let args: SmallVec<[&ClassData; 4]> =
            node.args.iter().map(|&arg| &egraph[arg].data).collect();
        let computed = |op| {
            let operands: SmallVec<[Facts; 3]> = args.iter().map(|arg| arg.facts).collect();
            facts::transfer(op, node.flags, node.ty, &operands)
        };
        let lowest_home = || {
            args.iter()
                .map(|arg| arg.home)
                .max_by_key(|&home| this.cfg.rank(home))
                .unwrap_or(Block::ENTRY)
        };
        let (facts, home) = match node.kind {
            Kind::Op(op) if op.is_constant() => {
                (Facts::of_constant(op, node.ty, &this.tables), Block::ENTRY)
            }
            Kind::Op(op) => (computed(op), lowest_home()),
            Kind::Phi(block) => (computed(Op::Phi), block),
            Kind::Leaf(value) => this.leaves[value.index()],
            Kind::Refine => {
                // Unless it is poison, a value equals what may replace it; one that is undef need not.
                let (replaced, replacement) = (args[0], args[1]);
                let known = replaced.facts;
                let facts = if known.not_undef { known.narrowed(replacement.facts) } else { known };
                return ClassData {
                    facts,
                    ops: replaced.ops | replacement.ops,
                    narrowings: 0,
                    ..replaced.clone()
                };
            }
        };
        let literal = node.op().filter(|op| op.is_constant());
        ClassData {
            facts,
            ty: node.ty,
            literal,
            home,
            ops: OpSet::of(node.kind),
            oldest: id,
            narrowings: 0,
        }
    }

    fn merge(&mut self, ours: &mut ClassData, theirs: ClassData) -> DidMerge {
        let before = (ours.facts, ours.ops, ours.literal);
        ours.narrowings = ours.narrowings.max(theirs.narrowings);
        if ours.narrowings < MAX_NARROWINGS {
            ours.facts = ours.facts.narrowed(theirs.facts);
            ours.narrowings += u8::from(ours.facts != before.0);
        }
        ours.facts.not_poison |= theirs.facts.not_poison;
        ours.facts.not_undef &= theirs.facts.not_undef;
        ours.ops = ours.ops | theirs.ops;
        ours.literal = ours.literal.or(theirs.literal);
        ours.oldest = ours.oldest.min(theirs.oldest);
        // Where both nodes are in scope they are equal, so the lower home is always right.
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
