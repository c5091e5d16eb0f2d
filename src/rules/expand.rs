//! Expands `for` forms. The build script includes this file, so it may import only the reader.

use super::reader::{Diagnostic, Form, Shape};

/// Nested `for` forms multiply, so a small file could otherwise ask for any number.
const MAX_FORMS: usize = 100_000;

type Visitor<'a> = dyn FnMut(&Form) -> Result<(), Diagnostic> + 'a;

/// Visits each form that is no `for`, and each that a `for` makes.
pub fn expand(forms: &[Form], visit: &mut Visitor) -> Result<(), Diagnostic> {
    let mut fuel = MAX_FORMS;
    forms.iter().try_for_each(|form| expand_form(form, visit, &mut fuel))
}

fn expand_form(form: &Form, visit: &mut Visitor, fuel: &mut usize) -> Result<(), Diagnostic> {
    let Some(left) = fuel.checked_sub(1) else {
        return form.error(format!("the file makes more than {MAX_FORMS} rules"));
    };
    *fuel = left;
    match form.call() {
        Some(("for", [names, choices, body @ ..])) if !body.is_empty() => {
            let Shape::List(rows) = &choices.shape else {
                return choices.error("expected a list of choices");
            };
            let names = words(names)?;
            if !names.iter().all(|name| name.len() > 1 && name.starts_with('$')) {
                return form.error("the names after `for` start with `$`");
            }
            for row in rows {
                let values = words(row)?;
                if values.len() != names.len() || values.iter().any(|value| value.contains('$')) {
                    return row.error(format!(
                        "expected {} word(s) without `$`, one for each name",
                        names.len()
                    ));
                }
                let mut pairs: Vec<(&str, &str)> = names.iter().copied().zip(values).collect();
                // Longest first, so that `$op` does not replace the start of `$opposite`.
                pairs.sort_by_key(|pair| std::cmp::Reverse(pair.0.len()));
                body.iter()
                    .try_for_each(|inner| expand_form(&substitute(inner, &pairs)?, visit, fuel))?;
            }
            Ok(())
        }
        Some(("for", _)) => form.error("expected `(for $NAME (CHOICE...) RULE...)`"),
        _ => visit(form),
    }
}

/// One word, or those of a list.
fn words(form: &Form) -> Result<Vec<&str>, Diagnostic> {
    match &form.shape {
        Shape::Atom(word) => Ok(vec![word]),
        Shape::List(items) => items
            .iter()
            .map(|item| item.atom().map_or_else(|| item.error("expected a word"), Ok))
            .collect(),
    }
}

fn substitute(form: &Form, pairs: &[(&str, &str)]) -> Result<Form, Diagnostic> {
    const LONGEST_WORD: usize = 1000;
    let shape = match &form.shape {
        Shape::Atom(word) => {
            let mut word = word.clone();
            for (name, value) in pairs {
                let is_variable = word.contains('$');
                if word.len() > LONGEST_WORD || is_variable && value.len() > LONGEST_WORD {
                    return form
                        .error(format!("a word may have at most {LONGEST_WORD} characters"));
                }
                if is_variable {
                    word = word.replace(name, value);
                }
            }
            Shape::Atom(word)
        }
        Shape::List(items) => {
            Shape::List(items.iter().map(|item| substitute(item, pairs)).collect::<Result<_, _>>()?)
        }
    };
    Ok(Form { shape, place: form.place })
}
