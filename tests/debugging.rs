//! What helps to develop a pass: the list of passes, dumps, the limit on edits and the log.

use crate::support::{ROOT, assert_says, eggopt, feed, messages, optimize, text};

const FIXTURE: &str = "fixtures/rewrites/phi.ll";

fn said(args: &[&str], log: Option<&str>) -> String {
    let mut command = eggopt(ROOT, &[&[FIXTURE, "-q"], args].concat());
    messages(feed(command.envs(log.map(|level| ("EGGOPT_LOG", level))), b""), 0)
}

#[test]
fn each_listed_pass_runs_and_shows_the_function_after_it() {
    let list = text(&mut eggopt(ROOT, &["--print-passes"]), b"");
    let dumps = |costs| {
        said(&["--print-after", "all", "--costs", costs, "--chaos", "1", "--effort", "high"], None)
    };
    let dumps = dumps("amdgpu") + &dumps("aarch64");
    assert_says(&list, "\nsaturate ");
    for pass in list.lines().filter_map(|line| line.split(' ').next()) {
        assert_says(&dumps, &format!("; *** IR Dump After {pass} on "));
    }
    let refused = feed(&mut eggopt(ROOT, &[FIXTURE, "--print-after", "gnv"]), b"");
    assert_says(&messages(refused, 2), "--print-passes");
}

#[test]
fn the_last_dump_is_the_output_and_a_worker_passes_it_on() {
    let dumps = said(&["--print-after", "merge-blocks"], None);
    let output = optimize(FIXTURE, "", &[]).0;
    let bodies: Vec<&str> =
        dumps.split("; *** ").filter_map(|dump| Some(dump.split_once('\n')?.1)).collect();
    assert!(bodies.len() > 2 && bodies.iter().all(|body| output.contains(body)), "{dumps}");
    assert_eq!(said(&["--print-after", "merge-blocks", "--file-timeout", "600"], None), dumps);
}

#[test]
fn each_step_of_the_edit_limit_keeps_one_more_edit_and_is_right() {
    let (whole, functions) = optimize(FIXTURE, "", &[]);
    let edits: Vec<u64> = functions.iter().map(|it| it["edits"].as_u64().unwrap()).collect();
    let most = *edits.iter().max().unwrap();
    assert!(most > 1);
    for limit in 0..=most {
        let (output, limited) =
            optimize(FIXTURE, "", &["--edit-limit", &limit.to_string(), "--verify"]);
        for (function, &all) in limited.iter().zip(&edits) {
            assert_eq!(function["edits"], all.min(limit), "{function}");
            assert_eq!(function["changed"], all.min(limit) > 0);
        }
        assert_eq!(output == whole, limit == most);
    }
}

#[test]
fn the_log_is_silent_unless_asked_for() {
    assert_eq!(said(&[], None), "");
    assert_says(&said(&[], Some("debug")), "kept edit=1 rules=");
    let refused = feed(eggopt(ROOT, &[FIXTURE]).env("EGGOPT_LOG", "a=b"), b"");
    assert_says(&messages(refused, 2), "EGGOPT_LOG");
}

#[test]
fn a_limit_that_is_reached_is_counted_by_its_name() {
    let stores: String = (0..40).map(|_| "store volatile i32 %x, ptr %p\n").collect();
    let module =
        format!("define void @f(i32 %a, ptr %p) {{\n%x = mul i32 %a, %a\n{stores}ret void\n}}");
    assert_eq!(optimize("-", &module, &[]).1[0]["limits"]["sunk-users"], 1);
}
