//! Merges like regions of a function, where size counts. Tail merging is the simplest case:
//!
//! ```text
//! a: call @f(i32 1, ptr %p)  ->  a:    br %both
//!    br %join                    b:    br %both
//! b: call @f(i32 2, ptr %p)      both: %n = phi [1, %a], [2, %b]
//!    br %join                          call @f(i32 %n, ptr %p)
//!                                      br %join
//! ```
//!
//! A region may hold branches and loops, as a macro or an inlined function leaves them. If the
//! instances go on to different places, the merged one is a subroutine that returns by a switch.

mod estimate;
mod grow;
mod plan;
mod points;
mod search;

use rustc_hash::FxHashSet;

use self::grow::{Grower, Row, Strictness};
use self::points::{PointId, Points};
use self::search::{Candidate, Search, plan};
use crate::analysis::Frequencies;
use crate::cost::Price;
use crate::edit::{Bar, Transaction};
use crate::ir::{Block, Editor, Limit, Merger, Point, Step};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

pub const MERGE_TAILS: RuleId = RuleId { name: "merge-tails", family: "control" };
const SHARE_REGION: RuleId = RuleId { name: "share-region", family: "control" };

/// Each trial prices the whole function. Their number times its size is at most this.
const TRIAL_FUEL: Limit = Limit::new("region-trials", 600_000);
/// Merging makes other regions alike, so the search is repeated.
const SEARCHES: Limit = Limit::new("region-searches", 3);

/// The prices refuse a merger only if they find a loss of this many times its estimated gain.
const SLACK: Price = 3;
/// The share of the candidates that a step of measured mode's search tries.
const SAMPLED: f32 = 0.2;
/// The instructions that a shared region must save to be called from a loop.
const LEAST_IN_LOOP: f32 = 4.0;

pub struct MergeRegions;

impl Pass for MergeRegions {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("merge-regions", &[MERGE_TAILS, SHARE_REGION])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        let traits = &transaction.editor.traits;
        let is_for_size = transaction.pricer().frequencies().is_none();
        if !(is_for_size || transaction.judge.is_chaotic())
            || traits.fixed_blocks
            || !traits.target.takes_any_cfg
            || !transaction.allows(MERGE_TAILS)
        {
            return;
        }
        let trials = TRIAL_FUEL.shared_by(transaction.editor.values.len());
        let mut tried = 0;
        for _ in SEARCHES.take(0..) {
            let kept = transaction.edits().len();
            let doubt = doubt(transaction);
            transaction.refresh();
            let mut candidates =
                Search::new(transaction, doubt, transaction.allows(SHARE_REGION)).candidates();
            candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.gain));
            let mut refused = FxHashSet::default();
            for mut candidate in candidates {
                let editor = &transaction.editor;
                candidate.entries.retain(|&point| match point {
                    Point::Start(block) => editor.size(block) > 0,
                    Point::Inst(value) => editor.is_live(value),
                });
                if candidate.entries.len() < 2
                    || refused.contains(&candidate.entries)
                    || !is_looked_at(transaction)
                {
                    continue;
                }
                tried += 1;
                if !trials.allows(tried) {
                    return;
                }
                if !try_candidate(transaction, &candidate, doubt) {
                    refused.insert(candidate.entries);
                }
            }
            if transaction.edits().len() == kept || transaction.judge.is_sparse() {
                break;
            }
        }
    }
}

/// How far the back end is trusted to share code by itself, where one is the usual. Measured mode's
/// candidates differ in it.
fn doubt(transaction: &mut Transaction) -> f32 {
    match transaction.judge.is_exact() {
        true => 1.0,
        false if transaction.judge.is_sparse() => 0.0,
        false => 2.0 * transaction.judge.fraction(),
    }
}

/// A step of measured mode's search makes few mergers, so that the back end can judge each.
fn is_looked_at(transaction: &mut Transaction) -> bool {
    !transaction.judge.is_sparse() || transaction.judge.fraction() < SAMPLED
}

fn try_candidate(transaction: &mut Transaction, candidate: &Candidate, doubt: f32) -> bool {
    transaction.refresh();
    let search = Search::new(transaction, doubt, transaction.allows(SHARE_REGION));
    let entries: Row = candidate.entries.iter().filter_map(|&it| search.points.id(it)).collect();
    let growth = Grower::new(&search.points, candidate.strictness).grow(&entries);
    let Some((_, merger, estimate)) = search.best_merger(&growth) else { return false };
    if !merger.dispatches.is_empty() && slows_a_loop(transaction, candidate, estimate.gain()) {
        return false;
    }
    // The estimate knows more of jumps and of the back end's own sharing than the prices do.
    let slack = SLACK * estimate.gain().max(0);
    let bar = if transaction.judge.is_sparse() { Bar::Forced } else { Bar::Doubted(-slack) };
    let rule = if merger.dispatches.is_empty() { MERGE_TAILS } else { SHARE_REGION };
    transaction.attempt_together(rule, bar, |it| {
        it.attempt_with(rule, Bar::Forced, |editor| merge(editor, &merger));
    })
}

/// A return by a switch takes several instructions each time. In a loop that is only for a function
/// that wants the least code at any price, and then not for a trifle.
fn slows_a_loop(transaction: &Transaction, candidate: &Candidate, gain: Price) -> bool {
    let editor = &transaction.editor;
    let is_in_loop = |&point: &Point| {
        let block = match point {
            Point::Start(block) => block,
            Point::Inst(value) => editor.position(value).block,
        };
        editor.cfg().loop_of(block).is_some()
    };
    let is_worth_it =
        editor.traits.minsize && gain as f32 >= LEAST_IN_LOOP * estimate::unit(transaction);
    candidate.entries.iter().any(is_in_loop) && !is_worth_it && !transaction.judge.is_chaotic()
}

fn merge(editor: &mut Editor, merger: &Merger) -> Option<()> {
    let has_weights = |step: &Step| {
        step.points.iter().any(|&point| {
            matches!(point, Point::Inst(value) if editor.is_terminator(value)
                && !editor[editor.position(value).block].weights.is_empty())
        })
    };
    if editor.traits.entry_count.is_none() && !merger.steps.iter().any(has_weights) {
        return editor.merge_regions(merger, None);
    }
    let frequencies = Frequencies::new(editor, editor.cfg());
    let flow = |block: Block, side: usize| {
        frequencies.of(block) * frequencies.probabilities(block).get(side).unwrap_or(&1.0)
    };
    editor.merge_regions(merger, Some(&flow))
}

/// Merges the arms that start at these blocks, as far as they are alike, if they then all go the
/// same ways. No loop changes. The editor must be in sync.
pub fn merge_arms(editor: &mut Editor, arms: &[Block]) -> Option<()> {
    let points = Points::new(editor);
    let entries: Row = arms.iter().map(|&arm| points.start(arm) + 1).collect();
    let growth = Grower::new(&points, Strictness::Loose).grow(&entries);
    let (region, merger) =
        plan(&points, growth.region?.without(&points, None)?, &growth.signatures)?;
    let has_hints = |&id: &PointId| editor[points.all[id].block].has_loop_hints;
    (merger.dispatches.is_empty() && !region.rows.iter().flatten().any(has_hints)).then_some(())?;
    merge(editor, &merger)
}
