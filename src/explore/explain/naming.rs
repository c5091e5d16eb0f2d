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
    /// As LLVM prints it, but with the input's numbers and without those of metadata.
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

/// Metadata is numbered anew too. What is attached keeps its kind, and debug information goes.
fn without_metadata(text: &str) -> String {
    let plain = |mut line: &str| {
        let mut kinds = String::new();
        while let Some((rest, (kind, number))) =
            line.rsplit_once(", !").and_then(|(rest, last)| Some((rest, last.split_once(" !")?)))
            && number.bytes().all(|it| it.is_ascii_digit())
        {
            line = rest;
            if kind != "dbg" {
                kinds.insert_str(0, &format!(", !{kind}"));
            }
        }
        format!("{line}{kinds}\n")
    };
    text.lines().filter(|line| !line.trim_start().starts_with("#dbg_")).map(plain).collect()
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
    binding.name_the_unnamed(|number| format!("{NUMBER_START}{number}{NUMBER_END}"));
    let (mut names, lines) = (binding.names(), binding.source_lines(&function));
    let later = body.map(|body| binding.write_back_named(&function, body)).unwrap_or_default();
    overlay(&mut names.values.raw, later.values.raw);
    overlay(&mut names.blocks.raw, later.blocks.raw);
    let (_, binding) = module.lift().swap_remove(index);
    // One instruction of eggopt's may be several of LLVM's.
    binding.name_the_unnamed(|number| format!("part.{number}"));
    Ok(Printed { text: without_metadata(&unmarked(&binding.text())), names, lines })
}
