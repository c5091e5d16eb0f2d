//! Finds a few ops on an integer that give the values of a table.

use smallvec::SmallVec;

use crate::analysis::facts::Range;
use crate::ir::eval::{compare, compute, mask, signed};
use crate::ir::{Editor, Flags, Op, Position, Pred, Type, Value};

/// Inputs in order, each with its result. Any other input may give anything, poison included.
pub type Table = [(u128, u128)];

/// Each takes the result of the one before.
#[derive(Clone, Copy)]
enum Step {
    /// To this width; it extends by the sign if that is asked for.
    Cast(u32, bool),
    /// With the constant as its second operand.
    Right(Op, u128),
    Left(Op, u128),
    Select(u128, u128),
}

pub struct Formula(SmallVec<[Step; 4]>);

impl Step {
    /// The value, and its width. `None` is poison.
    fn apply(self, (value, width): (u128, u32)) -> Option<(u128, u32)> {
        let plain = |op, args: [u128; 2]| {
            Some((compute(op, Flags::NONE, &args.map(|it| it & mask(width)), width, width)?, width))
        };
        match self {
            Self::Cast(to, true) => Some((signed(value, width) as u128 & mask(to), to)),
            Self::Cast(to, false) => Some((value & mask(to), to)),
            Self::Right(Op::ICmp(pred), it) => Some((compare(pred, value, it, width).into(), 1)),
            Self::Right(op, constant) => plain(op, [value, constant]),
            Self::Left(op, constant) => plain(op, [constant, value]),
            Self::Select(yes, no) => Some((if value == 1 { yes } else { no }, 0)),
        }
    }
}

/// The shortest range around the inputs of some entries, if it holds the input of no other.
pub fn separating_range(table: &Table, result: u128, width: u32) -> Option<Range> {
    let is_in = |at: usize| table[at % table.len()].1 == result;
    let mut firsts = (0..table.len()).filter(|&at| is_in(at) && !is_in(at + table.len() - 1));
    let first = firsts.next().filter(|_| firsts.next().is_none())?;
    let count = table.iter().filter(|entry| entry.1 == result).count();
    Some(Range::wrapped(table[first].0, table[(first + count - 1) % table.len()].0, width))
}

/// Ways to a flag that holds for the entries with this result.
fn tests(table: &Table, result: u128, width: u32) -> Vec<SmallVec<[Step; 4]>> {
    use Step::*;
    let mut tests: Vec<&[Step]> = Vec::new();
    let compared = |pred, constant| Right(Op::ICmp(pred), constant);
    let ranges = separating_range(table, result, width).map(|range @ Range { low, high }| {
        let plain = [
            (Pred::Eq, low),
            (Pred::Ule, high),
            (Pred::Uge, low),
            (Pred::Sle, high),
            (Pred::Sge, low),
        ];
        let within = [Right(Op::Add, low.wrapping_neg()), compared(Pred::Ule, range.span(width))];
        (plain.map(|(pred, constant)| [compared(pred, constant)]), within)
    });
    if let Some((plain, within)) = &ranges {
        tests.extend(plain.iter().map(|it| &it[..]).chain([&within[..]]));
    }
    let bits = (0..width.min(8)).map(|bit| [Right(Op::And, 1 << bit), compared(Pred::Ne, 0)]);
    let mut tests: Vec<SmallVec<_>> = tests.into_iter().map(SmallVec::from_slice).collect();
    tests.extend(bits.map(|it| SmallVec::from_slice(&it)));
    let ones = table.iter().filter(|entry| entry.1 == result).map(|entry| 1 << (entry.0 % 64));
    let (ones, word) = (ones.fold(0, |all, one| all | one), word_for(table[table.len() - 1].0 + 1));
    tests.push(SmallVec::from_slice(&[Cast(word, false), Left(Op::LShr, ones), Cast(1, false)]));
    tests
}

fn word_for(bits: u128) -> u32 {
    if bits <= 32 { 32 } else { 64 }
}

impl Formula {
    /// The first that fits, of a list in which the cheap ones come first. The inputs have `from`
    /// bits and the results `to`, and neither is over 64. `None` also if there is only one entry.
    pub fn fit(table: &Table, from: u32, to: u32) -> Option<Self> {
        use Step::*;
        let fits = |steps: &[Step]| {
            let gives = |&(input, result): &(u128, u128)| {
                let end = steps.iter().try_fold((input, from), |value, step| step.apply(value));
                end.is_some_and(|end| end.0 == result)
            };
            table.iter().all(gives).then(|| Self(SmallVec::from_slice(steps)))
        };
        let &[(x0, y0), (x1, y1)] = table.first_chunk()?;
        let (all, any) =
            table.iter().fold((mask(to), 0), |(all, any), it| (all & it.1, any | it.1));
        let results = || table.iter().map(|entry| entry.1);
        let (least, most) = (results().min()?, results().max()?);
        let simple = |is_signed: bool| {
            let cast = Cast(to, is_signed);
            let [x0, x1] = [x0, x1].map(|it| cast.apply((it, from)).map_or(0, |it| it.0));
            let run = signed(x1.wrapping_sub(x0) & mask(to), to);
            let slope = signed(y1.wrapping_sub(y0) & mask(to), to).checked_div(run).unwrap_or(0);
            let offset = y0.wrapping_sub(x0.wrapping_mul(slope as u128));
            let scale = match slope as u128 & mask(to) {
                factor if factor.is_power_of_two() => Right(Op::Shl, factor.ilog2().into()),
                factor => Right(Op::Mul, factor),
            };
            let one = [
                Right(Op::Add, y0.wrapping_sub(x0)),
                Left(Op::Sub, y0.wrapping_add(x0)),
                Right(Op::Xor, y0 ^ x0),
                Right(Op::And, any),
                Right(Op::Or, all),
                Left(Op::Shl, y0.checked_shr(x0 as u32).unwrap_or(0)),
                Left(Op::LShr, y0.checked_shl(x0 as u32).unwrap_or(0)),
                Right(Op::UMin, most),
                Right(Op::UMax, least),
            ];
            let shifts = (1..to.min(8)).map(|bits| Right(Op::LShr, bits.into()));
            let two = [
                [scale, Right(Op::Add, offset)],
                [Left(Op::Shl, mask(to)), Right(Op::Xor, mask(to))],
            ];
            fits(&[cast])
                .or_else(|| one.into_iter().chain(shifts).find_map(|step| fits(&[cast, step])))
                .or_else(|| {
                    two.into_iter().find_map(|[first, second]| fits(&[cast, first, second]))
                })
        };
        let chosen = || {
            results().all(|it| it == least || it == most).then_some(())?;
            let with = |(yes, no)| {
                let choice = if (yes, no) == (1, 0) { Cast(to, false) } else { Select(yes, no) };
                tests(table, yes, from).into_iter().map(move |test| [&test[..], &[choice]].concat())
            };
            let mut ways: Vec<Vec<Step>> =
                [(most, least), (least, most)].into_iter().flat_map(with).collect();
            ways.sort_by_key(Vec::len);
            ways.iter().find_map(|steps| fits(steps))
        };
        // The results side by side in one constant.
        let packed = || {
            let bits = u128::from((128 - most.leading_zeros()).next_power_of_two());
            let total = Some((table[table.len() - 1].0 + 1) * bits).filter(|&it| it <= 64)?;
            let constant = table.iter().fold(0, |sum, entry| sum | entry.1 << (entry.0 * bits));
            let place = [Cast(word_for(total), false), Right(Op::Shl, bits.ilog2().into())];
            let field =
                [Left(Op::LShr, constant), Right(Op::And, mask(bits as u32)), Cast(to, false)];
            fits(&[&place[..], &field].concat())
        };
        simple(false).or_else(|| simple(true)).or_else(chosen).or_else(packed)
    }

    /// Adds its ops, whose result has the type `ty`. It reads `input` once.
    pub fn build(
        &self,
        editor: &mut Editor,
        input: Value,
        ty: Type,
        origin: Value,
        at: Position,
    ) -> Option<Value> {
        self.0.iter().try_fold(input, |value, &step| {
            let own = editor[value].ty;
            let width = own.lane_bits();
            let mut int = |number: u128, ty: Type| {
                editor.constant(Op::int(number & mask(ty.lane_bits())), ty)
            };
            let (op, ty, args): (Op, Type, SmallVec<[Value; 3]>) = match step {
                Step::Cast(to, _) if to == width => return Some(value),
                Step::Right(Op::Add | Op::Shl, it) if it & mask(width) == 0 => return Some(value),
                Step::Cast(to, is_signed) => {
                    let extension = if is_signed { Op::SExt } else { Op::ZExt };
                    (
                        if to < width { Op::Trunc } else { extension },
                        Type::int(to),
                        [value][..].into(),
                    )
                }
                Step::Right(op @ Op::ICmp(_), it) => {
                    (op, Type::BOOL, [value, int(it, own)][..].into())
                }
                Step::Right(op, it) => (op, own, [value, int(it, own)][..].into()),
                Step::Left(op, it) => (op, own, [int(it, own), value][..].into()),
                Step::Select(yes, no) => {
                    (Op::Select, ty, [value, int(yes, ty), int(no, ty)].into())
                }
            };
            editor.add(op, ty, &args, origin, at)
        })
    }
}

/// The value that gives a table's results for `input`: a constant, or the ops of a formula.
pub fn compute_table(
    editor: &mut Editor,
    table: &Table,
    input: Value,
    ty: Type,
    origin: Value,
    at: Position,
) -> Option<Value> {
    let [from, to] = [editor[input].ty, ty]
        .map(|ty| ty.int_width().filter(|&bits| bits <= 64 && !ty.is_vector()));
    let (from, to, first) = (from?, to?, table.first()?.1);
    if table.iter().all(|entry| entry.1 == first) {
        return Some(editor.constant(Op::int(first), ty));
    }
    Formula::fit(table, from, to)?.build(editor, input, ty, origin, at)
}
