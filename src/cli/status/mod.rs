//! `allot status`: who holds what, and what is idle.

mod layers;
pub mod loans;
mod tables;

use clap::{ValueEnum, builder::PossibleValue};
use kube::core::Selector;

use super::{
    connection::ConnectionArgs,
    error::CommandError,
    output::{self, Format},
};
use crate::{
    analysis::{
        object::ApiKind,
        overview::{
            self, EntryState,
            filter::{OverviewFilter, apply_filter, check_pool_exists, sort_by_idle},
        },
        selector,
    },
    kubernetes::ResourceName,
};

/// Show who holds what, and what is idle
#[derive(clap::Args)]
#[command(
    after_help = "Idle is granted and not used; extra does not count. Tables round amounts; -o json and -o yaml are exact.

Examples:
  allot status payments
  allot status --resource limits.memory --sort-by idle
  allot status --state Waiting,Failed
  allot status -n payments-dev"
)]
pub struct Args {
    /// Show only this tenant and those below it, which needs no more than the right to get it
    tenant: Option<String>,
    /// Show one environment's grant, and the layer that each value came from
    #[arg(short, long, conflicts_with_all = ["selector", "pool", "state", "resource", "sort_by"])]
    namespace: Option<String>,
    /// Filter by label; an environment also has its tenant's labels
    #[arg(short = 'l', long, value_parser = selector::parse)]
    selector: Option<Selector>,
    /// Filter by pool
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Filter by state; an environment is also in its tenant's state
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    state: Vec<EntryState>,
    /// Show these keys, instead of the budgeted ones
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = ResourceName::quota_key)]
    resource: Vec<ResourceName>,
    /// The order; idle is that of the first --resource, or of CPU
    #[arg(long, value_name = "ORDER", default_value = "name")]
    sort_by: SortOrder,
    /// Print data; `name` prints the environments
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum SortOrder {
    Name,
    Idle,
}

impl ValueEnum for EntryState {
    fn value_variants<'a>() -> &'a [Self] {
        &[
            Self::Overdrawn,
            Self::Failed,
            Self::Blocked,
            Self::NotReady,
            Self::Suspended,
            Self::Waiting,
            Self::Configuring,
            Self::Deleting,
            Self::Unknown,
            Self::Configured,
            Self::Ready,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        const NAMES: &str = "Overdrawn Failed Blocked NotReady Suspended Waiting Configuring \
            Deleting Unknown Configured Ready";
        NAMES
            .split(' ')
            .find(|name| *name == self.to_string())
            .map(PossibleValue::new)
    }
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let tenant = args.tenant.as_deref();
    if let Some(name) = &args.namespace {
        return args.connection.run(async |client| {
            layers::print_environment(client, name, tenant, args.output).await
        });
    }
    let mut overview = args
        .connection
        .run(async |client| Ok(overview::fetch_overview(client, tenant).await?))?;
    let was_empty = overview.tenants.is_empty();
    overview.sum_unbudgeted(&args.resource);
    if let (Some(pool), None) = (&args.pool, tenant) {
        check_pool_exists(&overview, pool)?;
    }
    let filter = OverviewFilter {
        selector: args.selector.clone(),
        pool: args.pool.clone(),
        states: args.state.clone(),
    };
    let hidden_count = apply_filter(&mut overview, &filter);
    if hidden_count > 0 && args.selector.is_some() {
        output::warn(format_args!(
            "you may not read {hidden_count} of the namespaces, so the selector misses their labels"
        ));
    }
    if args.sort_by == SortOrder::Idle {
        sort_by_idle(&mut overview, &args.resource);
    }
    match args.output {
        Some(Format::Json) => output::print_json(&overview),
        Some(Format::Yaml) => output::print_yaml(&overview),
        Some(Format::Name) => {
            overview
                .entries()
                .flat_map(|(kind, entry)| tables::format_notices(kind, entry))
                .for_each(output::note);
            let mut names = overview
                .environments
                .iter()
                .map(|entry| ApiKind::NAMESPACE.format_name(&entry.name));
            names.try_for_each(|name| output::print(name + "\n"))
        }
        None => {
            if overview.tenants.is_empty() && overview.environments.is_empty() {
                output::note(if was_empty {
                    "There are no tenants."
                } else {
                    "No tenant or environment matches."
                });
            }
            output::print(tables::render(&overview, &args.resource))
        }
    }
}
