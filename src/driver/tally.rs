//! What the back end makes of a module's functions, remembered in the user's cache by the module's bytes.

use serde::{Deserialize, Serialize};

use super::source::InputModule;
use crate::files::Store;
use crate::ir::{Block, Function};
use crate::measure::{BackEnd, BackEndError, Compiler, Counts};
use crate::optimize::Settings;
use crate::text::digest;

/// What measured mode asks of one function's machine code.
#[derive(Serialize, Deserialize)]
pub struct Tally {
    /// `None` if it has no code, or if a count is unknown.
    pub counts: Option<Counts>,
    peaks: Vec<usize>,
}

impl Tally {
    /// The blocks that need the most registers, if the body was written back with numbers.
    pub fn peaks(&self) -> Vec<Block> {
        self.peaks.iter().map(|&block| Block::new(block)).collect()
    }
}

/// Compiles versions of one module.
pub struct Tallier<'a> {
    compiler: Compiler<'a>,
    store: Store,
    /// Stands for all that decides a tally, other than the bytes.
    circumstances: String,
    name: &'a str,
    inputs: &'a [Function],
    settings: Settings<'a>,
}

impl<'a> Tallier<'a> {
    pub fn new(
        back_end: &'a BackEnd,
        source: InputModule<'a>,
        inputs: &'a [Function],
        settings: Settings<'a>,
    ) -> Self {
        // For the library, the program that compiles may be another build than this one.
        let program = which::which(&back_end.program).ok().and_then(|path| path.metadata().ok());
        let program = program.map(|it| (it.len(), it.modified().ok()));
        let tools = (env!("EGGOPT_BUILD"), source.llvm.identity(), back_end, program);
        let circumstances =
            format!("{:?}", (tools, settings.target.name(), &settings.model.machine));
        let (compiler, store) = (back_end.compiler(), Store::of_user("measured", 2));
        Self { compiler, store, circumstances, name: source.name, inputs, settings }
    }

    /// One for each of the inputs.
    pub fn tally(&mut self, module: &[u8]) -> Result<Vec<Tally>, BackEndError> {
        let key = digest(digest(module) + &self.circumstances);
        let known = self.store.get(&key).and_then(|entry| serde_json::from_str(&entry).ok());
        if let Some(known) = known.filter(|all: &Vec<Tally>| all.len() == self.inputs.len()) {
            return Ok(known);
        }
        let listing = self.compiler.compile(self.name, module, &self.settings.model.machine)?;
        let tally = |Function { name, .. }: &Function| {
            let peaks = listing.peak_blocks(name, self.settings.target);
            Tally {
                counts: listing.counts(name),
                peaks: peaks.iter().map(|it| it.index()).collect(),
            }
        };
        let tallies: Vec<Tally> = self.inputs.iter().map(tally).collect();
        self.store.put(&key, &serde_json::to_string(&tallies).expect("counts are plain data"));
        Ok(tallies)
    }
}
