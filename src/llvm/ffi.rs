//! The C API as the rest of this layer uses it, with iterators for its lists and copies of its strings.
//!
//! A function here is safe if it takes any live handle of its parameter's sort.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;

pub use super::api::*;
pub use super::versions::*;
use crate::ir::eval;

/// For the name of an instruction that is to have none.
pub const UNNAMED: *const c_char = c"".as_ptr();

/// Copies and frees a message that LLVM allocated.
///
/// # Safety
/// `message` is null, or came from LLVM and has not been freed.
pub unsafe fn take_message(message: *mut c_char) -> Vec<u8> {
    if message.is_null() {
        return Vec::new();
    }
    // SAFETY: LLVM's messages end in a NUL, and the caller hands this one over.
    unsafe {
        let bytes = CStr::from_ptr(message).to_bytes().to_vec();
        LLVMDisposeMessage(message);
        bytes
    }
}

/// The same, for a message that people will read.
///
/// # Safety
/// As for [`take_message`].
pub unsafe fn take_text(message: *mut c_char) -> String {
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(&unsafe { take_message(message) }).trim().to_owned()
}

/// Copies the bytes that a getter returns as a pointer and a length.
///
/// # Safety
/// The pointer that `getter` returns is null or has that many bytes.
pub unsafe fn counted_bytes(getter: impl FnOnce(*mut usize) -> *const c_char) -> Vec<u8> {
    let mut length = 0;
    let start = getter(&mut length);
    if start.is_null() {
        return Vec::new();
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(start.cast(), length) }.to_vec()
}

/// Walks one of LLVM's linked lists.
pub fn chain<T>(first: *mut T, next: impl Fn(*mut T) -> *mut T) -> impl Iterator<Item = *mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    std::iter::successors(present(first), move |&item| present(next(item)))
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

/// Copies and frees a buffer.
///
/// # Safety
/// The caller owns `buffer`.
pub unsafe fn take_buffer(buffer: LLVMMemoryBufferRef) -> Vec<u8> {
    // SAFETY: the buffer has that many bytes, and is not used again.
    unsafe {
        let bytes = std::slice::from_raw_parts(
            LLVMGetBufferStart(buffer).cast(),
            LLVMGetBufferSize(buffer),
        )
        .to_vec();
        LLVMDisposeMemoryBuffer(buffer);
        bytes
    }
}

pub fn raw_name(value: LLVMValueRef) -> Vec<u8> {
    // SAFETY: the name has the length that LLVM reports.
    unsafe { counted_bytes(|length| LLVMGetValueName2(value, length)) }
}

/// A value's name, with bytes outside printable ASCII escaped so that distinct names stay distinct.
pub fn name_of(value: LLVMValueRef) -> String {
    crate::text::escaped(&raw_name(value))
}

pub fn set_name(value: LLVMValueRef, name: &[u8]) {
    // SAFETY: LLVM copies the name, which has the length that is passed with it.
    unsafe { LLVMSetValueName2(value, name.as_ptr().cast(), name.len()) }
}

pub fn value_text(value: LLVMValueRef) -> String {
    // SAFETY: LLVM hands over the string.
    unsafe { take_text(LLVMPrintValueToString(value)) }
}

pub fn type_text(ty: LLVMTypeRef) -> String {
    // SAFETY: LLVM hands over the string.
    unsafe { take_text(LLVMPrintTypeToString(ty)) }
}

pub fn type_kind(value: LLVMValueRef) -> LLVMTypeKind {
    // SAFETY: every value has a type.
    unsafe { LLVMGetTypeKind(LLVMTypeOf(value)) }
}

pub fn opcode(inst: LLVMValueRef) -> LLVMOpcode {
    // SAFETY: the C function takes any value.
    unsafe { LLVMGetInstructionOpcode(inst) }
}

pub fn params(function: LLVMValueRef) -> impl Iterator<Item = LLVMValueRef> {
    // SAFETY: only the function's own parameters are read.
    unsafe { (0..LLVMCountParams(function)).map(move |index| LLVMGetParam(function, index)) }
}

/// Unreachable ones too.
pub fn blocks(function: LLVMValueRef) -> impl Iterator<Item = LLVMBasicBlockRef> {
    // SAFETY: the list is only read, and no block is deleted during a walk.
    unsafe { chain(LLVMGetFirstBasicBlock(function), |block| LLVMGetNextBasicBlock(block)) }
}

pub fn instructions(block: LLVMBasicBlockRef) -> impl Iterator<Item = LLVMValueRef> {
    // SAFETY: the list is only read, and no instruction is deleted during a walk.
    unsafe { chain(LLVMGetFirstInstruction(block), |inst| LLVMGetNextInstruction(inst)) }
}

pub fn operands(user: LLVMValueRef) -> impl Iterator<Item = LLVMValueRef> {
    // SAFETY: only its own operands are read.
    unsafe { (0..LLVMGetNumOperands(user) as u32).map(move |slot| LLVMGetOperand(user, slot)) }
}

/// One for each use.
pub fn users(value: LLVMValueRef) -> impl Iterator<Item = LLVMValueRef> {
    // SAFETY: the list is only read, and no use is deleted during a walk.
    unsafe { chain(LLVMGetFirstUse(value), |it| LLVMGetNextUse(it)).map(|it| LLVMGetUser(it)) }
}

pub fn is_address_taken(block: LLVMBasicBlockRef) -> bool {
    // SAFETY: uses are only read. Terminators aside, only a `blockaddress` uses a block.
    unsafe { users(LLVMBasicBlockAsValue(block)).any(|user| LLVMIsAInstruction(user).is_null()) }
}

/// The name of an intrinsic without type suffixes. The id of any other function is zero.
pub fn intrinsic_name(id: u32) -> Option<String> {
    // SAFETY: ids come from LLVM, and only that of a real intrinsic is asked for its name.
    let name = || unsafe { counted_bytes(|length| LLVMIntrinsicGetName(id, length)) };
    String::from_utf8((id != 0).then(name)?).ok()
}

/// The function that a call names, if it is called with its own type.
///
/// # Safety
/// `call` is a call, an invoke or a callbr.
pub unsafe fn direct_callee(call: LLVMValueRef) -> Option<LLVMValueRef> {
    // SAFETY: the caller's promise.
    unsafe {
        let callee = LLVMIsAFunction(LLVMGetCalledValue(call));
        (!callee.is_null() && LLVMGlobalGetValueType(callee) == LLVMGetCalledFunctionType(call))
            .then_some(callee)
    }
}

/// `None` for anything but a scalar integer constant of up to 128 bits.
pub fn int_value(raw: LLVMValueRef) -> Option<u128> {
    // SAFETY: only an integer constant is read as one.
    unsafe {
        (!raw.is_null() && !LLVMIsAConstantInt(raw).is_null()).then_some(())?;
        match LLVMGetIntTypeWidth(LLVMTypeOf(raw)) {
            ..=64 => Some(LLVMConstIntGetZExtValue(raw).into()),
            // The getter would cut it to 64 bits.
            width @ ..=128 => {
                let signed: i128 = value_text(raw).rsplit(' ').next()?.parse().ok()?;
                Some(signed as u128 & eval::mask(width))
            }
            _ => None,
        }
    }
}

pub fn metadata_kind(context: LLVMContextRef, name: &str) -> u32 {
    // SAFETY: the name has the length that is passed with it.
    unsafe { LLVMGetMDKindIDInContext(context, name.as_ptr().cast(), name.len() as u32) }
}

/// The kinds of all of an instruction's metadata. In spite of the C function's name, `dbg` is among them.
pub fn metadata_kinds(inst: LLVMValueRef) -> Vec<u32> {
    let mut count = 0;
    // SAFETY: the list is freed after its last use.
    unsafe {
        if LLVMHasMetadata(inst) == 0 {
            return Vec::new();
        }
        let entries = LLVMInstructionGetAllMetadataOtherThanDebugLoc(inst, &mut count);
        let kinds =
            (0..count as u32).map(|at| LLVMValueMetadataEntriesGetKind(entries, at)).collect();
        LLVMDisposeValueMetadataEntries(entries);
        kinds
    }
}

/// The operands of an instruction's metadata of one kind; none if it has no such metadata.
pub fn metadata_operands(inst: LLVMValueRef, kind: u32) -> Vec<LLVMValueRef> {
    // SAFETY: any instruction may be asked.
    node_operands(unsafe { LLVMGetMetadata(inst, kind) })
}

/// None if it is null, or no metadata node.
pub fn node_operands(node: LLVMValueRef) -> Vec<LLVMValueRef> {
    // SAFETY: only a node is read as one, and the vector has room for every operand.
    unsafe {
        if LLVMIsAMDNode(node).is_null() {
            return Vec::new();
        }
        let mut operands = vec![null_mut(); LLVMGetMDNodeNumOperands(node) as usize];
        LLVMGetMDNodeOperands(node, operands.as_mut_ptr());
        operands
    }
}

/// Whether an operand of metadata, which may be null, is this string.
pub fn is_text(operand: LLVMValueRef, text: &str) -> bool {
    let mut length = 0;
    // SAFETY: the getter gives null for anything but a string, and else the string's length.
    unsafe {
        let start = (!operand.is_null()).then(|| LLVMGetMDString(operand, &mut length));
        let start = start.filter(|start| !start.is_null());
        start.is_some_and(|it| {
            std::slice::from_raw_parts(it.cast::<u8>(), length as usize) == text.as_bytes()
        })
    }
}

/// The integers among the operands of an instruction's metadata.
pub fn metadata_ints(inst: LLVMValueRef, kind: u32) -> Vec<u128> {
    metadata_operands(inst, kind).into_iter().filter_map(int_value).collect()
}
