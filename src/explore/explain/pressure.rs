//! The vector registers in use along a function.

use super::notation::Notation;
use crate::cost::Model;

use crate::ir::Editor;

/// For each instruction that leaves code, the registers and its place. `None` unless the model is a GPU's.
pub fn along(notation: Notation, model: &Model) -> Option<Vec<(u32, String)>> {
    let editor = &Editor::new(notation.function.clone());
    let profile = crate::target::of(model).registers(model, editor)?.profile;
    let point = |(value, block, vgprs)| {
        (vgprs, format!("{} in {}", notation.value(value), notation.block(block)))
    };
    Some(profile.into_iter().map(point).collect())
}
