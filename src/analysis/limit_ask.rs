//! The annotation `allot.dev/limit-range` as single values, each with a key such as
//! `Container.max.cpu`.

use std::{collections::BTreeMap, fmt, str::FromStr};

use super::{error::AnalysisError, object::format_suggestion};
use crate::{
    grant::Ask,
    kubernetes::{
        LimitField, LimitItem, LimitRange, LimitType, LimitValue, ResourceName, is_qualified,
    },
    quantity::Quantity,
};

/// The annotation that asks for no LimitRange at all.
pub const NONE: &str = "none";

/// Where a value stands in a LimitRange: `TYPE.FIELD.RESOURCE`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LimitKey {
    pub kind: LimitType,
    pub field: LimitField,
    pub resource: ResourceName,
}

/// The values of a LimitRange.
pub type LimitValues = BTreeMap<LimitKey, Quantity>;

impl LimitKey {
    pub fn from_value(value: &LimitValue) -> Self {
        Self {
            kind: value.kind.clone(),
            field: value.field,
            resource: value.resource.clone(),
        }
    }

    /// The key of the limit that a container gets if it states none.
    pub fn default_limit(resource: &ResourceName) -> Self {
        Self {
            kind: LimitType::Container,
            field: LimitField::Default,
            resource: resource.clone(),
        }
    }

    /// Of two amounts for it, the one that admits more.
    pub fn pick_looser(&self, a: Quantity, b: Quantity) -> Quantity {
        match self.field {
            LimitField::Min | LimitField::DefaultRequest => a.min(b),
            _ => a.max(b),
        }
    }
}

impl FromStr for LimitKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A resource such as `nvidia.com/gpu` has dots of its own.
        let parts: Vec<_> = text.splitn(3, '.').collect();
        let [kind, field, resource] = parts[..] else {
            return Err(format!(
                "{text:?} is not TYPE.FIELD.RESOURCE, such as Container.max.cpu"
            ));
        };
        let unknown = |word: &str, known: &[&str]| {
            format!(
                "{text}: {word:?} is not one of {}{}",
                known.join(", "),
                format_suggestion(word, known.iter().copied())
            )
        };
        let kinds = LimitType::ALL;
        let Some(kind) = kinds.iter().find(|known| known.as_str() == kind) else {
            return Err(unknown(kind, &kinds.each_ref().map(LimitType::as_str)));
        };
        let Some(field) = LimitField::ALL
            .into_iter()
            .find(|known| known.as_str() == field)
        else {
            return Err(unknown(field, &LimitField::ALL.map(LimitField::as_str)));
        };
        if !is_qualified(resource) {
            return Err(format!(
                "{text}: {resource:?} is not the name of a resource, such as cpu"
            ));
        }
        Ok(Self {
            kind: kind.clone(),
            field,
            resource: ResourceName::verbatim(resource),
        })
    }
}

impl fmt::Display for LimitKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.kind, self.field, self.resource)
    }
}

/// Whether an annotation asks for no LimitRange.
pub fn is_none(text: &str) -> bool {
    serde_saphyr::from_str::<String>(text).is_ok_and(|word| word.eq_ignore_ascii_case(NONE))
}

/// The values that an annotation names.
pub fn parse_annotation(text: &str) -> Result<LimitValues, AnalysisError> {
    // This also bounds its size and nesting.
    let ask = Ask {
        limit_range: Some(text.into()),
        ..Ask::default()
    };
    ask.problems().or(()).map_err(AnalysisError::new)?;
    if is_none(text) {
        return Ok(LimitValues::new());
    }
    let options = serde_saphyr::options! { leading_zero_numbers_as_strings: true };
    let items: serde_json::Value =
        serde_saphyr::from_str_with_options(text, options).map_err(AnalysisError::new)?;
    Ok(collect_values(
        &serde_json::from_value(items).map_err(AnalysisError::new)?,
    ))
}

/// The annotation for these values, or `None` if there are none.
pub fn format_annotation(values: &LimitValues) -> Result<Option<String>, AnalysisError> {
    if values.is_empty() {
        return Ok(None);
    }
    serde_json::to_string(&build_limit_range(values))
        .map(Some)
        .map_err(AnalysisError::new)
}

/// The values of those items that Kubernetes enforces.
pub fn collect_values(limit_range: &LimitRange) -> LimitValues {
    let mut values = LimitValues::new();
    for item in limit_range
        .items()
        .iter()
        .filter(|item| LimitType::ALL.contains(&item.kind))
    {
        for field in LimitField::ALL {
            values.extend(
                item.values(field)
                    .map(|value| (LimitKey::from_value(&value), value.amount)),
            );
        }
    }
    values
}

pub fn build_limit_range(values: &LimitValues) -> LimitRange {
    let mut items = BTreeMap::new();
    for (key, amount) in values {
        let item = items
            .entry(&key.kind)
            .or_insert_with(|| LimitItem::new(key.kind.clone()));
        item.get_mut(key.field)
            .insert(key.resource.clone(), *amount);
    }
    items.into_values().collect()
}
