//! Proves what synthesis has guessed, with the methods that prove rules.

use super::methods::{Methods, Question};
use crate::ir::Op;
use crate::ir::slice::{Claim, Datum, Domain, Node, Verdict};
use crate::prove::semantics::integer::{Computed, compute, division_traps, overflows};
use crate::prove::smt::{Answer, Solver, SolverError, Term, Terms};

/// `None` if the clock has ended a query before its steps did, which depends on the machine.
pub fn check_claim(
    solver: &Solver,
    Claim { slice, replacement }: &Claim,
    mut steps: u64,
) -> Result<Option<Verdict>, SolverError> {
    let t = &Terms::new();
    let variable = |domain: &Domain| Computed { bits: t.fresh(domain.width), poison: t.fresh(1) };
    let inputs: Vec<Computed> = slice.inputs.iter().map(variable).collect();
    let variables: Vec<Term> = inputs.iter().flat_map(|it| [it.bits, it.poison]).collect();
    let restricted = |(input, domain): (&Computed, &Domain)| match domain.may_be_poison {
        true => *input,
        false => Computed { poison: Term::FALSE, ..*input },
    };
    let inputs: Vec<Computed> = inputs.iter().zip(&slice.inputs).map(restricted).collect();
    let mut values = Vec::new();
    for node in &slice.nodes {
        let Some(value) = meaning(t, node, &inputs, &values) else {
            return Ok(Some(Verdict::Unknown));
        };
        values.push(value);
    }
    let (old, new) = (values[slice.root], values[*replacement]);
    let admitted = inputs.iter().zip(&slice.inputs).map(|(&it, domain)| is_within(t, it, domain));
    let assumed = slice.assumed.iter().map(|&it| t.and(t.not(values[it].poison), values[it].bits));
    let premise = t.and(t.all(admitted.chain(assumed)), t.not(old.poison));
    let formula = t.and(premise, t.or(new.poison, t.ne(old.bits, new.bits)));
    let mut methods = Methods::new(solver);
    Ok(match methods.decide(Question { terms: t, variables: &variables, formula }, &mut steps)? {
        Answer::Impossible => Some(Verdict::Proved),
        Answer::Possible(values) => {
            let datum = |(pair, domain): (&[u128], &Domain)| Datum {
                bits: pair[0],
                is_poison: domain.may_be_poison && pair[1] == 1,
            };
            Some(Verdict::Refuted(values.chunks(2).zip(&slice.inputs).map(datum).collect()))
        }
        Answer::Unknown => (!methods.was_late).then_some(Verdict::Unknown),
    })
}

fn is_within(t: &Terms, Computed { bits, poison }: Computed, domain: &Domain) -> Term {
    let known = t.is(t.and(bits, t.like(bits, domain.zeros | domain.ones)), domain.ones);
    let in_range = match domain.span == crate::prove::smt::ones(domain.width) {
        true => Term::TRUE,
        false => t.at_most(false, t.sub(bits, t.like(bits, domain.low)), t.like(bits, domain.span)),
    };
    t.or(poison, t.and(known, in_range))
}

fn meaning(t: &Terms, node: &Node, inputs: &[Computed], earlier: &[Computed]) -> Option<Computed> {
    let args: Vec<Computed> = node.args.iter().map(|&arg| earlier[arg]).collect();
    let bits: Vec<Term> = args.iter().map(|arg| arg.bits).collect();
    let inherited = t.any(args.iter().map(|arg| arg.poison));
    let (bits, poison) = match node.op {
        Op::Param(index) => return Some(inputs[index as usize]),
        Op::Int(value) => (t.constant(value.get(), node.width), Term::FALSE),
        Op::Poison => (t.constant(0, node.width), Term::TRUE),
        Op::Freeze => (bits[0], Term::FALSE),
        Op::Select => {
            let chosen = t.ite(bits[0], args[1].poison, args[2].poison);
            (t.ite(bits[0], bits[1], bits[2]), t.or(args[0].poison, chosen))
        }
        Op::WithOverflow(kind) => (overflows(t, kind, bits[0], bits[1]), inherited),
        op => {
            let result = compute(t, op, node.flags, &bits, node.width)?;
            let traps = op.is_division().then(|| division_traps(t, op, args[0], args[1]));
            (result.bits, t.any([inherited, result.poison].into_iter().chain(traps)))
        }
    };
    Some(Computed { bits, poison })
}
