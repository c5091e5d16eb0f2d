//! A loop that scans bytes for a few low ones first asks whether the byte lies above them all. The
//! back end would compare an ordinary byte with each of them.
//!
//! ```text
//! switch i8 %c, %next [0: %end, 10: %line, 13: %line]  ->  br (icmp ugt %c, 13), %next, %low
//!                                                          low: switch i8 %c, %next [...]
//! ```

use super::switches::comparisons;
use crate::edit::Transaction;
use crate::ir::{Block, Branchless, Decision, Editor, Limit, Op, Pred, Type};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const GUARD_SWITCH: RuleId = RuleId { name: "guard-switch", family: "loops" };

/// Each trial prices the whole function.
const MAX_TRIALS: Limit = Limit::new("switch-guards", 12);
/// Most bytes of a text lie from `a` on, and so do those of other data.
const FIRST_COMMON: u128 = 97;
/// The share of the skipped bytes that are taken to lie above a case just below that.
const LEAST_SHARE: f64 = 0.7;
/// The guard is a compare itself.
const LEAST_SPARED: f64 = 1.25;

pub struct GuardSwitch;

struct Guard {
    block: Block,
    highest: u128,
    /// That the byte lies above, and that it does not and takes each edge of the switch.
    chance: f64,
    rest: Vec<f64>,
}

impl Pass for GuardSwitch {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("guard-switch", &[GUARD_SWITCH])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        transaction.mark();
        let (editor, pricer) = (&transaction.editor, transaction.pricer());
        let Some(frequencies) = pricer.frequencies() else { return };
        let guard = |&block: &Block| {
            let (data, switch) = (&editor[block], &editor[editor.terminator(block)]);
            let is_open = switch.op == Op::Switch
                && switch.branchless == Branchless::No
                && editor[switch.args[0]].ty == Type::int(8);
            let highest = data.cases.iter().copied().max().filter(|_| is_open)?;
            let is_counted = editor.traits.entry_count.is_some() || !data.weights.is_empty();
            // Counts do not tell how many bytes fall between the cases.
            let share = match highest + 1 == data.cases.len() as u128 {
                true => 1.0,
                false if is_counted || highest >= FIRST_COMMON => return None,
                false => 1.0 - (1.0 - LEAST_SHARE) * highest as f64 / FIRST_COMMON as f64,
            };
            let mut rest = frequencies.probabilities(block).to_vec();
            let chance = share * rest[0];
            rest[0] -= chance;
            let pays = || {
                (frequencies.skips_a_byte(editor, block) || !data.weights.is_empty())
                    && chance > 0.5
                    && comparisons(pricer.model, data, 8)
                        .is_some_and(|it| chance * it as f64 > LEAST_SPARED)
            };
            (transaction.judge.is_chaotic() || pays()).then_some(Guard {
                block,
                highest,
                chance,
                rest,
            })
        };
        let guards: Vec<_> = MAX_TRIALS.take(editor.cfg().order.iter().filter_map(guard)).collect();
        for guard in guards {
            transaction.attempt_whole(GUARD_SWITCH, |editor| guard.carry_out(editor));
        }
    }
}

impl Guard {
    fn carry_out(&self, editor: &mut Editor) -> Option<()> {
        let block = Some(self.block).filter(|&it| editor.may_add_blocks(it))?;
        let (switch, default) = (editor.terminator(block), editor[block].succs[0]);
        let (byte, inputs) = (editor[switch].args[0], editor.phi_inputs(default, block)?);
        let low = editor.split_block(switch)?;
        let highest = editor.constant(Op::int(self.highest), editor[byte].ty);
        let at = editor.end_of(block);
        let is_above = editor.add(Op::ICmp(Pred::Ugt), Type::BOOL, &[byte, highest], switch, at)?;
        editor.branch_by(block, &Decision::Test(is_above, Box::new([0, 0].map(Decision::Edge))))?;
        editor.redirect_edge(block, 0, default, &inputs)?;
        editor.set_chance(block, 0, self.chance)?;
        let shares: Vec<f64> = self.rest.iter().map(|it| it * f64::from(1 << 30)).collect();
        editor.set_weights(low, &shares)
    }
}
