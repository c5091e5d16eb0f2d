//! Asks the cost model, the optimizer, the back end and LLVM's own passes about small expressions.

use super::occurrences::Occurrence;
use super::pattern::Pattern;
use crate::cost::Price;
use crate::driver;
use crate::egraph::RuleIndex;
use crate::explore::standing::{self, Standing};
use crate::explore::transform::Expr;
use crate::explore::{CompileUnit, Driver, Error};
use crate::ir::{Editor, Function};
use crate::llvm::Module;

const FILE: &str = "<expression>";

/// A pattern on the target of a module where it occurs.
pub struct Evaluator<'a> {
    driver: &'a Driver,
    pub unit: &'a CompileUnit,
    cpu: Option<&'a str>,
    pub pattern: &'a Pattern,
}

fn name(index: usize) -> String {
    format!("form{index}")
}

/// A string of LLVM's assembly.
fn quoted(text: &str) -> String {
    format!("\"{}\"", crate::text::escaped(text.as_bytes()).replace('"', "\\22"))
}

impl<'a> Evaluator<'a> {
    pub fn new(driver: &'a Driver, units: &'a [CompileUnit], occurrence: &'a Occurrence) -> Self {
        let unit = &units[occurrence.unit];
        let cpu = unit.functions[occurrence.function].traits.cpu.as_deref();
        Self { driver, unit, cpu, pattern: &occurrence.pattern }
    }

    /// A function for the pattern, then one for each of the others in its place.
    fn text(&self, others: &[Expr]) -> String {
        let attributes =
            self.cpu.map_or(String::new(), |cpu| format!(" \"target-cpu\"={}", quoted(cpu)));
        let sample = self.pattern.sample(&attributes);
        let forms = [&self.pattern.transform.left].into_iter().chain(others);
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
    pub fn optimized_price(&self, function: &Function, rules: &RuleIndex) -> Price {
        driver::optimize(function, self.driver.settings(self.unit, rules)).1.after.price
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
pub fn cheaper(evaluator: &Evaluator, exprs: Vec<Expr>) -> Result<Vec<Form>, Error> {
    if exprs.is_empty() {
        return Ok(Vec::new());
    }
    let mut prices = evaluator.lift(&exprs)?.into_iter().map(|function| evaluator.price(function));
    let own = prices.next().unwrap_or(0);
    let forms = prices.zip(exprs).map(|(price, expr)| Form { expr, price, gain: own - price });
    let mut forms: Vec<Form> = forms.filter(|form| form.gain > 0).collect();
    forms.sort_by_key(|form| form.price);
    Ok(forms)
}
