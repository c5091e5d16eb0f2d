//! Tells bodies apart by what they hold.

use std::hash::{Hash, Hasher};

use super::{Function, Op, Value};

impl Function {
    /// Feeds the hasher with all that is written of the body. Two rewrites of one function feed it
    /// the same if they are the same program, however their new values are numbered.
    pub fn hash_body(&self, hasher: &mut impl Hasher) {
        let mut numbers = vec![0_u32; self.values.len()];
        (1..).zip(self.insts()).for_each(|(number, value)| numbers[value.index()] = number);
        for block in &self.blocks {
            (block.insts.len(), &block.preds, &block.succs, &block.cases, &block.weights)
                .hash(hasher);
        }
        for inst in self.insts().map(|value| &self[value]) {
            (inst.op, inst.ty, inst.flags, inst.hints.is_some(), inst.args.len()).hash(hasher);
            let operand = |&arg: &Value| -> (u32, Option<(Op, _)>) {
                (
                    numbers[arg.index()],
                    self[arg].block.is_none().then(|| (self[arg].op, self[arg].ty)),
                )
            };
            inst.args.iter().map(operand).for_each(|operand| operand.hash(hasher));
        }
    }
}
