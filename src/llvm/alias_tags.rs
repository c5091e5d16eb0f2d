//! Reads `!tbaa`, `!alias.scope` and `!noalias` into plain data.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::ffi::*;
use crate::ir::{AliasScope, AliasTags, TypeTag};

/// A tag whose types are nested deeper sets its access apart from no other.
const MAX_NESTING: usize = 64;
/// Nor does a longer list of scopes, since each query would compare two such lists.
const MAX_SCOPES: usize = 64;

/// Reads each node once for a function.
pub(super) struct TagReader {
    kinds: [u32; 4],
    numbers: FxHashMap<LLVMValueRef, u32>,
    type_tags: FxHashMap<LLVMValueRef, Option<Arc<TypeTag>>>,
    scope_lists: FxHashMap<LLVMValueRef, Option<Arc<[AliasScope]>>>,
}

impl TagReader {
    pub fn new(context: LLVMContextRef) -> Self {
        let names = ["tbaa", "alias.scope", "noalias", "invariant.load"];
        let (numbers, type_tags, scope_lists) = Default::default();
        Self { kinds: names.map(|it| metadata_kind(context, it)), numbers, type_tags, scope_lists }
    }

    pub fn forget(&mut self) {
        (self.numbers, self.type_tags, self.scope_lists) = Default::default();
    }

    /// Adds what an access's metadata of this kind says, if anything.
    pub fn read(&mut self, access: LLVMValueRef, kind: u32, tags: &mut AliasTags) {
        // SAFETY: any instruction may be asked.
        let node = unsafe { LLVMGetMetadata(access, kind) };
        match self.kinds.iter().position(|&known| known == kind) {
            Some(0) => tags.tbaa = self.type_tag(node),
            Some(1) => tags.scopes = self.scopes(node),
            Some(2) => tags.noalias = self.scopes(node),
            Some(_) => tags.is_invariant = true,
            None => {}
        }
    }

    fn number(&mut self, node: LLVMValueRef) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry(node).or_insert(next)
    }

    fn type_tag(&mut self, node: LLVMValueRef) -> Option<Arc<TypeTag>> {
        self.type_tags.get(&node).cloned().unwrap_or_else(|| {
            let tag = self.follow_fields(node).map(Arc::new);
            self.type_tags.entry(node).or_insert(tag).clone()
        })
    }

    /// A type is its name, then each field's type and offset. A scalar's one field is its parent.
    fn follow_fields(&mut self, tag: LLVMValueRef) -> Option<TypeTag> {
        let [mut ty, accessed, offset, ..] = node_operands(tag)[..] else { return None };
        let (mut offset, mut path) = (int_value(offset)? as u64, Vec::new());
        while path.len() < MAX_NESTING {
            path.push((self.number(ty), offset));
            let operands = node_operands(ty);
            let Some((&name, fields)) = operands.split_first().filter(|it| !it.1.is_empty()) else {
                return Some(TypeTag { path, accessed: self.number(accessed) });
            };
            // The format with sizes starts with the parent.
            node_operands(name).is_empty().then_some(())?;
            let start = |field: &[LLVMValueRef]| {
                field.get(1).and_then(|&it| int_value(it)).unwrap_or(0) as u64
            };
            let field = fields.chunks(2).rfind(|field| start(field) <= offset)?;
            (ty, offset) = (field[0], offset - start(field));
        }
        None
    }

    fn scopes(&mut self, list: LLVMValueRef) -> Option<Arc<[AliasScope]>> {
        self.scope_lists.get(&list).cloned().unwrap_or_else(|| {
            let all = node_operands(list);
            let scope = |&scope: &LLVMValueRef| {
                let domain = *node_operands(scope).get(1)?;
                Some(AliasScope { domain: self.number(domain), number: self.number(scope) })
            };
            let scopes = (all.len() <= MAX_SCOPES).then(|| all.iter().map(scope).collect());
            self.scope_lists.entry(list).or_insert(scopes.flatten()).clone()
        })
    }
}
