//! Runs the commands that the manual shows, and compares what they print.
//! With `TRYCMD=overwrite`, what a tutorial's commands print is written into its page.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use snapbox::dir::copy_template;

use crate::support::{DEADLINE, EGGOPT, ROOT, Workspace, fixture, z3};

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

/// `copies` are folders of fixtures, with the names that they have where the commands run.
fn follow_tutorial(page: &str, copies: &[(&str, &str)]) {
    let space = Workspace::new();
    symlink(format!("{ROOT}/docs/{page}"), space.path("page.md")).unwrap();
    for (folder, name) in copies {
        copy_template(fixture(folder), space.path("page.in").join(name)).unwrap();
    }
    follow(&space, 6);
}

#[test]
fn from_an_idea_to_a_rule() {
    follow_tutorial("tutorial.md", &[("tutorial", "")]);
}

#[test]
fn an_experiment_on_costs() {
    follow_tutorial("experiment.md", &[("experiment", ""), ("rewrites", "corpus")]);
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
