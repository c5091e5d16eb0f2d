//! Finds and loads libLLVM.

use std::ffi::{CStr, OsStr, OsString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use libloading::Library;

use super::ffi::*;
use super::versions;
use crate::address_space::AddressLimit;

/// The supported major versions.
pub const VERSIONS: [u32; 3] = [21, 22, 23];
/// The one that the cost models are fitted to.
pub const DEFAULT_VERSION: u32 = 22;

/// No usable libLLVM was found.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(
        "no usable libLLVM 21, 22 or 23:\n{}\n\
         Install one (Debian: libllvm22) or a Rust toolchain that has one, such as 1.95, \
         or give the library's path with --llvm or EGGOPT_LLVM.",
        .0.iter().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
    )]
    Missing(Vec<String>),
    #[error("libLLVM does not fit into {0}")]
    NoRoom(AddressLimit),
}

/// The loaded library. A process has one, since LLVM's options and targets are global.
#[derive(Debug)]
pub struct Llvm {
    pub(super) library: Library,
    path: PathBuf,
    version: [u32; 3],
}

static LOADED: OnceLock<Llvm> = OnceLock::new();

impl Llvm {
    /// Loads `path` or `EGGOPT_LLVM` if given, and else the default version, or failing that another.
    /// Once a call has succeeded, later ones return the same library.
    pub fn load(path: Option<&Path>) -> Result<&'static Self, LoadError> {
        Self::load_for(path, DEFAULT_VERSION)
    }

    /// As [`Self::load`], but prefers the major version `wanted`, and then the newer ones.
    pub fn load_for(path: Option<&Path>, wanted: u32) -> Result<&'static Self, LoadError> {
        static LOADING: Mutex<()> = Mutex::new(());
        let _alone = LOADING.lock();
        if let Some(llvm) = LOADED.get() {
            return Ok(llvm);
        }
        let mut tried: Vec<String> = Vec::new();
        let no_room = |tried: &[String]| {
            let is_cause = |why: &String| {
                ["map segment", "map zero", "allocate"].iter().any(|it| why.contains(it))
            };
            AddressLimit::current().filter(|_| tried.iter().any(is_cause)).map(LoadError::NoRoom)
        };
        let mut attempt = |path: PathBuf, majors: &[u32]| {
            // Another version that happens to fit would give other results.
            no_room(&tried).is_none().then_some(())?;
            Self::open(&path, majors).map_err(|why| tried.push(why)).ok()
        };
        let mut majors = VERSIONS;
        majors.sort_by_key(|&major| (major < wanted, major.abs_diff(wanted)));
        let found = match Self::chosen(path) {
            Some(path) => attempt(path, &VERSIONS),
            None => majors
                .into_iter()
                .find_map(|major| places(major).find_map(|path| attempt(path, &[major]))),
        };
        let llvm = found.ok_or_else(|| no_room(&tried).unwrap_or(LoadError::Missing(tried)))?;
        // LLVM 21 lacks the last option, and passes over it.
        let options =
            [c"eggopt", c"-disable-auto-upgrade-debug-info", c"-preserve-bc-uselistorder"];
        let options = options.map(|option| option.as_ptr());
        // SAFETY: the strings are static, and the lock keeps every other thread out of LLVM.
        unsafe { LLVMParseCommandLineOptions(options.len() as i32, options.as_ptr(), UNNAMED) };
        llvm.report_shortage();
        Ok(LOADED.get_or_init(|| llvm))
    }

    /// The library that the user has named, which no input overrules.
    pub fn chosen(path: Option<&Path>) -> Option<PathBuf> {
        let from_environment = || std::env::var_os("EGGOPT_LLVM").filter(|path| !path.is_empty());
        path.map(PathBuf::from).or_else(|| from_environment().map(PathBuf::from))
    }

    fn open(path: &Path, majors: &[u32]) -> Result<Self, String> {
        let shown = path.display();
        // SAFETY: loading runs the library's initializers; the user or the system vouches for it.
        let library = unsafe { Library::new(path) }.map_err(|error| {
            let cause = std::error::Error::source(&error)
                .map_or(error.to_string(), |cause| cause.to_string());
            if cause.contains(&shown.to_string()) { cause } else { format!("{shown}: {cause}") }
        })?;
        let mut version = [0; 3];
        let [major, minor, patch] = &mut version;
        // SAFETY: this function has had this signature in every LLVM that has it.
        unsafe {
            let get =
                library.get::<unsafe extern "C" fn(*mut u32, *mut u32, *mut u32)>("LLVMGetVersion");
            get.map_err(|_| format!("{shown}: not libLLVM, or older than LLVM 16"))?(
                major, minor, patch,
            );
        }
        if !majors.contains(major) {
            return Err(format!("{shown}: this is LLVM {major}.{minor}.{patch}"));
        }
        let lacks = |symbol| format!("{shown}: it lacks {symbol}");
        let symbols = Symbols::of(&library).map_err(lacks)?;
        versions::bind(&library, *major).map_err(lacks)?;
        symbols.bind();
        Ok(Self { library, path: path.into(), version })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that the dynamic loader chose, which `path` may only name.
    pub fn file(&self) -> PathBuf {
        // SAFETY: the symbol is not called; `dladdr` fills `info` with a string that the loader keeps.
        let found = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            let symbol = self.library.get::<*const c_void>("LLVMGetVersion").ok();
            symbol
                .filter(|symbol| {
                    libc::dladdr(**symbol, &mut info) != 0 && !info.dli_fname.is_null()
                })
                .map(|_| {
                    PathBuf::from(OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()))
                })
        };
        found.and_then(|file| file.canonicalize().ok()).unwrap_or(self.path.clone())
    }

    /// Tells builds of the library apart, wherever they are installed.
    pub fn identity(&self) -> (String, Option<u64>) {
        (self.version(), self.file().metadata().ok().map(|library| library.len()))
    }

    pub fn major(&self) -> u32 {
        self.version[0]
    }

    pub fn version(&self) -> String {
        self.version.map(|part| part.to_string()).join(".")
    }

    /// Whether `name` is that of an intrinsic, without any suffix for types.
    pub fn has_intrinsic(&self, name: &str) -> bool {
        // SAFETY: the name has the length that is passed with it.
        let id = unsafe { LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()) };
        intrinsic_name(id).is_some_and(|found| found == name)
    }

    /// `F` must be the type of the function with this name.
    pub(super) unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.library.get::<F>(name).ok().map(|function| *function) }
    }

    /// Calls a function without arguments, if this build of LLVM has it.
    pub(super) fn call_if_present(&self, name: &str) {
        // SAFETY: only functions that take and return nothing are named.
        unsafe { self.function::<unsafe extern "C" fn()>(name).map(|function| function()) };
    }
}

/// Where a major version may be: known to the dynamic loader, where packages put it, beside a
/// folder of `PATH`, or in the Rust toolchain.
fn places(major: u32) -> impl Iterator<Item = PathBuf> {
    let name = format!("libLLVM.so.{major}.1");
    let packaged = [
        format!("/usr/lib/llvm-{major}/lib/libLLVM.so"),
        format!("/opt/homebrew/opt/llvm@{major}/lib/libLLVM.dylib"),
        format!("/usr/local/opt/llvm@{major}/lib/libLLVM.dylib"),
    ];
    let for_loader = [name.clone(), format!("libLLVM-{major}.so")].map(PathBuf::from);
    let programs = std::env::var_os("PATH").unwrap_or_default();
    // A relative folder would have a library loaded from wherever eggopt happens to run.
    let programs = std::env::split_paths(&programs).filter(|folder| folder.is_absolute());
    let beside_programs = programs.collect::<Vec<_>>().into_iter().flat_map(move |folder| {
        let compiler = folder.join(format!("clang-{major}")).canonicalize().ok();
        let folders = [Some(folder), compiler.and_then(|it| it.parent().map(Path::to_owned))];
        folders.map(|folder| Some(folder?.parent()?.join("lib").join(&name))).into_iter().flatten()
    });
    let in_toolchain = std::iter::once_with(toolchain_libraries).flatten().filter(move |path| {
        let is_other = |other| path.to_string_lossy().contains(&format!("libLLVM.so.{other}."));
        !VERSIONS.into_iter().any(|other| other != major && is_other(other))
    });
    let files = packaged.map(PathBuf::from).into_iter().chain(beside_programs);
    for_loader.into_iter().chain(files.filter(|path| path.exists())).chain(in_toolchain.cloned())
}

/// What `rustc` prints, if it runs.
pub(super) fn ask_rustc(args: &[&str]) -> Option<String> {
    let rustc = std::env::var_os("RUSTC").unwrap_or(OsString::from("rustc"));
    let output = Command::new(rustc).args(args).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

fn toolchain_libraries() -> &'static [PathBuf] {
    static FOUND: OnceLock<Vec<PathBuf>> = OnceLock::new();
    FOUND.get_or_init(|| {
        let folder = ask_rustc(&["--print", "sysroot"]).map(|it| Path::new(it.trim()).join("lib"));
        let entries = folder.into_iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
        let mut found: Vec<PathBuf> = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with("libLLVM."))
            .map(|entry| entry.path())
            .collect();
        found.sort();
        found
    })
}
