//! `allot usage`: prints the bill for a period.

mod page;
mod text;

use std::path::PathBuf;

use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::{
    connection::{ConnectionArgs, block_on},
    error::CommandError,
    output,
    prometheus::PrometheusArgs,
};
use crate::analysis::billing::{
    aggregation::BillQuery,
    bill::Bill,
    export,
    grouping::{GroupBy, Grouping, LabelValues},
    period::{Period, PeriodOptions},
    prices::Prices,
};

/// Bill a month's quota in resource-hours and money, from Prometheus
#[derive(clap::Args)]
#[command(after_help = "Only --by label:KEY reads the cluster.

Examples:
  allot usage --prometheus http://localhost:9090 --month 2026-03
  allot usage --prometheus http://localhost:9090 --by label:cost-centre --prices prices.yaml -o csv
  allot usage --prometheus http://localhost:9090 --from 2026-01-01 --to 2026-04-01 -o html > usage.html")]
pub struct Args {
    /// What gets a line: tenant, namespace or label:KEY
    #[arg(long, value_name = "WHAT", default_value = "tenant")]
    by: GroupBy,
    /// A YAML file with the price of an hour of each resource
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
    /// How to print the bill
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: BillFormat,
    #[command(flatten)]
    period: PeriodArgs,
    #[command(flatten)]
    source: PrometheusArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Period")]
struct PeriodArgs {
    /// The month to bill [default: this one, so far]
    #[arg(long, value_name = "YYYY-MM", conflicts_with_all = ["from", "to"], value_parser = month)]
    month: Option<Date>,
    /// The start: a date, or a time such as 2026-03-01T12:00:00Z
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The end; a date means the start of that day [default: now]
    #[arg(long, value_name = "TIME", requires = "from")]
    to: Option<String>,
    /// Where days and months begin, such as Europe/Berlin
    #[arg(long, value_name = "NAME", default_value = "UTC", value_parser = zone)]
    time_zone: TimeZone,
}

fn month(text: &str) -> Result<Date, &'static str> {
    format!("{text}-01")
        .parse()
        .map_err(|_| "write a month such as 2026-03")
}

fn zone(name: &str) -> Result<TimeZone, &'static str> {
    TimeZone::get(name)
        .map_err(|_| "write a time zone that this system knows, such as Europe/Berlin")
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum BillFormat {
    Table,
    Csv,
    Json,
    Html,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let options = PeriodOptions {
        month: args.period.month,
        from: args.period.from.as_deref(),
        to: args.period.to.as_deref(),
        time_zone: args.period.time_zone.clone(),
    };
    let period = Period::new(&options, Timestamp::now())?;
    let prices = args.prices.as_deref().map(Prices::read).transpose()?;
    let grouping = match &args.by {
        GroupBy::Tenant => Grouping::Tenant,
        GroupBy::Namespace => Grouping::Namespace,
        GroupBy::Label(key) => Grouping::Label(
            args.connection
                .run(async |client| Ok(LabelValues::fetch(client, key).await?))?,
        ),
    };
    let order = BillQuery {
        period: &period,
        grouping: &grouping,
        prices: prices.as_ref(),
        has_plots: args.output == BillFormat::Html,
    };
    let aggregated = block_on(async { Ok(order.aggregate_usage(&args.source.connect()?).await?) })?;
    let bill = Bill::new(aggregated, period, args.by.clone(), prices);
    match args.output {
        BillFormat::Table => output::print(text::render_table(&bill))?,
        BillFormat::Csv => output::print(export::to_csv(&bill)?)?,
        BillFormat::Json => output::print_json(&bill)?,
        BillFormat::Html => output::print(page::render_html(&bill)?)?,
    }
    bill.warnings().iter().for_each(output::warn);
    Ok(())
}
