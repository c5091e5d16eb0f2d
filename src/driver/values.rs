//! Rules and cost models that a program holds in memory.

use std::sync::Arc;

use super::Error;
use super::error::failed;
use crate::cost::{CostError, Model, parse_value};
use crate::rules::{RuleError, RuleSet};

/// Rules in the language of rule files, for [`Options::rule_sets`](crate::Options::rule_sets).
///
/// ```
/// use eggopt::{Format, Optimizer, Options, Rules};
///
/// let text = "(rule wraps (ult (and (add ?x #c) #m) ?x) => (ugt ?x #m) (if (eq #m (not #c))))";
/// let mut options = Options::default();
/// options.rule_sets.push(Rules::parse("mine.rules", text)?);
///
/// let input = "
///     define i1 @wraps(i32 %size) {
///       %more = add i32 %size, 15
///       %rounded = and i32 %more, -16
///       %wrapped = icmp ult i32 %rounded, %size
///       ret i1 %wrapped
///     }";
/// let optimized = Optimizer::new(options)?.optimize("in.ll", input.as_bytes(), Format::Text)?;
/// assert!(optimized.functions[0].rules.contains_key("wraps"));
/// # Ok::<(), eggopt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Rules {
    name: String,
    text: String,
}

impl Rules {
    /// Checks their syntax and types; they are proved when an optimizer is made. `name` stands for
    /// the text in messages, and its stem is the rules' family.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let rules = Self { name: name.into(), text: text.into() };
        rules.add_to(&mut RuleSet::default()).map_err(failed)?;
        Ok(rules)
    }

    pub(super) fn add_to(&self, set: &mut RuleSet) -> Result<(), RuleError> {
        set.add_source(&self.name, self.text.as_bytes())
    }
}

/// A cost model, for [`Options::cost_model`](crate::Options::cost_model).
///
/// ```
/// use eggopt::{CostModel, Optimizer, Options};
///
/// let model = CostModel::parse("mine.json", r#"{"version": 1, "extends": "aarch64"}"#)?;
/// let model = model.with("ops.multiply", "10")?;
/// assert!(model.to_json().contains(r#""multiply": 10.0"#));
///
/// let mut options = Options::default();
/// options.cost_model = Some(model);
/// let input = b"define i32 @f(i32 %x, i32 %y) { %r = mul i32 %x, %y  ret i32 %r }";
/// assert!(Optimizer::new(options)?.cost("in.ll", input)?[0].1.instructions > 10.0);
/// # Ok::<(), eggopt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CostModel(pub(super) Arc<Model>);

impl CostModel {
    /// One of the built-in models.
    ///
    /// ```
    /// assert!(eggopt::CostModel::built_in("amdgpu").is_some());
    /// assert!(eggopt::CostModel::built_in("abacus").is_none());
    /// ```
    pub fn built_in(name: &str) -> Option<Self> {
        Some(Self(Model::shipped(name)?.clone().into()))
    }

    /// The text of a cost file, as if it lay at the path `name`.
    pub fn parse(name: &str, json: &str) -> Result<Self, Error> {
        Ok(Self(Model::parse(name, json).map_err(failed)?.into()))
    }

    /// The model with one value changed, as by `--set KEY=VALUE`.
    pub fn with(&self, key: &str, value: &str) -> Result<Self, Error> {
        let model = self.0.with(&[(key.into(), parse_value(value))]);
        Ok(Self(model.map_err(|why| failed(CostError(why)))?.into()))
    }

    /// A cost file that holds all of it.
    pub fn to_json(&self) -> String {
        self.0.to_text()
    }
}
