//! The targets whose assembly can be counted, and how each spells its selects and branches.

use std::sync::OnceLock;

use regex_lite::Regex;

use crate::cost::{Machine, Model};

/// Those whose mnemonics the built-in cost files give.
const IN_COST_FILES: &str = "aarch64.*|arm64.*|amdgcn|riscv(32|64).*|x86_64h?|amd64|i[3-6]86";

/// Architectures, conditional selects and conditional branches. The last two match the start of an
/// instruction, in which one space follows each word.
const OTHERS: [[&str; 3]; 15] = [
    [
        "(arm|thumb).*",
        r"(mov[wt]?|mvn|vmov)(eq|ne|hs|lo|mi|pl|v[sc]|hi|ls|[gl][et])\b|vsel|cs(el|inc|inv|neg|et)|c(inc|inv|neg)",
        r"(b|bx|pop)(eq|ne|hs|lo|mi|pl|v[sc]|hi|ls|[gl][et])\b|cbn?z |(le|letp|wls|wlstp)\b",
    ],
    ["avr", NONE, r"br(eq|ne|sh|lo|mi|pl|ge|lt|[chtvib][cs]) |sb[ri][cs] |cpse "],
    ["bpf(el|eb)?", NONE, "if |may_goto "],
    ["lanai", r"sel\.", r"b(eq|ne|u?[gl][et]|v[sc]|pl|mi)\b"],
    ["loongarch(32|64)", "maskeqz |fsel ", r"b(c?(eq|ne)z?|(lt|ge)u?|[lg][et]z) "],
    ["m68k", NONE, "d?b(eq|ne|c[cs]|hi|ls|mi|pl|v[cs]|[gl][et]) "],
    ["mips.*", r"mov[nzft]\b|sel(eq|ne)z|sel\.", r"b(eq|ne|lt|le|gt|ge|c1|teqz|tnez|bit|n?z\.)"],
    ["msp430", NONE, "j(eq|ne|hs|lo|ge|l|n) "],
    ["nvptx(64)?", r"selp\.", r"@\S+ bra"],
    ["(powerpc|ppc).*", "isel|fsel ", r"b(eq|ne|lt|le|gt|ge|un|nu|dn?z|c)(lr|ctr)?[+-]? "],
    [
        "s390x|systemz",
        "loc|sel",
        r"jg?n?(e|h|l|o|he|le|lh) |bn?(e|h|l|o|he|le|lh)r |cl?g?[ri][jb]|brct|brx",
    ],
    [
        "sparc.*",
        r"f?mov[sdq]?r?(n?e|[gl]e?u?|cc|cs|pos|neg|v[cs]|u[gl]?e?|lg|o|n?z|[gl]e?z) ",
        r"f?br?(n?e|[gl]e?u?|cc|cs|pos|neg|v[cs]|u[gl]?e?|lg|o|n?z|[gl]e?z)[ ,]",
    ],
    ["ve", r"cmov\.", r"br?(eq|ne|[gl][et]|num|nan)"],
    ["wasm(32|64)", r"\w+\.select ", "br_if "],
    ["xtensa", r"mov((eq|ne|lt|ge)z|[tf])\b", r"b(eq|ne|lt|ge|any|none|n?all|b[cs]|[tf] )"],
];
const NONE: &str = "$";

/// Tells the conditional instructions of one target.
pub(super) struct Dialect<'a> {
    selects: Mnemonics<'a>,
    branches: Mnemonics<'a>,
}

enum Mnemonics<'a> {
    Listed(&'a [String]),
    Pattern(&'static Regex),
}

fn anchored(pattern: &str, end: &str) -> Regex {
    Regex::new(&format!("^({pattern}){end}")).expect("the patterns are constants")
}

/// The patterns of a target whose assembly can be counted, unless the cost files have its mnemonics.
fn patterns(triple: &str) -> Option<Option<&'static [Regex; 2]>> {
    static NAMES: OnceLock<Vec<Regex>> = OnceLock::new();
    static PATTERNS: [OnceLock<[Regex; 2]>; OTHERS.len()] = [const { OnceLock::new() }; _];
    let all = [IN_COST_FILES].into_iter().chain(OTHERS.map(|row| row[0]));
    let names = NAMES.get_or_init(|| all.map(|names| anchored(names, "(-|$)")).collect());
    // z/OS has a syntax of its own.
    let found = names.iter().position(|it| it.is_match(triple) && !triple.contains("-zos"))?;
    let compile = |row: usize| [1, 2].map(|column| anchored(OTHERS[row][column], ""));
    Some(found.checked_sub(1).map(|row| PATTERNS[row].get_or_init(|| compile(row))))
}

pub fn can_count(triple: &str) -> bool {
    patterns(triple).is_some()
}

impl<'a> Dialect<'a> {
    /// Mnemonics that a cost file sets go before those that are known here.
    pub fn new(triple: &str, machine: &'a Machine) -> Self {
        let choose = |column: usize, list: fn(&Machine) -> &Vec<String>| {
            let is_inherited = || list(machine) == list(&Model::for_triple("").machine);
            match patterns(triple).flatten().filter(|_| is_inherited()) {
                Some(patterns) => Mnemonics::Pattern(&patterns[column]),
                None => Mnemonics::Listed(list(machine)),
            }
        };
        Self { selects: choose(0, |it| &it.selects), branches: choose(1, |it| &it.branches) }
    }

    pub fn is_select(&self, words: &[&str]) -> bool {
        self.selects.hold(words)
    }

    pub fn is_branch(&self, words: &[&str]) -> bool {
        self.branches.hold(words)
    }
}

impl Mnemonics<'_> {
    fn hold(&self, words: &[&str]) -> bool {
        let matches = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) => words[0].starts_with(prefix),
            None => words[0] == pattern,
        };
        match self {
            Self::Listed(list) => list.iter().any(matches),
            Self::Pattern(pattern) => pattern.is_match(&(words.join(" ") + " ")),
        }
    }
}
