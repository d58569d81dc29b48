//! Waits until an environment is Configured or a tenant is Ready.

use std::time::Duration;

use super::{EntryState, EntryStatus, fetch_environment, read_tenant_status};
use crate::analysis::{
    client::ApiClient,
    error::AnalysisError,
    object::ApiKind,
    retry::{MAX_POLL_INTERVAL, MIN_POLL_INTERVAL, poll_until},
};

/// How long a Tenant's status may take to list an environment that was just changed. The controller
/// lists one that is Configuring after two seconds, and the rest is for a busy cluster.
const STATUS_LAG: Duration = Duration::from_secs(3);

/// Returns the status once the environment has its grant, or the tenant its budget. Whoever may not
/// read the namespace must name its `tenant`.
pub async fn wait_until_ready(
    client: &ApiClient,
    (kind, name): (ApiKind, &str),
    tenant: Option<&str>,
    timeout: Duration,
) -> Result<EntryStatus, AnalysisError> {
    let fetch_status = async |elapsed: Duration| -> Result<EntryStatus, AnalysisError> {
        if kind == ApiKind::TENANT {
            return read_tenant_status(&client.get_object(kind, name).await?);
        }
        let (entry, visible, tenant) = fetch_environment(client, name, tenant).await?;
        // The Tenant's status may still predate the change that is being waited for.
        let may_be_stale =
            elapsed < STATUS_LAG.min(timeout) && tenant.is_some() && !visible.is_fully_readable();
        Ok(if may_be_stale {
            EntryState::Configuring.into()
        } else {
            entry.status
        })
    };
    let object = kind.format_name(name);
    let mut status = fetch_status(Duration::ZERO).await?;
    let mut is_first_probe = true;
    let probe = async |elapsed| {
        // The first read succeeded, so an error now may be an API server that is restarting.
        if !std::mem::take(&mut is_first_probe) {
            let read_timeout = timeout.saturating_sub(elapsed).max(MAX_POLL_INTERVAL);
            if let Ok(result) = tokio::time::timeout(read_timeout, fetch_status(elapsed)).await {
                status = result.unwrap_or_else(|error| {
                    EntryStatus::new(EntryState::Unknown, "Unreadable", error.to_string())
                });
            }
        }
        match status.state {
            EntryState::Configured
            | EntryState::Ready
            | EntryState::Overdrawn
            | EntryState::Suspended
            | EntryState::Blocked => Ok(true),
            EntryState::Failed | EntryState::Deleting => {
                Err(AnalysisError::new(format!("{object} is {status}")))
            }
            EntryState::NotReady
            | EntryState::Waiting
            | EntryState::Configuring
            | EntryState::Unknown => Ok(false),
        }
    };
    if poll_until(timeout, MIN_POLL_INTERVAL, probe).await? {
        Ok(status)
    } else {
        Err(AnalysisError::new(format!(
            "timed out: {object} is still {status}"
        )))
    }
}
