//! Reviews of workloads, of their `scale` subresource and of their autoscalers.
//!
//! A workload that fits is answered from the cache. One that seems not to, alone or beside others
//! that lack pods, is judged again on fresh reads and a census of the namespace: a quota's usage
//! falls only some time after a pod has gone, and has no pod that is yet to start.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde::de::{DeserializeOwned, Error as _};
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    constraints::ConstraintsReader,
    fail_open::{CheckError, SubmittedObject, check_or_admit},
    review::{Review, ReviewResponse},
    ttl_cache::TtlCache,
};
use crate::{
    admission::{
        Findings, Warning,
        workload::{
            Autoscaler, ClaimTemplates, Kind, NamespaceConstraints, RunningUsage,
            StoredDeviceClaim, StoredPod, Workload, WorkloadSurvey, find_controller_reference,
        },
    },
    api::WorkloadPolicy,
    cluster::{
        Deadline, Lookup, timeout,
        wire::Parts,
        workloads, {self},
    },
    kubernetes::{ResourceList, device::DeviceClaimTemplate, is_object_name},
    ledger::Node,
    plan::Constraints,
    protocol::Context,
    quota::ManagedQuota,
    snapshot::SearchScope,
};

/// By then an admitted workload's pods have started, or the environment is published as blocked.
const EXPECTED_USAGE_TTL: Duration = Duration::from_secs(15);

const MAX_TRACKED_ENVIRONMENTS: usize = 10_000;

/// A census is abandoned this long before the deadline, so that the check without it still answers.
const FALLBACK_CHECK_TIME: Duration = Duration::from_millis(250);

/// A workload before and after the request.
struct WorkloadChange<'a> {
    change: &'a SubmittedObject,
    new: Workload,
    old: Option<Workload>,
    /// If there is one, it is judged in place of the workload.
    autoscaler: Option<Autoscaler>,
}

impl<'a> WorkloadChange<'a> {
    fn new(change: &'a SubmittedObject, new: Workload, old: Option<Workload>) -> Self {
        Self {
            change,
            new,
            old,
            autoscaler: None,
        }
    }

    fn judge(
        &self,
        constraints: &Constraints,
        room: &NamespaceConstraints,
        running: Option<&RunningUsage>,
    ) -> Findings {
        let policy = constraints.workload_policy();
        match &self.autoscaler {
            Some(autoscaler) => autoscaler.evaluate(&self.new, room, running, policy),
            None => self.new.evaluate(self.old.as_ref(), room, running, policy),
        }
    }

    fn growth(&self, room: &NamespaceConstraints) -> ResourceList {
        self.new.compute_growth_over(self.old.as_ref(), room)
    }
}

/// Handles workloads, their `scale` subresource and their autoscalers. Fails open.
pub(super) struct WorkloadHandler {
    context: Arc<Context>,
    constraints: Arc<ConstraintsReader>,
    /// Each environment's usage once the workloads that this replica has just admitted have their
    /// pods. It only decides whether a census is run, and may be too high.
    expected_usage: TtlCache<ResourceList>,
}

impl WorkloadHandler {
    pub(super) fn new(context: Arc<Context>, constraints: Arc<ConstraintsReader>) -> Self {
        Self {
            context,
            constraints,
            expected_usage: TtlCache::new(EXPECTED_USAGE_TTL, MAX_TRACKED_ENVIRONMENTS),
        }
    }

    pub(super) async fn validate(
        &self,
        review: &Review<'_>,
        kind: Kind,
        deadline: Deadline,
    ) -> ReviewResponse {
        let check = |change| self.check_workload(kind, change);
        check_or_admit(&*self.context.clock, review, deadline, check).await
    }

    pub(super) async fn validate_scale(
        &self,
        review: &Review<'_>,
        deadline: Deadline,
    ) -> ReviewResponse {
        let check = |change| self.check_scale(review, change);
        check_or_admit(&*self.context.clock, review, deadline, check).await
    }

    pub(super) async fn validate_autoscaler(
        &self,
        review: &Review<'_>,
        deadline: Deadline,
    ) -> ReviewResponse {
        let check = |change| self.check_autoscaler(change);
        check_or_admit(&*self.context.clock, review, deadline, check).await
    }

    async fn check_workload(
        &self,
        kind: Kind,
        change: SubmittedObject,
    ) -> Result<Findings, CheckError> {
        // Kubernetes' controllers are not reviewed, so a person has made this Job from its CronJob.
        let has_owner =
            find_controller_reference(&change.new).is_some_and(|owner| owner["kind"] != "CronJob");
        if has_owner || self.ignores_workloads(&change.namespace) {
            return Ok(Findings::default());
        }
        let new = Workload::parse_ignoring_owner(kind, &change.new)?;
        // A workload that could not be read before is judged as a new one.
        let old = change
            .old
            .as_ref()
            .and_then(|old| Workload::parse_ignoring_owner(kind, old).ok());
        self.judge_workload(WorkloadChange::new(&change, new, old))
            .await
    }

    async fn check_scale(
        &self,
        review: &Review<'_>,
        change: SubmittedObject,
    ) -> Result<Findings, CheckError> {
        // A Scale leaves out a count of 0.
        let replicas = |scale: &Value| {
            serde_json::from_value::<Option<u32>>(scale["spec"]["replicas"].clone())
        };
        let before = replicas(change.old.as_ref().unwrap_or(&Value::Null))?.unwrap_or(0);
        let after = replicas(&change.new)?.unwrap_or(0);
        let Some(kind) =
            Kind::from_group_and_name(&review.resource.group, &review.resource.resource)
        else {
            return Ok(Findings::default());
        };
        if after <= before
            || !is_object_name(&review.name)
            || self.ignores_workloads(&change.namespace)
        {
            return Ok(Findings::default());
        }
        let stored = workloads::fetch_workload(
            &*self.context.cluster,
            kind,
            &change.namespace,
            &review.name,
        )
        .await?;
        let stored = stored.ok_or_else(|| {
            serde_json::Error::custom(format!("there is no such {}", kind.as_str()))
        })?;
        let Some(workload) = Workload::parse(kind, &stored)? else {
            return Ok(Findings::default());
        };
        let [new, old] = [after, before].map(|replicas| workload.with_replicas(replicas));
        self.judge_workload(WorkloadChange::new(&change, new, Some(old)))
            .await
    }

    /// One whose workload does not exist yet, or is a custom resource, passes in silence.
    async fn check_autoscaler(&self, change: SubmittedObject) -> Result<Findings, CheckError> {
        if self.ignores_workloads(&change.namespace) {
            return Ok(Findings::default());
        }
        let autoscaler = Autoscaler::parse(&change.new)?;
        let kind = match autoscaler.get_workload_kind() {
            Some(kind) if is_object_name(&autoscaler.target) => kind,
            _ => return Ok(Findings::default()),
        };
        let cluster = &*self.context.cluster;
        let Some(stored) =
            workloads::fetch_workload(cluster, kind, &change.namespace, &autoscaler.target).await?
        else {
            return Ok(Findings::default());
        };
        let workload = Workload::parse_ignoring_owner(kind, &stored)?;
        let case = WorkloadChange::new(
            &change,
            workload.with_replicas(autoscaler.least),
            Some(workload),
        );
        self.judge_workload(WorkloadChange {
            autoscaler: Some(autoscaler),
            ..case
        })
        .await
    }

    /// Asked first, so that a tenant which opted out costs no read and gets no warning of any kind.
    fn ignores_workloads(&self, namespace: &SmolStr) -> bool {
        let objects = self.context.cache.read();
        let Some(tenant) = objects
            .environment(namespace)
            .and_then(|environment| environment.tenant)
        else {
            return false;
        };
        tenant
            .tenant_terms()
            .is_some_and(|terms| terms.workload_policy == WorkloadPolicy::Ignore)
    }

    async fn judge_workload(&self, mut case: WorkloadChange<'_>) -> Result<Findings, CheckError> {
        let namespace = &case.change.namespace;
        // That says more than a shortage of pods would, and is no fault of the workload.
        let quota = self
            .context
            .cache
            .read()
            .managed::<ManagedQuota>(namespace)
            .cloned();
        if let Some(by) = quota.as_ref().and_then(|quota| quota.suspended_by.clone()) {
            return Ok(Findings::from_warning(Warning::Suspended(by).to_string()));
        }
        self.add_cluster_defaults(&mut case).await?;
        let templates = self
            .fetch_claim_templates(namespace, &case.new, case.old.as_ref())
            .await?;
        let server_version = self.context.cluster.fetch_server_version().await;
        let build_constraints = |constraints: Constraints, reach| {
            let mut room = constraints
                .room()?
                .with_claim_templates(templates.clone())
                .with_server_version(server_version);
            if let Some(grant) = constraints.grant() {
                room.raise_elastic_bounds(
                    &grant,
                    &self
                        .constraints
                        .compute_available(&constraints, &grant, reach),
                );
            }
            Some((room, constraints))
        };
        let now = self.context.clock.uptime();
        let expect = |room: &NamespaceConstraints, coming: ResourceList| {
            if !case.change.is_dry_run {
                self.expected_usage
                    .insert(namespace.clone(), room.used().plus(&coming), now);
            }
        };

        let cached = self
            .constraints
            .get_cached_constraints(namespace)
            .and_then(|it| build_constraints(it, SearchScope::Borrowing));
        if let Some((room, constraints)) = cached
            && case.judge(&constraints, &room, None).is_empty()
        {
            let growth = case.growth(&room);
            if growth.is_empty() {
                return Ok(Findings::default());
            }
            let expected = self.expected_usage.get(namespace, now).unwrap_or_default();
            let coming = expected.saturating_sub(&room.used()).plus(&growth);
            if room.find_shortage(&coming).is_none() && quota.is_none_or(|it| it.blocked.is_none())
            {
                expect(&room, coming);
                return Ok(Findings::default());
            }
        }

        // The quotas are read before the pods, so that a pod which appears in between errs on the
        // workload's side.
        let fresh = self.constraints.fetch_constraints(namespace).await?;
        let Some((mut room, constraints)) =
            fresh.and_then(|it| build_constraints(it, SearchScope::Reclaiming))
        else {
            return Ok(Findings::default());
        };
        let (running, census) = futures::join!(
            self.fetch_running(namespace, &case.new),
            self.run_census(&case)
        );
        let Some(census) = census else {
            return Ok(case.judge(&constraints, &room, Some(&running?)));
        };
        room.apply_census(&census, &case.new);
        let findings = case.judge(&constraints, &room, census.get_running(&case.new));
        if findings.format_refusal().is_none() {
            expect(&room, room.get_pending_usage().plus(&case.growth(&room)));
        }
        Ok(findings)
    }

    /// Adds what the cluster decides: each pod's overhead, and a DaemonSet's nodes.
    async fn add_cluster_defaults(
        &self,
        WorkloadChange { new, old, .. }: &mut WorkloadChange<'_>,
    ) -> Result<(), cluster::Error> {
        new.pod.overhead = self.fetch_overhead(new).await?;
        new.set_replicas_from_nodes(self.context.cache.read().all::<Node>().map(AsRef::as_ref));
        if let Some(old) = old {
            let same_runtime = old.pod.runtime_class_name == new.pod.runtime_class_name;
            old.pod.overhead = if same_runtime {
                new.pod.overhead.clone()
            } else {
                self.fetch_overhead(old).await?
            };
            old.set_replicas_from_nodes(self.context.cache.read().all::<Node>().map(AsRef::as_ref));
        }
        Ok(())
    }

    /// It reads every pod in the namespace. `None` if that takes too long, and then the quota's own
    /// figures stand.
    async fn run_census(&self, case: &WorkloadChange<'_>) -> Option<WorkloadSurvey> {
        let (cluster, clock) = (&*self.context.cluster, &*self.context.clock);
        let mut census = WorkloadSurvey::default();
        census.add_workload(case.new.clone());
        let counted = workloads::count(cluster, &case.change.namespace, census, clock.now());
        let remaining = case.change.deadline.get_remaining(clock);
        timeout(
            clock,
            remaining.saturating_sub(FALLBACK_CHECK_TIME),
            counted,
        )
        .await?
        .ok()
    }

    /// What Kubernetes will copy into each pod from its RuntimeClass.
    async fn fetch_overhead(&self, workload: &Workload) -> Result<ResourceList, cluster::Error> {
        let mut overhead = workload.pod.overhead.clone();
        if let Some(name) = workload
            .pod
            .runtime_class_name
            .as_deref()
            .filter(|name| is_object_name(name))
        {
            let read = |class: Value| {
                serde_json::from_value(class["overhead"]["podFixed"].clone()).unwrap_or_default()
            };
            self.look_up(Lookup::RuntimeClass(name), |class| overhead = read(class))
                .await?;
        }
        Ok(overhead)
    }

    /// What a claim costs from each ResourceClaimTemplate that the workload names, or named before.
    async fn fetch_claim_templates(
        &self,
        namespace: &str,
        new: &Workload,
        old: Option<&Workload>,
    ) -> Result<ClaimTemplates, cluster::Error> {
        let mut named: BTreeSet<_> = new.pod.claim_templates().collect();
        named.extend(old.iter().flat_map(|old| old.pod.claim_templates()));
        let mut templates = ClaimTemplates::new();
        if named.is_empty() {
            return Ok(templates);
        }
        let keep = |template: Parts<DeviceClaimTemplate>| {
            if named.contains(&template.metadata.name) {
                templates.insert(template.metadata.name, template.spec.spec.usage());
            }
        };
        self.look_up(Lookup::DeviceClaimTemplates { namespace }, keep)
            .await?;
        Ok(templates)
    }

    async fn fetch_running(
        &self,
        namespace: &str,
        workload: &Workload,
    ) -> Result<RunningUsage, cluster::Error> {
        let mut running = RunningUsage::default();
        if let Some(selector) = &workload.selector.as_ref().map(ToString::to_string) {
            self.look_up(
                Lookup::Pods {
                    namespace,
                    selector,
                },
                |pod: StoredPod| running.add_pod(&pod),
            )
            .await?;
        }
        if running.has_device_claims() {
            let add = |claim: StoredDeviceClaim| running.add_device_claim(&claim);
            self.look_up(Lookup::DeviceClaims { namespace }, add)
                .await?;
        }
        if workload.has_claim_templates() {
            let names = running.claims.insert(Vec::new());
            self.look_up(Lookup::Claims { namespace }, |claim: Parts| {
                names.push(claim.metadata.name);
            })
            .await?;
        }
        Ok(running)
    }

    async fn look_up<T: DeserializeOwned>(
        &self,
        lookup: Lookup<'_>,
        each: impl FnMut(T) + Send,
    ) -> Result<(), cluster::Error> {
        workloads::each(&*self.context.cluster, lookup, each).await
    }
}
