//! Reads the part of LLVM's assembly that the generators write. Anything else is a panic.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::claims::Claims;
use super::memory::Pointer;
use super::possible::Possible;
use super::types::{Lanes, Type, mask};

const ORDERINGS: [&str; 6] = ["unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst"];

#[derive(Clone, Debug)]
pub enum Value {
    Local(usize),
    Scalar(u128),
    Poison,
    Undef,
    Parts(Vec<Operand>),
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub ty: Type,
    pub value: Value,
}

/// Flags, predicates and attributes.
#[derive(Clone, Debug, Default)]
pub struct Marks {
    pub words: Vec<String>,
    pub range: Option<(u128, u128)>,
    /// Of a pointer. Both are 0 if nothing is said.
    pub align: u64,
    pub dereferenceable: usize,
}

impl Marks {
    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }

    /// Makes poison of the lanes that break a promise, and fails if `noundef` does not hold.
    pub fn apply(&self, mut value: Possible) -> Result<Possible, String> {
        if let Some((low, high)) = self.range {
            let is_inside = |bits: &u128| bits.wrapping_sub(low) < high.wrapping_sub(low);
            value = value.map(|lanes| lanes.iter().map(|lane| lane.filter(is_inside)).collect());
        }
        if self.align > 0 || self.has("nonnull") {
            let fits = |bits: &u128| {
                (*bits as u64).is_multiple_of(self.align.max(1))
                    && (*bits != 0 || !self.has("nonnull"))
            };
            value = value.map(|lanes| smallvec![lanes[0].filter(fits)]);
        }
        match self.has("noundef") && value.defined().is_none() {
            true => Err("a noundef value is poison or undef".into()),
            false => Ok(value),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Inst {
    pub slot: Option<usize>,
    /// The opcode, or for a call the callee without `llvm.` and without its types.
    pub op: String,
    pub marks: Marks,
    /// The type that is not an operand's: what a cast, a load or a call gives, or a GEP steps over.
    pub ty: Type,
    pub args: Vec<Operand>,
    pub labels: Vec<usize>,
    pub indices: Vec<usize>,
    /// Its place among the instructions that take one of several arms, and so can have weights.
    pub site: Option<usize>,
    /// The alignment of an access; of a call, that of each argument.
    pub aligns: Vec<u64>,
    pub claims: Claims,
    /// The number in its name, which tells an alloca from the others in each version of a function.
    pub number: u16,
}

pub struct Global {
    pub name: String,
    pub ty: Type,
    pub lanes: Lanes,
    pub align: u64,
    pub is_constant: bool,
}

impl Global {
    pub fn parse(line: &str) -> Self {
        let mut parser = Parser::default();
        parser.start(line);
        let name = parser.next()[1..].into();
        parser.expect("=");
        let is_constant = parser.marks().has("constant");
        let initial = parser.operand().expect("an initializer");
        let lanes = initial.lanes(&|_| Lanes::new(), &mut |_| None);
        Self { name, ty: initial.ty, lanes, align: parser.marks().align, is_constant }
    }
}

#[derive(Clone, Debug)]
pub struct Function {
    pub result: Type,
    /// The result is `noundef`.
    pub returns_defined: bool,
    pub must_progress: bool,
    /// They take the first slots.
    pub params: Vec<(Type, Marks)>,
    /// By the slot of the label.
    pub blocks: FxHashMap<usize, Vec<Inst>>,
    pub entry: usize,
    pub slots: usize,
    /// The number of arms at each site.
    pub arms: Vec<usize>,
}

impl Function {
    /// `text` runs from `define` to the closing brace.
    pub fn parse(text: &str) -> Self {
        let mut parser = Parser::default();
        let joined =
            without_strings(text).replace("[\n", "[").replace("\n    ", " ").replace("\n  ]", " ]");
        let mut lines = joined.lines().filter_map(|line| line.split(';').next());
        parser.start(lines.next().expect("a header"));
        let returns_defined = parser.marks().has("noundef");
        let result = parser.ty().expect("a result type");
        parser.next();
        parser.expect("(");
        let mut params = Vec::new();
        while !parser.eat(")") {
            params.push((parser.ty().expect("a parameter"), parser.marks()));
            parser.local();
        }
        let must_progress = parser.tokens.contains(&"mustprogress");
        let (mut blocks, mut labels) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for line in lines.map(str::trim).filter(|line| !["", "}"].contains(line)) {
            if let Some(label) = line.strip_suffix(':') {
                labels.push(parser.slot(label));
            } else {
                let (line, attachments) = line.split_at(line.find(", !").unwrap_or(line.len()));
                parser.start(line);
                let mut inst = parser.inst();
                inst.attach(attachments);
                let label = *labels.last().expect("the entry block has a label");
                blocks.entry(label).or_default().push(inst);
            }
        }
        blocks.entry(labels[0]).or_default().splice(..0, parser.expressions);
        Self {
            result,
            returns_defined,
            must_progress,
            params,
            blocks,
            entry: labels[0],
            slots: parser.slots.len(),
            arms: parser.arms,
        }
    }

    /// The scalar constants in the body, in a fixed order.
    pub fn constants(&self) -> Vec<u128> {
        let args = self.blocks.values().flatten().flat_map(|inst| &inst.args);
        let mut all: Vec<u128> =
            args.flat_map(|arg| arg.lanes(&|_| Lanes::new(), &mut |_| None)).flatten().collect();
        all.sort_unstable();
        all
    }
}

impl Inst {
    /// `text` lists metadata whose nodes are written in place.
    fn attach(&mut self, mut text: &str) {
        while let Some((kind, rest)) = text.strip_prefix(", !").and_then(|it| it.split_once(' ')) {
            let is_kind = |at: &usize| rest[at + 3..].starts_with(char::is_lowercase);
            let end = rest.match_indices(", !").map(|it| it.0).find(is_kind);
            let node;
            (node, text) = rest.split_at(end.unwrap_or(rest.len()));
            let numbers: Vec<i128> =
                node.split([' ', ',', '}']).filter_map(|word| word.parse().ok()).collect();
            match (kind, &numbers[..]) {
                ("noundef" | "nonnull", _) => self.marks.words.push(kind.into()),
                ("align", &[align]) => self.marks.align = align as u64,
                ("range", &[low, high]) => {
                    let bits = mask(self.ty.width());
                    self.marks.range = Some((low as u128 & bits, high as u128 & bits));
                }
                _ => self.claims.attach(kind, node),
            }
        }
    }
}

impl Operand {
    /// `undef` gives the lane that stands for an undef of some width.
    pub fn lanes(
        &self,
        locals: &impl Fn(usize) -> Lanes,
        undef: &mut impl FnMut(u32) -> Option<u128>,
    ) -> Lanes {
        match &self.value {
            Value::Local(slot) => locals(*slot),
            Value::Scalar(bits) => smallvec![Some(*bits); self.ty.lane_count()],
            Value::Poison => smallvec![None; self.ty.lane_count()],
            Value::Undef => self.ty.scalars().iter().map(|ty| undef(ty.width())).collect(),
            Value::Parts(parts) => parts.iter().flat_map(|it| it.lanes(locals, undef)).collect(),
        }
    }
}

/// LLVM writes an array of bytes as `c"..."`, which may hold any letter. Each becomes `bytes:` and hex.
fn without_strings(text: &str) -> String {
    let Some((before, rest)) = text.split_once(" c\"") else { return text.into() };
    let (mut string, after) = rest.split_once('"').expect("the end of a string");
    let mut hex = String::new();
    while let Some(&first) = string.as_bytes().first() {
        let (digits, length) = match first {
            b'\\' if string.starts_with(r"\\") => (format!("{first:02x}"), 2),
            b'\\' => (string[1..3].into(), 3),
            _ => (format!("{first:02x}"), 1),
        };
        hex += &digits;
        string = &string[length..];
    }
    format!("{before} bytes:{hex}{}", without_strings(after))
}

/// LLVM writes a float as the double of the same value, or with the same NaN payload.
fn narrowed(bits: u64) -> u64 {
    match f64::from_bits(bits) {
        double if double.is_nan() => (bits >> 32 & 0xff80_0000) | (bits >> 29 & 0x7f_ffff),
        double => (double as f32).to_bits().into(),
    }
}

#[derive(Default)]
struct Parser<'a> {
    line: &'a str,
    /// The next one is the last.
    tokens: Vec<&'a str>,
    slots: FxHashMap<String, usize>,
    /// Constant expressions, as instructions for the start of the function.
    expressions: Vec<Inst>,
    arms: Vec<usize>,
}

impl<'a> Parser<'a> {
    fn start(&mut self, line: &'a str) {
        let is_bracket = |letter| "()[]{}<>".contains(letter);
        let pieces = line.split([' ', ',']).flat_map(|word| word.split_inclusive(is_bracket));
        let halves = pieces.flat_map(|piece| {
            <[&str; 2]>::from(piece.split_at(piece.find(is_bracket).unwrap_or(0)))
        });
        self.tokens = halves.filter(|token| !token.is_empty()).rev().collect();
        self.line = line;
    }

    fn peek(&self) -> &'a str {
        self.tokens.last().copied().unwrap_or("")
    }

    fn next(&mut self) -> &'a str {
        self.tokens.pop().unwrap_or_else(|| self.fail())
    }

    fn fail(&self) -> ! {
        panic!("the model cannot read `{}`, near `{}`", self.line, self.peek())
    }

    fn eat(&mut self, token: &str) -> bool {
        self.tokens.pop_if(|next| *next == token).is_some()
    }

    fn expect(&mut self, token: &str) {
        if !self.eat(token) {
            self.fail()
        }
    }

    fn number<T: std::str::FromStr>(&mut self) -> T {
        self.next().parse().unwrap_or_else(|_| self.fail())
    }

    fn slot(&mut self, name: &str) -> usize {
        let fresh = self.slots.len();
        *self.slots.entry(name.into()).or_insert(fresh)
    }

    fn local(&mut self) -> usize {
        let name = self.next().strip_prefix('%').unwrap_or_else(|| self.fail());
        self.slot(name)
    }

    fn ty(&mut self) -> Option<Type> {
        let token = self.tokens.pop()?;
        Some(match token {
            "void" => Type::Void,
            "float" => Type::Float,
            // eggopt makes these only to carry bits.
            "half" => Type::Int(16),
            "double" => Type::Int(64),
            "ptr" => Type::Ptr,
            "<" | "[" if self.tokens.iter().nth_back(1) == Some(&"x") => {
                let count = self.number();
                self.expect("x");
                let part = self.ty()?.into();
                if self.next() == ">" {
                    Type::Vector(count, part)
                } else {
                    Type::Array(count, part)
                }
            }
            "{" => {
                let fields = std::iter::from_fn(|| self.ty()).collect();
                self.expect("}");
                Type::Struct(fields)
            }
            _ => match token.strip_prefix('i').and_then(|width| width.parse().ok()) {
                Some(width) => Type::Int(width),
                None => {
                    self.tokens.push(token);
                    return None;
                }
            },
        })
    }

    fn marks(&mut self) -> Marks {
        let mut marks = Marks::default();
        loop {
            let word = self.peek();
            if self.eat("range") {
                self.expect("(");
                let bits = mask(self.ty().unwrap_or_else(|| self.fail()).width());
                let mut bound = || self.number::<i128>() as u128 & bits;
                marks.range = Some((bound(), bound()));
                self.expect(")");
            } else if self.eat("align") {
                marks.align = self.number();
            } else if word == "captures" || word.starts_with("dereferenceable") {
                marks.words.push(self.next().into());
                self.expect("(");
                marks.dereferenceable = self.next().parse().unwrap_or(marks.dereferenceable);
                self.expect(")");
            } else if !word.is_empty()
                && word.bytes().all(|letter| letter.is_ascii_lowercase() || letter == b'_')
                && !["void", "half", "float", "double", "ptr", "label"].contains(&word)
            {
                marks.words.push(self.next().into());
            } else {
                return marks;
            }
        }
    }

    fn value(&mut self, ty: Type) -> Operand {
        let token = self.next();
        let value = match token {
            "poison" => Value::Poison,
            "undef" => Value::Undef,
            "true" => Value::Scalar(1),
            "false" | "null" | "zeroinitializer" => Value::Scalar(0),
            "splat" => {
                self.expect("(");
                self.operands().remove(0).value
            }
            "<" | "[" | "{" => Value::Parts(self.operands()),
            _ if token.starts_with("bytes:") => {
                let byte = |at: usize| u128::from_str_radix(&token[at..at + 2], 16).expect("hex");
                let part = |at| Operand { ty: Type::Int(8), value: Value::Scalar(byte(at)) };
                Value::Parts(("bytes:".len()..token.len()).step_by(2).map(part).collect())
            }
            _ if token.starts_with('%') => Value::Local(self.slot(&token[1..])),
            _ if token.starts_with('@') => {
                Value::Scalar(Pointer::to_global(&token[1..]).unwrap_or_else(|| self.fail()).lane())
            }
            _ if token.starts_with(char::is_lowercase) => {
                let mut inst = self.operation(token);
                self.expect(")");
                let slot = self.slot(&format!("expression {}", self.expressions.len()));
                inst.slot = Some(slot);
                self.expressions.push(inst);
                Value::Local(slot)
            }
            _ if token.contains(['x', '.']) => {
                let bits = match token.rsplit_once(['x', 'H']) {
                    Some((_, digits)) => u64::from_str_radix(digits, 16).ok(),
                    None => token.parse().ok().map(f64::to_bits),
                };
                let bits = bits.unwrap_or_else(|| self.fail());
                Value::Scalar(if ty == Type::Float { narrowed(bits) } else { bits }.into())
            }
            _ => {
                let number: i128 = token.parse().unwrap_or_else(|_| self.fail());
                Value::Scalar(number as u128 & mask(ty.width()))
            }
        };
        Operand { ty, value }
    }

    fn operand(&mut self) -> Option<Operand> {
        self.ty().map(|ty| self.value(ty))
    }

    /// Operands up to a closing bracket, and that bracket.
    fn operands(&mut self) -> Vec<Operand> {
        let operands = std::iter::from_fn(|| self.operand()).collect();
        self.next();
        operands
    }

    fn inst(&mut self) -> Inst {
        let digits = self.peek().trim_start_matches(|letter: char| !letter.is_ascii_digit());
        let number = digits.parse().unwrap_or(0);
        let slot = self.peek().starts_with('%').then(|| self.local());
        self.eat("=");
        self.eat("tail");
        let op = self.next();
        let inst = self.operation(op);
        let arms = match (op, inst.args.first()) {
            ("select", Some(condition)) if condition.ty == Type::Int(1) => Some(2),
            ("br" | "switch", Some(_)) => Some(inst.labels.len()),
            _ => None,
        };
        let site = arms.map(|_| self.arms.len());
        self.arms.extend(arms);
        Inst { slot, site, number, ..inst }
    }

    fn operation(&mut self, op: &str) -> Inst {
        let mut inst = Inst { op: op.into(), marks: self.marks(), ..Inst::default() };
        self.eat("(");
        if ["phi", "call", "load", "alloca", "getelementptr"].contains(&op) {
            inst.ty = self.ty().unwrap_or_else(|| self.fail());
        }
        if inst.op == "call" {
            let is_name = |part: &&str| !part.contains(|letter: char| letter.is_ascii_digit());
            let parts = self.next()[1..].trim_start_matches("llvm.").split('.');
            inst.op = parts.filter(is_name).collect::<Vec<_>>().join(".");
            self.expect("(");
            while let Some(ty) = self.ty() {
                // The one argument of `@observe` may be `noundef`.
                inst.marks.words.extend(self.eat("noundef").then(|| "noundef".into()));
                inst.aligns.push(if self.eat("align") { self.number() } else { 1 });
                inst.args.push(self.value(ty));
            }
            return inst;
        }
        while !["", ")", "void"].contains(&self.peek()) {
            if inst.op == "phi" {
                self.expect("[");
                inst.args.push(self.value(inst.ty.clone()));
                inst.labels.push(self.local());
                self.expect("]");
            } else if inst.op == "switch" && (self.eat("[") || self.eat("]")) {
                continue;
            } else if self.eat("align") {
                inst.aligns.push(self.number());
            } else if ORDERINGS.contains(&self.peek()) {
                inst.marks.words.push(self.next().into());
            } else if self.eat("label") {
                inst.labels.push(self.local());
            } else if self.eat("to") {
                inst.ty = self.ty().unwrap_or_else(|| self.fail());
            } else if let Some(operand) = self.operand() {
                inst.args.push(operand);
            } else if inst.op.ends_with("value") {
                inst.indices.push(self.number());
            } else {
                let ty = inst.args.first().unwrap_or_else(|| self.fail()).ty.clone();
                inst.args.push(self.value(ty));
            }
        }
        inst
    }
}
