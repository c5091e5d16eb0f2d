//! Improves the function one value at a time, with what the e-graph offers for each.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::ledger::Mark;
use super::plan::{Builder, Instances, Planner, Source, Way, reasons_between};
use super::repeated_reads::freeze_repeated_reads;
use super::{Cause, Fate, Ledger};
use crate::analysis::facts::FactTable;
use crate::cost::{Price, Pricer};
use crate::egraph::{Graph, Id, Offer, Premise, Reason, Saturated};
use crate::ir::{Change, Editor, Op, Position, Value};
use crate::rules::{Builtin, RuleSet};

/// A shared value is worth getting rid of if it has at most this many users left.
const MAX_OTHER_USERS: usize = 4;

/// How hard extraction looks.
#[derive(Clone, Copy, Debug)]
pub struct Breadth {
    /// Sweeps over the function.
    pub passes: u32,
    /// Ways that are priced for each value.
    pub ways: usize,
    /// Takes what rules offer for a freeze even at a loss, for the next round to gain from.
    pub pushes_freezes: bool,
}

/// A value with all its uses, or one operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Target {
    value: Value,
    operand: Option<usize>,
}

#[derive(Clone, Copy)]
struct Candidate<'g> {
    way: Way<'g>,
    /// The class that was asked for, and why it may stand in.
    asked: Id,
    reason: Reason,
}

impl<'g> Candidate<'g> {
    fn premises(self, planner: &Planner<'g>, editor: &Editor, at: Position) -> Vec<Premise> {
        let mut premises = vec![Premise::Offer(self.reason, self.asked)];
        planner.premises(editor, (self.asked, self.way), at, &mut premises);
        premises
    }
}

/// The ways to rewrite one target, most promising first.
struct Options<'g> {
    target: Target,
    at: Position,
    planner: Planner<'g>,
    candidates: Vec<Candidate<'g>>,
}

/// `undef_facts` are the function's true facts, if the graph was saturated as if no input were undef.
pub fn extract(
    ledger: &mut Ledger,
    saturated: &Saturated,
    rules: &RuleSet,
    breadth: Breadth,
    undef_facts: Option<&FactTable>,
) {
    let graph = &saturated.graph;
    let mut instances = Instances::default();
    for (index, class) in saturated.classes.iter().enumerate() {
        if let Some(class) = class.filter(|_| !ledger.editor[Value::new(index)].op.is_constant()) {
            instances.add(Value::new(index), graph.find(class));
        }
    }
    let mut offers: FxHashMap<Target, SmallVec<[Offer; 1]>> = FxHashMap::default();
    for &offer in &saturated.offers {
        offers
            .entry(Target { value: offer.value, operand: offer.operand })
            .or_default()
            .push(offer);
    }
    let mut extractor = Extractor {
        ledger,
        graph,
        instances,
        offers,
        breadth,
        undef_facts,
        reasons: Vec::new(),
        premises: Vec::new(),
    };
    let start = extractor.checkpoint();
    for pass in 0..breadth.passes {
        let before = extractor.ledger.editor.journal().len();
        let values = extractor
            .ledger
            .editor
            .schedule()
            .into_iter()
            .rev()
            .map(|value| Target { value, operand: None });
        let operands = saturated.offers.iter().filter(|offer| pass == 0 && offer.operand.is_some());
        for target in values
            .chain(operands.map(|offer| Target { value: offer.value, operand: offer.operand }))
        {
            extractor.improve(target);
        }
        if extractor.ledger.editor.journal().len() == before {
            break;
        }
    }
    // A later edit can make an earlier one read an input again.
    if extractor.freeze_repeated_reads(start, false).is_none() {
        extractor.undo(start);
    }
    for reason in extractor.reasons {
        match reason {
            Reason::Input => {}
            Reason::Rule(index) => ledger.tally.count(&rules.rule(index as usize).name),
            Reason::Builtin(rule) => ledger.tally.count(rule.name()),
        }
    }
}

struct Extractor<'a, 'm, 'g> {
    ledger: &'a mut Ledger<'m>,
    graph: &'g Graph,
    instances: Instances,
    offers: FxHashMap<Target, SmallVec<[Offer; 1]>>,
    breadth: Breadth,
    undef_facts: Option<&'a FactTable>,
    /// Of the rewrites in place now.
    reasons: Vec<Reason>,
    /// The same in full, if trials are recorded.
    premises: Vec<Premise>,
}

#[derive(Clone, Copy)]
struct Checkpoint {
    mark: Mark,
    reasons: usize,
    premises: usize,
}

impl<'g> Extractor<'_, '_, 'g> {
    fn checkpoint(&mut self) -> Checkpoint {
        Checkpoint {
            mark: self.ledger.mark(),
            reasons: self.reasons.len(),
            premises: self.premises.len(),
        }
    }

    fn undo(&mut self, checkpoint: Checkpoint) {
        self.ledger.undo(checkpoint.mark);
        self.instances.truncate(self.ledger.editor.values.len());
        self.reasons.truncate(checkpoint.reasons);
        self.premises.truncate(checkpoint.premises);
    }

    fn log_trial(&mut self, start: Checkpoint, target: Target, fate: Fate) {
        let cause = || Cause::Form(target.value, self.premises[start.premises..].to_vec());
        self.ledger.log_trial(start.mark, fate, cause);
    }

    fn freeze_repeated_reads(&mut self, start: Checkpoint, is_trial: bool) -> Option<()> {
        let Some(facts) = self.undef_facts else { return Some(()) };
        let edits = self.ledger.edits_since(start.mark).len();
        let length = self.ledger.editor.journal().len() - edits;
        if freeze_repeated_reads(self.ledger, facts, length, is_trial)? > 0 {
            self.reasons.push(Reason::Builtin(Builtin::AddFreeze));
        }
        Some(())
    }

    fn improve(&mut self, target: Target) {
        let Some(options) = self.options(target, None) else { return };
        let start = self.checkpoint();
        let is_forced = self.breadth.pushes_freezes
            && self.ledger.editor[target.value].op == Op::Freeze
            && target.operand.is_none();
        let Some(best) = self.cheapest(&options, true) else { return };
        if self.rewrite(&options, best, true).is_none() {
            return self.undo(start);
        }
        let is_kept = self.ledger.pays(start.mark) || is_forced;
        self.log_trial(start, target, if is_kept { Fate::Kept } else { Fate::NoGain });
        if !is_kept {
            self.undo(start);
        }
    }

    fn options(&mut self, target: Target, banned: Option<Value>) -> Option<Options<'g>> {
        let (editor, graph) = (&self.ledger.editor, self.graph);
        if !editor.is_live(target.value) || self.ledger.pricer.is_ephemeral(target.value) {
            return None;
        }
        let own = self.instances.class(target.value).filter(|_| target.operand.is_none());
        let is_alone = |class: Id| {
            graph.edges(class).next().is_none()
                && graph.nodes(class).nth(1).is_none()
                && self.instances.of(class).nth(1).is_none()
        };
        let own = own.filter(|&class| !is_alone(class) || graph.literal(class).is_some());
        let offers = self
            .offers
            .get(&target)
            .into_iter()
            .flatten()
            .map(|offer| (graph.find(offer.class), offer.reason));
        let asked: SmallVec<[(Id, Reason); 2]> =
            own.map(|class| (class, Reason::Input)).into_iter().chain(offers).collect();
        if asked.is_empty() {
            return None;
        }
        let (old, uses, at) = match target.operand {
            Some(slot) => {
                (editor[target.value].args[slot], 1, editor.use_position(target.value, slot))
            }
            None => (target.value, editor.users(target.value).len(), editor.place_of(target.value)),
        };
        // All readers of a freeze must agree, which reading each input once does not bring about.
        if self.undef_facts.is_some() && editor[old].op == Op::Freeze {
            return None;
        }
        if uses == 0 || (target.operand.is_none() && !self.ledger.may_replace(old)) {
            return None;
        }
        self.ledger.mark();
        let mut planner = Planner::new(graph, self.ledger, old, uses, banned);
        let mut candidates = Vec::new();
        for (asked, reason) in asked {
            let ways = planner.ways(self.ledger, &self.instances, asked, at);
            candidates.extend(ways.into_iter().map(|way| Candidate { way, asked, reason }));
        }
        if self.ledger.judge.is_chaotic() {
            candidates.sort_by_cached_key(|_| self.ledger.judge.perceive(0));
        } else {
            let pricer = &self.ledger.pricer;
            let limit =
                planner.saving() + pricer.in_block(pricer.model.thresholds.estimate, at.block);
            if self.ledger.trials.is_some() && banned.is_none() {
                for dear in candidates.iter().filter(|candidate| candidate.way.estimate > limit) {
                    let cause = Cause::Form(old, dear.premises(&planner, &self.ledger.editor, at));
                    self.ledger.log_unpriced(cause, dear.way.estimate - planner.saving());
                }
            }
            candidates.retain(|candidate| {
                candidate.way.estimate <= limit
                    && !self.is_as_it_stands(&planner, candidate.way, old, at)
            });
            candidates.sort_by_key(|candidate| candidate.way.estimate);
        }
        candidates.truncate(self.breadth.ways);
        Some(Options { target, at, planner, candidates })
    }

    /// Whether a way would only build `value` again.
    fn is_as_it_stands(&self, planner: &Planner, way: Way, value: Value, at: Position) -> bool {
        let Source::Computed(node) = way.source else { return false };
        let (editor, inst) = (&self.ledger.editor, &self.ledger.editor[value]);
        let is_operand = |(slot, _): (usize, &Id)| match planner
            .operand(editor, node, slot, at)
            .map(|way| way.source)
        {
            Some(Source::Existing(existing)) => inst.args.contains(&existing),
            Some(Source::Computed(constant)) => inst
                .args
                .iter()
                .any(|&arg| constant.args.is_empty() && constant.op() == Some(editor[arg].op)),
            None => false,
        };
        node.reason == Reason::Input
            && self.instances.class(value) == Some(way.class)
            && !node.args.is_empty()
            && node.args.iter().enumerate().all(is_operand)
    }

    /// The candidate that leaves the function cheapest. The function is as it was afterwards.
    fn cheapest(&mut self, options: &Options<'g>, follows_up: bool) -> Option<Candidate<'g>> {
        if let [only] = options.candidates[..] {
            return Some(only);
        }
        let start = self.checkpoint();
        let mut best: Option<(Price, Candidate)> = None;
        for &candidate in &options.candidates {
            if self.rewrite(options, candidate, follows_up).is_some() {
                let change = self.ledger.change_since(start.mark);
                if follows_up {
                    self.log_trial(start, options.target, Fate::Compared);
                }
                let change = self.ledger.judge.perceive(change);
                best = best.filter(|best| best.0 <= change).or(Some((change, candidate)));
            }
            self.undo(start);
        }
        let is_hopeless = |change: Price| {
            follows_up
                && self.ledger.is_hopeless(change)
                && !self.breadth.pushes_freezes
                && self.ledger.trials.is_none()
        };
        best.filter(|best| !is_hopeless(best.0)).map(|best| best.1)
    }

    fn rewrite(
        &mut self,
        options: &Options<'g>,
        candidate: Candidate<'g>,
        follows_up: bool,
    ) -> Option<()> {
        let start = self.checkpoint();
        let Target { value, operand } = options.target;
        if self.ledger.trials.is_some() {
            self.premises.extend(candidate.premises(
                &options.planner,
                &self.ledger.editor,
                options.at,
            ));
        }
        let editor = &mut self.ledger.editor;
        let old = operand.map_or(value, |slot| editor[value].args[slot]);
        let was_freeze = editor[old].op == Op::Freeze;
        let mut builder = Builder {
            origin: editor.origin_of(old),
            editor,
            instances: &self.instances,
            built: SmallVec::new(),
            reasons: vec![candidate.reason],
        };
        builder.reasons.extend(reasons_between(self.graph, candidate.asked, candidate.way.class));
        let new = options.planner.build(candidate.way, options.at, &mut builder)?;
        let Builder { editor, built, mut reasons, .. } = builder;
        match operand {
            Some(slot) => editor.set_operand(value, slot, new),
            None => editor.replace(value, new),
        }
        // What stands for a freeze has made a choice, and so is not to be built a second time.
        for &(class, instance) in built.iter().filter(|_| !was_freeze) {
            let editor = &self.ledger.editor;
            let is_superseded = |&other: &Value| {
                editor.is_live(other) && editor.is_available(instance, editor.position(other))
            };
            for other in self.instances.of(class).filter(is_superseded).collect::<Vec<_>>() {
                let are_live = [instance, other].iter().all(|&it| self.ledger.editor.is_live(it));
                // A copy that stays for lack of fuel is merged when values are numbered.
                if are_live && self.ledger.may_replace(other) {
                    self.ledger.editor.replace(other, instance);
                }
            }
            self.instances.add(instance, class);
        }
        self.ledger.legalize(start.mark).then_some(())?;
        let mut seen = Vec::new();
        reasons.retain(|reason| {
            !seen.contains(reason) && {
                seen.push(*reason);
                true
            }
        });
        self.reasons.extend(reasons);
        if follows_up {
            self.follow_up(start);
            self.freeze_repeated_reads(start, true)?;
        }
        Some(())
    }

    /// A shared value saves nothing until its last user lets go of it, so the others are rewritten too.
    fn follow_up(&mut self, start: Checkpoint) {
        let alone = self.ledger.change_since(start.mark);
        let editor = &self.ledger.editor;
        let mut shared: SmallVec<[Value; 4]> = SmallVec::new();
        let mut added: SmallVec<[Value; 8]> = SmallVec::new();
        for edit in self.ledger.edits_since(start.mark) {
            match *edit {
                Change::Removed { value, .. } => {
                    shared.extend(editor[value].args.iter().copied().take(MAX_OTHER_USERS))
                }
                Change::Operand { old, .. } => shared.push(old),
                Change::Added(value) => added.push(value),
                _ => {}
            }
        }
        let can_go = |value: &mut Value| {
            let users = editor.users(*value);
            let is_rewritable = |user: &Value| {
                !added.contains(user)
                    && (!editor.is_pinned(*user) || self.ledger.pricer.is_ephemeral(*user))
            };
            editor.is_live(*value)
                && editor.is_removable(*value)
                && users.len() <= MAX_OTHER_USERS
                && users.iter().all(is_rewritable)
        };
        shared.sort_unstable();
        shared.dedup();
        shared.retain(can_go);
        if alone < -Pricer::once(self.ledger.pricer.model.thresholds.rewrite)
            || self.ledger.judge.is_chaotic()
        {
            return;
        }
        for value in shared {
            let before = self.checkpoint();
            if self.evict(value).is_none() || self.ledger.change_since(before.mark) >= 0 {
                self.undo(before);
            }
        }
    }

    fn evict(&mut self, shared: Value) -> Option<()> {
        for _ in 0..MAX_OTHER_USERS {
            let Some(&user) = self.ledger.editor.users(shared).iter().min() else { break };
            let options = self.options(Target { value: user, operand: None }, Some(shared))?;
            let best = self.cheapest(&options, false)?;
            self.rewrite(&options, best, false)?;
        }
        Some(())
    }
}
