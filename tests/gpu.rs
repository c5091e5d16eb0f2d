//! The AMDGPU model and its levers. A fixture that shows a lever has that lever's name.

use std::process::Command;

use serde_json::Value;

use crate::support::{EGGOPT, ROOT, Workspace, command, functions_of, text};

const PRICED_LEVERS: [&str; 13] = [
    "split-lanes",
    "narrow-wide",
    "high-half",
    "regroup-uniform",
    "anchor",
    "recompute",
    "flow-edge",
    "low-half",
    "anchor-around",
    "hoist-arm",
    "pack-lanes",
    "sink-load",
    "step-address",
];

/// The validator knows no lanes of four bits in memory, and finds no invariant for the others. They are only run.
const UNPROVED_LEVERS: [&str; 3] = ["pack-lanes", "sink-load", "step-address"];

fn prove(workspace: &Workspace, lever: &str) {
    if !UNPROVED_LEVERS.contains(&lever) {
        workspace.eggopt(&["verify", &fixture(lever), "out.ll"]).expect(0, "proved");
    }
}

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
        prove(&workspace, lever);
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
        prove(&workspace, lever);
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
fn no_lever_is_pulled_where_it_would_be_wrong() {
    let source = std::fs::read_to_string(fixture("held-back")).unwrap();
    let levers = source.split("\n; Not ").skip(1).map(|rest| rest.split(':').next().unwrap());
    let (levers, workspace) = (levers.collect::<Vec<_>>(), Workspace::new());
    for seed in 0..6 {
        let functions =
            optimize(&workspace, &fixture("held-back"), &["--chaos", &seed.to_string()]);
        assert_eq!(functions.len(), levers.len());
        for (function, lever) in functions.iter().zip(&levers) {
            assert!(!uses(function, lever), "seed {seed}: {function}");
        }
    }
}

#[test]
fn an_attribute_is_set_only_where_it_gains_a_wave_and_is_reported() {
    let (workspace, input) = (Workspace::new(), fixture("steer-scheduler"));
    let function = &optimize(&workspace, &input, &["--measure", "--verify"])[0];
    let (steered, after) = (&function["steered"], &function["measured"]["after"]);
    assert!(after["occupancy"].as_u64() > steered["occupancy_without"].as_u64(), "{function}");
    assert!(after["scratch"] == 0 && function["validation"]["verdict"] == "proved", "{function}");
    let attribute = format!("{}={}", steered["attribute"], steered["value"]);
    assert!(workspace.read("out.ll").contains(&attribute), "{attribute}");
    workspace.eggopt(&["verify", &input, "out.ll"]).expect(0, "1 proved");
    workspace.eggopt(&["compare", &input, "out.ll"]).expect(0, "1 better");

    let source = std::fs::read_to_string(&input).unwrap();
    let with = |attributes: &str| source.replace("#0 = {", &format!("#0 = {{ {attributes}"));
    let own = r#""amdgpu-sched-strategy"="max-occupancy" "amdgpu-waves-per-eu"="2""#;
    for (module, options) in [
        (source.clone(), &[][..]),
        (source.clone(), &["--measure", "--disable", "steer-scheduler"]),
        (source.clone(), &["--measure", "--function", "another"]),
        (with(own), &["--measure"]),
        // Groups of sixteen waves leave room for eight on a SIMD, whatever their registers.
        (source.replace("1,256", "1024,1024"), &["--measure"]),
    ] {
        workspace.write("in.ll", &module);
        assert!(optimize(&workspace, "in.ll", options)[0].get("steered").is_none(), "{options:?}");
        let output = workspace.read("out.ll");
        let count =
            |text: &str| ["waves-per-eu", "sched-strategy", own].map(|it| text.matches(it).count());
        assert_eq!(count(&output), count(&module), "{options:?}");
    }
}

#[test]
fn measured_mode_goes_on_from_its_best_body() {
    let candidates = |effort| {
        let options = ["--measure", "--effort", effort];
        optimize(&Workspace::new(), &fixture("anchor"), &options)[0]["measured"]["candidates"]
            .as_u64()
    };
    // High effort has nine recipes, so the rest are steps.
    assert!(candidates("low") <= Some(1) && candidates("high") > Some(9));
}

#[test]
fn accumulators_have_a_file_of_their_own_only_on_gfx908() {
    let workspace = Workspace::new();
    let module = "define amdgpu_kernel void @f(ptr addrspace(3) %p, float %x) {
          %kept = load volatile <32 x float>, ptr addrspace(3) %p
          %sums = call <32 x float> @llvm.amdgcn.mfma.f32.32x32x1f32(float %x, float %x, <32 x float> zeroinitializer, i32 0, i32 0, i32 0)
          store volatile <32 x float> %sums, ptr addrspace(3) %p
          store volatile <32 x float> %kept, ptr addrspace(3) %p
          ret void
        }";
    workspace.write("in.ll", module);
    let waves = |cpu| {
        let args = ["in.ll", "--mtriple", "amdgcn-amd-amdhsa", "--mcpu", cpu];
        predictions(&workspace, &args)[0]["occupancy"].clone()
    };
    // Two files of 256 registers, one of 512, and one of 256.
    assert_eq!(["gfx908", "gfx90a", "gfx906"].map(waves), [7, 7, 3]);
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
        let is_copy = |line: &&str| line.contains("@llvm.amdgcn.softwqm");
        body.lines()
            .filter(|line| !is_copy(line))
            .filter(is_landmark)
            .map(short)
            .collect::<Vec<_>>()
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
