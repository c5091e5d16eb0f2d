//! Reads what a profile says of a module and its functions.

use index_vec::IndexVec;

use super::Module;
use super::ffi::*;
use crate::analysis::Frequencies;
use crate::ir::{Cfg, CountThresholds, Function, Value};

/// The hottest counts that add up to so many millionths of all counts are hot, and those beyond
/// the second share are cold. These are LLVM's defaults.
const CUTOFFS: [u64; 2] = [990_000, 999_999];

/// A module's `ProfileSummary`, if it has one.
pub(super) struct Profile {
    context: LLVMContextRef,
    prof: u32,
    pub thresholds: Option<CountThresholds>,
    is_sampled: bool,
}

impl Profile {
    pub fn of(module: &Module) -> Self {
        let context = module.context;
        // SAFETY: the module is live, and each name has the length that is passed with it.
        let flag = |name: &str| unsafe {
            let flag = LLVMGetModuleFlag(module.raw, name.as_ptr().cast(), name.len());
            (!flag.is_null()).then(|| node_operands(LLVMMetadataAsValue(context, flag)))
        };
        let summary = ["CSProfileSummary", "ProfileSummary"].into_iter().find_map(flag);
        let field = |name| {
            let mut fields = summary.iter().flatten();
            fields.find_map(|&field| labelled(&node_operands(field), name, 0))
        };
        let details = field("DetailedSummary").map_or_else(Vec::new, node_operands);
        let least_count = |share: u64| {
            details.iter().map(|&entry| node_operands(entry)).find_map(|entry| {
                let number = |index| count(*entry.get(index)?);
                number(1).filter(|_| number(0) >= Some(share))
            })
        };
        let [hot, cold] = CUTOFFS.map(least_count);
        Self {
            context,
            prof: metadata_kind(context, "prof"),
            thresholds: hot.zip(cold).map(|(hot, cold)| CountThresholds { hot, cold }),
            is_sampled: field("ProfileFormat").is_some_and(|it| is_text(it, "SampleProfile")),
        }
    }

    pub fn entry_count(&self, function: LLVMValueRef) -> Option<u64> {
        let mut length = 0;
        // SAFETY: the function is live, and the list is freed after its last use.
        let operand = unsafe {
            let entries = LLVMGlobalCopyAllMetadata(function, &mut length);
            let operand = (0..length as u32)
                .filter(|&at| LLVMValueMetadataEntriesGetKind(entries, at) == self.prof)
                .map(|at| LLVMValueMetadataEntriesGetMetadata(entries, at))
                .map(|node| node_operands(LLVMMetadataAsValue(self.context, node)))
                .find_map(|operands| labelled(&operands, "function_entry_count", 0));
            LLVMDisposeValueMetadataEntries(entries);
            operand
        };
        // All ones stands for a function of which there are no samples.
        count(operand?).filter(|&it| it != u64::MAX)
    }

    /// Whether every block's count is cold. `values` are LLVM's for the function's own.
    pub fn is_cold(&self, function: &Function, values: &IndexVec<Value, LLVMValueRef>) -> bool {
        let Some((entries, thresholds)) = function.traits.entry_count.zip(self.thresholds) else {
            return false;
        };
        // Sampling may miss a function's entry, so there the counts of its calls are asked too.
        let calls = function.insts().filter(|&value| self.is_sampled && function.is_call(value));
        let calls = calls.filter_map(|call| self.call_count(values[call]));
        entries <= thresholds.cold
            && calls.fold(0, u64::saturating_add) <= thresholds.cold
            && hottest_count(function, entries) <= thresholds.cold
    }

    fn call_count(&self, call: LLVMValueRef) -> Option<u64> {
        let operands = metadata_operands(call, self.prof);
        // The profile of an indirect call gives its kind, and then the total.
        count(labelled(&operands, "branch_weights", 0).or_else(|| labelled(&operands, "VP", 1))?)
    }
}

/// How often the hottest block runs. Weights are no counts once a function has been optimized.
fn hottest_count(function: &Function, entry_count: u64) -> u64 {
    let cfg = Cfg::new(function);
    let frequencies = Frequencies::new(function, &cfg);
    let hottest = cfg.order.iter().map(|&block| frequencies.of(block)).fold(1.0, f64::max);
    (hottest * entry_count as f64).round() as u64
}

fn count(operand: LLVMValueRef) -> Option<u64> {
    int_value(operand)?.try_into().ok()
}

/// One of the operands after the first, if that is this string.
fn labelled(operands: &[LLVMValueRef], label: &str, index: usize) -> Option<LLVMValueRef> {
    operands.get(index + 1).copied().filter(|_| is_text(operands[0], label))
}
