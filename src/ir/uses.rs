//! Use lists, in which no edit takes time in proportion to a value's users or to a phi's operands.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::{Function, Value};

/// This many entries at the start of a use list are searched; the others are indexed.
const SEARCHED_USERS: usize = 128;
/// The operands of an instruction with more are indexed.
const SEARCHED_OPERANDS: usize = 64;

/// A value, one of its users, and a place in a list.
type Entry = (Value, Value, u32);

pub struct UseLists {
    /// One entry for each use. Constants have none.
    users: Vec<SmallVec<[Value; 4]>>,
    /// Where a user is in a long use list.
    places: BTreeSet<Entry>,
    /// Where a value is in a long list of operands.
    slots: BTreeSet<Entry>,
}

fn entries_of(value: Value, user: Value) -> RangeInclusive<Entry> {
    (value, user, 0)..=(value, user, u32::MAX)
}

impl UseLists {
    pub fn new(function: &Function) -> Self {
        let mut users = Vec::new();
        users.resize_with(function.values.len(), SmallVec::new);
        let (mut places, mut slots) = (Vec::new(), Vec::new());
        for user in function.insts() {
            let args = &function[user].args;
            for (slot, &arg) in (0..).zip(args).filter(|entry| !function[*entry.1].op.is_constant())
            {
                let users = &mut users[arg.index()];
                if users.len() >= SEARCHED_USERS {
                    places.push((arg, user, users.len() as u32));
                }
                if args.len() > SEARCHED_OPERANDS {
                    slots.push((arg, user, slot));
                }
                users.push(user);
            }
        }
        Self { users, places: BTreeSet::from_iter(places), slots: BTreeSet::from_iter(slots) }
    }

    /// Follows a change in the number of the function's values.
    pub fn resize(&mut self, values: usize) {
        self.users.resize_with(values, SmallVec::new);
    }

    pub fn users(&self, value: Value) -> &[Value] {
        &self.users[value.index()]
    }

    /// The operands of `user` that are `value`, which is no constant, in order.
    pub fn slots<'a>(
        &'a self,
        function: &'a Function,
        user: Value,
        value: Value,
    ) -> impl Iterator<Item = usize> + 'a {
        let args = &function[user].args;
        let indexed =
            (args.len() > SEARCHED_OPERANDS).then(|| self.slots.range(entries_of(value, user)));
        let searched = if indexed.is_some() { 0 } else { args.len() };
        let indexed = indexed.into_iter().flatten().map(|entry| entry.2 as usize);
        (0..searched).filter(move |&slot| args[slot] == value).chain(indexed)
    }

    /// Records the use that this operand is now.
    pub fn link(&mut self, function: &Function, user: Value, slot: usize) {
        let args = &function[user].args;
        let (value, users) = (args[slot], &mut self.users[args[slot].index()]);
        if function[value].op.is_constant() {
            return;
        }
        if users.len() >= SEARCHED_USERS {
            self.places.insert((value, user, users.len() as u32));
        }
        if args.len() > SEARCHED_OPERANDS {
            self.slots.insert((value, user, slot as u32));
        }
        users.push(user);
    }

    /// Forgets the use that this operand is now.
    pub fn unlink(&mut self, function: &Function, user: Value, slot: usize) {
        let args = &function[user].args;
        let (value, users) = (args[slot], &mut self.users[args[slot].index()]);
        if args.len() > SEARCHED_OPERANDS {
            self.slots.remove(&(value, user, slot as u32));
        }
        let is_long = users.len() > SEARCHED_USERS;
        let indexed = is_long.then(|| self.places.range(entries_of(value, user)).next_back());
        let searched =
            || users[..users.len().min(SEARCHED_USERS)].iter().rposition(|&other| other == user);
        let Some(place) = indexed.flatten().map(|entry| entry.2 as usize).or_else(searched) else {
            return;
        };
        users.swap_remove(place);
        if is_long {
            self.places.remove(&(value, user, place as u32));
            if let Some(&moved) = users.get(place) {
                self.places.remove(&(value, moved, users.len() as u32));
                self.places.extend((place >= SEARCHED_USERS).then_some((
                    value,
                    moved,
                    place as u32,
                )));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand_xoshiro::SplitMix64;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    use super::*;
    use crate::ir::{Block, BlockData, Flags, Inst, Op, Type};

    #[test]
    fn long_lists_follow_every_edit() {
        let (name, params, values, tables, traits, replacements) = Default::default();
        let blocks = index_vec::index_vec![BlockData::default()];
        let mut function = Function { name, params, values, blocks, tables, traits, replacements };
        let inst = |op, args: &[Value]| Inst::new(op, Type::BOOL, Flags::NONE, args);
        let values = [0, 1, 2].map(|index| function.push(inst(Op::Param(index), &[])));
        let widths = [1, 3, SEARCHED_OPERANDS, SEARCHED_OPERANDS + 1, 2 * SEARCHED_USERS];
        let users =
            widths.map(|it| function.insert(Block::ENTRY, 0, inst(Op::Phi, &vec![values[0]; it])));
        let (mut lists, mut random) = (UseLists::new(&function), SplitMix64::seed_from_u64(1));
        let mut below = |bound: usize| random.next_u64() as usize % bound;
        for _ in 0..4000 {
            let user = users[below(users.len())];
            let slot = below(function[user].args.len());
            lists.unlink(&function, user, slot);
            function[user].args[slot] = values[below(values.len())];
            lists.link(&function, user, slot);
            for value in values {
                let args = &function[user].args;
                let slots: Vec<usize> = (0..args.len()).filter(|&it| args[it] == value).collect();
                assert_eq!(lists.slots(&function, user, value).collect::<Vec<_>>(), slots);
                assert_eq!(
                    lists.users(value).iter().filter(|&&it| it == user).count(),
                    slots.len()
                );
            }
        }
    }
}
