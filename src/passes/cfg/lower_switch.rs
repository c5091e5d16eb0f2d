//! A switch on a value that a few tests decide becomes branches on those tests.
//!
//! ```text
//! %o = call i8 @llvm.scmp(%a, %b)            ->  entry: br (icmp eq %a, %b), %same, %next
//! switch i8 %o, %more [-1: %less, 0: %same]      next:  br (icmp slt %a, %b), %less, %more
//! ```

use crate::edit::Transaction;
use crate::ir::eval;
use crate::ir::{
    Block, Branchless, Decision, Editor, Flags, Function, Limit, Op, Pred, Type, Value,
};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const SWITCH_TO_BRANCH: RuleId = RuleId { name: "switch-to-branch", family: "control" };
/// Each trial prices the whole function, so a round makes few.
const MAX_TRIALS: Limit = Limit::new("switch-trials", 12);
/// How many ops deep the switch's operand is looked into.
const MAX_DEPTH: u32 = 4;

#[derive(Clone, Copy)]
enum Test {
    Flag(Value),
    Compare(Pred, Value, Value),
}

/// A value as tests, with constants at the ends.
enum Tree {
    Constant(u128),
    Fork(Test, Box<[Tree; 2]>),
}

impl Tree {
    fn of(function: &Function, value: Value, depth: u32) -> Option<Self> {
        let inst = &function[value];
        if let Some(constant) = inst.op.as_int() {
            return Some(Self::Constant(constant));
        }
        let (depth, width) = (depth.checked_sub(1)?, inst.ty.int_width()?);
        let fork = |test, yes, no| Self::Fork(test, Box::new([yes, no]));
        Some(match (inst.op, &inst.args[..]) {
            _ if width == 1 => fork(Test::Flag(value), Self::Constant(1), Self::Constant(0)),
            (Op::Select, _) if inst.branchless != Branchless::No => return None,
            (Op::Select, &[condition, yes, no]) => fork(
                Test::Flag(condition),
                Self::of(function, yes, depth)?,
                Self::of(function, no, depth)?,
            ),
            (Op::UCmp | Op::SCmp, &[a, b]) => {
                let less =
                    Test::Compare(if inst.op == Op::UCmp { Pred::Ult } else { Pred::Slt }, a, b);
                let unequal = fork(less, Self::Constant(eval::mask(width)), Self::Constant(1));
                fork(Test::Compare(Pred::Eq, a, b), Self::Constant(0), unequal)
            }
            (op, [first, rest @ ..]) if op.is_lanewise() => {
                let constants: Vec<u128> =
                    rest.iter().map(|&arg| function.int(arg)).collect::<Option<_>>()?;
                let from = function[*first].ty.lane_bits();
                let apply = |operand| {
                    let args = [&[operand], &constants[..]].concat();
                    eval::compute(op, Flags::NONE, &args, from, width)
                };
                Self::of(function, *first, depth)?.map(&apply)?
            }
            _ => return None,
        })
    }

    /// A branch on undef is undefined. The switch was too only if each outcome gives another value.
    fn has_distinct_ends(&self) -> bool {
        let (mut ends, mut work) = (Vec::new(), vec![self]);
        while let Some(tree) = work.pop() {
            match tree {
                Self::Constant(end) if ends.contains(end) => return false,
                Self::Constant(end) => ends.push(*end),
                Self::Fork(_, arms) => work.extend(&**arms),
            }
        }
        true
    }

    fn map(self, apply: &dyn Fn(u128) -> Option<u128>) -> Option<Self> {
        Some(match self {
            Self::Constant(constant) => Self::Constant(apply(constant)?),
            Self::Fork(test, arms) => {
                let [yes, no] = arms.map(|arm| arm.map(apply));
                Self::Fork(test, Box::new([yes?, no?]))
            }
        })
    }
}

pub struct LowerSwitch;

impl Pass for LowerSwitch {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("lower-switch", &[SWITCH_TO_BRANCH])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        let editor = &transaction.editor;
        let is_wanted =
            |&block: &Block| editor.may_add_blocks(block) && tests_of(editor, block).is_some();
        let switches = editor.live_blocks().filter(is_wanted);
        for block in MAX_TRIALS.take(switches).collect::<Vec<_>>() {
            transaction.attempt_whole(SWITCH_TO_BRANCH, |editor| {
                let mut compares = Vec::new();
                let decision = decide(editor, block, &tests_of(editor, block)?, &mut compares)?;
                editor.branch_by(block, &decision)?;
                // Each compare runs only where its branch does.
                compares.into_iter().try_for_each(|compare| {
                    let at = editor.position(*editor.users(compare).first()?);
                    editor.move_to(compare, at)
                })
            });
        }
    }
}

fn tests_of(editor: &Editor, block: Block) -> Option<Tree> {
    let switch = &editor[*editor[block].insts.last()?];
    (switch.op == Op::Switch && switch.branchless == Branchless::No).then_some(())?;
    let tree = Tree::of(editor, switch.args[0], MAX_DEPTH)?;
    (matches!(tree, Tree::Fork(..)) && tree.has_distinct_ends()).then_some(tree)
}

/// Adds the compares that the tree needs before the switch.
fn decide(
    editor: &mut Editor,
    block: Block,
    tree: &Tree,
    compares: &mut Vec<Value>,
) -> Option<Decision> {
    let (test, [yes, no]) = match tree {
        &Tree::Constant(value) => return Some(Decision::Edge(editor[block].edge_for(value))),
        Tree::Fork(test, arms) => (*test, &**arms),
    };
    let condition = match test {
        Test::Flag(flag) => flag,
        Test::Compare(pred, a, b) => {
            let (switch, end) = (editor.terminator(block), editor.end_of(block));
            editor
                .add(Op::ICmp(pred), Type::BOOL, &[a, b], switch, end)
                .inspect(|&it| compares.push(it))?
        }
    };
    let arms = [decide(editor, block, yes, compares)?, decide(editor, block, no, compares)?];
    Some(Decision::Test(condition, Box::new(arms)))
}
