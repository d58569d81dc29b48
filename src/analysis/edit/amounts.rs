//! The four locations that `allot set` edits, and the merge patch for each.

use serde_json::{Map, Value, json};

use super::change::{
    AmountChange, AskText, KeyKind, TextEdit, {self},
};
use crate::{
    analysis::{
        error::AnalysisError,
        limit_ask::{
            LimitKey, {self},
        },
        object::{ApiKind, get_name, parse_grant, project_object},
        published_tenant::PublishedTenant,
    },
    api::annotation,
    environment::Namespace,
    grant::{TenantTerms, ask::parse_quota},
    input::UnknownFields,
    kubernetes::{ResourceList, ResourceName},
    ledger::PoolTerms,
};

/// The kinds that hold amounts.
pub const KINDS: [ApiKind; 3] = [ApiKind::TENANT, ApiKind::NAMESPACE, ApiKind::POOL];

/// Where an object has the amounts that are edited.
#[derive(Clone, Copy, PartialEq)]
pub enum AmountLocation {
    /// A Tenant's `spec.budget`.
    Budget,
    /// A CapacityPool's `spec.capacity`.
    Capacity,
    /// A namespace's `allot.dev/quota`.
    Quota,
    /// A namespace's `allot.dev/limit-range`.
    LimitRange,
}

impl AmountLocation {
    pub fn new(kind: ApiKind, keys: KeyKind) -> Self {
        match (kind, keys) {
            (ApiKind::TENANT, _) => Self::Budget,
            (ApiKind::POOL, _) => Self::Capacity,
            (_, KeyKind::Quota) => Self::Quota,
            (_, KeyKind::LimitRange) => Self::LimitRange,
        }
    }

    /// The keys and amounts as they are written.
    pub fn read_written(self, object: &Value) -> Result<Vec<(String, String)>, AnalysisError> {
        match self {
            Self::Budget => read_spec_amounts(object, "budget"),
            Self::Capacity => read_spec_amounts(object, "capacity"),
            Self::Quota => Ok(parse_quota_ask(object)?.pairs()),
            Self::LimitRange => {
                let values =
                    limit_ask::parse_annotation(annotation(object, annotation::LIMIT_RANGE)?)?;
                Ok(values
                    .iter()
                    .map(|(key, amount)| (key.to_string(), amount.to_string()))
                    .collect())
            }
        }
    }

    /// The amounts that are written, by canonical key. Mistakes are left out.
    pub fn read_own_amounts(self, object: &Value) -> Result<ResourceList, AnalysisError> {
        let keys = if self == Self::LimitRange {
            KeyKind::LimitRange
        } else {
            KeyKind::Quota
        };
        let pairs = self.read_written(object)?.into_iter();
        Ok(pairs
            .filter_map(|(key, amount)| {
                Some((keys.parse_canonical(&key).ok()?, amount.parse().ok()?))
            })
            .collect())
    }

    /// The amounts that apply: those that are written, and those that come from defaults or from
    /// nodes. `terms` are those of a namespace's tenant, for one that comes from a file.
    pub fn read_effective(
        self,
        object: &Value,
        terms: Option<&TenantTerms>,
    ) -> Result<ResourceList, AnalysisError> {
        let published =
            |field| serde_json::from_value::<ResourceList>(object["status"][field].clone());
        let implied = match self {
            Self::Budget => PublishedTenant::from_object(object)?.budget(),
            Self::Capacity => published("capacity").unwrap_or_default(),
            Self::Quota | Self::LimitRange => {
                let ask = project_object::<Namespace>(object)?.ask;
                let resolved = terms.and_then(|terms| terms.resolve(&ask).ok());
                let grant = resolved
                    .map(|resolved| resolved.grant)
                    .or_else(|| parse_grant(object).ok());
                let grant = grant.unwrap_or_default();
                if self == Self::Quota {
                    grant.quota
                } else {
                    let values = limit_ask::collect_values(&grant.limit_range).into_iter();
                    values
                        .map(|(key, amount)| (ResourceName::verbatim(&key.to_string()), amount))
                        .collect()
                }
            }
        };
        Ok(self.read_own_amounts(object)?.with_defaults(&implied))
    }

    /// The smallest merge patch that makes the changes, or `None` if they are true already.
    pub fn plan_patch(
        self,
        object: &Value,
        changes: &[AmountChange],
        overwrite: bool,
    ) -> Result<Option<Value>, AnalysisError> {
        let edits = change::plan_edits(changes, &self.read_written(object)?, overwrite)?;
        if self == Self::Quota && !changes.is_empty() {
            // The ask may have been wrong before, but must not be afterwards.
            parse_quota(&parse_quota_ask(object)?.edit(&edits).unwrap_or_default())
                .map_err(AnalysisError::new)?;
        }
        if edits.is_empty() {
            return Ok(None);
        }
        let amounts = || {
            edits
                .iter()
                .map(|(key, amount)| (key.clone(), json!(amount)))
                .collect::<Map<_, _>>()
        };
        let annotated =
            |key: &str, text: Option<String>| json!({"metadata": {"annotations": {key: text}}});
        Ok(Some(match self {
            Self::Budget => json!({"spec": {"budget": amounts()}}),
            Self::Capacity => json!({"spec": {"capacity": amounts()}}),
            Self::Quota => annotated(annotation::QUOTA, parse_quota_ask(object)?.edit(&edits)),
            Self::LimitRange => annotated(
                annotation::LIMIT_RANGE,
                edited_limit_range(object, &edits, overwrite)?,
            ),
        }))
    }

    /// What admission would find wrong with the object on its own.
    pub fn validate_object(self, object: &Value) -> Result<(), AnalysisError> {
        let checked = match self {
            Self::Budget => {
                TenantTerms::read(get_name(object), &object["spec"], UnknownFields::Ignore)
                    .map(drop)
            }
            Self::Capacity => PoolTerms::read(&object["spec"], UnknownFields::Ignore).map(drop),
            Self::Quota | Self::LimitRange => {
                project_object::<Namespace>(object)?.ask.problems().or(())
            }
        };
        checked.map_err(AnalysisError::new)
    }
}

fn read_spec_amounts(object: &Value, field: &str) -> Result<Vec<(String, String)>, AnalysisError> {
    let text = |amount: &Value| {
        amount
            .as_str()
            .map_or_else(|| amount.to_string(), str::to_owned)
    };
    match &object["spec"][field] {
        Value::Object(amounts) => Ok(amounts
            .iter()
            .map(|(key, amount)| (key.clone(), text(amount)))
            .collect()),
        Value::Null => Ok(Vec::new()),
        _ => Err(AnalysisError::new(format!(
            "spec.{field} is not a map of keys to amounts"
        ))),
    }
}

fn annotation<'a>(namespace: &'a Value, key: &str) -> Result<&'a str, AnalysisError> {
    match &namespace["metadata"]["annotations"][key] {
        Value::String(text) => Ok(text),
        Value::Null => Ok(""),
        _ => Err(AnalysisError::new(format!(
            "the annotation {key} must be a string: put it in quotes"
        ))),
    }
}

fn parse_quota_ask(namespace: &Value) -> Result<AskText, AnalysisError> {
    AskText::parse_for_repair(annotation(namespace, annotation::QUOTA)?).map_err(AnalysisError::new)
}

fn edited_limit_range(
    namespace: &Value,
    edits: &[TextEdit],
    overwrite: bool,
) -> Result<Option<String>, AnalysisError> {
    let written = annotation(namespace, annotation::LIMIT_RANGE)?;
    let mut values = limit_ask::parse_annotation(written)?;
    if limit_ask::is_none(written) && !overwrite {
        return Err(AnalysisError::new(
            "it asks for no LimitRange: pass --overwrite to give it the tenant's, with this value",
        ));
    }
    for (key, amount) in edits {
        let key: LimitKey = key.parse().map_err(AnalysisError::new)?;
        match amount {
            Some(amount) => values.insert(key, amount.parse().map_err(AnalysisError::new)?),
            None => values.remove(&key),
        };
    }
    limit_ask::format_annotation(&values)
}
