//! What debug information says of a function: the lines of its instructions, and its variables.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use index_vec::IndexVec;

use super::ffi::*;
use super::listing::tokens;
use super::{Binding, Format, Module};
use crate::ir::{Function, Value};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    /// As the compiler was given it, and the folder in which that ran.
    pub file: String,
    pub folder: PathBuf,
    /// From 1.
    pub number: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.file.replace(char::is_control, "?"), self.number)
    }
}

impl Binding<'_> {
    /// `function` is the one that was lifted with this binding.
    pub fn source_lines(&self, function: &Function) -> IndexVec<Value, Option<SourceLine>> {
        type Getter = unsafe fn(LLVMValueRef, *mut u32) -> *const std::ffi::c_char;
        let line = |(value, &raw): (Value, &LLVMValueRef)| {
            function[value].block?;
            // SAFETY: `raw` is a live instruction, and a getter's text has the length that it gives.
            unsafe {
                let text = |getter: Getter| {
                    let bytes = counted_bytes(|length| {
                        let mut short = 0;
                        let start = getter(raw, &mut short);
                        *length = short as usize;
                        start
                    });
                    String::from_utf8_lossy(&bytes).into_owned()
                };
                let number = Some(LLVMGetDebugLocLine(raw)).filter(|&number| number > 0)?;
                let folder = text(LLVMGetDebugLocDirectory).into();
                Some(SourceLine { file: text(LLVMGetDebugLocFilename), folder, number })
            }
        };
        self.values.iter_enumerated().map(line).collect()
    }
}

impl Module {
    /// For each definition, the variable of the source that each value is, by the value's name with
    /// its `%`. The C API of LLVM 21 cannot read debug records, so this goes by how they are printed.
    pub fn source_variables(&self) -> Vec<HashMap<String, String>> {
        let text = String::from_utf8_lossy(&self.write(Format::Text)).into_owned();
        let (mut records, mut names) = (Vec::<Vec<(&str, &str)>>::new(), HashMap::new());
        for line in text.lines() {
            match tokens(line)[..] {
                ["define", ..] => records.push(Vec::new()),
                // With `DW_OP_stack_value` the variable is only computed from the value.
                ["#dbg_value", ref rest @ ..] if !rest.contains(&"DW_OP_stack_value") => {
                    let operands = rest.split(|&token| token == "!DIExpression").next();
                    if let Some((&[.., value, ",", variable, ","], own)) =
                        operands.zip(records.last_mut())
                    {
                        own.push((value, variable));
                    }
                }
                [node, "=", "!DILocalVariable", "(", "name", ":", name, ..] => {
                    names.insert(node, name.trim_matches('"'));
                }
                _ => {}
            }
        }
        let named = |&(value, node): &(&str, &str)| {
            Some((value.replace('"', ""), names.get(node)?.to_string()))
        };
        // The first variable is the one that the value was computed for.
        records.iter().map(|own| own.iter().rev().filter_map(named).collect()).collect()
    }
}
