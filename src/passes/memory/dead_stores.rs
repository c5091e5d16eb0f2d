//! Dead store elimination (DSE). A store goes if its bytes hold the value already, or if nothing can
//! see them before they are written again. If that is so on all edges of a branch but one, it moves there.
//!
//! ```text
//! %v = load i64, ptr %from, align 8         ->  %v = load i64, ptr %from, align 8
//! store i64 %v, ptr %to, align 8                store i64 %v, ptr %to, align 8
//! store i64 %v, ptr %from, align 8
//! ```

use super::edges::{is_critical, place_on_edge};
use crate::analysis::{Base, Location, Memory, Touch, declares_scope};
use crate::edit::{Bar, Transaction};
use crate::ir::{Block, Editor, EffectKind, Limit, Op, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const DEAD_STORE: RuleId = RuleId { name: "dead-store", family: "memory" };
const REPEATED_STORE: RuleId = RuleId { name: "repeated-store", family: "memory" };
pub const SINK_STORE: RuleId = RuleId { name: "sink-store", family: "memory" };

/// So many effects and blocks around a store are looked at.
const MAX_STEPS: Limit = Limit::new("effects-around-a-store", 96);

pub struct DeadStores;

impl Pass for DeadStores {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("dead-stores", &[DEAD_STORE, REPEATED_STORE, SINK_STORE])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let is_dirty = context.dirty_set(&transaction.editor);
        let mut stores = context.schedule(&transaction.editor);
        stores.retain(|&it| transaction.editor.is_plain_store(it) && is_dirty(it));
        transaction.mark();
        let mut memory = None;
        for store in stores {
            let editor = &transaction.editor;
            let (known, at) =
                (memory.get_or_insert_with(|| Memory::new(editor)), editor.position(store));
            let mut search = Search {
                editor,
                memory: known,
                store,
                location: Location::of(editor, store),
                steps: 0,
            };
            if search.is_repeated() {
                transaction.attempt_with(REPEATED_STORE, Bar::Tidying, |editor| {
                    editor.delete_effect(store)
                });
                continue;
            }
            match search.observing_edges().as_deref() {
                Some([]) => {
                    _ = transaction
                        .attempt_with(DEAD_STORE, Bar::Tidying, |it| it.delete_effect(store))
                }
                Some(&[succ])
                    if editor[at.block].succs.len() > 1
                        && !is_critical(editor, at.block, succ)
                        && search.may_wait() =>
                {
                    let is_moved = transaction.attempt(SINK_STORE, |editor| {
                        let place = place_on_edge(editor, at.block, succ)?;
                        editor.move_effect(store, place)
                    });
                    if is_moved {
                        known.forget([at.block, succ]);
                    }
                }
                _ => {}
            }
        }
    }
}

struct Search<'a> {
    editor: &'a Editor,
    memory: &'a Memory,
    store: Value,
    location: Location,
    steps: usize,
}

impl Search<'_> {
    fn step(&mut self) -> bool {
        self.steps += 1;
        MAX_STEPS.allows(self.steps)
    }

    /// Whether a load or a store of the value comes first, with no other write of the bytes since.
    fn is_repeated(&mut self) -> bool {
        let (editor, memory, store) = (self.editor, self.memory, self.store);
        let value = editor[store].args[0];
        let at = editor.position(self.store);
        let holds = |it: Value| {
            let tag = |access: Value| &editor[access].attributes().tags.tbaa;
            // Even a store of the same bits may give the bytes another type.
            let keeps_type = tag(it) == tag(store) || tag(it).is_none() && it != value;
            keeps_type
                && (it == value
                    || editor.is_plain_store(it) && editor.same(editor[it].args[0], value))
        };
        let is_aligned = |it: Value, size| {
            editor[it].op.as_access().is_some_and(|it| Some(it.align.into()) >= size)
        };
        let size = self.location.size.filter(|size| size.is_power_of_two());
        let is_whole = size.is_some() && is_aligned(self.store, size);
        let mut location = self.location.clone().without_scopes();
        location.tags.tbaa = None;
        let above = std::iter::successors(Some(at.block), |&block| editor.cfg().idom(block));
        let mut is_straight = true;
        for block in MAX_STEPS.take(above) {
            let effects = memory.effects_before(
                editor,
                block,
                if block == at.block { at.order } else { u64::MAX },
            );
            for (effect, own) in effects.iter().rev().filter(|it| editor.is_live(it.0)) {
                match own {
                    _ if !self.step() => return false,
                    Some(own) if holds(*effect) && own.offset_of(&location) == Some(0) => {
                        return is_straight
                            || memory.is_unchanged(
                                editor,
                                &location,
                                editor.position(*effect),
                                at,
                            );
                    }
                    // Two aligned accesses of one size are the same or apart.
                    Some(_) if holds(*effect) && is_whole && is_aligned(*effect, size) => {}
                    _ if memory.may_touch(editor, (*effect, own), Touch::Write, &location) => {
                        return false;
                    }
                    _ => {}
                }
            }
            is_straight &= editor[block].preds.len() == 1;
            if location.address.parts().any(|part| editor[part].block == Some(block)) {
                break;
            }
        }
        false
    }

    /// Whether the effects of a block after an order see the bytes, write them all, or do neither.
    fn scan(&mut self, block: Block, order: u64) -> Option<bool> {
        let (editor, memory) = (self.editor, self.memory);
        let effects =
            &memory.effects(editor, block)[memory.effects_before(editor, block, order).len()..];
        for (effect, own) in effects.iter().filter(|it| editor.is_live(it.0)) {
            if declares_scope(editor, *effect) {
                self.location = self.location.clone().without_scopes();
            }
            let location = &self.location;
            let covers = own.as_ref().is_some_and(|own| {
                editor.is_plain_store(*effect) && own.offset_of(location).is_some()
            });
            if covers && *effect != self.store || self.ends_lifetime(*effect) {
                return Some(false);
            }
            let may_leave = !editor.transfers_execution(*effect)
                && !memory.aliases.is_in_private_slot(editor, location);
            if may_leave
                || memory.may_touch(editor, (*effect, own), Touch::Read, location)
                || !self.step()
            {
                return Some(true);
            }
        }
        let is_on_stack = matches!(self.location.address.base, Base::Value(it) if editor.effect_kind(it) == Some(EffectKind::Alloca));
        let last = editor.terminator(block);
        editor[block].succs.is_empty().then(|| editor[last].op != Op::Unreachable && !is_on_stack)
    }

    fn ends_lifetime(&self, effect: Value) -> bool {
        let args = &self.editor[effect].args;
        // Up to LLVM 21 it had a size too, which may be of a part.
        self.editor
            .effect(effect)
            .is_some_and(|it| it.intrinsic.as_deref() == Some("llvm.lifetime.end"))
            && args.len() == 2
            && Base::Value(args[0]) == self.location.address.base
    }

    /// The successors of the store's block beyond which its bytes may be seen. `None` if they may be
    /// seen in the block.
    fn observing_edges(&mut self) -> Option<Vec<Block>> {
        let at = self.editor.position(self.store);
        self.steps = 0;
        if let Some(is_seen) = self.scan(at.block, at.order + 1) {
            return (!is_seen).then(Vec::new);
        }
        self.location = self.location.clone().without_scopes();
        let mut succs = self.editor[at.block].succs.clone();
        MAX_STEPS.allows(succs.len()).then_some(())?;
        succs.retain(|&succ| self.is_seen_from(at.block, succ));
        Some(succs)
    }

    /// An edge that goes back counts, since the address may be another on the next trip.
    fn is_seen_from(&mut self, from: Block, start: Block) -> bool {
        let (editor, mut seen, mut work) = (self.editor, Vec::new(), vec![(from, start)]);
        while let Some((from, block)) = work.pop() {
            if !self.step() || editor.cfg().rank(block) <= editor.cfg().rank(from) {
                return true;
            }
            if !seen.contains(&block) {
                seen.push(block);
                match self.scan(block, 0) {
                    Some(true) => return true,
                    Some(false) => {}
                    None => work.extend(editor[block].succs.iter().map(|&succ| (block, succ))),
                }
            }
        }
        false
    }

    /// Whether the store may move past the rest of its block.
    fn may_wait(&self) -> bool {
        let (editor, memory, at) = (self.editor, self.memory, self.editor.position(self.store));
        let effects = &memory.effects(editor, at.block)
            [memory.effects_before(editor, at.block, at.order + 1).len()..];
        !effects.iter().any(|(effect, own)| {
            declares_scope(editor, *effect)
                || memory.may_touch(editor, (*effect, own), Touch::Write, &self.location)
        })
    }
}
