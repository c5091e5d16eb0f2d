//! Replaces each value by a cheaper equal that synthesis has found and proved.
//!
//! ```text
//! %m = srem i32 %x, 360            ->  %o = add i32 %x, 359
//! %r = icmp eq i32 %m, %x              %r = icmp ult i32 %o, 719
//! ```

use super::cfg::simplify_cfg::SimplifyCfg;
use super::{Context, Pass};
use crate::cost::Price;
use crate::edit::{Bar, Transaction};
use crate::ir::slice::Claim;
use crate::ir::{Editor, Limit, Op, Value};
use crate::rules::{Builtin, RuleId};
use crate::synth::{Cut, Depth, Extent, Guess, Miss, Prover, Scope, Site, Synthesizer};

pub const SYNTHESIZE: RuleId = RuleId { name: "synthesize", family: "synthesis" };

/// The values of a function that are searched, those that run most often first.
const ROOTS: Limit = Limit::new("synthesis-roots", 4000);
/// And those of its hot blocks that are searched deeply.
const DEEP_ROOTS: Limit = Limit::new("deep-synthesis-roots", 64);
/// After each edit the facts of the whole function are computed again, for this many values in all.
const REFRESHED_VALUES: Limit = Limit::new("synthesis-edits", 400_000);
/// An op after a join with more edges is not searched edge by edge.
const MAX_EDGES: usize = 4;

/// It is no [`Pass`], since it remembers its searches from one turn to the next.
pub struct Synthesis<'a> {
    synthesizer: Synthesizer<'a>,
    has_prover: bool,
    /// For a function that can afford it. In any other, only hot blocks are searched deeply.
    depth: Depth,
    assumes: Vec<Value>,
    /// What each edit that it has made rests on.
    pub claims: Vec<Claim>,
}

type Edit<'a> = &'a dyn Fn(&mut Editor) -> Option<()>;

impl<'a> Synthesis<'a> {
    pub fn new(prover: Option<&'a dyn Prover>, depth: Depth) -> Self {
        let (synthesizer, has_prover) = (Synthesizer::new(prover), prover.is_some());
        Self { synthesizer, has_prover, depth, assumes: Vec::new(), claims: Vec::new() }
    }

    pub fn run(&mut self, transaction: &mut Transaction, context: &Context) {
        transaction.refresh();
        let (editor, pricer) = (&transaction.editor, transaction.pricer());
        self.assumes = editor.insts().filter(|&it| editor.is_plain_assume(it)).collect();
        // Users come first, since the largest gain often leaves nothing of the lesser ones.
        let mut roots: Vec<Value> = editor.schedule().into_iter().rev().collect();
        roots.retain(|&it| {
            !matches!(editor[it].op, Op::Effect(_) | Op::Gep(_)) && !editor.is_terminator(it)
        });
        if !ROOTS.allows(roots.len()) {
            let weight = |it: &Value| pricer.weight(editor.position(*it).block);
            roots.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
            roots.truncate(ROOTS.most);
        }
        let (edits, mut kept, mut hot) = (REFRESHED_VALUES.shared_by(editor.values.len()), 0, 0);
        for root in roots {
            let Some(block) = transaction.editor[root].block else { continue };
            let is_hot = self.has_prover && transaction.pricer().is_hot_block(block);
            let depth = if is_hot && DEEP_ROOTS.allows(hot + 1) { Depth::Deep } else { self.depth };
            let (is_improved, is_searched) = self.improve(transaction, context, root, depth);
            hot += usize::from(is_hot && is_searched);
            kept += usize::from(
                is_improved || depth == Depth::Deep && self.split(transaction, context, root),
            );
            if !edits.allows(kept + 1) {
                return;
            }
        }
    }

    fn cut(
        &self,
        transaction: &mut Transaction,
        context: &Context,
        site: Site,
        extent: Extent,
    ) -> Option<Cut> {
        let facts = &transaction.facts(context.undef);
        let (editor, pricer) = (&transaction.editor, transaction.pricer());
        let may_freeze = transaction.allows(Builtin::AddFreeze.id());
        let is_ephemeral = &|value| pricer.is_ephemeral(value);
        Scope { editor, facts, assumes: &self.assumes, is_ephemeral, may_freeze }.cut(site, extent)
    }

    /// Returns whether the root is replaced, and whether it was searched at all.
    fn improve(
        &mut self,
        transaction: &mut Transaction,
        context: &Context,
        root: Value,
        depth: Depth,
    ) -> (bool, bool) {
        let extents: &[Extent] = match depth {
            _ if !self.has_prover => &[Extent::Few],
            Depth::Quick => &[Extent::Near, Extent::Own],
            Depth::Deep => &[Extent::Thawed, Extent::Far, Extent::Own],
        };
        let mut miss = None;
        for &extent in extents {
            // Less of the function makes for an easier proof.
            if extent == Extent::Own && miss != Some(Miss::Unproved) {
                break;
            }
            let Some(cut) = self.cut(transaction, context, Site { root, edge: None }, extent)
            else {
                continue;
            };
            // A phi's going may take its branches along, which only pricing the whole function shows.
            let tidying = (cut.has_dying_phi
                && (depth == Depth::Deep || transaction.is_small_now()))
            .then_some(context);
            let price = |guess: &Guess| change(transaction, tidying, &|it| cut.replace(it, guess));
            match self.synthesizer.find(&cut.problem, depth, price) {
                Ok((guess, claim)) if keep(transaction, tidying, &|it| cut.replace(it, &guess)) => {
                    self.claims.push(claim);
                    return (true, true);
                }
                found => miss = Some(found.err().unwrap_or(Miss::NoGuess)),
            }
        }
        (false, miss.is_some())
    }

    /// Makes an op of phis a phi of what it comes to on each edge.
    fn split(&mut self, transaction: &mut Transaction, context: &Context, root: Value) -> bool {
        let editor = &transaction.editor;
        let Some(join) = editor[root].block.filter(|_| editor[root].op != Op::Phi) else {
            return false;
        };
        let edges = editor[join].preds.len();
        if !(2..=MAX_EDGES).contains(&edges)
            || editor.cfg().is_cycle_entry(join)
            || !editor.has_phis(join)
        {
            return false;
        }
        let cut =
            |slot| self.cut(transaction, context, Site { root, edge: Some(slot) }, Extent::Far);
        let Some(cuts) = (0..edges).map(cut).collect::<Option<Vec<Cut>>>() else { return false };
        let edit = |editor: &mut Editor, guesses: &[Guess]| {
            let incoming = cuts.iter().zip(guesses).map(|(cut, guess)| cut.build(editor, guess));
            let incoming: Vec<Value> = incoming.collect::<Option<_>>()?;
            let phi =
                editor.add(Op::Phi, editor[root].ty, &incoming, root, editor.position(root))?;
            editor.replace(root, phi);
            Some(())
        };
        let first =
            |cut: &Cut| self.synthesizer.guesses(&cut.problem, Depth::Deep, &[]).into_iter().next();
        let hoped: Vec<Option<Guess>> = cuts.iter().map(first).collect();
        let or_copy = |(guess, cut): (Option<Guess>, &Cut)| {
            guess.unwrap_or_else(|| Guess::identity(&cut.problem))
        };
        let is_new = hoped.iter().any(Option::is_some);
        let hoped: Vec<Guess> = hoped.into_iter().zip(&cuts).map(or_copy).collect();
        if !is_new || change(transaction, None, &|it| edit(it, &hoped)).is_none() {
            return false;
        }
        let proved = |cut: &Cut| {
            self.synthesizer.find(&cut.problem, Depth::Deep, |it| Some(it.cost.into())).ok()
        };
        let (guesses, claims): (Vec<_>, Vec<_>) =
            cuts.iter().map(proved).map(Option::unzip).unzip();
        let guesses: Vec<Guess> = guesses.into_iter().zip(&cuts).map(or_copy).collect();
        let is_kept = keep(transaction, None, &|it| edit(it, &guesses));
        self.claims.extend(claims.into_iter().flatten().filter(|_| is_kept));
        is_kept
    }
}

/// Makes the edit whatever it costs, and clears away the blocks that it leaves idle.
fn force(transaction: &mut Transaction, context: &Context, edit: Edit) -> bool {
    let is_made = transaction.attempt_with(SYNTHESIZE, Bar::Forced, edit);
    if is_made {
        SimplifyCfg.run(transaction, context);
    }
    is_made
}

/// What the edit would change in the price, if it would pay. The function is as it was afterwards.
fn change(transaction: &mut Transaction, tidying: Option<&Context>, edit: Edit) -> Option<Price> {
    let mark = transaction.mark_whole();
    let is_made = match tidying {
        Some(context) => force(transaction, context, edit),
        None => edit(&mut transaction.editor).is_some() && transaction.editor.legalize(mark.length),
    };
    let pays = is_made && transaction.pays(mark, Bar::Rewrite);
    let change = pays.then(|| transaction.change_since(mark));
    transaction.undo(mark);
    change
}

fn keep(transaction: &mut Transaction, tidying: Option<&Context>, edit: Edit) -> bool {
    transaction.attempt(SYNTHESIZE, edit)
        || tidying.is_some_and(|context| {
            transaction
                .attempt_together(SYNTHESIZE, Bar::Rewrite, |it| _ = force(it, context, edit))
        })
}
