//! An input module, which can be read any number of times and given new bodies.

use super::DriverError;
use crate::cost::Model;
use crate::ir::Function;
use crate::llvm::{Format, Llvm, Module, ReadError};
use crate::measure::{BackEndError, Compiler, Listing};

#[derive(Clone, Copy)]
pub struct InputModule<'a> {
    pub llvm: &'static Llvm,
    pub name: &'a str,
    pub bytes: &'a [u8],
    pub triple: Option<&'a str>,
}

impl InputModule<'_> {
    pub fn read(&self) -> Result<Module, ReadError> {
        Module::read(self.llvm, self.name, self.bytes, self.triple)
    }

    /// A fresh copy with these bodies, one for each definition. LLVM cannot take a body back, and
    /// lifting numbers everything the same way each time.
    pub fn rewritten(&self, bodies: &[Option<&Function>]) -> Result<Module, ReadError> {
        Ok(given_bodies(self.read()?, bodies, false, |_| true))
    }

    pub fn with_bodies(
        &self,
        bodies: &[Option<&Function>],
        format: Format,
    ) -> Result<Vec<u8>, ReadError> {
        Ok(self.rewritten(bodies)?.write(format))
    }

    /// Compiles these bodies, with the other functions emptied so that they take no time. On a GPU,
    /// what the given ones may call stays, since its registers count as theirs. So do the functions
    /// with which the machine outliner may have them share code.
    pub fn compile_some(
        &self,
        compiler: &mut Compiler,
        bodies: &[Option<&Function>],
        model: &Model,
        format: Format,
    ) -> Result<Listing, DriverError> {
        let mut compile = |bytes: Vec<u8>| compiler.compile(self.name, &bytes, &model.machine);
        let module = self.read()?;
        let keeps_callees = crate::target::back_end(model, &module.triple()).counts_callees()
            && bodies.iter().flatten().any(|body| body.has_calls());
        let is_numbered = crate::target::of(model).search().is_for_registers;
        let shares_code = bodies.iter().flatten().any(|body| body.traits.minsize);
        let module = given_bodies(module, bodies, is_numbered, |Function { traits, .. }| {
            (keeps_callees && !traits.kernel) || (shares_code && traits.minsize)
        });
        match compile(module.write(format)) {
            // Inline assembly may need what that of an emptied function defined.
            Err(BackEndError::Rejected { .. }) => Ok(compile(self.with_bodies(bodies, format)?)?),
            listing => Ok(listing?),
        }
    }
}

/// A function that is given no body is emptied, unless it `stays`.
fn given_bodies(
    module: Module,
    bodies: &[Option<&Function>],
    is_numbered: bool,
    stays: impl Fn(&Function) -> bool,
) -> Module {
    for ((before, binding), body) in module.lift().into_iter().zip(bodies) {
        match body {
            Some(after) if is_numbered => binding.write_back_numbered(&before, after),
            Some(after) => binding.write_back(&before, after),
            None if stays(&before) => {}
            None => binding.hollow_out(),
        }
    }
    module
}
