//! Hints on what the author of a faulty rule probably meant. Each is the end of a message, or empty.

use itertools::Itertools;

use super::reader::Form;
use super::spelling::{COMPARISONS, FLAGS, allowed_flags, flag_words, heads};
use crate::ir::Op;
use crate::text::suggestion;

fn meant(word: &str) -> String {
    format!("; did you mean `{word}`?")
}

pub fn arrow(found: &Form) -> String {
    match found.atom() {
        Some("->" | "-->" | "==>" | "~>") => meant("=>"),
        Some("=" | "===") => meant("=="),
        Some("<->" | "<==>") => meant("<=>"),
        _ => String::new(),
    }
}

pub fn clause(found: &Form) -> String {
    match found.call() {
        Some(("rule", _)) => "; the rule before this one lacks a `)`".into(),
        Some(("when" | "where" | "iff" | "pre", _)) => meant("if"),
        Some((word, _)) if word != "if" => format!("; write `(if ({word} ...))`"),
        _ => String::new(),
    }
}

/// For a word that is no literal and no variable.
pub fn word(found: &str, literals: &[&str]) -> String {
    let (near, name) = (suggestion(found, literals.iter().copied()), found.trim_start_matches('%'));
    let is_type = found.strip_prefix('i').is_some_and(|bits| bits.parse::<u32>().is_ok());
    match () {
        _ if found.ends_with(',') => "; leave out the comma".into(),
        _ if is_type => format!("; a type is written `(as {found} TERM)`"),
        _ if !near.is_empty() || !name.chars().all(char::is_alphanumeric) => near,
        _ if name.starts_with('C') => meant(&format!("#{}", name.to_lowercase())),
        _ if found.starts_with(|c: char| c.is_ascii_digit()) => near,
        _ => meant(&format!("?{name}")),
    }
}

/// For an op that is none of the known ones.
pub fn op(found: &str, operands: &[Form]) -> String {
    let known = heads();
    let predicate = operands.iter().filter_map(Form::atom).find(|word| COMPARISONS.contains(word));
    let bare =
        found.trim_start_matches('@').trim_start_matches("llvm.").trim_start_matches("icmp.");
    let misspelt_flag = bare.rsplit_once('.').filter(|split| known.contains(&split.0));
    match (found, misspelt_flag) {
        ("icmp", _) => {
            format!("; a compare is its predicate, as in `({} ?x ?y)`", predicate.unwrap_or("eq"))
        }
        ("getelementptr" | "ptradd", _) => meant("gep"),
        ("inttoptr", _) => "; no rule may make a pointer of an integer".into(),
        (_, Some((_, flag))) => suggestion(flag, FLAGS.map(|flag| flag.0)),
        _ => suggestion(&bare.replace(".with.overflow", ".overflow"), known),
    }
}

pub fn flags(op: Op) -> String {
    let words = flag_words(op, allowed_flags(op)).map(|word| format!("`{word}`")).join(" and ");
    format!("; it takes {}", if words.is_empty() { "none" } else { &words })
}

/// For an op with too many operands, some of which may be flags or types as LLVM writes them.
pub fn operands(op: &str, operands: &[Form]) -> String {
    let words = || operands.iter().filter_map(Form::atom);
    let flags: Vec<&str> =
        words().filter(|word| FLAGS.iter().any(|flag| flag.0 == *word)).collect();
    match words().find(|word| word.starts_with('i') && word[1..].parse::<u32>().is_ok()) {
        _ if !flags.is_empty() => meant(&format!("{op}.{}", flags.join("."))),
        Some(ty) => word(ty, &[]),
        None => String::new(),
    }
}
