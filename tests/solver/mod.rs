//! Runs `eggopt` with the real solver, and with a cache of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub struct Workspace(TempDir);

pub struct Reply {
    pub status: i32,
    /// Standard output, then standard error.
    pub text: String,
}

impl Workspace {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn eggopt(&self, args: &[&str]) -> Reply {
        let mut command = Command::new(env!("CARGO_BIN_EXE_eggopt"));
        command.args(args).current_dir(&self.0).env("XDG_CACHE_HOME", self.0.path());
        let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/z3");
        if std::env::var_os("EGGOPT_Z3").is_none() && installed.exists() {
            command.env("EGGOPT_Z3", installed);
        }
        let output = command.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Reply { status: output.status.code().expect("no signal ends it"), text }
    }
}

impl Reply {
    #[track_caller]
    pub fn expect(&self, status: i32, part: &str) {
        assert!(
            self.status == status && self.text.contains(part),
            "status {}:\n{}",
            self.status,
            self.text
        );
    }
}
