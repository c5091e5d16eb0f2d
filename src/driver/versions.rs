//! Two versions of a module, compiled and paired function by function.

use std::collections::BTreeMap;

use super::{Driver, DriverError, check_cpu};
use crate::cost::{Model, Objective};
use crate::ir::Traits;
use crate::measure::{Delta, Listing};
use crate::symbol::{shown, unmarked};

/// One side.
pub struct Version {
    pub listing: Listing,
    /// The text of each function, if it was asked for. The keys are the names in the assembly.
    pub ir: BTreeMap<String, String>,
    traits: BTreeMap<String, Traits>,
    pub model: Model,
}

pub struct Versions(pub [Version; 2]);

fn by_symbol<T>(named: impl IntoIterator<Item = (String, T)>) -> BTreeMap<String, T> {
    named.into_iter().map(|(name, value)| (unmarked(&name).into(), value)).collect()
}

impl Versions {
    /// Each module comes with the name that stands for it in messages.
    pub fn compile(
        driver: &Driver,
        modules: [(&str, &[u8]); 2],
        keeps_ir: bool,
    ) -> Result<Self, DriverError> {
        let compile = |(name, bytes): (&str, &[u8])| -> Result<Version, DriverError> {
            let read = driver.source(name, bytes).read()?;
            let model = driver.costs.for_module(&read.triple(), None)?;
            check_cpu(driver.llvm, driver.options.cpu.as_deref(), Some(&read.triple()), None)?;
            let bodies = if keeps_ir { read.bodies() } else { Vec::new() };
            let traits =
                read.lift().into_iter().map(|(function, _)| (function.name, function.traits));
            let listing = driver.back_end.compile(name, bytes, &model.machine)?;
            Ok(Version { listing, ir: by_symbol(bodies), traits: by_symbol(traits), model })
        };
        let (old, new) = rayon::join(|| compile(modules[0]), || compile(modules[1]));
        let (old, new) = (old?, new?);
        let [before, after] = [&old.listing.0, &new.listing.0];
        let is_unpaired = |name: &&String| before.contains_key(*name) != after.contains_key(*name);
        if let Some(name) = before.keys().chain(after.keys()).find(is_unpaired) {
            let cause = format!("only one of it and {} defines {}", modules[0].0, shown(name));
            return Err(DriverError::Unfit { file: modules[1].0.into(), cause });
        }
        Ok(Self([old, new]))
    }

    /// Each function that has machine code. Its delta is `None` if one of its counts is unknown.
    pub fn functions(&self) -> impl Iterator<Item = (&String, Objective, Option<Delta>)> {
        let [old, new] = &self.0;
        old.listing.0.keys().map(|name| {
            // The back end makes some functions itself.
            let goal = old.model.goal(old.traits.get(name).unwrap_or(&Traits::default()));
            let counts = old.listing.counts(name).zip(new.listing.counts(name));
            (name, goal.objective, counts.map(|(before, after)| Delta::new(before, after, &goal)))
        })
    }

    /// The definitions of which the back end makes no code, such as those that are `available_externally`.
    pub fn without_code(&self) -> impl Iterator<Item = &String> {
        self.0[0].traits.keys().filter(|&name| !self.0[0].listing.0.contains_key(name))
    }
}
