//! `eggopt plugin`, and what the commands that use the plugin have in common.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::settings::RunArgs;
use super::{Common, Failure, Outcome, Status};
use crate::driver::{Optimizer, Options};
use crate::files::Output;
use crate::hosts::{Installation, PASS_COMMAND, Plugin};
use crate::llvm::Llvm;

/// More options for the pass, as a shell would read them.
pub const OPTIONS_VARIABLE: &str = "EGGOPT_OPTIONS";

pub const EXAMPLES: &str = "\
Examples:
  opt-22 -load-pass-plugin \"$(eggopt plugin)\" -passes='eggopt<effort=high>' code.bc -o better.bc
  clang-22 -O2 -fpass-plugin=\"$(eggopt plugin --measure)\" -c code.c
  clang-22 -O2 -flto -fuse-ld=lld -Wl,--load-pass-plugin=\"$(eggopt plugin)\" *.o";

// The options of the pass.
#[derive(clap::Args)]
pub struct PluginArgs {
    /// Write a report for each module into this folder, for `eggopt merge-reports`
    #[arg(long, value_name = "FOLDER")]
    pub reports: Option<PathBuf>,
    /// Print no summary, and no warning when some code is made without eggopt
    #[arg(short, long)]
    pub quiet: bool,
    /// The llvm-config of the LLVM to build the plugin for [default: the compiler's, or on the path]
    #[arg(long, value_name = "PATH")]
    llvm_config: Option<PathBuf>,
    #[command(flatten)]
    pub settings: RunArgs,
}

pub fn run(args: PluginArgs, common: &Common) -> Outcome {
    let is_chosen = args.llvm_config.is_none() && Llvm::chosen(common.llvm.as_deref()).is_some();
    let llvm = is_chosen.then(|| common.llvm()).transpose()?;
    let near = llvm.and_then(|llvm| Some(llvm.file().parent()?.with_file_name("bin")));
    let plugin = args.plugin(common, 0, llvm.map(Llvm::major), near.as_deref())?;
    Output::standard().write([plugin.path().as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    Ok(Status::Done)
}

impl PluginArgs {
    /// The plugin that runs with the options of this very command, whose last `foreign` words are
    /// another program's. `major` and `near` are the host's version and folder, where those are known.
    pub fn plugin(
        &self,
        common: &Common,
        foreign: usize,
        major: Option<u32>,
        near: Option<&Path>,
    ) -> Result<Plugin, Failure> {
        let llvm = Installation::find(self.llvm_config.as_deref(), major, near)?;
        let library = common.llvm.clone().or(llvm.library());
        let named = |option: &str, value: &dyn AsRef<std::ffi::OsStr>| {
            OsString::from_iter([option.as_ref(), value.as_ref()])
        };
        let mut command = vec![std::env::current_exe()?.into(), PASS_COMMAND.into(), "-j1".into()];
        command.extend(library.iter().map(|library| named("--llvm=", library)));
        // The host may run in another folder.
        let files = self.settings.files();
        if files.iter().chain(&self.reports).chain(&library).any(|path| path.is_relative()) {
            command.push(named("--folder=", &std::env::current_dir()?));
        }
        let own = common.words[2..common.words.len() - foreign].iter().filter(|word| *word != "--");
        command.extend(own.map(|word| named("--option=", word)));

        // A pipe can be read only once, and is left to the pass.
        let is_pipe = |path: &PathBuf| path.metadata().is_ok_and(|it| !it.is_file());
        let content = |path: &PathBuf| {
            (!is_pipe(path)).then(|| std::fs::read(path).ok().map(crate::text::digest))
        };
        let contents = Vec::from_iter(files.iter().map(content));
        let circumstances = format!("{:?}", (contents, std::env::var_os(OPTIONS_VARIABLE)));
        let llvm_version = Some(llvm.major);
        let plugin = Plugin::new(llvm, command, &circumstances)?;
        if !plugin.path().exists() {
            // Bad options are refused here, and not by each compile.
            if !files.iter().any(is_pipe) {
                let options = self.settings.options(common)?;
                Optimizer::new(Options { llvm: library, llvm_version, ..options })?;
            }
            plugin.build()?;
        }
        Ok(plugin)
    }
}
