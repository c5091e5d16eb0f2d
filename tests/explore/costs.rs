//! Cost files, `--set`, and the models that ship.

use std::fs;

use serde_json::Value;

use super::{AARCH64, function, json, output};
use crate::support::{ROOT, Workspace};

fn model(space: &Workspace, options: &[&str]) -> Value {
    json(space, &[&["cost", "--model"], options].concat())
}

#[test]
fn a_file_extends_another_by_a_path_from_its_own_folder_and_set_has_the_last_word() {
    let space = Workspace::new();
    fs::create_dir(space.path("team")).unwrap();
    space.write(
        "team/base.json",
        r#"{"version": 1, "extends": "aarch64", "ops": {"shift": 7, "logic": 8}, "limits": {"loop_depth": 2.0}}"#,
    );
    space.write("team/mine.json", "\u{feff}{\"version\": 1,\r\n\t\"extends\": \"base.json\", \"ops\": {\"logic\": 9, \"lane\": 5}}");
    let mine = model(
        &space,
        &["--costs=team/mine.json", "--set=ops.lane=.5", "--set", "folds.bit_field = false"],
    );
    assert_eq!(
        ["shift", "logic", "lane", "divide"].map(|op| &mine["ops"][op]),
        [7.0, 9.0, 0.5, 2.0]
    );
    assert_eq!((&mine["name"], &mine["folds"]["bit_field"]), (&"mine".into(), &false.into()));

    space.write("whole.json", mine.to_string());
    assert_eq!(model(&space, &["--costs=whole.json"]), mine);

    space.write("team/base.json", r#"{"version": 1, "extends": "../team/mine.json"}"#);
    space.eggopt(&["cost", "--model", "--costs=team/mine.json"]).expect(
        2,
        "base.json:1:16: error: ../team/mine.json: the files extend each other in a circle",
    );
    space.write("team/base.json", "{\"version\": 1,\n\"limits\": {\"register_bits\": 0}}");
    space
        .eggopt(&["cost", "--model", "--costs=team/mine.json"])
        .expect(2, "base.json:2:12: error: limits.register_bits: it must be between 8 and 64");
}

#[test]
fn a_wrong_setting_is_refused_with_advice() {
    let space = Workspace::new();
    space.write("in.ll", format!("{AARCH64}{}", function("f", "%r = add i32 %x, %y")));
    for (setting, message) in [
        ("control.selct=3", "did you mean `control.select`?"),
        ("select=3", "did you mean `control.select`?"),
        ("control.select", "expected KEY=VALUE"),
        ("control.select=-1", "control.select: -1 is not between"),
        ("control.select=dear", "control.select: invalid type"),
        ("limits.loop_depth=1.5", "a whole number"),
        ("gpu.weights.vgpr=1", "the aarch64 costs have no `gpu` section"),
    ] {
        space.eggopt(&["in.ll", "--set", setting]).expect(2, message);
    }
}

#[test]
fn set_changes_what_is_chosen_and_what_resume_may_keep() {
    let space = Workspace::new();
    fs::create_dir(space.path("in")).unwrap();
    space.write("in/a.ll", function("f", "%r = mul i32 %x, 8"));
    for (setting, kept) in [("ops.shift=1", "shl"), ("ops.shift=50", "mul")] {
        output(&space, &["in", "-o", "out", "--resume", "--set", setting]);
        assert!(space.read("out/a.ll").contains(kept), "{setting}");
    }
}

#[test]
fn a_gpu_section_needs_only_what_differs() {
    let space = Workspace::new();
    space.write("gpu.json", r#"{"version": 1, "gpu": {"weights": {"vgpr": 3}}}"#);
    let gpu = &model(&space, &["--costs=gpu.json"])["gpu"];
    assert_eq!(
        (&gpu["weights"]["vgpr"], &gpu["limits"]["call_registers"]),
        (&3.0.into(), &32.into())
    );
}

#[test]
fn every_key_is_documented() {
    let docs = ["costs", "amdgpu"]
        .map(|page| fs::read_to_string(format!("{ROOT}/docs/{page}.md")).unwrap())
        .concat();
    let mut model = model(&Workspace::new(), &["--costs=amdgpu"]);
    model["gpu"]["cpus"] = model["gpu"]["cpus"]["gfx906"].take();
    let mut open = vec![&model];
    while let Some(section) = open.pop() {
        for (key, value) in section.as_object().into_iter().flatten() {
            let is_named = [format!("`{key}`"), format!(".{key}`"), format!("\"{key}\"")]
                .iter()
                .any(|it| docs.contains(it));
            assert!(is_named || value.is_object(), "{key}");
            open.push(value);
        }
    }
}

/// On these, the prediction is exact. Each needs a fold or a weight that the targets do not share.
#[test]
fn each_target_gets_its_own_model_and_that_predicts_its_idioms() {
    let space = Workspace::new();
    let field = "%s = lshr i32 %x, 3; %r = and i32 %s, 15";
    let single_bit = "%n = call i32 @llvm.ctpop.i32(i32 %x); %c = icmp ult i32 %n, 2; %r = select i1 %c, i32 %x, i32 %y";
    let negative = "%r = call i32 @llvm.smin.i32(i32 %x, i32 -1)";
    let frozen = "%c = icmp sgt i32 %x, %y; %f = freeze i1 %c; %s = add i32 %y, 9; %r = select i1 %f, i32 %x, i32 %s";
    let wrapped =
        "%s = add i32 %x, -1000; %c = icmp ult i32 %x, 1000; %r = select i1 %c, i32 %y, i32 %s";
    let by_sign = "%c = icmp slt i32 %x, 0; %r = select i1 %c, i32 %y, i32 0";
    let not_by_sign = "%c = icmp slt i32 %x, 0; %r = select i1 %c, i32 0, i32 %y";
    let scaled = "%s = shl i32 %x, 2; %r = add i32 %s, %y";
    let less = "%c = icmp ult i32 %x, %y; %r = zext i1 %c to i32";
    for (triple, name, bodies) in [
        (
            "aarch64",
            "aarch64",
            &[field, single_bit, negative, frozen, wrapped, by_sign, not_by_sign][..],
        ),
        ("x86_64", "x86-64", &[scaled]),
        ("riscv64", "riscv64", &[field, by_sign]),
    ] {
        for body in bodies {
            space.write(
                "in.ll",
                format!("target triple = \"{triple}-linux-gnu\"\n{}", function("f", body)),
            );
            assert_eq!(model(&space, &["in.ll"])["name"], name);
            let total = &json(
                &space,
                &["cost", "--against-backend", "in.ll", "--json", "--effort=low"],
            )["totals"][0];
            assert_eq!(total["predicted"], total["actual"], "{triple}: {body}");
        }
    }
    space.write("in.ll", function("f", less));
    let selects = |costs| {
        json(&space, &["cost", "in.ll", "--json", "--costs", costs])["files"][0]["functions"][0]["selects"].clone()
    };
    assert_eq!(["x86-64", "riscv64"].map(selects), [1, 0]);
}
