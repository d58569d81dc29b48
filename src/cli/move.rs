//! `allot move`: moves quota between two environments, or budget between two tenants.

use std::sync::OnceLock;

use super::{
    connection::ConnectionArgs,
    error::CommandError,
    output::{self, Format},
};
use crate::{
    analysis::{
        client::DryRun,
        edit::change::{AmountChange, ChangeOperation, KeyKind},
        transfer::{Transfer, TransferEvent, TransferStep, check_distinct},
    },
    kubernetes::ResourceList,
    server::StopSignals,
};

/// Shift quota between environments, or budget between sibling tenants, even where nothing is left
#[derive(clap::Args)]
#[command(after_help = "Examples:
  allot move limits.cpu=2 limits.memory=4Gi --from payments-dev --to payments-prod
  allot move limits.cpu=8 --from tenant/search --to tenant/shop")]
pub struct Args {
    /// How much to move
    #[arg(value_name = "KEY=AMOUNT", required = true)]
    amounts: Vec<String>,
    /// The namespace or tenant/NAME that gives; what it uses or has allocated cannot be taken
    #[arg(long, value_name = "NAME")]
    from: String,
    /// The namespace or tenant/NAME that receives
    #[arg(long, value_name = "NAME")]
    to: String,
    /// Print the two steps and store nothing; `client` leaves out the checks
    #[arg(
        long,
        value_name = "WHERE",
        default_value = "none",
        default_missing_value = "server"
    )]
    #[arg(num_args = 0..=1, require_equals = true, conflicts_with = "output")]
    dry_run: DryRun,
    /// Print the two objects
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let amounts = AmountChange::parse_all(&args.amounts, KeyKind::Quota)?
        .into_iter()
        .map(|change| match change.action {
            ChangeOperation::Set(amount) if !amount.is_zero() => Ok((change.name, amount)),
            ChangeOperation::Shift(_) => Err(CommandError::usage(format!(
                "write {}=AMOUNT: --from and --to give the sign",
                change.name
            ))),
            _ => Err(CommandError::usage(format!(
                "{} needs an amount above 0 to move",
                change.name
            ))),
        });
    let amounts: ResourceList = amounts.collect::<Result<_, _>>()?;
    if amounts.is_empty() {
        return Err(CommandError::usage(
            "say how much to move, such as limits.cpu=2",
        ));
    }
    check_distinct(&args.from, &args.to)?;
    // A failure to print must not come between the two steps.
    let print_error = OnceLock::new();
    let on_event = |event: TransferEvent<'_>| {
        if let Err(error) = print_event(args.output, event) {
            print_error.get_or_init(|| error);
        }
    };
    args.connection.run(async |client| {
        let transfer = Transfer::new(client, [&args.from, &args.to], &amounts, &on_event).await?;
        run_transfer(&transfer, args.dry_run).await
    })?;
    print_error.into_inner().map_or(Ok(()), Err)
}

async fn run_transfer(transfer: &Transfer<'_>, dry_run: DryRun) -> Result<(), CommandError> {
    let plan = transfer.plan().await?;
    if dry_run != DryRun::Client {
        transfer.validate(&plan).await?;
    }
    let steps = [&plan.take, &plan.give];
    for step in steps {
        output::print_warnings(
            &step.kind.format_name(step.name()),
            step.predict_revert().as_slice(),
        );
    }
    if dry_run != DryRun::None {
        return steps
            .into_iter()
            .try_for_each(|step| print_step(None, step, " (dry run)"));
    }

    let Transfer { from, to, .. } = transfer;
    let restore = transfer.command_to_restore(&plan.take);
    let status = format!(
        "allot status {}",
        plan.tenant.as_deref().unwrap_or_default()
    );
    let mut signals = StopSignals::listen().map_err(CommandError::new)?;
    let interrupted_twice = async {
        signals.received().await;
        output::note(
            "Finishing, so as not to leave it half done. Interrupt again to stop at once.",
        );
        signals.received().await;
    };
    tokio::select! {
        result = transfer.execute(plan) => Ok(result?),
        () = interrupted_twice => Err(CommandError::new(format!(
            "stopped: {from} may have been lowered, and {to} not raised (see `{}`). {restore}",
            status.trim_end()
        ))),
    }
}

fn print_event(format: Option<Format>, event: TransferEvent<'_>) -> Result<(), CommandError> {
    match event {
        TransferEvent::Warnings(step, warnings) => {
            output::print_warnings(&step.kind.format_name(step.name()), warnings);
        }
        TransferEvent::Stored(step) => print_step(format, step, "")?,
        TransferEvent::Completed([giver, receiver]) => {
            output::print_object(format, giver, true)?;
            output::print_object(format, receiver, false)?;
        }
        TransferEvent::Undone(step) if format.is_none() => print_step(format, step, " (put back)")?,
        TransferEvent::Undone(_) => {}
        TransferEvent::Failed(message) => output::error(message),
    }
    Ok(())
}

fn print_step(
    format: Option<Format>,
    step: &TransferStep,
    suffix: &str,
) -> Result<(), CommandError> {
    let name = step.kind.format_name(step.name());
    match format {
        None => output::print(format_args!("{name} {}{suffix}\n", step.summary)),
        Some(Format::Name) => output::print(name + "\n"),
        Some(Format::Json | Format::Yaml) => Ok(()),
    }
}
