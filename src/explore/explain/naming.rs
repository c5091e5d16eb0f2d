//! Prints versions of a function so that a value has one name in all of them.

use index_vec::IndexVec;

use crate::explore::{CompileUnit, Driver, Error};
use crate::ir::{Function, Value};
use crate::llvm::{Names, SourceLine};

/// LLVM numbers unnamed values anew after any change, so that every line would differ. They are
/// therefore named, with their numbers between these marks.
const NUMBER_START: &str = "eggopt.number.";
const NUMBER_END: &str = ".eggopt.end";

pub struct Printed {
    /// As LLVM prints it, but with the input's numbers.
    pub text: String,
    /// Of the values and blocks of the input, and of those of the body.
    pub names: Names,
    /// Of the values of the input.
    pub lines: IndexVec<Value, Option<SourceLine>>,
}

/// LLVM adds digits to a name that is taken, and those are set off by a dot.
fn unmarked(text: &str) -> String {
    // LLVM prints no label for an entry block without a name.
    let entry = text
        .split_once(&format!(" {{\n{NUMBER_START}"))
        .and_then(|(head, rest)| Some((head, rest.split_once('\n')?.1)));
    let text = entry
        .map_or(text.into(), |(head, body)| format!("{head} {{\n{body}"))
        .replace(NUMBER_START, "");
    let dot = |piece: &str| if piece.starts_with(|c: char| c.is_ascii_digit()) { "." } else { "" };
    text.split(NUMBER_END).map(|piece| format!("{}{piece}", dot(piece))).collect()
}

fn overlay(names: &mut Vec<String>, later: Vec<String>) {
    names.resize(names.len().max(later.len()), String::new());
    names
        .iter_mut()
        .zip(later)
        .filter(|pair| !pair.1.is_empty())
        .for_each(|(name, new)| *name = new);
    names.iter_mut().for_each(|name| *name = unmarked(name));
}

/// The function with this index, with `body` in the place of its own.
pub fn print(
    driver: &Driver,
    unit: &CompileUnit,
    index: usize,
    body: Option<&Function>,
) -> Result<Printed, Error> {
    let module = driver.source(&unit.name, &unit.bytes).read()?;
    let (function, binding) = module.lift().swap_remove(index);
    binding.name_the_unnamed(&|number| format!("{NUMBER_START}{number}{NUMBER_END}"));
    let (mut names, lines) = (binding.names(), binding.source_lines(&function));
    let later = body.map(|body| binding.write_back_named(&function, body)).unwrap_or_default();
    overlay(&mut names.values.raw, later.values.raw);
    overlay(&mut names.blocks.raw, later.blocks.raw);
    let (_, binding) = module.lift().swap_remove(index);
    // One instruction of eggopt's may be several of LLVM's.
    binding.name_the_unnamed(&|number| format!("part.{number}"));
    Ok(Printed { text: unmarked(&binding.text()), names, lines })
}
