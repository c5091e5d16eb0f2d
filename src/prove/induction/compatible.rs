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
    fn extend(&mut self, src: &[u32], tgt: &[u32]) -> bool {
        let [forth, back] = &mut self.0;
        src.iter().zip(tgt).all(|(&src, &tgt)| {
            *forth.entry(src).or_insert(tgt) == tgt && *back.entry(tgt).or_insert(src) == src
        })
    }
}

pub fn check_matched_events(source: &Cut, target: &Cut, alignment: &Alignment) -> Result<(), Stop> {
    let [allowed, escapes] = [source, target].map(|cut| Escapes::new(&cut.subject));
    let (mut renaming, mut headers) = (Renaming::default(), FxHashMap::default());
    for (&(block, event), matched) in target.events.iter().zip(&alignment.matched) {
        let Some((src_block, matched)) = matched.map(|matched| source.events[matched]) else {
            continue;
        };
        let trouble = match (matched, event) {
            (Event::Enter(src), Event::Enter(tgt)) => {
                headers.insert(tgt, src);
                let is_kept = keeps_loop_properties([source, target], [src, tgt], &mut renaming);
                (!is_kept).then_some("the metadata of a loop promises more in the target")
            }
            (Event::Effect(src), Event::Effect(tgt)) => {
                let identities =
                    |cut: &Cut, value: Value| cut.subject.values[value].identities.clone();
                let is_convergent = target.subject.function.call_attributes(tgt).convergent;
                let tgt_loop = || target.loops.loop_of(block).map(|tgt| headers.get(&tgt).copied());
                if !renaming.extend(&identities(source, src), &identities(target, tgt)) {
                    Some("alias scopes or other distinct metadata differ")
                } else if !escapes.is_within(tgt, &allowed, src) {
                    Some("the target hands on a value that an attribute may forbid")
                } else if is_convergent && tgt_loop() != source.loops.loop_of(src_block).map(Some) {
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
    let [src, tgt] = [0, 1].map(|side| cuts[side].loop_properties(headers[side]));
    let is_everywhere = |edges: &[&[Metadata]], property: &Metadata| {
        edges.iter().all(|edge| edge.iter().any(|other| other.text == property.text))
    };
    tgt.iter().copied().flatten().all(|property| {
        let earlier = src.iter().copied().flatten().find(|other| other.text == property.text);
        property.is_must_progress() && cuts[0].subject.function.traits.attributes.mustprogress
            || earlier.is_some_and(|other| renaming.extend(&other.identities, &property.identities))
                && (is_everywhere(&src, property) || !is_everywhere(&tgt, property))
    })
}
