//! What the objective `speed` keeps and refuses, and what a profile changes about that.

use serde_json::Value;

use crate::support::{Workspace, eggopt, optimize, text};

const AARCH64: &str = "target triple = \"aarch64-unknown-linux-gnu\"\n";

fn rules(function: &str, options: &[&str]) -> Value {
    optimize("-", &format!("{AARCH64}{function}"), options).1[0]["rules"].take()
}

fn cost(function: &str, options: &[&str]) -> f64 {
    let space = Workspace::with(&[("f.ll", format!("{AARCH64}{function}").as_bytes())]);
    let printed = text(&mut eggopt(&space, &[&["cost", "f.ll", "--json"], options].concat()), b"");
    let printed: Value = serde_json::from_str(&printed).unwrap();
    printed["files"][0]["functions"][0]["weighted"].as_f64().unwrap()
}

fn counted(yes: u32, no: u32) -> [String; 2] {
    [
        format!("!prof !{{!\"function_entry_count\", i64 {}}}", yes + no),
        format!(", !prof !{{!\"branch_weights\", i32 {yes}, i32 {no}}}"),
    ]
}

/// Running the arm on both paths removes a branch, and adds two instructions to the short path.
fn triangle([entry, weights]: [String; 2]) -> String {
    format!(
        "define i32 @f(i32 %x, i32 %y) {entry} {{
         e: %low = icmp ult i32 %x, %y  br i1 %low, label %t, label %j{weights}
         t: %a = mul i32 %x, %y  %b = xor i32 %a, %x  br label %j
         j: %p = phi i32 [%b, %t], [%x, %e]  ret i32 %p }}"
    )
}

#[test]
fn a_likely_path_grows_only_where_a_profile_says_that_it_pays() {
    let guessed = triangle(Default::default());
    let dear = "--set=speed.misprediction=60";
    assert!(rules(&guessed, &[dear])["flatten"].is_null());
    assert_eq!(rules(&guessed, &[dear, "--set=speed.path_growth=9"])["flatten"], 1);
    assert_eq!(rules(&triangle(counted(600, 400)), &[])["flatten"], 1);
    assert!(rules(&triangle(counted(1, 999)), &[])["flatten"].is_null());
}

fn looping(trips: u32, step: &str) -> String {
    format!(
        "define i32 @f(i32 %x, ptr %p) {{
         e: br label %l
         l: %i = phi i32 [0, %e], [%next, %l]  %v = load volatile i32, ptr %p  {step}
            %more = icmp ne i32 %v, %x
            br i1 %more, label %l, label %d, !prof !{{!\"branch_weights\", i32 {trips}, i32 1}}
         d: ret i32 %next }}"
    )
}

#[test]
fn a_loop_costs_as_much_as_it_runs_however_often_that_is() {
    let [short, long] =
        [999, 999_999].map(|trips| cost(&looping(trips, "%next = add i32 %i, %v"), &[]));
    assert!((900.0..1100.0).contains(&(long / short)), "{short} {long}");
}

#[test]
fn a_select_costs_more_if_each_trip_waits_for_it() {
    let extra = |arm: &str| {
        let step = format!(
            "%c = icmp ult i32 %v, 9  %s = select i1 %c, i32 {arm}, i32 %v  %next = add i32 %s, %i"
        );
        cost(&looping(99, &step), &[])
            - cost(&looping(99, &step), &["--set=speed.carried_select=0"])
    };
    assert!(extra("%i") > 30.0 && extra("%x") == 0.0);
}

#[test]
fn outlined_code_counts_toward_the_functions_that_it_came_from() {
    let stores: String = (1..9).map(|it| format!("store volatile i32 {it}, ptr %p\n")).collect();
    let module = |count: u32| {
        let define = |it| {
            format!(
                "define void @f{it}(ptr %p) minsize optsize nounwind {{\n{stores}ret void\n}}\n"
            )
        };
        AARCH64.to_owned()
            + &(0..3).map(define).collect::<String>().replacen(&stores, "", count as usize)
    };
    let space = Workspace::with(&[("a.ll", module(0).as_bytes()), ("b.ll", module(2).as_bytes())]);
    let printed = text(&mut eggopt(&space, &["compare", "a.ll", "b.ll", "--json"]), b"");
    let printed: Value = serde_json::from_str(&printed).unwrap();
    let size = space.shell("llc-22 -O3 -filetype=obj a.ll; llvm-nm-22 a.o | grep -q OUTLINED; llvm-size-22 -A a.o | awk '/^.text/ { print $2 }' >&2", 0);
    assert_eq!(printed["before"]["bytes"].to_string(), size.trim());
}

/// A large function with the same needless `%again` in a block that runs and in one that hardly does.
fn hot_and_cold(again: &str) -> String {
    let filler: String = (0..500).map(|at| format!("store volatile i32 {at}, ptr %p\n")).collect();
    let site = |name: &str| {
        format!(
            "%{name}.x = load volatile i32, ptr %p, !noundef !{{}}  %{name}.c = icmp ult i32 %{name}.x, %y
             %{name}.s = select i1 %{name}.c, i32 %{name}.x, i32 7  %{name}.again = {}
             store volatile i32 %{name}.again, ptr %p",
            again.replace('@', &format!("%{name}."))
        )
    };
    format!(
        "{AARCH64}define void @f(ptr %p, i32 noundef %y, i1 %rare) {{
         e: br i1 %rare, label %cold, label %hot, !prof !{{!\"branch_weights\", i32 1, i32 999}}
         cold: {}  ret void
         hot: {}  {filler}  ret void }}",
        site("cold"),
        site("hot")
    )
}

#[test]
fn only_low_effort_forgoes_what_an_edit_saves_in_a_cold_block() {
    let module = hot_and_cold("sub i32 @s, @s");
    let left = |effort| {
        let (output, report) = optimize("-", &module, &[effort]);
        let limit = !report[0]["limits"]["cold-blocks"].is_null();
        (output.contains("%hot.s ="), output.contains("%cold.s ="), limit)
    };
    assert_eq!(left("--effort=low"), (false, true, true));
    assert_eq!(left("--effort=medium"), (false, false, true));
    assert_eq!(left("--effort=high"), (false, false, false));
}

#[test]
fn a_rule_of_the_user_is_tried_in_cold_blocks_too() {
    let rule = b"(rule mine (udiv (select ?c ?x 7) 7) => (select ?c (udiv ?x 7) 1))";
    let module = hot_and_cold("udiv i32 @s, 7");
    let space = Workspace::with(&[("f.ll", module.as_bytes()), ("my.rules", rule)]);
    let args = ["explain", "f.ll", "--function=f", "--rules=my.rules", "--rule=mine"];
    let said = text(&mut eggopt(&space, &args), b"");
    assert!(said.contains("left out of the search") && said.contains("%cold.again = "), "{said}");
}

#[test]
fn a_long_block_is_searched_though_no_one_edit_saves_much_of_it() {
    let step = |at| {
        format!(
            "%x{at} = load volatile i32, ptr %p  %a{at} = xor i32 %x{at}, %y
             %b{at} = xor i32 %a{at}, %y  store volatile i32 %b{at}, ptr %p\n"
        )
    };
    let steps: String = (0..500).map(step).collect();
    let module = format!("{AARCH64}define void @f(ptr %p, i32 noundef %y) {{ {steps} ret void }}");
    for effort in ["--effort=low", "--effort=medium"] {
        assert!(!optimize("-", &module, &[effort]).0.contains("xor"), "{effort}");
    }
}
