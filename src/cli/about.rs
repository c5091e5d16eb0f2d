//! What eggopt says of itself: examples, versions and completions.

use super::{Common, Outcome, print_data};
use crate::optimize::pipeline::{self, Listed};

pub const EXAMPLES: &str = "\
Examples:
  eggopt code.bc -o better.bc                     one module
  eggopt code.ll -o better.ll --diff              and show what changed
  eggopt corpus -o out --report run.json          a folder, on every core
  eggopt corpus -o out --timeout 60 --memory 4G   fail the files that need more
  eggopt corpus -o out --resume                   go on after an interruption
  eggopt corpus -o out --shard 3/8                one job of an array
  make CC='eggopt cc -- clang-22'                 inside a build
  eggopt cargo build --release                    inside a Rust build
  eggopt compare code.bc better.bc                the gain in machine code
  eggopt tune corpus -o costs.json                fit the cost model to the back end

Exit status: 0 done or proved; 1 a counterexample, or some file failed; 2 bad usage or input;
3 neither proved nor refuted.";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  eggopt completions bash > ~/.local/share/bash-completion/completions/eggopt
  eggopt completions fish > ~/.config/fish/completions/eggopt.fish
  eggopt completions zsh > \"${fpath[1]}/_eggopt\"")]
pub struct CompletionArgs {
    shell: clap_complete::Shell,
}

pub fn completions(args: CompletionArgs, whole: clap::Command) -> Outcome {
    // The generators would offer hidden commands too.
    let shown = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("eggopt").args(whole.get_arguments()).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "eggopt", &mut script);
    print_data(&String::from_utf8_lossy(&script))
}

pub fn version(common: &Common) -> Outcome {
    let llvm = match common.llvm() {
        Ok(llvm) => format!("libLLVM {} ({})", llvm.version(), llvm.file().display()),
        Err(error) => error.to_string(),
    };
    let (version, build) = (env!("CARGO_PKG_VERSION"), env!("EGGOPT_BUILD"));
    print_data(&format!("eggopt {version}\n{llvm}\nbuild {build}\n"))
}

pub fn passes() -> Outcome {
    let line = |pass: Listed| {
        let rules: Vec<&str> = pass.rules.iter().map(|rule| rule.name).collect();
        format!("{:<20} {:<24} {}", pass.name, pass.when, rules.join(" ")).trim_end().to_owned()
            + "\n"
    };
    print_data(&pipeline::list().into_iter().map(line).collect::<String>())
}
