//! Use lists, in which no edit takes time in proportion to a value's users or to a phi's operands.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use index_vec::IndexVec;
use smallvec::SmallVec;

use crate::ir::{Function, Value};

/// This many entries at the start of a use list are searched; the others are indexed.
const SEARCHED_USERS: usize = 128;
/// Likewise for the operands of an instruction.
const SEARCHED_OPERANDS: usize = 64;

/// A value, one of its users, and a place in a list.
type Entry = (Value, Value, u32);

#[derive(Clone)]
pub struct UseLists {
    /// One entry for each use. Constants have none.
    users: IndexVec<Value, SmallVec<[Value; 4]>>,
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
        let mut users: IndexVec<Value, _> =
            function.values.iter().map(|_| SmallVec::new()).collect();
        let (mut places, mut slots) = (Vec::new(), Vec::new());
        for user in function.insts() {
            let args = &function[user].args;
            for (slot, &arg) in (0..).zip(args).filter(|entry| !function[*entry.1].op.is_constant())
            {
                let users = &mut users[arg];
                if users.len() >= SEARCHED_USERS {
                    places.push((arg, user, users.len() as u32));
                }
                if slot as usize >= SEARCHED_OPERANDS {
                    slots.push((arg, user, slot));
                }
                users.push(user);
            }
        }
        Self { users, places: BTreeSet::from_iter(places), slots: BTreeSet::from_iter(slots) }
    }

    /// Follows a change in the number of the function's values.
    pub fn resize(&mut self, values: usize) {
        self.users.raw.resize_with(values, SmallVec::new);
    }

    pub fn users(&self, value: Value) -> &[Value] {
        &self.users[value]
    }

    /// The operands of `user` that are `value`, which is no constant, in order.
    pub fn slots<'a>(
        &'a self,
        function: &'a Function,
        user: Value,
        value: Value,
    ) -> impl Iterator<Item = usize> + 'a {
        let args = &function[user].args;
        let is_long = args.len() > SEARCHED_OPERANDS;
        let indexed = is_long.then(|| self.slots.range(entries_of(value, user)));
        let indexed = indexed.into_iter().flatten().map(|entry| entry.2 as usize);
        let searched = 0..args.len().min(SEARCHED_OPERANDS);
        searched.filter(move |&slot| args[slot] == value).chain(indexed)
    }

    /// Records the use that this operand is now.
    pub fn link(&mut self, function: &Function, user: Value, slot: usize) {
        let args = &function[user].args;
        let (value, users) = (args[slot], &mut self.users[args[slot]]);
        if function[value].op.is_constant() {
            return;
        }
        if users.len() >= SEARCHED_USERS {
            self.places.insert((value, user, users.len() as u32));
        }
        if slot >= SEARCHED_OPERANDS {
            self.slots.insert((value, user, slot as u32));
        }
        users.push(user);
    }

    /// Forgets the use that this operand is now.
    pub fn unlink(&mut self, function: &Function, user: Value, slot: usize) {
        let args = &function[user].args;
        let (value, users) = (args[slot], &mut self.users[args[slot]]);
        if slot >= SEARCHED_OPERANDS {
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
