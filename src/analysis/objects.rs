//! Finds the objects that an address may point into, and tells which of them others can reach.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::address::Base;
use crate::ir::{Block, Editor, EffectKind, Extent, Function, Limit, Op, Value, ValueAttributes};

/// So many pointers are followed from an address to its objects. Beyond that it may point anywhere.
const MAX_POINTERS: Limit = Limit::new("pointers-to-objects", 12);
/// An object from which more pointers are made counts as escaping.
const MAX_DERIVED: Limit = Limit::new("derived-pointers", 4096);

/// The pointers that an address is made from, by offsets and choices. `None` if they are too many.
pub type Roots = Option<SmallVec<[Base; 2]>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Variable,
    /// An `alloca`, or an argument or a result that is `noalias` or `byval`.
    Local,
    Argument,
    /// A fold of integers may have hidden that its object has escaped.
    FromInteger,
    Other,
}

fn kind_of(function: &Function, root: Base) -> Kind {
    let Base::Value(value) = root else { return Kind::Variable };
    let inst = &function[value];
    match inst.op {
        _ if function.effect_kind(value) == Some(EffectKind::Alloca) => Kind::Local,
        _ if inst.has_attributes(|it| it.result.has("noalias") || it.result.has("byval")) => {
            Kind::Local
        }
        Op::Param(_) => Kind::Argument,
        Op::IntToPtr => Kind::FromInteger,
        _ => Kind::Other,
    }
}

pub fn roots_of(function: &Function, base: Base) -> Roots {
    let Base::Value(pointer) = base else { return Some([base].into_iter().collect()) };
    let (mut pointers, mut roots, mut next) =
        (SmallVec::<[Value; 8]>::from_slice(&[pointer]), SmallVec::new(), 0);
    while let Some(&pointer) = pointers.get(next) {
        let inst = &function[pointer];
        let sources = match inst.op {
            Op::Gep(_) => &inst.args[..1],
            Op::Select => &inst.args[1..],
            Op::Phi => &inst.args[..],
            Op::Constant(id) if let Some(global) = function.tables.variables.get(&id) => {
                roots.push(Base::Variable(global.variable));
                &[]
            }
            _ => {
                roots.push(Base::Value(pointer));
                &[]
            }
        };
        MAX_POINTERS.allows(sources.len()).then_some(())?;
        for source in sources {
            if !pointers.contains(source) {
                MAX_POINTERS.allows(pointers.len() + 1).then(|| pointers.push(*source))?;
            }
        }
        next += 1;
    }
    Some(roots)
}

/// The bytes from a base on that exist from its definition until the function returns.
pub fn extent_of(function: &Function, base: Base) -> Option<Extent> {
    match base {
        Base::Variable(id) => Some(function.tables.variables[&id].extent),
        Base::Value(value) => {
            function.effect(value)?.extent.filter(|_| is_in_frame(function, value))
        }
    }
}

/// An `alloca` elsewhere may run again, or be undone by `llvm.stackrestore`.
fn is_in_frame(function: &Function, value: Value) -> bool {
    function[value].block == Some(Block::ENTRY)
        && function.effect(value).is_some_and(|it| it.extent.is_some())
}

/// Whether a callee keeps no copy of the argument through which memory could be accessed.
fn is_only_borrowed(argument: &ValueAttributes) -> bool {
    let harmless =
        ["captures(none)", "captures(address)", "captures(address_is_null)", "nocapture"];
    argument.has("byval") || harmless.iter().any(|it| argument.other.contains(it))
}

/// An answer stays right as the function is edited, since an edit lets nothing escape.
#[derive(Default)]
pub struct Objects {
    escapes: RefCell<FxHashMap<Value, bool>>,
}

impl Objects {
    /// Whether no byte that is written can be reached from both.
    pub fn are_distinct(&self, editor: &Editor, a: Base, b: Base) -> bool {
        use Kind::*;
        let is_unsized = |root| extent_of(editor, root).is_some_and(|it| it.size == 0);
        a != b
            && match (kind_of(editor, a), kind_of(editor, b)) {
                // A GPU's arrays of a size that the launch gives all start at one address.
                (Variable, Variable) if is_unsized(a) && is_unsized(b) => false,
                (Variable | Local, Variable | Local) | (Local, Argument) | (Argument, Local) => {
                    true
                }
                (Local, Other) => self.is_private(editor, a),
                (Other, Local) => self.is_private(editor, b),
                _ => false,
            }
    }

    /// Whether a callee can reach the object only if it is given a pointer into it.
    pub fn is_private(&self, editor: &Editor, root: Base) -> bool {
        let (Base::Value(object), Kind::Local) = (root, kind_of(editor, root)) else {
            return false;
        };
        let is_dynamic =
            editor.effect_kind(object) == Some(EffectKind::Alloca) && !is_in_frame(editor, object);
        !is_dynamic
            && !*self.escapes.borrow_mut().entry(object).or_insert_with(|| escapes(editor, object))
    }

    /// Whether it is private, and ends with the function's frame. No other thread can see it.
    pub fn is_private_slot(&self, editor: &Editor, root: Base) -> bool {
        matches!(root, Base::Value(slot) if is_in_frame(editor, slot))
            && self.is_private(editor, root)
    }
}

fn escapes(editor: &Editor, object: Value) -> bool {
    let (mut seen, mut work) = (FxHashSet::from_iter([object]), vec![object]);
    while let Some(pointer) = work.pop() {
        for (user, slot) in editor.uses(pointer) {
            let is_harmless = match (editor[user].op, editor.effect_kind(user)) {
                (Op::Gep(_) | Op::Select | Op::Phi, _) => {
                    work.extend(seen.insert(user).then_some(user));
                    MAX_DERIVED.allows(seen.len())
                }
                (Op::ICmp(_), _) => true,
                (op, _) if let Some(access) = op.as_access() => {
                    !access.volatile && slot + 1 == editor[user].args.len()
                }
                (_, Some(EffectKind::Call | EffectKind::Invoke | EffectKind::Marker)) => {
                    editor.operand_attributes(user).get(slot).is_some_and(is_only_borrowed)
                }
                _ => false,
            };
            if !is_harmless {
                return true;
            }
        }
    }
    false
}
