//! Ends the backoff of controllers whose pods or Jobs were refused.
//!
//! A refused controller retries with an exponential backoff of up to 1,000 s, and does not watch
//! quotas. Any change to its object requeues it, so an annotation is added and removed again.

use std::time::Duration;

use jiff::Timestamp;
use kube::{
    Api,
    api::{DynamicObject, GroupVersionKind, Patch},
    discovery,
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    admission::blocked::{BlockedController, InvolvedObject},
    analysis::{
        client::{
            ApiClient, {self},
        },
        error::AnalysisError,
        object::{ApiKind, project_object},
    },
    api::MANAGED_NAME,
    cluster::{root_cause, workloads},
    quota::ManagedQuota,
};

/// The annotation that is on a workload for [`QUOTA_CACHE_DELAY`].
const WAKE_ANNOTATION: &str = "allot.dev/try-again";

/// The delay before each of the two patches. The API server's quota cache has caught up by the first.
pub const QUOTA_CACHE_DELAY: Duration = Duration::from_millis(500);

/// The minimum time between the starts of two attempts to wake the same controllers.
const WAKE_INTERVAL: Duration = Duration::from_secs(3);

/// The result of waking the controllers in one namespace.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WakeReport {
    /// The sorted `KIND/NAME` of each controller that was patched.
    pub woken: Vec<String>,
    /// A message for each controller that could not be patched.
    pub wake_errors: Vec<String>,
    /// A message for each controller that keeps the annotation.
    pub cleanup_errors: Vec<String>,
}

/// Wakes the refused controllers in one namespace repeatedly, and tracks which have started.
pub struct WorkloadWaker<'a> {
    client: &'a ApiClient,
    namespace: &'a str,
    /// The controllers that still lack pods.
    pub stopped: Vec<BlockedController>,
    last_wake: Option<Instant>,
}

impl<'a> WorkloadWaker<'a> {
    pub fn new(client: &'a ApiClient, namespace: &'a str, stopped: Vec<BlockedController>) -> Self {
        Self {
            client,
            namespace,
            stopped,
            last_wake: None,
        }
    }

    pub fn has_woken(&self) -> bool {
        self.last_wake.is_some()
    }

    /// Refreshes `stopped`, and returns the labels that have left it.
    pub async fn take_started(&mut self) -> Result<Vec<String>, AnalysisError> {
        // One that is now refused for another reason has not started.
        let subjects: Vec<_> = self
            .stopped
            .iter()
            .map(|it| it.refused.subject.clone())
            .collect();
        let mut started = list_labels(&self.stopped);
        let cluster = self.client.cluster();
        self.stopped = workloads::list_blocked_workloads(
            &cluster,
            self.namespace,
            &subjects,
            Timestamp::now(),
        )
        .await?;
        let remaining = list_labels(&self.stopped);
        started.retain(|label| !remaining.contains(label));
        Ok(started)
    }

    /// Wakes `stopped` unless that was done within [`WAKE_INTERVAL`]. Returns warnings; only the
    /// first attempt reports the controllers that cannot be patched.
    pub async fn wake_if_due(&mut self) -> Vec<String> {
        if self
            .last_wake
            .is_some_and(|it| it.elapsed() < WAKE_INTERVAL)
        {
            return Vec::new();
        }
        let is_first = self.last_wake.replace(Instant::now()).is_none();
        let report = wake_controllers(self.client, self.namespace, &self.stopped).await;
        let wake_errors = report.wake_errors.into_iter().filter(|_| is_first);
        wake_errors.chain(report.cleanup_errors).collect()
    }
}

/// Wakes the refused controllers in `namespace` once, unless its tenant is suspended.
pub async fn wake_namespace(
    client: &ApiClient,
    namespace: &str,
) -> Result<WakeReport, AnalysisError> {
    let stopped =
        workloads::list_blocked_workloads(&client.cluster(), namespace, &[], Timestamp::now())
            .await?;
    if stopped.is_empty() || is_suspended(client, namespace).await? {
        return Ok(WakeReport::default());
    }
    sleep(QUOTA_CACHE_DELAY).await;
    Ok(wake_controllers(client, namespace, &stopped).await)
}

async fn is_suspended(client: &ApiClient, namespace: &str) -> Result<bool, AnalysisError> {
    let found = client.find_object::<Value>(ApiKind::QUOTA, Some(namespace), MANAGED_NAME);
    let quota: Option<ManagedQuota> = found.await?.as_ref().map(project_object).transpose()?;
    Ok(quota.is_some_and(|quota| quota.suspended_by.is_some()))
}

/// Returns the sorted, distinct `KIND/NAME` of each of `stopped`.
pub fn list_labels<'a>(stopped: impl IntoIterator<Item = &'a BlockedController>) -> Vec<String> {
    let mut labels: Vec<_> = stopped
        .into_iter()
        .map(BlockedController::format_label)
        .collect();
    labels.sort();
    labels.dedup();
    labels
}

/// Adds the annotation to each controller's object, and removes it.
async fn wake_controllers(
    client: &ApiClient,
    namespace: &str,
    stopped: &[BlockedController],
) -> WakeReport {
    let mut report = WakeReport::default();
    let annotate = async |it: &BlockedController, value| {
        annotate(client, namespace, &it.refused.subject, value).await
    };
    let mut woken = Vec::new();
    for it in stopped {
        match annotate(it, Some("true")).await {
            Ok(()) => woken.push(it),
            Err(error) => {
                let (label, cause) = (it.format_label(), root_cause(&error));
                report.wake_errors.push(format!(
                    "{label} could not be woken, and will try again by itself: {cause}"
                ));
            }
        }
    }
    // A StatefulSet that is woken twice at once creates its pod twice, and the quota is charged for both.
    sleep(QUOTA_CACHE_DELAY).await;
    for it in &woken {
        if let Err(error) = annotate(it, None).await {
            let (label, cause) = (it.format_label(), root_cause(&error));
            report.cleanup_errors.push(format!(
                "{label} keeps the annotation {WAKE_ANNOTATION}: {cause}"
            ));
        }
    }
    WakeReport {
        woken: list_labels(woken),
        ..report
    }
}

/// Sets or removes the annotation on an object of any kind.
async fn annotate(
    client: &ApiClient,
    namespace: &str,
    subject: &InvolvedObject,
    value: Option<&str>,
) -> Result<(), kube::Error> {
    let version = subject.api_version.rsplit('/').next().unwrap_or_default();
    let kind = GroupVersionKind::gvk(subject.group(), version, &subject.kind);
    let (resource, _) = discovery::pinned_kind(client.kube_client(), &kind).await?;
    let objects =
        Api::<DynamicObject>::namespaced_with(client.kube_client().clone(), namespace, &resource);
    let patch = Patch::Merge(json!({"metadata": {"annotations": {WAKE_ANNOTATION: value}}}));
    objects
        .patch_metadata(&subject.name, &client::patch_params(false), &patch)
        .await
        .map(drop)
}
