//! What no cost model may allow: each fixture is optimized by its own costs, by others, and in chaos mode.

use std::process::Command;

use crate::support::{ROOT, eggopt, feed, succeed, text};

const SETTINGS: [&str; 9] = [
    "--effort medium",
    "--effort high --costs aarch64",
    "--costs generic --set control.branch=0 --set limits.branched_selects=1",
    "--costs generic --set control.select=0 --set control.branch=50",
    "--costs amdgpu",
    "--chaos 1",
    "--chaos 2",
    "--chaos 3 --costs aarch64",
    "--chaos 4 --costs amdgpu",
];

fn fixture(name: &str) -> String {
    format!("fixtures/legality/{name}.ll")
}

/// The output under each setting.
fn outputs(name: &str, options: &[&str]) -> [String; SETTINGS.len()] {
    SETTINGS.map(|setting| {
        text(eggopt(ROOT, &[&fixture(name)]).args(setting.split(' ')).args(options), b"")
    })
}

fn compiled(module: &str, flags: &[&str]) -> String {
    text(Command::new("llc-22").args(flags), module.as_bytes())
}

fn body<'a>(module: &'a str, function: &str) -> &'a str {
    let rest = module.split_once(&format!("@{function}(")).expect(function).1;
    rest.split_once("\n}").expect(function).0
}

fn lines_with<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter(move |line| line.contains(word))
}

#[test]
fn operands_that_a_back_end_needs_constant_stay_so() {
    for output in outputs("constants", &[]) {
        assert!(!compiled(&output, &[]).contains("\tcall"), "{output}");
    }
}

#[test]
fn a_library_call_is_not_speculated() {
    for output in outputs("speculation", &[]) {
        for (function, op) in [("scale", "fmul"), ("product", "mul")] {
            let (entry, _) = body(&output, function).split_once("br i1").expect(&output);
            assert!(!entry.contains(op), "{output}");
        }
    }
}

#[test]
fn an_opaque_type_gets_no_select() {
    for output in outputs("opaque-types", &[]) {
        assert!(!body(&output, "spill").contains("select"), "{output}");
    }
}

#[test]
fn values_that_are_computed_again_can_be_selected_by_global_isel() {
    let output = text(&mut eggopt(ROOT, &["fixtures/amdgpu/recompute.ll"]), b"");
    assert!(output.contains("llvm.amdgcn.softwqm"), "{output}");
    compiled(&output, &["-global-isel"]);
}

#[test]
fn a_pixel_shader_stores_nothing_from_its_helper_lanes() {
    for output in outputs("pixel-shader", &[]) {
        let assembly = compiled(&output, &[]);
        let (before, _) = assembly.split_once("global_store").expect(&assembly);
        assert!(before.contains("s_and_b64 exec, exec"), "{assembly}");
    }
}

#[test]
fn no_vector_takes_a_shape_that_global_isel_lacks() {
    for output in outputs("odd-shapes", &[]) {
        compiled(&output, &["-global-isel", "-global-isel-abort=1"]);
    }
}

#[test]
fn code_at_the_edge_of_validity_stays_valid() {
    for output in outputs("edges", &[]) {
        assert!(body(&output, "slot_of_an_unreachable_block").contains("alloca"), "{output}");
        assert!(!body(&output, "one_signed_bit").contains("true"), "{output}");
    }
}

#[test]
fn a_mask_becomes_no_branch() {
    for triple in ["riscv64", "riscv32"] {
        for output in outputs("masks", &["--mtriple", triple]) {
            assert!(!compiled(&output, &[]).contains("LBB"), "{output}");
        }
    }
    // The back end may make a branch of any select here, and of an unmarked one on AArch64.
    for output in
        ["x86_64", "i386"].iter().flat_map(|triple| outputs("masks", &["--mtriple", triple]))
    {
        assert!(!body(&output, "blend").contains("select"), "{output}");
    }
    let mut selects = 0;
    for output in outputs("masks", &["--mtriple", "aarch64"]) {
        for select in lines_with(body(&output, "blend"), "select") {
            assert!(select.contains("!unpredictable"), "{output}");
            selects += 1;
        }
    }
    assert!(selects > 0);
}

#[test]
fn an_unpredictable_choice_keeps_its_mark_and_takes_no_new_branch() {
    let all = outputs("unpredictable", &[]);
    for output in &all {
        for function in ["rotate", "through_an_op", "under_a_switch", "from_a_branch"] {
            let mut selects = lines_with(body(output, function), "= select");
            assert!(selects.all(|it| it.contains("!unpredictable")), "{output}");
        }
        for function in ["rotate", "clear"] {
            assert!(lines_with(body(output, function), "br i1").count() <= 1, "{output}");
        }
        let branches_on = |test| body(output, "under_a_switch").contains(&format!("br i1 {test},"));
        assert!(!branches_on("%c") && !branches_on("%d"), "{output}");
    }
    let is_rewritten = |function, word| all.iter().any(|it| body(it, function).contains(word));
    assert!(is_rewritten("through_an_op", "i32 120") && is_rewritten("from_a_branch", "select"));
}

#[test]
fn the_metadata_of_a_loop_reaches_no_other() {
    let all = outputs("loops", &[]);
    for output in &all {
        let is_own = |line: &str| line.contains("%inner") && !line.contains("%outer");
        assert!(lines_with(output, "!llvm.loop").all(is_own), "{output}");
        assert!(body(output, "emptied_latch").contains("!llvm.loop"), "{output}");
    }
    assert!(!all[0].contains("%more") && !all[0].contains("%goes_on = icmp ugt"), "{}", all[0]);
}

#[test]
fn denormal_modes_and_strictfp_are_heeded() {
    let all = outputs("float-modes", &[]);
    for output in &all {
        assert!(body(output, "flushed").contains("0x36A0000000000000"), "{output}");
        assert!(body(output, "rebuilt").contains("fadd"), "{output}");
    }
    let call = lines_with(body(&all[0], "strict"), "call").next().expect(&all[0]);
    let group = call.rsplit(' ').next().unwrap();
    assert!(all[0].contains(&format!("attributes {group} = {{ strictfp }}")), "{}", all[0]);
}

#[test]
fn an_unknown_attribute_or_kind_of_metadata_keeps_its_instruction() {
    for output in outputs("annotations", &[]) {
        for op in ["@llvm.umin", "@llvm.smax", "mul i32"] {
            assert_eq!(lines_with(body(&output, "twins"), op).count(), 2, "{output}");
        }
    }
}

#[test]
fn a_function_that_cannot_be_structured_is_named_and_left_valid() {
    let done = feed(&mut eggopt(ROOT, &[&fixture("restructure"), "--restructure", "always"]), b"");
    let [output, said] = [&done.stdout, &done.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(done.status.success(), "{said}");
    succeed(Command::new("opt-22").args(["-passes=verify", "-disable-output"]), &done.stdout);
    for function in ["chain", "error_slot", "handle", "forward"] {
        assert!(said.contains(&format!("@{function} is left unstructured")), "{said}");
    }
    assert_eq!(lines_with(&said, "left unstructured").count(), 4, "{said}");
    assert!(body(&output, "late_slot").contains("Flow"), "{output}");
    assert_eq!(lines_with(body(&output, "two_returns"), "ret void").count(), 1, "{output}");
}
