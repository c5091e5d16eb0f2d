//! `threshold`: a compare of a monotone op on floats with a constant is a compare of its operand.
//!
//! ```text
//! floor x < 8.0      =>  x < 8.0
//! x * 3.0 >= 1.0     =>  x > 0.3333333
//! fptosi x > 9       =>  x >= 10.0
//! sitofp n < 2.5     =>  n < 3
//! ```
//!
//! The new bound is found by bisection on the op itself, so it is exact however the op rounds.

use std::cmp::Ordering;

use egg::Id;
use itertools::Itertools;

use crate::egraph::{Graph, Node};
use crate::ir::eval::{self, Outcome, mask, sign_bit};
use crate::ir::{Flags, FloatKind, Op, Pred, PureId, Scalar, Type, float};

/// The values of an operand in rising order, without NaNs. Each has a rank.
#[derive(Clone, Copy)]
enum Domain {
    Floats(FloatKind),
    Integers { width: u32, is_signed: bool },
}

impl Domain {
    fn ends(self) -> [i128; 2] {
        match self {
            Self::Floats(kind) => {
                let infinity = (mask(kind.bits() - 1) & !mask(kind.fraction_bits())) as i128;
                [!infinity, infinity]
            }
            Self::Integers { width, is_signed: true } => {
                [!(mask(width) >> 1) as i128, (mask(width) >> 1) as i128]
            }
            Self::Integers { width, .. } => [0, mask(width) as i128],
        }
    }

    fn bits(self, rank: i128) -> u128 {
        match self {
            Self::Floats(kind) if rank < 0 => !rank as u128 | sign_bit(kind.bits()),
            Self::Floats(_) => rank as u128,
            Self::Integers { width, .. } => rank as u128 & mask(width),
        }
    }
}

/// An op whose result, where it is a number, never falls or never rises as one operand rises.
struct Monotone {
    op: Op,
    operand: Id,
    /// The other operand, and whether it comes first.
    constant: Option<(u128, bool)>,
    from: Type,
    to: Type,
}

impl Monotone {
    fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let op = match node.op().filter(|op| op.is_on_floats())? {
            // Where they differ, the plain conversion is poison.
            Op::FpToSi => Op::Pure(PureId::FPTOSI_SAT),
            Op::FpToUi => Op::Pure(PureId::FPTOUI_SAT),
            Op::FCmp(_) | Op::FRem | Op::Pure(PureId::FABS | PureId::COPYSIGN) => return None,
            op => op,
        };
        let (from, to) = (graph.ty(*node.args.first()?).lane(), node.ty.lane());
        let (&[a, b], Scalar::Float(kind)) = (&node.args[..], from.scalar) else {
            return Some(Self { op, operand: node.args[0], constant: None, from, to });
        };
        let is_first = graph.literal(b).is_none();
        let (bits, operand) = if is_first { (a, b) } else { (b, a) };
        let bits = graph.literal(bits)?.bits()?;
        let scales = matches!(op, Op::FMul | Op::FDiv);
        let number = Some(kind.value(bits)).filter(|it| it.is_finite())?;
        (!(scales && number == 0.0 || op == Op::FDiv && is_first)).then_some(Self {
            op,
            operand,
            constant: Some((bits, is_first)),
            from,
            to,
        })
    }

    fn domain(&self) -> Option<Domain> {
        let (width, is_signed) = (self.from.lane_bits(), self.op == Op::SiToFp);
        match self.from.scalar {
            Scalar::Float(kind) => Some(Domain::Floats(kind)),
            _ => (width <= 64).then_some(Domain::Integers { width, is_signed }),
        }
    }

    /// How its result compares with a bound. The inner `None` is for a NaN.
    fn compare(&self, operand: u128, bound: u128) -> Option<Option<Ordering>> {
        let args = match self.constant {
            Some((bits, true)) => [bits, operand],
            Some((bits, false)) => [operand, bits],
            None => [operand; 2],
        };
        let Outcome::Value(result) = float::evaluate(self.op, &args, self.from, self.to)? else {
            return None;
        };
        let signed = |bits| eval::signed(bits, self.to.lane_bits());
        Some(match self.to.scalar {
            Scalar::Float(kind) => kind.value(result).partial_cmp(&kind.value(bound)),
            _ if self.op == Op::Pure(PureId::FPTOSI_SAT) => {
                Some(signed(result).cmp(&signed(bound)))
            }
            _ => Some(result.cmp(&bound)),
        })
    }
}

pub fn simplify(graph: &mut Graph, op: Op, test: &Node) -> Option<Id> {
    (!graph.traits.target.may_flush_denormals).then_some(())?;
    let side = (0..2).find(|&side| graph.literal(test.args[1 - side]).is_some())?;
    let bound = graph.literal(test.args[1 - side])?.bits()?;
    let inner = graph.forms(test.args[side]).find_map(|node| Monotone::of(graph, node))?;
    let wanted = match op {
        Op::FCmp(code) => code,
        Op::ICmp(pred) if pred.is_equality() => [6, 1][usize::from(pred == Pred::Eq)],
        Op::ICmp(pred) if pred.is_signed() == (inner.op == Op::Pure(PureId::FPTOSI_SAT)) => {
            [4, 2][usize::from(pred.is_greater())] | u8::from(pred.holds_when_equal())
        }
        _ => return None,
    };
    let wanted = if side == 0 { wanted } else { Op::swapped_fcmp(wanted) };
    let (domain, outcome) =
        (inner.domain()?, |bits| inner.compare(bits, bound).map(float::fcmp_bit));
    // Each outcome holds on one run of ranks. This has the first rank of each, and the test's answer there.
    let ([mut start, last], mut runs) = (domain.ends(), Vec::new());
    while start <= last {
        let (own, mut same, mut other) = (outcome(domain.bits(start))?, start, last + 1);
        while other - same > 1 {
            let middle = same.midpoint(other);
            *(if outcome(domain.bits(middle))? == own { &mut same } else { &mut other }) = middle;
        }
        runs.push((std::mem::replace(&mut start, other), own & wanted != 0));
    }
    let runs = runs.into_iter().dedup_by(|a, b| a.1 == b.1).collect_vec();
    let (code, bits) = single_test(domain, &runs)?;
    let op = match domain {
        Domain::Floats(kind) => {
            Op::FCmp(code | (8 * u8::from(outcome(mask(kind.bits()))? & wanted != 0)))
        }
        Domain::Integers { is_signed, .. } => {
            use Pred::*;
            let orders = if is_signed { [Sgt, Sge, Slt, Sle] } else { [Ugt, Uge, Ult, Ule] };
            match code {
                1 | 6 => Op::ICmp(if code == 1 { Eq } else { Ne }),
                2..=5 => Op::ICmp(orders[usize::from(code) - 2]),
                _ => return Some(graph.integer((code == 7).into(), test.ty)),
            }
        }
    };
    if let Op::FCmp(code @ (0 | 15)) = op {
        return Some(graph.integer((code == 15).into(), test.ty));
    }
    let ty = graph.ty(inner.operand);
    (!ty.is_denormal(bits as u64)).then_some(())?;
    let bound = graph.constant(Op::number(bits, ty), ty);
    graph.add(Node::new(op, test.ty, Flags::NONE, &[inner.operand, bound]))
}

/// One compare that has these answers: the bits of its predicate, and its bound.
fn single_test(domain: Domain, runs: &[(i128, bool)]) -> Option<(u8, u128)> {
    // No compare tells the two zeros apart, whose ranks are -1 and 0.
    let has_two_zeros = matches!(domain, Domain::Floats(_));
    (!has_two_zeros || runs.iter().all(|run| run.0 != 0)).then_some(())?;
    let (code, rank) = match *runs {
        [_] => (0, 0),
        // Of the two ways to put it, that with the rounder bound.
        [_, (first, _)] => [(2, first - 1), (3, first)]
            .into_iter()
            .max_by_key(|way| domain.bits(way.1).trailing_zeros())?,
        [_, (-1, _), (1, _)] if has_two_zeros => (1, 0),
        [_, (only, _), (next, _)] if next == only + 1 => (1, only),
        _ => return None,
    };
    let rank = if has_two_zeros && rank == -1 { 0 } else { rank };
    Some((if runs[0].1 { code ^ 7 } else { code }, domain.bits(rank)))
}
