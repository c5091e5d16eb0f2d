//! Modules as plain data, to be optimized under any rules and compiled any number of times.

use std::path::PathBuf;

use super::measured::{Candidate, Measurer};
use super::prover::CachedSolver;
use super::tally::Tallier;
use super::{CostModel, DriverError, InputModule, Options, names};
use crate::cost::{Costs, Model};
use crate::egraph::RuleIndex;
use crate::ir::Function;
use crate::llvm::{Binding, DEFAULT_VERSION, Format, Llvm, Module};
use crate::measure::{BackEnd, Listing};
use crate::optimize::Settings;
use crate::symbol::{Pattern, both_forms};
use crate::text::suggestion;

pub struct Driver {
    pub llvm: &'static Llvm,
    pub options: Options,
    /// The embedded rules, with those that the options add and without those that they switch off.
    pub rules: RuleIndex,
    /// Lines on the rules that are proved only in part.
    pub warnings: String,
    pub costs: Costs,
    pub back_end: BackEnd,
    /// There is one if the options ask for synthesis.
    pub prover: Option<CachedSolver>,
}

/// One module.
pub struct CompileUnit {
    pub name: String,
    pub bytes: Vec<u8>,
    pub triple: String,
    pub model: Model,
    pub functions: Vec<Function>,
}

/// A unit whose module is still open, so that LLVM can be asked about its functions.
pub struct BoundUnit<'m> {
    pub unit: CompileUnit,
    pub(super) module: &'m Module,
    /// One for each function.
    pub(super) bindings: Vec<Binding<'m>>,
}

impl CompileUnit {
    pub fn unfit(&self, cause: impl Into<String>) -> DriverError {
        DriverError::Unfit { file: self.name.clone(), cause: cause.into() }
    }

    pub fn names(&self) -> Vec<&str> {
        self.functions.iter().map(|function| function.name.as_str()).collect()
    }

    /// The index of the function with exactly this name.
    pub fn find(&self, name: &str) -> Result<usize, DriverError> {
        self.functions.iter().position(|function| function.name == name).ok_or_else(|| {
            self.unfit(format!("it defines no function @{name}{}", suggestion(name, self.names())))
        })
    }

    /// The index of the one function that `--function` means.
    pub fn pick(&self, pattern: &Pattern) -> Result<usize, DriverError> {
        let names = self.names();
        let found = pattern.pick_one(&names, |index| both_forms(names[index]));
        found.map_err(|what| self.unfit(format!("it defines {what}")))
    }

    /// The indices of @src and @tgt.
    pub fn find_pair(&self) -> Result<[usize; 2], DriverError> {
        Ok([self.find("src")?, self.find("tgt")?])
    }

    /// Bodies for [`Driver::compile`] in which one function differs.
    pub fn only<'a>(&self, index: usize, body: Option<&'a Function>) -> Vec<Option<&'a Function>> {
        (0..self.functions.len()).map(|other| body.filter(|_| other == index)).collect()
    }
}

impl Driver {
    /// `program` is the `eggopt` executable, to compile in.
    pub fn new(mut options: Options, program: PathBuf) -> Result<Self, DriverError> {
        let (rules, warnings) = options.prove_rules()?;
        let chosen = match (&options.cost_model, &options.costs) {
            (Some(CostModel(model)), _) => Some(Model::clone(model)),
            (_, path) => path.as_deref().map(Model::load).transpose()?,
        };
        let costs = Costs::new(chosen, &options.set, options.objective)?;
        let version = options.llvm_version.unwrap_or(DEFAULT_VERSION);
        let llvm = Llvm::load_for(options.llvm.as_deref(), version)?;
        names::check_cpu(llvm, options.cpu.as_deref(), None, costs.chosen())?;
        costs.chosen().map(|model| names::check_intrinsics(llvm, model)).transpose()?;
        let (triple, cpu) = (options.triple.clone(), options.cpu.clone());
        let codegen = options.codegen.clone().filter(|_| triple.is_none()).unwrap_or_default();
        let codegen = codegen.overruled(options.codegen_level, options.pic);
        let back_end = BackEnd { program, llvm: llvm.path().into(), triple, cpu, codegen };
        let prover = options.synthesize.then(|| CachedSolver::new(options.solver().as_deref()));
        let (rules, prover) = (RuleIndex::new(rules), prover.transpose()?);
        Ok(Self { llvm, options, rules, warnings, costs, back_end, prover })
    }

    /// Fails if the solver has died while functions were optimized with [`Self::settings`].
    pub fn check_solver(&self) -> Result<(), DriverError> {
        Ok(self.prover.iter().try_for_each(CachedSolver::check)?)
    }

    pub fn source<'a>(&'a self, name: &'a str, bytes: &'a [u8]) -> InputModule<'a> {
        InputModule { llvm: self.llvm, name, bytes, triple: self.options.triple.as_deref() }
    }

    /// The costs for a module with this triple.
    pub fn model(&self, triple: &str) -> Result<Model, DriverError> {
        let cpu = self.options.cpu.as_deref();
        let model = self.costs.for_module(triple, cpu)?;
        names::check_cpu(self.llvm, cpu, Some(triple), Some(&model))?;
        names::check_intrinsics(self.llvm, &model)?;
        Ok(model)
    }

    pub fn load(&self, name: String, bytes: Vec<u8>) -> Result<CompileUnit, DriverError> {
        let module = self.source(&name, &bytes).read()?;
        Ok(self.bind(&module, name, bytes)?.unit)
    }

    /// `module` is what [`Self::source`] has read from these bytes.
    pub fn bind<'m>(
        &self,
        module: &'m Module,
        name: String,
        bytes: Vec<u8>,
    ) -> Result<BoundUnit<'m>, DriverError> {
        let triple = module.triple();
        let model = self.model(&triple)?;
        let (functions, bindings) = module.lift().into_iter().unzip();
        let unit = CompileUnit { name, bytes, triple, model, functions };
        Ok(BoundUnit { unit, module, bindings })
    }

    pub fn settings<'a>(&'a self, unit: &'a CompileUnit, rules: &'a RuleIndex) -> Settings<'a> {
        self.options.settings(rules, &unit.model, &unit.triple, self.prover.as_ref())
    }

    /// What measured mode makes of one function, if it leaves the others alone.
    pub fn measure(&self, unit: &CompileUnit, index: usize) -> Result<Candidate, DriverError> {
        let mut inputs = unit.functions.clone();
        for (other, input) in inputs.iter_mut().enumerate() {
            input.traits.untouchable |= other != index;
        }
        let (settings, source) =
            (self.settings(unit, &self.rules), self.source(&unit.name, &unit.bytes));
        let first = inputs.iter().map(|input| super::optimize(input, settings)).collect();
        let tallier = Tallier::new(&self.back_end, source, &inputs, settings);
        let mut measurer =
            Measurer { tallier, source, format: Format::Bitcode, inputs: &inputs, settings };
        Ok(measurer.choose(first)?.swap_remove(index))
    }

    /// The module as bitcode, with these bodies in place of the first few of its own.
    pub fn write(
        &self,
        unit: &CompileUnit,
        bodies: &[Option<&Function>],
    ) -> Result<Vec<u8>, DriverError> {
        Ok(self.source(&unit.name, &unit.bytes).with_bodies(bodies, Format::Bitcode)?)
    }

    /// Takes time only for the functions that are given a body, and for what counts toward them.
    pub fn compile_some(
        &self,
        unit: &CompileUnit,
        bodies: &[Option<&Function>],
    ) -> Result<Listing, DriverError> {
        let source = self.source(&unit.name, &unit.bytes);
        let compile = |bytes: &[u8]| self.back_end.compile(&unit.name, bytes, &unit.model.machine);
        source.compile_some(bodies, &unit.model, Format::Bitcode, compile)
    }

    pub fn compile(
        &self,
        unit: &CompileUnit,
        bodies: &[Option<&Function>],
    ) -> Result<Listing, DriverError> {
        let bytes = match bodies.iter().all(Option::is_none) {
            true => &unit.bytes,
            false => &self.write(unit, bodies)?,
        };
        Ok(self.back_end.compile(&unit.name, bytes, &unit.model.machine)?)
    }
}
