use super::{Bar, Judge, Style, Transaction};
use crate::cost::Model;
use crate::ir::{Function, Rng, random_edit, random_function};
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
