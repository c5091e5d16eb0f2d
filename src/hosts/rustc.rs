//! Adds the plugin to the rustc commands of a cargo build.
//!
//! Stable rustc loads no plugins, but it can leave code generation to lld, which does. Cargo is given
//! a script as its rustc, so flags and wrappers from the user's configuration apply as they always do.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::tools::{ask, major_after};
use super::{HostError, OUTPUT_VARIABLE, Plugin};
use crate::files::Output;
use crate::llvm::VERSIONS;

/// The subcommand of `eggopt` that stands in for rustc and rustdoc.
pub const RUSTC_COMMAND: &str = "internal-rustc";

/// The compilers that cargo would run.
pub struct Toolchain {
    rustc: PathBuf,
    rustdoc: PathBuf,
    host: String,
    /// The major version of its LLVM.
    pub llvm: u32,
    /// Where it keeps its own lld, if it has one.
    linkers: PathBuf,
}

impl Toolchain {
    /// `name` is rustup's, as in `cargo +beta`.
    pub fn find(name: Option<&str>) -> Result<Self, HostError> {
        let unreadable = |error: cargo_config2::Error| {
            let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
            HostError::Rust(format!("{error}{}", cause.unwrap_or_default()))
        };
        let build = cargo_config2::Config::load().map_err(unreadable)?.build;
        let rustc = build.rustc.unwrap_or("rustc".into());
        let ask = |args: [&str; 2]| {
            ask(Command::new(&rustc).args(args).envs(name.map(|it| ("RUSTUP_TOOLCHAIN", it))))
        };
        let about = ask(["--version", "--verbose"])?;
        let Some(llvm) = major_after(&about, "LLVM version: ").filter(|it| VERSIONS.contains(it))
        else {
            let rustc = about.lines().next().unwrap_or("rustc");
            return Err(HostError::Rust(format!("{rustc} does not have LLVM 21, 22 or 23")));
        };
        let host = about.lines().find_map(|line| line.strip_prefix("host: ")).unwrap_or_default();
        let linkers = format!("{}/lib/rustlib/{host}/bin/gcc-ld", ask(["--print", "sysroot"])?);
        let rustdoc = build.rustdoc.unwrap_or("rustdoc".into());
        Ok(Self { rustc, rustdoc, host: host.into(), llvm, linkers: linkers.into() })
    }

    /// The variables that make cargo build with the plugin. `eggopt` is the executable.
    pub fn wrappers(
        &self,
        eggopt: &Path,
        plugin: &Plugin,
    ) -> Result<[(&'static str, PathBuf); 2], HostError> {
        let folders = [&self.linkers, &plugin.llvm.programs];
        let Some(linkers) = folders.into_iter().find(|it| it.join("ld.lld").exists()) else {
            let why = format!("this Rust has no lld; install one (Debian: lld-{})", self.llvm);
            return Err(HostError::Rust(why));
        };
        let wrapper = RustcWrapper {
            plugin: plugin.path(),
            digest: plugin.digest.clone(),
            linkers: linkers.clone(),
            host: self.host.clone(),
        };
        let json = serde_json::to_string(&wrapper).map_err(|it| HostError::Rust(it.to_string()))?;
        let script = |name: &str, program: &Path| {
            let words = [
                eggopt.as_os_str(),
                RUSTC_COMMAND.as_ref(),
                json.as_ref(),
                "--".as_ref(),
                program.as_os_str(),
            ];
            let words =
                shlex::bytes::try_join(words.map(OsStr::as_encoded_bytes)).unwrap_or_default();
            let text = [b"#!/bin/sh\nexec ", &words[..], b" \"$@\"\n"].concat();
            let folder = plugin.path().with_file_name(&crate::text::digest(&text)[..16]);
            let path = folder.join(name);
            let written =
                if path.exists() { Ok(()) } else { Output::private(path.clone()).write(text) };
            written
                .map_err(std::io::Error::other)
                .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o755)))
                .map_or_else(|cause| Err(HostError::Cache { folder, cause }), |()| Ok(path))
        };
        Ok([
            ("RUSTC", script("rustc", &self.rustc)?),
            ("RUSTDOC", script("rustdoc", &self.rustdoc)?),
        ])
    }
}

/// What the scripts hand to [`RUSTC_COMMAND`].
#[derive(Clone, Serialize, Deserialize)]
pub struct RustcWrapper {
    plugin: PathBuf,
    digest: String,
    linkers: PathBuf,
    host: String,
}

impl RustcWrapper {
    /// Cargo rebuilds when what `rustc -vV` prints has changed, and keeps the builds apart.
    pub fn version(&self, command: &[OsString]) -> Result<Option<String>, HostError> {
        let [program, flag] = command else { return Ok(None) };
        let about = (flag == "-vV").then(|| ask(Command::new(program).arg(flag))).transpose()?;
        Ok(about.map(|about| format!("{about}\neggopt: {}\n", self.digest)))
    }

    /// The command to run in place of `words`, which is not empty, and a warning for the user.
    pub fn command(&self, words: &[OsString]) -> (Command, Option<String>) {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        let args = CrateArgs::new(&words[1..]);
        // Cargo's queries name a crate of underscores.
        let Some(name) = args.values("--crate-name").find(|&name| name != "___") else {
            return (command, None);
        };
        let is_of_type =
            |kind| args.values("--crate-type").any(|it| it.split(',').any(|it| it == kind));
        let is_build_tool = name.starts_with("build_script_") || is_of_type("proc-macro");
        let is_optimized = args.codegen("opt-level").map_or(args.has("-O"), |level| level != "0");
        let target = args.values("--target").last().unwrap_or(&self.host);
        if !target.contains("-linux-") {
            let warning = format!("{name} is compiled without eggopt, since {target} is not Linux");
            return (command, (is_optimized && !is_build_tool).then_some(warning));
        }
        if is_optimized && !is_build_tool {
            command.arg("-Clinker-plugin-lto");
        }
        // Any crate may depend on optimized ones, which are bitcode and need lld.
        let mut for_lld = Vec::new();
        if !is_build_tool {
            for_lld.push(format!("--load-pass-plugin={}", self.plugin.display()));
            // Without a cache, each link would make the code of all dependencies again.
            let dependencies = args.values("-L").find_map(|it| it.strip_prefix("dependency="));
            let cache = dependencies.map(|it| Plugin::lto_cache(&self.digest, it.as_ref()));
            for_lld.extend(cache.map(|it| it.to_string_lossy().into_owned()));
        }
        let link_args = match args.codegen("linker").is_some_and(|it| it.ends_with("lld")) {
            true => for_lld,
            false => [format!("-B{}", self.linkers.display()), "-fuse-ld=lld".into()]
                .into_iter()
                .chain(for_lld.into_iter().flat_map(|it| ["-Xlinker".into(), it]))
                .collect(),
        };
        command.args(link_args.iter().map(|it| format!("-Clink-arg={it}")));
        command.env(OUTPUT_VARIABLE, args.output(name));
        let warning = (is_optimized && is_of_type("staticlib")).then(|| {
            format!("lib{name}.a holds bitcode; link it with `eggopt cc -- clang -fuse-ld=lld`")
        });
        (command, warning)
    }
}

/// The arguments with which cargo compiles one crate.
struct CrateArgs(Vec<String>);

impl CrateArgs {
    /// Cargo moves them into a file when they are too long.
    fn new(words: &[OsString]) -> Self {
        let expand = |word: &OsString| {
            let word = word.to_string_lossy();
            let text = word.strip_prefix('@').and_then(|file| fs::read_to_string(file).ok());
            Vec::from_iter(text.as_deref().unwrap_or(&word).lines().map(String::from))
        };
        Self(words.iter().flat_map(expand).collect())
    }

    fn has(&self, word: &str) -> bool {
        self.0.iter().any(|it| it == word)
    }

    fn values(&self, option: &'static str) -> impl Iterator<Item = &str> {
        self.0.iter().enumerate().filter_map(move |(at, word)| match word.strip_prefix(option)? {
            "" => self.0.get(at + 1).map(String::as_str),
            joined if option.starts_with("--") => joined.strip_prefix('='),
            joined => Some(joined),
        })
    }

    fn codegen(&self, key: &str) -> Option<&str> {
        self.values("-C").filter_map(|it| it.strip_prefix(key)?.strip_prefix('=')).last()
    }

    fn output(&self, name: &str) -> PathBuf {
        let folder = Path::new(self.values("--out-dir").last().unwrap_or_default());
        folder.join(format!("{name}{}", self.codegen("extra-filename").unwrap_or_default()))
    }
}
