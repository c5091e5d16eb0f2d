//! A file or a stream that may be written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Access, access};

use super::place::{Descriptor, Place, existing_folder};
use super::{FileError, atomic, ends_in_slash, is_standard};

#[derive(Clone, Debug)]
pub struct Output {
    /// As it was given.
    path: PathBuf,
    sink: Sink,
}

#[derive(Clone, Debug)]
enum Sink {
    /// It is replaced as a whole.
    File(PathBuf),
    Standard,
    /// A copy of an inherited descriptor. It shares its offset with the shell that opened it.
    Descriptor(Arc<File>),
    /// A pipe or a device. It is opened late, since opening a pipe waits for its reader.
    Stream(PathBuf),
    Unusable(Arc<io::Error>),
}

impl Output {
    pub fn standard() -> Self {
        Self { path: "-".into(), sink: Sink::Standard }
    }

    /// A file whose name eggopt has chosen, in a folder of its own. No link is followed.
    pub fn private(path: PathBuf) -> Self {
        Self { sink: Sink::File(path.clone()), path }
    }

    pub(super) fn at(path: &Path, place: &Place) -> Self {
        let sink = match (&place.descriptor, &place.metadata) {
            _ if is_standard(path) => Ok(Sink::Standard),
            (_, found) if ends_in_slash(path) || found.as_ref().is_some_and(|it| it.is_dir()) => {
                Err(io::Error::other("this is a folder; give a file's name"))
            }
            (&Some(Descriptor::Own(number)), _) => {
                crate::llvm::inherited_output(number).map(|file| Sink::Descriptor(file.into()))
            }
            (_, Some(found)) if found.file_type().is_block_device() => {
                Err(io::Error::other("this is a disk"))
            }
            _ if place.is_stream() => Ok(Sink::Stream(place.path.clone())),
            _ => Ok(Sink::File(place.path.clone())),
        };
        Self { path: path.into(), sink: sink.unwrap_or_else(|cause| Sink::Unusable(cause.into())) }
    }

    pub(super) fn unusable(path: &Path, cause: io::Error) -> Self {
        Self { path: path.into(), sink: Sink::Unusable(cause.into()) }
    }

    /// `None` for standard output.
    pub fn path(&self) -> Option<&Path> {
        (!matches!(self.sink, Sink::Standard)).then_some(&self.path)
    }

    /// The file that is replaced. A stream has none, since it is only added to.
    pub fn file(&self) -> Option<&Path> {
        match &self.sink {
            Sink::File(file) => Some(file),
            _ => None,
        }
    }

    pub fn error(&self, cause: io::Error) -> FileError {
        let path = self.path().unwrap_or(Path::new("<stdout>")).into();
        FileError::Unwritable { path, cause }
    }

    /// Fails if what is there may not be written. Root too heeds a file that is marked read-only.
    pub fn check(&self) -> Result<(), FileError> {
        let (Sink::File(path) | Sink::Stream(path)) = &self.sink else {
            let Sink::Unusable(cause) = &self.sink else { return Ok(()) };
            return Err(self.error(io::Error::new(cause.kind(), Arc::clone(cause))));
        };
        match fs::symlink_metadata(path).ok().filter(|found| !found.is_symlink()) {
            Some(found) if found.permissions().readonly() => {
                Err(io::Error::other("it is read-only"))
            }
            Some(_) => access(path, Access::WRITE_OK).map_err(io::Error::from),
            None => Ok(()),
        }
        .map_err(|cause| self.error(cause))
    }

    /// A file without a name, on the disk where the output will be.
    pub fn scratch(&self) -> Result<File, FileError> {
        match self.file() {
            Some(file) => existing_folder(file).and_then(|found| tempfile::tempfile_in(found.0)),
            None => tempfile::tempfile(),
        }
        .map_err(|cause| self.error(cause))
    }

    pub fn write(&self, bytes: impl AsRef<[u8]>) -> Result<(), FileError> {
        self.fill(|sink| sink.write_all(bytes.as_ref()))
    }

    /// A file appears whole or not at all.
    pub fn fill(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), FileError> {
        let Some(file) = self.file() else { return self.outcome(fill(&mut self.append()?)) };
        self.check()?;
        self.outcome(atomic::replace(file, fill))
    }

    /// Opens it to be added to.
    pub fn append(&self) -> Result<File, FileError> {
        use std::os::fd::AsFd;
        self.check()?;
        match &self.sink {
            Sink::File(path) => fs::create_dir_all(atomic::folder_of(path))
                .and_then(|()| File::options().read(true).append(true).create(true).open(path)),
            Sink::Stream(path) => File::options().append(true).open(path),
            Sink::Descriptor(file) => file.try_clone(),
            Sink::Standard | Sink::Unusable(_) => {
                io::stdout().as_fd().try_clone_to_owned().map(File::from)
            }
        }
        .map_err(|cause| self.error(cause))
    }

    /// What a write has come to. A reader such as `head` may stop when it has all that it wants.
    pub fn outcome(&self, result: io::Result<()>) -> Result<(), FileError> {
        match result {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(self.error(cause)),
            _ => Ok(()),
        }
    }

    /// Removes what a process that was killed while it wrote here has left behind.
    pub fn sweep(&self) {
        self.file().inspect(|file| atomic::sweep(file));
    }
}
