//! Objects, their bytes, and pointers that know what they were derived from.

use std::ops::Range;
use std::sync::LazyLock;

use super::claims::{self, Claims};
use super::types::recut;
use super::world::GLOBALS;

/// The bytes of `@buffer`, `@g` and `@h`, which an input fills and points into.
pub const SHARED_BYTES: usize = 96;
/// With those of `@slot`.
const VISIBLE_BYTES: usize = SHARED_BYTES + 8;
/// The input for a pointer argument is an index of a shared byte, or this.
pub const NULL_INPUT: u128 = 255;
const MAX_ARGUMENTS: usize = 16;
/// The objects from this one on are allocas.
const FIRST_LOCAL: u16 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pointer {
    pub address: u64,
    /// 0 if it may access none.
    pub object: u16,
    /// The argument that it is based on, counted from 1.
    pub argument: u8,
}

impl From<u128> for Pointer {
    fn from(lane: u128) -> Self {
        Self { address: lane as u64, object: (lane >> 64) as u16, argument: (lane >> 80) as u8 }
    }
}

impl Pointer {
    /// The start of an object, which is aligned no better than it must be.
    fn to_object(object: u16, align: u64) -> Self {
        Self { address: (1 << 32) + (u64::from(object) << 16) + align, object, argument: 0 }
    }

    pub fn to_global(name: &str) -> Option<Self> {
        let index = GLOBALS.iter().position(|global| global.name == name)?;
        Some(Self::to_object(index as u16 + 1, GLOBALS[index].align))
    }

    pub fn lane(self) -> u128 {
        u128::from(self.address) | u128::from(self.object) << 64 | u128::from(self.argument) << 80
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Byte {
    pub bits: u8,
    /// A mask of the bits that are undef.
    pub undef: u8,
    pub is_poison: bool,
    /// In a part of a pointer, the bits of its lane above the address.
    pub origin: u32,
}

impl Byte {
    pub const POISON: Self = Self { bits: 0, undef: 0, is_poison: true, origin: 0 };
    const UNDEF: Self = Self { bits: 0, undef: u8::MAX, is_poison: false, origin: 0 };

    pub fn of(bits: u8) -> Self {
        Self { bits, undef: 0, is_poison: false, origin: 0 }
    }

    pub fn allows(self, new: Self) -> bool {
        let has_same_bits = (self.bits ^ new.bits | new.undef) & !self.undef == 0;
        let keeps_origin = self.origin == 0 || self.origin == new.origin;
        self.is_poison || !new.is_poison && has_same_bits && keeps_origin
    }
}

#[derive(Clone)]
pub struct Object {
    id: u16,
    pub address: u64,
    /// Its place among the bytes of all objects.
    pub bytes: Range<usize>,
    pub is_alive: bool,
    is_constant: bool,
}

/// The memory that a run has shown to exist, and to be its own to write.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// One bit for each visible byte.
    stored: u128,
    /// For each argument, the addresses from the first to the last that it is known to reach.
    reach: [Range<u64>; MAX_ARGUMENTS],
}

impl Footprint {
    /// How `other` oversteps it.
    pub fn excess(&self, other: &Self) -> Option<&'static str> {
        let covers = |(own, new): (&Range<u64>, &Range<u64>)| {
            new.is_empty() || own.start <= new.start && new.end <= own.end
        };
        if other.stored & !self.stored != 0 {
            return Some("it stores to a byte that was not stored to");
        }
        (!self.reach.iter().zip(&other.reach).all(covers))
            .then_some("it reads past the bytes that are known to exist")
    }
}

#[derive(Clone, Copy)]
pub struct Access {
    pub pointer: Pointer,
    pub size: usize,
    pub align: u64,
    pub claims: Claims,
}

#[derive(Clone, Default)]
pub struct Memory {
    objects: Vec<Object>,
    bytes: Vec<Byte>,
    /// For each byte, the claims of all its reads, and of all its writes.
    history: Vec<[Claims; 2]>,
    pub footprint: Footprint,
    /// The classes of the arguments with each of these attributes.
    pub noalias: u32,
    pub readonly: u32,
    /// A load may be speculated whatever `noalias` says, so only those of the source are held to it.
    pub is_source: bool,
}

static INITIAL: LazyLock<Memory> = LazyLock::new(|| {
    let mut memory = Memory::default();
    for global in GLOBALS.iter() {
        let start = Pointer::to_global(&global.name).expect("it is listed");
        let bytes = recut(&global.lanes, global.ty.width(), 8);
        let bytes = bytes.iter().map(|byte| Byte::of(byte.expect("no poison") as u8));
        memory.add(start, bytes, global.is_constant);
    }
    let buffer = Pointer::to_global("buffer").expect("it is listed");
    for (byte, bits) in memory.bytes[SHARED_BYTES..].iter_mut().zip(buffer.address.to_le_bytes()) {
        *byte = Byte { origin: buffer.object.into(), ..Byte::of(bits) };
    }
    memory
});

impl Memory {
    pub fn new(shared: &[Byte; SHARED_BYTES], is_source: bool) -> Self {
        let mut memory = Self { is_source, ..INITIAL.clone() };
        memory.bytes[..SHARED_BYTES].copy_from_slice(shared);
        memory
    }

    fn add(&mut self, start: Pointer, bytes: impl Iterator<Item = Byte>, is_constant: bool) {
        let (id, address, first) = (start.object, start.address, self.bytes.len());
        self.bytes.extend(bytes);
        self.history.resize(self.bytes.len(), Default::default());
        let bytes = first..self.bytes.len();
        self.objects.push(Object { id, address, bytes, is_alive: true, is_constant });
    }

    /// The address follows from `number`, so that it is the same in each version of a function.
    pub fn allocate(&mut self, number: u16, size: usize, align: u64) -> Pointer {
        let start = Pointer::to_object(FIRST_LOCAL + number, align);
        self.add(start, std::iter::repeat_n(Byte::UNDEF, size), false);
        start
    }

    pub fn argument(&self, index: usize, input: u128) -> Pointer {
        let holds = |it: &&Object| input != NULL_INPUT && it.bytes.contains(&(input as usize));
        self.objects.iter().find(holds).map_or(Pointer::default(), |object| Pointer {
            address: object.address + input as u64 - object.bytes.start as u64,
            object: object.id,
            argument: index as u8 + 1,
        })
    }

    pub fn visible(&self) -> Vec<Byte> {
        self.bytes[..VISIBLE_BYTES].into()
    }

    pub fn object(&self, pointer: Pointer) -> Option<&Object> {
        self.objects.iter().find(|object| object.id == pointer.object)
    }

    pub fn set_alive(&mut self, pointer: Pointer, is_alive: bool) {
        if let Some(object) = self.objects.iter_mut().find(|it| it.id == pointer.object) {
            object.is_alive = is_alive;
            self.bytes[object.bytes.clone()].fill(if is_alive {
                Byte::UNDEF
            } else {
                Byte::POISON
            });
        }
    }

    /// What the scopes promise starts afresh.
    pub fn declare_scopes(&mut self) {
        for claims in self.history.as_flattened_mut() {
            claims.is &= !claims::SCOPES;
            claims.apart &= !claims::SCOPES;
        }
    }

    /// The places of `size` bytes, which must exist.
    pub fn reach(&mut self, pointer: Pointer, size: usize) -> Result<Range<usize>, &'static str> {
        let object = self.object(pointer).ok_or("a pointer is not to any object")?;
        let offset = pointer.address.wrapping_sub(object.address) as usize;
        if offset.saturating_add(size) > object.bytes.len() {
            return Err("an access is out of bounds");
        }
        let first = object.bytes.start + offset;
        if pointer.argument != 0 {
            let known = &mut self.footprint.reach[usize::from(pointer.argument)];
            let new = pointer.address..pointer.address + size as u64;
            *known = match known.is_empty() {
                true => new,
                false => known.start.min(new.start)..known.end.max(new.end),
            };
        }
        Ok(first..first + size)
    }

    fn touch(&mut self, access: Access, writes: bool) -> Result<Range<usize>, &'static str> {
        let Access { pointer, size, align, mut claims } = access;
        let places = self.reach(pointer, size)?;
        if !pointer.address.is_multiple_of(align) {
            return Err("an access is misaligned");
        }
        if writes || self.is_source {
            let own = claims::based_on(pointer.argument.into());
            claims.add(Claims { is: own, apart: self.noalias & !own });
        }
        for past in &mut self.history[places.clone()] {
            if claims.excludes(past[1]) || writes && claims.excludes(past[0]) {
                return Err("accesses overlap that promise not to");
            }
            past[usize::from(writes)].add(claims);
        }
        Ok(places)
    }

    pub fn read(&mut self, access: Access) -> Result<&[Byte], &'static str> {
        let places = self.touch(access, false)?;
        Ok(&self.bytes[places])
    }

    pub fn write(&mut self, access: Access) -> Result<&mut [Byte], &'static str> {
        let (places, pointer) = (self.touch(access, true)?, access.pointer);
        let is_readonly = self.readonly & claims::based_on(pointer.argument.into()) != 0;
        if is_readonly || self.object(pointer).is_some_and(|it| it.is_constant || !it.is_alive) {
            return Err("a store is to memory that is read-only or dead");
        }
        if places.start < VISIBLE_BYTES {
            self.footprint.stored |= ((1 << places.len()) - 1) << places.start;
        }
        Ok(&mut self.bytes[places])
    }
}
