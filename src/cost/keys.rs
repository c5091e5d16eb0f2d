//! A model's values by their dotted keys, as `--set` and tuning name them.

use serde_json::{Value as Json, json};

use super::file::{GPU_BASE, overlay};
use super::{CostError, Model, Objective};
use crate::text::suggestion;

/// No key has more parts.
const MAX_PARTS: usize = 4;

/// One key, and its new value.
pub type Setting = (String, Json);

/// A value as it is typed: JSON, or else a word.
pub fn parse_value(text: &str) -> Json {
    let text = text.trim();
    super::unique::parse(text).unwrap_or_else(|_| {
        text.parse::<f64>().ok().filter(|it| it.is_finite()).map_or(json!(text), Json::from)
    })
}

impl Model {
    /// Each value that is no section, in the order of the keys.
    pub fn settings(&self) -> Vec<Setting> {
        let mut json = self.to_json();
        json.sort_all_objects();
        let (mut leaves, mut open) = (Vec::new(), vec![(String::new(), json)]);
        while let Some((key, value)) = open.pop() {
            match value {
                Json::Object(section) => open.extend(
                    section.into_iter().rev().map(|(name, value)| (format!("{key}.{name}"), value)),
                ),
                value => leaves.push((key[1..].into(), value)),
            }
        }
        leaves
    }

    /// The message of a failure starts with the key.
    pub fn with(&self, settings: &[Setting]) -> Result<Self, String> {
        let (mut json, mut changes) = (self.to_json(), Json::Null);
        for (key, value) in settings {
            if key == "version" {
                return Err("version: this is the file's format, and cannot be set".into());
            }
            if key.split('.').count() > MAX_PARTS || !is_known(&json, key) {
                return Err(self.unknown(key));
            }
            let nested = key.rsplit('.').fold(value.clone(), |inner, name| json!({ name: inner }));
            overlay(&mut changes, nested.clone());
            overlay(&mut json, nested);
        }
        let mut model = Self::from_json(json).map_err(|fault| fault.1)?;
        model.infer_objective(&changes);
        if let Some((new, old)) = model.gpu.as_mut().zip(self.gpu.as_ref()) {
            (new.foreign, new.chosen_cpu) = (old.foreign, old.chosen_cpu.clone());
        }
        Ok(model)
    }

    /// Says that there is no such key, and which may be meant.
    pub fn unknown(&self, key: &str) -> String {
        if self.gpu.is_none() && key.starts_with("gpu.") {
            return format!("{key}: the {} costs have no `gpu` section", self.name);
        }
        let settings = self.settings();
        let keys = || settings.iter().map(|setting| setting.0.as_str());
        let last = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
        let hint = match keys().filter(|known| last(known) == last(key)).min_by_key(|it| it.len()) {
            Some(known) => format!("; did you mean `{known}`?"),
            None => suggestion(key, keys()),
        };
        let hint = if hint.is_empty() { "; `eggopt cost --model` lists the keys" } else { &hint };
        format!("{key}: there is no such key{hint}")
    }
}

fn is_known(json: &Json, key: &str) -> bool {
    key.split('.').try_fold(json, |section, name| section.get(name)).is_some()
}

/// What the options say of the costs, before a module's triple is known.
#[derive(Clone, Debug, Default)]
pub struct Costs {
    chosen: Option<Model>,
    objective: Option<Objective>,
    settings: Vec<Setting>,
}

impl Costs {
    /// `settings` are each `KEY=VALUE`. `objective` has the last word.
    pub fn new(
        chosen: Option<Model>,
        settings: &[String],
        objective: Option<Objective>,
    ) -> Result<Self, CostError> {
        let split = |text: &String| match text.split_once('=') {
            Some((_, value))
                if let Err(twice) = super::unique::parse(value)
                    && twice.is_data() =>
            {
                Err(CostError(format!("--set {text}: {twice}")))
            }
            Some((key, value)) => Ok((key.trim().into(), parse_value(value))),
            None => Err(CostError(format!("--set {text}: expected KEY=VALUE"))),
        };
        let settings: Vec<Setting> = settings.iter().map(split).collect::<Result<_, _>>()?;
        let costs = Self { chosen, objective, settings };
        if !costs.settings.is_empty() {
            costs.check(&costs.settings).map_err(|why| CostError(format!("--set {why}")))?;
        }
        Ok(costs)
    }

    /// Finds a mistake before any module is read. A GPU's model has every key.
    pub fn check(&self, settings: &[Setting]) -> Result<(), String> {
        let model = self.chosen.as_ref().or_else(|| Model::shipped(GPU_BASE));
        model.map_or(Ok(()), |model| model.with(settings).map(drop))
    }

    /// The model that `--costs` names.
    pub fn chosen(&self) -> Option<&Model> {
        self.chosen.as_ref()
    }

    fn applied_to(&self, model: &Model) -> Result<Model, CostError> {
        match self.settings.is_empty() {
            true => Ok(model.clone()),
            false => model.with(&self.settings).map_err(|why| CostError(format!("--set {why}"))),
        }
    }

    /// The chosen model or else the triple's own, set up for a module and for `--mcpu`.
    pub fn for_module(&self, triple: &str, cpu: Option<&str>) -> Result<Model, CostError> {
        let model = self.chosen.as_ref().unwrap_or_else(|| Model::for_triple(triple));
        let mut model = self.applied_to(model)?;
        model.objective = match self.objective.unwrap_or(model.objective) {
            // Registers come first on a GPU, even under a model that knows nothing of them.
            Objective::AUTO if model.gpu.is_none() && Model::for_triple(triple).gpu.is_some() => {
                Objective::SIZE
            }
            objective => objective,
        };
        let foreign = !model.serves(triple);
        if let Some(gpu) = &mut model.gpu {
            if let Some(fault) = cpu.filter(|_| !foreign).and_then(|cpu| gpu.unknown_cpu(cpu)) {
                return Err(CostError(format!("--mcpu: the {} costs have {fault}", model.name)));
            }
            (gpu.foreign, gpu.chosen_cpu) = (foreign, cpu.map(String::from));
        }
        Ok(model)
    }
}
