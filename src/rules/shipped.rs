//! The rules of `rewrites/`. The build script lists them, and each is compiled when it is first used,
//! since compiling all would take longer than optimizing a small file.

use std::sync::OnceLock;

use super::compile::compile;
use super::spelling::root_op;
use super::{Rule, Widths, reader};
use crate::ir::Op;

pub struct Shipped {
    pub name: &'static str,
    pub family: &'static str,
    line: usize,
    /// The first word of each side that is searched for.
    roots: &'static [&'static str],
    text: &'static str,
    /// Its line in `rewrites/widths.txt`, unless it is proved at every width.
    widths: Option<&'static str>,
}

pub const SHIPPED: &[Shipped] = &include!(concat!(env!("OUT_DIR"), "/rewrites.rs"));

pub fn roots(index: usize) -> impl Iterator<Item = Op> {
    SHIPPED[index].roots.iter().map(|word| root_op(word).expect("a searched side is an op"))
}

pub fn rule(index: usize) -> &'static Rule {
    static COMPILED: [OnceLock<Box<Rule>>; SHIPPED.len()] = [const { OnceLock::new() }; _];
    COMPILED[index].get_or_init(|| {
        let Shipped { name, family, line, text, widths, .. } = SHIPPED[index];
        let file = format!("rewrites/{family}.rules");
        let compiled = reader::read(text)
            .and_then(|forms| compile(forms[0].call().unwrap_or_default().1, forms[0].place));
        let rule = compiled.unwrap_or_else(|it| panic!("{file}:{line}: `{name}`: {}", it.cause));
        let widths = widths.map_or(Ok(Widths::ALL), str::parse).expect("the table has widths");
        Box::new(Rule { family: family.into(), file, line, shipped: true, widths, ..rule })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::RuleSet;

    #[test]
    fn each_line_of_the_table_gives_a_rule_the_common_widths() {
        let lines = include_str!("../../rewrites/widths.txt").lines();
        for name in lines.filter_map(|line| line.split(' ').next()).filter(|&word| word != ";") {
            let index = SHIPPED.iter().position(|it| it.name == name).expect(name);
            assert!([1, 8, 16, 32, 64].iter().all(|&it| rule(index).widths.contains(it)), "{name}");
        }
    }

    #[test]
    fn the_list_is_what_reading_the_files_gives() {
        let mut read = RuleSet::default();
        read.add_path(concat!(env!("CARGO_MANIFEST_DIR"), "/rewrites").as_ref()).unwrap();
        assert_eq!(read.len(), SHIPPED.len());
        for (index, wanted) in read.rules().enumerate() {
            let (file, widths) = (wanted.file.clone(), Widths::NONE);
            assert_eq!(Rule { file, shipped: false, widths, ..rule(index).clone() }, *wanted);
            assert!(roots(index).eq(read.roots(index)), "{}", wanted.name);
        }
    }
}
