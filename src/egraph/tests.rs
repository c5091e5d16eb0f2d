//! Each test saturates a few instructions under a few rules, and asks what reaches what.

use super::*;
use crate::analysis::facts::{UndefPolicy, analyze};
use crate::ir::{Editor, Limit, Value};
use crate::rules::{RuleSet, Widths};

const FUEL: Fuel = Fuel {
    iterations: 8,
    base_nodes: 500,
    growth: 1,
    detours: 4,
    depth: 3,
    revisits_selects: true,
    ignores_undef: false,
    is_regional: false,
    cuts: Cuts::USUAL,
};
const SUB_SELF: &str = "(rule sub-self (sub ?x ?x) => 0)";
const DOUBLE: &str = "(rule double (mul ?x 2) == (shl ?x 1))";
const ADD_ZERO: &str = "(rule add-zero (add ?x 0) == ?x)";

struct Run {
    saturated: Saturated,
    /// Each instruction, by the first word of its line.
    values: Vec<(&'static str, Value)>,
}

impl Run {
    /// `body` has instructions between semicolons. Of its parameters, only `%u` may be poison or undef.
    fn with(fuel: Fuel, rules: &str, body: &'static str) -> Self {
        let lines = body.replace(';', "\n");
        let text =
            format!("define void @f(i8 noundef %x, i8 noundef %y, i8 %u) {{ {lines}\nret void }}");
        let editor = Editor::new(crate::llvm::lift_text(&text));
        let mut set = RuleSet::default();
        set.add_source("test", format!("(version 1) {rules}").as_bytes()).unwrap();
        set.allow(std::iter::repeat_n(Widths::ALL, set.len()));
        let facts = analyze(&editor, editor.cfg(), UndefPolicy::Strict);
        let part = Part::whole(&editor, fuel, None);
        let saturated = saturate(&editor, &facts, &RuleIndex::new(set), fuel, &part, false);
        let words = body.split(';').filter_map(|line| line.split_whitespace().next());
        let insts = words.filter(|word| !word.ends_with(':')).zip(editor.insts());
        Self { saturated, values: insts.chain([("%y", editor.params[1])]).collect() }
    }

    fn value(&self, name: &str) -> Value {
        self.values.iter().find(|entry| entry.0 == name).expect(name).1
    }

    fn class(&self, name: &str) -> Id {
        self.saturated.graph.find(self.saturated.classes[self.value(name)].expect(name))
    }

    /// Whether `%a` may become `%b`, and whether `%b` may become `%a`.
    fn reaches(&self) -> [bool; 2] {
        let [a, b] = ["%a", "%b"].map(|name| self.class(name));
        [(a, b), (b, a)].map(|(from, to)| self.saturated.graph.reach(from).contains(&to))
    }

    fn constant(&self, name: &str) -> Option<u128> {
        self.saturated.graph.int(self.class(name))
    }
}

fn run(rules: &str, body: &'static str) -> Run {
    Run::with(FUEL, rules, body)
}

#[test]
fn only_an_exact_match_of_a_rule_that_holds_both_ways_merges() {
    let plain = "%a = mul i8 %x, 2; %b = shl i8 %x, 1";
    assert_eq!(run(DOUBLE, plain).reaches(), [true, true]);
    assert_eq!(run(&DOUBLE.replace("==", "=>"), plain).reaches(), [true, false]);
    assert_eq!(run(DOUBLE, "%a = mul nsw i8 %x, 2; %b = shl i8 %x, 1").reaches(), [true, false]);
}

#[test]
fn congruence_follows_a_merge_but_does_not_cross_an_edge() {
    let body = "%m = mul i8 %x, 2; %s = shl i8 %x, 1; %a = xor i8 %m, %y; %b = xor i8 %s, %y";
    assert_eq!(run(DOUBLE, body).reaches(), [true, true]);
    assert_eq!(run(&DOUBLE.replace("==", "=>"), body).reaches(), [false, false]);
}

#[test]
fn a_match_across_an_edge_gives_only_an_edge() {
    let body = "%zero = sub i8 %x, %x; %a = add i8 %y, %zero; %b = add i8 %y, 0";
    assert_eq!(run(&format!("{SUB_SELF} {ADD_ZERO}"), body).reaches(), [true, false]);
}

#[test]
fn bits_cross_an_edge_but_not_poison_does_not() {
    let run = run(SUB_SELF, "%p = add nsw i8 %x, %y; %a = sub i8 %p, %p; %b = sub i8 %u, %u");
    assert_eq!([run.constant("%a"), run.constant("%b")], [Some(0), None]);
    assert!(!run.saturated.graph.facts(run.class("%a")).not_poison);
}

#[test]
fn bits_cross_a_freeze_only_of_a_well_defined_value() {
    let body = "%p = and i8 %x, 1; %q = and i8 %u, 1; %a = freeze i8 %p; %b = freeze i8 %q";
    let run = run("", body);
    assert_eq!(["%a", "%b"].map(|it| run.saturated.graph.facts(run.class(it)).umax()), [1, 255]);
}

#[test]
fn a_rule_reads_a_value_twice_only_if_it_is_not_undef() {
    let rule = "(rule twice (mul ?x 2) => (add ?x ?x))";
    assert_eq!(run(rule, "%a = mul i8 %x, 2; %b = add i8 %x, %x").reaches(), [true, false]);
    assert_eq!(run(rule, "%a = mul i8 %u, 2; %b = add i8 %u, %u").reaches(), [false, false]);
}

#[test]
fn a_condition_simplifies_its_select_and_stays_out_of_the_graph() {
    let body = "%c = icmp eq i8 %x, 0; %sum = add i8 %y, %x;
        %a = select i1 %c, i8 %sum, i8 7; %b = select i1 %c, i8 %y, i8 7";
    let run = run(ADD_ZERO, body);
    assert_eq!(run.reaches(), [true, false]);
    assert_eq!(run.saturated.graph.reach(run.class("%sum")).len(), 1);
    assert_eq!(run.constant("%c"), None);
}

#[test]
fn a_branch_gives_an_offer_only_to_what_it_dominates() {
    let body = "%c = icmp eq i8 %x, 0; br i1 %c, label %zero, label %end;
        zero:; %a = add i8 %y, %x; br label %end; end:; %b = add i8 %y, %x";
    let run = run(ADD_ZERO, body);
    let Saturated { graph, offers, .. } = &run.saturated;
    let offered = Vec::from_iter(offers.iter().map(|it| (it.value, graph.find(it.class))));
    assert_eq!(offered, [(run.value("%a"), run.class("%y"))]);
    assert_eq!(graph.reach(run.class("%a")).len(), 1);
}

#[test]
fn fuel_bounds_the_detours_in_a_row_and_the_iterations() {
    let rules = "(rule one (mul ?x 2) => (shl ?x 1)) (rule two (shl ?x 1) => (add ?x ?x))";
    let outcome = |fuel| {
        let run = Run::with(fuel, rules, "%a = mul i8 %x, 2; %b = add i8 %x, %x");
        (run.reaches()[0], run.saturated.limit)
    };
    assert_eq!(outcome(Fuel { detours: 2, ..FUEL }), (true, None));
    assert_eq!(outcome(Fuel { detours: 1, ..FUEL }), (false, None));
    assert_eq!(outcome(Fuel { iterations: 1, ..FUEL }), (false, Some("iterations")));
    assert_eq!(outcome(Fuel { base_nodes: 2, growth: 0, ..FUEL }), (false, Some("nodes")));
}

#[test]
fn limits_are_counted_alike_on_any_number_of_threads() {
    // Each product matches in eight ways, and there are more of them than one task searches.
    let rule = "(rule r (mul (add ?a ?b) (add ?c ?d)) => ?a)";
    let product = |n| format!("%s{n} = add i8 %s{}, %y; %p{n} = mul i8 %s{n}, %s0;", n - 1);
    let body = String::from("%s0 = add i8 %x, %y;") + &String::from_iter((1..3000).map(product));
    let body: &str = body.leak();
    let count = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            Limit::count_during(|| Run::with(Fuel { iterations: 1, ..FUEL }, rule, body)).1
        })
    };
    let alone = count(1);
    assert!(alone["matches-of-a-rule"] >= 2999, "{alone:?}");
    assert_eq!(count(3), alone);
}
