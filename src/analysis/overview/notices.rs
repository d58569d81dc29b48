//! Overrides, holds and pending cuts: what is out of the ordinary about an entry, whatever its state.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    analysis::{object::ApiKind, text::escape_invisible},
    api::{self, annotation},
    input::clipped,
    kubernetes::ResourceList,
};

/// An `allot.dev/override` annotation.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OverrideNotice {
    /// The kind of object that has the annotation.
    pub kind: &'static str,
    pub reason: String,
    /// Only one on a Tenant has an end, once Allotment has seen it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiration_time: Option<Timestamp>,
    pub expired: bool,
}

/// Budget that is kept for a request which has not been seen stored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HoldNotice {
    /// The namespace that the request was for.
    pub name: String,
    pub amounts: ResourceList,
    pub expiration_time: Timestamp,
}

impl OverrideNotice {
    /// One on an `allot` quota or LimitRange, which lasts until it is removed.
    pub fn on_managed(kind: ApiKind, reason: &str) -> Self {
        Self {
            kind: kind.name,
            reason: reason.to_owned(),
            expiration_time: None,
            expired: false,
        }
    }

    pub fn on_tenant(tenant: &Value) -> Option<Self> {
        let seen = api::Override::deserialize(&tenant["status"]["override"]).ok();
        let written = tenant["metadata"]["annotations"][annotation::OVERRIDE].as_str();
        let reason = written
            .or(seen.as_ref().map(|seen| seen.reason.as_str()))?
            .to_owned();
        let expiration_time = seen.map(|seen| seen.expiration_time.0);
        let expired = expiration_time.is_some_and(|end| end <= Timestamp::now());
        Some(Self {
            kind: ApiKind::TENANT.name,
            reason,
            expiration_time,
            expired,
        })
    }
}

impl HoldNotice {
    /// Those that a Tenant's status lists.
    pub fn of_tenant(tenant: &Value) -> Vec<Self> {
        Vec::deserialize(&tenant["status"]["holds"]).unwrap_or_default()
    }
}

/// The message of the Tenant's condition `Shrinking`, if that is True. It is safe to print.
pub fn describe_pending_cut(tenant: &Value) -> Option<String> {
    let mut conditions = tenant["status"]["conditions"].as_array()?.iter();
    let condition = conditions.find(|it| it["type"] == "Shrinking" && it["status"] == "True")?;
    Some(escape_invisible(condition["message"].as_str()?))
}

impl fmt::Display for OverrideNotice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the {} has an override (\"{}\"), ",
            self.kind,
            clipped(&self.reason)
        )?;
        match self.expiration_time {
            Some(end) if self.expired => write!(f, "which expired at {end}: remove the annotation"),
            Some(end) => write!(f, "which is armed until {end}"),
            None if self.kind == ApiKind::TENANT.name => {
                f.write_str("which lasts an hour from when it was set")
            }
            None => f.write_str("and does not follow the grant until that is removed"),
        }
    }
}

impl fmt::Display for HoldNotice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            amounts,
            expiration_time,
        } = self;
        f.write_str(&escape_invisible(format_args!(
            "a request for namespace {name} holds {} until {expiration_time}",
            amounts.readable()
        )))
    }
}
