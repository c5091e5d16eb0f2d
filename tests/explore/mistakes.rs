//! Mistakes in rule files.

use crate::support::Workspace;

#[test]
fn each_gets_its_line_a_caret_and_a_suggestion() {
    let space = Workspace::new();
    // A `|` stands before the character at which the caret must point.
    for (marked, advice) in [
        ("(rule a (add ?x 0) |-> ?x)", "did you mean `=>`?"),
        ("(rule |(add ?x 0) => ?x)", "name before this"),
        ("(rule a (add |%x 0) => ?x)", "did you mean `?x`?"),
        ("(rule a (add ?x |C1) => ?x)", "did you mean `#c1`?"),
        ("(rule a (add |?x, 0) => ?x)", "leave out the comma"),
        ("(rule a (add ?left 0) => |?lfet)", "did you mean `?left`?"),
        ("(rule a |(add.nws ?x 0) => ?x)", "did you mean `nsw`?"),
        ("(rule a |(add.exact ?x 0) => ?x)", "it takes `nuw` and `nsw`"),
        ("(rule a |(add nuw ?x 0) => ?x)", "did you mean `add.nuw`?"),
        ("(rule a |(add i32 ?x 0) => ?x)", "`(as i32 TERM)`"),
        ("(rule a |(icmp ult ?x 0) => false)", "`(ult ?x ?y)`"),
        ("(rule a |(llvm.umin ?x ?x) => ?x)", "did you mean `umin`?"),
        ("(rule a (and ?x #c) => ?x |(when (eq #c -1)))", "did you mean `if`?"),
        ("(rule a (and ?x #c) => ?x |(eq #c -1))", "write `(if (eq ...))`"),
        ("|(rule a (add ?x 0 => ?x)", "add 1 `)` before line 3"),
    ] {
        let (line, column) = (marked.replace('|', ""), marked.find('|').unwrap() + 1);
        space.write("r.rules", format!("; A comment.\n{line}\n(rule b (or ?x 0) => ?x)\n"));
        let reply = space.eggopt(&["rules", "list", "r.rules"]);
        for part in [
            &format!("r.rules:2:{column}: error: "),
            advice,
            &format!("\n{line}\n{:>column$}\n", "^"),
        ] {
            reply.expect(2, part);
        }
    }
}
