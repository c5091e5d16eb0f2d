//! `eggopt cost --against-backend`, `eggopt sweep` and `eggopt tune`, with the real back end.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use itertools::Itertools;
use serde_json::Value;

use super::{AARCH64, function, json, output};
use crate::support::{Workspace, eggopt, fixture};

/// Selects cost nothing, and all else much.
const WRONG: [&str; 5] = [
    "--set=control.select=0",
    "--set=ops.compare=0",
    "--set=ops.logic=9",
    "--set=ops.arithmetic=9",
    "--set=control.branch=0",
];

fn size(counts: &Value) -> u64 {
    ["instructions", "selects", "branches"].iter().map(|key| counts[key].as_u64().unwrap()).sum()
}

/// One module with a true gain, and one in which a free division would be copied.
fn gain_and_trap() -> Workspace {
    let space = Workspace::new();
    let gain = "define i32 @gain(i32 %sum) {
        %over = icmp ugt i32 %sum, 1000002
        %step = select i1 %over, i32 -1000003, i32 0
        %rest = add i32 %sum, %step
        ret i32 %rest }";
    let trap = "define void @trap(i1 %c, i32 %a, i32 %b, ptr %p, ptr %q) {
        %chosen = select i1 %c, i32 %a, i32 %b
        %part = udiv i32 %chosen, 7
        %x = select i1 %c, i32 %part, i32 %a
        %y = select i1 %c, i32 %b, i32 %part
        store i32 %x, ptr %p
        store i32 %y, ptr %q
        ret void }";
    space.write("gain.ll", format!("{AARCH64}{gain}"));
    space.write("trap.ll", format!("{AARCH64}{trap}"));
    space
}

#[test]
fn a_wrong_model_shows_in_the_signs_and_among_the_worst_predictions() {
    let space = gain_and_trap();
    let report = |options: &[&str]| {
        json(&space, &[&["cost", "--against-backend", ".", "--json"], options].concat())
    };
    let signs =
        |report: &Value| ["right_sign", "pairs"].map(|key| report["differences"][1][key].clone());
    let (right, wrong) = (report(&[]), report(&["--set=ops.divide_by_constant=0"]));
    assert_eq!([signs(&right), signs(&wrong)], [[1, 1], [1, 2]]);
    let by_size = wrong["differences"][1]["right_by_size"].as_f64().unwrap();
    assert!(0.0 < by_size && by_size < 1.0 && right["differences"][1]["right_by_size"] == 1.0);
    let worst = &wrong["worst"][0];
    assert_eq!((&worst["name"], &worst["right_sign"]), (&"trap".into(), &false.into()));
    assert!(
        worst["predicted"].as_f64() < Some(0.0) && worst["actual"].as_f64() > Some(0.0),
        "{worst}"
    );
    assert!(worst["diff"].as_str().unwrap().contains("= udiv i32 %a, 7"), "{worst}");
}

#[test]
fn a_function_that_needs_another_s_assembly_is_measured_all_the_same() {
    let space = Workspace::new();
    let assembly = |code: &str| format!("call void asm sideeffect \"{code}\", \"\"()");
    let defines =
        function("a", &format!("{}; %r = add i32 %x, %y", assembly(r".macro mine\0Anop\0A.endm")));
    let uses = function(
        "b",
        &format!(
            "{}; %s = add i32 %x, %y; %t = xor i32 %s, %y; %u = xor i32 %t, %y; %r = sub i32 %u, %y",
            assembly("mine")
        ),
    );
    space.write("in.ll", format!("{AARCH64}{defines}{uses}"));
    assert_eq!(
        json(&space, &["cost", "--against-backend", "in.ll", "--json"])["candidates"][0]["name"],
        "b"
    );
}

#[test]
fn csv_has_the_keys_of_a_batch_and_they_stay_text() {
    let space = Workspace::new();
    let twice = "%a = add i32 %x, %y; %r = sub i32 %a, %y";
    let module = format!("{AARCH64}{}", function(r#""=1+1,\22x""#, twice));
    space.write("corpus/@sub/@in,1.ll", module);
    for (input, key) in [("corpus/@sub/@in,1.ll", "@in,1"), ("corpus", "@sub/@in,1")] {
        let csv = output(&space, &["cost", "--against-backend", input, "--csv"]);
        let row = format!(r#""'{key}","'=1+1,""x","'=1+1,""x",0,-"#);
        assert!(csv.starts_with("module,function,demangled,extraction,"), "{csv}");
        assert!(csv.lines().nth(1).unwrap().starts_with(&row), "{csv}");
    }
}

#[test]
fn a_sweep_counts_what_the_optimizer_and_compare_do() {
    let (space, corpus) = (Workspace::new(), fixture("rewrites"));
    let ranges =
        ["--vary=control.select=0:2:2", "--vary=folds.select_step=true,false", "--cache=cache"];
    let sweep = json(&space, &[&["sweep", &corpus, "--json"][..], &ranges].concat());
    let points = sweep["points"].as_array().unwrap();
    let values: Vec<String> = points.iter().map(|point| point["values"].to_string()).collect();
    assert_eq!(values, ["[0,true]", "[0,false]", "[2,true]", "[2,false]"]);
    assert!(points[0]["after"]["selects"].as_u64() > points[2]["after"]["selects"].as_u64());
    assert_eq!([&points[0]["on_front"], &points[2]["on_front"]], [false, true]);

    output(&space, &[&corpus, "-o", "out", "--set=control.select=0"]);
    let compared = json(&space, &["compare", &corpus, "out", "--json"]);
    for key in ["before", "after", "better", "worse"] {
        assert_eq!(points[0][key], compared[key], "{key}");
    }

    let kept = space.read("cache");
    let csv = output(&space, &[&["sweep", &corpus, "--csv"][..], &ranges].concat());
    let first = format!(
        "0,true,{},{},",
        compared["before"]["instructions"], compared["after"]["instructions"]
    );
    assert!(
        csv.starts_with("control.select,folds.select_step,instructions_before,instructions,")
            && csv.contains(&first),
        "{csv}"
    );
    assert_eq!(space.read("cache").trim(), kept.trim(), "nothing is compiled twice");
}

#[test]
fn tuning_mends_a_wrong_model_and_writes_the_one_that_it_reports() {
    let (space, corpus) = (Workspace::new(), fixture("rewrites"));
    let run = json(
        &space,
        &[&["tune", &corpus, "-o", "mended.json", "--budget=2", "--folds=2", "--json"][..], &WRONG]
            .concat(),
    );
    for set in ["held_out", "whole"] {
        let objective = |side: usize| run[set][side]["objective"][1].as_f64().unwrap();
        assert!(objective(1) < objective(0), "{set}: {}", run[set]);
    }
    let mut held_out = Vec::new();
    for fold in run["folds"].as_array().unwrap() {
        let [training, validation] =
            ["training_modules", "validation_modules"].map(|set| fold[set].as_array().unwrap());
        assert!(
            fold["steps"].as_array().unwrap().len() == 3
                && !training.iter().any(|it| validation.contains(it))
        );
        held_out.extend(validation.iter().map(Value::to_string));
    }
    assert_eq!(held_out.iter().unique().count(), fs::read_dir(&corpus).unwrap().count());
    for (key, change) in run["changes"].as_object().unwrap() {
        let is_free = key.starts_with("ops.")
            && change["tuned"].as_f64() < change["start"].as_f64().map(|it| it.min(0.5));
        assert!(!key.starts_with("folds.") && !is_free, "{key}: {change}");
    }

    output(&space, &[&corpus, "-o", "out", "--costs=mended.json"]);
    let compared = json(&space, &["compare", &corpus, "out", "--json"]);
    assert_eq!(size(&compared["after"]), size(&run["whole"][1]["after"]));
    assert!(!space.path("mended.json.state").exists());
}

#[test]
fn a_model_that_trains_better_but_validates_worse_is_not_returned() {
    // Both rewrites are predicted to save 2, so a threshold of 2.25 holds back both.
    let settings =
        ["ops.divide_by_constant=0", "thresholds.small_function=0", "thresholds.rewrite=1.5"];
    let space = gain_and_trap();
    let options = settings.map(|it| format!("--set={it}"));
    let command = [
        "tune",
        ".",
        "-oout.json",
        "--objective=size",
        "--keys=thresholds.rewrite",
        "--budget=2",
        "--json",
    ];
    let run = json(&space, &[&command[..], &options.each_ref().map(String::as_str)].concat());
    let fold = run["folds"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["training_modules"][0] == "./trap.ll")
        .unwrap();
    assert_eq!(
        fold["steps"][fold["chosen"].as_u64().unwrap() as usize]["action"],
        "thresholds.rewrite=2.25"
    );
    assert!(size(&run["held_out"][1]["after"]) > size(&run["held_out"][0]["after"]), "{run:#}");
    assert_eq!(
        json(&space, &["cost", "--model", "--costs=out.json"])["thresholds"]["rewrite"],
        1.5
    );
}

#[test]
fn on_a_gpu_tuning_finds_that_registers_count() {
    let (space, corpus) = (Workspace::new(), fixture("amdgpu"));
    let options =
        ["--set=gpu.weights.vgpr=0", "--keys=gpu.weights.vgpr", "--budget=3", "--folds=2"];
    let told = output(&space, &[&["tune", &corpus, "-o", "out.json"][..], &options].concat());
    assert!(space.read_json("out.json")["gpu"]["weights"]["vgpr"].as_f64() > Some(0.0), "{told}");
    // Registers are bought with instructions, and that is said.
    let losses = told.split_once("On all modules, these are worse than under the first model: ");
    assert!(
        told.contains("in the folds") && losses.is_some_and(|it| it.1.contains("instructions +")),
        "{told}"
    );
}

#[test]
fn a_killed_run_resumes_to_the_result_of_an_unbroken_one() {
    let (space, corpus) = (Workspace::new(), fixture("rewrites"));
    let args = |jobs| {
        [
            "tune",
            &corpus,
            "-o",
            "out.json",
            "--flat",
            "--validation=0.3",
            "--budget=3",
            "--json",
            jobs,
        ]
    };
    let unbroken = (output(&space, &args("-j3")), fs::read(space.path("out.json")).unwrap());
    fs::remove_file(space.path("out.json")).unwrap();

    // The state does not depend on the budget, and this one leaves time for the kill.
    let long = args("-j1").map(|arg| if arg == "--budget=3" { "--budget=10000" } else { arg });
    let mut child = eggopt(&space, &long).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(progress.next().unwrap().unwrap().starts_with("fold 1, start: "));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!space.path("out.json").exists());
    let kept = space.read("out.json.state");
    fs::hard_link(space.path("out.json.state"), space.path("state")).unwrap();

    let resumed = output(&space, &[&args("-j1")[..], &["--resume"]].concat());
    assert_eq!((resumed, fs::read(space.path("out.json")).unwrap()), unbroken);
    let state = space.read("state");
    let added = state.strip_prefix(&kept).unwrap();
    assert!(
        kept.lines().count() > 20 && !kept.lines().any(|line| added.lines().any(|it| it == line))
    );
}

#[test]
fn mistakes_are_refused_and_nothing_is_lost() {
    let (space, corpus) = (Workspace::new(), fixture("rewrites"));
    space.write("notes.txt", "mine");
    space.write("heir.json", r#"{"version": 1, "extends": "notes.txt"}"#);
    let (one, gpu) = (fixture("rewrites/phi.ll"), fixture("amdgpu/anchor.ll"));
    for (args, message) in [
        (&["tune", &one, "-o", "out.json"][..], "two different modules"),
        (&["tune", &one, &gpu, "-o", "out.json"], "one target at a time"),
        (&["tune", &corpus, "-o", "out.json", "--objective=vgprs"], "needs modules for a GPU"),
        (
            &["tune", &corpus, "-o", "out.json", "--keys=contrl.select"],
            "did you mean `control.select`?",
        ),
        (
            &["tune", &corpus, "-o", "out.json", "--cache=notes.txt"],
            "notes.txt: error: this is no cache",
        ),
        (&["tune", &corpus, "-o", "out.json", "--keys=folds"], "tuning does not change this"),
        (&["tune", &corpus, "-o", "out.json", "--html=./out.json"], "two outputs collide"),
        (&["tune", "notes.txt", "-o", "notes.txt"], "this is an input"),
        (&["tune", &corpus, "-o", "out.json", "--html=out.json.state"], "two outputs"),
        (&["tune", &corpus, "-o", "notes.txt/out.json"], "cannot write it"),
        (&["cost", &corpus, "--costs=heir.json", "--html=notes.txt"], "this is an input"),
        (&["cost", &corpus, "--html=-"], "give a file's name"),
        (&["sweep", &corpus, "--vary=machine.selects=[],[]"], "could not be compared"),
        (&["sweep", &corpus, "--vary=control.select=1:2:0"], "STEP must lead"),
        (&["sweep", &corpus, "--vary=ops.shif=1,2"], "did you mean `ops.shift`?"),
        (&["sweep", &corpus, "--vary=ops.shift=1,-2"], "-2 is not between"),
    ] {
        space.eggopt(args).expect(2, message);
    }
    assert_eq!(fs::read_dir(space.path("")).unwrap().count(), 2);
    assert_eq!(space.read("notes.txt"), "mine");
}
