//! Alias analysis: whether two accesses may touch the same bytes, and what else may touch those of one.

use super::address::{Address, Base};
use super::objects::{Objects, Roots, roots_of};
use crate::ir::{
    AliasScope, AliasTags, Editor, EffectKind, Function, Support, Type, TypeTag, Untouched, Value,
};

/// Some bytes, and what the access of them promises.
#[derive(Clone, Debug)]
pub struct Location {
    pub address: Address,
    /// `None` for any bytes of the object, also below the address.
    pub size: Option<u64>,
    /// They hold only where the access that they are from is sure to run.
    pub tags: AliasTags,
    roots: Roots,
}

pub fn size_in_memory(ty: Type) -> u64 {
    ty.total_bits().div_ceil(8).into()
}

impl Location {
    pub fn new(function: &Function, address: Address, size: Option<u64>) -> Self {
        let roots = roots_of(function, address.base);
        Self { address, size, tags: AliasTags::default(), roots }
    }

    /// That of a load or a store.
    pub fn of(function: &Function, access: Value) -> Self {
        let inst = &function[access];
        let ty = if inst.ty == Type::VOID { function[inst.args[0]].ty } else { inst.ty };
        let address = Address::of(function, inst.args[inst.args.len() - 1]);
        let size = Some(size_in_memory(ty)).filter(|&size| size > 0);
        Self { tags: inst.attributes().tags.clone(), ..Self::new(function, address, size) }
    }

    /// The same bytes by another name.
    pub fn at(&self, function: &Function, address: Address) -> Self {
        Self { tags: self.tags.clone(), ..Self::new(function, address, self.size) }
    }

    /// Scopes hold only between accesses that the same run of their declaration precedes.
    pub fn without_scopes(self) -> Self {
        Self { tags: AliasTags { scopes: None, noalias: None, ..self.tags }, ..self }
    }

    /// Where the bytes of `inner` start among these, if they are all among them.
    pub fn offset_of(&self, inner: &Self) -> Option<u64> {
        let start = u64::try_from(inner.address.distance_from(&self.address)?).ok()?;
        (start.checked_add(inner.size?)? <= self.size?).then_some(start)
    }

    fn all_roots(&self, test: impl Fn(Base) -> bool) -> bool {
        self.roots.as_ref().is_some_and(|roots| roots.iter().all(|&root| test(root)))
    }

    /// Whether the two lie apart, given that they have one base. They then differ by a constant and a
    /// multiple of the strides that they do not share.
    fn is_apart_from(&self, other: &Self) -> bool {
        let (a, b) = (&self.address, &other.address);
        let (Some(size), Some(other_size)) = (self.size, other.size) else { return false };

        let unshared = |these: &Address, those: &Address| {
            let strides = these.indices.iter().filter(|it| !those.indices.contains(it));
            strides.fold(0, |all, entry| all | entry.1)
        };
        let period = 1_u128 << (unshared(a, b) | unshared(b, a)).trailing_zeros().min(a.bits);
        let distance = a.offset.wrapping_sub(b.offset) as u128 % period;
        distance >= other_size.into() && distance + u128::from(size) <= period
    }
}

/// Whether `inner` may be a part of what `outer` accesses. `None` if its struct is none of `outer`'s types.
fn may_be_part(outer: &TypeTag, inner: &TypeTag) -> Option<bool> {
    let (base, offset) = inner.path[0];
    let found = outer.path.iter().find(|step| step.0 == base)?;
    Some(found.1 == offset || base == outer.accessed || base == inner.accessed)
}

fn types_differ(a: &TypeTag, b: &TypeTag) -> bool {
    let root = |tag: &TypeTag| tag.path.last().map(|step| step.0);
    root(a) == root(b) && may_be_part(a, b) != Some(true) && may_be_part(b, a) != Some(true)
}

/// Whether, in some domain, one access is said to be apart from all the scopes of the other.
fn is_out_of_scope(scopes: &[AliasScope], noalias: &[AliasScope]) -> bool {
    let covered = |first: &AliasScope| {
        scopes.iter().filter(|it| it.domain == first.domain).all(|it| noalias.contains(it))
    };
    scopes.iter().any(covered)
}

fn tags_differ(a: &AliasTags, b: &AliasTags) -> bool {
    let scoped = |a: &AliasTags, b: &AliasTags| {
        a.scopes.as_ref().zip(b.noalias.as_ref()).is_some_and(|(a, b)| is_out_of_scope(a, b))
    };
    a.tbaa.as_ref().zip(b.tbaa.as_ref()).is_some_and(|(a, b)| types_differ(a, b))
        || scoped(a, b)
        || scoped(b, a)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
}

/// The bytes that a call of `llvm.memcpy` or its like reads or writes, unless it is volatile.
fn block_operand(function: &Function, call: Value, touch: Touch) -> Option<Option<Location>> {
    let (name, args) = (function.effect(call)?.intrinsic.as_deref()?, &function[call].args);
    let reads = match name.strip_suffix(".inline").unwrap_or(name) {
        "llvm.memcpy" | "llvm.memmove" => true,
        "llvm.memset" => false,
        _ => return None,
    };
    (args.len() == 5 && function.int(args[3]) == Some(0)).then_some(())?;
    let size = function.int(args[2]).and_then(|size| size.try_into().ok());
    let location = |pointer| Location::new(function, Address::of(function, pointer), size);
    Some(if touch == Touch::Write {
        Some(location(args[0]))
    } else {
        reads.then(|| location(args[1]))
    })
}

/// Whether no access may cross the instruction, but for those of the function's private slots.
pub fn orders_memory(function: &Function, value: Value) -> bool {
    use EffectKind::*;
    function.effect(value).is_some_and(|effect| match effect.kind {
        Load | Store => {
            function[value].op.as_access().is_some_and(|it| !it.is_simple())
                || function[value].attributes().has_unknown_metadata
        }
        Call | Invoke => {
            effect.attributes.convergent && effect.attributes.untouched != Untouched::all()
                || effect.intrinsic.is_some() && may_synchronize(function, value)
        }
        Atomic | Pad | Other => true,
        Assume | Marker | Alloca | Computation => false,
    })
}

/// Whether a call may let the writes of another thread through, or free memory by means of one.
pub fn may_synchronize(function: &Function, call: Value) -> bool {
    let attributes = function.call_attributes(call);
    !attributes.nosync
        && !attributes.untouched.contains(Untouched::WRITES)
        && block_operand(function, call, Touch::Write).is_none()
}

#[derive(Default)]
pub struct Aliases {
    objects: Objects,
}

impl Aliases {
    /// For two accesses of which one writes. A value that is in both addresses must be the same at both.
    pub fn may_alias(&self, editor: &Editor, a: &Location, b: &Location) -> bool {
        if a.address.base == b.address.base {
            // Programs pun types where the overlap is plain to see, and compilers allow that.
            let is_plain = a.address.indices == b.address.indices;
            return !a.is_apart_from(b) && (is_plain || !tags_differ(&a.tags, &b.tags));
        }
        !tags_differ(&a.tags, &b.tags)
            && !a
                .all_roots(|one| b.all_roots(|other| self.objects.are_distinct(editor, one, other)))
    }

    /// Whether only this run of the function can see the bytes, and only until it ends.
    pub fn is_in_private_slot(&self, editor: &Editor, location: &Location) -> bool {
        location.all_roots(|root| self.objects.is_private_slot(editor, root))
    }

    /// Whether an instruction may read or write the bytes, or orders the accesses of them. The start
    /// and the end of a lifetime count as writes.
    pub fn may_touch(
        &self,
        editor: &Editor,
        value: Value,
        touch: Touch,
        location: &Location,
    ) -> bool {
        use EffectKind::*;
        let Some(effect) = editor.effect(value) else { return false };
        let is_constant =
            |root| matches!(root, Base::Variable(id) if editor.tables.variables[&id].is_constant);
        if touch == Touch::Write && location.all_roots(is_constant) {
            return false;
        }
        if orders_memory(editor, value) && !self.is_in_private_slot(editor, location) {
            return true;
        }
        let reaches = |&pointer: &Value| {
            let ty = editor[pointer].ty;
            let object = || Location::new(editor, Address::of(editor, pointer), None);
            ty.is_ptr() && !ty.is_vector() && self.may_alias(editor, &object(), location)
        };
        match effect.kind {
            Load | Store => {
                let is_volatile = editor[value].op.as_access().is_some_and(|it| !it.is_simple());
                (is_volatile || (effect.kind == Store) == (touch == Touch::Write))
                    && self.may_alias(editor, &Location::of(editor, value), location)
            }
            Marker => {
                match effect.intrinsic.as_deref().is_some_and(|it| it.starts_with("llvm.lifetime"))
                {
                    true => {
                        touch == Touch::Write
                            && editor[value].args.iter().rev().skip(1).any(reaches)
                    }
                    false => editor[value].args.iter().rev().skip(1).any(reaches),
                }
            }
            Call | Invoke => self.call_may_touch(editor, value, touch, location, reaches),
            // A private slot is given to none of these.
            Assume | Alloca | Computation | Atomic | Pad | Other => false,
        }
    }

    fn call_may_touch(
        &self,
        editor: &Editor,
        call: Value,
        touch: Touch,
        location: &Location,
        reaches: impl Fn(&Value) -> bool,
    ) -> bool {
        if let Some(operand) = block_operand(editor, call, touch) {
            return operand.is_some_and(|operand| self.may_alias(editor, &operand, location));
        }
        let attributes = editor.call_attributes(call);
        let (kind, spared) = match touch {
            Touch::Read => (Untouched::READS, "writeonly"),
            Touch::Write => (Untouched::WRITES, "readonly"),
        };
        let may = |place: Untouched| !attributes.untouched.contains(place & kind);
        let touches_others =
            may(Untouched::OTHER_READS | Untouched::OTHER_WRITES) || may_synchronize(editor, call);
        let is_private = || location.all_roots(|root| self.objects.is_private(editor, root));
        // Among the attributes that are not known is `returns_twice`.
        if touches_others && (attributes.support == Support::Unknown || !is_private()) {
            return true;
        }
        let (args, about) = (&editor[call].args, editor.operand_attributes(call));
        args[..args.len() - 1].iter().enumerate().any(|(slot, arg)| {
            let has = |name| about.get(slot).is_some_and(|it| it.has(name));
            let ty = editor[*arg].ty;
            // A vector or a struct may hold any pointer that has escaped.
            let holds_pointers =
                (ty.is_ptr() && ty.is_vector() || ty.lane_bits() == 0) && !is_private();
            let is_accessed = may(Untouched::ARGUMENT_READS | Untouched::ARGUMENT_WRITES)
                && !has(spared)
                && !has("readnone");
            if has("byval") {
                touch == Touch::Read && reaches(arg)
            } else {
                is_accessed && (holds_pointers || reaches(arg))
            }
        })
    }
}
