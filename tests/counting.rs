//! Counts of machine code, beside what LLVM's own tools say.

use std::process::Command;

use serde_json::Value;

use crate::support::{Workspace, assert_says, eggopt, feed, messages, text};

/// One conditional branch closes the loop. The select stays one, or becomes a second branch.
const LOOP: &str = "
    define i16 @fill(ptr %p, i16 %limit, i16 %a, i16 %b) {
    entry:
      br label %again
    again:
      %seen = load volatile i16, ptr %p
      store volatile i16 %a, ptr %p
      %same = icmp eq i16 %seen, %limit
      br i1 %same, label %again, label %done
    done:
      %last = load volatile i16, ptr %p
      %hit = icmp eq i16 %last, %seen
      %chosen = select i1 %hit, i16 %a, i16 %b
      store volatile i16 %chosen, ptr %p
      ret i16 %chosen
    }";

fn folder_with(module: &str) -> Workspace {
    Workspace::with(&[("in.ll", module.as_bytes())])
}

fn compared(folder: &Workspace, option: &str) -> Value {
    let args = ["compare", "in.ll", "in.ll", "--json", option];
    serde_json::from_str(&text(&mut eggopt(folder, &args), b"")).unwrap()
}

fn emitted(option: &str) -> usize {
    let llc = |more: &[&str]| {
        text(Command::new("llc-22").args(["-O3", option]).args(more), LOOP.as_bytes())
    };
    // llc cannot show the instructions of PTX, but each of them ends in a semicolon.
    let is_statement = |line: &&str| line.ends_with(';') && !line.starts_with("\t.");
    match option.contains("nvptx") {
        true => llc(&[]).lines().filter(is_statement).count(),
        false => llc(&["-asm-show-inst"]).matches("<MCInst #").count(),
    }
}

#[test]
fn each_target_on_the_list_is_counted_as_llc_emits_it() {
    let folder = folder_with(LOOP);
    let triples = "aarch64 arm64-apple-macos armv7 avr bpfel i686-windows-msvc lanai loongarch64 m68k \
        mips mips64el msp430 nvptx64 powerpc64le powerpc64-ibm-aix riscv32 s390x sparcv9 thumbv7m ve \
        wasm32 x86_64 xtensa";
    for triple in triples.split(' ') {
        let option = format!("--mtriple={triple}");
        let counts = &compared(&folder, &option)["before"];
        let count = |key: &str| counts[key].as_u64().unwrap() as usize;
        assert_eq!(count("instructions"), emitted(&option), "{triple}");
        assert!(count("weighted") > count("instructions"), "{triple}");
        assert!(
            count("branches") >= 1 && count("branches") + count("selects") == 2,
            "{triple}: {counts}"
        );
    }
}

#[test]
fn any_other_target_is_refused() {
    let folder = folder_with(LOOP);
    for triple in ["hexagon", "spirv64", "s390x-ibm-zos", "r600"] {
        for command in ["compare in.ll in.ll", "in.ll --measure", "sweep in.ll --vary ops.shift=1"]
        {
            let words: Vec<&str> = command.split(' ').chain(["--mtriple", triple]).collect();
            let said = messages(feed(&mut eggopt(&folder, &words), b""), 2);
            assert_says(&said, &format!("cannot count the assembly of {triple}"));
        }
    }
}

#[test]
fn counts_that_are_symbols_are_those_that_the_assembler_finds() {
    for (cpu, clobbers) in [
        ("gfx700", "~{v70},~{s60}"),
        ("gfx906", "~{v43},~{s95}"),
        ("gfx908", "~{v50},~{a90}"),
        ("gfx90a", "~{v50},~{a90}"),
        ("gfx942", "~{v45},~{s96}"),
        ("gfx1100", "~{v130}"),
    ] {
        let module = format!(
            r#"target triple = "amdgcn-amd-amdhsa"
            declare void @outside()
            define void @"a neighbour"() {{
              call void asm sideeffect "", "{clobbers}"()
              ret void
            }}
            define amdgpu_kernel void @kernel() {{
              call void @outside()
              ret void
            }}"#
        );
        let option = format!("--mcpu={cpu}");
        let assembly = text(Command::new("llc-22").args(["-O3", &option]), module.as_bytes());
        let counts = compared(&folder_with(&module), &option);
        let mut checks = assembly.clone();
        for (key, comment) in [("vgprs", "; NumVgprs: "), ("occupancy", "; Occupancy: ")] {
            let terms: Vec<_> =
                assembly.lines().filter_map(|it| it.strip_prefix(comment)).collect();
            assert!(terms.last().unwrap().contains("kernel."), "{terms:?}");
            let (sum, counted) = (terms.join(")+("), &counts["before"][key]);
            checks += &format!("\n.if (({sum})) != {counted}\n.error \"{key} on {cpu}\"\n.endif\n");
        }
        text(
            Command::new("llvm-mc-22").args(["-triple=amdgcn-amd-amdhsa", &option]),
            checks.as_bytes(),
        );
    }
}

#[test]
fn a_name_that_starts_like_the_label_of_an_end_is_counted() {
    let module = "define i32 @Lfunc_ending(i32 %x) {\n  %r = add i32 %x, 1\n  ret i32 %r\n}";
    assert_eq!(compared(&folder_with(module), "--mtriple=aarch64")["before"]["instructions"], 2);
}
