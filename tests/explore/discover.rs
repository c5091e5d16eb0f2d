//! `eggopt rules discover`.

use std::process::Stdio;

use crate::{AARCH64, Workspace, common, function, json, output, pair};

/// So that the tests do not depend on what the shipped rules can do.
const BARE: [&str; 2] =
    ["--disable", "algebra,bits,casts,compare,idioms,minmax,overflow,saturating,select,conditions"];

/// The rule file without comments and line breaks, once `rules check` has proved it anew.
#[track_caller]
fn discover(space: &Workspace, input: &str) -> String {
    space.write("in.ll", input);
    output(space, &[&["rules", "discover", "in.ll", "-o", "found.rules"][..], &BARE].concat());
    space.eggopt(&["rules", "check", "found.rules"]).expect(0, " 0 wrong, 0 unknown");
    let text = std::fs::read_to_string(space.path("found.rules")).unwrap();
    text.lines()
        .filter(|line| !line.starts_with(';'))
        .flat_map(str::split_whitespace)
        .collect::<Vec<_>>()
        .join(" ")
}

fn is_changed(space: &Workspace, input: &str) -> bool {
    space.write("other.ll", &format!("{AARCH64}{input}"));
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
    let text = std::fs::read_to_string(space.path("found.rules")).unwrap();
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
    space.eggopt(&["rules", "discover", "in.ll", "-o", "in.ll"]).expect(2, "a folder or an input");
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
    space.write("wrong.ll", &pair(source, "%r = add i32 %x, 1"));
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

#[test]
fn an_interrupted_run_leaves_what_it_has_found() {
    let space = Workspace::new();
    let hard = (0..40).map(|index| {
        let body = format!("%a = mul i32 %x, {index}1; %b = xor i32 %a, %y; %c = lshr i32 %b, 3; %d = mul i32 %c, %x; %r = add i32 %d, {index}");
        function(&format!("hard{index}"), &body)
    });
    let easy = function("easy", "%a = or i32 %x, %y; %b = and i32 %x, %y; %r = sub i32 %a, %b");
    space.write("in.ll", &(AARCH64.to_owned() + &easy + &hard.collect::<String>()));
    let mut command =
        common::eggopt(space.path(""), &["rules", "discover", "in.ll", "-o", "found.rules"]);
    let mut child = command.args(BARE).stderr(Stdio::null()).spawn().unwrap();
    while !space.path("found.rules").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success());
    assert!(is_changed(&space, &easy));
}
