//! The rules that have been found, and the file that holds them.

use std::cmp::Ordering;

use crate::explore::standing::Standing;
use crate::explore::transform::{Expr, Head, Spelled};
use crate::explore::trial::{Outcome, RuleOutcome};
use crate::measure::difference;
use crate::rules::spelling;
use crate::text::escaped;

pub struct Finding {
    pub name: String,
    pub rule: Spelled,
    /// The function in which it was found.
    place: String,
    /// The machine code of the expression alone, before and after.
    alone: [Standing; 2],
    /// LLVM's `-O3` leaves that expression worse than the rule does.
    pub llvm_lacks_it: bool,
    /// It was asked for, with @src and @tgt.
    pub(super) is_of_pair: bool,
    pub measured: Option<RuleOutcome>,
}

#[derive(Default)]
pub struct Findings {
    pub rules: Vec<Finding>,
    /// How many functions were searched, and how many there are.
    pub searched: [usize; 2],
    /// The rewrites that synthesis made in them.
    pub rewrites: usize,
    /// Every function was searched, and every rewrite looked at.
    pub is_exhausted: bool,
    /// The functions on which the rules were measured, once they have been.
    pub measured: Option<usize>,
}

impl Finding {
    /// The standings are of the left side, the right side, and the left side after LLVM's `-O3`.
    pub(super) fn new(
        rule: Spelled,
        left: &Expr,
        place: String,
        [before, after, peer]: [&Standing; 3],
    ) -> Self {
        let word = |part: &Expr| match part.head {
            Head::Field(kind, field) => spelling::field_word(kind, field),
            _ => part.plain_op().map_or("", spelling::op_word),
        };
        let words: Vec<&str> = left.ops().rev().take(3).map(word).collect();
        let name = words.join("-").replacen('-', "-of-", 1).replace('.', "-");
        let (alone, llvm_lacks_it) =
            ([before.clone(), after.clone()], !peer.reaches(after, before));
        Self { name, rule, place, alone, llvm_lacks_it, is_of_pair: false, measured: None }
    }

    pub fn saves_machine_code(&self) -> bool {
        self.alone[1].rank < self.alone[0].rank
    }

    /// Whether it made the inputs' machine code better, worse (`Greater`) or neither.
    pub fn effect(&self) -> Ordering {
        self.measured
            .as_ref()
            .map_or(Ordering::Equal, |measured| measured.effect.key().cmp(&[0; _]))
    }

    fn text(&self) -> String {
        let [before, after] = &self.alone;
        let mut text = format!(
            "\n; Found in {}.\n; Alone: {}; {} -> {} in the IR. LLVM's -O3 {}.\n",
            escaped(self.place.as_bytes()),
            difference(&before.machine, &after.machine),
            before.ir_instructions,
            after.ir_instructions,
            if self.llvm_lacks_it { "lacks it" } else { "does as well" }
        );
        if let Some(RuleOutcome { matches, uses, effect, .. }) = &self.measured {
            text += &format!("; Measured: {matches} matches, {uses} uses; {effect}.\n");
        }
        let rule = self.rule.text(&self.name);
        if self.effect() == Ordering::Greater && !self.is_of_pair {
            text += "; It is switched off, since it made the inputs worse.\n";
            text.extend(rule.lines().map(|line| format!("; {line}\n")));
            return text;
        }
        text + &rule
    }
}

impl Findings {
    /// Puts the rules in the order of their gains. The outcome has one entry for each, in their order.
    pub(super) fn rank(&mut self, outcome: Outcome) {
        for (finding, measured) in self.rules.iter_mut().zip(outcome.rules) {
            finding.measured = Some(measured);
        }
        let gain = |it: &RuleOutcome| (it.effect.key(), std::cmp::Reverse(it.uses));
        self.rules.sort_by_cached_key(|finding| finding.measured.as_ref().map(gain));
        self.measured = Some(outcome.functions);
    }

    /// A rule file.
    pub fn text(&self) -> String {
        let order = if self.measured.is_some() { "by measured gain" } else { "as they were found" };
        let rules: String = self.rules.iter().map(Finding::text).collect();
        format!("; Proved rules from `eggopt rules discover`, {order}.\n(version 1)\n{rules}")
    }
}
