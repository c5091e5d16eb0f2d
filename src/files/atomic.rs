//! Writes files whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

/// Shared by all who have a temporary file.
static WRITING: RwLock<()> = RwLock::new(());
static IS_ENDING: AtomicBool = AtomicBool::new(false);

/// Writes under a temporary name and renames, so that a failure leaves what was there. A link at
/// `path` is replaced, not followed.
pub(super) fn replace(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let existing = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file);
    let temporary = temporary_of(path);
    fs::create_dir_all(folder_of(path))?;
    let _writing = start_writing();
    let mut file = claim(&temporary)?;
    existing
        .map_or(Ok(()), |existing| inherit(&file, &existing))
        .and_then(|()| fill(&mut file))
        .and_then(|()| fs::rename(&temporary, path))
        .inspect_err(|_| drop(fs::remove_file(&temporary)))
}

fn inherit(file: &File, replaced: &fs::Metadata) -> io::Result<()> {
    // Only root may give a file away, and only a member may give it to a group.
    let _ = fchown(file, None, Some(replaced.gid()));
    let _ = fchown(file, Some(replaced.uid()), None);
    file.set_permissions(replaced.permissions())
}

pub(super) fn sweep(path: &Path) {
    let _ = remove_abandoned(&temporary_of(path));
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

/// It has one name, so that a later run finds it.
fn temporary_of(path: &Path) -> PathBuf {
    let digest = crate::text::digest(path.file_name().unwrap_or_default().as_encoded_bytes());
    folder_of(path).join(format!(".eggopt-{}.tmp", &digest[..16]))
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
                        replace(path, |file| file.write_all(&[byte; 50_000])).unwrap();
                        let read = fs::read(path).unwrap();
                        assert!(read == [read[0]; 50_000]);
                    }
                });
            }
        });
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
