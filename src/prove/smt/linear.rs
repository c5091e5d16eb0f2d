//! Writes terms as linear arithmetic on whole numbers, each in the unsigned range of its width.
//!
//! Chains of wide additions and comparisons, such as the bounds of pointers, are out of reach bit by
//! bit, and easy in this form.

use super::{Kind, Node, Terms, ones, signed};

fn power(bits: u32) -> String {
    if bits < 128 { (1u128 << bits).to_string() } else { format!("(+ {} 1)", u128::MAX) }
}

pub fn in_range(name: &str, width: u32) -> String {
    format!("(<= 0 {name} {})", ones(width))
}

/// The names of a node's first two operands. A truth value becomes one of `digits`, the first if true.
pub fn operands(t: &Terms, node: &Node, digits: &str) -> [String; 2] {
    [0, 1].map(|index| match node.args.get(index) {
        Some(&arg) if t.width(arg) == 1 => format!("(ite t{} {digits})", arg.0),
        Some(arg) => format!("t{}", arg.0),
        None => String::new(),
    })
}

fn with_sign(x: &str, width: u32) -> String {
    format!("(ite (< {x} {}) {x} (- {x} {}))", power(width - 1), power(width))
}

/// The bits of a number that may be negative, but is not below minus the range of the width.
fn wrap_up(x: String, width: u32) -> String {
    format!("(let ((r {x})) (ite (< r 0) (+ r {}) r))", power(width))
}

/// For a product or a quotient. Z3 reasons far better on one that is seen not to wrap, so that is a
/// case of its own, with the factors read as `signed` says.
pub fn nonlinear(t: &Terms, node: &Node, signed: bool) -> Option<String> {
    let &[a, b] = &node.args[..] else { return None };
    let width = Some(t.width(a)).filter(|&width| width > 1)?;
    let [a, b] = [a, b].map(|arg| format!("t{}", arg.0));
    let (signed_a, signed_b) = (with_sign(&a, width), with_sign(&b, width));
    let (whole, half) = (power(width), power(width - 1));
    let product = |signed: bool| match signed {
        true => {
            (format!("(* {signed_a} {signed_b})"), format!("(and (<= (- {half}) p) (< p {half}))"))
        }
        false => (format!("(* {a} {b})"), format!("(< p {whole})")),
    };
    let on_magnitudes = |op: &str, is_negative: String| {
        let size = format!("({op} (abs {signed_a}) (abs {signed_b}))");
        wrap_up(format!("(ite {is_negative} (- {size}) {size})"), width)
    };
    let (by_zero, otherwise) = match node.kind {
        Kind::Mul => {
            let ((product, fits), bits) = (product(signed), wrap_up("p".into(), width));
            return Some(format!("(let ((p {product})) (ite {fits} {bits} (mod p {whole})))"));
        }
        Kind::UMulOverflows | Kind::SMulOverflows => {
            let (product, fits) = product(node.kind == Kind::SMulOverflows);
            return Some(format!("(let ((p {product})) (not {fits}))"));
        }
        Kind::UDiv => (ones(width).to_string(), format!("(div {a} {b})")),
        Kind::URem => (a.clone(), format!("(mod {a} {b})")),
        Kind::SDiv => (
            format!("(ite (< {a} {half}) {} 1)", ones(width)),
            on_magnitudes("div", format!("(xor (< {a} {half}) (< {b} {half}))")),
        ),
        Kind::SRem => (a.clone(), on_magnitudes("mod", format!("(>= {a} {half})"))),
        _ => return None,
    };
    Some(format!("(ite (= {b} 0) {by_zero} {otherwise})"))
}

/// For any term but a variable, an `ite`, an equation or a connective. `None` if it is not linear.
pub fn definition(t: &Terms, node: &Node) -> Option<String> {
    let Node { kind, width, ref args } = *node;
    let ([a, b], whole) = (operands(t, node, "1 0"), power(width));
    let below = args.last().map_or(width, |&last| t.width(last));
    let with_sign = |x: &str| with_sign(x, below);
    let wrap_up = |x: String| wrap_up(x, width);
    let field = |low: u32, count: u32| format!("(mod (div {a} {}) {})", power(low), power(count));
    let constant = args.get(1).and_then(|&arg| t.value(arg));
    let times = |x: &str, factor: u128| match signed(factor, below) {
        ..0 => format!("(* (- {}) {x})", signed(factor, below).unsigned_abs()),
        _ => format!("(* {factor} {x})"),
    };
    let amount = constant.filter(|&amount| amount < width.into()).map(|amount| amount as u32);
    let number = match kind {
        Kind::Ult => return Some(format!("(< {a} {b})")),
        Kind::Slt => return Some(format!("(< {} {})", with_sign(&a), with_sign(&b))),
        Kind::Extract(low) if low + 1 == below => return Some(format!("(>= {a} {})", power(low))),
        Kind::UMulOverflows => return Some(format!("(>= (* {} {a}) {})", constant?, power(below))),
        Kind::SMulOverflows => {
            let (product, half) = (times(&with_sign(&a), constant?), power(below - 1));
            return Some(format!("(let ((r {product})) (or (< r (- {half})) (>= r {half})))"));
        }
        Kind::Constant(value) => value.to_string(),
        Kind::Not => format!("(- {} {a})", ones(width)),
        Kind::Add => wrap_up(format!("(- (+ {a} {b}) {whole})")),
        Kind::Sub => wrap_up(format!("(- {a} {b})")),
        Kind::Mul => format!("(mod {} {whole})", times(&a, constant?)),
        Kind::UDiv => format!("(div {a} {})", constant.filter(|&divisor| divisor != 0)?),
        Kind::URem => format!("(mod {a} {})", constant.filter(|&divisor| divisor != 0)?),
        Kind::Shl => format!("(mod (* {} {a}) {whole})", power(amount?)),
        Kind::LShr => format!("(div {a} {})", power(amount?)),
        Kind::AShr => wrap_up(format!("(div {} {})", with_sign(&a), power(amount?))),
        Kind::And => {
            let mask = constant.filter(|&mask| mask != 0)?;
            let (low, count) = (mask.trailing_zeros(), mask.count_ones());
            (mask >> low == ones(count))
                .then(|| format!("(* {} {})", power(low), field(low, count)))?
        }
        Kind::Extract(low) => field(low, width),
        Kind::Concat => format!("(+ (* {} {a}) {b})", power(below)),
        Kind::SignExtend => wrap_up(with_sign(&a)),
        _ => return None,
    };
    Some(if width == 1 { format!("(= 1 {number})") } else { number })
}
