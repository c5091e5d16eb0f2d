//! A user's rules are proved before they are used, and used only where they are proved.

use crate::support::{Reply, Workspace, z3};

const NO_SOLVER: &str = "--z3=./absent";
/// No embedded rule knows this.
const RIGHT: &str = "(rule count (ctpop (bitreverse (as i32 ?x))) => (ctpop ?x))";
const WRONG: &str = "(rule careless (ctpop (bitreverse ?x)) => ?x)";

fn counting(name: &str, ty: &str) -> String {
    format!(
        "define {ty} @{name}({ty} %x) {{\n%a = call {ty} @llvm.bitreverse({ty} %x)\n\
         %r = call {ty} @llvm.ctpop({ty} %a)\nret {ty} %r\n}}\n"
    )
}

fn with_rules(rules: &str) -> Workspace {
    let space = Workspace::new();
    let module = "target triple = \"aarch64\"\n".to_owned() + &counting("src", "i32");
    space.write("in.ll", &(module + &counting("tgt", "i32")));
    space.write("in.c", "int answer(void) { return 42; }");
    space.write("mine.rules", rules);
    space
}

fn run(space: &Workspace, line: &str) -> Reply {
    space.eggopt(&line.split(' ').collect::<Vec<_>>())
}

/// For each function of the module that was printed.
fn keeps(reply: &Reply, text: &str) -> Vec<bool> {
    reply.expect(0, "define ");
    let bodies = reply.text.split("\ndefine ").skip(1);
    bodies.map(|body| body.split("\n}").next().unwrap().contains(text)).collect()
}

#[test]
fn every_command_refuses_a_wrong_rule_with_its_counterexample() {
    let space = with_rules(WRONG);
    space.write("right.rules", RIGHT);
    for line in [
        "in.ll -o out.ll RULES",
        "in.ll -o out.ll --verify RULES",
        ". -o out RULES",
        "cc RULES -- clang-22 -O2 -c in.c",
        "explain in.ll RULES",
        "cost in.ll RULES",
        "sweep in.ll --vary control.select=1 RULES",
        "tune in.ll -o out.json RULES",
        "triage in.ll RULES",
        "rules try right.rules in.ll RULES",
        "rules list RULES",
        "rules list mine.rules --stats in.ll",
        "rules discover in.ll -o out.rules RULES",
        "rules export careless RULES",
    ] {
        run(&space, &line.replace("RULES", "--rules mine.rules"))
            .expect(2, "mine.rules:1: error: `careless` is wrong\n  ?x = i2");
    }
    assert!(["out.ll", "out/in.ll", "in.o"].iter().all(|name| !space.path(name).exists()));
}

#[test]
fn the_library_refuses_what_it_cannot_prove() {
    let space = with_rules("(rule never-recorded (add ?x 31337) => ?x)");
    let mut options = eggopt::Options::default();
    (options.rules, options.z3) = (vec![space.path("mine.rules")], Some(space.path("absent")));
    let refusal = eggopt::Optimizer::new(options.clone()).err().unwrap().to_string();
    assert!(refusal.contains("`never-recorded` must be proved"), "{refusal}");
    options.trust_rules = true;
    assert!(eggopt::Optimizer::new(options).is_ok());
}

#[test]
fn a_solver_is_needed_unless_a_rule_is_proved_trusted_or_switched_off() {
    let space = with_rules(RIGHT);
    let optimize = |options: &str| run(&space, &format!("in.ll --rules mine.rules {options}"));
    optimize(NO_SOLVER).expect(2, "`count` must be proved before it is used, unless --trust-rules");
    assert_eq!(keeps(&optimize(&format!("{NO_SOLVER} --trust-rules")), "bitreverse"), [false; 2]);
    assert_eq!(keeps(&optimize(&format!("{NO_SOLVER} --disable mine")), "bitreverse"), [true; 2]);
    optimize(NO_SOLVER).expect(2, "install Z3");
    let proved = optimize("-q");
    assert_eq!(keeps(&proved, "bitreverse"), [false; 2]);
    assert_eq!(optimize(&format!("-q {NO_SOLVER}")).text, proved.text);
    for record in std::fs::read_dir(space.path("eggopt/proofs")).unwrap() {
        std::fs::write(record.unwrap().path(), "").unwrap();
    }
    optimize(NO_SOLVER).expect(2, "must be proved");
    optimize("-q").expect(0, "define");
    space.write("mine.rules", RIGHT.replace("=>", "=="));
    optimize(NO_SOLVER).expect(2, "must be proved");
}

#[test]
fn a_batch_proves_once_even_without_a_cache() {
    let space = with_rules(RIGHT);
    space.write("eggopt", "a file where the cache should be");
    let z3 = z3();
    space.write_program("z3", &format!("#!/bin/sh\necho $PPID >>callers\nexec {z3:?} \"$@\"\n"));
    space.write("other.ll", counting("f", "i32"));
    run(&space, "in.ll other.ll -o out -j2 --rules mine.rules --z3 ./z3").expect(0, "");
    assert!(!space.read("out/other.ll").contains("%a = "));
    let callers = space.read("callers");
    assert!(callers.lines().all(|line| callers.starts_with(line)), "{callers}");
}

#[test]
fn a_rule_is_used_at_just_the_widths_that_are_listed() {
    let space =
        with_rules("(rule back (shl (lshr (shl ?x #a) #a) #b) => (shl ?x #b) (if (ule #a #b)))");
    let function = |ty: &str| {
        let by = |amount| {
            if ty.starts_with('<') { format!("splat (i24 {amount})") } else { format!("{amount}") }
        };
        format!(
            "define {ty} @\"{ty}\"({ty} %x) {{\n%a = shl {ty} %x, {0}\n%b = lshr {ty} %a, {0}\n\
             %r = shl {ty} %b, {1}\nret {ty} %r\n}}\n",
            by(2),
            by(3)
        )
    };
    space.write("in.ll", ["i32", "i24", "<2 x i24>", "i99"].map(function).concat());
    let line = "in.ll --rules mine.rules --disable bits,demanded-bits";
    assert_eq!(keeps(&run(&space, line), "lshr"), [false, false, false, true]);
    run(&space, "rules list mine.rules").expect(0, "proved at i1-i8 i16 i24 i32 i40 i48 i56 i64");
    assert_eq!(keeps(&run(&space, &format!("{line} --trust-rules")), "lshr"), [false; 4]);
}

#[test]
fn a_rule_replaces_the_embedded_one_of_its_name() {
    let space = with_rules("(rule bswap-twice (as i16 (bswap (bswap ?x))) => ?x)");
    let function = |ty: &str| {
        format!(
            "define {ty} @{ty}({ty} %x) {{\n%a = call {ty} @llvm.bswap({ty} %x)\n\
             %r = call {ty} @llvm.bswap({ty} %a)\nret {ty} %r\n}}\n"
        )
    };
    space.write("in.ll", ["i16", "i32"].map(function).concat());
    for (disabled, kept) in [
        ("gpu", [false, true]),
        ("bits", [false, true]),
        ("bswap-twice", [true; 2]),
        ("mine", [false; 2]),
    ] {
        let reply = run(&space, &format!("in.ll --rules mine.rules --disable {disabled}"));
        assert_eq!(keeps(&reply, "bswap"), kept, "{disabled}");
    }
    let listed = run(&space, "rules list --rules mine.rules --only bswap-twice");
    assert_eq!(listed.text, "mine  bswap-twice  =>   proved\n");
    space.write("more.rules", "(rule bswap-twice (bswap (bswap ?x)) => ?x)");
    run(&space, "in.ll --rules mine.rules --rules more.rules")
        .expect(2, "there is a rule `bswap-twice` already, at mine.rules:1");
}

#[test]
fn a_rule_does_not_take_a_freeze_from_what_may_be_undef() {
    let space =
        with_rules("(rule thaw (freeze (add ?x #c)) => (add ?x #c) (if (poison-implies ?x #c)))");
    // Both sums are free of poison, but the first may be undef.
    let function = |(name, other)| {
        format!(
            "define i8 @{name}(i1 noundef %c, i8 noundef %y) {{\nbr i1 %c, label %a, label %b\na:\nstore volatile i8 0, ptr null\nbr label %b\n\
             b:\n%x = phi i8 [%y, %0], [{other}, %a]\n%s = add i8 %x, 1\n%f = freeze i8 %s\nret i8 %f\n}}\n"
        )
    };
    space.write("in.ll", [("open", "undef"), ("fixed", "7")].map(function).concat());
    let reply = run(&space, "in.ll --rules mine.rules --disable freeze,phi");
    assert_eq!(keeps(&reply, "freeze"), [true, false]);
}

#[test]
fn a_step_in_bytes_matches_a_typed_one_with_several_indices() {
    let space = with_rules(
        "(rule row (gep ?p (add (mul (ctpop (bitreverse (as i64 ?x))) 40) 8))
           => (gep (gep ?p (mul (ctpop ?x) 40)) 8))",
    );
    let cell = |column: u32| {
        format!(
            "define i32 @cell{column}(ptr %p, i64 %x) {{\n%a = call i64 @llvm.bitreverse(i64 %x)\n\
             %n = call i64 @llvm.ctpop(i64 %a)\n\
             %at = getelementptr [10 x i32], ptr %p, i64 %n, i64 {column}\n\
             %r = load i32, ptr %at\nret i32 %r\n}}\n"
        )
    };
    space.write("in.ll", format!("target triple = \"aarch64\"\n{}{}", cell(2), cell(3)));
    let reply = run(&space, "in.ll -S -o - --effort low --rules mine.rules --trust-rules");
    assert_eq!(keeps(&reply, "bitreverse"), [false, true]);
}
