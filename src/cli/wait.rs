//! `allot wait`: blocks until an environment is Configured or a tenant is Ready.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    connection::{self, ConnectionArgs},
    error::CommandError,
    output::{self, Format},
};
use crate::analysis::{
    object::ApiKind,
    overview::{EntryState, wait::wait_until_ready},
};

/// Wait until an environment is Configured or a tenant is Ready
#[derive(clap::Args)]
#[command(override_usage = "allot wait [OPTIONS] namespace|tenant NAME...")]
#[command(
    after_help = "It fails at once, with the error, if the state is Failed.

Examples:
  allot wait tenant payments
  allot wait namespace payments-dev payments-prod --timeout 2m"
)]
pub struct Args {
    /// The kind, then its names
    #[arg(value_name = "WORD", required = true)]
    words: Vec<String>,
    /// How long to wait for all of them; 0 looks once
    #[
        arg(
            long, value_name = "DURATION", default_value = "30s",
            value_parser = connection::parse_duration
        )
    ]
    timeout: Duration,
    /// The environments' tenant, for those who may read it but not the namespaces
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Print the objects; json and yaml need the right to read them
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let (_, names) = ApiKind::parse_names(&args.words, &[ApiKind::NAMESPACE, ApiKind::TENANT])?;
    if names.is_empty() {
        return Err(CommandError::usage("say which to wait for: give a name"));
    }
    args.connection.run(async |client| {
        let start = Instant::now();
        for (index, (kind, name)) in names.iter().enumerate() {
            let left = args.timeout.saturating_sub(start.elapsed());
            let status =
                wait_until_ready(client, (*kind, name), args.tenant.as_deref(), left).await?;
            // These are beside the point: the tenant has its budget, and the environment its grant.
            if !status.state.is_good() {
                output::warn(format_args!("{} is {status}", kind.format_name(name)));
            }
            let state = if *kind == ApiKind::TENANT {
                EntryState::Ready
            } else {
                EntryState::Configured
            };
            match args.output {
                None => output::print(format_args!("{} is {state}\n", kind.format_name(name)))?,
                Some(Format::Name) => output::print(kind.format_name(name) + "\n")?,
                format => {
                    output::print_object(
                        format,
                        &client.get_object(*kind, name).await?,
                        index == 0,
                    )?;
                }
            }
        }
        Ok(())
    })
}
