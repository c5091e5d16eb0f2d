//! Writes a rule as LLVM IR: a pair for Alive2, or a lit test.

use std::collections::BTreeSet;

use super::Error;
use super::claim::{Claim, Dice, Expr, Head, Input, Sample, Tested};
use crate::ir::eval::signed;
use crate::llvm::{Llvm, Module};
use crate::rules::{Domain, Rule};

const DRAWS: usize = 400;
/// This many choices of constants are tried for a test.
const CONSTANT_DRAWS: usize = 3000;
const MAX_WIDTH_CHOICES: usize = 2000;

fn unfit(rule: &Rule, cause: &str) -> Error {
    Error::Unfit {
        file: format!("{}:{}", rule.file, rule.line),
        cause: format!("`{}` {cause}", rule.name),
    }
}

/// The rule at each choice of widths at which it exists, those with `preferred` first.
fn claims(rule: &Rule, preferred: u32) -> impl Iterator<Item = Claim> {
    let mut choices = vec![Vec::new()];
    for domain in &rule.types {
        let widths = if let Domain::Width(width) = *domain {
            vec![width]
        } else {
            vec![preferred, 64, 16, 8, 32, 128, 1]
        };
        let longer = choices.iter().flat_map(|start: &Vec<u32>| {
            widths.iter().map(|&width| [&start[..], &[width]].concat())
        });
        choices = longer.take(MAX_WIDTH_CHOICES).collect();
    }
    choices.into_iter().filter_map(|widths| Claim::of_rule(rule, &widths))
}

/// Each choice of constants once, those that a person would pick first.
fn constants(claim: &Claim) -> Vec<Input> {
    let (mut dice, numbers) = (Dice::default(), claim.numbers());
    let constant =
        |(var, value): (&super::claim::Variable, Option<u128>)| value.filter(|_| var.is_constant);
    let drawn: BTreeSet<Input> = (0..CONSTANT_DRAWS)
        .map(|_| claim.vars.iter().zip(claim.draw(&mut dice, &numbers)).map(constant).collect())
        .collect();
    let mut drawn: Vec<Input> = drawn.into_iter().collect();
    drawn.sort_by_cached_key(|input| {
        let numbers: Vec<i128> = claim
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
fn bound(claim: &Claim, constants: &Input) -> Claim {
    let mut claim = claim.bound(constants);
    claim.conditions.retain(|test| test.as_number() != Some(1));
    claim
}

fn tested(claim: &Claim) -> Tested {
    claim.test(&mut Dice::default(), DRAWS)
}

/// The rule at some widths, and an instance of that on which it does something.
fn instance(rule: &Rule, width: u32) -> Result<(Claim, Claim), Error> {
    let found = claims(rule, width).find_map(|claim| {
        let is_example = |bound: &Claim| {
            bound.left.is_op() && bound.left != bound.right && tested(bound) != Tested::Vacuous
        };
        let example =
            constants(&claim).iter().map(|constants| bound(&claim, constants)).find(is_example)?;
        Some((claim, example))
    });
    found.ok_or_else(|| {
        unfit(
            rule,
            "applies to no input that was tried: its conditions fail, or its left side is poison",
        )
    })
}

/// The functions of a module's text, as LLVM prints them.
fn printed(llvm: &'static Llvm, rule: &Rule, text: &str) -> Result<Vec<String>, Error> {
    let module = Module::read(llvm, &rule.name, text.as_bytes(), None)?;
    Ok(module.lift().iter().map(|lifted| lifted.1.text()).collect())
}

/// Constants are parameters, and conditions are assumed, so the pair states the whole rule at one width.
pub fn alive2(llvm: &'static Llvm, rule: &Rule, width: u32) -> Result<String, Error> {
    let mut claim = match instance(rule, width) {
        Ok(found) => found.0,
        Err(error) => claims(rule, width).next().ok_or(error)?,
    };
    // Alive2 lets arguments be undef, to which the optimizer applies no rule that reads them twice.
    let (reads, right) = (rule.right.vars(), &mut claim.vars);
    for (index, var) in right.iter_mut().enumerate() {
        var.is_defined |= reads.iter().filter(|read| read.index() == index).count() > 1;
    }
    let sample = Sample { vars: &claim.vars, has_constants: true, ..Sample::default() };
    let text = Sample { assumed: &claim.conditions, ..sample }.function("src", &claim.left)
        + &sample.function("tgt", &claim.right);
    Ok(format!("; {}\n\n{}", rule.name, printed(llvm, rule, &text)?.join("\n")))
}

/// One function of a lit test.
struct Variant {
    name: &'static str,
    claim: Claim,
    kept: Vec<Expr>,
    lanes: u16,
    is_folded: bool,
}

/// The claim with the `nth` part of its left side that `change` has something for, changed.
fn altered(claim: &Claim, nth: usize, change: impl Fn(&Expr) -> Option<Expr>) -> Option<Claim> {
    let mut seen = 0;
    let left = claim
        .left
        .mapped(&mut |part| change(part).inspect(|_| seen += 1).filter(|_| seen == nth + 1));
    (left != claim.left).then(|| Claim { left, ..claim.clone() })
}

fn variants(general: &Claim, claim: &Claim) -> Vec<Variant> {
    let plain = |name, claim: Claim, is_folded| Variant {
        name,
        claim,
        kept: Vec::new(),
        lanes: 0,
        is_folded,
    };
    let mut variants = vec![plain("", claim.clone(), true)];
    for part in
        claim.left.ops().filter(|part| part.plain_op().is_some_and(|op| op.is_commutative()))
    {
        if part.args[0] != part.args[1] && part.args.iter().all(|arg| !claim.is_constant(arg)) {
            let commuted = Expr { args: part.args.iter().rev().cloned().collect(), ..*part };
            variants.push(plain(
                "_commuted",
                claim.with_each(|expr| expr.replaced(part, &commuted)),
                true,
            ));
        }
    }
    if claim.conditions.is_empty() {
        variants.push(Variant { lanes: 2, ..plain("_vector", claim.clone(), true) });
    }
    for kept in claim.left.ops().filter(|&part| *part != claim.left) {
        // LLVM's rule: no fold may add instructions.
        let beside = |expr: &Expr| expr.ops().filter(|part| !kept.parts().contains(part)).count();
        let is_folded = beside(&claim.right) <= beside(&claim.left);
        variants.push(Variant {
            kept: vec![kept.clone()],
            ..plain("_multi_use", claim.clone(), is_folded)
        });
    }
    variants.extend(
        near_misses(general, claim)
            .into_iter()
            .filter(|miss| tested(&miss.1) == Tested::Fails)
            .map(|(name, claim)| plain(name, claim, false)),
    );
    variants
}

/// Claims that differ from the right one in one thing that it may need.
fn near_misses(general: &Claim, claim: &Claim) -> Vec<(&'static str, Claim)> {
    let mut misses = Vec::new();
    for part in claim.left.ops() {
        let Head::Op(_, flags) = part.head else { continue };
        misses.extend(flags.iter().map(|flag| {
            (
                "_negative_flag",
                claim.with_each(|expr| expr.replaced(part, &part.without_flags(flag))),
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
    for (index, var) in claim.vars.iter().enumerate().filter(|var| !var.1.is_constant) {
        let mut other = claim.clone();
        let stranger = other.fresh(var.width, false);
        misses.extend(
            altered(&other, 1, |part| (part.head == Head::Var(index)).then(|| stranger.clone()))
                .map(|other| ("_negative_operand", other)),
        );
        let mut other = claim.clone();
        misses.extend(
            std::mem::take(&mut other.vars[index].is_defined)
                .then_some(("_negative_poison", other)),
        );
    }
    for literal in general.left.parts().into_iter().filter(|part| part.as_number().is_some()) {
        let next = |part: &Expr| {
            Some(Expr::number(
                part.as_number()?.wrapping_add(2 - u128::from(part.width == 1)),
                part.width,
            ))
            .filter(|_| part == literal)
        };
        misses.extend(altered(claim, 0, next).map(|other| ("_negative_constant", other)));
    }
    misses
}

/// FileCheck lines for a printed function, in the manner of `update_test_checks.py`.
fn checks(name: &str, function: &str) -> String {
    let (mut text, mut seen) = (format!("; CHECK-LABEL: @{name}(\n"), BTreeSet::new());
    for line in function.lines().filter(|line| line.starts_with("  ")) {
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
    let (general, claim) = instance(rule, width)?;
    let variants = variants(&general, &claim);
    let uses: BTreeSet<u32> =
        variants.iter().flat_map(|variant| &variant.kept).map(|kept| kept.width).collect();
    let declarations: String =
        uses.iter().map(|width| format!("declare void @use.i{width}(i{width})\n")).collect();
    let base = rule.name.replace(['-', '.'], "_");
    let base = if base.starts_with(char::is_alphabetic) { base } else { format!("fold_{base}") };
    let mut text =
        format!("; RUN: opt < %s -passes=instcombine -S | FileCheck %s\n\n{declarations}")
            .trim_end()
            .to_owned()
            + "\n";
    for (index, Variant { name: kind, claim, kept, lanes, is_folded }) in
        variants.iter().enumerate()
    {
        let earlier = variants[..index].iter().filter(|other| other.name == *kind).count();
        let name = format!(
            "{base}{kind}{}",
            if earlier == 0 { String::new() } else { (earlier + 1).to_string() }
        );
        let sample = Sample {
            vars: &claim.vars,
            assumed: &claim.conditions,
            kept,
            lanes: *lanes,
            ..Sample::default()
        };
        let print = |expr| {
            Ok::<_, Error>(
                printed(llvm, rule, &(sample.function(&name, expr) + &declarations))?.concat(),
            )
        };
        let (input, expected) =
            (print(&claim.left)?, print(if *is_folded { &claim.right } else { &claim.left })?);
        let (head, body) = input.split_once('\n').unwrap_or_default();
        text += &format!("\n{head}\n{}{body}", checks(&name, &expected));
    }
    Ok(text)
}
