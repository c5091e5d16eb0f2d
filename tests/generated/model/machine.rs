//! Runs a function on one input.
//!
//! For the source, every behaviour must be covered: undefs and freezes of few bits are enumerated, and
//! whatever else is not determined counts as poison, which allows anything. For the target, some real
//! behaviours are drawn at random. So a target that no source outcome allows is wrong for certain.

use std::cell::RefCell;

use quickcheck::{Arbitrary, Gen};
use smallvec::{SmallVec, smallvec};

use super::memory::{Memory, Pointer};
use super::outcome::{Ending, Input, Outcome, Trace};
use super::possible::{Bound, Possible};
use super::syntax::{Function, Inst, Operand, Value};
use super::types::{Lane, Lanes, Type, mask, recut};
use super::world::CALLEES;
use super::{claims, lanes};
use crate::generated::rng::seeded;

const MAX_ENUMERATED_BITS: u32 = 6;
const MAX_SOURCE_BLOCKS: u32 = 300;
/// Restructuring adds blocks to every path.
const MAX_TARGET_BLOCKS: u32 = 100 * MAX_SOURCE_BLOCKS;

/// From this many blocks on, a run is watched for a state that repeats.
const FIRST_SNAPSHOT: u32 = 32;

/// Undefined behaviour, or no end in sight: what caused it.
type Undefined = String;

/// Why a function does not return.
pub enum Stop {
    Undefined(Undefined),
    Unwind,
    Hang,
}

impl<T: Into<String>> From<T> for Stop {
    fn from(cause: T) -> Self {
        Self::Undefined(cause.into())
    }
}

/// `None` if the function may do anything on this input. Adds the instructions run to `steps`.
pub fn allowed_outcomes(
    function: &Function,
    input: &Input,
    steps: &mut usize,
) -> Option<Vec<Outcome>> {
    let (mut outcomes, mut bits) = (Vec::new(), 0);
    while outcomes.len() < 1 << bits {
        let mut choices = Choices::Enumerated { bits: outcomes.len() as u128, used: 0 };
        let mut machine = Machine::new(input, &mut choices, None);
        let outcome = machine.run(function, input);
        *steps += if outcomes.is_empty() { machine.steps } else { 0 };
        outcomes.push(outcome.ok()?);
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
    Machine::new(input, &mut Choices::Random(random), None).run(function, input)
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
        Machine::new(input, &mut Choices::Random(&mut random), Some(&mut counts))
            .run(function, input)?;
    }
    Ok(counts)
}

pub fn has_one_path(function: &Function, input: &Input) -> bool {
    let (mut counts, mut choices) =
        (Counts::none(function), Choices::Enumerated { bits: 0, used: 0 });
    let outcome = Machine::new(input, &mut choices, Some(&mut counts)).run(function, input);
    outcome.is_ok_and(|it| it.ending == Ending::Return) && !counts.has_choice
}

pub enum Choices<'a> {
    Enumerated { bits: u128, used: u32 },
    Random(&'a mut Gen),
}

impl Choices<'_> {
    pub fn is_source(&self) -> bool {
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

    pub fn bound(&self) -> Bound {
        if self.is_source() { Bound::Above } else { Bound::Below }
    }

    /// One of the values, as a freeze picks it.
    pub fn pick(&mut self, possible: &Possible) -> Lanes {
        let values = possible.values();
        let index = match values.len().next_power_of_two().ilog2() {
            0 => Some(0),
            width => self.freeze(width),
        };
        index.map_or_else(|| possible.covered(), |at| values[at as usize % values.len()].clone())
    }
}

pub struct Machine<'a, 'b> {
    locals: Vec<Possible>,
    pub choices: &'a mut Choices<'b>,
    pub memory: Memory,
    pub values: Vec<Possible>,
    pub trace: Trace,
    /// The results of the source's `inbounds` steps, each with the pointer that it was made from.
    pub fields: RefCell<Vec<[Pointer; 2]>>,
    counts: Option<&'a mut Counts>,
    steps: usize,
    /// The instructions run so far that may have changed more than the locals.
    effects: usize,
}

/// How a block ends.
enum Exit {
    Jump(usize),
    Return(Option<Possible>),
}

impl<'a, 'b> Machine<'a, 'b> {
    fn new(input: &Input, choices: &'a mut Choices<'b>, counts: Option<&'a mut Counts>) -> Self {
        let memory = Memory::new(&input.memory, choices.is_source());
        let (locals, values, trace) = Default::default();
        Self {
            locals,
            choices,
            memory,
            values,
            trace,
            counts,
            steps: 0,
            fields: RefCell::default(),
            effects: 0,
        }
    }

    fn run(&mut self, function: &Function, input: &Input) -> Result<Outcome, Undefined> {
        let args = self.arguments(function, input)?;
        let ending = match self.body(function, args) {
            Ok(result) => {
                self.values.extend(result);
                Ending::Return
            }
            Err(Stop::Undefined(cause)) => return Err(cause),
            Err(Stop::Hang) if function.must_progress => return Err("it makes no progress".into()),
            Err(Stop::Hang) => Ending::Hang,
            Err(Stop::Unwind) => Ending::Unwind,
        };
        let footprint = self.memory.footprint.clone();
        let trace = Some(Trace { footprint, ..std::mem::take(&mut self.trace) });
        let values = std::mem::take(&mut self.values);
        Ok(Outcome { values, memory: self.memory.visible(), ending, trace })
    }

    fn arguments(
        &mut self,
        function: &Function,
        input: &Input,
    ) -> Result<Vec<Possible>, Undefined> {
        let mut args = Vec::new();
        for (index, (ty, marks)) in function.params.iter().enumerate() {
            let mut lanes = input.args[index].clone();
            if *ty == Type::Ptr {
                lanes[0] = lanes[0].map(|place| self.memory.argument(index, place).lane());
                let class = |word| if marks.has(word) { claims::based_on(index + 1) } else { 0 };
                self.memory.noalias |= class("noalias");
                self.memory.readonly |= class("readonly");
            }
            let undef = |lane| input.undef_lanes.iter().find(|it| (it.0, it.1) == (index, lane));
            let masks = (0..lanes.len()).map(|lane| undef(lane).map_or(0, |it| it.2));
            let arg = marks.apply(Possible::with_undef(lanes, masks, self.choices.bound()))?;
            if marks.dereferenceable > 0 {
                let lane = arg.values()[0][0].ok_or("a dereferenceable argument is poison")?;
                if lane != 0 || marks.has("dereferenceable") {
                    self.memory.reach(lane.into(), marks.dereferenceable)?;
                }
            }
            args.push(arg);
        }
        Ok(args)
    }

    pub fn call(
        &mut self,
        callee: &Function,
        args: Vec<Possible>,
    ) -> Result<Option<Possible>, Stop> {
        let (locals, counts) = (std::mem::take(&mut self.locals), self.counts.take());
        let result = self.body(callee, args);
        (self.locals, self.counts) = (locals, counts);
        result
    }

    fn body(&mut self, function: &Function, args: Vec<Possible>) -> Result<Option<Possible>, Stop> {
        self.locals = args;
        self.locals.resize(function.slots, Possible::only(Lanes::new()));
        let limit = if self.choices.is_source() { MAX_SOURCE_BLOCKS } else { MAX_TARGET_BLOCKS };
        let (mut from, mut at) = (function.entry, function.entry);
        let mut snapshot = None;
        for turn in 0..limit {
            let place = (from, at, self.effects);
            if snapshot
                .as_ref()
                .is_some_and(|(old, locals)| *old == place && *locals == self.locals)
            {
                return Err(Stop::Hang);
            } else if turn >= FIRST_SNAPSHOT && turn.is_power_of_two() {
                snapshot = Some((place, self.locals.clone()));
            }
            if let Some(counts) = &mut self.counts {
                counts.blocks[at] += 1;
            }
            match self.block(&function.blocks[&at], from)? {
                Exit::Jump(next) => (from, at) = (at, next),
                Exit::Return(Some(it)) if function.returns_defined && it.defined().is_none() => {
                    return Err("ret on poison or undef".into());
                }
                Exit::Return(result) => return Ok(result),
            }
        }
        Err("it does not end".into())
    }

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

    fn block(&mut self, insts: &[Inst], from: usize) -> Result<Exit, Stop> {
        self.steps += insts.len();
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
            let result = match inst.op.as_str() {
                "ret" => return Ok(Exit::Return(args.into_iter().next())),
                "br" if args.is_empty() => return Ok(Exit::Jump(inst.labels[0])),
                "br" => return Ok(Exit::Jump(inst.labels[1 - defined(0)? as usize])),
                "switch" => {
                    defined(0)?;
                    return Ok(Exit::Jump(inst.labels[case_taken(&args)]));
                }
                "unreachable" => return Err("unreachable is reached".into()),
                "assume" if defined(0)? == 0 => return Err("an assumption is false".into()),
                "throw.if" if defined(0)? == 1 => return Err(Stop::Unwind),
                "hang.if" if defined(0)? == 1 => return Err(Stop::Hang),
                "assume" | "throw.if" | "hang.if" => None,
                "observe" | "note" => {
                    if inst.marks.has("noundef") {
                        defined(0)?;
                    }
                    self.effects += 1;
                    self.values.extend(args);
                    None
                }
                "alloca"
                | "load"
                | "store"
                | "atomicrmw"
                | "cmpxchg"
                | "fence"
                | "memset"
                | "memcpy"
                | "memmove"
                | "lifetime.start"
                | "lifetime.end"
                | "experimental.noalias.scope.decl" => {
                    self.effects += usize::from(inst.op != "load" || !inst.marks.words.is_empty());
                    self.operate(inst, &args)?
                }
                "freeze" => Some(self.freeze(&inst.args[0].ty, &args[0])),
                op if CALLEES.contains_key(op) => self.call(&CALLEES[op], args)?,
                op => {
                    self.trace.differs_on_host |= matches!(op, "ptrtoint" | "ptrmask");
                    let ways = Possible::combinations(args, self.choices.bound());
                    let results = ways.iter().map(|args| self.evaluate(inst, args));
                    Some(Possible::of(results.collect::<Result<SmallVec<[_; 1]>, _>>()?))
                }
            };
            if let (Some(slot), Some(result)) = (inst.slot, result) {
                self.locals[slot] = inst.marks.apply(result)?;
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
            "ptrmask" => {
                let masked = |(pointer, mask): (Pointer, u128)| {
                    Pointer { address: pointer.address & mask as u64, ..pointer }.lane()
                };
                smallvec![args[0][0].map(Pointer::from).zip(args[1][0]).map(masked)]
            }
            "icmp" if *ty == Type::Ptr => {
                let pair = args[0][0].zip(args[1][0]);
                smallvec![pair.and_then(|(a, b)| self.compare_pointers(inst, a.into(), b.into()))]
            }
            "ptrtoint" | "ptrtoaddr" | "inttoptr" => {
                let address = args[0][0].map(|lane| Pointer::from(lane).address);
                smallvec![address.map(|it| u128::from(it) & mask(inst.ty.width()))]
            }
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
            _ if op.starts_with("vector.reduce.") => {
                let combine = |a: Lane, &b: &Lane| lanes::integer(inst, &[a?, b?]);
                smallvec![args[0][1..].iter().fold(args[0][0], combine)]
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
}

/// From the operands of a switch. The default is 0.
fn case_taken(args: &[Possible]) -> usize {
    (1..args.len()).find(|&case| args[case] == args[0]).unwrap_or(0)
}

fn field(ty: &Type, path: &[usize]) -> std::ops::Range<usize> {
    let Some((&index, rest)) = path.split_first() else { return 0..ty.lane_count() };
    let parts = ty.parts();
    let start: usize = parts[..index].iter().map(Type::lane_count).sum();
    let inner = field(&parts[index], rest);
    start + inner.start..start + inner.end
}
