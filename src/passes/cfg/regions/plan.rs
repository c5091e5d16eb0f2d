//! Says what each value of the merged region is. Growing only compares hashes; all is checked here.

use rustc_hash::FxHashMap;

use super::grow::{Region, Row, Signatures};
use super::points::{PointId, Points};
use crate::ir::{
    Args, Block, Dispatch, Edge, Editor, EffectKind, Members, Merger, Op, Point, Step, Term,
    TermKind, Value,
};

/// Ops from before the instances are taken in up to this depth.
const ABSORBED_DEPTH: u32 = 3;

pub enum Fault {
    /// The region may do without this row.
    Row(usize),
    Whole,
}

pub struct Planner<'a> {
    points: &'a Points<'a>,
    editor: &'a Editor,
    region: &'a Region,
    signatures: &'a Signatures,
    /// The nearest block that dominates all entries.
    above: Block,
    merger: Merger,
    known: FxHashMap<Members, usize>,
}

fn present(members: &Members) -> impl Iterator<Item = (usize, Value)> + Clone + '_ {
    members.iter().enumerate().filter_map(|(instance, member)| Some((instance, (*member)?)))
}

impl<'a> Planner<'a> {
    pub fn plan(
        points: &'a Points,
        region: &'a Region,
        signatures: &'a Signatures,
    ) -> Result<Merger, Fault> {
        let editor = points.editor;
        let blocks = region.rows[0].iter().map(|&id| points.all[id].block);
        let above =
            blocks.reduce(|a, b| editor.cfg().common_dominator(a, b)).ok_or(Fault::Whole)?;
        let (merger, known) = Default::default();
        let mut planner = Self { points, editor, region, signatures, above, merger, known };
        planner.merger.ways_in = planner.ways_in().ok_or(Fault::Whole)?;
        (0..region.rows.len()).for_each(|row| planner.add_step(row));
        for row in 0..region.rows.len() {
            planner.add_operands(row).ok_or(Fault::Row(row))?;
        }
        planner.add_edges().ok_or(Fault::Whole)?;
        planner.merger.invariants =
            (0..region.instances()).map(|it| planner.invariants(it)).collect();
        Ok(planner.merger)
    }

    /// The instance and the row in which a value is computed.
    fn place(&self, value: Value) -> Option<(usize, usize)> {
        let home = self.points.home(value)?;
        // The ops before the first point stay outside.
        let is_before =
            |row: usize| row == 0 && self.points.inst(home).is_some_and(|own| own != value);
        self.region.owner(home).filter(|&(_, row)| !is_before(row))
    }

    /// Whether a value depends on what this run of the instance does.
    fn varies(&self, instance: usize, value: Value) -> bool {
        self.signatures.contains_key(&value) && self.place(value).is_some_and(|it| it.0 == instance)
    }

    /// Whether a value will dominate the merged region, and so all that it did.
    fn is_stable(&self, value: Value) -> bool {
        let Some(home) = self.points.home(value) else { return true };
        let block = self.points.all[home].block;
        let is_earlier = |&entry: &PointId| self.points.all[entry].block != block || home <= entry;
        // An invoke's result does not reach an instance beyond its unwind edge.
        let has_returned = !self.editor.is_terminator(value)
            || self.editor.is_available(value, self.editor.end_of(self.above));
        self.place(value).is_none()
            && has_returned
            && self.editor.cfg().dominates(block, self.above)
            && self.region.rows[0].iter().all(is_earlier)
    }

    fn invariants(&self, instance: usize) -> Vec<Value> {
        let values = self.region.rows.iter().flat_map(|row| self.points.values(row[instance]));
        values
            .copied()
            .filter(|&it| self.place(it).is_some() && !self.varies(instance, it))
            .collect()
    }

    /// The rows from which edges lead to a row.
    fn inner_preds(&self, row: usize) -> Vec<usize> {
        let leads_there = |&from: &usize| {
            let mut sides = 0..self.points.edge_count(self.region.rows[from][0]);
            sides.any(|side| self.region.inner_target(self.points, from, side) == Some(row))
        };
        (0..self.region.rows.len())
            .filter(|&it| self.points.ends_block(self.region.rows[it][0]))
            .filter(leads_there)
            .collect()
    }

    fn ways_in(&self) -> Option<Vec<(Value, usize)>> {
        let (editor, mut ways) = (self.editor, Vec::new());
        for (instance, &entry) in self.region.rows[0].iter().enumerate() {
            let Point::Start(header) = self.points.all[entry].point else { break };
            let is_outside = |&&pred: &&Block| {
                self.region.owner(self.points.end(pred)).is_none_or(|owner| owner.0 != instance)
            };
            let &pred = editor[header].preds.iter().find(is_outside)?;
            let last = editor.terminator(pred);
            (editor[last].op.is_terminator() && !editor[pred].has_loop_hints).then_some(())?;
            ways.push((last, editor[pred].succs.iter().position(|&succ| succ == header)?));
        }
        Some(ways)
    }

    fn likes(&self, row: usize) -> Members {
        self.region.rows[row].iter().map(|&id| self.points.inst(id)).collect()
    }

    fn add_step(&mut self, row: usize) {
        let points = self.region.rows[row].iter().map(|&id| self.points.all[id].point).collect();
        let likes = self.likes(row);
        let result = likes[0].map(|_| self.add(likes, TermKind::Result));
        self.merger.steps.push(Step { points, operands: Vec::new(), result, edges: Vec::new() });
    }

    fn add_operands(&mut self, row: usize) -> Option<()> {
        let likes = self.likes(row);
        likes.iter().all(|like| like.is_some() == likes[0].is_some()).then_some(())?;
        if likes[0].is_some() {
            self.merger.steps[row].operands = self.operands(&likes, ABSORBED_DEPTH)?;
        }
        Some(())
    }

    fn add(&mut self, members: Members, kind: TermKind) -> usize {
        let number = self.merger.terms.len();
        self.known.insert(members.clone(), number);
        self.merger.terms.push(Term { members, kind });
        number
    }

    /// Forgets the terms that `attempt` has added, if it fails.
    fn tentatively<T>(&mut self, attempt: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let count = self.merger.terms.len();
        attempt(self).or_else(|| {
            self.merger.terms.drain(count..).for_each(|term| _ = self.known.remove(&term.members));
            None
        })
    }

    /// The term of each operand, if the instructions are alike.
    fn operands(&mut self, likes: &Members, depth: u32) -> Option<Vec<usize>> {
        let (editor, (_, first)) = (self.editor, present(likes).next()?);
        present(likes).all(|(_, like)| editor.are_alike(first, like)).then_some(())?;
        let operand = |slot: usize| {
            let members: Members =
                likes.iter().map(|like| Some(editor[(*like)?].args[slot])).collect();
            let has_constant = present(&members).any(|(_, it)| editor[it].op.is_constant());
            let term = self.term(members, depth)?;
            let is_same = matches!(self.merger.terms[term].kind, TermKind::Same(_));
            (is_same || editor.may_vary_operand(first, slot, has_constant)).then_some(term)
        };
        (0..editor[first].args.len()).map(operand).collect()
    }

    fn term(&mut self, members: Members, depth: u32) -> Option<usize> {
        if let Some(&term) = self.known.get(&members) {
            return Some(term);
        }
        let (editor, (_, first)) = (self.editor, present(&members).next()?);
        let varying = present(&members).filter(|&(instance, it)| self.varies(instance, it)).count();
        present(&members).all(|(_, it)| editor[it].ty == editor[first].ty).then_some(())?;
        if varying == 0 {
            return Some(self.invariant(members, first, depth));
        }
        (varying == present(&members).count()).then_some(())?;
        let rows = || present(&members).filter_map(|(_, it)| Some(self.place(it)?.1));
        let (home, is_one_row) = (rows().min()?, rows().min() == rows().max());
        let is_own = |value: Value| {
            self.points.home(value).and_then(|id| self.points.inst(id)) == Some(value)
        };
        let count =
            |test: &dyn Fn(Value) -> bool| present(&members).filter(|it| test(it.1)).count();
        match (count(&is_own), count(&|it| editor[it].op == Op::Phi)) {
            (0, 0) => {
                let args = self.operands(&members, depth)?;
                // It may have been reached again round a loop.
                let known = self.known.get(&members).copied();
                Some(known.unwrap_or_else(|| self.add(members, TermKind::Op { home, args })))
            }
            (0, phis) if phis == varying && is_one_row => self.phi(members, home),
            (own, _) if own == varying && is_one_row => self.merger.steps[home].result,
            _ => None,
        }
    }

    fn phi(&mut self, members: Members, home: usize) -> Option<usize> {
        let term = self.add(members.clone(), TermKind::Phi { home, inputs: Vec::new() });
        let mut inputs = Vec::new();
        for from in self.inner_preds(home).into_iter().map(Some).chain((home == 0).then_some(None))
        {
            let input = |(instance, phi): (usize, &Option<Value>)| {
                let pred = match from {
                    Some(row) => self.points.all[self.region.rows[row][instance]].block,
                    None => self.editor[self.merger.ways_in[instance].0].block?,
                };
                self.editor.incoming((*phi)?, pred)
            };
            let incoming = members.iter().enumerate().map(input).collect();
            inputs.push((from, self.term(incoming, ABSORBED_DEPTH)?));
        }
        self.merger.terms[term].kind = TermKind::Phi { home, inputs };
        Some(term)
    }

    fn invariant(&mut self, members: Members, first: Value, depth: u32) -> usize {
        let editor = self.editor;
        if present(&members).all(|(_, it)| editor.same(first, it)) && self.is_stable(first) {
            return self.add(members, TermKind::Same(first));
        }
        let row = |(instance, it): (usize, Value)| {
            self.place(it).filter(|it| it.0 == instance).map_or(0, |it| it.1)
        };
        let home = present(&members).map(row).min().unwrap_or(0);
        let absorbed = (depth > 0 && self.may_absorb(&members, first))
            .then(|| self.tentatively(|this| this.operands(&members, depth - 1)));
        match absorbed.flatten() {
            Some(args) => self.add(members, TermKind::Op { home, args }),
            None => self.add(members, TermKind::Parameter),
        }
    }

    /// Whether it is better, and right, to compute these ops in the merged region than to pass them.
    fn may_absorb(&self, members: &Members, first: Value) -> bool {
        let editor = self.editor;
        // Between any other op and the entry there may be an instance that its operands do not live through.
        let is_near = |(instance, value): (usize, Value)| {
            let home = self.points.home(value);
            let is_op = editor[value].op != Op::Phi
                && home.and_then(|id| self.points.inst(id)) != Some(value);
            is_op
                && home
                    .and_then(|id| self.region.owner(id))
                    .is_some_and(|owner| owner.0 == instance)
        };
        let is_offset = present(members).all(|(_, it)| editor.offset_base(it).is_some());
        let is_spent = present(members).all(|it| is_near(it) && editor.users(it.1).len() == 1);
        if !(is_offset || is_spent) || !present(members).all(|(_, it)| editor.are_alike(first, it))
        {
            return false;
        }
        let column = |slot: usize| present(members).map(move |(_, it)| editor[it].args[slot]);
        let differs =
            |&slot: &usize| !column(slot).all(|arg| editor.same(arg, editor[first].args[slot]));
        let differing: Vec<usize> = (0..editor[first].args.len()).filter(differs).collect();
        differing.len() <= 1
            && differing.iter().all(|&slot| !column(slot).any(|arg| editor[arg].op.is_constant()))
    }

    fn add_edges(&mut self) -> Option<()> {
        let (points, region) = (self.points, self.region);
        let mut exits: Vec<(Row, (usize, usize))> = Vec::new();
        for row in 0..region.rows.len() {
            for side in 0..points.edge_count(region.rows[row][0]) {
                let inner = region.inner_target(points, row, side).map(Edge::Inner);
                let edge = inner.or_else(|| self.tentatively(|this| this.direct(row, side)));
                let edge = edge.unwrap_or_else(|| {
                    // Edges from other rows bring the targets' phis other values.
                    let targets = region.targets(points, row, side);
                    let known = exits.iter().position(|exit| exit.0 == targets && exit.1.0 == row);
                    exits.extend(known.is_none().then_some((targets, (row, side))));
                    Edge::Dispatch(known.unwrap_or(exits.len() - 1))
                });
                self.merger.steps[row].edges.push(edge);
            }
        }
        let live: Vec<Vec<Args>> =
            exits.iter().map(|exit| self.live_on(exit.1)).collect::<Option<_>>()?;
        live.iter().try_for_each(|live| self.add_outputs(live))?;
        for (exit, live) in exits.into_iter().zip(live) {
            let mut with_terms = Vec::new();
            for (instance, values) in live.into_iter().enumerate() {
                let pair = |value| {
                    (
                        value,
                        self.find(instance, value).unwrap_or_else(|| self.carry(instance, value)),
                    )
                };
                with_terms.push(values.into_iter().map(pair).collect());
            }
            self.merger.dispatches.push(Dispatch { from: exit.1, live: with_terms });
        }
        Some(())
    }

    fn direct(&mut self, row: usize, side: usize) -> Option<Edge> {
        let (points, editor, ids) = (self.points, self.editor, &self.region.rows[row]);
        let targets = self.region.targets(points, row, side);
        let Point::Start(target) = points.all[targets[0]].point else { return None };
        targets.iter().all(|&it| it == targets[0]).then_some(())?;
        // Only what dominates the target is live there, and only what is in an instance can be lost.
        let may_lose = |&id: &PointId| editor.cfg().dominates(points.all[id].block, target);
        if self.region.rows[0].iter().any(may_lose) {
            points.live_before(targets[0])?.iter().all(|&it| self.is_stable(it)).then_some(())?;
        }
        let input = |phi: Value| {
            let members = ids.iter().map(|&id| editor.incoming(phi, points.all[id].block));
            self.term(members.collect(), ABSORBED_DEPTH)
        };
        editor.phis(target).map(input).collect::<Option<_>>().map(Edge::Direct)
    }

    /// For each instance, what is live on an edge and will not dominate its uses.
    fn live_on(&self, (row, side): (usize, usize)) -> Option<Vec<Args>> {
        let (points, editor) = (self.points, self.editor);
        let of_instance = |&id: &PointId| {
            let target = points.next(id, side);
            let mut live = Args::from_slice(points.live_before(target)?);
            for &phi in points.values(target).iter().filter(|_| points.inst(target).is_none()) {
                let input = editor.incoming(phi, points.all[id].block)?;
                live.push(editor.offset_base(input).unwrap_or(input));
            }
            live.retain(|value| !self.is_stable(*value));
            // Lifetime markers, `inalloca` and `swifterror` need the slot itself, and take no phi.
            let is_slot = |&value: &Value| editor.effect_kind(value) == Some(EffectKind::Alloca);
            (!live.iter().any(is_slot)).then_some(())?;
            live.sort_unstable();
            live.dedup();
            Some(live)
        };
        self.region.rows[row].iter().map(of_instance).collect()
    }

    fn find(&self, instance: usize, value: Value) -> Option<usize> {
        // An op on invariants is computed no later than its own was, which may be after this exit.
        let serves =
            |term: &Term| self.varies(instance, value) || matches!(term.kind, TermKind::Parameter);
        self.merger
            .terms
            .iter()
            .position(|term| term.members[instance] == Some(value) && serves(term))
    }

    /// Gives a term to each value that only the code after its instance needs, with its likes.
    fn add_outputs(&mut self, live: &[Args]) -> Option<()> {
        for (instance, &value) in
            live.iter().enumerate().flat_map(|(at, all)| all.iter().map(move |it| (at, it)))
        {
            let key = |instance: usize, value: Value| {
                let is_open = self.varies(instance, value) && self.find(instance, value).is_none();
                is_open.then(|| (self.signatures[&value].1, self.place(value).map(|it| it.1)))
            };
            let Some(own) = key(instance, value) else { continue };
            let like = |(other, all): (usize, &Args)| {
                all.iter().copied().find(|&it| key(other, it) == Some(own))
            };
            let mut members: Members = live.iter().enumerate().map(like).collect();
            members[instance] = Some(value);
            let alone = (0..live.len()).map(|other| (other == instance).then_some(value)).collect();
            self.tentatively(|this| this.term(members, 1)).or_else(|| self.term(alone, 1))?;
        }
        Some(())
    }

    /// A parameter that takes a value through the merged region. Instances share them.
    fn carry(&mut self, instance: usize, value: Value) -> usize {
        let (editor, terms) = (self.editor, &mut self.merger.terms);
        let is_free = |&number: &usize| {
            let Term { members, kind } = &terms[number];
            let suits = |(_, other): (usize, Value)| editor[other].ty == editor[value].ty;
            matches!(kind, TermKind::Parameter)
                && members[instance].is_none()
                && present(members).all(suits)
        };
        let free = (0..terms.len()).filter(is_free);
        let number =
            free.min_by_key(|&it| !terms[it].members.contains(&Some(value))).unwrap_or_else(|| {
                let members = Members::from_elem(None, self.region.instances());
                terms.push(Term { members, kind: TermKind::Parameter });
                terms.len() - 1
            });
        terms[number].members[instance] = Some(value);
        number
    }
}
