//! Shows that the interpreter notices each way in which a rewrite of memory or of a loop can be wrong.

use super::compare::Pair;

const INT: &str = r#"!{!"int", !{!"types"}, i64 0}"#;
const SHORT: &str = r#"!{!"short", !{!"types"}, i64 0}"#;
const RELOAD: &str = "store i8 1, ptr %p; BETWEEN; %r = load i8, ptr %p; ret i8 %r";
const FORWARDED: &str = "store i8 1, ptr %p; BETWEEN; ret i8 1";

/// What the interpreter holds against the change, if anything. Bodies have `; ` between their lines.
fn objection(attributes: &str, before: &str, after: &str) -> Option<String> {
    let function = |body: &str| {
        let body = body.replace("; ", "\n  ");
        format!(
            "define i8 @f(ptr {attributes} %p, ptr %q, i1 %c, i4 %n) {{\nentry:\n  {body}\n}}\n"
        )
    };
    let pair = Pair::new(function(before), function(after), false);
    assert!(pair.defined_inputs() > 0, "{before}");
    pair.interpret().err().map(|failure| failure.detail)
}

#[test]
fn a_store_is_forwarded_only_past_what_cannot_change_it() {
    for (attributes, between, is_right) in [
        ("", "store i8 2, ptr %q", false),
        ("noalias", "store i8 2, ptr %q", true),
        ("", "store i8 2, ptr @g", false),
        ("", "call void @clobber()", false),
        ("", "call void @inspect()", true),
        ("", "fence acquire", false),
        ("", "call void @llvm.memmove(ptr %q, ptr @h, i64 2, i1 false)", false),
        ("noalias", "call void @keep(ptr %p); call void @clobber()", false),
    ] {
        let [before, after] = [RELOAD, FORWARDED].map(|it| it.replace("BETWEEN", between));
        assert_eq!(objection(attributes, &before, &after).is_none(), is_right, "{before}");
    }
}

#[test]
fn each_kind_of_wrong_access_is_caught() {
    let tagged = |ty: &str| format!(", !tbaa !{{{ty}, {ty}, i64 0}}");
    let stores =
        |tag: &str| format!("store i8 1, ptr %p{}; store i8 2, ptr %q{tag}; ret i8 0", tagged(INT));
    let byte = "%r = load i8, ptr %p, align 1; ret i8 %r";
    let wide = "%w = load i16, ptr %p, align 1; %r = trunc i16 %w to i8; ret i8 %r";
    let spin = "br label %b; b:; %i = phi i4 [ 0, %entry ], [ %j, %b ]; %j = add i4 %i, 2; \
        %d = icmp eq i4 %j, %n; br i1 %d, label %e, label %b; e:; ret i8 0";
    for (attributes, before, after, complaint) in [
        ("", byte, "%w = load i16, ptr %p, align 1; %r = load i8, ptr %p; ret i8 %r", "reads past"),
        ("dereferenceable(2)", byte, wide, "the values differ"),
        ("", byte, "%r = load i8, ptr %p, align 2; ret i8 %r", "misaligned"),
        ("", byte, "%r = load i8, ptr %p; store i8 %r, ptr %p; ret i8 %r", "not stored to"),
        ("", byte, "%r = load volatile i8, ptr %p; ret i8 %r", "volatile"),
        ("", byte, "%r = load i8, ptr %p, !range !{i8 0, i8 9}; ret i8 %r", "the values differ"),
        ("", &stores(""), &stores(&tagged(SHORT)), "promise not to"),
        (
            "nonnull noundef",
            "store i8 1, ptr %p; call void @throw.if(i1 %c); store i8 2, ptr %p; ret i8 0",
            "call void @throw.if(i1 %c); store i8 2, ptr %p; ret i8 0",
            "the memory differs",
        ),
        ("", spin, "ret i8 0", "ends in another way"),
    ] {
        assert_eq!(objection(attributes, before, before), None);
        crate::support::assert_says(&objection(attributes, before, after).expect(after), complaint);
    }
}
