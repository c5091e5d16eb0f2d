//! The instructions that make, compare and follow pointers.

use smallvec::smallvec;

use super::lanes;
use super::machine::{Machine, Stop};
use super::memory::{Access, Byte, Pointer};
use super::possible::{Bound, Possible};
use super::syntax::Inst;
use super::types::{Lane, Lanes, Type, recut, signed};
use super::world::CALLEES;

/// Within this distance of an object, addresses compare the same wherever the object lies.
const NEARBY: i128 = 4096;

fn scalar(value: &Possible) -> Result<u128, Stop> {
    let bits = value.defined().and_then(|lanes| lanes[0]);
    bits.ok_or("an address or a size is poison or undef".into())
}

/// Of whole bytes, and arrays of them.
fn size(ty: &Type) -> usize {
    ty.bits() as usize / 8
}

/// The access of an instruction through one of its operands.
fn access(inst: &Inst, args: &[Possible], slot: usize, size: usize) -> Result<Access, Stop> {
    let align = inst.aligns.get(slot).or(inst.aligns.first()).copied().unwrap_or(1);
    Ok(Access { pointer: scalar(&args[slot])?.into(), size, align, claims: inst.claims })
}

impl Machine<'_, '_> {
    /// Runs an instruction that touches memory, with what another thread may do around it.
    pub fn operate(&mut self, inst: &Inst, args: &[Possible]) -> Result<Option<Possible>, Stop> {
        let has = |word| inst.marks.has(word);
        let is_volatile_call = inst.op.starts_with("mem") && scalar(&args[3])? == 1;
        let is_atomic = has("atomic") || ["fence", "atomicrmw", "cmpxchg"].contains(&&*inst.op);
        if !is_atomic && !has("volatile") && !is_volatile_call {
            return self.perform(inst, args);
        }
        let address = args.get(usize::from(inst.op == "store")).map(scalar).transpose()?;
        let (place, words) = (self.values.len(), &inst.marks.words);
        let event = format!("{place} {} {words:?} {} {address:?}", inst.op, inst.ty);
        self.trace.events.push((event, (inst.op == "store").then(|| args[0].clone())));
        let is_both = has("acq_rel") || has("seq_cst");
        let acquires = has("acquire") || is_both && inst.op != "store";
        let releases = has("release") || is_both && inst.op != "load";
        let result = self.perform(inst, args)?;
        if acquires || releases {
            self.trace.differs_on_host = true;
            self.call(&CALLEES[if acquires { "clobber" } else { "inspect" }], Vec::new())?;
        }
        Ok(result)
    }

    fn perform(&mut self, inst: &Inst, args: &[Possible]) -> Result<Option<Possible>, Stop> {
        match inst.op.as_str() {
            "alloca" => {
                let start = self.memory.allocate(inst.number, size(&inst.ty), inst.aligns[0]);
                return Ok(Some(Possible::only(smallvec![Some(start.lane())])));
            }
            "load" => return self.load(access(inst, args, 0, size(&inst.ty))?, &inst.ty).map(Some),
            "atomicrmw" | "cmpxchg" => return self.exchange(inst, args).map(Some),
            "store" => {
                let ty = &inst.args[0].ty;
                self.store(access(inst, args, 1, size(ty))?, ty, &args[0])?;
            }
            "memset" | "memcpy" | "memmove" => self.fill(inst, args)?,
            "lifetime.start" | "lifetime.end" => {
                let pointer = scalar(&args[args.len() - 1])?.into();
                self.memory.set_alive(pointer, inst.op == "lifetime.start");
            }
            "experimental.noalias.scope.decl" => self.memory.declare_scopes(),
            _ => {}
        }
        Ok(None)
    }

    /// A pointer that is read as a number, or the reverse, is poison in the source.
    fn load(&mut self, access: Access, ty: &Type) -> Result<Possible, Stop> {
        self.reach_base(access.pointer)?;
        let bound = self.choices.bound();
        let bytes = self.memory.read(access)?;
        let origin = if *ty == Type::Ptr { bytes[0].origin } else { 0 };
        let lane = |byte: &Byte| {
            let is_punned = bound == Bound::Above && byte.origin != origin;
            (!byte.is_poison && !is_punned).then_some(byte.bits.into())
        };
        let masks = bytes.iter().map(|byte| byte.undef.into());
        let possible = Possible::with_undef(bytes.iter().map(lane).collect(), masks, bound);
        self.trace.differs_on_host |= *ty == Type::Ptr && origin == 0;
        Ok(possible.map(|bytes| {
            let mut lanes = recut(&bytes, 8, ty.width());
            lanes[0] = lanes[0].map(|bits| bits | u128::from(origin) << 64);
            lanes
        }))
    }

    /// The source's bits that vary become undef. The target stores one of its values.
    fn encode(&mut self, ty: &Type, value: &Possible) -> Vec<Byte> {
        let stored = match self.choices.bound() {
            Bound::Above if *ty == Type::Ptr => Possible::only(value.covered()),
            Bound::Above => value.clone(),
            Bound::Below => Possible::only(self.choices.pick(value)),
        };
        let pointer = stored.values()[0][0].filter(|_| *ty == Type::Ptr);
        let origin = pointer.map_or(0, |lane| (lane >> 64) as u32);
        let stored = stored.map(|lanes| recut(&lanes, ty.width(), 8));
        let byte = |at: usize| {
            let mut choices = stored.values().iter().map(|bytes| bytes[at].map(|it| it as u8));
            let bits = choices.next().flatten()?;
            let undef = choices.try_fold(0, |undef, other| Some(undef | bits ^ other?))?;
            Some(Byte { bits, undef, is_poison: false, origin })
        };
        (0..size(ty)).map(|at| byte(at).unwrap_or(Byte::POISON)).collect()
    }

    fn store(&mut self, access: Access, ty: &Type, value: &Possible) -> Result<(), Stop> {
        self.reach_base(access.pointer)?;
        let bytes = self.encode(ty, value);
        self.memory.write(access)?.copy_from_slice(&bytes);
        Ok(())
    }

    fn fill(&mut self, inst: &Inst, args: &[Possible]) -> Result<(), Stop> {
        let length = scalar(&args[2])? as usize;
        let to = access(inst, args, 0, length)?;
        if length == 0 {
            return Ok(());
        } else if inst.op == "memset" {
            let byte = self.encode(&Type::Int(8), &args[1])[0];
            self.memory.write(to)?.fill(byte);
            return Ok(());
        }
        let from = access(inst, args, 1, length)?;
        let distance = to.pointer.address.abs_diff(from.pointer.address);
        if inst.op == "memcpy" && (1..length as u64).contains(&distance) {
            return Err("the operands of a memcpy overlap".into());
        }
        let bytes = self.memory.read(from)?.to_vec();
        self.memory.write(to)?.copy_from_slice(&bytes);
        Ok(())
    }

    /// A `cmpxchg`, or an `atomicrmw` that exchanges or adds.
    fn exchange(&mut self, inst: &Inst, args: &[Possible]) -> Result<Possible, Stop> {
        let ty = &inst.args[1].ty;
        let access = access(inst, args, 0, size(ty))?;
        let (old, operand) = (scalar(&self.load(access, ty)?)?, scalar(&args[1])?);
        let (new, result): (u128, Lanes) = match inst.op.as_str() {
            "cmpxchg" if old == operand => (scalar(&args[2])?, smallvec![Some(old), Some(1)]),
            "cmpxchg" => (old, smallvec![Some(old), Some(0)]),
            _ if inst.marks.has("add") => (old + operand, smallvec![Some(old)]),
            _ => (operand, smallvec![Some(old)]),
        };
        self.store(access, ty, &Possible::only(smallvec![Some(new)]))?;
        Ok(Possible::only(result))
    }

    /// The offset of a pointer in its object, and the object's size. Null is in one of no size.
    fn position(&self, pointer: Pointer) -> (i128, i128) {
        let (start, size) =
            self.memory.object(pointer).map_or((0, 0), |it| (it.address, it.bytes.len()));
        (i128::from(pointer.address.wrapping_sub(start) as i64), size as i128)
    }

    pub fn address(&self, inst: &Inst, args: &[Lanes]) -> Lane {
        let has = |flag| inst.marks.has(flag);
        let (mut pointer, mut ty) = (Pointer::from(args[0][0]?), inst.ty.clone());
        for (index, operand) in args.iter().zip(&inst.args).skip(1) {
            let step = signed(index[0]?, operand.ty.width().min(64)) * size(&ty) as i128;
            let ((offset, size), next) =
                (self.position(pointer), i128::from(pointer.address) + step);
            let stays_inside = [offset, offset + step].iter().all(|at| (0..=size).contains(at));
            let wraps = i64::try_from(step).is_err() || u64::try_from(next).is_err();
            if has("inbounds") && step != 0 && !stays_inside
                || has("nusw") && wraps
                || has("nuw") && (step < 0 || u64::try_from(next).is_err())
                || self.choices.is_source() && (offset + step).abs() > NEARBY
            {
                return None;
            }
            pointer.address = next as u64;
            ty = ty.parts().pop().unwrap_or(ty);
        }
        if has("inbounds") && self.choices.is_source() && pointer.argument != 0 {
            let (field, mut known) = ([pointer, args[0][0]?.into()], self.fields.borrow_mut());
            if !known.contains(&field) {
                known.push(field);
            }
        }
        Some(pointer.lane())
    }

    /// An object has no holes, so an access of a field shows that the bytes below it exist.
    fn reach_base(&mut self, accessed: Pointer) -> Result<(), Stop> {
        for &[field, base] in self.fields.get_mut().iter() {
            if field == accessed && base.address < field.address {
                self.memory.reach(base, (field.address - base.address) as usize)?;
            }
        }
        Ok(())
    }

    /// In the source, a result that depends on where two objects lie is poison.
    pub fn compare_pointers(&self, inst: &Inst, a: Pointer, b: Pointer) -> Lane {
        let is_inside = |pointer| {
            let (offset, size) = self.position(pointer);
            (0..size).contains(&offset) && self.memory.object(pointer).is_some_and(|it| it.is_alive)
        };
        let is_equality = inst.marks.has("eq") || inst.marks.has("ne");
        let is_known = a.object == b.object
            || a.object.min(b.object) == 0
            || is_equality && is_inside(a) && is_inside(b);
        lanes::integer(inst, &[a.address.into(), b.address.into()])
            .filter(|_| is_known || !self.choices.is_source())
    }
}
