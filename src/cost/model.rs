//! Cost files.

use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

use super::{Price, Pricer};
use crate::text;

const FORMAT_VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_WEIGHT: f64 = 1e6;
/// The model that every other extends, and that serves the targets without one.
const BASE: &str = "generic";

/// The name and text of each file in `costs/`.
const EMBEDDED: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/costs.rs"));

/// A cost file cannot be used. The message names the file, the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CostError(String);

/// Declares a section of weights, each a number from zero to `MAX_WEIGHT`.
macro_rules! weights {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_doc])* #[serde(deserialize_with = "crate::cost::model::weight")] pub $field: f32,)*
        }
    };
}

pub(super) use weights;

weights!(
    /// Machine instructions for an op on values that fit a register.
    Ops {
        arithmetic,
        logic,
        shift,
        multiply,
        divide,
        /// As a multiplication by the reciprocal.
        divide_by_constant,
        compare,
        extend,
        count_bits,
        population_count,
        float,
        float_divide,
        convert,
        /// Moving one lane into or out of a vector.
        lane,
        shuffle,
        memory,
        call,
    }
);

weights!(
    /// Conditional code, and the moves that phis and calls need.
    Control {
        select,
        branch,
        jump,
        /// One instruction that puts a constant in a register.
        constant,
        /// A phi's operand that has other uses, and so may need a register of its own.
        phi_copy,
        /// A constant that a phi has on an earlier edge too, so that the moves may be merged.
        repeated_constant,
        /// Any other operand of a phi.
        phi_operand,
        /// A value that is live across a call.
        across_call,
        /// A value that is used outside its block.
        across_blocks,
    }
);

weights!(
    /// A block's weight is `size + speed * frequency`.
    Frequency {
        size,
        speed,
        /// How much more often a loop's body runs than what is around it.
        loop_trips,
    }
);

weights!(
    /// What it takes for a change to be kept.
    Thresholds {
        /// The least saving of one rewrite, unless it only removes instructions.
        rewrite,
        /// Up to this many instructions, fewer of them in the IR is reason enough for a rewrite.
        small_function,
        /// The least saving of a function, as a share of its cost.
        function,
    }
);

impl Thresholds {
    pub fn is_small(&self, ir_instructions: u32) -> bool {
        ir_instructions as f32 <= self.small_function
    }

    /// What a rewrite must save. One that only tidies the IR need save nothing.
    pub fn least_saving(&self, is_tidying: bool) -> Price {
        if is_tidying { 0 } else { Pricer::once(self.rewrite) }
    }
}

/// What the instruction selector merges into one instruction.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Folds {
    pub shifted_operand: bool,
    pub extended_operand: bool,
    pub inverted_operand: bool,
    pub multiply_add: bool,
    pub bit_field: bool,
    pub select_step: bool,
    pub compare_chain: bool,
    pub flags_from_arithmetic: bool,
    pub test_and_branch: bool,
    pub indexed_address: bool,
    pub free_zero_extension: bool,
}

/// Which constants fit in an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Immediates {
    Aarch64,
    Signed12,
    Signed32,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    version: f64,
    pub name: String,
    /// The first parts of the triples that it serves by default.
    architectures: Vec<String>,
    pub immediates: Immediates,
    pub ops: Ops,
    pub control: Control,
    pub folds: Folds,
    pub frequency: Frequency,
    pub thresholds: Thresholds,
    pub machine: super::Machine,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<super::gpu::Gpu>,
    /// Each op costs its own weight, whatever is around it. The exact extractor needs that.
    #[serde(skip)]
    pub is_additive: bool,
}

pub(super) fn weight<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f32, D::Error> {
    match f64::deserialize(deserializer)? {
        weight if (0.0..=MAX_WEIGHT).contains(&weight) => Ok(weight as f32),
        weight => {
            Err(serde::de::Error::custom(format!("{weight} is not between 0 and {MAX_WEIGHT}")))
        }
    }
}

static SHIPPED: LazyLock<Vec<Model>> = LazyLock::new(|| {
    let parse = |(file, source): &(&str, &str)| {
        Model::parse(file, source.as_bytes()).unwrap_or_else(|error| panic!("{error}"))
    };
    EMBEDDED.iter().map(parse).collect()
});

impl Model {
    pub fn shipped(name: &str) -> Option<&'static Self> {
        SHIPPED.iter().find(|model| model.name == name)
    }

    pub fn for_triple(triple: &str) -> &'static Self {
        let own = SHIPPED.iter().find(|model| model.serves(triple));
        own.or(Self::shipped(BASE)).expect("the base model is embedded")
    }

    /// The `chosen` model or else the triple's own, set up for a module and for `--mcpu`.
    pub fn for_module(
        chosen: Option<&Self>,
        triple: &str,
        cpu: Option<&str>,
    ) -> Result<Self, CostError> {
        let mut model = chosen.unwrap_or_else(|| Self::for_triple(triple)).clone();
        let foreign = !model.serves(triple);
        if let Some(gpu) = &mut model.gpu {
            if let Some(fault) = cpu.filter(|_| !foreign).and_then(|cpu| gpu.unknown_cpu(cpu)) {
                return Err(CostError(format!("--mcpu: the {} costs have {fault}", model.name)));
            }
            (gpu.foreign, gpu.chosen_cpu) = (foreign, cpu.map(String::from));
        }
        Ok(model)
    }

    /// Whether the model describes this triple's machine, rather than being tried on it.
    pub fn serves(&self, triple: &str) -> bool {
        self.architectures.iter().any(|name| Some(name.as_str()) == triple.split('-').next())
    }

    /// A shipped model by its name, or a cost file by its path.
    pub fn load(name_or_path: &Path) -> Result<Self, CostError> {
        let shown = name_or_path.to_string_lossy();
        if let Some(model) = Self::shipped(&shown) {
            return Ok(model.clone());
        }
        let mut bytes = Vec::new();
        let read = std::fs::File::open(name_or_path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|error| {
            let names = shipped_names().collect::<Vec<_>>().join(", ");
            CostError(format!(
                "{shown}: error: cannot read the costs: {error}; the built-in models are {names}"
            ))
        })?;
        Self::parse(&shown, &bytes)
    }

    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, CostError> {
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(CostError(format!(
                "{file}: error: a cost file may have at most {} MiB",
                MAX_FILE_BYTES >> 20
            )));
        }
        let source = Source { file, text: text::decode(bytes) };
        let model: Self = serde_path_to_error::deserialize(source.resolve()?).map_err(|error| {
            let (path, cause) = (error.path().to_string(), error.inner().to_string());
            source.error_at(&path, &format!("{path}: {}", with_suggestion(&cause)))
        })?;
        match model.gpu.as_ref().and_then(super::gpu::Gpu::fault) {
            Some(fault) => Err(source.error_at("gpu.default_cpu", &fault)),
            None => Ok(model),
        }
    }
}

fn shipped_names() -> impl Iterator<Item = &'static str> {
    EMBEDDED.iter().map(|entry| entry.0.trim_end_matches(".json"))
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
        _ => cause.into(),
    }
}

struct Source<'a> {
    file: &'a str,
    text: String,
}

impl Source<'_> {
    /// The file's settings, laid over those of the model that it extends.
    fn resolve(&self) -> Result<Json, CostError> {
        let parsed: Json = serde_json::from_str(&self.text).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.split(" at line ").next().unwrap_or_default();
            CostError(text::diagnostic(
                self.file,
                &self.text,
                error.line(),
                error.column().max(1),
                &format!("invalid JSON: {cause}"),
            ))
        })?;
        let Json::Object(mut own) = parsed else {
            return Err(self.error_at("", "expected a JSON object"));
        };
        if own.get("version").and_then(Json::as_f64) != Some(FORMAT_VERSION.into()) {
            return Err(self.error_at(
                "version",
                &format!("this eggopt reads cost files with \"version\": {FORMAT_VERSION}"),
            ));
        }
        let stem = Path::new(self.file).file_stem().unwrap_or_default().to_string_lossy();
        own.entry("name").or_insert(stem.into());
        let parent = own.remove("extends").unwrap_or(BASE.into());
        let wanted = parent.as_str().unwrap_or_default();
        let Some(&(file, text)) =
            shipped_names().position(|name| name == wanted).map(|index| &EMBEDDED[index])
        else {
            let hint = text::suggestion(wanted, shipped_names());
            return Err(self.error_at("extends", &format!("{parent} is no built-in model{hint}")));
        };
        if text == self.text {
            return Ok(own.into());
        }
        let mut merged = Source { file, text: text.into() }.resolve()?;
        overlay(&mut merged, own.into());
        Ok(merged)
    }

    /// Points at the key with this dotted path, or as near to it as the file goes.
    fn error_at(&self, path: &str, cause: &str) -> CostError {
        let find = |from: usize, key: &str| {
            self.text[from..].find(&format!("\"{key}\"")).map_or(from, |found| from + found)
        };
        let before = &self.text[..path.split('.').fold(0, find)];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        CostError(text::diagnostic(
            self.file,
            &self.text,
            before.matches('\n').count() + 1,
            column,
            cause,
        ))
    }
}

fn overlay(base: &mut Json, changes: Json) {
    match (base, changes) {
        (Json::Object(base), Json::Object(changes)) => {
            changes
                .into_iter()
                .for_each(|(key, change)| overlay(base.entry(key).or_insert(Json::Null), change));
        }
        (base, change) => *base = change,
    }
}
