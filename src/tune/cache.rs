//! Results by a digest of all that they depend on, kept in a file that only grows.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Error;
use crate::files::Output;

const HEADER: &str = "{\"format\":\"eggopt-cache\",\"version\":1}\n";

#[derive(Default)]
pub struct Cache {
    /// Each value as JSON.
    values: Mutex<FxHashMap<String, String>>,
    file: Option<(PathBuf, File)>,
}

fn failure(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Cache { file: path.display().to_string(), cause: cause.to_string() }
}

impl Cache {
    /// With `recalls`, what the file holds is used; without, it is dropped.
    pub fn open(output: &Output, recalls: bool) -> Result<Self, Error> {
        let path = output.path().unwrap_or(Path::new("-"));
        let cannot = |cause| failure(path, format!("cannot keep results in it: {cause}"));
        output.file().ok_or_else(|| failure(path, "a cache must be a regular file"))?;
        let mut file = output.append()?;
        let mut header = Vec::new();
        (&file).take(HEADER.len() as u64).read_to_end(&mut header).map_err(cannot)?;
        if !HEADER.as_bytes().starts_with(&header) {
            let why = "this is no cache of eggopt's in version 1, and would be lost";
            return Err(failure(path, why));
        }
        let mut values = FxHashMap::default();
        if recalls && header == HEADER.as_bytes() {
            for line in BufReader::new(&file).split(b'\n') {
                // A kill may have cut a line short.
                let entry =
                    serde_json::from_slice::<(String, serde_json::Value)>(&line.map_err(cannot)?);
                values.extend(entry.map(|(key, value)| (key, value.to_string())));
            }
            file.write_all(b"\n").map_err(cannot)?;
        } else {
            file.set_len(0).and_then(|()| file.write_all(HEADER.as_bytes())).map_err(cannot)?;
        }
        Ok(Self { values: Mutex::new(values), file: Some((path.into(), file)) })
    }

    pub(super) fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.values.lock().unwrap_or_else(PoisonError::into_inner).get(key)?)
            .ok()
    }

    pub(super) fn get_or_make<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        make: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.get(key)
            .map_or_else(|| make().and_then(|value| self.put(key, &value).map(|()| value)), Ok)
    }

    pub(super) fn put(&self, key: &str, value: &impl Serialize) -> Result<(), Error> {
        let value = serde_json::to_string(value).expect("results are plain data");
        let mut values = self.values.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((path, mut file)) = self.file.as_ref().map(|(path, file)| (path, file)) {
            file.write_all(format!("[\"{key}\",{value}]\n").as_bytes())
                .map_err(|cause| failure(path, format!("cannot write it: {cause}")))?;
        }
        values.insert(key.into(), value);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_was_cut_short_costs_only_itself() {
        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("cache");
        std::fs::write(&path, format!("{HEADER}[\"a\",1]\n[\"b\",")).unwrap();
        let path = Output::private(path);
        Cache::open(&path, true).unwrap().put("c", &3).unwrap();
        let cache = Cache::open(&path, true).unwrap();
        assert_eq!(["a", "b", "c"].map(|key| cache.get::<u32>(key)), [Some(1), None, Some(3)]);
        assert_eq!(Cache::open(&path, false).unwrap().get::<u32>("a"), None);
    }
}
