//! What the runs of both functions share: the globals, and how much is modelled.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::bytes::Byte;
use super::inputs::UndefModel;
use super::objects::{Location, MAX_TAG, Object};
use crate::ir::{Address, Described, Global, InitialByte, Op, Scalar, Type, Untouched, Value};
use crate::prove::Stop;
use crate::prove::semantics::{Lane, OBJECT_BITS, Semantics};
use crate::prove::smt::{Term, Terms};

/// In a counterexample, the objects that have a known place lie this many bits apart.
pub const SPACING: u32 = 18;
const MAX_GLOBALS: usize = 200;

/// A proof must overapproximate what is not modelled, and a counterexample must keep clear of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    Prove,
    Refute,
}

/// What one search assumes.
#[derive(Clone, Copy)]
pub struct Setting {
    pub aim: Aim,
    pub model: UndefModel,
    /// A call that writes nothing is a function of what it reads. Otherwise it must stay in its place.
    pub looks_into_reads: bool,
    /// The target has a promise that the source lacks, so whatever is not modelled might break it.
    pub has_new_promises: bool,
}

pub struct World<'a> {
    pub sem: Semantics<'a>,
    pub setting: Setting,
    /// Locals are objects of their own. A pointer of another address space could reach them unseen.
    pub has_locals: bool,
    /// Some attribute limits what is done through an argument, so pointers tell which they are based on.
    pub has_tags: bool,
    /// Only then does it matter that objects do not overlap.
    pub reads_addresses: bool,
    /// Two allocas may then have one address.
    pub has_lifetimes: bool,
    /// Nothing can be accessed through a pointer whose object is 0.
    pub null_has_no_object: bool,
    /// The arguments that are `noalias` in the source.
    pub restricted: Vec<bool>,
    pub globals: BTreeMap<&'a str, (&'a Global, Location)>,
    /// For each callee, what all of its calls rule out, and what any does.
    callees: FxHashMap<&'a str, [Untouched; 2]>,
}

fn callee_name(subject: &Described, call: Value) -> &str {
    match subject.function[call].args.last().map(|&callee| subject.function[callee].op) {
        Some(Op::Constant(id)) => &subject.constants[id].text,
        _ => "",
    }
}

impl<'a> World<'a> {
    pub fn new(sides: [Semantics<'a>; 2], setting: Setting) -> Result<Self, Stop> {
        let (sem, t) = (sides[0], sides[0].t);
        let functions = sides.map(Semantics::function);
        let insts = || functions.iter().flat_map(|it| it.insts().map(move |value| (*it, value)));
        let types = sides.iter().flat_map(|side| {
            side.function().values.iter().flat_map(|inst| side.lane_types(inst.ty))
        });
        let hides_pointers = (functions.iter().flat_map(|it| &it.tables.opaque_types))
            .any(|name| name.contains("ptr") || name.contains("target"));
        let limits = |side: &Semantics| {
            let function = side.function();
            !function.traits.attributes.untouched.is_empty()
                || function.params.iter().any(|&it| !function[it].result().other.is_empty())
        };
        if sem.function().params.len() >= MAX_TAG && sides.iter().any(limits) {
            return Err(Stop::too_large());
        }
        // The end that it puts to allocas is not modelled.
        let restores_stack = insts().any(|(function, value)| {
            function.effect(value).and_then(|it| it.intrinsic.as_deref())
                == Some("llvm.stackrestore")
        });
        let has_locals =
            !hides_pointers && !restores_stack && types.filter(|ty| ty.is_ptr()).all_equal();
        let is_restricted = |&param: &Value| {
            let inst = &sem.function()[param];
            has_locals && inst.result().has("noalias") && !inst.result().has("byval")
        };
        let mut world = Self {
            sem,
            setting,
            has_locals,
            has_tags: sides.iter().any(limits),
            reads_addresses: insts().any(|(function, value)| {
                let inst = &function[value];
                matches!(inst.op, Op::ICmp(_) | Op::PtrToInt) && function[inst.args[0]].ty.is_ptr()
                    || inst.args.iter().any(|&it| {
                        matches!(function[it].op, Op::Constant(_)) && function[it].ty.is_int()
                    })
            }),
            has_lifetimes: insts().any(|(function, value)| {
                let name = function.effect(value).and_then(|it| it.intrinsic.as_deref());
                name.is_some_and(|it| it.starts_with("llvm.lifetime"))
            }),
            null_has_no_object: sides.iter().all(|side| {
                let types = side.function().values.iter().map(|inst| inst.ty);
                types.filter(|ty| ty.is_ptr()).all(|ty| side.excludes_null(ty))
            }),
            restricted: sem.function().params.iter().map(is_restricted).collect(),
            globals: BTreeMap::new(),
            callees: FxHashMap::default(),
        };
        for Semantics { subject, .. } in sides {
            let function = &subject.function;
            for call in function.insts().filter(|&it| function.is_call(it)) {
                let own = function.call_attributes(call).untouched;
                let [all, any] =
                    world.callees.entry(callee_name(subject, call)).or_insert([own; 2]);
                (*all, *any) = (*all & own, *any | own | function.traits.attributes.untouched);
            }
            for (name, global) in &subject.globals {
                let object = t.constant(world.globals.len() as u128 + 1, OBJECT_BITS);
                let like = Lane { object, ..Lane::of(t.constant(0, global.pointer_bits)) };
                let start = Location { bits: sem.bounds(like)[0], object, space: global.space };
                if world.globals.entry(name).or_insert((global, start)).0 != &**global {
                    return Err(Stop::Unknown(format!("{name} differs in the two modules")));
                }
            }
        }
        if world.globals.len() > MAX_GLOBALS {
            return Err(Stop::too_large());
        }
        Ok(world)
    }

    pub fn refutes(&self) -> bool {
        self.setting.aim == Aim::Refute
    }

    /// What all calls of the same callee rule out, and what any does, on either side.
    pub fn untouched_by(&self, subject: &Described, call: Value) -> [Untouched; 2] {
        self.callees.get(callee_name(subject, call)).copied().unwrap_or_default()
    }

    pub fn locate(&self, address: &Address) -> Location {
        let (t, start) = (self.sem.t, self.globals[&address.global[..]].1);
        start.moved(t, t.like(start.bits, address.offset as u128))
    }

    /// Whether an object is one of the globals that pass a test.
    pub fn is_global(&self, object: Term, test: impl Fn(&Global) -> bool) -> Term {
        let t = self.sem.t;
        let own = Object(t, object);
        let chosen = self.globals.values().filter(|it| test(it.0));
        let any = t.any(chosen.map(|it| t.eq(own.identity(), Object(t, it.1.object).identity())));
        t.and(t.not(own.is_local()), any)
    }

    pub fn is_read_only(&self, object: Term) -> Term {
        let (t, own) = (self.sem.t, Object(self.sem.t, object));
        let unknown = t.and(t.not(own.is_fresh()), t.unknown("read-only", &[own.identity()], 1));
        t.ite(
            self.is_global(object, |_| true),
            self.is_global(object, |it| it.is_constant),
            unknown,
        )
    }

    /// What is true of the globals in any run.
    pub fn assumptions(&self) -> Term {
        let (sem, t) = (self.sem, self.sem.t);
        let mut all = Vec::new();
        for &(global, start) in self.globals.values() {
            let scalar = Scalar::Ptr { space: global.space, bits: global.pointer_bits as u8 };
            let size = t.like(start.bits, global.size.into());
            all.push(self.is_laid_out(
                start.pointer(),
                Type::of(scalar),
                size,
                global.align,
                global.has_final_size,
            ));
        }
        let apart = self.globals.values().filter(|it| self.reads_addresses && it.0.size > 0);
        for [a, b] in apart.filter(|it| !it.0.may_be_merged).array_combinations() {
            all.extend(
                (a.1.space == b.1.space).then(|| sem.are_apart(a.1.pointer(), b.1.pointer())),
            );
        }
        t.all(all)
    }

    /// Whether an object starts at an aligned address, and has this size or, unless `is_exact`, more.
    pub fn is_laid_out(
        &self,
        start: Lane,
        ty: Type,
        size: Term,
        align: u64,
        is_exact: bool,
    ) -> Term {
        let (sem, t) = (self.sem, self.sem.t);
        let ([first, end], least) = (sem.bounds(start), t.add(start.bits, size));
        let is_null = if sem.excludes_null(ty) { t.is(first, 0) } else { Term::FALSE };
        t.all([
            if is_exact { t.eq(end, least) } else { t.at_most(false, least, end) },
            t.at_most(false, first, least),
            t.not(t.or(is_null, t.sign(t.sub(end, first)))),
            sem.is_aligned(first, align),
        ])
    }

    /// Gives the object with this rank a place of its own, which is aligned no better than it must be.
    pub fn is_pinned(&self, start: Lane, rank: u128, size: Term, align: u64) -> Term {
        let t = self.sem.t;
        let (address, [first, end]) =
            ((rank << SPACING) + u128::from(align), self.sem.bounds(start));
        if t.width(first) < 32 || address >> 31 != 0 || align >> (SPACING - 2) != 0 {
            return Term::FALSE;
        }
        let is_small = t.less(false, size, t.like(size, 1 << (SPACING - 1)));
        t.all([is_small, t.is(first, address), t.eq(end, t.add(t.like(first, address), size))])
    }

    /// Where the globals lie in a counterexample.
    pub fn realistic(&self) -> Term {
        let t = self.sem.t;
        let mergeable = self.globals.values().filter(|it| it.0.may_be_merged);
        if !mergeable
            .filter_map(|it| it.0.contents.as_ref())
            .array_combinations()
            .all(|[a, b]| a != b)
        {
            return Term::FALSE;
        }
        t.all(self.globals.values().zip(1..).map(|(&(global, start), rank)| {
            self.is_pinned(
                start.pointer(),
                rank,
                t.like(start.bits, global.size.into()),
                global.most_align,
            )
        }))
    }

    /// The constants that a pointer to `object` is plainly made from.
    fn constants_named(&self, object: Term) -> impl Iterator<Item = (&'a [InitialByte], Location)> {
        let all = self.globals.values().filter_map(|it| Some((it.0.contents.as_deref()?, it.1)));
        all.filter(move |it| Object(self.sem.t, object).names(it.1.object))
    }

    /// Whether a counterexample may access an object: all that is known of its contents is modelled.
    pub fn is_accessible(&self, object: Term) -> Term {
        let t = self.sem.t;
        let named = t.any(self.constants_named(object).map(|it| t.eq(object, it.1.object)));
        t.or(named, t.not(self.is_global(object, |it| !it.is_exact || it.contents.is_some())))
    }

    /// The byte of each constant that `at` may be in, with the condition that it is.
    pub fn constant_bytes(&self, at: Location) -> Vec<(Term, Byte)> {
        let t = self.sem.t;
        let byte = |initial: &InitialByte| match initial {
            InitialByte::Bits(bits) => Byte::number(t, t.constant((*bits).into(), 8)),
            InitialByte::Undef => Byte::blank(t),
            InitialByte::Poison => Byte::poison(t),
            InitialByte::Address(address, rank) => {
                let Location { bits, object, .. } = self.locate(address);
                Byte::of(Lane { object, ..Lane::of(t.extract(bits, 8 * u32::from(*rank), 8)) })
            }
        };
        let read = |(contents, start): (&[InitialByte], Location)| {
            let (offset, last) = (at.distance(t, start), byte(contents.last()?));
            let found = match t.value(offset) {
                Some(offset) => contents.get(offset as usize).map_or(last, byte),
                None => (0..).zip(contents).fold(last, |rest, (place, initial)| {
                    Byte::choose(t, t.is(offset, place), byte(initial), rest)
                }),
            };
            Some((t.eq(at.object, start.object), found))
        };
        self.constants_named(at.object).filter_map(read).collect()
    }

    pub fn terms(&self) -> &'a Terms {
        self.sem.t
    }
}
