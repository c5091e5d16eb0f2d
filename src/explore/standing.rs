//! How good a function is as machine code, as it is and after LLVM's own optimizer.

use serde::Serialize;

use super::{Driver, Error};
use crate::cost::Model;
use crate::llvm::Format;
use crate::measure::Counts;

#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    /// Less is better.
    #[serde(skip)]
    pub rank: Vec<i64>,
    pub machine: Counts,
    pub ir_instructions: usize,
}

impl Standing {
    /// Less is better. The IR decides between equal machine code.
    pub fn key(&self) -> (&[i64], usize) {
        (&self.rank, self.ir_instructions)
    }

    /// Whether this is as good as `goal`, for a function that began as `start`.
    pub fn reaches(&self, goal: &Self, start: &Self) -> bool {
        if start.rank == goal.rank { self.key() <= goal.key() } else { self.rank <= goal.rank }
    }
}

/// One for each of the named functions of a module.
pub fn of(
    driver: &Driver,
    model: &Model,
    file: &str,
    bytes: &[u8],
    names: &[impl AsRef<str>],
) -> Result<Vec<Standing>, Error> {
    let (module, listing) =
        (driver.source(file, bytes).read()?, driver.back_end.compile(file, bytes, &model.machine)?);
    // They are versions of one function, so the first decides what is better.
    let (functions, goal) = (module.lift(), std::cell::OnceCell::new());
    let standing = |name: &str| {
        let (function, machine) =
            (&functions.iter().find(|lifted| lifted.0.name == name)?.0, listing.counts(name)?);
        Some(Standing {
            rank: machine.rank(goal.get_or_init(|| model.goal(&function.traits))),
            machine,
            ir_instructions: function.insts().count(),
        })
    };
    let missing = |name: &str| Error::Unfit {
        file: file.into(),
        cause: match listing.0.contains_key(crate::symbol::unmarked(name)) {
            true => format!("the assembly of @{name} cannot be counted"),
            false => format!("no machine code is made for @{name}; give it external linkage"),
        },
    };
    names.iter().map(|name| standing(name.as_ref()).ok_or_else(|| missing(name.as_ref()))).collect()
}

pub fn after_peer(
    driver: &Driver,
    model: &Model,
    file: &str,
    bytes: &[u8],
    name: &str,
) -> Result<Standing, Error> {
    let module = driver.source(file, bytes).read()?;
    let cpu = driver.options.cpu.as_deref().unwrap_or_default();
    module.run_llvm_optimizer(cpu).map_err(|cause| Error::Unfit { file: file.into(), cause })?;
    Ok(of(driver, model, file, &module.write(Format::Bitcode), &[name])?.swap_remove(0))
}
