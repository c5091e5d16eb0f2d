//! Proves rewrite rules, one choice of widths at a time.

use std::time::Duration;

use super::meaning::integer::{self, Computed};
use super::smt::{Answer, Precision, Query, Solver, SolverError, Term, Terms, ones, signed};
use crate::ir::Op;
use crate::rules::{self, Condition, Direction, Domain, Literal, Rule, TermKind, TypeRule};

/// The widths for a rule with up to two free types, for one with three, and for one with more.
const WIDTHS: [&[u32]; 3] =
    [&[1, 2, 3, 4, 5, 8, 16, 32, 64], &[1, 2, 3, 8, 16, 32, 64], &[1, 8, 16, 32, 64]];
/// A rule that is too hard at large widths is proved at each up to this one.
pub const NARROW_WIDTH: u32 = 8;
const WIDEST: u32 = 128;
/// How long a counterexample is looked for at a width that need not be proved.
const GLANCE: Duration = Duration::from_millis(200);
const MAX_WIDTH_CHOICES: usize = 20_000;

/// The names of the shipped rules that are too hard at large widths.
const NARROW_PROOFS: &str = include_str!("../../rewrites/narrow-proofs.txt");

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RuleVerdict {
    Proved,
    /// Proved at every width up to [`NARROW_WIDTH`].
    ProvedNarrow,
    /// With a counterexample, as lines of text.
    Refuted(String),
    /// Its conditions hold at no width.
    NeverApplies,
    Unknown(String),
}

/// Whether a rule is a shipped one that is proved only up to [`NARROW_WIDTH`].
pub fn has_narrow_proof(rule: &Rule) -> bool {
    rule.shipped && NARROW_PROOFS.lines().any(|line| line == rule.name)
}

/// `limit` is the time for each query.
pub fn check_rule(
    solver: &Solver,
    rule: &Rule,
    limit: Duration,
) -> Result<RuleVerdict, SolverError> {
    let narrow = has_narrow_proof(rule);
    let free = rule.types.iter().filter(|domain| !matches!(domain, Domain::Width(_))).count();
    let mut usual = WIDTHS[free.clamp(2, 4) - 2].to_vec();
    if narrow {
        usual = (1..=NARROW_WIDTH).chain([16, 32, 64]).collect();
    }
    // Rules match up to 128 bits, where a literal such as 64 means something new.
    usual.extend((!rule.shipped).then_some(WIDEST));
    // A literal or a condition can confine a rule to some unusual width.
    for widths in [usual, (1..=WIDEST).collect()] {
        let Some(choices) = width_choices(rule, &widths) else {
            return Ok(RuleVerdict::Unknown("it has too many independent types".into()));
        };
        let (mut applies, mut undecided) = (false, None);
        for widths in choices {
            let is_large = |(domain, &width): (&Domain, &u32)| {
                width > NARROW_WIDTH && !matches!(domain, Domain::Width(_))
            };
            let is_hard = narrow && rule.types.iter().zip(&widths).any(is_large);
            let is_widest =
                |(domain, &width): (&Domain, &u32)| width == WIDEST && is_large((domain, &width));
            let optional = applies && (is_hard || rule.types.iter().zip(&widths).any(is_widest));
            let limit = if optional || undecided.is_some() { GLANCE.min(limit) } else { limit };
            let instance = Instance::new(rule, widths);
            for reversed in [false, true] {
                let searched = !reversed || rule.direction == Direction::BothWays;
                let Some(claim) = searched.then(|| instance.claim(reversed)).flatten() else {
                    continue;
                };
                let query = Query { formulas: vec![claim.premise], ..Query::default() };
                applies = applies
                    || matches!(solver.check(&instance.terms, &query, limit)?, Answer::Possible(_));
                match instance.decide(solver, &claim, limit)? {
                    RuleVerdict::Proved => {}
                    RuleVerdict::Unknown(_) if optional => {}
                    unknown @ RuleVerdict::Unknown(_) => undecided = undecided.or(Some(unknown)),
                    refuted => return Ok(refuted),
                }
            }
        }
        match undecided {
            Some(unknown) => return Ok(unknown),
            None if applies && narrow => return Ok(RuleVerdict::ProvedNarrow),
            None if applies => return Ok(RuleVerdict::Proved),
            None if free > 2 => break,
            None => {}
        }
    }
    Ok(RuleVerdict::NeverApplies)
}

/// Each way to give the rule's types widths, the narrowest first. `None` if there are too many.
fn width_choices(rule: &Rule, widths: &[u32]) -> Option<Vec<Vec<u32>>> {
    let mut choices = vec![Vec::new()];
    for domain in &rule.types {
        let options = match domain {
            Domain::Width(width) => std::slice::from_ref(width),
            _ => widths,
        };
        let extend =
            |start: Vec<u32>| options.iter().map(move |&width| [&start[..], &[width]].concat());
        choices = choices.into_iter().flat_map(extend).collect();
        choices.retain(|chosen| rule.type_rules.iter().all(|&demand| may_hold(demand, chosen)));
        if choices.len() > MAX_WIDTH_CHOICES {
            return None;
        }
    }
    choices.sort_by_key(|chosen| chosen.iter().sum::<u32>());
    Some(choices)
}

/// `chosen` has the widths of the first few types.
fn may_hold(demand: TypeRule, chosen: &[u32]) -> bool {
    let last = match demand {
        TypeRule::Narrower(narrow, wide) => narrow.max(wide),
        TypeRule::AtLeastTwoBits(ty) | TypeRule::WholeBytePairs(ty) => ty,
    };
    last.index() >= chosen.len() || demand.holds(|ty| chosen[ty.index()])
}

/// A rule at one choice of widths.
struct Instance<'a> {
    rule: &'a Rule,
    widths: Vec<u32>,
    terms: Terms,
    vars: Vec<Computed>,
}

/// One side of a rule, or one condition.
#[derive(Clone, Copy)]
struct Side {
    value: Computed,
    undefined: Term,
}

/// What a match of one side lets the engine do.
struct Claim {
    premise: Term,
    conclusion: Term,
    left: Side,
    right: Side,
}

impl<'a> Instance<'a> {
    fn new(rule: &'a Rule, widths: Vec<u32>) -> Self {
        let terms = Terms::new();
        let declare = |var: &rules::VarInfo| Computed {
            bits: terms.fresh(widths[var.ty.index()]),
            poison: if var.constant { Term::FALSE } else { terms.fresh(1) },
        };
        let vars = rule.vars.iter().map(declare).collect();
        Self { rule, widths, terms, vars }
    }

    /// For a match of the left side, or else of the right. `None` if a literal does not fit.
    fn claim(&self, reversed: bool) -> Option<Claim> {
        let (t, rule) = (&self.terms, self.rule);
        let right = self.side(&rule.right, None)?;
        // The one freeze that a left side may have is its root. Its best choice is the right side.
        let left = self.side(&rule.left, Some(right.value.bits))?;
        let mut premises = Vec::new();
        for condition in &rule.conditions {
            premises.push(match condition {
                Condition::Holds(term) => {
                    let Side { value, undefined } = self.side(term, None)?;
                    let excused =
                        t.any(term.vars().iter().map(|var| self.vars[var.index()].poison));
                    t.or(excused, t.and(value.bits, t.not(t.or(value.poison, undefined))))
                }
                Condition::Given(term) => {
                    let Side { value, undefined } = self.side(term, None)?;
                    t.and(value.bits, t.not(t.or(value.poison, undefined)))
                }
                Condition::WellDefined(var) => t.not(self.vars[var.index()].poison),
                Condition::PoisonImplies(cause, effect) => {
                    t.implies(self.vars[cause.index()].poison, self.vars[effect.index()].poison)
                }
            });
        }
        // The engine sees a division only if its divisor is a constant that suits any dividend.
        for term in if reversed { &rule.right } else { &rule.left }.subterms() {
            if let Some(op) = term.op().filter(|op| op.is_division()) {
                let divisor = self.side(&term.args()[1], None)?.value;
                let dividend = Computed { poison: Term::TRUE, ..divisor };
                premises.push(t.not(integer::division_traps(t, op, dividend, divisor)));
            }
        }
        let poison_is_right = match rule.direction {
            Direction::Refines => t.implies(right.value.poison, left.value.poison),
            _ => t.eq(right.value.poison, left.value.poison),
        };
        let bits_are_right = t.or(left.value.poison, t.eq(left.value.bits, right.value.bits));
        let defined = t.not(t.or(left.undefined, right.undefined));
        let conclusion = t.all([defined, poison_is_right, bits_are_right]);
        Some(Claim { premise: t.all(premises), conclusion, left, right })
    }

    /// `choice` is what a freeze at the root makes of poison; any other freeze may make anything.
    fn side(&self, term: &rules::Term, choice: Option<Term>) -> Option<Side> {
        let t = &self.terms;
        let width = self.widths[term.ty.index()];
        let defined = |value| Some(Side { value, undefined: Term::FALSE });
        let (op, flags) = match term.kind {
            TermKind::Var(var) => return defined(self.vars[var.index()]),
            TermKind::Literal(literal) => return defined(self.literal(literal, width)?),
            TermKind::Apply { op, flags, .. } => (op, flags),
        };
        let inner = if let Op::ExtractValue(_) = op { &term.args()[0] } else { term };
        let sides: Vec<Side> =
            inner.args().iter().map(|arg| self.side(arg, None)).collect::<Option<_>>()?;
        let args: Vec<Computed> = sides.iter().map(|side| side.value).collect();
        let bits: Vec<Term> = args.iter().map(|arg| arg.bits).collect();
        let inherited = t.any(args.iter().map(|arg| arg.poison));
        let value = match (op, inner.op()) {
            (Op::Select, _) => Computed {
                bits: t.ite(bits[0], bits[1], bits[2]),
                poison: t.or(args[0].poison, t.ite(bits[0], args[1].poison, args[2].poison)),
            },
            (Op::Freeze, _) => {
                let choice = choice.unwrap_or_else(|| t.fresh(width));
                Computed { bits: t.ite(inherited, choice, bits[0]), poison: Term::FALSE }
            }
            (Op::ExtractValue(path), Some(Op::WithOverflow(checked))) => {
                let field =
                    if path.indices() == [0] { integer::wrapping } else { integer::overflows };
                Computed { bits: field(t, checked, bits[0], bits[1]), poison: inherited }
            }
            _ => {
                let own = integer::compute(t, op, flags, &bits, width)?;
                Computed { poison: t.or(inherited, own.poison), ..own }
            }
        };
        let traps = op.is_division().then(|| integer::division_traps(t, op, args[0], args[1]));
        Some(Side { value, undefined: t.any(sides.iter().map(|side| side.undefined).chain(traps)) })
    }

    fn literal(&self, literal: Literal, width: u32) -> Option<Computed> {
        let fitting = |number: i128| {
            let bits = number as u128 & ones(width);
            (bits == number as u128 || signed(bits, width) == number).then_some(bits)
        };
        let bits = match literal {
            Literal::Int(number) => fitting(number)?,
            Literal::Width(ty) => fitting(self.widths[ty.index()].into())?,
            Literal::SignedMin => 1 << (width - 1),
            Literal::SignedMax => ones(width) >> 1,
            Literal::Poison => 0,
        };
        let poison = if literal == Literal::Poison { Term::TRUE } else { Term::FALSE };
        Some(Computed { bits: self.terms.constant(bits, width), poison })
    }

    fn decide(
        &self,
        solver: &Solver,
        claim: &Claim,
        limit: Duration,
    ) -> Result<RuleVerdict, SolverError> {
        let t = &self.terms;
        let names = self.rule.vars.iter().map(|var| var.name.as_str()).chain(["left", "right"]);
        let vars = self.vars.iter().map(|&value| Side { value, undefined: Term::FALSE });
        let shown: Vec<Side> = vars.chain([claim.left, claim.right]).collect();
        let show =
            shown.iter().flat_map(|side| [side.value.bits, side.value.poison, side.undefined]);
        let formulas = vec![claim.premise, t.not(claim.conclusion)];
        let has_hard_part = t.cone(&formulas, |_| false).into_iter().any(|term| t.is_hard(term));
        let mut query = Query { formulas, precision: Precision::Blurred, ..Query::default() };
        if has_hard_part && solver.check(t, &query, limit.min(GLANCE))? == Answer::Impossible {
            return Ok(RuleVerdict::Proved);
        }
        (query.precision, query.show) = (Precision::Exact, show.collect());
        Ok(match solver.check(t, &query, limit)? {
            Answer::Impossible => RuleVerdict::Proved,
            Answer::Unknown => {
                let widest = self.widths.iter().max().unwrap_or(&1);
                RuleVerdict::Unknown(format!("the solver ran out of time at i{widest}"))
            }
            Answer::Possible(values) => {
                let line = |((name, side), values): ((&str, &Side), &[u128])| {
                    let width = t.width(side.value.bits);
                    match values {
                        [_, _, 1] => format!("  {name} has undefined behaviour"),
                        [_, 1, _] => format!("  {name} = i{width} poison"),
                        _ => format!("  {name} = i{width} {}", integer::show(values[0], width)),
                    }
                };
                let mut lines: Vec<String> =
                    names.zip(&shown).zip(values.chunks(3)).map(line).collect();
                if let [.., 1, 0, _, 0, 0] = values[..] {
                    lines.push(
                        "  so the left side may not replace the right; is `=>` meant?".into(),
                    );
                }
                RuleVerdict::Refuted(lines.join("\n"))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::RuleSet;

    #[test]
    fn each_narrow_proof_is_of_a_shipped_rule() {
        let shipped = RuleSet::embedded();
        for name in NARROW_PROOFS.lines().filter(|line| !line.is_empty() && !line.starts_with(';'))
        {
            assert!(shipped.rules().any(|rule| rule.name == name), "no rule `{name}`");
        }
    }
}
