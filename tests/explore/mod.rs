//! The commands that explore rules and tune costs, as users run them.

mod browser;
mod costs;
mod discover;
mod explain;
mod export;
mod mistakes;
mod page;
mod reports;
mod triage;
mod trial;
mod tune;

use serde_json::Value;

use crate::support::{Workspace, eggopt, text};

const AARCH64: &str = "target triple = \"aarch64-unknown-linux-gnu\"\n";

/// What a command that must succeed prints as data.
#[track_caller]
fn output(space: &Workspace, args: &[&str]) -> String {
    text(&mut eggopt(space, args), b"")
}

#[track_caller]
fn json(space: &Workspace, args: &[&str]) -> Value {
    serde_json::from_str(&output(space, args)).unwrap()
}

/// A function of two `i32`, `%x` and `%y`, whose instructions are set apart by `;` and end in `%r`.
fn function(name: &str, body: &str) -> String {
    format!("define i32 @{name}(i32 %x, i32 %y) {{\n{}\nret i32 %r\n}}\n", body.replace(';', "\n"))
}

fn pair(src: &str, tgt: &str) -> String {
    format!("{AARCH64}{}{}", function("src", src), function("tgt", tgt))
}

/// Names that would do harm if they were taken for HTML or DOT.
const HOSTILE: &str = r#"target triple = "aarch64-unknown-linux-gnu"
define i32 @"</title><script>window.hurt=1</script>"(i1 %"<img src=x onerror=window.hurt=1>", i32 %"\22];x->y[&amp;\5C") {
  %"</desc></svg><script>window.hurt=1</script>" = add nuw i32 %"\22];x->y[&amp;\5C", 1
  %"' onclick='window.hurt=1" = select i1 %"<img src=x onerror=window.hurt=1>", i32 %"</desc></svg><script>window.hurt=1</script>", i32 0
  %"<b id=hurt>" = call i32 @llvm.usub.sat.i32(i32 %"' onclick='window.hurt=1", i32 1)
  ret i32 %"<b id=hurt>"
}
"#;
