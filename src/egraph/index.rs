//! Rules, arranged so that a node meets only those that can match it.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::Kind;
use crate::ir::{EffectOp, Op, Pred};
use crate::rules::{
    Builtin, Condition, Direction, Literal, Rule, RuleSet, Term, TermKind, Var, Widths,
};

bitflags::bitflags! {
    /// A filter that tells quickly which patterns a class cannot match. Rare ops share a bit.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct OpSet: u128 {
        const PHI = 1;
        const NUMBER = 2;
        const ZERO = 1 << 62;
        const NOT_ZERO = 1 << 63;
    }
}

impl OpSet {
    pub fn of(kind: Kind) -> Self {
        use Op::*;
        let op = match kind {
            Kind::Op(op) => op,
            Kind::Phi(_) => return Self::PHI,
            Kind::Recurrence(_) => Op::RECURRENCE,
            Kind::Leaf(_) | Kind::Load { .. } | Kind::Refine => return Self::default(),
        };
        let bit = match op {
            Int(_) | Float(_) | Vector(_) => return Self::NUMBER,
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
            Phi => 36,
            Bitcast => 37,
            FNeg => 39,
            FAdd | FSub => 40,
            FMul | FDiv => 41,
            FCmp(_) => 42,
            Pure(_) => 43,
            FpTrunc | FpExt | FpToUi | FpToSi | UiToFp | SiToFp => 44,
            InsertElement | ExtractElement => 45,
            Shuffle(_) => 38,
            PtrToInt => 58,
            Null => 59,
            Effect(_) => 60,
            _ => 35,
        };
        Self::from_bits_retain(1 << bit)
    }

    /// The same ops, each also marked as one that has a constant operand.
    pub fn on_constant(self) -> Self {
        self | Self::from_bits_retain(self.bits() << 64)
    }

    /// Adds that the class is an integer constant, and whether that is zero.
    pub fn with_int(self, int: Option<u128>) -> Self {
        int.map_or(self, |int| {
            self | Self::NUMBER | if int == 0 { Self::ZERO } else { Self::NOT_ZERO }
        })
    }

    /// What a class must have to match the pattern.
    pub fn needed_by(pattern: &Term, rule: &Rule) -> Self {
        let is_constant = |arg: &Term| Self::needed_by(arg, rule).contains(Self::NUMBER);
        match pattern.kind {
            TermKind::Apply { op, .. }
                if op != Op::SPLAT && pattern.args().iter().any(is_constant) =>
            {
                Self::of(Kind::Op(op)).on_constant()
            }
            TermKind::Apply { op, .. } => Self::of(Kind::Op(op)),
            TermKind::Var(var) if rule.vars[var].constant => Self::NUMBER,
            TermKind::Var(_) => Self::default(),
            TermKind::Literal(Literal::Int(int)) => Self::default().with_int(Some(int as u128)),
            TermKind::Literal(Literal::Poison) => Self::of(Kind::Op(Op::Poison)),
            TermKind::Literal(Literal::Null) => Self::of(Kind::Op(Op::Null)),
            TermKind::Literal(_) => Self::NUMBER,
        }
    }
}

/// What a detour of a shipped rule on pointers counts for. Addresses are many, and the back end
/// reshapes them itself, so only a deep search takes such a step.
pub const POINTER_DETOUR: u8 = 2;

/// A rule in one direction.
pub struct Rewrite {
    /// Its index in the rule set.
    pub rule: u32,
    pub search: Term,
    pub result: Term,
    /// The patterns that must each match an assumed condition.
    pub given: Vec<Term>,
    /// What each operand of the root must have.
    pub needs: [OpSet; 3],
    /// Both sides may replace each other, and read the same variables.
    pub merges: bool,
    /// Variables that the result reads more than once, that a test has read, or that lose their
    /// freeze, and so must not be undef.
    pub repeated: Vec<Var>,
    /// Variables that `search` reads more than once. If one may be undef, the match gives only an edge.
    pub reread: Vec<Var>,
    /// The result has more ops than `search`.
    pub grows: bool,
    /// Zero if it simplifies or only moves a constant. Any other pays only if a later rewrite does.
    pub detours: u8,
    /// Some op of it may treat denormals otherwise than it was proved for.
    pub heeds_denormal_mode: bool,
    /// How many terms the result has.
    pub result_terms: usize,
    /// It simplifies, and an assumption can make it match, so specializing tries it.
    pub contextual: bool,
}

/// Which rewrites a search is for. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Contextual,
    Simplifying,
    All,
}

pub struct RuleIndex {
    pub set: RuleSet,
    by_root: FxHashMap<Op, Bucket>,
    /// Whether a user's rule has a `gep`.
    pub(super) has_added_gep: bool,
    /// Whether one has a `rec`.
    pub(super) has_added_recurrence: bool,
}

/// The rules that can match one op.
#[derive(Default)]
struct Bucket {
    /// Each one's index, and whether it is read from right to left.
    rules: Vec<(u32, bool)>,
    has_given: OnceLock<bool>,
    /// Sorted by scope, with where each scope ends. They are made when a node first needs them, since a
    /// small job meets few ops.
    rewrites: OnceLock<(Vec<Rewrite>, [usize; 3])>,
}

impl RuleIndex {
    pub fn new(set: RuleSet) -> Self {
        let mut by_root: FxHashMap<Op, Bucket> = FxHashMap::default();
        for index in 0..set.len() {
            for (root, is_backward) in set.roots(index).into_iter().zip([false, true]) {
                by_root.entry(bucket(root)).or_default().rules.push((index as u32, is_backward));
            }
        }
        let is_added = |op: Op| {
            set.added().iter().any(|rule| {
                let given = rule.conditions.iter().filter_map(Condition::given);
                given.chain([&rule.left, &rule.right]).any(|term| term.count(op) > 0)
            })
        };
        let [has_added_gep, has_added_recurrence] = [Op::BYTE_GEP, Op::RECURRENCE].map(is_added);
        Self { has_added_gep, has_added_recurrence, set, by_root }
    }

    pub(super) fn rooted_at(&self, op: Op, scope: Scope) -> &[Rewrite] {
        let Some(bucket) = self.by_root.get(&bucket(op)) else { return &[] };
        let (all, ends) = bucket.rewrites.get_or_init(|| {
            let rewrite = |&(index, is_backward): &(u32, bool)| {
                let rule @ Rule { left, right, .. } = self.set.rule(index as usize);
                let (search, result) = if is_backward { (right, left) } else { (left, right) };
                Rewrite::new(index, rule, search, result)
            };
            let is_proved = |it: &&(u32, bool)| self.set.rule(it.0 as usize).widths != Widths::NONE;
            let mut all: Vec<Rewrite> =
                bucket.rules.iter().filter(is_proved).map(rewrite).collect();
            all.sort_by_key(Rewrite::scope);
            let ends = [Scope::Contextual, Scope::Simplifying, Scope::All]
                .map(|scope| all.partition_point(|rewrite| rewrite.scope() <= scope));
            (all, ends)
        });
        &all[..ends[scope as usize]]
    }

    /// Whether a rule for this op has a `given`. It may then match although no operand has assumptions.
    pub(super) fn has_given(&self, op: Op) -> bool {
        self.by_root.get(&bucket(op)).is_some_and(|bucket| {
            *bucket.has_given.get_or_init(|| {
                self.rooted_at(op, Scope::All).iter().any(|it| !it.given.is_empty())
            })
        })
    }

    /// Whether a user's rule may match an instruction with this op.
    pub fn has_added_rule_for(&self, op: Op) -> bool {
        let root = match op {
            Op::Phi => Op::RECURRENCE,
            Op::Gep(_) => Op::BYTE_GEP,
            Op::Effect(EffectOp::Load(_)) => Op::LOAD,
            op => op,
        };
        self.added_at(root).next().is_some()
    }

    /// Whether a user's rule for this op applies only to values that are not undef.
    pub fn has_added_rule_that_repeats(&self, op: Op) -> bool {
        self.added_at(op).any(|rewrite| !rewrite.repeated.is_empty())
    }

    /// The user's rules with this root. Without any, no shipped rule is compiled for the question.
    fn added_at(&self, op: Op) -> impl Iterator<Item = &Rewrite> {
        let all = if self.set.added().is_empty() { &[] } else { self.rooted_at(op, Scope::All) };
        all.iter().filter(|rewrite| !self.rule(rewrite).shipped)
    }

    pub(super) fn rule(&self, rewrite: &Rewrite) -> &Rule {
        self.set.rule(rewrite.rule as usize)
    }

    pub(super) fn allows(&self, rule: Builtin) -> bool {
        self.set.allows(rule.id())
    }
}

/// The key of an op's bucket. `<` and `<=` share one, since `x <= C` is stored as `x < C + 1`.
fn bucket(op: Op) -> Op {
    match op {
        Op::ICmp(pred) if pred.is_signed() => Op::ICmp(Pred::Slt),
        Op::ICmp(pred) if !pred.is_equality() => Op::ICmp(Pred::Ult),
        Op::Shuffle(_) => Op::SPLAT,
        Op::FCmp(code) => Op::FCmp(code.min(Op::swapped_fcmp(code))),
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
    Term { kind: TermKind::Apply { op, flags, args }, ..*term }
}

/// How many of a term's ops are left once constants are folded. `None` if it is a constant.
fn size(term: &Term, rule: &Rule) -> Option<usize> {
    match term.kind {
        TermKind::Var(var) => (!rule.vars[var].constant).then_some(0),
        _ => term
            .args()
            .iter()
            .filter_map(|arg| size(arg, rule))
            .reduce(|a, b| a + b)
            .map(|below| below + 1),
    }
}

/// The variables that a term reads outside any freeze.
fn unfrozen_vars(term: &Term) -> Vec<Var> {
    match term.kind {
        TermKind::Var(var) => vec![var],
        TermKind::Apply { op: Op::Freeze, .. } => Vec::new(),
        _ => term.args().iter().flat_map(unfrozen_vars).collect(),
    }
}

fn repeats(vars: &[Var]) -> impl Iterator<Item = Var> {
    vars.iter().copied().filter(|var| vars.iter().filter(|other| *other == var).count() > 1)
}

impl Rewrite {
    fn scope(&self) -> Scope {
        match (self.contextual, self.detours > 0) {
            (true, _) => Scope::Contextual,
            (_, false) => Scope::Simplifying,
            _ => Scope::All,
        }
    }

    fn new(index: u32, rule: &Rule, search: &Term, result: &Term) -> Self {
        let search = normalized(search);
        let variables = |term: &Term| {
            Vec::from_iter(term.vars().into_iter().filter(|&var| !rule.vars[var].constant))
        };
        let (read_before, read_after) = (variables(&search), variables(result));
        let [size_before, size_after] = [&search, result].map(|term| size(term, rule).unwrap_or(0));
        let need = |slot| search.args().get(slot).map(|arg| OpSet::needed_by(arg, rule));
        let mut needs: [OpSet; 3] = std::array::from_fn(|slot| need(slot).unwrap_or_default());
        if search.op() == Some(Op::SPLAT) {
            needs[0] = OpSet::of(Kind::Op(Op::InsertElement));
        }
        // "At most" also matches "less" against the next constant.
        if matches!(search.op(), Some(Op::ICmp(Pred::Ule | Pred::Sle))) {
            needs.iter_mut().for_each(|need| need.remove(OpSet::ZERO | OpSet::NOT_ZERO));
        }
        let has_flags = search
            .subterms()
            .iter()
            .any(|term| matches!(term.kind, TermKind::Apply { flags, .. } if !flags.is_empty()));
        let asks_facts = rule.conditions.iter().any(
            |condition| matches!(condition, Condition::Holds(term) if size(term, rule).is_some()),
        );
        let given: Vec<Term> =
            rule.conditions.iter().filter_map(Condition::given).map(normalized).collect();
        let simplifies = size_after < size_before
            || !given.is_empty()
            || (size_after == 1 && asks_facts && rule.direction == Direction::Refines);
        // A new load saves nothing while the old ones have other users.
        let simplifies = simplifies && result.count(Op::LOAD) == 0;
        // Moving a constant within a sum cannot blow the graph up: it has only as many places as terms.
        let all_terms = || search.subterms().into_iter().chain(result.subterms());
        let moves_constant = size_after == size_before
            && rule.vars.iter().any(|var| var.constant)
            && all_terms().all(|term| term.op().is_none_or(|op| Some(op) == search.op()));
        Self {
            rule: index,
            needs,
            merges: rule.direction != Direction::Refines
                && read_before.iter().all(|var| read_after.contains(var)),
            repeated: repeats(&read_after)
                .chain(given.iter().flat_map(variables))
                .chain(
                    result
                        .subterms()
                        .into_iter()
                        .filter(|it| it.op() == Some(Op::SPLAT))
                        .flat_map(variables),
                )
                .chain(
                    unfrozen_vars(result).into_iter().filter(|_| search.op() == Some(Op::Freeze)),
                )
                .collect(),
            reread: repeats(&read_before).collect(),
            grows: size_after > size_before,
            detours: match simplifies || moves_constant {
                true => 0,
                false if rule.shipped && rule.has_pointers() => POINTER_DETOUR,
                false => 1,
            },
            heeds_denormal_mode: all_terms()
                .chain(rule.conditions.iter().filter_map(Condition::term).flat_map(Term::subterms))
                .any(|term| term.op().is_some_and(Op::heeds_denormal_mode)),
            result_terms: result.subterms().len(),
            // A condition on a vector holds only in some of its lanes.
            contextual: simplifies
                && !rule.moves_lanes
                && search.count(Op::LOAD) == 0
                && (has_flags || asks_facts || size_after == 0 || !given.is_empty()),
            result: result.clone(),
            given,
            search,
        }
    }
}
