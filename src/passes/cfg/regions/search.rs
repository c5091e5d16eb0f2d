//! Finds the sets of like regions whose merger promises a gain.

use std::cell::Cell;
use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::estimate::{self, Estimate};
use super::grow::{Grower, Growth, Region, Row, Signatures, Strictness, groups};
use super::plan::{Fault, Planner};
use super::points::{PointId, Points};
use crate::cost::Price;
use crate::edit::Transaction;
use crate::ir::{Editor, Limit, Merger, Point};

/// A search looks at each point of the function this often on average, at each strictness.
const SEARCH_STEPS: Limit = Limit::new("region-steps", 40);
const INSTANCES: Limit = Limit::new("merged-instances", 64);
/// What a merger must gain, in instructions.
const LEAST_GAIN: f32 = 0.3;

/// It names points, since those outlive other mergers.
pub struct Candidate {
    pub entries: Vec<Point>,
    pub strictness: Strictness,
    pub gain: Price,
}

/// Whether a `longjmp` may come back to the function. It would find in a shared region's values
/// what the last instance left there, and not what they were at the `setjmp`.
fn may_be_reentered(editor: &Editor) -> bool {
    editor.insts().filter_map(|value| editor.effect(value)).any(|effect| {
        effect.attributes.returns_twice
            || effect.intrinsic.as_deref() == Some("llvm.eh.sjlj.setjmp")
    })
}

/// Of as much of the region as can be merged.
pub fn plan(
    points: &Points,
    mut region: Region,
    signatures: &Signatures,
) -> Option<(Region, Merger)> {
    loop {
        match Planner::plan(points, &region, signatures) {
            Ok(mut merger) => {
                merger.selector = estimate::selector(points, &merger);
                return Some((region, merger));
            }
            Err(Fault::Row(row)) => region = region.without(points, Some(row))?,
            Err(Fault::Whole) => return None,
        }
    }
}

pub struct Search<'a, 'm> {
    transaction: &'a Transaction<'m>,
    pub points: Points<'a>,
    doubt: f32,
    /// Whether a merger may have a dispatch.
    shares: bool,
    /// What a merger must gain.
    least: Price,
    steps: Cell<usize>,
}

impl<'a, 'm> Search<'a, 'm> {
    pub fn new(transaction: &'a Transaction<'m>, doubt: f32, shares: bool) -> Self {
        let least = match transaction.judge.is_chaotic() {
            true => Price::MIN,
            false => (estimate::unit(transaction) * LEAST_GAIN * doubt) as Price,
        };
        let points = Points::new(&transaction.editor);
        let shares = shares && !may_be_reentered(&transaction.editor);
        Self { transaction, points, doubt, shares, least, steps: Default::default() }
    }

    fn spend(&self, steps: usize) {
        self.steps.set(self.steps.get() + steps);
    }

    pub fn candidates(&self) -> Vec<Candidate> {
        let (points, mut found) = (&self.points, Vec::new());
        // The most instances of a candidate that has each point beyond its entry.
        let mut covered = vec![0; points.all.len()];
        let mut judged = FxHashSet::default();
        for strictness in [Strictness::Offsets, Strictness::Loose, Strictness::Constants] {
            let grower = Grower::new(points, strictness);
            let key = |id: PointId| match points.all[id].point {
                Point::Start(block) if !points.editor.cfg().is_cycle_entry(block) => None,
                _ => grower.entry_key(id),
            };
            let keys: Vec<Option<u64>> = (0..points.all.len()).map(key).collect();
            let keyed = keys.iter().zip(0..).filter_map(|(key, id)| Some(((*key)?, id)));
            let mut work: BTreeSet<Row> = groups(keyed.collect()).into_iter().collect();
            let (mut seen, fuel) = (FxHashSet::default(), self.steps.get());
            while let Some(entries) = work.pop_first() {
                // The regions that start a point earlier hold these.
                let before = |&id: &PointId| keys[id - 1].filter(|_| points.inst(id).is_some());
                let first = before(&entries[0]);
                if first.is_some() && entries.iter().all(|id| before(id) == first)
                    || entries.iter().all(|&id| covered[id] >= entries.len())
                    || !seen.insert(entries.clone())
                {
                    continue;
                }
                let mut growth = Grower::new(points, strictness).grow(&entries);
                work.extend(growth.subsets.drain(..));
                self.spend(growth.steps);
                if !SEARCH_STEPS.allows((self.steps.get() - fuel) / points.all.len()) {
                    break;
                }
                let rows = growth.region.as_ref().map_or(0, |region| region.rows.len());
                if !INSTANCES.allows(entries.len()) {
                    let parts = entries.chunks(INSTANCES.most).filter(|it| it.len() > 1);
                    work.extend(parts.map(Row::from_slice));
                } else if judged.insert((entries.clone(), rows))
                    && let Some((region, _, estimate)) = self.best_merger(&growth)
                {
                    for &id in region.rows[1..].iter().flatten() {
                        covered[id] = covered[id].max(entries.len());
                    }
                    let entries = entries.iter().map(|&id| points.all[id].point).collect();
                    found.push(Candidate { entries, strictness, gain: estimate.gain() });
                }
            }
        }
        found
    }

    /// A cheap test, which nearly all regions fail.
    fn may_pay(&self, region: &Region) -> bool {
        let points = &self.points;
        let parts = |row: usize| {
            (0..points.edge_count(region.rows[row][0])).any(|side| {
                let first = points.next(region.rows[row][0], side);
                region.rows[row].iter().any(|&id| points.next(id, side) != first)
                    && region.inner_target(points, row, side).is_none()
            })
        };
        // With a dispatch, each instance needs its number, a jump, and its share of the switch.
        let each = if (0..region.rows.len()).any(parts) { 3.0 } else { 0.0 };
        let added = estimate::unit(self.transaction) * each * region.instances() as f32;
        estimate::upper_bound(self.transaction, points, region) - added as Price > self.least
    }

    fn judge(&self, region: Region, signatures: &Signatures) -> Option<(Region, Merger, Estimate)> {
        let (points, transaction) = (&self.points, self.transaction);
        self.may_pay(&region).then_some(())?;
        self.spend(4 * region.instances() * region.rows.len());
        let (region, merger) = plan(points, region, signatures)?;
        (merger.dispatches.is_empty() || self.shares).then_some(())?;
        let mut estimate = estimate::estimate(transaction, points, &region, &merger);
        estimate.doubted = (estimate.doubted as f32 * self.doubt) as Price;
        Some((region, merger, estimate))
    }

    /// A last branch may need more dispatches than it saves, so each is tried without.
    pub fn best_merger(&self, growth: &Growth) -> Option<(Region, Merger, Estimate)> {
        let (points, signatures) = (&self.points, &growth.signatures);
        let mut best = self.judge(
            growth.region.as_ref().filter(|it| self.may_pay(it))?.without(points, None)?,
            signatures,
        )?;
        let is_branch = |id: &PointId| points.edge_count(*id) > 1;
        let branches: Vec<PointId> =
            best.0.rows.iter().map(|row| row[0]).filter(is_branch).collect();
        for branch in branches.into_iter().rev() {
            if best.1.dispatches.is_empty() {
                break;
            }
            let less = best.0.owner(branch).and_then(|(_, row)| best.0.without(points, Some(row)));
            let other = less.and_then(|region| self.judge(region, signatures));
            best = other.filter(|other| other.2.gain() > best.2.gain()).unwrap_or(best);
        }
        (best.2.gain() > self.least).then_some(best)
    }
}
