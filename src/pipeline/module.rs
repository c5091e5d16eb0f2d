//! Reads a module, optimizes its functions in parallel, and writes it.

use rayon::prelude::*;

use super::function::{self, Settings};
use super::measured::Measurer;
use super::source::Source;
use super::{FunctionReport, Options, Restructure, gpu, verify};
use crate::cost::{CostError, Model};
use crate::egraph::RuleIndex;
use crate::ir::Function;
use crate::llvm::{Format, Llvm, LoadError, Module, ReadError};
use crate::measure::{BackEnd, BackEndError};
use crate::prove::{SolverError, Validator};
use crate::rules::{RuleError, RuleSet};

/// Why an optimizer cannot be made, or a module cannot be optimized. The message says where and why.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error(transparent)]
    BackEnd(#[from] BackEndError),
    #[error(transparent)]
    Llvm(#[from] LoadError),
    #[error(transparent)]
    Rules(#[from] RuleError),
    #[error(transparent)]
    Costs(#[from] CostError),
    #[error(transparent)]
    Solver(#[from] SolverError),
    #[error(transparent)]
    Input(#[from] ReadError),
    #[error("the pattern for functions is no regular expression: {0}")]
    Pattern(#[from] regex_lite::Error),
    #[error("{file}: error: eggopt made invalid IR, which is a bug in it or in a rule, {fault}")]
    Invalid { file: String, fault: String },
}

fn failed(cause: impl Into<Cause>) -> Error {
    Error(cause.into())
}

/// An optimized module.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Optimized {
    /// The module, in the format that was asked for.
    pub bytes: Vec<u8>,
    /// The name of the cost model that was used.
    pub costs: String,
    /// One for each function with a body, in the module's order.
    pub functions: Vec<FunctionReport>,
}

/// Holds the rules and costs, and can optimize any number of modules, from any number of threads.
pub struct Optimizer {
    llvm: &'static Llvm,
    rules: RuleIndex,
    model: Option<Model>,
    validator: Option<Validator>,
    wanted: Option<regex_lite::Regex>,
    options: Options,
}

impl Optimizer {
    /// Loads libLLVM, the rules and the costs.
    pub fn new(options: Options) -> Result<Self, Error> {
        // On a small file these two are most of the time, and neither needs the other.
        let (llvm, rules) = rayon::join(
            || Llvm::load(options.llvm.as_deref()),
            || {
                let rules =
                    RuleSet::configured(&options.rules, &options.disable).map(RuleIndex::new);
                // The first rebuild of any e-graph spends milliseconds on calibrating a clock.
                egg::EGraph::<egg::SymbolLang, ()>::default().rebuild();
                rules
            },
        );
        let rules = rules.map_err(failed)?;
        let model = options.costs.as_deref().map(Model::load).transpose().map_err(failed)?;
        let llvm = llvm.map_err(failed)?;
        let validator = options.verify.as_ref().map(|verify| verify.start(options.strict_undef));
        let validator = validator.transpose().map_err(failed)?;
        let wanted = options.function.as_deref().map(str::parse).transpose();
        let wanted = wanted.map_err(|error| failed(Cause::Pattern(error)))?;
        Ok(Self { llvm, rules, model, validator, wanted, options })
    }

    /// Stands for all that decides an output, other than its input.
    pub(crate) fn fingerprint(&self) -> String {
        super::fingerprint::of(&self.options, self.rules(), self.model.as_ref(), self.llvm)
    }

    fn wants(&self, function: &str) -> bool {
        self.wanted.as_ref().is_none_or(|pattern| pattern.is_match(function))
    }

    pub(crate) fn rules(&self) -> &RuleSet {
        &self.rules.set
    }

    /// The text of a module's definitions, as LLVM prints it.
    pub(crate) fn bodies(&self, name: &str, input: &[u8]) -> Result<String, Error> {
        let text = Module::read(self.llvm, name, input, None).map_err(failed)?.write(Format::Text);
        let mut inside = false;
        let is_body = |line: &&str| {
            let kept = inside || line.starts_with("define ");
            inside = kept && *line != "}\n";
            kept
        };
        Ok(String::from_utf8_lossy(&text).split_inclusive('\n').filter(is_body).collect())
    }

    /// Optimizes a module given as text or bitcode. `name` stands for it in messages.
    /// Functions are shared out on the current rayon pool; the result does not depend on its size.
    pub fn optimize(&self, name: &str, input: &[u8], format: Format) -> Result<Optimized, Error> {
        let source =
            Source { llvm: self.llvm, name, bytes: input, triple: self.options.triple.as_deref() };
        let module = source.read().map_err(failed)?;
        let (triple, cpu) = (module.triple(), self.options.cpu.as_deref());
        let model = &Model::for_module(self.model.as_ref(), &triple, cpu).map_err(failed)?;
        let settings = Settings::new(&self.options, &self.rules, model, &triple);
        let (mut functions, bindings): (Vec<Function>, Vec<_>) = module.lift().into_iter().unzip();
        for function in &mut functions {
            function.traits.untouchable |= !self.wants(&function.name);
        }
        let mut candidates: Vec<_> = functions
            .par_iter()
            .with_max_len(1)
            .map(|input| function::optimize(input, settings))
            .collect();
        let back_end = self.options.measure.clone().map(|program| {
            let Options { triple, cpu, .. } = self.options.clone();
            BackEnd { program, llvm: self.llvm.path().into(), triple, cpu }
        });
        let inputs = &functions;
        let measurer = back_end.as_ref().map(|back_end| Measurer {
            back_end,
            source,
            format,
            inputs,
            settings,
        });
        if let Some(measurer) = &measurer {
            candidates = measurer.choose(candidates).map_err(failed)?;
        }
        let (bodies, mut reports): (Vec<_>, Vec<_>) = candidates.into_iter().unzip();
        for ((binding, before), after) in bindings.into_iter().zip(&functions).zip(&bodies) {
            if let Some(after) = after {
                binding.write_back(before, after);
            }
        }
        let invalid = |fault| failed(Cause::Invalid { file: name.into(), fault });
        if bodies.iter().any(Option::is_some) {
            module.verify().map_err(invalid)?;
        }
        let write =
            |module: Module, reports: &mut [_], is_wanted: &dyn Fn(&FunctionReport) -> bool| {
                if self.options.restructure == Restructure::Always {
                    gpu::structurize(&module, settings, reports, is_wanted).map_err(invalid)?;
                }
                Ok(module.write(format))
            };
        let mut bytes = write(module, &mut reports, &|report| self.wants(&report.name))?;
        let mut is_as_measured = self.options.restructure != Restructure::Always;
        if let Some(validator) = &self.validator
            && !verify::proves_all(validator, source, &bytes, &mut reports).map_err(failed)?
        {
            let pairs = bodies.iter().zip(&reports);
            let proved: Vec<_> =
                pairs.map(|(body, it)| body.as_ref().filter(|_| it.changed)).collect();
            let module = source.rewritten(&proved).map_err(failed)?;
            bytes = write(module, &mut reports, &|report| report.changed)?;
            is_as_measured = false;
        }
        if let Some(measurer) = measurer.filter(|_| !is_as_measured) {
            measurer.recount(&bytes, &mut reports).map_err(failed)?;
        }
        Ok(Optimized { bytes, costs: model.name.clone(), functions: reports })
    }
}
