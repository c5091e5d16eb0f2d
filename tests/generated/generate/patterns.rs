//! The shapes that expressions take: the left sides of the shipped rules, so that each rule is
//! exercised from the day it is written, and shapes for the rules that are code.

use std::path::Path;
use std::sync::LazyLock;

use symbolic_expressions::Sexp;

use crate::support::ROOT;

/// `cmp`, `op`, `logic` and `cast` stand for any op of their kind, the same throughout a shape.
/// `inverse` and `swapped` go with `cmp`.
const SHAPES: &str = "
    (op ?x ?y) (op ?x #a) (op #a ?x) (cmp ?x ?y) (cmp ?x #a) (cast ?x) (select ?c ?x ?y)
    (freeze ?x) (freeze (op ?x ?y)) (op (freeze ?x) ?x) (freeze (cmp ?x #a)) (freeze (op ?x #a))
    (freeze (select ?c ?x ?y)) (select (freeze (cmp ?x ?y)) ?x ?y) (op (freeze ?x) (freeze ?x))
    (select (freeze (cmp ?x #a)) ?y ?x) (select (ne (op ?x ?y) #a) (select (eq ?x #b) ?z ?w) ?y)
    (and (freeze (lshr 3 ?x)) 3) (umin (freeze (lshr #a ?x)) #a) (logic (freeze (logic ?x #a)) #a)
    (select ?c (select ?c ?x ?y) ?z) (select ?c ?x (select ?c ?y ?z))
    (select ?c (select (not ?c) ?x ?y) ?z) (select ?c (op (select ?c ?x ?y) ?z) ?w)
    (op (select ?c ?x ?y) (select ?c ?z ?w)) (op (select ?c ?x #a) (select (not ?c) #b ?y))
    (op (select (cmp ?a ?b) ?x ?y) (select (inverse ?a ?b) ?z ?w))
    (op (select (cmp ?a ?b) ?x ?y) (select (swapped ?b ?a) ?y ?x))
    (op (select ?c #a #b) #d) (op (select ?c ?x #a) #b) (op ?x (select ?c #a #b))
    (cmp (select ?c #a #b) #d) (cmp (select ?c ?x #a) #b) (cmp (select ?c ?x ?y) ?x)
    (cast (select ?c ?x #a)) (select ?c (cast ?x) (cast ?y)) (select ?c (cast ?x) #a)
    (select ?c (op ?x ?y) (op ?x ?z)) (select ?c (op ?x ?y) (op ?z ?w)) (select ?c (op ?x #a) ?x)
    (select (cmp ?x ?y) (op ?x ?y) ?z) (select (cmp ?x #a) (op ?x #b) ?y)
    (select (cmp ?x #a) ?y (op ?x ?y)) (select (eq ?x ?y) (op ?x ?z) (op ?y ?z))
    (select (eq ?x #a) (op #a ?y) (op ?x ?y)) (select (eq ?x #a) #b (op ?x #d))
    (select (cmp ?x #a) (select (ult ?x #b) ?y ?z) ?w) (select (cmp ?x ?y) (select (slt ?x ?y) ?z ?w) ?x)
    (select (logic ?c ?d) (select ?c ?x ?y) (select ?d ?z ?x)) (select ?c ?d false) (select ?c true ?d)
    (select ?c (select ?d ?x ?y) (select ?d ?y ?x)) (select ?c (select ?d ?x ?y) (select ?d ?x ?z))
    (logic (cmp ?x #a) (ult ?x #b)) (logic (cmp ?x #a) (eq ?x #b)) (logic (cmp ?x ?y) (sle ?x ?y))
    (logic (cmp (add ?x #a) #b) (sgt ?x #d)) (select (cmp ?x #a) (ne ?x #b) false)
    (select (cmp ?x ?y) true (ult ?y ?x)) (logic (eq (and ?x #a) 0) (ne (and ?x #b) 0))
    (and (op ?x ?y) #a) (trunc (op (op ?x #a) ?y)) (lshr (op ?x #a) #b) (shl (logic ?x #a) #b)
    (cmp (op ?x #a) #b) (cmp (op ?x ?y) ?x) (cmp (cast ?x) #a) (op (cast ?x) (cast ?y))
    (fshl ?x ?y ?z) (fshr ?x ?x #a) (bswap ?x) (bitreverse ?x) (ctpop ?x) (ctlz ?x) (cttz ?x) (abs ?x)
    (sub (add (add ?x #a) ?y) (op ?x #b)) (add (sub ?x ?y) (sub (mul ?y #a) ?x)) (sub (mul ?x (add ?y ?z)) (mul ?y ?x))
    (eq (add (add ?x ?y) ?z) (sub ?z ?x)) (op (add ?x (add ?y ?z)) (add (add ?z ?x) ?y)) (add (xor (and ?x #a) #a) (and ?x #a))
    (op (sub ?x ?y) (sub ?y ?x)) (add (mul ?x ?x) (shl (mul ?x ?x) #a)) (op (op (op ?x ?y) #a) (op ?x #b))
    (logic (logic ?x ?y) (logic ?z (not ?x))) (logic (and ?x (sext ?c)) (and ?y (not (sext ?c))))
    (or (and ?x (ashr ?z #a)) (and ?y (not (ashr ?z #a)))) (logic (select ?c ?d false) (select ?c false ?e))
    (select (select ?d ?c false) true (and ?e (not ?c))) (select ?c (cmp ?x ?y) (inverse ?x ?y))
    (select (eq ?x 0) 0 (op ?x ?y)) (select (eq ?x 0) ?y (op ?y ?x)) (select (ne ?x -1) (op ?x ?y) -1)
    (select (eq ?x #a) #b (cast (op ?x #d))) (select (cmp ?x #a) (op ?x #b) #d) (select (cmp ?x #a) (cast ?x) #a)
    (op (udiv ?x ?y) (urem ?z ?y)) (select ?c (sdiv ?x ?y) (sdiv ?z ?y)) (sdiv (select ?c ?x #a) (select ?c ?y #b))
    (udiv ?x (select ?c ?y 0)) (op (sdiv ?x ?y) (srem (add ?x 1) ?y)) (cmp (urem ?x ?y) ?y)";

/// The same for floats. `fop`, `fcmp`, `fround` and `fextreme` stand for any of their kind.
const FLOAT_SHAPES: &str = "
    (fop ?x ?y) (fop ?x #a) (fop (fneg ?x) ?y) (fop (fneg ?x) (fneg ?y)) (fop (fneg ?x) #a) (fdiv ?x #a)
    (fop (select ?c #a #b) #d) (select ?c (fop ?x ?y) (fop ?x ?z)) (select (fcmp ?x #a) (fop ?x ?y) ?z)
    (select (fcmp ?x #a) #a ?x) (select (fcmp (fabs ?x) #a) ?x #b) (fcmp (fop (uitofp ?i) #a) #b)
    (fcmp (fop (sitofp ?i) (uitofp ?j)) #a) (fcmp (fabs ?x) #a) (fcmp (select ?c ?x #a) ?x)
    (logic (fcmp ?x ?y) (folt ?y ?x)) (select (fogt ?x #a) (fcmp ?x #b) false) (fptosi (fop (uitofp ?i) #a))
    (select (foge ?x #a) -1 (fptoui (select (fogt ?x 0.0) ?x 0.0))) (copysign (fop ?x ?y) ?z)
    (fcmp (fop ?x #a) #b) (fcmp (fop #a (fround ?x)) #b) (fcmp (fround ?x) #a) (fcmp (fextreme ?x #a) #b)
    (fcmp (sitofp ?i) #a) (fcmp #a (uitofp ?i)) (slt (fptosi ?x) #a) (slt #a (fptosi (fround ?x)))
    (fextreme (fround (fop (uitofp ?i) #a)) #b) (select (fcmp ?x #a) (fextreme ?x #b) (fround ?x))";

pub static GENERAL: LazyLock<Vec<Sexp>> = LazyLock::new(|| forms(SHAPES));

pub static RULES: LazyLock<Vec<Sexp>> = LazyLock::new(|| left_sides(Subject::Integers));
pub static POINTER_RULES: LazyLock<Vec<Sexp>> = LazyLock::new(|| left_sides(Subject::Pointers));
pub static FLOATS: LazyLock<Vec<Sexp>> =
    LazyLock::new(|| [left_sides(Subject::Floats), forms(&FLOAT_SHAPES.repeat(3))].concat());

#[derive(PartialEq)]
enum Subject {
    Integers,
    Pointers,
    Floats,
}

/// A rule calls a pointer `?p`.
fn left_sides(wanted: Subject) -> Vec<Sexp> {
    let folder = Path::new(ROOT).join("rewrites");
    let mut sides = Vec::new();
    for text in crate::generated::read_folder(&folder, "rules") {
        forms(&text).iter().for_each(|form| collect_left_sides(form, &mut sides));
    }
    let subject = |text: String| match () {
        _ if text.contains("?p") => Subject::Pointers,
        _ if text.replace("(freeze", "").replace("(fsh", "").contains("(f")
            || ["(bitcast", "(ceil", "(min", "(max"].iter().any(|it| text.contains(it)) =>
        {
            Subject::Floats
        }
        _ => Subject::Integers,
    };
    sides.retain(|side| subject(side.to_string()) == wanted);
    sides
}

pub fn forms(text: &str) -> Vec<Sexp> {
    let code: Vec<&str> = text.lines().filter_map(|line| line.split(';').next()).collect();
    let all = symbolic_expressions::parser::parse_str(&format!("({})", code.join(" ")));
    items(&all.expect("s-expressions")).to_vec()
}

/// Those of a list, or the atom alone.
fn items(form: &Sexp) -> &[Sexp] {
    if let Sexp::List(items) = form { items } else { std::slice::from_ref(form) }
}

/// An atom, or the first of a list.
pub fn head(form: &Sexp) -> &str {
    if let Some(Sexp::String(word)) = items(form).first() { word } else { "" }
}

pub fn operands(form: &Sexp) -> &[Sexp] {
    &items(form)[1..]
}

fn collect_left_sides(form: &Sexp, sides: &mut Vec<Sexp>) {
    match (head(form), operands(form)) {
        ("rule", [_, left, ..]) => sides.push(left.clone()),
        ("for", [names, rows, body @ ..]) => {
            for (row, inner) in
                items(rows).iter().flat_map(|row| body.iter().map(move |it| (row, it)))
            {
                let pairs = items(names).iter().zip(items(row));
                let text = pairs.fold(inner.to_string(), |text, (name, word)| {
                    text.replace(head(name), head(word))
                });
                collect_left_sides(&forms(&text)[0], sides);
            }
        }
        _ => {}
    }
}
