//! A temporary folder in which a test writes files and runs commands.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::{EGGOPT, command, eggopt, feed, messages, succeed};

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

    /// On the file system of the build, which has room for a libLLVM and allows a link to eggopt.
    pub fn beside_the_build() -> Self {
        Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn with(files: &[(&str, &[u8])]) -> Self {
        let space = Self::new();
        files.iter().for_each(|(name, bytes)| space.write(name, bytes));
        space
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// A child writes it. If this process did, one that another test forks could inherit the
    /// descriptor, and a file that is open for writing cannot be run.
    pub fn write_program(&self, name: &str, script: &str) {
        let mut writer = command("sh", self);
        succeed(writer.args(["-c", "cat >$0 && chmod +x $0", name]), script.as_bytes());
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).expect(name)).into_owned()
    }

    #[track_caller]
    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).expect(name)
    }

    /// Runs eggopt with a cache of this folder's own, so that no other test's proofs are in it.
    pub fn eggopt(&self, args: &[&str]) -> Reply {
        let output = feed(eggopt(self, args).env("XDG_CACHE_HOME", self.0.path()), b"");
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Reply { status: output.status.code().expect("no signal ends it"), text }
    }

    /// The messages of lines of a shell script, which may call `eggopt` and must end with `status`.
    #[track_caller]
    pub fn shell(&self, lines: &str, status: i32) -> String {
        let script = format!("eggopt() {{ \"$0\" \"$@\"; }}; set -e; {lines}");
        messages(feed(command("sh", self).args(["-c", &script, EGGOPT]), b""), status)
    }
}

impl AsRef<Path> for Workspace {
    fn as_ref(&self) -> &Path {
        self.0.path()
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
