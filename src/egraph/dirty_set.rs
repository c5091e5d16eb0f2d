//! The classes near the last iteration's changes. Only there can a rule match that did not before.

use egg::Id;

use super::{Graph, Node};

/// A change can complete a pattern this many nodes above it.
const PATTERN_HEIGHT: u8 = 2;

pub struct DirtySet {
    /// The classes to search, oldest first.
    pub classes: Vec<Id>,
    /// For each class, how far below it the nearest change is.
    distances: Vec<u8>,
    iteration: u8,
}

impl DirtySet {
    /// Empties the graph's list of changed classes. The graph must have been rebuilt.
    pub fn take(graph: &mut Graph) -> Self {
        let mut frontier = std::mem::take(&mut graph.egraph.analysis.touched);
        let (mut classes, mut distances) = (Vec::new(), vec![u8::MAX; graph.size()]);
        for distance in 0..=PATTERN_HEIGHT {
            let start = classes.len();
            for class in frontier.drain(..).map(|class| graph.find(class)) {
                if distances[usize::from(class)] == u8::MAX {
                    distances[usize::from(class)] = distance;
                    classes.push(class);
                }
            }
            if distance < PATTERN_HEIGHT {
                frontier.extend(classes[start..].iter().flat_map(|&it| graph.egraph[it].parents()));
            }
        }
        // A load of the input has no operand in the graph, but rules look at its address.
        for read in graph.reads.all() {
            let distance = |class| distances[usize::from(graph.find(class))];
            if distance(read.address) < PATTERN_HEIGHT && distance(read.class) == u8::MAX {
                classes.push(graph.find(read.class));
            }
        }
        classes.retain(|&class| graph.literal(class).is_none());
        classes.sort_unstable();
        Self { classes, distances, iteration: graph.iteration }
    }

    /// The nodes of a class that are new, or have an operand near a change.
    pub fn nodes<'g>(&self, graph: &'g Graph, class: Id) -> impl Iterator<Item = &'g Node> {
        let is_near = move |&arg: &Id| {
            let distance = self.distances.get(usize::from(graph.find(arg)));
            distance.is_none_or(|&distance| distance < PATTERN_HEIGHT)
        };
        let is_new = |node: &Node| node.iteration >= self.iteration;
        let loads_near =
            move |node| graph.reads.of_node(node).is_some_and(|it| is_near(&it.address));
        let is_dirty = move |&node: &&'g Node| {
            is_new(node) || node.args.iter().any(is_near) || loads_near(node)
        };
        graph.nodes(class).filter(is_dirty)
    }
}
