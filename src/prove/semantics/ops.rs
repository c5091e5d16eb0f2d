//! Evaluates an instruction without effects, lane by lane.

use super::integer::{self, Computed};
use super::{Lane, Lanes, OBJECT_BITS, Semantics};
use crate::ir::{Inst, Op, PureOp, Type, Value};
use crate::prove::smt::Term;

/// The evaluation of one instruction, and what it has found beside the result.
pub struct Evaluation<'a> {
    pub sem: Semantics<'a>,
    /// A variable for each free choice of a float op. With `None`, uninterpreted functions choose.
    pub choices: Option<Vec<Term>>,
    /// Whether the behaviour is undefined.
    pub undefined: Term,
    /// An uninterpreted function approximates the op, so a counterexample may be spurious.
    pub inexact: bool,
    /// Results that are taken to be a function of the operands, though a second run may differ.
    pub may_vary: Vec<Term>,
}

impl<'a> Evaluation<'a> {
    pub fn new(sem: Semantics<'a>, choices: Option<Vec<Term>>) -> Self {
        Self { sem, choices, undefined: Term::FALSE, inexact: false, may_vary: Vec::new() }
    }

    /// Any value as wide as `like`.
    pub(super) fn choice(&mut self, like: Term) -> Term {
        let t = self.sem.t;
        let (list, choice) = match &mut self.choices {
            Some(choices) => (choices, t.fresh(t.width(like))),
            None => (&mut self.may_vary, t.unknown("choice", &[like], t.width(like))),
        };
        list.push(choice);
        choice
    }

    /// For any instruction but a phi, a freeze, an effect or a terminator, on members.
    pub fn run(&mut self, value: Value, mut args: Vec<Lanes>) -> Lanes {
        let Semantics { t, subject } = self.sem;
        let about = subject.function[value].attributes();
        for (attrs, lanes) in about.operands.iter().zip(&mut args) {
            self.undefined = t.or(self.undefined, self.sem.apply_attributes(attrs, lanes));
        }
        let mut result = self.op_with_attributes(value, args);
        self.undefined =
            t.or(self.undefined, self.sem.apply_attributes(&about.result, &mut result));
        result
    }

    /// As `run`, but leaves the modelled attributes to the caller. Any other may make the result poison.
    pub fn op_with_attributes(&mut self, value: Value, args: Vec<Lanes>) -> Lanes {
        let Semantics { t, subject } = self.sem;
        let about = subject.function[value].attributes();
        let mut result = self.op(&subject.function[value], &args);
        let others = about.all().map(|attrs| &attrs.other[..]);
        if others.clone().any(|other| !other.is_empty()) {
            self.inexact = true;
            let name = others.collect::<Vec<_>>().join(",");
            for (index, lane) in result.iter_mut().enumerate() {
                let operands = args.iter().filter_map(|arg| arg.get(index));
                let bits: Vec<Term> = operands.chain([&*lane]).map(|lane| lane.bits).collect();
                *lane = lane.poisoned_if(t, t.unknown(&name, &bits, 1));
            }
        }
        result
    }

    fn op(&mut self, inst: &Inst, args: &[Lanes]) -> Lanes {
        let (t, function) = (self.sem.t, self.sem.function());
        let (from, to) = (function[inst.args[0]].ty, inst.ty);
        let flat = || args.concat();
        if let Some(lanes) = self.intrinsic(inst, args) {
            return lanes;
        }
        match inst.op {
            Op::ExtractValue(path) => args[0][self.sem.field_lanes(from, path)].into(),
            Op::InsertValue(path) => {
                let mut lanes = args[0].clone();
                lanes[self.sem.field_lanes(from, path)].copy_from_slice(&args[1]);
                lanes
            }
            Op::ExtractElement => {
                let index = args[1][0];
                let lanes = args[0].iter().enumerate();
                let lane = lanes.fold(Lane::poison(t, to), |rest, (place, &lane)| {
                    Lane::choose(t, self.is_index(index, place), lane, rest)
                });
                [lane.poisoned_if(t, index.poison)].into()
            }
            Op::InsertElement => {
                let (new, index) = (args[1][0], args[2][0]);
                let outside =
                    t.not(t.any((0..args[0].len()).map(|place| self.is_index(index, place))));
                let lane = |(place, &old)| {
                    Lane::choose(t, self.is_index(index, place), new, old)
                        .poisoned_if(t, t.or(index.poison, outside))
                };
                args[0].iter().enumerate().map(lane).collect()
            }
            Op::Shuffle(mask) => {
                let both = flat();
                let lane = |place: &Option<u32>| {
                    place.map_or_else(|| Lane::poison(t, to.lane()), |place| both[place as usize])
                };
                mask.iter().map(lane).collect()
            }
            Op::Select => {
                let types = self.sem.lane_types(to);
                let lane = |(place, ty): (usize, Type)| {
                    let (condition, a, b) =
                        (args[0][place % args[0].len()], args[1][place], args[2][place]);
                    let lane = Lane::choose(t, condition.bits, a, b);
                    self.with_fast_math(lane.poisoned_if(t, condition.poison), inst.flags, ty)
                };
                types.into_iter().enumerate().map(lane).collect()
            }
            Op::WithOverflow(checked) => {
                let field = |bits| Lane::derive(t, &flat(), bits);
                let (a, b) = (args[0][0].bits, args[1][0].bits);
                Lanes::from_slice(&[
                    field(integer::wrapping(t, checked, a, b)),
                    field(integer::overflows(t, checked, a, b)),
                ])
            }
            Op::Copy if inst.flags.is_empty() => args[0].clone(),
            Op::Bitcast => self.sem.regroup(&args[0], to.lane_bits()),
            Op::Gep(id) => {
                [self.sem.gep(&function.tables.geps[id], inst.flags, to, &flat())].into()
            }
            Op::Pure(id) if !function.tables.pure_ops[id].lanewise && !inst.op.is_lanewise() => {
                self.unknown_intrinsic(&function.tables.pure_ops[id], inst, &flat())
            }
            _ => (0..args[0].len())
                .map(|place| {
                    let operands: Vec<Lane> = args.iter().map(|arg| arg[place]).collect();
                    self.lanewise(inst, from.lane(), operands)
                })
                .collect(),
        }
    }

    fn is_index(&self, index: Lane, place: usize) -> Term {
        let t = self.sem.t;
        t.is(t.resize(false, index.bits, t.width(index.bits).max(16)), place as u128)
    }

    fn lanewise(&mut self, inst: &Inst, from: Type, mut operands: Vec<Lane>) -> Lane {
        let (t, to) = (self.sem.t, inst.ty.lane());
        let Inst { op, flags, .. } = *inst;
        if matches!(op, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor | Op::FAdd | Op::FMul) {
            operands.sort_by_key(|operand| operand.bits);
        }
        let bits: Vec<Term> = operands.iter().map(|operand| operand.bits).collect();
        let derive = |bits| Lane::derive(t, &operands, bits);
        if matches!(op, Op::UDiv | Op::SDiv | Op::URem | Op::SRem) {
            let [dividend, divisor] =
                [0, 1].map(|index| Computed { bits: bits[index], poison: operands[index].poison });
            self.undefined =
                t.or(self.undefined, integer::division_traps(t, op, dividend, divisor));
        }
        if let Some(own) = integer::compute(t, op, flags, &bits, to.lane_bits()) {
            return derive(own.bits).poisoned_if(t, own.poison);
        }
        match op {
            Op::PtrToInt => derive(t.resize(false, bits[0], to.lane_bits())),
            Op::PtrMask => Lane { object: operands[0].object, ..derive(t.and(bits[0], bits[1])) },
            Op::IntToPtr => {
                self.inexact = true;
                let lane = derive(t.resize(false, bits[0], to.lane_bits()));
                Lane { object: t.unknown("object at", &[lane.bits], OBJECT_BITS), ..lane }
            }
            Op::Pure(id) => {
                let name = pure_name(&self.sem.function().tables.pure_ops[id]);
                self.float(&name, inst, from, &operands)
            }
            _ => self.float(&format!("{op:?}"), inst, from, &operands),
        }
    }

    fn unknown_intrinsic(&mut self, pure: &PureOp, inst: &Inst, operands: &[Lane]) -> Lanes {
        let (t, function) = (self.sem.t, self.sem.function());
        self.inexact = true;
        let types: Vec<Type> =
            inst.args.iter().map(|&arg| function[arg].ty).chain([inst.ty]).collect();
        // It may ignore a lane that is poison, or move it.
        let parts: Vec<Term> = operands.iter().flat_map(|lane| [lane.bits, lane.poison]).collect();
        let lane = |place| {
            let name = format!("{} {:?} {types:?} {place}", pure_name(pure), inst.flags);
            let result = t.unknown(&name, &parts, inst.ty.lane_bits());
            self.may_vary.extend(types.iter().any(|ty| ty.is_float()).then_some(result));
            Lane::of(result).poisoned_if(t, t.unknown(&format!("poison of {name}"), &parts, 1))
        };
        (0..inst.ty.lane_count()).map(lane).collect()
    }
}

fn pure_name(pure: &PureOp) -> String {
    pure.accuracy.map_or_else(|| pure.name.clone(), |ulps| format!("{} within {ulps}", pure.name))
}

impl Semantics<'_> {
    /// The same bits in lanes of another width, as they would lie in memory.
    pub fn regroup(self, lanes: &[Lane], width: u32) -> Lanes {
        let (t, old) = (self.t, self.t.width(lanes[0].bits));
        let mut lanes = Lanes::from_slice(lanes);
        if old == width {
            return lanes;
        }
        let flip = |lanes: &mut Lanes| {
            if self.function().traits.big_endian {
                lanes.reverse();
            }
        };
        flip(&mut lanes);
        let lane = |low: u32| {
            let places = low / old..=(low + width - 1) / old;
            let piece = |place: u32| {
                let (start, end) = (low.max(place * old), (low + width).min((place + 1) * old));
                t.extract(lanes[place as usize].bits, start - place * old, end - start)
            };
            let bits = places.clone().map(piece).reduce(|below, above| t.concat(above, below));
            let sources = &lanes[*places.start() as usize..=*places.end() as usize];
            Lane::derive(t, sources, bits.expect("a lane has a bit"))
        };
        let mut result = (0..lanes.len() as u32 * old).step_by(width as usize).map(lane).collect();
        flip(&mut result);
        result
    }

    /// `choice` is what poison and undef become.
    pub fn freeze(self, lane: Lane, ty: Type, choice: Lane) -> Lane {
        let t = self.t;
        let member = |name, part: Term, chosen| match part {
            Term::FALSE if name == "object" => part,
            _ => t.label(name, &[lane.set, chosen], t.width(part)),
        };
        let of_set = Lane {
            object: member("object", lane.object, choice.object),
            ..Lane::of(member("bits", lane.bits, choice.bits))
        };
        let mut single = lane.well_defined();
        if ty.is_opaque() {
            // A value of a type that is not understood may be poison in part.
            single.bits = t.unknown("frozen", &[lane.bits, choice.bits], t.width(lane.bits));
        }
        let of_set = if lane.is_undef_constant() { choice } else { of_set };
        Lane::choose(t, lane.undef, of_set, Lane::choose(t, lane.poison, choice, single))
    }
}
