//! Gives functions a fully structured CFG, with LLVM's passes.

use std::ffi::CStr;
use std::ptr::null_mut;

use index_vec::index_vec;
use rustc_hash::FxHashSet;

use super::Binding;
use super::build::Builder;
use super::ffi::*;
use super::peer::with_pass_options;
use crate::ir::{Block, Cfg, EffectKind, Function, Op, Value};

/// What `structurizecfg` relies on: one exit, no switch, and loops with one way in and one way out.
const PREPARE: &CStr = c"unreachableblockelim,lower-switch";
/// Where both edges of a branch lead to entries of a cycle, LLVM 22's `fix-irreducible` may redirect
/// one and move the phi values of both. So no branch leads straight to an entry.
const SPLIT_EDGES: &CStr = c"break-crit-edges";
const UNIFY: &CStr = c"mergereturn,fix-irreducible,unify-loop-exits";
const STRUCTURIZE: &CStr = c"structurizecfg";

/// Why a function is left as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("it is optnone, naked or a coroutine that is not yet split")]
    Untouchable,
    #[error("it has exception handling, indirectbr, callbr or a block whose address is taken")]
    Control,
    #[error("it has a loop without an exit")]
    EndlessLoop,
    #[error("it has a call that must be followed by its own return")]
    TailCall,
    #[error("it has a token or a value of a target's own type, which no new phi may carry")]
    RigidValue,
    /// The passes have run, and the module must be dropped.
    #[error("it has an instruction that is valid only with its operand or its terminator as it is")]
    Invalid,
}

fn has_endless_loop(function: &Function) -> bool {
    let is_exit = |&block: &Block| function[block].succs.is_empty();
    let mut work: Vec<Block> = function.live_blocks().filter(is_exit).collect();
    let mut leaves = index_vec![false; function.blocks.len()];
    while let Some(block) = work.pop() {
        if !std::mem::replace(&mut leaves[block], true) {
            work.extend(&function[block].preds);
        }
    }
    function.live_blocks().any(|block| !leaves[block])
}

impl Binding<'_> {
    /// `function` is what was lifted with this binding. Tells why it is not structured, if it is not.
    pub fn structurize(self, function: &Function) -> Result<Option<Obstacle>, String> {
        if function.blocks.iter().all(|block| block.succs.len() <= 1) {
            return Ok(None);
        }
        // SAFETY: the function is live and verified, and the binding is used up.
        unsafe {
            if let Some(obstacle) = self.obstacle(function) {
                return Ok(Some(obstacle));
            }
            self.drop_distant_markers(function);
            // The passes rebuild the loops, and may leave one's metadata on another.
            let loop_hints = metadata_kind(self.module.context, "llvm.loop");
            for block in blocks(self.function) {
                LLVMSetMetadata(LLVMGetBasicBlockTerminator(block), loop_hints, null_mut());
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
            let action = LLVMVerifierFailureAction::LLVMReturnStatusAction;
            result.map(|()| {
                (LLVMVerifyFunction(self.function, action) != 0).then_some(Obstacle::Invalid)
            })
        }
    }

    /// The passes know only branches and switches, need a way out of every loop, and give new phis to
    /// any value that leaves its block.
    unsafe fn obstacle(&self, function: &Function) -> Option<Obstacle> {
        // SAFETY: the blocks and their instructions are live, and are only read.
        unsafe {
            let is_odd = |block: Block| {
                matches!(function[function.terminator(block)].op, Op::Effect(_))
                    || is_address_taken(self.blocks[block])
            };
            let must_return = |value| function.effect(value).is_some_and(|it| it.must_return);
            let is_rigid_value = |value: Value| {
                let raw = self.values[value];
                let is_distant =
                    |user| LLVMGetInstructionParent(user) != LLVMGetInstructionParent(raw);
                let may_get_phi = match function[value].op {
                    Op::Phi => true,
                    _ => function[value].block != Some(Block::ENTRY) && users(raw).any(is_distant),
                };
                // A convergence token is bound to the cycles around it.
                type_kind(raw) == LLVMTypeKind::LLVMTokenTypeKind
                    || (is_rigid(LLVMTypeOf(raw)) && may_get_phi)
            };
            let result = LLVMGetReturnType(LLVMGlobalGetValueType(self.function));
            let found = [
                (function.traits.untouchable, Obstacle::Untouchable),
                (function.live_blocks().any(is_odd), Obstacle::Control),
                (has_endless_loop(function), Obstacle::EndlessLoop),
                (function.insts().any(must_return), Obstacle::TailCall),
                (is_rigid(result) || function.insts().any(is_rigid_value), Obstacle::RigidValue),
            ];
            found.into_iter().find_map(|(is_there, obstacle)| is_there.then_some(obstacle))
        }
    }

    /// A lifetime marker takes an alloca, and no phi of one. So an alloca that may get a phi loses
    /// all its markers, and then lives until the function returns.
    unsafe fn drop_distant_markers(&self, function: &Function) {
        let slot_of = |marker: Value| {
            let name = function.effect(marker)?.intrinsic.as_deref()?;
            let is_slot = |arg: &Value| function.effect_kind(*arg) == Some(EffectKind::Alloca);
            let args = &function[marker].args;
            name.starts_with("llvm.lifetime.").then(|| args.iter().copied().find(is_slot))?
        };
        let markers = || function.insts().filter_map(|marker| Some((marker, slot_of(marker)?)));
        let is_distant = |&(marker, slot): &(Value, Value)| {
            ![Some(Block::ENTRY), function[marker].block].contains(&function[slot].block)
        };
        let slots: FxHashSet<Value> = markers().filter(is_distant).map(|it| it.1).collect();
        for (marker, _) in markers().filter(|it| slots.contains(&it.1)) {
            // SAFETY: a marker is live, and has no result.
            unsafe { LLVMInstructionEraseFromParent(self.values[marker]) };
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
            let ends = || blocks(self.function).map(|block| LLVMGetBasicBlockTerminator(block));
            let of_kind = |wanted| ends().filter(move |&end| opcode(end) == wanted);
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
            let is_phi = |inst| opcode(inst) == LLVMOpcode::LLVMPHI;
            for block in blocks(self.function).skip(1) {
                for mut value in
                    instructions(block).filter(|&inst| !is_phi(inst)).collect::<Vec<_>>()
                {
                    let readers: Vec<_> = users(value)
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
                        let slots = (0..).zip(operands(reader)).filter(|slot| slot.1 == value);
                        slots.for_each(|(slot, _)| LLVMSetOperand(reader, slot, cover));
                    }
                    covers.push(cover);
                }
            }
        }
        covers
    }
}

/// Whether a type is or holds one that a back end may be unable to copy.
///
/// # Safety
/// `ty` is live.
unsafe fn is_rigid(ty: LLVMTypeRef) -> bool {
    use LLVMTypeKind::*;
    // SAFETY: each getter is called on the kind of type that it is for.
    unsafe {
        match LLVMGetTypeKind(ty) {
            LLVMX86_AMXTypeKind | LLVMTargetExtTypeKind | LLVMTokenTypeKind => true,
            LLVMArrayTypeKind => is_rigid(LLVMGetElementType(ty)),
            LLVMStructTypeKind => (0..LLVMCountStructElementTypes(ty))
                .any(|field| is_rigid(LLVMStructGetTypeAtIndex(ty, field))),
            _ => false,
        }
    }
}
