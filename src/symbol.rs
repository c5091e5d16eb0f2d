//! The names of functions, as people read them and as they pick functions by them.

use std::fmt::{self, Write};
use std::str::FromStr;

use cpp_demangle::DemangleOptions;
use itertools::Itertools;
use regex_lite::Regex;

use crate::text::{escaped, suggestion};

/// A short symbol can stand for a name of exponential length. One that needs more bytes stays mangled.
const MAX_DEMANGLED: usize = 1 << 14;
/// An error names at most this many functions.
const MAX_LISTED: usize = 5;

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text;
        if self.0.len() > MAX_DEMANGLED { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The name without the mark by which the IR asks for it to be used as it is.
pub fn unmarked(name: &str) -> &str {
    name.strip_prefix("\\01").unwrap_or(name)
}

/// `is_short` leaves out the parameters and the result of a C++ function.
fn demangle(name: &str, is_short: bool) -> Option<String> {
    let (name, mut text) = (unmarked(name), Bounded::default());
    ["_Z", "__Z", "_R", "__R"].iter().any(|start| name.starts_with(start)).then_some(())?;
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        write!(text, "{rust:#}").ok()?;
    } else {
        let options = DemangleOptions::new();
        let options = if is_short { options.no_params().no_return_type() } else { options };
        cpp_demangle::Symbol::new(name).ok()?.structured_demangle(&mut text, &options).ok()?;
    }
    Some(text.0)
}

/// `None` unless it is a mangled name of C++ or Rust.
pub fn demangled(name: &str) -> Option<String> {
    demangle(name, false)
}

/// A function as messages, tables and pages name it.
pub fn shown(name: &str) -> String {
    demangled(name).unwrap_or_else(|| format!("@{name}"))
}

/// The value of `--function`: a whole name, or a regular expression to look for in names. Both the
/// name in the IR and the demangled one count.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    regex: Option<Regex>,
}

impl FromStr for Pattern {
    type Err = regex_lite::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // `operator[](int)` is no regular expression, but may well be a name.
        let may_be_demangled = text.contains("::") || (text.contains('(') && text.contains(')'));
        let regex = match Regex::new(text) {
            Err(error) if !may_be_demangled => return Err(error),
            regex => regex.ok(),
        };
        Ok(Self { text: text.into(), regex })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Pattern {
    /// The pattern for what follows a prefix of this one's text.
    pub fn after(&self, prefix: &str) -> Option<Self> {
        self.text.strip_prefix(prefix)?.parse().ok()
    }

    pub fn is_whole(&self, name: &str) -> bool {
        let bare = self.text.strip_prefix('@').unwrap_or(&self.text);
        let is_demangled = |is_short| demangle(name, is_short).is_some_and(|it| it == bare);
        [&self.text, bare, &escaped(bare.as_bytes())]
            .iter()
            .any(|it| [name, unmarked(name)].contains(it))
            || is_demangled(false)
            || is_demangled(true)
    }

    pub fn matches(&self, name: &str) -> bool {
        let finds = |text: &str| self.regex.as_ref().is_some_and(|regex| regex.is_match(text));
        finds(name) || demangled(name).is_some_and(|it| finds(&it)) || self.is_whole(name)
    }

    /// Which of a module's functions it means: those whose whole name it is, or else all that it matches.
    pub fn among<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> impl Fn(&str) -> bool {
        let is_a_name = names.into_iter().any(|name| self.is_whole(name));
        move |name| if is_a_name { self.is_whole(name) } else { self.matches(name) }
    }

    /// The places of those, if there are any.
    pub fn pick(&self, names: &[&str]) -> Result<Vec<usize>, String> {
        let found: Vec<usize> =
            names.iter().copied().positions(self.among(names.to_vec())).collect();
        let bare = self.text.strip_prefix('@').unwrap_or(&self.text);
        match found.is_empty() {
            true => Err(format!("no function @{bare}{}", suggestion(bare, names.iter().copied()))),
            false => Ok(found),
        }
    }

    /// The same for a command that shows one function. `label` tells apart those that are found.
    pub fn pick_one(
        &self,
        names: &[&str],
        label: impl Fn(usize) -> String,
    ) -> Result<usize, String> {
        match self.pick(names)?[..] {
            [only] => Ok(only),
            ref found => {
                let some = found.iter().take(MAX_LISTED).map(|&at| format!("\n  {}", label(at)));
                let (count, some) = (found.len(), some.collect::<String>());
                Err(format!("{count} functions that `{self}` matches; name one, such as{some}"))
            }
        }
    }
}

/// The name in the IR, which is unique, and then the demangled one.
pub fn both_forms(name: &str) -> String {
    demangled(name).map_or(name.into(), |plain| format!("{name}  ({plain})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 5] =
        ["sum", "sum_all", "_ZN4Grid3getEi", "_ZN4GridixEi", "_ZN4demo5parse17h0123456789abcdefE"];

    #[test]
    fn a_function_is_picked_by_either_form_of_its_name() {
        let pick = |text: &str| text.parse::<Pattern>().unwrap().pick(&NAMES).unwrap();
        for (text, wanted) in [
            ("sum", &[0][..]),
            ("@sum_all", &[1]),
            ("^sum", &[0, 1]),
            ("Grid::get(int)", &[2]),
            ("Grid::get", &[2]),
            ("_ZN4Grid3getEi", &[2]),
            ("Grid::operator[](int)", &[3]),
            ("^Grid::", &[2, 3]),
            ("demo::parse", &[4]),
        ] {
            assert_eq!(pick(text), wanted, "{text}");
        }
        assert!("sum[".parse::<Pattern>().is_err());
    }

    #[test]
    fn a_name_of_exponential_length_stays_mangled() {
        let pairs = (0..30).map(|at| format!("S_IS{0}_S{0}_E", char::from_digit(at, 36).unwrap()));
        let name = format!("_Z1f1PIiiE{}", pairs.collect::<String>().to_uppercase());
        assert!(demangled(&name[..name.find("S_IS3").unwrap()]).is_some());
        assert_eq!(demangled(&name), None);
    }
}
