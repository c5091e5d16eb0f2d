//! `eggopt rules check` and `eggopt rules list`.

use crate::support::{Reply, Workspace};

fn check(rule: &str) -> Reply {
    let workspace = Workspace::new();
    workspace.write("mine.rules", format!("(rule r {rule})"));
    workspace.eggopt(&["rules", "check", "mine.rules"])
}

#[test]
fn right_rules_are_proved() {
    for rule in [
        "(sub ?x ?x) => 0",
        "(add.nuw ?x ?y) => (add ?x ?y)",
        "(select ?c ?x false) == (and ?c ?x) (if (poison-implies ?x ?c))",
        "(freeze ?x) => ?x (if (well-defined ?x))",
        "(freeze (add.nsw ?x #c)) => (add (freeze ?x) #c)",
        "(trunc (zext ?x)) == ?x",
        "(sext (sext ?x)) == (sext ?x)",
        "(and ?x #m) == ?x (if (eq (and ?x (not #m)) 0))",
        "(ctlz (bitreverse ?x)) == (cttz ?x)",
        "(fshl ?x ?x ?n) == (fshr ?x ?x (sub (width ?x) (urem ?n (width ?x)))) (if (ult ?n 2))",
        "(uadd.overflow ?x ?y) == (ult (not ?x) ?y)",
        "(srem ?x #c) => (srem ?x #c)",
        "(add ?x 0) == ?x (if (eq (width ?x) (as ?x 24)))",
        "(shl ?x ?n) => (shl ?x ?n) (if (eq (as i8 (width ?x)) 99))",
        "(ule (mul.nuw ?x #a) #b) => (ule ?x (udiv #b #a)) (if (ne #a 0))",
        "(udiv (shl.nuw ?x #n) #c) => ?x (if (eq #c (shl 1 #n)))",
        "(ult (gep.nusw ?p ?a) ?p) => (slt ?a 0)",
        "(ne (gep.inbounds ?p 8) null) => true (if (null-is-invalid ?p))",
        "(as i8 (trunc (as i16 (load ?p)))) => (load (gep ?p (as i64 1))) (if big-endian)",
        "(urem (urem ?x ?y) ?y) == (urem ?x ?y)",
        "(sub (rec ?a ?s) (rec ?b ?s)) => (sub ?a ?b)",
        "(fadd.nsz ?x 0.0) => ?x",
        "(fsub.reassoc.nsz (fadd.reassoc.nsz ?x ?y) ?x) => ?y",
        "(reduce.or (splat ?x)) => ?x",
    ] {
        check(rule).expect(0, "1 proved");
    }
}

#[test]
fn wrong_rules_get_a_counterexample() {
    for (rule, shown) in [
        ("(sub ?x ?x) == 0", "?x = i1 poison"),
        ("(add ?x ?y) => (add.nuw ?x ?y)", "right = i1 poison"),
        ("(select ?c ?x false) => (and ?c ?x)", "?c = i1 false"),
        ("(add ?x ?x) => (shl ?x 1)", "right = i1 poison"),
        ("(freeze (add.nsw ?x #c)) => (add.nsw (freeze ?x) #c)", "poison"),
        ("(freeze (and ?x #c)) => (freeze ?x)", "#c = i1 false"),
        ("(sext (zext ?x)) => (sext ?x)", "?x = i1 true"),
        ("(and ?x (sub ?y ?y)) => (urem 0 ?y)", "right = i1 poison"),
        ("(lshr ?x 40) => 0", "?x = i64"),
        ("(and ?x 0xffffffffff) == ?x (if (ult (as i8 (width ?x)) 42))", "?x = i41"),
        ("(zext (trunc ?x)) => 0 (if (eq (as i8 (width ?x)) 77))", "?x = i77"),
        (
            "(fshl ?x ?x (and ?n 255)) => (fshl ?x ?x ?n) (if (ult (as i8 (width ?x)) 17))",
            "?x = i9",
        ),
        ("(lshr (shl ?x #n) #n) => ?x (if (ugt #n 20))", "?x = i32"),
        ("(urem ?x #c) => (and ?x #c) (if (eq (ctpop #c) 1) (ugt #c 300))", "?x = i16"),
        ("(lshr ?x 64) => 0", "?x = i128"),
        ("(abs ?x) => (abs.poison ?x)", "poison"),
        ("(ult ?x ?y) => (ult.samesign ?x ?y)", "poison"),
        ("(gep ?p (sub (ptrtoint (as ?p ?q)) (ptrtoint ?p))) => ?q", "in different objects"),
        ("(select (eq (as ptr ?p) ?q) ?p ?q) => ?q", "in different objects"),
        ("(gep (gep ?p ?a) ?b) => (gep.inbounds ?p (add ?a ?b))", "right = ptr poison"),
        ("(ult (gep.nusw ?p ?a) ?p) => false", "left = i1 true"),
        ("(eq (gep.inbounds ?p ?a) null) => (eq ?p null)", "?p = ptr"),
        ("(as i8 (trunc (as i16 (load (gep ?p (as i64 0)))))) => (load ?p)", "is big-endian"),
        (
            "(zext (as i8 (load (gep ?p (as i64 0))))) => (and (as i16 (load ?p)) 255) (if little-endian)",
            "is poison",
        ),
        ("(ult (rec ?a ?s) (rec ?b ?s)) => (ult ?a ?b)", "?s = "),
        ("(fadd ?x 0.0) => ?x", "?x = "),
        ("(fsub ?x ?x) => 0.0", "?x = "),
        ("(fabs ?x) => (fmul ?x 1.0) (if (fogt ?x -1.0))", "?x = "),
        ("(fsub.reassoc.nsz (fadd.reassoc.nsz ?x ?y) ?x) => ?x", "on real numbers"),
        ("(reduce.xor (splat ?x)) => 0", "?x = "),
        ("(extractelement (insertelement ?v ?x ?i) ?j) => ?x", "?v[0] = "),
    ] {
        let reply = check(rule);
        reply.expect(1, "mine.rules:1: error: `r` is wrong");
        reply.expect(1, shown);
    }
}

#[test]
fn a_condition_that_never_holds_is_an_error() {
    check("(add ?x #c) => ?x (if (ult #c 0))").expect(1, "can never hold");
}

#[test]
fn a_short_try_is_unknown_and_is_not_recorded() {
    let workspace = Workspace::new();
    let hard = "(rule hard (urem (urem ?x (mul.nuw #a #b)) #a) => (urem ?x #a))";
    workspace.write("hard.rules", hard);
    workspace
        .eggopt(&["rules", "check", "hard.rules", "--timeout", "0.05"])
        .expect(3, "ran out of steps at i8; it is proved at i1-i4");
    workspace.eggopt(&["rules", "list", "hard.rules"]).expect(0, "not proved");
}

#[test]
fn a_proof_is_remembered_until_the_rule_changes() {
    let workspace = Workspace::new();
    let list = || workspace.eggopt(&["rules", "list", "mine.rules"]);
    workspace.write("mine.rules", "(rule r (xor ?x ?x) => 0)");
    list().expect(0, "not proved");
    workspace.eggopt(&["rules", "check", "mine.rules"]).expect(0, "1 proved");
    list().expect(0, "=>   proved at every width");
    workspace.write("mine.rules", "(rule r (xor ?x ?x) == 0)");
    list().expect(0, "not proved");
}

#[test]
fn bad_usage_is_explained() {
    let workspace = Workspace::new();
    workspace.eggopt(&["rules", "check", "--z3", "./absent"]).expect(2, "install Z3");
    workspace.eggopt(&["rules", "check", "--z3", "true"]).expect(2, "does not answer as Z3 does");
    workspace.eggopt(&["rules", "check", "absent.rules"]).expect(2, "absent.rules: error");
    workspace.eggopt(&["rules", "list", "--only", "no such rule"]).expect(2, "no rule's name");
    workspace.eggopt(&["rules", "check", "--timeout", "nan"]).expect(2, "expected a number");
}

#[test]
fn a_given_rule_applies_only_where_its_test_holds_and_stays_right_in_chaos() {
    check("(freeze ?x) => ?x (if (given (ult ?x 9)))").expect(2, "cannot have a `given`");
    let workspace = Workspace::new();
    workspace.write("mine.rules", "(rule r (umax ?x 1) => ?x (if (given (ne (mul ?x ?y) 0))))");
    workspace.eggopt(&["rules", "check", "mine.rules"]).expect(0, "1 proved");
    let function = |name: &str, ty: &str, bool: &str, arms: &str| {
        format!(
            "define {ty} @{name}({ty} %x, {ty} %y) {{\n%p = mul {ty} %x, %y\n\
             %t = icmp ne {ty} %p, zeroinitializer\n%one = add {ty} zeroinitializer, {one}\n\
             %m = call {ty} @llvm.umax({ty} %x, {ty} %one)\n%r = select {bool} %t, {arms}\nret {ty} %r\n}}\n",
            one = if ty == "i8" { "1" } else { "splat (i8 1)" },
        )
    };
    let module = [
        function("true_arm", "i8", "i1", "i8 %m, i8 %y"),
        function("false_arm", "i8", "i1", "i8 %y, i8 %m"),
        function("lanes", "<2 x i8>", "<2 x i1>", "<2 x i8> %m, <2 x i8> %y"),
    ];
    workspace.write("in.ll", module.concat());
    // A refuted change would give status 1.
    let keeps_maximum = |options: &[&str]| {
        let reply =
            workspace.eggopt(&[&["in.ll", "--verify", "--costs=aarch64"], options].concat());
        reply.expect(0, "@lanes");
        reply
            .text
            .split("\ndefine ")
            .skip(1)
            .map(|body| body.split("\n}").next().unwrap().contains("umax"))
            .collect::<Vec<_>>()
    };
    assert_eq!(keeps_maximum(&[]), [true; 3]);
    assert_eq!(keeps_maximum(&["--rules=mine.rules"]), [false, true, false]);
    for seed in 0..4 {
        keeps_maximum(&["--rules=mine.rules", &format!("--chaos={seed}")]);
    }
}
