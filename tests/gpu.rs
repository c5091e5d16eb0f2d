//! The AMDGPU model and its levers. A fixture that shows a lever has that lever's name.

use std::process::Command;

use serde_json::Value;

use crate::support::{EGGOPT, ROOT, Workspace, command, functions_of, text};

const PRICED_LEVERS: [&str; 7] = [
    "split-lanes",
    "narrow-wide",
    "high-half",
    "regroup-uniform",
    "anchor",
    "recompute",
    "flow-edge",
];

fn fixture(name: &str) -> String {
    format!("{ROOT}/fixtures/amdgpu/{name}.ll")
}

/// Optimizes into `out.ll`, and returns the report's functions.
fn optimize(workspace: &Workspace, input: &str, options: &[&str]) -> Vec<Value> {
    let args = [&[input, "-o", "out.ll", "--report", "report.json"], options].concat();
    workspace.eggopt(&args).expect(0, "changed");
    functions_of(&workspace.read("report.json"))
}

fn predictions(workspace: &Workspace, args: &[&str]) -> Vec<Value> {
    functions_of(&workspace.eggopt(&[&["cost", "--json"], args].concat()).text)
}

fn uses(function: &Value, rule: &str) -> bool {
    function["rules"].get(rule).is_some()
}

fn check_model(check: &str) {
    let output = Command::new(format!("{ROOT}/scripts/check-gpu-model"))
        .args([check, "--eggopt", EGGOPT])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
}

#[test]
fn each_lever_is_pulled_and_proved() {
    for lever in PRICED_LEVERS {
        let workspace = Workspace::new();
        let functions = optimize(&workspace, &fixture(lever), &[]);
        assert!(functions.iter().all(|function| uses(function, lever)), "{lever}: {functions:?}");
        workspace.eggopt(&["verify", &fixture(lever), "out.ll"]).expect(0, "proved");
        let without = optimize(&workspace, &fixture(lever), &["--disable", lever]);
        assert!(!without.iter().any(|function| uses(function, lever)), "{lever}");
    }
}

#[test]
fn each_lever_gains_in_the_real_back_end() {
    for lever in PRICED_LEVERS {
        for function in
            optimize(&Workspace::new(), &fixture(lever), &["--measure", "--effort", "low"])
        {
            let [before, after] = ["before", "after"].map(|side| {
                ["vgprs", "instructions"].map(|metric| function["measured"][side][metric].as_u64())
            });
            assert!(after < before && uses(&function, lever), "{lever}: {function}");
        }
    }
}

#[test]
fn forced_levers_are_proved_too() {
    let mut is_reordered = false;
    for (seed, lever) in PRICED_LEVERS.into_iter().enumerate() {
        let workspace = Workspace::new();
        let functions = optimize(&workspace, &fixture(lever), &["--chaos", &seed.to_string()]);
        is_reordered |= functions.iter().any(|function| uses(function, "reorder"));
        workspace.eggopt(&["verify", &fixture(lever), "out.ll"]).expect(0, "proved");
    }
    assert!(is_reordered);
}

/// What `main` of the driver prints, with the functions of a module in `out.ll` or a fixture.
fn run_on_host(workspace: &Workspace, module: &str) -> String {
    let is_portable =
        |line: &&str| !line.starts_with("target ") && !line.starts_with("attributes ");
    let lines: Vec<&str> = module.lines().filter(is_portable).collect();
    let portable = lines.join("\n").replace(" addrspace(1)", "").replace(" inreg", "");
    workspace.write("functions.ll", portable.replace("@llvm.amdgcn.softwqm.i32", "@copy"));
    let driver = format!("{ROOT}/tests/gpu/driver.ll");
    text(command("lli-22", workspace).args(["--extra-module", "functions.ll", &driver]), b"")
}

#[test]
fn the_levers_keep_results_on_the_host() {
    let workspace = Workspace::new();
    let texts = PRICED_LEVERS.map(|lever| std::fs::read_to_string(fixture(lever)).unwrap());
    let is_shared = |line: &&str| line.starts_with("target ") || line.starts_with("attributes ");
    let bodies = texts.iter().flat_map(|text| text.lines().filter(|line| !is_shared(line)));
    let module = texts[0].lines().filter(is_shared).chain(bodies).collect::<Vec<_>>().join("\n");
    workspace.write("all.ll", &module);
    let expected = run_on_host(&workspace, &module);
    assert!(expected.lines().count() > 100);
    for options in [&[][..], &["--chaos", "1"], &["--chaos", "2"], &["--restructure", "always"]] {
        assert!(optimize(&workspace, "all.ll", options).iter().any(|f| f["changed"] == true));
        assert_eq!(run_on_host(&workspace, &workspace.read("out.ll")), expected, "{options:?}");
    }
}

#[test]
fn floats_are_regrouped_only_as_both_ops_allow() {
    let workspace = Workspace::new();
    // Chaos pulls the lever wherever it may be pulled.
    let functions = optimize(&workspace, &fixture("regroup-floats"), &["--chaos", "1"]);
    assert!(uses(&functions[0], "regroup-uniform") && !uses(&functions[1], "regroup-uniform"));
    let output = workspace.read("out.ll");
    let (entry, _) = output.split_once("scale:").unwrap();
    assert!(entry.contains("= fmul reassoc nsz float %a, %b"), "{output}");
}

#[test]
fn convergent_operations_never_move() {
    let skeleton = |text: &str| {
        let is_landmark =
            |line: &&str| line.contains("call ") || line.starts_with(['e', 'f', 's', 'd']);
        let short = |line: &str| match line.split_once("call ") {
            Some((name, call)) => format!("{name}{}", call.split('(').next().unwrap()),
            None => line.split(':').next().unwrap().to_owned(),
        };
        let body = text.split_once("{\n").unwrap().1.split_once("\n}").unwrap().0;
        body.lines().filter(is_landmark).map(short).collect::<Vec<_>>()
    };
    let expected = skeleton(&std::fs::read_to_string(fixture("convergent")).unwrap());
    let workspace = Workspace::new();
    for seed in 0..16 {
        let functions =
            optimize(&workspace, &fixture("convergent"), &["--chaos", &seed.to_string()]);
        assert_eq!(functions[0]["changed"], true);
        assert_eq!(skeleton(&workspace.read("out.ll")), expected, "seed {seed}");
    }
}

#[test]
fn never_leaves_the_cfg_without_flow_blocks() {
    let functions = optimize(&Workspace::new(), &fixture("flow-edge"), &["--restructure", "never"]);
    assert!(!uses(&functions[0], "flow-edge"));
}

#[test]
fn always_leaves_alone_what_the_passes_cannot_take() {
    let workspace = Workspace::new();
    let diamond = |name: &str, attributes: &str, end: &str| {
        format!(
            "define i32 @{name}(i1 %c, ptr %p) {attributes} {{
               br i1 %c, label %a, label %b
             a: store i8 1, ptr %p
               br label %join
             b: store i8 2, ptr %p
               br label %join
             join: {end}
             }}\n"
        )
    };
    let module = [
        diamond("plain", "", "ret i32 0"),
        diamond("untouchable", "optnone noinline", "ret i32 0"),
        diamond("endless", "", "br label %join"),
        diamond("indirect", "", "indirectbr ptr %p, [label %out]\nout: ret i32 0"),
        diamond("tail", "", "%r = musttail call i32 @plain(i1 %c, ptr %p)\nret i32 %r"),
    ];
    workspace.write("in.ll", module.concat());
    let functions = optimize(&workspace, "in.ll", &["--restructure", "always"]);
    let changed: Vec<bool> = functions.iter().map(|function| function["changed"] == true).collect();
    assert_eq!(changed, [true, false, false, false, false]);
    assert_eq!(workspace.read("out.ll").matches("\nFlow:").count(), 1);
}

#[test]
fn no_new_free_phi_input_is_left_in_an_arm() {
    let workspace = Workspace::new();
    let module = "target triple = \"amdgcn-amd-amdhsa\"
        define i32 @f(<2 x i32> %v, i1 %c, i1 %d, i32 %x, ptr %p) {
        entry: br i1 %c, label %test, label %shared
        test: store i8 0, ptr %p
          br i1 %d, label %shared, label %join
        shared: store i8 1, ptr %p
          %lane = extractelement <2 x i32> %v, i32 1
          %input = add i32 %lane, 0
          br label %join
        join: %r = phi i32 [ %x, %test ], [ %input, %shared ]
          ret i32 %r
        }";
    workspace.write("in.ll", module);
    optimize(&workspace, "in.ll", &[]);
    let output = workspace.read("out.ll");
    let arm = output.split_once("\nshared:").unwrap().1.split_once("\njoin:").unwrap().0;
    assert!(!arm.contains("extractelement") && arm.contains("freeze"), "{output}");
}

#[test]
fn divergence_is_as_the_names_say() {
    let text = std::fs::read_to_string(fixture("divergence")).unwrap();
    let functions = predictions(&Workspace::new(), &[&fixture("divergence")]);
    for (function, source) in functions.iter().zip(text.split("define ").skip(1)) {
        let words = source.split([' ', ',', ')', '\n']);
        let mut expected: Vec<&str> = words.filter(|word| word.starts_with("%d.")).collect();
        let found = function["gpu"]["divergent"].as_array().unwrap();
        let mut found: Vec<&str> = found.iter().filter_map(Value::as_str).collect();
        for names in [&mut expected, &mut found] {
            names.sort_unstable();
            names.dedup();
        }
        assert_eq!(found, expected);
    }
}

#[test]
fn divergence_agrees_with_opt() {
    check_model("divergence");
}

#[test]
fn occupancy_agrees_with_llc() {
    check_model("occupancy");
}

#[test]
fn on_another_triple_everything_is_divergent() {
    let args = [&fixture("regroup-uniform"), "--mtriple", "x86_64", "--costs", "amdgpu"];
    let functions = predictions(&Workspace::new(), &args);
    assert_eq!(functions[0]["gpu"]["divergent"].as_array().unwrap().len(), 10);
}

#[test]
fn cost_shows_the_peak() {
    let workspace = Workspace::new();
    let reply = workspace.eggopt(&["cost", &fixture("anchor"), "--mcpu", "gfx1101"]);
    reply.expect(0, "occupancy 16 on gfx1100");
    reply.expect(0, "%pair0 x2, %pair1 x2");
    workspace.eggopt(&["cost", &fixture("anchor"), "--costs", "aarch64"]).expect(0, "0 selects");
}

#[test]
fn bad_gpu_settings_are_named() {
    let workspace = Workspace::new();
    let input = fixture("anchor");
    workspace.eggopt(&["cost", &input, "--mcpu", "sm_80"]).expect(2, "no GPU `sm_80`");
    for (section, complaint) in [
        (r#"{ "default_cpu": "gfx0" }"#, "`gfx0` is not among gpu.cpus"),
        (r#"{ "cpus": { "gfx906": { "vgpr_granule": 0 } } }"#, "gpu.cpus.gfx906.vgpr_granule"),
    ] {
        workspace.write(
            "c.json",
            format!(r#"{{ "version": 1, "extends": "amdgpu", "gpu": {section} }}"#),
        );
        workspace.eggopt(&[&input, "--costs", "c.json"]).expect(2, complaint);
    }
}

#[test]
fn a_bit_select_is_priced_by_its_place_in_a_sum_as_the_back_end_selects_it() {
    let sums = [
        "%i = add i32 %x, %y\n %r = add i32 %i, %choice",
        "%i = add i32 %x, %y\n %r = add i32 %choice, %i",
        "%i = add i32 %x, %choice\n %r = add i32 %i, %y",
        "%r = add i32 %x, %choice",
        "%r = lshr i32 %choice, %x",
    ];
    let define = |(index, sum)| {
        format!(
            "define i32 @f{index}(i32 %a, i32 %b, i32 %c, i32 %x, i32 %y) {{
               %both = xor i32 %b, %c
               %masked = and i32 %a, %both
               %choice = xor i32 %masked, %c
               {sum}
               ret i32 %r
             }}\n"
        )
    };
    let workspace = Workspace::new();
    workspace.write("in.ll", sums.iter().enumerate().map(define).collect::<String>());
    let options = ["--measure", "--mtriple", "amdgcn-amd-amdhsa", "--mcpu", "gfx906"];
    let functions = optimize(&workspace, "in.ll", &options);
    let dearer_than_first = |pointer: &str| {
        let count = |function: &Value| function.pointer(pointer).unwrap().as_f64().unwrap();
        functions.iter().map(|it| count(it) > count(&functions[0])).collect::<Vec<_>>()
    };
    for count in ["/measured/before/instructions", "/before/instructions"] {
        assert_eq!(dearer_than_first(count), [false, true, false, true, false], "{count}");
    }
}

#[test]
fn a_high_word_that_nobody_reads_takes_no_register() {
    let workspace = Workspace::new();
    let peak = |end: &str| {
        let module = format!(
            "define i32 @f(i64 %a, i64 %b) {{
               %sum = add i64 %a, %b
               %part = {end}
               %r = trunc i64 %part to i32
               ret i32 %r
             }}"
        );
        workspace.write("in.ll", &module);
        predictions(&workspace, &["in.ll", "--mtriple", "amdgcn-amd-amdhsa"])[0]["vgprs"].clone()
    };
    assert_eq!([peak("shl i64 %sum, 1"), peak("lshr i64 %sum, 32")], [2, 4]);
}

#[test]
fn a_value_is_computed_again_only_for_more_registers_than_are_in_doubt() {
    for (doubt, is_used) in [(1, true), (2, false)] {
        let setting = format!("gpu.limits.recompute_doubt={doubt}");
        let functions = optimize(&Workspace::new(), &fixture("recompute"), &["--set", &setting]);
        assert_eq!(uses(&functions[0], "recompute"), is_used, "{doubt}");
    }
}

#[test]
fn a_majority_becomes_a_bit_select() {
    let function = &optimize(&Workspace::new(), &fixture("majority"), &["--measure"])[0];
    let [before, after] =
        ["before", "after"].map(|it| function["measured"][it]["instructions"].as_u64());
    assert!(uses(function, "majority-as-bit-select") && after < before, "{function}");
}
