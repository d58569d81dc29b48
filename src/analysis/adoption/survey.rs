//! What a namespace holds and runs at present, and the quota that this comes to.

use jiff::Timestamp;
use serde_json::Value;

use super::{
    devices::DeviceUsage,
    workloads::{
        PodGroup, PodGrouper, {self},
    },
};
use crate::{
    admission::inventory::{Inventory, PodRules, Stranded, UnchosenLimit},
    analysis::{
        client::{ApiClient, ignore_forbidden},
        error::AnalysisError,
        object::{ApiKind, project_object, read_part},
    },
    api::MANAGED_NAME,
    environment::Limits,
    grant::{Grant, Resolved},
    kubernetes::{
        LimitRange, ResourceList, ResourceName, ServerVersion, pod::LivePod, service::Service,
        volume::VolumeClaim,
    },
    quantity::Quantity,
    quota::ManagedQuota,
};

const CLAIMS: ApiKind = ApiKind::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
const SERVICES: ApiKind = ApiKind::new("v1", "Service", "services");
const AUTOSCALERS: ApiKind = ApiKind::new(
    "autoscaling/v2",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
);

/// The other kinds whose number a grant limits by default.
const ONLY_COUNTED: [ApiKind; 3] = [
    ApiKind::new("v1", "Secret", "secrets"),
    ApiKind::new("v1", "ConfigMap", "configmaps"),
    ApiKind::new("networking.k8s.io/v1", "Ingress", "ingresses"),
];

#[derive(Default)]
pub struct NamespaceSurvey {
    pub quotas: Vec<ManagedQuota>,
    /// Every LimitRange, even one named `allot`, which the grant's will replace.
    pub limits: Vec<Limits>,
    /// The LimitRanges that stay in force beside the grant's.
    pub own: Vec<LimitRange>,
    /// All that must be able to be created again.
    pub inventory: Inventory,
    /// The pods that a quota is charged for, and those to come, by the workload that makes them.
    pub groups: Vec<PodGroup>,
    /// The `count/` key of each kind that could be counted, even if it has no objects.
    pub counts: ResourceList,
    /// What could not be read.
    pub gaps: Vec<String>,
    /// What is charged for all but those pods.
    besides_pods: ResourceList,
    devices: DeviceUsage,
}

/// The quota that a namespace needs under some grant.
pub struct QuotaDemand {
    /// For what runs, now and after a restart.
    pub now: ResourceList,
    /// With every autoscaler at its maximum, every rollout under way and every CronJob running.
    pub peak: ResourceList,
}

impl NamespaceSurvey {
    pub async fn fetch(client: &ApiClient, namespace: &str) -> Result<Self, AnalysisError> {
        let list = async |kind| client.list_in(kind, namespace).await;
        let server_version = client.fetch_server_version().await;
        let mut survey = Self {
            inventory: Inventory::new(server_version),
            ..Self::default()
        };
        for quota in list(ApiKind::QUOTA).await? {
            survey.quotas.push(project_object(&quota)?);
        }
        for limits in list(ApiKind::LIMIT_RANGE).await? {
            let limits: Limits = project_object(&limits)?;
            if limits.meta.name != MANAGED_NAME {
                survey.own.extend(limits.items.clone());
            }
            survey.limits.push(limits);
        }

        // Everything that is charged and is no pod goes into the inventory here, before the pods
        // do.
        let claims = list(CLAIMS).await?;
        for claim in &claims {
            survey
                .inventory
                .add_claim(&read_part::<VolumeClaim>(CLAIMS, claim, "")?);
        }
        survey.record_count(CLAIMS, claims.len())?;
        let services = list(SERVICES).await?;
        for service in &services {
            survey
                .inventory
                .add_usage(&read_part::<Service>(SERVICES, service, "/spec")?.usage());
        }
        survey.record_count(SERVICES, services.len())?;
        match DeviceUsage::fetch(client, namespace).await? {
            Some(devices) => survey.devices = devices,
            None => survey.gaps.push(
                "you may not list its ResourceClaims, so the ask has no room for them".to_owned(),
            ),
        }
        survey.inventory.add_usage(&survey.devices.claimed);
        for kind in ONLY_COUNTED {
            if let Some(count) = ignore_forbidden(client.count_objects(kind, namespace).await)? {
                survey.record_count(kind, count)?;
            }
        }

        let mut objects = Vec::new();
        for (kind, _) in workloads::KINDS {
            let listed = list(kind).await?;
            survey.record_count(kind, listed.len())?;
            objects.extend(listed.into_iter().map(|object| (kind, object)));
        }
        survey.add_object_counts();
        survey.besides_pods = survey.inventory.used().clone();

        let autoscalers = ignore_forbidden(list(AUTOSCALERS).await)?;
        if autoscalers.is_none() {
            survey.gaps.push(
                "you may not list its autoscalers, so the ask has no room for them".to_owned(),
            );
        }
        let mut workloads = PodGrouper::new(
            &objects,
            &autoscalers.unwrap_or_default(),
            &claims,
            server_version,
        )?;
        survey.add_pods(&list(ApiKind::POD).await?, &mut workloads, server_version)?;
        survey.gaps.append(&mut workloads.unreadable);
        survey.groups = workloads.into_groups(&mut survey.inventory);
        Ok(survey)
    }

    fn record_count(&mut self, kind: ApiKind, count: usize) -> Result<(), AnalysisError> {
        let group = kind
            .api_version
            .split_once('/')
            .map(|(group, _)| format!(".{group}"))
            .unwrap_or_default();
        let key = ResourceName::quota_key(&format!("count/{}{group}", kind.plural))
            .map_err(AnalysisError::new)?;
        self.counts.insert(
            key,
            Quantity::from(i64::try_from(count).map_err(AnalysisError::new)?),
        );
        Ok(())
    }

    /// Adds our own counts, and the quotas' word for the kinds that we do not list.
    fn add_object_counts(&mut self) {
        self.inventory.add_object_counts(&self.counts);
        for quota in &self.quotas {
            let used = quota
                .used
                .iter()
                .map(|(key, amount)| (key.charged_as(), amount));
            self.inventory.add_object_counts(&used.collect());
        }
    }

    fn add_pods(
        &mut self,
        objects: &[Value],
        workloads: &mut PodGrouper,
        server_version: ServerVersion,
    ) -> Result<(), AnalysisError> {
        let now = Timestamp::now();
        for object in objects {
            let pod: LivePod = read_part(ApiKind::POD, object, "")?;
            self.inventory.add_pod(&pod, now);
            if pod.is_charged(now) {
                workloads.add_pod(object, &pod);
            } else {
                self.besides_pods.add(&pod.usage(now, server_version));
            }
        }
        Ok(())
    }

    /// The LimitRanges that apply once it has this grant.
    pub fn limit_ranges(&self, grant: &Grant) -> Vec<LimitRange> {
        self.own
            .iter()
            .chain([&grant.limit_range])
            .cloned()
            .collect()
    }

    /// What joining with this grant would keep from being created again. The webhook refuses a join
    /// for any of it.
    pub fn find_stranded(&self, grant: &Grant) -> Stranded {
        let before = PodRules {
            grant: None,
            own: &self.own,
        };
        self.inventory.find_stranded(
            before,
            PodRules {
                grant: Some(grant),
                ..before
            },
        )
    }

    /// The default limits of `grant` that are built-in according to `layers`, and would tighten a
    /// running container.
    pub fn find_unchosen_limits(&self, grant: &Grant, layers: &Resolved) -> Vec<UnchosenLimit> {
        let before = PodRules {
            grant: None,
            own: &self.own,
        };
        self.inventory.find_unchosen_limits(before, grant, layers)
    }

    pub fn compute_demand(&self, grant: &Grant) -> QuotaDemand {
        let limit_ranges = self.limit_ranges(grant);
        let now = self
            .inventory
            .compute_required_quota(&limit_ranges)
            .max(self.inventory.used());
        let mut peak = self.besides_pods.clone();
        for group in &self.groups {
            peak.add(&group.peak(&limit_ranges, &self.devices));
        }
        QuotaDemand {
            peak: with_limits_in_order(&peak.max(&now)),
            now: with_limits_in_order(&now),
        }
    }
}

/// No quota may have less of a limit than of its request.
fn with_limits_in_order(amounts: &ResourceList) -> ResourceList {
    let limits = amounts.names().filter(|key| key.is_limit());
    let least: ResourceList = limits
        .map(|key| (key.clone(), amounts.amount(&key.requests_key())))
        .collect();
    amounts.max(&least).without_zeros()
}
