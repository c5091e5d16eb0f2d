//! `--print-after`: has LLVM print the versions that the functions of a module went through.

use super::source::InputModule;
use crate::ir::Function;
use crate::llvm::ReadError;
use crate::optimize::Outcome;

/// Function by function, in the module's order.
pub fn text(
    source: InputModule,
    inputs: &[Function],
    outcomes: &[Outcome],
) -> Result<String, ReadError> {
    let versions = |outcome| Outcome::dumped_bodies(outcome).count();
    // LLVM cannot take a body back, so each function's kth version goes into the kth copy.
    let mut copies: Vec<Vec<String>> = Vec::new();
    for k in 0..=outcomes.iter().map(versions).max().unwrap_or(0) {
        let bodies = outcomes.iter().map(|it| it.dumped_bodies().nth(k.checked_sub(1)?));
        let bodies: Vec<Option<&Function>> = bodies.collect();
        let module = source.rewritten(&bodies)?;
        let shown = module.lift().into_iter().zip(bodies);
        let text = |((_, binding), body): ((_, crate::llvm::Binding), Option<_>)| {
            if k == 0 || body.is_some() { binding.text() } else { String::new() }
        };
        copies.push(shown.map(text).collect());
    }
    let mut text = String::new();
    for (index, (input, outcome)) in inputs.iter().zip(outcomes).enumerate() {
        let mut version = 0;
        for dump in &outcome.dumps {
            version += usize::from(dump.body.is_some());
            let round = dump.round.map_or(String::new(), |round| format!(", round {round}"));
            let (pass, name, body) = (dump.pass, &input.name, &copies[version][index]);
            text += &format!("; *** IR Dump After {pass} on {name}{round} ***\n{body}");
        }
    }
    Ok(text)
}
