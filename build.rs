//! Embeds `rewrites/` and `costs/`, so that adding a file needs no change to the source.
//! Also names the build by a hash of its sources, which `--resume` and `--version` use.

#[path = "src/rules/expand.rs"]
mod expand;
#[path = "src/rules/reader.rs"]
mod reader;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use reader::{Diagnostic, Form, Shape};

fn main() -> io::Result<()> {
    let root = env::var("CARGO_MANIFEST_DIR").map_err(io::Error::other)?;
    let out = PathBuf::from(env::var("OUT_DIR").map_err(io::Error::other)?);
    let mut costs = String::new();
    for path in files_in(&Path::new(&root).join("costs"), "json")? {
        costs +=
            &format!("({:?}, include_str!({path:?})),\n", path.file_name().unwrap_or_default());
    }
    fs::write(out.join("costs.rs"), format!("[\n{costs}]"))?;
    let files = files_in(&Path::new(&root).join("rewrites"), "rules")?;
    let widths = fs::read_to_string(Path::new(&root).join("rewrites/widths.txt"))?;
    let widths: HashMap<_, _> = widths.lines().filter_map(|line| line.split_once(' ')).collect();
    let rules =
        files.iter().map(|path| list_rules(path, &widths)).collect::<io::Result<String>>()?;
    fs::write(out.join("rewrites.rs"), format!("[\n{rules}]"))?;
    let mut hasher = DefaultHasher::new();
    for part in ["Cargo.lock", "costs", "rewrites", "src"] {
        println!("cargo::rerun-if-changed={part}");
        hash_tree(&Path::new(&root).join(part), &mut hasher)?;
    }
    println!("cargo::rustc-env=EGGOPT_BUILD={:016x}", hasher.finish());
    Ok(())
}

fn files_in(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let is_hidden =
        |path: &Path| path.file_name().is_some_and(|it| it.to_string_lossy().starts_with('.'));
    paths.retain(|path| path.extension().is_some_and(|it| it == extension) && !is_hidden(path));
    paths.sort();
    Ok(paths)
}

/// An entry for each rule, as `src/rules/shipped.rs` takes it.
fn list_rules(path: &Path, widths: &HashMap<&str, &str>) -> io::Result<String> {
    let source = fs::read_to_string(path)?.replace(['\t', '\r', '\u{feff}'], " ");
    let (family, mut entries) = (path.file_stem().unwrap_or_default(), String::new());
    let mut list = |form: &Form| match form.call() {
        Some(("rule", [name, left, arrow, right, ..])) => {
            let right = (arrow.atom() == Some("<=>")).then(|| root(right));
            let roots: Vec<&str> = [root(left)].into_iter().chain(right).collect();
            let (name, line, text) = (spell(name), form.place.line, spell(form));
            let widths = widths.get(&*name);
            entries += &format!(
                "Shipped {{ name: {name:?}, family: {family:?}, line: {line}, roots: &{roots:?}, text: {text:?}, widths: {widths:?} }},\n"
            );
            Ok(())
        }
        Some(("version", _)) => Ok(()),
        _ => form.place.error("expected a rule"),
    };
    reader::read(&source).and_then(|forms| expand::expand(&forms, &mut list)).map_err(
        |Diagnostic { place, cause }| {
            io::Error::other(format!("{}:{}:{}: {cause}", path.display(), place.line, place.column))
        },
    )?;
    Ok(entries)
}

fn root(side: &Form) -> &str {
    match side.call() {
        Some(("as", [_, inner])) => root(inner),
        call => call.unwrap_or_default().0,
    }
}

fn spell(form: &Form) -> String {
    match &form.shape {
        Shape::Atom(word) => word.clone(),
        Shape::List(items) => {
            format!("({})", items.iter().map(spell).collect::<Vec<_>>().join(" "))
        }
    }
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        // As another package's dependency, eggopt may have no lock file.
        (path.file_name(), fs::read(path).ok()).hash(hasher);
        return Ok(());
    }
    let mut entries =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| hash_tree(entry, hasher))
}
