//! Replaces each value by a cheaper equal that synthesis has found and proved.
//!
//! ```text
//! %m = srem i32 %x, 360            ->  %o = add i32 %x, 359
//! %r = icmp eq i32 %m, %x              %r = icmp ult i32 %o, 719
//! ```

use std::cmp::Reverse;

use itertools::Itertools;

use super::cfg::simplify_cfg::SimplifyCfg;
use super::{Context, Pass};
use crate::cost::Price;
use crate::edit::{Bar, Transaction};

use crate::ir::{Editor, Limit, Op, Position, Value};
use crate::rules::{Builtin, RuleId};
use crate::synth::{
    Cut, Depth, Extent, Guess, Miss, Prover, Scope, Site, Synthesized, Synthesizer,
};

pub const SYNTHESIZE: RuleId = RuleId { name: "synthesize", family: "synthesis" };

/// The values of a function that are searched, those that run most often first.
const ROOTS: Limit = Limit::new("synthesis-roots", 4000);
/// And those of its hot blocks that are searched deeply.
const DEEP_ROOTS: Limit = Limit::new("deep-synthesis-roots", 64);
/// After each edit the facts of the whole function are computed again, for this many values in all.
const REFRESHED_VALUES: Limit = Limit::new("synthesis-edits", 400_000);
/// An op after a join with more edges is not searched edge by edge.
const MAX_EDGES: usize = 4;
/// A value with more users is not worth replacing them all.
const MAX_USERS: usize = 3;

/// It is no [`Pass`], since it remembers its searches from one turn to the next.
pub struct Synthesis<'a> {
    synthesizer: Synthesizer<'a>,
    has_prover: bool,
    /// For a function that can afford it. In any other, only hot blocks are searched deeply.
    depth: Depth,
    has_halves: bool,
    assumes: Vec<Value>,
    /// What each edit that it has made rests on.
    pub used: Vec<Synthesized>,
}

type Edit<'a> = &'a dyn Fn(&mut Editor) -> Option<()>;

impl<'a> Synthesis<'a> {
    /// With `has_halves`, a 64-bit integer is two of the target's registers.
    pub fn new(prover: Option<&'a dyn Prover>, depth: Depth, has_halves: bool) -> Self {
        let (synthesizer, has_prover) = (Synthesizer::new(prover), prover.is_some());
        Self { synthesizer, has_prover, depth, has_halves, assumes: Vec::new(), used: Vec::new() }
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
            let is_kept = is_improved
                || depth == Depth::Deep
                    && is_searched
                    && (self.split(transaction, context, root)
                        || self.evict(transaction, context, root));
            kept += usize::from(is_kept);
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
        let Self { ref assumes, has_halves, .. } = *self;
        Scope { editor, facts, assumes, is_ephemeral, may_freeze, has_halves }.cut(site, extent)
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
            let Some(cut) = self.cut(transaction, context, Site::of(root), extent) else {
                continue;
            };
            // A phi's going may take its branches along, which only pricing the whole function shows.
            let tidying = (cut.has_dying_phi
                && (depth == Depth::Deep || transaction.is_small_now()))
            .then_some(context);
            let price = |guess: &Guess| change(transaction, tidying, &|it| cut.replace(it, guess));
            match self.synthesizer.find(&cut.problem, depth, price) {
                Ok(found) if keep(transaction, tidying, &|it| cut.replace(it, &found.guess)) => {
                    self.used.push(found);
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
        let sites = (0..edges).map(|slot| Site { edge: Some(slot), ..Site::of(root) }).collect();
        self.together(transaction, context, sites, |editor, guesses| {
            let built = |(cut, guess): &(&Cut, Option<Guess>)| match guess {
                Some(guess) => cut.build(editor, guess),
                None => cut.build(editor, &Guess::identity(&cut.problem)),
            };
            let incoming: Vec<Value> = guesses.iter().map(built).collect::<Option<_>>()?;
            let phi =
                editor.add(Op::Phi, editor[root].ty, &incoming, root, editor.position(root))?;
            editor.replace(root, phi);
            Some(())
        })
    }

    /// A shared value saves nothing until its last user lets go of it, so this replaces them all.
    fn evict(&mut self, transaction: &mut Transaction, context: &Context, shared: Value) -> bool {
        let editor = &transaction.editor;
        // The last goes first, since its guess may read the others.
        let place = |&user: &Value| {
            let Position { block, order } = editor.position(user);
            Reverse((editor.cfg().rank(block), order, user))
        };
        let users = editor.users(shared).iter().copied().sorted_by_key(place).dedup();
        let sites =
            users.map(|user| Site { evicted: Some(shared), ..Site::of(user) }).collect_vec();
        (2..=MAX_USERS).contains(&sites.len())
            && self.together(transaction, context, sites, |editor, guesses| {
                guesses.iter().try_for_each(|(cut, guess)| cut.replace(editor, guess.as_ref()?))
            })
    }

    /// Makes one edit of the cheapest guess for each site. They are proved only if that would pay.
    fn together(
        &mut self,
        transaction: &mut Transaction,
        context: &Context,
        sites: Vec<Site>,
        edit: impl Fn(&mut Editor, &[(&Cut, Option<Guess>)]) -> Option<()>,
    ) -> bool {
        let cut = |site| self.cut(transaction, context, site, Extent::Far);
        let Some(cuts) = sites.into_iter().map(cut).collect::<Option<Vec<Cut>>>() else {
            return false;
        };
        let first =
            |cut: &Cut| self.synthesizer.guesses(&cut.problem, Depth::Deep, &[]).into_iter().next();
        let hoped = cuts.iter().zip(cuts.iter().map(first)).collect_vec();
        if hoped.iter().all(|it| it.1.is_none())
            || change(transaction, None, &|it| edit(it, &hoped)).is_none()
        {
            return false;
        }
        let prove = |cut: &Cut| {
            self.synthesizer.find(&cut.problem, Depth::Deep, |it| Some(it.cost.into())).ok()
        };
        let found = cuts.iter().map(prove).collect_vec();
        let proved = found.iter().map(|found| found.as_ref().map(|it| it.guess.clone()));
        let proved = cuts.iter().zip(proved).collect_vec();
        let is_kept = keep(transaction, None, &|it| edit(it, &proved));
        self.used.extend(found.into_iter().flatten().filter(|_| is_kept));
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
