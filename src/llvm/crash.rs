//! Last words for a process in which LLVM gives up, crashes or runs out of memory.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

use super::Llvm;
use super::ffi::*;
use crate::address_space::AddressLimit;

/// How every message on a crash begins, after the file's name.
pub const CRASHED: &str = "LLVM or eggopt crashed on it";

const SIGNALS: [c_int; 6] = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP];

/// The file at fault, and the exit status.
static CULPRIT: OnceLock<(String, c_int)> = OnceLock::new();
static SHORTAGE: OnceLock<Shortage> = OnceLock::new();

/// What there is to say of a limit on the address space.
struct Shortage {
    exhausted: String,
    short_stack: String,
    status: c_int,
}

impl Llvm {
    /// From now on a crash names `file`, and ends the process with `status`.
    pub fn blame_crashes_on(&self, file: &str, status: u8) {
        CULPRIT.get_or_init(|| (file.into(), status.into()));
        // SAFETY: the handler only writes and exits.
        unsafe { LLVMInstallFatalErrorHandler(Some(on_fatal_error)) };
        catch_signals();
    }

    /// Has LLVM tell when it cannot get memory, if there is a limit to blame. The C API has no such hook.
    pub(super) fn report_shortage(&self) {
        const INSTALL: &str = "_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_";
        type Install = unsafe extern "C" fn(extern "C" fn(usize, *const c_char, bool), usize);
        // SAFETY: the mangled name spells this signature, with numbers for pointers that are unused.
        unsafe {
            if let Some(install) = SHORTAGE.get().and_then(|_| self.function::<Install>(INSTALL)) {
                install(on_bad_alloc, 0);
                self.call_if_present("_ZN4llvm33install_out_of_memory_new_handlerEv");
            }
        }
    }
}

/// From now on a failure to get memory names `limit`, and ends the process with `status`.
pub fn blame_shortage_on(limit: AddressLimit, status: u8) {
    SHORTAGE.get_or_init(|| Shortage {
        exhausted: limit.exhausted() + "\n",
        short_stack: limit.short_stack().map(|note| format!("  {note}\n")).unwrap_or_default(),
        status: status.into(),
    });
    catch_signals();
}

fn catch_signals() {
    // SAFETY: all zeros is a valid `sigaction`, and the handler makes only system calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as extern "C" fn(c_int) as libc::sighandler_t;
        // Rust gives each thread a spare stack, for when its own has overflowed.
        action.sa_flags = libc::SA_ONSTACK;
        for signal in SIGNALS {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

extern "C" fn on_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a string that ends in a NUL.
    let reason = unsafe { CStr::from_ptr(reason) }.to_bytes();
    end_with(1, &[CRASHED.as_bytes(), b"\n  LLVM ERROR: ", reason, b"\n"])
}

extern "C" fn on_bad_alloc(_: usize, _: *const c_char, _: bool) {
    end_for_shortage();
}

fn end_for_shortage() {
    if let Some(shortage) = SHORTAGE.get() {
        end_with(shortage.status, &[shortage.exhausted.as_bytes()]);
    }
}

extern "C" fn on_signal(signal: c_int) {
    if SHORTAGE.get().is_some() && is_out_of_memory() {
        end_for_shortage();
    }
    let note = SHORTAGE.get().filter(|_| signal == SIGSEGV).map_or("", |it| &it.short_stack);
    if CULPRIT.get().is_none() {
        say(&[note.as_bytes()]);
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    let name = signal_hook::low_level::signal_name(signal).unwrap_or("a signal");
    end_with(1, &[CRASHED, " (", name, ")\n", note].map(str::as_bytes))
}

/// Whether this thread has just been refused memory, or would be refused a little.
fn is_out_of_memory() -> bool {
    const PROBE_BYTES: usize = 4 << 20;
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: the system chooses the place of the mapping, and nothing uses it.
    let probe = || unsafe { libc::mmap(std::ptr::null_mut(), PROBE_BYTES, access, kind, -1, 0) };
    std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM)
        || probe() == libc::MAP_FAILED
}

/// Neither allocates nor locks, since the crash may have happened inside either.
fn say(parts: &[&[u8]]) {
    for part in parts {
        // SAFETY: the part is live.
        unsafe { libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len()) };
    }
}

/// `status` counts if no file is at fault.
fn end_with(status: c_int, details: &[&[u8]]) -> ! {
    let (file, status) = CULPRIT.get().map_or(("eggopt", status), |(file, status)| (file, *status));
    say(&[file.as_bytes(), b": error: "]);
    say(details);
    signal_hook::low_level::exit(status)
}
