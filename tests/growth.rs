//! Large generated functions: they are improved as small ones are.

use serde_json::Value;

use crate::support::{self};

/// A function whose body is `step` for each number below `size`, and then `end`.
fn repeated(size: usize, start: &str, step: impl Fn(usize) -> String, end: &str) -> String {
    let steps: String = (0..size).map(step).collect();
    let params = "ptr %p, i32 noundef %x, i32 noundef %y, i32 noundef %v0";
    format!("define void @f({params}) {{\nentry:\n{start}\n{steps}{end}\nret void\n}}\n")
}

fn store(value: &str) -> String {
    format!("store volatile i32 {value}, ptr %p\n")
}

/// The output, and the function's report.
fn optimize(module: &str, options: &[&str]) -> (String, Value) {
    let (output, mut functions) = support::optimize("-", module, options);
    (output, functions.remove(0))
}

/// Each condition reads the select before it, which invites specializing to walk the whole chain.
#[test]
fn every_link_of_a_long_chain_of_selects_is_simplified() {
    let size = 1000;
    let step = |at: usize| {
        format!(
            "%c{at} = icmp ult i32 %v{at}, {}\n%s{at} = select i1 %c{at}, i32 %y, i32 %x\n\
             %v{} = select i1 %c{at}, i32 %s{at}, i32 %v{at}\n",
            at * 7919 % 100_003 + 2,
            at + 1
        )
    };
    let module = repeated(size, "", step, &store(&format!("%v{size}")));
    let (output, _) = optimize(&module, &["--costs=aarch64"]);
    assert!(output.matches(" = select ").count() <= size);
}

#[test]
fn a_thousand_selects_on_one_condition_become_one() {
    let step = |at| {
        format!(
            "%l{at} = load volatile i32, ptr %p, !noundef !{{}}\n\
             %a{at} = sub i32 %l{at}, %x\n%b{at} = sub i32 %l{at}, %y\n\
             %s{at} = select i1 %c, i32 %a{at}, i32 %b{at}\n{}",
            store(&format!("%s{at}"))
        )
    };
    let module = repeated(1000, "%c = icmp eq i32 %v0, 0", step, "");
    let (output, _) = optimize(&module, &["--costs=aarch64"]);
    assert_eq!(
        (output.matches(" = select ").count(), output.matches(" = sub ").count()),
        (1, 1000)
    );
}

#[test]
fn a_value_that_is_computed_in_a_thousand_ways_is_computed_once() {
    let step = |at| {
        let sum =
            format!("%a{at} = add i32 %x, {}\n%b{at} = add i32 %a{at}, {}\n", at + 1, 4000 - at);
        sum + &store(&format!("%b{at}"))
    };
    let (output, _) = optimize(&repeated(1000, "", step, ""), &["--costs=aarch64"]);
    assert_eq!(output.matches(" = add ").count(), 1);
}

#[test]
fn a_long_row_of_twin_counters_becomes_one() {
    let size = 1000;
    let phi = |at| format!("%i{at} = phi i32 [0, %entry], [%n{at}, %loop]\n");
    let start = format!("br label %loop\nloop:\n{}", (0..size).map(phi).collect::<String>());
    let step = |at| format!("%n{at} = add i32 %i{at}, %x\n{}", store(&format!("%n{at}")));
    let end = "%c = icmp ult i32 %n0, %y\nbr i1 %c, label %loop, label %done\ndone:";
    let (output, _) = optimize(&repeated(size, &start, step, end), &["--costs=aarch64"]);
    assert_eq!(output.matches(" = phi ").count(), 1);
}

/// The large one has too many live sets to be computed exactly.
#[test]
fn each_loop_of_a_nest_takes_one_register_at_any_depth() {
    let beside_counters = |depth: usize| {
        let head = |at: usize| {
            let before = at.checked_sub(1).map_or("entry".into(), |outer| format!("h{outer}"));
            format!("br label %h{at}\nh{at}:\n%i{at} = phi i32 [%x, %{before}], [%n{at}, %e{at}]\n")
        };
        let latch = |at: usize| {
            format!(
                "br label %e{at}\ne{at}:\n%n{at} = add i32 %i{at}, 1\n%c{at} = icmp ult i32 %n{at}, %y\n\
                 br i1 %c{at}, label %h{at}, label %x{at}\nx{at}:\n"
            )
        };
        let latches: String = (0..depth).rev().map(latch).collect();
        let module = repeated(depth, "", head, &(store("%y") + &latches));
        let (_, report) = optimize(&module, &["--costs=amdgpu", "--effort=low"]);
        report["before"]["vgprs"].as_u64().unwrap() - depth as u64
    };
    assert_eq!(beside_counters(1000), beside_counters(4));
}

/// Each sum in the counter's step has terms that choose among further sums.
#[test]
fn the_step_of_a_counter_is_followed_only_so_far() {
    let start = "br label %loop\nloop:\n%i = phi i32 [0, %entry], [%s6.12, %ok]\n\
                 %fits = icmp ult i32 %i, %x\nbr i1 %fits, label %ok, label %bad\n\
                 bad:\ncall void @llvm.trap()\nunreachable\nok:\n%s0.12 = add i32 %i, 1";
    let level = |at: usize| {
        let term = |index: usize| {
            let (name, sum) =
                (format!("{}.{index}", at + 1), format!("%s{}.{}", at + 1, index - 1));
            format!(
                "%c{name} = load volatile i1, ptr %p\n\
                 %t{name} = select i1 %c{name}, i32 %s{at}.12, i32 %b{at}\n\
                 %s{name} = add i32 {}, %t{name}\n",
                if index == 1 { "0" } else { &sum }
            )
        };
        format!("%b{at} = add i32 %s{at}.12, 7\n{}", (1..=12).map(term).collect::<String>())
    };
    let end = "%d = icmp eq i32 %s6.12, 1000\nbr i1 %d, label %out, label %loop\nout:";
    let (_, report) = optimize(&repeated(6, start, level, end), &["--costs=aarch64"]);
    assert!(report["limits"]["sums-of-a-step"].is_u64(), "{report}");
}

/// Each step has one gain that needs the branch above it, and one that needs the step before it.
#[test]
fn a_function_that_is_cut_into_parts_loses_nothing_at_the_cuts_on_any_number_of_threads() {
    let (size, start) = (1100, "%w0 = add i32 %v0, 7");
    let step = |at: usize| {
        format!(
            "%l{at} = load volatile i32, ptr %p, !noundef !{{}}\n\
             %c{at} = icmp ult i32 %l{at}, 100\n%w{next} = add i32 %l{at}, 7\n\
             br i1 %c{at}, label %then{at}, label %join{at}\n\
             then{at}:\n%r{at} = urem i32 %l{at}, 100\n{}br label %join{at}\n\
             join{at}:\n%s{at} = sub i32 %w{at}, 7\n{}",
            store(&format!("%r{at}")),
            store(&format!("%s{at}")),
            next = at + 1,
        )
    };
    let module = repeated(size, start, step, &store(&format!("%w{size}")));
    let [(alone, report), (shared, other)] = ["-j1", "-j3"]
        .map(|jobs| optimize(&module, &["--costs=aarch64", "--objective=size", jobs]));
    assert!(alone == shared && report["limits"] == other["limits"]);
    assert!(report["limits"]["cut-into-parts"].is_u64(), "{report}");
    assert_eq!([" = urem ", " = sub ", " = add "].map(|op| alone.matches(op).count()), [0, 0, 1]);
}
