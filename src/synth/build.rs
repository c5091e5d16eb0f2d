//! Puts a guess into the function that it was cut from.

use super::cut::Cut;
use super::guess::{Guess, Step};
use super::problem::{Nodes, each, has};
use crate::ir::{Editor, Flags, Inst, Op, Path, Position, Scalar, Type, Value};

struct Builder<'a> {
    cut: &'a Cut,
    guess: &'a Guess,
    editor: &'a mut Editor,
    at: Position,
    /// For each node, and then each step.
    built: Vec<Option<Value>>,
}

impl Cut {
    /// Gives the root's uses to the guess.
    pub fn replace(&self, editor: &mut Editor, guess: &Guess) -> Option<()> {
        editor.is_live(self.site.root).then_some(())?;
        let new = self.build(editor, guess)?;
        if new != self.site.root {
            editor.replace(self.site.root, new);
        }
        Some(())
    }

    /// A value that is the guess at the cut's place.
    pub fn build(&self, editor: &mut Editor, guess: &Guess) -> Option<Value> {
        let built = vec![None; self.values.len() + guess.steps.len()];
        let mut builder = Builder { cut: self, guess, at: self.site.place(editor), editor, built };
        // The root's own copy reads nothing more often than the root does.
        let is_copy = *guess == Guess::identity(&self.problem);
        builder.relax(guess.frozen | if is_copy { 0 } else { guess.unsteady(&self.problem) })?;
        let Some([old, new]) = guess.bypass else { return builder.value(guess.result) };
        let old = self.values[old]?;
        let new = match builder.built[new].or(self.values[new]) {
            Some(value) => value,
            None => Some(new)
                .filter(|&it| self.problem.slice.nodes[it].args.is_empty())
                .and_then(|it| builder.value(it))?,
        };
        editor.is_available(new, editor.position(old)).then(|| editor.replace(old, new))?;
        Some(self.site.root)
    }
}

impl Builder<'_> {
    /// Takes flags from the values that the guess reads, and lets them read frozen inputs. That only
    /// refines them, so their other users may see it too.
    fn relax(&mut self, frozen: Nodes) -> Option<()> {
        let Self { cut, guess, editor, built, .. } = self;
        let mut freezes = Vec::new();
        for index in each(frozen) {
            let input = cut.values[index].filter(|&it| !editor[it].op.is_constant())?;
            built[index] =
                Some(editor.freeze(input, editor.before_uses(input, editor.home(input)))?);
            freezes.extend(built[index].map(|freeze| (input, freeze)));
        }
        for index in each(guess.cone(&cut.problem)) {
            let is_op = !cut.problem.slice.nodes[index].args.is_empty();
            let Some(value) = cut.values[index].filter(|_| is_op) else { continue };
            if has(guess.bare, index) {
                editor.set_flags(value, Flags::NONE);
            }
            let is_field = matches!(editor[value].op, Op::ExtractValue(_));
            let reader = if is_field { editor[value].args[0] } else { value };
            for (slot, arg) in editor[reader].args.clone().into_iter().enumerate() {
                if let Some(&(_, freeze)) = freezes.iter().find(|pair| pair.0 == arg) {
                    editor.is_available(freeze, editor.use_position(reader, slot)).then_some(())?;
                    editor.set_operand(reader, slot, freeze);
                }
            }
        }
        Some(())
    }

    fn value(&mut self, index: usize) -> Option<Value> {
        let (cut, nodes) = (self.cut, &self.cut.problem.slice.nodes);
        let existing = cut.values.get(index).copied().flatten();
        let existing = existing.filter(|&it| self.editor.is_available(it, self.at));
        if let Some(value) = self.built[index].or(existing) {
            return Some(value);
        }
        let (op, flags, width, args) = match nodes.get(index) {
            Some(_) if !has(cut.problem.usable, index) => return None,
            Some(node) if has(self.guess.bare, index) => {
                (node.op, Flags::NONE, node.width, &node.args[..])
            }
            Some(node) => (node.op, node.flags, node.width, &node.args[..]),
            None => {
                let Step(op, width, args) = &self.guess.steps[index - nodes.len()];
                (*op, self.guess.flags(index - nodes.len()), *width, &args[..])
            }
        };
        let args: Vec<Value> = args.iter().map(|&arg| self.value(arg)).collect::<Option<_>>()?;
        let ty = self.editor[cut.site.root].ty.with_width(width);
        let value = match op {
            Op::Int(_) => self.editor.constant(op, ty),
            Op::Select => self.insert(op, flags, self.editor[args[1]].ty, &args)?,
            Op::WithOverflow(_) => {
                let pair = self.pair(op, &args)?;
                self.insert(Op::ExtractValue(Path::single(1)), flags, ty, &[pair])?
            }
            _ => self.insert(op, flags, ty, &args)?,
        };
        self.built[index] = Some(value);
        Some(value)
    }

    /// The result of an overflow intrinsic, which the function may have already.
    fn pair(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        let (editor, ty) = (&*self.editor, self.editor[args[0]].ty);
        let is_it = |&&other: &&Value| {
            (editor[other].op, &editor[other].args[..]) == (op, args)
                && editor[other].attributes.is_none()
                && editor.is_available(other, self.at)
        };
        let known = editor.users(args[0]).iter().find(is_it).copied();
        let pair = Type::of(Scalar::Checked(ty.lane_bits() as u8));
        known.or_else(|| (!ty.is_vector()).then(|| self.insert(op, Flags::NONE, pair, args))?)
    }

    fn insert(&mut self, op: Op, flags: Flags, ty: Type, args: &[Value]) -> Option<Value> {
        let at = self.editor.outside_loops(args, self.at);
        let value = self.editor.insert(Inst::new(op, ty, flags, args), self.cut.site.root, at)?;
        (!self.editor.may_trap(value)).then_some(value)
    }
}
