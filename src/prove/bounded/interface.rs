//! Compares what two functions promise to their callers.

use super::promises::{arguments, forbids_reads, forbids_writes, unmodelled};
use crate::ir::{FunctionAttributes, Type, ValueAttributes};
use crate::prove::Stop;
use crate::prove::semantics::Semantics;

/// Promises that are not modelled, and that a function may still lose.
const DROPPABLE: [&str; 7] = [
    "dead_on_return",
    "dead_on_unwind",
    "initializes",
    "noalias",
    "nofree",
    "returned",
    "writable",
];

/// The promises that only the target makes.
#[derive(Clone, Copy, Default)]
pub struct Gains {
    pub modelled: bool,
    /// A counterexample can be found in spite of these, but no proof.
    pub unmodelled: bool,
}

pub fn gains(source: Semantics, target: Semantics) -> Result<Gains, Stop> {
    let differ = || Stop::Unknown("the two functions differ in type, attributes or target".into());
    source.check_sizes().and(target.check_sizes())?;
    if source.subject.interface.0 != target.subject.interface.0 {
        return Err(differ());
    }
    let values = |side: Semantics| -> Vec<(ValueAttributes, Type)> {
        let function = side.function();
        let params =
            function.params.iter().map(|&it| (function[it].result().clone(), function[it].ty));
        params.chain([(function.traits.result.clone(), side.result_type())]).collect()
    };
    let [old, new] = [source, target].map(|side| side.function().traits.attributes);
    let flags =
        |it: FunctionAttributes| [it.nofree, it.noreturn, it.nosync, it.nounwind, it.willreturn];
    let has_new_flag = flags(old).into_iter().zip(flags(new)).any(|(old, new)| new && !old);
    let mut gains = Gains {
        modelled: has_new_flag || !old.untouched.contains(new.untouched),
        unmodelled: false,
    };
    for ((old, ty), (new, _)) in values(source).into_iter().zip(values(target)) {
        let [before, after] = [&old, &new].map(|attrs| unmodelled(attrs, ty, &[]));
        let is_droppable = |text: &str| DROPPABLE.contains(&text.split('(').next().unwrap_or(text));
        let changed =
            before.iter().chain(&after).filter(|it| before.contains(it) != after.contains(it));
        if old.abi != new.abi || !changed.copied().all(is_droppable) {
            return Err(differ());
        }
        gains.modelled |= forbids_reads(&new) && !forbids_reads(&old)
            || forbids_writes(&new) && !forbids_writes(&old);
        gains.modelled |= new.has("readnone") && !old.has("readnone");
        gains.unmodelled |= after.iter().any(|it| !before.contains(it))
            || arguments(&new, "captures").any(|it| !arguments(&old, "captures").eq([it]))
            || ty.is_opaque() && old != new;
    }
    Ok(gains)
}
