//! Three ways to tell whether one version of a function may replace another.

use std::time::Duration;

use quickcheck::Gen;

use super::model::{self, Byte, Ending, Function, Input, Lane, Marks, Outcome, SHARED_BYTES};
use super::native;
use super::rng::{Rng, seeded};
use crate::support::Workspace;

const INPUTS_TRIED: usize = 96;
/// A function whose runs are long gets fewer inputs: after these, only until so many instructions ran.
const MIN_INPUTS: usize = 24;
const MAX_STEPS: usize = 3000;
/// Of the inputs with a defined result, this many are also run on the host.
const INPUTS_RUN: usize = 12;
const SOLVER_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// eggopt panics, or LLVM rejects what it made.
    Validity,
    Interpreter,
    Execution,
    Validator,
    /// The weights of a profile that was exact no longer are.
    Profile,
}

impl Check {
    pub const OF_MEANING: [Self; 4] =
        [Self::Validity, Self::Interpreter, Self::Execution, Self::Validator];
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub check: Check,
    pub detail: String,
}

/// A function before and after, with inputs on which the first is defined and what it allows there.
pub struct Pair {
    pub before: String,
    pub after: String,
    source: Function,
    cases: Vec<(Input, Vec<Outcome>)>,
}

impl Pair {
    /// With `strict_undef`, half of the inputs have undef bits.
    pub fn new(before: String, after: String, strict_undef: bool) -> Self {
        let (source, mut rng) = (Function::parse(&before), seeded(0));
        let constants = source.constants();
        let (mut cases, mut steps) = (Vec::new(), 0);
        for number in 0..INPUTS_TRIED {
            if number >= MIN_INPUTS && steps > MAX_STEPS {
                break;
            }
            let input = input(&source, &constants, strict_undef && number % 2 == 1, &mut rng);
            let allowed = model::allowed_outcomes(&source, &input, &mut steps);
            cases.extend(allowed.map(|it| (input, it)));
        }
        Self { before, after, source, cases }
    }

    pub fn defined_inputs(&self) -> usize {
        self.cases.len()
    }

    fn host_cases(&self) -> impl Iterator<Item = &(Input, Vec<Outcome>)> {
        self.cases.iter().filter(|case| case.1.iter().all(Outcome::runs_on_host)).take(INPUTS_RUN)
    }

    pub fn interpret(&self) -> Result<(), Failure> {
        let (target, mut rng) = (Function::parse(&self.after), seeded(1));
        for (input, allowed) in &self.cases {
            let found = match model::sample_outcome(&target, input, &mut rng) {
                Ok(outcome) if allowed.iter().any(|it| it.allows(&outcome)) => continue,
                Ok(outcome) => {
                    let objection = allowed[0].objection(&outcome).unwrap_or_default();
                    format!("{} ({objection})", describe(&outcome, input))
                }
                Err(cause) => cause,
            };
            let detail = mismatch(input, allowed, &format!("after: {found}"));
            return Err(Failure { check: Check::Interpreter, detail });
        }
        Ok(())
    }
}

pub fn input(function: &Function, constants: &[u128], has_undef: bool, rng: &mut Gen) -> Input {
    let (mut known, poison_rate) = (constants.to_vec(), rng.pick(&[0, 0, 0, 25]));
    let mut lane = |ty: &model::Type, marks: &Marks| {
        if *ty == model::Type::Ptr {
            let place = place(marks, rng);
            return (!rng.percent(poison_rate / 4)).then_some(place);
        }
        let bits = match marks.range {
            Some((low, high)) if rng.percent(90) => rng.pick(&[low, low + 1, high.wrapping_sub(1)]),
            _ => rng.scalar(ty, &known),
        };
        known.extend(vec![bits; 1 + constants.len() / 4]);
        (!rng.percent(poison_rate)).then_some(bits & model::mask(ty.width()))
    };
    let lanes = function
        .params
        .iter()
        .map(|(ty, marks)| ty.scalars().iter().map(|scalar| lane(scalar, marks)).collect());
    let mut input = Input { args: lanes.collect(), undef_lanes: Vec::new(), memory: contents(rng) };
    if has_undef {
        add_undef(function, &mut input, rng);
    }
    input
}

/// Where a pointer argument points. Two of them are often the same, or a few bytes apart.
fn place(marks: &Marks, rng: &mut Gen) -> u128 {
    let place = match rng.below(if marks.has("noalias") { 30 } else { 20 }) {
        0 if !marks.has("dereferenceable") => return model::NULL_INPUT,
        0..12 => rng.pick(&[0, 0, 0, 8]),
        12..15 => rng.pick(&[1, 2, 4, 4]),
        15..18 => rng.pick(&[64, 64, 80]),
        _ => rng.pick(&[16, 24, 32, 48]),
    };
    place - place % u128::from(marks.align.max(1))
}

/// With few bits in each byte, loaded values are often equal or zero.
fn contents(rng: &mut Gen) -> [Byte; SHARED_BYTES] {
    let (kept, mut state) = (rng.pick(&[255, 255, 255, 1, 3, 0x81]), u32::from(rng.byte()));
    let mut bytes = std::array::from_fn(|_| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        Byte::of((state >> 24) as u8 & kept)
    });
    for _ in 0..rng.pick(&[0, 0, 0, 3]) {
        bytes[rng.pick(&[0, 0, 8, 64]) + rng.below(8)].is_poison = true;
    }
    bytes
}

/// Few bits, since all their values are tried: two reads that differ at all mostly show a fault.
fn add_undef(function: &Function, input: &mut Input, rng: &mut Gen) {
    for _ in 0..1 + rng.below(2) {
        let index = rng.below(function.params.len());
        let (ty, marks) = &function.params[index];
        let (lanes, lane) = (ty.scalars(), rng.below(ty.lane_count()));
        let width = lanes[lane].width() as usize;
        let [some, other] = [0, 1].map(|_| rng.below(width));
        let mask = 1 << rng.pick(&[0, width - 1, some]) | 1 << rng.pick(&[0, width - 1, other]);
        if *ty == model::Type::Ptr {
            for byte in &mut input.memory {
                let throw = rng.byte();
                byte.undef = if throw < 64 { 1 << (throw % 8) } else { 0 };
            }
        } else if !marks.has("noundef") {
            input.undef_lanes.push((index, lane, mask));
        }
    }
}

fn list(lanes: &[Lane]) -> String {
    let words = lanes.iter().map(|lane| lane.map_or("poison".into(), |bits| format!("{bits:#x}")));
    words.collect::<Vec<_>>().join(" ")
}

fn describe(outcome: &Outcome, input: &Input) -> String {
    let one_of = |possible: &model::Possible| {
        possible.values().iter().map(|lanes| list(lanes)).collect::<Vec<_>>().join("/")
    };
    let changed =
        outcome.memory.iter().zip(&input.memory).enumerate().filter(|(_, it)| it.0 != it.1);
    let stores = changed.map(|(at, (new, _))| format!("[{at}]={}", byte(new)));
    let ending = (outcome.ending != Ending::Return).then(|| format!("{:?}", outcome.ending));
    outcome.values.iter().map(one_of).chain(stores).chain(ending).collect::<Vec<_>>().join(" ")
}

fn byte(byte: &Byte) -> String {
    match byte {
        Byte { is_poison: true, .. } => "poison".into(),
        Byte { bits, undef: 0, .. } => format!("{bits:02x}"),
        Byte { bits, undef, .. } => format!("{bits:02x}~{undef:02x}"),
    }
}

fn mismatch(input: &Input, allowed: &[Outcome], found: &str) -> String {
    let args: Vec<String> = input.args.iter().map(|lanes| list(lanes)).collect();
    let undef = |&(index, lane, mask): &(usize, usize, u128)| {
        format!("; undef bits {mask:#x} in lane {lane} of argument {index}")
    };
    let undef: String = input.undef_lanes.iter().map(undef).collect();
    let memory: Vec<String> = input.memory.iter().map(byte).collect();
    let allowed: Vec<String> = allowed.iter().take(4).map(|it| describe(it, input)).collect();
    let (args, memory, allowed) = (args.join(", "), memory.join(" "), allowed.join(" | "));
    format!("input: {args}{undef}\nmemory: {memory}\nallowed: {allowed}\n{found}")
}

/// Runs both versions on the host. Returns the failures, with their places in `pairs`.
pub fn execute(pairs: &[&Pair]) -> Vec<(usize, Failure)> {
    let jobs: Vec<native::Job> = (pairs.iter())
        .map(|pair| native::Job {
            signature: &pair.source,
            versions: [&pair.before, &pair.after],
            inputs: pair.host_cases().map(|case| &case.0).collect(),
        })
        .collect();
    let failure = |detail| Failure { check: Check::Execution, detail };
    let outcomes = match native::run(&jobs) {
        Ok(outcomes) => outcomes,
        Err(detail) if pairs.len() == 1 => {
            // x86's division can trap on a poison dividend. If the input crashes, that tells nothing.
            let alone = native::Job { versions: [pairs[0].before.as_str(); 2], ..jobs[0].clone() };
            let is_input = detail.contains("SIGFPE") && native::run(&[alone]).is_err();
            return if is_input { Vec::new() } else { vec![(0, failure(detail))] };
        }
        Err(_) => {
            let (first, second) = pairs.split_at(pairs.len() / 2);
            let later = execute(second).into_iter().map(|(at, it)| (first.len() + at, it));
            return execute(first).into_iter().chain(later).collect();
        }
    };
    let (mut outcomes, mut failures) = (outcomes.iter(), Vec::new());
    for (at, pair) in pairs.iter().enumerate() {
        for (input, allowed) in pair.host_cases() {
            let is_wrong = |run: &(&str, &Outcome)| !allowed.iter().any(|it| it.allows(run.1));
            let runs = ["before", "after"].map(|it| (it, outcomes.next().expect("a line a run")));
            let Some((version, outcome)) = runs.into_iter().find(is_wrong) else { continue };
            // LLVM's back end gets some compares with an undef lane wrong, in the input too.
            if version == "after" || !pair.before.contains(" undef") {
                let found = format!("{version}: {}", describe(outcome, input));
                failures.push((at, failure(mismatch(input, allowed, &found))));
            }
        }
    }
    failures.dedup_by_key(|failure| failure.0);
    failures
}

/// What the validator says of each pair, unless it proves it.
pub fn verdicts(pairs: &[&Pair], strict_undef: bool) -> Vec<Option<String>> {
    let workspace = Workspace::new();
    workspace.write("before.ll", super::module(pairs.iter().map(|pair| &pair.before)));
    workspace.write("after.ll", super::module(pairs.iter().map(|pair| &pair.after)));
    let seconds = SOLVER_TIME.as_secs().to_string();
    let mut args = vec!["verify", "before.ll", "after.ll", "-j1", "--timeout", &seconds];
    args.extend((!strict_undef).then_some("--no-undef-inputs"));
    let reply = workspace.eggopt(&args);
    let mut verdicts = vec![None; pairs.len()];
    for entry in format!("\n{}", reply.text).split("\n@f").skip(1) {
        let (number, verdict) = entry.split_once(": ").expect("a verdict");
        verdicts[number.parse::<usize>().expect("a number")] = Some(verdict.into());
    }
    let proved = verdicts.iter().filter(|it| it.is_none()).count();
    let summary = format!("{proved} proved, ");
    assert!(reply.text.lines().any(|line| line.starts_with(&summary)), "{}", reply.text);
    verdicts
}

/// Returns how many the validator proves, and those that it refutes, with their places in `pairs`.
pub fn validate(pairs: &[&Pair], strict_undef: bool) -> (usize, Vec<(usize, Failure)>) {
    let verdicts = verdicts(pairs, strict_undef);
    let refutations = verdicts.iter().enumerate().filter_map(|(at, verdict)| {
        let detail = verdict.as_ref()?.strip_prefix("refuted: ")?.into();
        Some((at, Failure { check: Check::Validator, detail }))
    });
    (verdicts.iter().filter(|it| it.is_none()).count(), refutations.collect())
}
