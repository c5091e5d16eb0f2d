//! The globals and callees of `world.ll`.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::syntax::{Function, Global};

pub const WORLD: &str = include_str!("../world.ll");

pub static GLOBALS: LazyLock<Vec<Global>> = LazyLock::new(|| {
    WORLD.lines().filter(|line| line.starts_with('@')).map(Global::parse).collect()
});

pub static CALLEES: LazyLock<FxHashMap<String, Function>> = LazyLock::new(|| {
    let callee = |rest: &str| {
        let body = rest.split_once("\n}").expect("a closing brace").0;
        (symbol(body)[1..].into(), Function::parse(&format!("define {body}")))
    };
    WORLD.split("\ndefine ").skip(1).map(callee).collect()
});

/// The first global name in the text, with its `@`.
fn symbol(text: &str) -> &str {
    let rest = &text[text.find('@').expect("a name")..];
    &rest[..rest.find([' ', '(']).expect("the end of a name")]
}

/// The globals and declarations that some functions need in their module.
pub fn declarations(functions: &str) -> String {
    let declaration = |line: &str| match line.strip_prefix("define ") {
        Some(header) => Some(format!("declare {}\n", header.trim_end_matches(" {"))),
        None => (line.starts_with('@') || line.starts_with("declare")).then(|| format!("{line}\n")),
    };
    WORLD.lines().filter_map(declaration).filter(|line| functions.contains(symbol(line))).collect()
}
