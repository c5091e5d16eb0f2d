//! A transform, as Alive calls it, is a rule at one choice of widths. It can be tested on random
//! inputs, written as a rule, and written as IR.

mod emit;
mod expr;
mod instance;
mod spell;

pub use crate::synth::Rng;
pub use emit::{Sample, Sink};
pub use expr::{Expr, Head, Input, Sort, casts};
pub use spell::{Proof, Spelled, Typing};

use itertools::Itertools;

use crate::rules::format_of;

/// Floats are drawn from these and their negations. Each format holds them.
const FLOATS: [f64; 14] =
    [0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 7.0, 10.0, 255.0, 65504.0, f64::INFINITY, f64::NAN];
/// A variable is drawn again this often to meet its conditions.
const REDRAWS: usize = 24;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variable {
    /// Without `?`, `#` or `%`.
    pub name: String,
    pub width: u32,
    pub sort: Sort,
    pub is_constant: bool,
    /// It is neither poison nor undef.
    pub is_defined: bool,
}

/// `right` may replace `left` wherever the conditions hold.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transform {
    pub vars: Vec<Variable>,
    pub left: Expr,
    pub right: Expr,
    /// Those that are `given` come first, since they may bind what the others read.
    pub conditions: Vec<Expr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tested {
    /// The left side was poison, or a condition false, on every input.
    Vacuous,
    Holds,
    Fails,
}

impl Transform {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        [&self.left, &self.right].into_iter().chain(&self.conditions)
    }

    /// What is matched in a program: the left side, and the tests that are given.
    pub fn matched(&self) -> impl Iterator<Item = &Expr> {
        [&self.left].into_iter().chain(self.conditions.iter().filter_map(Expr::given))
    }

    /// Each distinct part of what is matched, operands before their users.
    pub fn matched_parts(&self) -> Vec<&Expr> {
        self.matched().flat_map(Expr::parts).unique().collect()
    }

    pub fn binds(&self, var: usize) -> bool {
        self.matched().any(|expr| expr.reads(&|read| read == var))
    }

    /// Without the conditions on variables that nothing binds.
    pub fn pruned(&self) -> Self {
        let mut pruned = self.clone();
        pruned.conditions.retain(|test| !test.reads(&|var| !self.binds(var)));
        pruned
    }

    pub fn with_each(&self, mut change: impl FnMut(&Expr) -> Expr) -> Self {
        let (left, right) = (change(&self.left), change(&self.right));
        let conditions = self.conditions.iter().map(change).collect();
        Self { vars: self.vars.clone(), left, right, conditions }
    }

    pub fn var(&self, index: usize) -> Expr {
        let Variable { width, sort, .. } = self.vars[index];
        Expr { sort, ..Expr::leaf(Head::Var(index), width) }
    }

    /// Adds a variable, under the first usual name that is free.
    pub fn fresh(&mut self, width: u32, is_constant: bool) -> Expr {
        let letters = match (is_constant, width) {
            (true, _) => "cdefg",
            (_, 1) => "pqs",
            _ => "xyzuvw",
        };
        let numbered = (0..).map(|number| format!("{}{number}", &letters[..1]));
        let mut names = letters.chars().map(String::from).chain(numbered);
        let name =
            names.find(|name| self.vars.iter().all(|var| var.name != *name)).unwrap_or_default();
        self.vars.push(Variable { name, width, is_constant, ..Variable::default() });
        self.var(self.vars.len() - 1)
    }

    /// With only the variables that it binds, named in the order in which it does.
    pub fn renamed(&self) -> Self {
        let (mut fresh, mut renaming) = (Self { vars: Vec::new(), ..self.clone() }, Vec::new());
        for part in self.matched_parts() {
            let Head::Var(index) = part.head else { continue };
            renaming.push((part, fresh.fresh(part.width, self.vars[index].is_constant)));
            fresh.vars[renaming.len() - 1].is_defined = self.vars[index].is_defined;
        }
        fresh.with_each(|expr| {
            expr.mapped(&mut |part| Some(renaming.iter().find(|pair| pair.0 == part)?.1.clone()))
        })
    }

    pub fn is_constant(&self, expr: &Expr) -> bool {
        !expr.reads(&|var| !self.vars[var].is_constant)
    }

    /// Its widths but 1, in rising order.
    pub fn widths(&self) -> Vec<u32> {
        let widths = self.exprs().flat_map(Expr::parts).map(|part| part.width);
        widths.filter(|&width| width > 1).sorted().dedup().collect()
    }

    pub fn rescaled(&self, scale: &impl Fn(u32) -> u32) -> Self {
        let mut transform = self.with_each(|expr| expr.rescaled(scale));
        transform.vars.iter_mut().for_each(|var| var.width = scale(var.width));
        transform
    }

    /// With numbers for its constants, and for all that is computed from them alone.
    pub fn bound(&self, constants: &Input) -> Self {
        let fold = |part: &Expr| {
            let is_plain =
                || !part.parts().iter().any(|inner| inner.sort.is_pointer || inner.varies());
            (self.is_constant(part) && is_plain()).then(|| part.with_value(part.eval(constants)))
        };
        self.with_each(|expr| expr.mapped(&mut &fold))
    }

    pub fn numbers(&self) -> Vec<u128> {
        fn visit(expr: &Expr, numbers: &mut Vec<u128>) {
            numbers.extend(expr.as_number());
            expr.args.iter().for_each(|arg| visit(arg, numbers));
        }
        let mut numbers = Vec::new();
        self.exprs().for_each(|expr| visit(expr, &mut numbers));
        numbers
    }

    /// An input without poison, which is likely to meet the conditions.
    pub fn draw(&self, rng: &mut Rng, numbers: &[u128]) -> Input {
        let (mut input, mut hints) = (Input::new(), numbers.to_vec());
        for (index, var) in self.vars.iter().enumerate() {
            let is_due =
                |test: &&Expr| test.reads(&|var| var == index) && !test.reads(&|var| var > index);
            input.push(None);
            for _ in 0..REDRAWS {
                input[index] = Some(match format_of(var.width).filter(|_| var.sort.is_float) {
                    Some(kind) => kind
                        .bits_of(FLOATS[rng.below(FLOATS.len())] * [1.0, -1.0][rng.below(2)])
                        .unwrap_or(0),
                    None => rng.number(var.width, &hints),
                });
                if self.conditions.iter().filter(is_due).all(|test| test.eval(&input) == Some(1)) {
                    break;
                }
            }
            hints.extend(input[index].filter(|_| !var.is_constant));
        }
        input
    }

    /// What the right side must be on this input; `None` if it may be anything.
    pub fn demand(&self, input: &Input) -> Option<u128> {
        let is_excused =
            |test: &Expr| test.given().is_none() && test.reads(&|var| input[var].is_none());
        let is_met = |test: &Expr| test.eval(input) == Some(1) || is_excused(test);
        self.left.eval(input).filter(|_| self.conditions.iter().all(is_met))
    }

    /// The input with one variable poison, for each that may be.
    pub fn poisoned(&self, input: &Input) -> impl Iterator<Item = Input> {
        let open =
            self.vars.iter().enumerate().filter(|(_, var)| !var.is_constant && !var.is_defined);
        open.map(|(index, _)| {
            let mut input = input.clone();
            input[index] = None;
            input
        })
    }

    pub fn fails_on(&self, input: &Input) -> bool {
        self.demand(input).is_some_and(|wanted| self.right.eval(input) != Some(wanted))
    }

    pub fn test(&self, rng: &mut Rng, draws: usize) -> Tested {
        let (numbers, mut outcome) = (self.numbers(), Tested::Vacuous);
        for draw in 0..draws {
            let input = self.draw(rng, &numbers);
            match self.demand(&input) {
                Some(wanted) if self.right.eval(&input) != Some(wanted) => return Tested::Fails,
                Some(_) => outcome = Tested::Holds,
                None => {}
            }
            if draw % 8 == 7 && self.poisoned(&input).any(|input| self.fails_on(&input)) {
                return Tested::Fails;
            }
        }
        outcome
    }
}
