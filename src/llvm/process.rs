//! The calls on this process for which Rust has no safe form.

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};

/// A copy of a descriptor that this process was started with, and may write to.
pub fn inherited_output(number: RawFd) -> io::Result<File> {
    // SAFETY: `fcntl` takes any number, and the copy is a new descriptor that nothing else owns.
    unsafe {
        // Those that eggopt opens itself are closed on exec.
        let is_inherited = libc::fcntl(number, libc::F_GETFD) == 0;
        if !is_inherited || libc::fcntl(number, libc::F_GETFL) & libc::O_ACCMODE == libc::O_RDONLY {
            return Err(io::Error::other(format!("descriptor {number} is not open for writing")));
        }
        match libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) {
            -1 => Err(io::Error::last_os_error()),
            copy => Ok(File::from_raw_fd(copy)),
        }
    }
}
