//! What a bill has one line for: a tenant, a namespace, or the value of a label.

use std::{collections::HashMap, fmt, str::FromStr};

use kube::api::ListParams;
use serde_json::Value;
use smol_str::SmolStr;

use super::meter::BilledEnvironment;
use crate::{
    analysis::{
        client::ApiClient,
        error::AnalysisError,
        object::{ApiKind, get_name},
        overview::Ancestry,
    },
    kubernetes::is_qualified,
};

// No label's value has a space, so these cannot be taken for one.
const NO_LABEL: &str = "no label";
const DELETED: &str = "deleted namespaces";

/// The values of `--by`.
#[derive(Clone, PartialEq)]
pub enum GroupBy {
    Tenant,
    Namespace,
    Label(String),
}

impl FromStr for GroupBy {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        match (word, word.strip_prefix("label:")) {
            ("tenant", _) => Ok(Self::Tenant),
            ("namespace", _) => Ok(Self::Namespace),
            (_, Some(key)) if is_qualified(key) => Ok(Self::Label(key.to_owned())),
            _ => Err("write tenant, namespace, or a label's key as in label:cost-centre"),
        }
    }
}

impl fmt::Display for GroupBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tenant => f.write_str("tenant"),
            Self::Namespace => f.write_str("namespace"),
            Self::Label(key) => write!(f, "label:{key}"),
        }
    }
}

/// Which line something is billed on.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey {
    /// Only a namespace has one, so one that moved has a line for each.
    pub tenant: Option<SmolStr>,
    pub name: SmolStr,
}

pub enum Grouping {
    Tenant,
    Namespace,
    Label(LabelValues),
}

impl Grouping {
    pub fn group_of(&self, environment: &BilledEnvironment) -> GroupKey {
        let (tenant, name) = match self {
            Self::Tenant => (None, environment.tenant.clone()),
            Self::Namespace => (
                Some(environment.tenant.clone()),
                environment.namespace.clone(),
            ),
            Self::Label(labels) => (None, labels.value_of(environment)),
        };
        GroupKey { tenant, name }
    }
}

/// The values that one label has in the cluster now. The metrics carry no labels of objects.
pub struct LabelValues {
    /// Every namespace, with a value or without.
    namespaces: HashMap<SmolStr, Option<SmolStr>>,
    /// The tenants that have a value, or are below one that has.
    tenants: HashMap<SmolStr, SmolStr>,
}

impl LabelValues {
    pub async fn fetch(client: &ApiClient, key: &str) -> Result<Self, AnalysisError> {
        let list = async |kind| {
            client
                .list_objects::<Value>(kind, None, ListParams::default())
                .await
        };
        let value = |object: &Value| match object["metadata"]["labels"][key].as_str() {
            None | Some("") => None,
            Some(value) => Some(SmolStr::from(value)),
        };
        let namespaces: HashMap<_, _> = list(ApiKind::NAMESPACE)
            .await?
            .iter()
            .map(|it| (get_name(it).into(), value(it)))
            .collect();

        let objects = list(ApiKind::TENANT).await?;
        let own: HashMap<_, _> = objects
            .iter()
            .filter_map(|it| Some((get_name(it), value(it)?)))
            .collect();
        if own.is_empty() && namespaces.values().all(Option::is_none) {
            return Err(AnalysisError::new(format!(
                "no namespace and no tenant has the label {key}"
            )));
        }
        let parents = objects
            .iter()
            .map(|it| (get_name(it), it["spec"]["parentName"].as_str()));
        let lines = Ancestry::new(parents);
        let tenants = objects.iter().map(get_name).filter_map(|name| {
            let nearest = lines
                .get_chain(name)
                .iter()
                .find_map(|it| own.get(it.as_str()))?;
            Some((name.into(), nearest.clone()))
        });
        Ok(Self {
            namespaces,
            tenants: tenants.collect(),
        })
    }

    fn value_of(&self, environment: &BilledEnvironment) -> SmolStr {
        let of_tenant = self.tenants.get(&environment.tenant);
        match (self.namespaces.get(&environment.namespace), of_tenant) {
            (Some(Some(value)), _) | (_, Some(value)) => value.clone(),
            (Some(None), None) => NO_LABEL.into(),
            (None, None) => DELETED.into(),
        }
    }
}
