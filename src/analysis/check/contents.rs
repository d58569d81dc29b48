//! Judges what is inside one environment: users' own quotas and LimitRanges, then all that runs
//! under those, summed.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::{
    finding::FindingLog,
    hooks::HookPhases,
    index::{ContentKind, NamedObject, deduplicate_objects},
};
use crate::{
    admission::{
        Findings,
        unmanaged::{PayingTenant, UnmanagedLimitRange, UnmanagedQuota},
        workload::{Autoscaler, Kind, NamespaceConstraints, Workload, find_controller_reference},
    },
    api::{MANAGED_NAME, WorkloadPolicy, annotation},
    grant::Grant,
    input::Problem,
    kubernetes::ResourceList,
    ledger::Node,
    manifest::Object,
};

/// An environment, as far as what is in it is judged against it.
pub(super) struct ContentChecker<'a> {
    pub(super) namespace: &'a str,
    pub(super) grant: &'a Grant,
    pub(super) max: ResourceList,
    /// What loans add to its quota.
    pub(super) lent: ResourceList,
    /// The most that the tenant could give it, if it is elastic.
    pub(super) available: ResourceList,
    pub(super) payer: PayingTenant<'a>,
    pub(super) policy: WorkloadPolicy,
    pub(super) nodes: &'a [Node],
}

impl ContentChecker<'_> {
    /// Returns what the environment uses.
    pub(super) fn check_objects(
        &self,
        mut objects: Vec<(ContentKind, NamedObject<'_>)>,
        log: &mut FindingLog,
    ) -> ResourceList {
        deduplicate_objects(
            &mut objects,
            |it| it.1,
            |a, b| a.1.object.value["spec"] == b.1.object.value["spec"],
            log,
        );
        objects.sort_by_cached_key(|(_, named)| named.get_age_order());
        let is_hook = |(content, named): &mut (ContentKind, NamedObject<'_>)| {
            matches!(content, ContentKind::Pod | ContentKind::Workload(Kind::Job))
                && HookPhases::from_object(&named.object.value).is_some()
        };
        let hooks: Vec<_> = objects.extract_if(.., is_hook).collect();

        let mut room =
            NamespaceConstraints::new(self.namespace, self.grant, &ResourceList::default())
                .with_max(self.max.clone())
                .with_lent(self.lent.clone());
        room.raise_elastic_bounds(self.grant, &self.available);
        let (mut workloads, mut reported) = (Vec::new(), None);
        for &(content, NamedObject { name, object }) in &objects {
            let judged = match content {
                ContentKind::Quota | ContentKind::LimitRange if name == MANAGED_NAME => {
                    let used = object.value["status"].get("used");
                    reported = reported.or_else(|| ResourceList::deserialize(used?).ok());
                    Ok(check_managed_object(content, &object.value))
                }
                ContentKind::Quota => self.check_own_quota(&object.value, &mut room),
                ContentKind::LimitRange => self.check_own_limit_range(&object.value, &mut room),
                ContentKind::Workload(kind) => match Workload::parse(kind, &object.value) {
                    Ok(workload) => {
                        workloads
                            .extend(workload.map(|workload| {
                                (object, workload.with_custom_kind(object.kind()))
                            }));
                        continue;
                    }
                    Err(problem) if !Workload::is_too_large(&problem) => Err(problem),
                    Err(_) if self.policy == WorkloadPolicy::Ignore => continue,
                    Err(problem) => Ok(Findings::from_warning(format!(
                        "it was not checked: {problem}"
                    ))),
                },
                ContentKind::DeviceClaimTemplate => room
                    .add_claim_template(name, &object.value)
                    .map(|()| Findings::default()),
                ContentKind::Uncounted if self.policy != WorkloadPolicy::Ignore => {
                    Ok(Findings::from_warning(
                        "it seems to make pods, which were not counted: leave room for them".into(),
                    ))
                }
                ContentKind::Claim
                | ContentKind::DeviceClaim
                | ContentKind::Pod
                | ContentKind::Autoscaler
                | ContentKind::Uncounted
                | ContentKind::Other => continue,
            };
            log_result(object, judged, log);
        }

        let empty = room.clone();
        // What a controller made is counted through its owner.
        let unowned = objects
            .iter()
            .filter(|(_, it)| find_controller_reference(&it.object.value).is_none());
        for &(content, NamedObject { name, object }) in unowned {
            match content {
                ContentKind::Claim
                    if !workloads
                        .iter()
                        .any(|(_, workload)| workload.makes_claim(name)) =>
                {
                    log_result(object, room.place_claim(&object.value), log);
                }
                ContentKind::DeviceClaim => {
                    log_result(object, room.place_device_claim(&object.value), log);
                }
                ContentKind::Pod => log_result(object, room.place_pod(&object.value), log),
                _ => {}
            }
        }
        self.place_workloads(workloads, &objects, &mut room, log);
        for (content, named) in hooks {
            log_result(
                named.object,
                self.check_hook(content, &named.object.value, &empty, &room),
                log,
            );
        }
        reported.unwrap_or_else(|| room.used()).without_zeros()
    }

    /// Sums the workloads, each with at least its autoscaler's `minReplicas`. Then it tries each
    /// autoscaler alone.
    fn place_workloads(
        &self,
        mut workloads: Vec<(&Object, Workload)>,
        objects: &[(ContentKind, NamedObject<'_>)],
        room: &mut NamespaceConstraints,
        log: &mut FindingLog,
    ) {
        let mut autoscalers = HashMap::new();
        for (_, NamedObject { object, .. }) in
            objects.iter().filter(|it| it.0 == ContentKind::Autoscaler)
        {
            match Autoscaler::parse(&object.value) {
                Ok(it) => {
                    _ = autoscalers.insert((it.kind.clone(), it.target.clone()), (*object, it));
                }
                Err(problem) => log.add_errors(object, [problem]),
            }
        }
        workloads.sort_by_key(|(_, workload)| {
            (
                !workload.kind.has_replicas(),
                workload.kind == Kind::CronJob,
            )
        });
        let mut scaled = Vec::new();
        for (object, mut workload) in workloads {
            // An autoscaler leaves alone a workload that is scaled to 0.
            let autoscaler = autoscalers
                .get(&(object.kind().into(), workload.name.clone()))
                .filter(|_| workload.replicas > 0);
            workload.replicas = workload
                .replicas
                .max(autoscaler.map_or(0, |(_, it)| it.least));
            workload.set_replicas_from_nodes(self.nodes.iter());
            log.add_findings(object, workload.place(room, self.policy));
            scaled.extend(autoscaler.map(|autoscaler| (autoscaler, workload)));
        }
        for ((object, autoscaler), workload) in scaled {
            log.add_findings(
                object,
                autoscaler.evaluate_placed(&workload, room, self.policy),
            );
        }
    }

    /// Judges a hook by itself, in the room that there is when it runs. What a first install does
    /// not run is only warned of.
    fn check_hook(
        &self,
        content: ContentKind,
        object: &Value,
        empty: &NamespaceConstraints,
        full: &NamespaceConstraints,
    ) -> Result<Findings, Problem> {
        let place = |room: &NamespaceConstraints| match content {
            ContentKind::Workload(kind) => Ok(Workload::parse(kind, object)?
                .map(|job| job.place(&mut room.clone(), self.policy))
                .unwrap_or_default()),
            _ => room.clone().place_pod(object),
        };
        let hook = HookPhases::from_object(object).unwrap_or_default();
        if hook.last {
            return place(full);
        }
        let findings = if hook.first {
            place(empty)?
        } else {
            Findings::default()
        };
        if hook.later && findings.is_empty() {
            Ok(place(full)?.downgrade_to_warnings())
        } else {
            Ok(findings)
        }
    }

    fn check_own_quota(
        &self,
        object: &Value,
        room: &mut NamespaceConstraints,
    ) -> Result<Findings, Problem> {
        let quota = UnmanagedQuota::parse(object)?;
        let findings = quota.evaluate(None, &self.grant.with_lent(&self.lent).reach(), self.payer);
        if !quota.scoped && findings.format_refusal().is_none() {
            room.add_quota(&quota.name, &quota.hard, &ResourceList::default());
        }
        Ok(findings)
    }

    fn check_own_limit_range(
        &self,
        object: &Value,
        room: &mut NamespaceConstraints,
    ) -> Result<Findings, Problem> {
        let range = UnmanagedLimitRange::parse(object)?;
        let findings = range.evaluate(None, self.grant, &<_>::default());
        if findings.format_refusal().is_none() {
            room.add_limit_range(&range.items);
        }
        Ok(findings)
    }
}

fn log_result(object: &Object, judged: Result<Findings, Problem>, log: &mut FindingLog) {
    match judged {
        Ok(findings) => log.add_findings(object, findings),
        Err(problem) => log.add_errors(object, [problem]),
    }
}

/// Allotment's own objects belong in a dump of a cluster, and not in what people write.
fn check_managed_object(content: ContentKind, object: &Value) -> Findings {
    let metadata = &object["metadata"];
    let is_stored =
        metadata["uid"].is_string() || metadata["annotations"][annotation::PAYER].is_string();
    let ask = if content == ContentKind::Quota {
        annotation::QUOTA
    } else {
        annotation::LIMIT_RANGE
    };
    let refusal = || {
        format!(
            "Allotment keeps this object: rename it, or put its values in the namespace's \
             annotation {ask}"
        )
    };
    Findings {
        invalid: (!is_stored).then(refusal),
        ..Findings::default()
    }
}
