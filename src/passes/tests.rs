//! Each pass alone, on a few lines of IR.

use super::{Context, Freezes, Pass, cfg, freeze, motion, phi};
use crate::analysis::facts::UndefPolicy;
use crate::cost::Model;
use crate::edit::{Judge, Style, Transaction};
use crate::ir::{Block, Function, Op, verify};
use crate::llvm::lift_text;
use crate::rules::RuleSet;
use crate::target;

fn run(pass: &dyn Pass, body: &str) -> Function {
    // With a count of calls, branch weights are measurements and no mere hints.
    let head = "define i32 @f(i1 %c, i32 %x, i32 %y) !prof !{!\"function_entry_count\", i64 8}";
    let input = lift_text(&format!("{head} {{\n{body}\n}}"));
    let (model, rules) = (Model::shipped("aarch64").unwrap(), RuleSet::default());
    let mut transaction =
        Transaction::new(input.clone(), target::of(model), model, &rules, Judge::new(Style::Best));
    let facts = &transaction.facts(UndefPolicy::Literal);
    let context = Context {
        freezes: Freezes::PushFreely,
        facts,
        ..Context::new(&input, UndefPolicy::Literal)
    };
    pass.run(&mut transaction, &context);
    let output = transaction.editor.finish();
    assert_eq!(verify(&output), Ok(()));
    output
}

/// The ops, with a bar between blocks.
fn ops(function: &Function) -> String {
    let names = |block: Block| {
        function[block].insts.iter().map(|&it| function[it].op.name()).collect::<Vec<_>>().join(" ")
    };
    function.live_blocks().map(names).collect::<Vec<_>>().join(" | ")
}

const TRIANGLE: &str = "e: %l = icmp ult i32 %x, 9
    br i1 %l, label %t, label %j, !prof !{!\"branch_weights\", i32 3, i32 5}
    t: %a = add i32 %x, %y  br label %j
    j: %p = phi i32 [%a, %t], [%x, %e]  ret i32 %p";
const ARMS: &str = "e: br i1 %c, label %t, label %f
    t: %a = mul i32 %x, %y  ret i32 %a
    f: %b = mul i32 %y, %x  ret i32 %b";

#[test]
fn each_pass_does_what_its_file_says() {
    let cases: [(&dyn Pass, &str, &str); _] = [
        (
            &motion::gvn::Gvn,
            "%a = mul i32 %x, %y  %b = mul i32 %y, %x  %s = sub i32 %a, %b  ret i32 %s",
            "mul sub ret",
        ),
        (&motion::hoist::Hoist, ARMS, "mul br | ret | ret"),
        (&cfg::if_conversion::IfConversion, TRIANGLE, "icmp add select br | ret"),
        (&cfg::simplify_cfg::SimplifyCfg, &TRIANGLE.replace("i1 %l", "i1 false"), "br | ret"),
        (
            &freeze::push::PushFreezes,
            "%a = add nsw i32 %x, 1  %f = freeze i32 %a  ret i32 %f",
            "freeze add ret",
        ),
        (
            &freeze::thaw::ThawConditions,
            "%l = icmp ult i32 %x, 9  %f = freeze i1 %l  %s = select i1 %f, i32 %x, i32 %y  ret i32 %s",
            "icmp select ret",
        ),
        (
            &phi::resolve_arms::ResolveArms,
            "%s = select i1 %c, i32 %x, i32 %y  %m = mul i32 %s, %s  %t = select i1 %c, i32 %m, i32 0  ret i32 %t",
            "mul select ret",
        ),
        (
            &phi::simplify_cycles::SimplifyCycles,
            "e: br label %l  l: %p = phi i32 [%x, %e], [%p, %l]  br i1 %c, label %l, label %d  d: ret i32 %p",
            "br | br | ret",
        ),
    ];
    for (pass, input, expected) in cases {
        assert_eq!(ops(&run(pass, input)), expected, "{}", pass.name_and_rules().0);
    }
}

#[test]
fn a_select_has_the_weights_of_its_branch_and_speculated_code_no_location() {
    let output = run(&cfg::if_conversion::IfConversion, TRIANGLE);
    let find = |op| &output[output.insts().find(|&it| output[it].op == op).unwrap()];
    assert_eq!(find(Op::Select).weights, Some([3, 5]));
    assert!(find(Op::Select).located && !find(Op::Add).located);
}

#[test]
fn a_hoisted_select_has_the_weights_of_neither_arm() {
    let select = "= select i1 %l, i32 %x, i32 %y, !prof !{!\"branch_weights\", i32 9, i32 0}";
    let arms = ARMS
        .replace("= mul i32 %x, %y", select)
        .replace("= mul i32 %y, %x", &select.replace('9', "1"));
    let output = run(&motion::hoist::Hoist, &arms.replace("e: ", "e: %l = icmp eq i32 %x, 3 "));
    assert!(
        ops(&output).starts_with("icmp select")
            && output.insts().all(|it| output[it].weights.is_none())
    );
}
