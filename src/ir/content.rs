//! Tells bodies apart by what they hold.

use std::hash::{Hash, Hasher};

use index_vec::{IndexVec, index_vec};

use super::{BlockData, Function, Inst, Op, Value};

impl Function {
    /// Whether two rewrites of one function are the same program, however their new values are numbered.
    pub fn has_same_body(&self, other: &Self) -> bool {
        let mut image: IndexVec<Value, Value> = self.values.indices().collect();
        self.insts().zip(other.insts()).for_each(|(a, b)| image[a] = b);
        let same_kind =
            |a: &Inst, b: &Inst| (a.op, a.ty, a.flags, a.block) == (b.op, b.ty, b.flags, b.block);
        let same_operand = |(&a, &b): (&Value, &Value)| {
            same_kind(&self[a], &other[b]) && (self[a].op.is_constant() || image[a] == b)
        };
        let same_block = |(a, b): (&BlockData, &BlockData)| {
            (a.insts.len(), &a.preds, &a.succs, &a.cases)
                == (b.insts.len(), &b.preds, &b.succs, &b.cases)
        };
        self.blocks.len() == other.blocks.len()
            && self.blocks.iter().zip(&other.blocks).all(same_block)
            && self.insts().zip(other.insts()).all(|(a, b)| {
                same_kind(&self[a], &other[b])
                    && self[a].args.iter().zip(&other[b].args).all(same_operand)
            })
    }

    /// Feeds the hasher with all that is written of the body. Two rewrites of one function feed it
    /// the same if they are the same program, however their new values are numbered.
    pub fn hash_body(&self, hasher: &mut impl Hasher) {
        let mut numbers = index_vec![0_u32; self.values.len()];
        (1..).zip(self.insts()).for_each(|(number, value)| numbers[value] = number);
        for block in &self.blocks {
            (block.insts.len(), &block.preds, &block.succs, &block.cases, &block.weights)
                .hash(hasher);
        }
        for inst in self.insts().map(|value| &self[value]) {
            (inst.op, inst.ty, inst.flags, inst.attributes.is_some(), inst.args.len()).hash(hasher);
            let operand = |&arg: &Value| -> (u32, Option<(Op, _)>) {
                (numbers[arg], self[arg].block.is_none().then(|| (self[arg].op, self[arg].ty)))
            };
            inst.args.iter().map(operand).for_each(|operand| operand.hash(hasher));
        }
    }
}
