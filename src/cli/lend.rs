//! `allot lend`: creates a Loan, waits until the quota has risen, and wakes the controllers that
//! were refused.

use jiff::{Span, Timestamp};
use serde_json::Value;

use super::{
    connection::ConnectionArgs, error::CommandError, loan, output, parse_namespace_name, time,
    unblock::wake_namespaces, write_args::WriteArgs,
};
use crate::{
    analysis::{
        client::DryRun,
        edit::{
            change::{AmountChange, KeyKind},
            loan::{LoanOptions, build_loan, describe_pending_loan},
        },
        object::ApiKind,
    },
    ledger::AccountId,
};

/// Raise an environment's quota for a while
#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("end").required(true)))]
#[command(
    after_help = "A time is in RFC 3339, or a local date and time. `allot loan` lists, extends and ends loans.

Examples:
  allot lend limits.cpu=8 limits.memory=16Gi --to shop-prod --for 3d --reason sale
  allot lend nvidia.com/gpu=4 --to nlp-train --from vision --for 48h
  allot lend limits.cpu=40 --to shop-prod --from pool/default --start 2027-11-26 --until \"2027-11-30 08:00\""
)]
pub struct Args {
    /// What to add to the quota
    #[arg(value_name = "KEY=AMOUNT", required = true)]
    amounts: Vec<String>,
    /// The environment that gets it
    #[arg(long, value_name = "NAMESPACE", value_parser = parse_namespace_name)]
    to: String,
    /// The lender, as TENANT or pool/NAME; by default the environment's own tenant
    #[arg(long, value_name = "LENDER", value_parser = lender)]
    from: Option<AccountId>,
    /// How long it lasts from its start
    #[arg(long = "for", group = "end", value_name = "DURATION", value_parser = time::parse_span)]
    length: Option<Span>,
    /// When it ends
    #[arg(long, group = "end", value_name = "TIME", value_parser = time::parse_time)]
    until: Option<Timestamp>,
    /// When it starts, if not at once; the lender is charged from now
    #[arg(long, value_name = "TIME", value_parser = time::parse_time)]
    start: Option<Timestamp>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The Loan's name; by default the environment's, and some random letters
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    write_flags: WriteArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let requested = build_loan(&LoanOptions {
        name: args.name.as_deref(),
        namespace: &args.to,
        lender: args.from.as_ref(),
        end: args.end()?,
        start: args.start,
        amounts: &AmountChange::parse_all(&args.amounts, KeyKind::Quota)?,
        reason: args.reason.as_deref(),
    })?;
    let print = |object: &Value| {
        args.write_flags.print(
            ApiKind::LOAN,
            object,
            ("created", &loan::describe_loan(object)),
            true,
        )
    };
    if args.write_flags.dry_run == DryRun::Client {
        return print(&requested);
    }
    args.connection.run(async |client| {
        let is_dry = args.write_flags.dry_run == DryRun::Server;
        let created = client
            .create_object(ApiKind::LOAN, &requested, is_dry)
            .await?;
        output::print_warnings(&format!("the loan to {}", args.to), &created.warnings);
        let stored = args
            .write_flags
            .wait(client, ApiKind::LOAN, created.object, describe_pending_loan)
            .await?;
        print(&stored)?;
        let has_started = args.start.is_none_or(|start| start <= Timestamp::now());
        if has_started && args.write_flags.waits_for_effect() {
            wake_namespaces(client, &[&args.to]).await;
        }
        Ok(())
    })
}

impl Args {
    fn end(&self) -> Result<Timestamp, CommandError> {
        let now = Timestamp::now();
        let start = self.start.unwrap_or(now);
        let end = self.until.or_else(|| time::add_span(start, self.length?));
        match end {
            None => Err(CommandError::usage("--for: that is too long")),
            Some(end) if end <= now => Err(CommandError::usage(format!(
                "the end, {}, is in the past",
                time::format_local(end)
            ))),
            Some(end) if end <= start => Err(CommandError::usage(format!(
                "the end, {}, is not after the start, {}",
                time::format_local(end),
                time::format_local(start)
            ))),
            Some(end) => Ok(end),
        }
    }
}

fn lender(word: &str) -> Result<AccountId, CommandError> {
    if !word.contains('/') {
        return Ok(AccountId::Tenant(word.into()));
    }
    let (_, names) = ApiKind::parse_names(&[word.to_owned()], &[ApiKind::TENANT, ApiKind::POOL])?;
    match names.first() {
        Some((ApiKind::POOL, name)) => Ok(AccountId::Pool(name.into())),
        Some((_, name)) => Ok(AccountId::Tenant(name.into())),
        None => Err(CommandError::usage("name a tenant or a pool")),
    }
}
