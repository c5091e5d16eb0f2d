//! Copies functions out of LLVM into plain data.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Module;
use super::api::*;
use super::attributes::{Harmless, target_of};
use super::classify::{Classified, Classifier, direct_callee, is_musttail};
use super::hints::{HintReader, Holder, metadata_ints, metadata_kind, string_attribute};
use super::interner::{Handles, Interner, Pointers, int_value};
use super::module::name_of;
use super::names::stand_in_name;
use crate::ir::{
    Block, BlockData, Branchless, EffectKind, Flags, Function, Hints, Inst, Op, Traits, Type, Value,
};

/// LLVM's numbers for `ptx_kernel`, `spir_kernel` and `amdgpu_kernel`.
const KERNEL_CONVENTIONS: [u32; 3] = [71, 76, 91];

/// Ties the indices of a lifted function to LLVM's objects, so that a new body can be written back.
pub struct Binding<'m> {
    pub(super) module: &'m Module,
    pub(super) function: LLVMValueRef,
    pub(super) values: Vec<LLVMValueRef>,
    pub(super) blocks: Vec<LLVMBasicBlockRef>,
    pub(super) handles: Handles,
    /// The edges from unreachable blocks to each lifted one; every phi needs entries for them.
    pub(super) dead_edges: FxHashMap<Block, Vec<LLVMBasicBlockRef>>,
}

impl Module {
    /// Lifts each function that has a body, in the module's order.
    pub fn lift(&self) -> Vec<(Function, Binding<'_>)> {
        let pointers = Pointers::of(self);
        let mut hints = HintReader::new(self.context);
        let harmless = Harmless::new(self.context);
        let mut unnamed = 0..;
        let lift = |raw| {
            let strict_floats = Holder::Function(raw, LLVMAttributeFunctionIndex).has("strictfp");
            let interner = Interner::new(self.context, &pointers);
            let classifier = Classifier::new(interner, &harmless, strict_floats);
            // SAFETY: `raw` is a definition in this module, which has been verified.
            let (mut function, binding) =
                unsafe { Lifter::new(self, raw, classifier, &mut hints).run() };
            if function.name.is_empty() {
                function.name = stand_in_name(unnamed.next().unwrap_or(0));
            }
            (function, binding)
        };
        self.definitions().into_iter().map(lift).collect()
    }
}

struct Lifter<'m, 'a> {
    module: &'m Module,
    raw: LLVMValueRef,
    function: Function,
    classifier: Classifier<'a>,
    hints: &'a mut HintReader,
    raw_values: Vec<LLVMValueRef>,
    values: FxHashMap<LLVMValueRef, Value>,
    raw_blocks: Vec<LLVMBasicBlockRef>,
    blocks: FxHashMap<LLVMBasicBlockRef, Block>,
    dead_edges: FxHashMap<Block, Vec<LLVMBasicBlockRef>>,
}

/// # Safety
/// `block` is live, and has a terminator.
pub(super) unsafe fn successors(
    block: LLVMBasicBlockRef,
) -> impl Iterator<Item = LLVMBasicBlockRef> {
    // SAFETY: the caller's promise; only the terminator's own successors are read.
    unsafe {
        let terminator = LLVMGetBasicBlockTerminator(block);
        (0..LLVMGetNumSuccessors(terminator)).map(move |index| LLVMGetSuccessor(terminator, index))
    }
}

/// # Safety
/// `block` is live, and does not change during the walk.
pub(super) unsafe fn instructions(block: LLVMBasicBlockRef) -> impl Iterator<Item = LLVMValueRef> {
    // SAFETY: the caller's promise.
    unsafe { chain(LLVMGetFirstInstruction(block), |inst| LLVMGetNextInstruction(inst)) }
}

impl<'m, 'a> Lifter<'m, 'a> {
    fn new(
        module: &'m Module,
        raw: LLVMValueRef,
        classifier: Classifier<'a>,
        hints: &'a mut HintReader,
    ) -> Self {
        let attributes = Holder::Function(raw, LLVMAttributeFunctionIndex);
        // SAFETY: `raw` is a live function.
        let function = unsafe {
            Function {
                name: name_of(raw),
                params: Vec::new(),
                values: Default::default(),
                blocks: Default::default(),
                tables: Arc::default(),
                traits: Traits {
                    kernel: KERNEL_CONVENTIONS.contains(&LLVMGetFunctionCallConv(raw)),
                    // Before a coroutine is split, moving a value across a suspension changes its frame.
                    untouchable: ["optnone", "naked", "presplitcoroutine"]
                        .iter()
                        .any(|name| attributes.has(name)),
                    fixed_cfg: false,
                    strict_floats: attributes.has("strictfp"),
                    returns_defined: Holder::Function(raw, LLVMAttributeReturnIndex).has("noundef"),
                    big_endian: module.data_layout().split('-').any(|item| item == "E"),
                    cpu: string_attribute(raw, "target-cpu"),
                    target: target_of(raw, &module.triple()),
                },
                replacements: Vec::new(),
            }
        };
        Self {
            module,
            raw,
            function,
            classifier,
            hints,
            raw_values: Vec::new(),
            values: FxHashMap::default(),
            raw_blocks: Vec::new(),
            blocks: FxHashMap::default(),
            dead_edges: FxHashMap::default(),
        }
    }

    unsafe fn run(mut self) -> (Function, Binding<'m>) {
        // SAFETY: the function is a verified definition, and nothing changes it meanwhile.
        unsafe {
            self.lift_params();
            self.lift_edges();
            // Phis name later values, so every instruction is numbered before any is read.
            for (index, raw_block) in self.raw_blocks.clone().into_iter().enumerate() {
                for raw in instructions(raw_block) {
                    let value = self.add_value(raw, Op::Poison);
                    self.function[value].block = Some(Block::new(index));
                    self.function.blocks[index].insts.push(value);
                }
            }
            let kinds = ["prof", "llvm.loop", "unpredictable"]
                .map(|name| metadata_kind(self.module.context, name));
            for block in (0..self.raw_blocks.len()).map(Block::new) {
                self.lift_block(block, kinds);
            }
        }
        let Interner { tables, handles, .. } = self.classifier.interner;
        self.function.tables = Arc::new(tables);
        self.function.witness_ops();
        let binding = Binding {
            module: self.module,
            function: self.raw,
            values: self.raw_values,
            blocks: self.raw_blocks,
            handles,
            dead_edges: self.dead_edges,
        };
        (self.function, binding)
    }

    fn add_value(&mut self, raw: LLVMValueRef, op: Op) -> Value {
        let ty = self.classifier.interner.type_of(raw);
        let value = self.function.push(Inst::new(op, ty, Flags::NONE, &[]));
        self.raw_values.push(raw);
        self.values.insert(raw, value);
        value
    }

    fn operand(&mut self, raw: LLVMValueRef) -> Value {
        self.values.get(&raw).copied().unwrap_or_else(|| {
            let op = self.classifier.interner.constant(raw);
            self.add_value(raw, op)
        })
    }

    fn set_hints(&mut self, value: Value, hints: Hints) {
        self.function[value].hints = (hints != Hints::default()).then(|| Arc::new(hints));
    }

    unsafe fn lift_params(&mut self) {
        // SAFETY: only the function's own parameters are read.
        let params = unsafe {
            (0..LLVMCountParams(self.raw))
                .map(|index| LLVMGetParam(self.raw, index))
                .collect::<Vec<_>>()
        };
        for (index, raw) in (0..).zip(params) {
            let value = self.add_value(raw, Op::Param(index));
            let mut hints = Hints::default();
            self.hints.add_attributes(
                &mut hints,
                Holder::Function(self.raw, index + 1),
                self.function[value].ty,
            );
            self.set_hints(value, hints);
            self.function.params.push(value);
        }
    }

    unsafe fn lift_edges(&mut self) {
        // SAFETY: every block of a verified function has a terminator; uses are only read.
        unsafe {
            let all: Vec<_> =
                chain(LLVMGetFirstBasicBlock(self.raw), |block| LLVMGetNextBasicBlock(block))
                    .collect();
            let mut reachable = FxHashSet::from_iter([all[0]]);
            let mut work = vec![all[0]];
            while let Some(block) = work.pop() {
                work.extend(successors(block).filter(|&succ| reachable.insert(succ)));
            }
            self.raw_blocks =
                all.iter().copied().filter(|block| reachable.contains(block)).collect();
            self.blocks = self
                .raw_blocks
                .iter()
                .enumerate()
                .map(|(index, &raw)| (raw, Block::new(index)))
                .collect();
            self.function.blocks =
                index_vec::index_vec![BlockData::default(); self.raw_blocks.len()];
            for raw in all {
                let block = self.blocks.get(&raw).copied();
                let mut uses = chain(LLVMGetFirstUse(LLVMBasicBlockAsValue(raw)), |usage| {
                    LLVMGetNextUse(usage)
                });
                // Terminators aside, only a `blockaddress` uses a block.
                let address_taken =
                    uses.any(|usage| LLVMIsAInstruction(LLVMGetUser(usage)).is_null());
                self.function.traits.fixed_cfg |= address_taken || block.is_none();
                for succ in successors(raw).filter_map(|succ| self.blocks.get(&succ).copied()) {
                    let Some(block) = block else {
                        self.dead_edges.entry(succ).or_default().push(raw);
                        continue;
                    };
                    self.function[block].succs.push(succ);
                    if self.function[succ].preds.last() != Some(&block) {
                        self.function[succ].preds.push(block);
                    }
                }
            }
        }
    }

    unsafe fn lift_block(&mut self, block: Block, [prof, loop_hints, unpredictable]: [u32; 3]) {
        use LLVMOpcode::*;
        // SAFETY: each getter is called on the kind of instruction that it is for.
        unsafe {
            for value in self.function[block].insts.clone() {
                let raw = self.raw_values[value.index()];
                let ty = self.function[value].ty;
                let Classified { op, flags, mut operands } = self.classifier.classify(raw, ty);
                if op == Op::Phi {
                    let incoming: FxHashMap<_, _> = (0..)
                        .zip(operands)
                        .map(|(slot, operand)| (LLVMGetIncomingBlock(raw, slot), operand))
                        .collect();
                    operands = self.function[block]
                        .preds
                        .iter()
                        .map(|pred| incoming[&self.raw_blocks[pred.index()]])
                        .collect();
                }
                let args = operands.into_iter().map(|operand| self.operand(operand)).collect();
                let inst = &mut self.function[value];
                (inst.op, inst.flags, inst.args) = (op, flags, args);
                if matches!(op, Op::Select | Op::Branch | Op::Switch)
                    && !LLVMGetMetadata(raw, unpredictable).is_null()
                {
                    inst.branchless = Branchless::Marked;
                }
                let opcode = LLVMGetInstructionOpcode(raw);
                if ty != Type::VOID && matches!(opcode, LLVMLoad | LLVMCall | LLVMInvoke) {
                    self.lift_hints(value, raw, opcode);
                }
                self.function[block].has_records |= has_debug_records(raw);
                self.function[block].phis_only |= opcode == LLVMCatchSwitch;
                self.function.traits.fixed_cfg |= matches!(opcode, LLVMIndirectBr | LLVMCallBr)
                    || LLVMGetTypeKind(LLVMTypeOf(raw)) == LLVMTypeKind::LLVMTokenTypeKind;
            }
            let terminator = self.function.terminator(block);
            let raw = self.raw_values[terminator.index()];
            let is_switch = self.function[terminator].op == Op::Switch;
            let data = &mut self.function[block];
            if is_switch {
                data.cases = (1..data.succs.len() as u32)
                    .filter_map(|case| int_value(LLVMGetSwitchCaseValue(raw, case)))
                    .collect();
            }
            let weights = metadata_ints(raw, prof);
            if weights.len() == data.succs.len() {
                data.weights = weights.into_iter().map(|weight| weight as u32).collect();
            }
            data.has_loop_hints = !LLVMGetMetadata(raw, loop_hints).is_null();
        }
    }

    unsafe fn lift_hints(&mut self, value: Value, raw: LLVMValueRef, opcode: LLVMOpcode) {
        let ty = self.function[value].ty;
        let mut hints = Hints::default();
        // SAFETY: `raw` is a load, a call or an invoke, as `opcode` says.
        unsafe {
            // The `ret` after these must return the call itself, whatever is known of it.
            let intrinsic =
                self.classifier_effect(value).and_then(|effect| effect.intrinsic.as_deref());
            if is_musttail(raw) || intrinsic == Some("llvm.experimental.deoptimize") {
                return;
            }
            self.hints.add_metadata(&mut hints, raw, ty);
            if opcode != LLVMOpcode::LLVMLoad {
                self.hints.add_attributes(
                    &mut hints,
                    Holder::Call(raw, LLVMAttributeReturnIndex),
                    ty,
                );
            }
            match self.classifier_effect(value).map(|effect| effect.kind) {
                Some(EffectKind::Load) => {}
                Some(_) => {
                    if let Some(callee) = direct_callee(raw) {
                        self.hints.add_attributes(
                            &mut hints,
                            Holder::Function(callee, LLVMAttributeReturnIndex),
                            ty,
                        );
                    }
                }
                None => {
                    for (index, arg) in (1..).zip(self.function[value].args.clone()) {
                        let mut of_arg = Hints::default();
                        self.hints.add_attributes(
                            &mut of_arg,
                            Holder::Call(raw, index),
                            self.function[arg].ty,
                        );
                        hints.other_poison |= of_arg.make_poison();
                        hints.noundef |= of_arg.noundef;
                    }
                }
            }
        }
        self.set_hints(value, hints);
    }

    /// The function gets its tables last; until then they are the classifier's.
    fn classifier_effect(&self, value: Value) -> Option<&crate::ir::Effect> {
        match self.function[value].op {
            Op::Effect(id) => Some(&self.classifier.interner.tables.effects[id.index()]),
            _ => None,
        }
    }
}
