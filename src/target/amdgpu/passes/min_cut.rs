//! The cheapest set of edges that separates two nodes of a graph.

use crate::ir::Limit;

pub const UNLIMITED: u32 = u32::MAX / 2;
pub const SOURCE: usize = 0;
pub const SINK: usize = 1;

/// The flow is raised in this many phases at most. Each takes one pass over the graph.
const MAX_PHASES: Limit = Limit::new("min-cut-phases", 256);

pub struct Network {
    /// By node, the edges that leave it. An edge and its reverse differ in the lowest bit.
    leaving: Vec<Vec<usize>>,
    /// Where each edge leads, and what it can still carry.
    edges: Vec<(usize, u32)>,
}

impl Network {
    pub fn new(nodes: usize) -> Self {
        Self { leaving: vec![Vec::new(); nodes], edges: Vec::new() }
    }

    pub fn connect(&mut self, from: usize, to: usize, capacity: u32) {
        for (from, to, capacity) in [(from, to, capacity), (to, from, 0)] {
            self.leaving[from].push(self.edges.len());
            self.edges.push((to, capacity));
        }
    }

    /// The cut's capacity, and by node whether it is on the source's side, which is as small as can be.
    /// `None` if the phases run out.
    pub fn cut(mut self) -> Option<(u32, Vec<bool>)> {
        let mut total = 0_u32;
        for _ in MAX_PHASES.take(0..) {
            match self.raise_flow() {
                (0, is_reached) => return Some((total, is_reached)),
                (flow, _) => total = total.saturating_add(flow),
            }
        }
        None
    }

    /// Sends flow along paths that share no node but the ends, all found in one depth-first search.
    /// Returns how much, and the nodes that the search reached.
    fn raise_flow(&mut self) -> (u32, Vec<bool>) {
        let (mut total, mut is_reached) = (0_u32, vec![false; self.leaving.len()]);
        let (mut tried, mut path) = (vec![0; self.leaving.len()], Vec::<usize>::new());
        is_reached[SOURCE] = true;
        loop {
            let node = path.last().map_or(SOURCE, |&edge| self.edges[edge].0);
            if node == SINK {
                let flow = path.iter().map(|&edge| self.edges[edge].1).min().unwrap_or(0);
                for edge in path.drain(..) {
                    self.edges[edge].1 -= flow;
                    self.edges[edge ^ 1].1 += flow;
                }
                total = total.saturating_add(flow);
            } else if let Some(&edge) = self.leaving[node].get(tried[node]) {
                tried[node] += 1;
                let (next, capacity) = self.edges[edge];
                if capacity > 0 && (next == SINK || !std::mem::replace(&mut is_reached[next], true))
                {
                    path.push(edge);
                }
            } else if path.pop().is_none() {
                return (total, is_reached);
            }
        }
    }
}
