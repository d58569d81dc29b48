//! Whether a workload's pods can start in their environment.
//!
//! Kubernetes accepts a Deployment whose pods it will reject, and says why only in a ReplicaSet's
//! events. This works the same answer out at apply time. A wrong refusal is worse than a missed
//! one, so where the outcome is uncertain, the case that is best for the workload counts.

mod autoscaler;
mod census;
mod kind;
mod placement;
mod read;
mod room;
mod running;
mod shortage;
mod single;
#[cfg(test)]
mod tests;

use kube::core::Selector;
use smol_str::SmolStr;

use self::placement::Placement;
pub use self::{
    autoscaler::Autoscaler,
    census::{PendingWorkload, WorkloadSurvey},
    kind::{Kind, find_controller_reference},
    room::{ClaimTemplates, NamespaceConstraints, QuotaBound},
    running::{RunningUsage, StoredDeviceClaim, StoredPod},
    shortage::QuotaShortage,
};
use super::Findings;
use crate::{
    api::WorkloadPolicy,
    input::{listed, quoted},
    kubernetes::{Fault, ResourceList, ResourceName, pod::Pod, volume::VolumeClaim},
    ledger::Node,
};

/// A Deployment, StatefulSet, ReplicaSet, ReplicationController, DaemonSet, Job or CronJob, cut
/// down to its cost.
#[derive(Clone, Debug)]
pub struct Workload {
    /// Its kind.
    pub kind: Kind,
    /// The kind of a custom resource that is read as one of that kind.
    custom_kind: Option<SmolStr>,
    /// Its name.
    pub name: SmolStr,
    /// How many pods it wants at one time.
    pub replicas: u32,
    /// Its pod template.
    pub pod: Pod,
    /// The label selector of its pods. A CronJob has none.
    pub selector: Option<Selector>,
    /// The Deployment or the CronJob that has made it.
    maker: Option<(Kind, SmolStr)>,
    /// A digest of the whole pod template, any change to which starts a rollout.
    revision: u64,
    rollout: Rollout,
    /// How many pods its status reports. `None` while some are of an older template.
    settled: Option<u32>,
    claims: Vec<VolumeClaim>,
    first_ordinal: u32,
    placement: Placement,
}

/// What a changed template does to the pods that run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rollout {
    /// They stay as they are.
    Keep,
    /// They are replaced, and one may stop before its successor starts.
    Replace,
    /// They are replaced, and none may stop before its successor has started.
    Surge,
}

/// What one pod of a workload would be charged, and why it could not be created.
struct Replica {
    cost: ResourceList,
    faults: Vec<Fault>,
}

impl Replica {
    /// `None` if the LimitRanges are too many to tell.
    fn of(pod: &Pod, room: &NamespaceConstraints) -> Option<Self> {
        let (ranges, bounded, granted) = (room.limit_ranges(), room.bounded(), room.granted());
        let pod = pod.clone().with_server_version(room.server_version);
        let outcomes = pod.defaulted(ranges)?.into_iter().map(|pod| {
            let claims = pod
                .ephemeral_claims()
                .flat_map(|claim| claim.faults(ranges));
            let faults = pod
                .faults(ranges, &bounded)
                .into_iter()
                .chain(pod.escapes(&granted))
                .chain(claims)
                .collect();
            Replica {
                cost: running::cost(&pod).plus(&room.compute_device_usage(&pod)),
                faults,
            }
        });
        // A controller tries again until the LimitRanges apply in an order that works.
        outcomes.reduce(
            |best, other| match (best.faults.is_empty(), other.faults.is_empty()) {
                (true, true) => {
                    let least = |(key, amount): (&ResourceName, _)| {
                        (key.clone(), other.cost.amount(key).min(amount))
                    };
                    Replica {
                        cost: best.cost.iter().map(least).collect(),
                        ..best
                    }
                }
                (false, true) => other,
                (_, false) => best,
            },
        )
    }
}

impl Workload {
    /// Gives a DaemonSet whose status does not say yet one pod for each node that it would run on.
    pub fn set_replicas_from_nodes<'a>(&mut self, nodes: impl Iterator<Item = &'a Node>) {
        if self.kind == Kind::DaemonSet && self.settled.is_none_or(|pods| pods == 0) {
            let count = nodes
                .filter(|node| self.placement.is_known_to_match(node))
                .count();
            self.replicas = self.replicas.max(u32::try_from(count).unwrap_or(u32::MAX));
        }
    }

    /// The same workload, which messages call by this kind.
    pub fn with_custom_kind(self, kind: &str) -> Self {
        Self {
            custom_kind: Some(kind.into()),
            ..self
        }
    }

    /// Whether its cost depends on which volume claims exist already.
    pub fn has_claim_templates(&self) -> bool {
        !self.claims.is_empty()
    }

    /// What its pods and claims come to beyond those of `old`.
    pub fn compute_growth_over(
        &self,
        old: Option<&Self>,
        room: &NamespaceConstraints,
    ) -> ResourceList {
        let demand = |of: &Self| Some(of.compute_demand(&Replica::of(&of.pod, room)?));
        let before = old.and_then(demand).unwrap_or_default();
        demand(self).unwrap_or_default().saturating_sub(&before)
    }

    /// What all of its pods and claims come to.
    fn compute_demand(&self, replica: &Replica) -> ResourceList {
        self.compute_growth(self.replicas, replica, &RunningUsage::default(), false)
    }

    /// Judges this workload, which replaces `old` if there is one.
    ///
    /// `running` is what it has in `room` already. Without it, the status of `old` stands in. That
    /// is enough to find nothing wrong, but whatever is found that way must be confirmed with the
    /// real pods.
    pub fn evaluate(
        &self,
        old: Option<&Self>,
        room: &NamespaceConstraints,
        running: Option<&RunningUsage>,
        policy: WorkloadPolicy,
    ) -> Findings {
        let findings = || {
            self.collect_findings(old, room, running).unwrap_or_else(|| {
                let most = Pod::MAX_DEFAULTING_RANGES;
                Findings::from_warning(format!(
                    "{self} was not checked: more than {most} LimitRanges have container defaults"
                ))
            })
        };
        match policy {
            WorkloadPolicy::Refuse => findings(),
            WorkloadPolicy::Warn => findings().downgrade_to_warnings(),
            WorkloadPolicy::Ignore => Findings::default(),
        }
    }

    /// Judges this workload as a new one, and then counts it as running in `room`. That sums the
    /// workloads of a folder.
    ///
    /// A DaemonSet or CronJob is never refused for room, so place those last. A DaemonSet counts if
    /// it fits, and a CronJob never does.
    pub fn place(&self, room: &mut NamespaceConstraints, policy: WorkloadPolicy) -> Findings {
        let nothing = RunningUsage::default();
        let replica = Replica::of(&self.pod, room);
        if let Some(replica) = &replica {
            room.restrict_devices(&replica.cost);
        }
        let findings = self.evaluate(None, room, Some(&nothing), policy);
        if let Some(replica) = replica
            && replica.faults.is_empty()
        {
            let growth = self.compute_growth(self.replicas, &replica, &nothing, false);
            if self.kind.has_replicas()
                || (self.kind == Kind::DaemonSet && room.find_shortage(&growth).is_none())
            {
                room.charge(&growth);
            }
        }
        findings
    }

    fn collect_findings(
        &self,
        old: Option<&Self>,
        room: &NamespaceConstraints,
        running: Option<&RunningUsage>,
    ) -> Option<Findings> {
        let replica = Replica::of(&self.pod, room)?;
        let old = old.and_then(|old| Some((old, Replica::of(&old.pod, room)?)));
        let assumed = match &old {
            Some((old, replica)) => RunningUsage::assumed(old.settled.unwrap_or(0), &replica.cost),
            None => RunningUsage::default(),
        };
        let (own, room) = match running {
            Some(running) => (running, room),
            // The status may be newer than the quota's usage, and its pods must not be taken off a
            // sum that lacks them.
            None => (&assumed, &room.with_min_usage(&assumed.usage)),
        };

        // Only what the change raises is checked, so that shrinking passes in an overfull
        // environment.

        let before = old
            .as_ref()
            .map(|(old, replica)| old.compute_demand(replica))
            .unwrap_or_default();
        let raised = self
            .compute_demand(&replica)
            .filter(|key, amount| amount > before.amount(key));

        let mut findings = Findings::default();
        let claims = self
            .claims
            .iter()
            .filter(|claim| self.count_missing_claims(own, claim, self.replicas) > 0);
        let claim_faults: Vec<_> = claims
            .flat_map(|claim| claim.spec.faults(room.limit_ranges()))
            .collect();
        if let Some(reasons) = listed(replica.faults.iter().chain(&claim_faults)) {
            let message = format!("{self} cannot start its pods: {reasons}");
            // An edit is not to blame for faults that it neither brings in nor multiplies.
            let was_sound = old.as_ref().is_none_or(|(_, old)| old.faults.is_empty());
            if self.replicas > 0
                && (!raised.is_empty() || (was_sound && !replica.faults.is_empty()))
            {
                findings.invalid = Some(message);
            } else {
                findings.warnings.push(message);
            }
        }

        let rolling = old
            .as_ref()
            .is_none_or(|(old, _)| old.revision != self.revision || old.settled.is_none());
        let replaces = rolling && self.rollout != Rollout::Keep;
        let growth = |replicas| {
            self.compute_growth(replicas, &replica, own, replaces)
                .filter(|key, _| raised.contains(key))
        };
        let needs = growth(self.replicas);
        if let Some(short) = room.find_shortage(&needs) {
            let fitting = find_max_count(self.replicas, |count| {
                room.find_shortage(&growth(count)).is_none()
            });
            let message = format!(
                "{}. {}",
                self.describe_shortage(room, &short, fitting),
                room.format_hint(&needs)
            );
            if self.kind.has_replicas() {
                findings.short = Some(message);
            } else {
                findings.warnings.push(message);
            }
        } else if let Some(short) = room.find_total_shortage(&needs)
            && !needs.saturating_sub(&ResourceList::default()).is_empty()
        {
            let others = room
                .describe_waiting_workloads()
                .unwrap_or_else(|| "the pods that are just starting".to_owned());
            findings.warnings.push(format!(
"{self} fits in environment {}, but not together with {others}: {short}. To ask for enough: {}",
quoted(room.namespace()), short.format_commands()));
        } else if let Some((old, old_replica)) = &old
            && (self.rollout, old.revision == self.revision) == (Rollout::Surge, false)
            && running.map_or(old.replicas, |running| running.pods) > 0
            && let Some(short) = room.find_shortage(&self.compute_surge(&replica, old_replica, own))
        {
            findings.warnings.push(format!(
                "the rolling update of {self} will stall: no old pod may stop before a new one \
                 has started, and {short}. Set maxUnavailable to 1, or ask for more: {}",
                short.format_commands()
            ));
        }
        Some(findings)
    }

    /// How much more is in use than now, once `replicas` pods run.
    fn compute_growth(
        &self,
        replicas: u32,
        replica: &Replica,
        own: &RunningUsage,
        replaces: bool,
    ) -> ResourceList {
        let pods = if replaces {
            replica.cost.times(replicas).minus(&own.usage)
        } else {
            replica.cost.times(replicas.saturating_sub(own.pods))
        };
        let claims = self.claims.iter().map(|claim| {
            claim
                .spec
                .usage()
                .times(self.count_missing_claims(own, claim, replicas))
        });
        claims
            .fold(pods, |sum, claims| sum.plus(&claims))
            .minus(&own.leaving)
    }

    /// How much more is in use than now at the tightest step of a rollout that adds one pod before
    /// it stops one. Each step changes usage by the same amount, so that is the first or the last.
    fn compute_surge(&self, new: &Replica, old: &Replica, own: &RunningUsage) -> ResourceList {
        let step = |started: u32| {
            let old_pods = (self.replicas - started + 1).min(own.pods);
            new.cost
                .times(started)
                .plus(&old.cost.times(old_pods))
                .minus(&old.cost.times(own.pods))
                .minus(&own.leaving)
        };
        if self.replicas == 0 {
            ResourceList::default()
        } else {
            step(1).max(&step(self.replicas))
        }
    }

    fn describe_shortage(
        &self,
        room: &NamespaceConstraints,
        short: &QuotaShortage<'_>,
        fitting: u32,
    ) -> String {
        let (when, pods) = match self.kind {
            Kind::DaemonSet | Kind::CronJob => (" at present", "pods"),
            Kind::Job => ("", "pods"),
            _ => ("", "replicas"),
        };
        format!(
            "{self} does not fit in environment {}{when}: {short}. {fitting} of {} {pods} would fit",
            quoted(room.namespace()),
            self.replicas,
        )
    }

    /// How many claims a StatefulSet has yet to make from this template for `replicas` pods. Claims
    /// outlive their pods, and even their StatefulSet, and are found again by name:
    /// `TEMPLATE-WORKLOAD-ORDINAL`.
    fn count_missing_claims(
        &self,
        running: &RunningUsage,
        template: &VolumeClaim,
        replicas: u32,
    ) -> u32 {
        let Some(names) = &running.claims else {
            return replicas.saturating_sub(running.pods);
        };
        let prefix = format!("{}-{}-", template.name(), self.name);
        let ordinals = names
            .iter()
            .filter_map(|name| name.strip_prefix(&prefix)?.parse::<u32>().ok());
        let reused = ordinals
            .filter_map(|ordinal| ordinal.checked_sub(self.first_ordinal))
            .filter(|&at| at < replicas);
        reused.fold(replicas, |lacking, _| lacking.saturating_sub(1))
    }
}

/// As messages name it: `Deployment "web"`.
impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} {}",
            self.custom_kind.as_deref().unwrap_or(self.kind.as_str()),
            quoted(&self.name)
        )
    }
}

/// The largest count below `too_many` that fits, given that 0 does, and that whatever is below a
/// count that fits does.
fn find_max_count(mut too_many: u32, fits: impl Fn(u32) -> bool) -> u32 {
    let mut most = 0;
    while too_many - most > 1 {
        let middle = most.midpoint(too_many);
        if fits(middle) {
            most = middle;
        } else {
            too_many = middle;
        }
    }
    most
}
