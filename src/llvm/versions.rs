//! The functions of the C API that differ between LLVM 21, 22 and 23, made to act as in LLVM 22.
//!
//! A Rust enum must not hold a value that it lacks, so kinds that LLVM adds to arrive as integers.

#![allow(non_snake_case)]

use std::ffi::c_char;
use std::mem::transmute;
use std::sync::OnceLock;

use libloading::Library;

use super::api::*;

type Kind<T> = unsafe extern "C" fn(T) -> u32;
type Parse = unsafe extern "C" fn(
    LLVMContextRef,
    LLVMMemoryBufferRef,
    *mut LLVMModuleRef,
    *mut *mut c_char,
) -> LLVMBool;

struct Version {
    major: u32,
    opcode: Kind<LLVMValueRef>,
    type_kind: Kind<LLVMTypeRef>,
    value_kind: Kind<LLVMValueRef>,
    /// LLVM 21's frees the buffer.
    parse: Parse,
    /// In LLVM 21 the cases are operands.
    case_value: Option<unsafe extern "C" fn(LLVMValueRef, u32) -> LLVMValueRef>,
    /// `Instruction::hasDbgRecords` of the C++ API, for LLVM 21, whose C getter crashes without them.
    has_records: Option<unsafe extern "C" fn(LLVMValueRef) -> bool>,
}

static VERSION: OnceLock<Version> = OnceLock::new();

pub(super) fn bind(library: &Library, major: u32) -> Result<(), &'static str> {
    let parse = if major == 21 { "LLVMParseIRInContext" } else { "LLVMParseIRInContext2" };
    // SAFETY: these are the signatures in `major`, and the library is never unloaded.
    let version = unsafe {
        Version {
            major,
            opcode: find(library, "LLVMGetInstructionOpcode")?,
            type_kind: find(library, "LLVMGetTypeKind")?,
            value_kind: find(library, "LLVMGetValueKind")?,
            parse: find(library, parse)?,
            case_value: (major > 21)
                .then(|| find(library, "LLVMGetSwitchCaseValue"))
                .transpose()?,
            has_records: (major == 21)
                .then(|| find(library, "_ZNK4llvm11Instruction13hasDbgRecordsEv"))
                .transpose()?,
        }
    };
    VERSION.get_or_init(|| version);
    Ok(())
}

fn version() -> &'static Version {
    VERSION.get().expect("an `Llvm` exists before any call to LLVM")
}

/// An instruction that LLVM 22 lacks is `LLVMUserOp1`.
pub unsafe fn LLVMGetInstructionOpcode(inst: LLVMValueRef) -> LLVMOpcode {
    const UNCONDITIONAL_BRANCH: u32 = 70;
    const CONDITIONAL_BRANCH: u32 = 71;
    // SAFETY: the caller keeps the C function's contract, and the enum has each value in the ranges.
    unsafe {
        match (version().opcode)(inst) {
            known @ (1..=5 | 7..=69) => transmute::<u32, LLVMOpcode>(known),
            UNCONDITIONAL_BRANCH | CONDITIONAL_BRANCH => LLVMOpcode::LLVMBr,
            _ => LLVMOpcode::LLVMUserOp1,
        }
    }
}

/// A type that LLVM 22 lacks, such as `b8`, passes for a target's own, of which nothing is known.
pub unsafe fn LLVMGetTypeKind(ty: LLVMTypeRef) -> LLVMTypeKind {
    // SAFETY: as in `LLVMGetInstructionOpcode`.
    unsafe {
        match (version().type_kind)(ty) {
            known @ (0..=14 | 16..=20) => transmute::<u32, LLVMTypeKind>(known),
            _ => LLVMTypeKind::LLVMTargetExtTypeKind,
        }
    }
}

/// A constant that LLVM 22 lacks passes for an expression, of which nothing is known.
pub unsafe fn LLVMGetValueKind(value: LLVMValueRef) -> LLVMValueKind {
    /// LLVM 23 puts byte constants here, and moves the later kinds up by one.
    const BYTE: u32 = LLVMValueKind::LLVMConstantIntValueKind as u32 + 1;
    const LAST: u32 = LLVMValueKind::LLVMConstantPtrAuthValueKind as u32;
    // SAFETY: as in `LLVMGetInstructionOpcode`.
    unsafe {
        let kind = match (version().major, (version().value_kind)(value)) {
            (23.., BYTE) => u32::MAX,
            (23.., later @ BYTE..) => later - 1,
            (_, kind) => kind,
        };
        match kind {
            ..=LAST => transmute::<u32, LLVMValueKind>(kind),
            _ => LLVMValueKind::LLVMConstantExprValueKind,
        }
    }
}

pub unsafe fn LLVMGetSwitchCaseValue(switch: LLVMValueRef, successor: u32) -> LLVMValueRef {
    // SAFETY: the caller keeps the C function's contract, so `successor` is that of a case.
    unsafe {
        match version().case_value {
            Some(case_value) => case_value(switch, successor),
            None => LLVMGetOperand(switch, 2 * successor),
        }
    }
}

pub unsafe fn has_debug_records(inst: LLVMValueRef) -> bool {
    // SAFETY: the caller passes a live instruction, whose handle is its address.
    unsafe {
        match version().has_records {
            Some(has_records) => has_records(inst),
            None => !LLVMGetFirstDbgRecord(inst).is_null(),
        }
    }
}

/// Parses text or bitcode, and frees the buffer.
pub unsafe fn LLVMParseIRInContext(
    context: LLVMContextRef,
    buffer: LLVMMemoryBufferRef,
    module: *mut LLVMModuleRef,
    message: *mut *mut c_char,
) -> LLVMBool {
    // SAFETY: the caller keeps the C function's contract, and hands the buffer over.
    unsafe {
        let failed = (version().parse)(context, buffer, module, message);
        if version().major > 21 {
            LLVMDisposeMemoryBuffer(buffer);
        }
        failed
    }
}
