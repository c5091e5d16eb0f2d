//! `truth-table`: logic that reads a test twice is evaluated on all outcomes of its tests, poison among
//! them, and compared with each single op on those tests.
//!
//! ```text
//! select (select c, false, a), true, (c & b)  =>  select c, b, a
//! select y, (x != 0), (x == 0)                =>  y ^ (x == 0)
//! ```

use egg::Id;
use itertools::{Itertools, iproduct};
use smallvec::SmallVec;

use crate::egraph::{Graph, Node};
use crate::ir::{Limit, Op};

/// With three outcomes each, four tests have 81 rows.
const TESTS: usize = 4;
const ROWS: u32 = 3u32.pow(TESTS as u32);
const ALL: u128 = (1 << ROWS) - 1;
/// How many ops of the logic are looked into. The others are tests.
const OPS: Limit = Limit::new("ops-of-a-truth-table", 10);

/// The rows in which a boolean is true, and those in which it is poison.
#[derive(Clone, Copy)]
struct Table {
    holds: u128,
    poison: u128,
}

impl Table {
    fn constant(holds: bool) -> Self {
        Self { holds: if holds { ALL } else { 0 }, poison: 0 }
    }

    /// A row's number has a digit in base three for each test.
    fn of_test(index: usize, may_be_poison: bool) -> Self {
        let rows = |digit| (0..ROWS).filter(move |row| row / 3u32.pow(index as u32) % 3 == digit);
        let [holds, poison] = [1, 2].map(|digit| rows(digit).map(|row| 1 << row).sum());
        Self { holds, poison: if may_be_poison { poison } else { 0 } }
    }

    fn not(self) -> Self {
        Self { holds: !self.holds & ALL, ..self }
    }

    fn of(op: Op, args: &[Self]) -> Self {
        let (a, b) = (args[0], args[1]);
        let choose = |yes: u128, no: u128| a.holds & yes | !a.holds & no;
        let (holds, poison) = match op {
            Op::Select => (choose(b.holds, args[2].holds), choose(b.poison, args[2].poison)),
            Op::And => (a.holds & b.holds, b.poison),
            Op::Or => (a.holds | b.holds, b.poison),
            _ => (a.holds ^ b.holds, b.poison),
        };
        Self { holds, poison: a.poison | poison }
    }

    fn may_replace(self, other: Self) -> bool {
        (self.holds ^ other.holds | self.poison) & !other.poison == 0
    }
}

struct Reader<'g> {
    graph: &'g Graph,
    /// Each test, and its inverse if the logic has that too.
    tests: SmallVec<[(Id, Option<Id>); TESTS]>,
    ops: usize,
    has_repeats: bool,
}

impl Reader<'_> {
    fn node(&mut self, node: &Node) -> Option<Table> {
        self.ops += 1;
        let args = node.args.iter().map(|&arg| self.class(arg));
        Some(Table::of(node.op()?, &args.collect::<Option<SmallVec<[Table; 3]>>>()?))
    }

    fn class(&mut self, class: Id) -> Option<Table> {
        let (graph, class) = (self.graph, self.graph.find(class));
        if let Some(constant) = graph.literal(class).and_then(Op::as_int) {
            return Some(Table::constant(constant == 1));
        }
        if is_logic(graph, graph.oldest(class)) && self.ops < OPS.most {
            return self.node(graph.oldest(class));
        }
        let is_same = |test: &(Id, _)| test.0 == class || are_inverse(graph, test.0, class);
        let index = self.tests.iter().position(is_same).inspect(|_| self.has_repeats = true);
        let index = index.or_else(|| {
            (self.tests.len() < TESTS).then(|| self.tests.push((class, None)))?;
            Some(self.tests.len() - 1)
        })?;
        let (test, inverse) = &mut self.tests[index];
        let table = Table::of_test(index, !graph.facts(*test).not_poison);
        *inverse = inverse.or((*test != class).then_some(class));
        Some(if *test == class { table } else { table.not() })
    }
}

fn is_logic(graph: &Graph, node: &Node) -> bool {
    matches!(node.op(), Some(Op::And | Op::Or | Op::Xor | Op::Add | Op::Sub | Op::Select))
        && graph.ty(node.args[0]) == node.ty
}

fn are_inverse(graph: &Graph, one: Id, other: Id) -> bool {
    let (one, other) = (graph.oldest(one), graph.oldest(other));
    let (inverse, swapped) = match one.op() {
        Some(Op::ICmp(pred)) => (Op::ICmp(pred.inverse()), Op::ICmp(pred.inverse().swapped())),
        Some(Op::FCmp(code)) => (Op::FCmp(code ^ 15), Op::FCmp(Op::swapped_fcmp(code ^ 15))),
        _ => return false,
    };
    (one.flags | other.flags).is_empty()
        && (other.is(inverse) && graph.are_same(&one.args, &other.args)
            || other.is(swapped) && graph.are_same(&one.args, &[other.args[1], other.args[0]]))
}

/// An operand of the new op.
#[derive(Clone, Copy)]
struct Literal {
    table: Table,
    /// `None` for a constant.
    test: Option<usize>,
    is_negated: bool,
}

pub fn simplify(graph: &mut Graph, node: &Node) -> Option<Id> {
    is_logic(graph, node).then_some(())?;
    let mut reader = Reader { graph, tests: SmallVec::new(), ops: 0, has_repeats: false };
    let wanted = reader.node(node).filter(|_| reader.has_repeats)?;
    let tests = reader.tests;
    let of_tests = tests.iter().enumerate().map(|(index, test)| Literal {
        table: Table::of_test(index, !graph.facts(test.0).not_poison),
        test: Some(index),
        is_negated: false,
    });
    let plain =
        of_tests.chain([Literal { table: Table::constant(false), test: None, is_negated: false }]);
    let literals =
        plain.flat_map(|it| [it, Literal { table: it.table.not(), is_negated: true, ..it }]);
    let literals = &literals.collect_vec();
    let singles = literals.iter().map(|&it| (None, vec![it]));
    let pairs = iproduct!([Op::And, Op::Or, Op::Xor], literals, literals);
    let triples = iproduct!(literals, literals, literals).filter(|it| it.0.test.is_some());
    let table = |op: Op, args: &[&Literal]| {
        Table::of(op, &args.iter().map(|it| it.table).collect::<SmallVec<[_; 3]>>())
    };
    let fitting = singles
        .filter(|it| it.1[0].table.may_replace(wanted))
        .chain(
            pairs
                .filter(|&(op, a, b)| table(op, &[a, b]).may_replace(wanted))
                .map(|(op, &a, &b)| (Some(op), vec![a, b])),
        )
        .chain(
            triples
                .filter(|&(a, b, c)| table(Op::Select, &[a, b, c]).may_replace(wanted))
                .map(|(&a, &b, &c)| (Some(Op::Select), vec![a, b, c])),
        );
    let needs_not =
        |it: &&Literal| it.is_negated && it.test.is_some_and(|test| tests[test].1.is_none());
    // A test that is read only once may be undef.
    let (op, operands) =
        fitting.filter(|form| form.1.iter().filter_map(|it| it.test).all_unique()).min_by_key(
            |form| form.1.iter().filter(needs_not).count() + usize::from(form.0.is_some()),
        )?;
    let build = |it: &Literal| match it.test.map(|test| tests[test]) {
        None => Some(graph.integer(it.is_negated.into(), node.ty)),
        Some((test, _)) if !it.is_negated => Some(test),
        Some((test, inverse)) => inverse.or_else(|| {
            let ones = graph.integer(1, node.ty);
            graph.add_op(Op::Xor, node.ty, &[test, ones])
        }),
    };
    let args = operands.iter().map(build).collect::<Option<SmallVec<[Id; 3]>>>()?;
    op.map_or(Some(args[0]), |op| graph.add_op(op, node.ty, &args))
}
