//! The workloads of a namespace that still lack pods, and what those will take.
//!
//! A quota's usage has only the pods that exist. All figures here come from one look at the pods,
//! so a pod that starts meanwhile counts once.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use kube::core::SelectorExt;
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    ClaimTemplates, Kind, NamespaceConstraints, Replica, Rollout, RunningUsage, StoredDeviceClaim,
    StoredPod, Workload,
};
use crate::kubernetes::{
    Fault, ResourceList, ResourceName, ServerVersion, pod::LivePod, volume::VolumeClaim,
};

/// Workloads first, then pods, then the claims that those may have.
#[derive(Debug, Default)]
pub struct WorkloadSurvey {
    members: Vec<(Workload, RunningUsage)>,
    /// What Kubernetes has said that one pod costs, by [`Workload::label`].
    costs: HashMap<String, ResourceList>,
    usage: ResourceList,
    /// The namespace's ResourceClaimTemplates, if a workload names any.
    pub claim_templates: ClaimTemplates,
    /// The release whose rules charge its pods.
    pub server_version: ServerVersion,
}

/// A workload that lacks pods.
#[derive(Clone, Debug, Default)]
pub struct PendingWorkload {
    /// Its [`Workload::label`].
    pub label: String,
    /// How many more it wants now.
    pub pods: u32,
    /// What it will take beyond what it has.
    pub needs: ResourceList,
    /// Why its pods are rejected whatever the quota.
    pub faults: Vec<Fault>,
}

impl WorkloadSurvey {
    /// The most workloads that lack pods and are counted.
    pub const MAX_WORKLOADS: usize = 500;

    /// The most runs of one CronJob that are counted. A longer backlog can take turns.
    const MAX_RUNS: usize = 3;

    /// Whether it may have left workloads out.
    pub fn is_full(&self) -> bool {
        self.members.len() == Self::MAX_WORKLOADS
    }

    /// Adds a workload, unless it has one of that kind and name.
    pub fn add_workload(&mut self, workload: Workload) {
        let is_sibling = |(it, _): &&(Workload, _)| it.maker == workload.maker;
        let is_backlog = matches!(workload.maker, Some((Kind::CronJob, _)))
            && self.members.iter().filter(is_sibling).count() >= Self::MAX_RUNS;
        if !self.is_full() && !is_backlog && self.get_running(&workload).is_none() {
            let claims = workload.has_claim_templates().then(Vec::new);
            self.members.push((
                workload,
                RunningUsage {
                    claims,
                    ..RunningUsage::default()
                },
            ));
        }
    }

    /// Takes note that a pod of a workload costs at least this, as with a sidecar that is injected.
    pub fn record_min_pod_cost(&mut self, label: &str, cost: &ResourceList) {
        let known = self.costs.entry(label.to_owned()).or_default();
        *known = known.max(cost);
    }

    /// Adds a whole Pod.
    pub fn add_pod(&mut self, json: &str, now: Timestamp) -> Result<(), serde_json::Error> {
        self.usage
            .add(&serde_json::from_str::<LivePod>(json)?.usage(now, self.server_version));
        let pod: StoredPod = serde_json::from_str(json)?;
        for (workload, running) in &mut self.members {
            if workload
                .selector
                .as_ref()
                .is_some_and(|it| it.matches(pod.labels()))
            {
                running.add_pod(&pod);
            }
        }
        Ok(())
    }

    /// Adds a volume claim.
    pub fn add_claim(&mut self, claim: &VolumeClaim) {
        self.usage.add(&claim.spec.usage());
        let name = SmolStr::from(claim.name());
        for (_, running) in &mut self.members {
            if let Some(names) = &mut running.claims {
                names.push(name.clone());
            }
        }
    }

    /// Adds a ResourceClaim.
    pub fn add_device_claim(&mut self, claim: &StoredDeviceClaim) {
        self.usage.add(&claim.spec.usage());
        for (_, running) in &mut self.members {
            running.add_device_claim(claim);
        }
    }

    /// Whether any workload names a ResourceClaimTemplate.
    pub fn has_claim_templates(&self) -> bool {
        let mut workloads = self.members.iter().map(|(workload, _)| workload);
        workloads.any(|it| it.pod.claim_templates().next().is_some())
    }

    /// What the pods and claims are charged.
    pub fn compute_usage(&self) -> &ResourceList {
        &self.usage
    }

    /// What a workload that was added has already.
    pub fn get_running(&self, workload: &Workload) -> Option<&RunningUsage> {
        let is_it = |it: &Workload| (it.kind, &it.name) == (workload.kind, &workload.name);
        let (_, running) = self.members.iter().find(|(member, _)| is_it(member))?;
        Some(running)
    }

    /// The workloads that will take more, by label.
    pub fn list_pending_workloads(&self, room: &NamespaceConstraints) -> Vec<PendingWorkload> {
        // A Deployment tells what its whole rollout takes, and its ReplicaSets what they are making
        // now.
        let mut levels = BTreeMap::<_, [PendingWorkload; 2]>::new();
        for (workload, running) in &self.members {
            let label = workload.format_label();
            let cost = self.costs.get(&label).cloned().unwrap_or_default();
            let Some(more) = workload.waiting(room, running, &cost) else {
                continue;
            };
            let sum = &mut levels.entry(label).or_default()[usize::from(workload.maker.is_some())];
            sum.pods = sum.pods.saturating_add(more.pods);
            sum.needs.add(&more.needs);
            sum.faults.extend(more.faults);
        }
        let join = |(label, [whole, parts]): (String, [PendingWorkload; 2])| PendingWorkload {
            label,
            pods: whole.pods.max(parts.pods),
            needs: whole.needs.max(&parts.needs),
            faults: if whole.faults.is_empty() {
                parts.faults
            } else {
                whole.faults
            },
        };
        levels.into_iter().map(join).collect()
    }
}

impl NamespaceConstraints {
    /// Goes by a census from now on, in which all but `own` wait beside whatever is judged.
    pub fn apply_census(&mut self, census: &WorkloadSurvey, own: &Workload) {
        self.lower_usage(&census.usage);
        self.claim_templates.extend(census.claim_templates.clone());
        let mut others = census.list_pending_workloads(self);
        others.retain(|it| {
            it.label != own.format_label() && it.faults.is_empty() && !it.needs.is_empty()
        });
        // These have started since the quota was read.
        let unseen = census.usage.saturating_sub(&self.used());
        let unseen = unseen.filter(|key, _| *key != ResourceName::COUNT_PODS);
        self.waiting = others.len();
        self.awaited = others.iter().fold(unseen, |sum, it| sum.plus(&it.needs));
    }

    /// What the workloads that wait have yet to take.
    pub fn get_pending_usage(&self) -> &ResourceList {
        &self.awaited
    }
}

impl Workload {
    /// Reads a stored object, unless its status shows all of its pods.
    pub fn parse_unfinished(kind: Kind, object: &Value) -> Option<Self> {
        if !object["metadata"]["deletionTimestamp"].is_null() {
            return None;
        }
        let mut workload = Self::parse_ignoring_owner(kind, object).ok()?;
        let status = &object["status"];
        if kind != Kind::Job && status["observedGeneration"] != object["metadata"]["generation"] {
            workload.settled = None;
        } else if kind == Kind::DaemonSet && status["desiredNumberScheduled"] == 0 {
            return None;
        }
        workload
            .settled
            .is_none_or(|pods| pods < workload.replicas)
            .then_some(workload)
    }

    /// `KIND/NAME` of what a person has applied, which may be its Deployment or its CronJob.
    pub fn format_label(&self) -> String {
        let (kind, name) = self
            .maker
            .as_ref()
            .map_or((self.kind, &self.name), |(kind, name)| (*kind, name));
        format!("{}/{name}", kind.as_str())
    }

    /// `None` if it has all that it wants.
    fn waiting(
        &self,
        room: &NamespaceConstraints,
        own: &RunningUsage,
        known_cost: &ResourceList,
    ) -> Option<PendingWorkload> {
        let mut replica = Replica::of(&self.pod, room)?;
        let is_rolling = self.settled.is_none() && self.rollout != Rollout::Keep;
        replica.cost = replica.cost.max(known_cost);
        if !is_rolling {
            replica.cost = replica.cost.max(&own.largest);
        }
        let mut needs = self.compute_growth(self.replicas, &replica, own, is_rolling);
        if is_rolling && self.rollout == Rollout::Surge && own.pods > 0 && self.replicas > 0 {
            // The last new pod starts beside an old one. If those are the larger, an earlier step is the
            // tightest.
            needs = needs.plus(&own.smallest);
            if own.pods <= self.replicas {
                needs = needs.max(&replica.cost.minus(&own.leaving));
            }
        }
        let pods = self.replicas.saturating_sub(own.pods);
        let needs = needs.saturating_sub(&ResourceList::default());
        let is_stuck = is_rolling && self.replicas > 0 && !replica.faults.is_empty();
        if pods == 0 && needs.is_empty() && !is_stuck {
            return None;
        }
        let claims = self
            .claims
            .iter()
            .filter(|claim| self.count_missing_claims(own, claim, self.replicas) > 0);
        replica
            .faults
            .extend(claims.flat_map(|claim| claim.spec.faults(room.limit_ranges())));
        Some(PendingWorkload {
            label: self.format_label(),
            pods,
            needs,
            faults: replica.faults,
        })
    }
}
