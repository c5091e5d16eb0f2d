//! The units of cost.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::ir::Value;

/// A weighted cost, as an integer so that sums are exact and do not depend on their order.
pub type Price = i64;

/// What a machine instruction costs in a block of weight one. An IR instruction costs one, and so
/// only decides between programs of equal machine cost.
const MACHINE_UNIT: f32 = 10_000.0;

/// No one charge counts for more, so that sums cannot overflow whatever the weights are.
const MAX_CHARGE: f32 = 1e8;

/// The predicted cost of a function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Cost {
    /// What the optimizer minimizes: machine cost, weighted by how often each block runs.
    pub weighted: f64,
    /// Machine instructions, each with the weight that the model gives its kind.
    pub instructions: f64,
    /// The size of its code, constant pool and jump tables, where that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<f64>,
    /// Conditional selects among the instructions.
    pub selects: u32,
    /// Instructions of the IR.
    pub ir_instructions: u32,
    /// On a GPU, the vector registers at the point of highest pressure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vgprs: Option<u32>,
    /// On a GPU, the waves that fit on a SIMD with that many registers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occupancy: Option<u32>,
    #[serde(skip)]
    pub(crate) price: Price,
}

/// What the back end makes of one instruction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charge {
    /// Runs as often as the instruction's block.
    pub here: f32,
    /// Runs once however hot the block is: constants, and saving registers.
    pub once: f32,
    pub selects: u32,
}

/// A function's registers, on a target on which they have a price.
pub struct Pressure {
    pub vgprs: u32,
    pub occupancy: u32,
    pub price: Price,
    /// The share of a vector op's lanes that something reads. The back end drops the others.
    pub live_shares: FxHashMap<Value, f32>,
}

/// The price of machine instructions that run once.
pub fn price_of(instructions: f32) -> Price {
    // No price is negative, and `round` would be a call into the C library.
    (instructions.min(MAX_CHARGE) * MACHINE_UNIT + 0.5) as Price
}

pub fn in_instructions(price: Price) -> f64 {
    price as f64 / f64::from(MACHINE_UNIT)
}
