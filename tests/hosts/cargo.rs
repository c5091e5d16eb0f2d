//! `eggopt cargo`, with the real cargo, rustc and lld.

use std::process::{Command, Output};

use super::project::{MARKED, MARKING, Project, UNMARKED};
use crate::support::{assert_says, feed, messages};

const APP: &str = r#"
    maker::make!();
    fn main() {
        let count = std::env::args().count() as u32 - made();
        print!("{:x} {} {}", part::answer(count), env!("BUILT"), cfg!(flagged));
        std::process::exit(std::env::var("STATUS").map_or(0, |it| it.parse().unwrap()));
    }
    #[test]
    fn it_is_marked() { assert_eq!(part::answer(std::hint::black_box(1)), 1); }"#;
const PART: &str = "
/// ```
/// assert_eq!(part::answer(std::hint::black_box(1)), 1);
/// ```
#[inline(never)]
pub fn answer(x: u32) -> u32 { x.swap_bytes() }";
const MAKER: &str = r#"
    #[proc_macro]
    pub fn make(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
        "fn made() -> u32 { 0 }".parse().unwrap()
    }"#;
const BUILD: &str = r#"
    fn main() { println!("cargo::rustc-env=BUILT={:x}", part::answer(std::env::args().count() as u32)); }"#;

/// A program with a dependency, a build script that uses it too, and a procedural macro.
fn workspace() -> Project {
    let project = Project::new();
    let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
    let part = "part = { path = 'part' }";
    let rest = format!(
        "[workspace]\n[dependencies]\n{part}\nmaker = {{ path = 'maker' }}\n[build-dependencies]\n{part}
         [lints.rust]\nunexpected_cfgs = 'allow'"
    );
    project.write("Cargo.toml", &(package("app") + &rest));
    project.write("part/Cargo.toml", package("part"));
    project.write("maker/Cargo.toml", &(package("maker") + "[lib]\nproc-macro = true"));
    for (name, text) in [
        ("src/main.rs", APP),
        ("build.rs", BUILD),
        ("part/src/lib.rs", PART),
        ("maker/src/lib.rs", MAKER),
    ] {
        project.write(name, text);
    }
    project
}

/// Without the settings of the cargo that runs these tests.
fn command(project: &Project, line: &str) -> Command {
    let mut command = project.command(line);
    for (name, _) in
        std::env::vars().filter(|it| it.0.starts_with("CARGO_") && it.0 != "CARGO_HOME")
    {
        command.env_remove(name);
    }
    command.env_remove("RUSTFLAGS");
    command
}

/// What the program prints, and what cargo and eggopt say.
#[track_caller]
fn run(command: &mut Command, status: i32) -> (String, String) {
    let output: Output = feed(command, b"");
    (String::from_utf8_lossy(&output.stdout).into(), messages(output, status))
}

#[test]
fn only_what_has_changed_is_rebuilt() {
    let project = workspace();
    let marking = format!("eggopt cargo {MARKING} run --release");
    let step = |line: &str, answer: &str, compiled: usize| {
        let (printed, said) = run(&mut command(&project, line), 0);
        assert_eq!(printed, format!("{answer} {UNMARKED} false"), "{line}: {said}");
        assert_eq!(said.matches("Compiling ").count(), compiled, "{line}: {said}");
        said
    };
    let said = step(&marking, MARKED, 3);
    assert!(!said.contains("changed 0 "), "{said}");
    assert_says(&said, "eggopt: changed ");
    assert_says(&step(&marking, MARKED, 0), "changed 0 functions");
    project.write("src/main.rs", APP.replace("map_or(0", "map_or(1 - 1"));
    step(&marking, MARKED, 1);
    step("eggopt cargo run --release", UNMARKED, 3);
    step("cargo run --release", UNMARKED, 3);
    step(&marking, MARKED, 0);
    let said = run(command(&project, &marking).env("STATUS", "7"), 7).1;
    assert!(!said.contains("error"), "{said}");
}

#[test]
fn the_users_settings_hold() {
    let project = workspace();
    project.write("wrap", "#!/bin/sh\necho \"$0\" >>\"${0%/*}/calls\"\nexec \"$@\"\n");
    project.write("own", "#!/bin/sh\necho \"$0\" >>\"${0%/*}/calls\"\nexec rustc \"$@\"\n");
    project.run("install -D -t bin wrap own");
    project.write(
        ".cargo/config.toml",
        "[build]\nrustflags = ['--cfg', 'flagged']\nrustc-wrapper = 'bin/wrap'\nrustc = 'bin/own'
         [profile.release]\nlto = 'fat'\npanic = 'abort'\nbuild-override.opt-level = 2
         [profile.dev.package.part]\nopt-level = 2",
    );
    let marking = format!("eggopt cargo {MARKING} run");
    let printed = run(&mut command(&project, &format!("{marking} --release")), 0).0;
    assert_eq!(printed, format!("{MARKED} {UNMARKED} true"));
    ["bin/wrap", "bin/own"].iter().for_each(|it| assert_says(&project.read("bin/calls"), it));
    // Only the dependency is optimized here, and the variable overrules the file.
    let printed = run(command(&project, &marking).env("RUSTFLAGS", "-Cdebuginfo=1"), 0).0;
    assert_eq!(printed, format!("{MARKED} {UNMARKED} false"));
}

#[test]
fn tests_and_benchmarks_run_the_optimized_code() {
    let project = workspace();
    let cargo = |args: &str, status| {
        run(&mut command(&project, &format!("eggopt cargo {MARKING} {args}")), status)
    };
    let printed = cargo("test --release -p app -p part", 0).0;
    ["it_is_marked ... ok", "answer (line 2) ... ok"]
        .iter()
        .for_each(|it| assert_says(&printed, it));
    assert_says(&cargo("bench -- --test", 0).0, "it_is_marked ... ok");
    assert_says(&cargo("build --no-such-flag", 1).1, "--no-such-flag");
}
