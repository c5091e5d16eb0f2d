//! Finds the choices that read a value twice although it may be undef. Nearly all rewrites that need
//! a freeze start at one of these.

use index_vec::{IndexVec, index_vec};

use super::FactTable;
use crate::ir::{Cfg, Function, Op, Value};

/// Reads are looked for in this many levels of ops, counting the one in which they meet.
const DEPTH: usize = 5;

/// The selects and tests two of whose operands derive from one value that may be undef, and the
/// intrinsics on such a value that stand for a test and a select.
pub fn reconvergent_choices(function: &Function, cfg: &Cfg, facts: &FactTable) -> Vec<Value> {
    use Op::*;
    // For each value and depth, a Bloom filter of the values that it reads down to that depth.
    let mut below: IndexVec<Value, _> = index_vec![[0_u128; DEPTH]; function.values.len()];
    let insts = cfg.order.iter().flat_map(|&block| &function[block].insts);
    let mut found = Vec::new();
    for &value in function.params.iter().chain(insts).filter(|&&it| !facts[it].not_undef) {
        let inst = &function[value];
        let (mut own, mut meets) = ([1 << (value.index() % 128); DEPTH], false);
        for &arg in inst.args.iter().filter(|_| function.is_speculatable(value)) {
            let theirs = &below[arg];
            meets |= own[DEPTH - 1] & theirs[DEPTH - 2] != 0;
            (1..DEPTH).for_each(|depth| own[depth] |= theirs[depth - 1]);
        }
        below[value] = own;
        let hides_choice = inst.op.is_min_max()
            || matches!(inst.op, UCmp | SCmp | UAddSat | USubSat | SAddSat | SSubSat);
        if hides_choice || (meets && (inst.op == Select || inst.ty.is_bool())) {
            found.push(value);
        }
    }
    found
}
