//! `allot rightsize`: prints lower asks and budgets, and applies them.

mod print;

use jiff::SpanRelativeTo;

use super::{
    adopt, connection::ConnectionArgs, error::CommandError, output, prometheus::PrometheusArgs,
};
use crate::{
    analysis::{
        prometheus::{DAY, STEP},
        rightsizing::{RightsizingOptions, apply::apply_cuts, proposal::NoteReason, propose_cuts},
    },
    quantity::Quantity,
};

/// The shortest and the longest window, in days. Less than one misses the daily peak.
const WINDOW_DAYS: (i64, i64) = (1, 400);

/// Propose lower asks and budgets from the peak usage in Prometheus
#[derive(clap::Args)]
#[command(after_help = "Examples:
  allot rightsize --prometheus http://localhost:9090
  allot rightsize payments --prometheus http://localhost:9090 --window 30d --headroom 50% --apply")]
pub struct Args {
    /// Only this tenant and those below it
    tenant: Option<String>,
    /// How far to look back, such as 36h, 14d or 4w
    #[arg(long, value_name = "DURATION", default_value = "14d", value_parser = parse_window)]
    window: i64,
    /// What to add to the peak, where rollouts, autoscalers and CronJobs need less than that
    #[arg(long, value_name = "PERCENT", default_value = "25%", value_parser = adopt::parse_headroom)]
    headroom: Quantity,
    /// Lower only asks, so that tenants keep what is freed
    #[arg(long)]
    keep_budgets: bool,
    /// Make the changes
    #[arg(long)]
    apply: bool,
    /// How to print the proposal
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ProposalFormat,
    #[command(flatten)]
    source: PrometheusArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ProposalFormat {
    Table,
    Json,
}

/// A window in seconds, as a whole number of steps.
fn parse_window(text: &str) -> Result<i64, String> {
    let (least, most) = WINDOW_DAYS;
    let days = SpanRelativeTo::days_are_24_hours();
    match text
        .parse::<jiff::Span>()
        .and_then(|it| it.to_duration(days))
    {
        Ok(window) if (least * DAY..=most * DAY).contains(&window.as_secs()) => {
            Ok(window.as_secs() / STEP * STEP)
        }
        _ => Err(format!(
            "write a duration from {least}d to {most}d, such as 14d"
        )),
    }
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    args.connection.run(async |client| {
        let options = RightsizingOptions {
            tenant: args.tenant.as_deref(),
            window_seconds: args.window,
            headroom: args.headroom,
            keep_budgets: args.keep_budgets,
        };
        let proposal = propose_cuts(client, &args.source.connect()?, &options).await?;
        match args.output {
            ProposalFormat::Table => output::print(&proposal)?,
            ProposalFormat::Json => output::print_json(&proposal)?,
        }
        if args.apply {
            let mut outcome = Ok(());
            apply_cuts(client, &proposal.cuts, |cut, result| {
                let name = cut.kind.format_name(&cut.name);
                match result {
                    Ok(warnings) => {
                        output::print_warnings(&name, &warnings);
                        output::note(format_args!("{name} updated"));
                    }
                    Err(error) => {
                        output::error(format_args!("{name}: {error}"));
                        outcome = Err(CommandError::Reported);
                    }
                }
            })
            .await;
            outcome?;
        }
        match proposal
            .notes
            .iter()
            .find(|it| it.reason == NoteReason::Unreadable)
        {
            Some(note) => Err(CommandError::new(format!(
                "namespace {} could not be judged: {}",
                note.name, note.message
            ))),
            None => Ok(()),
        }
    })
}
