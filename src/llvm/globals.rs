//! Describes the globals that a function names, and constant addresses in them, for the validator.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Module;
use super::ffi::*;
use super::interner::{Pointers, is_final};
use crate::ir::{Address, Global, InitialByte, Layout, eval};

/// The contents of a larger constant are taken to be unknown.
const MAX_CONTENTS: u64 = 1024;
/// An aggregate with more scalars and vectors in it is loaded and stored by an unknown effect.
const MAX_FIELDS: usize = 256;
/// What LLVM may give a variable that names no alignment.
const GENEROUS_ALIGN: u64 = 16;

pub(super) struct GlobalReader {
    pub pointers: Pointers,
    is_big_endian: bool,
    has_absolute_symbols: bool,
    /// A global without a name is known by its place in the module.
    places: FxHashMap<LLVMValueRef, usize>,
    handles: FxHashMap<String, LLVMValueRef>,
    known: FxHashMap<String, Arc<Global>>,
}

impl GlobalReader {
    pub fn new(module: &Module, has_absolute_symbols: bool) -> Self {
        let globals = module.variables().chain(module.functions());
        Self {
            pointers: Pointers::of(module),
            is_big_endian: module.is_big_endian(),
            has_absolute_symbols,
            places: globals.filter(|&global| name_of(global).is_empty()).zip(0..).collect(),
            handles: FxHashMap::default(),
            known: FxHashMap::default(),
        }
    }

    pub fn name(&self, global: LLVMValueRef) -> String {
        match self.places.get(&global) {
            Some(place) => format!("@<unnamed {place}>"),
            None => format!("@{}", name_of(global)),
        }
    }

    /// The globals with these names, and those whose addresses are in their contents.
    pub fn reached(&mut self, mut names: Vec<String>) -> BTreeMap<String, Arc<Global>> {
        let mut all = BTreeMap::new();
        while let Some(name) = names.pop() {
            if all.contains_key(&name) {
                continue;
            } else if !self.known.contains_key(&name) {
                // SAFETY: `address` has noted the handle, which is that of a variable or a function.
                let global = unsafe { self.global(self.handles[&name]) };
                self.known.insert(name.clone(), global.into());
            }
            let global = self.known[&name].clone();
            for byte in global.contents.iter().flatten() {
                if let InitialByte::Address(address, 0) = byte {
                    names.push(address.global.clone());
                }
            }
            all.insert(name, global);
        }
        all
    }

    unsafe fn global(&mut self, raw: LLVMValueRef) -> Global {
        use LLVMLinkage::*;
        // SAFETY: each getter is called on the kind of global that it is for.
        unsafe {
            let (linkage, ty) = (LLVMGetLinkage(raw), LLVMGlobalGetValueType(raw));
            let (is_variable, layout) =
                (!LLVMIsAGlobalVariable(raw).is_null(), self.pointers.layout);
            let size = self.pointers.size_of(ty).filter(|_| is_variable);
            let is_internal = matches!(linkage, LLVMInternalLinkage | LLVMPrivateLinkage);
            let is_fixed = is_final(raw);
            let is_final = is_variable && is_fixed && LLVMIsDeclaration(raw) == 0;
            let is_constant = is_variable && LLVMIsGlobalConstant(raw) != 0;
            let named = Some(u64::from(LLVMGetAlignment(raw))).filter(|&it| it > 0 && is_variable);
            let align =
                named.or(size.map(|_| LLVMABIAlignmentOfType(layout, ty).into())).unwrap_or(1);
            let is_readable = is_constant && is_final && LLVMIsExternallyInitialized(raw) == 0;
            let contents =
                size.filter(|&size| is_readable && size <= MAX_CONTENTS).and_then(|size| {
                    let mut bytes = vec![InitialByte::Bits(0); size as usize];
                    self.write(LLVMGetInitializer(raw), &mut bytes).map(|()| bytes)
                });
            let space = LLVMGetPointerAddressSpace(LLVMTypeOf(raw));
            let is_known = if is_constant { contents.is_some() || !is_final } else { !is_internal };
            Global {
                size: size.unwrap_or(0),
                has_final_size: is_final && size.is_some(),
                align,
                most_align: named.unwrap_or(align.max(GENEROUS_ALIGN)),
                space: space as u8,
                pointer_bits: 8 * LLVMPointerSizeForAS(layout, space),
                is_constant,
                may_be_merged: LLVMGetUnnamedAddress(raw) != LLVMUnnamedAddr::LLVMNoUnnamedAddr,
                is_exact: is_fixed && (!is_variable || is_known && size.is_some()),
                contents,
            }
        }
    }

    /// Writes a constant at the start of `bytes`, which are zero. `None` if some part is not understood.
    unsafe fn write(&mut self, raw: LLVMValueRef, bytes: &mut [InitialByte]) -> Option<()> {
        use LLVMTypeKind::*;
        use LLVMValueKind::*;
        // SAFETY: each getter is called on the kind of constant or type that it is for.
        unsafe {
            let (ty, layout) = (LLVMTypeOf(raw), self.pointers.layout);
            let bytes = bytes.get_mut(..LLVMStoreSizeOfType(layout, ty) as usize)?;
            let (size, is_big_endian) = (bytes.len(), self.is_big_endian);
            let rank = |at: usize| if is_big_endian { size - 1 - at } else { at };
            let is_whole = LLVMSizeOfTypeInBits(layout, ty) == 8 * size as u64;
            match (LLVMGetValueKind(raw), LLVMGetTypeKind(ty)) {
                (LLVMPoisonValueKind, _) => bytes.fill(InitialByte::Poison),
                (LLVMUndefValueValueKind, _) => bytes.fill(InitialByte::Undef),
                (LLVMConstantAggregateZeroValueKind | LLVMConstantPointerNullValueKind, _) => {}
                (LLVMConstantExprValueKind, LLVMVectorTypeKind) => return None,
                (_, LLVMStructTypeKind | LLVMArrayTypeKind | LLVMVectorTypeKind) => {
                    for (index, (offset, _)) in (0..).zip(self.parts(ty)?) {
                        let part =
                            Some(LLVMGetAggregateElement(raw, index)).filter(|it| !it.is_null());
                        self.write(part?, bytes.get_mut(offset as usize..)?)?;
                    }
                }
                (_, LLVMPointerTypeKind) => {
                    let address = self.address(raw)?;
                    for (at, byte) in bytes.iter_mut().enumerate() {
                        *byte = InitialByte::Address(address.clone(), rank(at) as u8);
                    }
                }
                (LLVMConstantIntValueKind | LLVMConstantFPValueKind, _) if is_whole => {
                    let integer = LLVMIntTypeInContext(LLVMGetTypeContext(ty), 8 * size as u32);
                    let bits = int_value(LLVMConstBitCast(raw, integer))?;
                    for (at, byte) in bytes.iter_mut().enumerate() {
                        *byte = InitialByte::Bits((bits >> (8 * rank(at))) as u8);
                    }
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// The offset and the type of each field or lane. `None` if lanes share bytes, or are too many.
    unsafe fn parts(&self, ty: LLVMTypeRef) -> Option<Vec<(u64, LLVMTypeRef)>> {
        let layout = self.pointers.layout;
        // SAFETY: each getter is called on the kind of type that it is for.
        unsafe {
            if LLVMGetTypeKind(ty) == LLVMTypeKind::LLVMStructTypeKind {
                let field =
                    |at| (LLVMOffsetOfElement(layout, ty, at), LLVMStructGetTypeAtIndex(ty, at));
                return Some((0..LLVMCountStructElementTypes(ty)).map(field).collect());
            }
            let part = LLVMGetElementType(ty);
            let (count, bits) = match LLVMGetTypeKind(ty) {
                LLVMTypeKind::LLVMArrayTypeKind => {
                    (LLVMGetArrayLength2(ty), 8 * self.pointers.size_of(part)?)
                }
                _ => (LLVMGetVectorSize(ty).into(), LLVMSizeOfTypeInBits(layout, part)),
            };
            (bits.is_multiple_of(8) && count <= MAX_CONTENTS)
                .then(|| (0..count).map(|at| (at * bits / 8, part)).collect())
        }
    }

    /// For a struct or an array.
    pub unsafe fn layout(&self, ty: LLVMTypeRef) -> Option<Layout> {
        use LLVMTypeKind::*;
        // SAFETY: only a struct or an array of a fixed size is taken apart.
        unsafe {
            let is_aggregate =
                |ty| matches!(LLVMGetTypeKind(ty), LLVMStructTypeKind | LLVMArrayTypeKind);
            let size =
                self.pointers.size_of(ty).filter(|&it| is_aggregate(ty) && it <= MAX_CONTENTS)?;
            let (mut offsets, mut work) = (Vec::new(), vec![(0, ty)]);
            for _ in 0..MAX_FIELDS {
                match work.pop() {
                    None => return Some(Layout { size, offsets }),
                    Some((start, ty)) if is_aggregate(ty) => {
                        work.extend(
                            self.parts(ty)?.into_iter().rev().map(|it| (start + it.0, it.1)),
                        );
                    }
                    Some((start, _)) => offsets.push(start),
                }
            }
            None
        }
    }

    /// For a global that is sure to exist, and for a `getelementptr` of one that is sure not to be poison.
    pub unsafe fn address(&mut self, raw: LLVMValueRef) -> Option<Address> {
        // SAFETY: each getter is called on the kind of constant that it is for.
        unsafe {
            (type_kind(raw) == LLVMTypeKind::LLVMPointerTypeKind).then_some(())?;
            self.pointers.plain(LLVMGetPointerAddressSpace(LLVMTypeOf(raw)))?;
            if !LLVMIsAGlobalVariable(raw).is_null() || !LLVMIsAFunction(raw).is_null() {
                let may_be_null = LLVMGetLinkage(raw) == LLVMLinkage::LLVMExternalWeakLinkage;
                (!may_be_null && !self.has_absolute_symbols).then_some(())?;
                self.handles.insert(self.name(raw), raw);
                return Some(Address { global: self.name(raw), offset: 0 });
            }
            let text = expression(raw, "getelementptr").filter(|text| !text.contains("inrange"))?;
            let mut address = self.address(LLVMGetOperand(raw, 0))?;
            let variable = self.handles[&address.global];
            let size = self.pointers.size_of(LLVMGlobalGetValueType(variable)).unwrap_or(0);
            let (mut ty, has_flags) = (LLVMGetGEPSourceElementType(raw), !text.starts_with('('));
            for (slot, index) in operands(raw).enumerate().skip(1) {
                let index = eval::signed(int_value(index)?, LLVMGetIntTypeWidth(LLVMTypeOf(index)));
                let step = match LLVMGetTypeKind(ty) {
                    _ if slot == 1 => index.checked_mul(self.pointers.size_of(ty)?.into())?,
                    LLVMTypeKind::LLVMArrayTypeKind => {
                        ty = LLVMGetElementType(ty);
                        index.checked_mul(self.pointers.size_of(ty)?.into())?
                    }
                    LLVMTypeKind::LLVMStructTypeKind => {
                        let offset;
                        (offset, ty) = *self.parts(ty)?.get(index as usize)?;
                        offset.into()
                    }
                    _ => return None,
                };
                let next = i64::try_from(step).ok()?.checked_add(address.offset)?;
                let stays_inside = 0 <= address.offset && step >= 0 && next as u64 <= size;
                (stays_inside || !has_flags).then_some(())?;
                address.offset = next;
            }
            Some(address)
        }
    }
}

/// What is printed after the opcode of a constant expression, if it has this one.
pub(super) unsafe fn expression(raw: LLVMValueRef, opcode: &str) -> Option<String> {
    // SAFETY: the constant is live.
    let (kind, ty) = unsafe { (LLVMGetValueKind(raw), type_text(LLVMTypeOf(raw))) };
    (kind == LLVMValueKind::LLVMConstantExprValueKind).then_some(())?;
    value_text(raw).strip_prefix(&format!("{ty} {opcode} ")).map(Into::into)
}
