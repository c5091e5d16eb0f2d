//! `eggopt rules discover`.

use std::process::{ExitStatus, Stdio};

use super::{AARCH64, function, json, output, pair};
use crate::support::{INTEGER_RULES, Workspace, eggopt};

const BARE: [&str; 2] = ["--disable", INTEGER_RULES];

/// The rule file without comments and line breaks, once `rules check` has proved it anew.
#[track_caller]
fn discover(space: &Workspace, input: &str) -> String {
    space.write("in.ll", input);
    output(space, &[&["rules", "discover", "in.ll", "-o", "found.rules"][..], &BARE].concat());
    space.eggopt(&["rules", "check", "found.rules"]).expect(0, " 0 wrong, 0 unknown");
    let text = space.read("found.rules");
    text.lines()
        .filter(|line| !line.starts_with(';'))
        .flat_map(str::split_whitespace)
        .collect::<Vec<_>>()
        .join(" ")
}

fn is_changed(space: &Workspace, input: &str) -> bool {
    space.write("other.ll", format!("{AARCH64}{input}"));
    let args = [&["explain", "other.ll", "--json", "--rules", "found.rules"][..], &BARE].concat();
    json(space, &args)["eggopt"]["changed"] == true
}

#[test]
fn a_rule_that_is_found_serves_other_constants_and_widths() {
    let space = Workspace::new();
    let aligned = |shift, offset, mask| {
        function(
            "f",
            &format!(
                "%a = shl i32 %x, {shift}; %b = add i32 %a, {offset}; %r = and i32 %b, {mask}"
            ),
        )
    };
    let rules = discover(&space, &(AARCH64.to_owned() + &aligned(3, 21, -8)));
    assert!(is_changed(&space, &aligned(5, 77, -4).replace("i32", "i64")), "{rules}");
    assert!(!is_changed(&space, &aligned(2, 21, -8)), "{rules}");
    let text = space.read("found.rules");
    assert!(
        text.contains("LLVM's -O3 lacks it")
            && text.contains("-1 instructions; functions: 1 better"),
        "{text}"
    );
}

#[test]
fn what_the_rules_derive_is_not_found_again() {
    let space = Workspace::new();
    space.write(
        "in.ll",
        &(AARCH64.to_owned() + &function("f", "%a = add i32 %x, %y; %r = sub i32 %a, %y")),
    );
    space
        .eggopt(&["rules", "discover", "in.ll", "-o", "none.rules"])
        .expect(0, "rules found and proved: 0");
    space.eggopt(&["in.ll", "--rules", "none.rules"]).expect(0, "ret i32 %x");
    space.eggopt(&["rules", "discover", "in.ll", "-o", "in.ll"]).expect(2, "this is an input");
}

#[test]
fn a_pair_loses_the_flags_and_ops_that_it_does_not_need() {
    let rules = discover(
        &Workspace::new(),
        &pair(
            "%m = mul i32 %x, %x; %a = add nuw nsw i32 %m, %y; %r = call i32 @llvm.usub.sat.i32(i32 %a, i32 %y)",
            "%r = mul i32 %x, %x",
        ),
    );
    assert!(rules.ends_with("(usub.sat (add.nuw ?x ?y) ?y) => ?x)"), "{rules}");
}

#[test]
fn a_pair_gets_a_condition_on_its_constants() {
    let rules = discover(
        &Workspace::new(),
        &pair(
            "%a = call i32 @llvm.uadd.sat.i32(i32 %x, i32 40); %r = add i32 %a, -40",
            "%r = call i32 @llvm.umin.i32(i32 %x, i32 -41)",
        ),
    );
    assert!(rules.contains("(add (uadd.sat ?x #c) #d) => (umin ?x (not #c)) (if "), "{rules}");
}

#[test]
fn what_holds_at_one_width_says_so() {
    let space = Workspace::new();
    let source = "%a = mul i32 %x, 3; %r = add i32 %a, 1";
    space.write("wrong.ll", pair(source, "%r = add i32 %x, 1"));
    space
        .eggopt(&["rules", "discover", "wrong.ll", "-o", "w.rules", "--budget", "1"])
        .expect(0, "@tgt may not replace @src");
    let rules = discover(
        &space,
        &pair(
            "%s = icmp eq i32 %x, 0; %r = zext i1 %s to i32",
            "%a = call i32 @llvm.ctlz.i32(i32 %x, i1 false); %r = lshr i32 %a, 5",
        ),
    );
    assert!(rules.contains("(as i32 "), "{rules}");
}

/// Searches `in.ll`, and ends the run once it has written a rule.
fn first_rule(space: &Workspace, options: &[&str]) -> ExitStatus {
    let mut command = eggopt(space, &["rules", "discover", "in.ll", "-o", "found.rules"]);
    let mut child = command.args(options).stderr(Stdio::null()).spawn().unwrap();
    while !space.path("found.rules").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    child.kill().unwrap();
    child.wait().unwrap()
}

/// What the optimizer makes of a module with the first rule that is found in it.
#[track_caller]
fn improved(space: &Workspace, input: &str, disabled: &[&str]) -> String {
    space.write("in.ll", format!("{AARCH64}{input}"));
    // The rule comes at once. The budget only cuts its generalizing short.
    first_rule(space, &[disabled, &["--budget", "8"]].concat());
    output(space, &[&["in.ll", "--rules", "found.rules"], disabled].concat())
}

/// `%r` is `%x` where `test` holds, and a quotient of `%v` elsewhere. The division keeps the branch.
fn guarded(test: &str, work: &str) -> String {
    let join = "%q = udiv i32 %v, %y; br label %join; join:; %r = phi i32 [%x, %0], [%q, %work]";
    function("f", &format!("{test}; br i1 %t, label %join, label %work; work:; {work}; {join}"))
}

#[test]
fn a_rule_may_rest_on_a_branch_and_applies_under_that_branch_alone() {
    let space = Workspace::new();
    let work = "%m = or i32 %x, %y; %v = sub i32 %m, %y";
    let test = |pred| format!("%a = and i32 %y, %x; %t = icmp {pred} i32 %a, 0");
    let after = improved(&space, &guarded(&test("ne"), work), &[]);
    assert!(after.contains("udiv i32 %x, %y"), "{after}");
    assert!(space.read("found.rules").contains("(given "));
    space.write("other.ll", &(AARCH64.to_owned() + &guarded(&test("eq"), work)));
    let other = output(&space, &["other.ll", "--rules", "found.rules"]);
    assert!(!other.contains("udiv i32 %x, %y"), "{other}");
}

#[test]
fn a_given_test_may_be_assumed_and_may_bind_variables() {
    let space = Workspace::new();
    let rule = |given| format!("(rule r (umax ?x 1) => ?x (if (given {given})))");
    space.write("wrong.rules", rule("(ne (or ?x ?y) 0)"));
    space.eggopt(&["rules", "check", "wrong.rules"]).expect(1, "`r` is wrong");
    space.write("bare.rules", rule("?x"));
    space.eggopt(&["rules", "check", "bare.rules"]).expect(2, "`given` takes one test");
    space.write("right.rules", rule("(not (eq (shl ?x ?y) 0))"));
    space.eggopt(&["rules", "check", "right.rules"]).expect(0, "1 proved");
    for (shifted, stays) in [("%x, %y", false), ("%y, %x", true)] {
        let body = format!(
            "%s = shl i32 {shifted}; %z = icmp eq i32 %s, 0; %t = xor i1 %z, true; call void @llvm.assume(i1 %t); \
             %r = call i32 @llvm.umax.i32(i32 %x, i32 1)"
        );
        space.write("in.ll", &(AARCH64.to_owned() + &function("f", &body)));
        let args = ["in.ll", "--rules", "right.rules", "--disable", "algebra,compare,minmax"];
        assert_eq!(output(&space, &args).contains("ret i32 %x"), !stays);
        assert!(!output(&space, &["in.ll", args[3], args[4]]).contains("ret i32 %x"));
    }
}

#[test]
fn an_op_after_a_phi_meets_what_each_edge_brings() {
    let body = "%t = icmp eq i32 %y, 0; br i1 %t, label %join, label %work; work:; %q = udiv i32 %x, %y; \
        %s = call i32 @llvm.bswap.i32(i32 %q); br label %join; join:; %p = phi i32 [0, %0], [%s, %work]; \
        %r = call i32 @llvm.bswap.i32(i32 %p)";
    let after = improved(&Workspace::new(), &function("f", body), &BARE);
    assert!(!after.contains("call i32"), "{after}");
}

#[test]
fn a_form_may_divide() {
    let input = "define i8 @f(i8 %x) { %a = udiv i8 %x, 3 %r = udiv i8 %a, 5 ret i8 %r }";
    let after = improved(&Workspace::new(), input, &BARE);
    assert!(after.contains("udiv i8 %x, 15"), "{after}");
}

#[test]
fn a_form_may_read_what_is_computed_beside_it() {
    let body = "%m = mul i32 %x, %y; %s = add i32 %m, %x; store i32 %s, ptr null; \
        %n = add i32 %y, 1; %r = mul i32 %n, %x";
    let after = improved(&Workspace::new(), &function("f", body), &BARE);
    assert!(after.contains("ret i32 %s"), "{after}");
}

#[test]
fn an_interrupted_run_leaves_what_it_has_found() {
    let space = Workspace::new();
    let hard = (0..40).map(|index| {
        let body = format!("%a = mul i32 %x, {index}1; %b = xor i32 %a, %y; %c = lshr i32 %b, 3; %d = mul i32 %c, %x; %r = add i32 %d, {index}");
        function(&format!("hard{index}"), &body)
    });
    let easy = function("easy", "%a = or i32 %x, %y; %b = and i32 %x, %y; %r = sub i32 %a, %b");
    space.write("in.ll", &(AARCH64.to_owned() + &easy + &hard.collect::<String>()));
    assert!(!first_rule(&space, &BARE).success());
    assert!(is_changed(&space, &easy));
}
