//! What paired events must have in common beyond their signatures and the values of their operands.

use rustc_hash::FxHashMap;

use super::align::Alignment;
use super::cut::{Cut, Event};
use crate::ir::{Block, Metadata, Value};
use crate::prove::Stop;
use crate::prove::flow::Escapes;

/// A pairing of the two sides' distinct metadata nodes, such as alias scopes.
#[derive(Clone, Default)]
pub struct Renaming([FxHashMap<u32, u32>; 2]);

impl Renaming {
    /// Whether it stays one to one with these pairs too.
    fn extend(&mut self, src: &[u32], tgt: &[u32]) -> bool {
        let [forth, back] = &mut self.0;
        src.iter().zip(tgt).all(|(&src, &tgt)| {
            let fits = forth.get(&src).is_none_or(|&it| it == tgt)
                && back.get(&tgt).is_none_or(|&it| it == src);
            forth.extend(fits.then_some((src, tgt)));
            back.extend(fits.then_some((tgt, src)));
            fits
        })
    }

    /// Whether an access of the target has no metadata that the source's lacks.
    pub fn allows(&mut self, src: &[(String, Metadata)], tgt: &[(String, Metadata)]) -> bool {
        tgt.iter().all(|(kind, node)| {
            let earlier = src.iter().find(|it| it.0 == *kind && it.1.text == node.text);
            earlier.is_some_and(|it| self.extend(&it.1.identities, &node.identities))
        })
    }
}

pub fn check_matched_events(
    source: &Cut,
    target: &Cut,
    alignment: &Alignment,
) -> Result<Renaming, Stop> {
    let [allowed, escapes] = [source, target].map(|cut| Escapes::new(&cut.subject));
    let (mut renaming, mut headers) = (Renaming::default(), FxHashMap::default());
    let pairs = (0..target.events.len())
        .flat_map(|tgt| alignment.partners(tgt).iter().map(move |&src| (src, tgt)));
    for (src, tgt) in pairs {
        let ((src_block, matched), (block, event)) = (source.events[src], target.events[tgt]);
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
                let [before, after] = [(source, src), (target, tgt)].map(|(cut, value)| {
                    let align = cut.subject.function[value].op.as_access().map(|it| it.align);
                    (align, &cut.subject.values[value].attachments)
                });
                let is_plain = target.plain_type(tgt).is_some();
                if is_plain && (after.0 > before.0 || !renaming.allows(before.1, after.1)) {
                    Some("a store promises more in the target")
                } else if !is_plain
                    && !renaming.extend(&identities(source, src), &identities(target, tgt))
                {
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
    Ok(renaming)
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
