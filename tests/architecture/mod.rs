//! Imports run one way: between folders as docs/architecture.md says, and between files in no circle.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use imports::{Imports, imports};

use crate::support::{ROOT, Workspace};

/// What can be reached from `start` in one step or more.
fn reachable<'a, Next: IntoIterator<Item = &'a str>>(
    start: &'a str,
    next: impl Fn(&'a str) -> Next,
) -> BTreeSet<&'a str> {
    let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
    while let Some(node) = open.pop() {
        open.extend(next(node).into_iter().filter(|&other| seen.insert(other)));
    }
    seen
}

/// The folder of `src` that holds a file, or the stem of a file that lies in `src` itself.
fn folder_of(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

/// The table of folders in the manual: what each is said to use.
fn allowed_uses(manual: &str) -> BTreeMap<&str, Vec<&str>> {
    let is_header = |line: &str| line.starts_with('|') && line.contains("`src`");
    let table = manual.lines().skip_while(|line| !is_header(line)).skip(2);
    let mut rows: Vec<(&str, &str)> = Vec::new();
    for line in table.take_while(|line| line.starts_with('|')) {
        let cells: Vec<&str> = line.split('|').collect();
        let names = cells[1].split('`').skip(1).step_by(2);
        rows.extend(names.map(|name| (folder_of(name), cells[cells.len() - 2])));
    }
    let names: Vec<&str> = rows.iter().map(|row| row.0).collect();
    let mut allowed = BTreeMap::<_, Vec<_>>::new();
    for (index, (name, uses)) in rows.into_iter().enumerate() {
        for used in uses.split(',').map(|it| it.trim_matches([' ', '`'])) {
            allowed.entry(name).or_default().extend(match used {
                "" | "nothing" => Vec::new(),
                "all" => names.clone(),
                "the above" => names[..index].to_vec(),
                _ if names.contains(&folder_of(used)) => vec![folder_of(used)],
                _ => panic!("the row of {name} names {used}, which has no row"),
            });
        }
    }
    allowed
}

fn describe(imports: &Imports, from: &str, to: &str) -> String {
    let names: Vec<&str> = imports[from][to].iter().map(String::as_str).collect();
    format!("{from} takes {} from {to}", names.join(", "))
}

/// A folder may use those of its row, and whatever they may use.
fn breaches(imports: &Imports, manual: &str) -> Vec<String> {
    let allowed = allowed_uses(manual);
    let mut found = BTreeSet::new();
    for (from, taken) in imports.iter().filter(|(file, _)| *file != "lib.rs") {
        let folder = folder_of(from);
        if !allowed.contains_key(folder) {
            found.insert(format!("{folder} has no row"));
            continue;
        }
        let below = reachable(folder, |it| allowed[it].iter().copied());
        let is_allowed = |to: &str| folder_of(to) == folder || below.contains(folder_of(to));
        let others = taken.keys().filter(|to| !is_allowed(to));
        found.extend(others.map(|to| describe(imports, from, to)));
    }
    let is_there = |folder: &str| imports.keys().any(|file| folder_of(file) == folder);
    let gone = allowed.keys().filter(|folder| !is_there(folder));
    found.extend(gone.map(|folder| format!("{folder} has a row, but is not in src")));
    found.into_iter().collect()
}

/// Each set of files that all depend on each other, with the imports among them.
fn circles(imports: &Imports) -> Vec<String> {
    let next = |file: &str| imports[file].keys().map(String::as_str);
    let below: BTreeMap<&str, _> =
        imports.keys().map(|file| (file.as_str(), reachable(file, next))).collect();
    let circle_of = |file: &str| -> Vec<&str> {
        below[file].iter().copied().filter(|other| below[other].contains(file)).collect()
    };
    let circles: BTreeSet<Vec<&str>> = below.keys().map(|file| circle_of(file)).collect();
    let show = |circle: &Vec<&str>| {
        let mut text = format!("a circle of {} files:", circle.len());
        for from in circle {
            for to in next(from).filter(|to| circle.contains(to)) {
                text += &format!("\n  {}", describe(imports, from, to));
            }
        }
        text
    };
    circles.iter().filter(|circle| !circle.is_empty()).map(show).collect()
}

#[test]
fn each_folder_uses_only_what_the_manual_allows() {
    let manual = std::fs::read_to_string(format!("{ROOT}/docs/architecture.md")).unwrap();
    let found = breaches(&imports(&Path::new(ROOT).join("src")), &manual);
    assert!(found.is_empty(), "against docs/architecture.md:\n{}", found.join("\n"));
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let found = circles(&imports(&Path::new(ROOT).join("src")));
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn imports_are_followed_through_exports_and_into_macros() {
    let src = Workspace::with(&[
        ("lib.rs", b"mod high; mod low; pub use high::Top;"),
        ("high.rs", b"pub struct Top; fn f() { crate::low::b(); }"),
        ("low/mod.rs", b"mod a; mod b; mod deep { mod c; } pub use a::A; pub use b::b;"),
        ("low/a.rs", b"use super::b; pub struct A; #[cfg(test)] use crate::Top;"),
        ("low/b.rs", b"pub fn b() { vec![super::A]; }"),
        ("low/deep/c.rs", b"pub struct C(crate::low::A, crate::Top);"),
    ]);
    let imports = imports(src.as_ref());
    let circle =
        "a circle of 2 files:\n  low/a.rs takes b from low/b.rs\n  low/b.rs takes A from low/a.rs";
    assert_eq!(circles(&imports), [circle]);
    let manual = "| folder of `src` | uses |\n|---|---|\n| `low` | |\n| `high.rs` | the above |";
    assert_eq!(breaches(&imports, manual), ["low/deep/c.rs takes Top from high.rs"]);
}
