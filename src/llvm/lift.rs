//! Copies functions out of LLVM into plain data.

use std::sync::Arc;

use index_vec::{IndexVec, index_vec};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Module;
use super::attributes::{AttributeReader, AttributeSet};
use super::classify::{Classifier, flags_of, operand_slots};
use super::ffi::*;
use super::interner::{Handles, Interner, Pointers};
use super::launch::launch_of;
use super::profile::Profile;
use crate::ir::{
    Args, Attributes, Block, BlockData, Branchless, Effect, EffectOp, Flags, Function, Inst,
    InstAttributes, Legality, Op, Traits, Type, Value,
};

/// LLVM's numbers for `ptx_kernel`, `spir_kernel` and `amdgpu_kernel`.
const KERNEL_CONVENTIONS: [u32; 3] = [71, 76, 91];

/// LLVM gives these to the loops that it has unrolled or vectorized, and clang to those with a pragma.
const ROLLED: [&str; 4] = [
    "llvm.loop.unroll.disable",
    "llvm.loop.unroll.runtime.disable",
    "llvm.loop.unroll.count",
    "llvm.loop.disable_nonforced",
];

/// `amdgpu_ps`, and `amdgpu_gfx`, which a pixel shader may call.
const PIXEL_CONVENTIONS: [u32; 2] = [89, 100];

/// These point at what a GPU's runtime has written for the launch, such as the sizes of its groups.
const LAUNCH_DATA: [&str; 2] = ["llvm.amdgcn.implicitarg.ptr", "llvm.amdgcn.dispatch.ptr"];

/// Ties the indices of a lifted function to LLVM's objects, so that a new body can be written back.
pub struct Binding<'m> {
    pub(super) module: &'m Module,
    pub(super) function: LLVMValueRef,
    pub(super) values: IndexVec<Value, LLVMValueRef>,
    pub(super) blocks: IndexVec<Block, LLVMBasicBlockRef>,
    pub(super) handles: Handles,
    /// The edges from unreachable blocks to each lifted one; every phi needs entries for them.
    pub(super) dead_edges: FxHashMap<Block, Vec<LLVMBasicBlockRef>>,
}

impl Module {
    /// Lifts each function that has a body, in the module's order.
    pub fn lift(&self) -> Vec<(Function, Binding<'_>)> {
        (0..self.definitions().count()).map(self.lifter()).collect()
    }

    /// The name that lifting gives each function with a body.
    pub fn lifted_names(&self) -> Vec<String> {
        let mut stand_in_names: FxHashMap<_, _> = self.stand_in_names().collect();
        let name = |raw| stand_in_names.remove(&raw).unwrap_or_else(|| name_of(raw));
        self.definitions().map(name).collect()
    }

    /// How many instructions each has.
    pub fn sizes(&self) -> Vec<usize> {
        self.definitions().map(|raw| blocks(raw).flat_map(instructions).count()).collect()
    }

    /// Lifts a function by its place among those with a body. The order of the calls does not matter.
    pub fn lifter<'m>(&'m self) -> impl FnMut(usize) -> (Function, Binding<'m>) {
        let definitions: Vec<_> = self.definitions().collect();
        let (pointers, mut reader) = (Pointers::of(self), AttributeReader::new(self.context));
        let (triple, big_endian) = (self.triple(), self.is_big_endian());
        let names = self.lifted_names();
        let fpmath = metadata_kind(self.context, "fpmath");
        let profile = Profile::of(self);
        let local_bytes = self.local_bytes(&pointers);
        let asks_for_quads = self.functions().any(|it| name_of(it).starts_with("llvm.amdgcn.wqm."));
        move |index| {
            let raw = definitions[index];
            reader.start_function();
            let attributes = reader.at([raw], LLVMAttributeFunctionIndex);
            let mut traits = Traits {
                big_endian,
                entry_count: profile.entry_count(raw),
                count_thresholds: profile.thresholds,
                ..traits_of(raw, &attributes, &triple)
            };
            traits.launch.local_bytes = local_bytes.get(&raw).copied().unwrap_or(0);
            traits.has_helper_lanes |= asks_for_quads;
            let classifier = Classifier {
                interner: Interner::new(self.context, &pointers),
                reader: &mut reader,
                strict_floats: traits.strict_floats,
                has_helper_lanes: traits.has_helper_lanes,
                fpmath,
            };
            let function = Function { name: names[index].clone(), traits, ..Function::default() };
            let (values, blocks, handles, dead_edges) = Default::default();
            let binding =
                Binding { module: self, function: raw, values, blocks, handles, dead_edges };
            // SAFETY: `raw` is a definition in this module, which has been verified.
            let (mut function, binding) = unsafe {
                Lifter { function, binding, classifier, values: FxHashMap::default() }.run()
            };
            let may_be_cold = !function.traits.wants_small_code && !attributes.has("hot");
            function.traits.wants_small_code |=
                may_be_cold && profile.is_cold(&function, &binding.values);
            (function, binding)
        }
    }
}

/// Those that follow from a function's attributes and calling convention.
fn traits_of(function: LLVMValueRef, attributes: &AttributeSet, triple: &str) -> Traits {
    let text = |name| attributes.get(name).unwrap_or_default();
    let departs = |name| text(name).split(',').any(|mode| !["", "ieee"].contains(&mode));
    let of_target = Attributes {
        features: text(r#""target-features""#),
        soft_float: text(r#""use-soft-float""#) == "true",
        may_flush_denormals: departs(r#""denormal-fp-math""#)
            || departs(r#""denormal-fp-math-f32""#)
            // LLVM 23 has one attribute for both, which is left out where it says IEEE.
            || attributes.get("denormal_fpenv").is_some(),
    };
    // SAFETY: the function is live.
    let convention = unsafe { LLVMGetFunctionCallConv(function) };
    Traits {
        kernel: KERNEL_CONVENTIONS.contains(&convention),
        has_helper_lanes: PIXEL_CONVENTIONS.contains(&convention),
        // Before a coroutine is split, moving a value across a suspension changes its frame.
        untouchable: ["optnone", "naked", "presplitcoroutine"].iter().any(|it| attributes.has(it)),
        strict_floats: attributes.has("strictfp"),
        wants_small_code: ["optsize", "minsize", "cold"].iter().any(|it| attributes.has(it)),
        minsize: attributes.has("minsize"),
        attributes: attributes.of_function(),
        cpu: attributes.get(r#""target-cpu""#).map(String::from),
        launch: launch_of(attributes),
        target: Legality::new(triple, of_target),
        ..Traits::default()
    }
}

/// No program writes the data of its launch, so a load of it is neither undef nor poison.
fn mark_launch_data(function: &mut Function) {
    let is_launch_data =
        |it: &Effect| it.intrinsic.as_ref().is_some_and(|it| LAUNCH_DATA.contains(&&**it));
    if !function.tables.effects.iter().any(is_launch_data) {
        return;
    }
    for load in function.values.indices() {
        let Op::Effect(EffectOp::Load(_)) = function[load].op else { continue };
        let pointer = function[load].args[0];
        let base =
            if let Op::Gep(_) = function[pointer].op { function[pointer].args[0] } else { pointer };
        if function.effect(base).is_some_and(is_launch_data) {
            Arc::make_mut(function[load].attributes.get_or_insert_default()).result.noundef = true;
        }
    }
}

struct Lifter<'m, 'a> {
    function: Function,
    binding: Binding<'m>,
    classifier: Classifier<'a>,
    values: FxHashMap<LLVMValueRef, Value>,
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

/// The C API has no getter for `swifterror`. Such a slot holds a pointer and is only loaded and stored,
/// unless a call marks it. An optimizer leaves no other slot of that kind.
///
/// # Safety
/// `alloca` is a live `alloca`.
unsafe fn may_be_error_slot(alloca: LLVMValueRef) -> bool {
    let is_access = |user| matches!(opcode(user), LLVMOpcode::LLVMLoad | LLVMOpcode::LLVMStore);
    // SAFETY: the caller's promise.
    let kind = unsafe { LLVMGetTypeKind(LLVMGetAllocatedType(alloca)) };
    kind == LLVMTypeKind::LLVMPointerTypeKind
        && users(alloca).all(|user| is_access(user) && operands(user).last() == Some(alloca))
}

impl<'m> Lifter<'m, '_> {
    unsafe fn run(mut self) -> (Function, Binding<'m>) {
        self.lift_params();
        // SAFETY: the function is a verified definition, and nothing changes it meanwhile.
        unsafe {
            self.lift_edges();
            // About a quarter more for constants.
            let count = self.binding.blocks.iter().flat_map(|&it| instructions(it)).count();
            self.values.reserve(count + count / 4);
            self.function.values.reserve(count + count / 4);
            // Phis name later values, so every instruction is numbered before any is read.
            for block in self.binding.blocks.indices() {
                for raw in instructions(self.binding.blocks[block]) {
                    let value = self.add_value(raw, Op::Poison);
                    self.function[value].block = Some(block);
                    self.function[block].insts.push(value);
                }
            }
            let kinds = ["prof", "llvm.loop", "unpredictable"]
                .map(|name| metadata_kind(self.binding.module.context, name));
            for block in self.binding.blocks.indices() {
                self.lift_block(block, kinds);
            }
        }
        let Self { mut function, binding, classifier: Classifier { interner, reader, .. }, .. } =
            self;
        let ret = function.values.iter().rfind(|inst| inst.op == Op::Return);
        let ty = ret.and_then(|ret| ret.args.first()).map_or(Type::VOID, |&it| function[it].ty);
        function.traits.result =
            reader.at([binding.function], LLVMAttributeReturnIndex).of_value(ty);
        let is_slot = |it: &InstAttributes| it.all().any(|it| it.other.contains("swifterror"));
        function.traits.has_swifterror |=
            function.values.iter().any(|it| it.has_attributes(is_slot));
        function.tables = Arc::new(interner.tables);
        function.traits.fixed_cfg |= function.traits.fixed_blocks
            || function.blocks.iter().any(|data| data.is_address_taken);
        function.witness_ops();
        mark_launch_data(&mut function);
        (function, Binding { handles: interner.handles, ..binding })
    }

    fn add_value(&mut self, raw: LLVMValueRef, op: Op) -> Value {
        let ty = self.classifier.interner.type_of(raw);
        self.values.insert(raw, self.binding.values.push(raw));
        self.function.push(Inst::new(op, ty, Flags::NONE, &[]))
    }

    fn operand(&mut self, raw: LLVMValueRef) -> Value {
        self.values.get(&raw).copied().unwrap_or_else(|| {
            let op = self.classifier.interner.constant(raw);
            self.add_value(raw, op)
        })
    }

    fn lift_params(&mut self) {
        for (index, raw) in (0..).zip(params(self.binding.function)) {
            let value = self.add_value(raw, Op::Param(index));
            let attributes = self.classifier.reader.at([self.binding.function], index + 1);
            if !attributes.0.is_empty() {
                let result = attributes.of_value(self.function[value].ty);
                self.function[value].attributes =
                    Some(Arc::new(InstAttributes { result, ..InstAttributes::default() }));
            }
            self.function.params.push(value);
        }
    }

    unsafe fn lift_edges(&mut self) {
        let Self { function, binding, .. } = self;
        let all: Vec<_> = blocks(binding.function).collect();
        // SAFETY: every block of a verified function has a terminator.
        let successors = |block| unsafe { successors(block) };
        let (mut reachable, mut work) = (FxHashSet::from_iter([all[0]]), vec![all[0]]);
        while let Some(block) = work.pop() {
            work.extend(successors(block).filter(|&succ| reachable.insert(succ)));
        }
        let lifted = all.iter().filter(|raw| reachable.contains(raw));
        let lifted: FxHashMap<_, _> = lifted.map(|&raw| (raw, binding.blocks.push(raw))).collect();
        function.blocks = index_vec![BlockData::default(); lifted.len()];
        for raw in all {
            let block = lifted.get(&raw).copied();
            match block {
                Some(block) => function[block].is_address_taken = is_address_taken(raw),
                None => function.traits.fixed_blocks = true,
            }
            for succ in successors(raw).filter_map(|succ| lifted.get(&succ).copied()) {
                let Some(block) = block else {
                    binding.dead_edges.entry(succ).or_default().push(raw);
                    continue;
                };
                function[block].succs.push(succ);
                if function[succ].preds.last() != Some(&block) {
                    function[succ].preds.push(block);
                }
            }
        }
    }

    unsafe fn lift_operands(&mut self, raw: LLVMValueRef, op: Op, block: Block) -> Args {
        let mut slots = operand_slots(raw, op, &self.classifier.interner.tables);
        // SAFETY: each slot is one of the instruction's own, and only a phi is asked for its blocks.
        unsafe {
            if op == Op::Phi {
                let from: FxHashMap<_, _> =
                    slots.iter().map(|&slot| (LLVMGetIncomingBlock(raw, slot), slot)).collect();
                let preds = self.function[block].preds.iter();
                slots = preds.map(|&pred| from[&self.binding.blocks[pred]]).collect();
            }
            let mut args = Args::new();
            slots.into_iter().for_each(|slot| args.push(self.operand(LLVMGetOperand(raw, slot))));
            args
        }
    }

    unsafe fn lift_block(&mut self, block: Block, [prof, loop_hints, unpredictable]: [u32; 3]) {
        use LLVMOpcode::*;
        // SAFETY: each getter is called on the kind of instruction that it is for.
        unsafe {
            for value in self.function[block].insts.clone() {
                let raw = self.binding.values[value];
                let op = self.classifier.classify(raw, self.function[value].ty);
                let args = self.lift_operands(raw, op, block);
                if matches!(op, Op::Gep(_) | Op::Effect(EffectOp::Load(_))) {
                    let (pointer, traits) = (self.function[args[0]].op, &self.function.traits);
                    self.classifier.interner.read_contents(pointer, traits.big_endian);
                }
                let inst = &mut self.function[value];
                (inst.op, inst.flags, inst.args) = (op, flags_of(raw, op), args);
                if matches!(op, Op::Select | Op::Branch | Op::Switch)
                    && !LLVMGetMetadata(raw, unpredictable).is_null()
                {
                    inst.branchless = Branchless::Marked;
                }
                if op == Op::Select
                    && let [yes, no] = metadata_ints(raw, prof)[..]
                {
                    inst.weights = Some([yes as u32, no as u32]);
                }
                // What the declaration of a speculatable intrinsic says is part of its op.
                let (reader, is_effect) =
                    (&mut self.classifier.reader, matches!(op, Op::Effect(_)));
                self.function[value].attributes =
                    reader.of_instruction(&self.function, value, raw, is_effect);
                let opcode = opcode(raw);
                self.function[block].has_records |= has_debug_records(raw);
                self.function.traits.has_swifterror |=
                    opcode == LLVMAlloca && may_be_error_slot(raw);
                self.function[block].phis_only |= opcode == LLVMCatchSwitch;
                let traits = &mut self.function.traits;
                traits.fixed_blocks |=
                    opcode == LLVMCallBr || type_kind(raw) == LLVMTypeKind::LLVMTokenTypeKind;
                traits.fixed_cfg |= opcode == LLVMIndirectBr;
            }
            let terminator = self.function.terminator(block);
            let raw = self.binding.values[terminator];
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
                data.has_expected_weights =
                    metadata_operands(raw, prof).get(1).is_some_and(|&it| is_text(it, "expected"));
            }
            data.has_loop_hints = !LLVMGetMetadata(raw, loop_hints).is_null();
            let is_guessed = data.weights.is_empty();
            let hints = metadata_operands(raw, loop_hints).into_iter().skip(1);
            for name in hints.filter_map(|hint| node_operands(hint).first().copied()) {
                // What a vector loop leaves over makes few trips, unless a profile shows otherwise.
                let is_remainder = is_guessed && is_text(name, "llvm.loop.isvectorized");
                if is_remainder || ROLLED.iter().any(|it| is_text(name, it)) {
                    self.function.traits.rolled_loops.push(terminator);
                } else if is_text(name, "llvm.loop.mustprogress") {
                    self.function.traits.progressing_loops.push(terminator);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::llvm::{Llvm, Module};

    /// Writing back compares a body with one that may have been lifted in another order.
    #[test]
    fn a_function_is_lifted_alike_whichever_came_before_it() {
        let text = r#"
            define i32 @f(ptr %p) { call void %p() nounwind  %x = load i32, ptr %p, !tbaa !3  ret i32 %x }
            define i32 @g(ptr %p) { call void %p(i8 0)  %x = load i32, ptr %p, !tbaa !4  ret i32 %x }
            !0 = !{!"root"}  !1 = !{!"a", !0, i64 0}  !2 = !{!"b", !0, i64 0}
            !3 = !{!1, !1, i64 0}  !4 = !{!2, !2, i64 0}"#;
        let module =
            Module::read(Llvm::load(None).unwrap(), "f.ll", text.as_bytes(), None).unwrap();
        let (second, alone) = (module.lift().remove(1).0, module.lifter()(1).0);
        assert_eq!(second.values, alone.values);
        let convention = |it: &super::Function| it.effect(it.insts().next()?)?.convention;
        assert_eq!(convention(&second).unwrap(), convention(&alone).unwrap());
    }
}
