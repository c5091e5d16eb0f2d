//! Reads the counts in the comments of AMDGPU's assembly, some of which are expressions.
//!
//! A function that calls one outside the module has `NumVgprs: f.num_vgpr`, and elsewhere
//! `.set f.num_vgpr, max(41, amdgpu.max_num_vgpr)`.

use std::cell::{LazyCell, RefCell};

use rustc_hash::FxHashMap;

use crate::cost::Metric;
use crate::target::interface::Resources;

/// Symbols that stand for others in a longer chain are unknown.
const MAX_DEPTH: usize = 1000;
/// As LLVM numbers the generations of chips.
const GFX8: u64 = 7;
const GFX9: u64 = 8;
const GFX10: u64 = 9;

const COMMENTS: [(&str, Metric); 4] = [
    ("; NumVgprs: ", Metric::Vgprs),
    ("; Occupancy: ", Metric::Occupancy),
    ("; ScratchSize: ", Metric::Scratch),
    ("; codeLenInByte = ", Metric::Bytes),
];

/// Every function must tell its registers.
pub fn read(assembly: &[u8], comments: &[Vec<String>]) -> Vec<Option<Resources>> {
    let text = LazyCell::new(|| String::from_utf8_lossy(assembly));
    let symbols = LazyCell::new(|| Symbols::of(&text));
    let count = |line: &String| {
        let told = |&(start, metric): &(&str, Metric)| Some((metric, line.strip_prefix(start)?));
        let (metric, expression) = COMMENTS.iter().find_map(told)?;
        let number = expression.parse().ok().or_else(|| symbols.evaluate(expression));
        Some(number.map(|number| (metric, number)))
    };
    let of_function = |lines: &Vec<String>| {
        let counts: Resources = lines.iter().filter_map(count).collect::<Option<_>>()?;
        counts.iter().any(|count| count.0 == Metric::Vgprs).then_some(counts)
    };
    comments.iter().map(of_function).collect()
}

/// Among operands such as `v7`, `-|v7|` and `v[4:7]`.
pub fn highest_vgpr(line: &str) -> Option<u32> {
    let number = |operand: &str| {
        let numbers = operand.strip_prefix('v')?.trim_matches(['[', ']']);
        numbers.rsplit(':').next()?.parse().ok()
    };
    line.split([' ', ',', '-', '|', '(', ')']).filter_map(number).max()
}

struct Symbols<'a> {
    definitions: FxHashMap<&'a str, &'a str>,
    /// A symbol is entered as unknown while it is worked out, which ends any cycle.
    values: RefCell<FxHashMap<String, Option<u64>>>,
    /// The chip always sets registers aside for the address of the stack.
    has_architected_scratch: bool,
}

/// What the arguments of `occupancy` say of the chip.
#[derive(Clone, Copy)]
struct Chip {
    generation: u64,
    vgpr_file: u64,
}

impl<'a> Symbols<'a> {
    fn of(assembly: &'a str) -> Self {
        let definition = |line: &'a str| {
            let mut rest = line.trim_start();
            rest = rest.strip_prefix(".set ").unwrap_or(rest);
            let name = word(&mut rest)?;
            Some((name, rest.strip_prefix(", ").or(rest.strip_prefix(" = "))?))
        };
        Self {
            definitions: assembly.lines().filter_map(definition).collect(),
            values: RefCell::default(),
            has_architected_scratch: assembly.contains(".amdhsa_enable_private_segment"),
        }
    }

    fn evaluate(&self, expression: &str) -> Option<u64> {
        self.whole(expression, 0)
    }

    fn whole(&self, mut text: &str, depth: usize) -> Option<u64> {
        self.sum(&mut text, None, depth).filter(|_| text.trim().is_empty())
    }

    fn sum(&self, text: &mut &str, chip: Option<Chip>, depth: usize) -> Option<u64> {
        let mut sum = self.term(text, chip, depth)?;
        while skip(text, "+") {
            sum = sum.checked_add(self.term(text, chip, depth)?)?;
        }
        Some(sum)
    }

    fn term(&self, text: &mut &str, mut chip: Option<Chip>, depth: usize) -> Option<u64> {
        let depth = Some(depth + 1).filter(|&depth| depth < MAX_DEPTH)?;
        if skip(text, "(") {
            return self.sum(text, chip, depth).filter(|_| skip(text, ")"));
        }
        let name = word(text)?;
        if !skip(text, "(") {
            return name.parse().ok().or_else(|| self.symbol(name, depth));
        }
        let mut arguments = vec![self.sum(text, chip, depth)?];
        while skip(text, ",") {
            if let ("occupancy", &[_, _, vgpr_file, generation]) = (name, &arguments[..]) {
                chip = Some(Chip { generation, vgpr_file });
            }
            arguments.push(self.sum(text, chip, depth)?);
        }
        self.apply(name, &arguments, chip).filter(|_| skip(text, ")"))
    }

    fn symbol(&self, name: &str, depth: usize) -> Option<u64> {
        if let Some(&known) = self.values.borrow().get(name) {
            return known;
        }
        self.values.borrow_mut().insert(name.into(), None);
        let value = self.whole(self.definitions.get(name)?, depth);
        self.values.borrow_mut().insert(name.into(), value);
        value
    }

    fn apply(&self, function: &str, arguments: &[u64], chip: Option<Chip>) -> Option<u64> {
        Some(match (function, arguments) {
            ("max", _) => *arguments.iter().max()?,
            ("or", _) => arguments.iter().fold(0, |all, bits| all | bits),
            ("totalnumvgprs", &[0, vgprs]) => vgprs,
            // From gfx90a on, both kinds of registers come from one file.
            ("totalnumvgprs", &[agprs, vgprs]) => match chip? {
                Chip { generation: GFX9, vgpr_file: 512 } => vgprs.next_multiple_of(4) + agprs,
                _ => vgprs.max(agprs),
            },
            ("extrasgprs", &[vcc, flat_scratch, xnack]) => match chip?.generation {
                ..GFX8 if flat_scratch != 0 => 4,
                GFX8 | GFX9 if flat_scratch != 0 || self.has_architected_scratch => 6,
                GFX8 | GFX9 if xnack != 0 => 4,
                _ => 2 * vcc.min(1),
            },
            ("occupancy", &[most, granule, vgpr_file, generation, initial, sgprs, vgprs]) => {
                let steps: &[u64] = match generation {
                    GFX10.. => &[],
                    GFX8 | GFX9 => &[80, 88, 100],
                    _ => &[48, 56, 64, 72, 80],
                };
                let lost = steps.iter().filter(|&&step| sgprs > step).count() as u64;
                let by_sgprs = if steps.is_empty() { most } else { 10 - lost };
                let by_vgprs = vgpr_file / vgprs.max(1).checked_next_multiple_of(granule)?;
                initial.min(by_sgprs).min(by_vgprs.max(1).min(most))
            }
            _ => return None,
        })
    }
}

fn skip(text: &mut &str, mark: &str) -> bool {
    text.trim_start().strip_prefix(mark).map(|rest| *text = rest).is_some()
}

/// Takes a number or a name, which may be in quotes.
fn word<'a>(text: &mut &'a str) -> Option<&'a str> {
    let start = text.trim_start();
    let length = match start.strip_prefix('"') {
        Some(quoted) => {
            let mut is_escaped = false;
            let is_end = |c| {
                !std::mem::replace(&mut is_escaped, false) && {
                    is_escaped = c == '\\';
                    c == '"'
                }
            };
            quoted.find(is_end)? + 2
        }
        None => start.find([' ', '\t', ',', '(', ')', '+']).unwrap_or(start.len()),
    };
    *text = &start[length..];
    Some(&start[..length]).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::{Symbols, highest_vgpr};

    #[test]
    fn the_highest_register_is_found_in_any_operand() {
        for (line, highest) in [
            ("  v_fma_f32 v1, -|v12|, s40, v3", Some(12)),
            ("  global_load_dwordx4 v[4:7], v[2:3], off offset:16", Some(7)),
            ("  s_waitcnt vmcnt(9)", None),
        ] {
            assert_eq!(highest_vgpr(line), highest, "{line}");
        }
    }

    #[test]
    fn what_cannot_be_worked_out_is_unknown() {
        let symbols = Symbols::of(
            ".set a, max(41, \"b, \\\"c\")\n\"b, \\\"c\" = 40+(2+3)\n.set ring, max(1, ring)",
        );
        assert_eq!(symbols.evaluate("16+max(a, 2)"), Some(61));
        for unknown in ["ring", "missing", "a*2", "min(a, 2)", "max(a", "extrasgprs(1, 1, 0)", ""] {
            assert_eq!(symbols.evaluate(unknown), None, "{unknown}");
        }
    }
}
