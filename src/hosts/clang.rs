//! Adds the plugin to a clang command, and to the linker that it runs.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::plugin::BUILDING_VARIABLE;
use super::tools::{ask, ask_once, major_after, run};
use super::{HostError, OUTPUT_VARIABLE, Plugin};
use crate::files::Output;
use crate::llvm::VERSIONS;

/// Those with which the compiler proper makes code.
const ACTIONS: [&str; 4] = ["-emit-obj", "-S", "-emit-llvm-bc", "-emit-llvm"];
const OFFLOADING: [&str; 5] = ["--offload", "--cuda", "-xhip", "-fopenmp-targets", "@"];

/// A compiler's command, and where in it the plugin belongs.
#[derive(Default)]
pub struct Launch<'a> {
    /// The compiler, behind any wrappers.
    program: &'a [OsString],
    options: &'a [OsString],
    /// Clang's major version and its folder, if the command has a use for the plugin.
    pub host: Option<(u32, PathBuf)>,
    /// Why some code will be made without eggopt.
    pub warning: Option<String>,
    links: bool,
    links_for_gpu: bool,
    /// Offloaded code stays bitcode until such a link, as with OpenMP or `-fgpu-rdc`.
    defers_gpu_code: bool,
    lto_cache: Option<PathBuf>,
}

/// A program that the driver would run, and its arguments.
struct ClangJob(Vec<OsString>);

fn is_named(program: &Path, name: &str) -> bool {
    program.file_name().is_some_and(|it| it.to_string_lossy().contains(name))
}

fn after<'a>(word: &'a OsStr, start: &str) -> Option<&'a OsStr> {
    word.as_bytes().strip_prefix(start.as_bytes()).map(OsStr::from_bytes)
}

fn starts_with_any(word: &OsStr, starts: &[&str]) -> bool {
    starts.iter().any(|start| after(word, start).is_some())
}

/// The value of the last such option, whether it is joined to it or the next word.
fn value_of<'a>(words: &'a [OsString], option: &str) -> Option<&'a OsStr> {
    let at = words.iter().rposition(|word| after(word, option).is_some())?;
    let joined = after(&words[at], option).filter(|value| !value.is_empty());
    joined.or(words.get(at + 1).map(OsString::as_os_str))
}

impl<'a> Launch<'a> {
    /// `command` is not empty.
    pub fn plan(command: &'a [OsString]) -> Result<Self, HostError> {
        let is_option = |word: &OsString| matches!(word.as_bytes(), [b'-' | b'@', ..]);
        let is_clang = |word: &OsString| {
            !is_option(word) && is_named(word.as_ref(), "clang") && which::which(word).is_ok()
        };
        let length =
            command.iter().position(is_clang).or_else(|| command[1..].iter().position(is_option));
        let (program, options) = command.split_at(length.map_or(command.len(), |at| at + 1));
        let mut launch = Self { program, options, ..Self::default() };
        let is_no_driver = options.first().is_some_and(|word| after(word, "-cc1").is_some());
        if is_no_driver || launch.has("-###") || std::env::var_os(BUILDING_VARIABLE).is_some() {
            return Ok(launch);
        }
        let about = launch.ask_version()?;
        let major = major_after(&about, "clang version ").filter(|_| !about.starts_with("Apple"));
        let Some(major) = major.filter(|major| VERSIONS.contains(major)) else {
            let listing = launch.listing()?;
            let compiles = String::from_utf8_lossy(&listing).contains("/cc1")
                || jobs_in(&listing).iter().any(ClangJob::makes_code);
            launch.warning = compiles.then(|| "the compiler is not clang 21, 22 or 23".into());
            return Ok(launch);
        };
        let makes_code = launch.needs_no_listing() || {
            let jobs = jobs_in(&launch.listing()?);
            launch.plan_links(&jobs, major);
            jobs.iter().any(ClangJob::makes_code)
        };
        if makes_code || launch.links || launch.links_for_gpu {
            let folder = about.lines().find_map(|line| line.strip_prefix("InstalledDir: "));
            launch.host = Some((major, folder.unwrap_or_default().into()));
        }
        Ok(launch)
    }

    fn has(&self, option: &str) -> bool {
        self.options.iter().any(|word| word == option)
    }

    fn driver(&self) -> Command {
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]);
        command
    }

    /// Only clang itself is asked once and for all. A wrapper may lead to another tomorrow.
    fn ask_version(&self) -> Result<String, HostError> {
        let is_itself = |program: &PathBuf| {
            let file = program.canonicalize().unwrap_or_default();
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            name.trim_end_matches(|it: char| it == '-' || it.is_ascii_digit()) == "clang"
        };
        let answer = match which::which(&self.program[0]).ok().filter(is_itself) {
            Some(clang) => ask_once(&clang, &["--version"]),
            None => ask(self.driver().arg("--version")),
        };
        if matches!(answer, Err(HostError::Failed { .. })) { Ok(String::new()) } else { answer }
    }

    /// Most of a build's commands plainly compile one file, and are spared a second start of clang.
    /// Options that come through a pipe can be read only once.
    fn needs_no_listing(&self) -> bool {
        let paths = || self.options.iter().map(Path::new);
        let is_source = |path: &Path| {
            path.extension()
                .is_some_and(|it| ["c", "cc", "cpp", "cxx"].iter().any(|end| it == *end))
        };
        let may_offload = |word: &OsString| word == "hip" || starts_with_any(word, &OFFLOADING);
        let mut response_files = self.options.iter().filter_map(|word| after(word, "@"));
        self.has("-c") && paths().any(is_source) && !self.options.iter().any(may_offload)
            || response_files.any(|file| Path::new(file).metadata().is_ok_and(|it| !it.is_file()))
    }

    /// The driver has then dealt with response files, defaults and targets. If it finds fault with
    /// the command, it will say so again.
    fn listing(&self) -> Result<Vec<u8>, HostError> {
        Ok(run(self.driver().arg("-###").args(self.options))?.stderr)
    }

    fn plan_links(&mut self, jobs: &[ClangJob], major: u32) {
        self.links_for_gpu = jobs.iter().any(ClangJob::links_for_amdgpu);
        let mut on_device = jobs.iter().filter(|job| job.is_for_device());
        let is_deferred = |job: &ClangJob| job.has("amdgcn-amd-amdhsa") && job.has("-emit-llvm-bc");
        self.defers_gpu_code =
            !self.has("-emit-llvm") && on_device.next_back().is_some_and(is_deferred);
        let Some(job) = jobs.last().filter(|job| job.links() && !self.has("-c")) else { return };
        // With offloading, a wrapper runs the linker.
        let linker = Path::new(value_of(&job.0, "--linker-path=").unwrap_or(&job.0[0]));
        let is_lld = linker.canonicalize().is_ok_and(|file| is_named(&file, "lld"));
        let takes_plugins = is_lld && !is_named(linker, "wasm-ld") && !is_named(linker, "lld-link");
        let version = takes_plugins.then(|| ask_once(linker, &["--version"]).ok()).flatten();
        self.links = version.and_then(|it| major_after(&it, "LLD ")) == Some(major);
        let cache =
            value_of(&job.0, "--thinlto-cache-dir=").or(value_of(&job.0, "--thinlto-cache-dir"));
        self.lto_cache = cache.filter(|_| self.links).map(PathBuf::from);
        let is_for_lto = |word: &OsString| {
            word == "-flto" || starts_with_any(word, &["-flto=", "-plugin-opt=O"])
        };
        if !self.links && !self.has("-fno-lto") && job.0.iter().chain(self.options).any(is_for_lto)
        {
            self.warning = Some(format!(
                "with -flto the linker makes the code, and only lld {major} loads plugins (-fuse-ld=lld)"
            ));
        }
    }

    pub fn command(&self, plugin: Option<&Plugin>) -> Command {
        let mut command = self.driver();
        let Some(plugin) = plugin else {
            command.args(self.options);
            return command;
        };
        let naming_plugin =
            |option: &str| OsString::from_iter([option.as_ref(), plugin.path().as_os_str()]);
        let compilers = if self.defers_gpu_code { "-Xarch_host" } else { "-Xclang" };
        command
            .args(["--start-no-unused-arguments", compilers])
            .arg(naming_plugin("-fpass-plugin="));
        let linkers =
            [(self.links, "-Xlinker"), (self.links_for_gpu, "-Xoffload-linker-amdgcn-amd-amdhsa")];
        for (_, option) in linkers.into_iter().filter(|linker| linker.0) {
            command.arg(option).arg(naming_plugin("--load-pass-plugin="));
        }
        command.arg("--end-no-unused-arguments").args(self.options);
        if let Some(cache) = self.lto_cache.as_ref().filter(|_| !self.has("--")) {
            command.arg("-Xlinker").arg(Plugin::lto_cache(&plugin.digest, cache));
        }
        let output = value_of(self.options, "-o").or(self.has("-c").then_some(".".as_ref()));
        command.envs(output.map(|output| (OUTPUT_VARIABLE, output)));
        command
    }

    /// The file into which the driver writes the command, for a compilation database.
    pub fn database(&self) -> Option<&Path> {
        value_of(self.options, "-MJ").map(Path::new)
    }
}

/// Leaves the user's own command in a compilation database, whose readers may be other compilers.
pub fn forget_plugin(database: &Path) -> Result<(), crate::files::FileError> {
    let Some(file) = database.canonicalize().ok().filter(|it| it.is_file()) else { return Ok(()) };
    let Ok(text) = std::fs::read_to_string(&file) else { return Ok(()) };
    let added = r#", "-X[-_a-z]+", "-[-a-z]+-plugin=([^"\\]|\\.)*/eggopt-plugin\.so""#;
    let added = regex_lite::Regex::new(added).expect("the pattern is fixed");
    Output::private(file).write(&*added.replace_all(&text, ""))
}

/// In a listing, each word of a command follows a space and is in quotes, between which a backslash
/// takes the next byte as it is. Other lines are the driver's remarks.
fn jobs_in(mut listing: &[u8]) -> Vec<ClangJob> {
    let mut jobs = Vec::new();
    while !listing.is_empty() {
        let mut words = Vec::new();
        while let Some(rest) = listing.strip_prefix(b" \"") {
            let (mut bytes, mut word) = (rest.iter(), Vec::new());
            while let Some(byte) = bytes.next().filter(|&&byte| byte != b'"') {
                word.extend(if *byte == b'\\' { bytes.next() } else { Some(byte) });
            }
            words.push(OsString::from_vec(word));
            listing = bytes.as_slice();
        }
        jobs.extend((!words.is_empty()).then_some(ClangJob(words)));
        listing = listing.splitn(2, |&byte| byte == b'\n').nth(1).unwrap_or_default();
    }
    jobs
}

impl ClangJob {
    fn has(&self, word: &str) -> bool {
        self.0.iter().any(|it| it == word)
    }

    fn makes_code(&self) -> bool {
        self.has("-cc1") && ACTIONS.iter().any(|action| self.has(action))
    }

    fn is_for_device(&self) -> bool {
        self.has("-fcuda-is-device") || self.has("-fopenmp-is-target-device")
    }

    fn links(&self) -> bool {
        ["ld", "link", "gcc"].iter().any(|name| is_named(self.0[0].as_ref(), name))
    }

    /// The device code of an offloading compile is linked by a job of its own, or by the wrapper.
    fn links_for_amdgpu(&self) -> bool {
        self.has("elf64_amdgpu") || is_named(self.0[0].as_ref(), "linker-wrapper")
    }
}
