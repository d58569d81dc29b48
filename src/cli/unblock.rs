//! `allot unblock`: raises an environment's ask, and has its refused controllers try again.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{
    connection::{
        ConnectionArgs, {self},
    },
    error::CommandError,
    output, parse_namespace_name,
};
use crate::{
    admission::blocked::RejectingRule,
    analysis::{
        client::{ApiClient, MAX_CONCURRENT_REQUESTS},
        edit::{
            unblock::UnblockRequest,
            update_object,
            wake::{QUOTA_CACHE_DELAY, WorkloadWaker, list_labels, wake_namespace},
        },
        object::{ApiKind, get_tenant},
        overview::wait::wait_until_ready,
        retry::poll_until,
        text::escape_invisible,
    },
    cluster::workloads,
};

/// Make room in an environment, and have the workloads that were refused try again
#[derive(clap::Args)]
#[command(
    after_help = "`allot why` prints this command with the amounts that are needed. It never lowers a quota,
or tightens a LimitRange.

Examples:
  allot unblock payments-dev
  allot unblock payments-dev limits.cpu=6 Container.max.cpu=4"
)]
pub struct Args {
    /// The environment
    #[arg(value_parser = parse_namespace_name)]
    namespace: String,

    /// The least that its quota is to have, or a value of its LimitRange
    #[arg(value_name = "KEY=AMOUNT")]
    amounts: Vec<String>,

    /// How long to wait for the pods
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = connection::parse_duration)]
    timeout: Duration,

    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let request = UnblockRequest::parse(&args.amounts)?;
    let name = args.namespace.as_str();
    args.connection.run(async |client| {
        let start = Instant::now();
        get_tenant(&client.get_object(ApiKind::NAMESPACE, name).await?)?;
        let stopped =
            workloads::list_blocked_workloads(&client.cluster(), name, &[], Timestamp::now())
                .await?;
        if stopped.is_empty() {
            output::note(format_args!("No workload in {name} is waiting for room."));
        }
        let qualified = ApiKind::NAMESPACE.format_name(name);
        let target = (ApiKind::NAMESPACE, name);
        if let Some(patched) =
            update_object(client, target, &qualified, |it| request.plan_patch(it)).await?
        {
            output::print_warnings(&qualified, &patched.warnings);
            output::print(format_args!("{qualified} updated\n"))?;
        }
        wait_until_ready(client, target, None, args.timeout).await?;

        let mut waker = WorkloadWaker::new(client, name, stopped);
        // The timeout holds only once the controllers have been woken, so that 0 still wakes them.
        let probe = async |_| {
            let has_woken = waker.has_woken();
            for label in waker.take_started().await? {
                output::print(format_args!(
                    "{} has started its pods\n",
                    escape_invisible(label)
                ))?;
            }
            if waker.stopped.is_empty() || (has_woken && start.elapsed() > args.timeout) {
                return Ok::<_, CommandError>(true);
            }
            waker.wake_if_due().await.iter().for_each(output::warn);
            Ok(false)
        };
        sleep(QUOTA_CACHE_DELAY).await;
        poll_until(Duration::MAX, QUOTA_CACHE_DELAY, probe).await?;
        if waker.stopped.is_empty() {
            return Ok(());
        }
        for it in waker
            .stopped
            .iter()
            .filter(|it| it.refused.rule == RejectingRule::Other)
        {
            output::warn(format_args!("{}: {}", it.format_label(), it.refused.cause));
        }
        let lacking = list_labels(&waker.stopped).join(", ");
        Err(CommandError::new(format!(
            "pods are still lacking in {lacking}: see `allot why -n {name}`"
        )))
    })
}

/// Wakes the refused controllers in `namespaces`, whose quotas have just risen. The caller's change
/// is stored by now, so a failure is only a warning.
pub async fn wake_namespaces(client: &ApiClient, namespaces: &[&str]) {
    let wake = async |namespace: &&str| match wake_namespace(client, namespace).await {
        Ok(report) => {
            report
                .wake_errors
                .iter()
                .chain(&report.cleanup_errors)
                .for_each(output::warn);
            if !report.woken.is_empty() {
                output::note(format_args!(
                    "woke {} in {namespace}",
                    report.woken.join(", ")
                ));
            }
        }
        Err(error) => output::warn(format_args!(
            "controllers in {namespace} were not woken, so a refused one may take up to 17 \
                 minutes to retry: {error}"
        )),
    };
    let namespaces = stream::iter(namespaces);
    namespaces
        .for_each_concurrent(MAX_CONCURRENT_REQUESTS, wake)
        .await;
}
