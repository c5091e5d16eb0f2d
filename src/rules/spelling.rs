//! The words for ops, flags and constants in a rule, and how each is read and written.

use itertools::Itertools;

use super::{Condition, Literal, Rule, Term, TermKind, Var};
use crate::ir::{Checked, Flags, Op, Path, Pred, PureId, eval};

/// In the order of [`Pred::ALL`].
pub const COMPARISONS: [&str; 10] =
    ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];

/// In the order of LLVM's codes, from `oeq`, which is 1.
const FLOAT_COMPARISONS: [&str; 14] = [
    "foeq", "fogt", "foge", "folt", "fole", "fone", "ford", "funo", "fueq", "fugt", "fuge", "fult",
    "fule", "fune",
];

/// The words for the two fields of each overflow intrinsic.
pub const CHECKED: [([&str; 2], Checked); 6] = [
    (["uadd.value", "uadd.overflow"], Checked::UAdd),
    (["sadd.value", "sadd.overflow"], Checked::SAdd),
    (["usub.value", "usub.overflow"], Checked::USub),
    (["ssub.value", "ssub.overflow"], Checked::SSub),
    (["umul.value", "umul.overflow"], Checked::UMul),
    (["smul.value", "smul.overflow"], Checked::SMul),
];

const KEYWORDS: [&str; 8] =
    ["not", "neg", "as", "width", "well-defined", "poison-implies", "given", "null-is-invalid"];

/// The ops whose word in a rule is not their name in LLVM.
const RENAMED: [(&str, Op); 4] =
    [("gep", Op::BYTE_GEP), ("load", Op::LOAD), ("rec", Op::RECURRENCE), ("splat", Op::SPLAT)];

pub const FLAGS: [(&str, Flags); 14] = [
    ("inbounds", Flags::INBOUNDS.union(Flags::NSW)),
    ("nusw", Flags::NSW),
    ("nuw", Flags::NUW),
    ("nsw", Flags::NSW),
    ("exact", Flags::EXACT),
    ("disjoint", Flags::DISJOINT),
    ("nneg", Flags::NNEG),
    ("samesign", Flags::SAMESIGN),
    ("poison", Flags::EDGE_POISON),
    ("nnan", Flags::NNAN),
    ("ninf", Flags::NINF),
    ("nsz", Flags::NSZ),
    ("reassoc", Flags::REASSOC),
    ("arcp", Flags::ARCP),
];

pub const WORDS: [&str; 8] =
    ["true", "false", "int-min", "int-max", "poison", "null", "inf", "-inf"];

pub fn allowed_flags(op: Op) -> Flags {
    match op {
        Op::Add | Op::Sub | Op::Mul | Op::Shl | Op::Trunc | Op::Phi => Flags::NUW | Flags::NSW,
        Op::UDiv | Op::SDiv | Op::LShr | Op::AShr => Flags::EXACT,
        Op::Gep(_) => Flags::INBOUNDS | Flags::NSW | Flags::NUW,
        Op::Or => Flags::DISJOINT,
        Op::ZExt | Op::UiToFp => Flags::NNEG,
        Op::FCmp(_) => Flags::NNAN | Flags::NINF,
        Op::FAdd | Op::FSub | Op::FMul | Op::FDiv => {
            Flags::FAST_MATH - Flags::CONTRACT - Flags::AFN
        }
        Op::FNeg | Op::FpExt | Op::FpTrunc | Op::Pure(PureId::FABS | PureId::COPYSIGN) => {
            Flags::NNAN | Flags::NINF | Flags::NSZ
        }
        Op::Pure(id) if id.extremum().is_some() => Flags::NNAN | Flags::NINF,
        Op::Pure(id) if id.is_arithmetic() => Flags::NNAN | Flags::NINF | Flags::NSZ,
        Op::ICmp(_) => Flags::SAMESIGN,
        Op::Abs | Op::Ctlz | Op::Cttz => Flags::EDGE_POISON,
        _ => Flags::NONE,
    }
}

pub fn arity(op: Op) -> usize {
    use Op::*;
    match op {
        Abs | Ctlz | Cttz | Ctpop | Bswap | BitReverse | Trunc | ZExt | SExt | Freeze => 1,
        PtrToInt | Effect(_) | Bitcast | FNeg | FpTrunc | FpExt | FpToUi | FpToSi | UiToFp
        | SiToFp => 1,
        Pure(id) if id != PureId::COPYSIGN && id.extremum().is_none() => 1,
        Shuffle(_) => 1,
        Fshl | Fshr | Select | InsertElement => 3,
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

/// The op that takes a field of an overflow intrinsic, if the word names one.
pub fn field_named(name: &str) -> Option<Op> {
    let index = CHECKED.iter().find_map(|entry| entry.0.iter().position(|field| *field == name))?;
    Some(Op::ExtractValue(Path::single(index as u16)))
}

/// Each word that names an op. Both fields of an overflow intrinsic name that intrinsic.
fn ops() -> impl Iterator<Item = (&'static str, Op)> {
    let is_plain = |&(_, op): &(_, Op)| match op {
        Op::WithOverflow(_) => false,
        Op::FRem | Op::Copy => false,
        _ => {
            op.is_lanewise() && op != Op::IntToPtr
                || matches!(op, Op::Freeze | Op::Bitcast)
                || op.moves_lanes()
        }
    };
    let fields = CHECKED
        .into_iter()
        .flat_map(|(words, kind)| words.map(|word| (word, Op::WithOverflow(kind))));
    Op::all_named()
        .filter(is_plain)
        .chain(COMPARISONS.into_iter().zip(Pred::ALL.map(Op::ICmp)))
        .chain(FLOAT_COMPARISONS.into_iter().zip((1..).map(Op::FCmp)))
        .chain(
            (0..PureId::KNOWN.len())
                .map(|id| Op::Pure(PureId::new(id)))
                .map(|op| (op_word(op), op)),
        )
        .chain(fields)
        .chain(RENAMED)
}

pub fn op_named(name: &str) -> Option<Op> {
    ops().find(|entry| entry.0 == name).map(|entry| entry.1)
}

/// Each word that may follow a `(` within a rule.
pub fn heads() -> Vec<&'static str> {
    ops().map(|entry| entry.0).chain(KEYWORDS).collect()
}

/// The op's name in rules, or else in LLVM.
pub fn op_word(op: Op) -> &'static str {
    match op {
        Op::ICmp(pred) => COMPARISONS[pred as usize],
        Op::Pure(PureId::TRUNC) => "ftrunc",
        Op::Pure(_) => op.name().trim_start_matches("vector."),
        Op::FCmp(code @ 1..15) => FLOAT_COMPARISONS[usize::from(code) - 1],
        _ => RENAMED.iter().find(|entry| entry.1 == op).map_or(op.name(), |entry| entry.0),
    }
}

pub fn flag_words(op: Op, flags: Flags) -> impl Iterator<Item = &'static str> {
    // One flag has two words.
    let other = if matches!(op, Op::Gep(_)) { "nsw" } else { "nusw" };
    FLAGS.iter().filter(move |flag| flags.contains(flag.1) && flag.0 != other).map(|flag| flag.0)
}

/// As in `add.nuw`.
pub fn flagged_word(op: Op, flags: Flags) -> String {
    std::iter::once(op_word(op)).chain(flag_words(op, flags)).join(".")
}

/// As in `uadd.overflow`.
pub fn field_word(kind: Checked, field: usize) -> &'static str {
    CHECKED[kind as usize].0[field]
}

/// The bits as LLVM prints them.
pub fn number_word(bits: u128, width: u32) -> String {
    if width == 1 { (bits == 1).to_string() } else { eval::signed(bits, width).to_string() }
}

/// The op of a term that starts with this word.
pub fn root_op(word: &str) -> Option<Op> {
    match without_flags(word).0 {
        "not" => Some(Op::Xor),
        "neg" => Some(Op::Sub),
        name => field_named(name).or_else(|| op_named(name)),
    }
}

impl Rule {
    /// As its file could have it, less any `as`.
    pub fn spell_condition(&self, condition: &Condition) -> String {
        let name = |var: Var| &self.vars[var].name;
        match *condition {
            Condition::Holds(ref term) => self.spell(term),
            Condition::Given(ref term) => format!("(given {})", self.spell(term)),
            Condition::WellDefined(var) => format!("(well-defined {})", name(var)),
            Condition::PoisonImplies(cause, effect) => {
                format!("(poison-implies {} {})", name(cause), name(effect))
            }
            Condition::NullIsInvalid(var) => format!("(null-is-invalid {})", name(var)),
            Condition::ByteOrder { is_big_endian: true } => "big-endian".into(),
            Condition::ByteOrder { is_big_endian: false } => "little-endian".into(),
        }
    }

    fn spell(&self, term: &Term) -> String {
        let call = |word: &str, args: &[Term]| {
            format!("({word} {})", args.iter().map(|it| self.spell(it)).join(" "))
        };
        match term.kind {
            TermKind::Var(var) => self.vars[var].name.clone(),
            TermKind::Literal(Literal::Int(number)) => number.to_string(),
            TermKind::Literal(Literal::Float(bits)) => format!("{:?}", f64::from_bits(bits)),
            TermKind::Literal(Literal::SignedMin) => "int-min".into(),
            TermKind::Literal(Literal::SignedMax) => "int-max".into(),
            TermKind::Literal(Literal::Poison) => "poison".into(),
            TermKind::Literal(Literal::Null) => "null".into(),
            TermKind::Literal(Literal::Width(ty)) => {
                format!(
                    "(width {})",
                    self.vars.iter().find(|var| var.ty == ty).map_or("_", |var| &var.name)
                )
            }
            TermKind::Apply { op, flags, ref args } => match (op, args[0].op()) {
                (Op::ExtractValue(path), Some(Op::WithOverflow(kind))) => {
                    call(field_word(kind, path.indices()[0].into()), args[0].args())
                }
                (Op::Xor, _) if args[1].kind == TermKind::Literal(Literal::Int(-1)) => {
                    call("not", &args[..1])
                }
                (Op::Sub, _)
                    if args[0].kind == TermKind::Literal(Literal::Int(0)) && flags.is_empty() =>
                {
                    call("neg", &args[1..])
                }
                _ => call(&flagged_word(op, flags), args),
            },
        }
    }
}
