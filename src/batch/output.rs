//! Writes files whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

/// Shared by all who have a temporary file.
static WRITING: RwLock<()> = RwLock::new(());
static IS_ENDING: AtomicBool = AtomicBool::new(false);

/// Writes under a temporary name and renames, so that a failure leaves what was there.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fill_atomically(path, |file| file.write_all(bytes))
}

pub(super) fn fill_atomically(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    // A rename would put a file in the place of a device or a pipe.
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return fill(&mut File::create(path)?);
    }
    let (path, temporary) = with_temporary(path);
    fs::create_dir_all(folder_of(&path))?;
    let _writing = start_writing();
    let mut file = claim(&temporary)?;
    fill(&mut file)
        .and_then(|()| existing.map_or(Ok(()), |it| file.set_permissions(it.permissions())))
        .and_then(|()| fs::rename(&temporary, path))
        .inspect_err(|_| drop(fs::remove_file(&temporary)))
}

/// Removes what a process that was killed while it wrote `path` left behind.
pub(super) fn sweep(path: &Path) {
    let _ = remove_abandoned(&with_temporary(path).1);
}

/// For a process that is about to end: lets the writes under way finish, and holds up all others.
pub fn stop_writing(patience: Duration) {
    IS_ENDING.store(true, Ordering::SeqCst);
    let start = Instant::now();
    while WRITING.try_write().is_err() && start.elapsed() < patience {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn start_writing() -> RwLockReadGuard<'static, ()> {
    let writing = WRITING.read().unwrap_or_else(PoisonError::into_inner);
    if !IS_ENDING.load(Ordering::SeqCst) {
        return writing;
    }
    drop(writing);
    loop {
        std::thread::park();
    }
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file behind any links, and its temporary. That has one name, so that a later run finds it.
fn with_temporary(path: &Path) -> (PathBuf, PathBuf) {
    let path = fs::canonicalize(path).unwrap_or(path.into());
    let digest = crate::text::digest(path.file_name().unwrap_or_default().as_encoded_bytes());
    let temporary = folder_of(&path).join(format!(".eggopt-{}.tmp", &digest[..16]));
    (path, temporary)
}

/// A temporary belongs to whoever holds its lock, so two runs that write one file take turns.
fn claim(temporary: &Path) -> io::Result<File> {
    loop {
        match File::create_new(temporary) {
            Ok(file) if lock(&file, temporary) => return Ok(file),
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                remove_abandoned(temporary)?
            }
            Err(error) => return Err(error),
        }
    }
}

fn remove_abandoned(temporary: &Path) -> io::Result<()> {
    let remove = || {
        if !fs::symlink_metadata(temporary)?.is_file() {
            return fs::remove_file(temporary);
        }
        // NFS locks only what is open for writing.
        let file =
            File::options().write(true).open(temporary).or_else(|_| File::open(temporary))?;
        if lock(&file, temporary) { fs::remove_file(temporary) } else { Ok(()) }
    };
    remove()
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Waits for the lock, where the file system has any. Returns whether `path` still names the file.
fn lock(file: &File, path: &Path) -> bool {
    let _ = file.lock();
    let identity = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|it| it.ino());
    identity(file.metadata()) == identity(fs::symlink_metadata(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_of_one_file_never_mix() {
        let folder = tempfile::TempDir::new().unwrap();
        let path = &folder.path().join("file");
        std::thread::scope(|scope| {
            for byte in 0..4 {
                scope.spawn(move || {
                    for _ in 0..50 {
                        write_atomically(path, &[byte; 50_000]).unwrap();
                        let read = fs::read(path).unwrap();
                        assert!(read == [read[0]; 50_000]);
                    }
                });
            }
        });
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
