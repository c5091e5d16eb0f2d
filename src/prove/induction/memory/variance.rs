//! Which terms of the source may change from one trip of a loop to the next.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::super::cut::Cut;
use super::super::unknowns::Unknowns;
use crate::ir::Block;
use crate::prove::semantics::Lane;
use crate::prove::smt::{Kind, Term, Terms};

/// A variable gets a new value whenever one of the blocks runs, or one of the terms changes.
#[derive(Clone, Default)]
struct Home {
    blocks: Vec<Block>,
    terms: Vec<Term>,
}

pub struct Variance<'a> {
    t: &'a Terms,
    cut: &'a Cut,
    homes: RefCell<FxHashMap<Term, Home>>,
    known: RefCell<FxHashMap<(Block, Term), bool>>,
}

impl<'a> Variance<'a> {
    pub fn new(t: &'a Terms, cut: &'a Cut, unknowns: &Unknowns) -> Self {
        let variance = Self { t, cut, homes: RefCell::default(), known: RefCell::default() };
        if cut.latches.is_empty() {
            return variance;
        }
        for (&value, lanes) in &unknowns.lanes {
            variance.declare(lanes, cut.subject.function[value].block.unwrap_or(Block::ENTRY), &[]);
        }
        for (&block, &way) in &unknowns.ways_out {
            variance.declare(&[Lane::of(way)], block, &[]);
        }
        variance
    }

    pub fn declare(&self, variables: &[Lane], block: Block, terms: &[Term]) {
        let mut homes = self.homes.borrow_mut();
        let parts = variables.iter().flat_map(|lane| lane.parts());
        for part in parts.filter(|&part| self.t.value(part).is_none()) {
            let home = homes.entry(part).or_default();
            home.blocks.push(block);
            home.terms.extend(terms);
        }
    }

    /// A variable that has not been declared may change at any time.
    pub fn varies(&self, roots: &[Term], header: Block) -> bool {
        let (t, homes, mut known) = (self.t, self.homes.borrow(), self.known.borrow_mut());
        let mut work = roots.to_vec();
        while let Some(&term) = work.last() {
            if known.contains_key(&(header, term)) {
                work.pop();
                continue;
            }
            let (is_new, parts) = match homes.get(&term) {
                Some(Home { blocks, terms }) => {
                    (blocks.iter().any(|&it| self.cut.is_within(header, it)), terms.clone())
                }
                None => (matches!(t.kind(term), Kind::Variable(_)), t.args(term).to_vec()),
            };
            let is_new = is_new || parts.iter().any(|&it| known.get(&(header, it)) == Some(&true));
            let waiting = work.len();
            work.extend(parts.iter().filter(|&&it| !is_new && !known.contains_key(&(header, it))));
            if work.len() == waiting {
                known.insert((header, term), is_new);
            }
        }
        roots.iter().any(|&root| known[&(header, root)])
    }
}
