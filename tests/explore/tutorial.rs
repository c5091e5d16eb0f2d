//! Runs the commands of the tutorials, and compares what they print with what the pages show.

use std::path::Path;
use std::process::Command;

use crate::support::{ROOT, Workspace, eggopt, fixture, succeed};

/// In `shown`, `...` stands for any text.
fn fits(shown: &str, printed: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (printed, parts) =
        (squeezed(printed), shown.split("...").map(squeezed).collect::<Vec<_>>());
    let rest = printed.strip_prefix(&parts[0]).and_then(|rest| {
        parts[1..].iter().try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))
    });
    rest.is_some_and(|rest| rest.is_empty() || shown.trim_end().ends_with("..."))
}

#[test]
fn from_an_idea_to_a_rule() {
    follow("tutorial.md", "tutorial/.", "");
}

#[test]
fn an_experiment_on_costs() {
    follow("experiment.md", "rewrites", "corpus");
}

/// The commands run in an empty folder, with a copy of the fixture under this name.
fn follow(page: &str, folder: &str, copy: &str) {
    let space = Workspace::new();
    succeed(Command::new("cp").args(["-R", &fixture(folder)]).arg(space.path(copy)), b"");
    let eggopt = eggopt(ROOT, &[]);
    let folder = Path::new(eggopt.get_program()).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let tutorial = std::fs::read_to_string(format!("{ROOT}/docs/{page}")).unwrap();
    let blocks =
        tutorial.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    let steps: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(steps.len() >= 6);
    for step in steps {
        let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("exec 2>&1; {line}")])
            .current_dir(space.path(""))
            .env("PATH", &path);
        shell.envs(eggopt.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let printed = String::from_utf8(shell.output().unwrap().stdout).unwrap();
        assert!(fits(shown, &printed), "$ {line}\n{printed}");
    }
}
