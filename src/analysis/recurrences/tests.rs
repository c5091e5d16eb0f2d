use super::{Builder, End, Recurrences};
use crate::analysis::facts::FactTable;
use crate::ir::eval::{compare, compute};
use crate::ir::{Block, BlockData, Editor, Flags, Function, Inst, Op, Pred, Type, Value};

const WIDTH: u32 = 3;
const LOOP: Block = Block(1);

/// A loop of one block, which goes on while the stepped counter and the limit satisfy `pred`.
fn counting_loop([start, step, limit]: [u128; 3], flags: Flags, pred: Pred) -> Editor {
    let (mut function, ty) = (Function::default(), Type::int(WIDTH));
    let [start, step, limit] =
        [start, step, limit].map(|it| function.push(Inst::new(Op::int(it), ty, Flags::NONE, &[])));
    let [phi, next, test] = [4, 5, 6].map(Value);
    let plain = |op, ty, args: &[Value]| Inst::new(op, ty, Flags::NONE, args);
    let body = vec![
        plain(Op::Phi, ty, &[start, next]),
        Inst::new(Op::Add, ty, flags, &[phi, step]),
        plain(Op::ICmp(pred), Type::BOOL, &[next, limit]),
        plain(Op::Branch, Type::VOID, &[test]),
    ];
    for (insts, preds, succs) in [
        (vec![plain(Op::Jump, Type::VOID, &[])], vec![], vec![LOOP]),
        (body, vec![Block::ENTRY, LOOP], vec![LOOP, Block(2)]),
        (vec![plain(Op::Return, Type::VOID, &[])], vec![LOOP], vec![]),
    ] {
        let block = Some(function.blocks.next_idx());
        let insts = insts.into_iter().map(|inst| function.push(Inst { block, ..inst })).collect();
        function.blocks.push(BlockData { insts, preds, succs, ..BlockData::default() });
    }
    Editor::new(function)
}

#[test]
fn every_trip_count_of_three_bits_agrees_with_running_the_loop() {
    let triples = (0..1 << (3 * WIDTH)).map(|bits| [bits & 7, bits >> 3 & 7, bits >> 6]);
    for numbers @ [start, step, limit] in triples.filter(|numbers| numbers[1] != 0) {
        for (flags, &pred) in [Flags::NONE, Flags::NUW, Flags::NSW]
            .into_iter()
            .flat_map(|flags| Pred::ALL[1..].iter().map(move |pred| (flags, pred)))
        {
            let mut editor = counting_loop(numbers, flags, pred);
            let recurrences = Recurrences::of(&editor, LOOP);
            let trips = recurrences.trip_count(&editor, LOOP, FactTable::from_slice(&[])).unwrap();
            let (origin, at) = (editor.terminator(LOOP), editor.end_of(Block::ENTRY));
            let built = trips.build(&mut Builder { editor: &mut editor, origin, at }).unwrap();
            let count = trips.as_constant().unwrap() as usize;
            assert_eq!(editor.int(built), Some(count as u128));

            let advance = |&it: &u128| compute(Op::Add, flags, &[it, step], WIDTH, WIDTH);
            let tested: Vec<u128> =
                std::iter::successors(advance(&start), advance).take(40).collect();
            let is_right = match tested.iter().position(|&it| !compare(pred, it, limit, WIDTH)) {
                Some(exit) => exit == count || (trips.end == End::Unknown && exit > count),
                None if tested.len() == 40 => trips.end <= End::OrNever,
                None => trips.end < End::Certain || tested.len() <= count,
            };
            assert!(is_right, "{numbers:?} {flags:?} {pred:?}: {trips:?}");
        }
    }
}
