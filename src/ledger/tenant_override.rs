//! An override on a Tenant, which lasts an hour so that a forgotten one does no harm.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{api::Override, input::one_line};

/// Long enough for an incident's changes to roll out, and shorter than anyone's memory of having
/// set it.
const LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// An annotation can have 256 KiB, and the status is written with every claim.
const MAX_REASON_LENGTH: usize = 500;

/// The annotation `allot.dev/override`, as it is found on the object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OverrideAnnotation {
    reason: String,
    /// A time by which it had been set, from `managedFields`. It may have been set much earlier.
    set_by: Option<Timestamp>,
}

impl OverrideAnnotation {
    /// With the annotation's value.
    pub fn new(reason: &str, set_by: Option<Timestamp>) -> Self {
        Self {
            reason: one_line(reason, MAX_REASON_LENGTH),
            set_by,
        }
    }

    /// Whether the annotation has this value.
    pub fn has_reason(&self, reason: &str) -> bool {
        self.reason == one_line(reason, MAX_REASON_LENGTH)
    }

    /// The override as the status should record it, given the `recorded` one. The hour runs from
    /// when a replica first saw this reason, or from `set_by`, whichever is earlier.
    pub(super) fn to_status(&self, recorded: Option<&Override>, now: Timestamp) -> Override {
        let ends = |from: Timestamp| {
            Timestamp::from_second(from.as_second() + LIFETIME.as_secs()).unwrap_or(from)
        };
        let seen = match recorded {
            Some(recorded) if recorded.reason == self.reason => recorded.expiration_time.0,
            _ => ends(now),
        };
        let expiration = self.set_by.map_or(seen, |set_by| seen.min(ends(set_by)));
        Override {
            reason: self.reason.clone(),
            expiration_time: Time(expiration),
        }
    }
}
