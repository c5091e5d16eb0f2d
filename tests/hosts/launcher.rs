//! `eggopt cc`, with the real clang, lld, make and CMake.

use super::project::{ANSWER, MARKED, MARKING, Project, UNMARKED};
use crate::support::{EGGOPT, assert_says, succeed};

#[test]
fn every_way_to_a_program_goes_through_eggopt() {
    let project = Project::new();
    project.write("arguments", "-O2 \"main.c\"\nanswer.c -flto -fuse-ld=lld -o program");
    for commands in [
        &["-O2 main.c answer.c -o program"][..],
        &["main.c answer.c -O2 -o program"],
        &["-Os -g -c main.c answer.c", "main.o answer.o -o program"],
        &["-O1 -S answer.c", "main.c answer.s -o program"],
        &["-O2 -c -emit-llvm answer.c", "main.c answer.bc -o program"],
        &["-O2 -save-temps main.c answer.c -o program"],
        &["-O2 -x c++ main.c answer.c -o program"],
        &["-O2 main.c -x c - -o program"],
        &["@arguments"],
        &["-O2 -g -flto -c main.c answer.c", "-fuse-ld=lld main.o answer.o -o program"],
        &[
            "-O2 -g -flto=thin -c main.c answer.c",
            "-flto=thin -fuse-ld=lld main.o answer.o -o program",
        ],
        &["-O2 -flto -ffat-lto-objects -c main.c answer.c", "main.o answer.o -o program"],
        &["-flto -ffat-lto-objects -fuse-ld=lld main.o answer.o -o program"],
    ] {
        for args in commands {
            project.run(&format!("eggopt cc {MARKING} -- clang-22 {args}"));
        }
        assert_eq!(project.answer_of("program"), MARKED, "{commands:?}");
    }
    project.run(&format!("eggopt cc {MARKING} -- nice -n 1 clang-22 -O2 main.c answer.c"));
    assert_eq!(project.answer_of("a.out"), MARKED);
}

#[test]
fn what_leaves_no_room_for_eggopt_is_compiled_as_it_is() {
    let project = Project::new();
    for (compiler, warning) in [
        ("-- clang-22", None),
        ("-- clang-22 -O2 -O0", None),
        ("-- clang-22 -O2 -flto -fuse-ld=bfd", Some("only lld 22 loads plugins")),
        ("-- gcc -O2", Some("not clang 21, 22 or 23")),
        ("-q -- gcc -O2", None),
    ] {
        let said = project.said(&format!("eggopt cc {MARKING} {compiler} main.c answer.c"), 0);
        assert!(warning.map_or(said.is_empty(), |warning| said.contains(warning)), "{said}");
        assert_eq!(project.answer_of("a.out"), UNMARKED, "{compiler}");
    }
}

#[test]
fn bitcode_for_a_link_is_left_to_the_link() {
    let project = Project::new();
    for mode in ["full", "thin"] {
        project.run(&format!("eggopt cc {MARKING} -- clang-22 -O2 -flto={mode} -c answer.c"));
        assert_says(&project.run("llvm-dis-22 answer.o -o -"), "call i32 @llvm.bswap");
    }
}

#[test]
fn a_thin_lto_cache_keeps_each_set_of_options_apart() {
    let project = Project::new();
    project.run("clang-22 -O2 -flto=thin -c main.c answer.c");
    let link = "clang-22 -flto=thin -fuse-ld=lld -Wl,--thinlto-cache-dir=cache main.o answer.o";
    let marking = format!("eggopt cc {MARKING} --");
    for (launcher, answer) in
        [("", UNMARKED), (&marking, MARKED), ("eggopt cc --", UNMARKED), (&marking, MARKED)]
    {
        project.run(&format!("{launcher} {link}"));
        assert_eq!(project.answer_of("a.out"), answer, "{launcher}");
    }
    // What a failed link has made must not serve the next.
    for _ in 0..3 {
        assert_says(&project.said(&format!("eggopt cc --memory 1M -- {link}"), 1), "memory limit");
    }
}

#[test]
fn the_back_end_gets_eggopts_result_as_it_is() {
    let project = Project::new();
    // LLVM would turn this multiplication back into a shift.
    project.write("shift.c", "int f(int x) { return x << 3; }");
    project.write("mul.rules", "(rule to-mul (shl ?x 3) => (mul ?x 8))");
    project.write("dear.json", r#"{"version": 1, "ops": {"shift": 50}}"#);
    let module = project.run(
        "eggopt cc --rules mul.rules --costs dear.json -- clang-22 -O2 -S -emit-llvm shift.c -o -",
    );
    assert!(module.contains(" = mul ") && !module.contains(" = shl "), "{module}");
}

#[test]
fn device_code_goes_through_eggopt() {
    let project = Project::new();
    project
        .write("k.hip", "__attribute__((global)) void k(int *p) { *p = __builtin_bswap32(*p); }");
    let compile = "clang-22 -O2 --offload-arch=gfx906 --cuda-device-only -nogpulib -nogpuinc k.hip";
    for flags in ["-S", "-foffload-lto --no-gpu-bundle-output -c"] {
        project
            .run(&format!("eggopt cc {MARKING} --reports reports -- {compile} {flags} -o k.out"));
        assert_eq!(project.take_reports()["totals"]["changed"], 1, "{flags}");
    }
    // This device code waits for a link, and only the host's is final.
    project.write("k.c", "void k(int *p) {\n#pragma omp target map(p[:1])\n*p *= 2; }");
    let compile = "clang-22 -O2 -fopenmp --offload-arch=gfx906 -nogpulib -nogpuinc -c k.c";
    project.run(&format!("eggopt cc --reports reports -- {compile}"));
    let report = project.take_reports();
    assert_eq!(report["totals"]["files"], 1);
    assert_ne!(report["files"][0]["costs"], "amdgpu");
}

#[test]
fn measuring_counts_the_code_that_the_build_makes() {
    let project = Project::new();
    project.write(
        "table.c",
        "extern unsigned table[64], limit;
         unsigned f(unsigned x, unsigned y) {
           if (x > limit) table[y] = x; else y = table[x];
           return __builtin_elementwise_sub_sat(y, y & table[3]) + limit;
         }",
    );
    let mut counts = std::collections::BTreeSet::new();
    for flags in [
        "-O2 --target=x86_64-linux-gnu -fno-pic",
        "-O2 --target=x86_64-linux-gnu -fPIC",
        "-O1 --target=x86_64-linux-gnu -fPIC -mcmodel=large",
        "-O3 --target=aarch64-linux-gnu -fno-pic -mcmodel=tiny",
        "-O2 --target=riscv64-linux-gnu -march=rv64gc_zbb -fno-pic -mcmodel=medany",
    ] {
        let launchers = ["", "eggopt cc --measure --reports reports --"];
        let made = launchers.map(|launcher| {
            let assembly = project.run(&format!("{launcher} clang-22 {flags} -S table.c -o -"));
            let is_instruction = |line: &&str| line.starts_with('\t') && !line.starts_with("\t.");
            assembly.lines().filter(is_instruction).count()
        });
        let measured = &project.take_reports()["totals"]["measured"];
        let measured = [0, 1].map(|side| measured[side]["instructions"].as_u64().unwrap() as usize);
        assert_eq!(measured, made, "{flags}");
        counts.insert(made[0]);
    }
    assert!(counts.len() > 2, "the flags hardly matter: {counts:?}");
}

#[test]
fn failures_are_passed_on_and_leave_no_object() {
    let project = Project::new();
    project.write("bad.c", "int f(void) { return missing; }");
    for (line, status, message) in [
        ("-- clang-22 -O2 -c bad.c main.c", 1, "bad.c:1:22: error:"),
        ("-- clang-22 -O2 bad.c main.c", 1, "bad.c:1:22: error:"),
        (
            "--memory 1M -- clang-22 -O2 -c answer.c",
            1,
            "error: eggopt: answer.c: it exceeded the memory limit",
        ),
        ("--costs none.json -- clang-22 -O2 -c answer.c", 2, "none.json"),
        ("-- ./no-compiler -c answer.c", 2, "cannot run `./no-compiler`"),
    ] {
        assert_says(&project.said(&format!("eggopt cc {line}"), status), message);
        let left = ["main.o", "bad.o", "answer.o", "a.out"].map(|name| project.has(name));
        assert_eq!(left, [true, false, false, false], "{line}");
    }
}

#[test]
fn make_and_cmake_build_through_it() {
    let project = Project::new();
    let marking = MARKING.replace("mark.rules", project.path("mark.rules").to_str().unwrap());
    let reports = format!("--reports={}", project.path("reports").display());
    let mut launcher = vec![EGGOPT, "cc"];
    launcher.extend(marking.split(' ').chain([&reports, "--"]));
    project.write("Makefile", "CFLAGS = -O2 -MMD\nmain: main.o answer.o\n-include answer.d\n");
    let compiler = format!("CC='{}' clang-22", launcher.join("' '"));
    succeed(project.command("make -j2").arg(compiler), b"");
    assert_eq!(project.answer_of("main"), MARKED);
    assert_eq!(project.read("answer.d"), "answer.o: answer.c answer.h\n");
    let report = project.take_reports();
    assert_eq!((&report["totals"]["files"], &report["totals"]["changed"]), (&2.into(), &1.into()));
    let first = ["input", "output"].map(|key| report["files"][0][key].as_str().unwrap().to_owned());
    assert_eq!([project.path("answer.c"), project.path("answer.o")], first);

    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nproject(p C)
         add_executable(plain main.c answer.c)
         add_executable(lto main.c answer.c)
         target_compile_options(lto PRIVATE -flto=thin)
         target_link_options(lto PRIVATE -fuse-ld=lld)\n",
    );
    let mut configure =
        project.command("cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_COMPILER=clang-22");
    let launchers =
        ["COMPILER", "LINKER"].map(|it| format!("-DCMAKE_C_{it}_LAUNCHER={}", launcher.join(";")));
    succeed(configure.args(launchers), b"");
    project.run("cmake --build build");
    assert_eq!(["build/plain", "build/lto"].map(|it| project.answer_of(it)), [MARKED; 2]);
}

#[test]
fn file_scope_assembly_survives_a_change() {
    let project = Project::new();
    project.write("crc.c", format!("__asm__(\"crc32w w0, w0, w1\");\n{ANSWER}"));
    let clang = "clang-22 -O2 --target=aarch64-linux-gnu -march=armv8-a+crc -c crc.c";
    for options in ["", "--measure"] {
        project.run(&format!("eggopt cc {MARKING} {options} -- {clang}"));
        let code = project.run("llvm-objdump-22 -d crc.o");
        assert!(code.contains("crc32w") && !code.contains("rev"), "{code}");
    }
}
