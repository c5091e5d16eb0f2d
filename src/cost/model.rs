//! A cost model: every weight, threshold and limit that pricing uses. docs/costs.md lists them.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::encoding::{Encoding, EncodingLimits};
use super::machine::Metric;
use super::objective::{Goal, Objective};
use super::sections::{limits, weights};
use crate::ir::Traits;

weights!(
    /// Machine instructions for an op on values that fit a register.
    Ops {
        arithmetic,
        logic,
        shift,
        multiply,
        divide,
        /// As a multiplication by the reciprocal.
        divide_by_constant,
        compare,
        extend,
        count_bits,
        population_count,
        float,
        float_divide,
        convert,
        /// Moving one lane into or out of a vector.
        lane,
        shuffle,
        memory,
        call,
    }
);

weights!(
    /// Conditional code, and the moves that phis and calls need.
    Control {
        select,
        branch,
        jump,
        r#return,
        /// An edge from a branch to a join with phis, whose moves may need a block of their own.
        split_edge,
        /// One instruction that puts a constant in a register.
        constant,
        /// A phi's operand that has other uses, and so may need a register of its own.
        phi_copy,
        /// A constant that a phi has on an earlier edge too, so that the moves may be merged.
        repeated_constant,
        /// Any other operand of a phi.
        phi_operand,
        /// An op that overwrites an operand which has other uses.
        operand_copy,
        /// A value that is live across a call.
        across_call,
        /// A value that is used outside its block.
        across_blocks,
        /// What that costs more if the use is in a loop that the value comes from outside of.
        into_loop,
    }
);

weights!(
    /// What special cases cost on a CPU, each as a multiple of the plain one.
    Factors {
        wide_multiply,
        wide_shift,
        funnel_shift,
        checked_multiply,
        variable_lane,
        written_back,
        chained_branch,
        chained_constant,
        symbol,
        often_folded,
        /// A scalar minimum, maximum, absolute value or saturating op, beside its expansion.
        idiom,
    }
);

weights!(
    /// A block's weight is `size + speed * frequency`.
    Frequency {
        size,
        speed,
        /// How much more often a loop's body runs than what is around it.
        loop_trips,
        /// The share of an edge that leaves a loop, beside one that stays in it.
        exit_share,
        /// The same, for an edge that unwinds or leads to `unreachable`.
        cold_share,
    }
);

weights!(
    /// What counts only where the objective is speed.
    Speed {
        /// The instructions that could have run in the time that a mispredicted branch takes.
        misprediction,
        /// The share of a branch's runs that are mispredicted, if nothing says which way it goes.
        guessed_misses,
        /// The same, as a share of the runs in which it goes its rarer way.
        rare_misses,
        /// What a select costs more if the next trip of a loop must wait for it.
        carried_select,
        /// The share of a loop's constants that find no register outside it.
        constant_in_loop,
        /// A path counts as likely while each of its edges is at least this likely.
        likely,
        /// By how many instructions such a path may grow where frequencies are guesses.
        path_growth,
        /// By how many more it may grow for each select that the edit saves.
        merged_select,
        /// In place of `thresholds.rewrite`, in instructions of the hottest block that an edit touches.
        rewrite,
        /// The least saving of an edit that removes no select, as a share of the function's cost for
        /// each thousand of its instructions. The larger it is, the more its registers are upset.
        share,
        /// What an instruction costs more if it is added by copying a loop without a profile, in runs
        /// for each entry into the loop.
        copy,
    }
);

weights!(
    /// What it takes for a change to be kept.
    Thresholds {
        /// The least saving of one rewrite, unless it only removes instructions.
        rewrite,
        /// Up to this many instructions, fewer of them in the IR is reason enough for a rewrite.
        small_function,
        /// The least saving of a function, as a share of its cost.
        function,
        /// A form is priced if a first estimate puts it at most this far above what it replaces.
        estimate,
        /// An edit is priced in full if what is next to it costs at most this much more.
        nearby,
    }
);

impl Thresholds {
    pub fn is_small(&self, ir_instructions: u32) -> bool {
        ir_instructions as f32 <= self.small_function
    }
}

limits!(
    /// What a CPU's registers and instructions have room for.
    Capacities { register_bits: 8..=64,
        vector_bits: 8..=65_536,
        /// A switch with more cases becomes a table or a tree, whose cost does not follow their number.
        compared_cases: 0..=1000,
        /// How deep `and` and `or` of compares may nest and stay in the flags.
        compare_chain: 0..=8,
        /// The largest constant that a compare in a chain holds, after the first.
        chained_immediate: 0..=u32::MAX,
        /// How far a load or store reaches below and above its base, for the smallest access.
        offset_below: 0..=u32::MAX,
        offset_above: 0..=u32::MAX,
        /// An access can add a step of less than this to its pointer.
        write_back: 0..=u32::MAX,
        /// An arm with more instructions is never run on both paths.
        flattened_arm: 0..=1000,
        /// Fewer selects on one condition never become a branch; LLVM would make them selects again.
        branched_selects: 1..=1000,
        /// Deeper loops count as this deep, or the innermost would outweigh everything.
        loop_depth: 0..=8,
    }
);

/// What machine code takes in memory. The first three sections have the keys of the model's own.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Bytes {
    pub ops: Ops,
    pub control: Control,
    pub factors: Factors,
    pub encoding: Encoding,
    pub limits: EncodingLimits,
}

impl Bytes {
    /// Never zero, since sizes are divided by it.
    pub fn unit(&self) -> f32 {
        self.encoding.unit.max(1.0)
    }
}

/// What the instruction selector merges into one instruction.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Folds {
    pub shifted_operand: bool,
    pub extended_operand: bool,
    pub inverted_operand: bool,
    pub memory_operand: bool,
    pub multiply_add: bool,
    pub bit_field: bool,
    pub select_step: bool,
    pub sign_mask: bool,
    pub compare_chain: bool,
    pub flags_from_arithmetic: bool,
    pub test_and_branch: bool,
    pub compare_and_branch: bool,
    pub indexed_address: bool,
    pub scaled_address: bool,
    pub free_zero_extension: bool,
}

/// Which constants fit in an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Immediates {
    Aarch64,
    Signed12,
    Signed32,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    version: serde_json::Number,
    pub name: String,
    /// The first parts of the triples that it serves by default.
    architectures: Vec<String>,
    pub objective: Objective,
    pub immediates: Immediates,
    pub ops: Ops,
    pub control: Control,
    pub factors: Factors,
    pub folds: Folds,
    pub limits: Capacities,
    pub bytes: Bytes,
    pub speed: Speed,
    pub frequency: Frequency,
    pub thresholds: Thresholds,
    pub machine: super::Machine,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<super::gpu::Gpu>,
    /// The weights are sizes; see [`Self::in_bytes`].
    #[serde(skip)]
    pub is_in_bytes: bool,
    #[serde(skip)]
    in_bytes: OnceLock<Box<Model>>,
    #[serde(skip)]
    in_instructions: OnceLock<Box<Model>>,
}

impl Model {
    /// Whether the model describes this triple's machine, rather than being tried on it.
    pub fn serves(&self, triple: &str) -> bool {
        self.architectures.iter().any(|name| Some(name.as_str()) == triple.split('-').next())
    }

    /// The objective in force for a function.
    pub fn goal(&self, traits: &Traits) -> Goal {
        let objective = match self.objective {
            Objective::AUTO if self.gpu.is_some() => Objective::SIZE,
            Objective::AUTO if traits.wants_small_code => Objective::BYTES,
            Objective::AUTO => Objective::SPEED,
            chosen => chosen,
        };
        let goal = Goal::new(objective, &self.machine, traits.entry_count);
        match self.totalled() {
            Objective::AUTO => goal,
            totalled => Goal { total: totalled.sum(&self.machine), ..goal },
        }
    }

    /// What gains are added up in. A GPU's rank has several sums, and by default its registers count.
    pub fn totalled(&self) -> Objective {
        match self.objective {
            Objective::AUTO if self.gpu.is_some() => Objective::VGPRS,
            chosen => chosen,
        }
    }

    /// The same model with the weights of its `bytes` section, under which a charge is a size.
    pub fn in_bytes(&self) -> &Self {
        self.in_bytes.get_or_init(|| {
            let Bytes { ops, control, factors, .. } = self.bytes.clone();
            Box::new(Self { ops, control, factors, is_in_bytes: true, ..self.clone() })
        })
    }

    /// The weights of a select and a branch include what `machine.rank` charges for them beyond their
    /// instruction. This is the same model without that, for the objectives that say so themselves.
    pub fn in_instructions(&self) -> &Self {
        self.in_instructions.get_or_init(|| {
            let (size, mut model) = (self.machine.code_size(), self.clone());
            let control = &mut model.control;
            for (weight, metric) in
                [(&mut control.select, Metric::Selects), (&mut control.branch, Metric::Branches)]
            {
                let extra = size[metric] / size[Metric::Instructions].max(1.0);
                *weight = (*weight - extra as f32).max(weight.min(1.0));
            }
            model.into()
        })
    }

    /// A key whose value cannot be used, and why.
    pub(super) fn fault(&self) -> Option<(String, String)> {
        let gpu = self.gpu.as_ref();
        let sections = [
            ("limits", self.limits.fault()),
            ("bytes.limits", self.bytes.limits.fault()),
            ("gpu.limits", gpu.and_then(|it| it.limits.fault())),
        ];
        let out_of_range = sections.into_iter().find_map(|(section, fault)| {
            let (key, range) = fault?;
            let cause = format!("it must be between {} and {}", range.start(), range.end());
            Some((format!("{section}.{key}"), cause))
        });
        out_of_range.or_else(|| Some(("gpu.default_cpu".into(), gpu?.fault()?)))
    }
}
