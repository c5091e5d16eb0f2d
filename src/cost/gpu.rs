//! The `gpu` section of a cost file.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::sections::{limits, weights};
use crate::ir::{Launch, Traits};

/// The work-items that a group may have if its kernel does not say.
const ANY_GROUP_SIZE: [u32; 2] = [1, 1024];
/// The SIMDs of a compute unit, and the groups that can wait at a barrier there.
const SIMDS: u32 = 4;
const BARRIERS: u32 = 16;
/// The vector registers that an instruction can name.
const NAMED_VGPRS: u32 = 256;

weights!(
    /// What only a GPU pays for, in vector instructions.
    Weights {
        /// One vector register at the function's peak.
        vgpr,
        /// An instruction of the scalar unit.
        scalar,
        /// Switching lanes off for one arm of a divergent branch, and on again.
        masking,
        /// One lane of a vector that must stay in adjacent registers across blocks.
        tuple,
        /// The share of its registers that a function must save to be changed for that alone.
        least_share,
    }
);

weights!(
    /// What special cases cost on a GPU, each as a multiple of the plain one.
    Factors {
        half_wide_multiply,
        wide_shift,
        wide_funnel_shift,
        wide_compare,
        wide_convert,
        variable_funnel_shift,
        variable_lane,
        expanded,
        fast_divide,
        mask_select,
        mask_phi,
        constant_phi,
        stored_scalar,
        zero_word,
    }
);

limits!(
    /// The vector registers that some instructions need, and the constants that need none.
    RegisterNeeds { /// What the calling convention gives to arguments and lets a callee overwrite.
        call_registers: 0..=1024,
        /// For each word of a division, and of an intrinsic that takes a sequence.
        divide_registers: 0..=1024,
        expanded_registers: 0..=1024,
        /// A value that needs more lives in memory.
        value_registers: 2..=1024,
        /// The registers of the loads that the scheduler starts together.
        loads_in_flight: 0..=1024,
        /// The float divisions that it interleaves.
        divisions_in_flight: 1..=16,
        /// The registers that anchoring must free at a join.
        anchor_gain: 1..=1024,
        /// The registers saved by computing a value again that do not count toward it.
        recompute_doubt: 0..=1024,
        /// How far below and above zero an integer fits in an operand's own field.
        inline_below: 0..=u32::MAX,
        inline_above: 0..=u32::MAX,
    }
);

/// The register files of one chip.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Cpu {
    /// How the names of other chips that are treated like this one begin.
    also: Vec<String>,
    max_waves: NonZeroU16,
    /// The vector registers that the waves of one SIMD share.
    vgpr_file: NonZeroU16,
    /// A wave gets them in multiples of this.
    vgpr_granule: NonZeroU16,
    /// The scalar registers of a wave. More are spilled to lanes of vector registers.
    pub sgprs: u16,
    pub wave_size: NonZeroU16,
    /// One instruction adds or multiplies two floats.
    pub packed_floats: bool,
    /// Instructions with three operands can hold any 32-bit constant.
    pub literals_everywhere: bool,
    /// The bytes of local memory that the groups on four SIMDs share.
    #[serde(default = "usual_local_memory")]
    local_memory: u32,
    /// Those SIMDs are two compute units, each with its own barriers and half of that memory.
    #[serde(default)]
    paired_units: bool,
    /// Matrix instructions accumulate in a file of their own, as large as that of the VGPRs.
    #[serde(default)]
    pub separate_agprs: bool,
    /// On a chip that gives each wave all its SGPRs, the waves that those leave room for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    waves_by_sgprs: Option<NonZeroU16>,
}

/// So many waves fit with up to so many VGPRs.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct OccupancyStep {
    pub vgprs: u32,
    pub waves: u32,
}

fn usual_local_memory() -> u32 {
    64 << 10
}

impl Cpu {
    pub fn lanes(&self, launch: &Launch) -> u32 {
        u32::from(self.wave_size.get()).max(if launch.has_wide_waves { 64 } else { 0 })
    }

    /// How many waves of a function fit on a SIMD.
    pub fn occupancy(&self, vgprs: u32, traits: &Traits) -> u32 {
        self.waves_by_vgprs(vgprs, &traits.launch).clamp(1, self.most_waves(traits))
    }

    /// Each occupancy that a function can have, from the highest, with the most VGPRs that allow it.
    pub fn steps(&self, traits: &Traits) -> Vec<OccupancyStep> {
        let step = |vgprs| OccupancyStep { vgprs, waves: self.occupancy(vgprs, traits) };
        let all = (1..=NAMED_VGPRS).map(step);
        all.coalesce(|a, b| if a.waves == b.waves { Ok(b) } else { Err((a, b)) }).collect()
    }

    /// What keeps the occupancy from being higher than [`Self::most_waves`].
    pub fn ceiling(&self, traits: &Traits) -> &'static str {
        let most = self.most_waves(traits);
        let binds = |lift: fn(&mut Launch)| {
            let mut freed = traits.clone();
            lift(&mut freed.launch);
            self.most_waves(&freed) > most
        };
        match () {
            _ if most == u32::from(self.max_waves.get()) => "the chip",
            _ if self.waves_by_sgprs.is_some_and(|it| u32::from(it.get()) == most) => "SGPRs",
            _ if binds(|launch| launch.local_bytes = 0) => "local memory",
            _ if binds(|launch| launch.steering.clear()) => "amdgpu-waves-per-eu",
            _ => "the size of a work-group",
        }
    }

    fn waves_by_vgprs(&self, vgprs: u32, launch: &Launch) -> u32 {
        // A wave of twice the lanes takes twice the room for each register.
        let width = self.lanes(launch) / u32::from(self.wave_size.get());
        let granule = (u32::from(self.vgpr_granule.get()) / width).max(1);
        u32::from(self.vgpr_file.get()) / (vgprs.max(1).next_multiple_of(granule) * width)
    }

    /// The occupancy that it would have without registers. A SIMD gets waves only in whole groups, each
    /// of which takes local memory and, unless it is one wave, a barrier.
    pub fn most_waves(&self, Traits { kernel, launch, .. }: &Traits) -> u32 {
        let slots = u32::from(self.max_waves.get());
        if !kernel {
            return slots;
        }
        let (simds, barriers, memory) = match (self.paired_units, launch.stays_on_one_unit) {
            (true, true) => (SIMDS / 2, BARRIERS, self.local_memory / 2),
            (true, false) => (SIMDS, 2 * BARRIERS, self.local_memory),
            (false, _) => (SIMDS, BARRIERS, self.local_memory),
        };
        let by_memory = (u64::from(memory) / launch.local_bytes.max(1)) as u32;
        let groups = |waves: u32| {
            (slots * simds / waves).min(by_memory).min(if waves > 1 { barriers } else { u32::MAX })
        };
        let is_valid = |&[least, most]: &[u32; 2]| {
            ANY_GROUP_SIZE[0] <= least && least <= most && most <= ANY_GROUP_SIZE[1]
        };
        let sizes = launch.group_size.filter(is_valid).unwrap_or(ANY_GROUP_SIZE);
        let [least, most] = sizes.map(|items| items.div_ceil(self.lanes(launch)));
        // Where the largest groups fill the unit best, LLVM looks no further. Otherwise it takes as many
        // groups as there can be of the smallest, each as large as then fits.
        let waves = match groups(least) {
            count if count * least <= groups(most) * most => groups(most) * most,
            count => count * (slots * simds / count).min(most),
        };
        // The back end keeps to a kernel's own limit by claiming registers.
        let asked = launch.most_waves().map(|it| it.max(self.waves_by_vgprs(NAMED_VGPRS, launch)));
        let limits = asked.into_iter().chain(self.waves_by_sgprs.map(|it| it.get().into()));
        limits.fold(waves.div_ceil(simds), u32::min).clamp(1, slots)
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    pub weights: Weights,
    pub factors: Factors,
    pub limits: RegisterNeeds,
    /// The floats that fit in an operand's own field, with either sign.
    pub inline_floats: Vec<f64>,
    /// Pure intrinsics that take a sequence of instructions, for scaling or for accuracy.
    pub expanded_intrinsics: Vec<String>,
    default_cpu: String,
    cpus: BTreeMap<String, Cpu>,
    /// Overrides each function's `target-cpu`.
    #[serde(skip)]
    pub chosen_cpu: Option<String>,
    /// The module is for another machine, so every branch counts as divergent.
    #[serde(skip)]
    pub foreign: bool,
}

impl Gpu {
    /// Why the section cannot be used, if it cannot.
    pub fn fault(&self) -> Option<String> {
        let name = &self.default_cpu;
        (!self.cpus.contains_key(name)).then(|| format!("`{name}` is not among gpu.cpus"))
    }

    fn find(&self, name: &str) -> Option<(&String, &Cpu)> {
        let likeness = |cpu: &Cpu| {
            cpu.also.iter().filter(|start| name.starts_with(*start)).map(String::len).max()
        };
        let relatives = self.cpus.iter().filter(|entry| likeness(entry.1).is_some());
        self.cpus.get_key_value(name).or_else(|| relatives.max_by_key(|entry| likeness(entry.1)))
    }

    pub fn describes(&self, name: &str) -> bool {
        self.cpus.contains_key(name)
    }

    /// Why `--mcpu` cannot have this value, if it cannot.
    pub fn unknown_cpu(&self, name: &str) -> Option<String> {
        let known = || self.cpus.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        self.find(name).is_none().then(|| format!("no GPU `{name}`; they have {}", known()))
    }

    /// The entry, with its name, for a function with this `target-cpu`.
    pub fn cpu(&self, target_cpu: Option<&str>) -> (&String, &Cpu) {
        let wanted = self.chosen_cpu.as_deref().or(target_cpu).and_then(|name| self.find(name));
        wanted.or_else(|| self.find(&self.default_cpu)).expect("checked when the file was read")
    }
}
