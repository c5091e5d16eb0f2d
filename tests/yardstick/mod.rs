//! Measures extraction and placement against the exact solution, on the same e-graph.
//!
//! It needs the optimizer's insides, so it is built with the unit tests.

mod exact;

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Settings;
use crate::analysis::Analyses;
use crate::analysis::facts::UndefPolicy;
use crate::cost::{Charge, Model, Price, Pricer, Selection, TargetCosts};
use crate::edit::{Judge, Style, Transaction};
use crate::egraph::{self, RuleIndex};
use crate::ir::{Editor, Function, Op, Type, Value};
use crate::llvm::{Llvm, Module};
use crate::passes::motion::{gvn::Gvn, hoist::Hoist, sink::Sink};
use crate::passes::{Context, Pass};
use crate::rules::RuleSet;
use crate::{extract, target};

const MAX_INSTRUCTIONS: usize = 100;
const SOLVER_TIME: Duration = Duration::from_secs(5);

/// A target on which each op costs its own weight, whatever is around it.
struct Additive;
struct Estimates<'m>(Box<dyn Selection + 'm>);

impl TargetCosts for Additive {
    fn selection<'m>(
        &self,
        model: &'m Model,
        editor: &Editor,
        analyses: &Analyses,
    ) -> Box<dyn Selection + 'm> {
        Box::new(Estimates(target::of(model).selection(model, editor, analyses)))
    }
}

impl Selection for Estimates<'_> {
    fn charge(&self, _: &Pricer, editor: &Editor, value: Value) -> Charge {
        Charge { here: self.estimate(editor[value].op, editor[value].ty), ..Charge::default() }
    }

    fn estimate(&self, op: Op, ty: Type) -> f32 {
        self.0.estimate(op, ty)
    }
}

/// Sums over the functions that were solved.
#[derive(Debug, Default)]
struct Totals {
    small: usize,
    solved: usize,
    optimal: usize,
    input: Price,
    exact: Price,
    /// Where eggopt is cheaper, by a move that the program cannot state, it counts as equal.
    found: Price,
}

impl Totals {
    fn add(&mut self, function: Function, model: &Model, rules: &RuleIndex) {
        let (name, instructions) = (function.name.clone(), function.insts().count() as u32);
        let allowance = Settings::new(rules, model, "").allowance(instructions, None);
        let mut transaction = Transaction::new(
            function.clone(),
            &Additive,
            model,
            &rules.set,
            Judge::new(Style::Best),
        );
        let known = transaction.facts(UndefPolicy::Literal);
        let part = egraph::Part::whole(&transaction.editor, allowance.fuel, None);
        let mut saturated =
            egraph::saturate(&transaction.editor, &known, rules, allowance.fuel, &part, false);
        // They speak of one value, and the program knows only classes.
        saturated.offers.clear();
        self.small += 1;
        let Some(exact) = exact::least_price(&transaction, &saturated, SOLVER_TIME) else { return };
        let input: Price = transaction.editor.insts().map(|value| transaction.price(value)).sum();
        assert!(exact <= input, "the input is a solution too, in {name}");
        let start = transaction.mark();
        extract::Extraction::new(&rules.set, allowance.breadth, None)
            .extract(&mut transaction, &saturated);
        for pass in [&Gvn as &dyn Pass, &Hoist, &Sink] {
            pass.run(&mut transaction, &Context::new(&function, UndefPolicy::Literal));
        }
        let found = (input + transaction.change_since(start)).max(exact);
        // Less than this is a matter of IR instructions that cost nothing.
        let is_optimal = found - exact < 100;
        if !is_optimal {
            println!("{name}: input {input}, found {found}, exact {exact}");
        }
        self.solved += 1;
        self.optimal += usize::from(is_optimal);
        self.input += input;
        self.exact += exact;
        self.found += found;
    }

    fn excess(&self) -> f64 {
        self.found as f64 / self.exact as f64 - 1.0
    }
}

fn measure(folder: &Path) -> Totals {
    let mut model = Model::load(Path::new("aarch64")).unwrap();
    (model.objective, model.thresholds.rewrite) = (crate::Objective::SIZE, 0.0);
    let (llvm, rules) = (Llvm::load(None).unwrap(), RuleIndex::new(RuleSet::embedded()));
    let files = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let is_ir = |path: &PathBuf| path.extension().is_some_and(|it| it == "ll" || it == "bc");
    let mut totals = Totals::default();
    for path in files.map(|file| file.unwrap().into_path()).filter(is_ir) {
        let bytes = std::fs::read(&path).unwrap();
        let module = Module::read(llvm, &path.to_string_lossy(), &bytes, None).unwrap();
        for (function, _) in module.lift() {
            if function.insts().count() <= MAX_INSTRUCTIONS {
                totals.add(function, &model, &rules);
            }
        }
    }
    let Totals { small, solved, optimal, input, exact, found } = totals;
    println!(
        "{solved} of {small} small functions solved; eggopt is optimal on {optimal}\n\
         input {input}, eggopt {found}, exact {exact}: {:.2}% above the optimum",
        100.0 * totals.excess()
    );
    totals
}

#[test]
fn extraction_is_near_the_optimum_on_the_fixtures() {
    let totals = measure(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/rewrites"));
    assert!(totals.solved > 30 && totals.exact < totals.input, "{totals:?}");
    assert!(totals.excess() < 0.01, "{totals:?}");
}

#[test]
#[ignore = "scripts/yardstick runs it"]
fn on_a_corpus() {
    measure(Path::new(&std::env::var_os("YARDSTICK_CORPUS").expect("a corpus")));
}
