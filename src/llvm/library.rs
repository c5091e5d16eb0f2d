//! Finds and loads libLLVM.

use std::ffi::{CStr, OsStr, OsString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

use libloading::Library;

use super::api::{self, LLVMParseCommandLineOptions};

const MAJOR_VERSION: u32 = 22;

/// The names that packages give it, for the dynamic loader, then places that it does not search.
const SYSTEM_NAMES: [&str; 5] = [
    "libLLVM.so.22.1",
    "libLLVM-22.so",
    "/usr/lib/llvm-22/lib/libLLVM.so",
    "/opt/homebrew/opt/llvm@22/lib/libLLVM.dylib",
    "/usr/local/opt/llvm@22/lib/libLLVM.dylib",
];

/// No usable libLLVM was found.
#[derive(Debug, thiserror::Error)]
#[error(
    "no usable libLLVM {MAJOR_VERSION}:\n{}\n\
     Install LLVM {MAJOR_VERSION} (Debian: libllvm22) or Rust 1.95, which has it, \
     or give the library's path with --llvm or EGGOPT_LLVM.",
    tried.iter().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
)]
pub struct LoadError {
    tried: Vec<String>,
}

/// The loaded library. A process has one, since LLVM's options and targets are global.
#[derive(Debug)]
pub struct Llvm {
    library: Library,
    path: PathBuf,
    version: [u32; 3],
}

static LOADED: OnceLock<Llvm> = OnceLock::new();

impl Llvm {
    /// Loads `path` or `EGGOPT_LLVM` if given; else the system's library, else the Rust toolchain's.
    /// Once a call has succeeded, later ones return the same library.
    pub fn load(path: Option<&Path>) -> Result<&'static Self, LoadError> {
        static LOADING: Mutex<()> = Mutex::new(());
        let _alone = LOADING.lock();
        if let Some(llvm) = LOADED.get() {
            return Ok(llvm);
        }
        let from_environment = std::env::var_os("EGGOPT_LLVM").filter(|path| !path.is_empty());
        let mut tried = Vec::new();
        let mut attempt = |path: PathBuf| Self::open(&path).map_err(|why| tried.push(why)).ok();
        let found = match path.map(PathBuf::from).or(from_environment.map(PathBuf::from)) {
            Some(path) => attempt(path),
            None => SYSTEM_NAMES
                .iter()
                .find_map(|name| attempt(name.into()))
                .or_else(|| toolchain_libraries().into_iter().find_map(&mut attempt)),
        };
        let llvm = found.ok_or(LoadError { tried })?;
        let options =
            [c"eggopt", c"-preserve-bc-uselistorder", c"-disable-auto-upgrade-debug-info"];
        let options = options.map(|option| option.as_ptr());
        // SAFETY: the strings are static, and the lock keeps every other thread out of LLVM.
        unsafe {
            LLVMParseCommandLineOptions(options.len() as i32, options.as_ptr(), api::UNNAMED)
        };
        Ok(LOADED.get_or_init(|| llvm))
    }

    fn open(path: &Path) -> Result<Self, String> {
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
        if *major != MAJOR_VERSION {
            return Err(format!("{shown}: this is LLVM {major}.{minor}.{patch}"));
        }
        api::bind(&library).map_err(|symbol| format!("{shown}: it lacks {symbol}"))?;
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

    pub fn version(&self) -> String {
        self.version.map(|part| part.to_string()).join(".")
    }

    /// Calls a function without arguments, if this build of LLVM has it.
    pub(super) fn call_if_present(&self, name: &str) {
        // SAFETY: only the `LLVMInitialize*` functions are named, which take and return nothing.
        unsafe {
            if let Ok(function) = self.library.get::<unsafe extern "C" fn()>(name) {
                function();
            }
        }
    }
}

/// Each libLLVM in the Rust toolchain, or the place where one was expected.
fn toolchain_libraries() -> Vec<PathBuf> {
    let rustc = std::env::var_os("RUSTC").unwrap_or(OsString::from("rustc"));
    let output = Command::new(rustc).args(["--print", "sysroot"]).output();
    let Some(output) = output.ok().filter(|output| output.status.success()) else {
        return Vec::new();
    };
    let folder = Path::new(String::from_utf8_lossy(&output.stdout).trim()).join("lib");
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut found: Vec<PathBuf> = entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("libLLVM."))
        .map(|entry| entry.path())
        .collect();
    found.sort();
    if found.is_empty() {
        found.push(folder.join("libLLVM.so"));
    }
    found
}
