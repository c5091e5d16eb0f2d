//! Where a division may be placed, because it cannot trap there.

use super::divisions::Witness;
use super::{Graph, Node};
use crate::ir::eval::{mask, sign_bit};
use crate::ir::{Editor, Limit, Op, Position};

/// So many divisions by one divisor are asked whether they lie above a place.
const WITNESSES: Limit = Limit::new("divisions-by-one-divisor", 16);

impl Graph {
    /// To be called once no more classes merge.
    pub(super) fn index_divisions(&mut self) {
        for witness in std::mem::take(&mut self.divisions.all) {
            for class in self.reach(witness.divisor) {
                self.divisions.by_divisor.entry(class).or_default().push(witness);
            }
        }
    }

    /// Whether a node is a division by anything but a constant.
    pub fn may_trap(&self, node: &Node) -> bool {
        node.op().is_some_and(Op::is_division) && self.literal(node.args[1]).is_none()
    }

    /// Whether such a division is harmless at a place.
    pub fn divides_safely(&self, editor: &Editor, node: &Node, at: Position) -> bool {
        let [dividend, divisor] = [0, 1].map(|slot| self.find(node.args[slot]));
        let (of_dividend, of_divisor) = (self.facts(dividend), self.facts(divisor));
        let width = of_divisor.width;
        let may_overflow = node.op().is_some_and(Op::is_signed_division)
            && of_divisor.admits(mask(width))
            && (of_dividend.admits(sign_bit(width)) || !of_dividend.not_poison);
        let shows = |witness: &Witness| {
            (witness.from == at || editor.dominates(witness.from, at))
                && (!may_overflow
                    || witness.dividend.is_some_and(|it| self.reach(it).contains(&dividend)))
        };
        let witnesses = self.divisions.by_divisor.get(&divisor).into_iter().flatten();
        (of_divisor.is_well_defined() && !of_divisor.admits(0) && !may_overflow)
            || WITNESSES.take(witnesses).any(shows)
    }
}
