//! A web of phis that carries one field of some aggregates becomes a web of the aggregates.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::extract::Ledger;
use crate::ir::{Args, Editor, Flags, Inst, Op, Path, Type, Value};
use crate::rules::Builtin;

const MAX_PHIS: usize = 256;

/// Phis that feed each other, and otherwise only like extractvalues.
struct Web {
    phis: Vec<Value>,
    members: FxHashSet<Value>,
    path: Path,
    aggregate: Type,
}

pub fn rewrite_webs(ledger: &mut Ledger) {
    let is_field = |value: &Value| matches!(ledger.editor[*value].op, Op::ExtractValue(_));
    let fields: Vec<Value> = ledger.editor.schedule().into_iter().filter(is_field).collect();
    let mut seen = FxHashSet::default();
    for field in fields {
        let Some(&seed) = ledger
            .editor
            .users(field)
            .iter()
            .filter(|&&user| ledger.editor[user].op == Op::Phi)
            .min()
        else {
            continue;
        };
        if !seen.insert(seed) {
            continue;
        }
        let Some(web) = Web::around(&ledger.editor, seed, field) else { continue };
        seen.extend(web.phis.iter().copied());
        ledger.attempt_tidying(Builtin::PhiWeb, |editor| web.rewrite(editor));
    }
}

impl Web {
    fn around(editor: &Editor, seed: Value, field: Value) -> Option<Self> {
        let Op::ExtractValue(path) = editor[field].op else { return None };
        let (members, aggregate) = (FxHashSet::default(), editor[editor[field].args[0]].ty);
        let mut web = Self { phis: Vec::new(), members, path, aggregate };
        web.take_in(editor, seed)?;
        // Phis further on belong to it too, if all that they merge does.
        let (mut next, mut tried) = (0, FxHashSet::default());
        while let Some(&phi) = web.phis.get(next) {
            let mut users: Vec<Value> = editor
                .users(phi)
                .iter()
                .copied()
                .filter(|&user| editor[user].op == Op::Phi)
                .collect();
            users.sort_unstable();
            for user in users {
                let size = web.phis.len();
                let is_new = !web.members.contains(&user) && tried.insert(user);
                if is_new && web.take_in(editor, user).is_none() {
                    web.phis.drain(size..).for_each(|phi| _ = web.members.remove(&phi));
                }
            }
            next += 1;
        }
        Some(web)
    }

    fn add(&mut self, phi: Value) {
        self.phis.push(phi);
        self.members.insert(phi);
    }

    /// Adds a phi and all the phis that feed it, unless something else feeds them.
    fn take_in(&mut self, editor: &Editor, phi: Value) -> Option<()> {
        let mut next = self.phis.len();
        self.add(phi);
        while let Some(&phi) = self.phis.get(next) {
            for &arg in &editor[phi].args {
                match editor[arg].op {
                    Op::Phi if self.members.contains(&arg) => {}
                    Op::Phi if self.phis.len() < MAX_PHIS => self.add(arg),
                    Op::ExtractValue(path)
                        if path == self.path
                            && editor[editor[arg].args[0]].ty == self.aggregate => {}
                    Op::Poison | Op::Undef => {}
                    _ => return None,
                }
            }
            next += 1;
        }
        Some(())
    }

    fn rewrite(&self, editor: &mut Editor) -> Option<()> {
        let start = editor.journal().len();
        let placeholder = editor.constant(Op::Poison, self.aggregate);
        let mut wholes: FxHashMap<Value, Value> = FxHashMap::default();
        for &phi in &self.phis {
            let args: Args = editor[phi].args.iter().map(|_| placeholder).collect();
            let inst = Inst {
                origin: Some(editor.origin_of(phi)),
                ..Inst::new(Op::Phi, self.aggregate, Flags::NONE, &args)
            };
            wholes.insert(phi, editor.insert(inst, editor.position(phi))?);
        }
        for &phi in &self.phis {
            for (slot, arg) in editor[phi].args.clone().into_iter().enumerate() {
                let whole = match editor[arg].op {
                    Op::Phi => wholes[&arg],
                    Op::ExtractValue(_) => editor[arg].args[0],
                    open => editor.constant(open, self.aggregate),
                };
                editor.set_operand(wholes[&phi], slot, whole);
            }
        }
        let mut fields = Vec::new();
        for &phi in self
            .phis
            .iter()
            .filter(|&&phi| editor.users(phi).iter().any(|user| !wholes.contains_key(user)))
            .collect::<Vec<_>>()
        {
            let inst = Inst {
                origin: Some(editor.origin_of(phi)),
                ..Inst::new(
                    Op::ExtractValue(self.path),
                    editor[phi].ty,
                    Flags::NONE,
                    &[wholes[&phi]],
                )
            };
            fields.push((phi, editor.insert(inst, editor.place_of(phi))?));
        }
        for &(phi, field) in &fields {
            editor.replace(phi, field);
        }
        // What is left of the old web only feeds itself.
        for &phi in &self.phis {
            if editor.is_live(phi) {
                let poison = editor.constant(Op::Poison, editor[phi].ty);
                editor.replace(phi, poison);
            }
        }
        for phi in &self.phis {
            super::cycles::merge_with_twin(editor, wholes[phi]);
        }
        (editor.growth_since(start) <= 0).then_some(())
    }
}
