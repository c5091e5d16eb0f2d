//! The values that reading a local may give. Undef makes them several, and each read picks anew.

use smallvec::{SmallVec, smallvec};

use super::types::{Lane, Lanes};

/// Sets and their products are kept to this size.
const MAX_VALUES: usize = 64;
const MAX_UNDEF_BITS: u32 = 4;

/// What becomes of a set that is too large.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    /// Lanes that vary become poison, which covers every value.
    Above,
    /// Some values are left out.
    Below,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Possible(SmallVec<[Lanes; 1]>);

impl Possible {
    pub fn only(lanes: Lanes) -> Self {
        Self(smallvec![lanes])
    }

    pub fn of(values: impl IntoIterator<Item = Lanes>) -> Self {
        let mut values: SmallVec<[Lanes; 1]> = values.into_iter().collect();
        values.sort_unstable();
        values.dedup();
        Self(values)
    }

    /// `lanes`, with the bits of each one's mask undef.
    pub fn with_undef(mut lanes: Lanes, masks: impl Iterator<Item = u128>, bound: Bound) -> Self {
        let mut flips = Vec::new();
        for (at, mask) in masks.enumerate().filter(|entry| entry.1 != 0) {
            let room = MAX_UNDEF_BITS - flips.len() as u32;
            if bound == Bound::Above && mask.count_ones() > room {
                lanes[at] = None;
            } else {
                let bits = (0..128).filter(|bit| mask >> bit & 1 == 1);
                flips.extend(bits.take(room as usize).map(|bit| (at, 1 << bit)));
            }
        }
        Self::of((0..1 << flips.len()).map(|chosen| {
            let mut lanes = lanes.clone();
            for (_, &(at, bit)) in flips.iter().enumerate().filter(|it| chosen >> it.0 & 1 == 1) {
                lanes[at] = lanes[at].map(|bits| bits ^ bit);
            }
            lanes
        }))
    }

    pub fn values(&self) -> &[Lanes] {
        &self.0
    }

    pub fn map(&self, change: impl FnMut(Lanes) -> Lanes) -> Self {
        Self::of(self.0.iter().cloned().map(change))
    }

    /// The value, unless it is poison or undef.
    pub fn defined(&self) -> Option<&Lanes> {
        Some(&self.0[0]).filter(|lanes| self.0.len() == 1 && !lanes.contains(&None))
    }

    /// One value that covers all of them.
    pub fn covered(&self) -> Lanes {
        let agreed =
            |at: usize| self.0[0][at].filter(|&it| self.0.iter().all(|v| v[at] == Some(it)));
        (0..self.0[0].len()).map(agreed).collect()
    }

    /// Whether `other` may stand for it.
    pub fn allows(&self, other: &Self) -> bool {
        let refines =
            |own: &[Lane], new: &[Lane]| own.iter().zip(new).all(|(a, b)| a.is_none() || a == b);
        other.0.iter().all(|new| self.0.iter().any(|own| refines(own, new)))
    }

    /// Each way to read all the operands.
    pub fn combinations(mut args: Vec<Self>, bound: Bound) -> Vec<SmallVec<[Lanes; 3]>> {
        while args.iter().map(|arg| arg.0.len()).product::<usize>() > MAX_VALUES {
            let largest = args.iter_mut().max_by_key(|arg| arg.0.len()).expect("an operand");
            *largest = match bound {
                Bound::Above => Self::only(largest.covered()),
                Bound::Below => Self(largest.0.iter().step_by(2).cloned().collect()),
            };
        }
        let mut ways = vec![SmallVec::new()];
        for Self(mut values) in args {
            let last = values.pop().expect("a value");
            let longer =
                |way: &SmallVec<_>, value: &Lanes| way.iter().chain([value]).cloned().collect();
            let others: Vec<_> =
                values.iter().flat_map(|value| ways.iter().map(|way| longer(way, value))).collect();
            ways.iter_mut().for_each(|way| way.push(last.clone()));
            ways.extend(others);
        }
        ways
    }
}
