//! Writes queries in SMT-LIB. Every name in them is made of a letter and numbers.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{FloatOp, Kind, Node, Term, Terms, linear};
use crate::ir::{FloatKind, Rounding};

/// Which ops the solver gets as uninterpreted functions. That only adds models, so `unsat` still holds.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Precision {
    /// None.
    #[default]
    Exact,
    /// Floats, products and quotients.
    Uninterpreted,
    /// All that are not linear in whole numbers. It takes no quantifier, and shows no values.
    Linear,
    /// As `Linear`, but products and quotients are exact. Factors are read with or without a sign.
    Arithmetic { signed: bool },
}

impl Precision {
    fn has_whole_numbers(self) -> bool {
        matches!(self, Self::Linear | Self::Arithmetic { .. })
    }
}

/// Asks for values of the variables that make a formula true.
#[derive(Default)]
pub struct Query {
    /// These must all be true.
    pub formulas: Vec<Term>,
    /// They must be so for every value of these variables.
    pub for_all: Vec<Term>,
    /// Terms that count as variables, whatever they are made of.
    pub opaque: FxHashSet<Term>,
    pub precision: Precision,
    /// The terms whose values an answer gives.
    pub show: Vec<Term>,
    /// A limit on Z3's own count of its work, which does not depend on the machine.
    pub steps: Option<u64>,
}

/// A query as text.
pub struct Script {
    /// The declarations and the assertion.
    pub problem: String,
    /// One command for each term to show.
    pub evaluations: String,
    /// It has neither quantifiers, nor floats, nor unknown functions.
    pub only_bits: bool,
}

impl Query {
    pub fn of(formula: Term, precision: Precision) -> Self {
        Self { formulas: vec![formula], precision, ..Self::default() }
    }

    fn sort(&self, width: u32) -> String {
        match self.precision {
            _ if width == 1 => "Bool".into(),
            precision if precision.has_whole_numbers() => "Int".into(),
            _ => format!("(_ BitVec {width})"),
        }
    }

    pub(super) fn script(&self, terms: &Terms) -> Script {
        let mut printer =
            Printer { terms, query: self, declarations: BTreeSet::new(), only_bits: true };
        let mut formula = printer.expression(&self.formulas);
        if !self.for_all.is_empty() {
            let bound = |&term: &Term| format!("(t{} {})", term.0, self.sort(terms.width(term)));
            let bound: String = self.for_all.iter().map(bound).collect();
            formula = format!("(forall ({bound}) {formula})");
        }
        let only_bits = printer.only_bits && self.for_all.is_empty();
        let evaluate = |&term| format!("(eval {} :completion true)\n", printer.expression(&[term]));
        let evaluations = self.show.iter().map(evaluate).collect();
        let declarations: String = printer.declarations.into_iter().collect();
        // Z3 takes 0 for no limit, and keeps the option from one query to the next.
        let steps = self.steps.map_or(0, |steps| steps.clamp(1, u32::MAX.into()));
        let problem = format!("{declarations}(assert {formula})\n(set-option :rlimit {steps})\n");
        Script { problem, evaluations, only_bits }
    }
}

impl Terms {
    /// Whether [`Precision::Uninterpreted`] applies to a term.
    pub fn is_hard(&self, term: Term) -> bool {
        use Kind::*;
        let Node { kind, args, .. } = self.node(term);
        match kind {
            Mul | UMulOverflows | SMulOverflows => self.value(args[1]).is_none(),
            _ => matches!(kind, UDiv | SDiv | URem | SRem | Float(..)),
        }
    }
}

struct Printer<'a> {
    terms: &'a Terms,
    query: &'a Query,
    declarations: BTreeSet<String>,
    only_bits: bool,
}

impl Printer<'_> {
    /// One term, or the conjunction of several.
    fn expression(&mut self, roots: &[Term]) -> String {
        let (mut text, mut ranges, mut depth) = (String::new(), String::new(), 0);
        let (terms, query) = (self.terms, self.query);
        let is_opaque = |term| query.opaque.contains(&term) || terms.is_label(term);
        for term in terms.cone(roots, is_opaque) {
            let node = self.terms.node(term);
            if self.query.precision.has_whole_numbers() && node.width > 1 {
                ranges += &linear::in_range(&format!("t{}", term.0), node.width);
            }
            if is_opaque(term) || matches!(node.kind, Kind::Variable(_)) {
                let sort = query.sort(node.width);
                self.declarations.insert(format!("(declare-const t{} {sort})\n", term.0));
            } else {
                text += &format!("(let ((t{} {}))\n", term.0, self.definition(term, &node));
                depth += 1;
            }
        }
        text += &match roots {
            [root] if ranges.is_empty() => format!("t{}", root.0),
            _ => format!("(and true{}{ranges})", names(roots)),
        };
        text + &")".repeat(depth)
    }

    fn definition(&mut self, term: Term, node: &Node) -> String {
        let args = names(&node.args);
        let truth = node.width == 1;
        match node.kind {
            Kind::Unknown(name) => self.application(&format!("u{name}"), node),
            _ if self.query.precision == Precision::Uninterpreted && self.terms.is_hard(term) => {
                self.uninterpreted(node)
            }
            Kind::Constant(value) if truth => (value == 1).to_string(),
            Kind::Not if truth => format!("(not{args})"),
            Kind::And if truth => format!("(and{args})"),
            Kind::Or if truth => format!("(or{args})"),
            Kind::Xor if truth => format!("(xor{args})"),
            Kind::Eq => format!("(={args})"),
            Kind::Ite => format!("(ite{args})"),
            _ if self.query.precision.has_whole_numbers() => {
                let exact = match self.query.precision {
                    Precision::Arithmetic { signed } => linear::nonlinear(self.terms, node, signed),
                    _ => None,
                };
                let known = exact.or_else(|| linear::definition(self.terms, node));
                known.unwrap_or_else(|| self.uninterpreted(node))
            }
            kind => {
                self.only_bits &= !matches!(kind, Kind::Float(..));
                let [a, b] = linear::operands(self.terms, node, "#b1 #b0");
                let operand_width = node.args.first().map_or(0, |&arg| self.terms.width(arg));
                let bits = on_bits(kind, node.width, operand_width, &a, &b);
                if truth { format!("(= #b1 {bits})") } else { bits }
            }
        }
    }

    fn uninterpreted(&mut self, node: &Node) -> String {
        self.application(&format!("h{}", self.terms.number_of(&format!("{:?}", node.kind))), node)
    }

    fn application(&mut self, name: &str, node: &Node) -> String {
        let widths: Vec<u32> = node.args.iter().map(|&arg| self.terms.width(arg)).collect();
        let suffix: String = widths.iter().map(|width| format!("_{width}")).collect();
        let name = format!("{name}_{}{suffix}", node.width);
        let sorts = widths.into_iter().map(|width| self.query.sort(width)).join(" ");
        let result = self.query.sort(node.width);
        self.declarations.insert(format!("(declare-fun {name} ({sorts}) {result})\n"));
        self.only_bits &= node.args.is_empty();
        if node.args.is_empty() { name } else { format!("({name}{})", names(&node.args)) }
    }
}

fn names(terms: &[Term]) -> String {
    terms.iter().map(|term| format!(" t{}", term.0)).collect()
}

fn bit_of(formula: &str) -> String {
    format!("(ite {formula} #b1 #b0)")
}

/// An op whose operands and result are all of bit-vector sorts.
fn on_bits(kind: Kind, width: u32, operand_width: u32, a: &str, b: &str) -> String {
    let extract = |low: u32, count: u32| format!("((_ extract {} {low}) {a})", low + count - 1);
    let name = match kind {
        Kind::Constant(value) => return format!("(_ bv{value} {width})"),
        Kind::Ult => return bit_of(&format!("(bvult {a} {b})")),
        Kind::Slt => return bit_of(&format!("(bvslt {a} {b})")),
        Kind::Extract(low) => return extract(low, width),
        Kind::SignExtend => return format!("((_ sign_extend {}) {a})", width - operand_width),
        Kind::UMulOverflows => return bit_of(&format!("(not (bvumul_noovfl {a} {b}))")),
        Kind::SMulOverflows => {
            let wide = format!("(_ sign_extend {operand_width})");
            return bit_of(&format!(
                "(distinct (bvmul ({wide} {a}) ({wide} {b})) ({wide} (bvmul {a} {b})))"
            ));
        }
        Kind::CountOnes => {
            let narrow = width.ilog2() + 1;
            let bit = |low| format!(" ((_ zero_extend {}) {})", narrow - 1, extract(low, 1));
            let bits: String = (0..width).map(bit).collect();
            return format!("((_ zero_extend {}) (bvadd (_ bv0 {narrow}){bits}))", width - narrow);
        }
        Kind::TrailingZeros => {
            return (0..width).rev().fold(format!("(_ bv{width} {width})"), |higher, low| {
                format!("(ite (= #b1 {}) (_ bv{low} {width}) {higher})", extract(low, 1))
            });
        }
        Kind::Reverse(chunk) => {
            return (1..width / chunk).fold(extract(0, chunk), |high, index| {
                format!("(concat {high} {})", extract(index * chunk, chunk))
            });
        }
        Kind::Float(op, format) => return on_floats(op, format, width, a, b),
        Kind::Concat => "concat".into(),
        _ => format!("bv{kind:?}").to_lowercase(),
    };
    format!("({name} {a} {b})")
}

fn on_floats(op: FloatOp, format: FloatKind, width: u32, a: &str, b: &str) -> String {
    let cast = |format: FloatKind| {
        let fraction = format.fraction_bits();
        format!("{} {}", format.bits() - fraction - 1, fraction + 1)
    };
    let sizes = cast(format);
    let (x, y) = (format!("((_ to_fp {sizes}) {a})"), format!("((_ to_fp {sizes}) {b})"));
    let result = match op {
        FloatOp::From(source) => {
            format!("((_ to_fp {sizes}) RNE ((_ to_fp {}) {a}))", cast(source))
        }
        FloatOp::Sqrt => format!("(fp.sqrt RNE {x})"),
        FloatOp::Round(rounding) => {
            let mode = match rounding {
                Rounding::Down => "RTN",
                Rounding::Up => "RTP",
                Rounding::TowardZero => "RTZ",
                Rounding::TiesAway => "RNA",
                Rounding::TiesToEven => "RNE",
            };
            format!("(fp.roundToIntegral {mode} {x})")
        }
        FloatOp::FromInt { signed: true } => format!("((_ to_fp {sizes}) RNE {a})"),
        FloatOp::FromInt { signed: false } => format!("((_ to_fp_unsigned {sizes}) RNE {a})"),
        FloatOp::ToInt { signed } => {
            return format!("((_ fp.to_{}bv {width}) RTZ {x})", if signed { 's' } else { 'u' });
        }
        FloatOp::Fits { signed, bits } => {
            // A double holds every narrower float, and each power of two that is needed, exactly.
            let whole = format!("(fp.roundToIntegral RTZ ((_ to_fp 11 53) RNE {x}))");
            let limit = 2f64.powi(i32::from(bits) - i32::from(signed));
            let [low, end] = [if signed { -limit } else { 0.0 }, limit]
                .map(|bound| format!("((_ to_fp 11 53) (_ bv{} 64))", bound.to_bits()));
            return bit_of(&format!("(and (fp.leq {low} {whole}) (fp.lt {whole} {end}))"));
        }
        _ => format!("(fp.{} RNE {x} {y})", format!("{op:?}").to_lowercase()),
    };
    // SMT-LIB leaves the bits of its one NaN open.
    format!("(let ((r {result})) (ite (fp.isNaN r) (bvnot (_ bv0 {width})) (fp.to_ieee_bv r)))")
}
