//! An input module, which can be read any number of times and given new bodies.

use crate::cost::Model;
use crate::ir::Function;
use crate::llvm::{Format, Llvm, Module, ReadError};

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub llvm: &'static Llvm,
    pub name: &'a str,
    pub bytes: &'a [u8],
    pub triple: Option<&'a str>,
}

impl Source<'_> {
    pub fn read(&self) -> Result<Module, ReadError> {
        Module::read(self.llvm, self.name, self.bytes, self.triple)
    }

    /// A fresh copy with these bodies, one for each definition. LLVM cannot take a body back, and
    /// lifting numbers everything the same way each time.
    pub fn rewritten(&self, bodies: &[Option<&Function>]) -> Result<Module, ReadError> {
        let module = self.read()?;
        for ((before, binding), after) in module.lift().into_iter().zip(bodies) {
            if let Some(after) = after {
                binding.write_back(&before, after);
            }
        }
        Ok(module)
    }

    /// The same with the other functions emptied, so that compiling takes no time for them. On a
    /// GPU, what the given ones may call stays, since its registers count as theirs.
    pub fn with_only(
        &self,
        bodies: &[Option<&Function>],
        model: &Model,
    ) -> Result<Module, ReadError> {
        let module = self.read()?;
        let has_gpu = |model: &Model| model.gpu.is_some();
        let keeps_callees = (has_gpu(model) || has_gpu(Model::for_triple(&module.triple())))
            && bodies.iter().flatten().any(|body| body.has_calls());
        for ((before, binding), body) in module.lift().into_iter().zip(bodies) {
            match body {
                Some(after) => binding.write_back(&before, after),
                None if keeps_callees && !before.traits.kernel => {}
                None => binding.hollow_out(),
            }
        }
        Ok(module)
    }

    pub fn with_bodies(
        &self,
        bodies: &[Option<&Function>],
        format: Format,
    ) -> Result<Vec<u8>, ReadError> {
        Ok(self.rewritten(bodies)?.write(format))
    }
}
