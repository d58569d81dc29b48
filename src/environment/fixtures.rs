//! Environments from short text, for unit tests.

use std::sync::Arc;

use super::{Environment, Limits, Namespace};
use crate::{
    grant::fixtures::ask,
    ledger::{Account, Identity},
    quota::ManagedQuota,
};

/// The environment `web`, with the grant of this ask in force.
pub fn configured(tenant: Account, quota: &str) -> Environment {
    let ask = ask("", quota, "");
    let grant = tenant.tenant_terms().unwrap().resolve(&ask).unwrap().grant;
    let id = Identity {
        name: "web".into(),
        uid: "1".into(),
        ..Identity::default()
    };
    let namespace = Namespace {
        id,
        tenant: Some(tenant.name().clone()),
        ask,
        grant: Some(grant.clone()),
        ..Namespace::default()
    };
    let meta = Environment::new(namespace.clone().into(), None).build_meta(1);
    let quota = ManagedQuota {
        meta: meta.clone(),
        hard: grant.quota.clone(),
        enforced: grant.quota,
        ..ManagedQuota::default()
    };
    Environment {
        namespace: Arc::new(namespace),
        quota: Some(Arc::new(quota)),
        limits: Some(Arc::new(Limits {
            meta,
            items: Some(grant.limit_range),
        })),
        tenant: Some(Arc::new(tenant)),
    }
}
