//! Builds the pass plugin, and keeps it in the user's cache.
//!
//! Its source is compiled once for each LLVM. That object is then linked with the command that runs
//! eggopt, once for each set of options. So a plugin's path stands for all that decides its results,
//! and whatever watches a compiler's arguments, as cargo and ccache do, sees when that changes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::tools::{ask, cache};
use super::{HostError, Installation};
use crate::text::digest;

/// The subcommand of `eggopt` that the plugin runs.
pub const PASS_COMMAND: &str = "internal-pass";
/// Set for the C++ compiler, in case that name leads back to `eggopt cc`.
pub(super) const BUILDING_VARIABLE: &str = "EGGOPT_BUILDS_PLUGIN";

const SOURCE: &str = include_str!("plugin.cpp");
/// Without type information the plugin loads into hosts that have none, such as Rust's lld.
const FLAGS: [&str; 7] = [
    "-O1",
    "-DNDEBUG",
    "-fPIC",
    "-fno-access-control",
    "-fno-exceptions",
    "-fno-rtti",
    "-fvisibility=hidden",
];

pub struct Plugin {
    pub llvm: Installation,
    command: Vec<OsString>,
    /// Stands for all that decides its results.
    pub digest: String,
    /// The folder of all plugins for this LLVM.
    folder: PathBuf,
}

impl Plugin {
    /// `command` runs the pass, and `circumstances` is whatever else decides its results.
    pub fn new(
        llvm: Installation,
        command: Vec<OsString>,
        circumstances: &str,
    ) -> Result<Self, HostError> {
        let short_digest = |text: String| digest(text)[..16].to_owned();
        let object = short_digest(format!("{:?}", (SOURCE, FLAGS, &llvm.identity)));
        let all = (&object, env!("EGGOPT_BUILD"), &command, circumstances);
        let folder = cache()?.join(format!("llvm-{}-{object}", llvm.major));
        Ok(Self { digest: short_digest(format!("{all:?}")), llvm, command, folder })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.digest).join("eggopt-plugin.so")
    }

    /// The folder for its code within a ThinLTO cache, whose keys take no account of plugins.
    pub(super) fn lto_cache(digest: &str, within: &Path) -> OsString {
        let mut option = OsString::from("--thinlto-cache-dir=");
        option.push(within.join(format!("eggopt-{digest}")));
        option
    }

    /// Of all the processes that want it at once, one builds it and the others wait.
    pub fn build(&self) -> Result<(), HostError> {
        let unkept = |cause| HostError::Cache { folder: self.folder.clone(), cause };
        fs::create_dir_all(self.folder.join(&self.digest)).map_err(unkept)?;
        let lock = File::create(self.folder.join("lock")).map_err(unkept)?;
        // Without locks, as on some network file systems, each builds it and the last one's stays.
        let _ = lock.lock();
        let object = self.folder.join("plugin.o");
        if !object.exists() {
            let args = ["-c".into(), "-isystem".into(), self.llvm.headers.clone()];
            self.compile(SOURCE, &args, &object)?;
        }
        if !self.path().exists() {
            let mut args = vec!["-shared".into(), object];
            // LLVM's symbols are the host's.
            args.extend(cfg!(target_os = "macos").then(|| "-Wl,-undefined,dynamic_lookup".into()));
            self.compile(&self.command_as_source(), &args, &self.path())?;
        }
        Ok(())
    }

    /// Each byte is an escape, so that no word can end its string.
    fn command_as_source(&self) -> String {
        let literal = |word: &OsString| {
            let escapes = word.as_encoded_bytes().iter().map(|byte| format!("\\{byte:03o}"));
            format!("\"{}\", ", escapes.collect::<String>())
        };
        let words: String = self.command.iter().map(literal).collect();
        format!("extern const char *const EggoptCommand[] = {{{words}nullptr}};\n")
    }

    /// `CXX` is not heeded: in a build it names a cross compiler, or `eggopt cc` itself.
    fn compile(&self, source: &str, args: &[PathBuf], output: &Path) -> Result<(), HostError> {
        let unkept = |cause| HostError::Cache { folder: self.folder.clone(), cause };
        let scratch = tempfile::tempdir_in(&self.folder).map_err(unkept)?;
        let (input, made) = (scratch.path().join("plugin.cpp"), scratch.path().join("made"));
        fs::write(&input, source).map_err(unkept)?;
        let compilers = [self.llvm.programs.join("clang++"), "c++".into(), "clang++".into()];
        let mut failure = None;
        for compiler in compilers.into_iter().flat_map(which::which) {
            let mut command = Command::new(compiler);
            command.args(&self.llvm.flags).args(FLAGS).args(args).arg(&input).arg("-o").arg(&made);
            match ask(command.env(BUILDING_VARIABLE, "1").env_remove("CCC_OVERRIDE_OPTIONS")) {
                Ok(_) => return fs::rename(made, output).map_err(unkept),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.map_or(HostError::NoCompiler, |error| HostError::Build(error.into())))
    }
}
