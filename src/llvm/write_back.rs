//! Edits an LLVM function in place until it is the new body. What is the same in both is not touched.

use std::ptr::null_mut;

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::annotate::Annotator;
use super::build::{Builder, Factory};
use super::classify::operand_slots;
use super::ffi::*;
use super::{Binding, Names};
use crate::ir::{Block, Cfg, EffectOp, Function, Op, Steering, Type, Value};

pub const BLOCK_NAME: &str = "block.";
pub const NEW_NAME: &str = "new.";

impl Binding<'_> {
    /// `before` is the function that was lifted with this binding, and `after` a rewrite of it.
    pub fn write_back(self, before: &Function, after: &Function) {
        self.write(before, after);
    }

    /// The same, and names each block by its index after [`BLOCK_NAME`], so that it can be found in
    /// the assembly.
    pub fn write_back_numbered(self, before: &Function, after: &Function) {
        let (_, blocks) = self.write(before, after);
        for block in after.live_blocks().filter(|&it| !blocks[it].is_null()) {
            // SAFETY: a block that is live in `after` has been written.
            let raw = unsafe { LLVMBasicBlockAsValue(blocks[block]) };
            set_name(raw, format!("{BLOCK_NAME}{}.", block.index()).as_bytes());
        }
    }

    /// The same, and gives what is left without a name one that is made from its index. Returns the
    /// names of what is in `after`, and empty ones for all else.
    pub fn write_back_named(self, before: &Function, after: &Function) -> Names {
        let (values, blocks) = self.write(before, after);
        let named = |raw, stem: &str, index: usize| {
            if raw_name(raw).is_empty() {
                set_name(raw, format!("{stem}{index}").as_bytes());
            }
            format!("%{}", name_of(raw))
        };
        let mut names = Names {
            values: index_vec![String::new(); values.len()],
            blocks: index_vec![String::new(); blocks.len()],
        };
        let order = Cfg::new(after).order;
        for &value in order.iter().flat_map(|&block| &after[block].insts) {
            // SAFETY: an instruction of a reachable block has been written, though perhaps as a constant.
            let is_named =
                unsafe { !values[value].is_null() && !LLVMIsAInstruction(values[value]).is_null() };
            if is_named && after[value].ty != Type::VOID {
                names.values[value] = named(values[value], NEW_NAME, value.index());
            }
        }
        for block in order {
            // SAFETY: a reachable block has been written.
            let raw = unsafe { LLVMBasicBlockAsValue(blocks[block]) };
            names.blocks[block] = named(raw, BLOCK_NAME, block.index());
        }
        names
    }

    fn write(
        self,
        before: &Function,
        after: &Function,
    ) -> (IndexVec<Value, LLVMValueRef>, IndexVec<Block, LLVMBasicBlockRef>) {
        let is_new = |it: &&Steering| before.traits.launch.steered_by(it.0).is_none();
        for steering in after.traits.launch.steering.iter().filter(is_new) {
            // SAFETY: the binding's function is live.
            unsafe { super::launch::steer(self.module.context, self.function, steering) };
        }
        let deep = |value: Value| match before[value].op {
            op @ (Op::ExtractValue(path) | Op::InsertValue(path)) if path.indices().len() > 1 => {
                let aggregate = self.handles.ty(before[before[value].args[0]].ty);
                Some(((op, aggregate), self.values[value]))
            }
            _ => None,
        };
        let factory = &Factory {
            builder: Builder::new(self.module.context),
            module: self.module.raw,
            handles: &self.handles,
            tables: &before.tables,
            traits: &before.traits,
            deep_accesses: before.insts().filter_map(deep).collect(),
        };
        let mut values = self.values.clone();
        values.resize(after.values.len(), null_mut());
        let (blocks, kept) = (self.blocks.clone(), index_vec![false; after.values.len()]);
        let twins = after.twins.iter().copied().into_group_map().into_iter().collect();
        let annotator = Annotator { binding: &self, before, after, factory, twins };
        let mut writer =
            Writer { binding: &self, before, after, factory, annotator, values, blocks, kept };
        // SAFETY: `after` is well-formed SSA over the binding's live values, types and blocks.
        unsafe { writer.run() };
        (writer.values, writer.blocks)
    }
}

struct Writer<'a> {
    binding: &'a Binding<'a>,
    before: &'a Function,
    after: &'a Function,
    factory: &'a Factory<'a>,
    annotator: Annotator<'a>,
    values: IndexVec<Value, LLVMValueRef>,
    blocks: IndexVec<Block, LLVMBasicBlockRef>,
    /// The instructions whose LLVM object lives on.
    kept: IndexVec<Value, bool>,
}

/// Every method is called from `run`, under the promise made in `write_back`.
impl Writer<'_> {
    unsafe fn run(&mut self) {
        let order = Cfg::new(self.after).order;
        // SAFETY: definitions come before uses in this order, and nothing is erased until the end.
        unsafe {
            self.add_blocks(&order);
            let edges = self.incoming_edges();
            for &block in &order {
                self.write_block(block, &edges[block]);
            }
            for &block in &order {
                self.write_phi_entries(block, &edges[block]);
            }
            self.erase_leftovers();
        }
    }

    unsafe fn add_blocks(&mut self, order: &[Block]) {
        let (context, function) = (self.binding.module.context, self.binding.function);
        self.blocks.resize(self.after.blocks.len(), null_mut());
        for &block in order.iter().filter(|block| block.index() >= self.before.blocks.len()) {
            let mut preds = self.after[block].preds.iter().map(|&pred| self.blocks[pred]);
            // SAFETY: the function and the predecessor are live.
            unsafe {
                let raw = LLVMAppendBasicBlockInContext(context, function, UNNAMED);
                if let Some(pred) = preds.rfind(|pred| !pred.is_null()) {
                    LLVMMoveBasicBlockAfter(raw, pred);
                }
                self.blocks[block] = raw;
            }
        }
    }

    /// For each block, the source of each edge into it.
    fn incoming_edges(&self) -> IndexVec<Block, Vec<Block>> {
        let mut edges = index_vec![Vec::new(); self.after.blocks.len()];
        for block in self.after.live_blocks() {
            self.after[block].succs.iter().for_each(|&succ| edges[succ].push(block));
        }
        edges
    }

    fn operand(&mut self, value: Value) -> LLVMValueRef {
        if self.values[value].is_null() {
            self.values[value] =
                self.binding.handles.constant(self.after[value].op, self.after[value].ty);
        }
        self.values[value]
    }

    /// The C API can drop neither a flag nor a phi's entry, so such a change means a new instruction.
    fn can_keep(&self, value: Value, block: Block, same_edges: bool) -> bool {
        let new = &self.after[value];
        self.before.values.get(value).is_some_and(|old| {
            let is_same = old.flags == new.flags && old.attributes == new.attributes;
            is_same && (new.op != Op::Phi || (same_edges && old.block == Some(block)))
        })
    }

    unsafe fn has_edges(&self, block: Block, edges: &[Block]) -> bool {
        let old_phi = self.before.blocks.get(block).and_then(|_| self.before.phis(block).next());
        let Some(phi) = old_phi.map(|phi| self.binding.values[phi]) else { return false };
        // SAFETY: `phi` is a live phi.
        let old =
            unsafe { (0..LLVMCountIncoming(phi)).map(|slot| LLVMGetIncomingBlock(phi, slot)) };
        let dead = self.binding.dead_edges.get(&block).into_iter().flatten().copied();
        let new = edges.iter().map(|&pred| self.blocks[pred]).chain(dead);
        old.sorted_unstable().eq(new.sorted_unstable())
    }

    unsafe fn write_block(&mut self, block: Block, edges: &[Block]) {
        let (after, builder) = (self.after, self.factory.builder.raw);
        let insts = &after[block].insts;
        let raw_block = self.blocks[block];
        // SAFETY: each anchor is a live instruction of this block that stays where it is.
        unsafe {
            let same_edges = self.has_edges(block, edges);
            insts
                .iter()
                .for_each(|&value| self.kept[value] = self.can_keep(value, block, same_edges));
            let stays = |&&value: &&Value| {
                self.kept[value] && !after[value].moved && self.before[value].block == Some(block)
            };
            let anchors: Vec<Value> = insts.iter().filter(stays).copied().collect();
            let mut anchors = anchors.into_iter().peekable();
            let mut after_phis = None;
            for &value in insts {
                if anchors.next_if_eq(&value).is_none() {
                    match anchors.peek().map(|&anchor| self.values[anchor]) {
                        // A phi must come before the block's debug records too.
                        _ if after[value].op == Op::Phi => {
                            // Null stands for the block's end.
                            let is_other = |&inst: &_| opcode(inst) != LLVMOpcode::LLVMPHI;
                            let first =
                                || instructions(raw_block).find(is_other).unwrap_or(null_mut());
                            let next = *after_phis.get_or_insert_with(first);
                            LLVMPositionBuilderBeforeDbgRecords(builder, raw_block, next)
                        }
                        Some(anchor) => LLVMPositionBuilderBefore(builder, anchor),
                        None => LLVMPositionBuilderAtEnd(builder, raw_block),
                    }
                    LLVMSetCurrentDebugLocation2(builder, self.annotator.location(value));
                    if self.kept[value] {
                        self.move_here(value);
                    } else {
                        self.values[value] = self.create(value, block);
                        self.annotator.keep_shared_promises(value, self.values[value]);
                    }
                }
                if self.kept[value] && after[value].op != Op::Phi {
                    self.update_operands(value, block);
                }
            }
        }
    }

    unsafe fn move_here(&self, value: Value) {
        let raw = self.values[value];
        // SAFETY: the instruction is live, and has a parent again right away.
        unsafe {
            let name = raw_name(raw);
            LLVMInstructionSetDebugLoc(raw, self.annotator.location(value));
            LLVMInstructionRemoveFromParent(raw);
            LLVMInsertIntoBuilderWithName(self.factory.builder.raw, raw, UNNAMED);
            set_name(raw, &name);
        }
    }

    /// Setting the same operand again would change the order of its uses, and so the machine code.
    unsafe fn set_operand(&mut self, user: LLVMValueRef, slot: u32, value: Value) {
        let operand = self.operand(value);
        // SAFETY: the slot is one of the user's own, and gets a value of the same type.
        unsafe {
            (LLVMGetOperand(user, slot) != operand).then(|| LLVMSetOperand(user, slot, operand))
        };
    }

    unsafe fn update_operands(&mut self, value: Value, block: Block) {
        let (raw, inst) = (self.values[value], &self.after[value]);
        // SAFETY: each slot is one of the instruction's own, and gets a value of the same type.
        unsafe {
            let is_remade = |&arg: &Value| self.after[arg].block.is_some() && !self.kept[arg];
            if self.before[value].args != inst.args || inst.args.iter().any(is_remade) {
                let slots = operand_slots(raw, inst.op, &self.before.tables);
                for (slot, &arg) in slots.into_iter().zip(&inst.args) {
                    self.set_operand(raw, slot, arg);
                }
            }
            if self.after.is_terminator(value) {
                for (slot, &succ) in (0..).zip(&self.after[block].succs) {
                    if LLVMGetSuccessor(raw, slot) != self.blocks[succ] {
                        LLVMSetSuccessor(raw, slot, self.blocks[succ]);
                    }
                }
            }
        }
    }

    unsafe fn create(&mut self, value: Value, block: Block) -> LLVMValueRef {
        let (inst, data, builder) =
            (&self.after[value], &self.after[block], self.factory.builder.raw);
        let mut args: Vec<_> =
            inst.args.iter().filter(|_| inst.op != Op::Phi).map(|&arg| self.operand(arg)).collect();
        let succ = |index: usize| self.blocks[data.succs[index]];
        // SAFETY: the builder has a position, and the operands have the types that the op calls for.
        unsafe {
            let raw = match inst.op {
                Op::Unreachable => LLVMBuildUnreachable(builder),
                Op::Return => match args[..] {
                    [result] => LLVMBuildRet(builder, result),
                    _ => LLVMBuildRetVoid(builder),
                },
                Op::Effect(EffectOp::Other(_)) => return self.copy_effect(value, &args),
                Op::Jump => LLVMBuildBr(builder, succ(0)),
                Op::Branch => LLVMBuildCondBr(builder, args[0], succ(0), succ(1)),
                Op::Switch => {
                    let switch =
                        LLVMBuildSwitch(builder, args[0], succ(0), data.cases.len() as u32);
                    let ty = self.after[inst.args[0]].ty;
                    for (index, &case) in (1..).zip(&data.cases) {
                        let case = self.binding.handles.constant(Op::int(case), ty);
                        LLVMAddCase(switch, case, succ(index));
                    }
                    switch
                }
                _ => self.factory.build(inst, &mut args),
            };
            if inst.op.as_access().is_some() {
                self.annotator.inherit_access_metadata(value, raw);
            } else if !LLVMIsAInstruction(raw).is_null() && !args.contains(&raw) {
                self.annotator.inherit_metadata(value, raw, block);
            }
            raw
        }
    }

    /// An effect that is not understood is cloned from the input's, with all that it carries.
    unsafe fn copy_effect(&self, value: Value, args: &[LLVMValueRef]) -> LLVMValueRef {
        let (_, source) =
            self.annotator.source(value).expect("an opaque effect is the input's, or its copy");
        // SAFETY: the source is live, and each operand has the type of the one that it replaces.
        unsafe {
            let raw = LLVMInstructionClone(source);
            let slots = operand_slots(raw, self.after[value].op, &self.before.tables);
            slots.into_iter().zip(args).for_each(|(slot, &arg)| LLVMSetOperand(raw, slot, arg));
            LLVMInsertIntoBuilderWithName(self.factory.builder.raw, raw, UNNAMED);
            LLVMInstructionSetDebugLoc(raw, self.annotator.location(value));
            raw
        }
    }

    unsafe fn write_phi_entries(&mut self, block: Block, edges: &[Block]) {
        let after = self.after;
        let slots: FxHashMap<_, usize> =
            after[block].preds.iter().map(|&pred| self.blocks[pred]).zip(0..).collect();
        for phi in after.phis(block) {
            let raw = self.values[phi];
            // SAFETY: `raw` is a phi, and each entry has its type and names a predecessor.
            unsafe {
                if self.kept[phi] {
                    for entry in 0..LLVMCountIncoming(raw) {
                        let Some(&slot) = slots.get(&LLVMGetIncomingBlock(raw, entry)) else {
                            continue;
                        };
                        self.set_operand(raw, entry, after[phi].args[slot]);
                    }
                    continue;
                }
                for &pred in edges {
                    let mut from = self.blocks[pred];
                    let mut operand = self.operand(after[phi].args[slots[&from]]);
                    LLVMAddIncoming(raw, &mut operand, &mut from, 1);
                }
                for mut from in self.binding.dead_edges.get(&block).into_iter().flatten().copied() {
                    LLVMAddIncoming(raw, &mut LLVMGetPoison(LLVMTypeOf(raw)), &mut from, 1);
                }
            }
        }
    }

    /// The live value that has taken the place of each replaced one.
    fn live_replacements(&self) -> FxHashMap<Value, Value> {
        let exists = |value: Value| {
            let inst = &self.after[value];
            inst.block.is_some() || inst.op.is_constant() || matches!(inst.op, Op::Param(_))
        };
        let mut replacements = FxHashMap::default();
        for &(old, new) in self.after.replacements.iter().rev() {
            let live = if exists(new) { Some(new) } else { replacements.get(&new).copied() };
            replacements.extend(live.map(|live| (old, live)));
        }
        replacements
    }

    unsafe fn erase_leftovers(&mut self) {
        let replacements = self.live_replacements();
        let leftovers: Vec<Value> =
            self.before.insts().filter(|&value| !self.kept[value]).collect();
        let mut names = Vec::new();
        // SAFETY: a leftover has no uses when it is erased, and a deleted block no predecessors.
        unsafe {
            for &value in &leftovers {
                let raw = self.binding.values[value];
                if self.before[value].ty == Type::VOID {
                    continue;
                }
                let replacement =
                    self.after[value].block.map(|_| value).or(replacements.get(&value).copied());
                // Debug records, unreachable code and other leftovers are the only users left.
                let new = replacement.map_or(LLVMGetPoison(LLVMTypeOf(raw)), |it| self.operand(it));
                LLVMReplaceAllUsesWith(raw, new);
                if replacement.is_some_and(|it| !self.kept[it])
                    && !LLVMIsAInstruction(new).is_null()
                {
                    names.push((new, raw_name(raw)));
                }
            }
            let is_deleted = |&block: &Block| self.after[block].insts.is_empty();
            let deleted = self.before.live_blocks().filter(is_deleted);
            let deleted: Vec<_> = deleted.map(|block| self.blocks[block]).collect();
            // LLVM keeps an empty block's debug records by its address, for any later block there.
            for &block in &deleted {
                LLVMPositionBuilderAtEnd(self.factory.builder.raw, block);
                LLVMBuildUnreachable(self.factory.builder.raw);
            }
            for value in leftovers {
                LLVMInstructionEraseFromParent(self.binding.values[value]);
            }
            deleted.into_iter().for_each(|block| LLVMDeleteBasicBlock(block));
            for (raw, name) in names.into_iter().filter(|entry| !entry.1.is_empty()) {
                set_name(raw, &name);
            }
        }
    }
}

#[cfg(test)]
mod tests;
