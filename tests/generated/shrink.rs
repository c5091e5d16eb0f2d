//! A generated function as a quickcheck value. Shrinking edits its text, one instruction a line;
//! a candidate need not be valid, since whoever tests it asks LLVM.

use quickcheck::{Arbitrary, Gen};

use super::{generate, substituted};

const FLAGS: &str = "nuw nsw exact disjoint nneg samesign inbounds nusw nnan ninf nsz noundef \
    noalias volatile mustprogress";

#[derive(Clone, Debug)]
pub struct Source(pub String);

impl Arbitrary for Source {
    fn arbitrary(rng: &mut Gen) -> Self {
        Self(generate::function(rng))
    }

    fn shrink(&self) -> Box<dyn Iterator<Item = Self>> {
        let lines: Vec<String> = self.0.lines().map(str::to_owned).collect();
        let original = self.0.clone();
        let edits = (0..lines.len()).rev().flat_map(move |at| edits(&lines, at));
        Box::new(edits.map(|text| tidy(&text)).filter(move |text| *text != original).map(Self))
    }
}

impl Source {
    /// Takes smaller candidates for as long as one fails, each time going on from the same place.
    pub fn minimize(mut self, mut fails: impl FnMut(&Self) -> bool) -> Self {
        let mut skipped = 0;
        loop {
            match self.shrink().enumerate().skip(skipped).find(|(_, smaller)| fails(smaller)) {
                Some((place, smaller)) => (skipped, self) = (place, smaller),
                None if skipped == 0 => return self,
                None => skipped = 0,
            }
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', ',', '\n', '(', ')'])
}

/// The functions that result from simplifying one line.
fn edits(lines: &[String], at: usize) -> Vec<String> {
    let with =
        |new: &str| [&lines[..at], &[new.into()], &lines[at + 1..]].concat().join("\n") + "\n";
    let (line, mut all) = (lines[at].as_str(), Vec::new());
    if let Some((name, inst)) = line.trim().split_once(" = ") {
        let locals = words(inst).chain(words(&lines[0])).filter(|word| word.starts_with('%'));
        let simpler = locals.filter(|word| *word != name).chain(["zeroinitializer", "1"]);
        all.extend(simpler.map(|simpler| substituted(&with(""), name, simpler)));
        let typed = inst.rsplit_once(" to ").map(|cast| cast.1);
        let is_type =
            |word: &&str| word.strip_prefix('i').is_some_and(|it| it.parse::<u8>().is_ok());
        for ty in typed.into_iter().chain(words(inst).find(is_type)).chain(["i1"]) {
            all.push(with("").replacen(") {", &format!(", {ty} {name}) {{"), 1));
        }
    } else if ["  call", "  store", "  fence"].iter().any(|start| line.starts_with(start)) {
        all.push(with(""));
    } else if line.starts_with("  br i1") || line.starts_with("  switch") {
        let targets = line.split("label ").skip(1).filter_map(|rest| words(rest).next());
        all.extend(targets.map(|target| with(&format!("  br label {target}"))));
    } else if let Some(result) = line.strip_prefix("  ret ").filter(|it| it.contains('%')) {
        all.push(with(&format!("  ret {} 0", words(result).next().unwrap_or(""))));
    }
    all.extend(line.split_once(", !").map(|(bare, _)| with(bare)));
    let flags = words(line).filter(|word| FLAGS.split(' ').any(|flag| flag == *word));
    all.extend(flags.map(|flag| with(&line.replacen(&format!("{flag} "), "", 1))));
    all
}

/// Removes blocks that are not reached, edges of phis that are gone, and values that are not used.
fn tidy(text: &str) -> String {
    let mut edges: Vec<(&str, &str)> = Vec::new();
    let mut block = "";
    for line in text.lines() {
        block = line.strip_suffix(':').unwrap_or(block);
        let targets = line.split("label %").skip(1).filter_map(|rest| words(rest).next());
        edges.extend(targets.map(|target| (block, target)));
    }
    let mut reached = vec!["", text.lines().find_map(|line| line.strip_suffix(':')).unwrap_or("")];
    while let Some(edge) =
        edges.iter().find(|it| reached.contains(&it.0) && !reached.contains(&it.1))
    {
        reached.push(edge.1);
    }
    edges.retain(|edge| reached.contains(&edge.0));
    let (mut kept, mut block) = (String::new(), "");
    for line in text.lines().filter(|line| !line.is_empty()) {
        block = line.strip_suffix(':').unwrap_or(block);
        let name = line.trim().split_once(" = ").map(|(name, _)| name);
        let is_dead =
            name.is_some_and(|name| words(text).filter(|word| *word == name).count() == 1);
        if line == "}" || reached.contains(&block) && !is_dead {
            kept +=
                &if line.contains(" = phi ") { pruned(line, block, &edges) } else { line.into() };
            kept.push('\n');
        }
    }
    if kept == text { kept } else { tidy(&kept) }
}

fn pruned(phi: &str, block: &str, edges: &[(&str, &str)]) -> String {
    let Some((start, rest)) = phi.split_once("[ ") else { return phi.into() };
    let mut unmatched = edges.to_vec();
    let entries = rest.trim_end_matches(" ]").split(" ], [ ").filter(|entry| {
        let edge = (entry.rsplit('%').next().unwrap_or(""), block);
        unmatched.iter().position(|it| *it == edge).map(|at| unmatched.swap_remove(at)).is_some()
    });
    format!("{start}[ {} ]", entries.collect::<Vec<_>>().join(" ], [ "))
}
