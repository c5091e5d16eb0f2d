//! Decides a formula by cases: on the conditions of its selects, on its shift amounts, and on what
//! it says is a power of two. In each case those are constants, which leaves little that is hard.

use super::{Answer, Kind, Node, SolverError, Term, Terms, blast};

/// Fuel is counted in Z3's steps, and a diagram does this many operations in the time of one.
const OPERATIONS_PER_STEP: u64 = 8;
/// The most fuel for one diagram, which bounds its memory.
const DIAGRAM_FUEL: u64 = 250_000;
/// And for one that only tells whether a split is possible, or needless.
const PROBE_FUEL: u64 = 25_000;
/// What making a case's terms costs, beside its diagram.
const CASE_FUEL: u64 = 500;

/// Decides a case that its diagram does not, and takes the fuel for that.
pub type Fallback<'a> = dyn FnMut(Term, &mut u64) -> Result<Answer, SolverError> + 'a;

pub struct Cases<'a> {
    pub terms: &'a Terms,
    /// All that the formula has. An answer gives their values.
    pub variables: &'a [Term],
    pub fuel: &'a mut u64,
    pub fallback: &'a mut Fallback<'a>,
}

impl Cases<'_> {
    pub fn decide(&mut self, formula: Term) -> Result<Answer, SolverError> {
        let t = self.terms;
        *self.fuel = self.fuel.saturating_sub(CASE_FUEL);
        if formula == Term::FALSE {
            return Ok(Answer::Impossible);
        }
        if *self.fuel == 0 {
            return Ok(Answer::Unknown);
        }
        let cone = t.cone(&[formula], |_| false);
        // A truth value that reaches every bit of a wide one would be copied into the diagram of each.
        let spread = |&term: &Term| match t.node(term) {
            Node { kind: Kind::Ite | Kind::SignExtend, width: 2.., args } => Some(args[0]),
            Node { kind: Kind::Concat, args, .. } => Some(args[1]),
            _ => None,
        };
        let is_open = |&term: &Term| t.width(term) == 1 && t.value(term).is_none();
        if let Some(test) = cone.iter().filter_map(spread).find(is_open) {
            return self.split(formula, test, &[0, 1]);
        }
        let opaque = cone.into_iter().filter(|&term| blast::is_opaque(t, term));
        let opaque: Vec<Node> = opaque.map(|term| t.node(term)).collect();
        let answer =
            self.diagram(formula, if opaque.is_empty() { DIAGRAM_FUEL } else { PROBE_FUEL });
        if answer != Answer::Unknown {
            return Ok(answer);
        }
        match self.pivot(formula, &opaque) {
            Some((pivot, values)) => self.split(formula, pivot, &values),
            None => (self.fallback)(formula, self.fuel),
        }
    }

    fn diagram(&mut self, formula: Term, most: u64) -> Answer {
        let granted = most.min(*self.fuel);
        let mut left = granted * OPERATIONS_PER_STEP;
        let answer = blast::decide(self.terms, formula, self.variables, &mut left);
        *self.fuel -= granted - left / OPERATIONS_PER_STEP;
        answer
    }

    /// A term on which an opaque one depends, with the few values that `formula` allows it.
    fn pivot(&mut self, formula: Term, opaque: &[Node]) -> Option<(Term, Vec<u128>)> {
        let t = self.terms;
        let is_shift = |node: &Node| matches!(node.kind, Kind::Shl | Kind::LShr | Kind::AShr);
        let operands = opaque.iter().flat_map(|node| &node.args[usize::from(is_shift(node))..]);
        let mut candidates = t.cone(&operands.copied().collect::<Vec<_>>(), |_| false);
        candidates.retain(|&term| matches!(t.kind(term), Kind::Variable(_)));
        candidates.extend(opaque.iter().filter(|node| is_shift(node)).map(|node| node.args[1]));
        for pivot in candidates {
            let width = t.width(pivot);
            let is_amount = t.less(false, pivot, t.like(pivot, width.into()));
            let is_power = t.is(t.make(Kind::CountOnes, width, &[pivot]), 1);
            let mut is_implied =
                |test| self.diagram(t.and(formula, t.not(test)), PROBE_FUEL) == Answer::Impossible;
            if is_implied(is_amount) {
                return Some((pivot, (0..width.into()).collect()));
            }
            if is_implied(is_power) {
                return Some((pivot, (0..width).map(|bit| 1 << bit).collect()));
            }
        }
        None
    }

    fn split(
        &mut self,
        formula: Term,
        pivot: Term,
        values: &[u128],
    ) -> Result<Answer, SolverError> {
        let t = self.terms;
        for &value in values {
            let known = [(pivot, t.like(pivot, value))].into_iter().collect();
            let answer = self.decide(t.and(t.substitute(formula, &known), t.is(pivot, value)))?;
            if answer != Answer::Impossible {
                return Ok(answer);
            }
        }
        Ok(Answer::Impossible)
    }
}
