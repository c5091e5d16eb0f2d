//! What paired events must have in common beyond their signatures and the values of their operands.

use rustc_hash::FxHashMap;

use super::align::Alignment;
use super::cut::{Cut, Event};
use crate::ir::{Block, Metadata, Value};
use crate::prove::Stop;
use crate::prove::flow::Escapes;

/// A pairing of the two sides' distinct metadata nodes, such as alias scopes.
#[derive(Default)]
struct Renaming([FxHashMap<u32, u32>; 2]);

impl Renaming {
    /// Whether it stays one to one with these pairs too.
    fn extend(&mut self, theirs: &[u32], ours: &[u32]) -> bool {
        let [forth, back] = &mut self.0;
        theirs.iter().zip(ours).all(|(&theirs, &ours)| {
            *forth.entry(theirs).or_insert(ours) == ours
                && *back.entry(ours).or_insert(theirs) == theirs
        })
    }
}

pub fn check_partners(source: &Cut, target: &Cut, alignment: &Alignment) -> Result<(), Stop> {
    let [allowed, escapes] = [source, target].map(|cut| Escapes::new(&cut.subject));
    let (mut renaming, mut headers) = (Renaming::default(), FxHashMap::default());
    for (&(block, event), partner) in target.events.iter().zip(&alignment.partner) {
        let Some((their_block, partner)) = partner.map(|partner| source.events[partner]) else {
            continue;
        };
        let trouble = match (partner, event) {
            (Event::Enter(theirs), Event::Enter(ours)) => {
                headers.insert(ours, theirs);
                let is_kept =
                    keeps_loop_properties([source, target], [theirs, ours], &mut renaming);
                (!is_kept).then_some("the metadata of a loop promises more in the target")
            }
            (Event::Effect(theirs), Event::Effect(ours)) => {
                let identities =
                    |cut: &Cut, value: Value| cut.subject.values[value].identities.clone();
                let is_convergent = target.subject.function.call_attributes(ours).convergent;
                let our_loop =
                    || target.loops.loop_of(block).map(|ours| headers.get(&ours).copied());
                if !renaming.extend(&identities(source, theirs), &identities(target, ours)) {
                    Some("alias scopes or other distinct metadata differ")
                } else if !escapes.is_within(ours, &allowed, theirs) {
                    Some("the target hands on a value that an attribute may forbid")
                } else if is_convergent && our_loop() != source.loops.loop_of(their_block).map(Some)
                {
                    Some("a convergent call has entered or left a loop")
                } else {
                    None
                }
            }
            _ => None,
        };
        trouble.map_or(Ok(()), |why| Err(Stop::Unknown(why.into())))?;
    }
    Ok(())
}

/// LLVM heeds what all back edges of a loop say, and a later change may leave only one of them.
fn keeps_loop_properties(cuts: [&Cut; 2], headers: [Block; 2], renaming: &mut Renaming) -> bool {
    let [theirs, ours] = [0, 1].map(|side| cuts[side].loop_properties(headers[side]));
    let is_everywhere = |edges: &[&[Metadata]], promise: &Metadata| {
        edges.iter().all(|edge| edge.iter().any(|other| other.text == promise.text))
    };
    ours.iter().copied().flatten().all(|promise| {
        let earlier = theirs.iter().copied().flatten().find(|other| other.text == promise.text);
        promise.is_must_progress() && cuts[0].subject.function.traits.attributes.mustprogress
            || earlier.is_some_and(|other| renaming.extend(&other.identities, &promise.identities))
                && (is_everywhere(&theirs, promise) || !is_everywhere(&ours, promise))
    })
}
