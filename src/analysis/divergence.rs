//! Which values may differ between the lanes of a wave, and which end up in vector registers.
//!
//! Only costs depend on this, never correctness. In doubt a value is divergent.

use index_vec::{IndexVec, index_vec};

use super::sync_dependence::SyncDependence;
use crate::ir::{Block, Editor, Limit, Op, Tables, Type, Value};

/// Edges and uses that the search for joins may look at, for each block and value of the function.
const WORK_PER_BLOCK: Limit = Limit::new("divergence-work", 400);
const WORK_PER_VALUE: usize = 32;
/// How far the operands of a new instruction are followed.
const MAX_DEPTH: u32 = 5;

/// Where a value is kept. The order is that of the analysis: a value only ever moves up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    Scalar,
    /// The same in every lane, but made by the vector unit.
    Broadcast,
    Divergent,
}

/// What a target says of its instructions.
#[derive(Clone, Copy)]
pub struct DivergenceSources {
    /// The spread of a value whose operands are all in scalar registers.
    pub own_spread: fn(&Editor, Value) -> Spread,
    pub is_always_uniform: fn(&Editor, Value) -> bool,
    /// How many registers hold a value of a type, up to a number.
    pub word_count: fn(&Tables, Type, u32) -> u32,
    pub most_words: u32,
    /// The module is for another machine, so every branch and all but constants are divergent.
    pub is_foreign: bool,
}

pub struct Divergence {
    pub joins: SyncDependence,
    sources: DivergenceSources,
    spread: IndexVec<Value, Spread>,
    is_join: IndexVec<Block, bool>,
}

impl Divergence {
    pub fn new(editor: &Editor, sources: DivergenceSources) -> Self {
        let mut analysis = Self {
            joins: SyncDependence::new(editor, editor.cfg()),
            sources,
            spread: index_vec![Spread::Scalar; editor.values.len()],
            is_join: index_vec![false; editor.blocks.len()],
        };
        let start = |value| {
            if sources.is_foreign { Spread::Divergent } else { (sources.own_spread)(editor, value) }
        };
        let values = editor.params.iter().copied().chain(editor.insts());
        let mut work = Vec::with_capacity(editor.values.len());
        work.extend(values.map(|value| (value, start(value))).filter(|it| it.1 > Spread::Scalar));
        // The divergent go first, so that no value has to rise twice.
        work.sort_by_key(|it| it.1);
        analysis.propagate(editor, work);
        analysis
    }

    fn propagate(&mut self, editor: &Editor, mut work: Vec<(Value, Spread)>) {
        let cfg = editor.cfg();
        let mut fuel = WORK_PER_BLOCK.most * cfg.order.len() + WORK_PER_VALUE * editor.values.len();
        let is_always_uniform = self.sources.is_always_uniform;
        let mut has_divergent_exit: IndexVec<Block, bool> = index_vec![false; editor.blocks.len()];
        let mut gave_up = self.sources.is_foreign;
        while let Some((value, spread)) = work.pop() {
            if spread <= self.spread[value] {
                continue;
            }
            self.spread[value] = spread;
            let rises =
                |&&user: &&Value| self.spread[user] < spread && !is_always_uniform(editor, user);
            work.extend(editor.users(value).iter().filter(rises).map(|&user| (user, spread)));
            let block = editor.position(value).block;
            let parts = value == editor.terminator(block) && editor[block].succs.len() > 1;
            if !parts || spread != Spread::Divergent || gave_up {
                continue;
            }
            let mut found = self.joins.diverge_at(editor, cfg, block, fuel);
            fuel = fuel.saturating_sub(found.work);
            for header in found.loops {
                if fuel > 0 && !std::mem::replace(&mut has_divergent_exit[header], true) {
                    fuel = fuel.saturating_sub(cfg.loop_blocks(header).len());
                    let is_outside = |_, reader| {
                        fuel = fuel.saturating_sub(1);
                        !cfg.loop_contains(header, reader)
                    };
                    add_temporal_divergence(
                        editor,
                        is_always_uniform,
                        cfg.loop_blocks(header),
                        is_outside,
                        &mut work,
                    );
                }
            }
            if fuel == 0 || cfg.irreducible {
                gave_up = true;
                (fuel == 0).then(|| WORK_PER_BLOCK.reach());
                found.joins.clone_from(&cfg.order);
                let is_outside = |home, reader| cfg.loop_left(home, reader).is_some();
                add_temporal_divergence(
                    editor,
                    is_always_uniform,
                    &cfg.order,
                    is_outside,
                    &mut work,
                );
            }
            for join in found.joins {
                if !std::mem::replace(&mut self.is_join[join], true) {
                    let chooses = editor.phis(join).filter(|&phi| has_choice(editor, phi));
                    work.extend(chooses.map(|phi| (phi, Spread::Divergent)));
                }
            }
        }
    }

    /// Also for an instruction that was added after the analysis.
    pub fn spread(&self, editor: &Editor, value: Value) -> Spread {
        self.spread_within(editor, value, MAX_DEPTH)
    }

    fn spread_within(&self, editor: &Editor, value: Value, depth: u32) -> Spread {
        let inst = &editor[value];
        if let Some(&known) = self.spread.get(value) {
            return known;
        }
        let Some(block) = inst.block else { return Spread::Scalar };
        if self.sources.is_foreign || depth == 0 || (inst.op == Op::Phi && self.is_join[block]) {
            return Spread::Divergent;
        }
        let mut spread = (self.sources.own_spread)(editor, value);
        for &arg in &inst.args {
            if spread < Spread::Divergent {
                spread = spread.max(self.spread_within(editor, arg, depth - 1));
            }
        }
        spread
    }

    /// How many vector registers hold a value. A boolean is a mask in scalar ones.
    pub fn vgprs(&self, editor: &Editor, value: Value) -> u32 {
        let ty = editor[value].ty;
        let is_scalar = ty.is_bool() || self.spread(editor, value) == Spread::Scalar;
        if is_scalar {
            0
        } else {
            (self.sources.word_count)(&editor.tables, ty, self.sources.most_words)
        }
    }

    pub fn is_divergent(&self, editor: &Editor, value: Value) -> bool {
        self.spread(editor, value) == Spread::Divergent
    }

    /// Whether lanes may take different edges out of the block.
    pub fn has_divergent_branch(&self, editor: &Editor, block: Block) -> bool {
        editor[block].succs.len() > 1 && self.is_divergent(editor, editor.terminator(block))
    }
}

fn has_choice(editor: &Editor, phi: Value) -> bool {
    let is_real = |&&arg: &&Value| arg != phi && !matches!(editor[arg].op, Op::Undef | Op::Poison);
    let mut real = editor[phi].args.iter().filter(is_real);
    real.next().is_some_and(|&first| real.any(|&arg| !editor.same(first, arg)))
}

/// Marks the instructions outside a loop that read its values, each lane that of its own last trip.
/// `is_outside` is given the blocks of a value and of its reader.
fn add_temporal_divergence(
    editor: &Editor,
    is_always_uniform: fn(&Editor, Value) -> bool,
    blocks: &[Block],
    mut is_outside: impl FnMut(Block, Block) -> bool,
    work: &mut Vec<(Value, Spread)>,
) {
    for &block in blocks {
        for &user in editor[block].insts.iter().flat_map(|&value| editor.users(value)) {
            if is_outside(block, editor.position(user).block) && !is_always_uniform(editor, user) {
                work.push((user, Spread::Divergent));
            }
        }
    }
}
