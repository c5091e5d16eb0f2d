//! A profile that is exact for a function must still be exact for what eggopt makes of it.
//!
//! The interpreter counts the arms that each branch, switch and select takes on some inputs, and the
//! counts become the input's weights. The output is then run on the same inputs.

use std::fmt::Write;
use std::sync::LazyLock;

use nalgebra::{DMatrix, DVector};
use regex_lite::{Captures, Regex};

use super::compare::input;
use super::model::{self, Counts, Function, Input};
use super::rng::seeded;

const INPUTS: usize = 32;
/// What one run adds to a weight. It is large, so that rounding a weight does no harm.
const WEIGHT_OF_A_RUN: u64 = 1000;
const TOLERANCE: f64 = 0.02;

/// An instruction that can have weights, its condition, and the list of its weights if it has any.
/// The n-th match in a function is the instruction whose `site` is n.
static SITE: LazyLock<Regex> = LazyLock::new(|| {
    let select = r"%\S+ = select [a-z ]*i1 ([^,]+),.*?";
    let terminator = r"br i1 ([^,]+),.*?|switch \S+ ([^,]+),[^\]]*\]";
    let weights = r#", !prof !\{!"branch_weights"(.*?)\}"#;
    Regex::new(&format!("(?m)^ *(?:{select}|{terminator})(?:{weights})?$")).unwrap()
});

struct Site {
    text: String,
    condition: String,
    weights: Option<Vec<f64>>,
}

fn sites(function: &str) -> Vec<Site> {
    let weights = |list: &str| {
        let numbers = list.split(", i32 ").skip(1);
        numbers.map(|it| f64::from(it.parse::<i64>().unwrap() as u32)).collect()
    };
    let site = |found: Captures| Site {
        text: found[0].trim().into(),
        condition: (1..=3).find_map(|group| found.get(group)).unwrap().as_str().into(),
        weights: found.get(4).map(|list| weights(list.as_str())),
    };
    SITE.captures_iter(function).map(site).collect()
}

fn shares(weights: impl IntoIterator<Item = f64, IntoIter: Clone>) -> Vec<f64> {
    let weights = weights.into_iter();
    let sum: f64 = weights.clone().sum();
    weights.map(|weight| weight / sum.max(1.0)).collect()
}

fn sorted(counts: &[u64]) -> Vec<u64> {
    let mut counts = counts.to_vec();
    counts.sort_unstable();
    counts
}

const COPYING_RULES: [&str; 3] = ["peel", "unroll", "unswitch"];

/// A function with exact weights.
pub struct Profiled {
    pub text: String,
    inputs: Vec<Input>,
    counts: Counts,
}

impl Profiled {
    /// `None` if there is no input on which the function takes one certain path.
    pub fn new(source: &str) -> Option<Self> {
        let (function, mut rng) = (Function::parse(source), seeded(0));
        let constants = function.constants();
        let mut inputs: Vec<Input> =
            (0..INPUTS).map(|_| input(&function, &constants, false, &mut rng)).collect();
        inputs.retain(|input| model::has_one_path(&function, input));
        let counts = model::count(&function, &inputs).ok().filter(|_| !inputs.is_empty())?;

        assert_eq!(SITE.find_iter(source).count(), counts.arms.len(), "{source}");
        let mut arms = counts.arms.iter();
        let weighted = SITE.replace_all(source, |site: &Captures| {
            let (mut text, arms) = (site[0].to_owned(), arms.next().unwrap());
            if arms.iter().any(|&count| count > 0) {
                text += ", !prof !{!\"branch_weights\"";
                arms.iter().for_each(|it| write!(text, ", i32 {}", it * WEIGHT_OF_A_RUN).unwrap());
                text += "}";
            }
            text
        });
        let entries = inputs.len() as u64 * WEIGHT_OF_A_RUN;
        let header = format!(" !prof !{{!\"function_entry_count\", i64 {entries}}} {{\n");
        Some(Self { text: weighted.replacen(" {\n", &header, 1), inputs, counts })
    }

    /// Whether the weights in `after`, which is this function optimized, agree with its runs.
    pub fn check<'a>(
        &self,
        after: &str,
        mut rules: impl Iterator<Item = &'a String>,
    ) -> Result<(), String> {
        // Counts do not tell which copy of a block has which of its runs.
        let has_copies = rules.any(|rule| COPYING_RULES.contains(&rule.as_str()));
        static PROFILE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r",? !prof !\{.*?\}").unwrap());
        let entries = |text| PROFILE.find(text).map(|it| it.as_str());
        if entries(after) != entries(&self.text) {
            return Err("the entry count is lost".into());
        }
        let function = Function::parse(&PROFILE.replace_all(after, ""));
        let counts = model::count(&function, &self.inputs)?;
        let (before, after) = (sites(&self.text), sites(after));
        assert_eq!(after.len(), counts.arms.len());

        for (site, arms) in after.iter().zip(&counts.arms) {
            let Site { text, condition, weights } = site;
            let mut earlier = before.iter().zip(&self.counts.arms);
            // An instruction of the input made the same choice as often, so its weights tell these.
            let is_determined = earlier
                .any(|(old, ran)| old.condition == *condition && sorted(ran) == sorted(arms));
            let is_near = |(a, b): (f64, f64)| (a - b).abs() <= TOLERANCE;
            let fits = |weights: &[f64]| {
                let taken = shares(arms.iter().map(|&count| count as f64));
                shares(weights.iter().copied()).into_iter().zip(taken).all(is_near)
            };
            match weights {
                _ if arms.iter().all(|&count| count == 0) => {}
                None if !text.starts_with('%') => {
                    return Err(format!("no weights: `{text}` takes its arms {arms:?} times"));
                }
                Some(weights) if is_determined && !has_copies && !fits(weights) => {
                    return Err(format!("wrong weights: `{text}` takes its arms {arms:?} times"));
                }
                _ => {}
            }
        }

        let runs = self.inputs.len() as f64;
        for (block, frequency) in frequencies(&function, &after).into_iter().filter(|_| !has_copies)
        {
            let is_effect = |op: &&str| ["observe", "store", "ret"].contains(op);
            let effect = function.blocks[&block].iter().map(|inst| &*inst.op).find(is_effect);
            let (implied, ran) = (frequency * runs, counts.blocks[block] as f64);
            if let Some(op) = effect
                && (implied - ran).abs() > TOLERANCE * ran.max(1.0)
            {
                return Err(format!(
                    "wrong frequency: a `{op}` runs {ran} times, not {implied:.2}"
                ));
            }
        }
        Ok(())
    }
}

/// How often the weights have each block run in one call. Unlike LLVM's block frequencies, the
/// solution of the flow equations is exact in irreducible graphs too.
fn frequencies(function: &Function, sites: &[Site]) -> Vec<(usize, f64)> {
    // Without a leak, a cycle that is never left would make the equations singular.
    const KEPT: f64 = 1.0 - 1e-9;
    let blocks: Vec<usize> = function.blocks.keys().copied().collect();
    let index = |block: usize| blocks.iter().position(|&it| it == block).unwrap();
    let mut flow = DMatrix::<f64>::identity(blocks.len(), blocks.len());
    for (from, block) in blocks.iter().enumerate() {
        let end = function.blocks[block].last().unwrap();
        let weights = end.site.and_then(|site| sites[site].weights.clone());
        let shares = shares(weights.unwrap_or(vec![1.0; end.labels.len()]));
        for (&to, share) in end.labels.iter().zip(shares) {
            flow[(index(to), from)] -= share * KEPT;
        }
    }
    let entries = DVector::from_fn(blocks.len(), |at, _| f64::from(blocks[at] == function.entry));
    let solution = flow.lu().solve(&entries).expect("every cycle leaks");
    blocks.iter().copied().zip(solution.iter().copied()).collect()
}

#[test]
fn lost_swapped_and_misplaced_weights_are_caught() {
    let source = "define i8 @f(i8 %x) {\nentry:\n  %c = icmp eq i8 %x, 0\n  \
        br i1 %c, label %rare, label %done\nrare:\n  call void @observe(i64 1)\n  br label %done\n\
        done:\n  ret i8 %x\n}\n";
    let profiled = Profiled::new(source).unwrap();
    let text = &profiled.text;
    assert_eq!(profiled.check(text, [].iter()), Ok(()));
    let inverted =
        text.replace("icmp eq", "icmp ne").replace("%rare, label %done", "%done, label %rare");
    for (after, complaint) in [
        (source.into(), "the entry count is lost"),
        (Regex::new(", !prof.*").unwrap().replace(text, "").into_owned(), "no weights"),
        (inverted.replace("%c", "%other"), "wrong frequency"),
        (inverted, "wrong weights"),
    ] {
        crate::support::assert_says(&profiled.check(&after, [].iter()).unwrap_err(), complaint);
    }
}
