//! The two flags that say which values may be undef. The later one wins.

#[derive(clap::Args)]
pub struct UndefArgs {
    /// Promise that no argument, load or call result is undef, which plain C does not keep
    #[arg(long, overrides_with_all = ["strict_undef", "no_undef_inputs"])]
    no_undef_inputs: bool,
    /// Take back an earlier --no-undef-inputs; this is the default
    #[arg(long, overrides_with_all = ["strict_undef", "no_undef_inputs"])]
    strict_undef: bool,
}

impl UndefArgs {
    pub fn is_strict(&self) -> bool {
        self.strict_undef || !self.no_undef_inputs
    }
}
