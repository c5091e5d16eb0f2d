//! Memory as a list of changes to unknown bytes.

use std::rc::Rc;

use super::bytes::Byte;
use super::inputs::InputUse;
use super::objects::{ADDRESS_BITS, Location, Object};
use super::world::World;
use crate::prove::smt::{Term, Terms};

/// The objects that a callee, or the caller, may access.
#[derive(Clone)]
pub struct Reach {
    /// The object of each pointer argument, with the condition that it is accessed.
    pub arguments: Vec<(Term, Term)>,
    /// All from outside, and the locals that have escaped.
    pub other: Term,
    /// What outlasts the function.
    pub lasting: Term,
    /// Each local's object, with the condition that it has escaped.
    pub escaped: Vec<(Term, Term)>,
}

impl Reach {
    pub fn has_escaped(&self, t: &Terms, object: Term) -> Term {
        let among = t.any(self.escaped.iter().map(|&(own, is)| t.and(is, t.eq(own, object))));
        t.and(Object(t, object).is_local(), among)
    }

    pub fn includes(&self, world: &World, object: Term) -> Term {
        let (t, own) = (world.terms(), Object(world.terms(), object));
        let shared = t.or(t.not(own.is_local()), self.has_escaped(t, object));
        let lasts = t.or(t.not(own.is_fresh()), t.and(shared, t.not(own.is_on_stack())));
        let through = self.arguments.iter().map(|&(argument, is_accessed)| {
            let meets = match world.refutes() {
                true => t.eq(own.identity(), Object(t, argument).identity()),
                false => own.may_overlap(argument),
            };
            t.and(is_accessed, meets)
        });
        t.any(through.chain([t.and(self.other, shared), t.and(self.lasting, lasts)]))
    }

    /// The object of a pointer that a callee has made, or a cast: it is a local only if that has escaped.
    pub fn incoming(&self, world: &World, object: Term) -> Term {
        let (t, own) = (world.terms(), Object(world.terms(), object));
        if world.refutes() {
            return own.outside(own.mark(), Term::FALSE);
        }
        t.ite(self.has_escaped(t, object), object, own.outside(own.mark(), own.tag()))
    }
}

/// What a call may have done.
pub struct Clobber {
    /// It tells the call from all others.
    pub position: Term,
    pub writes: Reach,
    /// Whether it may free what it writes, and whether another thread may free anything that it can reach.
    pub frees: Term,
    pub syncs: Term,
}

#[derive(Clone)]
pub enum Change {
    /// Some bytes get the same value.
    Fill {
        start: Location,
        length: Term,
        byte: Byte,
    },
    /// `stamp` is a variable that stands for what is copied.
    Copy {
        start: Location,
        length: Term,
        from: Location,
        stamp: Term,
    },
    /// An object starts or ends its life, and all of its bytes get this value.
    Reset {
        object: Term,
        byte: Byte,
        is_alive: bool,
    },
    Clobber(Rc<Clobber>),
}

#[derive(Clone)]
pub struct Memory<'a> {
    pub world: Rc<World<'a>>,
    /// Each change with the condition under which it is made, in order.
    pub changes: Vec<(Term, Change)>,
    /// The variables in what has been written that stand for undef, and that each load chooses anew.
    pub undefs: Vec<Term>,
}

impl Memory<'_> {
    /// The byte at a place, given that `here` holds.
    pub fn read(&self, usage: &mut InputUse, here: Term, at: Location) -> Byte {
        self.read_before(self.changes.len(), usage, here, at)
    }

    fn read_before(&self, end: usize, usage: &mut InputUse, here: Term, at: Location) -> Byte {
        let (t, world, own) = (usage.t, &*self.world, Object(usage.t, at.object));
        let (model, like, key) = (world.setting.model, Byte::zero(t).lane, at.key(t));
        // The latest come first, and hide the rest.
        let mut layers = world.constant_bytes(at);
        let is_settled = |layers: &[(Term, Byte)]| layers.iter().any(|layer| layer.0 == Term::TRUE);
        for (index, (condition, change)) in self.changes[..end].iter().enumerate().rev() {
            if is_settled(&layers) {
                break;
            }
            let hit = match change {
                Change::Fill { start, length, .. } | Change::Copy { start, length, .. } => {
                    at.is_within(t, *start, *length)
                }
                Change::Reset { object, .. } => Object(t, *object).is_same(at.object),
                Change::Clobber(call) => {
                    // A counterexample does without callees that write to locals.
                    let is_spared = match world.refutes() {
                        true => t.or(own.is_fresh(), world.is_read_only(at.object)),
                        false => Term::FALSE,
                    };
                    t.all([
                        call.writes.includes(world, at.object),
                        t.not(t.or(is_spared, world.is_global(at.object, |it| it.is_constant))),
                        t.unknown("is written", &[key[0], key[1], call.position], 1),
                    ])
                }
            };
            let hit = if *condition == here { hit } else { t.and(*condition, hit) };
            if hit == Term::FALSE {
                continue;
            }
            let byte = match change {
                Change::Fill { byte, .. } | Change::Reset { byte, .. } => *byte,
                Change::Copy { start, from, .. } => {
                    // A copy of undef is chosen apart from the original.
                    let (mut inner, anew) = (InputUse::new(t), t.renew(&self.undefs));
                    let byte = self.read_before(
                        index,
                        &mut inner,
                        here,
                        from.moved(t, at.distance(t, *start)),
                    );
                    usage.others.extend(inner.all().chain(anew.iter().map(|pair| pair.1)));
                    byte.substitute(t, &anew.into_iter().collect())
                }
                Change::Clobber(call) => {
                    let key = [key[0], key[1], call.position];
                    let mut lane = usage.input(model.clobbered, "memory", &key, like);
                    lane.object = call.writes.incoming(world, lane.object);
                    Byte::of(lane)
                }
            };
            layers.push((hit, byte));
        }
        let mut first = Byte::zero(t);
        if !is_settled(&layers) {
            first.lane = usage.input(model.inputs, "memory", &key, like);
            let object = Object(t, first.lane.object);
            first.lane.object = object.outside(object.mark(), Term::FALSE);
        }
        layers.into_iter().rev().fold(first, |old, (hit, new)| Byte::choose(t, hit, new, old))
    }

    /// One use of some bytes, with the variables that choose what it sees.
    pub fn read_anew(&self, here: Term, places: &[Location]) -> (Vec<Byte>, Vec<Term>) {
        let t = self.world.terms();
        let mut usage = InputUse::new(t);
        let bytes: Vec<Byte> = places.iter().map(|&at| self.read(&mut usage, here, at)).collect();
        let anew = t.renew(&self.undefs_in(&bytes));
        let map = anew.iter().copied().collect();
        let bytes = bytes.into_iter().map(|byte| byte.substitute(t, &map)).collect();
        (bytes, usage.all().chain(anew.into_iter().map(|pair| pair.1)).collect())
    }

    /// Those of [`Self::undefs`] that some bytes depend on.
    pub fn undefs_in(&self, bytes: &[Byte]) -> Vec<Term> {
        if self.undefs.is_empty() {
            return Vec::new();
        }
        let parts: Vec<Term> = bytes.iter().flat_map(|byte| byte.parts()).collect();
        let cone = self.world.terms().cone(&parts, |_| false);
        self.undefs.iter().copied().filter(|it| cone.binary_search(it).is_ok()).collect()
    }

    /// Whether an object may be accessed. In a counterexample, only the function itself ends a life.
    pub fn is_alive(&self, object: Term) -> Term {
        let (world, t) = (&*self.world, self.world.terms());
        let own = Object(t, object);
        let is_immortal = match world.refutes() {
            true => Term::TRUE,
            false => t.or(own.is_on_stack(), world.is_global(object, |_| true)),
        };
        let first = t.or(is_immortal, t.unknown("alive", &[own.identity()], 1));
        self.changes.iter().fold(first, |old, (condition, change)| match change {
            Change::Reset { object: other, is_alive, .. } => {
                let hit = t.and(*condition, Object(t, *other).is_same(object));
                t.ite(hit, t.constant((*is_alive).into(), 1), old)
            }
            Change::Clobber(call) => {
                let anywhere = t.or(t.not(own.is_fresh()), call.writes.has_escaped(t, object));
                let written = call.writes.includes(world, object);
                let may = t.or(t.and(call.frees, written), t.and(call.syncs, anywhere));
                let does = t.unknown("is freed", &[own.identity(), call.position], 1);
                t.and(old, t.not(t.all([*condition, t.not(is_immortal), may, does])))
            }
            Change::Fill { .. } | Change::Copy { .. } => old,
        })
    }

    /// Terms that are the same for two memories only if all within `reach` is the same: two uses of
    /// its version, which differ where it is undef. Adds their variables to `choices`.
    pub fn digest(&self, reach: &Reach, sees_calls: bool, choices: &mut Vec<Term>) -> [Term; 2] {
        let (t, version) = (self.world.terms(), self.version(reach, sees_calls));
        [0, 1].map(|_| {
            let anew = t.renew(&self.undefs);
            choices.extend(anew.iter().map(|pair| pair.1));
            t.substitute(version, &anew.into_iter().collect())
        })
    }

    /// With `sees_calls`, even a call that writes nothing here makes another version.
    fn version(&self, reach: &Reach, sees_calls: bool) -> Term {
        let (world, t) = (&*self.world, self.world.terms());
        self.changes.iter().fold(t.constant(0, ADDRESS_BITS), |old, (condition, change)| {
            let (is_seen, parts) = match change {
                Change::Fill { start, length, byte } => (
                    reach.includes(world, start.object),
                    [&start.key(t)[..], &[*length], &byte.parts()].concat(),
                ),
                Change::Copy { start, stamp, .. } => {
                    (reach.includes(world, start.object), vec![*stamp])
                }
                Change::Reset { object, byte, .. } => {
                    (reach.includes(world, *object), [&[*object][..], &byte.parts()].concat())
                }
                Change::Clobber(call) => {
                    let writes = &call.writes;
                    let any = t.any(writes.arguments.iter().map(|it| it.1).chain([writes.other]));
                    (if sees_calls { Term::TRUE } else { any }, vec![call.position])
                }
            };
            let new = t.unknown("version", &[&[old][..], &parts].concat(), ADDRESS_BITS);
            t.ite(t.and(*condition, is_seen), new, old)
        })
    }
}
