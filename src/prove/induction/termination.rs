//! Loops that the target has deleted.
//!
//! The terms of a loop stand for any trip, and so for the last, on which the way back is not taken. If the
//! loop has no effects and ends, that is a fact for all that comes after it.

use itertools::Itertools;

use super::check::{Checker, Site};
use super::slice::Effort;
use super::source::SourceWalk;
use crate::ir::Block;
use crate::prove::Stop;
use crate::prove::smt::Term;

/// Shows that a loop ends, unless the behaviour is undefined, and notes that its terms are those of the last trip.
pub fn pass_over(source: &SourceWalk, header: Block, checker: &mut Checker) -> Result<(), Stop> {
    let (t, cut, (time, block)) =
        (source.walk.t, source.walk.cut, source.loop_event(header, false));
    let site = Site { cut, block, value: None, reach: source.walk.reach[block], time };
    let attributes = cut.subject.function.traits.attributes;
    let must_end = attributes.mustprogress
        || attributes.willreturn
        || cut
            .loop_properties(header)
            .iter()
            .all(|edge| edge.iter().any(|it| it.is_must_progress()));
    let mut events = cut.loops.loop_blocks(header).iter().flat_map(|&it| cut.events_of[it].clone());
    if !events.all(|event| cut.is_of_deleted_loop(event))
        || !must_end && !has_variant(source, header, site, checker)?
    {
        return Err(site.failure("that the target lacks ends, and has no effects"));
    }
    checker.assume(source.walk.reach[header], t.not(site.reach), time);
    Ok(())
}

/// Whether some counter, or its distance from a limit, moves one way on every trip.
fn has_variant(
    source: &SourceWalk,
    header: Block,
    site: Site,
    checker: &mut Checker,
) -> Result<bool, Stop> {
    let t = source.walk.t;
    for lane in source.loops.of(header) {
        let (now, next) = (lane.now.bits, lane.next.bits);
        let limits = source.tests_of(header, lane).into_iter().map(|test| test.limit.bits);
        let ends = [0, 1 << (t.width(now) - 1)].map(|end| t.like(now, end));
        for limit in limits.filter(|&it| t.width(it) == t.width(now)).chain(ends).unique() {
            let rises = |a: Term, b: Term| t.less(false, t.sub(a, limit), t.sub(b, limit));
            for goal in [rises(now, next), rises(next, now)] {
                if checker.holds(site, goal, Effort::FAIR)? {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}
