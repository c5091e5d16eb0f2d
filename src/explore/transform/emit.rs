//! Writes expressions as small functions, for LLVM to parse.

use itertools::Itertools;

use super::{Expr, Head, Sort, Variable};
use crate::ir::{Flags, FloatKind, Op};
use crate::rules::{format_of, spelling};

/// What reads the values of a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sink {
    /// The result is returned, and what is kept goes to `@use`, as in LLVM's tests.
    #[default]
    Calls,
    /// What is kept is stored, which disturbs the machine code less.
    Stores,
    /// The same, and the result decides a select, so it need not leave the flags.
    Select,
}

/// The surroundings of an expression.
#[derive(Clone, Copy, Default)]
pub struct Sample<'a> {
    pub vars: &'a [Variable],
    /// Whether the constants among the variables are parameters too.
    pub has_constants: bool,
    pub assumed: &'a [Expr],
    /// Values that are computed and not used.
    pub unused: &'a [Expr],
    /// Values that have other users.
    pub kept: &'a [Expr],
    pub sink: Sink,
    /// Zero for scalars.
    pub lanes: u16,
    /// Whether it takes the number of trips of a loop.
    pub has_loop: bool,
    pub attributes: &'a str,
}

struct Body<'a> {
    sample: &'a Sample<'a>,
    text: String,
    /// The right side of each instruction so far. Its index is its name.
    instructions: Vec<String>,
    /// The recurrences. The index of each is in the name of its phi.
    counters: Vec<Expr>,
}

impl Sample<'_> {
    fn ty(&self, width: u32, sort: Sort) -> String {
        let scalar = match width {
            _ if sort.is_pointer => return "ptr".into(),
            _ if !sort.is_float => format!("i{width}"),
            16 => "half".into(),
            32 => "float".into(),
            _ => "double".into(),
        };
        match self.lanes.max(sort.lanes) {
            0 => scalar,
            lanes => format!("<{lanes} x {scalar}>"),
        }
    }

    fn type_of(&self, expr: &Expr) -> String {
        self.ty(expr.width, expr.sort)
    }

    fn suffix(&self, Expr { width, sort, .. }: &Expr) -> String {
        let letter = if sort.is_float { 'f' } else { 'i' };
        match self.lanes.max(sort.lanes) {
            _ if sort.is_pointer => "ptr".into(),
            0 => format!("{letter}{width}"),
            lanes => format!("v{lanes}{letter}{width}"),
        }
    }

    fn intrinsic(&self, op: Op, overloads: &[&Expr]) -> String {
        format!("@llvm.{}.{}", op.name(), overloads.iter().map(|it| self.suffix(it)).join("."))
    }

    /// Of the function that a kept value is passed to.
    pub fn declaration(&self, kept: &Expr) -> String {
        format!("declare void @use.{}({})\n", self.suffix(kept), self.type_of(kept))
    }

    /// The definition of a function that computes `result`.
    pub fn function(&self, name: &str, result: &Expr) -> String {
        let param = |var: &Variable| {
            let defined = if var.is_defined || var.is_constant { " noundef" } else { "" };
            format!("{}{defined} %{}", self.ty(var.width, var.sort), var.name)
        };
        let vars = self.vars.iter().filter(|var| self.has_constants || !var.is_constant);
        let mut params: Vec<String> = vars.map(param).collect();
        let mut body = Body {
            sample: self,
            text: String::new(),
            instructions: Vec::new(),
            counters: Vec::new(),
        };
        params.extend(self.has_loop.then(|| "i32 noundef %loop.trips".into()));
        let all = self.assumed.iter().chain(self.kept).chain([result]).flat_map(Expr::ops);
        body.run_loop(
            &all.filter(|it| it.plain_op() == Some(Op::RECURRENCE)).unique().collect_vec(),
        );
        for test in self.assumed {
            let test = body.typed(test);
            body.text += &format!("  call void @llvm.assume({test})\n");
        }
        self.unused.iter().for_each(|unused| _ = body.value(unused));
        // What `@use` does to memory must come after all the loads.
        let loads = result.ops().filter(|part| matches!(part.head, Head::Load { .. }));
        loads.for_each(|load| _ = body.value(load));
        for (index, kept) in self.kept.iter().enumerate() {
            let value = body.typed(kept);
            body.text += &if self.sink == Sink::Calls {
                format!("  call void @use.{}({value})\n", self.suffix(kept))
            } else {
                params.push(format!("ptr %out.{index}"));
                format!("  store {value}, ptr %out.{index}\n")
            };
        }
        let (mut value, mut ty) = (body.value(result), self.type_of(result));
        if self.sink == Sink::Select {
            params.push("i32 %if.true, i32 %if.false".into());
            value = body.instruction(format!("select i1 {value}, i32 %if.true, i32 %if.false"));
            ty = "i32".into();
        }
        let (params, attributes) = (params.join(", "), self.attributes);
        format!(
            "define {ty} @{name}({params}){attributes} {{\n{}  ret {ty} {value}\n}}\n",
            body.text
        )
    }
}

impl Body<'_> {
    fn instruction(&mut self, text: String) -> String {
        let known = self.instructions.iter().position(|known| *known == text);
        let name = format!("%t.{}", known.unwrap_or(self.instructions.len()));
        if known.is_none() {
            self.text += &format!("  {name} = {text}\n");
            self.instructions.push(text);
        }
        name
    }

    /// A loop that only steps the recurrences. All else is computed after its last trip, which may be any.
    fn run_loop(&mut self, counters: &[&Expr]) {
        if counters.is_empty() {
            return;
        }
        self.text += "loop.entry:\n";
        let (mut phis, mut steps) = (String::new(), String::new());
        for (index, &counter) in counters.iter().enumerate() {
            let Head::Op(_, flags) = counter.head else { continue };
            let (ty, flags) =
                (self.sample.type_of(counter), spelling::flag_words(Op::Add, flags).join(" "));
            let (start, step) = (self.value(&counter.args[0]), self.value(&counter.args[1]));
            phis += &format!(
                "  %rec.{index} = phi {ty} [{start}, %loop.entry], [%rec.{index}.next, %loop.body]\n"
            );
            steps += &format!("  %rec.{index}.next = add {flags} {ty} %rec.{index}, {step}\n");
            self.counters.push(counter.clone());
        }
        self.text += &format!(
            "  br label %loop.body\nloop.body:\n  %loop.trip = phi i32 [0, %loop.entry], [%loop.next, %loop.body]\n\
             {phis}{steps}  %loop.next = add i32 %loop.trip, 1\n  %loop.done = icmp eq i32 %loop.trip, %loop.trips\n  \
             br i1 %loop.done, label %loop.exit, label %loop.body\nloop.exit:\n"
        );
    }

    fn constant(&self, expr: &Expr) -> String {
        let Some(bits) = expr.eval(&[]) else { return "poison".into() };
        let number = match format_of(expr.width).filter(|_| expr.sort.is_float) {
            _ if expr.sort.is_pointer => return "null".into(),
            Some(FloatKind::Half) => format!("0xH{bits:04X}"),
            Some(kind) => format!("0x{:016X}", kind.convert(bits, FloatKind::Double)),
            None => spelling::number_word(bits, expr.width),
        };
        match self.sample.lanes.max(expr.sort.lanes) {
            0 => number,
            _ => format!(
                "splat ({} {number})",
                Sample::default().ty(expr.width, Sort { lanes: 0, ..expr.sort })
            ),
        }
    }

    fn typed(&mut self, expr: &Expr) -> String {
        format!("{} {}", self.sample.type_of(expr), self.value(expr))
    }

    fn value(&mut self, expr: &Expr) -> String {
        let sample = self.sample;
        if let Some(test) = expr.given() {
            return self.value(test);
        }
        match expr.head {
            Head::Var(index) => return format!("%{}", sample.vars[index].name),
            _ if !expr.is_op() => return self.constant(expr),
            _ if let Some(index) = self.counters.iter().position(|it| it == expr) => {
                return format!("%rec.{index}");
            }
            _ => {}
        }
        let values = expr.args.iter().map(|arg| self.value(arg)).collect_vec();
        let types = expr.args.iter().map(|arg| sample.type_of(arg));
        let typed = types.zip(&values).map(|(ty, value)| format!("{ty} {value}")).join(", ");
        let (ty, from) = (sample.type_of(expr), &expr.args[0]);
        let text = match expr.head {
            Head::Field(kind, field) => {
                let pair = format!("{{ {}, {} }}", sample.type_of(from), sample.ty(1, from.sort));
                let callee = sample.intrinsic(Op::WithOverflow(kind), &[from]);
                let call = self.instruction(format!("call {pair} {callee}({typed})"));
                format!("extractvalue {pair} {call}, {field}")
            }
            Head::Op(op @ (Op::Abs | Op::Ctlz | Op::Cttz), flags) => {
                let is_poison = flags == Flags::EDGE_POISON;
                format!("call {ty} {}({typed}, i1 {is_poison})", sample.intrinsic(op, &[from]))
            }
            Head::Load { .. } => format!("load {ty}, {typed}, align 1"),
            Head::Op(Op::PtrMask, _) => {
                format!("call ptr @llvm.ptrmask.p0.i{}({typed})", from.width)
            }
            Head::Op(op, _) if op == Op::SPLAT => {
                let one = self.instruction(format!("insertelement {ty} poison, {typed}, i64 0"));
                format!(
                    "shufflevector {ty} {one}, {ty} poison, <{} x i32> zeroinitializer",
                    expr.sort.lanes
                )
            }
            Head::Op(op, flags) if op.is_intrinsic() || matches!(op, Op::Pure(_)) => {
                let converts = expr.is_cast() || expr.sort.is_float != from.sort.is_float;
                let overloads = if converts { &[expr, from][..] } else { &[from] };
                let flags = spelling::flag_words(op, flags).join(" ");
                format!("call {flags} {ty} {}({typed})", sample.intrinsic(op, overloads))
            }
            Head::Op(op, flags) => {
                let start =
                    [op.name()].into_iter().chain(spelling::flag_words(op, flags)).join(" ");
                let values = values.join(", ");
                match op {
                    Op::Select | Op::Freeze | Op::FNeg | Op::ExtractElement | Op::InsertElement => {
                        format!("{start} {typed}")
                    }
                    Op::Gep(_) => format!("{start} i8, {typed}"),
                    _ if expr.args.len() == 1 => format!("{start} {typed} to {ty}"),
                    Op::ICmp(_) | Op::FCmp(_) => {
                        let predicate = spelling::op_word(op).trim_start_matches('f');
                        format!("{start} {predicate} {} {values}", sample.type_of(from))
                    }
                    _ => format!("{start} {ty} {values}"),
                }
            }
            _ => unreachable!("only ops and fields have operands"),
        };
        self.instruction(text)
    }
}
