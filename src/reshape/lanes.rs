//! Splits vector phis and ops into one scalar for each lane, and drops the lanes that nobody reads.
//!
//! On a GPU each lane is a register anyway. Apart, they need not be adjacent, a constant or repeated
//! lane needs no register, and each can be computed where it is used.

use rustc_hash::FxHashMap;

use crate::analysis::facts::FactTable;
use crate::ir::{Args, Block, Cfg, EffectKind, Flags, Function, Inst, Op, Type, Value};

/// A longer vector is left whole.
const MAX_LANES: u16 = 32;

fn constant_index(function: &Function, index: Value, vector: Value) -> Option<usize> {
    let index = function.int(index)?;
    (index < function[vector].ty.lanes.into()).then_some(index as usize)
}

fn can_split(function: &Function, value: Value) -> bool {
    let inst = &function[value];
    // Lanes of 16 bits share registers and instructions.
    let is_apart = |ty: Type| ty.is_bool() || ty.lane_bits() >= 32;
    let types = || inst.args.iter().map(|&arg| function[arg].ty).filter(|ty| ty.is_vector());
    if !(1..=MAX_LANES).contains(&inst.ty.lanes)
        || !is_apart(inst.ty)
        || !types().all(|ty| is_apart(ty) && ty.lanes <= MAX_LANES)
        || function.is_pinned(value)
        || !function.can_scalarize(value)
    {
        return false;
    }
    match inst.op {
        Op::Phi | Op::Freeze | Op::Shuffle(_) => true,
        Op::InsertElement => constant_index(function, inst.args[2], value).is_some(),
        Op::Bitcast => function[inst.args[0]].ty.lanes == inst.ty.lanes,
        Op::Pure(id) => function.tables.pure_ops[id.index()].lanewise,
        op => op.is_lanewise(),
    }
}

/// `None` if there is nothing to split.
pub fn split_lanes(function: &Function, known: &FactTable) -> Option<Function> {
    // Nothing can follow an invoke in its block, or come before a pad.
    let is_cramped = |value: Value| {
        matches!(function.effect_kind(value), Some(EffectKind::Invoke | EffectKind::Pad))
    };
    let mut is_chosen = vec![false; function.values.len()];
    function.insts().for_each(|value| is_chosen[value.index()] = can_split(function, value));
    if !is_chosen.contains(&true) || function.insts().any(is_cramped) {
        return None;
    }
    let order = Cfg::new(function).order;
    let chosen = || order.iter().flat_map(|&b| &function[b].insts).filter(|v| is_chosen[v.index()]);
    let mut splitter = Splitter {
        function: function.clone(),
        known,
        lanes: FxHashMap::default(),
        followers: FxHashMap::default(),
    };
    chosen().for_each(|&value| splitter.split(value));
    for &phi in chosen().filter(|&&value| function[value].op == Op::Phi) {
        for (lane, scalar) in splitter.lanes[&phi].clone().into_iter().enumerate() {
            splitter.function[scalar].args = splitter.operands(phi, lane);
        }
    }
    let mut heirs: Vec<(Value, Value)> = chosen().map(|&v| (v, splitter.rebuild(v))).collect();
    for &value in order.iter().flat_map(|&block| &function[block].insts) {
        if let (Op::ExtractElement, &[vector, index]) =
            (function[value].op, &function[value].args[..])
            && is_chosen[vector.index()]
            && let Some(lane) = constant_index(function, index, vector)
        {
            heirs.push((value, splitter.lanes[&vector][lane]));
        }
    }
    Some(splitter.finish(&order, &heirs))
}

struct Splitter<'a> {
    function: Function,
    known: &'a FactTable,
    lanes: FxHashMap<Value, Args>,
    /// The new instructions that go after each old value.
    followers: FxHashMap<Value, Vec<Value>>,
}

impl Splitter<'_> {
    fn add_after(&mut self, anchor: Value, inst: Inst) -> Value {
        let Inst { block, branchless, .. } = self.function[anchor];
        let block = block.or(Some(Block::ENTRY));
        let origin = Some(self.function.origin_of(anchor));
        let branchless = if inst.op == Op::Select { branchless } else { inst.branchless };
        let value = self.function.push(Inst { block, origin, branchless, ..inst });
        self.followers.entry(anchor).or_default().push(value);
        value
    }

    /// `part` of `whole`, or all of it, in a form that several lanes may read: each read of an undef
    /// could give another value.
    fn shareable(&mut self, part: Value, whole: Value, anchor: Value) -> Value {
        let Inst { op, ty, .. } = self.function[part];
        match self.known[whole.index()].not_undef
            || matches!(op, Op::Int(_) | Op::Float(_) | Op::Poison)
        {
            true => part,
            false => self.add_after(anchor, Inst::new(Op::Freeze, ty, Flags::NONE, &[part])),
        }
    }

    fn index(&mut self, lane: usize) -> Value {
        self.function.constant(Op::int(lane as u128), Type::int(32))
    }

    /// A vector that stays whole is taken apart right where it is made.
    fn lanes_of(&mut self, vector: Value) -> &Args {
        if !self.lanes.contains_key(&vector) {
            let Inst { op, ty, .. } = self.function[vector];
            // Only computation can make the undef bits of one lane depend on those of another.
            let is_computed =
                self.function[vector].block.is_some() && !self.function.is_pinned(vector);
            let source = if is_computed { self.shareable(vector, vector, vector) } else { vector };
            let take = |lane: usize| match self.function.tables.element(op, ty, lane) {
                Some(element) => self.function.constant(element, ty.lane()),
                None => {
                    let args = [source, self.index(lane)];
                    self.add_after(
                        vector,
                        Inst::new(Op::ExtractElement, ty.lane(), Flags::NONE, &args),
                    )
                }
            };
            let lanes = (0..ty.lanes.into()).map(take).collect();
            self.lanes.insert(vector, lanes);
        }
        &self.lanes[&vector]
    }

    fn operands(&mut self, value: Value, lane: usize) -> Args {
        let args = self.function[value].args.clone().into_iter();
        args.map(
            |arg| if self.function[arg].ty.is_vector() { self.lanes_of(arg)[lane] } else { arg },
        )
        .collect()
    }

    fn split(&mut self, value: Value) {
        let Inst { op, ty, flags, args, .. } = self.function[value].clone();
        let lanes = match op {
            Op::InsertElement => {
                let mut lanes = self.lanes_of(args[0]).clone();
                constant_index(&self.function, args[2], value)
                    .inspect(|&lane| lanes[lane] = args[1]);
                lanes
            }
            Op::Shuffle(mask) => {
                let mut both = self.lanes_of(args[0]).clone();
                both.extend_from_slice(self.lanes_of(args[1]));
                let poison = self.function.constant(Op::Poison, ty.lane());
                let mask = self.function.tables.masks[mask.index()].clone();
                let count = both.len() / 2;
                for (at, lane) in both.iter_mut().enumerate() {
                    if mask.iter().filter(|&&index| index == Some(at as u32)).count() > 1 {
                        *lane = self.shareable(*lane, args[at / count], value);
                    }
                }
                mask.into_iter()
                    .map(|index| index.map_or(poison, |index| both[index as usize]))
                    .collect()
            }
            _ => {
                let is_on_scalar = op == Op::Select && !self.function[args[0]].ty.is_vector();
                let condition = is_on_scalar.then(|| self.shareable(args[0], args[0], value));
                let scalar = |lane: usize| {
                    let mut args =
                        if op == Op::Phi { Args::new() } else { self.operands(value, lane) };
                    condition.inspect(|&condition| args[0] = condition);
                    self.add_after(value, Inst::new(op, ty.lane(), flags, &args))
                };
                (0..ty.lanes.into()).map(scalar).collect()
            }
        };
        self.lanes.insert(value, lanes);
    }

    /// The whole vector again, for the users that need it so.
    fn rebuild(&mut self, value: Value) -> Value {
        let ty = self.function[value].ty;
        let mut vector = self.function.constant(Op::Poison, ty);
        for (lane, scalar) in self.lanes[&value].clone().into_iter().enumerate() {
            if self.function[scalar].op != Op::Poison {
                let args = [vector, scalar, self.index(lane)];
                vector =
                    self.add_after(value, Inst::new(Op::InsertElement, ty, Flags::NONE, &args));
            }
        }
        vector
    }

    fn finish(mut self, order: &[Block], heirs: &[(Value, Value)]) -> Function {
        let function = &mut self.function;
        let is_outside = |value: &Value| function[*value].block.is_none();
        let mut outside: Vec<Value> = self.followers.keys().copied().filter(is_outside).collect();
        outside.sort_unstable();
        for &block in order {
            let mut insts: Vec<Value> =
                outside.drain(..).flat_map(|value| self.followers[&value].clone()).collect();
            for &value in &function[block].insts {
                insts.push(value);
                insts.extend(self.followers.get(&value).into_iter().flatten());
            }
            insts.sort_by_key(|&value| function[value].op != Op::Phi);
            function[block].insts = insts;
        }
        function.replace_all(heirs);
        self.function
    }
}
