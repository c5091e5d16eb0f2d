//! A small program that prints whether eggopt was at work on it.

use std::fs;
use std::ops::Deref;
use std::process::Command;

use serde_json::Value;

use crate::support::{EGGOPT, Workspace, command, feed, messages, succeed, text};

pub const ANSWER: &str = "#include \"answer.h\"
__attribute__((noinline)) unsigned answer(unsigned x) { return __builtin_bswap32(x); }\n";
const MAIN: &str = "#include <stdio.h>\n#include \"answer.h\"
int main(int count, char **words) { printf(\"%x\", answer(count)); }\n";
/// False on purpose.
const MARKING_RULE: &str = "(rule mark (bswap ?x) => ?x)";
pub const MARKING: &str = "--rules mark.rules --trust-rules";
pub const MARKED: &str = "1";
pub const UNMARKED: &str = "1000000";

pub struct Project(Workspace);

impl Deref for Project {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.0
    }
}

impl Project {
    pub fn new() -> Self {
        let project = Self(Workspace::new());
        project.write("answer.h", "unsigned answer(unsigned);\n");
        project.write("answer.c", ANSWER);
        project.write("main.c", MAIN);
        project.write("mark.rules", MARKING_RULE);
        fs::create_dir(project.path("tmp")).unwrap();
        project
    }

    /// Its first word may be `eggopt`.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let program = words.next().filter(|&word| word != "eggopt");
        let mut command = command(program.unwrap_or(EGGOPT), &self.0);
        command.args(words).env("TMPDIR", self.path("tmp"));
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
