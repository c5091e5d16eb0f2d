//! Where eggopt changes nothing, nobody can tell `eggopt cc` from clang.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use super::project::{MARKING, Project};
use crate::support::feed;

const C: &str = r#"
#warning heeded
struct pair { int first, second; };
_Thread_local int calls;
__attribute__((warning("is slow"))) void slow(struct pair *);
int sum(struct pair *a, int n) {
  int s = __atomic_fetch_add(&a->first, 1, __ATOMIC_RELAXED);
  while (n--) s += a[n].second > 3 ? a[n].first : n;
  slow(a + s);
  return s;
}
"#;
const CPP: &str = "
struct Shape { virtual int area() const { return 1; } virtual ~Shape(); };
template <class T> struct Box : Shape { T side; int area() const override { return side * side; } };
void use(Shape &);
int measure(int n) { try { Box<int> box; box.side = n; use(box); return box.area(); } catch (int e) { return e; } }
int early = measure(3);
";
const SOURCES: [(&str, &str); 14] = [
    ("a.c", C),
    ("odd $\"x\\.c", C),
    ("b.cpp", CPP),
    ("whole.c", "int main(int count, char **words) { return words[count - 1][0] / 7; }"),
    (
        "unused.c",
        "static int one(void) { return 1; }\nstatic int (*unused)(void) = one; inline int two(void) { return 2; } int (*used)(void) = two;",
    ),
    ("crc.c", r#"__asm__("crc32w w0, w0, w1"); int one(void) { return 1; }"#),
    ("vector.c", r#"void scratch(void) { __asm__ volatile("vspltisw 31, 0" ::: "v31"); }"#),
    ("bad.c", r#"void f(void) { __asm__("no such instruction"); }"#),
    ("c.m", "@interface A - (int)n; @end\nint count(A *a) { return [a n] + 1; }"),
    ("d.cl", "kernel void twice(global int *p) { *p *= 2; }"),
    ("e.cu", "__attribute__((global)) void twice(int *p) { *p *= 2; }"),
    ("f.S", "#define NAME start\nNAME: .byte 1\n"),
    ("g.h", "static inline int one(void) { return 1; }"),
    ("h.cppm", "export module h; export int one() { return 1; }"),
];
const X86: &str = "--target=x86_64-linux-gnu";

/// The status, the output, the messages, and each file that was made.
type Seen = (Option<i32>, Vec<u8>, String, BTreeMap<PathBuf, Vec<u8>>);

fn observe(project: &Project, line: &str) -> Seen {
    let files = || {
        let entries = walkdir::WalkDir::new(project.path("")).into_iter().map(Result::unwrap);
        Vec::from_iter(entries.map(|entry| entry.into_path()).filter(|path| path.is_file()))
    };
    let (before, mut command) = (files(), project.command(&line.replace("ODD", "")));
    command.args(line.contains("ODD").then_some(SOURCES[1].0)).env("SOURCE_DATE_EPOCH", "1");
    let output = feed(&mut command, C.as_bytes());
    let take = |path: PathBuf| {
        let bytes = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        (path, bytes)
    };
    let made = files().into_iter().filter(|path| !before.contains(path)).map(take).collect();
    (output.status.code(), output.stdout, String::from_utf8_lossy(&output.stderr).into(), made)
}

/// Each line is a status and clang's arguments.
fn assert_as_clang_alone(launcher: &str, table: &str) {
    let project = Project::new();
    SOURCES.iter().for_each(|(name, text)| project.write(name, text));
    let mut differing = Vec::new();
    for (status, args) in table.lines().filter_map(|line| line.trim().split_once(' ')) {
        let line = format!("clang-22 {}", args.replace("X86", X86));
        let [alone, launched] = ["", launcher].map(|it| observe(&project, &format!("{it} {line}")));
        assert_eq!(alone.0, status.parse().ok(), "{line}: {}", alone.2);
        if alone != launched {
            differing.push(format!("{line}\n{}", launched.2));
        }
    }
    assert!(differing.is_empty(), "{}", differing.join("\n"));
}

const IDLE: &str = "eggopt cc --function ^$ --";

#[test]
fn flags_make_no_difference() {
    assert_as_clang_alone(
        IDLE,
        "0 -O3 -MMD -MP -c ODD
         0 -O2 -g -gsplit-dwarf -fPIC -ffunction-sections -MD -MF deps -MT goal -c a.c
         0 -O0 -g -grecord-command-line -c a.c
         0 -O2 -g -grecord-command-line -frecord-command-line -c ODD
         0 -O2 -g -grecord-command-line -frecord-command-line -flto=thin -c a.c
         0 -O2 -MJ entry.json -c ODD
         0 -O2 -MJentry.json -flto -fuse-ld=lld -save-temps whole.c
         0 -Oz -S -emit-llvm -fno-discard-value-names a.c -o -
         0 -O2 -c -emit-llvm a.c
         0 -O2 -flto -ffat-lto-objects X86 -c a.c
         0 -O2 -save-temps -c a.c
         0 -O2 -fembed-bitcode -c whole.c
         0 -O2 -fsave-optimization-record -Rpass=.* -Rpass-analysis=prologepilog -c a.c
         0 -O2 -fstack-usage -Wframe-larger-than=1 --serialize-diagnostics a.dia -c a.c
         0 -O1 -fsanitize=address,undefined -fsanitize-coverage=trace-pc-guard -c a.c
         0 -O2 -fprofile-instr-generate -fcoverage-mapping --coverage -c a.c
         0 -O2 -ffast-math -march=haswell X86 -mllvm -x86-asm-syntax=intel -S a.c
         0 -O2 -x c - -c -o -
         0 -O2 -c unused.c
         0 -O2 -c a.c b.cpp -lm
         1 -O2 -Werror -c a.c
         1 -O2 -c bad.c
         1 -O2 -c a.c -fno-such-flag",
    );
}

#[test]
fn languages_and_actions_make_no_difference() {
    assert_as_clang_alone(
        IDLE,
        "0 -O2 -g -c b.cpp
         0 -O2 -std=c++20 -fmodule-output -c h.cppm
         0 -O2 --target=arm64-apple-macos -c c.m
         0 --target=amdgcn-amd-amdhsa -mcpu=gfx906 -nogpulib -cl-no-stdinc -S d.cl
         0 -O2 --cuda-device-only --offload-arch=sm_70 --cuda-feature=+ptx80 -nogpulib -nogpuinc -cuid=a -S e.cu
         0 -O2 -x hip --cuda-device-only --offload-arch=gfx90a -nogpulib -nogpuinc -cuid=a -S e.cu
         0 -O2 -fopenmp -c a.c
         0 -O2 -x hip -fgpu-rdc --offload-arch=gfx90a -nogpulib -nogpuinc -cuid=a --cuda-device-only --no-gpu-bundle-output -MJ e.json -frecord-command-line -c e.cu
         0 -O2 -g -grecord-command-line -Werror -c f.S
         0 -O2 -x c-header g.h -o g.pch
         0 -O2 -E a.c
         0 -O2 -MM a.c
         0 -O2 -fsyntax-only a.c
         0 -O2 -Werror whole.c
         0 -O2 -g -grecord-command-line -Werror -flto -fuse-ld=lld whole.c
         0 -O2 -### -c a.c
         0 -cc1 -O2 -emit-obj whole.c
         0 --driver-mode=cl /O2 /Brepro -c whole.c
         0 --version
         0 -v
         0 -dumpmachine
         1 -O2",
    );
}

#[test]
fn targets_make_no_difference() {
    assert_as_clang_alone(
        IDLE,
        "0 -O2 --target=aarch64-linux-gnu -march=armv8-a+crc -c crc.c
         0 -O2 --target=aarch64-linux-gnu -mcpu=cortex-a72 -fglobal-isel -c a.c
         0 -O2 --target=powerpc64-ibm-aix -mcpu=pwr8 -maltivec -mabi=vec-extabi -S vector.c
         0 -O2 --target=armv6m-none-eabi -mthread-model single -S a.c
         0 -O2 --target=riscv64-linux-gnu -c a.c
         0 -O2 --target=riscv32 -march=rv32imc -mabi=ilp32 -c a.c
         0 -O2 --target=x86_64-windows-msvc -g -gcodeview -mno-incremental-linker-compatible -c b.cpp
         0 -O2 --target=i686-linux-android -femulated-tls -c a.c
         0 -O2 --target=wasm32 -fwasm-exceptions -c b.cpp
         0 -O2 --target=s390x-linux-gnu -c a.c
         0 -O2 --target=mipsel-linux-gnu -c a.c
         0 -Os --target=msp430 -S whole.c
         0 -O2 --target=spir64 -cl-no-stdinc -c -emit-llvm d.cl",
    );
}

/// With a change in one function, the whole module makes the trip to eggopt and back.
#[test]
fn a_change_touches_nothing_else() {
    let project = Project::new();
    let changed = "unsigned changed(unsigned x) { return __builtin_bswap32(x); }";
    let ties = r#"__asm__(".globl mark"); int other(unsigned) __attribute__((alias("_Z7changedj")));
        extern "C" void *pick() { return (void *)changed; } void chosen() __attribute__((ifunc("pick")));
        int jump(int i) { static void *const to[] = {&&a, &&b}; goto *to[i]; a: return 1; b: return 2; }"#;
    project.write("all.cpp", [changed, CPP, ties].join("\n"));
    let launcher = format!("eggopt cc {MARKING} --function changed --");
    let both = |flags: &str| {
        let line = format!("clang-22 -O2 {X86} {flags} -fno-discard-value-names -S all.cpp -o -");
        let [alone, launched] = ["", &launcher].map(|it| project.run(&format!("{it} {line}")));
        assert!(alone.contains("bswap") && !launched.contains("bswap"), "{flags}");
        [alone, launched]
    };
    // Labels, attribute groups and metadata are numbered through the file.
    let numbers = regex_lite::Regex::new(r"(\.Ltmp|#|!)\d+").unwrap();
    for flags in ["", "-emit-llvm", "-g -fsanitize=thread"] {
        let [alone, launched] = both(flags).map(|text| {
            let lines = text.lines().skip_while(|line| !line.contains("_Z7measurei"));
            let code =
                lines.take_while(|it| !it.contains(".debug_") && !it.starts_with("attributes"));
            // Reading a module resets the attributes of intrinsics.
            let code = code.filter(|line| !line.starts_with("; Function Attrs"));
            Vec::from_iter(code.map(|line| numbers.replace_all(line, "").into_owned()))
        });
        assert!(alone.len() > 50);
        assert_eq!(alone, launched);
    }
}
