//! Runs a loop whose inputs are all constants.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::eval::compute;
use crate::ir::{Block, Editor, Limit, Op, Value};

const STEPS: Limit = Limit::new("evaluated-instructions", 20_000);

/// The values of a loop without effects once it has ended. `None` unless it ends soon, and they and
/// its branches depend on nothing but constant integers.
pub fn evaluate(editor: &Editor, header: Block, results: &[Value]) -> Option<Vec<u128>> {
    let cfg = editor.cfg();
    let mut entries = editor[header].preds.iter().filter(|&&pred| !cfg.loop_contains(header, pred));
    let (Some(mut from), None) = (entries.next().copied(), entries.next()) else { return None };
    // What is poison or is not known is `None`.
    let (mut known, mut block, mut steps) =
        (FxHashMap::<Value, Option<u128>>::default(), header, 0);
    let read = |known: &FxHashMap<Value, Option<u128>>, value: Value| {
        editor.int(value).or_else(|| *known.get(&value)?).filter(|_| !editor[value].ty.is_vector())
    };
    while cfg.loop_contains(header, block) {
        let (members, slot) = (editor.members(block), editor.pred_index(block, from)?);
        steps += members.len();
        STEPS.allows(steps).then_some(())?;
        let input = |phi: Value| (phi, read(&known, editor[phi].args[slot]));
        let phis: SmallVec<[_; 8]> = editor.phis_now(block).map(input).collect();
        known.extend(phis);
        for value in members.into_iter().filter(|&it| editor[it].op != Op::Phi) {
            let inst = &editor[value];
            let args: Option<SmallVec<[u128; 3]>> =
                inst.args.iter().map(|&arg| read(&known, arg)).collect();
            let result = args.and_then(|args| match inst.op {
                Op::Select => Some(args[2 - args[0] as usize]),
                _ if !inst.ty.is_int() || args.is_empty() => None,
                op => compute(
                    op,
                    inst.flags,
                    &args,
                    editor[inst.args[0]].ty.lane_bits(),
                    inst.ty.lane_bits(),
                ),
            });
            known.insert(value, result);
        }
        // A result that is unknown on the first trip is not worth waiting for.
        results.iter().all(|result| known.get(result) != Some(&None)).then_some(())?;
        let last = &editor[editor.terminator(block)];
        let side = match last.op {
            Op::Jump => 0,
            Op::Branch => 1 - read(&known, last.args[0])? as usize,
            Op::Switch => editor[block].edge_for(read(&known, last.args[0])?),
            _ => return None,
        };
        (from, block) = (block, editor[block].succs[side]);
    }
    results.iter().map(|&result| read(&known, result)).collect()
}
