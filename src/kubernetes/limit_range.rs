//! The items of a LimitRange, and the values that Kubernetes fills into them.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize};
use smol_str::SmolStr;

use super::{ResourceList, ResourceName, or_default};
use crate::quantity::Quantity;

/// A LimitRange's `spec.limits`. Clones share the items.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct LimitRange(Arc<[LimitItem]>);

/// The bounds and defaults for one type of object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LimitItem {
    #[serde(rename = "type")]
    pub kind: LimitType,
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub min: ResourceList,
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub default_request: ResourceList,
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub default: ResourceList,
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub max: ResourceList,
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub max_limit_request_ratio: ResourceList,
}

/// What an item applies to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "SmolStr", into = "SmolStr")]
pub enum LimitType {
    Container,
    Pod,
    PersistentVolumeClaim,
    /// Valid only with a domain, as in `openshift.io/Image`.
    Other(SmolStr),
}

/// One of an item's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LimitField {
    Min,
    DefaultRequest,
    Default,
    Max,
    MaxLimitRequestRatio,
}

/// One amount in a LimitRange, and where it stands. It displays as `Container max cpu=2`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitValue {
    pub kind: LimitType,
    pub field: LimitField,
    pub resource: ResourceName,
    pub amount: Quantity,
}

impl LimitRange {
    pub fn items(&self) -> &[LimitItem] {
        &self.0
    }

    /// The item for a type. A valid LimitRange has at most one.
    pub fn item(&self, kind: &LimitType) -> Option<&LimitItem> {
        self.0.iter().find(|item| item.kind == *kind)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether both give containers some default, and not the same one.
    pub fn defaults_differ_from(&self, other: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (
            self.item(&LimitType::Container),
            other.item(&LimitType::Container),
        ) else {
            return false;
        };
        [LimitField::Default, LimitField::DefaultRequest]
            .into_iter()
            .any(|field| {
                ours.get(field).iter().any(|(name, amount)| {
                    theirs
                        .get(field)
                        .get(name)
                        .is_some_and(|other| other != amount)
                })
            })
    }

    /// Whether a clone of this LimitRange exists.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// As Kubernetes stores it: amounts are rounded up to `1m`, and in a Container item a missing
    /// default is the max, and a missing defaultRequest is the default or else the min.
    pub fn defaulted(&self) -> Self {
        let default = |mut item: LimitItem| {
            for field in LimitField::ALL {
                *item.get_mut(field) = item.get(field).round_up_to_milli();
            }
            if item.kind == LimitType::Container {
                item.default = item.default.with_defaults(&item.max);
                item.default_request = item
                    .default_request
                    .with_defaults(&item.default)
                    .with_defaults(&item.min);
            }
            item
        };
        self.0.iter().cloned().map(default).collect()
    }
}

impl FromIterator<LimitItem> for LimitRange {
    fn from_iter<I: IntoIterator<Item = LimitItem>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

/// Kubernetes writes a LimitRange with no items as `limits: null`.
impl<'de> Deserialize<'de> for LimitRange {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        or_default(deserializer).map(Self)
    }
}

impl LimitItem {
    /// An item with no values.
    pub fn new(kind: LimitType) -> Self {
        let none = ResourceList::default;
        Self {
            kind,
            min: none(),
            default_request: none(),
            default: none(),
            max: none(),
            max_limit_request_ratio: none(),
        }
    }

    pub fn get(&self, field: LimitField) -> &ResourceList {
        match field {
            LimitField::Min => &self.min,
            LimitField::DefaultRequest => &self.default_request,
            LimitField::Default => &self.default,
            LimitField::Max => &self.max,
            LimitField::MaxLimitRequestRatio => &self.max_limit_request_ratio,
        }
    }

    pub fn get_mut(&mut self, field: LimitField) -> &mut ResourceList {
        match field {
            LimitField::Min => &mut self.min,
            LimitField::DefaultRequest => &mut self.default_request,
            LimitField::Default => &mut self.default,
            LimitField::Max => &mut self.max,
            LimitField::MaxLimitRequestRatio => &mut self.max_limit_request_ratio,
        }
    }

    /// One field's value for one resource.
    pub fn value(&self, field: LimitField, resource: &ResourceName) -> Option<LimitValue> {
        let amount = self.get(field).get(resource)?;
        Some(LimitValue {
            kind: self.kind.clone(),
            field,
            resource: resource.clone(),
            amount,
        })
    }

    /// One field's values.
    pub fn values(&self, field: LimitField) -> impl Iterator<Item = LimitValue> {
        let kind = &self.kind;
        self.get(field)
            .iter()
            .map(move |(name, amount)| LimitValue {
                kind: kind.clone(),
                field,
                resource: name.clone(),
                amount,
            })
    }
}

impl LimitType {
    /// The types that Kubernetes enforces.
    pub const ALL: [Self; 3] = [Self::Container, Self::Pod, Self::PersistentVolumeClaim];

    pub fn as_str(&self) -> &str {
        match self {
            Self::Container => "Container",
            Self::Pod => "Pod",
            Self::PersistentVolumeClaim => "PersistentVolumeClaim",
            Self::Other(name) => name,
        }
    }
}

impl From<SmolStr> for LimitType {
    fn from(name: SmolStr) -> Self {
        Self::ALL
            .into_iter()
            .find(|kind| kind.as_str() == name)
            .unwrap_or(Self::Other(name))
    }
}

impl From<LimitType> for SmolStr {
    fn from(kind: LimitType) -> Self {
        kind.as_str().into()
    }
}

impl LimitField {
    pub const ALL: [Self; 5] = [
        Self::Min,
        Self::DefaultRequest,
        Self::Default,
        Self::Max,
        Self::MaxLimitRequestRatio,
    ];

    /// The field's name in a manifest.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Min => "min",
            Self::DefaultRequest => "defaultRequest",
            Self::Default => "default",
            Self::Max => "max",
            Self::MaxLimitRequestRatio => "maxLimitRequestRatio",
        }
    }
}

impl fmt::Display for LimitType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().escape_debug().fmt(f)
    }
}

impl fmt::Display for LimitField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Display for LimitValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {}={}",
            self.kind,
            self.field,
            self.resource.as_str().escape_debug(),
            self.amount
        )
    }
}
