//! Optimizes a batch of functions under one setting, checks them, and shrinks those that fail.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use clap::ValueEnum;
use eggopt::{Effort, Format, FunctionReport, Optimizer, Options, Restructure};

use super::compare::{self, Check, Failure, Pair};
use super::profile::Profiled;
use super::shrink::Source;
use crate::support::INTEGER_RULES;

/// One bug fails many functions, and shrinking is slow.
const MAX_SHRUNK: usize = 1;
const OTHER_CPUS: [&str; 3] = ["generic", "x86-64", "riscv64"];

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub costs: &'static str,
    pub chaos: Option<u64>,
    pub effort: Effort,
    pub restructure: Restructure,
    pub strict_undef: bool,
    /// A rule file to use beside the shipped rules.
    pub rules: Option<&'static str>,
    /// With Z3, and without the shipped rules that would leave synthesis little to do.
    pub synthesizes: bool,
}

impl Setting {
    /// Any six numbers in a row give AArch64, another CPU and the GPU, each with and without chaos.
    pub fn numbered(number: u64) -> Self {
        Self {
            costs: ["aarch64", OTHER_CPUS[(number / 6 % 3) as usize], "amdgpu"]
                [(number % 3) as usize],
            chaos: (number % 2 == 1).then_some(number),
            effort: match number % 11 {
                7 => Effort::Low,
                8 => Effort::High,
                _ => Effort::Medium,
            },
            restructure: Restructure::Auto,
            strict_undef: number % 7 != 6,
            rules: None,
            synthesizes: false,
        }
    }

    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.costs = Some(self.costs.into());
        options.chaos = self.chaos;
        options.effort = self.effort;
        options.restructure = self.restructure;
        options.strict_undef = self.strict_undef;
        options.rules.extend(self.rules.map(Into::into));
        options.trust_rules = true;
        options.synthesize = self.synthesizes;
        options
            .disable
            .extend(INTEGER_RULES.split(',').filter(|_| self.synthesizes).map(Into::into));
        options
    }

    pub fn arguments(&self) -> String {
        fn name(value: impl ValueEnum) -> String {
            value.to_possible_value().expect("a name").get_name().into()
        }
        let Self { costs, effort, restructure, .. } = *self;
        let chaos = self.chaos.map(|seed| format!(" --chaos {seed}")).unwrap_or_default();
        let strict = if self.strict_undef { "" } else { " --no-undef-inputs" };
        let rules = self.rules.map(|file| format!(" --rules {file}")).unwrap_or_default();
        let rules = rules
            + &if self.synthesizes {
                format!(" --synthesize --disable {INTEGER_RULES}")
            } else {
                String::new()
            };
        let (effort, restructure) = (name(effort), name(restructure));
        format!(
            "--costs {costs} --effort {effort} --restructure {restructure}{chaos}{strict}{rules}"
        )
    }
}

#[derive(Default)]
pub struct Totals {
    pub functions: usize,
    pub in_chaos: usize,
    pub changed: usize,
    /// The changed functions with a defined result on some input, which are interpreted and run.
    pub run: usize,
    pub validated: usize,
    pub proved: usize,
    pub rules: BTreeMap<String, u32>,
    pub failed: usize,
    pub reports: Vec<String>,
}

impl Totals {
    fn count_rules(&mut self, report: &FunctionReport) {
        report.rules.keys().for_each(|it| *self.rules.entry(it.clone()).or_default() += 1);
    }

    pub fn summary(&self) -> String {
        let Self { functions, in_chaos, changed, run, validated, proved, failed, .. } = self;
        format!(
            "{functions} functions ({in_chaos} in chaos mode), {changed} changed, {run} run, \
             {validated} given to the validator ({proved} proved), {failed} failed"
        )
    }

    #[track_caller]
    pub fn expect_no_failure(&self) {
        assert!(self.failed == 0, "{}\n\n{}", self.summary(), self.reports.join("\n"));
    }
}

pub struct Trial {
    setting: Setting,
    optimizer: Optimizer,
}

impl Trial {
    pub fn new(setting: Setting) -> Self {
        Self { setting, optimizer: Optimizer::new(setting.options()).unwrap() }
    }

    fn pair(&self, source: &Source, after: String) -> Pair {
        Pair::new(source.0.clone(), after, self.setting.strict_undef)
    }

    /// So many of the changed functions also go to the validator. Half have a literal undef, whose
    /// values the interpreter tries only if they are few.
    pub fn run(&self, sources: &[Source], validated: usize, totals: &mut Totals) {
        let (mut pairs, mut failures) = (Vec::new(), Vec::new());
        for (source, outcome) in sources.iter().zip(self.optimize(sources)) {
            match outcome {
                Ok((_, report)) if !report.changed => {}
                Ok((after, report)) => {
                    totals.count_rules(&report);
                    let pair = self.pair(source, after);
                    match pair.interpret() {
                        Ok(()) => pairs.push(pair),
                        Err(failure) => failures.push((source.clone(), failure)),
                    }
                }
                Err(failure) => failures.push((source.clone(), failure)),
            }
        }
        totals.functions += sources.len();
        totals.in_chaos += self.setting.chaos.map_or(0, |_| sources.len());
        totals.changed += pairs.len() + failures.len();
        let runnable: Vec<&Pair> = pairs.iter().filter(|pair| pair.defined_inputs() > 0).collect();
        let (with_undef, plain): (Vec<&Pair>, Vec<&Pair>) =
            pairs.iter().partition(|pair| pair.before.contains(" undef"));
        let share = validated.div_ceil(2).max(validated.saturating_sub(plain.len()));
        let sample: Vec<&Pair> =
            with_undef.into_iter().take(share).chain(plain).take(validated).collect();
        let (proved, refuted) = compare::validate(&sample, self.setting.strict_undef);
        for (among, found) in [(&runnable, compare::execute(&runnable)), (&sample, refuted)] {
            failures
                .extend(found.into_iter().map(|(at, it)| (Source(among[at].before.clone()), it)));
        }
        totals.run += runnable.len();
        totals.validated += sample.len();
        totals.proved += proved;
        self.record(failures, totals);
    }

    /// Gives each function an exact profile, and checks the profiles of those that change.
    pub fn run_profiled(&self, sources: &[Source], totals: &mut Totals) {
        let with_profile = |source: &Source| Some((source.clone(), Profiled::new(&source.0)?));
        let (plain, profiled): (Vec<_>, Vec<_>) = sources.iter().filter_map(with_profile).unzip();
        let weighted: Vec<Source> = profiled.iter().map(|it| Source(it.text.clone())).collect();
        let mut failures = Vec::new();
        for ((source, profiled), outcome) in
            plain.into_iter().zip(profiled).zip(self.optimize(&weighted))
        {
            let checked = outcome.and_then(|(after, report)| {
                totals.count_rules(&report);
                totals.changed += usize::from(report.changed);
                totals.run += usize::from(report.changed);
                profiled
                    .check(&after, report.rules.keys())
                    .map_err(|detail| Failure { check: Check::Profile, detail })
            });
            failures.extend(checked.err().map(|failure| (source, failure)));
        }
        totals.functions += sources.len();
        totals.in_chaos += self.setting.chaos.map_or(0, |_| sources.len());
        self.record(failures, totals);
    }

    fn record(&self, mut failures: Vec<(Source, Failure)>, totals: &mut Totals) {
        totals.failed += failures.len();
        failures.sort_by_key(|(source, _)| source.0.len());
        for (source, failure) in failures.into_iter().take(MAX_SHRUNK) {
            totals.reports.push(self.report(source, failure));
        }
    }

    /// A batch that fails as a whole is halved until the function at fault stands alone.
    pub fn optimize(&self, sources: &[Source]) -> Vec<Result<(String, FunctionReport), Failure>> {
        let module = super::module(sources.iter().map(|source| &source.0));
        let attempt = || self.optimizer.optimize("generated.ll", module.as_bytes(), Format::Text);
        let detail = match catch_unwind(AssertUnwindSafe(attempt)) {
            Ok(Ok(optimized)) => {
                let bodies = super::functions(&String::from_utf8_lossy(&optimized.bytes));
                return bodies.into_iter().zip(optimized.functions).map(Ok).collect();
            }
            Ok(Err(error)) => error.to_string(),
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map(String::as_str);
                let message = message.or(panic.downcast_ref::<&str>().copied());
                format!("eggopt panics: {}", message.unwrap_or(""))
            }
        };
        if sources.len() == 1 {
            return vec![Err(Failure { check: Check::Validity, detail })];
        }
        sources.chunks(sources.len().div_ceil(2)).flat_map(|half| self.optimize(half)).collect()
    }

    /// How one check fails on a function, and what became of it. A function that LLVM rejects passes.
    fn failure(&self, source: &Source, check: Check) -> Option<(Failure, String)> {
        let pair = match self.optimize(std::slice::from_ref(source)).remove(0) {
            Ok(_) if check == Check::Profile => return self.profile_failure(source),
            Ok((after, report)) if report.changed => self.pair(source, after),
            Err(failure) if check == failure.check && failure.detail.contains("eggopt") => {
                return Some((failure, String::new()));
            }
            _ => return None,
        };
        let failure = match check {
            Check::Validity | Check::Profile => return None,
            Check::Interpreter => pair.interpret().err()?,
            Check::Execution => compare::execute(&[&pair]).pop()?.1,
            Check::Validator => compare::validate(&[&pair], self.setting.strict_undef).1.pop()?.1,
        };
        Some((failure, pair.after))
    }

    fn profile_failure(&self, source: &Source) -> Option<(Failure, String)> {
        let profiled = Profiled::new(&source.0)?;
        let (after, report) = self.optimize(&[Source(profiled.text.clone())]).remove(0).ok()?;
        Some((
            Failure {
                check: Check::Profile,
                detail: profiled.check(&after, report.rules.keys()).err()?,
            },
            after,
        ))
    }

    /// Shrinks the function, and writes it to a file whose comments say what went wrong.
    fn report(&self, source: Source, failure: Failure) -> String {
        let check = failure.check;
        let small = source.minimize(|smaller| self.failure(smaller, check).is_some());
        let (failure, after) = self.failure(&small, check).unwrap_or((failure, String::new()));
        let notices = |other: &Check| *other == check || self.failure(&small, *other).is_some();
        let checks: Vec<Check> = match check {
            Check::Profile => vec![check],
            _ => Check::OF_MEANING.into_iter().filter(notices).collect(),
        };
        let profiled = (check == Check::Profile).then(|| Profiled::new(&small.0)).flatten();
        let small = profiled.map_or(small, |profiled| Source(profiled.text));
        let (arguments, detail) = (self.setting.arguments(), failure.detail);
        let account = format!("caught by: {checks:?}\neggopt {arguments}\n{detail}\n\n{after}");
        let comments: String = account.lines().map(|line| format!("; {line}\n")).collect();
        let text = format!("{comments}\n{}", super::module([&small.0]));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("failures");
        let hash = std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, &small.0);
        let path = folder.join(format!("{hash:016x}.ll"));
        std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, &text)).unwrap();
        format!("{}:\n{text}", path.display())
    }
}
