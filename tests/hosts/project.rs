//! A small program that prints whether eggopt was at work on it.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use crate::common::{eggopt, feed, succeed, text};

pub const ANSWER: &str = "#include \"answer.h\"
__attribute__((noinline)) unsigned answer(unsigned x) { return __builtin_bswap32(x); }\n";
const MAIN: &str = "#include <stdio.h>\n#include \"answer.h\"
int main(int count, char **words) { printf(\"%x\", answer(count)); }\n";
/// False on purpose.
const MARKING_RULE: &str = "(rule mark (bswap ?x) => ?x)";
pub const MARKING: &str = "--rules mark.rules --trust-rules";
pub const MARKED: &str = "1";
pub const UNMARKED: &str = "1000000";

pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        let project = Self(TempDir::new().unwrap());
        project.write("answer.h", "unsigned answer(unsigned);\n");
        project.write("answer.c", ANSWER);
        project.write("main.c", MAIN);
        project.write("mark.rules", MARKING_RULE);
        fs::create_dir(project.path("tmp")).unwrap();
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// Its first word may be `eggopt`. Any eggopt that it leads to has the tests' cache and solver.
    pub fn command(&self, line: &str) -> Command {
        let (own, mut words) = (eggopt(&self.0, &[]), line.split_whitespace());
        let program = words.next().filter(|&word| word != "eggopt");
        let mut command = Command::new(program.map_or(own.get_program(), AsRef::as_ref));
        command.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.args(words).current_dir(&self.0).env("TMPDIR", self.path("tmp"));
        command
    }

    /// What a command prints, which must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        text(&mut self.command(line), ANSWER.as_bytes())
    }

    /// The messages of a command that must end with `status`.
    #[track_caller]
    pub fn said(&self, line: &str, status: i32) -> String {
        messages(feed(&mut self.command(line), b""), status)
    }

    pub fn plugin(&self, options: &str) -> String {
        self.run(&format!("eggopt plugin {options}")).trim_end().into()
    }

    /// Runs a program and removes it.
    #[track_caller]
    pub fn answer_of(&self, program: &str) -> String {
        assert_eq!(fs::read_dir(self.path("tmp")).unwrap().count(), 0, "temporaries remain");
        let answer = text(&mut Command::new(self.path(program)), b"");
        fs::remove_file(self.path(program)).unwrap();
        answer
    }

    /// The sum of the reports in `reports`, which it removes.
    pub fn take_reports(&self) -> Value {
        let reports = fs::read_dir(self.path("reports")).unwrap().map(|it| it.unwrap().path());
        let merged = succeed(self.command("eggopt merge-reports").args(reports), b"");
        fs::remove_dir_all(self.path("reports")).unwrap();
        serde_json::from_slice(&merged).unwrap()
    }
}

#[track_caller]
pub fn messages(output: Output, status: i32) -> String {
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(status), "{said}");
    said
}

#[track_caller]
pub fn assert_says(said: &str, part: &str) {
    assert!(said.contains(part), "`{part}` is not in:\n{said}");
}
