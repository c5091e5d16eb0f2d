//! Finds an installed LLVM that a plugin can be built against.

use std::path::{Path, PathBuf};

use super::HostError;
use super::tools::{ask_once, major_after, stamp};
use crate::llvm::{DEFAULT_VERSION, VERSIONS};

pub struct Installation {
    pub major: u32,
    pub(super) programs: PathBuf,
    pub(super) headers: PathBuf,
    libraries: PathBuf,
    /// Those of LLVM's own compiler flags that decide how its headers are read.
    pub(super) flags: Vec<String>,
    /// Tells installations apart, and each from itself before an upgrade.
    pub(super) identity: String,
}

impl Installation {
    /// The one of `llvm_config` if that is given, and else the first of version `major`, or of any
    /// supported version, in the folder `near` or on the path.
    pub fn find(
        llvm_config: Option<&Path>,
        major: Option<u32>,
        near: Option<&Path>,
    ) -> Result<Self, HostError> {
        let mut majors = major.map_or(VERSIONS.to_vec(), |major| vec![major]);
        if let Some(program) = llvm_config {
            let found = Self::of(&which::which(program).unwrap_or(program.into()))?;
            if !majors.contains(&found.major) {
                let wanted = itertools::join(&majors, " or ");
                let (program, found) = (program.into(), found.major.to_string());
                return Err(HostError::OtherVersion { program, found, wanted });
            }
            let missing = HostError::NoHeaders(found.major);
            return Some(found).filter(Self::has_headers).ok_or(missing);
        }
        majors.sort_by_key(|&major| (major != DEFAULT_VERSION, std::cmp::Reverse(major)));
        let numbered = majors.iter().map(|major| PathBuf::from(format!("llvm-config-{major}")));
        let names = near.map(|near| near.join("llvm-config")).into_iter();
        let programs =
            names.chain(["llvm-config".into()]).chain(numbered).flat_map(which::which_all);
        let mut all = programs.flatten().filter_map(|program| Self::of(&program).ok());
        all.find(|found| majors.contains(&found.major) && found.has_headers())
            .ok_or(HostError::NoHeaders(majors[0]))
    }

    fn of(llvm_config: &Path) -> Result<Self, HostError> {
        let questions = ["--version", "--bindir", "--includedir", "--libdir", "--cxxflags"];
        let answers = ask_once(llvm_config, &questions)?;
        let lines = Vec::from_iter(answers.lines());
        let (Some(major), &[_, programs, headers, libraries, flags]) =
            (major_after(&answers, ""), &lines[..])
        else {
            let said = "its answer is not that of an llvm-config".into();
            return Err(HostError::Failed { program: llvm_config.into(), said });
        };
        let matters = |flag: &&str| flag.starts_with("-D") || flag.starts_with("-std");
        Ok(Self {
            major,
            programs: programs.into(),
            headers: headers.into(),
            libraries: libraries.into(),
            flags: flags.split(' ').filter(matters).map(String::from).collect(),
            identity: format!("{answers} {}", stamp(&Path::new(programs).join("llvm-config"))),
        })
    }

    /// Debian packages them apart from llvm-config.
    fn has_headers(&self) -> bool {
        self.headers.join("llvm/Passes/PassBuilder.h").exists()
    }

    /// A build of LLVM may have only static libraries.
    pub fn library(&self) -> Option<PathBuf> {
        let names = [&format!("libLLVM.so.{}.1", self.major), "libLLVM.so", "libLLVM.dylib"];
        names.map(|name| self.libraries.join(name)).into_iter().find(|path| path.exists())
    }
}
