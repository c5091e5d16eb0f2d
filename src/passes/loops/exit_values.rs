//! Computes what a loop leaves behind from the number of its trips, and deletes a loop that does
//! nothing else. If only its last trip matters, only that one runs.
//!
//! ```text
//! loop: %i = phi i32 [0, %entry], [%next, %loop]    ->  %r = mul i32 %n, 3
//!       %s = phi i32 [0, %entry], [%r, %loop]           ret i32 %r
//!       %r = add i32 %s, 3
//!       %next = add i32 %i, 1
//!       %done = icmp eq i32 %next, %n
//!       br i1 %done, %exit, %loop
//! exit: ret i32 %r
//! ```

use super::closed_form::{Count, Form, Trip};
use super::evaluate::evaluate;
use crate::analysis::facts::FactTable;
use crate::analysis::recurrences::{Builder, Recurrences};
use crate::edit::{Bar, Transaction};
use crate::ir::{Block, Editor, EffectKind, Limit, Op, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const DELETE_LOOP: RuleId = RuleId { name: "delete-loop", family: "loops" };
const EXIT_VALUE: RuleId = RuleId { name: "exit-value", family: "loops" };

/// Larger loops stay.
const BLOCKS: Limit = Limit::new("blocks-of-a-deleted-loop", 24);
const INSTRUCTIONS: Limit = Limit::new("instructions-of-a-deleted-loop", 200);
const EXITS: Limit = Limit::new("exits-of-a-deleted-loop", 4);
/// Each is priced on the whole function.
const ATTEMPTS: Limit = Limit::new("deleted-loops", 16);

pub struct ExitValues;

impl Pass for ExitValues {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("exit-values", &[DELETE_LOOP, EXIT_VALUE])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let cfg = transaction.editor.cfg();
        let is_header = |&&block: &&Block| cfg.loop_of(block) == Some(block) && !cfg.irreducible;
        let (headers, mut attempts): (Vec<Block>, _) =
            (cfg.order.iter().rev().filter(is_header).copied().collect(), 0);
        for header in headers {
            let Some(mut plan) = Loop::of(&transaction.editor, header)
                .and_then(|it| it.plan(&transaction.editor, context.is_thorough))
            else {
                continue;
            };
            attempts += 1;
            if !ATTEMPTS.allows(attempts) {
                return;
            }
            let facts = transaction.facts(context.undef);
            for (count, exit) in plan.counts.iter_mut().zip(&plan.shape.exits) {
                count.use_guard(&transaction.editor, &plan.shape.recurrences, exit.0, &facts);
            }
            let edit = |editor: &mut Editor| plan.carry_out(editor, &facts);
            match plan.fate {
                Fate::Stays => transaction.attempt_with(EXIT_VALUE, Bar::Rewrite, edit),
                _ => transaction.attempt_whole(DELETE_LOOP, edit),
            };
        }
    }
}

struct Loop {
    recurrences: Recurrences,
    insts: Vec<Value>,
    /// Each edge out of it, as a block and a side. One that dominates another comes first.
    exits: Vec<(Block, usize)>,
    /// Its values that are used after it.
    results: Vec<Value>,
    has_inner_loops: bool,
    /// All exits lead to one block, with the same values.
    has_one_end: bool,
}

enum Fate {
    Stays,
    /// With the forms of the phis that the last trip needs.
    RunsOnce(Vec<(Value, Form)>),
    Goes,
}

struct Plan {
    shape: Loop,
    /// One for each exit, or none.
    counts: Vec<Count>,
    results: Vec<(Value, Form)>,
    constants: Vec<(Value, u128)>,
    fate: Fate,
}

impl Loop {
    fn of(editor: &Editor, header: Block) -> Option<Self> {
        let cfg = editor.cfg();
        let is_loop = cfg.is_reachable(header) && cfg.loop_of(header) == Some(header);
        let blocks =
            is_loop.then(|| cfg.loop_blocks(header)).filter(|it| BLOCKS.allows(it.len()))?;
        INSTRUCTIONS.allows(blocks.iter().map(|&it| editor.size(it)).sum()).then_some(())?;
        let edges = blocks
            .iter()
            .flat_map(|&block| (0..editor[block].succs.len()).map(move |side| (block, side)));
        let mut exits: Vec<_> = edges
            .filter(|&(block, side)| !cfg.loop_contains(header, editor[block].succs[side]))
            .collect();
        exits.sort_by_key(|exit| cfg.rank(exit.0));
        EXITS.allows(exits.len()).then_some(())?;
        let &(first, side) = exits.first()?;
        let exit = editor[first].succs[side];
        let is_alike = |&(block, side): &(Block, usize)| {
            editor[block].succs[side] == exit && editor.has_same_incoming(exit, first, block)
        };
        // Such an exit carries the metadata of an outer loop.
        let is_latch = |&(block, side): &(Block, usize)| {
            editor[block].has_loop_hints && cfg.dominates(editor[block].succs[side], block)
        };
        (!exits.iter().any(is_latch)).then_some(())?;
        let has_one_end = exits[1..].iter().all(is_alike);
        let recurrences = Recurrences::of(editor, header);
        let insts: Vec<Value> = blocks.iter().flat_map(|&block| editor.members(block)).collect();
        let is_result = |&&value: &&Value| {
            editor.users(value).iter().any(|&user| !recurrences.varies(editor, user))
        };
        let results = insts.iter().filter(is_result).copied().collect();
        let has_inner_loops = blocks.iter().any(|&block| cfg.loop_of(block) != Some(header));
        Some(Self { recurrences, insts, exits, results, has_inner_loops, has_one_end })
    }

    /// Whether running for ever without effects would be undefined behaviour.
    fn must_progress(&self, editor: &Editor) -> bool {
        let (header, traits) = (self.recurrences.header, &editor.traits);
        let mut latches =
            editor[header].preds.iter().filter(|&&pred| editor.cfg().loop_contains(header, pred));
        let is_marked = |&latch: &Block| {
            editor[latch].has_loop_hints
                && traits
                    .progressing_loops
                    .binary_search(&editor.origin_of(editor.terminator(latch)))
                    .is_ok()
        };
        traits.attributes.mustprogress
            || traits.attributes.willreturn
            || (!self.has_inner_loops && latches.all(is_marked))
    }

    fn plan(self, editor: &Editor, is_thorough: bool) -> Option<Plan> {
        let (recurrences, no_facts) = (&self.recurrences, FactTable::from_slice(&[]));
        let has_effect = |&&value: &&Value| {
            matches!(editor[value].op, Op::Effect(_)) && editor.has_side_effects(value)
        };
        let effects: Vec<Value> = self.insts.iter().filter(has_effect).copied().collect();
        let mut counts: Vec<Count> = self
            .exits
            .iter()
            .filter_map(|exit| Count::of(editor, recurrences, exit.0, no_facts))
            .collect();
        let ends = (!self.has_inner_loops && counts.iter().any(Count::is_finite))
            || self.must_progress(editor);
        if counts.len() < self.exits.len()
            || (counts.len() > 1 && !counts.iter().all(Count::is_certain))
        {
            counts.clear();
        }
        let formed = |&value: &Value| Some((value, Form::of_result(editor, recurrences, value)?));
        let mut results: Vec<(Value, Form)> =
            self.results.iter().filter(|_| counts.len() == 1).filter_map(formed).collect();
        let may_go = effects.iter().all(|&it| editor.is_plain_assume(it)) && self.has_one_end;
        let mut constants = Vec::new();
        let fate = if may_go && ends && results.len() == self.results.len() {
            Fate::Goes
        } else if let Some(values) = (may_go && is_thorough)
            .then(|| evaluate(editor, recurrences.header, &self.results))
            .flatten()
        {
            (constants, results) = (self.results.iter().copied().zip(values).collect(), Vec::new());
            Fate::Goes
        } else if let Some(phis) = (ends && !counts.is_empty())
            .then(|| self.last_trip(editor, &effects, &results))
            .flatten()
        {
            Fate::RunsOnce(phis)
        } else {
            // That only pays for a counter that the loop itself has no use for.
            let is_spare = |value: Value| {
                let own = recurrences.all.iter().find(|it| [it.phi, it.next].contains(&value));
                own.is_some_and(|own| {
                    let mut users = editor.users(own.phi).iter().chain(editor.users(own.next));
                    users.all(|user| {
                        [own.phi, own.next].contains(user) || !recurrences.varies(editor, *user)
                    })
                })
            };
            results.retain(|result| is_spare(result.0));
            (!results.is_empty()).then_some(Fate::Stays)?
        };
        Some(Plan { shape: self, counts, results, constants, fate })
    }

    /// The forms of the phis that the last trip needs, if the earlier ones leave no other trace.
    fn last_trip(
        &self,
        editor: &Editor,
        effects: &[Value],
        known: &[(Value, Form)],
    ) -> Option<Vec<(Value, Form)>> {
        let (recurrences, exiting) = (&self.recurrences, self.exits[0].0);
        let folded = editor.terminator(self.exits.last()?.0);
        let is_overwritten = |&store: &Value| {
            editor.effect_kind(store) == Some(EffectKind::Store)
                && editor.transfers_execution(store)
                && !recurrences.varies(editor, editor[store].args[1])
                && editor.cfg().dominates(editor.position(store).block, exiting)
        };
        let reads =
            || self.insts.iter().any(|&it| editor.effect(it).is_some() && !effects.contains(&it));
        (!self.has_inner_loops
            && effects.iter().all(is_overwritten)
            && (effects.is_empty() || !reads()))
        .then_some(())?;
        let is_root = |&&value: &&Value| {
            let is_branch = editor[value].op.is_terminator() && value != folded;
            is_branch
                || effects.contains(&value)
                || (self.results.contains(&value) && known.iter().all(|it| it.0 != value))
        };
        let (mut needed, mut phis): (Vec<Value>, _) =
            (self.insts.iter().filter(is_root).copied().collect(), Vec::new());
        let mut next = 0;
        while let Some(&value) = needed.get(next) {
            if editor[value].op == Op::Phi && editor[value].block == Some(recurrences.header) {
                phis.push((value, Form::of_phi(editor, recurrences, value)?));
            } else {
                for &arg in
                    editor[value].args.iter().filter(|&&arg| recurrences.varies(editor, arg))
                {
                    needed.extend((!needed.contains(&arg)).then_some(arg));
                }
            }
            next += 1;
        }
        Some(phis)
    }
}

impl Plan {
    fn carry_out(&self, editor: &mut Editor, facts: &FactTable) -> Option<()> {
        let (recurrences, (exiting, side)) = (&self.shape.recurrences, *self.shape.exits.last()?);
        let (header, origin) = (recurrences.header, editor.terminator(exiting));
        let constant = |&(value, bits): &(Value, u128)| {
            (value, editor.constant(Op::int(bits), editor[value].ty))
        };
        let (mut results, mut phis): (Vec<_>, _) =
            (self.constants.iter().map(constant).collect(), Vec::new());
        let forms = if let Fate::RunsOnce(forms) = &self.fate { &forms[..] } else { &[] };
        if !(self.results.is_empty() && forms.is_empty()) {
            let at = editor.end_of(editor.cfg().idom(header)?);
            let mut trip = Trip::last(&self.counts, Builder { editor, origin, at }, facts)?;
            for (forms, values) in [(&self.results[..], &mut results), (forms, &mut phis)] {
                for &(value, ref form) in forms {
                    values.push((value, trip.value(form, trip.builder.editor[value].ty)?));
                }
            }
        }
        let outside = |&(value, new): &(Value, Value)| {
            let uses =
                editor.uses(value).into_iter().filter(|it| !recurrences.varies(editor, it.0));
            uses.map(move |(user, slot)| (user, slot, new)).collect::<Vec<_>>()
        };
        for (user, slot, new) in results.iter().flat_map(outside).collect::<Vec<_>>() {
            editor.set_operand(user, slot, new);
        }
        match self.fate {
            Fate::Stays => {}
            Fate::RunsOnce(_) => {
                phis.into_iter().for_each(|(phi, last)| editor.replace_uses(phi, last));
                let leaves = editor.constant(Op::int((side == 0).into()), Type::BOOL);
                editor.set_operand(origin, 0, leaves);
                editor.fold_branch(exiting, side)?;
            }
            Fate::Goes => {
                let exit = editor[exiting].succs[side];
                let inputs = editor.phi_inputs(exit, exiting)?;
                let mut entries = editor[header].preds.clone();
                entries.retain(|&pred| !editor.cfg().loop_contains(header, pred));
                for pred in entries {
                    while let Some(side) =
                        editor[pred].succs.iter().position(|&succ| succ == header)
                    {
                        editor.redirect_edge(pred, side, exit, &inputs)?;
                    }
                }
            }
        }
        editor.remove_unreachable_blocks();
        editor.remove_dead_code();
        Some(())
    }
}
