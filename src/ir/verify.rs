//! Checks that a function is well-formed SSA. It shares no logic with the editor.

use index_vec::{IndexVec, index_vec};

use super::{Block, Cfg, Function, Op, Type, Value};

/// The first fault, if there is one.
pub fn verify(function: &Function) -> Result<(), String> {
    let cfg = Cfg::new(function);
    let mut places: IndexVec<Value, Option<(Block, usize)>> =
        index_vec![None; function.values.len()];
    let mut preds: IndexVec<Block, Vec<Block>> = index_vec![Vec::new(); function.blocks.len()];
    for block in function.live_blocks() {
        for (index, &value) in function[block].insts.iter().enumerate() {
            ensure(places[value].replace((block, index)).is_none(), value, "is listed twice")?;
        }
        function[block].succs.iter().for_each(|&succ| preds[succ].push(block));
    }
    for (block, mut sources) in preds.into_iter_enumerated() {
        let mut listed = function[block].preds.clone();
        listed.sort_unstable();
        sources.dedup();
        ensure(listed == sources, block, "has other predecessors than it lists")?;
        let is_live = !function[block].insts.is_empty();
        ensure(
            is_live == cfg.is_reachable(block),
            block,
            "is unreachable, or deleted and reached",
        )?;
    }
    for (value, inst) in function.values.iter_enumerated() {
        ensure(
            inst.block == places[value].map(|it| it.0),
            value,
            "is not in the block that it names",
        )?;
        let Some((block, index)) = places[value] else { continue };
        let data = &function[block];
        ensure(has_right_shape(function, value, block, index), value, "is malformed or misplaced")?;
        for (slot, &arg) in inst.args.iter().enumerate() {
            let (reader, before) =
                if inst.op == Op::Phi { (data.preds[slot], usize::MAX) } else { (block, index) };
            let is_defined = match places[arg] {
                Some((home, at)) if home == reader => at < before,
                Some((home, _)) => cfg.dominates(home, reader),
                None => function[arg].op.is_constant() || function.params.contains(&arg),
            };
            ensure(is_defined, (value, arg), "is a use that its definition does not dominate")?;
        }
    }
    Ok(())
}

fn ensure(holds: bool, subject: impl std::fmt::Debug, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{subject:?} {fault}")) }
}

fn has_right_shape(function: &Function, value: Value, block: Block, index: usize) -> bool {
    let (inst, data) = (&function[value], &function[block]);
    let types: Vec<Type> = inst.args.iter().map(|&arg| function[arg].ty).collect();
    let (is_last, edges) = (index + 1 == data.insts.len(), data.succs.len());
    let are_weights_whole = data.weights.is_empty() || data.weights.len() == edges;
    let has_own_type = |types: &[Type]| types.iter().all(|&ty| ty == inst.ty);
    match inst.op {
        Op::Jump => is_last && edges == 1,
        Op::Branch => is_last && edges == 2 && are_weights_whole && types == [Type::BOOL],
        Op::Switch => is_last && edges == data.cases.len() + 1 && are_weights_whole,
        Op::Return | Op::Unreachable => is_last && edges == 0,
        Op::Effect(_) => true,
        _ if is_last || inst.op.is_constant() => false,
        Op::Phi => {
            let leads = index == 0 || function[data.insts[index - 1]].op == Op::Phi;
            leads && types.len() == data.preds.len() && has_own_type(&types)
        }
        Op::Select => types.len() == 3 && types[0].is_bool() && has_own_type(&types[1..]),
        Op::ICmp(_) | Op::FCmp(_) => types.len() == 2 && types[0] == types[1] && inst.ty.is_bool(),
        Op::ZExt | Op::SExt => types[0].lane_bits() < inst.ty.lane_bits(),
        Op::Trunc => types[0].lane_bits() > inst.ty.lane_bits(),
        op if (Op::Add..=Op::Fshr).contains(&op) || op == Op::Freeze => has_own_type(&types),
        _ => true,
    }
}
