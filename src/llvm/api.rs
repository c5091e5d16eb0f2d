//! The part of LLVM's C API that eggopt calls, resolved from the library at run time.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

use libloading::Library;
pub use llvm_sys::analysis::LLVMVerifierFailureAction;
pub use llvm_sys::error::LLVMErrorRef;
pub use llvm_sys::error_handling::LLVMFatalErrorHandler;
pub use llvm_sys::prelude::*;
pub use llvm_sys::target::LLVMTargetDataRef;
pub use llvm_sys::target_machine::{
    LLVMCodeGenFileType, LLVMCodeGenOptLevel, LLVMCodeModel, LLVMRelocMode,
    LLVMTargetMachineOptionsRef, LLVMTargetMachineRef, LLVMTargetRef,
};
pub use llvm_sys::transforms::pass_builder::LLVMPassBuilderOptionsRef;
pub use llvm_sys::{
    LLVMAtomicOrdering, LLVMAttributeFunctionIndex, LLVMAttributeIndex, LLVMAttributeReturnIndex,
    LLVMDiagnosticHandler, LLVMDiagnosticSeverity, LLVMFastMathFlags, LLVMGEPNoWrapFlags,
    LLVMIntPredicate, LLVMLinkage, LLVMOpcode, LLVMRealPredicate, LLVMTailCallKind, LLVMTypeKind,
    LLVMUnnamedAddr, LLVMValueKind,
};

static SYMBOLS: OnceLock<Symbols> = OnceLock::new();

/// The parts of the API that optimizing can do without, by the names of their modules in llvm-sys.
pub const CODE_GENERATOR: &str = "target_machine";
pub const PASSES: &str = "pass_builder";

impl Symbols {
    /// Fails with the name of a symbol that the library must have.
    pub fn of(library: &Library) -> Result<Self, &'static str> {
        let symbols = Self::resolve(library);
        let is_needed = |part: &str| !part.ends_with(CODE_GENERATOR) && !part.ends_with(PASSES);
        let lacking = symbols.missing.iter().find(|entry| is_needed(entry.0)).map(|entry| entry.1);
        lacking.map_or(Ok(symbols), Err)
    }

    /// Makes these the symbols that every function here calls.
    pub fn bind(self) {
        SYMBOLS.get_or_init(|| self);
    }
}

/// Must succeed before any function of an optional part is called.
pub fn require(part: &str) -> Result<(), String> {
    let mut missing = SYMBOLS.get().into_iter().flat_map(|symbols| &symbols.missing);
    match missing.find(|(module, _)| module.ends_with(part)) {
        Some((_, name)) => Err(format!("this libLLVM lacks {name}")),
        None => Ok(()),
    }
}

/// # Safety
/// `F` is the function's type, and the library outlives the result.
pub unsafe fn find<F: Copy>(library: &Library, name: &'static str) -> Result<F, &'static str> {
    // SAFETY: the caller's promise.
    unsafe { library.get(name).map(|function| *function).or(Err(name)) }
}

macro_rules! c_api {
    ($($($module:ident)::+ { $name:ident($($arg:ident: $ty:ty),*) $(-> $ret:ty)? })*) => {
        pub struct Symbols {
            /// The module and the name of each function that the library lacks.
            missing: Vec<(&'static str, &'static str)>,
            $($name: Option<unsafe extern "C" fn($($ty),*) $(-> $ret)?>,)*
        }

        // Never linked: this only has the compiler check each signature against llvm-sys.
        const _: Symbols =
            Symbols { missing: Vec::new(), $($name: Some(llvm_sys::$($module)::+::$name),)* };

        impl Symbols {
            fn resolve(library: &Library) -> Self {
                let mut missing = Vec::new();
                // SAFETY: every supported LLVM has these signatures, and is never unloaded.
                unsafe {
                    Self {
                        $($name: find(library, stringify!($name))
                            .map_err(|name| missing.push((stringify!($($module)::+), name)))
                            .ok(),)*
                        missing,
                    }
                }
            }
        }

        $(pub unsafe fn $name($($arg: $ty),*) $(-> $ret)? {
            let function = SYMBOLS.get().and_then(|symbols| symbols.$name);
            let function = function.expect("`bind` or `require` has found it");
            // SAFETY: the caller keeps the contract of the C function.
            unsafe { function($($arg),*) }
        })*
    };
}

c_api! {
    analysis { LLVMVerifyFunction(a: LLVMValueRef, b: LLVMVerifierFailureAction) -> LLVMBool }
    analysis { LLVMVerifyModule(a: LLVMModuleRef, b: LLVMVerifierFailureAction, c: *mut *mut c_char) -> LLVMBool }
    bit_writer { LLVMWriteBitcodeToMemoryBuffer(a: LLVMModuleRef) -> LLVMMemoryBufferRef }
    core { LLVMAddAttributeAtIndex(a: LLVMValueRef, b: LLVMAttributeIndex, c: LLVMAttributeRef) }
    core { LLVMAddCallSiteAttribute(a: LLVMValueRef, b: LLVMAttributeIndex, c: LLVMAttributeRef) }
    core { LLVMAddCase(a: LLVMValueRef, b: LLVMValueRef, c: LLVMBasicBlockRef) }
    core { LLVMAddFunction(a: LLVMModuleRef, b: *const c_char, c: LLVMTypeRef) -> LLVMValueRef }
    core { LLVMAddIncoming(a: LLVMValueRef, b: *mut LLVMValueRef, c: *mut LLVMBasicBlockRef, d: u32) }
    core { LLVMAppendBasicBlockInContext(a: LLVMContextRef, b: LLVMValueRef, c: *const c_char) -> LLVMBasicBlockRef }
    core { LLVMBFloatTypeInContext(a: LLVMContextRef) -> LLVMTypeRef }
    core { LLVMBasicBlockAsValue(a: LLVMBasicBlockRef) -> LLVMValueRef }
    core { LLVMBuildBinOp(a: LLVMBuilderRef, b: LLVMOpcode, c: LLVMValueRef, d: LLVMValueRef, e: *const c_char) -> LLVMValueRef }
    core { LLVMBuildBr(a: LLVMBuilderRef, b: LLVMBasicBlockRef) -> LLVMValueRef }
    core { LLVMBuildCall2(a: LLVMBuilderRef, b: LLVMTypeRef, c: LLVMValueRef, d: *mut LLVMValueRef, e: u32, f: *const c_char) -> LLVMValueRef }
    core { LLVMBuildCast(a: LLVMBuilderRef, b: LLVMOpcode, c: LLVMValueRef, d: LLVMTypeRef, e: *const c_char) -> LLVMValueRef }
    core { LLVMBuildCondBr(a: LLVMBuilderRef, b: LLVMValueRef, c: LLVMBasicBlockRef, d: LLVMBasicBlockRef) -> LLVMValueRef }
    core { LLVMBuildExtractElement(a: LLVMBuilderRef, b: LLVMValueRef, c: LLVMValueRef, d: *const c_char) -> LLVMValueRef }
    core { LLVMBuildExtractValue(a: LLVMBuilderRef, b: LLVMValueRef, c: u32, d: *const c_char) -> LLVMValueRef }
    core { LLVMBuildFCmp(a: LLVMBuilderRef, b: LLVMRealPredicate, c: LLVMValueRef, d: LLVMValueRef, e: *const c_char) -> LLVMValueRef }
    core { LLVMBuildFNeg(a: LLVMBuilderRef, b: LLVMValueRef, c: *const c_char) -> LLVMValueRef }
    core { LLVMBuildFreeze(a: LLVMBuilderRef, b: LLVMValueRef, c: *const c_char) -> LLVMValueRef }
    core { LLVMBuildGEPWithNoWrapFlags(a: LLVMBuilderRef, b: LLVMTypeRef, c: LLVMValueRef, d: *mut LLVMValueRef, e: u32, f: *const c_char, g: LLVMGEPNoWrapFlags) -> LLVMValueRef }
    core { LLVMBuildICmp(a: LLVMBuilderRef, b: LLVMIntPredicate, c: LLVMValueRef, d: LLVMValueRef, e: *const c_char) -> LLVMValueRef }
    core { LLVMBuildInsertElement(a: LLVMBuilderRef, b: LLVMValueRef, c: LLVMValueRef, d: LLVMValueRef, e: *const c_char) -> LLVMValueRef }
    core { LLVMBuildInsertValue(a: LLVMBuilderRef, b: LLVMValueRef, c: LLVMValueRef, d: u32, e: *const c_char) -> LLVMValueRef }
    core { LLVMBuildLoad2(a: LLVMBuilderRef, b: LLVMTypeRef, c: LLVMValueRef, d: *const c_char) -> LLVMValueRef }
    core { LLVMBuildPhi(a: LLVMBuilderRef, b: LLVMTypeRef, c: *const c_char) -> LLVMValueRef }
    core { LLVMBuildRet(a: LLVMBuilderRef, b: LLVMValueRef) -> LLVMValueRef }
    core { LLVMBuildRetVoid(a: LLVMBuilderRef) -> LLVMValueRef }
    core { LLVMBuildSelect(a: LLVMBuilderRef, b: LLVMValueRef, c: LLVMValueRef, d: LLVMValueRef, e: *const c_char) -> LLVMValueRef }
    core { LLVMBuildShuffleVector(a: LLVMBuilderRef, b: LLVMValueRef, c: LLVMValueRef, d: LLVMValueRef, e: *const c_char) -> LLVMValueRef }
    core { LLVMBuildStore(a: LLVMBuilderRef, b: LLVMValueRef, c: LLVMValueRef) -> LLVMValueRef }
    core { LLVMBuildSwitch(a: LLVMBuilderRef, b: LLVMValueRef, c: LLVMBasicBlockRef, d: u32) -> LLVMValueRef }
    core { LLVMBuildUnreachable(a: LLVMBuilderRef) -> LLVMValueRef }
    core { LLVMCanValueUseFastMathFlags(a: LLVMValueRef) -> LLVMBool }
    core { LLVMConstBitCast(a: LLVMValueRef, b: LLVMTypeRef) -> LLVMValueRef }
    core { LLVMConstIntGetZExtValue(a: LLVMValueRef) -> u64 }
    core { LLVMConstIntOfArbitraryPrecision(a: LLVMTypeRef, b: u32, c: *const u64) -> LLVMValueRef }
    core { LLVMConstNull(a: LLVMTypeRef) -> LLVMValueRef }
    core { LLVMConstRealGetDouble(a: LLVMValueRef, b: *mut LLVMBool) -> f64 }
    core { LLVMConstVector(a: *mut LLVMValueRef, b: u32) -> LLVMValueRef }
    core { LLVMContextCreate() -> LLVMContextRef }
    core { LLVMContextDispose(a: LLVMContextRef) }
    core { LLVMContextSetDiagnosticHandler(a: LLVMContextRef, b: LLVMDiagnosticHandler, c: *mut c_void) }
    core { LLVMCountIncoming(a: LLVMValueRef) -> u32 }
    core { LLVMCountParams(a: LLVMValueRef) -> u32 }
    core { LLVMCountStructElementTypes(a: LLVMTypeRef) -> u32 }
    core { LLVMCreateBuilderInContext(a: LLVMContextRef) -> LLVMBuilderRef }
    core { LLVMCreateEnumAttribute(a: LLVMContextRef, b: u32, c: u64) -> LLVMAttributeRef }
    core { LLVMCreateMemoryBufferWithMemoryRangeCopy(a: *const c_char, b: usize, c: *const c_char) -> LLVMMemoryBufferRef }
    core { LLVMCreateStringAttribute(a: LLVMContextRef, b: *const c_char, c: u32, d: *const c_char, e: u32) -> LLVMAttributeRef }
    core { LLVMDeleteBasicBlock(a: LLVMBasicBlockRef) }
    core { LLVMDeleteInstruction(a: LLVMValueRef) }
    core { LLVMDisposeBuilder(a: LLVMBuilderRef) }
    core { LLVMDisposeMemoryBuffer(a: LLVMMemoryBufferRef) }
    core { LLVMDisposeMessage(a: *mut c_char) }
    core { LLVMDisposeModule(a: LLVMModuleRef) }
    core { LLVMDisposeOperandBundle(a: LLVMOperandBundleRef) }
    core { LLVMDisposeValueMetadataEntries(a: *mut LLVMValueMetadataEntry) }
    core { LLVMDoubleTypeInContext(a: LLVMContextRef) -> LLVMTypeRef }
    core { LLVMFloatTypeInContext(a: LLVMContextRef) -> LLVMTypeRef }
    core { LLVMFunctionType(a: LLVMTypeRef, b: *mut LLVMTypeRef, c: u32, d: LLVMBool) -> LLVMTypeRef }
    core { LLVMGEPGetNoWrapFlags(a: LLVMValueRef) -> LLVMGEPNoWrapFlags }
    core { LLVMGetAggregateElement(a: LLVMValueRef, b: u32) -> LLVMValueRef }
    core { LLVMGetAlignment(a: LLVMValueRef) -> u32 }
    core { LLVMGetAllocatedType(a: LLVMValueRef) -> LLVMTypeRef }
    core { LLVMGetArrayLength2(a: LLVMTypeRef) -> u64 }
    core { LLVMGetAtomicSyncScopeID(a: LLVMValueRef) -> u32 }
    core { LLVMGetAttributeCountAtIndex(a: LLVMValueRef, b: LLVMAttributeIndex) -> u32 }
    core { LLVMGetAttributesAtIndex(a: LLVMValueRef, b: LLVMAttributeIndex, c: *mut LLVMAttributeRef) }
    core { LLVMGetBasicBlockParent(a: LLVMBasicBlockRef) -> LLVMValueRef }
    core { LLVMGetBasicBlockTerminator(a: LLVMBasicBlockRef) -> LLVMValueRef }
    core { LLVMGetBlockAddressBasicBlock(a: LLVMValueRef) -> LLVMBasicBlockRef }
    core { LLVMGetBlockAddressFunction(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMGetBufferSize(a: LLVMMemoryBufferRef) -> usize }
    core { LLVMGetBufferStart(a: LLVMMemoryBufferRef) -> *const c_char }
    core { LLVMGetCallSiteAttributeCount(a: LLVMValueRef, b: LLVMAttributeIndex) -> u32 }
    core { LLVMGetCallSiteAttributes(a: LLVMValueRef, b: LLVMAttributeIndex, c: *mut LLVMAttributeRef) }
    core { LLVMGetCallSiteEnumAttribute(a: LLVMValueRef, b: LLVMAttributeIndex, c: u32) -> LLVMAttributeRef }
    core { LLVMGetCalledFunctionType(a: LLVMValueRef) -> LLVMTypeRef }
    core { LLVMGetCalledValue(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMGetDataLayoutStr(a: LLVMModuleRef) -> *const c_char }
    core { LLVMGetDebugLocDirectory(a: LLVMValueRef, b: *mut u32) -> *const c_char }
    core { LLVMGetDebugLocFilename(a: LLVMValueRef, b: *mut u32) -> *const c_char }
    core { LLVMGetDebugLocLine(a: LLVMValueRef) -> u32 }
    core { LLVMGetDiagInfoDescription(a: LLVMDiagnosticInfoRef) -> *mut c_char }
    core { LLVMGetDiagInfoSeverity(a: LLVMDiagnosticInfoRef) -> LLVMDiagnosticSeverity }
    core { LLVMGetElementType(a: LLVMTypeRef) -> LLVMTypeRef }
    core { LLVMGetEnumAttributeKindForName(a: *const c_char, b: usize) -> u32 }
    core { LLVMGetExact(a: LLVMValueRef) -> LLVMBool }
    core { LLVMGetFCmpPredicate(a: LLVMValueRef) -> LLVMRealPredicate }
    core { LLVMGetFastMathFlags(a: LLVMValueRef) -> LLVMFastMathFlags }
    core { LLVMGetFirstBasicBlock(a: LLVMValueRef) -> LLVMBasicBlockRef }
    core { LLVMGetFirstDbgRecord(a: LLVMValueRef) -> LLVMDbgRecordRef }
    core { LLVMGetFirstFunction(a: LLVMModuleRef) -> LLVMValueRef }
    core { LLVMGetFirstGlobal(a: LLVMModuleRef) -> LLVMValueRef }
    core { LLVMGetFirstInstruction(a: LLVMBasicBlockRef) -> LLVMValueRef }
    core { LLVMGetFirstUse(a: LLVMValueRef) -> LLVMUseRef }
    core { LLVMGetFunctionCallConv(a: LLVMValueRef) -> u32 }
    core { LLVMGetGEPSourceElementType(a: LLVMValueRef) -> LLVMTypeRef }
    core { LLVMGetGlobalParent(a: LLVMValueRef) -> LLVMModuleRef }
    core { LLVMGetICmpPredicate(a: LLVMValueRef) -> LLVMIntPredicate }
    core { LLVMGetICmpSameSign(a: LLVMValueRef) -> LLVMBool }
    core { LLVMGetIncomingBlock(a: LLVMValueRef, b: u32) -> LLVMBasicBlockRef }
    core { LLVMGetIndices(a: LLVMValueRef) -> *const u32 }
    core { LLVMGetInitializer(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMGetInstructionCallConv(a: LLVMValueRef) -> u32 }
    core { LLVMGetInstructionParent(a: LLVMValueRef) -> LLVMBasicBlockRef }
    core { LLVMGetIntTypeWidth(a: LLVMTypeRef) -> u32 }
    core { LLVMGetIntrinsicDeclaration(a: LLVMModuleRef, b: u32, c: *mut LLVMTypeRef, d: usize) -> LLVMValueRef }
    core { LLVMGetIntrinsicID(a: LLVMValueRef) -> u32 }
    core { LLVMGetIsDisjoint(a: LLVMValueRef) -> LLVMBool }
    core { LLVMGetLinkage(a: LLVMValueRef) -> LLVMLinkage }
    core { LLVMGetMDKindIDInContext(a: LLVMContextRef, b: *const c_char, c: u32) -> u32 }
    core { LLVMGetMDNodeNumOperands(a: LLVMValueRef) -> u32 }
    core { LLVMGetMDNodeOperands(a: LLVMValueRef, b: *mut LLVMValueRef) }
    core { LLVMGetMDString(a: LLVMValueRef, b: *mut u32) -> *const c_char }
    core { LLVMGetMaskValue(a: LLVMValueRef, b: u32) -> i32 }
    core { LLVMGetMetadata(a: LLVMValueRef, b: u32) -> LLVMValueRef }
    core { LLVMGetModuleFlag(a: LLVMModuleRef, b: *const c_char, c: usize) -> LLVMMetadataRef }
    core { LLVMGetNNeg(a: LLVMValueRef) -> LLVMBool }
    core { LLVMGetNSW(a: LLVMValueRef) -> LLVMBool }
    core { LLVMGetNUW(a: LLVMValueRef) -> LLVMBool }
    core { LLVMGetNextBasicBlock(a: LLVMBasicBlockRef) -> LLVMBasicBlockRef }
    core { LLVMGetNextFunction(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMGetNextGlobal(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMGetNextInstruction(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMGetNextUse(a: LLVMUseRef) -> LLVMUseRef }
    core { LLVMGetNumArgOperands(a: LLVMValueRef) -> u32 }
    core { LLVMGetNumIndices(a: LLVMValueRef) -> u32 }
    core { LLVMGetNumMaskElements(a: LLVMValueRef) -> u32 }
    core { LLVMGetNumOperandBundleArgs(a: LLVMOperandBundleRef) -> u32 }
    core { LLVMGetNumOperandBundles(a: LLVMValueRef) -> u32 }
    core { LLVMGetNumOperands(a: LLVMValueRef) -> i32 }
    core { LLVMGetNumSuccessors(a: LLVMValueRef) -> u32 }
    core { LLVMGetOperand(a: LLVMValueRef, b: u32) -> LLVMValueRef }
    core { LLVMGetOperandBundleAtIndex(a: LLVMValueRef, b: u32) -> LLVMOperandBundleRef }
    core { LLVMGetOperandBundleTag(a: LLVMOperandBundleRef, b: *mut usize) -> *const c_char }
    core { LLVMGetOrdering(a: LLVMValueRef) -> LLVMAtomicOrdering }
    core { LLVMGetParam(a: LLVMValueRef, b: u32) -> LLVMValueRef }
    core { LLVMGetPointerAddressSpace(a: LLVMTypeRef) -> u32 }
    core { LLVMGetPoison(a: LLVMTypeRef) -> LLVMValueRef }
    core { LLVMGetReturnType(a: LLVMTypeRef) -> LLVMTypeRef }
    core { LLVMGetSuccessor(a: LLVMValueRef, b: u32) -> LLVMBasicBlockRef }
    core { LLVMGetTailCallKind(a: LLVMValueRef) -> LLVMTailCallKind }
    core { LLVMGetTarget(a: LLVMModuleRef) -> *const c_char }
    core { LLVMGetTypeAttributeValue(a: LLVMAttributeRef) -> LLVMTypeRef }
    core { LLVMGetTypeContext(a: LLVMTypeRef) -> LLVMContextRef }
    core { LLVMGetUndef(a: LLVMTypeRef) -> LLVMValueRef }
    core { LLVMGetUnnamedAddress(a: LLVMValueRef) -> LLVMUnnamedAddr }
    core { LLVMGetUser(a: LLVMUseRef) -> LLVMValueRef }
    core { LLVMGetValueName2(a: LLVMValueRef, b: *mut usize) -> *const c_char }
    core { LLVMGetVectorSize(a: LLVMTypeRef) -> u32 }
    core { LLVMGetVolatile(a: LLVMValueRef) -> LLVMBool }
    core { LLVMGlobalCopyAllMetadata(a: LLVMValueRef, b: *mut usize) -> *mut LLVMValueMetadataEntry }
    core { LLVMGlobalGetValueType(a: LLVMValueRef) -> LLVMTypeRef }
    core { LLVMHalfTypeInContext(a: LLVMContextRef) -> LLVMTypeRef }
    core { LLVMHasMetadata(a: LLVMValueRef) -> i32 }
    core { LLVMInsertIntoBuilderWithName(a: LLVMBuilderRef, b: LLVMValueRef, c: *const c_char) }
    core { LLVMInstructionClone(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMInstructionEraseFromParent(a: LLVMValueRef) }
    core { LLVMInstructionGetAllMetadataOtherThanDebugLoc(a: LLVMValueRef, b: *mut usize) -> *mut LLVMValueMetadataEntry }
    core { LLVMInstructionRemoveFromParent(a: LLVMValueRef) }
    core { LLVMIntTypeInContext(a: LLVMContextRef, b: u32) -> LLVMTypeRef }
    core { LLVMIntrinsicGetName(a: u32, b: *mut usize) -> *const c_char }
    core { LLVMIsAConstantInt(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMIsAFunction(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMIsAGlobalObject(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMIsAGlobalValue(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMIsAGlobalVariable(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMIsAInstruction(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMIsAMDNode(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMIsATerminatorInst(a: LLVMValueRef) -> LLVMValueRef }
    core { LLVMIsDeclaration(a: LLVMValueRef) -> LLVMBool }
    core { LLVMIsExternallyInitialized(a: LLVMValueRef) -> LLVMBool }
    core { LLVMIsGlobalConstant(a: LLVMValueRef) -> LLVMBool }
    core { LLVMIsLiteralStruct(a: LLVMTypeRef) -> LLVMBool }
    core { LLVMIsOpaqueStruct(a: LLVMTypeRef) -> LLVMBool }
    core { LLVMIsPackedStruct(a: LLVMTypeRef) -> LLVMBool }
    core { LLVMIsTypeAttribute(a: LLVMAttributeRef) -> LLVMBool }
    core { LLVMLookupIntrinsicID(a: *const c_char, b: usize) -> u32 }
    core { LLVMMDNodeInContext2(a: LLVMContextRef, b: *mut LLVMMetadataRef, c: usize) -> LLVMMetadataRef }
    core { LLVMMDStringInContext2(a: LLVMContextRef, b: *const c_char, c: usize) -> LLVMMetadataRef }
    core { LLVMMetadataAsValue(a: LLVMContextRef, b: LLVMMetadataRef) -> LLVMValueRef }
    core { LLVMModuleCreateWithNameInContext(a: *const c_char, b: LLVMContextRef) -> LLVMModuleRef }
    core { LLVMMoveBasicBlockAfter(a: LLVMBasicBlockRef, b: LLVMBasicBlockRef) }
    core { LLVMPointerTypeInContext(a: LLVMContextRef, b: u32) -> LLVMTypeRef }
    core { LLVMPositionBuilderAtEnd(a: LLVMBuilderRef, b: LLVMBasicBlockRef) }
    core { LLVMPositionBuilderBefore(a: LLVMBuilderRef, b: LLVMValueRef) }
    core { LLVMPositionBuilderBeforeDbgRecords(a: LLVMBuilderRef, b: LLVMBasicBlockRef, c: LLVMValueRef) }
    core { LLVMPrintModuleToString(a: LLVMModuleRef) -> *mut c_char }
    core { LLVMPrintTypeToString(a: LLVMTypeRef) -> *mut c_char }
    core { LLVMPrintValueToString(a: LLVMValueRef) -> *mut c_char }
    core { LLVMRemoveCallSiteEnumAttribute(a: LLVMValueRef, b: LLVMAttributeIndex, c: u32) }
    core { LLVMReplaceAllUsesWith(a: LLVMValueRef, b: LLVMValueRef) }
    core { LLVMSetAlignment(a: LLVMValueRef, b: u32) }
    core { LLVMSetAtomicSyncScopeID(a: LLVMValueRef, b: u32) }
    core { LLVMSetCurrentDebugLocation2(a: LLVMBuilderRef, b: LLVMMetadataRef) }
    core { LLVMSetDataLayout(a: LLVMModuleRef, b: *const c_char) }
    core { LLVMSetExact(a: LLVMValueRef, b: LLVMBool) }
    core { LLVMSetFastMathFlags(a: LLVMValueRef, b: LLVMFastMathFlags) }
    core { LLVMSetICmpSameSign(a: LLVMValueRef, b: LLVMBool) }
    core { LLVMSetIsDisjoint(a: LLVMValueRef, b: LLVMBool) }
    core { LLVMSetMetadata(a: LLVMValueRef, b: u32, c: LLVMValueRef) }
    core { LLVMSetModuleInlineAsm2(a: LLVMModuleRef, b: *const c_char, c: usize) }
    core { LLVMSetNNeg(a: LLVMValueRef, b: LLVMBool) }
    core { LLVMSetNSW(a: LLVMValueRef, b: LLVMBool) }
    core { LLVMSetNUW(a: LLVMValueRef, b: LLVMBool) }
    core { LLVMSetOperand(a: LLVMValueRef, b: u32, c: LLVMValueRef) }
    core { LLVMSetOrdering(a: LLVMValueRef, b: LLVMAtomicOrdering) }
    core { LLVMSetSuccessor(a: LLVMValueRef, b: u32, c: LLVMBasicBlockRef) }
    core { LLVMSetTailCallKind(a: LLVMValueRef, b: LLVMTailCallKind) }
    core { LLVMSetTarget(a: LLVMModuleRef, b: *const c_char) }
    core { LLVMSetValueName2(a: LLVMValueRef, b: *const c_char, c: usize) }
    core { LLVMSetVolatile(a: LLVMValueRef, b: LLVMBool) }
    core { LLVMStructGetTypeAtIndex(a: LLVMTypeRef, b: u32) -> LLVMTypeRef }
    core { LLVMStructTypeInContext(a: LLVMContextRef, b: *mut LLVMTypeRef, c: u32, d: LLVMBool) -> LLVMTypeRef }
    core { LLVMTypeIsSized(a: LLVMTypeRef) -> LLVMBool }
    core { LLVMTypeOf(a: LLVMValueRef) -> LLVMTypeRef }
    core { LLVMValueAsMetadata(a: LLVMValueRef) -> LLVMMetadataRef }
    core { LLVMValueIsBasicBlock(a: LLVMValueRef) -> LLVMBool }
    core { LLVMValueMetadataEntriesGetKind(a: *mut LLVMValueMetadataEntry, b: u32) -> u32 }
    core { LLVMValueMetadataEntriesGetMetadata(a: *mut LLVMValueMetadataEntry, b: u32) -> LLVMMetadataRef }
    core { LLVMVectorType(a: LLVMTypeRef, b: u32) -> LLVMTypeRef }
    core { LLVMVoidTypeInContext(a: LLVMContextRef) -> LLVMTypeRef }
    debuginfo { LLVMDIBuilderCreateDebugLocation(a: LLVMContextRef, b: u32, c: u32, d: LLVMMetadataRef, e: LLVMMetadataRef) -> LLVMMetadataRef }
    debuginfo { LLVMGetSubprogram(a: LLVMValueRef) -> LLVMMetadataRef }
    debuginfo { LLVMInstructionGetDebugLoc(a: LLVMValueRef) -> LLVMMetadataRef }
    debuginfo { LLVMInstructionSetDebugLoc(a: LLVMValueRef, b: LLVMMetadataRef) }
    error { LLVMDisposeErrorMessage(a: *mut c_char) }
    error { LLVMGetErrorMessage(a: LLVMErrorRef) -> *mut c_char }
    error_handling { LLVMInstallFatalErrorHandler(a: LLVMFatalErrorHandler) }
    support { LLVMParseCommandLineOptions(a: i32, b: *const *const c_char, c: *const c_char) }
    target { LLVMABIAlignmentOfType(a: LLVMTargetDataRef, b: LLVMTypeRef) -> u32 }
    target { LLVMABISizeOfType(a: LLVMTargetDataRef, b: LLVMTypeRef) -> u64 }
    target { LLVMCopyStringRepOfTargetData(a: LLVMTargetDataRef) -> *mut c_char }
    target { LLVMDisposeTargetData(a: LLVMTargetDataRef) }
    target { LLVMGetModuleDataLayout(a: LLVMModuleRef) -> LLVMTargetDataRef }
    target { LLVMOffsetOfElement(a: LLVMTargetDataRef, b: LLVMTypeRef, c: u32) -> u64 }
    target { LLVMPointerSizeForAS(a: LLVMTargetDataRef, b: u32) -> u32 }
    target { LLVMSizeOfTypeInBits(a: LLVMTargetDataRef, b: LLVMTypeRef) -> u64 }
    target { LLVMStoreSizeOfType(a: LLVMTargetDataRef, b: LLVMTypeRef) -> u64 }
    target_machine { LLVMCreateTargetDataLayout(a: LLVMTargetMachineRef) -> LLVMTargetDataRef }
    target_machine { LLVMCreateTargetMachineOptions() -> LLVMTargetMachineOptionsRef }
    target_machine { LLVMCreateTargetMachineWithOptions(a: LLVMTargetRef, b: *const c_char, c: LLVMTargetMachineOptionsRef) -> LLVMTargetMachineRef }
    target_machine { LLVMDisposeTargetMachineOptions(a: LLVMTargetMachineOptionsRef) }
    target_machine { LLVMDisposeTargetMachine(a: LLVMTargetMachineRef) }
    target_machine { LLVMGetDefaultTargetTriple() -> *mut c_char }
    target_machine { LLVMGetTargetFromTriple(a: *const c_char, b: *mut LLVMTargetRef, c: *mut *mut c_char) -> LLVMBool }
    target_machine { LLVMSetTargetMachineAsmVerbosity(a: LLVMTargetMachineRef, b: LLVMBool) }
    target_machine { LLVMTargetMachineEmitToMemoryBuffer(a: LLVMTargetMachineRef, b: LLVMModuleRef, c: LLVMCodeGenFileType, d: *mut *mut c_char, e: *mut LLVMMemoryBufferRef) -> LLVMBool }
    target_machine { LLVMTargetMachineOptionsSetABI(a: LLVMTargetMachineOptionsRef, b: *const c_char) }
    target_machine { LLVMTargetMachineOptionsSetCPU(a: LLVMTargetMachineOptionsRef, b: *const c_char) }
    target_machine { LLVMTargetMachineOptionsSetCodeGenOptLevel(a: LLVMTargetMachineOptionsRef, b: LLVMCodeGenOptLevel) }
    target_machine { LLVMTargetMachineOptionsSetCodeModel(a: LLVMTargetMachineOptionsRef, b: LLVMCodeModel) }
    target_machine { LLVMTargetMachineOptionsSetFeatures(a: LLVMTargetMachineOptionsRef, b: *const c_char) }
    target_machine { LLVMTargetMachineOptionsSetRelocMode(a: LLVMTargetMachineOptionsRef, b: LLVMRelocMode) }
    transforms::pass_builder { LLVMCreatePassBuilderOptions() -> LLVMPassBuilderOptionsRef }
    transforms::pass_builder { LLVMDisposePassBuilderOptions(a: LLVMPassBuilderOptionsRef) }
    transforms::pass_builder { LLVMRunPasses(a: LLVMModuleRef, b: *const c_char, c: LLVMTargetMachineRef, d: LLVMPassBuilderOptionsRef) -> LLVMErrorRef }
    transforms::pass_builder { LLVMRunPassesOnFunction(a: LLVMValueRef, b: *const c_char, c: LLVMTargetMachineRef, d: LLVMPassBuilderOptionsRef) -> LLVMErrorRef }
}
