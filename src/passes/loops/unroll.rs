//! Unrolling: a loop whose trips can be counted runs several of them between two tests of its counter.
//!
//! ```text
//! loop: %i = phi [0, %entry], [%next, %loop]    ->  loop: %i = phi [0, %entry], [%next, %loop]
//!       store i32 0, ptr (gep %a, %i)                     store i32 0, ptr (%p = gep %a, %i)
//!       %next = add i64 %i, 1                             store i32 0, ptr (gep i8 %p, 4)
//!       br (icmp eq %next, 256), %done, %loop             %next = add i64 %i, 2
//!                                                         br (icmp eq %next, 256), %done, %loop
//! ```
//!
//! Where the count is known only at run time, a single trip goes first if it is odd. That costs a
//! loop of few trips almost nothing. A loop that a profile shows to be long is unrolled further, and
//! its original runs the trips that are left over.

use super::small_loop::{SmallLoop, decide};
use super::stride::Strides;
use crate::analysis::facts::FactTable;
use crate::analysis::recurrences::{Builder, End, Recurrences, TripCount};
use crate::cost::in_instructions;
use crate::edit::Transaction;
use crate::ir::{Block, BlockCopy, Editor, Limit, Op, Position, Pred, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const UNROLL: RuleId = RuleId { name: "unroll", family: "loops" };

/// The instructions of an unrolled loop, which should fit a processor's buffer of decoded ones.
const MAX_UNROLLED: Limit = Limit::new("unrolled-size", 320);
/// Without a profile, those of the added copies. A long loop may well run only once, to fill a table.
const MAX_GUESSED: Limit = Limit::new("unrolled-on-a-guess", 72);
const MAX_FACTOR: usize = 8;
/// A loop of so many trips may become straight code.
const MAX_STRAIGHT_TRIPS: usize = 16;

pub struct Unroll;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scheme {
    /// The number of trips is this constant, so only the copy that runs the last one tests.
    Constant(u128),
    OddFirst,
    RestLast,
}

struct Unrolling<'a> {
    found: &'a SmallLoop,
    count: TripCount,
    strides: Strides,
    /// The edge of the latch that goes back.
    stays: usize,
    scheme: Scheme,
    factor: usize,
}

impl Scheme {
    fn copies(self, factor: usize) -> usize {
        if matches!(self, Self::Constant(_)) { factor - 1 } else { factor }
    }

    /// How many tests of the counter go in so many trips, and how many instructions that takes.
    fn effect(self, factor: usize, trips: f64) -> (f64, f64) {
        let (factor, share) = (factor as f64, 1.0 - 1.0 / factor as f64);
        match self {
            Self::Constant(count) if count == factor as u128 => (trips, 0.0),
            Self::Constant(_) => (trips * share, 0.0),
            Self::OddFirst => ((trips - 0.5) * share, 3.0),
            Self::RestLast => ((trips - (factor - 1.0) / 2.0) * share, 7.0),
        }
    }
}

impl Pass for Unroll {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("unroll", &[UNROLL])
    }

    fn run(&self, transaction: &mut Transaction, context: &Context) {
        SmallLoop::for_each(transaction, |transaction, found| {
            let Some((unrolling, cost)) = choose(transaction, found) else { return false };
            // The guard and the distance must read the same values.
            if unrolling.count.guard.is_some() && unrolling.count.as_constant().is_none() {
                let facts = transaction.facts(context.undef);
                if !unrolling.count.inputs().all(|it| facts[it].not_undef) {
                    return true;
                }
            }
            SmallLoop::attempt(transaction, UNROLL, cost, |editor| unrolling.carry_out(editor));
            true
        });
    }
}

/// The way that gains most by a rough estimate, and what its growth costs.
fn choose<'a>(transaction: &mut Transaction, found: &'a SmallLoop) -> Option<(Unrolling<'a>, f32)> {
    let (editor, pricer) = (&transaction.editor, transaction.pricer());
    let branch = editor.terminator(found.latch);
    (!found.is_to_stay_rolled(editor)).then_some(())?;
    let recurrences = Recurrences::of(editor, found.header);
    let count = recurrences
        .trip_count(editor, found.latch, FactTable::from_slice(&[]))
        .filter(|it| it.end >= End::OrNever)?;
    let (is_guessed, is_chaotic) =
        (pricer.guessed_frequencies().is_some(), transaction.judge.is_chaotic());
    let always_calls = |&block: &Block| {
        editor.cfg().dominates(block, found.latch)
            && editor.members(block).into_iter().any(|it| editor.is_call(it))
    };
    (is_chaotic || !is_guessed || !found.blocks.iter().any(always_calls)).then_some(())?;
    let factors = (1..=MAX_FACTOR.ilog2()).map(|power| 1 << power);
    let ways: Vec<(Scheme, usize)> = match count.as_constant().and_then(|it| it.checked_add(1)) {
        Some(trips) => {
            // A counter that steps over its limit goes on, and another exit may come before the poison.
            let whole = Some(trips as usize)
                .filter(|_| trips <= MAX_STRAIGHT_TRIPS as u128 && count.end == End::Certain);
            let divisors = (2..=MAX_FACTOR).filter(|&it| {
                (it as u128) < trips && (trips.is_multiple_of(it as u128) || it == 2)
            });
            divisors.chain(whole).map(|factor| (Scheme::Constant(trips), factor)).collect()
        }
        None if count.distance.width < 8 => return None,
        // A search mostly ends early, before it has earned what it took to count its trips.
        None if is_guessed && !is_chaotic && found.has_side_exit() => return None,
        None => {
            let long = factors
                .skip(1)
                .filter(|_| !is_guessed || is_chaotic)
                .map(|it| (Scheme::RestLast, it));
            long.chain([(Scheme::OddFirst, 2)]).collect()
        }
    };
    let strides = Strides::of(editor, &recurrences, found);
    let overhead = [branch, editor[branch].args[0]].into_iter().chain(strides.steps());
    let overhead = in_instructions(overhead.map(|it| transaction.price(it)).sum()) as f32
        / pricer.unit(found.latch);
    let estimate = |(scheme, factor): (Scheme, usize)| {
        let (tests, setup) = scheme.effect(factor, found.trips);
        let saved = found
            .weight_of_runs(transaction, tests * found.completion * f64::from(overhead) - setup);
        let growth =
            scheme.copies(factor) * found.size.saturating_sub(overhead as usize) + setup as usize;
        let cost = found.cost_of_growth(transaction, growth);
        (scheme, factor, cost, saved - cost - pricer.unit_at(0.0) * growth as f32)
    };
    let mut ways: Vec<_> = ways
        .into_iter()
        .filter(|way| {
            MAX_UNROLLED.allows(way.1 * found.size)
                && (!is_guessed
                    || is_chaotic
                    || MAX_GUESSED.allows(way.0.copies(way.1) * found.size))
        })
        .map(estimate)
        .collect();
    let stays = editor[found.latch].succs.iter().position(|&succ| succ == found.header)?;
    if is_chaotic {
        ways.iter_mut()
            .for_each(|way| way.3 = 1.0 + transaction.judge.perceive(0, 1.0).abs() as f32);
    }
    let (scheme, factor, cost, _) =
        ways.into_iter().filter(|way| way.3 > 0.0).max_by(|a, b| a.3.total_cmp(&b.3))?;
    Some((Unrolling { found, count, strides, stays, scheme, factor }, cost))
}

impl Unrolling<'_> {
    fn carry_out(&self, editor: &mut Editor) -> Option<()> {
        let (found, original) = (self.found, &BlockCopy::default());
        let has_weights = !editor[found.latch].weights.is_empty();
        let preheader = match self.scheme {
            Scheme::Constant(_) => found.above,
            _ => found.preheader(editor)?,
        };
        let rounds = self.prepare(editor, preheader)?;
        let mut rejoin = None;
        let copies = editor.copy_blocks(
            &found.blocks,
            self.scheme.copies(self.factor),
            |editor, copies| {
                let unrolled = self.round(original, copies);
                let (first, last) = (unrolled[0], unrolled[self.factor - 1]);
                unrolled.windows(2).try_for_each(|pair| found.chain(editor, pair[0], pair[1]))?;
                let mut tested = self.factor - 1;
                match self.scheme {
                    Scheme::Constant(trips) if trips == self.factor as u128 => {
                        if self.factor > 1 {
                            found.chain(editor, last, first)?;
                        }
                        decide(editor, last.block(found.latch), 1 - self.stays)?
                    }
                    Scheme::Constant(trips) => {
                        tested = ((trips - 1) % self.factor as u128) as usize;
                        found.chain(editor, last, first)?;
                    }
                    Scheme::OddFirst => {
                        found.enter(editor, preheader, 0, &copies[1])?;
                        found.chain(editor, &copies[1], first)?;
                        found.chain(editor, last, first)?;
                    }
                    Scheme::RestLast => {
                        found.enter(editor, preheader, 0, first)?;
                        rejoin =
                            Some(self.count_rounds(editor, [first, last], preheader, rounds?)?);
                    }
                }
                let untested = (0..self.factor).filter(|&index| index != tested);
                untested.into_iter().try_for_each(|index| {
                    decide(editor, unrolled[index].block(found.latch), self.stays)
                })
            },
        )?;
        self.strides.step_from_first(editor, &self.round(original, &copies))?;
        editor.remove_dead_code();
        let latch = |index: usize| copies[index].block(found.latch);
        let (factor, completion) = (self.factor as i32, found.completion);
        // The trips that are expected of so many in a row, if only the other exits may end them.
        let row = |count: i32| (0..count).map(|it| completion.powi(it)).sum::<f64>();
        let repeated = |again: f64| row(factor) / (1.0 - completion.powi(factor) * again);
        match self.scheme {
            Scheme::Constant(trips) if has_weights && trips != factor as u128 => {
                let tested = ((trips - 1) % factor as u128) as usize;
                let before = row(tested as i32 + 1);
                let again = solve(found.trips, |again| {
                    before + completion.powi(tested as i32 + 1) * again * repeated(again)
                });
                editor.set_chance(
                    tested.checked_sub(1).map_or(found.latch, latch),
                    self.stays,
                    again,
                )
            }
            Scheme::Constant(_) => Some(()),
            Scheme::OddFirst => {
                let again = solve(found.trips, |x| {
                    let unrolled = repeated(x * x);
                    (1.0 + completion * x * x * unrolled + x * unrolled) / (1.0 + x)
                });
                editor.set_chance(preheader, 0, 1.0 / (1.0 + again))?;
                (0..2).try_for_each(|index| {
                    editor.set_chance(latch(index), self.stays, again * again)
                })
            }
            Scheme::RestLast => {
                // If each trip has the chance `x` of another, so many are left over on average, if any.
                let rest = |x: f64| {
                    let chances = (1..factor).map(|trips| (f64::from(trips), x.powi(trips - 1)));
                    chances.clone().map(|it| it.0 * it.1).sum::<f64>()
                        / chances.map(|it| it.1).sum::<f64>()
                };
                let has_rest = |x: f64| 1.0 - 1.0 / (0..factor).map(|it| x.powi(it)).sum::<f64>();
                let again = solve(found.trips, |x| {
                    let (unrolled, left_over) = (
                        repeated(x.powi(factor)),
                        1.0 / (1.0 - completion * (1.0 - 1.0 / rest(x))),
                    );
                    let finishes =
                        unrolled / row(factor) * completion.powi(factor) * (1.0 - x.powi(factor));
                    let enters = x.powi(factor - 1);
                    enters * (unrolled + finishes * has_rest(x) * left_over)
                        + (1.0 - enters) * left_over
                });
                editor.set_chance(preheader, 0, again.powi(factor - 1))?;
                editor.set_chance(latch(self.factor - 1), 0, again.powi(factor))?;
                editor.set_chance(rejoin?, self.stays, has_rest(again))?;
                editor.set_chance(found.latch, self.stays, 1.0 - 1.0 / rest(again))
            }
        }
    }

    /// The copies that make up the unrolled loop.
    fn round<'a>(&self, original: &'a BlockCopy, copies: &'a [BlockCopy]) -> Vec<&'a BlockCopy> {
        let first = (self.scheme != Scheme::RestLast).then_some(original);
        first.into_iter().chain(copies).take(self.factor).collect()
    }

    /// Ends the preheader with a branch whose first edge is for an odd count, or for a long one. For
    /// that it returns how often the unrolled loop goes round.
    fn prepare(&self, editor: &mut Editor, preheader: Block) -> Option<Option<Value>> {
        if matches!(self.scheme, Scheme::Constant(_)) {
            return Some(None);
        }
        let (origin, at) = (editor.terminator(preheader), editor.end_of(preheader));
        let builder = &mut Builder { editor, origin, at };
        let trips = self.count.build_trips(builder)?;
        // An earlier exit may keep the loop from ever testing a bound that is poison.
        let trips = builder.editor.freeze(trips, at)?;
        let (op, by) = match self.scheme {
            Scheme::OddFirst => (Op::And, 1),
            _ => (Op::LShr, self.factor.ilog2().into()),
        };
        let rounds = builder.with_constant(op, trips, by)?;
        let zero = builder.int(0, builder.editor[trips].ty);
        let test = builder.add(Op::ICmp(Pred::Ne), Type::BOOL, &[rounds, zero])?;
        SmallLoop::fork(editor, preheader, test)?;
        Some(Some(rounds))
    }

    /// Gives the unrolled loop a counter of its own. Its last test then runs only after the loop, in
    /// the block that this returns, and leads to the original.
    fn count_rounds(
        &self,
        editor: &mut Editor,
        [first, last]: [&BlockCopy; 2],
        preheader: Block,
        rounds: Value,
    ) -> Option<Block> {
        let (found, ty) = (self.found, editor[rounds].ty);
        let (header, latch) = (first.block(found.header), last.block(found.latch));
        let (old, inputs) =
            (editor.terminator(latch), editor.phi_inputs(last.block(found.header), latch)?);
        let rejoin = editor.split_block(old)?;
        editor.redirect_to_copy(rejoin, last.block(found.header), found.header)?;
        let (at, poison) = (editor.end_of(latch), editor.constant(Op::Poison, Type::BOOL));
        SmallLoop::fork(editor, latch, poison)?;
        editor.redirect_edge(latch, 0, header, &inputs)?;
        editor.move_loop_hints(rejoin, latch)?;
        let left = editor.add(Op::Phi, ty, &[rounds; 2], old, Position::start(header))?;
        let builder = &mut Builder { editor, origin: old, at };
        let (next, zero) = (builder.with_constant(Op::Add, left, u128::MAX)?, builder.int(0, ty));
        let test = builder.add(Op::ICmp(Pred::Ne), Type::BOOL, &[next, zero])?;
        editor.set_operand(left, 1 - editor.pred_index(header, preheader)?, next);
        editor.set_operand(editor.terminator(latch), 0, test);
        Some(rejoin)
    }
}

/// The chance at which a growing function of it has this value, or comes nearest.
fn solve(wanted: f64, expected: impl Fn(f64) -> f64) -> f64 {
    let halve = |(low, high): (f64, f64), _| {
        let middle = (low + high) / 2.0;
        if expected(middle) < wanted { (middle, high) } else { (low, middle) }
    };
    (0..40).fold((0.0, 1.0), halve).0
}
