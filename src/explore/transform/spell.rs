//! Writes a transform in the rule language, and proves what was written.

use std::time::Duration;

use super::{Expr, Head, Input, Transform};
use crate::ir::eval::mask;
use crate::ir::{Flags, Op};
use crate::prove::{self, RuleVerdict, Solver, SolverError};
use crate::rules::{Rule, RuleSet, Widths, spelling};

/// How much a rule says of its types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Typing {
    /// Nothing that its ops do not demand.
    Loose,
    /// What has one width in the transform has one type.
    Tied,
    /// The same, and no variable is narrower than [`LEAST_WIDTH`] unless it is a boolean.
    TiedAndWide,
    /// It holds at the transform's widths alone.
    Pinned,
}

const LEAST_WIDTH: u32 = 4;

struct Speller<'a> {
    transform: &'a Transform,
    typing: Typing,
    /// The places for an `as` that go without one, and the number of the next place.
    omitted: &'a [usize],
    next: usize,
}

impl<'a> Speller<'a> {
    fn new(transform: &'a Transform, typing: Typing, omitted: &'a [usize]) -> Self {
        Self { transform, typing, omitted, next: 0 }
    }
    fn var(&self, index: usize) -> String {
        let var = &self.transform.vars[index];
        format!("{}{}", if var.is_constant { '#' } else { '?' }, var.name)
    }

    fn bound(&self) -> impl Iterator<Item = usize> {
        (0..self.transform.vars.len()).filter(|&index| self.transform.binds(index))
    }

    fn var_of_width(&self, width: u32) -> Option<String> {
        Some(self.var(self.bound().find(|&index| self.transform.vars[index].width == width)?))
    }

    /// `None` if it needs a width that cannot be named.
    fn expr(&mut self, expr: &Expr) -> Option<String> {
        let is_literal =
            |index: usize, number| expr.args[index].head == Head::Number(number) && expr.width > 1;
        let text = match expr.head {
            Head::Var(index) => self.var(index),
            Head::Number(number) if expr.width == 1 => (number != 0).to_string(),
            Head::Number(i128::MIN) | Head::SignedMin => "int-min".into(),
            Head::Number(number @ 4096..) => format!("{number:#x}"),
            Head::Number(number) => number.to_string(),
            Head::SignedMax => "int-max".into(),
            Head::Width(width) if self.typing == Typing::Pinned => width.to_string(),
            Head::Width(width) => format!("(width {})", self.var_of_width(width)?),
            Head::Poison => "poison".into(),
            Head::Load { .. } => self.call("load", &expr.args)?,
            Head::Given => self.call("given", &expr.args)?,
            Head::Op(Op::Xor, _) if expr.args[1].as_number() == Some(mask(expr.width)) => {
                self.call("not", &expr.args[..1])?
            }
            Head::Op(Op::Sub, Flags::NONE) if is_literal(0, 0) => {
                self.call("neg", &expr.args[1..])?
            }
            Head::Op(op, flags) => self.call(&spelling::flagged_word(op, flags), &expr.args)?,
            Head::Field(kind, field) => self.call(spelling::field_word(kind, field), &expr.args)?,
        };
        if self.typing == Typing::Loose || !(expr.is_cast() || matches!(expr.head, Head::Var(_))) {
            return Some(text);
        }
        let ty = match self.typing == Typing::Pinned || expr.width == 1 {
            true => Some(format!("i{}", expr.width)),
            false => self.var_of_width(expr.width),
        };
        self.next += 1;
        Some(match ty.filter(|ty| *ty != text && !self.omitted.contains(&(self.next - 1))) {
            Some(ty) => format!("(as {ty} {text})"),
            None => text,
        })
    }

    fn call(&mut self, word: &str, args: &[Expr]) -> Option<String> {
        let args: Vec<String> = args.iter().map(|arg| self.expr(arg)).collect::<Option<_>>()?;
        Some(format!("({word} {})", args.join(" ")))
    }

    fn rule(&mut self) -> Option<String> {
        let transform = self.transform;
        let (left, right) = (self.expr(&transform.left)?, self.expr(&transform.right)?);
        let mut tests: Vec<String> =
            transform.conditions.iter().map(|test| self.expr(test)).collect::<Option<_>>()?;
        let defined = self.bound().filter(|&index| transform.vars[index].is_defined);
        tests.extend(defined.map(|index| format!("(well-defined {})", self.var(index))));
        if self.typing == Typing::TiedAndWide {
            let narrowest =
                transform.widths().into_iter().find_map(|width| self.var_of_width(width))?;
            tests.push(format!("(uge (as i8 (width {narrowest})) {LEAST_WIDTH})"));
        }
        let tests =
            if tests.is_empty() { String::new() } else { format!("\n  (if {})", tests.join(" ")) };
        Some(format!("{left}\n  => {right}{tests}"))
    }
}

/// A rule without its name: what stands between that and the last `)`.
#[derive(Clone)]
pub struct Spelled {
    pub body: String,
    /// The same without its types, which is alike for one rule at any widths.
    pub untyped: String,
    pub rule: Rule,
}

impl Spelled {
    fn compile(body: String) -> Option<Self> {
        let mut set = RuleSet::default();
        set.add_source("", format!("(rule transform {body})").as_bytes()).ok()?;
        // A candidate is tried at any width, and only what is proved is kept.
        set.allow([Widths::ALL].into_iter());
        Some(Self { untyped: body.clone(), body, rule: set.added().first()?.clone() })
    }

    pub fn text(&self, name: &str) -> String {
        format!("(rule {name}\n  {})\n", self.body)
    }
}

pub enum Proof {
    Proved,
    /// With the counterexample's value for each variable.
    Refuted(Input),
    Unknown,
}

impl Transform {
    /// With no `as` that could be left out. `None` if the rule language cannot say it.
    pub fn spell(&self, typing: Typing) -> Option<Spelled> {
        let mut speller = Speller::new(self, typing, &[]);
        let (mut best, mut omitted) = (Spelled::compile(speller.rule()?)?, Vec::new());
        for place in (0..speller.next).rev() {
            omitted.push(place);
            let shorter = Speller::new(self, typing, &omitted).rule().and_then(Spelled::compile);
            match shorter.filter(|shorter| shorter.rule.types == best.rule.types) {
                Some(shorter) => best = shorter,
                None => drop(omitted.pop()),
            }
        }
        let untyped = Speller::new(self, Typing::Loose, &[]).rule();
        Some(Spelled { untyped: untyped.unwrap_or(best.untyped), ..best })
    }

    /// At its own widths.
    pub fn prove(&self, solver: &Solver, limit: Duration) -> Result<Proof, SolverError> {
        let mut speller = Speller::new(self, Typing::Pinned, &[]);
        let Some(spelled) = speller.rule().and_then(Spelled::compile) else {
            return Ok(Proof::Unknown);
        };
        Ok(match prove::check_rule(solver, &spelled.rule, limit)? {
            RuleVerdict::Proved(_) => Proof::Proved,
            RuleVerdict::Refuted(lines) => {
                let value =
                    |index: usize| value_in(&lines, &speller.var(index), self.vars[index].width);
                Proof::Refuted((0..self.vars.len()).map(value).collect())
            }
            _ => Proof::Unknown,
        })
    }
}

/// Reads a line such as `?x = i8 -3` of a counterexample.
fn value_in(lines: &str, name: &str, width: u32) -> Option<u128> {
    let line =
        lines.lines().map(str::split_whitespace).find(|words| words.clone().next() == Some(name));
    match line.and_then(|mut words| words.nth(3)) {
        None | Some("false") => Some(0),
        Some("true") => Some(1),
        Some(number) => number.parse::<i128>().ok().map(|number| number as u128 & mask(width)),
    }
}
