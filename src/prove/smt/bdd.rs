//! Reduced ordered binary decision diagrams (BDDs), with fuel.
//!
//! Equal functions are one node, so a formula that nothing satisfies is the node `FALSE`.
//! The tables are plain arrays, since with hash maps a debug build takes several times as long.

/// A function of the variables to one bit, as the index of its node.
pub type Bit = u32;
pub const FALSE: Bit = 0;
pub const TRUE: Bit = 1;

const FIRST_CAPACITY: usize = 1 << 10;

/// A test of the variable `level`. The nodes below it test only lower levels.
#[derive(Clone, Copy, Default)]
struct Node {
    level: u32,
    clear: Bit,
    set: Bit,
}

pub struct Bdds {
    nodes: Box<[Node]>,
    count: usize,
    /// Each node, at its hash or at the next free place after that. Half of it stays free.
    unique: Box<[Bit]>,
    /// The operands and the result of the latest `ite` with each hash.
    computed: Box<[[Bit; 4]]>,
    /// Once this is zero, results mean nothing.
    pub fuel: u64,
}

fn hash(a: u32, b: u32, c: u32) -> usize {
    let mixed = (a as u128 * 0x9e37_79b9_7f4a_7c15 + b as u128 * 0xc2b2_ae3d_27d4_eb4f)
        + c as u128 * 0x1656_67b1_9e37_79f9;
    (mixed >> 32) as usize
}

impl Bdds {
    pub fn new(fuel: u64) -> Self {
        let nodes = [FALSE, TRUE].map(|it| Node { level: 0, clear: it, set: it }).into();
        let mut new = Self { nodes, count: 2, unique: [].into(), computed: [].into(), fuel };
        new.grow(FIRST_CAPACITY);
        new
    }

    fn grow(&mut self, capacity: usize) {
        let mut nodes = vec![Node::default(); capacity];
        nodes[..self.count].copy_from_slice(&self.nodes);
        (self.nodes, self.unique) = (nodes.into(), vec![FALSE; 2 * capacity].into());
        self.computed = vec![[FALSE; 4]; 4 * capacity].into();
        for index in 2..self.count {
            self.unique[self.place(self.nodes[index])] = index as Bit;
        }
    }

    /// Where a node is in `unique`, or where it belongs.
    fn place(&self, node: Node) -> usize {
        let mut place = hash(node.level, node.clear, node.set);
        loop {
            place &= self.unique.len() - 1;
            let Node { level, clear, set } = self.nodes[self.unique[place] as usize];
            if level == 0 || (level == node.level && clear == node.clear && set == node.set) {
                return place;
            }
            place += 1;
        }
    }

    fn intern(&mut self, node: Node) -> Bit {
        if node.clear == node.set {
            return node.set;
        }
        if self.count == self.nodes.len() {
            self.grow(4 * self.count);
        }
        let place = self.place(node);
        if self.unique[place] == FALSE {
            (self.nodes[self.count], self.unique[place]) = (node, self.count as Bit);
            self.count += 1;
        }
        self.unique[place]
    }

    /// Levels start at 1.
    pub fn variable(&mut self, level: u32) -> Bit {
        self.intern(Node { level, clear: FALSE, set: TRUE })
    }

    pub fn ite(&mut self, condition: Bit, then: Bit, otherwise: Bit) -> Bit {
        if condition == TRUE || then == otherwise {
            return then;
        }
        if condition == FALSE {
            return otherwise;
        }
        if (then == TRUE && otherwise == FALSE) || self.fuel == 0 {
            return condition;
        }
        let key = hash(condition, then, otherwise);
        let [c, t, o, known] = self.computed[key & (self.computed.len() - 1)];
        if c == condition && t == then && o == otherwise {
            return known;
        }
        self.fuel -= 1;
        let node = |bit: Bit| self.nodes[bit as usize];
        let higher = |a: u32, b: u32| if a > b { a } else { b };
        let level = higher(node(condition).level, higher(node(then).level, node(otherwise).level));
        let halves = |bit: Bit| match node(bit) {
            top if top.level == level => (top.clear, top.set),
            _ => (bit, bit),
        };
        let (c, t, o) = (halves(condition), halves(then), halves(otherwise));
        let (clear, set) = (self.ite(c.0, t.0, o.0), self.ite(c.1, t.1, o.1));
        let result = self.intern(Node { level, clear, set });
        self.computed[key & (self.computed.len() - 1)] = [condition, then, otherwise, result];
        result
    }

    pub fn not(&mut self, a: Bit) -> Bit {
        self.ite(a, FALSE, TRUE)
    }

    pub fn and(&mut self, a: Bit, b: Bit) -> Bit {
        self.ite(a, b, FALSE)
    }

    pub fn or(&mut self, a: Bit, b: Bit) -> Bit {
        self.ite(a, TRUE, b)
    }

    pub fn xor(&mut self, a: Bit, b: Bit) -> Bit {
        match (a, b) {
            _ if a == b => FALSE,
            (FALSE, other) | (other, FALSE) => other,
            _ => {
                let inverse = self.not(b);
                self.ite(a, inverse, b)
            }
        }
    }

    /// The variables that are set in the least assignment that satisfies `bit`, which is not `FALSE`.
    pub fn witness(&mut self, mut bit: Bit) -> Vec<Bit> {
        let mut variables = Vec::new();
        while bit != TRUE {
            let Node { level, clear, set } = self.nodes[bit as usize];
            variables.extend((clear == FALSE).then(|| self.variable(level)));
            bit = if clear == FALSE { set } else { clear };
        }
        variables
    }
}
