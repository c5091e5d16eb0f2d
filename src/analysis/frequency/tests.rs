//! Compares with what LLVM's own analyses print, and checks that flow is conserved.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::*;
use crate::llvm::{Format, Llvm, Module, lift_text};

fn lift(bytes: &[u8]) -> Vec<(Function, Vec<String>)> {
    let module = Module::read(Llvm::load(None).unwrap(), "test", bytes, None).unwrap();
    module
        .lift()
        .into_iter()
        .map(|(function, binding)| (function, binding.names().blocks.raw))
        .collect()
}

fn analyze(text: &str) -> Frequencies {
    let function = lift_text(text);
    Frequencies::new(&function, &Cfg::new(&function))
}

/// LLVM's frequencies by the names of the blocks, for each function.
fn llvms(bytes: &[u8]) -> Vec<HashMap<String, f64>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut opt = Command::new("opt-22");
    let output = opt.args(["-disable-output", "-passes=print<block-freq>"]).arg(file.path());
    let output = output.output().expect("scripts/test installs opt-22");
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{text}");
    let block = |line: &str| {
        let (name, rest) = line.strip_prefix(" - ")?.split_once(": float = ")?;
        Some((format!("%{name}"), rest.split_once(',')?.0.parse().unwrap()))
    };
    let functions = text.split("\nblock-frequency-info: ").skip(1);
    functions.map(|it| it.lines().filter_map(block).collect()).collect()
}

/// Sums over either the reducible functions or the others.
#[derive(Debug, Default)]
struct Agreement {
    functions: usize,
    blocks: usize,
    /// Blocks within 1% of LLVM's frequency.
    close: usize,
    differing: Vec<String>,
}

/// Adds to the agreement on reducible functions, and to that on irreducible ones.
fn compare(bytes: &[u8], sums: &mut [Agreement; 2]) {
    let module = Module::read(Llvm::load(None).unwrap(), "test", bytes, None).unwrap();
    // LLVM prints only the names that blocks have.
    module.lift().iter().for_each(|it| it.1.name_the_unnamed(|number| format!("n.{number}")));
    let named = module.write(Format::Text);
    let (functions, theirs) = (lift(&named), llvms(&named));
    assert_eq!(functions.len(), theirs.len());
    for ((function, names), theirs) in functions.iter().zip(theirs) {
        let cfg = Cfg::new(function);
        let (ours, sum) =
            (Frequencies::new(function, &cfg), &mut sums[usize::from(cfg.irreducible)]);
        let mut first_difference = None;
        for &block in &cfg.order {
            let name = &names[block.index()];
            let (ours, theirs) = (ours.of(block), theirs[&name.replace('"', "")]);
            // LLVM rounds small probabilities coarsely.
            let ratio = (ours.max(theirs) + 1e-4) / (ours.min(theirs) + 1e-4);
            sum.close += usize::from(ratio < 1.01);
            if ratio >= 1.01 && first_difference.is_none() {
                first_difference = Some(format!("@{} {name}: {ours}, not {theirs}", function.name));
            }
        }
        (sum.functions, sum.blocks) = (sum.functions + 1, sum.blocks + cfg.order.len());
        sum.differing.extend(first_difference);
    }
}

fn compare_folder(folder: &Path) -> [Agreement; 2] {
    let mut sums = Default::default();
    for file in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let path = file.unwrap().into_path();
        if path.extension().is_some_and(|it| it == "ll" || it == "bc") {
            compare(&std::fs::read(path).unwrap(), &mut sums);
        }
    }
    sums
}

#[test]
fn frequencies_are_llvms_on_the_fixtures() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    for (folder, least_blocks) in [("frequency", 50), ("rewrites", 100), ("amdgpu", 50)] {
        let [reducible, _] = compare_folder(&fixtures.join(folder));
        assert!(
            reducible.blocks > least_blocks && reducible.differing.is_empty(),
            "{reducible:#?}"
        );
    }
}

const DECLARATIONS: &str = "declare void @cold() cold\ndeclare void @fail() noreturn\n";

/// Most edges are short and go forward. Each block leads to the next, unless it may be a dead end.
fn random_function(seed: u64, has_rare_blocks: bool) -> String {
    const TESTS: [&str; 10] = [
        "icmp eq i32 %x, 0",
        "icmp ne i32 %x, -1",
        "icmp slt i32 %x, 1",
        "icmp sgt i32 %x, -1",
        "icmp ult i32 %x, 9",
        "icmp eq ptr %p, null",
        "fcmp une float %f, 1.0",
        "fcmp oeq float %f, 1.0",
        "fcmp olt float %f, 1.0",
        "trunc i32 %x to i1",
    ];
    let mut random = SplitMix64::seed_from_u64(seed);
    let mut below = |bound: usize| random.next_u64() as usize % bound;
    let count = 3 + below(14);
    let mut text = format!("define void @f{seed}(i32 %x, ptr %p, float %f) {{\n");
    for block in 0..count {
        let (next, kind) = (format!("label %b{}", block + 1), below(12));
        let mut target = || {
            let to =
                if below(3) == 0 { block.saturating_sub(below(4)) } else { block + 2 + below(3) };
            format!("label %b{}", to.clamp(1, count))
        };
        let (other, third) = (target(), target());
        let body = match kind {
            0 => format!("br {next}"),
            1 => format!("switch i32 %x, {next} [i32 1, {other} i32 2, {third} i32 3, {third}]"),
            2 if has_rare_blocks && block > 1 => "call void @fail()\nunreachable".into(),
            3 if has_rare_blocks => format!("call void @cold()\nbr {next}"),
            _ => {
                let edges = if below(2) == 0 { [next, other] } else { [other, next] }.join(", ");
                let weights =
                    [1 + below(300), 1 + below(300)].map(|it| format!("i32 {it}")).join(", ");
                let prof = if kind > 9 {
                    format!(", !prof !{{!\"branch_weights\", {weights}}}")
                } else {
                    String::new()
                };
                format!("%c{block} = {}\nbr i1 %c{block}, {edges}{prof}", TESTS[below(TESTS.len())])
            }
        };
        writeln!(text, "b{block}:\n{body}").unwrap();
    }
    text + &format!("b{count}:\nret void\n}}\n")
}

fn random_module(has_rare_blocks: bool) -> Vec<u8> {
    let functions = (0..1000).map(|seed| random_function(seed, has_rare_blocks));
    (functions.collect::<String>() + DECLARATIONS).into_bytes()
}

#[test]
fn frequencies_are_llvms_on_random_graphs() {
    let mut sums = Default::default();
    compare(&random_module(false), &mut sums);
    assert!(sums[0].functions > 300 && sums[0].differing.is_empty(), "{:#?}", sums[0]);

    // Where two rare blocks bear on a third, LLVM's answer depends on the order of its work list.
    let mut sums = Default::default();
    compare(&random_module(true), &mut sums);
    assert!(sums[0].close * 100 > sums[0].blocks * 97, "{:#?}", sums[0]);
}

/// LLVM only approximates irreducible cycles, so it is no yardstick for those.
#[test]
fn each_block_runs_as_often_as_the_edges_into_it() {
    let mut irreducible = 0;
    for (function, _) in lift(&random_module(false)) {
        let cfg = Cfg::new(&function);
        let frequencies = Frequencies::new(&function, &cfg);
        let mut entering: IndexVec<Block, f64> = index_vec![0.0; function.blocks.len()];
        entering[Block::ENTRY] = 1.0;
        for &block in &cfg.order {
            for (&succ, share) in function[block].succs.iter().zip(frequencies.probabilities(block))
            {
                entering[succ] += frequencies.of(block) * share;
            }
        }
        for &block in &cfg.order {
            assert!(
                (entering[block] / frequencies.of(block) - 1.0).abs() < 1e-9,
                "{}",
                function.name
            );
        }
        irreducible += usize::from(cfg.irreducible);
    }
    assert!(irreducible > 100);
}

/// The blocks are the entry, the headers, the latches from the innermost out, and the exit.
fn nest(depth: usize, prof: &str) -> String {
    let mut text = String::from("define void @f(i1 %c) {\nentry:\nbr label %h0\n");
    for level in 0..depth {
        writeln!(text, "h{level}:\nbr label %h{}", level + 1).unwrap();
    }
    for (place, level) in (depth..).zip((0..depth).rev()) {
        writeln!(text, "h{place}:\nbr i1 %c, label %h{level}, label %h{}{prof}", place + 1)
            .unwrap();
    }
    text + &format!("h{}:\nret void\n}}\n", 2 * depth)
}

#[test]
fn what_follows_a_nest_runs_once_however_hot_the_nest_is() {
    let hot = ", !prof !{!\"branch_weights\", i32 999999999, i32 1}";
    for (depth, prof, innermost) in
        [(3, hot, 1e27), (12, "", 32_f64.powi(12)), (100, "", MAX_FREQUENCY)]
    {
        let frequencies = analyze(&nest(depth, prof));
        assert!((frequencies.of(Block::new(depth)) / innermost - 1.0).abs() < 1e-3, "{depth}");
        assert!((frequencies.of(Block::new(2 * depth + 1)) - 1.0).abs() < 1e-9, "{depth}");
    }
}

#[test]
fn a_nest_too_deep_to_solve_gets_a_rough_answer() {
    let depth = 5000;
    let (frequencies, reached) = Limit::count_during(|| analyze(&nest(depth, "")));
    assert!(reached.contains_key("frequency-steps"));
    let of = |index| frequencies.of(Block::new(index));
    assert_eq!([of(1), of(2), of(depth), of(2 * depth + 1)], [32.0, 1024.0, 32_f64.powi(8), 1.0]);
}

fn diamond(attributes: &str, weights: &str) -> String {
    format!(
        "define void @f(i1 %c, i1 %d) {attributes} {{
         entry: br i1 %c, label %left, label %right, !prof !{{!\"branch_weights\", {weights}}}
         left: br i1 %d, label %right, label %left
         right: ret void
         }}"
    )
}

#[test]
fn evidence_tells_counts_from_hints_and_guesses() {
    use Evidence::*;
    let counted = "!prof !{!\"function_entry_count\", i64 9}";
    for (attributes, weights, at_entry, overall) in [
        (counted, "i32 0, i32 9", Measured, Measured),
        (counted, "i32 4, i32 5", Measured, Guess),
        (counted, "!\"expected\", i32 0, i32 2000", Hint, Hint),
        ("", "i32 0, i32 9", Hint, Hint),
    ] {
        let frequencies = analyze(&diamond(attributes, weights));
        let at = |index| frequencies.evidence_at(Block::new(index));
        assert_eq!((at(0), at(1), frequencies.evidence()), (at_entry, Guess, overall), "{weights}");
    }
}

#[test]
fn attributes_and_a_profile_ask_for_small_code() {
    let text = include_str!("../../../fixtures/frequency/profiled.ll");
    let functions = lift(text.as_bytes());
    for (function, _) in &functions {
        let traits = &function.traits;
        assert_eq!(
            traits.wants_small_code,
            function.name.starts_with("small_"),
            "{}",
            function.name
        );
        assert_eq!(traits.count_thresholds.map(|it| (it.hot, it.cold)), Some((5000, 20)));
    }
    let counts: Vec<_> = functions.iter().map(|it| it.0.traits.entry_count).take(4).collect();
    assert_eq!(counts, [Some(21), Some(20), None, None]);
}
