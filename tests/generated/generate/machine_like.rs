//! Short functions on the types that machines have, which even a small instruction selector takes.

use quickcheck::Gen;

use super::builder::Builder;
use crate::generated::model::Type;
use crate::generated::rng::Rng;

/// Ops that are cheap only with a constant in the place of `#`, or that are calls on some machines.
const COSTLY: [(&str, &str, [&str; 2]); 12] = [
    ("double", "call double @llvm.powi(double $, i32 #)", ["2", "5"]),
    ("float", "call afn float @llvm.pow(float $, float #)", ["2.0", "0.25"]),
    ("float", "call float @llvm.ldexp(float $, i32 #)", ["1", "4"]),
    ("float", "fdiv float $, #", ["2.0", "4.0"]),
    ("double", "fmul double $, #", ["3.0", "7.0"]),
    ("float", "frem float $, #", ["1.0", "2.0"]),
    ("i32", "mul i32 $, #", ["4", "16"]),
    ("i64", "mul i64 $, #", ["3", "8"]),
    ("i64", "udiv i64 $, #", ["8", "64"]),
    ("i64", "lshr i64 $, #", ["3", "40"]),
    ("i128", "shl i128 $, #", ["1", "70"]),
    ("i16", "call i16 @llvm.fshl(i16 $, i16 $, i16 #)", ["3", "9"]),
];

/// Arithmetic that computes a choice, a sum with overflow, a rotation or a count. `T` is the type,
/// `S` the position of its sign bit, and the result is `%r`.
const IDIOMS: [&str; 10] = [
    "%c = icmp ult T %x, %y; %m = sext i1 %c to T; %d = xor T %x, %y; %e = and T %d, %m; %r = xor T %e, %y",
    "%c = icmp eq T %x, 0; %m = sext i1 %c to T; %b = zext i1 %c to T; %f = xor T %y, %m; %r = add T %f, %b",
    "%m = ashr T %x, S; %f = add T %x, %m; %r = xor T %f, %m",
    "%m = ashr T %x, S; %n = xor T %m, -1; %a = and T %m, %y; %b = and T %n, %z; %r = or T %a, %b",
    "%s = add T %x, %y; %c = icmp ult T %s, %x; %m = sext i1 %c to T; %r = or T %s, %m",
    "%s = add T %x, %y; %a = xor T %s, %x; %b = xor T %s, %y; %o = and T %a, %b; %c = icmp slt T %o, 0; %r = zext i1 %c to T",
    "%g = icmp sgt T %x, %y; %l = icmp slt T %x, %y; %a = zext i1 %g to T; %b = zext i1 %l to T; %r = sub T %a, %b",
    "%c = icmp ugt T %x, %y; %b = zext i1 %c to T; %d = sub T %x, %y; %r = mul T %d, %b",
    "%a = shl T %x, 1; %b = lshr T %x, S; %r = or T %a, %b",
    "%p = add T %x, -1; %a = and T %x, %p; %c = icmp eq T %a, 0; %r = zext i1 %c to T",
];

pub fn idiom(rng: &mut Gen) -> String {
    let width = rng.pick(&[8, 16, 32, 32, 64]);
    let body = rng.pick(&IDIOMS).replace("; ", "\n  ").replace('S', &(width - 1).to_string());
    let params = "T noundef %x, T noundef %y, T noundef %z";
    let text = format!("define T @f({params}) {{\nentry:\n  {body}\n  ret T %r\n}}\n");
    text.replace('T', &format!("i{width}"))
}

/// One block of integer ops. With `is_branchless`, none of them is a choice.
pub fn straight_function(rng: &mut Gen, is_branchless: bool) -> String {
    loop {
        let mut builder = Builder::new(rng);
        let ty = Type::Int(builder.rng.pick(&[8, 16, 32, 32, 32, 64, 64]));
        builder.palette = vec![ty.clone(), ty.clone(), Type::Int(32)];
        builder.flag_rate = 10;
        for _ in 0..3 {
            builder.param(ty.clone(), "noundef ");
        }
        let depth = builder.rng.below(2) as u32;
        let result = builder.expression(&ty, depth);
        builder.line(format!("ret {result}"));
        let text = builder.finish(&ty);
        let has = |words: &str| words.split(' ').any(|word| text.contains(word));
        let is_refused = has("poison undef\n extract insert")
            || (is_branchless && has("select min max sat abs @llvm.ucmp @llvm.scmp"));
        if !is_refused && (5..20).contains(&text.lines().count()) {
            return text;
        }
    }
}

/// A select or a phi of two costly ops that differ in their constants.
pub fn costly_choice(rng: &mut Gen) -> String {
    let (ty, op, constants) = rng.pick(&COSTLY);
    let operands = ["%x", rng.pick(&["%x", "%y"])];
    let [a, b] = [0, 1].map(|arm| op.replace('$', operands[arm]).replace('#', constants[arm]));
    let body = match rng.percent(50) {
        true => format!("  %a = {a}\n  %b = {b}\n  %r = select i1 %c, {ty} %a, {ty} %b\n"),
        false => format!(
            "  br i1 %c, label %yes, label %no\nyes:\n  %a = {a}\n  br label %join\nno:\n  %b = {b}\n  \
             br label %join\njoin:\n  %r = phi {ty} [ %a, %yes ], [ %b, %no ]\n"
        ),
    };
    format!("define {ty} @f(i1 noundef %c, {ty} %x, {ty} %y) {{\nentry:\n{body}  ret {ty} %r\n}}\n")
}
