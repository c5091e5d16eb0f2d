//! Reads cost files, each laid over the model that it extends.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::Value as Json;

use super::{Model, Objective};
use crate::text;

const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// How many files may extend each other in a row.
const MAX_ANCESTORS: usize = 64;
/// The model that a file extends by default, and that serves the targets without one.
const BASE: &str = "generic";
/// The model that gives its defaults to the `gpu` section of any other.
pub(super) const GPU_BASE: &str = "amdgpu";

/// The name and text of each file in `costs/`.
const EMBEDDED: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/costs.rs"));

/// A cost file or a setting cannot be used. The message names the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CostError(pub String);

fn shipped_names() -> impl Iterator<Item = &'static str> {
    EMBEDDED.iter().map(|entry| entry.0.trim_end_matches(".json"))
}

impl Model {
    /// Each is read when it is first asked for, since a small job needs one.
    pub fn shipped(name: &str) -> Option<&'static Self> {
        static READ: [OnceLock<Model>; EMBEDDED.len()] = [const { OnceLock::new() }; _];
        let index = shipped_names().position(|known| known == name)?;
        Some(READ[index].get_or_init(|| {
            let (file, text) = EMBEDDED[index];
            let source = Source { path: file.into(), text: text.into(), shipped: Some(name) };
            source.model(&[]).unwrap_or_else(|error| panic!("{error}"))
        }))
    }

    pub fn for_triple(triple: &str) -> &'static Self {
        let quoted = format!("\"{}\"", triple.split('-').next().unwrap_or_default());
        let named = shipped_names().zip(EMBEDDED).filter(|(_, file)| file.1.contains(&quoted));
        let own = named.filter_map(|(name, _)| Self::shipped(name)).find(|it| it.serves(triple));
        own.or_else(|| Self::shipped(BASE)).expect("the base model is embedded")
    }

    /// A shipped model by its name, or a cost file by its path.
    pub fn load(name_or_path: &Path) -> Result<Self, CostError> {
        let shown = name_or_path.to_string_lossy();
        match Self::shipped(&shown) {
            Some(model) => Ok(model.clone()),
            None => Source::read(name_or_path)
                .map_err(|cause| CostError(format!("{shown}: error: {cause}")))?
                .model(&[]),
        }
    }

    /// The text of a cost file, which `name` stands for in messages.
    pub fn parse(name: &str, text: &str) -> Result<Self, CostError> {
        Source { path: name.into(), text: text::decode(text.as_bytes()), shipped: None }.model(&[])
    }

    /// The files that [`Self::load`] reads, as far as they can be read.
    pub fn files(name_or_path: &Path) -> Vec<PathBuf> {
        let is_file = |name: &str| shipped_names().all(|known| known != name);
        let parent = |path: &PathBuf| {
            let own = Source::read(path).ok()?.object().ok()?;
            Some(beside(path, own.get("extends")?.as_str().filter(|name| is_file(name))?))
        };
        let first = is_file(&name_or_path.to_string_lossy()).then(|| name_or_path.into());
        // A pipe can be read only once.
        std::iter::successors(first, |path: &PathBuf| path.is_file().then(|| parent(path))?)
            .take(MAX_ANCESTORS + 1)
            .collect()
    }

    /// A cost file that holds all of the model.
    pub fn to_text(&self) -> String {
        serde_json::to_string_pretty(self).expect("a model is plain data") + "\n"
    }

    pub(super) fn to_json(&self) -> Json {
        // By way of text, so that a weight of 0.3 stays 0.3.
        serde_json::from_str(&self.to_text()).expect("it was written as JSON")
    }

    /// Changes that define `size`, and name no objective, ask for it. On a GPU it is the default.
    pub(super) fn infer_objective(&mut self, changes: &Json) {
        if defines_size(changes) && self.objective == Objective::AUTO && self.gpu.is_none() {
            self.objective = Objective::SIZE;
        }
    }

    /// Fails with the key at fault, and a message that names it.
    pub(super) fn from_json(mut json: Json) -> Result<Self, (String, String)> {
        make_whole(&mut json);
        let model = serde_path_to_error::deserialize(json).map_err(|error| {
            (error.path().to_string(), with_suggestion(&error.inner().to_string()))
        });
        let checked = model.and_then(|model: Self| model.fault().map_or(Ok(model), Err));
        checked.map_err(|(key, cause)| (key.clone(), format!("{key}: {cause}")))
    }
}

fn defines_size(changes: &Json) -> bool {
    let sets = |key: &str| changes.pointer(key).is_some();
    !sets("/objective")
        && ["/machine/rank", "/frequency/size", "/frequency/speed"].into_iter().any(sets)
}

/// Scripts write 32 as 32.0.
fn make_whole(json: &mut Json) {
    match json {
        Json::Object(section) => section.values_mut().for_each(make_whole),
        Json::Array(items) => items.iter_mut().for_each(make_whole),
        _ => {
            if let Some(whole) = json.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 1e15) {
                *json = (whole as i64).into();
            }
        }
    }
}

/// A path counts from the folder of the file that gives it.
fn beside(file: &Path, path: &str) -> PathBuf {
    file.with_file_name("").join(path)
}

/// serde lists the expected names after the unknown one, all in backquotes.
fn with_suggestion(cause: &str) -> String {
    let mut names = cause.split('`').skip(1).step_by(2);
    match names
        .next()
        .filter(|_| cause.starts_with("unknown"))
        .map(|word| (word, text::suggestion(word, names)))
    {
        Some((word, hint)) if !hint.is_empty() => format!("`{word}` is unknown{hint}"),
        _ => cause
            .replace("expected u32", "expected a whole number from 0")
            .replace("expected f64", "expected a number"),
    }
}

struct Source<'a> {
    path: PathBuf,
    text: String,
    /// Its name, if it is built in.
    shipped: Option<&'a str>,
}

impl Source<'_> {
    fn read(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|error| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let mut hint = text::suggestion(&name, shipped_names());
            if hint.is_empty() {
                let names = shipped_names().collect::<Vec<_>>().join(", ");
                hint = format!("; the built-in models are {names}");
            }
            format!("cannot read the costs: {error}{hint}")
        })?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(format!("a cost file may have at most {} MiB", MAX_FILE_BYTES >> 20));
        }
        Ok(Self { path: path.into(), text: text::decode(&bytes), shipped: None })
    }

    /// `heirs` are the files that extend this one.
    fn model(&self, heirs: &[PathBuf]) -> Result<Model, CostError> {
        let mut own = self.object()?;
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        own.entry("name").or_insert(stem.into());
        let mut merged = match own.remove("extends") {
            _ if self.shipped == Some(BASE) => Json::Null,
            None => self.parent(BASE, heirs)?.to_json(),
            Some(Json::String(parent)) => self.parent(&parent, heirs)?.to_json(),
            Some(_) => return Err(self.error_at("extends", "expected a model's name or a path")),
        };
        if own.contains_key("gpu") && merged["gpu"].is_null() && self.shipped != Some(GPU_BASE) {
            merged["gpu"] = self.parent(GPU_BASE, heirs)?.to_json()["gpu"].take();
        }
        let own = Json::from(own);
        overlay(&mut merged, own.clone());
        let mut model =
            Model::from_json(merged).map_err(|(key, cause)| self.error_at(&key, &cause))?;
        model.infer_objective(&own);
        Ok(model)
    }

    fn object(&self) -> Result<serde_json::Map<String, Json>, CostError> {
        let parsed = super::unique::parse(&self.text).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.split(" at line ").next().unwrap_or_default();
            let kind = if error.is_data() { "" } else { "invalid JSON: " };
            self.error(error.line(), error.column().max(1), &format!("{kind}{cause}"))
        })?;
        let Json::Object(own) = parsed else {
            return Err(self.error_at("", "expected a JSON object"));
        };
        if own.get("version").and_then(Json::as_f64) != Some(FORMAT_VERSION.into()) {
            let cause = format!("this eggopt reads cost files with \"version\": {FORMAT_VERSION}");
            return Err(self.error_at("version", &cause));
        }
        Ok(own)
    }

    fn parent(&self, name: &str, heirs: &[PathBuf]) -> Result<Model, CostError> {
        if let Some(model) = Model::shipped(name) {
            return Ok(model.clone());
        }
        let refuse = |cause: &str| self.error_at("extends", &format!("{name}: {cause}"));
        let real = |path: &Path| path.canonicalize().unwrap_or(path.into());
        let heirs = [heirs, &[real(&self.path)]].concat();
        let path = beside(&self.path, name);
        if heirs.contains(&real(&path)) {
            return Err(refuse("the files extend each other in a circle"));
        }
        if heirs.len() > MAX_ANCESTORS {
            return Err(refuse(&format!("more than {MAX_ANCESTORS} files extend each other")));
        }
        Source::read(&path).map_err(|cause| refuse(&cause))?.model(&heirs)
    }

    /// Points at the key with this dotted path, or as near to it as the file goes.
    fn error_at(&self, path: &str, cause: &str) -> CostError {
        let find = |from: usize, key: &str| {
            self.text[from..].find(&format!("\"{key}\"")).map_or(from, |found| from + found)
        };
        let before = &self.text[..path.split('.').fold(0, find)];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        self.error(before.matches('\n').count() + 1, column, cause)
    }

    fn error(&self, line: usize, column: usize, cause: &str) -> CostError {
        CostError(text::diagnostic(&self.path.to_string_lossy(), &self.text, line, column, cause))
    }
}

pub(super) fn overlay(base: &mut Json, changes: Json) {
    match (base, changes) {
        (Json::Object(base), Json::Object(changes)) => {
            changes
                .into_iter()
                .for_each(|(key, change)| overlay(base.entry(key).or_insert(Json::Null), change));
        }
        (base, change) => *base = change,
    }
}
