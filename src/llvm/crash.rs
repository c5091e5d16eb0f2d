//! Last words for a process in which LLVM gives up or crashes.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use super::Llvm;
use super::api::*;

/// How every message on a crash begins, after the file's name.
pub const CRASHED: &str = "LLVM or eggopt crashed on it";

const SIGNALS: [(c_int, &str); 6] = [
    (libc::SIGABRT, " (SIGABRT)\n"),
    (libc::SIGBUS, " (SIGBUS)\n"),
    (libc::SIGFPE, " (SIGFPE)\n"),
    (libc::SIGILL, " (SIGILL)\n"),
    (libc::SIGSEGV, " (SIGSEGV)\n"),
    (libc::SIGTRAP, " (SIGTRAP)\n"),
];

/// The start of the message, and the exit status.
static LAST_WORDS: OnceLock<(String, c_int)> = OnceLock::new();

impl Llvm {
    /// From now on a crash names `file`, and ends the process with `status`.
    pub fn blame_crashes_on(&self, file: &str, status: u8) {
        LAST_WORDS.get_or_init(|| (format!("{file}: error: {CRASHED}"), status.into()));
        // SAFETY: all zeros is a valid `sigaction`, and the handlers only write and exit.
        unsafe {
            LLVMInstallFatalErrorHandler(Some(on_fatal_error));
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_signal as extern "C" fn(c_int) as libc::sighandler_t;
            // Rust gives each thread a spare stack, for when its own has overflowed.
            action.sa_flags = libc::SA_ONSTACK;
            for (signal, _) in SIGNALS {
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

extern "C" fn on_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a string that ends in a NUL.
    end_with(&[b"\n  LLVM ERROR: ", unsafe { CStr::from_ptr(reason) }.to_bytes(), b"\n"])
}

extern "C" fn on_signal(signal: c_int) {
    let name = SIGNALS.iter().find(|entry| entry.0 == signal).map_or("\n", |entry| entry.1);
    end_with(&[name.as_bytes()])
}

/// Neither allocates nor locks, since the crash may have happened inside either.
fn end_with(details: &[&[u8]]) -> ! {
    let (start, status) = LAST_WORDS.get().map_or(("", 1), |(start, status)| (start, *status));
    // SAFETY: each part is live, and both calls are allowed in a signal handler.
    unsafe {
        for part in [start.as_bytes()].iter().chain(details) {
            libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len());
        }
        libc::_exit(status)
    }
}
