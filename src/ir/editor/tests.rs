use std::fmt::Write;

use index_vec::{IndexVec, index_vec};
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng as _, SeedableRng};

use crate::ir::{Block, Decision, Editor, Flags, Function, Op, Type, Value, verify};
use crate::llvm::lift_text;

pub struct Rng(SplitMix64);

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self(SplitMix64::seed_from_u64(seed))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next_u64() as usize % bound
    }

    fn pick<T: Copy>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let items: Vec<T> = items.into_iter().collect();
        (!items.is_empty()).then(|| items[self.below(items.len())])
    }
}

/// Each block leads to the next, and most to the last too, which so has nearly `count` predecessors.
pub fn random_function(rng: &mut Rng, count: usize) -> Function {
    let (mut text, mut preds) = (String::new(), vec![Vec::new(); count]);
    for at in 0..count {
        let other = [count - 1, count - 1, at.max(1), at + 2][rng.below(4)].min(count - 1);
        let is_empty = at > 0 && at + 1 < count && rng.below(6) == 0;
        let succs = if is_empty { vec![at + 1] } else { vec![at + 1, other] };
        succs.iter().filter(|_| at + 1 < count).for_each(|&succ| preds[succ].push((at, is_empty)));
        let input = |&(pred, is_empty): &(usize, bool)| {
            format!("[{}, %b{pred}]", if is_empty { "%y".into() } else { format!("%v{pred}") })
        };
        let inputs = preds[at].iter().map(input).collect::<Vec<_>>().join(", ");
        let own = if at == 0 { "mul i32 %x, %y".into() } else { format!("phi i32 {inputs}") };
        let op = ["add", "xor", "mul", "shl"][rng.below(4)];
        let body = format!(
            "%p{at} = {own}\n%v{at} = {op} i32 %p{at}, %x\n%c{at} = icmp ult i32 %v{at}, %y"
        );
        let weights = format!(
            "!prof !{{!\"branch_weights\", i32 {}, i32 {}}}",
            1 + rng.below(9),
            1 + rng.below(9)
        );
        match rng.below(3) {
            _ if is_empty => writeln!(text, "b{at}: br label %b{}", at + 1),
            _ if at + 1 == count => writeln!(text, "b{at}: {body}\nret i32 %v{at}"),
            0 => writeln!(
                text,
                "b{at}: {body}\nswitch i32 %v{at}, label %b{} [i32 1, label %b{other}], {weights}",
                at + 1
            ),
            _ => writeln!(
                text,
                "b{at}: {body}\nbr i1 %c{at}, label %b{}, label %b{other}, {weights}",
                at + 1
            ),
        }
        .unwrap();
    }
    let mut function = lift_text(&format!("define i32 @f(i32 %x, i32 %y, i1 %z) {{\n{text}}}"));
    function.name = text;
    function
}

/// Makes one edit, which leaves the function well-formed if it finishes. Only the kinds from the
/// tenth on change how often a block runs, and the first five leave the CFG alone.
pub fn random_edit(editor: &mut Editor, rng: &mut Rng, kinds: usize) -> Option<()> {
    let block = rng.pick(editor.live_blocks())?;
    let (end, side) = (editor.end_of(block), rng.below(editor[block].succs.len().max(1)));
    let is_number = |&value: &Value| editor.is_live(value) && editor[value].ty == Type::int(32);
    let value = rng.pick(editor.values.indices().filter(is_number))?;
    let at = editor.place_of(value);
    let is_above = |&it: &Value| {
        it != value
            && editor[it].ty == Type::int(32)
            && editor.is_available(it, editor.position(value))
    };
    let (other, flag) = (rng.pick(editor.values.indices().filter(is_above))?, editor.params[2]);
    match rng.below(kinds) {
        0 => editor.set_flags(value, Flags::NONE),
        1 => editor.replace(value, other),
        2 => {
            let seven = editor.constant(Op::int(7), Type::int(32));
            let sum = editor.add(Op::Add, Type::int(32), &[other, seven], value, at)?;
            let choice = editor.add(Op::Select, Type::int(32), &[flag, sum, other], value, at)?;
            editor.replace(value, choice);
        }
        3 if editor[value].op != Op::Phi && editor.cfg().strictly_dominates(block, at.block) => {
            editor.move_to(value, end)?
        }
        3 | 4 => editor.remove_dead_code(),
        5 => editor.bypass(block)?,
        6 => editor.merge_into_pred(block)?,
        7 => drop(editor.split_edge(block, side)?),
        8 if editor[block].cases.len() == 1 => {
            let test = |arms| Decision::Test(flag, Box::new(arms));
            editor
                .branch_by(block, &test([Decision::Edge(0), test([1, 0].map(Decision::Edge))]))?;
        }
        9 if editor[block].succs.len() > 1
            && editor.cfg().loop_of(editor[block].succs[side]).is_none() =>
        {
            editor.fold_branch(block, side)?;
            editor.remove_unreachable_blocks();
        }
        11 => drop(editor.split_block(rng.pick(editor.members(block))?)?),
        12 => {
            let blocks: Vec<Block> =
                editor.live_blocks().filter(|&it| it == block || rng.below(8) == 0).collect();
            let pred = rng.pick(editor[block].preds.clone())?;
            editor.copy_blocks(&blocks, 1, |editor, copies| {
                editor.redirect_to_copy(pred, block, copies[0].block(block))
            })?;
        }
        13 => {
            let inputs = editor.phi_inputs(*editor[block].succs.first()?, block)?;
            editor.redirect_edge(block, side, editor[block].succs[0], &inputs)?;
            editor.remove_unreachable_blocks();
        }
        14 if editor[block].cases.len() == 1 => {
            let operand = editor[editor.terminator(block)].args[0];
            editor.switch_by(block, operand, 1, &[(3, 0), (4, 0)])?;
        }
        _ => editor.sync(),
    }
    Some(())
}

fn frequencies(function: &Function) -> IndexVec<Block, f64> {
    let mut runs = index_vec![0.0; function.blocks.len()];
    for _ in 0..300 {
        let mut next = index_vec![0.0; runs.len()];
        next[Block::ENTRY] = 1.0;
        for (block, data) in function.blocks.iter_enumerated() {
            let weight = |side| data.weights.get(side).map_or(1.0, |&it| f64::from(it));
            let total: f64 = (0..data.succs.len()).map(weight).sum();
            for (side, &succ) in data.succs.iter().enumerate() {
                next[succ] += runs[block] * weight(side) / total;
            }
        }
        runs = next;
    }
    runs
}

fn assert_uses_are_right(editor: &Editor) {
    let function = editor.snapshot();
    assert_eq!(verify(&function), Ok(()), "{}", function.name);
    let anew = Editor::new(function);
    assert!(editor.values.indices().all(|value| editor.uses(value) == anew.uses(value)));
    for block in editor.live_blocks() {
        assert_eq!(editor.size(block), anew[block].insts.len());
        let mut preds = editor[block].preds.iter().enumerate();
        assert!(preds.all(|(slot, &pred)| editor.pred_index(block, pred) == Some(slot)));
    }
}

#[test]
fn any_run_of_edits_undoes_to_each_earlier_state() {
    for seed in 0..60 {
        let rng = &mut Rng::new(seed);
        let mut editor = Editor::new(random_function(rng, if seed < 4 { 300 } else { 12 }));
        let mut states = Vec::new();
        for _ in 0..50 {
            let length = editor.journal().len();
            states.push((length, editor.snapshot()));
            if random_edit(&mut editor, rng, 15).is_none() {
                editor.undo_to(length);
            }
            assert_uses_are_right(&editor);
        }
        for (length, state) in states.into_iter().rev() {
            editor.undo_to(length);
            let now = editor.snapshot();
            assert!(
                (now.values, now.blocks, now.replacements)
                    == (state.values, state.blocks, state.replacements),
                "{seed}"
            );
            assert_uses_are_right(&editor);
        }
    }
}

#[test]
fn blocks_run_as_often_after_edits_of_the_cfg() {
    for seed in 0..60 {
        let rng = &mut Rng::new(seed);
        let mut function = random_function(rng, 10);
        function
            .blocks
            .iter_mut()
            .flat_map(|data| &mut data.weights)
            .for_each(|weight| *weight *= 1 << 20);
        let (before, mut editor) = (frequencies(&function), Editor::new(function));
        for _ in 0..40 {
            let length = editor.journal().len();
            random_edit(&mut editor, rng, 9).unwrap_or_else(|| editor.undo_to(length));
        }
        let after = frequencies(&editor);
        for block in before.indices().filter(|&block| editor.size(block) > 0) {
            assert!((before[block] - after[block]).abs() < 1e-3, "{seed}: {block:?}");
        }
    }
}

#[test]
fn loop_metadata_is_neither_lost_nor_given_to_another_loop() {
    let mut editor = Editor::new(lift_text(
        "define void @f(i1 %c) {
         entry: br label %head
         head:  br i1 %c, label %head, label %latch, !llvm.loop !0
         latch: br label %head
         }
         !0 = distinct !{!0}",
    ));
    let [head, latch] = [1, 2].map(Block::new);
    assert!(editor.bypass(latch).is_none() && editor.fold_branch(head, 0).is_none());
    assert!(editor.split_edge(head, 0).is_none() && editor.journal().is_empty());
    let always = editor.constant(Op::int(1), Type::BOOL);
    editor.set_operand(editor.terminator(head), 0, always);
    assert!(editor.fold_branch(head, 0).is_some() && editor[head].has_loop_hints);
}

#[test]
fn the_verifier_finds_a_use_above_its_definition_and_a_lost_edge() {
    let function = random_function(&mut Rng::new(1), 5);
    let (mut swapped, mut cut) = (function.clone(), function.clone());
    swapped[Block::ENTRY].insts.swap(0, 1);
    cut[Block::new(4)].preds.pop();
    assert!(verify(&function).is_ok() && verify(&swapped).is_err() && verify(&cut).is_err());
}
