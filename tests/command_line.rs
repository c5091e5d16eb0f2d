//! Files, folders, pipes and bad input.

use std::fs;
use std::process::Command;

use crate::support::{ROOT, Workspace, assert_says, eggopt, feed, messages, succeed, text};

const MODULE: &str =
    "define i32 @f(i32 %x) {\n  %a = xor i32 %x, 5\n  %b = xor i32 %a, 5\n  ret i32 %b\n}\n";
const OPTIMIZED: &str = "define i32 @f(i32 %x) {\n  ret i32 %x\n}\n";

fn bitcode(module: &str) -> Vec<u8> {
    succeed(&mut Command::new("llvm-as-22"), module.as_bytes())
}

/// The command must end with status 2, say each of `parts`, and leave the output file alone.
#[track_caller]
fn assert_refused(files: &[(&str, &[u8])], args: &[&str], parts: &[&str]) {
    let folder =
        Workspace::with(&[files, &[("in.ll", MODULE.as_bytes()), ("out.ll", b"earlier")]].concat());
    let output = feed(eggopt(&folder, args).args(["-o", "out.ll"]), b"");
    let said = messages(output, 2);
    parts.iter().for_each(|part| assert_says(&said, part));
    assert_eq!(fs::read(folder.path("out.ll")).unwrap(), b"earlier");
}

#[test]
fn a_pipe_keeps_its_format_unless_text_is_asked_for() {
    assert!(text(&mut eggopt(ROOT, &["-"]), MODULE.as_bytes()).contains(OPTIMIZED));
    assert!(text(&mut eggopt(ROOT, &["-", "-S"]), &bitcode(MODULE)).contains(OPTIMIZED));
    let output = succeed(&mut eggopt(ROOT, &["-"]), &bitcode(MODULE));
    assert!(text(&mut Command::new("llvm-dis-22"), &output).contains(OPTIMIZED));
}

#[test]
fn a_folder_is_mirrored_and_a_bad_file_fails_alone() {
    let folder = Workspace::with(&[
        ("in/a b.ll", MODULE.as_bytes()),
        ("in/deep/c.bc", &bitcode(MODULE)),
        ("in/broken.ll", b"define"),
        ("in/notes.txt", b"no module"),
    ]);
    let output = feed(&mut eggopt(&folder, &["in", "-o", "out", "--report", "report.json"]), b"");
    assert_says(&messages(output, 1), "in/broken.ll:1:7: error:");
    let read = |name: &str| fs::read(folder.path(name));
    assert!(String::from_utf8(read("out/a b.ll").unwrap()).unwrap().contains(OPTIMIZED));
    assert!(read("out/deep/c.bc").unwrap().starts_with(b"BC"));
    assert!(read("out/broken.ll").is_err() && read("out/notes.txt").is_err());
    let report: serde_json::Value = serde_json::from_slice(&read("report.json").unwrap()).unwrap();
    assert_eq!((&report["version"], &report["totals"]["failed_files"]), (&1.into(), &1.into()));
    let function = &report["files"][0]["functions"][0];
    assert_eq!(
        (&function["before"]["ir_instructions"], &function["after"]["ir_instructions"]),
        (&3.into(), &1.into())
    );
    assert!(
        function["egraph"]["nodes"].as_u64() > Some(0) && function["seconds"].as_f64() > Some(0.0)
    );
}

#[test]
fn two_inputs_cannot_share_an_output() {
    let folder = Workspace::with(&[("in/a.ll", MODULE.as_bytes()), ("in/a.bc", &bitcode(MODULE))]);
    let output = feed(&mut eggopt(&folder, &["in", "-S", "-o", "out"]), b"");
    assert_says(&messages(output, 2), "would both be written to out/a.ll");
}

#[test]
fn the_diff_shows_before_and_after() {
    let folder = Workspace::with(&[("in.ll", MODULE.as_bytes())]);
    let diff = text(&mut eggopt(&folder, &["in.ll", "-o", "out.bc", "--diff"]), b"");
    assert!(diff.contains("-  ret i32 %b\n+  ret i32 %x\n"), "{diff}");
}

#[test]
fn text_is_read_as_editors_save_it() {
    let windows = MODULE.replace('\n', "\r\n").replace("  ", "\t");
    let utf16: Vec<u8> = "\u{feff}"
        .encode_utf16()
        .chain(windows.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    for input in [format!("\u{feff}{windows}").into_bytes(), utf16] {
        assert!(text(&mut eggopt(ROOT, &["-"]), &input).contains(OPTIMIZED));
    }
    for mark in ["", "\u{feff}"] {
        let latin1 = [mark.as_bytes(), b"@g = global [1 x i8] c\"\xE9\""].concat();
        assert!(text(&mut eggopt(ROOT, &["-"]), &latin1).contains(r#"c"\E9""#));
    }
}

#[test]
fn bad_modules_are_refused() {
    let undefined = b"define i32 @f() {\n  ret i32 %x\n}";
    assert_refused(
        &[("bad.ll", undefined)],
        &["bad.ll"],
        &["bad.ll:2:11: error:", "undefined value"],
    );
    let circular = b"define i32 @g() {\n  %x = add i32 %x, 1\n  ret i32 %x\n}";
    assert_refused(
        &[("bad.ll", circular)],
        &["bad.ll"],
        &["bad.ll: error: invalid IR in @g", "%x = add"],
    );
    let whole = bitcode(MODULE);
    for length in [0, 4, 41, whole.len() / 2] {
        assert_refused(
            &[("cut.bc", &whole[..length])],
            &["cut.bc"],
            &["cut.bc: error:", &format!("byte {length}")],
        );
    }
    assert_refused(&[], &["missing.ll"], &["missing.ll: error: cannot read"]);
}

#[test]
fn bad_rules_are_refused() {
    for (rules, message) in [
        (
            "; fine\n(rule r (addd ?x 0) => ?x)",
            "r.rules:2:9: error: unknown op `addd`; did you mean `add`?",
        ),
        ("(rule r (add ?x 0) => ?y)", "r.rules:1:23: error: `?y` does not occur on the left side"),
        ("(rule r (add ?x 0) => ?x", "r.rules:1:1: error: this `(` is never closed"),
        ("(rule r (and.nuw ?x 0) => ?x)", "`and` has no flag `nuw`"),
        ("(rule r (eq ?x 0) => (as i8 ?x))", "both i8 and i1"),
        ("(rule r (not (freeze ?x)) => ?x)", "a rule with `freeze`"),
        ("(version 2)", "version 1"),
        (&"(".repeat(100_000), "nest more than 64"),
    ] {
        assert_refused(
            &[("r.rules", rules.as_bytes())],
            &["in.ll", "--rules", "r.rules"],
            &[message],
        );
    }
    assert_refused(&[], &["in.ll", "--disable", "selct"], &["did you mean `select`?"]);
}

#[test]
fn bad_costs_are_refused() {
    for (costs, message) in [
        (
            "{\"version\": 1,\n \"ops\": {\"multipy\": 2}}",
            "c.json:2:10: error: ops.multipy: `multipy` is unknown; did you mean `multiply`?",
        ),
        ("{\"version\": 1, \"ops\": {\"shift\": -1}}", "ops.shift: -1 is not between"),
        ("{\"version\": 1,\n}", "c.json:2:1: error: invalid JSON"),
        ("{\"version\": 1, \"extends\": \"aarch46\"}", "did you mean `aarch64`?"),
        (
            "{\"version\": 1, \"ops\": {\"shift\": 1},\n\"ops\": {}}",
            "c.json:2:5: error: the key `ops` is given twice",
        ),
        (
            r#"{"version": 1, "machine": {"rank": [{"vgprs": 1, "vgprs": 2}]}}"#,
            "`vgprs` is given twice",
        ),
        (
            r#"{"version": 1, "gpu": {"expanded_intrinsics": ["fdiv", "llvm.sin", "sqtr"]}}"#,
            "`sqtr` is no intrinsic's name without its types; did you mean `sqrt`?",
        ),
        ("{}", "\"version\": 1"),
    ] {
        assert_refused(
            &[("c.json", costs.as_bytes())],
            &["in.ll", "--costs", "c.json"],
            &[message],
        );
    }
}

#[test]
fn a_setting_cannot_repeat_a_key() {
    assert_refused(
        &[],
        &["in.ll", "--set", r#"ops={"shift":1,"shift":2}"#],
        &["`shift` is given twice"],
    );
}

#[test]
fn every_command_refuses_a_cpu_that_the_target_lacks() {
    let folder = Workspace::with(&[("in/a.ll", MODULE.as_bytes())]);
    let run = |command: &str, target: &str| {
        let words = format!("{command} {target}");
        let output = feed(&mut eggopt(&folder, &words.split(' ').collect::<Vec<_>>()), b"");
        (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
    };
    for command in
        ["in/a.ll", "cost in", "explain in/a.ll", "compare in in", "sweep in --vary ops.shift=1"]
    {
        for triple in ["aarch64", "amdgcn", "riscv64", "powerpc64le"] {
            let (status, said) = run(command, &format!("--mtriple {triple} --mcpu znver3"));
            assert!(status == Some(2) && said.contains("`znver3`"), "{command}, {triple}: {said}");
        }
        assert_eq!(run(command, "--mtriple x86_64 --mcpu znver3").0, Some(0));
    }
    for command in ["in -o out", "cost --model", "cost in --costs amdgpu"] {
        let (status, said) = run(command, "--mcpu gfx999");
        assert!(
            status == Some(2) && said.starts_with("eggopt: error: --mcpu: there is no CPU"),
            "{said}"
        );
    }
    assert_eq!(run("cost in --costs amdgpu", "--mcpu gfx1030").0, Some(0));
}

#[test]
fn a_library_that_is_not_llvm_is_refused() {
    assert_refused(
        &[("lib.so", b"text")],
        &["in.ll", "--llvm", "./lib.so"],
        &["no usable libLLVM 21, 22 or 23", "./lib.so", "Install"],
    );
}

#[test]
fn the_toolchains_own_llvm_serves() {
    let sysroot = text(Command::new("rustc").args(["--print", "sysroot"]), b"");
    let mut libraries =
        fs::read_dir(format!("{}/lib", sysroot.trim())).unwrap().map(|entry| entry.unwrap().path());
    let library = libraries
        .find(|path| path.file_name().unwrap().to_string_lossy().starts_with("libLLVM."))
        .unwrap();
    assert!(
        text(eggopt(ROOT, &["-"]).env("EGGOPT_LLVM", library), MODULE.as_bytes())
            .contains(OPTIMIZED)
    );
}

#[test]
fn rules_can_be_added_and_switched_off() {
    let module = b"define i32 @f(i32 %x) {\n  %a = call i32 @llvm.bswap.i32(i32 %x)\n  %b = call i32 @llvm.bswap.i32(i32 %a)\n  ret i32 %b\n}";
    let folder = Workspace::with(&[(
        "mine.rules",
        "\u{feff}(rule\tswap-back\r\n\t(bswap (bswap ?x)) => ?x)\r\n".as_bytes(),
    )]);
    // The embedded rule that does the same is switched off.
    let with = |disabled| eggopt(&folder, &["-", "--rules", "mine.rules", "--disable", disabled]);
    assert!(text(&mut with("bswap-twice"), module).contains(OPTIMIZED));
    assert!(!text(&mut with("bswap-twice,mine"), module).contains(OPTIMIZED));
}

#[test]
fn a_cost_file_changes_what_is_chosen() {
    let module = b"define i32 @f(i32 %x) {\n  %r = mul i32 %x, 8\n  ret i32 %r\n}";
    let folder = Workspace::with(&[("dear.json", br#"{"version": 1, "ops": {"shift": 50}}"#)]);
    assert!(text(&mut eggopt(&folder, &["-"]), module).contains("shl i32 %x, 3"));
    assert!(
        text(&mut eggopt(&folder, &["-", "--costs", "dear.json"]), module)
            .contains("mul i32 %x, 8")
    );
}

/// The bitcode is `llvm-as-14`'s of the text.
#[test]
fn ir_from_llvm_14_loads() {
    for name in ["fixtures/older/typed-pointers.ll", "fixtures/older/typed-pointers.bc"] {
        let module = text(&mut eggopt(ROOT, &[name, "-S"]), b"");
        assert!(
            module.contains("load i32, ptr %field") && module.contains("ret i32 %x"),
            "{module}"
        );
        assert!(module.contains("call void @llvm.memset.p0.i64(ptr"), "{module}");
    }
}

#[test]
fn a_pattern_limits_the_work_to_some_functions() {
    let module = ["@hot_a", "@hot_b", "@cold"].map(|name| MODULE.replace("@f", name)).concat();
    let run = |pattern| feed(&mut eggopt(ROOT, &["-", "--function", pattern]), module.as_bytes());
    let output = String::from_utf8(run("^hot_").stdout).unwrap();
    assert_eq!(output.matches("ret i32 %x").count(), 2);
    assert!(output.contains(&MODULE.replace("@f", "@cold")), "{output}");
    assert!(
        String::from_utf8_lossy(&run("warm").stderr).contains("no function's name matches `warm`")
    );
    assert_refused(&[], &["in.ll", "--function", "("], &["--function", "group"]);
}

#[test]
fn a_command_may_follow_only_the_options_of_every_command() {
    let listed = text(&mut eggopt(ROOT, &["rules", "list"]), b"");
    assert_eq!(text(&mut eggopt(ROOT, &["-j1", "--llvm", "x", "rules", "list"]), b""), listed);
    assert_refused(
        &[],
        &["-q", "verify", "in.ll"],
        &["`verify` is a command, and must come first"],
    );
}

#[test]
fn the_version_names_the_library() {
    let version = text(&mut eggopt(ROOT, &["--version"]), b"");
    assert!(version.starts_with(concat!("eggopt ", env!("CARGO_PKG_VERSION"), "\nlibLLVM 22.")));
    let library = version.split(['(', ')']).nth(1).unwrap();
    assert!(library.starts_with('/') && fs::exists(library).unwrap(), "{version}");
    let without = text(&mut eggopt(ROOT, &["--llvm", "./none.so", "--version"]), b"");
    assert!(without.contains("no usable libLLVM"), "{without}");
}

#[test]
fn bash_completes_options_and_commands() {
    let script = text(&mut eggopt(ROOT, &["completions", "bash"]), b"");
    let complete = |word: &str| {
        let ask = format!(
            "COMP_WORDS=(eggopt {word}); COMP_CWORD=1; _eggopt eggopt {word} eggopt; echo ${{COMPREPLY[*]}}"
        );
        text(&mut Command::new("bash"), format!("{script}\n{ask}").as_bytes())
    };
    assert_eq!(
        ["--resu", "merge", "internal"].map(complete),
        ["--resume\n", "merge-reports\n", "\n"]
    );
}

#[test]
fn a_module_may_come_in_by_one_pipe_and_the_report_leave_by_the_other() {
    let folder = Workspace::new();
    let report =
        text(&mut eggopt(&folder, &["-", "-o", "out.ll", "--report", "-"]), MODULE.as_bytes());
    assert!(report.contains("\"totals\""), "{report}");
}

#[test]
fn a_missing_symbol_costs_only_its_feature() {
    const NAME: &[u8] = b"\0LLVMRunPassesOnFunction\0";
    let folder = Workspace::beside_the_build();
    let mut library = std::fs::read("/usr/lib/llvm-22/lib/libLLVM.so").unwrap();
    let start = library.windows(NAME.len()).position(|it| it == NAME).unwrap();
    library[start + 1] = b'X';
    std::fs::write(folder.path("lacking.so"), library).unwrap();
    let args = ["-", "--llvm", "./lacking.so", "--restructure"];
    assert!(text(eggopt(&folder, &args).arg("never"), MODULE.as_bytes()).contains(OPTIMIZED));
    let module = std::fs::read(format!("{ROOT}/fixtures/amdgpu/flow-edge.ll")).unwrap();
    let said = feed(eggopt(&folder, &args).arg("always"), &module).stderr;
    let said = String::from_utf8_lossy(&said);
    assert!(said.contains("this libLLVM lacks LLVMRunPassesOnFunction"), "{said}");
}
