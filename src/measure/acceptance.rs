//! What measured mode asks of a body, beyond that it ranks no worse.

use super::Counts;
use crate::cost::{Goal, Metric, Objective};
use crate::ir::Function;

/// For speed alone, a function may grow by this many percent for each percent that it gains.
const GROWTH_PER_GAIN: f64 = 2.0;
/// And its module by this share, or by a cache line if that is more.
const MODULE_GROWTH: f64 = 0.02;
const CACHE_LINE: f64 = 64.0;
const BYTES_PER_HOT_COUNT: f64 = 4.0;

/// Registers that gain no wave and end no spill may cost this share of a kernel's instructions, as
/// loops weigh them.
const IDLE_REGISTERS_COST: f64 = 0.03;

/// Judges the bodies of one function.
pub struct Referee {
    pub goal: Goal,
    pub original: Counts,
    /// The back end has to guess which way some branch goes.
    is_guessed: bool,
    /// How often a block must run to be hot, if a profile says.
    hot_count: Option<u64>,
}

impl Referee {
    pub fn new(goal: Goal, input: &Function, original: Counts) -> Self {
        let lacks_weights =
            input.blocks.iter().any(|it| it.succs.len() > 1 && it.weights.is_empty());
        // The back end copies a computed goto into each handler, and then misjudges how often they run.
        let has_computed_goto = input.blocks.iter().any(|it| it.is_address_taken);
        let is_guessed = has_computed_goto || goal.entry_count.is_none() && lacks_weights;
        let hot_count = goal.entry_count.and(input.traits.count_thresholds).map(|it| it.hot.max(1));
        Self { goal, original, is_guessed, hot_count }
    }

    /// The rank first. What it leaves equal goes to the code with less in its loops.
    pub fn order(&self, counts: &Counts) -> (Vec<i64>, u64, u64) {
        (counts.rank(&self.goal), counts.weighted, counts.selects)
    }

    /// Whether a body with these counts may take the place of the input's.
    pub fn accepts(&self, counts: &Counts) -> bool {
        // A size that could not be found would look like the smallest.
        let is_counted = counts.bytes > 0 || self.original.bytes == 0 || counts.instructions == 0;
        is_counted
            && self.is_no_worse(counts, &self.original)
            && self.pays_for_growth(counts)
            && self.pays_for_instructions(counts)
    }

    /// Whether the objective is registers first, and the back end tells what they are good for.
    pub fn aims_at_waves(&self) -> bool {
        self.goal.is_as_fitted() && self.original.occupancy > 0
    }

    fn pays_for_instructions(&self, counts: &Counts) -> bool {
        let Counts { occupancy, scratch, vgprs, weighted, .. } = self.original;
        !self.aims_at_waves()
            || self.goal.objective != Objective::SIZE
            || counts.occupancy > occupancy
            || counts.scratch < scratch
            || counts.vgprs >= vgprs
            || counts.weighted as f64 <= (weighted as f64 * (1.0 + IDLE_REGISTERS_COST)).ceil()
    }

    /// LLVM guesses from the form of a condition, so `x > -1` may be likely where `x >= 0` was not. A
    /// gain in guessed speed is therefore believed only if there is one with every path counted alike.
    pub fn is_no_worse(&self, counts: &Counts, other: &Counts) -> bool {
        let rank = |counts: &Counts| counts.rank(&self.goal);
        let unguessed =
            |counts: &Counts| rank(&Counts { speed: counts.weighted as f64, ..*counts });
        let rests_on_guess =
            self.is_guessed && self.goal.total[Metric::Speed] > 0.0 && counts.speed < other.speed;
        // Fewer VGPRs may still lose a wave, to AGPRs or SGPRs.
        let loses_wave = self.aims_at_waves()
            && counts.occupancy < other.occupancy
            && counts.scratch >= other.scratch;
        rank(counts) <= rank(other)
            && !loses_wave
            && (!rests_on_guess || unguessed(counts) < unguessed(other))
    }

    /// The bytes that were added for speed alone, less an instruction's for each time that as many runs
    /// are saved as make a block hot. So little of a program is hot that those cannot add up to much.
    fn growth(&self, counts: &Counts) -> f64 {
        let is_bounded = self.goal.is_speed_alone() && self.original.bytes > 0;
        let saved = (self.original.speed - counts.speed).max(0.0);
        let earned = self.hot_count.map_or(0.0, |hot| BYTES_PER_HOT_COUNT * saved / hot as f64);
        let added = counts.bytes.saturating_sub(self.original.bytes) as f64;
        if is_bounded { (added - earned).max(0.0) } else { 0.0 }
    }

    fn saving(&self, counts: &Counts) -> f64 {
        self.original.worth(&self.original, &self.goal) - counts.worth(&self.original, &self.goal)
    }

    fn pays_for_growth(&self, counts: &Counts) -> bool {
        let (growth, whole) =
            (self.growth(counts), self.original.worth(&self.original, &self.goal));
        growth == 0.0
            || growth / self.original.bytes as f64 <= GROWTH_PER_GAIN * self.saving(counts) / whole
    }
}

/// Which of a module's functions must give up their new bodies so that it does not grow too much:
/// those that gain least for each byte.
pub fn excess_growth(functions: &[Option<(&Referee, Counts)>]) -> Vec<usize> {
    let counted = || functions.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?)));
    let before: f64 = counted().map(|(_, it)| it.0.original.bytes as f64).sum();
    let size = |(referee, counts): &(&Referee, Counts)| {
        counts.bytes.min(referee.original.bytes) as f64 + referee.growth(counts)
    };
    let after: f64 = counted().map(|(_, it)| size(it)).sum();
    let mut excess = after - before - (MODULE_GROWTH * before).max(CACHE_LINE);
    let terms = counted()
        .map(|(at, (referee, counts))| (at, referee.growth(counts), referee.saving(counts)));
    let mut grown: Vec<_> = terms.filter(|it| it.1 > 0.0).collect();
    grown.sort_by(|a, b| (a.2 / a.1).total_cmp(&(b.2 / b.1)));
    let is_needed = |&(_, growth, _): &(usize, f64, f64)| {
        excess -= growth;
        excess + growth > 0.0
    };
    grown.into_iter().take_while(is_needed).map(|it| it.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cost::Model;
    use crate::ir::{BlockData, Traits};

    fn counts(speed: f64, weighted: u64, bytes: u64) -> Counts {
        Counts { instructions: bytes / 4, weighted, speed, bytes, ..Counts::default() }
    }

    fn referee(is_guessed: bool) -> Referee {
        let goal = Model::for_triple("aarch64").goal(&Traits::default());
        Referee { goal, original: counts(100.0, 50, 1000), is_guessed, hot_count: None }
    }

    #[test]
    fn a_gain_that_only_a_guess_shows_needs_a_profile() {
        for only_guessed in [counts(80.0, 50, 1000), counts(80.0, 51, 996)] {
            assert_eq!([true, false].map(|it| referee(it).accepts(&only_guessed)), [false, true]);
        }
        assert!(referee(true).accepts(&counts(80.0, 49, 1000)));
        assert!(!referee(true).accepts(&counts(101.0, 40, 900)));
    }

    #[test]
    fn a_profile_does_not_vouch_for_the_frequencies_behind_a_computed_goto() {
        let accepts = |is_address_taken| {
            let mut input = Function::default();
            input.traits.entry_count = Some(1000);
            input.blocks.push(BlockData { is_address_taken, ..BlockData::default() });
            let goal = Model::for_triple("aarch64").goal(&input.traits);
            Referee::new(goal, &input, counts(100.0, 50, 1000)).accepts(&counts(80.0, 90, 1000))
        };
        assert_eq!([false, true].map(accepts), [true, false]);
    }

    #[test]
    fn registers_are_bought_with_instructions_only_for_a_wave() {
        let kernel =
            |vgprs, occupancy, weighted| Counts { vgprs, occupancy, ..counts(1.0, weighted, 400) };
        let goal = Model::for_triple("amdgcn").goal(&Traits::default());
        let referee = Referee { goal, original: kernel(32, 8, 100), ..referee(false) };
        let bodies =
            [kernel(30, 8, 102), kernel(30, 8, 110), kernel(28, 9, 110), kernel(28, 7, 90)];
        assert_eq!(bodies.map(|it| referee.accepts(&it)), [true, false, true, false]);
    }

    #[test]
    fn bytes_break_ties_and_must_be_paid_for() {
        let accepts = |speed, bytes| referee(false).accepts(&counts(speed, 50, bytes));
        assert!(accepts(100.0, 996) && !accepts(100.0, 1004));
        assert!(accepts(99.0, 1016) && !accepts(99.0, 1024));
        assert!(!referee(false).accepts(&Counts { bytes: 0, ..counts(99.0, 50, 1000) }));
    }

    #[test]
    fn a_module_keeps_the_growth_that_gains_most() {
        let referee = referee(false);
        let module = |bodies: [(f64, u64); 4]| {
            excess_growth(&bodies.map(|(speed, bytes)| Some((&referee, counts(speed, 50, bytes)))))
        };
        assert_eq!(module([(50.0, 1060), (90.0, 1060), (100.0, 1000), (100.0, 1000)]), [1]);
        assert_eq!(module([(50.0, 1060), (90.0, 1060), (100.0, 960), (100.0, 1000)]), [0; 0]);
    }
}
