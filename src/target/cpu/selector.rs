//! Predicts instruction selection for a CPU with general registers and flags.

use smallvec::SmallVec;

use crate::analysis::Calls;
use crate::cost::{Charge, Model, Pricer};
use crate::ir::{Checked, Editor, EffectKind, Op, Type, Value};

/// A value with more users is taken to be in a register, which keeps pricing it quick.
const MANY_USERS: usize = 24;
/// The share of its price for a phi's operand that stays in its register. A needless phi must still cost something.
const HANDED_ROUND: f32 = 0.25;

#[derive(Clone, Copy)]
pub(super) struct Selector<'a> {
    pub pricer: &'a Pricer<'a>,
    pub model: &'a Model,
    pub editor: &'a Editor,
    pub calls: &'a Calls,
}

pub(super) fn registers(model: &Model, ty: Type) -> f32 {
    let limits = &model.limits;
    let room = if ty.is_vector() { limits.vector_bits } else { limits.register_bits };
    if ty.total_bits() <= room { 1.0 } else { ty.total_bits().div_ceil(room) as f32 }
}

/// Whether the upper bits of a value's register are left over from other work.
pub(super) fn is_narrow(ty: Type) -> bool {
    !ty.is_vector() && ty.int_width().is_some_and(|width| !width.is_multiple_of(32))
}

/// The instructions and the selects among them for an op whose operands are all in registers.
pub(super) fn plain(model: &Model, op: Op, ty: Type) -> (f32, u32) {
    use Op::*;
    let (ops, factors, select) = (&model.ops, &model.factors, model.control.select);
    let wide = !ty.is_vector() && ty.lane_bits() > model.limits.register_bits;
    let by_lane = |each: f32| {
        if ty.is_vector() {
            (each + 2.0 * ops.lane) * ty.lane_count() as f32 / registers(model, ty)
        } else {
            each
        }
    };
    let (each, selects) = match op {
        Mul if ty.is_vector() && ty.lane_bits() > 32 => (by_lane(ops.multiply), 0),
        Mul => (ops.multiply * if wide { factors.wide_multiply } else { 1.0 }, 0),
        UDiv | SDiv => (by_lane(ops.divide), 0),
        URem | SRem => (by_lane(ops.divide + ops.multiply), 0),
        Shl | LShr | AShr | Fshl | Fshr => (ops.shift, 0),
        And | Or | Xor | PtrMask | Bswap | BitReverse => (ops.logic, 0),
        UMin | UMax | SMin | SMax | Abs | UAddSat | USubSat | SAddSat | SSubSat | Select
            if ty.is_vector() =>
        {
            (ops.arithmetic, 0)
        }
        UMin | UMax | SMin | SMax | Abs | UAddSat | USubSat => {
            (factors.idiom * (ops.compare + select), 1)
        }
        SAddSat | SSubSat => (factors.idiom * (ops.arithmetic + ops.shift + ops.logic + select), 1),
        UCmp | SCmp => (ops.compare + 2.0 * select, 2),
        Select => (select, 1),
        Ctlz => (ops.count_bits, 0),
        Cttz => (ops.count_bits + ops.logic, 0),
        Ctpop => (ops.population_count, 0),
        WithOverflow(Checked::UMul | Checked::SMul) => {
            (factors.checked_multiply * ops.multiply + ops.compare, 0)
        }
        Add | Sub | WithOverflow(_) | Gep(_) => (ops.arithmetic, 0),
        ICmp(_) | FCmp(_) => (ops.compare, 0),
        ZExt | SExt => (ops.extend, 0),
        Trunc if ty.is_vector() => (ops.extend, 0),
        FNeg | FAdd | FSub | FMul | Pure(_) => (ops.float, 0),
        FDiv | FRem => (ops.float_divide, 0),
        FpTrunc | FpExt | FpToUi | FpToSi | UiToFp | SiToFp => (ops.convert, 0),
        ExtractElement | InsertElement => return (ops.lane, 0),
        Shuffle(_) => (ops.shuffle, 0),
        _ => (0.0, 0),
    };
    (each * registers(model, ty), selects * registers(model, ty) as u32)
}

pub(super) fn estimate(model: &Model, op: Op, ty: Type) -> f32 {
    match op {
        Op::Phi => model.control.phi_copy,
        Op::Effect(_) => model.ops.memory,
        Op::ZExt | Op::Shl | Op::Or
            if !ty.is_vector() && ty.lane_bits() > model.limits.register_bits =>
        {
            0.0
        }
        // These often fold into their user.
        Op::ZExt | Op::SExt | Op::Shl | Op::LShr | Op::Gep(_) => {
            plain(model, op, ty).0 * model.factors.often_folded
        }
        Op::Select if ty.is_bool() => model.ops.logic,
        _ => plain(model, op, ty).0,
    }
}

impl Selector<'_> {
    /// The users that leave code; `None` if there are too many to look at.
    pub(super) fn users(self, value: Value) -> Option<SmallVec<[Value; 8]>> {
        let users = self.editor.users(value);
        (users.len() <= MANY_USERS).then(|| {
            let mut kept = SmallVec::from_slice(users);
            if self.pricer.has_ephemerals() {
                kept.retain(|user| !self.pricer.is_ephemeral(*user));
            }
            kept
        })
    }

    pub(super) fn sole_user(self, value: Value) -> Option<Value> {
        let users = Some(self.editor.users(value)).filter(|users| users.len() <= MANY_USERS)?;
        let mut real = users.iter().copied().filter(|&user| !self.pricer.is_ephemeral(user));
        real.next().filter(|_| real.next().is_none())
    }

    pub(super) fn op(self, value: Value) -> Op {
        self.editor[value].op
    }

    pub(super) fn arg(self, value: Value, index: usize) -> Value {
        self.editor[value].args[index]
    }

    pub(super) fn int_arg(self, value: Value, index: usize) -> Option<u128> {
        self.editor.int(*self.editor[value].args.get(index)?)
    }

    pub(super) fn same_block(self, a: Value, b: Value) -> bool {
        self.editor[a].block == self.editor[b].block
    }

    pub fn charge(self, value: Value) -> Charge {
        let inst = &self.editor[value];
        let users = self.users(value);
        if self.editor.is_speculatable(value)
            && users.as_ref().is_some_and(|users| users.is_empty())
        {
            return Charge::default();
        }
        if users.as_ref().is_some_and(|users| {
            !users.is_empty() && users.iter().all(|&user| self.folds_into(value, user))
        }) {
            return self.folded_charge(value);
        }
        let mut charge = match inst.op {
            Op::Param(_) => Charge::default(),
            Op::Effect(_) | Op::Jump | Op::Branch | Op::Switch | Op::Return | Op::Unreachable => {
                self.skeleton(value)
            }
            Op::Phi => self.phi(value),
            _ if self.is_in_flags(value, 0) => return self.flag_producer(value),
            Op::Select => self.select(value),
            _ => self.expansion(value).unwrap_or_else(|| self.computation(value)),
        };
        if self.model.control.operand_copy > 0.0 && charge.here > 0.0 && self.needs_copy(value) {
            charge.here += self.model.control.operand_copy;
        }
        // Taken whole, the result of a checked op has its flag in a register.
        let takes_apart = |&user: &Value| matches!(self.op(user), Op::ExtractValue(_));
        if matches!(inst.op, Op::WithOverflow(_))
            && !self.editor.users(value).iter().all(takes_apart)
        {
            let moved = self.flag_to_register();
            (charge.here, charge.selects) =
                (charge.here + moved.here, charge.selects + moved.selects);
        }
        charge.once += self.holding(value, users.as_deref());
        charge
    }

    /// Whether an op that overwrites its first operand would have none that it may overwrite.
    fn needs_copy(self, value: Value) -> bool {
        use Op::*;
        let inst = &self.editor[value];
        let overwritable = match inst.op {
            Mul | And | Or | Xor | FAdd | FMul => &inst.args[..],
            Select => &inst.args[1..],
            Sub | Shl | LShr | AShr | FSub | FDiv => &inst.args[..1],
            _ => return false,
        };
        let mut variables =
            overwritable.iter().filter(|&&arg| !self.op(arg).is_constant()).peekable();
        variables.peek().is_some() && variables.all(|&arg| self.editor.users(arg).len() > 1)
    }

    /// What it costs to keep a value in a register until its last use.
    fn holding(self, value: Value, users: Option<&[Value]>) -> f32 {
        let control = &self.model.control;
        let Some(users) = users else { return control.across_call };
        if self.editor.effect_kind(value) == Some(EffectKind::Alloca) {
            return 0.0;
        }
        // A compare or a folded address is computed at each of its users, so its operands live that long.
        let outlives_call = |&user: &Value| {
            let is_repeated = |readers: &SmallVec<_>| {
                !matches!(self.op(user), Op::Gep(_))
                    || readers.iter().all(|&reader| self.folds_into(user, reader))
            };
            let readers = matches!(self.op(user), Op::Gep(_) | Op::ICmp(_) | Op::FCmp(_))
                .then(|| self.users(user))
                .flatten();
            match readers.filter(is_repeated) {
                Some(readers) => {
                    readers.iter().any(|&reader| self.calls.separate(self.editor, value, reader))
                }
                None => self.calls.separate(self.editor, value, user),
            }
        };
        if users.iter().any(outlives_call) {
            control.across_call
        } else if self.editor.is_live(value)
            && users.iter().any(|&user| self.op(user) != Op::Phi && !self.same_block(user, value))
        {
            let cfg = self.editor.cfg();
            let depth = |value: Value| cfg.loop_depth(self.editor.position(value).block);
            let enters_loop =
                |&user: &Value| self.op(user) != Op::Phi && depth(user) > depth(value);
            control.across_blocks
                + if users.iter().any(enters_loop) { control.into_loop } else { 0.0 }
        } else {
            0.0
        }
    }

    /// What it costs to have an operand in a register, which is nothing unless it is a constant.
    pub(super) fn in_register(self, operand: Value) -> f32 {
        if self.model.is_in_bytes {
            return self.constant_bytes(operand);
        }
        let inst = &self.editor[operand];
        let moves = match inst.op {
            Op::Int(_) if inst.ty.is_vector() => 1.0,
            Op::Int(value) => self.model.immediates.moves(value.get(), inst.ty.lane_bits()) as f32,
            Op::Float(_) => 1.0,
            Op::Constant(_) | Op::Vector(_) => self.model.factors.symbol,
            _ => 0.0,
        };
        moves * self.model.control.constant
    }

    /// The same where a value must end up in one given register, so that even zero is a move.
    pub(super) fn in_given_register(self, operand: Value) -> f32 {
        match self.op(operand) {
            Op::Poison | Op::Undef => 0.0,
            op if op.is_constant() => self.in_register(operand).max(self.model.control.constant),
            _ => 0.0,
        }
    }

    fn skeleton(self, value: Value) -> Charge {
        let (inst, ops, control) = (&self.editor[value], &self.model.ops, &self.model.control);
        let home = self.editor.position(value).block;
        let block = &self.editor[home];
        let decided = inst.args.first().is_some_and(|&arg| self.op(arg).is_constant());
        let moves =
            |args: &[Value]| args.iter().map(|&arg| self.in_given_register(arg)).sum::<f32>();
        let (here, once) = match (inst.op, self.editor.effect_kind(value)) {
            (Op::Branch | Op::Switch, _) if decided => (0.0, 0.0),
            (Op::Branch, _) => {
                let has_moves = |&&succ: &&crate::ir::Block| {
                    self.editor[succ].preds.len() > 1 && self.editor.has_phis(succ)
                };
                (
                    control.branch,
                    control.split_edge * block.succs.iter().filter(has_moves).count() as f32,
                )
            }
            (Op::Switch, _) if self.model.is_in_bytes => {
                let width = self.editor[inst.args[0]].ty.lane_bits();
                (self.switch_bytes(block, width) + self.cleaning(inst.args[0]), 0.0)
            }
            (Op::Switch, _) => {
                let cases = block.cases.len().min(self.model.limits.compared_cases as usize) as f32;
                (cases * (ops.compare + control.branch) + self.cleaning(inst.args[0]), 0.0)
            }
            // A block with nothing in it is jumped over, unless it is to hold the copies for phis.
            (Op::Jump, _)
                if self.editor[block.succs[0]].preds.len() > 1
                    && (self.editor.size(home) > 1 || self.editor.has_phis(block.succs[0])) =>
            {
                (control.jump, 0.0)
            }
            (Op::Return, _) => (control.r#return + moves(&inst.args), 0.0),
            (_, Some(EffectKind::Load)) => (ops.memory * registers(self.model, inst.ty), 0.0),
            (_, Some(EffectKind::Store)) => (
                ops.memory * registers(self.model, self.editor[inst.args[0]].ty),
                match self.model.is_in_bytes {
                    true => self.stored_bytes(inst.args[0]),
                    false => self.in_register(inst.args[0]),
                },
            ),
            (_, Some(EffectKind::Call | EffectKind::Invoke)) => {
                (ops.call + moves(&inst.args[..inst.args.len() - 1]), 0.0)
            }
            (_, Some(EffectKind::Atomic | EffectKind::Computation | EffectKind::Other)) => {
                (ops.memory, 0.0)
            }
            _ => (0.0, 0.0),
        };
        Charge { here, once, selects: 0 }
    }

    /// Whether the value is a phi of the block's loop, so that a phi there can keep it in its register.
    /// Only speed asks, as the weights of the other objectives were fitted without it.
    fn hands_round(self, value: Value, block: crate::ir::Block) -> bool {
        let cfg = self.editor.cfg();
        self.op(value) == Op::Phi
            && !self.model.is_in_bytes
            && self.pricer.frequencies().is_some()
            && cfg.loop_of(block).is_some_and(|it| cfg.loop_of(self.editor.home(value)) == Some(it))
    }

    fn phi(self, phi: Value) -> Charge {
        let (inst, control) = (&self.editor[phi], &self.model.control);
        let block = self.editor.position(phi).block;
        let copy = |(slot, (&arg, &pred)): (usize, (&Value, &crate::ir::Block))| {
            let is_repeated = || {
                inst.args[slot.saturating_sub(MANY_USERS)..slot]
                    .iter()
                    .any(|&earlier| self.editor.same(earlier, arg))
            };
            let cost = match self.op(arg) {
                op if op.is_constant() && is_repeated() => {
                    self.in_given_register(arg) * control.repeated_constant
                }
                op if op.is_constant() => self.in_given_register(arg),
                _ if arg == phi => 0.0,
                _ if self.hands_round(arg, block) => HANDED_ROUND * control.phi_operand,
                // The other users of an aggregate mostly read its other fields.
                _ if self.editor.users(arg).len() > 1 && !inst.ty.is_aggregate() => {
                    control.phi_copy
                }
                _ => control.phi_operand,
            };
            match self.model.is_in_bytes {
                true => cost,
                false => cost * self.pricer.weight(pred).min(self.pricer.weight(block)),
            }
        };
        Charge {
            once: inst
                .args
                .iter()
                .zip(&self.editor[block].preds)
                .enumerate()
                .map(copy)
                .sum::<f32>()
                * registers(self.model, inst.ty),
            ..Charge::default()
        }
    }

    /// What it costs to clear or fill the upper bits of a narrow value's register.
    pub(super) fn cleaning(self, value: Value) -> f32 {
        let inst = &self.editor[value];
        let clean = match inst.op {
            op if op.is_constant() => true,
            Op::Param(_) => inst.has_attributes(|it| it.result.is_extended()),
            Op::Effect(_) => self.editor.effect_kind(value) == Some(EffectKind::Load),
            Op::And => self.int_arg(value, 1).is_some(),
            Op::LShr | Op::ZExt | Op::UMin | Op::UDiv | Op::URem | Op::ICmp(_) | Op::FCmp(_) => {
                true
            }
            _ => false,
        };
        if clean || !is_narrow(inst.ty) { 0.0 } else { self.model.ops.extend }
    }
}
