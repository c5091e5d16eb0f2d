//! The cheapest set of edges that separates two nodes of a small graph.

pub const UNLIMITED: u32 = u32::MAX / 2;
pub const SOURCE: usize = 0;
pub const SINK: usize = 1;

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
    pub fn cut(mut self) -> (u32, Vec<bool>) {
        let mut total = 0_u32;
        loop {
            let mut reached_by: Vec<Option<usize>> = vec![None; self.leaving.len()];
            let mut queue = std::collections::VecDeque::from([SOURCE]);
            while let Some(node) = queue.pop_front().filter(|_| reached_by[SINK].is_none()) {
                for &edge in &self.leaving[node] {
                    let (next, capacity) = self.edges[edge];
                    if capacity > 0 && next != SOURCE && reached_by[next].is_none() {
                        reached_by[next] = Some(edge);
                        queue.push_back(next);
                    }
                }
            }
            let earlier = |&edge: &usize| reached_by[self.edges[edge ^ 1].0];
            let path: Vec<usize> = std::iter::successors(reached_by[SINK], earlier).collect();
            let Some(flow) = path.iter().map(|&edge| self.edges[edge].1).min() else {
                return (total, reached_by.iter().map(Option::is_some).collect());
            };
            for edge in path {
                self.edges[edge].1 -= flow;
                self.edges[edge ^ 1].1 += flow;
            }
            total = total.saturating_add(flow);
        }
    }
}
