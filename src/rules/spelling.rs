//! How ops and numbers are written in rules.

use super::vocabulary::{CHECKED, COMPARISONS, FLAGS};
use crate::ir::{Checked, Flags, Op, eval};

/// The op's name in rules, or else in LLVM.
pub fn op_word(op: Op) -> &'static str {
    let comparison = COMPARISONS.iter().find(|entry| Op::ICmp(entry.1) == op);
    comparison.map_or(op.name(), |entry| entry.0)
}

pub fn flag_words(flags: Flags) -> impl Iterator<Item = &'static str> {
    FLAGS.iter().filter(move |flag| flags.contains(flag.1)).map(|flag| flag.0)
}

/// As in `add.nuw`.
pub fn flagged_word(op: Op, flags: Flags) -> String {
    std::iter::once(op_word(op)).chain(flag_words(flags)).collect::<Vec<_>>().join(".")
}

/// As in `uadd.overflow`.
pub fn field_word(kind: Checked, field: usize) -> &'static str {
    CHECKED[kind as usize].0[field]
}

/// The bits as LLVM prints them.
pub fn number_word(bits: u128, width: u32) -> String {
    if width == 1 { (bits == 1).to_string() } else { eval::signed(bits, width).to_string() }
}
