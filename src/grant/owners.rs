//! A tenant's `spec.owners`, as subjects that the API server will take in a binding.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    api::Owner,
    input::{Reader, quoted},
    kubernetes::{is_label_name, is_object_name},
};

/// The most owners of one tenant. Each is copied into a binding in every environment below it.
const MAX_OWNERS: usize = 64;

/// Room for an issuer's URL before the name.
const MAX_NAME_LENGTH: usize = 512;

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// Each kind, with its API group.
const KINDS: [(&str, &str); 3] = [
    ("User", RBAC_GROUP),
    ("Group", RBAC_GROUP),
    ("ServiceAccount", ""),
];

impl Reader {
    /// The owners, each as the API server stores a subject.
    pub(super) fn owners(&mut self, value: &Value) -> Arc<[Owner]> {
        let items = self
            .list("spec.owners", value, MAX_OWNERS)
            .iter()
            .enumerate();
        items
            .filter_map(|(index, item)| self.owner(&format!("spec.owners[{index}]"), item))
            .collect()
    }

    fn owner(&mut self, field: &str, item: &Value) -> Option<Owner> {
        self.object(field, item, &["kind", "name", "namespace", "apiGroup"]);
        if !item.is_object() && !item.is_null() {
            return None;
        }
        let at = |name: &str| format!("{field}.{name}");
        let kind = self.required_text(&at("kind"), &item["kind"]);
        let group = self.choice(&at("kind"), kind, &KINDS);
        let name = self.required_text(&at("name"), &item["name"]);
        let namespace = self.text(&at("namespace"), &item["namespace"]);
        let written_group = self.text(&at("apiGroup"), &item["apiGroup"]);
        let (kind, group, name) = (kind?, group?, name?);
        let namespace = namespace.filter(|namespace| !namespace.is_empty());

        if written_group.is_some_and(|written| !written.is_empty() && written != group) {
            self.report(
                &at("apiGroup"),
                format!("a {kind} has {group:?}: leave this field out"),
            );
        }
        let is_service_account = group.is_empty();
        if let Some(fault) = name_fault(name, is_service_account) {
            self.report(&at("name"), fault);
        }
        if let Some(fault) = namespace_fault(namespace, is_service_account) {
            self.report(&at("namespace"), fault);
        }
        Some(Owner {
            kind: kind.to_owned(),
            name: name.to_owned(),
            namespace: namespace.map(str::to_owned),
            api_group: (!is_service_account).then(|| group.to_owned()),
        })
    }
}

fn name_fault(name: &str, is_service_account: bool) -> Option<String> {
    if name.is_empty() {
        Some("is required".into())
    } else if name.len() > MAX_NAME_LENGTH {
        Some(format!(
            "has {} bytes, and the limit is {MAX_NAME_LENGTH}",
            name.len()
        ))
    } else if name.trim() != name || name.contains(char::is_control) {
        let fix = "has a space at one end, or a control character: remove it";
        Some(format!("{} {fix}", quoted(name)))
    } else if is_service_account && !is_object_name(name) {
        let fix = "give its plain name here, and its namespace in the field `namespace`";
        Some(format!(
            "{} cannot be the name of a ServiceAccount: {fix}",
            quoted(name)
        ))
    } else {
        None
    }
}

fn namespace_fault(namespace: Option<&str>, is_service_account: bool) -> Option<String> {
    match (namespace, is_service_account) {
        (None, true) => Some("is required for a ServiceAccount".into()),
        (Some(_), false) => Some("only a ServiceAccount has one: remove it".into()),
        (Some(namespace), true) if !is_label_name(namespace) || namespace.contains('.') => {
            let rule = "use at most 63 lowercase letters, digits and '-'";
            Some(format!(
                "{} cannot be the name of a namespace: {rule}",
                quoted(namespace)
            ))
        }
        _ => None,
    }
}
