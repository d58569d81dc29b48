//! `allot loan`: lists, extends and ends loans.

use jiff::{Span, Timestamp};
use serde_json::Value;

use super::{
    connection::ConnectionArgs,
    error::CommandError,
    output::{
        Format, {self},
    },
    parse_namespace_name,
    status::loans,
    time,
    write_args::WriteArgs,
};
use crate::{
    analysis::{
        client::ApiClient,
        edit::loan::{describe_pending_loan, plan_end},
        object::{ApiKind, project_object},
        overview::{
            LoanEntry, {self},
        },
        retry::retry_on_conflict,
    },
    api::LoanState,
    ledger::{Loan, LoanTerms},
};

/// List, extend and end loans
#[derive(clap::Args)]
#[command(after_help = "`allot lend` makes a loan.

Examples:
  allot loan list
  allot loan extend nlp-weekend --for 12h
  allot loan end nlp-weekend")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the loans that have not ended, and what keeps any overdue
    List(List),
    /// Move a loan's end to a later time, which needs the verb `use` on its lender
    Extend(Extend),
    /// End loans now, and keep them as a record
    End(End),
}

#[derive(clap::Args)]
struct List {
    /// Only those to this environment
    #[arg(short, long, value_parser = parse_namespace_name)]
    namespace: Option<String>,
    /// Those that have ended too
    #[arg(long)]
    all: bool,
    /// Print data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("end").required(true)))]
struct Extend {
    /// The Loan
    #[arg(value_parser = loan_name)]
    name: String,
    /// How much longer it lasts, from its end or, if that has passed, from now
    #[arg(long = "for", group = "end", value_name = "DURATION", value_parser = time::parse_span)]
    length: Option<Span>,
    /// Its new end
    #[arg(long, group = "end", value_name = "TIME", value_parser = time::parse_time)]
    until: Option<Timestamp>,
    #[command(flatten)]
    write_flags: WriteArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Args)]
struct End {
    /// The Loans
    #[arg(value_name = "NAME", required = true, value_parser = loan_name)]
    names: Vec<String>,
    #[command(flatten)]
    write_flags: WriteArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    match &args.command {
        Command::List(args) => list_loans(args),
        Command::Extend(args) => args.connection.run(async |client| {
            let loan = move_end(client, &args.name, &args.write_flags, |terms| {
                args.end(terms)
            })
            .await?;
            args.write_flags.print(
                ApiKind::LOAN,
                &loan,
                ("extended", &describe_loan(&loan)),
                true,
            )
        }),
        Command::End(args) => args
            .connection
            .run(async |client| end_loans(client, args).await),
    }
}

fn list_loans(args: &List) -> Result<(), CommandError> {
    let mut found = args
        .connection
        .run(async |client| Ok(overview::fetch_loans(client).await?))?;
    found.retain(|loan| {
        (args.all || loan.state != Some(LoanState::Ended))
            && args
                .namespace
                .as_ref()
                .is_none_or(|name| *name == loan.namespace)
    });
    match args.output {
        Some(Format::Json) => output::print_json(&found),
        Some(Format::Yaml) => output::print_yaml(&found),
        Some(Format::Name) => {
            let mut stored = found.iter().filter(|loan| loan.end.is_some());
            stored.try_for_each(|loan| output::print(ApiKind::LOAN.format_name(&loan.name) + "\n"))
        }
        None if found.is_empty() => {
            output::note("There are no such loans.");
            Ok(())
        }
        None => output::print(loans::render(&found)),
    }
}

impl Extend {
    fn end(&self, terms: &LoanTerms) -> Result<Timestamp, CommandError> {
        let from = terms.end.max(Timestamp::now());
        match self.until.or_else(|| time::add_span(from, self.length?)) {
            None => Err(CommandError::usage("--for: that is too long")),
            Some(end) if end <= from => Err(CommandError::new(format!(
                "{} is not after {}: to end the loan sooner, use `allot loan end`, or edit spec.end",
                time::format_local(end),
                time::format_local(from)
            ))),
            Some(end) => Ok(end),
        }
    }
}

async fn end_loans(client: &ApiClient, args: &End) -> Result<(), CommandError> {
    let mut outcome = Ok(());
    for (index, name) in args.names.iter().enumerate() {
        let now = |terms: &LoanTerms| Ok(terms.end.min(Timestamp::now()));
        match move_end(client, name, &args.write_flags, now).await {
            Ok(loan) => {
                args.write_flags.print(
                    ApiKind::LOAN,
                    &loan,
                    ("ended", &describe_loan(&loan)),
                    index == 0,
                )?;
            }
            Err(error) => {
                output::error(error);
                outcome = Err(CommandError::Reported);
            }
        }
    }
    outcome
}

/// Sets the end that follows from the spec as it is stored, and waits for that to take effect.
async fn move_end(
    client: &ApiClient,
    name: &str,
    write_flags: &WriteArgs,
    end: impl Fn(&LoanTerms) -> Result<Timestamp, CommandError>,
) -> Result<Value, CommandError> {
    let attempt = async || {
        let read: Value = client.get_object(ApiKind::LOAN, name).await?;
        let invalid = |problems| CommandError::new(format!("loan {name:?} is invalid: {problems}"));
        let terms = project_object::<Loan>(&read)?.spec.map_err(invalid)?;
        let new_end = end(&terms)?;
        let patch = plan_end(&read, new_end);
        let patched = if new_end <= Timestamp::now() {
            write_flags
                .send_patch(client, ApiKind::LOAN, &read, &patch)
                .await
        } else {
            write_flags
                .patch(client, ApiKind::LOAN, &read, &patch)
                .await
        };
        match patched {
            Err(error) if error.is_conflict() => Ok::<_, CommandError>(None),
            patched => Ok(Some(patched?)),
        }
    };
    let patched = retry_on_conflict(&ApiKind::LOAN.format_name(name), attempt).await?;
    write_flags
        .wait(client, ApiKind::LOAN, patched, describe_pending_loan)
        .await
}

/// Who lends what, for how long, and how far that has come.
pub(super) fn describe_loan(object: &Value) -> String {
    let Some(entry) = project_object(object)
        .ok()
        .as_ref()
        .and_then(LoanEntry::from_loan)
    else {
        return String::new();
    };
    let (amounts, namespace) = (entry.shown_amounts(), &entry.namespace);
    let lender = entry
        .lender
        .as_ref()
        .map_or("its tenant".to_owned(), ToString::to_string);
    let start = entry
        .start
        .map(|start| format!(" from {}", time::format_local(start)))
        .unwrap_or_default();
    let end = entry.end.map(time::format_local).unwrap_or_default();
    let state = match entry.state {
        _ if entry.is_passing => String::new(),
        Some(state) if entry.needs_attention() => {
            format!(". It is {}: {}", state.as_str(), entry.message)
        }
        Some(state) => format!(". It is {}", state.as_str()),
        None => String::new(),
    };
    format!("{lender} lends {amounts} to {namespace}{start} until {end}{state}")
}

#[expect(clippy::unnecessary_wraps, reason = "clap's parsers return a result")]
fn loan_name(word: &str) -> Result<String, CommandError> {
    let bare = ["loan.allot.dev/", "loan/"]
        .iter()
        .find_map(|kind| word.strip_prefix(kind));
    Ok(bare.unwrap_or(word).to_owned())
}
