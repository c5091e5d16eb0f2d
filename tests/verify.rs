//! `eggopt verify`. The folder of each fixture names its verdict.

use std::fmt::Write;

use crate::support::{ROOT, Workspace};

fn fixture(name: &str) -> String {
    format!("{ROOT}/fixtures/verify/{name}")
}

fn expect_all(verdict: &str, status: i32) {
    let files = std::fs::read_dir(fixture(verdict)).unwrap().map(|entry| entry.unwrap().path());
    let (mut count, mut surprises) = (0, String::new());
    for file in files {
        let reply = Workspace::new().eggopt(&["verify", file.to_str().unwrap()]);
        count += 1;
        if reply.status != status || !reply.text.starts_with(verdict) {
            writeln!(surprises, "{}: {}", file.display(), reply.text).unwrap();
        }
    }
    assert!(count > 0 && surprises.is_empty(), "{surprises}");
}

#[test]
fn right_translations_are_proved() {
    expect_all("proved", 0);
}

#[test]
fn wrong_translations_are_refuted() {
    expect_all("refuted", 1);
}

#[test]
fn what_is_not_modelled_is_unknown() {
    expect_all("unknown", 3);
}

/// The module before a change, or else after it: `«a|b»` is `a` before and `b` after.
fn side(text: &str, is_after: bool) -> String {
    let piece = |piece: &str| match piece.split_once('»') {
        Some((both, rest)) => {
            let (before, after) = both.split_once('|').unwrap();
            format!("{}{rest}", if is_after { after } else { before })
        }
        None => piece.into(),
    };
    text.split('«').map(piece).collect()
}

/// Checks each change of a file in `fixtures/verify/changes` by the first word of its title.
fn check_changes(file: &str) {
    const UNPROVED: &[i32] = &[1, 3];
    let all = std::fs::read_to_string(fixture(&format!("changes/{file}"))).unwrap();
    let (workspace, mut surprises) = (Workspace::new(), String::new());
    for change in all.split("== ").skip(1) {
        let (title, text) = change.split_once('\n').unwrap();
        let kind = title.split_once(':').unwrap().0;
        // Each verdict is asked for in the mode in which it is the harder to get.
        let runs: &[(&str, &[i32])] = match kind {
            "wrong" => &[("--no-undef-inputs", UNPROVED)],
            "refuted" => &[("--no-undef-inputs", &[1])],
            "right" => &[("--strict-undef", &[0, 3])],
            "proved" | "large" => &[("--strict-undef", &[0])],
            "undef" => &[("--strict-undef", UNPROVED), ("--no-undef-inputs", &[0])],
            _ => panic!("{title}"),
        };
        // Too long for the bounded search, so that the induction has to prove it.
        let filler = "add i8 0, 0\n".repeat(if kind == "large" { 400 } else { 0 });
        for (name, is_after) in [("a.ll", false), ("b.ll", true)] {
            workspace
                .write(name, side(text, is_after).replacen("ret ", &format!("{filler}ret "), 1));
        }
        for &(flag, statuses) in runs {
            // A search that cannot succeed would use all of its time.
            let seconds = if statuses.contains(&3) { "5" } else { "30" };
            let reply = workspace.eggopt(&["verify", "a.ll", "b.ll", flag, "--timeout", seconds]);
            if !statuses.contains(&reply.status) {
                writeln!(surprises, "{title}, under {flag}: {}", reply.text).unwrap();
            }
        }
    }
    assert!(all.starts_with("== ") && surprises.is_empty(), "{surprises}");
}

#[test]
fn changes_to_attributes_are_judged_rightly() {
    check_changes("attributes.txt");
}

#[test]
fn changes_to_metadata_are_judged_rightly() {
    check_changes("metadata.txt");
}

#[test]
fn changes_to_instructions_types_and_globals_are_judged_rightly() {
    check_changes("instructions.txt");
}

#[test]
fn changes_to_loads_are_judged_rightly() {
    check_changes("loads.txt");
}

#[test]
fn changes_to_stores_and_tails_are_judged_rightly() {
    check_changes("stores.txt");
}

#[test]
fn changes_to_memory_and_calls_are_judged_rightly() {
    check_changes("memory.txt");
}

#[test]
fn changes_to_loops_are_judged_rightly() {
    check_changes("loops.txt");
}

#[test]
fn changes_that_meet_undef_are_judged_rightly() {
    check_changes("undef.txt");
}

#[test]
fn a_counterexample_tells_what_each_side_does() {
    let reply = Workspace::new().eggopt(&["verify", &fixture("refuted/float-plus-zero.ll")]);
    reply.expect(1, "%x = float -0.0 (0x80000000)");
    reply.expect(1, "but the target\n    returns float -0.0");
}

#[test]
fn a_bounded_result_says_so() {
    let reply = Workspace::new().eggopt(&["verify", &fixture("unknown/loop-wrong-late.ll")]);
    reply.expect(3, "proved only for runs that go round loops up to");
}

#[test]
fn arguments_may_be_undef_unless_that_is_ruled_out() {
    let pair = fixture("refuted/doubled-argument.ll");
    let reply = Workspace::new().eggopt(&["verify", &pair]);
    reply.expect(1, "%x = undef");
    reply.expect(1, "which --no-undef-inputs rules out");
    Workspace::new().eggopt(&["verify", &pair, "--no-undef-inputs"]).expect(0, "proved");
}

#[test]
fn two_modules_are_paired_by_name() {
    let workspace = Workspace::new();
    let module = |functions: &[(&str, u8)], limit: u8| {
        let define = |(name, result): &(&str, u8)| {
            format!("define i8 @\"{name}\"() {{ ret i8 {result} }}\n")
        };
        format!("@limit = global i8 {limit}\n{}", functions.iter().map(define).collect::<String>())
    };
    workspace.write("a.ll", module(&[("f", 1), (") (exit", 2)], 0));
    let against = |text: String, options: &[&str]| {
        workspace.write("b.ll", &text);
        workspace.eggopt(&[&["verify", "a.ll", "b.ll"], options].concat())
    };
    against(module(&[(") (exit", 2), ("f", 1)], 0), &[])
        .expect(0, "2 proved, 0 refuted, 0 unknown");
    against(module(&[(") (exit", 3), ("f", 1)], 0), &[]).expect(1, "@) (exit: refuted");
    against(module(&[(") (exit", 3), ("f", 1)], 0), &["--function", "f"]).expect(0, "1 proved");
    against(module(&[("f", 1)], 0), &[]).expect(3, "does not define it");
    against(module(&[(") (exit", 2), ("f", 1)], 9), &[]).expect(3, "@limit: unknown");
}

/// A loop whose body is a long chain of rounds, in which `pick` chooses bits of two words by a third.
fn hash_loop(pick: impl Fn(usize, &str, &str, &str) -> String) -> String {
    const ROUNDS: usize = 150;
    let mut text = String::from(
        "declare noundef i32 @word()\ndefine i32 @hash(i32 noundef %w0, i32 noundef %w1) {\nentry: br label %loop\nloop:\n",
    );
    writeln!(text, "%w2 = phi i32 [ 0, %entry ], [ %w{}, %loop ]", ROUNDS + 2).unwrap();
    text += "%in = call i32 @word()\n";
    for round in 0..ROUNDS {
        let [a, b, c, next] = [0, 1, 2, 3].map(|offset| format!("%w{}", round + offset));
        writeln!(text, "{}\n%sum{round} = add i32 %pick{round}, %in", pick(round, &a, &b, &c))
            .unwrap();
        writeln!(text, "{next} = call i32 @llvm.fshl.i32(i32 %sum{round}, i32 {a}, i32 7)")
            .unwrap();
    }
    text + "%more = icmp ne i32 %in, 0\nbr i1 %more, label %loop, label %done\ndone: ret i32 %w2\n}"
}

#[test]
fn a_long_chain_of_changes_is_proved_link_by_link() {
    let by_masks = |n, a: &str, b: &str, c: &str| {
        format!(
            "%p{n} = and i32 {a}, {c}\n%q{n} = xor i32 {c}, -1\n%r{n} = and i32 {b}, %q{n}\n%pick{n} = or i32 %p{n}, %r{n}"
        )
    };
    let by_xors = |n, a: &str, b: &str, c: &str| {
        format!(
            "%p{n} = xor i32 {a}, {b}\n%q{n} = and i32 %p{n}, {c}\n%pick{n} = xor i32 %q{n}, {b}"
        )
    };
    let workspace = Workspace::new();
    workspace.write("masks.ll", hash_loop(by_masks));
    workspace.write("xors.ll", hash_loop(by_xors));
    workspace.write(
        "slip.ll",
        hash_loop(|n, a, b, c| if n == 90 { by_xors(n, b, a, c) } else { by_xors(n, a, b, c) }),
    );
    workspace.eggopt(&["verify", "masks.ll", "xors.ll", "--timeout", "300"]).expect(0, "1 proved");
    workspace.eggopt(&["verify", "masks.ll", "slip.ll", "--timeout", "5"]).expect(3, "0 proved");
}

#[test]
fn the_main_job_keeps_only_what_is_proved() {
    let workspace = Workspace::new();
    workspace.write("wrong.rules", "(rule wrong (xor ?x 77) => ?x)");
    let functions = "
        define i8 @right(i8 %x) { %r = sub i8 %x, %x  ret i8 %r }
        define i8 @wrong(i8 %x) { %r = xor i8 %x, 77  ret i8 %r }
        define i8 @doubtful(ptr %p) { %x = load atomic i8, ptr %p acquire, align 1  %r = xor i8 %x, 77  ret i8 %r }
        define i8 @untouched(i8 %x) { ret i8 %x }";
    workspace.write("in.ll", functions);
    let reply = workspace.eggopt(&[
        "in.ll",
        "--rules",
        "wrong.rules",
        "--trust-rules",
        "--verify",
        "--report",
        "report.json",
    ]);
    reply.expect(1, "validated: 1 proved, 1 refuted, 1 unknown");
    reply.expect(1, "@wrong is kept as it was");
    assert_eq!(
        (reply.text.matches("xor i8 %x, 77").count(), reply.text.matches("ret i8 0").count()),
        (2, 1)
    );
    let report: serde_json::Value = workspace.read_json("report.json");
    assert_eq!(report["totals"]["changed"], 1);
    assert_eq!(
        report["totals"]["validations"],
        serde_json::json!({ "proved": 1, "refuted": 1, "unknown": 1 })
    );
    assert_eq!(report["files"][0]["functions"][1]["validation"]["verdict"], "refuted");
}

#[test]
fn a_function_that_is_not_proved_keeps_the_gains_that_are() {
    let workspace = Workspace::new();
    // The validator takes the contents of no table on a big-endian target, and the stores are too many for a search.
    let function = "target datalayout = \"E\"
        @t = constant [4 x i32] [i32 3, i32 5, i32 7, i32 9]
        define i32 @f(i64 noundef %i, i32 %x, ptr %q) {
          %p = getelementptr inbounds i32, ptr @t, i64 %i  %v = load i32, ptr %p
          FILLER %zero = sub i32 %x, %x  %r = add i32 %v, %zero  ret i32 %r }";
    let filler = "store volatile i8 0, ptr %q\n".repeat(400);
    workspace.write("in.ll", function.replace("FILLER", &filler));
    let reply = workspace.eggopt(&["in.ll", "--verify", "--report", "report.json"]);
    reply.expect(0, "1 proved, 0 refuted, 0 unknown; 1 proved only after a second try");
    reply.expect(0, "%v = load i32");
    assert!(!reply.text.contains("sub i32"), "{}", reply.text);
    let report: serde_json::Value = workspace.read_json("report.json");
    let function = &report["files"][0]["functions"][0];
    assert!(
        function["fallback"]["reason"].is_string() && function["rules"]["read-table"].is_null()
    );
    assert_eq!(report["totals"]["validations"]["fallbacks"], 1);
}

#[test]
fn bad_input_is_explained() {
    let workspace = Workspace::new();
    workspace.write("alone.ll", "define void @src() { ret void }");
    workspace
        .eggopt(&["verify", "alone.ll"])
        .expect(2, "alone.ll: error: it defines no function @tgt");
    workspace.eggopt(&["verify", "absent.ll"]).expect(2, "absent.ll: error: cannot read it");
    workspace.write("types.ll", "define void @src() { ret void }\ndefine i8 @tgt() { ret i8 0 }");
    workspace.eggopt(&["verify", "types.ll"]).expect(3, "differ in type");
}
