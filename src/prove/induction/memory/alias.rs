//! What each instruction of the source may read and write. The optimizer has its own analysis of that.

use std::rc::Rc;

use super::super::walk::Walk;
use super::address::Address;
use super::objects::{Object, Objects};
use crate::ir::{
    AliasScope, AliasTags, EffectKind, Function, Support, Type, TypeTag, Untouched, Value,
};

#[derive(Clone)]
pub struct Location {
    pub address: Address,
    /// `None` for any bytes of its objects.
    pub size: Option<u64>,
    pub objects: Rc<[Object]>,
    pub tags: AliasTags,
}

pub fn size_of(ty: Type) -> u64 {
    ty.total_bits().div_ceil(8).into()
}

impl Location {
    pub fn new(objects: &Objects, address: Address, size: Option<u64>) -> Self {
        Self { objects: objects.of(address.base.object), address, size, tags: AliasTags::default() }
    }

    /// An access with the same promises elsewhere.
    pub fn at(&self, objects: &Objects, address: Address) -> Self {
        Self { tags: self.tags.clone(), ..Self::new(objects, address, self.size) }
    }

    pub fn without_tags(&self) -> Self {
        Self { tags: AliasTags::default(), ..self.clone() }
    }

    /// Scopes set apart only the accesses that follow one run of their declaration.
    pub fn without_scopes(&self) -> Self {
        Self {
            tags: AliasTags { scopes: None, noalias: None, ..self.tags.clone() },
            ..self.clone()
        }
    }

    /// Where the bytes of `inner` start among these, if all of them are among these.
    pub fn offset_of(&self, inner: &Self) -> Option<u64> {
        let start = u64::try_from(inner.address.distance_from(&self.address)?).ok()?;
        (start.checked_add(inner.size?)? <= self.size?).then_some(start)
    }

    /// For two accesses of which one writes.
    pub fn may_overlap(&self, other: &Self, objects: &Objects) -> bool {
        if let Some((size, other_size)) = self.size.zip(other.size) {
            if self.address.is_apart(size, &other.address, other_size) {
                return false;
            }
            // An overlap that is plain to see counts, whatever the tags say.
            if self.address.base == other.address.base {
                return true;
            }
        }
        let misses = |&one: &Object| other.objects.iter().all(|&it| objects.are_distinct(one, it));
        !tags_exclude(&self.tags, &other.tags) && !self.objects.iter().all(misses)
    }

    pub fn ends_with_the_function(&self) -> bool {
        self.objects.iter().all(|object| matches!(object, Object::Slot(_)))
    }

    /// Whether it is promised that the bytes stay the same for as long as they exist.
    pub fn is_invariant(&self, function: &Function) -> bool {
        let is_only_read = |object: &Object| match *object {
            Object::Unaliased(it) => {
                function[it].block.is_none() && function[it].result().has("readonly")
            }
            _ => false,
        };
        self.tags.is_invariant || self.objects.iter().all(is_only_read)
    }

    pub fn is_constant(&self, function: &Function) -> bool {
        let variables = &function.tables.variables;
        self.objects
            .iter()
            .all(|it| matches!(it, Object::Variable(id) if variables[id].is_constant))
    }
}

fn tags_exclude(a: &AliasTags, b: &AliasTags) -> bool {
    let scopes_exclude = |scopes: Option<&[AliasScope]>, noalias: Option<&[AliasScope]>| {
        let (scopes, noalias) = (scopes.unwrap_or_default(), noalias.unwrap_or_default());
        let is_open = |domain| scopes.iter().any(|it| it.domain == domain && !noalias.contains(it));
        scopes.iter().any(|scope| !is_open(scope.domain))
    };
    matches!((&a.tbaa, &b.tbaa), (Some(a), Some(b)) if types_exclude(a, b))
        || scopes_exclude(a.scopes.as_deref(), b.noalias.as_deref())
        || scopes_exclude(b.scopes.as_deref(), a.noalias.as_deref())
}

/// Two tags with one root alias only if the path of one passes the start of the other's. The access of a
/// whole struct is taken to alias all.
fn types_exclude(a: &TypeTag, b: &TypeTag) -> bool {
    let leads_to = |from: &TypeTag, to: &TypeTag| {
        let Some(&(ty, offset)) = to.path.first() else { return true };
        let is_whole = ty == from.accessed || ty == to.accessed;
        from.path.iter().any(|step| step.0 == ty && (step.1 == offset || is_whole))
    };
    let root = |tag: &TypeTag| tag.path.last().map(|step| step.0);
    root(a) == root(b) && !leads_to(a, b) && !leads_to(b, a)
}

/// Some bytes that an instruction may access.
#[derive(Clone, Default)]
pub struct Region {
    locations: Vec<Location>,
    /// All that is not private.
    has_public: bool,
    has_private: bool,
}

impl Region {
    pub fn may_hold(&self, location: &Location, objects: &Objects) -> bool {
        self.has_private
            || self.has_public && !location.objects.iter().all(|&it| objects.is_private(it))
            || self.locations.iter().any(|it| it.may_overlap(location, objects))
    }
}

/// To allocate or free some bytes, or to let another thread at them, counts as writing them.
#[derive(Default)]
pub struct Footprint {
    pub reads: Region,
    pub writes: Region,
    /// The bytes that it is sure to write, if their size is known.
    pub kills: Option<Location>,
    /// It does nothing but read and write bytes.
    pub is_plain: bool,
}

impl Footprint {
    /// For an instruction whose operands and result the walk has.
    pub fn of(walk: &Walk, objects: &Objects, value: Value) -> Self {
        use EffectKind::*;
        let (function, mut all) = (walk.function, Self::default());
        let (Some(effect), inst) = (function.effect(value), &function[value]) else { return all };
        let at = |pointer: Value, size: Option<u64>| {
            let ty = Some(function[pointer].ty).filter(|ty| ty.is_ptr() && !ty.is_vector())?;
            Some(Location::new(objects, Address::of(walk.t, walk.operand(pointer)[0], ty), size))
        };
        let name = effect.intrinsic.as_deref().unwrap_or_default();
        let copies = matches!(name.trim_end_matches(".inline"), "llvm.memcpy" | "llvm.memmove");
        let is_block = copies || name.trim_end_matches(".inline") == "llvm.memset";
        let mut is_public = false;
        match effect.kind {
            Load | Store => {
                let ty = if effect.kind == Load { inst.ty } else { function[inst.args[0]].ty };
                let tags = inst.attributes().tags.clone();
                let location =
                    at(inst.args[inst.args.len() - 1], Some(size_of(ty)).filter(|&it| it > 0));
                all.is_plain = inst.op.as_access().is_some_and(|it| it.is_simple())
                    && !inst.attributes().has_unknown_metadata
                    && location.is_some();
                is_public = !all.is_plain;
                let location =
                    location.map(|it| if is_public { it } else { Location { tags, ..it } });
                all.reads
                    .locations
                    .extend(location.clone().filter(|_| is_public || effect.kind == Load));
                all.writes
                    .locations
                    .extend(location.clone().filter(|_| is_public || effect.kind == Store));
                all.kills = location.filter(|_| all.is_plain && effect.kind == Store);
            }
            Call if is_block && inst.args.len() == 5 && function.int(inst.args[3]) == Some(0) => {
                let size = function.int(inst.args[2]).and_then(|size| size.try_into().ok());
                let (to, from) = (at(inst.args[0], size), at(inst.args[1], size));
                is_public = to.is_none() || copies && from.is_none();
                all.reads.locations.extend(from);
                all.writes.locations.extend(to.clone());
                (all.kills, all.is_plain) = (to, !is_public);
            }
            Marker => {
                let pointers = inst.args.iter().rev().skip(1).filter_map(|&arg| at(arg, None));
                all.writes.locations = pointers.collect();
                if !name.starts_with("llvm.lifetime") {
                    all.reads = all.writes.clone();
                }
            }
            Call | Invoke => {
                let (attributes, about) = (effect.attributes, function.operand_attributes(value));
                let untouched = attributes.untouched;
                let is_barrier = attributes.convergent && untouched != Untouched::all();
                // Among the attributes that are not known is `returns_twice`.
                let is_wild = name == "llvm.stackrestore"
                    || attributes.support == Support::Unknown
                        && !untouched.contains(Untouched::OTHER_WRITES);
                let sides = [
                    (
                        &mut all.reads,
                        Untouched::ARGUMENT_READS,
                        Untouched::OTHER_READS,
                        "writeonly",
                    ),
                    (
                        &mut all.writes,
                        Untouched::ARGUMENT_WRITES,
                        Untouched::OTHER_WRITES,
                        "readonly",
                    ),
                ];
                for (region, arguments, others, spared) in sides {
                    (region.has_public, region.has_private) =
                        (is_barrier || !untouched.contains(others), is_wild);
                    for (slot, &arg) in inst.args[..inst.args.len() - 1].iter().enumerate() {
                        let has = |name| about.get(slot).is_some_and(|it| it.has(name));
                        let is_accessed = match has("byval") {
                            true => arguments == Untouched::ARGUMENT_READS,
                            false => {
                                !untouched.contains(arguments) && !has(spared) && !has("readnone")
                            }
                        };
                        let ty = function[arg].ty;
                        if is_accessed && !ty.is_int() && !ty.is_float() {
                            let location = at(arg, None);
                            region.has_public |= location.is_none();
                            region.locations.extend(location);
                        }
                    }
                }
            }
            Assume | Alloca | Computation => {}
            Atomic | Pad | Other => is_public = true,
        }
        if effect.kind == Alloca || inst.result().has("noalias") {
            all.writes.locations.extend(at(value, None));
        }
        all.reads.has_public |= is_public;
        all.writes.has_public |= is_public;
        all
    }
}
