use crate::ir::{Access, Block, Editor, EffectOp, Flags, Function, Inst, Op, Type, Value};
use crate::llvm::{Llvm, Module};

const INPUT: &str = r#"
define i32 @f(ptr %p, ptr %q) {
entry:
  br label %body
body:
  %a = load i32, ptr %p, align 4, !tbaa !0, !nontemporal !2, !noundef !3, !unknown !3
  %b = load atomic i32, ptr %q syncscope("agent") acquire, align 8
  store i32 1, ptr %q, align 4, !tbaa !0
  ret i32 %a
}
!0 = !{!1, !1, i64 0}
!1 = !{!"int", !4}
!2 = !{i32 1}
!3 = !{}
!4 = !{!"root"}"#;
const BODY: Block = Block(1);

/// The instructions after an edit, which is given the input's two loads and its store. Each kind
/// of metadata is shown without its node.
fn written(edit: impl FnOnce(&mut Function, [Value; 3])) -> Vec<String> {
    let module =
        Module::read(Llvm::load(None).unwrap(), "test.ll", INPUT.as_bytes(), None).unwrap();
    let (before, binding) = module.lift().swap_remove(0);
    let mut after = before.clone();
    edit(&mut after, std::array::from_fn(|place| before[BODY].insts[place]));
    binding.write_back(&before, &after);
    module.verify().unwrap();
    let text = regex_lite::Regex::new(r" !\d+")
        .unwrap()
        .replace_all(&module.bodies()[0].1, "")
        .into_owned();
    text.lines().filter_map(|line| Some(line.strip_prefix("  ")?.into())).collect()
}

fn append(function: &mut Function, inst: Inst) -> Value {
    let value = function.push(Inst { block: Some(BODY), ..inst });
    let end = function[BODY].insts.len() - 1;
    function[BODY].insts.insert(end, value);
    value
}

#[test]
fn new_loads_and_stores_take_only_the_metadata_that_is_safe() {
    let lines = written(|function, [plain, atomic, _]| {
        let (p, access) = (function.params[0], Access { align: 2, ..Access::default() });
        let load = |op, bits| Inst {
            origin: Some(plain),
            ..Inst::new(op, Type::int(bits), Flags::NONE, &[p])
        };
        let (op, attributes) =
            (Op::Effect(EffectOp::Load(access)), function[plain].attributes.clone());
        append(function, load(op, 32));
        append(function, Inst { attributes: attributes.clone(), ..load(op, 32) });
        let narrow = append(function, Inst { attributes, ..load(op, 16) });
        append(function, Inst { origin: None, ..load(function[atomic].op, 64) });
        let store = Op::Effect(EffectOp::Store(Access { volatile: true, ..access }));
        append(
            function,
            Inst { origin: Some(plain), ..Inst::new(store, Type::VOID, Flags::NONE, &[narrow, p]) },
        );
    });
    let new = [
        "%0 = load i32, ptr %p, align 2, !nontemporal",
        "%1 = load i32, ptr %p, align 2, !tbaa, !nontemporal, !noundef",
        "%2 = load i16, ptr %p, align 2, !nontemporal",
        r#"%3 = load atomic i64, ptr %p syncscope("agent") acquire, align 8"#,
        "store volatile i16 %2, ptr %p, align 2",
    ];
    assert_eq!(lines[4..9], new);
}

#[test]
fn loads_and_stores_move_and_go() {
    let lines = written(|function, [plain, atomic, store]| {
        function[BODY].insts.drain(..3);
        function[Block::ENTRY].insts.splice(0..0, [store, plain]);
        for value in [store, plain] {
            (function[value].block, function[value].moved) = (Some(Block::ENTRY), true);
        }
        function[plain].attributes.take_if(|it| it.imply_ub());
        function[atomic].block = None;
    });
    let moved =
        ["store i32 1, ptr %q, align 4, !tbaa", "%a = load i32, ptr %p, align 4, !nontemporal"];
    assert_eq!(lines, [moved, ["br label %body", "ret i32 %a"]].concat());
}

#[test]
fn a_peeled_loop_keeps_its_calls_and_its_metadata() {
    let text = "define i32 @f(i32 %n) {
        entry: br label %loop
        loop:  %i = phi i32 [0, %entry], [%next, %loop]
               %next = tail call fastcc noundef i32 @g(i32 signext %i)
               %more = icmp ult i32 %next, %n
               br i1 %more, label %loop, label %done, !llvm.loop !0
        done:  ret i32 %next
        }
        declare fastcc i32 @g(i32 signext)
        !0 = distinct !{!0}";
    let module = Module::read(Llvm::load(None).unwrap(), "test.ll", text.as_bytes(), None).unwrap();
    let (before, binding) = module.lift().swap_remove(0);
    let mut editor = Editor::new(before.clone());
    let peeled = editor.copy_blocks(&[BODY], 1, |editor, copies| {
        let first = copies[0].block(BODY);
        editor.redirect_to_copy(Block::ENTRY, BODY, first)?;
        editor.redirect_to_copy(first, first, BODY)
    });
    assert!(peeled.is_some() && editor.legalize(0));
    binding.write_back(&before, &editor.finish());
    module.verify().unwrap();
    let body = &module.bodies()[0].1;
    for (part, count) in [
        ("tail call fastcc noundef i32 @g(i32 signext 0)", 1),
        ("@g(", 2),
        ("phi", 2),
        ("!llvm.loop", 1),
        ("label %loop, label %done, !llvm.loop", 1),
    ] {
        assert_eq!(body.matches(part).count(), count, "{part} in {body}");
    }
}
