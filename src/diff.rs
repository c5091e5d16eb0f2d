//! The lines in which two texts differ.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

/// Unchanged lines that stay in view on each side of a change.
pub const CONTEXT: usize = 3;

/// Lines that are alike in both texts, or that take each other's place.
#[derive(Clone)]
pub struct Run {
    pub old: Range<usize>,
    pub new: Range<usize>,
    pub is_equal: bool,
}

pub struct LineDiff<'a> {
    pub old: Vec<&'a str>,
    pub new: Vec<&'a str>,
    /// Equal runs and others take turns. Only the first and the last may be empty.
    pub runs: Vec<Run>,
}

impl<'a> LineDiff<'a> {
    /// Lines count as equal if `key` makes the same of them.
    pub fn new(texts: [&'a str; 2], key: fn(&str) -> String) -> Self {
        let [old, new] = texts.map(|text| text.split_terminator('\n').collect::<Vec<_>>());
        let mut input = InternedInput::default();
        input.update_before(old.iter().map(|line| key(line)));
        input.update_after(new.iter().map(|line| key(line)));
        let mut diff = Diff::compute(Algorithm::Myers, &input);
        diff.postprocess_no_heuristic(&input);
        let (mut runs, mut ends) = (Vec::new(), [0, 0]);
        for hunk in diff.hunks() {
            let [old, new] = [hunk.before, hunk.after].map(|it| it.start as usize..it.end as usize);
            runs.push(Run { old: ends[0]..old.start, new: ends[1]..new.start, is_equal: true });
            ends = [old.end, new.end];
            runs.push(Run { old, new, is_equal: false });
        }
        runs.push(Run { old: ends[0]..old.len(), new: ends[1]..new.len(), is_equal: true });
        Self { old, new, runs }
    }

    /// Each line of a run, after `-`, `+` or a space.
    pub fn signed(&self, run: &Run) -> impl Iterator<Item = (char, &'a str)> {
        let gone = if run.is_equal { &[] } else { &self.old[run.old.clone()] };
        let sign = if run.is_equal { ' ' } else { '+' };
        let come = self.new[run.new.clone()].iter().map(move |&line| (sign, line));
        gone.iter().map(|&line| ('-', line)).chain(come)
    }

    /// The changes, with so many equal lines around each. Those whose lines touch are in one hunk.
    pub fn hunks(&self, context: usize) -> Vec<Vec<Run>> {
        let (mut hunks, mut hunk) = (Vec::new(), Vec::new());
        for (index, run) in self.runs.iter().enumerate() {
            let (length, is_last) = (run.old.len(), index + 1 == self.runs.len());
            if !run.is_equal || (index > 0 && !is_last && length <= 2 * context) {
                hunk.push(run.clone());
                continue;
            }
            let shown = context.min(length);
            let part = |skipped: usize| {
                let [old, new] =
                    [run.old.start, run.new.start].map(|it| it + skipped..it + skipped + shown);
                Run { old, new, is_equal: true }
            };
            if index > 0 {
                hunk.push(part(0));
                hunks.push(hunk);
            }
            hunk = vec![part(length - shown)];
        }
        hunks
    }
}

/// As `diff -U` prints it, without the names of the files.
pub fn unified(texts: [&str; 2], context: usize) -> String {
    let span = |start: usize, end: usize| match end - start {
        0 => format!("{start},0"),
        1 => end.to_string(),
        length => format!("{},{length}", start + 1),
    };
    let (diff, mut text) = (LineDiff::new(texts, str::to_owned), String::new());
    for hunk in diff.hunks(context) {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let (old, new) = (span(first.old.start, last.old.end), span(first.new.start, last.new.end));
        text += &format!("@@ -{old} +{new} @@\n");
        for (sign, line) in hunk.iter().flat_map(|run| diff.signed(run)) {
            text += &format!("{sign}{line}\n");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_share_a_hunk_only_if_their_context_touches() {
        let before = "a\nb\nc\nd\ne\nf\ng\n";
        let near = unified([before, "a\nB\nc\nd\nf\ng\n"], 1);
        assert_eq!(near, "@@ -1,6 +1,5 @@\n a\n-b\n+B\n c\n d\n-e\n f\n");
        let far = unified([before, "b\nc\nd\ne\nf\ng\nh\n"], 1);
        assert_eq!(far, "@@ -1,2 +1 @@\n-a\n b\n@@ -7 +6,2 @@\n g\n+h\n");
        assert_eq!(unified(["", "a\n"], 3), "@@ -0,0 +1 @@\n+a\n");
        assert_eq!(unified([before, before], 3), "");
    }
}
