//! Looks at one namespace's workloads, of which no cache holds any. The webhook, the controller and
//! `allot why` all ask here.

use std::collections::{BTreeSet, HashMap};

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Cluster, Error, Lookup,
    wire::{Metadata, Parts},
};
use crate::{
    admission::{
        blocked::{
            BlockedController, CreateRejection, CreateRejections, InvolvedObject, RejectingRule,
        },
        workload::{Kind, Workload, WorkloadSurvey},
    },
    kubernetes::device::DeviceClaimTemplate,
};

impl<'a> Lookup<'a> {
    /// The workloads of `kind` in `namespace`, without the ReplicaSets for which a Deployment stands.
    pub(super) fn build_for_kind(kind: Kind, namespace: &'a str) -> Self {
        let selector = if kind == Kind::ReplicaSet {
            "!pod-template-hash"
        } else {
            ""
        };
        Self::Workloads {
            kind,
            namespace,
            selector,
        }
    }
}

/// Passes each object that a lookup finds to `each`.
pub async fn each<T: DeserializeOwned>(
    cluster: &dyn Cluster,
    lookup: Lookup<'_>,
    mut each: impl FnMut(T) + Send,
) -> Result<(), Error> {
    cluster
        .look_up(lookup, &mut |json| {
            serde_json::from_str(json).map(&mut each)
        })
        .await
}

/// One whole workload, if it exists.
pub async fn fetch_workload(
    cluster: &dyn Cluster,
    kind: Kind,
    namespace: &str,
    name: &str,
) -> Result<Option<Value>, Error> {
    let mut found = None;
    each(
        cluster,
        Lookup::Workload {
            kind,
            namespace,
            name,
        },
        |it| found = Some(it),
    )
    .await?;
    Ok(found)
}

/// The controllers whose pods a quota or a LimitRange is refusing. Those `also` count whatever
/// refuses them.
pub async fn list_blocked_workloads(
    cluster: &dyn Cluster,
    namespace: &str,
    also: &[InvolvedObject],
    now: Timestamp,
) -> Result<Vec<BlockedController>, Error> {
    let mut refusals = CreateRejections::default();
    each(cluster, Lookup::Warnings { namespace }, |event| {
        refusals.add_event(&event);
    })
    .await?;
    let latest = refusals
        .into_latest()
        .filter(|it| it.rule != RejectingRule::Other || also.contains(&it.subject));
    let (of_workloads, others): (Vec<_>, Vec<_>) =
        latest.partition(|it| it.get_workload_kind().is_some());
    let mut stopped = still_lacking(cluster, namespace, of_workloads).await?;
    stopped.extend(
        others
            .into_iter()
            .filter_map(|it| it.check_operator_blocked(now)),
    );

    let plurals: BTreeSet<_> = stopped
        .iter()
        .filter_map(BlockedController::get_resource_to_verify)
        .collect();
    for plural in plurals {
        let selector = "";
        let lookup = match plural {
            "persistentvolumeclaims" => Lookup::Claims { namespace },
            "resourceclaims" => Lookup::DeviceClaims { namespace },
            "jobs" => Lookup::Workloads {
                kind: Kind::Job,
                namespace,
                selector,
            },
            "replicasets" => Lookup::Workloads {
                kind: Kind::ReplicaSet,
                namespace,
                selector,
            },
            _ => Lookup::Pods {
                namespace,
                selector,
            },
        };
        let show = |made| {
            stopped.retain_mut(|it| {
                it.get_resource_to_verify() != Some(plural) || it.verify_against(&made)
            });
        };
        each(cluster, lookup, show).await?;
    }
    stopped.retain(BlockedController::is_confirmed);
    Ok(stopped)
}

/// Those of Kubernetes' own workloads that were refused, and whose statuses still lack pods.
async fn still_lacking(
    cluster: &dyn Cluster,
    namespace: &str,
    refused: Vec<CreateRejection>,
) -> Result<Vec<BlockedController>, Error> {
    let mut refused: HashMap<_, _> = refused
        .into_iter()
        .map(|it| (it.subject.uid.clone(), it))
        .collect();
    let mut stopped = Vec::new();
    for kind in Kind::ALL {
        if !refused
            .values()
            .any(|it| it.get_workload_kind() == Some(kind))
        {
            continue;
        }
        let mut visit = |json: &str| {
            if let Some(refused) = refused.remove(&Metadata::of(json)?.uid)
                && stopped.len() < WorkloadSurvey::MAX_WORKLOADS
            {
                stopped.extend(refused.check_workload_blocked(&serde_json::from_str(json)?));
            }
            Ok(())
        };
        cluster
            .look_up(
                Lookup::Workloads {
                    kind,
                    namespace,
                    selector: "",
                },
                &mut visit,
            )
            .await?;
    }
    Ok(stopped)
}

/// Completes a census. The workloads that it has already stand for those of their names.
pub async fn count(
    cluster: &dyn Cluster,
    namespace: &str,
    mut census: WorkloadSurvey,
    now: Timestamp,
) -> Result<WorkloadSurvey, Error> {
    census.server_version = cluster.fetch_server_version().await;
    let kinds = Kind::ALL.into_iter().filter(|kind| *kind != Kind::CronJob);
    let lists = try_join_all(kinds.map(|kind| unfinished(cluster, kind, namespace))).await?;
    for workload in lists.into_iter().flatten() {
        census.add_workload(workload);
    }
    let pods = Lookup::Pods {
        namespace,
        selector: "",
    };
    cluster
        .look_up(pods, &mut |json| census.add_pod(json, now))
        .await?;
    each(cluster, Lookup::Claims { namespace }, |claim| {
        census.add_claim(&claim);
    })
    .await?;
    match add_devices(cluster, namespace, &mut census).await {
        // Kubernetes' roles for developers reach these only in later releases.
        Ok(()) | Err(Error::Refused(_)) => Ok(census),
        Err(error) => Err(error),
    }
}

async fn unfinished(
    cluster: &dyn Cluster,
    kind: Kind,
    namespace: &str,
) -> Result<Vec<Workload>, Error> {
    let mut found = Vec::new();
    let keep = |object| {
        if found.len() < WorkloadSurvey::MAX_WORKLOADS {
            found.extend(Workload::parse_unfinished(kind, &object));
        }
    };
    each(cluster, Lookup::build_for_kind(kind, namespace), keep).await?;
    Ok(found)
}

async fn add_devices(
    cluster: &dyn Cluster,
    namespace: &str,
    census: &mut WorkloadSurvey,
) -> Result<(), Error> {
    each(cluster, Lookup::DeviceClaims { namespace }, |claim| {
        census.add_device_claim(&claim);
    })
    .await?;
    if !census.has_claim_templates() {
        return Ok(());
    }
    let keep = |template: Parts<DeviceClaimTemplate>| {
        census
            .claim_templates
            .insert(template.metadata.name, template.spec.spec.usage());
    };
    each(cluster, Lookup::DeviceClaimTemplates { namespace }, keep).await
}
