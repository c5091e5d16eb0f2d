//! Improves the function one value at a time, with what the e-graph offers for each.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::plan::{Builder, Instances, Planner, Supply, Way, reasons_between};
use super::repeated_reads::freeze_repeated_reads;
use crate::analysis::facts::FactTable;
use crate::cost::{Price, price_of};
use crate::edit::{self, Bar, Fate, Mark, Transaction};
use crate::egraph::{Graph, Id, Offer, Premise, Reason, Saturated, Tree};
use crate::ir::{Change, Editor, Limit, Op, Position, Value};
use crate::rules::{Builtin, RuleId, RuleSet};

/// A shared value is worth getting rid of if it has at most this many users left.
const MAX_OTHER_USERS: Limit = Limit::new("evicted-users", 4);

#[derive(Clone, Debug)]
pub enum Cause {
    /// A pass's rule.
    Builtin(RuleId),
    /// A form from the e-graph, for this value. The first premises lead to the form's root.
    Form(Value, Vec<Premise>),
}

pub type Trial = edit::Trial<Cause>;

/// How hard extraction looks.
#[derive(Clone, Copy, Debug)]
pub struct Breadth {
    /// Sweeps over the function.
    pub sweeps: u32,
    /// Ways that are priced for each value.
    pub ways: usize,
    /// Takes what rules offer for a freeze even at a loss, for the next round to gain from.
    pub pushes_freezes: bool,
}

/// A value with all its uses, or one operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Site {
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

/// The ways to rewrite one site, most promising first.
struct Choices<'g> {
    site: Site,
    at: Position,
    planner: Planner<'g>,
    candidates: Vec<Candidate<'g>>,
}

/// The extraction of one round, from the graph of each part in turn.
pub struct Extraction<'a, 'm> {
    rules: &'m RuleSet,
    breadth: Breadth,
    undef_facts: Option<&'a FactTable>,
    /// The length of the journal before the first part.
    length: Option<usize>,
    /// The float ops that trees have looked into, once it is their turn.
    in_trees: FxHashSet<Value>,
}

impl<'a, 'm> Extraction<'a, 'm> {
    /// `undef_facts` are the function's true facts, if the graphs were saturated as if no input were undef.
    pub fn new(rules: &'m RuleSet, breadth: Breadth, undef_facts: Option<&'a FactTable>) -> Self {
        Self { rules, breadth, undef_facts, length: None, in_trees: FxHashSet::default() }
    }

    /// Returns its trials, if the transaction records any.
    pub fn extract(
        &mut self,
        transaction: &mut Transaction<'m>,
        saturated: &Saturated,
    ) -> Vec<Trial> {
        let Self { rules, breadth, undef_facts, .. } = *self;
        let graph = &saturated.graph;
        let mut instances = Instances::default();
        for (index, class) in saturated.classes.iter().enumerate() {
            if let Some(class) =
                class.filter(|_| !transaction.editor[Value::new(index)].op.is_constant())
            {
                instances.add(Value::new(index), graph.find(class));
            }
        }
        let mut offers: FxHashMap<Site, SmallVec<[Offer; 1]>> = FxHashMap::default();
        for &offer in &saturated.offers {
            offers
                .entry(Site { value: offer.value, operand: offer.operand })
                .or_default()
                .push(offer);
        }
        let mut extractor = Extractor {
            transaction,
            rules,
            trials: Vec::new(),
            graph,
            instances,
            offers,
            breadth,
            undef_facts,
            in_trees: &mut self.in_trees,
            is_in_tree: false,
            reasons: Vec::new(),
            premises: Vec::new(),
        };
        let (start, old_values) =
            (extractor.checkpoint(), extractor.transaction.editor.values.len());
        let round = *self.length.get_or_insert(start.mark.length);
        for sweep in 0..breadth.sweeps {
            let before = extractor.transaction.editor.journal().len();
            let editor = &extractor.transaction.editor;
            let built = (old_values..editor.values.len()).map(Value::new);
            let own = match &saturated.own {
                Some(own) => own.iter().copied().chain(built).collect(),
                None => editor.schedule(),
            };
            let values = own.into_iter().rev().map(|value| Site { value, operand: None });
            let operands =
                saturated.offers.iter().filter(|offer| sweep == 0 && offer.operand.is_some());
            for site in values
                .chain(operands.map(|offer| Site { value: offer.value, operand: offer.operand }))
            {
                extractor.improve(site);
            }
            if extractor.transaction.editor.journal().len() == before {
                break;
            }
        }
        extractor.improve_trees();
        // An edit can make an earlier one, even of another part, read an input again, and they are
        // right only together.
        let length = extractor.transaction.editor.journal().len();
        if extractor.freeze_repeated_reads(round, false).is_none() {
            extractor.undo(start);
        } else if extractor.transaction.editor.journal().len() > length {
            extractor.keep(start);
        }
        extractor.trials
    }
}

struct Extractor<'a, 'm, 'g> {
    transaction: &'a mut Transaction<'m>,
    rules: &'m RuleSet,
    trials: Vec<Trial>,
    graph: &'g Graph,
    instances: Instances,
    offers: FxHashMap<Site, SmallVec<[Offer; 1]>>,
    breadth: Breadth,
    undef_facts: Option<&'a FactTable>,
    in_trees: &'a mut FxHashSet<Value>,
    is_in_tree: bool,
    /// Of the rewrite that is being tried.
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
            mark: self.transaction.mark(),
            reasons: self.reasons.len(),
            premises: self.premises.len(),
        }
    }

    fn undo(&mut self, checkpoint: Checkpoint) {
        self.transaction.undo(checkpoint.mark);
        self.instances.truncate(self.transaction.editor.values.len());
        self.reasons.truncate(checkpoint.reasons);
        self.premises.truncate(checkpoint.premises);
    }

    fn keep(&mut self, start: Checkpoint) {
        let names = self.reasons.drain(..).filter_map(|reason| match reason {
            Reason::Input => None,
            Reason::Rule(index) => Some(&*self.rules.rule(index as usize).name),
            Reason::Builtin(rule) => Some(rule.id().name),
        });
        self.transaction.keep(start.mark, names);
    }

    fn log_trial(&mut self, start: Checkpoint, site: Site, fate: Fate) {
        if self.transaction.trials.is_some() {
            let cause = Cause::Form(site.value, self.premises[start.premises..].to_vec());
            let (change, transaction) =
                (self.transaction.change_since(start.mark), &self.transaction);
            let edits = transaction.edits_since(start.mark);
            self.trials.push(Trial::new(cause, fate, change, &transaction.editor, edits));
        }
    }

    fn freeze_repeated_reads(&mut self, length: usize, is_trial: bool) -> Option<()> {
        let Some(facts) = self.undef_facts else { return Some(()) };
        if freeze_repeated_reads(self.transaction, facts, self.in_trees, length, is_trial)? > 0 {
            self.reasons.push(Reason::Builtin(Builtin::AddFreeze));
        }
        Some(())
    }

    /// Trees come last, since any other rewrite may give one of their ops a second user.
    fn improve_trees(&mut self) {
        let (graph, editor) = (self.graph, &self.transaction.editor);
        let has_forms = |&(_, tree): &(&Value, &Tree)| {
            graph.edges(tree.class).next().is_some() || graph.literal(tree.class).is_some()
        };
        let mut trees: Vec<(&Value, &Tree)> = graph.trees.iter().filter(has_forms).collect();
        trees.retain(|tree| editor.is_live(*tree.0));
        trees.sort_by_key(|tree| {
            Reverse((
                editor.cfg().rank(editor.position(*tree.0).block),
                editor.position(*tree.0).order,
                *tree.0,
            ))
        });
        self.offers.clear();
        for (&value, tree) in trees {
            let editor = &self.transaction.editor;
            if !tree.inner.iter().all(|&it| editor.is_live(it) && editor.users(it).len() == 1) {
                continue;
            }
            for &inner in tree.inner.iter().filter(|&&it| self.in_trees.insert(it)) {
                self.instances.add_also(inner, graph.find(graph.trees[&inner].class));
            }
            let site = Site { value, operand: None };
            let offer = Offer { value, operand: None, class: tree.class, reason: Reason::Input };
            self.offers.insert(site, smallvec::smallvec![offer]);
            self.is_in_tree = true;
            self.improve(site);
        }
    }

    /// Whether the site is a freeze that gives way at any price, since its users gain only in the next round.
    fn is_forced(&self, site: Site) -> bool {
        let (editor, inst) = (&self.transaction.editor, &self.transaction.editor[site.value]);
        inst.op == Op::Freeze
            && site.operand.is_none()
            && (self.breadth.pushes_freezes || editor[inst.args[0]].op.is_constant())
    }

    fn improve(&mut self, site: Site) {
        let Some(choices) = self.choices(site, None) else { return };
        let start = self.checkpoint();
        let is_forced = self.is_forced(site);
        let Some(best) = self.cheapest(&choices, true) else { return };
        if self.rewrite(&choices, best, true).is_none() {
            return self.undo(start);
        }
        let is_kept = self.transaction.pays(start.mark, Bar::Rewrite) || is_forced;
        if self.transaction.trials.is_some() {
            self.log_trial(start, site, self.transaction.fate(start.mark, is_kept));
        }
        if is_kept { self.keep(start) } else { self.undo(start) }
    }

    fn choices(&mut self, site: Site, banned: Option<Value>) -> Option<Choices<'g>> {
        let (editor, graph) = (&self.transaction.editor, self.graph);
        if !editor.is_live(site.value) || self.transaction.pricer().is_ephemeral(site.value) {
            return None;
        }
        let own =
            self.instances.class(site.value).filter(|_| site.operand.is_none() && !self.is_in_tree);
        let is_alone = |class: Id| {
            graph.edges(class).next().is_none()
                && graph.nodes(class).nth(1).is_none()
                && self.instances.of(class).nth(1).is_none()
        };
        let own = own.filter(|&class| !is_alone(class) || graph.literal(class).is_some());
        let offers = self
            .offers
            .get(&site)
            .into_iter()
            .flatten()
            .map(|offer| (graph.find(offer.class), offer.reason));
        let asked: SmallVec<[(Id, Reason); 2]> =
            own.map(|class| (class, Reason::Input)).into_iter().chain(offers).collect();
        if asked.is_empty() {
            return None;
        }
        let (old, uses, at) = match site.operand {
            Some(slot) => (editor[site.value].args[slot], 1, editor.use_position(site.value, slot)),
            None => (site.value, editor.users(site.value).len(), editor.place_of(site.value)),
        };
        // All readers of a freeze must agree, which reading each input once does not bring about.
        if self.undef_facts.is_some() && editor[old].op == Op::Freeze {
            return None;
        }
        if uses == 0 || (site.operand.is_none() && !self.transaction.may_replace(old)) {
            return None;
        }
        self.transaction.mark();
        let mut planner = Planner::new(graph, self.transaction, old, uses, banned);
        let mut candidates = Vec::new();
        for (asked, reason) in asked {
            let ways = planner.ways(self.transaction, &self.instances, asked, at);
            candidates.extend(ways.into_iter().map(|way| Candidate { way, asked, reason }));
        }
        if self.transaction.judge.is_chaotic() {
            candidates.sort_by_cached_key(|_| self.transaction.judge.perceive(0, 1.0));
        } else {
            let pricer = self.transaction.pricer();
            let limit =
                planner.saving() + pricer.in_block(pricer.model.thresholds.estimate, at.block);
            if self.transaction.trials.is_some() && banned.is_none() {
                for dear in candidates.iter().filter(|candidate| candidate.way.estimate > limit) {
                    let cause =
                        Cause::Form(old, dear.premises(&planner, &self.transaction.editor, at));
                    let change = dear.way.estimate - planner.saving();
                    self.trials.push(Trial::new(
                        cause,
                        Fate::Unpriced,
                        change,
                        &self.transaction.editor,
                        &[],
                    ));
                }
            }
            candidates.retain(|candidate| {
                candidate.way.estimate <= limit
                    && !self.is_as_it_stands(&planner, candidate.way, old, at)
            });
            candidates.sort_by_key(|candidate| candidate.way.estimate);
        }
        if !Limit::new("ways", self.breadth.ways).allows(candidates.len()) {
            candidates.truncate(self.breadth.ways);
        }
        Some(Choices { site, at, planner, candidates })
    }

    /// Whether a way would only build `value` again.
    fn is_as_it_stands(&self, planner: &Planner, way: Way, value: Value, at: Position) -> bool {
        let Supply::Computed(node) = way.supply else { return false };
        let (editor, inst) = (&self.transaction.editor, &self.transaction.editor[value]);
        let is_operand = |(slot, _): (usize, &Id)| match planner
            .operand(editor, node, slot, at)
            .map(|way| way.supply)
        {
            Some(Supply::Existing(existing)) => inst.args.contains(&existing),
            Some(Supply::Computed(constant)) => inst
                .args
                .iter()
                .any(|&arg| constant.args.is_empty() && constant.op() == Some(editor[arg].op)),
            None => false,
        };
        node.reason == Reason::Input
            && (self.is_in_tree || self.instances.class(value) == Some(way.class))
            && node.op().is_none_or(|op| op == inst.op)
            && !node.args.is_empty()
            && node.args.iter().enumerate().all(is_operand)
    }

    /// The candidate that leaves the function cheapest. The function is as it was afterwards.
    fn cheapest(&mut self, choices: &Choices<'g>, follows_up: bool) -> Option<Candidate<'g>> {
        if let [only] = choices.candidates[..] {
            return Some(only);
        }
        let start = self.checkpoint();
        let mut best: Option<(Price, Candidate)> = None;
        for &candidate in &choices.candidates {
            if self.rewrite(choices, candidate, follows_up).is_some() {
                let change = self.transaction.change_since(start.mark);
                if follows_up {
                    self.log_trial(start, choices.site, Fate::Compared);
                }
                let unit = self.transaction.unit_since(start.mark);
                let change = self.transaction.judge.perceive(change, unit);
                best = best.filter(|best| best.0 <= change).or(Some((change, candidate)));
            }
            self.undo(start);
        }
        let is_hopeless = |change: Price| {
            follows_up
                && self.transaction.is_hopeless(change)
                && !(self.breadth.pushes_freezes || self.is_forced(choices.site))
        };
        best.filter(|best| !is_hopeless(best.0)).map(|best| best.1)
    }

    fn rewrite(
        &mut self,
        choices: &Choices<'g>,
        candidate: Candidate<'g>,
        follows_up: bool,
    ) -> Option<()> {
        let start = self.checkpoint();
        let Site { value, operand } = choices.site;
        if self.transaction.trials.is_some() {
            self.premises.extend(candidate.premises(
                &choices.planner,
                &self.transaction.editor,
                choices.at,
            ));
        }
        let editor = &mut self.transaction.editor;
        let old = operand.map_or(value, |slot| editor[value].args[slot]);
        let was_freeze = editor[old].op == Op::Freeze;
        let mut builder = Builder {
            origin: old,
            editor,
            instances: &self.instances,
            built: SmallVec::new(),
            reasons: vec![candidate.reason],
        };
        builder.reasons.extend(reasons_between(self.graph, candidate.asked, candidate.way.class));
        let new = choices.planner.build(candidate.way, choices.at, &mut builder)?;
        let Builder { editor, built, mut reasons, .. } = builder;
        match operand {
            Some(slot) => editor.set_operand(value, slot, new),
            None => editor.replace(value, new),
        }
        // A freeze picks one value for all its readers. Its replacement does too, so it must not
        // take over from another instance of its class, which may have picked differently.
        for &(class, instance) in built.iter().filter(|_| !was_freeze) {
            let editor = &self.transaction.editor;
            let is_superseded = |&other: &Value| {
                editor.is_live(other)
                    && editor.is_available(instance, editor.position(other))
                    && self.instances.class(other) == Some(class)
            };
            for other in self.instances.of(class).filter(is_superseded).collect::<Vec<_>>() {
                let are_live =
                    [instance, other].iter().all(|&it| self.transaction.editor.is_live(it));
                // A copy that stays for lack of fuel is merged when values are numbered.
                if are_live && self.transaction.may_replace(other) {
                    self.transaction.editor.replace(other, instance);
                }
            }
            self.instances.add(instance, class);
        }
        if self.graph.has_recurrences {
            self.exchange_counters(start)?;
        }
        self.transaction.editor.legalize(start.mark.length).then_some(())?;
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
            self.freeze_repeated_reads(start.mark.length, true)?;
        }
        Some(())
    }

    /// Deletes the counters that now only step themselves. `None` if the rewrite leaves more than there
    /// were: that is strength reduction, which the back end does anew from its own analysis.
    fn exchange_counters(&mut self, start: Checkpoint) -> Option<()> {
        let editor = &mut self.transaction.editor;
        let released = editor.journal()[start.mark.length..].iter().flat_map(|edit| match *edit {
            Change::Removed { value, .. } => editor[value].args.clone(),
            Change::Operand { old, .. } => smallvec::smallvec![old],
            _ => SmallVec::new(),
        });
        released.collect::<Vec<_>>().into_iter().for_each(|it| editor.remove_if_only_stepped(it));
        let editor = &self.transaction.editor;
        let counts = |value: Value, block| {
            i32::from(editor[value].op == Op::Phi && editor.cfg().is_cycle_entry(block))
        };
        let added = self.transaction.edits_since(start.mark).iter().map(|edit| match *edit {
            Change::Added(value) => editor[value].block.map_or(0, |block| counts(value, block)),
            Change::Removed { value, block } => -counts(value, block),
            _ => 0,
        });
        (added.sum::<i32>() <= 0 || self.transaction.judge.is_chaotic()).then_some(())
    }

    /// A shared value saves nothing until its last user lets go of it, so the others are rewritten too.
    fn follow_up(&mut self, start: Checkpoint) {
        let alone = self.transaction.change_since(start.mark);
        let editor = &self.transaction.editor;
        let mut shared: SmallVec<[Value; 4]> = SmallVec::new();
        let mut added: SmallVec<[Value; 8]> = SmallVec::new();
        for edit in self.transaction.edits_since(start.mark) {
            match *edit {
                Change::Removed { value, .. } => {
                    shared.extend(editor[value].args.iter().copied().take(MAX_OTHER_USERS.most))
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
                    && (editor.is_computation(*user)
                        || self.transaction.pricer().is_ephemeral(*user))
            };
            editor.is_live(*value)
                && !editor.has_side_effects(*value)
                && MAX_OTHER_USERS.allows(users.len())
                && users.iter().all(is_rewritable)
        };
        shared.sort_unstable();
        shared.dedup();
        shared.retain(can_go);
        if alone < -price_of(self.transaction.pricer().model.thresholds.rewrite)
            || self.transaction.judge.is_chaotic()
            || self.is_in_tree
        {
            return;
        }
        for value in shared {
            let before = self.checkpoint();
            if self.evict(value).is_none() || self.transaction.change_since(before.mark) >= 0 {
                self.undo(before);
            }
        }
    }

    fn evict(&mut self, shared: Value) -> Option<()> {
        for _ in 0..MAX_OTHER_USERS.most {
            let Some(&user) = self.transaction.editor.users(shared).iter().min() else { break };
            let choices = self.choices(Site { value: user, operand: None }, Some(shared))?;
            let best = self.cheapest(&choices, false)?;
            self.rewrite(&choices, best, false)?;
        }
        Some(())
    }
}
