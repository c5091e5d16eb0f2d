//! The most registers that are live at once, on the CFG as the back end will structurize it.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::kernel::Kernel;
use super::lines::Line;
use super::live_ranges::{LiveRanges, Use};
use super::motion::Motion;
use super::registers::{Register, Registers};
use crate::cost::Gpu;
use crate::ir::{Block, Editor, EffectKind, Flags, MAX_LOOPS_CROSSED, Op, Value};

/// The point of highest pressure.
#[derive(Clone, Debug, Default)]
pub struct Peak {
    pub vgprs: u32,
    /// How many of those are in a separate file, as the accumulators of matrix instructions.
    pub agprs: u32,
    /// The most scalar registers that are live at any point.
    pub sgprs: u32,
    /// The instruction at which it is reached, and the block that the back end has it in. If the back
    /// end has shown in which block its own peak is, this is the highest point of that one.
    pub at: Option<(Value, Block)>,
    /// The values in vector registers there, and how many each takes.
    pub live: Vec<(Value, u32)>,
    /// The share of each op's words that something reads.
    pub live_shares: FxHashMap<Value, f32>,
}

struct Liveness<'a> {
    editor: &'a Editor,
    spec: &'a Gpu,
    motion: Motion,
    registers: Registers<'a>,
    ranges: LiveRanges,
    /// By header, the registers that the back end adds throughout a loop.
    overheads: FxHashMap<Block, u32>,
}

/// A set of registers that is quick to change and to empty.
struct Live {
    members: Vec<Register>,
    /// Where each register is in `members`, if it is.
    places: IndexVec<Register, usize>,
    /// The vector and the scalar registers that they take.
    counts: [u32; 2],
}

impl Live {
    fn set(&mut self, registers: &Registers, register: Register, is_live: bool) {
        let place = self.places[register];
        if is_live == (self.members.get(place) == Some(&register)) {
            return;
        }
        if is_live {
            self.places[register] = self.members.len();
            self.members.push(register);
        } else {
            self.members.swap_remove(place);
            self.members.get(place).inspect(|&&moved| self.places[moved] = place);
        }
        for (count, size) in self.counts.iter_mut().zip(registers.slots[register].size) {
            *count = if is_live { *count + size } else { *count - size };
        }
    }
}

/// The vector registers in use at each instruction, in the order in which the back end has them.
pub fn profile(editor: &Editor, gpu: &Kernel) -> Vec<(Value, Block, u32)> {
    let (liveness, mut live) = Liveness::new(editor, gpu);
    let mut points: Vec<(Value, Block, u32)> = Vec::new();
    for &block in editor.cfg().order.iter().rev() {
        liveness.walk(block, &mut live, |value, [vgprs, _], _| match points.last_mut() {
            Some(last) if last.0 == value => last.2 = last.2.max(vgprs),
            _ => points.push((value, block, vgprs)),
        });
    }
    points.reverse();
    points
}

pub fn peak(editor: &Editor, gpu: &Kernel) -> Peak {
    let (liveness, mut live) = Liveness::new(editor, gpu);
    let mut peak = Peak::default();
    for slots in liveness.registers.slots.raw.chunk_by(|a, b| a.maker == b.maker) {
        let (maker, needed) = (slots[0].maker, slots.iter().filter(|slot| slot.is_needed).count());
        if (editor[maker].ty.is_vector() || needed < slots.len()) && editor.is_speculatable(maker) {
            peak.live_shares.insert(maker, needed as f32 / slots.len() as f32);
        }
    }
    let measured = editor.traits.measured_peak.filter(|it| editor.cfg().order.contains(it));
    let mut highest = 0;
    for &block in &editor.cfg().order {
        liveness.walk(block, &mut live, |value, [vgprs, sgprs], _| {
            (peak.vgprs, peak.sgprs) = (peak.vgprs.max(vgprs), peak.sgprs.max(sgprs));
            if vgprs > highest && measured.is_none_or(|it| it == block) {
                (highest, peak.at) = (vgprs, Some((value, block)));
            }
        });
    }
    if let Some((at, block)) = peak.at {
        let mut makers = Vec::new();
        liveness.walk(block, &mut live, |value, [vgprs, _], live| {
            if value == at && vgprs == highest {
                let live = live.iter().copied().chain(liveness.ranges.passing(block));
                let slots = live.map(|register| &liveness.registers.slots[register]);
                makers = slots.filter(|slot| slot.size[0] > 0).map(|slot| slot.maker).collect();
            }
        });
        makers.sort_unstable();
        peak.live = makers.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u32)).collect();
    }
    if gpu.cpu.separate_agprs {
        let live = peak.live.iter().filter(|it| accumulates(editor, it.0)).map(|it| it.1).sum();
        // At a matrix instruction, its result has taken the place of its input.
        let at = peak.at.map(|at| at.0).filter(|&at| accumulates(editor, at));
        let made = at.map_or(0, |at| gpu.divergence.vgprs(editor, at));
        peak.agprs = made.max(live).min(peak.vgprs);
    }
    let spilled = peak.sgprs.saturating_sub(gpu.cpu.sgprs.into());
    peak.vgprs += spilled.div_ceil(gpu.cpu.lanes(&editor.traits.launch));
    peak
}

/// Whether a value comes from a matrix instruction, or is a phi that one feeds.
fn accumulates(editor: &Editor, value: Value) -> bool {
    let is_product = |&value: &Value| {
        let name = editor.effect(value).and_then(|effect| effect.intrinsic.as_deref());
        name.is_some_and(|name| name.starts_with("llvm.amdgcn.mfma."))
    };
    is_product(&value) || editor[value].op == Op::Phi && editor[value].args.iter().any(is_product)
}

impl<'a> Liveness<'a> {
    /// With an empty set to walk with.
    fn new(editor: &'a Editor, gpu: &'a Kernel) -> (Self, Live) {
        let (divergence, spec) = (&*gpu.divergence, gpu.spec);
        let mut motion = Motion::new(editor);
        motion.start_loads_early(editor, gpu);
        let registers = Registers::new(editor, gpu, &motion);
        let live = Live {
            members: Vec::new(),
            places: index_vec![0; registers.slots.len()],
            counts: [0, 0],
        };
        let uses = uses(editor, &motion, &registers);
        let ranges = LiveRanges::new(editor, divergence, &registers, uses, |register| {
            home(editor, &motion, &registers, register)
        });
        let overheads = loop_overheads(editor, gpu, &motion);
        (Self { editor, spec, motion, registers, ranges, overheads }, live)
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
        live.counts = self.ranges.passing_counts(block);
        if !self.overheads.is_empty() {
            let loops = MAX_LOOPS_CROSSED.take(self.editor.cfg().loops_around(block));
            live.counts[0] += loops.filter_map(|it| self.overheads.get(&it)).sum::<u32>();
        }
        self.ranges
            .live_out(block)
            .iter()
            .for_each(|&register| live.set(registers, register, true));
        let members = self.motion.members[block].iter().map(|&value| &self.editor[value]);
        let divisions: u32 =
            members.filter(|it| it.op == Op::FDiv).map(|it| it.ty.lane_count()).sum();
        let divisions = divisions.clamp(1, self.spec.limits.divisions_in_flight);
        for &value in self.motion.members[block].iter().rev() {
            if self.editor[value].op == Op::Phi {
                break;
            }
            if registers.made_by(value).next().is_some() && !is_preloaded(self.editor, value) {
                visit(value, live.counts, &live.members);
                registers.made_by(value).for_each(|register| live.set(registers, register, false));
            }
            let read = registers.read_by(value);
            for &register in read.iter().filter(|&&it| !self.ranges.passes(it, block)) {
                live.set(registers, register, true);
            }
            if !read.is_empty() || !self.editor.is_speculatable(value) {
                let [vgprs, sgprs] = live.counts;
                visit(value, [vgprs + self.temporaries(value, divisions), sgprs], &live.members);
            }
        }
    }

    /// The vector registers that an instruction needs beside those of its operands. The scheduler
    /// interleaves so many float `divisions` there.
    fn temporaries(&self, value: Value, divisions: u32) -> u32 {
        let (editor, inst) = (self.editor, &self.editor[value]);
        let is_vector = |word: &Option<Register>| {
            word.is_some_and(|register| self.registers.slots[register].size[0] > 0)
        };
        let copies =
            |arg: Value| self.registers.words(arg).iter().filter(|w| !is_vector(w)).count() as u32;
        let words = inst.ty.lane_bits().div_ceil(32);
        match (inst.op, editor.effect(value)) {
            (Op::FDiv | Op::FRem, _) => self.spec.limits.divide_registers * words * divisions,
            // Each partial product takes a pair, and by a mere word there are two of them.
            (Op::Mul, _) if words == 2 && self.registers.words(value).iter().all(is_vector) => {
                let is_word = |&&arg: &&Value| {
                    editor[arg].op == Op::ZExt || editor.int(arg).is_some_and(|it| it >> 32 == 0)
                };
                let is_whole = self.registers.made_by(value).count() > 1;
                if is_whole { [2, 4, 0][inst.args.iter().filter(is_word).count()] } else { 0 }
            }
            (Op::Pure(_), _) if super::selection::is_expanded(self.spec, editor, value) => {
                self.spec.limits.expanded_registers * words
            }
            (op, _) if op.is_division() && !editor.is_speculatable(value) => {
                self.spec.limits.divide_registers * words * words
            }
            (_, Some(effect)) => match (effect.kind, &effect.intrinsic) {
                // A wide value is stored in parts of four words, which take turns in the copies.
                (EffectKind::Store, _) => copies(inst.args[0]).min(4) + copies(inst.args[1]).min(1),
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

/// The registers that the back end adds for the addresses in loops, by header.
fn loop_overheads(editor: &Editor, gpu: &Kernel, motion: &Motion) -> FxHashMap<Block, u32> {
    let (cfg, mut added) = (editor.cfg(), FxHashMap::default());
    let is_scalar = |value: Value| gpu.divergence.vgprs(editor, value) == 0;
    for &block in &cfg.order {
        let Some((inner, outer)) = cfg.loop_of(block).zip(cfg.loop_left(block, Block::ENTRY))
        else {
            continue;
        };
        let is_sum = |&&value: &&Value| {
            matches!(editor[value].op, Op::Gep(_) | Op::Add)
                && editor[value].ty.lane_bits() == 64
                && !is_scalar(value)
        };
        for &arg in motion.members[block].iter().filter(is_sum).flat_map(|&it| &editor[it].args) {
            let inst = &editor[arg];
            let registers = match inst.op {
                // An index that steps in 32 bits becomes a counter, and keeps its high word beside it.
                Op::SExt | Op::ZExt
                    if !is_scalar(arg) && cfg.loop_contains(inner, motion.home(arg)) =>
                {
                    let is_signed = inst.op == Op::SExt || inst.flags.contains(Flags::NNEG);
                    match Line::of(editor, inner, inst.args[0], is_signed) {
                        Some(Line::Counter(_)) => 1,
                        Some(Line::Op(..)) => 2,
                        _ => 0,
                    }
                }
                // Before gfx10 an instruction reads one scalar at most, and a carry is one. So the high
                // word of a uniform base or step is copied, above the loop.
                op => u32::from(
                    !gpu.cpu.literals_everywhere
                        && !op.is_constant()
                        && op != Op::ZExt
                        && is_scalar(arg)
                        && !cfg.loop_contains(outer, motion.home(arg)),
                ),
            };
            added.insert((if is_scalar(arg) { outer } else { inner }, arg), registers);
        }
    }
    let mut overheads = FxHashMap::<Block, [u32; 2]>::default();
    for ((header, arg), count) in added {
        overheads.entry(header).or_default()[usize::from(is_scalar(arg))] += count;
    }
    // Indices that step alike share their counter.
    overheads
        .into_iter()
        .map(|(header, [indices, copies])| (header, indices.min(2) + copies))
        .collect()
}

/// The block that makes a register; `None` if the wave starts with it.
fn home(
    editor: &Editor,
    motion: &Motion,
    registers: &Registers,
    register: Register,
) -> Option<Block> {
    let maker = registers.slots[register].maker;
    (!is_preloaded(editor, maker)).then(|| motion.home(maker))
}

/// The uses that keep a register live across the bounds of a block.
fn uses(editor: &Editor, motion: &Motion, registers: &Registers) -> Vec<Use> {
    let mut uses = Vec::new();
    for &block in &editor.cfg().order {
        for &value in &motion.members[block] {
            if editor[value].op != Op::Phi {
                let from_elsewhere =
                    |&it: &Register| home(editor, motion, registers, it) != Some(block);
                let read = registers.read_by(value).into_iter().filter(from_elsewhere);
                uses.extend(read.map(|register| Use { register, block, at_end: false }));
                continue;
            }
            for register in registers.made_by(value) {
                let word = registers.slots[register].word;
                for (&arg, &block) in editor[value].args.iter().zip(&editor[block].preds) {
                    let input = registers.words(arg)[word];
                    uses.extend(input.map(|register| Use { register, block, at_end: true }));
                }
            }
        }
    }
    uses
}

/// Whether a value is in its register when the wave starts.
fn is_preloaded(editor: &Editor, value: Value) -> bool {
    let name = editor.effect(value).and_then(|effect| effect.intrinsic.as_deref());
    matches!(editor[value].op, Op::Param(_))
        || name.is_some_and(|name| name.starts_with("llvm.amdgcn.workitem.id"))
}
