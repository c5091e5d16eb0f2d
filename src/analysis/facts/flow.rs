//! The facts of every value of a function, by optimistic iteration around its loops.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::must_execute::implied_well_defined;
use super::{Facts, transfer};
use crate::ir::eval::{mask, sign_bit};
use crate::ir::{Cfg, EffectKind, Function, Inst, Limit, Op, Value};

/// Each pass carries facts over one more back edge, and real loops settle in a few. After the last,
/// nothing is known of the phis of cycles.
const PASSES: Limit = Limit::new("dataflow-passes", 12);

/// Which values may be undef.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UndefPolicy {
    /// Those that derive from a literal `undef`.
    Literal,
    /// Also parameters, loads and calls, unless `noundef` or a later use says otherwise.
    Strict,
}

pub fn analyze(function: &Function, cfg: &Cfg, policy: UndefPolicy) -> IndexVec<Value, Facts> {
    let initial = |inst: &Inst| match inst.op {
        op if op.is_constant() => Facts::of_constant(op, inst.ty, &function.tables),
        _ => Facts::unknown(Facts::width_of(inst.ty)),
    };
    let mut flow = Flow {
        function,
        policy,
        is_implied: implied_well_defined(function, cfg),
        facts: function.values.iter().map(initial).collect(),
        changed_at: function.values.iter().map(|inst| inst.block.is_none().into()).collect(),
        changes: index_vec![0; function.values.len()],
    };
    for &param in &function.params {
        flow.facts[param] = flow.evaluate(param);
    }
    let has_cycles = cfg.order.iter().any(|&block| cfg.is_cycle_entry(block));
    for pass in 1.. {
        let mut settled = true;
        for &block in &cfg.order {
            for &value in &function[block].insts {
                let carried = function[value].op == Op::Phi && cfg.is_cycle_entry(block);
                settled &= !(flow.update(value, pass, carried) && carried);
            }
        }
        if !PASSES.allows(pass as usize) || settled && (pass > 1 || !has_cycles) {
            break;
        }
    }
    flow.facts
}

struct Flow<'a> {
    function: &'a Function,
    policy: UndefPolicy,
    is_implied: IndexVec<Value, bool>,
    facts: IndexVec<Value, Facts>,
    /// The pass in which each value last changed; zero before it is first reached.
    changed_at: IndexVec<Value, u32>,
    changes: IndexVec<Value, u8>,
}

impl Flow<'_> {
    /// Whether the value's facts changed. A `carried` value is a phi that a back edge feeds.
    fn update(&mut self, value: Value, pass: u32, carried: bool) -> bool {
        let inst = &self.function[value];
        let stale =
            pass == 1 || carried || inst.args.iter().any(|&arg| self.changed_at[arg] == pass);
        if !stale || inst.ty == crate::ir::Type::VOID {
            return false;
        }
        let old = self.facts[value];
        let mut new = self.evaluate(value);
        if carried && pass as usize > PASSES.most {
            new = Facts::unknown(old.width);
        } else if carried && pass > 1 {
            new = widen(old, new, self.changes[value]);
        }
        if pass > 1 && new == old {
            return false;
        }
        self.facts[value] = new;
        self.changed_at[value] = pass;
        self.changes[value] += 1;
        true
    }

    /// What a value from outside has by its kind: an `alloca` is aligned, and is an object.
    fn of_result(&self, value: Value) -> Facts {
        let (ty, effect) = (self.function[value].ty, self.function.effect(value));
        let width = Facts::width_of(ty);
        let Some(extent) = effect.and_then(|it| it.extent) else { return Facts::unknown(width) };
        let lowest = self.function.traits.is_null_invalid(ty).into();
        Facts::aligned(extent.align, 0, width).narrowed(Facts::in_range(lowest, u128::MAX, width))
    }

    fn evaluate(&self, value: Value) -> Facts {
        let inst = &self.function[value];
        let reached = inst.args.iter().copied().filter(|&arg| self.changed_at[arg] != 0);
        let outside = matches!(inst.op, Op::Param(_) | Op::Effect(_));
        let facts = if outside {
            let not_undef = match self.function.effect_kind(value) {
                Some(EffectKind::Computation) => {
                    reached.into_iter().all(|arg| self.facts[arg].not_undef)
                }
                _ => self.policy == UndefPolicy::Literal,
            };
            Facts { not_undef, ..self.of_result(value) }
        } else {
            let args: SmallVec<[Facts; 3]> = reached.map(|arg| self.facts[arg]).collect();
            let facts = transfer(inst.op, inst.flags, inst.ty, &args);
            // A division that has run has not trapped.
            let is_whole = inst.op.is_division() && inst.flags.is_empty() && args[0].not_poison;
            Facts { not_poison: facts.not_poison || is_whole, ..facts }
        };
        let must_return = self.function.effect(value).is_some_and(|effect| effect.must_return);
        let attributes = inst.attributes.as_deref().filter(|_| !must_return);
        let facts = attributes.map_or(facts, |attributes| facts.with_attributes(attributes));
        // A pure call loses `noundef` when it moves, so nothing may rest on it there.
        let defined = (outside
            && attributes.is_some_and(|attributes| attributes.result.implies_noundef()))
            || self.is_implied[value]
            || self.function.effect_kind(value) == Some(EffectKind::Alloca);
        if defined { facts.well_defined() } else { facts }
    }
}

/// The widening operator. It gives up more with each change, since a counter's range would otherwise grow by one a pass.
fn widen(old: Facts, new: Facts, changes: u8) -> Facts {
    let holds_already = new.range == old.range || old.range.includes(new.range, old.width);
    let keeps_bits = new.zeros & old.zeros == old.zeros && new.ones & old.ones == old.ones;
    let (not_poison, not_undef) =
        (old.not_poison && new.not_poison, old.not_undef && new.not_undef);
    let joined = old.join(new);
    let width = old.width;
    let low_known = mask((joined.zeros | joined.ones).trailing_ones());
    let values = match changes {
        _ if holds_already && keeps_bits => old,
        1 => joined,
        2 | 3 => {
            let low = if joined.umin() == old.umin() { joined.umin() } else { 0 };
            let high = if joined.is_non_negative() { sign_bit(width) - 1 } else { mask(width) };
            Facts::with_bits(joined.zeros & low_known, joined.ones & low_known, width)
                .narrowed(Facts::in_range(low, high, width))
        }
        _ => Facts::unknown(width),
    };
    Facts { not_poison, not_undef, ..values }
}
