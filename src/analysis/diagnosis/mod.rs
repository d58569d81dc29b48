//! What keeps the workloads of one environment from starting their pods, and the
//! actions that make room for them all.
//!
//! It needs only to read the namespace and what is in it. The Tenant, and those above it, add to
//! the answer as far as the user may read them.

mod action;
mod needs;
mod remedy;
mod supply;
mod view;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use self::needs::RequiredLimits;
pub use self::{
    action::RemedyAction,
    supply::{Bottleneck, BottleneckLevel},
    view::{BlockedWorkload, Diagnosis, RuleViolation},
};
use super::{
    client::ApiClient,
    error::AnalysisError,
    object::{ApiKind, get_tenant, project_object},
    published_tenant::PublishedTenant,
};
use crate::{
    admission::{blocked::BlockedController, workload::WorkloadSurvey},
    api::MANAGED_NAME,
    cluster::workloads,
    environment::{Limits, Namespace},
    grant::Resolved,
    quota::ManagedQuota,
    snapshot::Followed,
};

/// Diagnoses the environment `namespace`. It sends only reads and dry runs.
pub async fn diagnose(client: &ApiClient, namespace: &str) -> Result<Diagnosis, AnalysisError> {
    let snapshot = NamespaceSnapshot::fetch(client, namespace).await?;
    let needs = RequiredLimits::compute(client, &snapshot).await?;
    let remedy = remedy::plan_remedy(client, &snapshot, &needs).await?;
    Ok(Diagnosis::new(&snapshot, &needs, remedy))
}

/// One environment, as the user may read it.
struct NamespaceSnapshot {
    /// The whole Namespace.
    object: Value,
    namespace: Arc<Namespace>,
    tenant_name: String,
    /// `None` if the user may not read it, or it does not exist.
    tenant: Option<PublishedTenant>,
    quotas: Vec<ManagedQuota>,
    limit_ranges: Vec<Limits>,
    stopped: Vec<BlockedController>,
    census: WorkloadSurvey,
}

impl NamespaceSnapshot {
    async fn fetch(client: &ApiClient, name: &str) -> Result<Self, AnalysisError> {
        let object: Value = client.get_object(ApiKind::NAMESPACE, name).await?;
        let tenant_name = get_tenant(&object)?.to_owned();
        let tenant = PublishedTenant::fetch(client, &tenant_name).await?;
        let (quotas, limit_ranges) = tokio::try_join!(
            list_projected(client, ApiKind::QUOTA, name),
            list_projected(client, ApiKind::LIMIT_RANGE, name)
        )?;

        let (cluster, now) = (client.cluster(), Timestamp::now());
        let stopped = workloads::list_blocked_workloads(&cluster, name, &[], now).await?;
        let mut census = WorkloadSurvey::default();
        for it in &stopped {
            if let Some(workload) = &it.workload {
                census.add_workload(workload.clone());
            }
            if it.refused.is_of_pod()
                && let Some((_, cost)) = it.refused.parse_exceeded_quota()
            {
                census.record_min_pod_cost(&it.format_label(), &cost);
            }
        }
        Ok(Self {
            namespace: Arc::new(project_object(&object)?),
            object,
            tenant_name,
            tenant,
            quotas,
            limit_ranges,
            stopped,
            census: workloads::count(&cluster, name, census, now).await?,
        })
    }

    fn name(&self) -> &str {
        self.namespace.name()
    }

    /// The `allot` quota.
    fn quota(&self) -> Option<&ManagedQuota> {
        self.quotas.iter().find(|it| it.meta.name == MANAGED_NAME)
    }

    /// Its ask under its tenant's terms.
    fn resolve_ask(&self) -> Option<Resolved> {
        let terms = self.tenant.as_ref()?.terms.as_ref().ok()?;
        terms.resolve(&self.namespace.ask).ok()
    }
}

async fn list_projected<T: Followed + Clone>(
    client: &ApiClient,
    kind: ApiKind,
    namespace: &str,
) -> Result<Vec<T>, AnalysisError> {
    client
        .list_in(kind, namespace)
        .await?
        .iter()
        .map(project_object)
        .collect()
}
