//! `allot completions`: a completion script for a shell.

use clap::CommandFactory;

use super::{Cli, error::CommandError, output};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(allot completions bash)
  allot completions fish > ~/.config/fish/completions/allot.fish")]
pub struct Args {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    // clap_complete panics if its writer fails, as a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "allot", &mut script);
    output::print(String::from_utf8_lossy(&script))
}
