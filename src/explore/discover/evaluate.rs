//! Asks the cost model, the optimizer, the back end and LLVM's own passes about small expressions.

use super::occurrences::{Occurrence, remaining};
use crate::cost::Price;
use crate::driver;
use crate::egraph::RuleIndex;
use crate::explore::standing::{self, Standing};
use crate::explore::transform::Expr;
use crate::explore::{CompileUnit, Driver, Error};
use crate::ir::{Editor, Function};
use crate::llvm::Module;

const FILE: &str = "<expression>";

/// A pattern in a small function of its own, for the target of a module where it occurs.
pub struct Harness<'a> {
    driver: &'a Driver,
    pub unit: &'a CompileUnit,
    /// The function in which it occurs.
    pub input: &'a Function,
    pub occurrence: Occurrence,
}

fn name(index: usize) -> String {
    format!("form{index}")
}

/// A string of LLVM's assembly.
fn quoted(text: &str) -> String {
    format!("\"{}\"", crate::text::escaped(text.as_bytes()).replace('"', "\\22"))
}

impl<'a> Harness<'a> {
    pub fn new(driver: &'a Driver, units: &'a [CompileUnit], occurrence: Occurrence) -> Self {
        let unit = &units[occurrence.unit];
        Self { driver, unit, input: &unit.functions[occurrence.function], occurrence }
    }

    /// A function for the pattern, then one for each of the others in its place.
    fn text(&self, others: &[Expr]) -> String {
        let (cpu, pattern) = (self.input.traits.cpu.as_deref(), &self.occurrence.pattern);
        let attributes =
            cpu.map_or(String::new(), |cpu| format!(" \"target-cpu\"={}", quoted(cpu)));
        let sample = pattern.sample(&attributes);
        let forms = [&pattern.transform.left].into_iter().chain(others);
        forms.enumerate().map(|(index, form)| sample.function(&name(index), form)).collect()
    }

    fn with_triple(&self, others: &[Expr]) -> Vec<u8> {
        format!("target triple = {}\n{}", quoted(&self.unit.triple), self.text(others)).into_bytes()
    }

    /// The pattern's function, then those of the others.
    fn lift(&self, others: &[Expr]) -> Result<Vec<Function>, Error> {
        let module = Module::read(self.driver.llvm, FILE, self.text(others).as_bytes(), None)?;
        Ok(module.lift().into_iter().map(|lifted| lifted.0).collect())
    }

    pub fn alone(&self) -> Result<Function, Error> {
        Ok(self.lift(&[])?.swap_remove(0))
    }

    fn price(&self, function: Function) -> Price {
        let editor = Editor::new(function);
        crate::target::pricer(&self.unit.model, &editor).total(&editor).price
    }

    /// What the optimizer makes of a function under these rules.
    pub fn optimized(&self, function: &Function, rules: &RuleIndex) -> (Function, Price) {
        let (body, report) = driver::optimize(function, self.driver.settings(self.unit, rules));
        (body.unwrap_or_else(|| function.clone()), report.after.price)
    }

    /// Whether the pattern is still in its function after these rules.
    pub fn survives(&self, rules: &RuleIndex) -> bool {
        let left = remaining(self.input, self.driver.settings(self.unit, rules));
        left.iter().any(|it| it.pattern == self.occurrence.pattern)
    }

    /// The rank and the size of the pattern's function with this body. Less is better.
    pub fn rank_in_place(&self, body: &Function) -> Result<(Option<Vec<i64>>, usize), Error> {
        let bodies = self.unit.only(self.occurrence.function, Some(body));
        let counts = self.driver.compile_some(self.unit, &bodies)?.counts(&body.name);
        Ok((
            counts.map(|counts| counts.rank(&self.unit.model.goal(&body.traits))),
            body.insts().count(),
        ))
    }

    /// The pattern's machine code, then that of the others.
    pub fn compile(&self, others: &[Expr]) -> Result<Vec<Standing>, Error> {
        let names: Vec<String> = (0..=others.len()).map(name).collect();
        standing::of(self.driver, &self.unit.model, FILE, &self.with_triple(others), &names)
    }

    /// The pattern's machine code after LLVM's `-O3`.
    pub fn after_peer(&self) -> Result<Standing, Error> {
        standing::after_peer(self.driver, &self.unit.model, FILE, &self.with_triple(&[]), &name(0))
    }
}

/// What may stand for a pattern.
#[derive(Clone)]
pub struct Form {
    pub expr: Expr,
    pub price: Price,
    pub gain: Price,
}

/// The forms that the cost model prefers to the pattern, the cheapest first.
pub fn cheaper(harness: &Harness, exprs: Vec<Expr>) -> Result<Vec<Form>, Error> {
    if exprs.is_empty() {
        return Ok(Vec::new());
    }
    let mut prices = harness.lift(&exprs)?.into_iter().map(|function| harness.price(function));
    let own = prices.next().unwrap_or(0);
    let forms = prices.zip(exprs).map(|(price, expr)| Form { expr, price, gain: own - price });
    let mut forms: Vec<Form> = forms.filter(|form| form.gain > 0).collect();
    forms.sort_by_key(|form| form.price);
    Ok(forms)
}
