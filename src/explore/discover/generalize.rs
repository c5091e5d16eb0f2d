//! Makes a rule of one proved rewrite: without what it does not need, for all constants and widths.

use std::time::{Duration, Instant};

use super::conditions::Learner;
use super::constants::{Freedom, Scale, Symbolic};
use crate::explore::transform::{Expr, Head, Proof, Rng, Spelled, Tested, Transform, Typing};
use crate::ir::eval::{mask, sign_bit};
use crate::ir::{Op, Pred};
use crate::prove::{self, RuleVerdict, Solver, SolverError};

/// A rule that takes the solver longer at some width is left less general.
pub const QUERY_LIMIT: Duration = Duration::from_secs(2);
const DRAWS: usize = 600;
/// The solver may refute this many conditions for one rule.
const MAX_GUESSES: usize = 12;
/// Where tests are close to exhaustive.
const NARROW_WIDTHS: [[u32; 4]; 2] = [[4, 8, 12, 16], [6, 7, 9, 11]];
/// Rules are proved at the usual widths, so a counterexample is looked for at the last few of these too.
const ODD_WIDTHS: [u32; 4] = [7, 24, 48, 128];

pub struct Generalizer<'a> {
    pub solver: &'a Solver,
    /// The rule stays as general as it has been proved to be by then.
    pub deadline: Instant,
    /// Whether a rule still does the job for which the transform was found.
    pub serves: &'a dyn Fn(&Spelled) -> bool,
}

impl Generalizer<'_> {
    /// The most general rule that is proved and serves. `kept` are the parts that have other users.
    pub fn generalize(
        &self,
        proved: &Transform,
        kept: &[Expr],
    ) -> Result<Option<Spelled>, SolverError> {
        let weakened = self.weakened(proved.clone(), kept)?;
        let widths = weakened.widths();
        let scale =
            |others: &[u32]| Scale(widths.iter().copied().zip(others.iter().copied()).collect());
        let scales = [scale(&NARROW_WIDTHS[0]), scale(&NARROW_WIDTHS[1]), scale(&[])];
        let mut tried = None;
        for (freedom, least_share) in
            [(Freedom::Most, 0.6), (Freedom::Fewer, 0.25), (Freedom::OneWidth, 0.25)]
        {
            let is_one_width = freedom == Freedom::OneWidth;
            if !is_one_width && widths.len() > ODD_WIDTHS.len() || self.time_left().is_zero() {
                continue;
            }
            let scales = &scales[if is_one_width { 2 } else { 0 }..];
            let Some(symbolic) = Symbolic::new(&weakened, freedom, scales) else { continue };
            let transform = match tried.replace((symbolic.transform.clone(), is_one_width)) {
                Some(earlier) if earlier == (symbolic.transform.clone(), is_one_width) => None,
                _ => self.conditioned(&symbolic, scales, least_share)?,
            };
            // A constant that can only be 1 reads better as that literal.
            let is_literal = |test: &Expr| {
                test.plain_op() == Some(Op::ICmp(Pred::Eq))
                    && !test.args[0].is_op()
                    && !test.args[1].is_op()
                    && !test.args[1].reads(&|_| true)
                    && !matches!(test.args[1].head, Head::Width(_))
            };
            let Some(transform) =
                transform.filter(|transform| !transform.conditions.iter().any(is_literal))
            else {
                continue;
            };
            let odd =
                (!is_one_width).then(|| scale(&ODD_WIDTHS[ODD_WIDTHS.len() - widths.len()..]));
            if let Some(spelled) = self.typed(&transform, odd)? {
                return Ok(Some(spelled));
            }
        }
        let pinned = |transform: &Transform| transform.spell(Typing::Pinned).filter(self.serves);
        Ok(pinned(&weakened).or_else(|| pinned(proved)))
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    fn limit(&self) -> Duration {
        QUERY_LIMIT.min(self.time_left())
    }

    /// Random tests spare the solver most of what is wrong.
    fn is_proved(&self, transform: &Transform) -> Result<bool, SolverError> {
        Ok(transform.test(&mut Rng::default(), DRAWS) == Tested::Holds
            && matches!(transform.prove(self.solver, self.limit())?, Proof::Proved))
    }

    /// Replaces `transform` by the first of the others that is proved, if any is.
    fn adopt(
        &self,
        transform: &mut Transform,
        others: impl IntoIterator<Item = Transform>,
    ) -> Result<bool, SolverError> {
        for other in others {
            if other != *transform && self.is_proved(&other)? {
                *transform = other;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn weakened(&self, mut transform: Transform, kept: &[Expr]) -> Result<Transform, SolverError> {
        let mut bare = Transform { conditions: Vec::new(), ..transform.clone() };
        bare.vars.iter_mut().for_each(|var| var.is_defined = false);
        self.adopt(&mut transform, [bare])?;
        for index in 0..transform.vars.len() {
            let mut other = transform.clone();
            other.vars[index].is_defined = false;
            self.adopt(&mut transform, [other])?;
        }
        for index in (0..transform.conditions.len()).rev() {
            let mut other = transform.clone();
            other.conditions.remove(index);
            if !self.adopt(&mut transform, [other.pruned()])? {
                let other = loosest(&transform, index);
                self.adopt(&mut transform, [other])?;
            }
        }
        // What the right side shares with other users must keep its flags, or it is built a second time.
        let mut fixed: Vec<&Expr> = kept.iter().flat_map(Expr::parts).collect();
        fixed.retain(|part| transform.right.parts().contains(part));
        loop {
            let others = loosenings(&transform, &fixed);
            if !self.adopt(&mut transform, others)? {
                return Ok(transform.renamed());
            }
        }
    }

    /// With a condition on its constants that is refuted at no scale, and proved at the last.
    fn conditioned(
        &self,
        symbolic: &Symbolic,
        scales: &[Scale],
        least_share: f64,
    ) -> Result<Option<Transform>, SolverError> {
        let mut learner = Learner::new(symbolic, scales);
        'guesses: for _ in (0..MAX_GUESSES).take_while(|_| !self.time_left().is_zero()) {
            let Some(conditions) = learner.conditions(least_share) else { break };
            let mut transform = symbolic.transform.clone();
            transform.conditions.extend(conditions);
            for (index, scale) in scales.iter().enumerate() {
                match scale.apply(&transform).prove(self.solver, self.limit())? {
                    Proof::Refuted(input) => {
                        learner.add(index, &input, false);
                        continue 'guesses;
                    }
                    Proof::Unknown if index + 1 == scales.len() => return Ok(None),
                    _ => {}
                }
            }
            return Ok(Some(transform));
        }
        Ok(None)
    }

    /// The transform is proved at its own widths. With odd widths to try it at, it may hold at all.
    fn typed(
        &self,
        transform: &Transform,
        odd: Option<Scale>,
    ) -> Result<Option<Spelled>, SolverError> {
        let proof =
            odd.map(|odd| odd.apply(transform).prove(self.solver, self.limit() / 8)).transpose()?;
        if matches!(proof, Some(Proof::Proved | Proof::Unknown)) {
            let mut last = None;
            for typing in [Typing::Loose, Typing::Tied, Typing::TiedAndWide] {
                let Some(mut spelled) = transform.spell(typing).filter(|spelled| {
                    Some(&spelled.body) != last.as_ref() && (self.serves)(spelled)
                }) else {
                    continue;
                };
                let limit = self.time_left().min(3 * QUERY_LIMIT);
                match prove::check_rule(self.solver, &spelled.rule, limit)? {
                    RuleVerdict::Proved(widths) => {
                        spelled.rule.widths = widths;
                        return Ok(Some(spelled));
                    }
                    RuleVerdict::Unknown(..) => break,
                    _ => last = Some(spelled.body),
                }
            }
        }
        Ok(transform.spell(Typing::Pinned).filter(self.serves))
    }
}

/// With the bound of one condition on a variable as far out as tests allow.
fn loosest(transform: &Transform, index: usize) -> Transform {
    let test = &transform.conditions[index];
    let (Some(Op::ICmp(pred)), Some(bound)) =
        (test.plain_op(), test.args.get(1).and_then(Expr::as_number))
    else {
        return transform.clone();
    };
    let width = test.args[1].width;
    let flip = if pred.is_signed() { sign_bit(width) } else { 0 };
    let with = |bound: u128| {
        let mut transform = transform.clone();
        transform.conditions[index].args[1] = Expr::number(bound ^ flip, width);
        transform
    };
    let (mut good, mut bad) =
        (bound ^ flip, if matches!(pred, Pred::Ule | Pred::Sle) { mask(width) } else { 0 });
    while good.abs_diff(bad) > 1 {
        let middle = good.midpoint(bad);
        let fails = with(middle).test(&mut Rng::default(), DRAWS / 2) == Tested::Fails;
        *if fails { &mut bad } else { &mut good } = middle;
    }
    with(good)
}

/// Each transform that has a variable for one part of this one, or one flag less.
fn loosenings(transform: &Transform, fixed: &[&Expr]) -> Vec<Transform> {
    let mut transforms = Vec::new();
    let parts = transform.matched_parts();
    // Only a constant divisor is matched, and any other is hard on the solver.
    let is_divisor = |part: &Expr| {
        parts.iter().any(|it| it.plain_op().is_some_and(Op::is_division) && it.args[1] == *part)
    };
    let is_inner = |part: &Expr| transform.matched().all(|whole| whole != part);
    for &part in parts.iter().rev() {
        if matches!(part.head, Head::Var(_)) || !is_inner(part) || is_divisor(part) {
            continue;
        }
        let mut other = transform.clone();
        let var = other.fresh(part.width, false);
        let mut other = other.with_each(|expr| expr.replaced(part, &var));
        for (new, old) in other.conditions.iter_mut().zip(&transform.conditions) {
            if old.given().is_none() {
                *new = old.clone();
            }
        }
        let is_bound = !other.right.reads(&|var| !other.left.reads(&|read| read == var));
        transforms.extend(is_bound.then(|| other.pruned()));
    }
    for &part in parts.iter().filter(|part| !fixed.contains(part)) {
        let Head::Op(_, flags) = part.head else { continue };
        for bare in flags.iter().map(|flag| part.without_flags(flag)) {
            transforms.push(transform.with_each(|expr| expr.replaced(part, &bare)));
        }
    }
    transforms
}
