//! Branches and switches that could be merged, threaded or computed, or nearly so.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::builder::{Builder, Value};
use super::control::Body;
use crate::generated::model::{Type, mask};
use crate::generated::rng::Rng;
use crate::generated::substituted;

/// The text with the values and labels after number `since` moved up by `shift`.
fn renumbered(text: &str, since: usize, shift: usize) -> String {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b([vb])(\d+)\b").unwrap());
    let name = |it: &Captures| {
        let number: usize = it[2].parse().unwrap();
        format!("{}{}", &it[1], if number > since { number + shift } else { number })
    };
    NAME.replace_all(text, name).into()
}

impl Body<'_, '_> {
    /// Two arms that end alike, but for a few operands and promises.
    pub fn alike_arms(&mut self, nesting: u32) {
        let (condition, join) = (self.at.condition(), self.at.label());
        let (since, outer, first) = (self.at.names, self.at.scope.len(), self.at.label());
        let branch_at = self.at.text.len();
        self.at.enter(&first);
        let (start, count) = (self.at.text.len(), 1 + self.at.rng.below(2));
        self.statements(count, nesting);
        let ty = self.result.clone();
        let (result, last) = (self.at.simple(&ty), self.at.block.clone());
        self.observe_unused(outer, Some(&result));
        self.at.scope.truncate(outer);
        let shift = self.at.names - since;
        self.at.names += shift;
        let copy = renumbered(&self.at.text[start..], since, shift);
        let [second, name, end] =
            [&first, &result.name, &last].map(|it| renumbered(it, since, shift));
        self.at.line(format!("br label %{join}"));
        let branch = format!("  br {condition}, label %{first}, label %{second}\n");
        self.at.text.insert_str(branch_at, &branch);

        let copy = self.varied(copy);
        self.at.enter(&second);
        let count = self.at.rng.pick(&[0, 0, 1]);
        self.statements(count, 0);
        self.observe_unused(outer, None);
        self.at.scope.truncate(outer);
        self.at.text += &copy;
        let count = self.at.rng.pick(&[0, 0, 0, 0, 1]);
        self.statements(count, 0);
        self.observe_unused(outer, None);
        self.at.scope.truncate(outer);
        self.at.line(format!("br label %{join}"));
        self.at.enter(&join);
        self.at.define(&ty, Builder::phi(&[(result, last), (Value { ty: ty.clone(), name }, end)]));
    }

    fn varied(&mut self, mut text: String) -> String {
        let mut named = self.at.scope.clone();
        // A lifetime marker takes only an alloca.
        named.retain(|it| text.contains(&it.name) && !self.at.places.marked.contains(it));
        for _ in 0..self.at.rng.below(3).min(named.len()) {
            let old = self.at.rng.pick(&named);
            let new = match old.ty.is_int() && self.at.rng.percent(40) {
                true => self.at.constant(&old.ty),
                false => self.at.recall(|it| *it == old.ty).expect("the old value"),
            };
            text = substituted(&text, &old.name, &new.name);
        }
        for (old, new) in
            [("nsw ", ""), ("nuw ", ""), ("inbounds ", ""), ("volatile ", ""), ("= add ", "= sub ")]
        {
            text = text.replacen(old, new, self.at.rng.pick(&[0, 0, 1]));
        }
        let mut weakened = |line: &str| match line.split_once(", align ") {
            Some((bare, _))
                if !line.contains("atomic")
                    && !line.contains("cmpxchg")
                    && self.at.rng.percent(25) =>
            {
                format!("{bare}, align 1\n")
            }
            _ => format!("{line}\n"),
        };
        text.lines().map(&mut weakened).collect()
    }

    /// A join whose phi is mostly of constants, and then a branch or a switch on that phi.
    pub fn decided_branch(&mut self, nesting: u32) {
        let ty = if self.at.rng.percent(40) { Type::BOOL } else { self.at.int_type() };
        let (join, outer, mut incoming) = (self.at.label(), self.at.scope.len(), Vec::new());
        let mut others = Vec::new();
        for remaining in (0..self.at.rng.pick(&[2, 2, 3])).rev() {
            let count = self.at.rng.below(2);
            self.statements(count, 0);
            let value = match self.at.rng.percent(80) {
                true => Builder::splat(&ty, self.at.rng.below(3) as u128),
                false => self.at.value(&ty, 0),
            };
            let other = self.at.simple(&self.result);
            let condition = (remaining > 0).then(|| self.at.condition());
            incoming.push((value, self.at.block.clone()));
            others.push((other.clone(), self.at.block.clone()));
            let Some(condition) = condition else {
                self.observe_unused(outer, Some(&other));
                self.at.line(format!("br label %{join}"));
                break;
            };
            let next = self.at.label();
            self.at.line(format!("br {condition}, label %{join}, label %{next}"));
            self.at.enter(&next);
        }
        self.at.scope.truncate(outer);
        self.at.enter(&join);
        self.at.define(&self.result, Builder::phi(&others));
        let (phi, count) = (self.at.define(&ty, Builder::phi(&incoming)), self.at.rng.below(2));
        self.statements(count, 0);
        if ty != Type::BOOL && self.at.rng.percent(30) {
            return self.switch_on(&phi, &[0, 2], nesting);
        }
        let condition = if ty == Type::BOOL { phi } else { self.at.test_of(&phi) };
        self.branch_on(&condition, nesting);
    }

    /// A switch that computes a simple function of its operand, or that bumps the matching counter.
    pub fn tabular_switch(&mut self) {
        let mut key = self.at.subject();
        if self.at.rng.percent(40) {
            let low_bits = self.at.rng.pick(&[3, 7]);
            key = self.at.define(&key.ty, format!("and {key}, {low_bits}"));
        }
        let rng = &mut *self.at.rng;
        let (low, stride) =
            (rng.pick(&[0, 0, 0, 1, 5, u128::MAX, 126]), rng.pick(&[1, 1, 1, 2, 9, 31]));
        let mut cases: Vec<u128> = (0..2 + rng.below(4) as u128).map(|at| at * stride).collect();
        if cases.len() > 2 && rng.percent(25) {
            cases.remove(1);
        }
        let (factor, offset) = (rng.pick(&[1, 1, 0, 2, 3, u128::MAX]), rng.pick(&[0, 0, 1, 10]));
        let (is_linear, counts) = (rng.percent(55), rng.percent(15));
        let ty = rng.pick(&[key.ty.clone(), self.result.clone(), self.result.clone(), Type::BOOL]);
        let (from, join, default) = (self.at.block.clone(), self.at.label(), self.at.label());
        let counter = counts.then(|| self.at.new_place(Type::Int(16)));
        let mut arms: Vec<(Value, String)> = Vec::new();
        let mut listed = String::new();
        for case in cases.iter().map(|it| it.wrapping_add(low) & mask(key.ty.width())) {
            let bits = match is_linear && self.at.rng.percent(94) {
                true => case.wrapping_mul(factor).wrapping_add(offset),
                false => self.at.rng.pick(&[0, 1, 1, 7]),
            };
            let value = Builder::splat(&ty, bits);
            if counts || arms.iter().all(|arm| arm.0 != value) {
                arms.push((value.clone(), self.at.label()));
            }
            let arm = arms.iter().rfind(|arm| arm.0 == value).expect("it was added");
            listed += &format!("{}, label %{} ", Builder::splat(&key.ty, case), arm.1);
        }
        let otherwise = match self.at.rng.below(3) {
            0 if ty == key.ty => key.clone(),
            _ => self.at.constant(&ty),
        };
        let (is_total, outer) = (self.at.rng.percent(25), self.at.scope.len());
        self.at.line(format!(
            "switch {key}, label %{} [ {listed}]",
            if is_total { &default } else { &join }
        ));
        for (at, (_, label)) in (0..).zip(&arms) {
            self.at.enter(label);
            if let Some(first) = &counter {
                let place = self.at.beside(first, 2 * at);
                let old = self.at.load_from(&place);
                let new = self.at.define(&old.ty, format!("add {old}, 1"));
                self.at.store_to(&place, &new);
            }
            self.at.line(format!("br label %{join}"));
            self.at.scope.truncate(outer);
        }
        if is_total {
            self.at.enter(&default);
            self.at.line("unreachable");
        } else {
            arms.push((otherwise, from));
        }
        self.at.enter(&join);
        self.at.define(&ty, Builder::phi(&arms));
    }
}
