//! Guesses what a merger saves, to rank and to trim regions before any is tried.

use rustc_hash::FxHashSet;

use super::grow::{Region, Row};
use super::points::Points;
use crate::cost::Price;
use crate::edit::Transaction;
use crate::ir::{Block, Edge, Merger, Term, TermKind, Value};

/// What it takes to pass a value in a register, in instructions. Most such copies are coalesced.
const COPY: f32 = 0.25;
/// The same for the jump from an instance's entry, of which block placement spares some.
const JUMP: f32 = 0.8;
/// How many values may be live in a merged region without spills: without a call in it, and with one.
const REGISTERS: [f32; 2] = [26.0, 20.0];
/// What an instance pays for each further value, and for each that it passes once registers are short.
const SPILL: f32 = 0.3;
const CROWDED_COPY: f32 = 0.5;

#[derive(Clone, Copy)]
pub struct Estimate {
    /// Of the instructions that go.
    pub saved: Price,
    /// Of phis, jumps and dispatches.
    pub added: Price,
    /// What the back end would have saved by itself, and what it may have to spill.
    pub doubted: Price,
}

impl Estimate {
    pub fn gain(self) -> Price {
        self.saved - self.added - self.doubted
    }
}

/// The price of one plain instruction.
pub fn unit(transaction: &Transaction) -> f32 {
    transaction.pricer().in_block(1.0, Block::ENTRY) as f32
}

/// No merger of the region saves more.
pub fn upper_bound(transaction: &Transaction, points: &Points, region: &Region) -> Price {
    let values = region.rows.iter().flat_map(|row| &row[1..]).flat_map(|&id| points.values(id));
    values.map(|&value| transaction.price(value)).sum()
}

pub fn estimate(
    transaction: &Transaction,
    points: &Points,
    region: &Region,
    merger: &Merger,
) -> Estimate {
    let (editor, count) = (points.editor, region.instances() as f32);
    let price = |value: Value| if editor.is_live(value) { transaction.price(value) } else { 0 };
    let is_inside = |value: Value| points.home(value).is_some_and(|id| region.owner(id).is_some());
    let (mut saved, mut added) = (0, 0.0);
    for Term { members, kind } in &merger.terms {
        let members = || members.iter().flatten().copied();
        match kind {
            TermKind::Same(_) => {}
            TermKind::Parameter => {
                let each = |value: Value| match editor[value].op.is_constant()
                    || editor.offset_base(value).is_some()
                {
                    true => 1.0,
                    false => COPY,
                };
                added += members().map(each).sum::<f32>();
            }
            _ => {
                let prices = || members().filter(|&it| is_inside(it)).map(price);
                saved += prices().sum::<Price>() - prices().max().unwrap_or(0);
            }
        }
    }
    let mut exits = 0.0;
    for (row, step) in merger.steps.iter().enumerate() {
        for (side, edge) in step.edges.iter().enumerate() {
            match *edge {
                Edge::Dispatch(number) if merger.dispatches[number].from == (row, side) => {
                    let mut targets = region.targets(points, row, side);
                    targets.sort_unstable();
                    targets.dedup();
                    added += dispatch_size(targets.len(), editor.traits.minsize);
                }
                // Each instance but one had a jump there.
                Edge::Direct(_) if step.edges.len() == 1 => exits = 1.0,
                _ => {}
            }
        }
    }
    let has_dispatch = !merger.dispatches.is_empty();
    if has_dispatch && merger.selector.is_none() {
        added += count;
    }
    added += (count - 1.0) * JUMP * (1.0 - exits);
    let crowding = if has_dispatch { crowding(points, region, merger) } else { 0.0 };
    let is_straight = merger.steps.iter().all(|step| step.edges.len() <= 1);
    // The back end's outliner and its branch folding take straight code, if its registers agree.
    let share = match (is_straight, has_dispatch) {
        (true, true) => 0.55,
        (true, false) => 0.35,
        (false, true) => 0.25,
        (false, false) => 0.15,
    };
    let added = (added * unit(transaction)) as Price;
    Estimate {
        saved,
        added,
        doubted: (saved as f32 * share + crowding * unit(transaction)) as Price,
    }
}

/// The spills and copies that it may take to keep what any instance needs alive through them all.
fn crowding(points: &Points, region: &Region, merger: &Merger) -> f32 {
    let editor = points.editor;
    let is_call = |row: &Row| points.inst(row[0]).is_some_and(|it| editor.is_call(it));
    let registers = REGISTERS[usize::from(region.rows.iter().any(is_call))];
    let own: Vec<&[Value]> =
        region.rows[0].iter().map(|&id| points.live_before(id).unwrap_or_default()).collect();
    let passed = merger.terms.iter().filter(|term| matches!(term.kind, TermKind::Parameter));
    let is_passed = |value: &Value| passed.clone().any(|term| term.members.contains(&Some(*value)));
    let kept: FxHashSet<Value> = own.iter().copied().flatten().copied().collect();
    let all = (kept.iter().filter(|it| !is_passed(it)).count() + passed.clone().count() + 1) as f32;
    let excess = |own: &&[Value]| (all - registers.max(own.len() as f32)).max(0.0);
    let copies = passed.clone().flat_map(|term| term.members.iter().flatten()).count() as f32;
    SPILL * own.iter().map(excess).sum::<f32>()
        + if all > registers { CROWDED_COPY * copies } else { 0.0 }
}

/// In instructions.
fn dispatch_size(targets: usize, is_minsize: bool) -> f32 {
    let compared = 2.0 * (targets - 1) as f32;
    let least_table = if is_minsize { 5 } else { 10 };
    if targets < least_table { compared } else { 6.0 + 0.5 * targets as f32 }
}

/// A parameter that tells the instances apart, with numbers that a short switch can test.
pub fn selector(points: &Points, merger: &Merger) -> Option<usize> {
    let tells_apart = |term: &Term| {
        let numbers = term.members.iter().map(|&member| {
            let constant = member
                .filter(|&it| points.editor[it].ty.int_width().is_some_and(|bits| bits >= 8))?;
            points
                .editor
                .int(constant)
                .filter(|&number| number < 1 << 12 && !points.editor[constant].ty.is_vector())
        });
        let mut numbers: Vec<u128> = numbers.collect::<Option<_>>()?;
        numbers.sort_unstable();
        let is_dense = numbers.len() <= 3
            || numbers[numbers.len() - 1] - numbers[0] < 2 * numbers.len() as u128;
        (is_dense && numbers.windows(2).all(|pair| pair[0] != pair[1])).then_some(())
    };
    merger
        .terms
        .iter()
        .position(|term| matches!(term.kind, TermKind::Parameter) && tells_apart(term).is_some())
}
