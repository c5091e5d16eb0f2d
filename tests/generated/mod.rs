//! Optimizes generated functions and checks that each still does what it did.
//! `docs/correctness.md` describes the checks, and `scripts/campaign` runs them at length.

mod backends;
mod compare;
mod disturbed;
mod generate;
mod model;
mod native;
mod profile;
mod readers;
mod rng;
mod shrink;
mod traps;
mod trial;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use eggopt::{Effort, Restructure};
use quickcheck::Arbitrary;
use regex_lite::{Captures, Regex};

use compare::Pair;
use shrink::Source;
use trial::{Setting, Totals, Trial};

use crate::support::{ROOT, Workspace};

/// The functions in one module. A batch's number is its seed and decides its setting.
const BATCH: usize = 250;
const GUARDED_RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/guarded.rules");

/// A module that defines the functions as `@f0`, `@f1` and so on.
fn module<'a>(functions: impl IntoIterator<Item = &'a String>) -> String {
    let bodies = functions.into_iter().zip(0..).map(|(text, at)| renamed(text, &format!("f{at}")));
    let bodies: String = bodies.collect();
    model::declarations(&bodies) + "\n" + &bodies
}

fn renamed(function: &str, name: &str) -> String {
    let (start, rest) = function.split_once('@').expect("a name");
    format!("{start}@{name}{}", &rest[rest.find('(').expect("parameters")..])
}

/// The text with each mention of a value replaced.
fn substituted(text: &str, name: &str, replacement: &str) -> String {
    let pieces = text.split_inclusive([' ', ',', '\n', '(', ')']);
    let swap = |piece: &str| match piece.strip_prefix(name) {
        Some(end @ (" " | "," | "\n" | ")")) => format!("{replacement}{end}"),
        _ => piece.into(),
    };
    pieces.map(swap).collect()
}

/// The definitions in a module, each with its metadata and attributes written in place.
fn functions(module: &str) -> Vec<String> {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(, !llvm.loop )?([!#]\d+)").unwrap());
    fn expand(text: &str, nodes: &HashMap<&str, &str>) -> String {
        // A loop's node names itself, so it cannot be written in place.
        let content = |it: &Captures| match it.get(1) {
            Some(_) => String::new(),
            None => expand(nodes[&it[2]], nodes),
        };
        match text.contains(['!', '#']) {
            true => NUMBER.replace_all(text, content).into(),
            false => text.into(),
        }
    }
    let node = |line| match str::strip_prefix(line, "attributes ") {
        Some(group) => group.trim_end_matches(" }").split_once(" = { "),
        None => line.split_once(" = ").filter(|(name, _)| name.starts_with('!')),
    };
    let nodes: HashMap<&str, &str> = module.lines().filter_map(node).collect();
    let bodies = module.split("\ndefine ").skip(1).filter_map(|rest| rest.split_once("\n}"));
    let lines =
        |body: &str| body.split_inclusive('\n').map(|it| expand(it, &nodes)).collect::<String>();
    bodies.map(|(body, _)| format!("define {}\n}}\n", lines(body))).collect()
}

/// The contents of the files with this extension, in the order of their names.
fn read_folder(folder: &Path, extension: &str) -> Vec<String> {
    let files = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    let wanted = files.filter(|file| file.path().extension().is_some_and(|it| it == extension));
    wanted.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect()
}

fn arbitrary(number: u64) -> Vec<Source> {
    let mut rng = rng::seeded(number);
    (0..BATCH).map(|_| Source::arbitrary(&mut rng)).collect()
}

fn check_arithmetic(batches: Range<u64>, validated: usize, totals: &mut Totals) {
    for number in batches {
        Trial::new(Setting::numbered(number)).run(&arbitrary(number), validated, totals);
    }
}

fn with_effects(number: u64) -> Vec<Source> {
    let mut rng = rng::seeded(number);
    (0..BATCH).map(|_| Source(generate::function_with_effects(&mut rng))).collect()
}

fn check_effects(batches: Range<u64>, validated: usize, totals: &mut Totals) {
    for number in batches {
        Trial::new(Setting::numbered(number)).run(&with_effects(number), validated, totals);
    }
}

/// Functions with effects and of arithmetic in turn.
fn check_functions(batches: Range<u64>, validated: usize, totals: &mut Totals) {
    for number in batches {
        let mut rng = rng::seeded(number);
        let kinds = [generate::function_with_effects, generate::function].into_iter().cycle();
        let sources: Vec<Source> = kinds.take(BATCH).map(|kind| Source(kind(&mut rng))).collect();
        Trial::new(Setting::numbered(number)).run(&sources, validated, totals);
    }
}

fn check_relations(batches: Range<u64>, validated: usize, totals: &mut Totals) {
    for number in batches {
        let mut rng = rng::seeded(number);
        let sources: Vec<Source> =
            (0..BATCH).map(|_| Source(generate::relational_function(&mut rng))).collect();
        Trial::new(Setting::numbered(number)).run(&sources, validated, totals);
    }
}

/// Every fourth batch is searched deeply where it is small, and the others quickly, which is much faster.
fn synthesizing(number: u64) -> Trial {
    let effort = if number % 4 == 3 { Effort::Medium } else { Effort::Low };
    Trial::new(Setting { synthesizes: true, effort, ..Setting::numbered(number) })
}

fn check_synthesis(batches: Range<u64>, validated: usize, totals: &mut Totals) {
    for number in batches {
        synthesizing(number).run(&arbitrary(number), validated, totals);
    }
}

fn guarded(number: u64) -> Vec<Source> {
    let mut rng = rng::seeded(number);
    (0..BATCH).map(|_| Source(generate::guarded_function(&mut rng))).collect()
}

fn check_guarded(batches: Range<u64>, validated: usize, totals: &mut Totals) {
    for number in batches {
        let setting = Setting { rules: Some(GUARDED_RULES), ..Setting::numbered(number) };
        Trial::new(setting).run(&guarded(number), validated, totals);
    }
}

fn graphs(number: u64) -> Vec<Source> {
    let mut rng = rng::seeded(number);
    (0..BATCH).map(|_| Source(generate::control_flow_graph(&mut rng))).collect()
}

/// Of four batches, two are restructured in full and two as the GPU's costs see fit.
fn check_graphs(batches: Range<u64>, validated: usize, totals: &mut Totals) {
    for number in batches {
        let setting = match number % 4 {
            0 | 1 => Setting { restructure: Restructure::Always, ..Setting::numbered(number) },
            _ => Setting { costs: "amdgpu", ..Setting::numbered(number) },
        };
        Trial::new(setting).run(&graphs(number), validated, totals);
    }
}

/// Functions and graphs in turn.
fn mixed(number: u64, count: usize) -> Vec<Source> {
    arbitrary(number)
        .into_iter()
        .zip(graphs(number))
        .flat_map(<[Source; 2]>::from)
        .take(count)
        .collect()
}

fn check_profiles(batches: Range<u64>, _validated: usize, totals: &mut Totals) {
    for number in batches {
        Trial::new(Setting::numbered(number)).run_profiled(&mixed(number, BATCH), totals);
    }
}

#[test]
fn an_exact_profile_stays_exact() {
    let mut totals = Totals::default();
    for number in 0..6 {
        Trial::new(Setting::numbered(number)).run_profiled(&mixed(number, BATCH / 5), &mut totals);
    }
    totals.expect_no_failure();
    assert!(totals.run > totals.functions / 2, "{}", totals.summary());
}

#[test]
fn generated_functions_keep_their_meaning() {
    let mut totals = Totals::default();
    check_arithmetic(0..6, 15, &mut totals);
    totals.expect_no_failure();
    let is_searching = totals.run > totals.functions / 2 && totals.proved > totals.validated / 2;
    assert!(is_searching && totals.rules.len() > 300, "{}", totals.summary());
}

#[test]
fn functions_with_effects_keep_their_meaning() {
    let mut totals = Totals::default();
    check_effects(0..3, 6, &mut totals);
    totals.expect_no_failure();
    assert!(totals.run > totals.functions / 2, "{}", totals.summary());
}

#[test]
fn implied_tests_and_closed_forms_keep_their_meaning() {
    let mut totals = Totals::default();
    check_relations(0..2, 0, &mut totals);
    totals.expect_no_failure();
    let is_used = |rule: &&str| totals.rules.get(*rule).is_some_and(|&count| count > 10);
    assert!(["implied-test", "delete-loop"].iter().all(is_used), "{:?}", totals.rules);
}

#[test]
fn what_synthesis_finds_keeps_its_meaning() {
    let mut totals = Totals::default();
    for (number, count) in [(0, 60), (1, 60), (2, 40), (3, 10)] {
        synthesizing(number).run(&arbitrary(number)[..count], 2, &mut totals);
    }
    totals.expect_no_failure();
    assert!(totals.rules["synthesize"] as usize > totals.functions / 3, "{:?}", totals.rules);
}

#[test]
fn the_interpreter_sees_a_second_read_of_an_undef() {
    let function =
        |params: &str, body: &str| format!("define i8 @f({params}) {{\nentry:\n{body}}}\n");
    let (once, twice) =
        ("  %r = shl i8 %x, 1\n  ret i8 %r\n", "  %r = add i8 %x, %x\n  ret i8 %r\n");
    for (params, start, is_right) in [
        ("i8 %x", "", false),
        ("i8 noundef %x", "", true),
        ("i8 %y", "  %x = freeze i8 %y\n", true),
        ("i8 %y", "  %x = add i8 %y, 3\n", false),
        ("ptr %p", "  %x = load i8, ptr %p, align 1\n", false),
        ("ptr %p", "  %x = load i8, ptr %p, align 1, !noundef !{}\n", true),
    ] {
        let [before, after] = [once, twice].map(|end| function(params, &format!("{start}{end}")));
        let passes = |strict| Pair::new(before.clone(), after.clone(), strict).interpret().is_ok();
        assert_eq!([passes(true), passes(false)], [is_right, true], "{before}");
        assert!(Pair::new(after.clone(), before.clone(), true).interpret().is_ok(), "{before}");
    }
}

/// Shows that the generated functions are ones in which undef matters.
#[test]
fn ignoring_undef_inputs_is_caught() {
    let sources = arbitrary(0);
    let outcomes =
        Trial::new(Setting { strict_undef: false, ..Setting::numbered(1) }).optimize(&sources);
    let pairs =
        sources.iter().zip(outcomes).map(|(it, new)| Pair::new(it.0.clone(), new.unwrap().0, true));
    let caught = pairs.filter(|pair| pair.interpret().is_err()).count();
    assert!(caught > BATCH / 50, "only {caught} are caught");
}

#[test]
fn rules_with_a_given_test_apply_only_where_it_holds() {
    Workspace::new().eggopt(&["rules", "check", GUARDED_RULES]).expect(0, "0 wrong, 0 unknown");
    let mut totals = Totals::default();
    check_guarded(0..2, 5, &mut totals);
    totals.expect_no_failure();

    let [with, without] = [Some(GUARDED_RULES), None].map(|rules| {
        let outcomes = Trial::new(Setting { rules, ..Setting::numbered(0) }).optimize(&guarded(0));
        outcomes.into_iter().map(|outcome| outcome.ok().map(|it| it.0))
    });
    let affected = with.zip(without).filter(|(with, without)| with != without).count();
    assert!(affected > BATCH / 10, "the rules change only {affected} functions");
}

#[test]
fn restructured_graphs_keep_their_meaning() {
    let mut totals = Totals::default();
    check_graphs(0..4, 2, &mut totals);
    totals.expect_no_failure();
    assert!(totals.run > totals.functions / 2, "{}", totals.summary());
}

/// A structurizer's usual fault is a phi that gets a wrong value. This shows that a run notices.
#[test]
fn a_phi_with_wrong_inputs_is_caught() {
    let input = Regex::new(r"\[ ?[^,]+,").unwrap();
    let spoil = |text: String| {
        let phi = text.lines().rfind(|line| line.contains(" = phi i"))?;
        let spoiled = text.replace(phi, &input.replace_all(phi, "[ 1,"));
        Some(Pair::new(text, spoiled, true))
    };
    // A wrong loop might not end.
    let is_acyclic = |text: &String| !text.contains("icmp sgt");
    let sources = graphs(0).into_iter().map(|it| it.0).filter(is_acyclic);
    let pairs: Vec<Pair> = sources.filter_map(spoil).collect();
    let interpreted = pairs.iter().filter(|pair| pair.interpret().is_err()).count();
    let run = compare::execute(&Vec::from_iter(&pairs)).len();
    println!("of {}, {interpreted} fail in the interpreter and {run} on the host", pairs.len());
    assert!(pairs.len() / 10 < run && run <= interpreted);
}

#[test]
fn functions_that_once_failed_pass_under_many_settings() {
    let folder = Path::new(ROOT).join("fixtures/regressions");
    let modules = read_folder(&folder, "ll");
    let sources: Vec<Source> =
        modules.iter().flat_map(|text| functions(text)).map(Source).collect();
    let mut totals = Totals::default();
    // The last few also cut the functions into parts.
    for number in (0..30).chain([35, 45, 55]) {
        let restructure = if number % 5 == 4 { Restructure::Always } else { Restructure::Auto };
        let setting = Setting { restructure, ..Setting::numbered(number) };
        Trial::new(setting).run(&sources, if number < 7 { sources.len() } else { 0 }, &mut totals);
    }
    totals.expect_no_failure();
    assert!(totals.run > 0, "{}", totals.summary());
}

#[test]
fn damaged_rule_and_cost_files_are_refused_or_usable() {
    let [accepted, refused] = readers::fuzz(0..300);
    assert!(accepted > 10 && refused > 100, "{accepted} accepted, {refused} refused");
}

#[test]
#[ignore = "scripts/campaign runs it"]
fn campaign() {
    let variable = |name: &str| std::env::var(format!("CAMPAIGN_{name}")).expect(name);
    let number = |name| variable(name).parse::<usize>().expect("a number");
    let (seed, count) = (number("SEED") as u64, number("COUNT"));
    if variable("KIND") == "readers" {
        let [accepted, refused] = readers::fuzz(seed..seed + count as u64);
        return println!("{accepted} files were usable, and {refused} refused by name");
    }
    if variable("KIND") == "validator" {
        return println!(
            "{:?}",
            disturbed::check(seed..seed + count.div_ceil(disturbed::BATCH) as u64)
        );
    }
    if variable("KIND") == "backends" {
        return backends::campaign(seed, count);
    }
    let check = match variable("KIND").as_str() {
        "arithmetic" => check_arithmetic,
        "effects" => check_effects,
        "graphs" => check_graphs,
        "guarded" => check_guarded,
        "synthesis" => check_synthesis,
        "relations" => check_relations,
        "profiles" => check_profiles,
        _ => check_functions,
    };
    let mut totals = Totals::default();
    for batch in (seed..).take(count.div_ceil(BATCH)) {
        check(batch..batch + 1, (BATCH * number("VALIDATE")).div_ceil(100), &mut totals);
        totals.reports.drain(..).for_each(|report| println!("{report}"));
        println!("to seed {batch}: {}", totals.summary());
    }
    let listing = Workspace::new().eggopt(&["rules", "list"]).text;
    let names = listing.lines().filter_map(|line| line.split_whitespace().nth(1));
    let (used, idle): (Vec<&str>, Vec<&str>) =
        names.partition(|name| totals.rules.contains_key(*name));
    println!("functions for each rule: {:?}", totals.rules);
    println!("{} rules took part in a kept rewrite; these did not: {}", used.len(), idle.join(" "));
    totals.expect_no_failure();
}
