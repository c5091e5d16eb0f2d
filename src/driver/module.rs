//! Reads a module, optimizes its functions in parallel, and writes it.

use std::cmp::Reverse;
use std::io::Write;

use itertools::Itertools;

use super::error::failed;
use super::measured::Measurer;
use super::prover::CachedSolver;
use super::tally::Tallier;
use super::{
    Driver, DriverError, Error, FunctionReport, Options, Restructure, dumps, structurize, verify,
};
use crate::ir::Function;
use crate::llvm::{Binding, Format, Module};
use crate::optimize::{Outcome, Settings, optimize};
use crate::prove::Validator;
use crate::symbol::Pattern;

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
    pub(super) driver: Driver,
    validator: Option<Validator>,
    wanted: Option<Pattern>,
    /// The process ends after one module, and freeing that would take a twentieth of the time.
    pub(crate) leaks: bool,
}

impl Optimizer {
    /// Loads libLLVM, the rules and the costs. It fails if one of [`Options::rules`] is wrong, or cannot be proved.
    pub fn new(options: Options) -> Result<Self, Error> {
        let program = options.measure.clone().or(options.executable.clone());
        let program = program.unwrap_or("eggopt".into());
        let driver = Driver::new(options, program).map_err(failed)?;
        let options = &driver.options;
        let validator = options.verify.as_ref().map(|verify| verify.start(options.strict_undef));
        let validator = validator.transpose().map_err(failed)?;
        let wanted =
            options.function.as_deref().map(str::parse::<Pattern>).transpose().map_err(failed)?;
        Ok(Self { driver, validator, wanted, leaks: false })
    }

    /// Stands for all that decides an output, other than its input.
    pub(crate) fn fingerprint(&self) -> String {
        self.driver.fingerprint()
    }

    /// Which of the functions with these names the options ask for.
    pub(super) fn wanted<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> impl Fn(&str) -> bool {
        let among = self.wanted.as_ref().map(|pattern| pattern.among(names));
        move |name| among.as_ref().is_none_or(|is_meant| is_meant(name))
    }

    /// Lines for the user on those of [`Options::rules`] that are not used at every common width.
    pub fn warnings(&self) -> &str {
        &self.driver.warnings
    }

    /// The text of a module's definitions, as LLVM prints it.
    pub(crate) fn bodies(&self, name: &str, input: &[u8]) -> Result<String, Error> {
        let module = Module::read(self.driver.llvm, name, input, None).map_err(failed)?;
        Ok(module.bodies().into_iter().map(|body| body.1).collect())
    }

    /// Optimizes a module given as text or bitcode. `name` stands for it in messages.
    /// Functions are shared out on the current rayon pool; the result does not depend on its size.
    pub fn optimize(&self, name: &str, input: &[u8], format: Format) -> Result<Optimized, Error> {
        let Driver { options, rules, back_end, .. } = &self.driver;
        let source = self.driver.source(name, input);
        let module = source.read().map_err(failed)?;
        let triple = module.triple();
        let model = &self.driver.model(&triple).map_err(failed)?;
        let prover = self.driver.prover.as_ref().map(CachedSolver::another);
        let settings = options.settings(rules, model, &triple, prover.as_ref());
        let names = module.lifted_names();
        let wants = self.wanted(names.iter().map(String::as_str));
        let (functions, bindings, outcomes): (Vec<_>, Vec<_>, Vec<_>) =
            lift_and_optimize(&module, &wants, settings).into_iter().multiunzip();
        if !options.print_after.is_empty() {
            let text = dumps::text(source, &functions, &outcomes).map_err(failed)?;
            _ = std::io::stderr().write_all(text.as_bytes());
        }
        let split = |(input, outcome)| FunctionReport::split(input, model, outcome);
        let mut candidates: Vec<_> = functions.iter().zip(outcomes).map(split).collect();
        let inputs = &functions;
        let mut measurer = options.measure.as_ref().map(|_| Measurer {
            tallier: Tallier::new(back_end, source, inputs, settings),
            source,
            format,
            inputs,
            settings,
        });
        if let Some(measurer) = &mut measurer {
            candidates = measurer.choose(candidates).map_err(failed)?;
        }
        let (mut bodies, mut reports): (Vec<_>, Vec<_>) = candidates.into_iter().unzip();
        for ((binding, before), after) in bindings.into_iter().zip(&functions).zip(&bodies) {
            if let Some(after) = after {
                binding.write_back(before, after);
            }
        }
        let invalid = |fault| failed(DriverError::Invalid { file: name.into(), fault });
        if bodies.iter().any(Option::is_some) {
            module.verify().map_err(invalid)?;
        }
        let write = |mut module: Module,
                     bodies: &[Option<&Function>],
                     reports: &mut [_],
                     is_wanted: &dyn Fn(&FunctionReport) -> bool| {
            while options.restructure == Restructure::Always
                && !structurize::structurize(&module, settings, reports, is_wanted)
                    .map_err(invalid)?
            {
                module = source.rewritten(bodies).map_err(failed)?;
            }
            let bytes = module.write(format);
            self.leaks.then(|| std::mem::forget(module));
            Ok(bytes)
        };
        let all: Vec<_> = bodies.iter().map(Option::as_ref).collect();
        let mut bytes = write(module, &all, &mut reports, &|report| wants(&report.name))?;
        let mut is_as_measured = options.restructure != Restructure::Always;
        if let Some(validator) = &self.validator
            && !verify::proves_all(validator, source, &bytes, &mut reports).map_err(failed)?
        {
            // Another body would have to be measured or structurized first.
            if measurer.is_none() && options.restructure != Restructure::Always {
                let retry = verify::Retry { validator, source, inputs, settings };
                retry.run(&mut bodies, &mut reports).map_err(failed)?;
            }
            let pairs = bodies.iter().zip(&reports);
            let proved: Vec<_> =
                pairs.map(|(body, it)| body.as_ref().filter(|_| it.changed)).collect();
            let module = source.rewritten(&proved).map_err(failed)?;
            bytes = write(module, &proved, &mut reports, &|report| report.changed)?;
            is_as_measured = false;
        }
        if let Some(mut measurer) = measurer.filter(|_| !is_as_measured) {
            measurer.recount(&bytes, &mut reports).map_err(failed)?;
        }
        prover.iter().try_for_each(CachedSolver::check).map_err(failed)?;
        self.leaks.then(|| std::mem::forget((functions, bodies)));
        Ok(Optimized { bytes, costs: model.name.clone(), functions: reports })
    }
}

/// In the module's order. Only this thread may touch the module, so the others start on each function
/// as soon as it is lifted. The largest go first, or one of them might be left for the end.
fn lift_and_optimize<'m>(
    module: &'m Module,
    wants: &dyn Fn(&str) -> bool,
    settings: Settings,
) -> Vec<(Function, Binding<'m>, Outcome)> {
    let (mut lift, sizes) = (module.lifter(), module.sizes());
    let mut slots: Vec<_> = sizes.iter().map(|_| (None, None)).collect();
    rayon::in_place_scope_fifo(|scope| {
        let largest_first = slots.iter_mut().enumerate().sorted_by_key(|it| Reverse(sizes[it.0]));
        for (index, (binding, result)) in largest_first {
            let (mut function, bound) = lift(index);
            function.traits.untouchable |= !wants(&function.name);
            *binding = Some(bound);
            let job = move || *result = Some((optimize(&function, settings), function));
            // Alone, it is quicker while the function is still in the processor's cache.
            if rayon::current_num_threads() == 1 { job() } else { scope.spawn_fifo(|_| job()) }
        }
    });
    let filled = slots.into_iter().filter_map(|(binding, result)| binding.zip(result));
    filled.map(|(binding, (outcome, function))| (function, binding, outcome)).collect()
}
