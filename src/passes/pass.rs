//! What a pass is, and what it is told.

use index_vec::{IndexSlice, IndexVec, index_vec};

use crate::analysis::facts::{FactTable, UndefPolicy};
use crate::edit::Transaction;
use crate::ir::{Block, Change, Editor, Function, Value};
use crate::rules::RuleId;

pub trait Pass: Send + Sync {
    /// Its name for `--print-passes` and `--print-after`, and the rules under whose names it makes
    /// its edits. Users can switch each rule off.
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]);

    fn run(&self, transaction: &mut Transaction, context: &Context);
}

/// What a series of rounds does with freezes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freezes {
    Stay,
    /// They go where that takes no more instructions.
    Push,
    PushFreely,
    /// Rules apply as if no input were undef, and an input is frozen where the result needs that.
    Add,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The function as it was lifted.
    pub input: &'a Function,
    /// Whether the back end is taken to compile the input rightly, so that only edits need safeguards.
    pub is_input_trusted: bool,
    pub undef: UndefPolicy,
    pub may_restructure: bool,
    /// Whether the effort allows searches that seldom find anything.
    pub is_thorough: bool,
    /// Whether it allows proofs of the checks that trap.
    pub proves_checks: bool,
    /// The blocks that run too seldom for an edit of their instructions to pay.
    pub is_cold: &'a IndexSlice<Block, [bool]>,
    pub freezes: Freezes,
    /// As the round began, if there was a freeze. They hold until a pass drops flags.
    pub facts: &'a FactTable,
    /// What the last round has changed, and the length of the journal as this one began.
    /// `None` in a first round.
    pub changed: Option<(&'a [Value], usize)>,
}

impl<'a> Context<'a> {
    /// For a pass outside the rounds.
    pub fn new(input: &'a Function, undef: UndefPolicy) -> Self {
        let facts = FactTable::from_slice(&[]);
        Self {
            input,
            is_input_trusted: true,
            undef,
            may_restructure: true,
            is_thorough: false,
            proves_checks: true,
            is_cold: IndexSlice::from_slice(&[]),
            freezes: Freezes::Stay,
            facts,
            changed: None,
        }
    }

    /// As [`Editor::schedule`], without the cold blocks.
    pub fn schedule(&self, editor: &Editor) -> Vec<Value> {
        editor.schedule_of(|block| self.is_cold.get(block) != Some(&true))
    }

    /// Tells the values that are worth a look. An earlier round has tried the others, and nothing
    /// next to them has changed since.
    pub fn dirty_set(&self, editor: &Editor) -> impl Fn(Value) -> bool + use<> {
        let mut is_dirty: IndexVec<Value, bool> = IndexVec::new();
        if let Some((changed, start)) = self.changed {
            is_dirty = index_vec![false; editor.values.len()];
            let edited = editor.journal()[start..].iter().flat_map(Change::touched);
            let mut is_seen = is_dirty.clone();
            let is_first = |&value: &Value| !std::mem::replace(&mut is_seen[value], true);
            for value in edited.chain(changed.iter().copied()).filter(is_first) {
                let around = editor[value].args.iter().chain(editor.users(value));
                around.chain([&value]).for_each(|&near| is_dirty[near] = true);
            }
        }
        move |value| is_dirty.get(value).is_none_or(|&is_dirty| is_dirty)
    }
}
