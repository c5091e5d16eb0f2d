//! Rules, arranged so that a node meets only those that can match it.

use std::ops::BitOr;

use rustc_hash::FxHashMap;

use super::Kind;
use crate::ir::{Op, Pred};
use crate::rules::{Builtin, Condition, Direction, Literal, Rule, RuleSet, Term, TermKind, Var};

/// A set of kinds of op. It may hold more than was put in, never less.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpSet(u64);

impl OpSet {
    pub const PHI: Self = Self(1);
    const INT: Self = Self(2);

    pub fn of(kind: Kind) -> Self {
        use Op::*;
        let op = match kind {
            Kind::Op(op) => op,
            Kind::Phi(_) => return Self::PHI,
            Kind::Leaf(_) | Kind::Refine => return Self::default(),
        };
        let bit = match op {
            Int(_) => return Self::INT,
            Poison => 2,
            Add => 3,
            Sub => 4,
            Mul => 5,
            UDiv | SDiv => 6,
            URem | SRem => 7,
            Shl => 8,
            LShr => 9,
            AShr => 10,
            And => 11,
            Or => 12,
            Xor => 13,
            UMin => 14,
            UMax => 15,
            SMin => 16,
            SMax => 17,
            UAddSat | SAddSat => 18,
            USubSat | SSubSat => 19,
            UCmp | SCmp => 20,
            ICmp(Pred::Eq) => 21,
            ICmp(Pred::Ne) => 22,
            ICmp(pred) if pred.is_signed() => 23,
            ICmp(_) => 24,
            Trunc => 25,
            ZExt => 26,
            SExt => 27,
            Select => 28,
            ExtractValue(_) => 29,
            InsertValue(_) => 30,
            Gep(_) => 31,
            WithOverflow(_) => 32,
            Abs => 33,
            Ctlz | Cttz | Ctpop => 34,
            _ => 35,
        };
        Self(1 << bit)
    }

    pub fn with_int(self, is_int: bool) -> Self {
        if is_int { self | Self::INT } else { self }
    }

    pub fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// What a class must have to match the pattern.
    pub fn needed_by(pattern: &Term, rule: &Rule) -> Self {
        match pattern.kind {
            TermKind::Apply { op, .. } => Self::of(Kind::Op(op)),
            TermKind::Var(var) => Self::default().with_int(rule.vars[var.index()].constant),
            TermKind::Literal(Literal::Poison) => Self::of(Kind::Op(Op::Poison)),
            TermKind::Literal(_) => Self::INT,
        }
    }
}

impl BitOr for OpSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A rule in one direction.
pub struct Rewrite {
    /// Its index in the rule set.
    pub rule: u32,
    pub search: Term,
    pub result: Term,
    /// What each operand of the root must have.
    pub needs: [OpSet; 3],
    /// Both sides may replace each other, and read the same variables.
    pub merges: bool,
    /// Variables that the result reads more than once, and so must not be undef.
    pub repeated: Vec<Var>,
    /// The result has more ops than what was found.
    pub grows: bool,
    /// It may match under a condition where it does not otherwise, and it simplifies.
    pub contextual: bool,
}

pub struct RuleIndex {
    pub set: RuleSet,
    by_root: FxHashMap<Op, Vec<Rewrite>>,
}

impl RuleIndex {
    pub fn new(set: RuleSet) -> Self {
        let mut by_root: FxHashMap<Op, Vec<Rewrite>> = FxHashMap::default();
        for (index, rule) in (0..).zip(set.rules()) {
            let backward =
                (rule.direction == Direction::BothWays).then_some((&rule.right, &rule.left));
            for (search, result) in [(&rule.left, &rule.right)].into_iter().chain(backward) {
                let rewrite = Rewrite::new(index, rule, search, result);
                by_root
                    .entry(bucket(rewrite.search.op().expect("a searched side is an op")))
                    .or_default()
                    .push(rewrite);
            }
        }
        Self { set, by_root }
    }

    pub(super) fn rooted_at(&self, op: Op) -> &[Rewrite] {
        self.by_root.get(&bucket(op)).map_or(&[], Vec::as_slice)
    }

    pub(super) fn rule(&self, rewrite: &Rewrite) -> &Rule {
        &self.set.rules()[rewrite.rule as usize]
    }

    pub(super) fn allows(&self, rule: Builtin) -> bool {
        self.set.disabled().allows(rule)
    }
}

/// Against a constant, "less" stands for "less or equal" too.
fn bucket(op: Op) -> Op {
    match op {
        Op::ICmp(pred) if pred.is_signed() => Op::ICmp(Pred::Slt),
        Op::ICmp(pred) if !pred.is_equality() => Op::ICmp(Pred::Ult),
        _ => op,
    }
}

/// The term with "greater" turned into "less", as e-nodes have it.
fn normalized(term: &Term) -> Term {
    let TermKind::Apply { mut op, flags, ref args } = term.kind else { return term.clone() };
    let mut args: Vec<Term> = args.iter().map(normalized).collect();
    if let Op::ICmp(pred) = op
        && pred.is_greater()
    {
        op = Op::ICmp(pred.swapped());
        args.swap(0, 1);
    }
    Term { kind: TermKind::Apply { op, flags, args }, ty: term.ty }
}

impl Rewrite {
    fn new(index: u32, rule: &Rule, search: &Term, result: &Term) -> Self {
        let search = normalized(search);
        let variables = |term: &Term| {
            term.vars()
                .into_iter()
                .filter(|var| !rule.vars[var.index()].constant)
                .collect::<Vec<_>>()
        };
        let (read_before, read_after) = (variables(&search), variables(result));
        let size = |term: &Term| {
            term.subterms()
                .iter()
                .filter(|term| term.op().is_some() && !variables(term).is_empty())
                .count()
        };
        let mut needs = [OpSet::default(); 3];
        needs
            .iter_mut()
            .zip(search.args())
            .for_each(|(need, arg)| *need = OpSet::needed_by(arg, rule));
        let has_flags = search
            .subterms()
            .iter()
            .any(|term| matches!(term.kind, TermKind::Apply { flags, .. } if !flags.is_empty()));
        let asks_facts = rule.conditions.iter().any(
            |condition| matches!(condition, Condition::Holds(term) if !variables(term).is_empty()),
        );
        let simplifies = size(result) < size(&search)
            || (size(result) == 1 && asks_facts && rule.direction == Direction::Refines);
        Self {
            rule: index,
            needs,
            merges: rule.direction != Direction::Refines
                && read_before.iter().all(|var| read_after.contains(var)),
            repeated: read_after
                .iter()
                .copied()
                .filter(|var| read_after.iter().filter(|other| *other == var).count() > 1)
                .collect(),
            grows: size(result) > size(&search),
            contextual: simplifies && (has_flags || asks_facts || size(result) == 0),
            result: result.clone(),
            search,
        }
    }
}
