//! Rule files, and the set of rules in use.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::compile::compile;
use super::reader::{self, Form, Mistake, Shape};
use super::{Builtin, Disabled, Rule};
use crate::text;

const FORMAT_VERSION: &str = "1";
const EXTENSION: &str = "rules";
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Nested `for` forms multiply, so a small file could otherwise ask for any number.
const MAX_FORMS: usize = 100_000;

/// The name and text of each file in `rewrites/`.
const EMBEDDED: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/rewrites.rs"));

/// A rule file cannot be used. The message names the file, the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RuleError(String);

#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    rules: Vec<Rule>,
    by_name: FxHashMap<String, usize>,
    disabled: Disabled,
}

impl RuleSet {
    /// The rules that ship with eggopt.
    pub fn embedded() -> Self {
        let mut set = Self::default();
        for (name, source) in EMBEDDED {
            set.add_source(&format!("rewrites/{name}"), source.as_bytes())
                .unwrap_or_else(|error| panic!("{error}"));
        }
        set.rules.iter_mut().for_each(|rule| rule.shipped = true);
        set
    }

    /// The embedded rules and those of `paths`, less the rules and families that are `disabled`.
    pub fn configured(paths: &[PathBuf], disabled: &[String]) -> Result<Self, RuleError> {
        let mut set = Self::embedded();
        paths.iter().try_for_each(|path| set.add_path(path))?;
        disabled.iter().try_for_each(|name| set.disable(name))?;
        Ok(set)
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub fn disabled(&self) -> Disabled {
        self.disabled
    }

    /// Switches off the rule, or the family of rules, with this name.
    pub fn disable(&mut self, name: &str) -> Result<(), RuleError> {
        let builtins = Builtin::ALL.iter().map(|rule| [rule.name(), rule.family()]);
        let known: Vec<&str> = self
            .rules
            .iter()
            .map(|rule| [&*rule.name, &*rule.family])
            .chain(builtins)
            .flatten()
            .collect();
        if !known.contains(&name) {
            return Err(RuleError(format!(
                "there is no rule or family `{name}`{}",
                text::suggestion(name, known)
            )));
        }
        Builtin::ALL
            .iter()
            .filter(|rule| [rule.name(), rule.family()].contains(&name))
            .for_each(|&rule| self.disabled.insert(rule));
        self.retain(|rule| rule.name != name && rule.family != name);
        Ok(())
    }

    /// The set less one rule, even if a family has the same name.
    pub fn without(&self, name: &str) -> Self {
        let mut set = self.clone();
        set.retain(|rule| rule.name != name);
        set
    }

    fn retain(&mut self, keep: impl Fn(&Rule) -> bool) {
        self.rules.retain(keep);
        self.by_name = self.rules.iter().map(|rule| rule.name.clone()).zip(0..).collect();
    }

    /// `stem`, with a number if some rule has that name, or had it before it was switched off.
    pub fn free_name(&self, stem: &str) -> String {
        static SHIPPED: LazyLock<RuleSet> = LazyLock::new(RuleSet::embedded);
        let is_free =
            |name: &String| [self, &SHIPPED].iter().all(|set| !set.by_name.contains_key(name));
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        [stem.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }

    /// Adds a file, or each `.rules` file below a folder.
    pub fn add_path(&mut self, path: &Path) -> Result<(), RuleError> {
        let failure = |path: &Path, cause: &dyn std::fmt::Display| {
            RuleError(format!("{}: error: {cause}", path.display()))
        };
        let mut files: Vec<PathBuf> = Vec::new();
        if path.is_dir() {
            for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
                let entry = entry.map_err(|error| failure(path, &error))?;
                let is_rules = entry
                    .path()
                    .extension()
                    .is_some_and(|extension| extension.eq_ignore_ascii_case(EXTENSION));
                if is_rules
                    && entry.file_type().is_file()
                    && !entry.file_name().to_string_lossy().starts_with('.')
                {
                    files.push(entry.into_path());
                }
            }
            if files.is_empty() {
                return Err(failure(path, &format!("this folder holds no .{EXTENSION} file")));
            }
        } else {
            files.push(path.into());
        }
        for file in files {
            let mut bytes = Vec::new();
            std::fs::File::open(&file)
                .and_then(|opened| opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
                .map_err(|error| failure(&file, &format!("cannot read the rules: {error}")))?;
            self.add_source(&file.to_string_lossy(), &bytes)?;
        }
        Ok(())
    }

    /// Adds the rules of one file, or none of them if it has a mistake.
    pub fn add_source(&mut self, file: &str, bytes: &[u8]) -> Result<(), RuleError> {
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(RuleError(format!(
                "{file}: error: a rule file may have at most {} MiB",
                MAX_FILE_BYTES >> 20
            )));
        }
        let source = text::decode(bytes);
        if source.trim().is_empty() {
            return Err(RuleError(format!("{file}: error: this rule file is empty")));
        }
        let earlier = self.rules.len();
        let mut fuel = MAX_FORMS;
        let added = reader::read(&source).and_then(|forms| {
            forms.iter().try_for_each(|form| self.add_form(file, form, &mut fuel))
        });
        added.map_err(|Mistake { place, cause }| {
            self.rules.truncate(earlier);
            self.by_name.retain(|_, index| *index < earlier);
            RuleError(text::diagnostic(file, &source, place.line, place.column, &cause))
        })
    }

    fn add_form(&mut self, file: &str, form: &Form, fuel: &mut usize) -> Result<(), Mistake> {
        let Some(left) = fuel.checked_sub(1) else {
            return form.place.mistake(format!("the file makes more than {MAX_FORMS} rules"));
        };
        *fuel = left;
        match form.call() {
            Some(("rule", items)) => {
                let family =
                    Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
                let rule = Rule { family, file: file.into(), ..compile(items, form.place)? };
                if let Some(&index) = self.by_name.get(&rule.name) {
                    let Rule { name, file, line, .. } = &self.rules[index];
                    return items[0]
                        .place
                        .mistake(format!("there is a rule `{name}` already, at {file}:{line}"));
                }
                self.by_name.insert(rule.name.clone(), self.rules.len());
                self.rules.push(rule);
                Ok(())
            }
            Some(("for", [names, choices, body @ ..])) if !body.is_empty() => {
                let Shape::List(rows) = &choices.shape else {
                    return choices.place.mistake("expected a list of choices");
                };
                let names = words(names)?;
                if !names.iter().all(|name| name.len() > 1 && name.starts_with('$')) {
                    return form.place.mistake("the names after `for` start with `$`");
                }
                for row in rows {
                    let values = words(row)?;
                    if values.len() != names.len() || values.iter().any(|value| value.contains('$'))
                    {
                        return row.place.mistake(format!(
                            "expected {} word(s) without `$`, one for each name",
                            names.len()
                        ));
                    }
                    let mut pairs: Vec<(&str, &str)> = names.iter().copied().zip(values).collect();
                    // Longest first, so that `$op` does not replace the start of `$opposite`.
                    pairs.sort_by_key(|pair| std::cmp::Reverse(pair.0.len()));
                    body.iter().try_for_each(|inner| {
                        self.add_form(file, &substitute(inner, &pairs)?, fuel)
                    })?;
                }
                Ok(())
            }
            Some(("for", _)) => form.place.mistake("expected `(for $NAME (CHOICE...) RULE...)`"),
            Some(("version", [version])) if version.atom() == Some(FORMAT_VERSION) => Ok(()),
            Some(("version", _)) => form
                .place
                .mistake(format!("this eggopt reads rule files of version {FORMAT_VERSION}")),
            other => {
                let hint = other.map_or(String::new(), |(word, _)| {
                    text::suggestion(word, ["rule", "for", "version"])
                });
                form.place
                    .mistake(format!("expected `(rule ...)`, `(for ...)` or `(version ...)`{hint}"))
            }
        }
    }
}

/// One word, or those of a list.
fn words(form: &Form) -> Result<Vec<&str>, Mistake> {
    match &form.shape {
        Shape::Atom(word) => Ok(vec![word]),
        Shape::List(items) => items
            .iter()
            .map(|item| item.atom().map_or_else(|| item.place.mistake("expected a word"), Ok))
            .collect(),
    }
}

fn substitute(form: &Form, pairs: &[(&str, &str)]) -> Result<Form, Mistake> {
    const LONGEST_WORD: usize = 1000;
    let shape = match &form.shape {
        Shape::Atom(word) if word.len() <= LONGEST_WORD && !word.contains('$') => {
            form.shape.clone()
        }
        Shape::Atom(word) => {
            Shape::Atom(pairs.iter().try_fold(word.clone(), |word, (name, value)| {
                if word.len().max(value.len()) > LONGEST_WORD {
                    return form
                        .place
                        .mistake(format!("a word may have at most {LONGEST_WORD} characters"));
                }
                Ok(word.replace(name, value))
            })?)
        }
        Shape::List(items) => {
            Shape::List(items.iter().map(|item| substitute(item, pairs)).collect::<Result<_, _>>()?)
        }
    };
    Ok(Form { shape, place: form.place })
}
