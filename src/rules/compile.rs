//! Turns forms into typed rules.

use super::hints;
use super::reader::{Diagnostic, Form, Place, Shape};
use super::typing::Typing;
use super::vocabulary::{
    CHECKED, COMPARISONS, FLAGS, INTEGER_OPS, SHORTHANDS, WORDS, allowed_flags, arity, field_named,
    op_named, without_flags,
};
use super::{Condition, Direction, Literal, Rule, Term, TermKind, TypeRule, TypeVar, Var, VarInfo};
use crate::ir::{Flags, Op, Path, Type};
use crate::text::suggestion;

/// Matching tries both orders of each commutative op, so a side must stay small.
const MAX_TERMS: usize = 256;

const RULE_SHAPE: &str =
    "a rule is `(rule NAME LEFT => RIGHT)`, then any number of `(if CONDITION...)`";

/// Compiles the items after `rule`. The caller fills in where the rule comes from.
pub fn compile(items: &[Form], place: Place) -> Result<Rule, Diagnostic> {
    if let Some(first) = items.first().filter(|first| first.atom().is_none()) {
        return first
            .place
            .error("expected the rule's name before this, as in `(rule my-fold ...`");
    }
    let [name, left, arrow, right, clauses @ ..] = items else { return place.error(RULE_SHAPE) };
    let is_name =
        |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let Some(name) = name.atom().filter(is_name) else {
        return name
            .place
            .error("expected the rule's name, made of letters, digits, `-`, `_` and `.`");
    };
    let direction = match arrow.atom() {
        Some("=>") => Direction::Refines,
        Some("==") => Direction::Equal,
        Some("<=>") => Direction::BothWays,
        _ => {
            return arrow
                .place
                .error(format!("expected `=>`, `==` or `<=>`{}", hints::arrow(arrow)));
        }
    };
    let mut compiler =
        Compiler { typing: Typing::default(), vars: Vec::new(), may_bind: true, terms: 0 };
    let left_term = compiler.term(left)?;
    compiler.may_bind = false;
    let right_term = compiler.term(right)?;
    compiler.typing.unify(left_term.ty, right_term.ty, right.place)?;
    compiler.typing.forwarded(left_term.ty);
    let mut conditions = Vec::new();
    for clause in clauses {
        let Some(("if", tests @ [_, ..])) = clause.call() else {
            return clause
                .place
                .error(format!("expected `(if CONDITION...)`{}", hints::clause(clause)));
        };
        for test in tests {
            conditions.push(compiler.condition(test)?);
        }
    }
    compiler.check_searchable(&left_term, &conditions, left.place)?;
    if direction == Direction::BothWays {
        compiler.check_searchable(&right_term, &conditions, right.place)?;
    }
    if left_term.op() == Some(Op::Freeze) && conditions.iter().any(|it| it.given().is_some()) {
        return left
            .place
            .error("a freeze is replaced for all its users, so its rule cannot have a `given`");
    }
    check_freezes(&left_term, &right_term, direction, left.place)?;
    let mut rule = Rule {
        name: name.into(),
        family: String::new(),
        file: String::new(),
        line: place.line,
        shipped: false,
        widths: super::Widths::NONE,
        direction,
        left: left_term,
        right: right_term,
        conditions,
        vars: compiler.vars,
        types: Vec::new(),
        type_rules: Vec::new(),
    };
    compiler.typing.finish(&mut rule)?;
    Ok(rule)
}

/// All users of a freeze must see one value, so a rule can only replace a freeze as a whole.
fn check_freezes(
    left: &Term,
    right: &Term,
    direction: Direction,
    place: Place,
) -> Result<(), Diagnostic> {
    let count =
        |term: &Term| term.subterms().iter().filter(|term| term.op() == Some(Op::Freeze)).count();
    let allowed = match left.op() {
        Some(Op::Freeze) => count(left) == 1 && direction == Direction::Refines,
        _ => count(left) + count(right) == 0,
    };
    if allowed {
        Ok(())
    } else {
        place.error("a rule with `freeze` must have the form `(freeze ...) => ...`, with no other freeze on the left")
    }
}

struct Compiler {
    typing: Typing,
    vars: Vec<VarInfo>,
    may_bind: bool,
    terms: usize,
}

impl Compiler {
    fn check_searchable(
        &self,
        side: &Term,
        conditions: &[Condition],
        place: Place,
    ) -> Result<(), Diagnostic> {
        if side.op().is_none() {
            return place
                .error("a side that is searched for must be an op, not a variable or a number");
        }
        let searched: Vec<&Term> =
            conditions.iter().filter_map(Condition::given).chain([side]).collect();
        let bound: Vec<Var> = searched.iter().flat_map(|term| term.vars()).collect();
        if let Some(missing) = (0..self.vars.len()).find(|&index| !bound.contains(&Var::new(index)))
        {
            return place.error(format!(
                "with `<=>` this side must bind `{}` too; use `==` or `=>`",
                self.vars[missing].name
            ));
        }
        self.typing.check_determined(&searched)
    }

    fn condition(&mut self, form: &Form) -> Result<Condition, Diagnostic> {
        match form.call() {
            Some(("well-defined", [var])) => Ok(Condition::WellDefined(self.var(var)?)),
            Some(("poison-implies", [cause, effect])) => {
                Ok(Condition::PoisonImplies(self.var(cause)?, self.var(effect)?))
            }
            Some(("well-defined", _)) => form.place.error("`well-defined` takes one variable"),
            Some(("poison-implies", _)) => form.place.error("`poison-implies` takes two variables"),
            Some(("given", [test])) if test.call().is_some() => {
                self.may_bind = true;
                let term = self.test(test);
                self.may_bind = false;
                term.map(Condition::Given)
            }
            Some(("given", _)) => form.place.error("`given` takes one test, such as `(ult ?x ?y)`"),
            _ => self.test(form).map(Condition::Holds),
        }
    }

    fn test(&mut self, form: &Form) -> Result<Term, Diagnostic> {
        let term = self.term(form)?;
        if term.subterms().iter().any(|term| term.op() == Some(Op::Freeze)) {
            return form.place.error("a condition cannot hold a `freeze`");
        }
        let bool = self.typing.fixed(1, form.place);
        self.typing.unify(term.ty, bool, form.place)?;
        Ok(term)
    }

    fn var(&mut self, form: &Form) -> Result<Var, Diagnostic> {
        let Some(name) = form.atom().filter(|name| name.len() > 1 && name.starts_with(['?', '#']))
        else {
            return form.place.error("expected a variable, such as `?x`");
        };
        if name.ends_with(',') {
            return form.place.error("operands are set apart by spaces alone; leave out the comma");
        }
        if let Some(index) = self.vars.iter().position(|var| var.name == name) {
            return Ok(Var::new(index));
        }
        if !self.may_bind {
            let hint = suggestion(name, self.vars.iter().map(|var| var.name.as_str()));
            return form.place.error(format!("`{name}` does not occur on the left side{hint}"));
        }
        let (ty, constant) = (self.typing.fresh(form.place), name.starts_with('#'));
        if constant {
            self.typing.arithmetic(ty);
        }
        self.vars.push(VarInfo { name: name.into(), ty, constant });
        Ok(Var::new(self.vars.len() - 1))
    }

    fn var_type(&mut self, form: &Form) -> Result<TypeVar, Diagnostic> {
        let var = self.var(form)?;
        Ok(self.vars[var.index()].ty)
    }

    fn literal(&mut self, literal: Literal, place: Place) -> Term {
        let ty = self.typing.fresh(place);
        if literal != Literal::Poison {
            self.typing.arithmetic(ty);
        }
        Term { kind: TermKind::Literal(literal), ty }
    }

    fn term(&mut self, form: &Form) -> Result<Term, Diagnostic> {
        let place = form.place;
        self.terms += 1;
        if self.terms > MAX_TERMS {
            return place.error(format!("the rule has more than {MAX_TERMS} terms"));
        }
        match (&form.shape, form.call()) {
            (Shape::Atom(atom), _) if atom.starts_with(['?', '#']) => {
                let var = self.var(form)?;
                Ok(Term { kind: TermKind::Var(var), ty: self.vars[var.index()].ty })
            }
            (Shape::Atom(atom), _) => self.word(atom, place),
            (_, Some(("as", [ty, inner]))) => {
                let term = self.term(inner)?;
                let width = ty.atom().and_then(|name| name.strip_prefix('i')?.parse::<u32>().ok());
                let ty = match width {
                    Some(width @ 1..=Type::MAX_INT_BITS) => self.typing.fixed(width, place),
                    Some(_) => {
                        return ty
                            .place
                            .error(format!("widths go from i1 to i{}", Type::MAX_INT_BITS));
                    }
                    None => self.var_type(ty)?,
                };
                self.typing.unify(term.ty, ty, place)?;
                Ok(term)
            }
            (_, Some(("width", [var]))) => {
                let ty = self.var_type(var)?;
                self.typing.arithmetic(ty);
                Ok(self.literal(Literal::Width(ty), place))
            }
            (_, Some(("not", [inner]))) => {
                let args = vec![self.term(inner)?, self.literal(Literal::Int(-1), place)];
                self.apply(Op::Xor, Flags::NONE, args, place)
            }
            (_, Some(("neg", [inner]))) => {
                let args = vec![self.literal(Literal::Int(0), place), self.term(inner)?];
                self.apply(Op::Sub, Flags::NONE, args, place)
            }
            (_, Some(("as", _))) => place.error("`as` takes a type or a variable, then a term"),
            (_, Some((name @ ("width" | "not" | "neg"), _))) => {
                place.error(format!("`{name}` takes 1 operand"))
            }
            (_, Some((name, operands))) => self.call(name, operands, place),
            _ => place.error("expected an op's name after `(`"),
        }
    }

    fn word(&mut self, word: &str, place: Place) -> Result<Term, Diagnostic> {
        let literal = match word {
            "true" | "false" => {
                let kind = TermKind::Literal(Literal::Int((word == "true").into()));
                return Ok(Term { kind, ty: self.typing.fixed(1, place) });
            }
            "int-min" => Literal::SignedMin,
            "int-max" => Literal::SignedMax,
            "poison" => Literal::Poison,
            _ => {
                match word
                    .strip_prefix("0x")
                    .map_or_else(|| word.parse(), |hex| i128::from_str_radix(hex, 16))
                {
                    Ok(number) => Literal::Int(number),
                    Err(_) => {
                        let hint = hints::word(word, &WORDS);
                        return place.error(format!("`{word}` is no number of up to 127 bits, `?variable` or `#constant`{hint}"));
                    }
                }
            }
        };
        Ok(self.literal(literal, place))
    }

    fn call(&mut self, name: &str, operands: &[Form], place: Place) -> Result<Term, Diagnostic> {
        let (base, flags) = without_flags(name);
        let (op, field) = (op_named(base), field_named(base));
        let Some(op) = op else {
            let known = INTEGER_OPS
                .into_iter()
                .chain(COMPARISONS.map(|entry| entry.0))
                .chain(CHECKED.iter().flat_map(|entry| entry.0));
            let hint = hints::op(
                name,
                operands,
                known
                    .chain(SHORTHANDS)
                    .chain(["well-defined", "poison-implies", "given"])
                    .collect(),
            );
            return place.error(format!("unknown op `{name}`{hint}"));
        };
        if let Some((flag, _)) =
            FLAGS.iter().find(|flag| (flags - allowed_flags(op)).contains(flag.1))
        {
            return place.error(format!(
                "`{base}` has no flag `{flag}`{}",
                hints::flags(allowed_flags(op))
            ));
        }
        if operands.len() != arity(op) {
            let plural = if arity(op) == 1 { "" } else { "s" };
            return place.error(format!(
                "`{base}` takes {} operand{plural}, not {}{}",
                arity(op),
                operands.len(),
                hints::operands(name, operands)
            ));
        }
        let args = operands.iter().map(|operand| self.term(operand)).collect::<Result<_, _>>()?;
        let term = self.apply(op, flags, args, place)?;
        let Some((index, _)) = field else { return Ok(term) };
        let ty = if index == 0 { term.ty } else { self.typing.fixed(1, place) };
        let op = Op::ExtractValue(Path::single(index as u16));
        Ok(Term { kind: TermKind::Apply { op, flags, args: vec![term] }, ty })
    }

    fn apply(
        &mut self,
        op: Op,
        flags: Flags,
        args: Vec<Term>,
        place: Place,
    ) -> Result<Term, Diagnostic> {
        let typing = &mut self.typing;
        let alike = &args[usize::from(op == Op::Select)..];
        let operand = alike[0].ty;
        alike.iter().try_for_each(|arg| typing.unify(operand, arg.ty, place))?;
        match op {
            Op::Select | Op::Freeze => typing.forwarded(operand),
            Op::ICmp(_) => typing.compared(operand),
            _ => typing.arithmetic(operand),
        }
        let ty = match op {
            Op::ICmp(_) => typing.fixed(1, place),
            Op::Trunc | Op::ZExt | Op::SExt | Op::UCmp | Op::SCmp => {
                let result = typing.fresh(place);
                typing.arithmetic(result);
                result
            }
            _ => operand,
        };
        match op {
            Op::Select => {
                let bool = typing.fixed(1, place);
                typing.unify(args[0].ty, bool, place)?;
            }
            Op::Trunc => typing.require(TypeRule::Narrower(ty, operand), place),
            Op::ZExt | Op::SExt => typing.require(TypeRule::Narrower(operand, ty), place),
            Op::UCmp | Op::SCmp => typing.require(TypeRule::AtLeastTwoBits(ty), place),
            Op::Bswap => typing.require(TypeRule::WholeBytePairs(ty), place),
            _ => {}
        }
        Ok(Term { kind: TermKind::Apply { op, flags, args }, ty })
    }
}
