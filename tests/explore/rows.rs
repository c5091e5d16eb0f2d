//! The answers that other programs read: CSV rows, counterexamples, and a kernel's way to more waves.

use std::collections::BTreeMap;

use super::{AARCH64, FREE_DIVISION, MIXED, function, json, output, pair};
use crate::support::{Workspace, fixture};

type Row = BTreeMap<String, String>;

fn rows(text: &str) -> BTreeMap<(String, String), Row> {
    let rows =
        csv::Reader::from_reader(text.as_bytes()).into_deserialize::<Row>().map(Result::unwrap);
    rows.map(|row| ((row["module"].clone(), row["function"].clone()), row)).collect()
}

fn batch() -> Workspace {
    let space = Workspace::new();
    let odd = function(r#""=1+1,\22x""#, "%r = mul i32 %x, %y");
    space.write("in/mixed.ll", MIXED);
    space.write(
        "in/deep/odd.ll",
        format!("{AARCH64}{odd}{}", function("plain", "%r = sub i32 %x, %y")),
    );
    space
}

#[test]
fn the_rows_of_a_report_and_of_a_comparison_join() {
    let space = batch();
    output(&space, &["in", "-o", "out", "--report=report.csv", FREE_DIVISION]);
    output(&space, &["compare", "in", "out", "--csv=compared.csv"]);
    let [reported, compared] = ["report.csv", "compared.csv"].map(|file| rows(&space.read(file)));
    assert!(reported.keys().eq(compared.keys()), "{reported:?}\n{compared:?}");
    let names: Vec<&str> = reported.values().map(|row| &*row["demangled"]).collect();
    assert_eq!(names, ["'=1+1,\"x", "plain", "Grid::mix()"]);
    let [predicted, compiled] = [&reported, &compared].map(|rows| rows.values().last().unwrap());
    assert_eq!(
        [&predicted["changed"], &predicted["instructions"], &compiled["vgprs"]],
        ["true", "", ""]
    );
    assert!(
        compiled["verdict"] == "worse" && predicted["rules"].contains("select"),
        "{compiled:?}"
    );

    output(&space, &["in/mixed.ll", "-o", "one.ll", "--measure", "--report=measured.csv"]);
    let measured = rows(&space.read("measured.csv")).pop_first().unwrap().1;
    assert_eq!(measured["instructions_before"], compiled["instructions_before"]);
}

#[test]
fn a_comparison_goes_on_past_a_module_that_failed() {
    let space = batch();
    space.write("in/broken.ll", "define i32 @f(");
    space.eggopt(&["in", "-o", "out"]).expect(1, "broken.ll");
    let compared = space.eggopt(&["compare", "in", "out"]);
    compared.expect(1, "broken.ll: error: out has no module of this name");
    compared.expect(1, "Grid::mix()");
    space.eggopt(&["cost", "in"]).expect(1, "Grid::mix(): predicted");
    space.eggopt(&["compare", "in", "out", "--function=Grid::mix()"]).expect(1, "csel");
}

#[test]
fn a_counterexample_is_data() {
    let space = Workspace::new();
    let refuted = |args: &[&str]| {
        let reply = crate::support::feed(&mut crate::support::eggopt(&space, args), b"");
        assert_eq!(reply.status.code(), Some(1));
        serde_json::from_slice::<serde_json::Value>(&reply.stdout).unwrap()
    };
    space.write(
        "pair.ll",
        pair("%c = icmp eq i32 %x, -77; %r = zext i1 %c to i32", "%r = add i32 0, 0"),
    );
    let example = refuted(&["verify", "pair.ll", "--json", "--no-undef-inputs"])["functions"][0]["counterexample"].take();
    assert_eq!(
        ["name", "type", "value"].map(|key| &example["inputs"][0][key]),
        ["%x", "i32", "-77"]
    );
    space.write("wrong.rules", "(rule never (eq (as i8 ?x) 77) => false)");
    let example =
        refuted(&["rules", "check", "wrong.rules", "--json"])["proofs"][0]["counterexample"].take();
    assert_eq!(
        [&example["inputs"][0]["value"], &example["left"]["value"], &example["right"]["value"]],
        ["77", "true", "false"]
    );
}

#[test]
fn a_kernel_s_real_count_comes_with_what_its_next_wave_needs() {
    let (space, kernel) = (Workspace::new(), fixture("amdgpu/steer-scheduler.ll"));
    let measured = json(&space, &["cost", &kernel, "--measure", "--json"])["files"][0]["functions"]
        [0]["measured"]
        .take();
    let compiled = json(&space, &["compare", &kernel, &kernel, "--json"])["before"].take();
    assert_eq!(
        (&measured["vgprs"], &measured["limited_by"]),
        (&compiled["vgprs"], &"VGPRs".into()),
        "{measured:#}"
    );
    let step = &measured["next_step"];
    assert!(
        step["vgprs"].as_u64() < measured["vgprs"].as_u64()
            && step["waves"].as_u64() > measured["occupancy"].as_u64()
    );
    assert!(measured["peak"]["live"].as_array().unwrap().len() > 1, "{measured:#}");
    let elsewhere = json(&space, &["cost", &kernel, "--measure", "--json", "--mcpu=gfx1100"]);
    assert_eq!(
        elsewhere["files"][0]["functions"][0]["measured"], measured,
        "the kernel names its chip"
    );
    space.eggopt(&["cost", &kernel]).expect(0, ": predicted ");
    space.eggopt(&["cost", &kernel, "--function=absent"]).expect(2, "no function's name matches");
}

#[test]
fn a_whole_name_in_one_module_is_no_pattern_in_the_others() {
    let space = Workspace::new();
    for (file, name) in [("a.ll", "blur_x"), ("b.ll", "blur"), ("c.ll", "blur_y")] {
        space.write(file, format!("define void @{name}() {{ ret void }}"));
    }
    let names = |pattern: &str| -> Vec<_> {
        let report = json(&space, &["cost", ".", "--json", "-j1", "--function", pattern]);
        let files = report["files"].as_array().unwrap().iter();
        files.map(|file| file["functions"][0]["name"].clone()).collect()
    };
    assert_eq!(names("blur"), ["blur"]);
    assert_eq!(names("blu"), ["blur_x", "blur", "blur_y"]);
}
