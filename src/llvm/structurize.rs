//! Gives functions a fully structured CFG, with LLVM's passes.

use std::ffi::CStr;
use std::ptr::null_mut;

use super::Binding;
use super::api::*;
use super::build::Builder;
use super::classify::is_musttail;
use super::lift::instructions;
use super::peer::with_pass_options;
use crate::ir::{Block, Cfg, EffectKind, Function, Op};

/// What `structurizecfg` relies on: one exit, no switch, and loops with one way in and one way out.
const PREPARE: &CStr = c"unreachableblockelim,lower-switch";
/// Where both edges of a branch lead to entries of a cycle, LLVM 22's `fix-irreducible` may redirect
/// one and move the phi values of both. So no branch leads straight to an entry.
const SPLIT_EDGES: &CStr = c"break-crit-edges";
const UNIFY: &CStr = c"mergereturn,fix-irreducible,unify-loop-exits";
const STRUCTURIZE: &CStr = c"structurizecfg";

/// The passes know only branches and switches, and need a way out of every loop.
fn has_plain_control(function: &Function) -> bool {
    let is_exit = |&block: &Block| function[block].succs.is_empty();
    let mut work: Vec<Block> = function.live_blocks().filter(is_exit).collect();
    let mut leaves = vec![false; function.blocks.len()];
    while let Some(block) = work.pop() {
        if !std::mem::replace(&mut leaves[block.index()], true) {
            work.extend(&function[block].preds);
        }
    }
    let is_special = |value| {
        function.effect(value).is_some_and(|effect| {
            effect.kind == EffectKind::Pad
                || effect.intrinsic.as_deref() == Some("llvm.experimental.deoptimize")
        })
    };
    let ends_plainly =
        |block: Block| !matches!(function[function.terminator(block)].op, Op::Effect(_));
    function.live_blocks().all(|block| leaves[block.index()] && ends_plainly(block))
        && !function.insts().any(is_special)
}

impl Binding<'_> {
    /// `function` is what was lifted with this binding. One that the passes cannot take is left alone.
    pub fn structurize(self, function: &Function) -> Result<(), String> {
        let branches = function.blocks.iter().any(|block| block.succs.len() > 1);
        // SAFETY: the function is live and verified, and the binding is used up.
        unsafe {
            if function.traits.untouchable
                || !branches
                || !has_plain_control(function)
                || self.is_rigid()
            {
                return Ok(());
            }
            let builder = Builder::new(self.module.context);
            self.run_passes(PREPARE)?;
            self.return_from_dead_ends(&builder);
            if Cfg::new(function).irreducible {
                self.run_passes(SPLIT_EDGES)?;
            }
            self.run_passes(UNIFY)?;
            let covers = self.cover_values(&builder);
            let result = self.run_passes(STRUCTURIZE);
            for cover in covers {
                LLVMReplaceAllUsesWith(cover, LLVMGetOperand(cover, 0));
                LLVMInstructionEraseFromParent(cover);
            }
            result
        }
    }

    pub(super) unsafe fn all_blocks(&self) -> Vec<LLVMBasicBlockRef> {
        // SAFETY: the function is live.
        unsafe {
            chain(LLVMGetFirstBasicBlock(self.function), |block| LLVMGetNextBasicBlock(block))
                .collect()
        }
    }

    /// No phi can carry a token, a `musttail` call keeps its own `ret`, and an address keeps its block.
    unsafe fn is_rigid(&self) -> bool {
        // SAFETY: the blocks and their instructions are live, and are only read.
        unsafe {
            let is_tied = |inst| {
                is_musttail(inst)
                    || LLVMGetTypeKind(LLVMTypeOf(inst)) == LLVMTypeKind::LLVMTokenTypeKind
            };
            let is_address = |usage| LLVMIsAInstruction(LLVMGetUser(usage)).is_null();
            self.all_blocks().into_iter().any(|block| {
                instructions(block).any(is_tied)
                    || uses(LLVMBasicBlockAsValue(block)).any(is_address)
            })
        }
    }

    unsafe fn run_passes(&self, passes: &CStr) -> Result<(), String> {
        // SAFETY: the function is live, and the passes need no target machine.
        unsafe {
            with_pass_options(|options| {
                LLVMRunPassesOnFunction(self.function, passes.as_ptr(), null_mut(), options)
            })
        }
    }

    /// Anything may stand for `unreachable`, and a `ret` can be merged with the others.
    unsafe fn return_from_dead_ends(&self, builder: &Builder) {
        // SAFETY: each block gets a terminator of the function's type for the one that it loses.
        unsafe {
            let ends =
                self.all_blocks().into_iter().map(|block| LLVMGetBasicBlockTerminator(block));
            let ends: Vec<_> = ends.collect();
            let of_kind = |opcode| {
                ends.iter().copied().filter(move |&end| LLVMGetInstructionOpcode(end) == opcode)
            };
            if of_kind(LLVMOpcode::LLVMRet).next().is_none() {
                return;
            }
            let ty = LLVMGetReturnType(LLVMGlobalGetValueType(self.function));
            for end in of_kind(LLVMOpcode::LLVMUnreachable).collect::<Vec<_>>() {
                LLVMPositionBuilderBefore(builder.raw, end);
                match LLVMGetTypeKind(ty) {
                    LLVMTypeKind::LLVMVoidTypeKind => LLVMBuildRetVoid(builder.raw),
                    _ => LLVMBuildRet(builder.raw, LLVMGetPoison(ty)),
                };
                LLVMInstructionEraseFromParent(end);
            }
        }
    }

    /// LLVM 22's structurizer hoists free phi inputs, and can then put them on a wrong edge. So each
    /// value that is or may become a phi's input leaves its block through a call, which is not free.
    unsafe fn cover_values(&self, builder: &Builder) -> Vec<LLVMValueRef> {
        let mut covers = Vec::new();
        // SAFETY: a cover has its value's type, and ends the block that all the value's readers follow.
        unsafe {
            let callee = LLVMGetPoison(LLVMPointerTypeInContext(self.module.context, 0));
            let is_phi = |inst| LLVMGetInstructionOpcode(inst) == LLVMOpcode::LLVMPHI;
            for block in self.all_blocks().into_iter().skip(1) {
                for mut value in
                    instructions(block).filter(|&inst| !is_phi(inst)).collect::<Vec<_>>()
                {
                    let readers: Vec<_> = uses(value)
                        .map(|usage| LLVMGetUser(usage))
                        .filter(|&user| is_phi(user) || LLVMGetInstructionParent(user) != block)
                        .collect();
                    if readers.is_empty() {
                        continue;
                    }
                    let mut ty = LLVMTypeOf(value);
                    let signature = LLVMFunctionType(ty, &mut ty, 1, 0);
                    LLVMPositionBuilderBefore(builder.raw, LLVMGetBasicBlockTerminator(block));
                    let cover =
                        LLVMBuildCall2(builder.raw, signature, callee, &mut value, 1, UNNAMED);
                    for reader in readers {
                        let slots = 0..LLVMGetNumOperands(reader) as u32;
                        slots
                            .filter(|&slot| LLVMGetOperand(reader, slot) == value)
                            .for_each(|slot| LLVMSetOperand(reader, slot, cover));
                    }
                    covers.push(cover);
                }
            }
        }
        covers
    }
}

/// # Safety
/// `value` is live, and its uses do not change during the walk.
unsafe fn uses(value: LLVMValueRef) -> impl Iterator<Item = LLVMUseRef> {
    // SAFETY: the caller's promise.
    unsafe { chain(LLVMGetFirstUse(value), |usage| LLVMGetNextUse(usage)) }
}
