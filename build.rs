//! Embeds each file of `rewrites/` and `costs/`, so that adding one needs no change to the source.
//! Also names the build by a hash of its sources, which `--resume` and `--version` use.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let root = env::var("CARGO_MANIFEST_DIR").map_err(io::Error::other)?;
    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    for (folder, extension) in [("rewrites", ".rules"), ("costs", ".json")] {
        let mut entries = Vec::new();
        for entry in fs::read_dir(Path::new(&root).join(folder))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.ends_with(extension) && !name.starts_with('.') {
                entries.push(format!("({name:?}, include_str!({:?})),\n", entry.path()));
            }
        }
        entries.sort();
        fs::write(
            Path::new(&out).join(format!("{folder}.rs")),
            format!("[\n{}]", entries.concat()),
        )?;
    }
    let mut hasher = DefaultHasher::new();
    for part in ["Cargo.lock", "costs", "rewrites", "src"] {
        println!("cargo::rerun-if-changed={part}");
        hash_tree(&Path::new(&root).join(part), &mut hasher)?;
    }
    println!("cargo::rustc-env=EGGOPT_BUILD={:016x}", hasher.finish());
    Ok(())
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
