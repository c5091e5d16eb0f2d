//! `eggopt cc`, with the real clang, make and CMake.

mod common;

use std::fs;
use std::process::Command;

use common::{eggopt, feed, succeed, text};
use tempfile::TempDir;

const ANSWER: &str =
    "#include \"answer.h\"\nunsigned answer(unsigned x) { return __builtin_bswap32(x); }\n";
const MAIN: &str =
    "#include <stdio.h>\n#include \"answer.h\"\nint main(void) { printf(\"%x\", answer(1)); }\n";
/// False on purpose, so that the program prints whether eggopt was at work.
const MARKING_RULE: &str = "(rule mark (bswap ?x) => ?x)";
const MARKED: &str = "1";
const UNMARKED: &str = "1000000";

struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("answer.h", "unsigned answer(unsigned);\n");
        project.write("answer.c", ANSWER);
        project.write("main.c", MAIN);
        project.write("mark.rules", MARKING_RULE);
        fs::create_dir(project.0.path().join("tmp")).unwrap();
        project
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn has(&self, name: &str) -> bool {
        self.0.path().join(name).exists()
    }

    fn tool(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.0).env("TMPDIR", self.0.path().join("tmp"));
        command
    }

    fn launcher(&self, line: &str) -> Command {
        let mut command = eggopt(&self.0, &["cc"]);
        command.args(line.split_whitespace()).env("TMPDIR", self.0.path().join("tmp"));
        command
    }

    fn marking(&self, args: &str) -> Command {
        self.launcher(&format!("--rules mark.rules -- clang-22 {args}"))
    }

    fn run(&self, program: &str) -> String {
        assert_eq!(
            fs::read_dir(self.0.path().join("tmp")).unwrap().count(),
            0,
            "temporaries remain"
        );
        text(&mut Command::new(self.0.path().join(program)), b"")
    }
}

#[test]
fn every_way_to_a_program_goes_through_eggopt() {
    let project = Project::new();
    project.write("arguments", "-O2 \"main.c\"\nanswer.c -o program");
    for commands in [
        &["-O2 main.c answer.c -o program"][..],
        &["-Os -g -c main.c answer.c", "main.o answer.o -o program"],
        &["-O1 -S answer.c", "main.c answer.s -o program"],
        &["-O2 -c -emit-llvm answer.c", "main.c answer.bc -o program"],
        &["-O2 -save-temps main.c answer.c -o program"],
        &["-O2 -x c++ main.c answer.c -o program"],
        &["-O2 main.c -x c - -o program"],
        &["@arguments"],
    ] {
        for args in commands {
            succeed(&mut project.marking(args), ANSWER.as_bytes());
        }
        assert_eq!(project.run("program"), MARKED, "{commands:?}");
        fs::remove_file(project.0.path().join("program")).unwrap();
    }
}

#[test]
fn what_leaves_no_room_for_eggopt_is_compiled_as_it_is() {
    let project = Project::new();
    for (compiler, warning) in [
        ("clang-22", None),
        ("clang-22 -O2 -O0", None),
        ("clang-22 -O2 -flto=thin -fuse-ld=lld", Some("with -flto")),
        ("gcc -O2", Some("not clang 22")),
    ] {
        let line = format!("--rules mark.rules -- {compiler} main.c answer.c -o program");
        let output = feed(&mut project.launcher(&line), b"");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{said}");
        assert!(warning.map_or(said.is_empty(), |warning| said.contains(warning)), "{said}");
        assert_eq!(project.run("program"), UNMARKED, "{compiler}");
    }
    for args in ["--version", "-O2 -E answer.c", "-O2 -MM main.c", "-dumpmachine"] {
        let direct = text(&mut project.tool(&format!("clang-22 {args}")), b"");
        assert_eq!(text(&mut project.marking(args), b""), direct);
    }
}

#[test]
fn where_eggopt_changes_nothing_the_files_are_clangs_own() {
    let project = Project::new();
    let loops =
        "int sum(int *a, int n) { int s = 0; while (n--) s += a[n] > 3 ? a[n] : n; return s; }";
    project.write("sum $\"x\\.c", &format!("{ANSWER}{loops}"));
    for (flags, files) in [
        ("-O3 -MMD -MP", &["o.o", "o.d"][..]),
        (
            "-O2 -g -gsplit-dwarf -fPIC -ffunction-sections -MD -MF deps -MT goal",
            &["o.o", "o.dwo", "deps"],
        ),
        ("-O2 --target=aarch64-linux-gnu -mcpu=cortex-a72", &["o.o"]),
        ("-O1 -fsanitize=address", &["o.o"]),
    ] {
        let line = format!("clang-22 {flags} -c -o o.o");
        let [direct, launched] =
            [project.tool(&line), project.launcher(&format!("--function ^$ -- {line}"))].map(
                |mut command| {
                    succeed(command.arg("sum $\"x\\.c"), b"");
                    let made: Vec<_> = files.iter().map(|file| project.read(file)).collect();
                    files
                        .iter()
                        .for_each(|file| fs::remove_file(project.0.path().join(file)).unwrap());
                    made
                },
            );
        assert!(direct == launched, "{flags}");
    }
}

#[test]
fn the_back_end_gets_eggopts_result_as_it_is() {
    let project = Project::new();
    // LLVM would turn this multiplication back into a shift.
    project.write("shift.c", "int f(int x) { return x << 3; }");
    project.write("mul.rules", "(rule to-mul (shl ?x 3) => (mul ?x 8))");
    project.write("dear.json", r#"{"version": 1, "ops": {"shift": 50}}"#);
    let line = "--rules mul.rules --costs dear.json -- clang-22 -O2 -S -emit-llvm shift.c -o -";
    let module = text(&mut project.launcher(line), b"");
    assert!(module.contains(" = mul ") && !module.contains(" = shl "), "{module}");
}

#[test]
fn a_compilation_database_is_written() {
    let project = Project::new();
    succeed(&mut project.marking("-O2 -c answer.c -MJ entry.json"), b"");
    assert!(String::from_utf8_lossy(&project.read("entry.json")).contains(r#""file": "answer.c""#));
}

#[test]
fn failures_are_passed_on_and_leave_no_object() {
    let project = Project::new();
    project.write("bad.c", "int f(void) { return missing; }");
    for (line, status, message) in [
        ("-- clang-22 -O2 -c bad.c main.c", 1, "bad.c:1:22: error:"),
        ("-- clang-22 -O2 bad.c main.c", 1, "bad.c:1:22: error:"),
        ("-- clang-22 -O2 -c answer.c -fno-such-flag", 1, "unknown argument"),
        ("-- clang-22 -O2 -c main.c -lm", 0, "'linker' input unused"),
        (
            "--memory 1M -- clang-22 -O2 -c answer.c",
            1,
            "answer.c: error: it exceeded the memory limit",
        ),
        ("-- ./no-compiler -c answer.c", 2, "cannot run `./no-compiler`"),
    ] {
        let output = feed(&mut project.launcher(line), b"");
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            (output.status.code(), said.matches(message).count()),
            (Some(status), 1),
            "{said}"
        );
        assert!(
            project.has("main.o")
                && !["bad.o", "answer.o", "a.out"].iter().any(|it| project.has(it))
        );
    }
}

#[test]
fn make_and_cmake_build_through_it() {
    let project = Project::new();
    let root = project.0.path().display();
    let launcher = [
        env!("CARGO_BIN_EXE_eggopt"),
        "cc",
        &format!("--rules={root}/mark.rules"),
        &format!("--reports={root}/reports"),
        "--",
    ]
    .map(String::from);
    project.write("Makefile", "CFLAGS = -O2 -MMD\nmain: main.o answer.o\n-include answer.d\n");
    succeed(project.tool("make").arg(format!("CC='{}' clang-22", launcher.join("' '"))), b"");
    assert_eq!(project.run("main"), MARKED);
    assert_eq!(project.read("answer.d"), b"answer.o: answer.c answer.h\n");

    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(main main.c answer.c)\n",
    );
    let mut configure =
        project.tool("cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_COMPILER=clang-22");
    succeed(configure.arg(format!("-DCMAKE_C_COMPILER_LAUNCHER={}", launcher.join(";"))), b"");
    succeed(&mut project.tool("cmake --build build"), b"");
    assert_eq!(project.run("build/main"), MARKED);

    let reports =
        fs::read_dir(project.0.path().join("reports")).unwrap().map(|it| it.unwrap().path());
    let merged = succeed(eggopt(&project.0, &["merge-reports"]).args(reports), b"");
    let totals = &serde_json::from_slice::<serde_json::Value>(&merged).unwrap()["totals"];
    assert_eq!((&totals["files"], &totals["changed"]), (&4.into(), &2.into()));
}
