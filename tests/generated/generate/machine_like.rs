//! Short functions on the types that machines have, which even a small instruction selector takes.

use quickcheck::Gen;

use super::builder::Builder;
use crate::dice::Dice;
use crate::model::Type;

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

/// One block of integer ops. With `is_branchless`, none of them is a choice.
pub fn straight_function(dice: &mut Gen, is_branchless: bool) -> String {
    loop {
        let mut builder = Builder::new(dice);
        let ty = Type::Int(builder.dice.pick(&[8, 16, 32, 32, 32, 64, 64]));
        builder.palette = vec![ty.clone(), ty.clone(), Type::Int(32)];
        builder.flag_rate = 10;
        for _ in 0..3 {
            builder.param(ty.clone(), "noundef ");
        }
        let depth = builder.dice.below(2) as u32;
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
pub fn costly_choice(dice: &mut Gen) -> String {
    let (ty, op, constants) = dice.pick(&COSTLY);
    let operands = ["%x", dice.pick(&["%x", "%y"])];
    let [a, b] = [0, 1].map(|arm| op.replace('$', operands[arm]).replace('#', constants[arm]));
    let body = match dice.percent(50) {
        true => format!("  %a = {a}\n  %b = {b}\n  %r = select i1 %c, {ty} %a, {ty} %b\n"),
        false => format!(
            "  br i1 %c, label %yes, label %no\nyes:\n  %a = {a}\n  br label %join\nno:\n  %b = {b}\n  \
             br label %join\njoin:\n  %r = phi {ty} [ %a, %yes ], [ %b, %no ]\n"
        ),
    };
    format!("define {ty} @f(i1 noundef %c, {ty} %x, {ty} %y) {{\nentry:\n{body}  ret {ty} %r\n}}\n")
}
