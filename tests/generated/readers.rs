//! Damages rule and cost files at random. Each must be refused with its name, or else be usable.

use std::ops::Range;
use std::panic::catch_unwind;
use std::path::Path;

use eggopt::{Format, Optimizer, Options};
use quickcheck::Gen;

use super::rng::{Rng, seeded};
use crate::support::ROOT;

const ODD_TOKENS: &str = "( ) (( \" \\ ; \0 \t \r \u{feff} é $ ? # . { } [ ] , : 0 -0 -1 1 0.5 63 128 1e38 \
    1e999 1e-40 4294967296 340282366920938463463374607431768211456 null true i0 i1 i128 i129 => == <=>";

/// Returns how many files were accepted and how many refused.
pub fn fuzz(seeds: Range<u64>) -> [usize; 2] {
    let root = Path::new(ROOT);
    let rules = super::read_folder(&root.join("rewrites"), "rules");
    let costs = super::read_folder(&root.join("costs"), "json");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut counts = [0, 0];
    for seed in seeds {
        let (mut rng, mut options) = (seeded(seed), Options::default());
        let path = folder.join(format!("damaged-{seed}"));
        let original = if seed % 2 == 0 {
            options.rules.push(path.clone());
            options.trust_rules = true;
            rng.pick(&rules).replace("(rule ", "(rule other-")
        } else {
            options.costs = Some(path.clone());
            rng.pick(&costs)
        };
        std::fs::write(&path, damaged(&original, &mut rng)).unwrap();
        let module = super::module([&super::generate::function(&mut rng)]);
        let outcome = catch_unwind(|| {
            let optimizer = Optimizer::new(options).map_err(|error| error.to_string())?;
            optimizer.optimize("generated.ll", module.as_bytes(), Format::Text).unwrap();
            Ok::<(), String>(())
        });
        let outcome = outcome.unwrap_or_else(|_| panic!("{} causes a panic", path.display()));
        if let Err(message) = &outcome {
            assert!(message.starts_with(path.to_str().unwrap()), "it names no file: {message}");
        }
        counts[usize::from(outcome.is_err())] += 1;
        std::fs::remove_file(path).unwrap();
    }
    counts
}

fn damaged(text: &str, rng: &mut Gen) -> Vec<u8> {
    let is_separator = |letter| " \n(),".contains(letter);
    let pieces = text.split_inclusive(is_separator);
    let halves =
        pieces.flat_map(|it| <[&str; 2]>::from(it.split_at(it.find(is_separator).unwrap_or(0))));
    let mut tokens: Vec<Vec<u8>> = halves.filter(|it| !it.is_empty()).map(Vec::from).collect();
    for _ in 0..rng.pick(&[1, 1, 1, 2, 5]) {
        let words: Vec<usize> = (0..tokens.len())
            .filter(|&at| !tokens[at].iter().all(|&it| is_separator(it.into())))
            .collect();
        let (any, word) = (rng.below(tokens.len()), rng.pick(&words));
        // A word for one of its own kind keeps most files readable, and so reaches the later checks.
        let kind = |at: usize| {
            tokens[at].first().map(|it| (it.is_ascii_digit(), it.is_ascii_alphabetic()))
        };
        let akin: Vec<usize> = words.iter().copied().filter(|&at| kind(at) == kind(word)).collect();
        match rng.below(12) {
            0 => tokens[any] = b" ".into(),
            1 => tokens[any] = vec![rng.byte()],
            2 => {
                tokens[any] = rng.word("( [ {\"a\": 9").repeat(rng.pick(&[2, 300, 100_000])).into()
            }
            3 => tokens.truncate(word + 1),
            4..7 => tokens[word] = rng.word(ODD_TOKENS).into(),
            _ => tokens[word] = tokens[rng.pick(&akin)].clone(),
        }
        if tokens.iter().flatten().all(|&it| is_separator(it.into())) {
            break;
        }
    }
    tokens.concat()
}
