//! The words for ops, flags and constants in a rule.

use crate::ir::{Checked, Flags, Op, Path, Pred};

pub const INTEGER_OPS: [&str; 36] = [
    "add",
    "sub",
    "mul",
    "udiv",
    "sdiv",
    "urem",
    "srem",
    "shl",
    "lshr",
    "ashr",
    "and",
    "or",
    "xor",
    "umin",
    "umax",
    "smin",
    "smax",
    "uadd.sat",
    "usub.sat",
    "sadd.sat",
    "ssub.sat",
    "abs",
    "ctlz",
    "cttz",
    "ctpop",
    "bswap",
    "bitreverse",
    "fshl",
    "fshr",
    "ucmp",
    "scmp",
    "trunc",
    "zext",
    "sext",
    "select",
    "freeze",
];

pub const COMPARISONS: [(&str, Pred); 10] = [
    ("eq", Pred::Eq),
    ("ne", Pred::Ne),
    ("ult", Pred::Ult),
    ("ule", Pred::Ule),
    ("ugt", Pred::Ugt),
    ("uge", Pred::Uge),
    ("slt", Pred::Slt),
    ("sle", Pred::Sle),
    ("sgt", Pred::Sgt),
    ("sge", Pred::Sge),
];

/// The two fields of each overflow intrinsic.
pub const CHECKED: [([&str; 2], Checked); 6] = [
    (["uadd.value", "uadd.overflow"], Checked::UAdd),
    (["sadd.value", "sadd.overflow"], Checked::SAdd),
    (["usub.value", "usub.overflow"], Checked::USub),
    (["ssub.value", "ssub.overflow"], Checked::SSub),
    (["umul.value", "umul.overflow"], Checked::UMul),
    (["smul.value", "smul.overflow"], Checked::SMul),
];

pub const SHORTHANDS: [&str; 4] = ["not", "neg", "as", "width"];

pub const FLAGS: [(&str, Flags); 7] = [
    ("nuw", Flags::NUW),
    ("nsw", Flags::NSW),
    ("exact", Flags::EXACT),
    ("disjoint", Flags::DISJOINT),
    ("nneg", Flags::NNEG),
    ("samesign", Flags::SAMESIGN),
    ("poison", Flags::EDGE_POISON),
];

pub const WORDS: [&str; 5] = ["true", "false", "int-min", "int-max", "poison"];

pub fn allowed_flags(op: Op) -> Flags {
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc => Flags::NUW | Flags::NSW,
        Op::UDiv | Op::SDiv | Op::LShr | Op::AShr => Flags::EXACT,
        Op::Or => Flags::DISJOINT,
        Op::ZExt => Flags::NNEG,
        Op::ICmp(_) => Flags::SAMESIGN,
        Op::Abs | Op::Ctlz | Op::Cttz => Flags::EDGE_POISON,
        _ => Flags::NONE,
    }
}

pub fn arity(op: Op) -> usize {
    use Op::*;
    match op {
        Abs | Ctlz | Cttz | Ctpop | Bswap | BitReverse | Trunc | ZExt | SExt | Freeze => 1,
        Fshl | Fshr | Select => 3,
        _ => 2,
    }
}

pub fn without_flags(name: &str) -> (&str, Flags) {
    let (mut base, mut flags) = (name, Flags::NONE);
    while let Some((rest, flag)) = base
        .rsplit_once('.')
        .and_then(|(rest, last)| Some((rest, FLAGS.iter().find(|flag| flag.0 == last)?)))
    {
        (base, flags) = (rest, flags | flag.1);
    }
    (base, flags)
}

/// Which field of which overflow intrinsic.
pub fn field_named(name: &str) -> Option<(usize, Checked)> {
    CHECKED
        .iter()
        .find_map(|(names, kind)| Some((names.iter().position(|field| *field == name)?, *kind)))
}

pub fn op_named(name: &str) -> Option<Op> {
    let compare =
        || COMPARISONS.iter().find(|entry| entry.0 == name).map(|entry| Op::ICmp(entry.1));
    INTEGER_OPS
        .contains(&name)
        .then(|| Op::named(name))
        .flatten()
        .or_else(compare)
        .or_else(|| field_named(name).map(|field| Op::WithOverflow(field.1)))
}

/// The op of a term that starts with this word.
pub fn root_op(word: &str) -> Option<Op> {
    match without_flags(word).0 {
        "not" => Some(Op::Xor),
        "neg" => Some(Op::Sub),
        name => match field_named(name) {
            Some((index, _)) => Some(Op::ExtractValue(Path::single(index as u16))),
            None => op_named(name),
        },
    }
}
