//! Writes expressions as small functions, for LLVM to parse.

use itertools::Itertools;

use super::{Expr, Head, Variable};
use crate::ir::{Flags, Op};
use crate::rules::spelling;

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
    pub attributes: &'a str,
}

struct Body<'a> {
    sample: &'a Sample<'a>,
    text: String,
    /// The right side of each instruction so far. Its index is its name.
    instructions: Vec<String>,
}

impl Sample<'_> {
    fn ty(&self, width: u32) -> String {
        if self.lanes == 0 { format!("i{width}") } else { format!("<{} x i{width}>", self.lanes) }
    }

    fn type_of(&self, expr: &Expr) -> String {
        if expr.is_pointer { "ptr".into() } else { self.ty(expr.width) }
    }

    fn suffix(&self, width: u32) -> String {
        if self.lanes == 0 { format!("i{width}") } else { format!("v{}i{width}", self.lanes) }
    }

    fn intrinsic(&self, op: Op, widths: &[u32]) -> String {
        format!("@llvm.{}.{}", op.name(), widths.iter().map(|&width| self.suffix(width)).join("."))
    }

    /// The definition of a function that computes `result`.
    pub fn function(&self, name: &str, result: &Expr) -> String {
        let param = |var: &Variable| {
            let defined = if var.is_defined || var.is_constant { " noundef" } else { "" };
            let ty = if var.is_pointer { "ptr".into() } else { self.ty(var.width) };
            format!("{ty}{defined} %{}", var.name)
        };
        let vars = self.vars.iter().filter(|var| self.has_constants || !var.is_constant);
        let mut params: Vec<String> = vars.map(param).collect();
        let mut body = Body { sample: self, text: String::new(), instructions: Vec::new() };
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
                let suffix = if kept.is_pointer { "ptr".into() } else { self.suffix(kept.width) };
                format!("  call void @use.{suffix}({value})\n")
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

    fn typed(&mut self, expr: &Expr) -> String {
        format!("{} {}", self.sample.type_of(expr), self.value(expr))
    }

    fn value(&mut self, expr: &Expr) -> String {
        let sample = self.sample;
        if let Some(test) = expr.given() {
            return self.value(test);
        }
        if !expr.is_op() {
            let number = expr.eval(&[]).map(|bits| spelling::number_word(bits, expr.width));
            return match (expr.head, number) {
                (Head::Var(index), _) => format!("%{}", sample.vars[index].name),
                (_, None) => "poison".into(),
                _ if expr.is_pointer => "null".into(),
                (_, Some(number)) if sample.lanes == 0 => number,
                (_, Some(number)) => format!("splat (i{} {number})", expr.width),
            };
        }
        let values = expr.args.iter().map(|arg| self.value(arg)).collect_vec();
        let types = expr.args.iter().map(|arg| sample.type_of(arg));
        let typed = types.zip(&values).map(|(ty, value)| format!("{ty} {value}")).join(", ");
        let (ty, from) = (sample.type_of(expr), expr.args[0].width);
        let text = match expr.head {
            Head::Field(kind, field) => {
                let pair = format!("{{ {}, {} }}", sample.ty(from), sample.ty(1));
                let callee = sample.intrinsic(Op::WithOverflow(kind), &[from]);
                let call = self.instruction(format!("call {pair} {callee}({typed})"));
                format!("extractvalue {pair} {call}, {field}")
            }
            Head::Op(op @ (Op::Abs | Op::Ctlz | Op::Cttz), flags) => {
                let is_poison = flags == Flags::EDGE_POISON;
                format!("call {ty} {}({typed}, i1 {is_poison})", sample.intrinsic(op, &[from]))
            }
            Head::Load { .. } => format!("load {ty}, {typed}, align 1"),
            Head::Op(Op::PtrMask, _) => format!("call ptr @llvm.ptrmask.p0.i{from}({typed})"),
            Head::Op(op, _) if op.is_intrinsic() => {
                let widths = if expr.is_cast() { &[expr.width, from][..] } else { &[from] };
                format!("call {ty} {}({typed})", sample.intrinsic(op, widths))
            }
            Head::Op(op, flags) => {
                let start =
                    [op.name()].into_iter().chain(spelling::flag_words(op, flags)).join(" ");
                let values = values.join(", ");
                match op {
                    Op::Select | Op::Freeze => format!("{start} {typed}"),
                    Op::Gep(_) => format!("{start} i8, {typed}"),
                    _ if expr.is_cast() || op == Op::PtrToInt => format!("{start} {typed} to {ty}"),
                    Op::ICmp(_) => {
                        let ty = sample.type_of(&expr.args[0]);
                        format!("{start} {} {ty} {values}", spelling::op_word(op))
                    }
                    _ => format!("{start} {ty} {values}"),
                }
            }
            _ => unreachable!("only ops and fields have operands"),
        };
        self.instruction(text)
    }
}
