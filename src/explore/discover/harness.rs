//! Asks the optimizer, the back end and LLVM's own passes about a rewrite, in a function of its own.

use super::rewrite::Rewrite;
use crate::cost::Price;
use crate::driver;
use crate::egraph::RuleIndex;
use crate::explore::standing::{self, Standing};
use crate::explore::transform::{Sample, Sink};
use crate::explore::{CompileUnit, Driver, Error};
use crate::ir::Function;

const FILE: &str = "<expression>";
const SIDES: [&str; 2] = ["left", "right"];

/// A function for each side, for the target of a module where the rewrite was made.
pub struct Harness<'a> {
    driver: &'a Driver,
    unit: &'a CompileUnit,
    text: Vec<u8>,
    sides: Vec<Function>,
}

/// A string of LLVM's assembly.
fn quoted(text: &str) -> String {
    format!("\"{}\"", crate::text::escaped(text.as_bytes()).replace('"', "\\22"))
}

impl<'a> Harness<'a> {
    pub fn new(
        driver: &'a Driver,
        unit: &'a CompileUnit,
        input: &Function,
        Rewrite { transform, kept }: &Rewrite,
    ) -> Result<Self, Error> {
        let cpu = input.traits.cpu.as_deref();
        let attributes =
            &cpu.map_or(String::new(), |cpu| format!(" \"target-cpu\"={}", quoted(cpu)));
        let sink = if transform.left.width == 1 { Sink::Select } else { Sink::Stores };
        let (vars, assumed) = (&transform.vars, &transform.conditions);
        let sample = Sample { vars, assumed, kept, sink, attributes, ..Sample::default() };
        let (left, right) = (
            sample.function(SIDES[0], &transform.left),
            sample.function(SIDES[1], &transform.right),
        );
        let text = format!("target triple = {}\n{left}{right}", quoted(&unit.triple)).into_bytes();
        let sides = driver.source(FILE, &text).read()?.lift().into_iter().map(|it| it.0).collect();
        Ok(Self { driver, unit, text, sides })
    }

    /// The price of what these rules make of the left side, or of the right.
    pub fn price(&self, side: usize, rules: &RuleIndex) -> Price {
        driver::optimize(&self.sides[side], self.driver.settings(self.unit, rules)).1.after.price
    }

    /// The machine code of both sides.
    pub fn compile(&self) -> Result<Vec<Standing>, Error> {
        standing::of(self.driver, &self.unit.model, FILE, &self.text, &SIDES)
    }

    /// That of the left side after LLVM's `-O3`.
    pub fn after_peer(&self) -> Result<Standing, Error> {
        standing::after_peer(self.driver, &self.unit.model, FILE, &self.text, SIDES[0])
    }
}
