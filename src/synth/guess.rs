//! A guess, the claim that it makes, and what it needs so as to be no more poison or undef than the root.

use serde::{Deserialize, Serialize};

use super::evaluate::{Row, apply};
use super::problem::{Nodes, Problem, each, has};
use crate::ir::slice::{Claim, Datum, Node};
use crate::ir::{Flags, Op, Pred};

/// A new op. Its operands are the slice's nodes, and after those the earlier steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step(#[serde(with = "by_name")] pub Op, pub u32, pub Vec<usize>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guess {
    pub(super) steps: Vec<Step>,
    pub(super) result: usize,
    /// A node that only the root needs, and its operand that takes its place.
    pub(super) bypass: Option<[usize; 2]>,
    /// The nodes that lose their flags.
    pub(super) bare: Nodes,
    /// The inputs that are frozen since they may be poison.
    pub(super) frozen: Nodes,
    /// The steps that are poison if a division has a remainder, or if a count is of zero.
    pub(super) strict: u32,
    /// By the search's own rough weights.
    pub cost: u32,
}

impl Guess {
    /// The root as it is, which needs no proof.
    pub fn identity(problem: &Problem) -> Self {
        Self { result: problem.slice.root, ..Self::default() }
    }

    pub(super) fn flags(&self, step: usize) -> Flags {
        match self.steps[step].0 {
            _ if self.strict.unbounded_shr(step as u32) & 1 == 0 => Flags::NONE,
            Op::UDiv | Op::SDiv => Flags::EXACT,
            Op::Ctlz | Op::Cttz => Flags::EDGE_POISON,
            _ => Flags::NONE,
        }
    }

    /// The slice's nodes that it reads, and all below them.
    pub(super) fn cone(&self, problem: &Problem) -> Nodes {
        let nodes = &problem.slice.nodes;
        let read = self.steps.iter().flat_map(|step| &step.2).chain([&self.result]);
        let mut cone = read.filter(|&&it| it < nodes.len()).fold(0, |all: Nodes, it| all | 1 << it);
        for index in (0..nodes.len()).rev() {
            let args = match &self.bypass {
                _ if !has(cone, index) => &[][..],
                Some([old, new]) if *old == index => std::slice::from_ref(new),
                _ => &nodes[index].args,
            };
            args.iter().for_each(|arg| cone |= 1 << arg);
        }
        cone
    }

    /// The nodes that follow the slice's own, and the index of the result.
    fn appended(&self, problem: &Problem) -> (Vec<Node>, usize) {
        let (nodes, mut added) = (&problem.slice.nodes, Vec::new());
        let mut push = |node| {
            added.push(node);
            nodes.len() + added.len() - 1
        };
        let mut image: Vec<usize> = (0..nodes.len()).collect();
        for index in each(self.cone(problem)) {
            let old = &nodes[index];
            let flags = if has(self.bare, index) { Flags::NONE } else { old.flags };
            let twin =
                Node { flags, args: old.args.iter().map(|&arg| image[arg]).collect(), ..*old };
            image[index] = match self.bypass {
                Some([old, new]) if old == index => image[new],
                _ if has(self.frozen, index) => push(Node::new(Op::Freeze, old.width, &[index])),
                _ if twin == *old => index,
                _ => push(twin),
            };
        }
        for (at, Step(op, width, args)) in self.steps.iter().enumerate() {
            let args = args.iter().map(|&arg| image[arg]).collect();
            image.push(push(Node { op: *op, flags: self.flags(at), width: *width, args }));
        }
        (added, image[self.result])
    }

    pub fn claim(&self, problem: &Problem) -> Claim {
        let (mut slice, (added, replacement)) = (problem.slice.clone(), self.appended(problem));
        slice.nodes.extend(added);
        Claim { slice, replacement }
    }

    /// The first of the rows on which it is wrong.
    pub(super) fn failure(&self, problem: &Problem, rows: &[Row]) -> Option<usize> {
        let (nodes, (added, result)) = (&problem.slice.nodes, self.appended(problem));
        let width = |at: usize| nodes.get(at).unwrap_or_else(|| &added[at - nodes.len()]).width;
        let mut more: Vec<Datum> = Vec::new();
        rows.iter().position(|row| {
            let get =
                |more: &[Datum], at: usize| *row.get(at).unwrap_or_else(|| &more[at - row.len()]);
            more.clear();
            for node in &added {
                let from = node.args.first().map_or(0, |&arg| width(arg));
                more.push(apply(node, from, |arg| get(&more, arg)));
            }
            get(&more, result) != row[problem.slice.root]
        })
    }

    /// The inputs that may be undef and must be frozen. Each read of an undef may give another value,
    /// so a claim on single values covers only a guess that reads it once. And a freeze that goes has
    /// given all its readers one value, which no read of an undef does.
    pub(super) fn unsteady(&self, problem: &Problem) -> Nodes {
        let (nodes, (added, result)) = (&problem.slice.nodes, self.appended(problem));
        // What each node reads at all, and what it reads more than once.
        let mut reads: Vec<[Nodes; 2]> = Vec::new();
        for (index, node) in nodes.iter().chain(&added).enumerate() {
            let together = |a: [Nodes; 2], b: [Nodes; 2]| [a[0] | b[0], a[1] | b[1] | a[0] & b[0]];
            let args = || node.args.iter().map(|&arg| reads[arg]);
            reads.push(match node.op {
                Op::Param(_) => [problem.undef & 1 << index, 0],
                Op::Select => {
                    let [test, yes, no] = [0, 1, 2].map(|slot| reads[node.args[slot]]);
                    together(test, [yes[0] | no[0], yes[1] | no[1]])
                }
                _ => args().fold([0; 2], together),
            });
        }
        let [once, twice] = reads[result];
        if problem.has_op(|op| op == Op::Freeze) { once } else { twice }
    }

    /// The same, with each `and` and `or` of truth values as it is, or as a select that shields one operand.
    pub(super) fn shielded(&self, problem: &Problem) -> Vec<Self> {
        const MOST_OPS: usize = 2;
        let first = problem.slice.nodes.len();
        let is_logic = |&at: &usize| matches!(self.steps[at], Step(Op::And | Op::Or, 1, _));
        let logic: Vec<usize> =
            (0..self.steps.len()).rev().filter(is_logic).take(MOST_OPS).collect();
        // The two constants go first, so that every later index moves by two.
        let moved = |at: usize| if at < first { at } else { at + 2 };
        let steps = self
            .steps
            .iter()
            .map(|it| Step(it.0, it.1, it.2.iter().map(|&at| moved(at)).collect()));
        let steps =
            [0, 1].map(|truth| Step(Op::int(truth), 1, Vec::new())).into_iter().chain(steps);
        let mut all =
            vec![Self { steps: steps.collect(), result: moved(self.result), ..self.clone() }];
        for at in logic {
            for (guess, [a, b]) in all.clone().iter().flat_map(|it| [(it, [0, 1]), (it, [1, 0])]) {
                let (mut guess, Step(op, _, args)) = (guess.clone(), &guess.steps[at + 2]);
                let arms = if *op == Op::And { [args[b], first] } else { [first + 1, args[b]] };
                guess.steps[at + 2] = Step(Op::Select, 1, vec![args[a], arms[0], arms[1]]);
                all.push(guess);
            }
        }
        all.split_off(1)
    }
}

/// An op as a word, for the cache.
mod by_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{Op, Pred};

    pub fn serialize<S: Serializer>(op: &Op, out: S) -> Result<S::Ok, S::Error> {
        match op {
            Op::Int(value) => out.collect_str(&value.get()),
            Op::ICmp(pred) => out.collect_str(&format_args!("{pred:?}")),
            _ => out.serialize_str(op.name()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Op, D::Error> {
        let word = String::deserialize(input)?;
        let compare = || Pred::ALL.into_iter().find(|it| format!("{it:?}") == word).map(Op::ICmp);
        let op = word.parse().ok().map(Op::int).or_else(|| Op::named(&word)).or_else(compare);
        op.ok_or_else(|| D::Error::custom("no such op"))
    }
}
