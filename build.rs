//! Embeds each file of `rewrites/` and `costs/`, so that adding one needs no change to the source.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let root = env::var("CARGO_MANIFEST_DIR").map_err(io::Error::other)?;
    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    for (folder, extension) in [("rewrites", ".rules"), ("costs", ".json")] {
        println!("cargo::rerun-if-changed={folder}");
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
    Ok(())
}
