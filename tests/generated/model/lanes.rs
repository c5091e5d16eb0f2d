//! What each op makes of lanes that are not poison.

use super::syntax::Inst;
use super::types::{Lane, Type, mask, signed};

/// The wrapped result of an add, a sub or a mul, and whether it overflows as unsigned and as signed.
pub fn checked(op: &str, a: u128, b: u128, width: u32) -> (u128, bool, bool) {
    let (x, y) = (signed(a, width), signed(b, width));
    let ((unsigned, carry), (exact, overflow)) = match op {
        "add" => (a.overflowing_add(b), x.overflowing_add(y)),
        "sub" => (a.overflowing_sub(b), x.overflowing_sub(y)),
        _ => (a.overflowing_mul(b), x.overflowing_mul(y)),
    };
    let wrapped = unsigned & mask(width);
    (wrapped, carry || wrapped != unsigned, overflow || signed(wrapped, width) != exact)
}

fn unless(is_poison: bool, bits: u128) -> Lane {
    (!is_poison).then_some(bits)
}

/// A divisor has been checked before.
pub fn integer(inst: &Inst, args: &[u128]) -> Lane {
    let (op, width) = (inst.op.trim_start_matches("vector.reduce."), inst.args[0].ty.width());
    let has = |flag| inst.marks.has(flag);
    let (a, b) = (args[0], args.get(1).copied().unwrap_or(0));
    let (x, y) = (signed(a, width), signed(b, width));
    let (ones, spare) = (mask(width), 128 - width);
    let bits = match op {
        "add" | "sub" | "mul" => {
            let (bits, carry, overflow) = checked(op, a, b, width);
            unless(has("nuw") && carry || has("nsw") && overflow, bits)?
        }
        "uadd.sat" | "usub.sat" | "sadd.sat" | "ssub.sat" => {
            match checked(&op[1..4], a, b, width) {
                (_, true, _) if op == "uadd.sat" => ones,
                (_, true, _) if op == "usub.sat" => 0,
                (_, _, true) if op.starts_with('s') => (ones >> 1) + u128::from(x < 0),
                (bits, ..) => bits,
            }
        }
        "udiv" => unless(has("exact") && a % b != 0, a / b)?,
        "sdiv" => unless(has("exact") && x % y != 0, (x / y) as u128)?,
        "urem" => a % b,
        "srem" => (x % y) as u128,
        "shl" | "lshr" | "ashr" if b >= width.into() => return None,
        "shl" => {
            let bits = a << b & ones;
            unless(
                has("nuw") && bits >> b != a || has("nsw") && signed(bits, width) >> b != x,
                bits,
            )?
        }
        "lshr" | "ashr" if has("exact") && a >> b << b != a => return None,
        "lshr" => a >> b,
        "ashr" => (x >> b) as u128,
        "and" => a & b,
        "or" => unless(has("disjoint") && a & b != 0, a | b)?,
        "xor" => a ^ b,
        "umin" => a.min(b),
        "umax" => a.max(b),
        "smin" => x.min(y) as u128,
        "smax" => x.max(y) as u128,
        "abs" => unless(b == 1 && a == ones ^ ones >> 1, x.unsigned_abs())?,
        "ctlz" | "cttz" if a == 0 => unless(b == 1, width.into())?,
        "ctlz" => (a.leading_zeros() - spare).into(),
        "cttz" => a.trailing_zeros().into(),
        "ctpop" => a.count_ones().into(),
        "bswap" => a.swap_bytes() >> spare,
        "bitreverse" => a.reverse_bits() >> spare,
        "fshl" | "fshr" => match (op, (args[2] % u128::from(width)) as u32) {
            ("fshl", 0) => a,
            (_, 0) => b,
            ("fshl", amount) => a << amount | b >> (width - amount),
            (_, amount) => a << (width - amount) | b >> amount,
        },
        "ucmp" => a.cmp(&b) as i128 as u128,
        "scmp" => x.cmp(&y) as i128 as u128,
        "zext" => unless(has("nneg") && x < 0, a)?,
        "sext" => x as u128,
        "trunc" => {
            let narrow = inst.ty.width();
            unless(has("nuw") && a > mask(narrow) || has("nsw") && signed(a, narrow) != x, a)?
        }
        "icmp" => {
            let test = inst.marks.words.last().expect("a predicate");
            let order = if test.starts_with('s') { x.cmp(&y) } else { a.cmp(&b) };
            let holds = relates(test.trim_start_matches(['s', 'u']), order);
            unless(has("samesign") && (x < 0) != (y < 0), holds.into())?
        }
        "sitofp" => (x as f32).to_bits().into(),
        "uitofp" => unless(has("nneg") && x < 0, (a as f32).to_bits().into())?,
        _ => panic!("the model does not know {op}"),
    };
    Some(bits & if inst.ty == Type::Void { ones } else { mask(inst.ty.width()) })
}

fn relates(test: &str, order: std::cmp::Ordering) -> bool {
    match test {
        "eq" => order.is_eq(),
        "ne" => order.is_ne(),
        "lt" => order.is_lt(),
        "le" => order.is_le(),
        "gt" => order.is_gt(),
        "ge" => order.is_ge(),
        _ => panic!("the model does not know the predicate {test}"),
    }
}

/// Whether `minnum` and `maxnum` have a choice: between two zeros, or beside a NaN that signals.
fn is_open_extremum(x: f32, y: f32) -> bool {
    let signals = |it: f32| it.is_nan() && it.to_bits() & 1 << 22 == 0;
    signals(x) || signals(y) || (x == y && x.to_bits() != y.to_bits())
}

/// With `loosely`, a result that LLVM leaves open (a NaN's payload, a zero's sign) is poison.
/// Selects and phis come here with the lane that they chose, for their flags.
pub fn float(inst: &Inst, args: &[u128], loosely: bool) -> Lane {
    let has = |flag| inst.marks.has(flag);
    let is_excluded = |x: f32| has("nnan") && x.is_nan() || has("ninf") && x.is_infinite();
    let [x, y] = [args[0], args[args.len() - 1]].map(|bits| f32::from_bits(bits as u32));
    if is_excluded(x) || is_excluded(y) {
        return None;
    }
    let computed = |result: f32| (!(loosely && result.is_nan())).then_some(result);
    let result = match inst.op.as_str() {
        "fadd" => computed(x + y)?,
        "fsub" => computed(x - y)?,
        "fmul" => computed(x * y)?,
        "fdiv" if loosely && has("nsz") && y == 0.0 => return None,
        "fdiv" => computed(x / y)?,
        "floor" => computed(x.floor())?,
        "ceil" => computed(x.ceil())?,
        "trunc" => computed(x.trunc())?,
        "round" => computed(x.round())?,
        "roundeven" | "rint" => computed(x.round_ties_even())?,
        "sqrt" => computed(x.sqrt())?,
        "minimum" | "maximum" if x.is_nan() || y.is_nan() => computed(x + y)?,
        "minimum" => std::cmp::min_by(x, y, f32::total_cmp),
        "maximum" => std::cmp::max_by(x, y, f32::total_cmp),
        "minnum" | "maxnum" if loosely && is_open_extremum(x, y) => return None,
        "minnum" | "maxnum" if x.is_nan() || y.is_nan() => {
            computed(if x.is_nan() { y } else { x })?
        }
        "minnum" => std::cmp::min_by(x, y, f32::total_cmp),
        "maxnum" => std::cmp::max_by(x, y, f32::total_cmp),
        "copysign" => x.copysign(y),
        "fneg" => -x,
        "fabs" => x.abs(),
        "select" | "phi" => x,
        "fptosi" => {
            let (whole, width) = (x as i128 as u128, inst.ty.width());
            let fits = x.abs() < 1e30 && signed(whole, width) as u128 == whole;
            return unless(!fits, whole & mask(width));
        }
        "fptoui" => {
            let fits = x > -1.0 && x < 1e30 && x as u128 <= mask(inst.ty.width());
            return unless(!fits, x as u128);
        }
        "fptoui.sat" => return Some((x as u128).min(mask(inst.ty.width()))),
        "fptosi.sat" => {
            let most = (mask(inst.ty.width()) >> 1) as i128;
            return Some((x as i128).clamp(!most, most) as u128 & mask(inst.ty.width()));
        }
        "fcmp" => {
            let test = inst.marks.words.last().expect("a predicate").as_str();
            let holds = match (test, x.partial_cmp(&y)) {
                ("true" | "false", _) => test == "true",
                (_, None) => test.starts_with('u'),
                ("ord" | "uno", _) => test == "ord",
                (_, Some(order)) => relates(&test[1..], order),
            };
            return Some(holds.into());
        }
        op => panic!("the model does not know {op}"),
    };
    unless(is_excluded(result) || loosely && has("nsz") && result == 0.0, result.to_bits().into())
}
