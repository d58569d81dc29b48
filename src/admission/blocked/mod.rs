//! Which workloads a quota or a LimitRange keeps from starting their pods.
//!
//! An Event tells that a controller was refused, and nothing tells that it no longer is. So each
//! refusal stands only while its workload still lacks pods.

mod refused;
#[cfg(test)]
mod tests;

use std::{cmp::Ordering, collections::BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use smol_str::SmolStr;

pub use self::refused::{
    CreateRejection, CreateRejections, InvolvedObject, RejectingRule, WarningEvent,
};
use super::workload::{Kind, Workload};
use crate::{api::Blocked, input::one_line, kubernetes::or_default};

/// An operator's object cannot be read, so its refusal stands until it should have been repeated.
/// Its pauses double, and client-go may hold an Event back for 5 minutes.
const MIN_REFUSAL_TTL: SignedDuration = SignedDuration::from_mins(6);
/// Its longest pause is 1,000 s.
const MAX_REFUSAL_TTL: SignedDuration = SignedDuration::from_mins(20);
/// The most workloads, and characters of a message, that are published for one environment.
const MAX_LISTED_WORKLOADS: usize = 5;
const MAX_MESSAGE_LENGTH: usize = 400;

/// A controller that was refused, and seems to be still.
#[derive(Clone, Debug)]
pub struct BlockedController {
    /// The refusal.
    pub refused: CreateRejection,
    /// The controller's object, if it is one of Kubernetes' own workloads.
    pub workload: Option<Workload>,
    doubt: Uncertainty,
}

/// What the objects of the kind that was refused may yet show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Uncertainty {
    /// Nothing: it lacks pods.
    None,
    /// That it has made one since, and waits for another reason.
    MadeSince,
    /// It is a pod whose claim was refused, and it may have got that or be gone.
    Gone,
}

/// A pod, a claim, a Job or a ReplicaSet, as [`BlockedController`] needs it. It deserializes from the whole
/// object.
#[derive(Debug, Deserialize)]
pub struct CreatedObject {
    metadata: CreatedMetadata,
    spec: PodPlacement,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CreatedMetadata {
    name: SmolStr,
    uid: SmolStr,
    creation_timestamp: Timestamp,
    #[serde(default, deserialize_with = "or_default")]
    owner_references: Vec<InvolvedObject>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodPlacement {
    node_name: Option<IgnoredAny>,
}

impl CreateRejection {
    /// The kind of its subject, if that is one whose status counts its pods.
    pub fn get_workload_kind(&self) -> Option<Kind> {
        Kind::from_group_and_name(self.subject.group(), &self.subject.kind)
            .filter(|kind| *kind != Kind::CronJob)
    }

    /// Whether it may still hold, given the object of its [`Self::get_workload_kind`] as it is now.
    pub fn check_workload_blocked(self, object: &Value) -> Option<BlockedController> {
        let workload = Workload::parse_unfinished(self.get_workload_kind()?, object)?;
        let doubt = assess_missing_pods(&workload, &object["status"])?;
        Some(BlockedController {
            refused: self,
            workload: Some(workload),
            doubt,
        })
    }

    /// The same for any other subject.
    pub fn check_operator_blocked(self, now: Timestamp) -> Option<BlockedController> {
        let tried = self.time.duration_since(self.first).abs();
        let silence = MIN_REFUSAL_TTL
            .saturating_add(tried.saturating_mul(2))
            .min(MAX_REFUSAL_TTL);
        let doubt = if self.subject.kind == "Pod" {
            Uncertainty::Gone
        } else {
            Uncertainty::MadeSince
        };
        (now.duration_since(self.time).abs() <= silence).then_some(BlockedController {
            refused: self,
            workload: None,
            doubt,
        })
    }
}

/// How sure a status makes it that its workload is trying to create something. `None` if it is not.
fn assess_missing_pods(workload: &Workload, status: &Value) -> Option<Uncertainty> {
    let count = |field: &str| status[field].as_u64().unwrap_or(0);
    let lacks = |field: &str| count(field) < workload.replicas.into();
    match workload.kind {
        // Its pods are its ReplicaSets' concern.
        Kind::Deployment => {
            let mut conditions = status["conditions"].as_array()?.iter();
            conditions
                .any(|it| it["reason"] == "ReplicaSetCreateError")
                .then_some(Uncertainty::None)
        }
        // It may be waiting for a pod to become ready.
        Kind::StatefulSet => lacks("replicas").then_some(Uncertainty::MadeSince),
        Kind::DaemonSet if !lacks("currentNumberScheduled") => Some(Uncertainty::MadeSince),
        // It pauses after a pod has failed.
        Kind::Job | Kind::CronJob => Some(Uncertainty::MadeSince),
        Kind::ReplicaSet | Kind::ReplicationController => {
            lacks("replicas").then_some(Uncertainty::None)
        }
        Kind::DaemonSet => Some(Uncertainty::None),
    }
}

impl BlockedController {
    /// `KIND/NAME`, as its owner knows it.
    pub fn format_label(&self) -> String {
        let InvolvedObject { kind, name, .. } = &self.refused.subject;
        self.workload
            .as_ref()
            .map_or_else(|| format!("{kind}/{name}"), Workload::format_label)
    }

    /// The plural of the kind whose objects it has to be shown, if any.
    pub fn get_resource_to_verify(&self) -> Option<&'static str> {
        match self.doubt {
            Uncertainty::None => None,
            Uncertainty::MadeSince if self.workload.is_none() => Some(self.refused.resource),
            Uncertainty::MadeSince | Uncertainty::Gone => Some("pods"),
        }
    }

    /// Looks at one of those, and says whether it may still be stopped.
    pub fn verify_against(&mut self, CreatedObject { metadata, spec }: &CreatedObject) -> bool {
        let CreateRejection {
            subject,
            name,
            time,
            ..
        } = &self.refused;
        if self.doubt == Uncertainty::Gone
            && metadata.uid == subject.uid
            && spec.node_name.is_none()
        {
            self.doubt = Uncertainty::None;
        }
        let is_owned = metadata
            .owner_references
            .iter()
            .any(|owner| owner.uid == subject.uid);
        // Within one second the order is unknown. A workload's status says that it lacks pods, and
        // an operator that is still refused says so again.
        let is_later = match metadata
            .creation_timestamp
            .as_second()
            .cmp(&time.as_second())
        {
            Ordering::Less => false,
            Ordering::Equal => self.workload.is_none(),
            Ordering::Greater => true,
        };
        // A quota also refuses a second create of what exists.
        let has_made_it = metadata.name == *name || (is_owned && is_later);
        !(self.doubt == Uncertainty::MadeSince && has_made_it)
    }

    /// Whether it is stopped, once it has stood beside them all.
    pub fn is_confirmed(&self) -> bool {
        self.doubt != Uncertainty::Gone
    }
}

/// What is published of an environment in which these are stopped. It keeps the time of `before`.
pub fn summarize_blocked(
    namespace: &str,
    stopped: &[BlockedController],
    before: Option<&Blocked>,
    now: Timestamp,
) -> Option<Blocked> {
    let first = stopped.iter().min_by_key(|it| it.format_label())?;
    let labels: BTreeSet<_> = stopped
        .iter()
        .map(BlockedController::format_label)
        .collect();
    let others = match labels.len() - 1 {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let cause = first.refused.format_cause();
    let message = format!(
        "{}{others} cannot start pods: {cause}",
        first.format_label()
    );
    Some(Blocked {
        name: namespace.to_owned(),
        workloads: labels.into_iter().take(MAX_LISTED_WORKLOADS).collect(),
        reason: format!("{:?}", first.refused.rule),
        message: one_line(&message, MAX_MESSAGE_LENGTH),
        since: before.map_or(Time(now), |before| before.since.clone()),
    })
}
