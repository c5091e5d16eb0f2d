//! LLVM 21 and 23, beside the 22 that the other tests use.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::project::{MARKED, MARKING, Project};
use super::tools::{clang, eggopt_with_all, llvm};
use crate::support::{ROOT, Workspace, assert_says, eggopt, feed, succeed, text};

/// It has something to gain, a switch, a float constant, debug records, and a variable whose lifetime
/// LLVM 21 marks in its own way.
const SOURCE: &str = "
    void use(unsigned *, float);
    unsigned f(unsigned x, unsigned k) {
        unsigned slot = __builtin_elementwise_sub_sat(x, x & k);
        switch (k) { case 3: use(&slot, 0.1f); break; case 70: use(0, 2); case 900: use(0, 3); }
        return slot;
    }";

fn library(version: u32) -> String {
    format!("{}/lib/libLLVM.so.{version}.1", llvm(version).display())
}

fn module_from(version: u32, form: &str) -> Vec<u8> {
    let args = ["-O2", "-g", "-emit-llvm", form, "-xc", "-", "-o", "-"];
    succeed(Command::new(clang(version)).args(args), SOURCE.as_bytes())
}

#[track_caller]
fn assert_compiles(version: u32, module: &[u8]) {
    succeed(Command::new(clang(version)).args(["-xir", "-", "-c", "-o", "/dev/null"]), module);
}

#[test]
fn a_batch_gives_each_file_back_to_the_llvm_that_wrote_it() {
    let folder = Workspace::new();
    let path = |name: &str| folder.path(name);
    fs::create_dir(path("in")).unwrap();
    let files =
        [21, 22, 23].map(|it| [(it, "-S", format!("{it}.ll")), (it, "-c", format!("{it}.bc"))]);
    for (version, form, name) in files.as_flattened() {
        fs::write(path("in").join(name), module_from(*version, form)).unwrap();
    }
    let args = ["in", "-o", "out", "-j1", "--verify", "--measure", "--resume", "--report", "-"];
    let report: Value =
        serde_json::from_slice(&succeed(&mut eggopt_with_all(&folder, &args), b"")).unwrap();
    assert_eq!(report["totals"]["changed"], 6);
    for (version, _, name) in files.as_flattened() {
        assert_compiles(*version, &fs::read(path("out").join(name)).unwrap());
    }
    let again = feed(&mut eggopt_with_all(&folder, &args), b"").stderr;
    assert!(String::from_utf8_lossy(&again).contains("6 files done already"));
    succeed(&mut eggopt_with_all(&folder, &["compare", "in/23.bc", "out/23.bc"]), b"");
}

#[test]
fn a_pipe_gives_its_module_back_to_the_llvm_that_wrote_it() {
    for (version, form) in [(21, "-S"), (21, "-c"), (23, "-S"), (23, "-c")] {
        let input = module_from(version, form);
        assert_compiles(version, &succeed(&mut eggopt_with_all(ROOT, &["-"]), &input));
    }
}

#[test]
fn text_that_a_later_llvm_has_rewritten_loads() {
    let rewritten = text(Command::new("opt-22").arg("-S"), &module_from(21, "-S"));
    assert!(rewritten.contains("clang version 21"));
    assert_compiles(22, &succeed(&mut eggopt_with_all(ROOT, &["-"]), rewritten.as_bytes()));
}

#[test]
fn every_version_gives_the_same_results() {
    let results = [21, 22, 23].map(|version| {
        let (folder, library) = (Workspace::new(), library(version));
        let inputs = ["rewrites", "amdgpu", "survival"].map(|it| format!("{ROOT}/fixtures/{it}"));
        let mut command = eggopt(&folder, &["-o", "out", "--report", "-", "--llvm", &library]);
        let report: Value = serde_json::from_slice(&succeed(command.args(inputs), b"")).unwrap();
        let files = report["files"].as_array().unwrap().iter();
        let functions = files.flat_map(|file| file["functions"].as_array().unwrap());
        functions
            .map(|it| ["name", "after", "rules"].map(|key| it[key].clone()))
            .collect::<Vec<_>>()
    });
    assert!(results[1].len() > 50);
    assert_eq!(results[0], results[1]);
    assert_eq!(results[2], results[1]);
}

#[test]
fn what_llvm_23_adds_survives() {
    let module = "
        define float @f(i32 %x, ptr %p, float %y) {
          %loose = uitofp ninf i32 %x to float
          store float %loose, ptr %p
          store <2 x b8> <b8 1, b8 2>, ptr %p
          store b8 7, ptr %p
          %old = atomicrmw fmaximumnum ptr %p, float %y monotonic
          %same = xor i32 %x, 0
          %exact = uitofp i32 %same to float
          ret float %exact
        }";
    let args = ["-", "--llvm", &library(23)];
    let output = text(&mut eggopt(ROOT, &args), module.as_bytes());
    for part in ["<b8 1, b8 2>", "store b8 7", "fmaximumnum", "uitofp i32 %x", "ret float %exact"] {
        assert!(output.contains(part), "{part}: {output}");
    }
}

#[test]
fn the_launcher_builds_a_plugin_for_each_clang_or_names_what_it_lacks() {
    for version in [21, 23] {
        let project = Project::new();
        let clang = format!("eggopt cc {MARKING} -- {} -O2 -g", clang(version).display());
        if !llvm(version).join("include/llvm/Passes").exists() {
            assert_says(
                &project.said(&format!("{clang} -c answer.c"), 2),
                &format!("llvm-{version}-dev"),
            );
            continue;
        }
        for flags in ["", "-flto -fuse-ld=lld", "-flto=thin -fuse-ld=lld"] {
            project.run(&format!("{clang} {flags} main.c answer.c"));
            assert_eq!(project.answer_of("a.out"), MARKED, "{version} {flags}");
        }
        let plugin = project.plugin(&format!("--llvm {}", library(version)));
        let said = project.said(&format!("clang-22 -O2 -fpass-plugin={plugin} -c answer.c"), 1);
        assert_says(&said, "unable to load plugin");
    }
}
