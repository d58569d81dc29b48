//! The roles and bindings that Allotment keeps for owners. Their names say whom they are for.

use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;
use smol_str::SmolStr;

use super::{Id, Kind};
use crate::{api::Owner, grant::digest, ledger::ChildId};

/// The chart's ClusterRole to create namespaces and tenants. All that Allotment keeps has it as its
/// owner, so Kubernetes removes that with the chart.
pub const OWNER_ROLE: &str = "allot-owner";

/// Before a tenant's name: the ClusterRole on that tenant and those below it, and its binding.
pub const TENANT_PREFIX: &str = "allot:tenant:";

/// Before a tenant's name, the ClusterRoleBinding to [`OWNER_ROLE`]. Before a ClusterRole's name,
/// the RoleBinding to that in an environment.
pub const OWNERS_PREFIX: &str = "allot:owners:";

/// What a role allows, or whom a binding gives a role.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "they are Kubernetes' fields")]
pub struct Rights {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<PolicyRule>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aggregation_rule: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role_ref: Option<RoleRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subjects: Option<Vec<Owner>>,
}

/// A role or a binding as it should be.
#[derive(Clone, Debug)]
pub struct DesiredRbac {
    /// Which object it is.
    pub id: Id,
    /// Its content.
    pub rights: Rights,
    /// The UID of [`OWNER_ROLE`].
    pub anchor: SmolStr,
}

/// What is kept of a stored role or binding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rbac {
    /// Which object it is.
    pub id: Id,
    /// `metadata.resourceVersion`
    pub version: u64,
    /// `metadata.uid`, for [`OWNER_ROLE`] only.
    pub anchor: Option<SmolStr>,
    /// The [`digest`] of its `roleRef`, which cannot be changed.
    role: SmolStr,
    /// The digest of its content, its owners, and whether it has Allotment's label.
    content: SmolStr,
}

impl Rbac {
    /// Reads a ClusterRole, a ClusterRoleBinding or a RoleBinding.
    pub fn read(kind: Kind, json: &str) -> Result<Self, serde_json::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Metadata {
            name: SmolStr,
            namespace: SmolStr,
            uid: SmolStr,
            resource_version: SmolStr,
            labels: Labels,
            owner_references: Vec<Reference>,
        }
        #[derive(Default, Deserialize)]
        struct Labels {
            #[serde(rename = "allot.dev/owners")]
            owners: Option<IgnoredAny>,
        }
        #[derive(Deserialize)]
        struct Reference {
            uid: SmolStr,
        }
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }

        let rights: Rights = serde_json::from_str(json)?;
        let Object { metadata } = serde_json::from_str(json)?;
        let owners: Vec<_> = metadata.owner_references.iter().map(|it| &it.uid).collect();
        Ok(Self {
            version: metadata.resource_version.parse().unwrap_or_default(),
            anchor: (metadata.name == OWNER_ROLE).then_some(metadata.uid),
            role: digest(&rights.role_ref).into(),
            content: digest(&(&rights, owners, metadata.labels.owners.is_some())).into(),
            id: Id {
                kind,
                namespace: metadata.namespace,
                name: metadata.name,
            },
        })
    }

    /// Whether it is as it should be.
    pub fn is(&self, desired: &DesiredRbac) -> bool {
        self.content == digest(&(&desired.rights, [&desired.anchor], true))
    }

    /// Whether an update can make it so.
    pub fn can_become(&self, desired: &DesiredRbac) -> bool {
        self.role == digest(&desired.rights.role_ref)
    }
}

impl Id {
    /// The tenant or the environment that Allotment keeps this role or binding for, if it is one of
    /// those.
    pub fn kept_for(&self) -> Option<ChildId> {
        let after = |prefix| self.name.strip_prefix(prefix).map(SmolStr::from);
        match self.kind {
            Kind::ClusterRole => after(TENANT_PREFIX).map(ChildId::Tenant),
            Kind::ClusterRoleBinding => after(TENANT_PREFIX)
                .or(after(OWNERS_PREFIX))
                .map(ChildId::Tenant),
            Kind::RoleBinding => {
                after(OWNERS_PREFIX).map(|_| ChildId::Environment(self.namespace.clone()))
            }
            _ => None,
        }
    }

    /// [`OWNER_ROLE`].
    pub fn owner_role() -> Self {
        Self::new(Kind::ClusterRole, &SmolStr::new_static(OWNER_ROLE))
    }
}
