//! `allot check`: judges manifests with no cluster.

mod print;

use std::path::PathBuf;

use super::error::CommandError;
use crate::{analysis::check::check_manifests, manifest};

/// Check manifests against their budgets, with no cluster
///
/// Judges CapacityPools, Nodes, Tenants, namespaces, Loans, and the quotas, LimitRanges and workloads in
/// environments, as the webhook would if they were applied to an empty cluster. Their order does
/// not matter. It says what it did not count. It fails if anything would be refused.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  allot check -f clusters/prod
  kustomize build overlays/prod | allot check -f - --strict -o github
  helm template web ./chart | allot check -f - -f tenants/ -n payments-dev
  kubectl get nodes -o yaml | allot check -f - -f clusters/prod")]
pub struct Args {
    /// A YAML or JSON file, a folder to read recursively, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,

    /// The namespace of objects that name none
    #[arg(short, long)]
    namespace: Option<String>,

    /// The form of the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: print::Format,

    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

pub(super) fn run(args: &Args) -> Result<(), CommandError> {
    let result = check_manifests(manifest::read(&args.paths), args.namespace.as_deref());
    let passed = result.passes(args.strict);
    print::print_result(&result, passed, args.output)?;
    if passed {
        Ok(())
    } else {
        Err(CommandError::Reported)
    }
}
