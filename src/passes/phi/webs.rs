//! A web of phis that carries one field of some aggregates becomes a web of the aggregates.
//!
//! ```text
//! %x = extractvalue %a, 0            ->  %w = phi [%a, %then], [%b, %else]
//! %y = extractvalue %b, 0                %p = extractvalue %w, 0
//! %p = phi [%x, %then], [%y, %else]
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use super::simplify_cycles::merge_with_twin;
use crate::edit::{Bar, Transaction};
use crate::ir::{Args, Editor, Limit, Op, Path, Type, Value};
use crate::passes::{Context, Pass};
use crate::rules::RuleId;

const PHI_WEB: RuleId = RuleId { name: "phi-web", family: "extractvalue" };

const MAX_PHIS: Limit = Limit::new("web-phis", 256);
/// The webs of an aggregate with more users are only tried one by one.
const MAX_FIELDS: Limit = Limit::new("web-fields", 8);

/// Phis that feed each other, and otherwise only like extractvalues.
struct Web {
    phis: Vec<Value>,
    members: FxHashSet<Value>,
    path: Path,
    aggregate: Type,
}

pub struct PhiWebs;

impl Pass for PhiWebs {
    fn name_and_rules(&self) -> (&'static str, &'static [RuleId]) {
        ("phi-webs", &[PHI_WEB])
    }

    fn run(&self, transaction: &mut Transaction, _: &Context) {
        let is_field = |value: &Value| matches!(transaction.editor[*value].op, Op::ExtractValue(_));
        let fields: Vec<Value> =
            transaction.editor.schedule().into_iter().filter(is_field).collect();
        let mut seen = FxHashSet::default();
        for field in fields {
            let Some(seed) = first_phi(&transaction.editor, field) else { continue };
            if !seen.insert(seed) {
                continue;
            }
            let Some(web) = Web::around(&transaction.editor, seed, field) else { continue };
            seen.extend(web.phis.iter().copied());
            if !transaction.attempt_with(PHI_WEB, Bar::Tidying, |editor| web.rewrite(editor)) {
                transaction.attempt_with(PHI_WEB, Bar::Tidying, |editor| {
                    rewrite_all_fields(editor, editor[field].args[0])
                });
            }
        }
    }
}

fn first_phi(editor: &Editor, field: Value) -> Option<Value> {
    editor.users(field).iter().copied().filter(|&user| editor[user].op == Op::Phi).min()
}

/// The aggregates' phis carry all fields, so they may pay only once they have replaced several webs.
fn rewrite_all_fields(editor: &mut Editor, aggregate: Value) -> Option<()> {
    let users = editor.users(aggregate);
    let mut fields = MAX_FIELDS.allows(users.len()).then(|| users.to_vec())?;
    fields.sort_unstable();
    let mut webs = 0;
    for field in fields {
        if let Some(seed) = first_phi(editor, field)
            && let Some(web) = Web::around(editor, seed, field)
        {
            web.rewrite(editor)?;
            webs += 1;
        }
    }
    (webs > 1).then_some(())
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
                    Op::Phi if MAX_PHIS.allows(self.phis.len() + 1) => self.add(arg),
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
            wholes.insert(
                phi,
                editor.add(Op::Phi, self.aggregate, &args, phi, editor.position(phi))?,
            );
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
            let (op, at) = (Op::ExtractValue(self.path), editor.place_of(phi));
            fields.push((phi, editor.add(op, editor[phi].ty, &[wholes[&phi]], phi, at)?));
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
            merge_with_twin(editor, wholes[phi]);
        }
        (editor.growth_since(start) <= 0).then_some(())
    }
}
