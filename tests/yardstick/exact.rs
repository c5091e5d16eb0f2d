//! The cheapest extraction and placement, found by an integer linear program. It is only a yardstick.
//!
//! It needs an additive model. Within a block it ignores the order of the skeleton, which can only
//! make its answer lower.

use std::fmt::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::cost::Price;
use crate::edit::Transaction;
use crate::egraph::{Id, Kind, Saturated};
use crate::ir::{Block, Op, Value};

/// A variable that is 0 or 1.
type Choice = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Meaning {
    /// The class is needed in the block.
    Demand(Id, Block),
    /// The class's node of this index is computed in the block.
    Compute(Id, usize, Block),
    /// An instruction that is no e-node stays.
    Keep(Value),
}

#[derive(Default)]
struct Variable {
    price: Price,
    /// If it is chosen, so are all of these.
    needs: Vec<Choice>,
    /// For a demand, the choices of which one must meet it.
    ways: Vec<Choice>,
}

struct Program<'a, 'm> {
    transaction: &'a Transaction<'m>,
    saturated: &'a Saturated,
    choices: FxHashMap<Meaning, Choice>,
    meanings: Vec<Meaning>,
    variables: Vec<Variable>,
    roots: Vec<Choice>,
}

/// The least price of the transaction's function. `None` if CBC does not prove one in time.
pub fn least_price(
    transaction: &Transaction,
    saturated: &Saturated,
    limit: Duration,
) -> Option<Price> {
    let program = Program::new(transaction, saturated);
    let (mut rows, start) = (program.rows(), Instant::now());
    loop {
        let chosen = program.solve(&rows, limit.checked_sub(start.elapsed())?)?;
        let circular = program.circular_demands(&chosen);
        if !circular.contains(&true) {
            let prices = program.variables.iter().zip(chosen).filter(|entry| entry.1);
            return Some(prices.map(|entry| entry.0.price).sum());
        }
        rows += &program.ways_out_of(&circular);
    }
}

impl<'a, 'm> Program<'a, 'm> {
    fn new(transaction: &'a Transaction<'m>, saturated: &'a Saturated) -> Self {
        let (choices, meanings, variables, roots) = Default::default();
        let mut program = Self { transaction, saturated, choices, meanings, variables, roots };
        for value in
            transaction.editor.insts().filter(|&value| transaction.editor.has_side_effects(value))
        {
            let root = program.choice(Meaning::Keep(value));
            program.roots.push(root);
        }
        while let Some(&meaning) = program.meanings.get(program.variables.len()) {
            let variable = program.variable(meaning);
            program.variables.push(variable);
        }
        program
    }

    fn choice(&mut self, meaning: Meaning) -> Choice {
        *self.choices.entry(meaning).or_insert_with(|| {
            self.meanings.push(meaning);
            self.meanings.len() - 1
        })
    }

    fn variable(&mut self, meaning: Meaning) -> Variable {
        let (editor, graph) = (&self.transaction.editor, &self.saturated.graph);
        match meaning {
            Meaning::Demand(class, block) => {
                Variable { ways: self.ways(class, block), ..Variable::default() }
            }
            Meaning::Compute(class, index, block) => {
                let node = graph.nodes(class).nth(index).expect("it was counted");
                let operand = |(slot, &arg): (usize, &Id)| {
                    let at = if node.op().is_some() { block } else { editor[block].preds[slot] };
                    Meaning::Demand(graph.find(arg), at)
                };
                let operands: Vec<Meaning> = node.args.iter().enumerate().map(operand).collect();
                let price = match node.op().unwrap_or(Op::Phi) {
                    op if op.is_constant() => 0,
                    op => self.transaction.pricer().estimate(op, node.ty, block),
                };
                let needs = operands.into_iter().map(|it| self.choice(it)).collect();
                Variable { price, needs, ways: Vec::new() }
            }
            Meaning::Keep(value) => {
                let read = editor[value].args.iter().enumerate();
                let is_read = |entry: &(usize, &Value)| {
                    editor.is_live(*entry.1) && !self.transaction.pricer().is_ephemeral(value)
                };
                let operand = |(slot, &arg): (usize, &Value)| {
                    let block = editor.use_position(value, slot).block;
                    let class = self.saturated.classes[arg.index()];
                    class.map_or(Meaning::Keep(arg), |it| Meaning::Demand(graph.find(it), block))
                };
                let operands: Vec<Meaning> = read.filter(is_read).map(operand).collect();
                let needs = operands.into_iter().map(|it| self.choice(it)).collect();
                Variable { price: self.transaction.price(value), needs, ways: Vec::new() }
            }
        }
    }

    /// Any node of a class that edges lead to, in any block above.
    fn ways(&mut self, class: Id, block: Block) -> Vec<Choice> {
        let (editor, graph) = (&self.transaction.editor, &self.saturated.graph);
        let above: Vec<Block> =
            std::iter::successors(Some(block), |&block| editor.cfg().idom(block)).collect();
        let (mut reached, mut next, mut ways) = (vec![class], 0, Vec::new());
        while let Some(&class) = reached.get(next) {
            next += 1;
            for (to, _) in graph.edges(class) {
                reached.extend((!reached.contains(&to)).then_some(to));
            }
            for (index, node) in graph.nodes(class).enumerate() {
                let compute = |block| Meaning::Compute(class, index, block);
                match node.kind {
                    Kind::Leaf(value) if above.contains(&editor.position(value).block) => {
                        ways.push(Meaning::Keep(value))
                    }
                    Kind::Phi(join) if above.contains(&join) => ways.push(compute(join)),
                    Kind::Op(_) if node.args.is_empty() => ways.push(compute(Block::ENTRY)),
                    Kind::Op(_) => ways.extend(above.iter().copied().map(compute)),
                    _ => {}
                }
            }
        }
        ways.into_iter().map(|way| self.choice(way)).collect()
    }

    fn rows(&self) -> String {
        let mut rows: String = self.roots.iter().map(|root| format!("x{root} = 1\n")).collect();
        for (choice, variable) in self.variables.iter().enumerate() {
            for &need in variable.needs.iter().filter(|&&need| need != choice) {
                rows += &one_of(&[need], choice);
            }
            if let Meaning::Demand(..) = self.meanings[choice] {
                rows += &one_of(&variable.ways, choice);
            }
        }
        rows
    }

    /// For each choice, whether it is a chosen demand that is met only by way of itself.
    fn circular_demands(&self, chosen: &[bool]) -> Vec<bool> {
        let mut is_grounded = vec![false; chosen.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (choice, variable) in self.variables.iter().enumerate().rev() {
                let grounded = |other: &Choice| is_grounded[*other];
                let holds = match self.meanings[choice] {
                    Meaning::Demand(..) => variable.ways.iter().any(grounded),
                    Meaning::Compute(..) => variable.needs.iter().all(grounded),
                    Meaning::Keep(_) => true,
                };
                has_changed |=
                    holds && chosen[choice] && !std::mem::replace(&mut is_grounded[choice], true);
            }
        }
        let is_circular = |(choice, meaning): (Choice, &Meaning)| {
            chosen[choice] && !is_grounded[choice] && matches!(meaning, Meaning::Demand(..))
        };
        self.meanings.iter().enumerate().map(is_circular).collect()
    }

    /// Of any set of demands, the first to be met is met without the others.
    fn ways_out_of(&self, is_inside: &[bool]) -> String {
        let inside = || (0..is_inside.len()).filter(|&choice| is_inside[choice]);
        let leaves = |&way: &Choice| {
            matches!(self.meanings[way], Meaning::Keep(_))
                || !self.variables[way].needs.iter().any(|&need| is_inside[need])
        };
        let ways = inside().flat_map(|demand| self.variables[demand].ways.iter().copied());
        let mut ways: Vec<Choice> = ways.filter(leaves).collect();
        ways.sort_unstable();
        ways.dedup();
        inside().map(|demand| one_of(&ways, demand)).collect()
    }

    fn solve(&self, rows: &str, limit: Duration) -> Option<Vec<bool>> {
        let (mut objective, mut binaries) = (String::new(), String::new());
        for (choice, variable) in self.variables.iter().enumerate() {
            writeln!(objective, "+ {} x{choice}", variable.price).unwrap();
            writeln!(binaries, "x{choice}").unwrap();
        }
        let folder = tempfile::tempdir().unwrap();
        let text = format!("Minimize\nprice: {objective}Subject To\n{rows}Binary\n{binaries}End\n");
        std::fs::write(folder.path().join("program.lp"), text).unwrap();
        let seconds = limit.as_secs_f32().to_string();
        Command::new("cbc")
            .args(["program.lp", "seconds", &seconds, "solve", "solution", "answer"])
            .current_dir(&folder)
            .output()
            .expect("cbc, which scripts/test installs");
        let answer = std::fs::read_to_string(folder.path().join("answer")).ok()?;
        let mut lines = answer.lines();
        let status = lines.next()?;
        let mut chosen = vec![false; self.variables.len()];
        for line in lines {
            let words: Vec<&str> = line.split_whitespace().collect();
            let choice: Choice = words.get(1)?.strip_prefix('x')?.parse().ok()?;
            chosen[choice] = words.get(2)?.parse::<f64>().ok()? > 0.5;
        }
        status.starts_with("Optimal").then_some(chosen)
    }
}

/// The row that says: if `choice`, then one of `ways`.
fn one_of(ways: &[Choice], choice: Choice) -> String {
    ways.iter().map(|way| format!("+ x{way}\n")).collect::<String>()
        + &format!("- x{choice} >= 0\n")
}
