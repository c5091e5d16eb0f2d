//! Modules as plain data, to be optimized under any rules and compiled any number of times.

use std::path::PathBuf;

use super::prover::CachedSolver;
use super::{ErrorKind, InputModule, Options, names};
use crate::cost::{Costs, Model};
use crate::egraph::RuleIndex;
use crate::ir::Function;
use crate::llvm::{DEFAULT_VERSION, Format, Llvm};
use crate::measure::{BackEnd, Listing};
use crate::optimize::Settings;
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

impl CompileUnit {
    pub fn unfit(&self, cause: impl Into<String>) -> ErrorKind {
        ErrorKind::Unfit { file: self.name.clone(), cause: cause.into() }
    }

    /// The index of the function with this name, which may have its `@`.
    pub fn find(&self, name: &str) -> Result<usize, ErrorKind> {
        let names = || self.functions.iter().map(|function| function.name.as_str());
        let bare = name.strip_prefix('@').unwrap_or(name);
        let escaped = crate::text::escaped(bare.as_bytes());
        let found = [name, bare, &escaped].map(|name| names().position(|known| known == name));
        found.into_iter().flatten().next().ok_or_else(|| {
            let hint = match names().find(|known| known.contains(bare)) {
                Some(longer) => format!("; did you mean `{longer}`?"),
                None => suggestion(bare, names()),
            };
            self.unfit(format!("it defines no function @{bare}{hint}"))
        })
    }

    /// The indices of @src and @tgt.
    pub fn find_pair(&self) -> Result<[usize; 2], ErrorKind> {
        Ok([self.find("src")?, self.find("tgt")?])
    }

    /// Bodies for [`Driver::compile`] in which one function differs.
    pub fn only<'a>(&self, index: usize, body: Option<&'a Function>) -> Vec<Option<&'a Function>> {
        (0..self.functions.len()).map(|other| body.filter(|_| other == index)).collect()
    }
}

impl Driver {
    /// `program` is the `eggopt` executable, to compile in.
    pub fn new(mut options: Options, program: PathBuf) -> Result<Self, ErrorKind> {
        let (rules, warnings) = options.prove_rules()?;
        let costs = Costs::new(options.costs.as_deref(), &options.set, options.objective)?;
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
    pub fn check_solver(&self) -> Result<(), ErrorKind> {
        Ok(self.prover.iter().try_for_each(CachedSolver::check)?)
    }

    pub fn source<'a>(&'a self, name: &'a str, bytes: &'a [u8]) -> InputModule<'a> {
        InputModule { llvm: self.llvm, name, bytes, triple: self.options.triple.as_deref() }
    }

    /// The costs for a module with this triple.
    pub fn model(&self, triple: &str) -> Result<Model, ErrorKind> {
        let cpu = self.options.cpu.as_deref();
        let model = self.costs.for_module(triple, cpu)?;
        names::check_cpu(self.llvm, cpu, Some(triple), Some(&model))?;
        names::check_intrinsics(self.llvm, &model)?;
        Ok(model)
    }

    pub fn load(&self, name: String, bytes: Vec<u8>) -> Result<CompileUnit, ErrorKind> {
        let module = self.source(&name, &bytes).read()?;
        let triple = module.triple();
        let model = self.model(&triple)?;
        let functions = module.lift().into_iter().map(|lifted| lifted.0).collect();
        Ok(CompileUnit { name, bytes, triple, model, functions })
    }

    pub fn settings<'a>(&'a self, unit: &'a CompileUnit, rules: &'a RuleIndex) -> Settings<'a> {
        self.options.settings(rules, &unit.model, &unit.triple, self.prover.as_ref())
    }

    /// The module as bitcode, with these bodies in place of the first few of its own.
    pub fn write(
        &self,
        unit: &CompileUnit,
        bodies: &[Option<&Function>],
    ) -> Result<Vec<u8>, ErrorKind> {
        Ok(self.source(&unit.name, &unit.bytes).with_bodies(bodies, Format::Bitcode)?)
    }

    /// Takes time only for the functions that are given a body, and for what counts toward them.
    pub fn compile_some(
        &self,
        unit: &CompileUnit,
        bodies: &[Option<&Function>],
    ) -> Result<Listing, ErrorKind> {
        let source = self.source(&unit.name, &unit.bytes);
        source.compile_some(&mut self.back_end.compiler(), bodies, &unit.model, Format::Bitcode)
    }

    pub fn compile(
        &self,
        unit: &CompileUnit,
        bodies: &[Option<&Function>],
    ) -> Result<Listing, ErrorKind> {
        let bytes = match bodies.iter().all(Option::is_none) {
            true => &unit.bytes,
            false => &self.write(unit, bodies)?,
        };
        Ok(self.back_end.compile(&unit.name, bytes, &unit.model.machine)?)
    }
}
