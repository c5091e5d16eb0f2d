//! The most registers that are live at once, on the CFG as the back end will structurize it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::GpuPricer;
use super::divergence::Divergence;
use super::motion::Motion;
use super::registers::{Register, Registers};
use super::spec::Gpu;
use crate::ir::{Block, Editor, EffectKind, Op, Value};

/// Arms with more blocks are taken to run side by side.
const MAX_ARM_BLOCKS: usize = 256;
/// Room for this many registers at the end of a block spares most lists from growing.
const USUAL_LIVE: usize = 64;

type Preds = SmallVec<[Block; 4]>;

/// The point of highest pressure.
#[derive(Clone, Debug, Default)]
pub struct Peak {
    pub vgprs: u32,
    /// The most scalar registers that are live at any point.
    pub sgprs: u32,
    /// The instruction at which it is reached, and the block that the back end has it in.
    pub at: Option<(Value, Block)>,
    /// The values in vector registers there, and how many each takes.
    pub live: Vec<(Value, u32)>,
    live_shares: FxHashMap<Value, f32>,
}

impl Peak {
    /// The share of a vector op's lanes that something reads. The back end drops the others.
    pub fn live_share(&self, value: Value) -> f32 {
        self.live_shares.get(&value).copied().unwrap_or(1.0)
    }
}

struct Liveness<'a> {
    editor: &'a Editor,
    spec: &'a Gpu,
    motion: Motion,
    registers: Registers<'a>,
    live_out: Vec<Vec<Register>>,
}

/// A set of registers that is quick to change and to empty.
struct Live {
    members: Vec<Register>,
    /// Where each register is in `members`, if it is.
    places: Vec<usize>,
    /// The vector and the scalar registers that they take.
    counts: [u32; 2],
}

impl Live {
    fn set(&mut self, registers: &Registers, register: Register, is_live: bool) {
        let place = self.places[register.index()];
        if is_live == (self.members.get(place) == Some(&register)) {
            return;
        }
        if is_live {
            self.places[register.index()] = self.members.len();
            self.members.push(register);
        } else {
            self.members.swap_remove(place);
            self.members.get(place).inspect(|moved| self.places[moved.index()] = place);
        }
        for (count, size) in self.counts.iter_mut().zip(registers.slots[register.index()].size) {
            *count = if is_live { *count + size } else { *count - size };
        }
    }
}

/// The vector registers in use at each instruction, in the order in which the back end has them.
pub fn profile(editor: &Editor, gpu: &GpuPricer) -> Vec<(Value, Block, u32)> {
    let (liveness, mut live) = Liveness::new(editor, gpu);
    let mut points: Vec<(Value, Block, u32)> = Vec::new();
    for &block in editor.cfg.order.iter().rev() {
        liveness.walk(block, &mut live, |value, [vgprs, _], _| match points.last_mut() {
            Some(last) if last.0 == value => last.2 = last.2.max(vgprs),
            _ => points.push((value, block, vgprs)),
        });
    }
    points.reverse();
    points
}

pub fn peak(editor: &Editor, gpu: &GpuPricer) -> Peak {
    let (liveness, mut live) = Liveness::new(editor, gpu);
    let mut peak = Peak::default();
    for slots in liveness.registers.slots.chunk_by(|a, b| a.maker == b.maker) {
        let (maker, needed) = (slots[0].maker, slots.iter().filter(|slot| slot.is_needed).count());
        if editor[maker].ty.is_vector() && !editor.is_pinned(maker) {
            peak.live_shares.insert(maker, needed as f32 / slots.len() as f32);
        }
    }
    for &block in &editor.cfg.order {
        liveness.walk(block, &mut live, |value, [vgprs, sgprs], _| {
            peak.sgprs = peak.sgprs.max(sgprs);
            if vgprs > peak.vgprs {
                (peak.vgprs, peak.at) = (vgprs, Some((value, block)));
            }
        });
    }
    if let Some((at, block)) = peak.at {
        let mut makers = Vec::new();
        liveness.walk(block, &mut live, |value, [vgprs, _], live| {
            if value == at && vgprs == peak.vgprs {
                let slots = live.iter().map(|register| &liveness.registers.slots[register.index()]);
                makers = slots.filter(|slot| slot.size[0] > 0).map(|slot| slot.maker).collect();
            }
        });
        makers.sort_unstable();
        peak.live = makers.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32)).collect();
    }
    let spilled = peak.sgprs.saturating_sub(gpu.cpu.sgprs.into());
    peak.vgprs += spilled.div_ceil(gpu.cpu.wave_size.get().into());
    peak
}

/// The arms of a divergent branch run in turn, the false one first; so its ends lead to the other.
fn structurized_preds(editor: &Editor, divergence: &Divergence) -> Vec<Preds> {
    let cfg = &editor.cfg;
    let mut preds: Vec<Preds> = editor.blocks.iter().map(|data| data.preds[..].into()).collect();
    for &head in cfg.order.iter().filter(|&&head| divergence.parts_at(editor, head)) {
        let is_arm = |succ: &&Block| {
            editor[**succ].preds.len() == 1
                && Some(**succ) != divergence.joins.meeting(head)
                && cfg.loop_of(head).is_none_or(|header| cfg.loop_contains(header, **succ))
        };
        let mut arms: Vec<Block> = editor[head].succs.iter().filter(is_arm).copied().collect();
        arms.dedup();
        for pair in arms.windows(2) {
            let (mut blocks, mut next) = (vec![pair[1]], 0);
            while next < blocks.len().min(MAX_ARM_BLOCKS) {
                let block = blocks[next];
                blocks.extend(cfg.children(block));
                if editor[block].succs.iter().any(|&succ| !cfg.dominates(pair[1], succ)) {
                    preds[pair[0].index()].push(block);
                }
                next += 1;
            }
        }
    }
    preds
}

impl<'a> Liveness<'a> {
    /// With an empty set to walk with.
    fn new(editor: &'a Editor, gpu: &'a GpuPricer) -> (Self, Live) {
        let (divergence, spec) = (&*gpu.divergence, gpu.spec);
        let motion = Motion::new(editor);
        let registers = Registers::new(editor, gpu, &motion);
        let live =
            Live { members: Vec::new(), places: vec![0; registers.slots.len()], counts: [0, 0] };
        let live_out = vec![Vec::new(); editor.blocks.len()];
        let mut liveness = Self { editor, spec, motion, registers, live_out };
        liveness.solve(&structurized_preds(editor, divergence));
        (liveness, live)
    }

    /// The block that makes a register; `None` if the wave starts with it.
    fn home(&self, register: Register) -> Option<Block> {
        let maker = self.registers.slots[register.index()].maker;
        (!is_preloaded(self.editor, maker)).then(|| self.motion.home(maker))
    }

    /// Follows each register from its uses back to where it is made.
    fn solve(&mut self, preds: &[Preds]) {
        let (editor, registers) = (self.editor, &self.registers);
        // Each use, and whether it is at the very end of the block.
        let mut uses: Vec<(Register, Block, bool)> = Vec::new();
        for &block in &editor.cfg.order {
            for &value in &self.motion.members[block.index()] {
                if editor[value].op != Op::Phi {
                    // A register that is read where it is made is live in no other block.
                    let from_elsewhere = |register: &Register| self.home(*register) != Some(block);
                    let read = registers.read_by(value).into_iter().filter(from_elsewhere);
                    uses.extend(read.map(|register| (register, block, false)));
                    continue;
                }
                for register in registers.made_by(value) {
                    let word = registers.slots[register.index()].word;
                    for (&arg, &pred) in editor[value].args.iter().zip(&editor[block].preds) {
                        uses.extend(registers.words(arg)[word].map(|input| (input, pred, true)));
                    }
                }
            }
        }
        uses.sort_unstable_by_key(|entry| entry.0);
        // For each block, the last register that was found live at its end, and at its start.
        let mut latest = vec![[None; 2]; editor.blocks.len()];
        let mut work = Vec::new();
        for (register, block, at_end) in uses {
            let home = self.home(register);
            let mut reach = |block: Block, at_end: bool, work: &mut Vec<Block>| {
                let [left, entered] = &mut latest[block.index()];
                if at_end && left.replace(register) != Some(register) {
                    let live_out = &mut self.live_out[block.index()];
                    if live_out.is_empty() {
                        live_out.reserve(USUAL_LIVE);
                    }
                    live_out.push(register);
                }
                if Some(block) != home && entered.replace(register) != Some(register) {
                    work.push(block);
                }
            };
            reach(block, at_end, &mut work);
            while let Some(block) = work.pop() {
                preds[block.index()].iter().for_each(|&pred| reach(pred, true, &mut work));
            }
        }
    }

    /// Goes backward through a block, and tells the registers in use just after and before each op.
    fn walk(
        &self,
        block: Block,
        live: &mut Live,
        mut visit: impl FnMut(Value, [u32; 2], &[Register]),
    ) {
        let registers = &self.registers;
        live.members.clear();
        live.counts = [0, 0];
        self.live_out[block.index()]
            .iter()
            .for_each(|&register| live.set(registers, register, true));
        for &value in self.motion.members[block.index()].iter().rev() {
            if self.editor[value].op == Op::Phi {
                break;
            }
            if registers.made_by(value).next().is_some() && !is_preloaded(self.editor, value) {
                visit(value, live.counts, &live.members);
                registers.made_by(value).for_each(|register| live.set(registers, register, false));
            }
            let read = registers.read_by(value);
            read.iter().for_each(|&register| live.set(registers, register, true));
            if !read.is_empty() || self.editor.is_pinned(value) {
                let [vgprs, sgprs] = live.counts;
                visit(value, [vgprs + self.temporaries(value), sgprs], &live.members);
            }
        }
    }

    /// The vector registers that an instruction needs beside those of its operands.
    fn temporaries(&self, value: Value) -> u32 {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let is_vector = |word: &Option<Register>| {
            word.is_some_and(|register| self.registers.slots[register.index()].size[0] > 0)
        };
        let copies =
            |arg: Value| self.registers.words(arg).iter().filter(|w| !is_vector(w)).count() as u32;
        let words = inst.ty.lane_bits().div_ceil(32);
        match (inst.op, editor.effect(value)) {
            (Op::FDiv | Op::FRem, _) => self.spec.limits.divide_registers * words,
            (Op::Pure(_), _) if super::selection::is_expanded(self.spec, editor, value) => {
                self.spec.limits.expanded_registers * words
            }
            (op, _) if op.is_division() && editor.is_pinned(value) => {
                self.spec.limits.divide_registers * words * words
            }
            (_, Some(effect)) => match (effect.kind, &effect.intrinsic) {
                (EffectKind::Store, _) => copies(inst.args[0]) + copies(inst.args[1]).min(1),
                (EffectKind::Call | EffectKind::Invoke, None) => self.spec.limits.call_registers,
                (EffectKind::Call, Some(_)) => inst
                    .args
                    .iter()
                    .filter(|&&arg| editor[arg].ty.is_float())
                    .map(|&arg| copies(arg))
                    .sum(),
                _ => 0,
            },
            (Op::Return, _) => inst.args.iter().map(|&arg| copies(arg)).sum(),
            _ => 0,
        }
    }
}

/// Whether a value is in its register when the wave starts.
fn is_preloaded(editor: &Editor, value: Value) -> bool {
    let name = editor.effect(value).and_then(|effect| effect.intrinsic.as_deref());
    matches!(editor[value].op, Op::Param(_))
        || name.is_some_and(|name| name.starts_with("llvm.amdgcn.workitem.id"))
}
