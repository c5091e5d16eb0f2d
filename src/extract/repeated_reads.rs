//! Makes edits right for undef values when they are known to be right only for all others.
//!
//! Each read of an undef may give another value. If a new expression reads each input at most once,
//! whatever it yields it also yields for some one value of each input. The old expression can read
//! that value throughout, so the edit is right. An input that is read more often is frozen first:
//!
//! ```text
//! %half = lshr i64 %x, 1              %once = freeze i64 %x
//! %odd = and i64 %x, 1          ->    %half = lshr i64 %once, 1
//! %up = add i64 %half, %odd           %up = sub i64 %once, %half
//! ```

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::analysis::facts::{self, FactTable};
use crate::edit::{FEW_USES, Transaction};
use crate::ir::{Change, Editor, Limit, Op, Value};

/// An edit is refused if its expression has more ops than this that may be undef.
const MAX_OPS: Limit = Limit::new("undef-ops", 96);

type Inputs = SmallVec<[Value; 4]>;

/// Freezes what the operands that have changed since the journal had `length` entries read twice.
/// `facts` are the true ones from before those edits. Returns how many inputs that takes, or `None` if
/// the edits cannot be kept. A trial, of which there are many, pays fuel for the uses that it moves.
pub fn freeze_repeated_reads(
    transaction: &mut Transaction,
    facts: &FactTable,
    in_trees: &FxHashSet<Value>,
    length: usize,
    is_trial: bool,
) -> Option<usize> {
    let editor = &transaction.editor;
    let mut reads =
        Reads { editor, facts, in_trees, of: FxHashMap::default(), repeated: Vec::new() };
    for change in &editor.journal()[length..] {
        if let Change::Operand { user, index, .. } = *change
            && editor.is_live(user)
        {
            reads.of.clear();
            reads.inputs(editor[user].args[index])?;
        }
    }
    let mut repeated = reads.repeated;
    repeated.sort_unstable();
    repeated.dedup();
    repeated.iter().try_for_each(|&input| freeze_for_all(transaction, facts, input, is_trial))?;
    Some(repeated.len())
}

struct Reads<'a> {
    editor: &'a Editor,
    facts: &'a FactTable,
    in_trees: &'a FxHashSet<Value>,
    of: FxHashMap<Value, Inputs>,
    repeated: Vec<Value>,
}

impl Reads<'_> {
    /// The inputs that may be undef and that the value is computed from.
    fn inputs(&mut self, value: Value) -> Option<Inputs> {
        let (editor, inst) = (self.editor, &self.editor[value]);
        if inst.op == Op::Freeze {
            return Some(self.behind_freeze(value));
        }
        if inst.op.is_constant() || self.facts.get(value).is_some_and(|it| it.not_undef) {
            return Some(Inputs::new());
        }
        if self.is_input(value) {
            // A new load reads the bytes of other inputs again, and no freeze can tie it to those.
            (value.index() < self.facts.len()).then_some(())?;
            return Some(Inputs::from_slice(&[value]));
        }
        if let Some(known) = self.of.get(&value) {
            return Some(known.clone());
        }
        self.of.insert(value, Inputs::new());
        MAX_OPS.allows(self.of.len()).then_some(())?;
        // Only one of a phi's operands is read, and only one arm of a select.
        let together = match inst.op {
            Op::Phi => 0,
            Op::Select if !editor[inst.args[0]].ty.is_vector() => 1,
            _ => inst.args.len(),
        };
        let (mut all, mut surely_read) = (Inputs::new(), 0);
        for (slot, &arg) in inst.args.iter().enumerate() {
            for input in self.inputs(arg)? {
                match all.iter().position(|&other| other == input) {
                    Some(at) if at < surely_read => self.repeated.push(input),
                    Some(_) => {}
                    None => all.push(input),
                }
            }
            surely_read = if slot < together { all.len() } else { surely_read };
        }
        self.of.insert(value, all.clone());
        Some(all)
    }

    /// A freeze that was added here stands for its operand only if nothing reads past it.
    fn behind_freeze(&mut self, freeze: Value) -> Inputs {
        let (editor, input) = (self.editor, self.editor[freeze].args[0]);
        let reads_past = |&user: &Value| user != freeze && editor.is_computation(user);
        if freeze.index() >= self.facts.len()
            && self.is_input(input)
            && editor.users(input).iter().any(reads_past)
        {
            self.repeated.push(input);
        }
        Inputs::new()
    }

    /// Whether even an e-graph of the whole function has the value as a leaf.
    fn is_input(&self, value: Value) -> bool {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let varies = |known| {
            facts::varies(inst.op, inst.flags, known, editor.traits.target.may_flush_denormals)
        };
        match inst.block {
            None => !inst.op.is_constant(),
            Some(block) if inst.op == Op::Phi && editor.cfg().is_cycle_entry(block) => true,
            Some(_) if self.in_trees.contains(&value) => false,
            Some(_) => !editor.is_computation(value) || self.facts.get(value).is_some_and(varies),
        }
    }
}

/// Lets all computation read one freeze of the input.
fn freeze_for_all(
    transaction: &mut Transaction,
    facts: &FactTable,
    input: Value,
    is_trial: bool,
) -> Option<()> {
    let may_replace = |transaction: &mut Transaction, value| {
        (!is_trial || transaction.may_replace(value)).then_some(())
    };
    may_replace(transaction, input)?;
    let editor = &mut transaction.editor;
    let mut uses = editor.uses(input);
    uses.retain(|&(user, _)| editor.is_computation(user));
    let serves = |editor: &Editor, frozen: Value| {
        let is_below = |&(user, slot): &(Value, usize)| {
            user == frozen || editor.is_available(frozen, editor.use_position(user, slot))
        };
        uses.iter().all(is_below)
    };
    // An added freeze with many uses stays, or each edit would hand them all on to a new one.
    let is_much_used = |&user: &Value| {
        user.index() >= facts.len()
            && editor[user].op == Op::Freeze
            && editor.users(user).len() > FEW_USES
    };
    let kept = uses.iter().map(|entry| entry.0).find(is_much_used).filter(|&it| serves(editor, it));
    let frozen = kept.or_else(|| {
        let at = editor.before_uses(input, editor.home(input));
        editor.freeze(input, at).filter(|&it| serves(editor, it))
    })?;
    for &(user, slot) in uses.iter().filter(|entry| entry.0 != frozen) {
        if transaction.editor[user].op == Op::Freeze {
            may_replace(transaction, user)?;
            transaction.editor.replace(user, frozen);
        } else {
            transaction.editor.set_operand(user, slot, frozen);
        }
    }
    Some(())
}
