//! Whether the pods that a HorizontalPodAutoscaler may call for would fit.
//!
//! It only ever warns: the workload runs with what it gets, and the most may never be needed.

use serde_json::Value;
use smol_str::SmolStr;

use super::{Kind, NamespaceConstraints, Replica, RunningUsage, Workload, find_max_count};
use crate::{
    admission::Findings,
    api::WorkloadPolicy,
    input::{Field, Problem, quoted},
    kubernetes::ResourceList,
};

/// A HorizontalPodAutoscaler.
#[derive(Clone, Debug)]
pub struct Autoscaler {
    name: SmolStr,
    /// The API group of what it scales.
    group: SmolStr,
    /// The kind of that.
    pub kind: SmolStr,
    /// Its name.
    pub target: SmolStr,
    /// `minReplicas`
    pub least: u32,
    /// `maxReplicas`
    pub most: u32,
}

impl Autoscaler {
    /// Reads a whole object.
    pub fn parse(object: &Value) -> Result<Self, Problem> {
        let root = Field::root(object);
        let spec = root.at("spec");
        let target = spec.at("scaleTargetRef");
        let api_version: String = target.at("apiVersion").read()?.unwrap_or_default();
        let least = spec.at("minReplicas").read()?.unwrap_or(1);
        Ok(Self {
            name: root.at("metadata").at("name").read()?.unwrap_or_default(),
            group: api_version
                .split_once('/')
                .map_or("", |(group, _)| group)
                .into(),
            kind: target.at("kind").read()?.unwrap_or_default(),
            target: target.at("name").read()?.unwrap_or_default(),
            least,
            most: spec.at("maxReplicas").read()?.unwrap_or(least),
        })
    }

    /// The kind that it scales, if that is one of Kubernetes' own.
    pub fn get_workload_kind(&self) -> Option<Kind> {
        Kind::from_group_and_name(&self.group, &self.kind)
    }

    /// Judges it with its workload, which has `running` in `room` already. Without that, the
    /// workload's status stands in.
    pub fn evaluate(
        &self,
        workload: &Workload,
        room: &NamespaceConstraints,
        running: Option<&RunningUsage>,
        policy: WorkloadPolicy,
    ) -> Findings {
        let Some(replica) = Replica::of(&workload.pod, room) else {
            return Findings::default();
        };
        if policy == WorkloadPolicy::Ignore {
            return Findings::default();
        }
        let assumed = RunningUsage::assumed(workload.settled.unwrap_or(0), &replica.cost);
        let (own, room) = match running {
            Some(running) => (running, room),
            None => (&assumed, &room.with_min_usage(&assumed.usage)),
        };
        let growth = |replicas| workload.compute_growth(replicas, &replica, own, false);
        let warning = |(field, replicas): (&str, u32)| {
            let short = room.find_shortage(&growth(replicas))?;
            let fitting = find_max_count(replicas, |count| {
                room.find_shortage(&growth(count)).is_none()
            });
            Some(format!(
                "HorizontalPodAutoscaler {} cannot scale {workload} to its {field} of {replicas}: \
                 {short}. {fitting} replicas would fit. {}",
                quoted(&self.name),
                room.format_hint(&growth(replicas))
            ))
        };
        let bounds = [("minReplicas", self.least), ("maxReplicas", self.most)];
        let distinct = if self.most > self.least {
            &bounds[..]
        } else {
            &bounds[..1]
        };
        Findings {
            warnings: distinct.iter().copied().filter_map(warning).collect(),
            ..Findings::default()
        }
    }

    /// The same for a workload that was [placed](Workload::place) in `room`.
    pub fn evaluate_placed(
        &self,
        workload: &Workload,
        room: &NamespaceConstraints,
        policy: WorkloadPolicy,
    ) -> Findings {
        let replica = Replica::of(&workload.pod, room);
        let Some(replica) = replica.filter(|it| it.faults.is_empty()) else {
            return Findings::default();
        };
        let mut without = room.clone();
        without.charge(&ResourceList::default().minus(&workload.compute_demand(&replica)));
        self.evaluate(workload, &without, Some(&RunningUsage::default()), policy)
    }
}
