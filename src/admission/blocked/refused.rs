//! A refusal by a quota or a LimitRange, out of the Event in which a controller tells of it.
//!
//! Controllers and operators word their Events as they like, but all quote the API server's error.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use smol_str::SmolStr;

use crate::{
    admission::verdict::RETRYABLE_PREFIX,
    input::{listed, one_line},
    kubernetes::{
        LimitField, LimitType, LimitValue, ResourceList, ResourceName, is_object_name, is_qualified,
    },
    quantity::Quantity,
};

/// What a pod cannot start without.
const REQUIRED_RESOURCES: [&str; 5] = [
    "pods",
    "persistentvolumeclaims",
    "resourceclaims",
    "jobs",
    "replicasets",
];
/// The API server's words for each rule.
const REFUSAL_PATTERNS: [(&str, RejectingRule); 7] = [
    // First, since the gate's message also contains the next entry.
    ("\" has no quota yet: ", RejectingRule::NoQuota),
    ("exceeded quota: ", RejectingRule::QuotaExceeded),
    ("failed quota: ", RejectingRule::LimitMissing),
    (
        "ValidatingAdmissionPolicy 'allot-limits'",
        RejectingRule::LimitMissing,
    ),
    (" usage per ", RejectingRule::LimitRange),
    (
        " max limit to request ratio per ",
        RejectingRule::LimitRange,
    ),
    // A workload's own request and limit were compared when it was stored, so the limit is a default.
    ("must be less than or equal to ", RejectingRule::LimitRange),
];
/// Kubernetes cuts a message at 1 KiB.
const MAX_CAUSE_LENGTH: usize = 1_024;

/// An Event of the type Warning.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WarningEvent {
    metadata: EventMetadata,
    #[serde(default)]
    involved_object: InvolvedObject,
    #[serde(default)]
    reason: SmolStr,
    #[serde(default)]
    message: String,
    first_timestamp: Option<Timestamp>,
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
    series: Option<EventSeries>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct EventMetadata {
    creation_timestamp: Timestamp,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct EventSeries {
    last_observed_time: Option<Timestamp>,
}

/// The object that an Event is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "they are Kubernetes' fields")]
pub struct InvolvedObject {
    pub api_version: SmolStr,
    pub kind: SmolStr,
    pub name: SmolStr,
    pub uid: SmolStr,
}

/// What refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum RejectingRule {
    /// A quota has too little left.
    QuotaExceeded,
    /// A LimitRange's bound, or its default.
    LimitRange,
    /// A quota bounds a value that the pod does not state.
    LimitMissing,
    /// The environment's first quota has to wait.
    NoQuota,
    /// Something that is no concern of Allotment's, such as Pod Security.
    Other,
}

/// The last time that something was refused to one controller.
#[derive(Clone, Debug)]
pub struct CreateRejection {
    /// The controller's object.
    pub subject: InvolvedObject,
    /// What refused.
    pub rule: RejectingRule,
    /// The API server's reason, on one line.
    pub cause: String,
    /// The plural of the kind that was refused, such as `pods`.
    pub(super) resource: &'static str,
    /// The name that it would have had.
    pub(super) name: SmolStr,
    /// When the controller was first refused, and when last.
    pub(super) first: Timestamp,
    pub(super) time: Timestamp,
}

impl WarningEvent {
    fn time(&self) -> Timestamp {
        let repeated = self.series.as_ref().and_then(|it| it.last_observed_time);
        let stated = [self.last_timestamp, self.event_time, repeated]
            .into_iter()
            .flatten();
        stated.max().unwrap_or(self.metadata.creation_timestamp)
    }

    /// Whether it tells of a refusal by a quota or a LimitRange.
    pub fn is_refusal(&self) -> bool {
        self.parse_rejection()
            .is_some_and(|it| it.rule != RejectingRule::Other)
    }

    /// The failure to create something that it tells of, if it does.
    pub(super) fn parse_rejection(&self) -> Option<CreateRejection> {
        // Kubernetes' own controllers tell of every such failure with this reason.
        let other = (self.reason == "FailedCreate").then_some((
            RejectingRule::Other,
            "pods",
            "",
            &*self.message,
        ));
        let (rule, resource, name, cause) = parse_refusal(&self.message).or(other)?;
        let time = self.time();
        self.involved_object.is_valid().then(|| CreateRejection {
            subject: self.involved_object.clone(),
            rule,
            cause: one_line(cause, MAX_CAUSE_LENGTH),
            resource,
            name: one_line(name, MAX_CAUSE_LENGTH).into(),
            first: self.first_timestamp.or(self.event_time).unwrap_or(time),
            time,
        })
    }
}

/// The rule, and the parts of `RESOURCE "NAME" is forbidden: CAUSE`.
fn parse_refusal(message: &str) -> Option<(RejectingRule, &'static str, &str, &str)> {
    let (_, rule) = REFUSAL_PATTERNS
        .into_iter()
        .find(|(sign, _)| message.contains(sign))?;
    if rule == RejectingRule::NoQuota {
        let (_, cause) = message.split_once("denied the request: ")?;
        return Some((rule, "pods", "", cause.trim_start_matches(RETRYABLE_PREFIX)));
    }
    let (start, cause) = message
        .split_once("\" is forbidden: ")
        .or_else(|| message.split_once("\" is invalid: "))?;
    let (before, name) = start.rsplit_once(" \"")?;
    let plural = match before.rsplit([' ', '[', '(', '"']).next()? {
        "Pod" if cause.contains("resources.requests") => "pods",
        resource => resource.split('.').next()?,
    };
    Some((
        rule,
        REQUIRED_RESOURCES.into_iter().find(|it| *it == plural)?,
        name,
        cause,
    ))
}

impl InvolvedObject {
    /// Its API group.
    pub fn group(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    /// Anyone in a namespace may be able to write an Event, and these words go into a URL.
    fn is_valid(&self) -> bool {
        is_qualified(&self.api_version) && is_qualified(&self.kind) && is_object_name(&self.name)
    }
}

impl CreateRejection {
    /// Whether it was a pod that was refused.
    pub fn is_of_pod(&self) -> bool {
        self.resource == "pods"
    }

    /// Its cause, with amounts as people read them.
    pub fn format_cause(&self) -> String {
        if let Some((quota, requested)) = self.parse_exceeded_quota() {
            return format!("quota \"{quota}\" has no room for {}", requested.readable());
        }
        let line = |(bound, amount): (LimitValue, Quantity)| {
            let [amount, most] = bound.resource.readable_all([amount, bound.amount]);
            let LimitValue {
                kind,
                field,
                resource,
                ..
            } = bound;
            format!("a LimitRange has {kind} {field} {resource}={most}, and it needs {amount}")
        };
        listed(self.list_violated_bounds().into_iter().map(line))
            .unwrap_or_else(|| self.cause.clone())
    }

    /// The quota that was exceeded, and what the refused object asked of the keys that were. The
    /// cause is `exceeded quota: NAME, requested: KEY=AMOUNT,…, used: …`.
    pub fn parse_exceeded_quota(&self) -> Option<(&str, ResourceList)> {
        let (quota, rest) = self
            .cause
            .strip_prefix("exceeded quota: ")?
            .split_once(", requested: ")?;
        let (pairs, _) = rest.split_once(", used: ")?;
        let pair = |pair: &str| {
            let (key, amount) = pair.split_once('=')?;
            Some((ResourceName::quota_key(key).ok()?, amount.parse().ok()?))
        };
        Some((quota, pairs.split(',').filter_map(pair).collect()))
    }

    /// The values of a LimitRange that would have admitted it.
    pub fn get_required_bounds(&self) -> Vec<LimitValue> {
        let broken = self.list_violated_bounds().into_iter();
        broken
            .map(|(bound, amount)| LimitValue { amount, ..bound })
            .collect()
    }

    /// Each bound that it breaks, with its own amount. Such a part of the cause is like
    /// `maximum cpu usage per Container is 2, but limit is 4`.
    fn list_violated_bounds(&self) -> Vec<(LimitValue, Quantity)> {
        let words: Vec<_> = self
            .cause
            .split([' ', ',', '[', ']'])
            .filter(|it| !it.is_empty())
            .collect();
        let bound = |words: &[&str]| {
            let &[
                side,
                resource,
                "usage",
                "per",
                kind,
                "is",
                bound,
                "but",
                _,
                "is",
                amount,
            ] = words
            else {
                return None;
            };
            let bound = LimitValue {
                kind: LimitType::ALL.into_iter().find(|it| it.as_str() == kind)?,
                field: if side == "minimum" {
                    LimitField::Min
                } else {
                    LimitField::Max
                },
                resource: is_qualified(resource).then(|| ResourceName::verbatim(resource))?,
                amount: bound.parse().ok()?,
            };
            Some((bound, amount.parse().ok()?))
        };
        words.windows(11).filter_map(bound).collect()
    }
}

/// What each controller in a namespace has last said of creating something.
#[derive(Debug, Default)]
pub struct CreateRejections(BTreeMap<InvolvedObject, CreateRejection>);

impl CreateRejections {
    /// The most controllers that are kept: those that spoke last. Many may have had their way
    /// since.
    pub const MAX_SUBJECTS: usize = 2_000;

    /// Takes one Event, in any order.
    pub fn add_event(&mut self, event: &WarningEvent) {
        let Some(new) = event.parse_rejection() else {
            return;
        };
        let known = self
            .0
            .entry(new.subject.clone())
            .or_insert_with(|| new.clone());
        let first = known.first.min(new.first);
        if (new.time, new.rule != RejectingRule::Other)
            > (known.time, known.rule != RejectingRule::Other)
        {
            *known = new;
        }
        known.first = first;
        if self.0.len() > Self::MAX_SUBJECTS
            && let Some(oldest) = self.0.values().min_by_key(|it| it.time)
        {
            self.0.remove(&oldest.subject.clone());
        }
    }

    /// The last word of each.
    pub fn into_latest(self) -> impl Iterator<Item = CreateRejection> {
        self.0.into_values()
    }
}
