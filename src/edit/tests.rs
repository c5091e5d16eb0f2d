use std::collections::BTreeMap;

use super::{Bar, Judge, Style, Transaction};
use crate::analysis::facts::UndefPolicy;
use crate::cost::Model;
use crate::ir::{Function, Rng, random_edit, random_function, verify};
use crate::llvm::lift_text;
use crate::optimize::pipeline::ROUND;
use crate::passes::Context;
use crate::rules::{RuleId, RuleSet};
use crate::target;

const RANDOM: RuleId = RuleId { name: "random", family: "test" };

fn open<'m>(function: Function, costs: &str, rules: &'m RuleSet) -> Transaction<'m> {
    let model = Model::shipped(costs).unwrap();
    Transaction::new(function, target::of(model), model, rules, Judge::new(Style::Best))
}

/// On a GPU an edit may change what is uniform, which is known only after a refresh.
#[test]
fn prices_that_follow_edits_and_undos_equal_those_computed_anew() {
    let rules = RuleSet::default();
    for seed in 0..90 {
        let (rng, costs) =
            (&mut Rng::new(seed), ["aarch64", "x86-64", "amdgpu"][seed as usize % 3]);
        let mut transaction = open(random_function(rng, 10), costs, &rules);
        let mut marks = vec![transaction.mark()];
        for step in 0..40 {
            if rng.below(8) == 0 {
                marks.truncate(1 + rng.below(marks.len()));
                transaction.undo(marks[marks.len() - 1]);
            }
            let bar = [Bar::Rewrite, Bar::Forced][rng.below(2)];
            transaction.attempt_with(RANDOM, bar, |editor| random_edit(editor, rng, 10));
            (costs == "amdgpu").then(|| transaction.refresh());
            marks.push(transaction.mark());
            let mut anew = open(transaction.editor.snapshot(), costs, &rules);
            for value in anew.editor.values.indices() {
                assert_eq!(
                    transaction.price(value),
                    anew.price(value),
                    "{seed}, {step}, {value:?}"
                );
            }
            let start = transaction.cost_at(marks[0]).price;
            assert_eq!(start + transaction.change_since(marks[0]), anew.refresh().price);
        }
    }
}

#[test]
fn an_edit_stays_only_if_it_pays_and_the_first_few_can_be_kept() {
    let (rules, rng) = (RuleSet::default(), &mut Rng::new(7));
    let mut transaction = open(random_function(rng, 10), "aarch64", &rules);
    let mut prices = vec![transaction.refresh().price];
    for _ in 0..60 {
        let is_kept = transaction.attempt_whole(RANDOM, |editor| random_edit(editor, rng, 10));
        let (price, last) = (transaction.refresh().price, prices[prices.len() - 1]);
        assert!(if is_kept { price < last } else { price == last });
        prices.extend(is_kept.then_some(price));
    }
    assert!(prices.len() > 3);
    for (count, price) in prices.into_iter().enumerate().rev() {
        transaction.keep_first(count);
        assert_eq!(transaction.refresh().price, price);
    }
}

/// Chaos forces what the random edits do not make: flow blocks, new orders and if-conversion.
#[test]
fn whatever_the_passes_do_undoes_to_the_input() {
    let (rules, model) = (RuleSet::default(), Model::shipped("amdgpu").unwrap());
    let (gpu, mut used) = (target::of(model), BTreeMap::new());
    for seed in 0..40 {
        let input =
            if seed == 0 { lift_text(FORK) } else { random_function(&mut Rng::new(seed), 12) };
        let mut transaction =
            Transaction::new(input.clone(), gpu, model, &rules, Judge::new(Style::Chaos { seed }));
        let start = transaction.mark();
        transaction.is_forced = true;
        for pass in gpu.recipes()[0].after.iter().map(|it| &*it.pass).chain(ROUND.iter().copied()) {
            pass.run(&mut transaction, &Context::new(&input, UndefPolicy::Strict));
            assert_eq!(verify(&transaction.editor.snapshot()), Ok(()));
        }
        used.extend(transaction.rules_since(start));
        transaction.undo(start);
        assert!(
            transaction.editor.values == input.values && transaction.editor.blocks == input.blocks
        );
        assert_eq!(transaction.change_since(start), 0);
    }
    assert!(
        ["flow-edge", "reorder", "flatten"].iter().all(|&it| used.contains_key(it)),
        "{used:?}"
    );
}

const FORK: &str = "define i32 @f(i1 %c, i32 %x, <2 x i32> %v, ptr %p) {
    e: %late = mul i32 %x, %x  store i32 %x, ptr %p  br i1 %c, label %t, label %f
    t: %a = extractelement <2 x i32> %v, i32 0  store i32 1, ptr %p  br label %j
    f: %b = load i32, ptr %p  br label %j
    j: %r = phi i32 [%a, %t], [%b, %f]  %s = add i32 %r, %late  ret i32 %s }";
