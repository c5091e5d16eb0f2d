//! Writes a rule as LLVM IR: a pair for Alive2, or a lit test.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Error;
use super::transform::{Expr, Head, Input, Rng, Sample, Sort, Tested, Transform};
use crate::ir::Flags;
use crate::ir::Op;
use crate::ir::eval::signed;
use crate::llvm::{Llvm, Module};
use crate::rules::{Domain, Rule, format_of};

const DRAWS: usize = 400;
/// This many choices of constants are tried for a test.
const CONSTANT_DRAWS: usize = 3000;
const MAX_WIDTH_CHOICES: usize = 2000;
/// Those of LLVM's default data layout.
const POINTER_BITS: u32 = 64;

fn unfit(rule: &Rule, cause: &str) -> Error {
    Error::Unfit {
        file: format!("{}:{}", rule.file, rule.line),
        cause: format!("`{}` {cause}", rule.name),
    }
}

fn has_loop(transform: &Transform) -> bool {
    transform.exprs().flat_map(Expr::ops).any(|part| part.plain_op() == Some(Op::RECURRENCE))
}

/// Whether a test on some inputs can show it to be wrong: it has one result, which evaluation gives.
fn is_testable(transform: &Transform) -> bool {
    let is_open = |part: &Expr| matches!(part.head, Head::Op(_, flags) if flags.intersects(Flags::LOOSE | Flags::NSZ));
    !transform.exprs().flat_map(Expr::ops).any(|part| part.varies() || is_open(part))
}

/// The rule at each choice of widths at which it exists, those with `preferred` first.
fn transforms(rule: &Rule, preferred: u32) -> impl Iterator<Item = Transform> {
    let mut choices = vec![Vec::new()];
    for (ty, domain) in rule.types.iter_enumerated() {
        let widths = match *domain {
            Domain::Width(width) => vec![width],
            Domain::Float(width) => {
                let formats =
                    [preferred, 32, 64, 16].into_iter().filter(|&it| format_of(it).is_some());
                width.map_or_else(|| formats.collect(), |width| vec![width])
            }
            Domain::Pointer(_) => vec![POINTER_BITS],
            _ if rule.types.contains(&Domain::Pointer(ty)) => vec![POINTER_BITS],
            _ => vec![preferred, 64, 16, 8, 32, 128, 1],
        };
        let longer = choices.iter().flat_map(|start: &Vec<u32>| {
            widths.iter().map(|&width| [&start[..], &[width]].concat())
        });
        choices = longer.take(MAX_WIDTH_CHOICES).collect();
    }
    choices.into_iter().filter_map(|widths| Transform::of_rule(rule, &widths))
}

/// Each choice of constants once, those that a person would pick first.
fn constants(transform: &Transform) -> Vec<Input> {
    let (mut rng, numbers) = (Rng::default(), transform.numbers());
    let constant = |(var, value): (&super::transform::Variable, Option<u128>)| {
        value.filter(|_| var.is_constant)
    };
    let drawn: BTreeSet<Input> = (0..CONSTANT_DRAWS)
        .map(|_| {
            transform.vars.iter().zip(transform.draw(&mut rng, &numbers)).map(constant).collect()
        })
        .collect();
    let mut drawn: Vec<Input> = drawn.into_iter().collect();
    drawn.sort_by_cached_key(|input| {
        let numbers: Vec<i128> = transform
            .vars
            .iter()
            .zip(input)
            .filter_map(|(var, value)| Some(signed((*value)?, var.width)))
            .collect();
        let telling: BTreeSet<&i128> =
            numbers.iter().filter(|number| !(-1..=1).contains(*number)).collect();
        (
            numbers.len() - telling.len(),
            numbers
                .iter()
                .map(|&number| number.unsigned_abs().min(1 << 64) * if number < 0 { 2 } else { 1 })
                .sum::<u128>(),
        )
    });
    drawn
}

/// With numbers for its constants, and without the conditions that those meet.
fn bound(transform: &Transform, constants: &Input) -> Transform {
    let mut transform = transform.bound(constants);
    transform.conditions.retain(|test| test.as_number() != Some(1));
    transform
}

fn tested(transform: &Transform) -> Tested {
    transform.test(&mut Rng::default(), DRAWS)
}

/// The rule at some widths, and an instance of that on which it does something.
fn instance(rule: &Rule, width: u32) -> Result<(Transform, Transform), Error> {
    let found = transforms(rule, width).find_map(|transform| {
        let is_example = |bound: &Transform| {
            bound.left.is_op() && bound.left != bound.right && tested(bound) != Tested::Vacuous
        };
        let example = constants(&transform)
            .iter()
            .map(|constants| bound(&transform, constants))
            .find(is_example)?;
        Some((transform, example))
    });
    found.ok_or_else(|| {
        unfit(
            rule,
            "applies to no input that was tried: its conditions fail, or its left side is poison",
        )
    })
}

/// The line that states the data layout, if the default one does not suit the rule.
fn layout(rule: &Rule) -> String {
    let pointer = rule.types.iter().find_map(|domain| match *domain {
        Domain::Pointer(address) if let Domain::Width(bits) = rule.types[address] => {
            Some(format!("-p:{bits}:8"))
        }
        _ => None,
    });
    match (rule.is_big_endian(), pointer) {
        (false, None) => String::new(),
        (is_big, pointer) => {
            let order = if is_big { 'E' } else { 'e' };
            format!("target datalayout = \"{order}{}\"\n\n", pointer.unwrap_or_default())
        }
    }
}

/// The functions of a module's text, as LLVM prints them.
fn printed(llvm: &'static Llvm, rule: &Rule, text: &str) -> Result<Vec<String>, Error> {
    let mut counters = rule.left.subterms().into_iter().chain(rule.right.subterms());
    if counters.any(|term| term.op() == Some(Op::RECURRENCE) && term.count(Op::RECURRENCE) > 1) {
        return Err(unfit(rule, "has a `rec` within a `rec`, which no single loop has"));
    }
    let text = layout(rule) + text;
    let module = Module::read(llvm, &rule.name, text.as_bytes(), None)?;
    Ok(module.lift().iter().map(|lifted| lifted.1.text()).collect())
}

/// Constants are parameters, and conditions are assumed, so the pair states the whole rule at one width.
pub fn alive2(llvm: &'static Llvm, rule: &Rule, width: u32) -> Result<String, Error> {
    let mut transform = match instance(rule, width) {
        Ok(found) => found.0,
        Err(error) => transforms(rule, width).next().ok_or(error)?,
    };
    // Alive2 lets arguments be undef, to which the optimizer applies no rule that reads them twice.
    let (reads, right) = (rule.right.vars(), &mut transform.vars);
    for (index, var) in right.iter_mut().enumerate() {
        var.is_defined |= reads.iter().filter(|read| read.index() == index).count() > 1;
    }
    let sample = Sample {
        vars: &transform.vars,
        has_constants: true,
        has_loop: has_loop(&transform),
        ..Sample::default()
    };
    // The optimizer builds only loads of what the program reads anyway.
    let is_load = |part: &&Expr| matches!(part.head, Head::Load { .. });
    let unused: Vec<Expr> = transform.right.ops().filter(is_load).cloned().collect();
    let source = Sample { assumed: &transform.conditions, unused: &unused, ..sample };
    let text = source.function("src", &transform.left) + &sample.function("tgt", &transform.right);
    Ok(format!("; {}\n\n{}{}", rule.name, layout(rule), printed(llvm, rule, &text)?.join("\n")))
}

/// One function of a lit test.
struct Variant {
    name: &'static str,
    transform: Transform,
    kept: Vec<Expr>,
    lanes: u16,
    is_folded: bool,
}

/// The transform with the `nth` part of its left side that `change` has something for, changed.
fn altered(
    transform: &Transform,
    nth: usize,
    change: impl Fn(&Expr) -> Option<Expr>,
) -> Option<Transform> {
    let mut seen = 0;
    let left = transform
        .left
        .mapped(&mut |part| change(part).inspect(|_| seen += 1).filter(|_| seen == nth + 1));
    (left != transform.left).then(|| Transform { left, ..transform.clone() })
}

fn variants(general: &Transform, transform: &Transform) -> Vec<Variant> {
    let plain = |name, transform: Transform, is_folded| Variant {
        name,
        transform,
        kept: Vec::new(),
        lanes: 0,
        is_folded,
    };
    let mut variants = vec![plain("", transform.clone(), true)];
    for part in
        transform.left.ops().filter(|part| part.plain_op().is_some_and(|op| op.is_commutative()))
    {
        if part.args[0] != part.args[1] && part.args.iter().all(|arg| !transform.is_constant(arg)) {
            let commuted = Expr { args: part.args.iter().rev().cloned().collect(), ..*part };
            variants.push(plain(
                "_commuted",
                transform.with_each(|expr| expr.replaced(part, &commuted)),
                true,
            ));
        }
    }
    if transform.conditions.is_empty()
        && !transform.left.parts().iter().any(|it| it.sort.is_pointer || it.varies())
    {
        variants.push(Variant { lanes: 2, ..plain("_vector", transform.clone(), true) });
    }
    for kept in transform.left.ops().filter(|&part| *part != transform.left) {
        // LLVM's rule: no fold may add instructions.
        let beside = |expr: &Expr| expr.ops().filter(|part| !kept.parts().contains(part)).count();
        let is_folded = beside(&transform.right) <= beside(&transform.left);
        variants.push(Variant {
            kept: vec![kept.clone()],
            ..plain("_multi_use", transform.clone(), is_folded)
        });
    }
    variants.extend(
        near_misses(general, transform)
            .into_iter()
            .filter(|miss| is_testable(&miss.1) && tested(&miss.1) == Tested::Fails)
            .map(|(name, transform)| plain(name, transform, false)),
    );
    variants
}

/// Transforms that differ from the right one in one thing that it may need.
fn near_misses(general: &Transform, transform: &Transform) -> Vec<(&'static str, Transform)> {
    let mut misses = Vec::new();
    for part in transform.left.ops() {
        let Head::Op(_, flags) = part.head else { continue };
        misses.extend(flags.iter().map(|flag| {
            // `inbounds` promises `nusw` too.
            let flag = if flag == Flags::NSW { flag | Flags::INBOUNDS } else { flag };
            (
                "_negative_flag",
                transform.with_each(|expr| expr.replaced(part, &part.without_flags(flag))),
            )
        }));
    }
    for index in 0..general.conditions.len() {
        let mut other = general.clone();
        other.conditions.remove(index);
        let wrong = constants(&other)
            .iter()
            .map(|constants| bound(&other, constants))
            .find(|other| tested(other) == Tested::Fails);
        misses.extend(wrong.map(|wrong| ("_negative_condition", wrong)));
    }
    for (index, var) in transform.vars.iter().enumerate().filter(|var| !var.1.is_constant) {
        let mut other = transform.clone();
        let stranger = Expr { sort: var.sort, ..other.fresh(var.width, false) };
        other.vars[transform.vars.len()].sort = var.sort;
        misses.extend(
            altered(&other, 1, |part| (part.head == Head::Var(index)).then(|| stranger.clone()))
                .map(|other| ("_negative_operand", other)),
        );
        let mut other = transform.clone();
        misses.extend(
            std::mem::take(&mut other.vars[index].is_defined)
                .then_some(("_negative_poison", other)),
        );
    }
    let is_number = |part: &&Expr| part.as_number().is_some() && part.sort == Sort::default();
    for literal in general.left.parts().into_iter().filter(is_number) {
        let next = |part: &Expr| {
            Some(Expr::number(
                part.as_number()?.wrapping_add(2 - u128::from(part.width == 1)),
                part.width,
            ))
            .filter(|_| part == literal)
        };
        misses.extend(altered(transform, 0, next).map(|other| ("_negative_constant", other)));
    }
    misses
}

/// FileCheck lines for a printed function, in the manner of `update_test_checks.py`.
fn checks(name: &str, function: &str) -> String {
    let (mut text, mut seen) = (format!("; CHECK-LABEL: @{name}(\n"), BTreeSet::new());
    for line in function.lines().skip(1) {
        if !line.starts_with("  ") {
            text.extend(
                line.split_once(':').map(|(label, _)| format!("; CHECK:       {label}:\n")),
            );
            continue;
        }
        let mut pieces = line.split('%');
        text += &format!("; CHECK-NEXT:  {}", pieces.next().unwrap_or_default());
        for piece in pieces {
            let (value, rest) = piece.split_at(piece.find([' ', ',', ')']).unwrap_or(piece.len()));
            let capture = if seen.insert(value) { ":%.*" } else { "" };
            let is_plain =
                value.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '.');
            let variable =
                if is_plain { value.to_uppercase() } else { format!("_{value}") }.replace('.', "_");
            text += &format!("[[{variable}{capture}]]{rest}");
        }
        text.push('\n');
    }
    text + ";\n"
}

/// The checks say what InstCombine would make of each variant if it had the rule.
pub fn lit(llvm: &'static Llvm, rule: &Rule, width: u32) -> Result<String, Error> {
    let (general, transform) = instance(rule, width)?;
    let variants = variants(&general, &transform);
    let kept = variants.iter().flat_map(|variant| &variant.kept);
    let declarations: String =
        kept.map(|it| Sample::default().declaration(it)).sorted().dedup().collect();
    let base = rule.name.replace(['-', '.'], "_");
    let base = if base.starts_with(char::is_alphabetic) { base } else { format!("fold_{base}") };
    let mut text = format!(
        "; RUN: opt < %s -passes=instcombine -S | FileCheck %s\n\n{}{declarations}",
        layout(rule)
    )
    .trim_end()
    .to_owned()
        + "\n";
    for (index, Variant { name: kind, transform, kept, lanes, is_folded }) in
        variants.iter().enumerate()
    {
        let earlier = variants[..index].iter().filter(|other| other.name == *kind).count();
        let name = format!(
            "{base}{kind}{}",
            if earlier == 0 { String::new() } else { (earlier + 1).to_string() }
        );
        let sample = Sample {
            vars: &transform.vars,
            assumed: &transform.conditions,
            kept,
            lanes: *lanes,
            has_loop: has_loop(transform),
            ..Sample::default()
        };
        let print = |expr| {
            Ok::<_, Error>(
                printed(llvm, rule, &(sample.function(&name, expr) + &declarations))?.concat(),
            )
        };
        let (input, expected) = (
            print(&transform.left)?,
            print(if *is_folded { &transform.right } else { &transform.left })?,
        );
        let (head, body) = input.split_once('\n').unwrap_or_default();
        text += &format!("\n{head}\n{}{body}", checks(&name, &expected));
    }
    Ok(text)
}
