//! Scalar promotion: bytes that a loop stores to on its trips are stored once, where it is left.
//! Load elimination has put their loads in registers before.
//!
//! ```text
//! loop: store i32 %n, ptr %count     ->  loop: br i1 %more, %loop, %done
//!       br i1 %more, %loop, %done        done: store i32 %n, ptr %count
//! ```

use super::edges::{place_on_edge, weight_of_edge};
use crate::analysis::{Address, Location, Memory, Touch};
use crate::edit::Transaction;
use crate::ir::{Block, Editor, Limit, SsaUpdater, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

pub const PROMOTE: RuleId = RuleId { name: "promote-store", family: "memory" };

const MAX_BLOCKS: Limit = Limit::new("promoted-blocks", 32);
const MAX_EFFECTS: Limit = Limit::new("promoted-effects", 96);
/// Each exit gets a store.
const MAX_EXITS: Limit = Limit::new("promoted-exits", 4);
/// Each trial prices the whole function, so a round makes few.
const MAX_TRIALS: Limit = Limit::new("promotion-trials", 6);

pub struct Promotion;

struct Plan {
    /// The loop's stores of the bytes, in order within each block.
    stores: Vec<Value>,
    /// A store of them before the loop, if some way out passes none of those.
    first: Option<Value>,
    /// Each with a store that has run by then, and so vouches for its address and alignment.
    exits: Vec<([Block; 2], Value)>,
}

impl Pass for Promotion {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("promotion", &[PROMOTE])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        let is_dirty = context.dirty_set(&transaction.editor);
        let editor = &transaction.editor;
        let in_loops =
            editor.cfg().order.iter().filter(|&&block| editor.cfg().loop_of(block).is_some());
        let mut stores: Vec<Value> = in_loops.flat_map(|&block| editor.members(block)).collect();
        stores.retain(|&it| editor.is_plain_store(it) && is_dirty(it));
        let (mut memory, mut trials) = (None, 0);
        for store in stores {
            transaction.mark();
            let Some(plan) = plan(transaction, &mut memory, store) else { continue };
            trials += 1;
            if !MAX_TRIALS.allows(trials) {
                return;
            }
            transaction.attempt_whole(PROMOTE, |editor| carry_out(editor, store, &plan));
            memory = None;
        }
    }
}

fn plan(transaction: &Transaction, memory: &mut Option<Memory>, store: Value) -> Option<Plan> {
    let (editor, cfg) = (&transaction.editor, transaction.editor.cfg());
    let header = cfg.loop_of(editor[store].block?).filter(|_| !cfg.irreducible)?;
    let (blocks, above) = (cfg.loop_blocks(header), cfg.idom(header)?);
    let is_fixed = |part: Value| editor.is_available(part, editor.end_of(above));
    (MAX_BLOCKS.allows(blocks.len())
        && Address::of(editor, editor[store].args[1]).parts().all(is_fixed))
    .then_some(())?;
    let memory = &*memory.get_or_insert_with(|| Memory::new(editor));
    let mut location = Location::of(editor, store).without_scopes();
    let is_private = memory.aliases.is_in_private_slot(editor, &location);
    let is_like = |other: Value, own: &Location| {
        editor.is_plain_store(other)
            && own.address == location.address
            && editor.plain_access(other) == editor.plain_access(store)
    };
    let effects = || blocks.iter().flat_map(|&block| memory.effects(editor, block));
    MAX_EFFECTS
        .allows(blocks.iter().map(|&block| memory.effects(editor, block).len()).sum())
        .then_some(())?;
    let stores: Vec<Value> = effects()
        .filter(|it| it.1.as_ref().is_some_and(|own| is_like(it.0, own)))
        .map(|it| it.0)
        .collect();
    let leaves = |&block: &Block| editor[block].succs.iter().map(move |&succ| [block, succ]);
    let exits: Vec<[Block; 2]> =
        blocks.iter().flat_map(leaves).filter(|it| !cfg.loop_contains(header, it[1])).collect();
    (MAX_EXITS.allows(exits.len()) && !exits.is_empty()).then_some(())?;
    let weight = |&it: &Value| transaction.pricer().unit(editor.position(it).block);
    let saved = stores.iter().map(weight).sum::<f32>()
        - exits.iter().map(|it| weight_of_edge(transaction, it[0], it[1])).sum::<f32>();
    (saved > 0.0 || transaction.judge.is_chaotic()).then_some(())?;
    let stored = |exit: &[Block; 2]| {
        stores.iter().copied().find(|&it| cfg.dominates(editor.position(it).block, exit[0]))
    };
    let mut first = None;
    if exits.iter().any(|exit| stored(exit).is_none()) {
        let mut entries =
            editor[header].preds.iter().filter(|&&pred| !cfg.loop_contains(header, pred));
        (entries.next() == Some(&above) && entries.next().is_none()).then_some(())?;
        let bare = Location::new(editor, location.address.clone(), location.size);
        let written = memory.version_at(editor, &bare, editor.end_of(above)).write()?;
        first =
            Some(Some(written).filter(|&it| {
                editor.is_plain_store(it) && is_like(it, &Location::of(editor, it))
            })?);
    }
    // A store's type says nothing of a run that takes another's value out of the loop.
    if stores
        .iter()
        .chain(&first)
        .any(|&it| editor[it].attributes().tags.tbaa != location.tags.tbaa)
    {
        location.tags.tbaa = None;
    }
    let interferes = |(effect, own): &(Value, Option<Location>)| {
        !stores.contains(effect)
            && (!is_private && !editor.transfers_execution(*effect)
                || [Touch::Read, Touch::Write]
                    .into_iter()
                    .any(|touch| memory.may_touch(editor, (*effect, own), touch, &location)))
    };
    let exits =
        exits.iter().map(|exit| Some((*exit, stored(exit).or(first)?))).collect::<Option<_>>()?;
    (!effects().any(interferes)).then_some(Plan { stores, first, exits })
}

fn carry_out(editor: &mut Editor, store: Value, plan: &Plan) -> Option<()> {
    let place = |&([from, to], _): &([Block; 2], Value)| place_on_edge(editor, from, to);
    let places: Vec<_> = plan.exits.iter().map(place).collect::<Option<_>>()?;
    let mut updater = SsaUpdater::new(editor.plain_access(store)?, store);
    for &each in plan.first.iter().chain(&plan.stores) {
        updater.define(editor[each].block?, editor[each].args[0]);
    }
    for (at, &([from, _], done)) in places.into_iter().zip(&plan.exits) {
        let args = [updater.value_at_end(editor, from)?, editor[done].args[1]];
        editor.add(editor[done].op, Type::VOID, &args, store, at)?;
    }
    plan.stores.iter().try_for_each(|&it| editor.delete_effect(it))
}
