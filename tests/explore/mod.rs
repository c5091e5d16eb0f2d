//! The commands that explore rules and tune costs, as users run them.

mod blame;
mod browser;
mod costs;
mod discover;
mod explain;
mod export;
mod fates;
mod mistakes;
mod page;
mod reports;
mod rows;
mod triage;
mod trial;
mod tune;

use crate::support::{Workspace, eggopt, printed as json, text};

const AARCH64: &str = "target triple = \"aarch64-unknown-linux-gnu\"\n";

/// What a command that must succeed prints as data.
#[track_caller]
fn output(space: &Workspace, args: &[&str]) -> String {
    text(&mut eggopt(space, args), b"")
}

/// A function of two `i32`, `%x` and `%y`, whose instructions are set apart by `;` and end in `%r`.
fn function(name: &str, body: &str) -> String {
    format!("define i32 @{name}(i32 %x, i32 %y) {{\n{}\nret i32 %r\n}}\n", body.replace(';', "\n"))
}

fn pair(src: &str, tgt: &str) -> String {
    format!("{AARCH64}{}{}", function("src", src), function("tgt", tgt))
}

/// Its first and last selects can go. Under [`FREE_DIVISION`] the division between them is copied, which is a loss.
const MIXED: &str = r#"target triple = "aarch64-unknown-linux-gnu"
define i32 @_ZN4Grid3mixEv(i1 %c, i1 %d, i32 %a, i32 %b, ptr %p, ptr %q) !dbg !2 {
  %inner = select i1 %d, i32 %a, i32 %b
  %outer = select i1 %d, i32 %inner, i32 0
  store volatile i32 %outer, ptr %p
  %chosen = select i1 %c, i32 %a, i32 %b
  %part = udiv i32 %chosen, 7
  %x = select i1 %c, i32 %part, i32 %a
  %y = select i1 %c, i32 %b, i32 %part
  store volatile i32 %x, ptr %p
  store volatile i32 %y, ptr %q
  %1 = xor i32 %a, %b, !dbg !4
  %2 = xor i32 %1, %b, !dbg !4
  ret i32 %2
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!3}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "grid.c", directory: ".")
!2 = distinct !DISubprogram(name: "mix", file: !1, type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition, unit: !0)
!3 = !{i32 2, !"Debug Info Version", i32 3}
!4 = !DILocation(line: 2, scope: !2)
"#;
const FREE_DIVISION: &str = "--set=ops.divide_by_constant=0";

/// Names that would do harm if they were taken for HTML or DOT.
const HOSTILE: &str = r#"target triple = "aarch64-unknown-linux-gnu"
define i32 @"</title><script>window.hurt=1</script>"(i1 %"<img src=x onerror=window.hurt=1>", i32 %"\22];x->y[&amp;\5C") {
  %"</desc></svg><script>window.hurt=1</script>" = add nuw i32 %"\22];x->y[&amp;\5C", 1
  %"' onclick='window.hurt=1" = select i1 %"<img src=x onerror=window.hurt=1>", i32 %"</desc></svg><script>window.hurt=1</script>", i32 0
  %"<b id=hurt>" = call i32 @llvm.usub.sat.i32(i32 %"' onclick='window.hurt=1", i32 1)
  ret i32 %"<b id=hurt>"
}
"#;
