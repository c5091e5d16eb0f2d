//! A record of an edit that was tried, kept only if it is asked for.

use std::collections::BTreeMap;

use crate::cost::Price;
use crate::ir::{Change, Editor, Inst, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Kept,
    /// It was priced, and did not save enough.
    NoGain,
    /// It saves by guessed frequencies, but makes a likely path longer.
    LongerPath,
    /// It was priced, among other ways for the same value. The cheapest is tried again.
    Compared,
    /// Its estimate was too high for it to be priced.
    Unpriced,
}

#[derive(Clone, Debug)]
pub struct Trial<C> {
    pub cause: C,
    pub fate: Fate,
    /// Negative if it saves.
    pub change: Price,
    /// None are listed for an edit that was priced on the whole function.
    pub edits: Vec<Change>,
    /// What the edits touch and its operands, as they were just afterwards.
    pub insts: BTreeMap<Value, Inst>,
    /// For an edit that was priced on the whole function, the VGPRs before and after.
    pub whole: Option<[Option<u32>; 2]>,
}

impl<C> Trial<C> {
    pub fn new(cause: C, fate: Fate, change: Price, editor: &Editor, edits: &[Change]) -> Self {
        let touched = edits.iter().flat_map(Change::touched);
        let values = touched.flat_map(|value| editor[value].args.iter().copied().chain([value]));
        let insts = values.map(|value| (value, editor[value].clone())).collect();
        Self { cause, fate, change, edits: edits.to_vec(), insts, whole: None }
    }

    pub fn map<D>(self, convert: impl FnOnce(C) -> D) -> Trial<D> {
        let Self { cause, fate, change, edits, insts, whole } = self;
        Trial { cause: convert(cause), fate, change, edits, insts, whole }
    }
}
