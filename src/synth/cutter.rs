//! Decides what a cut takes: the values that become its ops and its inputs, and the guards that tell of them.

use itertools::Itertools;

use super::exhaustive::{FEW_INPUTS, size};
use super::guards::{Guard, guards, place_of_reads, region};
use crate::analysis::facts::{self, FactTable, Facts, Range};
use crate::ir::slice::Domain;
use crate::ir::{Args, Editor, Flags, Limit, Op, Position, Value, eval};

const DYING: Limit = Limit::new("synthesis-ops", 20);
const INPUTS: Limit = Limit::new("synthesis-inputs", 8);
const GUARDS: Limit = Limit::new("synthesis-guards", 4);
/// So many users of each value are looked at, for what else is computed from it.
const USERS: usize = 12;
/// How many ops may lie between a guard and the value that it tells of.
const GUARD_DEPTH: u32 = 4;
/// An input with at most this many values counts as one of few.
const SMALL_DOMAIN: u128 = 257;
/// The bits that stand for a value that is no integer. One would tell two apart, and more spare guesses.
pub(super) const OPAQUE_BITS: u32 = 2;
/// The search computes in machine words.
const MAX_ROOT_BITS: u32 = 64;

/// A function, as it is now.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub editor: &'a Editor,
    pub facts: &'a FactTable,
    pub assumes: &'a [Value],
    /// Whether only an assume needs a value, so that it leaves no code.
    pub is_ephemeral: &'a dyn Fn(Value) -> bool,
    pub may_freeze: bool,
    pub has_halves: bool,
}

#[derive(Clone, Copy)]
pub struct Site {
    pub root: Value,
    /// An operand whose other users are replaced at the same time, so that it goes.
    pub evicted: Option<Value>,
    /// With the index of a predecessor of its block, the root as it is when control comes from there.
    pub edge: Option<usize>,
}

impl Site {
    pub fn of(root: Value) -> Self {
        Self { root, evicted: None, edge: None }
    }

    /// Where a guess is built.
    pub(super) fn place(self, editor: &Editor) -> Position {
        match self.edge {
            Some(slot) => editor.end_of(editor[editor.position(self.root).block].preds[slot]),
            None => editor.place_of(self.root),
        }
    }

    /// Whether it is replaced by itself, and not as one of several in one edit.
    pub(super) fn is_alone(self) -> bool {
        self.evicted.is_none() && self.edge.is_none()
    }
}

/// How much of a function a cut takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// As much as has so few inputs that each can be tried.
    Few,
    /// What only the root needs.
    Own,
    /// Also a few ops that have other users.
    Near,
    Far,
    /// As `Far`, and it looks through the freezes that only the root needs. There must be one.
    Thawed,
}

impl Extent {
    /// How many ops with other users it looks into, and how many it takes from beside the root.
    fn reach(self) -> [usize; 2] {
        match self {
            Self::Own => [0, 2],
            Self::Few | Self::Near => [4, 3],
            Self::Far | Self::Thawed => [14, 6],
        }
    }
}

pub(super) struct Cutter<'a> {
    pub(super) scope: Scope<'a>,
    pub(super) site: Site,
    extent: Extent,
    pub(super) at: Position,
    pub(super) guards: Vec<Guard>,
    pub(super) dying: Vec<Value>,
    /// The values that become ops, and those that become inputs.
    pub(super) inside: Vec<Value>,
    leaves: Vec<Value>,
}

impl<'a> Cutter<'a> {
    pub(super) fn choose(scope: Scope<'a>, site: Site, extent: Extent) -> Option<Self> {
        let (editor, root) = (scope.editor, site.root);
        let (block, ty) = (editor[root].block?, editor[root].ty);
        let fits = ty.int_width().map_or(!ty.is_vector(), |width| width <= MAX_ROOT_BITS);
        (fits && !(scope.is_ephemeral)(root) && !editor.users(root).is_empty()).then_some(())?;
        let at = site.place(editor);
        let (guards, dying, inside, leaves) = Default::default();
        let mut cutter = Self { scope, site, extent, at, guards, dying, inside, leaves };
        cutter.operands(root)?;
        cutter.dying = cutter.dying_through(|value| cutter.operands(value).is_some());
        let has_freeze = cutter.dying.iter().any(|&it| editor[it].op == Op::Freeze);
        (extent != Extent::Thawed || has_freeze).then_some(())?;

        if !ty.is_vector() {
            let place =
                site.edge.map_or_else(|| place_of_reads(editor, root), |_| (at, Some(block)));
            cutter.guards = self::guards(editor, scope.assumes, place);
        }
        cutter.grow()?;
        // What an input is computed from may be needed for that input, which a guess may read.
        cutter.dying = cutter.dying_through(|value| cutter.inside.contains(&value));
        let is_kept_freeze =
            |it: &Value| editor[*it].op == Op::Freeze && !cutter.dying.contains(it);
        (!cutter.inside.iter().any(is_kept_freeze)).then_some(())?;
        cutter.keep_telling_guards();
        cutter.add_siblings();
        let is_lone = cutter.inside.len() == 1 && cutter.guards.is_empty() && site.is_alone();
        (!is_lone || extent == Extent::Far || editor[root].op == Op::Phi).then_some(cutter)
    }

    /// On an edge, a phi of the root's block is what that edge brings.
    pub(super) fn resolved(&self, value: Value) -> Value {
        let (editor, inst) = (self.scope.editor, &self.scope.editor[value]);
        match self.site.edge {
            Some(slot) if inst.op == Op::Phi && inst.block == editor[self.site.root].block => {
                inst.args[slot]
            }
            _ => value,
        }
    }

    pub(super) fn is_constant(&self, value: Value) -> bool {
        let inst = &self.scope.editor[value];
        inst.ty.is_int() && matches!(inst.op, Op::Int(_) | Op::Poison)
    }

    /// Whether its attributes make it neither poison nor undefined, whatever its operands are.
    fn is_plain(&self, value: Value) -> bool {
        let (editor, inst) = (self.scope.editor, &self.scope.editor[value]);
        let is_idle = |attributes| {
            let any = |&arg: &Value| Facts::unknown(Facts::width_of(editor[arg].ty));
            let args: Vec<Facts> = inst.args.iter().map(any).collect();
            let facts = facts::transfer(inst.op, Flags::NONE, inst.ty, &args);
            inst.ty.is_int() && facts.with_attributes(attributes).same_values(&facts)
        };
        inst.attributes
            .as_deref()
            .is_none_or(|it| !it.imply_ub() && (!it.make_poison() || is_idle(it)))
    }

    /// All but constants that the value is computed from, if it can be an op of a slice.
    fn operands(&self, value: Value) -> Option<Args> {
        let (editor, inst) = (self.scope.editor, &self.scope.editor[value]);
        let lanes = editor[self.site.root].ty.lanes;
        let is_int = |&it: &Value| editor[it].ty.is_int() && editor[it].ty.lanes == lanes;
        let args = match inst.op {
            Op::ExtractValue(_) if lanes == 0 => {
                let pair = &editor[inst.args[0]];
                (matches!(pair.op, Op::WithOverflow(_)) && pair.attributes.is_none())
                    .then(|| pair.args.clone())
                    .filter(|args| args.iter().all(is_int))?
            }
            Op::Phi if !inst.ty.is_vector() && lanes == 0 && inst.flags.is_empty() => {
                let lasts =
                    region(editor, inst.block?)?.into_iter().map(|it| editor.terminator(it));
                let tested = lasts.filter_map(|last| editor[last].args.first().copied());
                inst.args.iter().copied().chain(tested).collect()
            }
            Op::Select if inst.flags.is_empty() && inst.ty.lanes == lanes => {
                is_int(&inst.args[0]).then(|| inst.args.clone())?
            }
            _ if inst.args.is_empty() || !is_int(&value) || !inst.args.iter().all(is_int) => {
                return None;
            }
            Op::Freeze if self.extent == Extent::Thawed && self.dying.contains(&value) => {
                inst.args.clone()
            }
            op => {
                let from = editor[inst.args[0]].ty.lane_bits();
                eval::evaluate(op, Flags::NONE, &[0, 1, 0], from, inst.ty.lane_bits())?;
                inst.args.clone()
            }
        };
        let resolved = args.into_iter().map(|arg| self.resolved(arg));
        self.is_plain(value)
            .then(|| resolved.filter(|&arg| !self.is_constant(arg)).unique().collect())
    }

    /// The root, and the values whose every use leads to it through ops that are `open`.
    fn dying_through(&self, is_open: impl Fn(Value) -> bool) -> Vec<Value> {
        let (editor, Site { root, evicted, .. }) = (self.scope.editor, self.site);
        let (mut dying, mut passed) =
            (Vec::from_iter([root].into_iter().chain(evicted)), Vec::new());
        let mut next = 0;
        while let Some(&value) = dying.get(next) {
            next += 1;
            let args = match self.resolved(value) {
                incoming if incoming != value => Args::from_slice(&[incoming]),
                _ if matches!(editor[value].op, Op::WithOverflow(_)) || is_open(value) => {
                    editor[value].args.clone()
                }
                _ => continue,
            };
            passed.push(value);
            for arg in args {
                let users = editor.users(arg);
                let dies = editor.is_live(arg)
                    && !editor.has_side_effects(arg)
                    && !dying.contains(&arg)
                    && users.len() <= DYING.most
                    && users.iter().all(|user| passed.contains(user));
                if dies && DYING.allows(dying.len() + 1) {
                    dying.push(arg);
                }
            }
        }
        dying
    }

    /// With what the guards say of the value itself.
    fn facts(&self, value: Value) -> Facts {
        let editor = self.scope.editor;
        let mut facts = self.scope.facts[value];
        for guard in &self.guards {
            let (test, width) = (&editor[guard.value], facts.width);
            let implied = match (test.op, guard.outcome(editor)) {
                _ if guard.value == value && guard.is_among => {
                    guard.numbers.iter().map(|&it| Facts::exactly(it, width)).reduce(Facts::join)
                }
                (Op::ICmp(pred), Some(holds)) if test.args[0] == value => {
                    let pred = if holds { pred } else { pred.inverse() };
                    let bound = editor.int(test.args[1]).map(|it| Range { low: it, high: it });
                    let range = bound.and_then(|bound| Range::satisfying(pred, bound, width));
                    range.map(|range| Facts::in_range(range.low, range.high, width))
                }
                _ => None,
            };
            if let Some(implied) = implied {
                facts = Facts { not_poison: true, ..facts.narrowed(implied) };
            }
        }
        facts
    }

    pub(super) fn domain(&self, value: Value) -> Domain {
        let (editor, known) = (self.scope.editor, self.facts(value));
        let Facts { width, zeros, ones, range, .. } =
            if editor[value].ty.is_int() { known } else { Facts::unknown(OPAQUE_BITS) };
        // What is known of a value that has not been computed may admit nothing else.
        let may_be_poison = !known.not_poison || !editor.is_available(value, self.at);
        Domain { width, zeros, ones, low: range.low, span: range.span(width), may_be_poison }
    }

    fn has_few_values(&self, value: Value, depth: u32) -> bool {
        size(&self.domain(value)) <= SMALL_DOMAIN
            || depth > 0
                && self.operands(value).is_some_and(|operands| {
                    operands.iter().all(|&it| self.has_few_values(it, depth - 1))
                })
    }

    fn contains(&self, value: Value) -> bool {
        self.inside.contains(&value) || self.leaves.contains(&value)
    }

    /// Makes an op of the value, unless that takes too many inputs.
    fn open(&mut self, value: Value) -> Option<()> {
        let mut new = self.operands(value)?;
        let is_few = |&it: &Value| self.has_few_values(it, GUARD_DEPTH);
        (self.extent != Extent::Few || new.iter().all(is_few)).then_some(())?;
        let mut leaves: Vec<Value> =
            self.leaves.iter().copied().filter(|&it| it != value).collect();
        new.retain(|it| !self.inside.contains(it));
        for operand in new {
            leaves.extend((!leaves.contains(&operand)).then_some(operand));
        }
        INPUTS.allows(leaves.len()).then_some(())?;
        self.inside.push(value);
        self.leaves = leaves;
        Some(())
    }

    fn grow(&mut self) -> Option<()> {
        self.open(self.site.root)?;
        let ([mut shared, _], mut closed, mut last_few) = (self.extent.reach(), Vec::new(), None);
        loop {
            if self.extent == Extent::Few {
                let sizes = self.leaves.iter().map(|&leaf| size(&self.domain(leaf)));
                if sizes.fold(1, u128::saturating_mul) <= FEW_INPUTS {
                    last_few = Some((self.inside.len(), self.leaves.clone()));
                }
            }
            let open = || self.leaves.iter().copied().filter(|it| !closed.contains(it));
            let own = open().find(|it| self.dying.contains(it));
            let Some(next) = own.or_else(|| open().next().filter(|_| shared > 0)) else { break };
            match self.open(next) {
                Some(()) => shared -= usize::from(own.is_none()),
                None => closed.push(next),
            }
        }
        if self.extent == Extent::Few {
            let (count, leaves) = last_few?;
            self.inside.truncate(count);
            self.leaves = leaves;
        }
        Some(())
    }

    /// Whether the value is in the cut, or is computed in a few ops from one that is.
    fn touches(&self, value: Value, depth: u32) -> bool {
        self.contains(value)
            || depth > 0
                && self.scope.editor[value].op != Op::Phi
                && self
                    .operands(value)
                    .is_some_and(|operands| operands.iter().any(|&it| self.touches(it, depth - 1)))
    }

    /// Adds the ops that lead from the cut to the value.
    fn connect(&mut self, value: Value, depth: u32) {
        if self.contains(value) {
            return;
        }
        match self.touches(value, depth).then(|| self.operands(value)).flatten() {
            Some(operands) => {
                operands.into_iter().for_each(|it| self.connect(it, depth - 1));
                self.inside.push(value);
            }
            None => self.leaves.push(value),
        }
    }

    fn keep_telling_guards(&mut self) {
        let (mut rest, mut kept) = (std::mem::take(&mut self.guards), Vec::new());
        // One guard may bring in a value of which another tells.
        for _ in 0..if self.extent.reach()[0] > Extent::Near.reach()[0] { 2 } else { 1 } {
            rest.retain(|guard| {
                if !self.touches(guard.value, GUARD_DEPTH) || !GUARDS.allows(kept.len() + 1) {
                    return true;
                }
                let (ops, inputs) = (self.inside.len(), self.leaves.len());
                self.connect(guard.value, GUARD_DEPTH);
                let most = if self.extent == Extent::Few { inputs } else { INPUTS.most };
                if self.leaves.len() <= most {
                    kept.push(guard.clone());
                    return false;
                }
                self.inside.truncate(ops);
                self.leaves.truncate(inputs);
                true
            });
        }
        self.guards = kept;
    }

    /// Adds values that the program has at hand, and that are computed from the cut alone.
    fn add_siblings(&mut self) {
        let (editor, most) = (self.scope.editor, self.inside.len() + self.extent.reach()[1]);
        let mut work: Vec<Value> = self.inside.iter().chain(&self.leaves).copied().collect();
        while let Some(value) = work.pop() {
            for &user in editor.users(value).iter().take(USERS) {
                let is_at_hand = self.inside.len() < most
                    && !self.contains(user)
                    && !self.dying.contains(&user)
                    && editor.is_available(user, self.at)
                    && !(self.scope.is_ephemeral)(user);
                if is_at_hand && matches!(editor[user].op, Op::WithOverflow(_)) {
                    work.push(user);
                } else if is_at_hand
                    && editor[user].op != Op::Phi
                    && self
                        .operands(user)
                        .is_some_and(|all| all.iter().all(|&it| self.contains(it)))
                {
                    self.inside.push(user);
                    work.push(user);
                }
            }
        }
    }
}
