//! What a namespace runs, and the one check that every change to its rules must pass: could all of
//! that be created again?
//!
//! The webhook, the controller and `allot adopt` all ask it. It blames a change only for what the
//! change brings about, so a pod that could not have come back anyway stands in nobody's way.

mod contents;
mod default_limits;
mod rules;

use std::{collections::HashMap, fmt};

use jiff::Timestamp;

pub use self::{contents::NamespaceContents, default_limits::UnchosenLimit, rules::PodRules};
use self::{
    default_limits::UnlimitedContainers,
    rules::{PodValidator, compute_max_usage, list_defaulted_pods},
};
use crate::{
    admission::workload::{Kind, Workload},
    grant::{Grant, Resolved},
    input::{listed, quoted},
    kubernetes::{
        Fault, LimitRange, ResourceList, ResourceName, ServerVersion,
        pod::{LivePod, Pod},
        volume::{VolumeClaim, VolumeClaimSpec},
    },
    quantity::Quantity,
};

/// The most different pod specs that are checked in one namespace. Others count as they are charged.
const MAX_SPECS: usize = 5_000;

/// The most containers and amounts in a pod that is checked. Real ones have a few dozen.
const MAX_PARTS: usize = 1_000;

/// A namespace's pods, pod templates and volume claims. Those that are alike are kept once.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pods: Vec<PodGroup>,
    /// Where each spec is in `pods`.
    places: HashMap<Pod, usize>,
    /// The first claim with each spec, by name.
    claims: HashMap<VolumeClaimSpec, String>,
    /// The running containers that a default limit would reach.
    unlimited: UnlimitedContainers,
    /// What a quota is charged now.
    used: ResourceList,
    /// The part of that which no LimitRange can change.
    fixed: ResourceList,
    /// The release whose rules default and charge its pods.
    server_version: ServerVersion,
    /// Whether [`Self::compute_required_quota`] covers the pods that workloads desire and do not have.
    counts_desired_replicas: bool,
}

/// Pods with one spec.
#[derive(Clone, Debug)]
struct PodGroup {
    /// The first of them, or their workload, as a message names it.
    name: String,
    template: Pod,
    /// How many run. There are none for a CronJob between its runs.
    count: u32,
    /// The desired replicas of workloads with this template, plus the pods that have no workload.
    desired_count: u32,
    /// Whether only workloads at 0 replicas have this spec. It must pass the LimitRanges, and needs
    /// no quota.
    is_scaled_to_zero: bool,
}

/// What a change of [`PodRules`] would keep from being created again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stranded {
    /// What would be rejected whatever the quota.
    pub rejected: Vec<Rejection>,
    /// The keys of which the new quota has too little.
    pub short: Vec<QuotaShortfall>,
    /// The built-in limits at which running containers would be killed after their next start.
    pub unchosen: Vec<UnchosenLimit>,
}

/// Something that would be rejected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// What it is, such as `pod "db-0"`.
    pub subject: String,
    /// The rules that it would break.
    pub faults: Vec<Fault>,
}

/// One key of a quota that is too low for what runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaShortfall {
    /// The key.
    pub key: ResourceName,
    /// What is in use, or will be once the pods have been created again.
    pub needs: Quantity,
    /// What the quota would have.
    pub granted: Quantity,
}

impl Inventory {
    /// An empty one, in a cluster of this release.
    pub fn new(server_version: ServerVersion) -> Self {
        Self {
            server_version,
            ..Self::default()
        }
    }

    /// Adds a pod.
    pub fn add_pod(&mut self, pod: &LivePod, now: Timestamp) {
        let usage = pod.usage(now, self.server_version);
        self.used.add(&usage);
        // A terminating pod has a successor already, or is about to get one: it must pass the
        // rules, but counts once.
        let count = u32::from(!pod.is_terminating());
        let name = || format!("pod {}", quoted(pod.name()));
        if !pod.is_charged(now) {
            return self.fixed.add(&usage);
        }
        let template = pod.template();
        self.unlimited.add_pod(pod, &template);
        let has_workload = pod
            .get_controller_kind()
            .is_some_and(|(group, kind)| Kind::from_group_and_name(group, kind).is_some());
        let desired_count = if has_workload { 0 } else { count };
        if !self.add_replicas(name, template, Some(count), desired_count) {
            self.fixed.add(&usage);
        }
    }

    /// Adds the pod template of a workload that may yet make a pod. `name` is for messages.
    pub fn add_template(&mut self, name: String, template: Pod) {
        self.unlimited.add_template(&name, &template);
        self.add_replicas(|| name, template, Some(0), 0);
    }

    /// Adds the templates of a stored workload. One that is suspended or at 0 replicas needs no quota.
    pub fn add_workload(&mut self, workload: &Workload) {
        let subject = format!("{} {}", workload.kind.as_str(), quoted(&workload.name));
        let count = (workload.replicas > 0).then_some(0);
        let desired_count = match workload.kind {
            Kind::CronJob => 0,
            _ => workload.replicas,
        };
        self.unlimited.add_template(&subject, &workload.pod);
        self.add_replicas(
            || format!("a pod of {subject}"),
            workload.pod.clone(),
            count,
            desired_count,
        );
        for claim in workload.get_claim_templates() {
            self.add_claim_template(format!("a volume claim of {subject}"), &claim.spec);
        }
    }

    /// Adds a volume claim.
    pub fn add_claim(&mut self, claim: &VolumeClaim) {
        self.add_usage(&claim.spec.usage());
        if self.claims.len() < MAX_SPECS {
            self.claims
                .entry(claim.spec.clone())
                .or_insert_with(|| format!("volume claim {}", quoted(claim.name())));
        }
    }

    /// Adds the template of a volume claim that a workload may yet make. `name` is as a message
    /// should show it.
    pub fn add_claim_template(&mut self, name: String, claim: &VolumeClaimSpec) {
        if self.claims.len() < MAX_SPECS {
            self.claims.entry(claim.clone()).or_insert(name);
        }
    }

    /// Adds what something else is charged, such as a Service.
    pub fn add_usage(&mut self, usage: &ResourceList) {
        self.used.add(usage);
        self.fixed.add(usage);
    }

    /// Takes a quota's word for the keys that nothing here was counted against, such as the number
    /// of Secrets.
    pub fn add_object_counts(&mut self, used: &ResourceList) {
        let counted = [
            "count/pods",
            "count/persistentvolumeclaims",
            "count/services",
        ];
        let others = used.filter(|key, _| {
            key.as_str().starts_with("count/") && !counted.contains(&key.as_str())
        });
        self.used = self.used.max(&others);
        self.fixed = self.fixed.max(&others);
    }

    /// Whether there was room for them. `count` is `None` for a workload at 0 replicas.
    fn add_replicas(
        &mut self,
        name: impl FnOnce() -> String,
        template: Pod,
        count: Option<u32>,
        desired_count: u32,
    ) -> bool {
        let (is_scaled_to_zero, count) = (count.is_none(), count.unwrap_or(0));
        let template = template.with_server_version(self.server_version);
        if let Some(&place) = self.places.get(&template) {
            let group = &mut self.pods[place];
            group.count += count;
            group.desired_count = group.desired_count.saturating_add(desired_count);
            group.is_scaled_to_zero &= is_scaled_to_zero;
            return true;
        }
        if self.pods.len() >= MAX_SPECS || template.size() > MAX_PARTS {
            return false;
        }
        self.places.insert(template.clone(), self.pods.len());
        self.pods.push(PodGroup {
            name: name(),
            template,
            count,
            desired_count,
            is_scaled_to_zero,
        });
        true
    }

    /// The built-in default limits of `after` that would tighten a running container.
    pub fn find_unchosen_limits(
        &self,
        before: PodRules<'_>,
        after: &Grant,
        layers: &Resolved,
    ) -> Vec<UnchosenLimit> {
        self.unlimited.find_unchosen_limits(before, after, layers)
    }

    /// What a quota is charged now.
    pub fn used(&self) -> &ResourceList {
        &self.used
    }

    /// What a quota would be charged once every pod has been created again under these LimitRanges.
    /// It covers at least one pod of each template that is not scaled to 0.
    pub fn compute_required_quota(&self, limit_ranges: &[LimitRange]) -> ResourceList {
        let (mut running, mut desired) = (ResourceList::default(), ResourceList::default());
        for group in &self.pods {
            let usage = compute_max_usage(&group.template, limit_ranges);
            running.add(&usage.times(group.count));
            if self.counts_desired_replicas {
                desired.add(&usage.times(group.desired_count));
            }
        }
        self.fixed.plus(
            &running
                .max(&desired)
                .max(&self.compute_max_pod_usage(limit_ranges)),
        )
    }

    /// The most that one pod would be charged of each key.
    pub fn compute_max_pod_usage(&self, limit_ranges: &[LimitRange]) -> ResourceList {
        let costs = self
            .pods
            .iter()
            .filter(|replicas| !replicas.is_scaled_to_zero)
            .map(|replicas| compute_max_usage(&replicas.template, limit_ranges));
        costs.fold(ResourceList::default(), |most, cost| most.max(&cost))
    }

    /// What could be created again under `before`, and could not under `after`.
    pub fn find_stranded(&self, before: PodRules<'_>, after: PodRules<'_>) -> Stranded {
        let (was, will_be) = (PodValidator::new(before), PodValidator::new(after));
        let mut rejected = Vec::new();
        let mut compare = |subject: &str, faults: &dyn Fn(&PodValidator) -> Vec<Fault>| {
            let new_faults = faults(&will_be);
            if !new_faults.is_empty() && faults(&was).is_empty() {
                rejected.push(Rejection {
                    subject: subject.to_owned(),
                    faults: new_faults,
                });
            }
        };
        for PodGroup { name, template, .. } in &self.pods {
            compare(name, &|rules| rules.list_pod_faults(template));
        }
        let mut claims: Vec<_> = self.claims.iter().collect();
        claims.sort_by_key(|(_, name)| *name);
        for (claim, name) in claims {
            compare(name, &|rules| claim.faults(&rules.limit_ranges));
        }
        compare(
            "a pod that relies on the defaults",
            &PodValidator::list_default_faults,
        );
        Stranded {
            rejected,
            short: self.find_quota_shortfalls(&was, &will_be),
            unchosen: Vec::new(),
        }
    }

    /// The keys in which the new quota falls short, and by more than the old one did.
    fn find_quota_shortfalls(
        &self,
        was: &PodValidator,
        will_be: &PodValidator,
    ) -> Vec<QuotaShortfall> {
        let needed = self.compute_required_quota(&was.limit_ranges);
        let recreated = self.compute_required_quota(&will_be.limit_ranges);
        let mut short = Vec::new();
        for (key, granted) in will_be.quota.iter() {
            let had = was.quota.get(key);
            let lowered = had.is_none_or(|had| granted < had);
            let needs = if lowered {
                recreated.amount(key).max(self.used.amount(key))
            } else {
                recreated.amount(key)
            };
            if needs > granted && (lowered || needs > needed.amount(key)) {
                short.push(QuotaShortfall {
                    key: key.clone(),
                    needs,
                    granted,
                });
            }
        }
        short
    }

    /// Whether some pod would run with no real limit, although a grant bounds this key.
    pub fn has_unlimited_pod(&self, key: &ResourceName, limit_ranges: &[LimitRange]) -> bool {
        let bounded = ResourceList::from_iter([(key.clone(), Quantity::ZERO)]);
        let mut pods = self
            .pods
            .iter()
            .flat_map(|replicas| list_defaulted_pods(&replicas.template, limit_ranges));
        pods.any(|pod| !pod.escapes(&bounded).is_empty())
    }

    /// Whether a quota with this key would reject some pod for not stating the value.
    pub fn has_pod_without_key(&self, key: &ResourceName, limit_ranges: &[LimitRange]) -> bool {
        let bounded = ResourceList::from_iter([(key.clone(), Quantity::ZERO)]);
        let mut pods = self
            .pods
            .iter()
            .flat_map(|replicas| list_defaulted_pods(&replicas.template, limit_ranges));
        pods.any(|pod| {
            pod.faults(&[], &bounded).len() > pod.faults(&[], &ResourceList::default()).len()
        })
    }
}

impl Stranded {
    /// Whether everything could be created again.
    pub fn is_empty(&self) -> bool {
        self.rejected.is_empty() && self.short.is_empty() && self.unchosen.is_empty()
    }
}

impl QuotaShortfall {
    /// What the quota would have of each key.
    pub fn collect_granted(lacks: &[Self]) -> ResourceList {
        lacks
            .iter()
            .map(|lack| (lack.key.clone(), lack.granted))
            .collect()
    }

    /// What is needed of each.
    pub fn collect_required(lacks: &[Self]) -> ResourceList {
        lacks
            .iter()
            .map(|lack| (lack.key.clone(), lack.needs))
            .collect()
    }
}

impl fmt::Display for Stranded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rejected = self.rejected.iter().map(ToString::to_string);
        let short = self.short.iter().map(ToString::to_string);
        let unchosen = self
            .unchosen
            .iter()
            .map(UnchosenLimit::describe_with_remedy);
        f.write_str(&listed(rejected.chain(short).chain(unchosen)).unwrap_or_default())
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} would be rejected: {}",
            self.subject,
            listed(&self.faults).unwrap_or_default()
        )
    }
}

impl fmt::Display for QuotaShortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [granted, needs] = self.key.readable_all([self.granted, self.needs]);
        write!(
            f,
            "{} would be {granted}, and what runs needs {needs}",
            self.key
        )
    }
}

#[cfg(test)]
mod tests;
