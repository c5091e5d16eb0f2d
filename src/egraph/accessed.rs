//! A pointer is not null below an access of it, or of an address in its bounds.
//!
//! ```text
//! %field = getelementptr inbounds i8, ptr %p, i64 8
//! %x = load i32, ptr %field
//! %missing = icmp eq ptr %p, null                      =>  false
//! ```

use crate::ir::{Editor, Flags, Limit, Op, Position, Value};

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

/// The pointer that an instruction compares with null, if an access above shows that it is not.
pub fn tested_though_accessed(editor: &Editor, test: Value) -> Option<Value> {
    let (Op::ICmp(_), &[pointer, null]) = (editor[test].op, &editor[test].args[..]) else {
        return None;
    };
    let is_known = editor[null].op == Op::Null
        && editor.traits.is_null_invalid(editor[pointer].ty)
        && !editor[pointer].op.is_constant()
        && is_accessed(editor, pointer, editor.position(test), 2);
    is_known.then_some(pointer)
}
