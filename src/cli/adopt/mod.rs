//! `allot adopt`: brings running namespaces into a tenant.

mod report;

use kube::api::ListParams;
use serde_json::Value;

use self::report::AdoptionReport;
use super::{
    connection::ConnectionArgs,
    error::CommandError,
    output::{
        Format, {self},
    },
    parse_namespace_name,
};
use crate::{
    admission::namespace::check_tenant_name,
    analysis::{
        adoption::{Adoption, AdoptionOptions},
        client::{ApiClient, DryRun},
        edit::change::{AmountChange, ChangeOperation, KeyKind},
        limit_ask::LimitValues,
        object::{ApiKind, get_name},
    },
    quantity::Quantity,
};

/// Bring running namespaces into a tenant
#[derive(clap::Args)]
#[command(
    after_help = "Each ask takes over the namespace's own ResourceQuotas and LimitRanges, and has room for what it runs, \
its rollouts, its autoscalers and its CronJobs. A namespace in which something would stop working is left alone. Nothing \
is restarted or deleted.

Examples:
  allot adopt shop shop-staging --tenant retail --dry-run
  allot adopt -l team=retail --tenant retail --headroom 50%
  allot adopt -l kind=preview --tenant retail --elastic"
)]
pub struct Args {
    /// The namespaces to bring in
    #[arg(
        value_name = "NAMESPACE",
        required_unless_present = "selector",
        conflicts_with = "selector"
    )]
    #[arg(value_parser = parse_namespace_name)]
    namespaces: Vec<String>,
    /// Select namespaces by label
    #[arg(short = 'l', long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// The tenant that they join
    #[arg(long, value_name = "NAME", value_parser = tenant_name)]
    tenant: String,
    /// The tenant's profile that they take
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Ask for none of what grows by itself; with no --profile, take the tenant's elastic one
    #[arg(long)]
    elastic: bool,
    /// What to add to measured usage, where rollouts, autoscalers and CronJobs need less than that
    #[arg(long, value_name = "PERCENT", default_value = "25%", value_parser = parse_headroom)]
    headroom: Quantity,
    /// A value for each ask's LimitRange, such as Container.default.memory=2Gi
    #[arg(long, value_name = "KEY=AMOUNT")]
    limit_range: Vec<String>,
    /// Also adopt a namespace that would be left alone, if any ask for it can be admitted
    #[arg(long)]
    force: bool,
    /// Print the plan and the budget that it needs, and store nothing; `client` leaves out
    /// admission's verdict on each
    #[arg(
        long,
        value_name = "WHERE",
        default_value = "none",
        default_missing_value = "server"
    )]
    #[arg(num_args = 0..=1, require_equals = true)]
    dry_run: DryRun,
    /// Print the namespaces
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

fn tenant_name(text: &str) -> Result<String, String> {
    check_tenant_name(text).map_or_else(|| Ok(text.to_owned()), |problem| Err(problem.to_string()))
}

/// The factor that a percentage of headroom comes to.
pub fn parse_headroom(text: &str) -> Result<Quantity, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse::<u16>().ok();
    let factor =
        percent.and_then(|percent| format!("{}m", 1000 + 10 * u32::from(percent)).parse().ok());
    factor.ok_or("write a whole percentage, such as 25%")
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    if args
        .selector
        .as_ref()
        .is_some_and(|selector| selector.trim().is_empty())
    {
        return Err(CommandError::usage("the selector is empty"));
    }
    let options = AdoptionOptions {
        tenant: &args.tenant,
        profile: args.profile.as_deref(),
        elastic: args.elastic,
        headroom: args.headroom,
        limit_values: parse_limit_values(&args.limit_range)?,
        dry_run: args.dry_run,
    };
    args.connection.run(async |client| {
        let adoption = Adoption::new(client, options, output::warn).await?;
        let names = select_namespaces(client, args).await?;
        let plans = adoption.plan_all(&names).await;
        let progress = client.start_progress("adopting", names.len());
        let mut report = AdoptionReport::new(args);
        for (name, plan) in names.iter().zip(plans) {
            match plan {
                Ok(Some((namespace, plan))) => {
                    if report.print_plan(name, &plan) {
                        match adoption.write_plan(namespace, &plan).await {
                            Ok(written) => report.print_adopted(name, &plan, &written)?,
                            Err(error) => report.print_error(name, error),
                        }
                    }
                }
                Ok(None) => output::note(format_args!(
                    "{name} already belongs to tenant {:?}",
                    args.tenant
                )),
                Err(error) => report.print_error(name, &error),
            }
            progress.advance();
        }
        drop(progress);
        report.finish(&adoption)
    })
}

fn parse_limit_values(words: &[String]) -> Result<LimitValues, CommandError> {
    let mut values = LimitValues::new();
    for change in AmountChange::parse_all(words, KeyKind::LimitRange)? {
        let ChangeOperation::Set(amount) = change.action else {
            return Err(CommandError::usage(format!(
                "--limit-range takes {}=AMOUNT",
                change.name
            )));
        };
        values.insert(
            change.name.as_str().parse().map_err(CommandError::usage)?,
            amount,
        );
    }
    Ok(values)
}

async fn select_namespaces(client: &ApiClient, args: &Args) -> Result<Vec<String>, CommandError> {
    let mut names = args.namespaces.clone();
    if let Some(selector) = &args.selector {
        let found: Vec<Value> = client
            .list_objects(
                ApiKind::NAMESPACE,
                None,
                ListParams::default().labels(selector),
            )
            .await?;
        names.extend(found.iter().map(|namespace| get_name(namespace).to_owned()));
    }
    names.sort();
    names.dedup();
    if names.is_empty() {
        Err(CommandError::new("no namespace is selected"))
    } else {
        Ok(names)
    }
}
