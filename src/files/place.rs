//! Where a path leads, whether or not anything is there yet.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Linux follows as many.
const MAX_LINKS: usize = 40;

/// A file or a folder under any of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity(u64, u64);

impl Identity {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

/// One name in one folder, however it is spelled. This is what a rename replaces.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Entry {
    /// The nearest folder above it that exists.
    folder: Identity,
    below: PathBuf,
}

impl Entry {
    /// `path` must have no link among its folders.
    pub fn at(path: &Path) -> io::Result<Self> {
        let (folder, metadata) = existing_folder(path)?;
        let below = path.strip_prefix(folder).unwrap_or(path).into();
        Ok(Self { folder: Identity::of(&metadata), below })
    }

    /// The folders that must be made before it can be written.
    pub fn missing_folders(&self) -> impl Iterator<Item = Self> {
        let above = self.below.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        above.map(|below| Self { folder: self.folder, below: below.into() })
    }
}

/// The nearest folder above `path` that exists.
pub(super) fn existing_folder(path: &Path) -> io::Result<(&Path, Metadata)> {
    for above in path.ancestors().skip(1) {
        let folder = if above.as_os_str().is_empty() { Path::new(".") } else { above };
        match fs::metadata(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            found => return found.map(|metadata| (folder, metadata)),
        }
    }
    Err(io::ErrorKind::NotFound.into())
}

pub(super) enum Descriptor {
    Own(RawFd),
    /// Of another process.
    Foreign,
}

pub(super) struct Place {
    /// The links by which the path's last name leads to `path`, in order.
    pub links: Vec<PathBuf>,
    /// It has no link in it, unless it names a descriptor.
    pub path: PathBuf,
    pub descriptor: Option<Descriptor>,
    /// Of what is there, if anything is.
    pub metadata: Option<Metadata>,
}

impl Place {
    /// Unlike `canonicalize`, this follows links that dangle, and stops at one that is a descriptor.
    pub fn of(path: &Path) -> io::Result<Self> {
        let backwards = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let (mut parts, mut path) = (backwards(path), PathBuf::new());
        let (mut links, mut followed, mut descriptor) = (Vec::new(), 0, None);
        while let Some(part) = parts.pop() {
            if part == ".." && path.file_name().is_some() {
                path.pop();
            } else if part != "." {
                path.push(part);
            }
            descriptor = parts.is_empty().then(|| descriptor_at(&path)).flatten();
            let Some(target) = fs::read_link(&path).ok().filter(|_| descriptor.is_none()) else {
                continue;
            };
            followed += 1;
            if followed > MAX_LINKS {
                return Err(io::Error::from_raw_os_error(libc::ELOOP));
            }
            links.extend(parts.is_empty().then(|| path.clone()));
            parts.extend(backwards(&target));
            path.pop();
        }
        let metadata = match fs::metadata(Path::new(".").join(&path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            found => Some(found?),
        };
        Ok(Self { links, path, descriptor, metadata })
    }

    /// Standard input or output.
    pub fn of_standard(stream: impl std::os::fd::AsFd + std::os::fd::AsRawFd) -> Self {
        let file = stream.as_fd().try_clone_to_owned().map(fs::File::from);
        Self {
            links: Vec::new(),
            path: "-".into(),
            descriptor: Some(Descriptor::Own(stream.as_raw_fd())),
            metadata: file.and_then(|file| file.metadata()).ok(),
        }
    }

    /// Only regular files hold something that can be lost.
    pub fn file(&self) -> Option<Identity> {
        self.metadata.as_ref().filter(|metadata| metadata.is_file()).map(Identity::of)
    }

    pub fn is_stream(&self) -> bool {
        self.descriptor.is_some() || self.metadata.as_ref().is_some_and(|it| !it.is_file())
    }

    /// The entry of each link, then that of the file.
    pub fn entries(&self) -> Vec<Entry> {
        let end = self.descriptor.is_none().then_some(&self.path);
        self.links.iter().chain(end).filter_map(|path| Entry::at(path).ok()).collect()
    }
}

pub fn is_same_folder(a: &Path, b: &Path) -> bool {
    let identity = |path| Place::of(path).ok()?.metadata.as_ref().map(Identity::of);
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// `/proc/PID/fd/N`, `/proc/PID/task/TID/fd/N`, or `/dev/fd/N` where that is a real folder.
fn descriptor_at(path: &Path) -> Option<Descriptor> {
    let number = path.file_name()?.to_str()?.parse().ok()?;
    let folder = Path::new(".").join(path.parent()?).canonicalize().ok()?;
    let own = Path::new("/proc/self").canonicalize();
    match () {
        _ if folder == Path::new("/dev/fd") => Some(Descriptor::Own(number)),
        _ if !folder.starts_with("/proc") || !folder.ends_with("fd") => None,
        _ if own.is_ok_and(|own| folder.starts_with(own)) => Some(Descriptor::Own(number)),
        _ => Some(Descriptor::Foreign),
    }
}
