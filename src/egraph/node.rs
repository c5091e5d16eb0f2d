//! E-nodes.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use egg::{Id, Language};
use smallvec::SmallVec;

use crate::ir::{Block, Flags, Op, Type, Value};
use crate::rules::Builtin;

pub type Ids = SmallVec<[Id; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// A constant, or an op that may be computed any number of times. A division gives poison where the
    /// instruction would trap, and is placed only where it cannot.
    Op(Op),
    /// A phi outside a loop's header. It has an operand for each predecessor of the block.
    Phi(Block),
    /// What is its first operand on the first trip of the loop with this header, and gains the second
    /// on each further one. It shares its class with the leaves of the phis that do so.
    Recurrence(Block),
    /// A value that must not be computed twice, and so is opaque to the rules: a parameter, the
    /// result of a load or a call, a freeze, a phi of a cycle, or float arithmetic that may vary.
    /// Only the rules on loads see through a plain one, to its address.
    Leaf(Value),
    /// A load that a rule has made. It reads memory as it is at `version`, which is a load of the
    /// input in `block`. Its operand is the address, and loads at or above that one read all its bytes.
    Load { version: Value, block: Block, align: u32 },
    /// The edge "the second child may replace the first". It lives in the first child's class.
    Refine,
}

/// Why a node or an edge exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Input,
    /// An index into the rule set.
    Rule(u32),
    Builtin(Builtin),
}

#[derive(Debug)]
pub struct Node {
    pub kind: Kind,
    pub ty: Type,
    pub flags: Flags,
    pub args: Ids,
    /// The rule that first added it. This and the fields below are no part of its identity, and
    /// the graph fills them in.
    pub reason: Reason,
    /// The iteration that added it. The input's nodes have zero.
    pub iteration: u8,
    /// How many rewrites that do not simplify lie between the input and the node.
    pub detours: u8,
}

/// The derived one would copy the operands one at a time, which is slower.
impl Clone for Node {
    fn clone(&self) -> Self {
        Self { args: Ids::from_slice(&self.args), ..*self }
    }
}

impl Node {
    pub fn new(op: Op, ty: Type, flags: Flags, args: &[Id]) -> Self {
        Self { flags, ..Self::of_kind(Kind::Op(op), ty, args) }
    }

    pub fn of_kind(kind: Kind, ty: Type, args: &[Id]) -> Self {
        let (args, reason) = (Ids::from_slice(args), Reason::Input);
        Self { kind, ty, flags: Flags::NONE, args, reason, iteration: 0, detours: 0 }
    }

    pub fn op(&self) -> Option<Op> {
        match self.kind {
            Kind::Op(op) => Some(op),
            _ => None,
        }
    }

    /// The op by which patterns name it.
    pub fn pattern_op(&self) -> Option<Op> {
        match self.kind {
            Kind::Recurrence(_) => Some(Op::RECURRENCE),
            _ => self.op(),
        }
    }

    pub fn is(&self, op: Op) -> bool {
        self.kind == Kind::Op(op)
    }

    /// The same op on other operands.
    pub fn with_args(&self, args: Ids) -> Self {
        Self { args, ..*self }
    }

    fn identity(&self) -> (&Kind, Type, Flags, &[Id]) {
        (&self.kind, self.ty, self.flags, &self.args)
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.args[..] == other.args[..]
            && (self.kind, self.ty, self.flags) == (other.kind, other.ty, other.flags)
    }
}

impl Eq for Node {}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Node {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Operands all but decide the type, and nodes that differ only in flags are few.
        self.kind.hash(state);
        match &self.args[..] {
            [] => self.ty.hash(state),
            args => args.iter().for_each(|arg| arg.hash(state)),
        }
    }
}

impl Language for Node {
    /// egg indexes classes by this for its own matcher, which is not used, so one entry is enough.
    type Discriminant = ();

    fn discriminant(&self) {}

    fn matches(&self, _: &Self) -> bool {
        true
    }

    fn children(&self) -> &[Id] {
        &self.args
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.args
    }
}
