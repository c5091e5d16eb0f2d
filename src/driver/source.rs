//! An input module, which can be read any number of times and given new bodies.

use super::DriverError;
use crate::cost::Model;
use crate::ir::Function;
use crate::llvm::{Format, Llvm, Module, ReadError};
use crate::measure::BackEndError;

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

    /// Whoever has bodies for the module has read it before.
    fn read_again(&self) -> Result<Module, ReadError> {
        Module::read_again(self.llvm, self.name, self.bytes, self.triple)
    }

    /// A fresh copy with these bodies, one for each definition. LLVM cannot take a body back, and
    /// lifting numbers everything the same way each time.
    pub fn rewritten(&self, bodies: &[Option<&Function>]) -> Result<Module, ReadError> {
        Ok(given_bodies(self.read_again()?, bodies, false, Rest::Stay))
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
    pub fn compile_some<T>(
        &self,
        bodies: &[Option<&Function>],
        model: &Model,
        format: Format,
        mut compile: impl FnMut(&[u8]) -> Result<T, BackEndError>,
    ) -> Result<T, DriverError> {
        let module = self.read_again()?;
        let keeps_callees = crate::target::back_end(model, &module.triple()).counts_callees()
            && bodies.iter().flatten().any(|body| body.has_calls());
        let is_numbered = crate::target::of(model).search().is_for_registers;
        let shares_code = bodies.iter().flatten().any(|body| body.traits.minsize);
        let stays = |Function { traits, .. }: &Function| {
            (keeps_callees && !traits.kernel) || (shares_code && traits.minsize)
        };
        let rest = if keeps_callees || shares_code { Rest::StayIf(&stays) } else { Rest::Go };
        let module = given_bodies(module, bodies, is_numbered, rest);
        match compile(&module.write(format)) {
            // Inline assembly may need what that of an emptied function defined.
            Err(BackEndError::Rejected { .. }) => Ok(compile(&self.with_bodies(bodies, format)?)?),
            listing => Ok(listing?),
        }
    }
}

/// What becomes of the functions that are given no body. One that goes is emptied.
#[derive(Clone, Copy)]
enum Rest<'a> {
    Stay,
    StayIf(&'a dyn Fn(&Function) -> bool),
    Go,
}

fn given_bodies(
    mut module: Module,
    bodies: &[Option<&Function>],
    is_numbered: bool,
    rest: Rest,
) -> Module {
    let (mut lift, mut lifted, mut emptied) = (module.lifter(), Vec::new(), Vec::new());
    // All are lifted before any changes, as they were when the bodies were made.
    for (index, body) in bodies.iter().enumerate() {
        match (body, rest) {
            (Some(after), _) => lifted.push((lift(index), after)),
            (None, Rest::Stay) => {}
            (None, Rest::StayIf(stays)) if stays(&lift(index).0) => {}
            (None, _) => emptied.push(index),
        }
    }
    drop(lift);
    for ((before, binding), after) in lifted {
        match is_numbered {
            true => binding.write_back_numbered(&before, after),
            false => binding.write_back(&before, after),
        }
    }
    module.hollow_out(&emptied);
    module
}
