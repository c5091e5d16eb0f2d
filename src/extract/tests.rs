use super::{Breadth, Extraction};
use crate::analysis::facts::UndefPolicy;
use crate::cost::Model;
use crate::edit::{Judge, Style, Transaction};
use crate::egraph::{Cuts, Fuel, Part, RuleIndex, saturate};
use crate::llvm::lift_text;
use crate::rules::{RuleSet, Widths};
use crate::target;

/// The ops that are left, with this one rule and as if no input were undef.
fn extracted(rule: &str, body: &str) -> String {
    let mut set = RuleSet::default();
    set.add_source("test.rules", format!("(rule test {rule})").as_bytes()).unwrap();
    set.allow([Widths::ALL].into_iter());
    let (rules, model) = (RuleIndex::new(set), Model::shipped("aarch64").unwrap());
    let input = lift_text(&format!("define i32 @f(i32 %x, i32 %y, ptr %p) {{\n{body}\n}}"));
    let mut transaction =
        Transaction::new(input, target::of(model), model, &rules.set, Judge::new(Style::Best));
    let [assumed, facts] =
        [UndefPolicy::Literal, UndefPolicy::Strict].map(|it| transaction.facts(it));
    let fuel = Fuel {
        iterations: 3,
        base_nodes: 100,
        growth: 2,
        detours: 2,
        depth: 2,
        revisits_selects: true,
        ignores_undef: false,
        is_regional: false,
        cuts: Cuts::USUAL,
    };
    let part = Part::whole(&transaction.editor, fuel, None);
    let saturated = saturate(&transaction.editor, &assumed, &rules, fuel, &part, false);
    let breadth = Breadth { sweeps: 1, ways: 4, pushes_freezes: false };
    Extraction::new(&rules.set, breadth, Some(&facts)).extract(&mut transaction, &saturated);
    let output = transaction.editor.finish();
    output.insts().map(|value| output[value].op.name()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_form_is_priced_with_what_it_shares() {
    let rule = "(add (mul ?x ?y) ?x) => (mul ?x (add ?y 1))";
    let sum = "%m = mul i32 %x, %y  %s = add i32 %m, %x  store i32 %m, ptr %p";
    assert_eq!(extracted(rule, &format!("{sum}  ret i32 %s")).matches("mul").count(), 1);
    let rule = "(sub (or ?x ?y) (and ?x ?y)) => (xor ?x ?y)";
    let difference = "%o = or i32 %x, %y  %a = and i32 %x, %y  %s = sub i32 %o, %a  ret i32 %s";
    assert_eq!(extracted(rule, difference), "xor ret");
}

#[test]
fn an_input_that_a_form_reads_twice_is_frozen() {
    let rule = "(udiv (mul.nuw ?x 6) 3) => (add ?x ?x)";
    assert_eq!(
        extracted(rule, "%m = mul nuw i32 %x, 6  %d = udiv i32 %m, 3  ret i32 %d"),
        "freeze add ret"
    );
}
