//! Terms, asks and lists from short YAML, for the tests of this layer.

use serde_json::Value;

use super::{Ask, Resolved, TenantTerms};
use crate::input::UnknownFields;
use crate::kubernetes::{ResourceList, ResourceName};

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn terms(spec: &str) -> TenantTerms {
    TenantTerms::read("payments", &yaml(spec), UnknownFields::Refuse).unwrap()
}

/// An empty string stands for a label or an annotation that is absent.
pub fn ask(profile: &str, quota: &str, limit_range: &str) -> Ask {
    let [profile, quota, limit_range] =
        [profile, quota, limit_range].map(|it| (!it.is_empty()).then(|| it.into()));
    Ask {
        profile,
        quota,
        limit_range,
    }
}

pub fn resolved(spec: &str, ask: &Ask) -> Resolved {
    terms(spec).resolve(ask).unwrap()
}

/// `a=1,b=2`, with the names as they are.
pub fn list(pairs: &str) -> ResourceList {
    let pairs = pairs
        .split_terminator(',')
        .map(|pair| pair.split_once('=').unwrap());
    pairs
        .map(|(name, amount)| (ResourceName::verbatim(name), amount.parse().unwrap()))
        .collect()
}

/// Each item as it prints.
pub fn lines(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}
