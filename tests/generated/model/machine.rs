//! Runs a function on one input.
//!
//! For the source, every behaviour must be covered: undefs and freezes of few bits are enumerated, and
//! whatever else is not determined counts as poison, which allows anything. For the target, some real
//! behaviours are drawn at random. So a target that no source outcome allows is wrong for certain.

use quickcheck::{Arbitrary, Gen};
use smallvec::{SmallVec, smallvec};

use super::lanes;
use super::possible::{Bound, Possible};
use super::syntax::{Function, Inst, Operand, Value};
use super::types::{Lane, Lanes, Type, mask, signed};
use crate::generated::rng::seeded;

/// Every pointer argument points at the one buffer, whose bytes start as `37 * index`.
pub const BUFFER_BYTES: usize = 64;
const BUFFER_ADDRESS: i128 = 1 << 32;
/// Within this distance of the buffer, addresses compare the same wherever the buffer lies.
const NEARBY: i128 = 4096;
const MAX_ENUMERATED_BITS: u32 = 6;
const MAX_SOURCE_BLOCKS: u32 = 300;
/// Restructuring adds blocks to every path.
const MAX_TARGET_BLOCKS: u32 = 100 * MAX_SOURCE_BLOCKS;

/// The arguments, and which bits of them and of the buffer are undef.
#[derive(Clone, Debug)]
pub struct Input {
    pub args: Vec<Lanes>,
    /// Each as the argument, the lane and a mask.
    pub undef_lanes: Vec<(usize, usize, u128)>,
    pub undef_bytes: [u8; BUFFER_BYTES],
}

/// A byte's bits, and a mask of those that are undef. `None` is poison.
pub type Byte = Option<(u8, u8)>;

/// The arguments of the calls to `@observe`, then the result; and the buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub values: Vec<Possible>,
    pub buffer: [Byte; BUFFER_BYTES],
}

impl Outcome {
    pub fn allows(&self, other: &Self) -> bool {
        let allows_byte = |(own, new): (&Byte, &Byte)| {
            own.is_none_or(|(bits, undef)| {
                new.is_some_and(|new| (bits ^ new.0 | new.1) & !undef == 0)
            })
        };
        self.values.len() == other.values.len()
            && self.values.iter().zip(&other.values).all(|(own, new)| own.allows(new))
            && self.buffer.iter().zip(&other.buffer).all(allows_byte)
    }
}

/// Undefined behaviour, or no end: what caused it.
type Undefined = String;

/// `None` if the function may do anything on this input.
pub fn allowed_outcomes(function: &Function, input: &Input) -> Option<Vec<Outcome>> {
    let (mut outcomes, mut bits) = (Vec::new(), 0);
    while outcomes.len() < 1 << bits {
        let mut choices = Choices::Enumerated { bits: outcomes.len() as u128, used: 0 };
        outcomes.push(run(function, input, &mut choices, None).ok()?);
        if let Choices::Enumerated { used, .. } = choices {
            bits = bits.max(used);
        }
    }
    outcomes.dedup();
    Some(outcomes)
}

pub fn sample_outcome(
    function: &Function,
    input: &Input,
    random: &mut Gen,
) -> Result<Outcome, Undefined> {
    run(function, input, &mut Choices::Random(random), None)
}

/// What some runs of a function did.
pub struct Counts {
    /// By the slot of the label.
    pub blocks: Vec<u64>,
    /// For each site, in the order of its weights.
    pub arms: Vec<Vec<u64>>,
    /// A select or a freeze has read poison or undef, so another version may take another path.
    has_choice: bool,
}

impl Counts {
    fn none(function: &Function) -> Self {
        let arms = function.arms.iter().map(|&arms| vec![0; arms]).collect();
        Self { blocks: vec![0; function.slots], arms, has_choice: false }
    }
}

pub fn count(function: &Function, inputs: &[Input]) -> Result<Counts, Undefined> {
    let (mut counts, mut random) = (Counts::none(function), seeded(0));
    for input in inputs {
        run(function, input, &mut Choices::Random(&mut random), Some(&mut counts))?;
    }
    Ok(counts)
}

pub fn has_one_path(function: &Function, input: &Input) -> bool {
    let (mut counts, mut choices) =
        (Counts::none(function), Choices::Enumerated { bits: 0, used: 0 });
    run(function, input, &mut choices, Some(&mut counts)).is_ok() && !counts.has_choice
}

enum Choices<'a> {
    Enumerated { bits: u128, used: u32 },
    Random(&'a mut Gen),
}

impl Choices<'_> {
    fn is_source(&self) -> bool {
        matches!(self, Self::Enumerated { .. })
    }

    fn freeze(&mut self, width: u32) -> Lane {
        match self {
            Self::Random(random) => Some(u128::arbitrary(random) & mask(width)),
            Self::Enumerated { bits, used } => (*used + width <= MAX_ENUMERATED_BITS).then(|| {
                *used += width;
                *bits >> (*used - width) & mask(width)
            }),
        }
    }

    fn bound(&self) -> Bound {
        if self.is_source() { Bound::Above } else { Bound::Below }
    }

    /// One of the values, as a freeze picks it.
    fn pick(&mut self, possible: &Possible) -> Lanes {
        let values = possible.values();
        let index = match values.len().next_power_of_two().ilog2() {
            0 => Some(0),
            width => self.freeze(width),
        };
        index.map_or_else(|| possible.covered(), |at| values[at as usize % values.len()].clone())
    }
}

struct Machine<'a, 'b> {
    locals: Vec<Possible>,
    returns_defined: bool,
    choices: &'a mut Choices<'b>,
    outcome: Outcome,
    counts: Option<&'a mut Counts>,
}

fn run(
    function: &Function,
    input: &Input,
    choices: &mut Choices,
    counts: Option<&mut Counts>,
) -> Result<Outcome, Undefined> {
    let mut locals = vec![Possible::only(Lanes::new()); function.slots];
    for (index, (ty, marks)) in function.params.iter().enumerate() {
        let address = smallvec![Some(BUFFER_ADDRESS as u128)];
        let lanes = if *ty == Type::Ptr { address } else { input.args[index].clone() };
        let undef = |lane| input.undef_lanes.iter().find(|it| (it.0, it.1) == (index, lane));
        let masks = (0..lanes.len()).map(|lane| undef(lane).map_or(0, |it| it.2));
        locals[index] = marks.apply(Possible::with_undef(lanes, masks, choices.bound()))?;
    }
    let limit = if choices.is_source() { MAX_SOURCE_BLOCKS } else { MAX_TARGET_BLOCKS };
    let buffer = std::array::from_fn(|at| Some(((37 * at) as u8, input.undef_bytes[at])));
    let (outcome, returns_defined) =
        (Outcome { values: Vec::new(), buffer }, function.returns_defined);
    let mut machine = Machine { locals, returns_defined, choices, outcome, counts };
    let (mut from, mut at) = (function.entry, function.entry);
    for _ in 0..limit {
        if let Some(counts) = &mut machine.counts {
            counts.blocks[at] += 1;
        }
        match machine.block(&function.blocks[&at], from)? {
            Some(next) => (from, at) = (at, next),
            None => return Ok(machine.outcome),
        }
    }
    Err("it does not end".into())
}

impl Machine<'_, '_> {
    fn read(&mut self, operand: &Operand) -> Possible {
        if let Value::Local(slot) = operand.value {
            return self.locals[slot].clone();
        }
        let bound = self.choices.bound();
        let [low, high] = [0, u128::MAX].map(|bits| self.constant(operand, bits));
        if low == high {
            return Possible::only(low);
        }
        let masks = low.iter().zip(&high).map(|(low, high)| low.unwrap_or(0) ^ high.unwrap_or(0));
        let random = if bound == Bound::Below { self.choices.freeze(128) } else { None };
        Possible::with_undef(self.constant(operand, random.unwrap_or(0)), masks, bound)
    }

    /// With `undef` for the bits of each undef in it.
    fn constant(&self, operand: &Operand, undef: u128) -> Lanes {
        let local = |slot: usize| self.locals[slot].values()[0].clone();
        operand.lanes(&local, &mut |width| Some(undef & mask(width)))
    }

    /// The next block, or `None` after a return.
    fn block(&mut self, insts: &[Inst], from: usize) -> Result<Option<usize>, Undefined> {
        let (phis, rest) = insts.split_at(insts.partition_point(|inst| inst.op == "phi"));
        let incoming: Vec<Possible> = phis
            .iter()
            .map(|phi| {
                let edge = phi.labels.iter().position(|&label| label == from).expect("an edge");
                self.read(&phi.args[edge]).map(|chosen| self.with_float_flags(phi, chosen))
            })
            .collect();
        for (phi, possible) in phis.iter().zip(incoming) {
            self.locals[phi.slot.expect("a phi has a name")] = possible;
        }
        for inst in rest {
            let args: Vec<Possible> = inst.args.iter().map(|arg| self.read(arg)).collect();
            self.count(inst, &args);
            let defined = |slot: usize| {
                let bits = args[slot].defined().and_then(|lanes| lanes[0]);
                bits.ok_or_else(|| format!("{} on poison or undef", inst.op))
            };
            match inst.op.as_str() {
                "ret" | "observe" => {
                    let is_return = inst.op == "ret";
                    if inst.marks.has("noundef") || is_return && self.returns_defined {
                        defined(0)?;
                    }
                    self.outcome.values.push(args[0].clone());
                    if is_return {
                        return Ok(None);
                    }
                }
                "br" if args.is_empty() => return Ok(Some(inst.labels[0])),
                "br" => return Ok(Some(inst.labels[1 - defined(0)? as usize])),
                "switch" => {
                    defined(0)?;
                    return Ok(Some(inst.labels[case_taken(&args)]));
                }
                "unreachable" => return Err("unreachable is reached".into()),
                "assume" if defined(0)? == 0 => return Err("an assumption is false".into()),
                "assume" => {}
                "store" => self.store(defined(1)?, &inst.args[0].ty, &args[0])?,
                op => {
                    let result = match op {
                        "load" => self.load(defined(0)?, &inst.ty)?,
                        "freeze" => self.freeze(&inst.args[0].ty, &args[0]),
                        _ => {
                            let ways = Possible::combinations(args, self.choices.bound());
                            let results = ways.iter().map(|args| self.evaluate(inst, args));
                            Possible::of(results.collect::<Result<SmallVec<[_; 1]>, _>>()?)
                        }
                    };
                    self.locals[inst.slot.expect("a value has a name")] =
                        inst.marks.apply(result)?;
                }
            }
        }
        panic!("a block has no terminator")
    }

    fn count(&mut self, inst: &Inst, args: &[Possible]) {
        let Some(counts) = &mut self.counts else { return };
        if inst.site.is_none() && inst.op != "freeze" {
            return;
        }
        match (args[0].defined(), inst.site) {
            (None, _) => counts.has_choice = true,
            (Some(_), Some(site)) if inst.op == "switch" => {
                counts.arms[site][case_taken(args)] += 1
            }
            (Some(lanes), Some(site)) => counts.arms[site][usize::from(lanes[0] == Some(0))] += 1,
            (Some(_), None) => {}
        }
    }

    fn freeze(&mut self, ty: &Type, operand: &Possible) -> Possible {
        let lanes = self.choices.pick(operand).into_iter().zip(ty.scalars());
        Possible::only(
            lanes.map(|(lane, ty)| lane.or_else(|| self.choices.freeze(ty.width()))).collect(),
        )
    }

    fn memory(&mut self, address: u128, ty: &Type) -> Result<&mut [Byte], Undefined> {
        let start = usize::try_from(address as i128 - BUFFER_ADDRESS).ok();
        let cells = start.and_then(|start| self.outcome.buffer.get_mut(start..));
        cells
            .and_then(|cells| cells.get_mut(..ty.bits() as usize / 8))
            .ok_or("a bad address".into())
    }

    fn load(&mut self, address: u128, ty: &Type) -> Result<Possible, Undefined> {
        let bound = self.choices.bound();
        let cells = self.memory(address, ty)?;
        let bytes = cells.iter().map(|cell| cell.map(|it| it.0.into())).collect();
        let masks = cells.iter().map(|cell| cell.map_or(0, |it| it.1.into()));
        Ok(Possible::with_undef(bytes, masks, bound).map(|bytes| recut(&bytes, 8, ty.width())))
    }

    /// The source's bits that vary become undef. The target stores one of its values.
    fn store(&mut self, address: u128, ty: &Type, value: &Possible) -> Result<(), Undefined> {
        let stored = match self.choices.bound() {
            Bound::Above => value.clone(),
            Bound::Below => Possible::only(self.choices.pick(value)),
        };
        let stored = stored.map(|lanes| recut(&lanes, ty.width(), 8));
        for (at, cell) in self.memory(address, ty)?.iter_mut().enumerate() {
            let mut bytes = stored.values().iter().map(|bytes| bytes[at].map(|it| it as u8));
            *cell = bytes.next().flatten().and_then(|first| {
                Some((first, bytes.try_fold(0, |undef, other| Some(undef | first ^ other?))?))
            });
        }
        Ok(())
    }

    fn with_float_flags(&self, inst: &Inst, mut lanes: Lanes) -> Lanes {
        for lane in lanes.iter_mut().filter(|_| !inst.marks.words.is_empty()) {
            *lane = lane.and_then(|bits| lanes::float(inst, &[bits], self.choices.is_source()));
        }
        lanes
    }

    fn evaluate(&self, inst: &Inst, args: &[Lanes]) -> Result<Lanes, Undefined> {
        let (op, ty) = (inst.op.as_str(), &inst.args[0].ty);
        let (width, count) = (ty.width(), args[0].len());
        let index =
            |arg: usize| args[arg][0].filter(|&it| it < count as u128).map(|it| it as usize);
        // A scalar among vectors stands for every lane.
        let lane = |arg: &Lanes, at: usize| arg[at % arg.len()];
        if ["udiv", "urem", "sdiv", "srem"].contains(&op) {
            let may_be_least = |a: &Lane| a.is_none_or(|a| a == 1 << (width - 1));
            let traps = |(a, b): (&Lane, &Lane)| {
                b.is_none_or(|b| {
                    b == 0 || op.starts_with('s') && b == mask(width) && may_be_least(a)
                })
            };
            if args[0].iter().zip(&args[1]).any(traps) {
                return Err(format!("{op} traps"));
            }
        }
        Ok(match op {
            "select" => {
                let pick = |at| args[2 - lane(&args[0], at)? as usize][at];
                self.with_float_flags(inst, (0..args[1].len()).map(pick).collect())
            }
            "getelementptr" => smallvec![self.address(inst, args)],
            "bitcast" => recut(&args[0], width, inst.ty.width()),
            "extractelement" => smallvec![index(1).and_then(|at| args[0][at])],
            "insertelement" => (0..count)
                .map(|at| if at == index(2)? { args[1][0] } else { args[0][at] })
                .collect(),
            "shufflevector" => (args[2].iter())
                .map(|&at| *args[0].iter().chain(&args[1]).nth(at? as usize)?)
                .collect(),
            "extractvalue" => args[0][field(ty, &inst.indices)].into(),
            "insertvalue" => {
                let mut whole = args[0].clone();
                whole[field(ty, &inst.indices)].copy_from_slice(&args[1]);
                whole
            }
            _ if op.ends_with(".with.overflow") => {
                let pairs = args[0].iter().zip(&args[1]);
                let results = pairs.map(|(&a, &b)| Some(lanes::checked(&op[1..4], a?, b?, width)));
                let flag =
                    |(_, carry, overflow)| if op.starts_with('u') { carry } else { overflow };
                let flags = results.clone().map(|result| result.map(flag).map(u128::from));
                results.map(|result| result.map(|it| it.0)).chain(flags).collect()
            }
            _ => (0..count)
                .map(|at| {
                    let bits = args.iter().map(|arg| lane(arg, at));
                    let bits = bits.collect::<Option<SmallVec<[u128; 3]>>>()?;
                    match ty.lane() {
                        Type::Float => lanes::float(inst, &bits, self.choices.is_source()),
                        _ => lanes::integer(inst, &bits),
                    }
                })
                .collect(),
        })
    }

    fn address(&self, inst: &Inst, args: &[Lanes]) -> Lane {
        let has = |flag| inst.marks.has(flag);
        let is_inside = |at: i128| (0..=BUFFER_BYTES as i128).contains(&(at - BUFFER_ADDRESS));
        let (mut address, mut ty) = (args[0][0]? as i128, inst.ty.clone());
        for (index, operand) in args.iter().zip(&inst.args).skip(1) {
            let offset = signed(index[0]?, operand.ty.width().min(64)) * stride(&ty);
            let next = address + offset;
            let wraps = i64::try_from(offset).is_err() || u64::try_from(next).is_err();
            if has("inbounds") && offset != 0 && !(is_inside(address) && is_inside(next))
                || has("nusw") && wraps
                || has("nuw") && (offset < 0 || u64::try_from(next).is_err())
                || self.choices.is_source() && (next - BUFFER_ADDRESS).abs() > NEARBY
            {
                return None;
            }
            address = (next as u64).into();
            ty = ty.parts().pop().unwrap_or(ty);
        }
        Some(address as u128)
    }
}

/// From the operands of a switch. The default is 0.
fn case_taken(args: &[Possible]) -> usize {
    (1..args.len()).find(|&case| args[case] == args[0]).unwrap_or(0)
}

/// Of whole bytes, and arrays of them.
fn stride(ty: &Type) -> i128 {
    i128::from(ty.bits() / 8)
}

/// The same bits in lanes of another width, little end first.
fn recut(lanes: &Lanes, from: u32, to: u32) -> Lanes {
    let bit = |at: u32| Some(lanes[(at / from) as usize]? >> (at % from) & 1);
    let lane = |start: u32| (0..to).map(|at| Some(bit(start + at)? << at)).sum();
    (0..lanes.len() as u32 * from).step_by(to as usize).map(lane).collect()
}

fn field(ty: &Type, path: &[usize]) -> std::ops::Range<usize> {
    let Some((&index, rest)) = path.split_first() else { return 0..ty.lane_count() };
    let parts = ty.parts();
    let start: usize = parts[..index].iter().map(Type::lane_count).sum();
    let inner = field(&parts[index], rest);
    start + inner.start..start + inner.end
}
