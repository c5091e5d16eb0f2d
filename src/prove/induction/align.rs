//! The partners of each event on the other side, and one order of all events.
//!
//! Partners form a group, with one time. Since both sides respect the order, no run has two events of a
//! group. A group has several events of one side where tails have been merged or blocks copied.

use super::cut::Cut;
use crate::prove::Stop;

/// A place in the common order of events. The first event is at 1.
pub type Time = u32;

pub const SOURCE: usize = 0;
pub const TARGET: usize = 1;

#[derive(PartialEq, Eq)]
pub struct Groups {
    /// The events of each, by their side.
    pub all: Vec<[Vec<usize>; 2]>,
    numbers: [Vec<Option<usize>>; 2],
}

impl Groups {
    pub fn new(cuts: [&Cut; 2]) -> Self {
        Self { all: Vec::new(), numbers: cuts.map(|cut| vec![None; cut.events.len()]) }
    }

    pub fn of(&self, side: usize, event: usize) -> Option<&[Vec<usize>; 2]> {
        self.numbers[side][event].map(|number| &self.all[number])
    }

    pub fn partners(&self, side: usize, event: usize) -> &[usize] {
        self.of(side, event).map_or(&[], |group| &group[1 - side])
    }

    /// Puts an event without partners in the group of one of the other side.
    pub fn join(&mut self, side: usize, event: usize, partner: usize) {
        let number = *self.numbers[1 - side][partner].get_or_insert_with(|| {
            self.all
                .push(std::array::from_fn(|it| Vec::from_iter((it != side).then_some(partner))));
            self.all.len() - 1
        });
        self.numbers[side][event] = Some(number);
        self.all[number][side].push(event);
    }
}

#[derive(PartialEq, Eq)]
pub struct Alignment {
    pub groups: Groups,
    pub source_times: Vec<Time>,
    pub target_times: Vec<Time>,
    has_lone_stores: bool,
}

impl Alignment {
    pub fn new([source, target]: [&Cut; 2], groups: Groups) -> Result<Self, Stop> {
        let why = "the two sides have their effects in different orders";
        let (source_times, target_times) =
            order_events(source, target, &groups).ok_or(Stop::Unknown(why.into()))?;
        let has_lone_stores = [source, target].iter().enumerate().any(|(side, cut)| {
            (0..cut.events.len()).any(|it| groups.of(side, it).is_none() && cut.is_plain_store(it))
        });
        Ok(Self { groups, source_times, target_times, has_lone_stores })
    }

    /// The source's events for one of the target's.
    pub fn partners(&self, event: usize) -> &[usize] {
        self.groups.partners(TARGET, event)
    }

    pub fn partners_in_target(&self, event: usize) -> &[usize] {
        self.groups.partners(SOURCE, event)
    }

    /// Whether either side has a plain store without a partner.
    pub fn has_lone_stores(&self) -> bool {
        self.has_lone_stores
    }
}

/// Sorts the union of the two control-flow graphs, in which matched events are one node.
fn order_events(source: &Cut, target: &Cut, groups: &Groups) -> Option<(Vec<Time>, Vec<Time>)> {
    let own = |event| source.events.len() + event;
    let leader = |side: usize, event| groups.of(side, event).map(|group| group[SOURCE][0]);
    let source_nodes: Vec<usize> =
        (0..source.events.len()).map(|it| leader(SOURCE, it).unwrap_or(it)).collect();
    let target_nodes: Vec<usize> =
        (0..target.events.len()).map(|it| leader(TARGET, it).unwrap_or(own(it))).collect();
    let mut successors: Vec<Vec<usize>> = vec![Vec::new(); own(target.events.len())];
    for (cut, nodes) in [(source, &source_nodes), (target, &target_nodes)] {
        let first_block = successors.len();
        successors.resize(first_block + cut.events_of.len(), Vec::new());
        for &block in &cut.cfg.order {
            let mut last = first_block + block.index();
            for &node in &nodes[cut.events_of[block].clone()] {
                successors[std::mem::replace(&mut last, node)].push(node);
            }
            let succs = cut.subject.function[block].succs.iter();
            successors[last].extend(succs.map(|succ| first_block + succ.index()));
        }
        // What follows a deleted loop may rely on its having ended.
        for &header in &cut.plan.deleted {
            let succs = cut
                .loops
                .loop_blocks(header)
                .iter()
                .flat_map(|&it| &cut.subject.function[it].succs);
            let exits = succs.filter(|&&succ| !cut.is_within(header, succ));
            let repeat = nodes[cut.events_of[cut.latches[&header]].start];
            successors[repeat].extend(exits.map(|exit| first_block + exit.index()));
        }
    }
    let mut waiting = vec![0; successors.len()];
    successors.iter().flatten().for_each(|&node| waiting[node] += 1);
    let mut ready: Vec<usize> = (0..waiting.len()).filter(|&node| waiting[node] == 0).collect();
    let (mut times, mut now) = (vec![0; waiting.len()], 0);
    while let Some(node) = ready.pop() {
        now += 1;
        times[node] = now;
        for &next in &successors[node] {
            waiting[next] -= 1;
            ready.extend((waiting[next] == 0).then_some(next));
        }
    }
    let times_of = |nodes: &[usize]| nodes.iter().map(|&node| times[node]).collect();
    (now as usize == times.len()).then(|| (times_of(&source_nodes), times_of(&target_nodes)))
}
