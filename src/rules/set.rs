//! Rule files, and the set of rules in use.

use std::io::Read;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::compile::compile;
use super::expand::expand;
use super::reader::{self, Diagnostic, Form};
use super::shipped::{self, SHIPPED};
use super::{Direction, Rule, RuleId, Widths};
use crate::ir::Op;
use crate::text;

const FORMAT_VERSION: &str = "1";
const EXTENSION: &str = "rules";
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A rule file cannot be used. The message names the file, the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RuleError(String);

fn failure(path: impl AsRef<Path>, cause: impl std::fmt::Display) -> RuleError {
    RuleError(format!("{}: error: {cause}", path.as_ref().display()))
}

#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    /// Indices into `SHIPPED`. These rules come first.
    shipped: Vec<usize>,
    /// Indices into `SHIPPED` of the rules that an added rule of the same name has replaced.
    replaced: Vec<usize>,
    added: Vec<Rule>,
    /// Indices into `added`.
    by_name: FxHashMap<String, usize>,
    /// The rules that are code and are switched off.
    disabled: Vec<RuleId>,
}

impl RuleSet {
    /// The rules that ship with eggopt.
    pub fn embedded() -> Self {
        Self { shipped: (0..SHIPPED.len()).collect(), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.shipped.len() + self.added.len()
    }

    pub fn rule(&self, index: usize) -> &Rule {
        match self.shipped.get(index) {
            Some(&index) => shipped::rule(index),
            None => &self.added[index - self.shipped.len()],
        }
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> + Clone {
        (0..self.len()).map(|index| self.rule(index))
    }

    /// Those that are not embedded.
    pub fn added(&self) -> &[Rule] {
        &self.added
    }

    /// Sets the proved widths of the most recently added rules, one for each item.
    pub fn allow(&mut self, widths: impl ExactSizeIterator<Item = Widths>) {
        let first = self.added.len() - widths.len();
        self.added[first..].iter_mut().zip(widths).for_each(|(rule, widths)| rule.widths = widths);
    }

    /// The op of a rule's left side, then that of its right side if that is searched for too.
    pub fn roots(&self, index: usize) -> smallvec::SmallVec<[Op; 2]> {
        if let Some(&index) = self.shipped.get(index) {
            return shipped::roots(index).collect();
        }
        let Rule { left, right, direction, .. } = self.rule(index);
        let backward = right.op().filter(|_| *direction == Direction::BothWays);
        left.op().into_iter().chain(backward).collect()
    }

    pub fn allows(&self, rule: RuleId) -> bool {
        !self.disabled.contains(&rule)
    }

    /// Switches off the rule, or the family of rules, with this name.
    pub fn disable(&mut self, name: &str, builtins: &[RuleId]) -> Result<(), RuleError> {
        let of_builtin = |rule: &RuleId| [rule.name, rule.family];
        let names = |&index: &usize| [SHIPPED[index].name, SHIPPED[index].family];
        let shipped = self.shipped.iter().chain(&self.replaced).map(names);
        let added = self.added.iter().map(|rule| [&*rule.name, &*rule.family]);
        let known: Vec<&str> =
            shipped.chain(added).chain(builtins.iter().map(of_builtin)).flatten().collect();
        if !known.contains(&name) {
            let hint = text::suggestion(name, known);
            return Err(RuleError(format!("there is no rule or family `{name}`{hint}")));
        }
        self.disabled.extend(builtins.iter().filter(|rule| of_builtin(rule).contains(&name)));
        let is_kept = |index: &usize| !names(index).contains(&name);
        self.shipped.retain(is_kept);
        self.replaced.retain(is_kept);
        self.retain_added(|rule| rule.name != name && rule.family != name);
        Ok(())
    }

    /// The set as it would be if this rule had not been added.
    pub fn without(&self, name: &str) -> Self {
        let mut set = self.clone();
        set.retain_added(|rule| rule.name != name);
        set
    }

    pub fn retain_added(&mut self, keep: impl FnMut(&Rule) -> bool) {
        self.added.retain(keep);
        self.by_name = self.added.iter().map(|rule| rule.name.clone()).zip(0..).collect();
        self.replace_shipped();
    }

    /// An embedded rule is in use only while no added one has its name.
    fn replace_shipped(&mut self) {
        let mut all = [&self.shipped[..], &self.replaced].concat();
        all.sort_unstable();
        (self.replaced, self.shipped) =
            all.into_iter().partition(|&index| self.by_name.contains_key(SHIPPED[index].name));
    }

    /// `stem`, with a number if some rule has that name, or had it before it was switched off.
    pub fn free_name(&self, stem: &str) -> String {
        let is_free = |name: &String| {
            !self.by_name.contains_key(name) && SHIPPED.iter().all(|it| it.name != name)
        };
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        [stem.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }

    /// The file itself, or each `.rules` file below a folder.
    pub fn files(path: &Path) -> Result<Vec<PathBuf>, RuleError> {
        if !path.is_dir() {
            return Ok(vec![path.into()]);
        }
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(|error| failure(path, error))?;
            let extension = entry.path().extension().unwrap_or_default();
            if extension.eq_ignore_ascii_case(EXTENSION)
                && entry.file_type().is_file()
                && !entry.file_name().to_string_lossy().starts_with('.')
            {
                files.push(entry.into_path());
            }
        }
        if files.is_empty() {
            return Err(failure(path, format!("this folder holds no .{EXTENSION} file")));
        }
        Ok(files)
    }

    /// Adds each of the [`Self::files`] of `path`.
    pub fn add_path(&mut self, path: &Path) -> Result<(), RuleError> {
        for file in Self::files(path)? {
            let mut bytes = Vec::new();
            std::fs::File::open(&file)
                .and_then(|opened| opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
                .map_err(|error| failure(&file, format!("cannot read the rules: {error}")))?;
            self.add_source(&file.to_string_lossy(), &bytes)?;
        }
        Ok(())
    }

    /// Adds the rules of one file, or none of them if it has a mistake.
    pub fn add_source(&mut self, file: &str, bytes: &[u8]) -> Result<(), RuleError> {
        if bytes.len() as u64 > MAX_FILE_BYTES {
            let most = MAX_FILE_BYTES >> 20;
            return Err(failure(file, format!("a rule file may have at most {most} MiB")));
        }
        let source = text::decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
        if source.trim().is_empty() {
            return Err(failure(file, "this rule file is empty"));
        }
        let earlier = self.added.len();
        let added = reader::read(&source)
            .and_then(|forms| expand(&forms, &mut |form| self.add_form(file, form)));
        added.map_err(|Diagnostic { place, cause }| {
            self.added.truncate(earlier);
            self.by_name.retain(|_, index| *index < earlier);
            RuleError(text::diagnostic(file, &source, place.line, place.column, &cause))
        })?;
        self.replace_shipped();
        Ok(())
    }

    fn add_form(&mut self, file: &str, form: &Form) -> Result<(), Diagnostic> {
        match form.call() {
            Some(("rule", items)) => {
                let family =
                    Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
                let rule = Rule { family, file: file.into(), ..compile(items, form.place)? };
                if let Some(&earlier) = self.by_name.get(&rule.name) {
                    let Rule { name, file, line, .. } = &self.added[earlier];
                    return items[0]
                        .error(format!("there is a rule `{name}` already, at {file}:{line}"));
                }
                self.by_name.insert(rule.name.clone(), self.added.len());
                self.added.push(rule);
                Ok(())
            }
            Some(("version", [version])) if version.atom() == Some(FORMAT_VERSION) => Ok(()),
            Some(("version", _)) => {
                form.error(format!("this eggopt reads rule files of version {FORMAT_VERSION}"))
            }
            other => {
                let hint =
                    other.map(|(word, _)| text::suggestion(word, ["rule", "for", "version"]));
                let hint = hint.unwrap_or_default();
                form.error(format!("expected `(rule ...)`, `(for ...)` or `(version ...)`{hint}"))
            }
        }
    }
}
