//! Types, constants, attributes and branches of one function.

use std::ops::Range;

use itertools::Itertools;

use super::{Lane, Lanes, OBJECT_BITS};
use crate::ir::{Block, Constant, Described, Function, Op, Path, Type, ValueAttributes};
use crate::prove::Stop;
use crate::prove::smt::{Term, Terms};

const MAX_LANES: usize = 4096;

#[derive(Clone, Copy)]
pub struct Semantics<'a> {
    pub t: &'a Terms,
    pub subject: &'a Described,
}

/// LLVM's builder leaves the bit cast of a number to a vector as an expression, of this form.
fn cast_number(text: &str) -> Option<i64> {
    let (ty, rest) = text.split_once(" bitcast (<1 x i64> splat (i64 ")?;
    let (number, rest) = rest.split_once(") to ")?;
    number.parse().ok().filter(|_| rest.strip_suffix(')') == Some(ty))
}

impl<'a> Semantics<'a> {
    pub fn function(self) -> &'a Function {
        &self.subject.function
    }

    /// Fails if some value has too many lanes. The other methods rely on that.
    pub fn check_sizes(self) -> Result<(), Stop> {
        let fits = |ty| {
            let mut fuel = MAX_LANES;
            self.visit_lanes(ty, &mut fuel, &mut |_| {});
            fuel > 0
        };
        if self.function().values.iter().all(|inst| fits(inst.ty)) {
            return Ok(());
        }
        Err(Stop::Unknown(format!("a value has {MAX_LANES} parts or more")))
    }

    fn visit_lanes(self, ty: Type, fuel: &mut usize, visit: &mut impl FnMut(Type)) {
        let tables = &self.function().tables;
        *fuel = fuel.saturating_sub(1);
        if ty.is_aggregate() {
            for field in 0..tables.field_count(ty).min(*fuel as u64) {
                self.visit_lanes(tables.field(ty, field as usize), fuel, visit);
            }
        } else if ty != Type::VOID {
            *fuel = fuel.saturating_sub(ty.lanes.into());
            (0..ty.lane_count()).for_each(|_| visit(ty.lane()));
        }
    }

    pub fn lane_types(self, ty: Type) -> Vec<Type> {
        let mut types = Vec::new();
        self.visit_lanes(ty, &mut { MAX_LANES }, &mut |lane| types.push(lane));
        types
    }

    /// The type of what the function returns, or void if it never does.
    pub fn result_type(self) -> Type {
        let function = self.function();
        let mut returns = function.insts().filter(|&it| function[it].op == Op::Return);
        returns.find_map(|it| function[it].args.first()).map_or(Type::VOID, |&it| function[it].ty)
    }

    /// A type as text that means the same in any function.
    pub fn type_name(self, ty: Type) -> String {
        let tables = &self.function().tables;
        match ty.scalar {
            crate::ir::Scalar::Opaque(index) => tables.opaque_types[index as usize].clone(),
            _ if ty.is_aggregate() => {
                let field = |index| self.type_name(tables.field(ty, index as usize));
                format!("{:?}", (0..tables.field_count(ty)).map(field).collect::<Vec<_>>())
            }
            scalar => format!("{scalar:?}x{}", ty.lanes),
        }
    }

    pub(super) fn field_lanes(self, mut ty: Type, path: Path) -> Range<usize> {
        let (tables, mut start) = (&self.function().tables, 0);
        for &index in path.indices() {
            let earlier =
                (0..index.into()).map(|field| self.lane_types(tables.field(ty, field)).len());
            start += earlier.sum::<usize>();
            ty = tables.field(ty, index.into());
        }
        start..start + self.lane_types(ty).len()
    }

    pub fn fresh(self, ty: Type) -> Lanes {
        self.lane_types(ty).into_iter().map(|ty| Lane::fresh(self.t, ty)).collect()
    }

    pub fn constant(self, op: Op, ty: Type) -> Lanes {
        let (t, tables) = (self.t, &self.function().tables);
        if let Op::Constant(id) = op
            && let Constant::Elements(elements) = &tables.constants[id]
        {
            let element = |(index, &op)| self.constant(op, tables.field(ty, index));
            return elements.iter().enumerate().flat_map(element).collect();
        }
        if let Op::Constant(id) = op
            && let Some(address) = tables.variables.get(&id).filter(|it| it.variable != id)
            && u64::try_from(address.offset).is_ok_and(|offset| offset <= address.extent.size)
            && ty.is_ptr()
        {
            let start = self.constant(Op::Constant(address.variable), ty)[0];
            return [Lane {
                bits: t.add(start.bits, t.like(start.bits, address.offset as u128)),
                ..start
            }]
            .into();
        }
        if let Op::Constant(id) = op
            && let Some(bits) = cast_number(&self.subject.constants[id].text)
            && ty.is_int()
            && ty.total_bits() == 64
        {
            return self.regroup(&[Lane::of(t.constant(bits as u128, 64))], ty.lane_bits());
        }
        let lane = |(index, ty): (usize, Type)| match op.lane(index) {
            Op::Int(value) => Lane::of(t.constant(value.get(), ty.lane_bits())),
            Op::Float(bits) => Lane::of(t.constant(bits.into(), ty.lane_bits())),
            Op::Poison => Lane::poison(t, ty),
            Op::Undef => Lane::undef(t, ty),
            Op::Constant(id) => {
                let about = &self.subject.constants[id];
                let part = |part: &str, width| {
                    t.unknown(&format!("{part} {index} of {}", about.text), &[], width)
                };
                let mut lane = Lane::build(ty, |width| part("bits", width));
                if ty.is_ptr() {
                    lane.object = part("object", OBJECT_BITS);
                }
                if !about.is_global {
                    lane.poison = part("poison", 1);
                }
                if about.holds_undef { lane.within(t, part("set", 1)) } else { lane }
            }
            _ => Lane::zero(t, ty),
        };
        self.lane_types(ty).into_iter().enumerate().map(lane).collect()
    }

    /// Makes poison of the lanes that violate `range`, `nonnull` or `align`.
    pub fn poison_violations(self, attrs: &ValueAttributes, lanes: &mut Lanes) {
        let t = self.t;
        for lane in lanes {
            let bits = lane.bits;
            let within = |&(low, end): &(u128, u128)| {
                t.less(false, t.sub(bits, t.like(bits, low)), t.like(bits, end.wrapping_sub(low)))
            };
            let mut kept: Vec<Term> =
                attrs.ranges.iter().map(|ranges| t.any(ranges.iter().map(within))).collect();
            kept.extend(attrs.nonnull.then(|| t.not(t.is(bits, 0))));
            kept.push(self.is_aligned(bits, attrs.align));
            *lane = lane.member().poisoned_if(t, t.not(t.all(kept)));
        }
    }

    /// Applies `noundef` too: the lanes are then not poison, and the result says when that is undefined.
    pub fn apply_attributes(self, attrs: &ValueAttributes, lanes: &mut Lanes) -> Term {
        self.poison_violations(attrs, lanes);
        let demanded = lanes.iter_mut().filter(|_| attrs.implies_noundef());
        self.t.any(demanded.map(|lane| std::mem::replace(&mut lane.poison, Term::FALSE)))
    }

    /// The condition of the edge to each successor, given the terminator's operand or the number of its way out.
    pub fn exits(self, block: Block, selector: Term) -> Vec<(Block, Term)> {
        let (t, function) = (self.t, self.function());
        let data = &function[block];
        let cases: Vec<Term> = match function[function.terminator(block)].op {
            Op::Branch => vec![t.not(selector)],
            Op::Switch => data.cases.iter().map(|&case| t.is(selector, case)).collect(),
            _ => (1..data.succs.len()).map(|way| t.is(selector, way as u128)).collect(),
        };
        let targets = || data.succs.iter().skip(1).zip(&cases);

        let condition = |succ: Block| {
            // The first successor is taken unless a case leads elsewhere.
            let is_first = succ == data.succs[0];
            let any =
                t.any(targets().filter(|case| (*case.0 == succ) != is_first).map(|case| *case.1));
            (succ, if is_first { t.not(any) } else { any })
        };
        data.succs.iter().copied().sorted_unstable().dedup().map(condition).collect()
    }
}
