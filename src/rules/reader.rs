//! Reads s-expressions with their places.
//!
//! `symbolic_expressions` builds the trees. It knows no comments or places, stops after one form
//! and recurses, so the text is first split into forms of bounded depth.

use symbolic_expressions::Sexp;

/// Far deeper than any rule, and shallow enough for every recursion over a term.
pub const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

#[derive(Debug)]
pub struct Diagnostic {
    pub place: Place,
    pub cause: String,
}

impl Place {
    pub fn error<T>(self, cause: impl Into<String>) -> Result<T, Diagnostic> {
        Err(Diagnostic { place: self, cause: cause.into() })
    }
}

#[derive(Clone, Debug)]
pub enum Shape {
    Atom(String),
    List(Vec<Form>),
}

#[derive(Clone, Debug)]
pub struct Form {
    pub shape: Shape,
    pub place: Place,
}

impl Form {
    pub fn error<T>(&self, cause: impl Into<String>) -> Result<T, Diagnostic> {
        self.place.error(cause)
    }
    pub fn atom(&self) -> Option<&str> {
        match &self.shape {
            Shape::Atom(atom) => Some(atom),
            Shape::List(_) => None,
        }
    }

    /// The first word of a list, and the rest.
    pub fn call(&self) -> Option<(&str, &[Form])> {
        let Shape::List(items) = &self.shape else { return None };
        Some((items.first()?.atom()?, &items[1..]))
    }
}

/// White space, and the invisible characters of real files: a byte order mark where files were joined,
/// a zero-width space in pasted text, and the end-of-file mark of DOS.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || ['\u{feff}', '\u{200b}', '\u{1a}'].contains(&c)
}

/// Reads every top-level list of `text`.
pub fn read(text: &str) -> Result<Vec<Form>, Diagnostic> {
    let mut forms = Vec::new();
    let mut open: Vec<Place> = Vec::new();
    let mut source = String::new();
    // Where each list and atom of the current form starts, in the order of a walk over its tree.
    let mut starts = Vec::new();
    for (line, content) in (1..).zip(text.lines()) {
        let code = content.split(';').next().unwrap_or_default().replace(is_blank, " ");
        for (column, c) in (1..).zip(code.chars().chain([' '])) {
            let place = Place { line, column };
            match c {
                ' ' if open.is_empty() => continue,
                ' ' => {}
                '(' if open.len() == MAX_DEPTH => {
                    return place.error(format!("lists nest more than {MAX_DEPTH} deep"));
                }
                '(' if column == 1
                    && code.starts_with("(rule ")
                    && source.starts_with("(rule ") =>
                {
                    return open[0].error(format!(
                        "this `(` is never closed; add {} `)` before line {line}",
                        open.len()
                    ));
                }
                '(' => {
                    open.push(place);
                    starts.push(place);
                }
                ')' if open.pop().is_none() => return place.error("this `)` closes nothing"),
                ')' => {}
                _ if open.is_empty() => {
                    return place.error("expected `(rule ...)`, or a comment after `;`");
                }
                _ if c == '"' || !c.is_ascii_graphic() => {
                    return place.error(format!("unexpected character {c:?}"));
                }
                _ if source.ends_with([' ', '(', ')']) => starts.push(place),
                _ => {}
            }
            source.push(c);
            if open.is_empty() {
                let tree = symbolic_expressions::parser::parse_str(&source)
                    .or_else(|error| place.error(error.to_string()))?;
                forms.push(with_places(tree, &mut starts.drain(..), place));
                source.clear();
            }
        }
    }
    match open.first() {
        Some(place) => {
            place.error(format!("this `(` is never closed; add {} `)` at the end", open.len()))
        }
        None => Ok(forms),
    }
}

fn with_places(tree: Sexp, starts: &mut impl Iterator<Item = Place>, end: Place) -> Form {
    let place = starts.next().unwrap_or(end);
    let shape = match tree {
        Sexp::String(atom) => Shape::Atom(atom),
        Sexp::List(items) => {
            Shape::List(items.into_iter().map(|item| with_places(item, starts, end)).collect())
        }
        Sexp::Empty => Shape::List(Vec::new()),
    };
    Form { shape, place }
}
