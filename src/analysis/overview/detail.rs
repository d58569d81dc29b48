//! One environment's grant, and the layer that each of its values came from.

use std::collections::BTreeMap;

use serde::Serialize;
use smol_str::SmolStr;

use super::{LoanEntry, OverviewEntry, fetch_environment, fetch_loans_to};
use crate::{
    analysis::{client::ApiClient, error::AnalysisError},
    grant::{Grant, Resolved},
    kubernetes::{LimitField, ResourceName},
    quantity::Quantity,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvironmentDetail {
    #[serde(flatten)]
    pub entry: OverviewEntry,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<SmolStr>,
    pub quota: BTreeMap<ResourceName, LayeredAmount>,
    /// The ceilings of an elastic environment's keys that grow. `None` is what the tenant can give.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub grows_to: BTreeMap<ResourceName, Option<Quantity>>,
    pub limit_range: Vec<LayeredLimit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loans: Vec<LoanEntry>,
    /// Whether the values have their layers, which takes a valid ask and a readable Tenant.
    #[serde(skip)]
    pub has_layers: bool,
}

#[derive(Serialize)]
pub struct LayeredAmount {
    pub amount: Quantity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
}

#[derive(Serialize)]
pub struct LayeredLimit {
    #[serde(rename = "type")]
    pub kind: String,
    pub resource: ResourceName,
    pub field: &'static str,
    #[serde(flatten)]
    pub value: LayeredAmount,
}

impl EnvironmentDetail {
    /// Whoever may not read the namespace `name` must name its `tenant`.
    pub async fn fetch(
        client: &ApiClient,
        name: &str,
        tenant: Option<&str>,
    ) -> Result<Self, AnalysisError> {
        let (entry, visible, tenant) = fetch_environment(client, name, tenant).await?;
        let namespace = visible.namespace.as_ref();
        let terms = tenant
            .as_ref()
            .and_then(|tenant| tenant.terms.as_ref().ok());
        let resolved = terms
            .zip(namespace)
            .and_then(|(terms, namespace)| terms.resolve(&namespace.ask).ok());
        let grant = resolved
            .as_ref()
            .map(|resolved| &resolved.grant)
            .or(namespace.and_then(|it| it.grant.as_ref()));
        let profile = namespace.and_then(|namespace| namespace.ask.profile.clone());
        Ok(Self {
            loans: fetch_loans_to(client, &visible).await?,
            ..Self::new(
                entry,
                profile,
                grant.unwrap_or(&Grant::default()),
                resolved.as_ref(),
            )
        })
    }

    fn new(
        entry: OverviewEntry,
        profile: Option<SmolStr>,
        grant: &Grant,
        resolved: Option<&Resolved>,
    ) -> Self {
        let quota = grant.quota.iter().map(|(key, amount)| {
            let layer = resolved
                .and_then(|resolved| resolved.origin(key))
                .map(|layer| layer.to_string());
            (key.clone(), LayeredAmount { amount, layer })
        });
        let items = grant.limit_range.items().iter();
        let limits = items.flat_map(|item| {
            LimitField::ALL
                .into_iter()
                .flat_map(|field| item.values(field))
        });
        let limits = limits.map(|value| LayeredLimit {
            value: LayeredAmount {
                amount: value.amount,
                layer: resolved.map(|it| it.limit_origin(&value).to_string()),
            },
            kind: value.kind.to_string(),
            field: value.field.as_str(),
            resource: value.resource,
        });
        let ceilings = grant.elastic.iter().flat_map(|elastic| {
            elastic
                .keys
                .iter()
                .map(|key| (key.clone(), elastic.max.get(key)))
        });
        Self {
            entry,
            profile,
            quota: quota.collect(),
            grows_to: ceilings.collect(),
            limit_range: limits.collect(),
            loans: Vec::new(),
            has_layers: resolved.is_some(),
        }
    }
}
