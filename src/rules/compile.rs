//! Turns forms into typed rules.

use index_vec::IndexVec;

use super::reader::{Diagnostic, Form, Place, Shape};
use super::spelling::{
    WORDS, allowed_flags, arity, field_named, flag_words, op_named, op_word, without_flags,
};
use super::typing::{Typing, Uses};
use super::{
    Condition, Direction, FORMATS, Literal, Rule, Term, TermKind, TypeRule, TypeVar, Var, VarInfo,
};
use super::{hints, shapes};
use crate::ir::{Flags, Op, PureId, Type};
use crate::text::{counted, suggestion};

/// Matching tries both orders of each commutative op, so a side must stay small.
const MAX_TERMS: usize = 256;

const RULE_SHAPE: &str =
    "a rule is `(rule NAME LEFT => RIGHT)`, then any number of `(if CONDITION...)`";

/// Compiles the items after `rule`. The caller fills in where the rule comes from.
pub fn compile(items: &[Form], place: Place) -> Result<Rule, Diagnostic> {
    if let Some(first) = items.first().filter(|first| first.atom().is_none()) {
        return first.error("expected the rule's name before this, as in `(rule my-fold ...`");
    }
    let [name, left, arrow, right, clauses @ ..] = items else { return place.error(RULE_SHAPE) };
    let is_name =
        |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let Some(name) = name.atom().filter(is_name) else {
        return name.error("expected the rule's name, made of letters, digits, `-`, `_` and `.`");
    };
    let direction = match arrow.atom() {
        Some("=>") => Direction::Refines,
        Some("==") => Direction::Equal,
        Some("<=>") => Direction::BothWays,
        _ => {
            return arrow.error(format!("expected `=>`, `==` or `<=>`{}", hints::arrow(arrow)));
        }
    };
    let mut compiler = Compiler { may_bind: true, ..Compiler::default() };
    let left_term = compiler.term(left)?;
    compiler.may_bind = false;
    let mut conditions = Vec::new();
    for clause in clauses {
        let Some(("if", tests @ [_, ..])) = clause.call() else {
            return clause.error(format!("expected `(if CONDITION...)`{}", hints::clause(clause)));
        };
        for test in tests {
            conditions.push(compiler.condition(test)?);
        }
    }
    // It may use what a `given` has bound.
    let right_term = compiler.term(right)?;
    compiler.typing.unify(left_term.ty, right_term.ty, right.place)?;
    compiler.typing.note(left_term.ty, Uses::FORWARDED);
    compiler.check_searchable(&left_term, &conditions, left)?;
    if direction == Direction::BothWays {
        compiler.check_searchable(&right_term, &conditions, right)?;
    }
    if left_term.op() == Some(Op::Freeze) && conditions.iter().any(|it| it.given().is_some()) {
        return left
            .error("a freeze is replaced for all its users, so its rule cannot have a `given`");
    }
    // All users of a freeze must see one value, so a rule can only replace a freeze as a whole.
    let freezes_are_right = match left_term.op() {
        Some(Op::Freeze) => left_term.count(Op::Freeze) == 1 && direction == Direction::Refines,
        _ => left_term.count(Op::Freeze) + right_term.count(Op::Freeze) == 0,
    };
    if !freezes_are_right {
        return left.error("a rule with `freeze` must have the form `(freeze ...) => ...`, with no other freeze on the left");
    }
    let varies =
        |term: &&Term| matches!(term.kind, TermKind::Apply { op, flags, .. } if op.may_vary(flags));
    if direction != Direction::Refines
        && [&left_term, &right_term].iter().any(|it| it.subterms().iter().any(varies))
    {
        return arrow
            .error("float arithmetic may give any NaN, so its rules hold one way; write `=>`");
    }
    let has_load = |side: &Term| side.count(Op::LOAD) > 0;
    if has_load(&right_term) && !has_load(&left_term) {
        return right.error("this side loads, so the other must too, or the memory is not known");
    }
    let has_recurrence = |side: &Term| side.count(Op::RECURRENCE) > 0;
    let is_given = conditions.iter().filter_map(Condition::given).any(has_recurrence);
    let is_backward = direction == Direction::BothWays && has_recurrence(&left_term);
    if has_recurrence(&left_term) != has_recurrence(&right_term)
        && (is_backward || has_recurrence(&right_term))
        && !is_given
    {
        return right
            .error("one side has a `rec`, so the other must too, or the loop is not known");
    }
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
        moves_lanes: false,
        vars: compiler.vars,
        types: IndexVec::new(),
        type_rules: Vec::new(),
    };
    compiler.typing.finish(&mut rule)?;
    shapes::infer(&mut rule).or_else(|cause| left.error(cause))?;
    Ok(rule)
}

#[derive(Default)]
struct Compiler {
    typing: Typing,
    vars: IndexVec<Var, VarInfo>,
    /// Whether a new variable may appear: on the left side, and in a `given`.
    may_bind: bool,
    terms: usize,
}

impl Compiler {
    fn check_searchable(
        &self,
        side: &Term,
        conditions: &[Condition],
        form: &Form,
    ) -> Result<(), Diagnostic> {
        if side.op().is_none() {
            return form
                .error("a side that is searched for must be an op, not a variable or a number");
        }
        let searched: Vec<&Term> =
            conditions.iter().filter_map(Condition::given).chain([side]).collect();
        let bound: Vec<Var> = searched.iter().flat_map(|term| term.vars()).collect();
        if let Some(missing) = self.vars.indices().find(|var| !bound.contains(var)) {
            let name = &self.vars[missing].name;
            return form
                .error(format!("with `<=>` this side must bind `{name}` too; use `==` or `=>`"));
        }
        self.typing.check_determined(&searched)
    }

    fn condition(&mut self, form: &Form) -> Result<Condition, Diagnostic> {
        match form.call() {
            Some(("well-defined", [var])) => Ok(Condition::WellDefined(self.var(var)?)),
            Some(("poison-implies", [cause, effect])) => {
                Ok(Condition::PoisonImplies(self.var(cause)?, self.var(effect)?))
            }
            Some(("null-is-invalid", [var])) => {
                let pointer = self.var(var)?;
                self.typing.address_of(self.vars[pointer].ty, var.place);
                Ok(Condition::NullIsInvalid(pointer))
            }
            None if let Some(order @ ("little-endian" | "big-endian")) = form.atom() => {
                Ok(Condition::ByteOrder { is_big_endian: order == "big-endian" })
            }
            Some(("null-is-invalid", _)) => form.error("`null-is-invalid` takes one variable"),
            Some(("well-defined", _)) => form.error("`well-defined` takes one variable"),
            Some(("poison-implies", _)) => form.error("`poison-implies` takes two variables"),
            Some(("given", [test])) if test.call().is_some() => {
                self.may_bind = true;
                let term = self.test(test);
                self.may_bind = false;
                term.map(Condition::Given)
            }
            Some(("given", _)) => form.error("`given` takes one test, such as `(ult ?x ?y)`"),
            _ => match self.test(form)? {
                term if term.count(Op::RECURRENCE) > 0 => {
                    form.error("a condition cannot hold a `rec`, unless it is a `given`")
                }
                term => Ok(Condition::Holds(term)),
            },
        }
    }

    fn test(&mut self, form: &Form) -> Result<Term, Diagnostic> {
        let term = self.term(form)?;
        if let Some(op) = [Op::Freeze, Op::LOAD].into_iter().find(|&op| term.count(op) > 0) {
            return form.error(format!("a condition cannot hold a `{}`", op_word(op)));
        }
        let bool = self.typing.fixed(1, form.place);
        self.typing.unify(term.ty, bool, form.place)?;
        Ok(term)
    }

    fn var(&mut self, form: &Form) -> Result<Var, Diagnostic> {
        let Some(name) = form.atom().filter(|name| name.len() > 1 && name.starts_with(['?', '#']))
        else {
            return form.error("expected a variable, such as `?x`");
        };
        if name.ends_with(',') {
            return form.error("operands are set apart by spaces alone; leave out the comma");
        }
        if let Some(var) = self.vars.position(|var| var.name == name) {
            return Ok(var);
        }
        if !self.may_bind {
            let hint = suggestion(name, self.vars.iter().map(|var| var.name.as_str()));
            return form.error(format!("`{name}` does not occur on the left side{hint}"));
        }
        let constant = name.starts_with('#');
        let ty = self.typing.fresh(if constant { Uses::NUMBER } else { Uses::empty() }, form.place);
        Ok(self.vars.push(VarInfo { name: name.into(), ty, constant }))
    }

    fn var_type(&mut self, form: &Form) -> Result<TypeVar, Diagnostic> {
        let var = self.var(form)?;
        Ok(self.vars[var].ty)
    }

    fn literal(&mut self, literal: Literal, place: Place) -> Term {
        let uses = match literal {
            Literal::Poison | Literal::Null => Uses::empty(),
            Literal::Float(_) => Uses::FLOAT,
            _ => Uses::ARITHMETIC,
        };
        let ty = self.typing.fresh(uses, place);
        if literal == Literal::Null {
            self.typing.address_of(ty, place);
        }
        Term::new(TermKind::Literal(literal), ty)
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
                Ok(Term::new(TermKind::Var(var), self.vars[var].ty))
            }
            (Shape::Atom(atom), _) => self.word(atom, place),
            (_, Some(("as", [ty, inner]))) => {
                let term = self.term(inner)?;
                let width = ty.atom().and_then(|name| name.strip_prefix('i')?.parse::<u32>().ok());
                let ty = match width {
                    Some(width @ 1..=Type::MAX_INT_BITS) => self.typing.fixed(width, place),
                    Some(_) => {
                        return ty.error(format!("widths go from i1 to i{}", Type::MAX_INT_BITS));
                    }
                    None if let Some(at) = ["half", "float", "double"]
                        .iter()
                        .position(|&it| ty.atom() == Some(it)) =>
                    {
                        self.typing.of_width(Uses::FLOAT, FORMATS[at].bits(), place)
                    }
                    None if ty.atom() == Some("ptr") => {
                        self.typing.address_of(term.ty, place);
                        term.ty
                    }
                    None => self.var_type(ty)?,
                };
                self.typing.unify(term.ty, ty, place)?;
                Ok(term)
            }
            (_, Some(("width", [var]))) => {
                let ty = self.var_type(var)?;
                self.typing.note(ty, Uses::ARITHMETIC);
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
                return Ok(Term::new(kind, self.typing.fixed(1, place)));
            }
            "int-min" => Literal::SignedMin,
            "int-max" => Literal::SignedMax,
            "poison" => Literal::Poison,
            "null" => Literal::Null,
            _ if (word.contains('.') || word.ends_with("inf"))
                && let Ok(number) = word.parse::<f64>() =>
            {
                Literal::Float(number.to_bits())
            }
            _ => {
                let hex = word.strip_prefix("0x").map(|hex| i128::from_str_radix(hex, 16));
                let Ok(number) = hex.unwrap_or_else(|| word.parse()) else {
                    let hint = hints::word(word, &WORDS);
                    return place.error(format!(
                        "`{word}` is no number of up to 127 bits, `?variable` or `#constant`{hint}"
                    ));
                };
                Literal::Int(number)
            }
        };
        Ok(self.literal(literal, place))
    }

    fn call(&mut self, name: &str, operands: &[Form], place: Place) -> Result<Term, Diagnostic> {
        let (base, flags) = without_flags(name);
        let Some(op) = op_named(base) else {
            return place.error(format!("unknown op `{name}`{}", hints::op(name, operands)));
        };
        let is_wrong = |word: &&str| flag_words(op, allowed_flags(op)).all(|it| it != *word);
        if let Some(flag) = name[base.len()..].split('.').skip(1).find(is_wrong) {
            let hint = hints::flags(op);
            return place.error(format!("`{base}` has no flag `{flag}`{hint}"));
        }
        if operands.len() != arity(op) {
            let (wanted, hint) = (counted(arity(op), "operand"), hints::operands(name, operands));
            return place.error(format!("`{base}` takes {wanted}, not {}{hint}", operands.len()));
        }
        let args = operands.iter().map(|operand| self.term(operand)).collect::<Result<_, _>>()?;
        let term = self.apply(op, flags, args, place)?;
        let Some(op) = field_named(base) else { return Ok(term) };
        let ty = if base.ends_with(".value") { term.ty } else { self.typing.fixed(1, place) };
        Ok(Term::new(TermKind::Apply { op, flags, args: vec![term] }, ty))
    }

    fn apply(
        &mut self,
        op: Op,
        flags: Flags,
        args: Vec<Term>,
        place: Place,
    ) -> Result<Term, Diagnostic> {
        let typing = &mut self.typing;
        if let Op::Gep(_) | Op::PtrMask | Op::PtrToInt | Op::Effect(_) = op {
            let address = typing.address_of(args[0].ty, place);
            args[1..].iter().try_for_each(|bytes| typing.unify(address, bytes.ty, place))?;
            let ty = match op {
                Op::PtrToInt => address,
                Op::Effect(_) => {
                    let loaded = typing.fresh(Uses::FORWARDED, place);
                    typing.require(TypeRule::MultipleOf(loaded, 8), place);
                    loaded
                }
                _ => args[0].ty,
            };
            return Ok(Term::new(TermKind::Apply { op, flags, args }, ty));
        }
        let has_index = matches!(op, Op::ExtractElement | Op::InsertElement);
        if let Some(index) = args.last().filter(|_| has_index) {
            let long = typing.fixed(64, place);
            typing.unify(index.ty, long, place)?;
        }
        let alike = &args[usize::from(op == Op::Select)..args.len() - usize::from(has_index)];
        let operand = alike[0].ty;
        alike.iter().try_for_each(|arg| typing.unify(operand, arg.ty, place))?;
        let uses = match op {
            Op::Select | Op::Freeze => Uses::FORWARDED,
            Op::Bitcast | Op::ExtractElement | Op::InsertElement | Op::Shuffle(_) => Uses::NUMBER,
            Op::UiToFp | Op::SiToFp => Uses::ARITHMETIC,
            _ if op.is_on_floats() => Uses::FLOAT,
            Op::ICmp(_) => Uses::COMPARED,
            _ => Uses::ARITHMETIC,
        };
        typing.note(operand, uses);
        let ty = match op {
            Op::ICmp(_) | Op::FCmp(_) => typing.fixed(1, place),
            Op::Trunc
            | Op::ZExt
            | Op::SExt
            | Op::UCmp
            | Op::SCmp
            | Op::FpTrunc
            | Op::FpExt
            | Op::Bitcast => typing.fresh(uses, place),
            Op::UiToFp | Op::SiToFp => typing.fresh(Uses::FLOAT, place),
            Op::FpToUi | Op::FpToSi | Op::Pure(PureId::FPTOUI_SAT | PureId::FPTOSI_SAT) => {
                typing.fresh(Uses::ARITHMETIC, place)
            }
            _ => operand,
        };
        match op {
            Op::Select => {
                let bool = typing.fixed(1, place);
                typing.unify(args[0].ty, bool, place)?;
            }
            Op::Bitcast => typing.require(TypeRule::SameWidth(operand, ty), place),
            Op::Trunc | Op::FpTrunc => typing.require(TypeRule::Narrower(ty, operand), place),
            Op::ZExt | Op::SExt | Op::FpExt => {
                typing.require(TypeRule::Narrower(operand, ty), place)
            }
            Op::UCmp | Op::SCmp => typing.require(TypeRule::AtLeastTwoBits(ty), place),
            Op::Bswap => typing.require(TypeRule::MultipleOf(ty, 16), place),
            _ => {}
        }
        Ok(Term::new(TermKind::Apply { op, flags, args }, ty))
    }
}
