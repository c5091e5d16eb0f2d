//! Runs the commands that the manual shows, and compares what they print.
//! With `TRYCMD=overwrite`, what a tutorial's commands print is written into its page.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use snapbox::dir::copy_template;

use crate::support::{DEADLINE, EGGOPT, ROOT, Workspace, eggopt, fixture, text, z3};

/// Runs the `console` blocks of `page.md` in the folder `page.in`.
fn follow(space: &Workspace, least_commands: usize) {
    let page = space.read("page.md");
    let commands: Vec<&str> = page.lines().filter_map(|line| line.strip_prefix("$ ")).collect();
    assert!(commands.len() >= least_commands, "{commands:?}");
    let cases = trycmd::TestCases::new();
    // trycmd would skip a command whose program it has not been given.
    for name in commands.iter().filter_map(|line| line.split(' ').next()) {
        let path = match name {
            "eggopt" => PathBuf::from(EGGOPT),
            _ => which::which(name).expect(name),
        };
        cases.register_bin(name, path);
    }
    cases.env("EGGOPT_Z3", z3().to_str().unwrap());
    cases.env("XDG_CACHE_HOME", space.path("cache").to_str().unwrap());
    cases.timeout(DEADLINE).case(space.path("page.md")).run();
}

/// Runs a page in a copy of its folder in `fixtures/manual`, to which `corpus` is added under that name.
fn follow_tutorial(page: &str, corpus: Option<&str>) {
    let space = Workspace::new();
    symlink(format!("{ROOT}/docs/{page}.md"), space.path("page.md")).unwrap();
    copy_template(fixture(&format!("manual/{page}")), space.path("page.in")).unwrap();
    if let Some(corpus) = corpus {
        copy_template(fixture(corpus), space.path("page.in/corpus")).unwrap();
    }
    follow(&space, 4);
}

#[test]
fn from_a_module_to_its_explanation() {
    follow_tutorial("using", None);
}

#[test]
fn from_a_batch_to_the_edit_to_blame() {
    follow_tutorial("batches", None);
}

#[test]
fn from_an_idea_to_a_rule() {
    follow_tutorial("rule-tools", None);
}

#[test]
fn an_experiment_on_costs() {
    follow_tutorial("costs", Some("rewrites"));
}

#[test]
fn from_a_kernel_to_its_next_wave() {
    follow_tutorial("amdgpu", None);
}

#[test]
fn the_readmes_first_command_prints_the_diff_that_it_shows() {
    let readme = fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let (args, rest) =
        readme.split_once("cargo run --release -- ").unwrap().1.split_once('\n').unwrap();
    let diff = rest.split_once("```diff\n").unwrap().1.split_once("```").unwrap().0;
    let space = Workspace::new();
    space.write("page.md", format!("```console\n$ eggopt {args}\n...\n{diff}...\n```\n"));
    copy_template(fixture("examples"), space.path("page.in/fixtures/examples")).unwrap();
    follow(&space, 1);
}

#[test]
fn the_table_of_built_in_rules_is_complete() {
    let page = fs::read_to_string(format!("{ROOT}/docs/rules.md")).unwrap();
    let listed = |more: &[&str]| text(&mut eggopt(ROOT, &[&["rules", "list"], more].concat()), b"");
    let (patterns, all) = (listed(&[]), listed(&["--stats", "fixtures/examples", "--json"]));
    let all: serde_json::Value = serde_json::from_str(&all).unwrap();
    let names = all["rules"].as_array().unwrap().iter().map(|rule| rule["name"].as_str().unwrap());
    let names: Vec<&str> = names.filter(|name| !patterns.contains(&format!(" {name} "))).collect();
    let missing: Vec<_> =
        names.iter().filter(|name| !page.contains(&format!("`{name}`"))).collect();
    assert!(names.len() > 50 && missing.is_empty(), "{missing:?} of {names:?}");
}
