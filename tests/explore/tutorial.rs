//! Runs the commands of docs/tutorial.md, and compares what they print with what it shows.

use std::path::Path;
use std::process::Command;

use crate::common::{self, ROOT, succeed};
use crate::{Workspace, fixture};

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
fn its_commands_print_what_it_shows() {
    let space = Workspace::new();
    succeed(Command::new("cp").args(["-R", &fixture("tutorial/.")]).arg(space.path("")), b"");
    let eggopt = common::eggopt(ROOT, &[]);
    let folder = Path::new(eggopt.get_program()).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let tutorial = std::fs::read_to_string(format!("{ROOT}/docs/tutorial.md")).unwrap();
    let blocks =
        tutorial.split("```console").skip(1).map(|block| block.split("```").next().unwrap());
    let steps: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(steps.len() >= 8);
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
