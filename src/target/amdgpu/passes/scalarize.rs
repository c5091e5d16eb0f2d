//! Scalarization: vector phis and ops become one scalar for each lane that is read.
//!
//! ```text
//! %s = fadd <2 x float> %a, %b  ->  %x = fadd float (lane 1 of %a), (lane 1 of %b)
//! %x = extractelement %s, 1
//! ```
//!
//! On a GPU each lane is a register anyway. Apart, they need not be adjacent, a constant or repeated
//! lane needs no register, and each can be computed where it is used.

use rustc_hash::FxHashMap;

use crate::analysis::facts::FactTable;
use crate::edit::{Bar, Transaction};
use crate::ir::{Args, Editor, EffectKind, Function, Inst, Limit, Op, Position, Type, Value};
use crate::passes::motion::gvn::Gvn;
use crate::passes::phi::simplify_cycles::SimplifyCycles;
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const SPLIT_LANES: RuleId = RuleId { name: "split-lanes", family: "gpu" };

/// A longer vector is left whole.
const MAX_LANES: Limit = Limit::new("scalarized-lanes", 32);

fn constant_index(function: &Function, index: Value, vector: Value) -> Option<usize> {
    let index = function.int(index)?;
    (index < function[vector].ty.lanes.into()).then_some(index as usize)
}

fn can_split(function: &Function, value: Value) -> bool {
    let inst = &function[value];
    // Lanes of 16 bits share registers and instructions.
    let is_apart = |ty: Type| ty.is_bool() || ty.lane_bits() >= 32;
    let types = || inst.args.iter().map(|&arg| function[arg].ty).filter(|ty| ty.is_vector());
    if !inst.ty.is_vector()
        || !MAX_LANES.allows(inst.ty.lanes.into())
        || !is_apart(inst.ty)
        || !types().all(|ty| is_apart(ty) && MAX_LANES.allows(ty.lanes.into()))
        // The lanes of a division stay in its place.
        || !(function.is_speculatable(value) || inst.op.is_division())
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

pub struct Scalarize;

impl Pass for Scalarize {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("scalarize", &[SPLIT_LANES])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let editor = &transaction.editor;
        let chosen: Vec<Value> =
            editor.schedule().into_iter().filter(|&it| can_split(editor, it)).collect();
        // Nothing can follow an invoke in its block, or come before a pad.
        let is_cramped =
            |value| matches!(editor.effect_kind(value), Some(EffectKind::Invoke | EffectKind::Pad));
        if chosen.is_empty() || editor.insts().any(is_cramped) {
            return;
        }
        transaction.attempt_together(SPLIT_LANES, Bar::Rewrite, |transaction| {
            let known = &transaction.facts(context.undef);
            let edit = |editor: &mut Editor| {
                Splitter { editor, known, lanes: FxHashMap::default() }.run(&chosen)
            };
            if transaction.attempt_with(SPLIT_LANES, Bar::Forced, edit) {
                transaction.refresh();
                SimplifyCycles.run(transaction, context);
                Gvn.run(transaction, context);
            }
        });
    }
}

struct Splitter<'a> {
    editor: &'a mut Editor,
    known: &'a FactTable,
    lanes: FxHashMap<Value, Args>,
}

impl Splitter<'_> {
    fn run(mut self, chosen: &[Value]) -> Option<()> {
        let editor = &*self.editor;
        let is_read =
            |&(user, slot): &(Value, usize)| slot == 0 && editor[user].op == Op::ExtractElement;
        let reads = chosen.iter().flat_map(|&vector| editor.uses(vector)).filter(is_read);
        let mut reads: Vec<Value> = reads.map(|(user, _)| user).collect();
        reads.sort_by_key(|&it| {
            (editor.cfg().rank(editor.position(it).block), editor.position(it).order)
        });
        chosen.iter().try_for_each(|&value| self.split(value))?;
        for &phi in chosen {
            for (lane, scalar) in self.lanes[&phi].clone().into_iter().enumerate() {
                if self.editor[phi].op == Op::Phi {
                    let operands = self.operands(phi, lane)?.into_iter().enumerate();
                    operands.for_each(|(slot, arg)| self.editor.set_operand(scalar, slot, arg));
                }
            }
        }
        let wholes: Vec<Value> =
            chosen.iter().map(|&it| self.rebuild(it)).collect::<Option<_>>()?;
        // A lane may be an earlier read of a lane, which has been replaced.
        let mut heirs = FxHashMap::<Value, Value>::default();
        for read in reads {
            let (vector, index) = (self.editor[read].args[0], self.editor[read].args[1]);
            if let Some(lane) = constant_index(self.editor, index, vector) {
                let lane = self.lanes[&vector][lane];
                let heir = heirs.get(&lane).copied().unwrap_or(lane);
                heirs.insert(read, heir);
                self.editor.replace_uses(read, heir);
            }
        }
        chosen.iter().zip(wholes).for_each(|(&old, new)| self.editor.replace_uses(old, new));
        self.editor.remove_dead_code();
        Some(())
    }

    /// `part` of `whole`, or all of it, in a form that several lanes may read: each read of an undef
    /// could give another value.
    fn shareable(&mut self, part: Value, whole: Value, at: Position) -> Option<Value> {
        let is_plain = matches!(self.editor[part].op, Op::Int(_) | Op::Float(_) | Op::Poison);
        if self.known[whole].not_undef || is_plain {
            Some(part)
        } else {
            self.editor.freeze(part, at)
        }
    }

    fn index(&mut self, lane: usize) -> Value {
        self.editor.constant(Op::int(lane as u128), Type::int(32))
    }

    /// A vector that stays whole is taken apart right where it is made.
    fn lanes_of(&mut self, vector: Value) -> Option<&Args> {
        if !self.lanes.contains_key(&vector) {
            let (&Inst { op, ty, .. }, at) = (&self.editor[vector], self.editor.after(vector));
            // Only computation can make the undef bits of one lane depend on those of another.
            let is_computed = self.editor.is_live(vector) && self.editor.is_speculatable(vector);
            let source = if is_computed { self.shareable(vector, vector, at)? } else { vector };
            let take = |lane: usize| match self.editor.tables.element(op, ty, lane) {
                Some(element) => Some(self.editor.constant(element, ty.lane())),
                None => {
                    let args = [source, self.index(lane)];
                    self.editor.add(Op::ExtractElement, ty.lane(), &args, vector, at)
                }
            };
            let lanes = (0..ty.lanes.into()).map(take).collect::<Option<_>>()?;
            self.lanes.insert(vector, lanes);
        }
        self.lanes.get(&vector)
    }

    fn operands(&mut self, value: Value, lane: usize) -> Option<Args> {
        let args = self.editor[value].args.clone().into_iter();
        let part = |arg: Value| match self.editor[arg].ty.is_vector() {
            true => Some(self.lanes_of(arg)?[lane]),
            false => Some(arg),
        };
        args.map(part).collect()
    }

    /// The lanes of a phi get their operands later.
    fn split(&mut self, value: Value) -> Option<()> {
        let Inst { op, ty, flags, args, .. } = self.editor[value].clone();
        let (at, poison) =
            (self.editor.position(value), self.editor.constant(Op::Poison, ty.lane()));
        let lanes = match op {
            Op::InsertElement => {
                let mut lanes = self.lanes_of(args[0])?.clone();
                lanes[constant_index(self.editor, args[2], value)?] = args[1];
                lanes
            }
            Op::Shuffle(mask) => {
                let mut both = self.lanes_of(args[0])?.clone();
                both.extend_from_slice(self.lanes_of(args[1])?);
                let count = both.len() / 2;
                for (place, lane) in both.iter_mut().enumerate() {
                    if mask.iter().filter(|&&index| index == Some(place as u32)).count() > 1 {
                        *lane = self.shareable(*lane, args[place / count], at)?;
                    }
                }
                mask.iter()
                    .map(|index| index.map_or(poison, |index| both[index as usize]))
                    .collect()
            }
            _ => {
                let is_on_scalar = op == Op::Select && !self.editor[args[0]].ty.is_vector();
                let condition =
                    if is_on_scalar { Some(self.shareable(args[0], args[0], at)?) } else { None };
                let scalar = |lane: usize| {
                    let mut args = match op {
                        Op::Phi => Args::from_elem(poison, args.len()),
                        _ => self.operands(value, lane)?,
                    };
                    condition.inspect(|&condition| args[0] = condition);
                    self.editor.insert(Inst::new(op, ty.lane(), flags, &args), value, at)
                };
                (0..ty.lanes.into()).map(scalar).collect::<Option<_>>()?
            }
        };
        self.lanes.insert(value, lanes);
        Some(())
    }

    /// The whole vector again, for the users that need it so.
    fn rebuild(&mut self, value: Value) -> Option<Value> {
        let (ty, at) = (self.editor[value].ty, self.editor.after(value));
        let mut vector = self.editor.constant(Op::Poison, ty);
        for (lane, scalar) in self.lanes[&value].clone().into_iter().enumerate() {
            if self.editor[scalar].op != Op::Poison {
                let args = [vector, scalar, self.index(lane)];
                vector = self.editor.add(Op::InsertElement, ty, &args, value, at)?;
            }
        }
        Some(vector)
    }
}
