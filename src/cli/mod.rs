//! The `allot` command line: one module for each command, and what they share.
//!
//! Every command keeps kubectl's manners. Results go to stdout and messages to stderr, and the exit
//! code is 0 for success, 1 for a refusal or failure, and 2 for wrong usage. Commands read only
//! what the API publishes, never a ledger.

mod adopt;
mod check;
mod completions;
pub mod connection;
pub mod error;
mod lend;
mod loan;
mod r#move;
pub mod output;
mod prometheus;
mod report;
mod rightsize;
mod serve;
mod set;
mod status;
mod suspend;
mod table;
mod time;
mod unblock;
mod usage;
mod wait;
mod why;
mod write_args;

use std::{convert::Infallible, ffi::OsString, path::Path, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::error::CommandError;
use crate::{analysis::HOME_NAMESPACE, input::is_invisible};

/// Give Kubernetes tenants budgets that cannot be overdrawn
#[derive(Parser)]
#[command(name = "allot", version, max_term_width = 120)]
#[command(after_help = "Exit codes: 0 for success, 1 for a refusal or failure, 2 for wrong usage.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(Box<serve::Args>),
    Check(check::Args),
    Status(status::Args),
    Why(why::Args),
    Unblock(unblock::Args),
    Set(set::Args),
    Move(r#move::Args),
    Lend(Box<lend::Args>),
    #[command(alias = "loans")]
    Loan(Box<loan::Args>),
    /// Stop new pods, Jobs, volume claims and device claims in a tenant, and in those below it
    Suspend(suspend::Args),
    /// Lift a tenant's suspension
    Resume(suspend::Args),
    Adopt(adopt::Args),
    Wait(wait::Args),
    Report(report::Args),
    Usage(usage::Args),
    Rightsize(rightsize::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> Result<(), CommandError> {
        match self {
            Self::Serve(args) => serve::run(*args),
            Self::Check(args) => check::run(&args),
            Self::Status(args) => status::run(&args),
            Self::Why(args) => why::run(&args),
            Self::Unblock(args) => unblock::run(&args),
            Self::Set(args) => set::run(&args),
            Self::Move(args) => r#move::run(&args),
            Self::Lend(args) => lend::run(&args),
            Self::Loan(args) => loan::run(&args),
            Self::Suspend(args) => suspend::run(&args, true),
            Self::Resume(args) => suspend::run(&args, false),
            Self::Adopt(args) => adopt::run(&args),
            Self::Wait(args) => wait::run(&args),
            Self::Report(args) => report::run(&args),
            Self::Usage(args) => usage::run(&args),
            Self::Rightsize(args) => rightsize::run(&args),
            Self::Completions(args) => completions::run(&args),
        }
    }
}

/// Runs the command that `args` name. The first of them is the program's own name.
pub fn run(mut args: Vec<OsString>) -> ExitCode {
    // kubectl runs a plugin by the name of its file, so a link named `kubectl-allot` is all that it
    // takes.
    let is_plugin = args
        .first()
        .and_then(|path| Path::new(path).file_stem())
        .is_some_and(|name| name == "kubectl-allot");
    let command = Cli::command().bin_name(if is_plugin { "kubectl allot" } else { "allot" });
    connection::move_flags_after_command(&mut args);
    let has_invisible = args
        .iter()
        .any(|word| word.to_string_lossy().contains(is_invisible));
    let cli = command
        .try_get_matches_from(args)
        .and_then(|matches| Cli::from_arg_matches(&matches));
    let outcome = match cli {
        Ok(cli) => cli.command.run(),
        // clap repeats a wrong argument as it is, and a script may have taken that from an object.
        Err(error) if has_invisible => Err(CommandError::usage(
            error.to_string().trim_start_matches("error: ").trim_end(),
        )),
        Err(error) => error.exit(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error.report();
            error.exit_code()
        }
    }
}

/// Reads a namespace's name, with or without the kind that `kubectl get -o name` prints.
#[expect(clippy::unnecessary_wraps, reason = "clap's parsers return a result")]
fn parse_namespace_name(word: &str) -> Result<String, Infallible> {
    Ok(["namespace/", "ns/"]
        .iter()
        .find_map(|kind| word.strip_prefix(kind))
        .unwrap_or(word)
        .to_owned())
}
