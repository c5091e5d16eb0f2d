//! `accessed-pointer`: a pointer is not null below an access of it, or of an address in its bounds.
//!
//! ```text
//! %field = getelementptr inbounds i8, ptr %p, i64 8
//! %x = load i32, ptr %field
//! %missing = icmp eq ptr %p, null                      =>  false
//! ```

use crate::egraph::context::Context;
use crate::egraph::{Graph, Offer, Reason};
use crate::ir::{Editor, Flags, Limit, Op, Position, Type, Value};
use crate::rules::Builtin;

/// So many users of a pointer are looked at, and of each address in its bounds.
const USERS: Limit = Limit::new("users-of-a-tested-pointer", 16);

/// It looks through `steps` GEPs.
fn is_accessed(editor: &Editor, pointer: Value, above: Position, steps: u32) -> bool {
    USERS.take(editor.users(pointer)).any(|&user| {
        let inst = &editor[user];
        let is_step = inst.flags.contains(Flags::INBOUNDS) && steps > 0;
        let is_access = inst.op.as_access().is_some_and(|access| !access.volatile)
            && inst.args.last() == Some(&pointer);
        (is_access || is_step)
            && editor.dominates(editor.position(user), above)
            && (is_access || is_accessed(editor, user, above, steps - 1))
    })
}

/// It holds only below the access, so it is an offer and no edge.
pub fn null_tests(graph: &mut Graph, Context { editor, index, .. }: Context) -> Vec<Offer> {
    let decide = |value: Value| {
        let (Op::ICmp(pred), &[pointer, null]) = (editor[value].op, &editor[value].args[..]) else {
            return None;
        };
        let is_decided = editor[null].op == Op::Null
            && pred.is_equality()
            && editor[value].ty == Type::BOOL
            && editor.traits.is_null_invalid(editor[pointer].ty)
            && !editor[pointer].op.is_constant()
            && is_accessed(editor, pointer, editor.position(value), 2);
        is_decided.then(|| Offer {
            value,
            operand: None,
            class: graph.integer((!pred.holds_when_equal()).into(), Type::BOOL),
            reason: Reason::Builtin(Builtin::AccessedPointer),
        })
    };
    let is_allowed = index.allows(Builtin::AccessedPointer);
    editor.insts().take_while(|_| is_allowed).filter_map(decide).collect()
}
