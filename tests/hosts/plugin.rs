//! The pass plugin in opt, clang and lld, without the launcher.

use std::fs;
use std::process::Stdio;

use super::project::{MARKED, MARKING, Project, UNMARKED};
use crate::support::{EGGOPT, Workspace, assert_says, feed, messages, succeed, text};

fn with_module() -> Project {
    let project = Project::new();
    project.run("clang-22 -O2 -S -emit-llvm answer.c");
    project
}

#[test]
fn options_come_from_the_plugin_the_environment_and_the_pipeline() {
    let project = with_module();
    let parameters = MARKING.replace("--rules ", "rules=").replace(" --", ";");
    for (options, environment, pass, is_marked) in [
        ("", "", "eggopt", false),
        (MARKING, "", "eggopt", true),
        ("", MARKING, "eggopt", true),
        ("", "", &format!("eggopt<{parameters}>"), true),
        (MARKING, "--function 'no such'", "eggopt", false),
        (MARKING, "--function 'no such'", "eggopt<function=answer>", true),
    ] {
        let line = format!(
            "opt-22 -load-pass-plugin {} -passes={pass} -S answer.ll",
            project.plugin(options)
        );
        let module = text(project.command(&line).env("EGGOPT_OPTIONS", environment), b"");
        assert_eq!(!module.contains("call i32 @llvm.bswap"), is_marked, "{line} {environment}");
    }
}

#[test]
fn it_runs_once_and_last() {
    let project = with_module();
    let plugin = project.plugin("");
    let flags =
        format!("-fpass-plugin={plugin} -fpass-plugin={plugin} -Xclang -fdebug-pass-manager");
    let said = project.said(&format!("clang-22 -O2 -fsanitize=address {flags} -c answer.c"), 0);
    let passes =
        said.lines().filter_map(|line| line.strip_prefix("Running pass: ")?.split(' ').next());
    let passes = Vec::from_iter(passes);
    let from = passes.iter().position(|&pass| pass == "eggopt").unwrap();
    assert!(passes[..from].contains(&"AddressSanitizerPass"), "{passes:?}");
    assert!(
        !passes[from + 1..].iter().any(|&it| it == "eggopt" || it.contains("Inst")),
        "{passes:?}"
    );

    let stand_in = StandIn::new();
    stand_in.replace_eggopt(Some("echo ran >&2; exit 10"));
    for (pipeline, runs) in [
        ("default<O2>", 1),
        ("default<O2>,default<O3>", 1),
        ("default<O2>,eggopt", 1),
        ("lto<O2>", 1),
        ("thinlto<O2>", 1),
        ("fatlto-pre-link<O2>", 1),
        ("lto-pre-link<O2>", 0),
        ("thinlto-pre-link<O2>", 0),
        ("default<O0>", 0),
        ("instcombine", 0),
    ] {
        let line =
            format!("opt-22 -load-pass-plugin {} -passes={pipeline} -S answer.ll", stand_in.plugin);
        assert_eq!(project.said(&line, 0), "ran\n".repeat(runs), "{pipeline}");
    }
}

#[test]
fn clang_and_lld_load_it_from_any_folder() {
    let project = Project::new();
    let plugin = project.plugin(MARKING);
    fs::copy(&plugin, project.path("copy.so")).unwrap();
    fs::create_dir(project.path("build")).unwrap();
    let both = format!("-fpass-plugin={plugin} -fuse-ld=lld -Wl,--load-pass-plugin={plugin}");
    for (flags, answer) in [
        ("-O2 -fpass-plugin=../copy.so".into(), MARKED),
        (format!("-O2 -flto {both}"), MARKED),
        (format!("-O2 -flto=thin {both}"), MARKED),
        (format!("-O0 -flto {both}"), UNMARKED),
    ] {
        let mut clang = project.command(&format!("clang-22 {flags} ../main.c ../answer.c"));
        succeed(clang.current_dir(project.path("build")), b"");
        assert_eq!(project.answer_of("build/a.out"), answer, "{flags}");
    }
}

#[test]
fn a_fault_in_eggopt_is_an_error_of_the_host() {
    let (project, stand_in) = (with_module(), StandIn::new());
    let plugin = &stand_in.plugin;
    project.run("clang-22 -O2 -flto=thin -c answer.c -o thin.o");
    project.run("clang-22 -O2 -flto -c answer.c -o full.o");
    for (script, message) in [
        (Some("kill -ABRT $$"), "failed. Aborted"),
        (Some("echo out of luck >&2; exit 1"), "eggopt: out of luck"),
        (Some("exit 0"), "eggopt: "),
        (None, "failed. "),
    ] {
        stand_in.replace_eggopt(script);
        for host in [
            format!("opt-22 -load-pass-plugin {plugin} -passes=eggopt answer.ll"),
            format!("clang-22 -O2 -fpass-plugin={plugin} -c answer.c"),
            format!("ld.lld-22 --load-pass-plugin={plugin} -shared thin.o"),
            format!("ld.lld-22 --load-pass-plugin={plugin} -shared full.o"),
        ] {
            let said = project.said(&format!("{host} -o out"), 1);
            assert_says(&said, message);
            assert_says(&said, "error: eggopt: ");
            assert!(fs::read(project.path("out")).unwrap_or_default().is_empty(), "{host}");
        }
    }
    let line = format!(
        "opt-22 -load-pass-plugin {} -passes=eggopt<effort=more> answer.ll -S",
        project.plugin("")
    );
    assert_says(&project.said(&line, 1), "error: eggopt: invalid value 'more' for '--effort");
}

/// A plugin whose eggopt can be replaced by a script.
struct StandIn {
    folder: Workspace,
    plugin: String,
}

impl StandIn {
    fn new() -> Self {
        let folder = Workspace::beside_the_build();
        let program = folder.path("eggopt");
        fs::hard_link(EGGOPT, &program).unwrap();
        let plugin = Project::new().run(&format!("{} plugin", program.display()));
        Self { folder, plugin: plugin.trim_end().into() }
    }

    fn replace_eggopt(&self, script: Option<&str>) {
        fs::remove_file(self.folder.path("eggopt")).unwrap();
        if let Some(script) = script {
            self.folder.write_program("eggopt", &format!("#!/bin/sh\n{script}\n"));
        }
    }
}

#[test]
fn many_first_uses_at_once_get_one_plugin() {
    let project = with_module();
    let start = |_| {
        let mut command = project.command("eggopt plugin --function it's\"$odd\\\\");
        command
            .env("XDG_CACHE_HOME", project.path("a cache"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let paths = [(); 4].map(start).map(|child| child.wait_with_output().unwrap().stdout);
    assert!(paths.iter().all(|path| *path == paths[0]));
    let path = String::from_utf8_lossy(&paths[0]);
    succeed(
        project
            .command("opt-22 -passes=eggopt -S answer.ll -load-pass-plugin")
            .arg(path.trim_end()),
        b"",
    );
}

#[test]
fn a_change_of_a_rule_file_gives_another_plugin() {
    let project = Project::new();
    let first = project.plugin(MARKING);
    assert_eq!(project.plugin(MARKING), first);
    project.write("mark.rules", "(rule mark (bitreverse ?x) => ?x)");
    assert_ne!(project.plugin(MARKING), first);
}

#[test]
fn what_is_missing_is_named() {
    let project = Project::new();
    let without_path = |line: &str| {
        let mut command = project.command(line);
        messages(feed(command.env("PATH", "").env("XDG_CACHE_HOME", project.path("cache")), b""), 2)
    };
    assert_says(&without_path("eggopt plugin"), "Debian: llvm-22-dev");
    let answers = "#!/bin/sh\necho '22.1.0\n/none\nHEADERS\n/usr/lib/llvm-22/lib\n-std=c++17'\n";
    for (headers, package) in [("/none", "llvm-22-dev"), ("/usr/lib/llvm-22/include", "g++")] {
        project.write("script", answers.replace("HEADERS", headers));
        project.run("install script llvm-config");
        assert_says(&without_path("eggopt plugin --llvm-config ./llvm-config"), package);
    }
}
