//! The kinds of object that Allotment follows.

use std::sync::Arc;

use smol_str::SmolStr;

use super::rbac::Rbac;
use crate::{
    api::MANAGED_NAME,
    environment::{Limits, Namespace},
    ledger::{Account, AccountId, DeviceClass, Loan, Node, ResourceSlice},
    quota::{ManagedObjectMeta, ManagedQuota},
};

const MANAGED: SmolStr = SmolStr::new_static(MANAGED_NAME);

/// A kind of object that Allotment follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "they are Kubernetes' kinds")]
pub enum Kind {
    Tenant,
    CapacityPool,
    Loan,
    Namespace,
    ResourceQuota,
    LimitRange,
    Node,
    DeviceClass,
    ResourceSlice,
    ClusterRole,
    ClusterRoleBinding,
    RoleBinding,
    /// Only warnings are followed, and none is kept.
    Event,
}

impl Kind {
    /// Those that are followed only to serve owners.
    pub const RBAC: [Self; 3] = [
        Self::ClusterRole,
        Self::ClusterRoleBinding,
        Self::RoleBinding,
    ];

    /// Those that bear on budgets.
    pub const CORE: [Self; 9] = [
        Self::Tenant,
        Self::CapacityPool,
        Self::Loan,
        Self::Namespace,
        Self::ResourceQuota,
        Self::LimitRange,
        Self::Node,
        Self::DeviceClass,
        Self::ResourceSlice,
    ];

    /// The kind as a manifest names it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tenant => "Tenant",
            Self::CapacityPool => "CapacityPool",
            Self::Loan => "Loan",
            Self::Namespace => "Namespace",
            Self::ResourceQuota => "ResourceQuota",
            Self::LimitRange => "LimitRange",
            Self::Node => "Node",
            Self::DeviceClass => "DeviceClass",
            Self::ResourceSlice => "ResourceSlice",
            Self::ClusterRole => "ClusterRole",
            Self::ClusterRoleBinding => "ClusterRoleBinding",
            Self::RoleBinding => "RoleBinding",
            Self::Event => "Event",
        }
    }

    /// The kind as a path or a role names it.
    pub fn plural(self) -> &'static str {
        match self {
            Self::Tenant => "tenants",
            Self::CapacityPool => "capacitypools",
            Self::Loan => "loans",
            Self::Namespace => "namespaces",
            Self::ResourceQuota => "resourcequotas",
            Self::LimitRange => "limitranges",
            Self::Node => "nodes",
            Self::DeviceClass => "deviceclasses",
            Self::ResourceSlice => "resourceslices",
            Self::ClusterRole => "clusterroles",
            Self::ClusterRoleBinding => "clusterrolebindings",
            Self::RoleBinding => "rolebindings",
            Self::Event => "events",
        }
    }

    /// Its `apiVersion`.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::Tenant | Self::CapacityPool | Self::Loan => "allot.dev/v1",
            Self::DeviceClass | Self::ResourceSlice => "resource.k8s.io/v1",
            Self::ClusterRole | Self::ClusterRoleBinding | Self::RoleBinding => {
                "rbac.authorization.k8s.io/v1"
            }
            Self::Namespace | Self::ResourceQuota | Self::LimitRange | Self::Node | Self::Event => {
                "v1"
            }
        }
    }

    /// The kind that a manifest names, if it bears on budgets.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        Self::CORE
            .into_iter()
            .find(|known| (known.api_version(), known.as_str()) == (api_version, kind))
    }
}

/// Names one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace; empty if its kind has none.
    pub namespace: SmolStr,
    /// Its name.
    pub name: SmolStr,
}

impl Id {
    /// A cluster-scoped object.
    pub fn new(kind: Kind, name: &SmolStr) -> Self {
        Self {
            kind,
            namespace: SmolStr::default(),
            name: name.clone(),
        }
    }

    /// A Tenant or a CapacityPool.
    pub fn account(account: &AccountId) -> Self {
        match account {
            AccountId::Pool(name) => Self::new(Kind::CapacityPool, name),
            AccountId::Tenant(name) => Self::new(Kind::Tenant, name),
        }
    }

    /// A namespace's `allot` ResourceQuota or LimitRange.
    pub fn managed(kind: Kind, namespace: &SmolStr) -> Self {
        Self {
            kind,
            namespace: namespace.clone(),
            name: MANAGED,
        }
    }
}

/// What Allotment keeps of one object.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "they are Kubernetes' kinds")]
pub enum Object {
    Account(Arc<Account>),
    Loan(Arc<Loan>),
    Namespace(Arc<Namespace>),
    Quota(Arc<ManagedQuota>),
    Limits(Arc<Limits>),
    Node(Arc<Node>),
    DeviceClass(Arc<DeviceClass>),
    ResourceSlice(Arc<ResourceSlice>),
    Rbac(Arc<Rbac>),
}

impl Object {
    /// Which object it is.
    pub fn id(&self) -> Id {
        match self {
            Self::Account(account) => Id::account(&account.id),
            Self::Loan(loan) => Id::new(Kind::Loan, loan.name()),
            Self::Namespace(namespace) => Id::new(Kind::Namespace, namespace.name()),
            Self::Quota(quota) => namespaced(Kind::ResourceQuota, &quota.meta),
            Self::Limits(limits) => namespaced(Kind::LimitRange, &limits.meta),
            Self::Node(node) => Id::new(Kind::Node, &node.name),
            Self::DeviceClass(class) => Id::new(Kind::DeviceClass, &class.name),
            Self::ResourceSlice(slice) => Id::new(Kind::ResourceSlice, &slice.name),
            Self::Rbac(rbac) => rbac.id.clone(),
        }
    }

    /// Its `resourceVersion`. That of a node or of its devices is not kept, so that a heartbeat is
    /// no change.
    pub fn version(&self) -> u64 {
        match self {
            Self::Account(account) => account.meta.version,
            Self::Loan(loan) => loan.meta.version,
            Self::Namespace(namespace) => namespace.id.version,
            Self::Quota(quota) => quota.meta.version,
            Self::Limits(limits) => limits.meta.version,
            Self::Rbac(rbac) => rbac.version,
            Self::Node(_) | Self::DeviceClass(_) | Self::ResourceSlice(_) => 0,
        }
    }

    /// The same object at another version.
    pub fn at_version(mut self, version: u64) -> Self {
        match &mut self {
            Self::Account(account) => Arc::make_mut(account).meta.version = version,
            Self::Loan(loan) => Arc::make_mut(loan).meta.version = version,
            Self::Namespace(namespace) => Arc::make_mut(namespace).id.version = version,
            Self::Quota(quota) => Arc::make_mut(quota).meta.version = version,
            Self::Limits(limits) => Arc::make_mut(limits).meta.version = version,
            Self::Rbac(rbac) => Arc::make_mut(rbac).version = version,
            Self::Node(_) | Self::DeviceClass(_) | Self::ResourceSlice(_) => {}
        }
        self
    }
}

fn namespaced(kind: Kind, meta: &ManagedObjectMeta) -> Id {
    Id {
        kind,
        namespace: meta.namespace.clone(),
        name: meta.name.clone(),
    }
}

/// The type inside one variant of [`Object`].
pub trait Variant: Send + Sync + Sized + 'static {
    /// The object, if it is of this type.
    fn of(object: &Object) -> Option<&Arc<Self>>;
}

/// A [`Variant`] that stands for one kind. An [`Account`] stands for two, and an [`Rbac`] for three.
pub trait Followed: Variant {
    /// Its kind.
    const KIND: Kind;
}

macro_rules! variants {
    ($($variant:ident($inner:ident) $(is $kind:ident)?),*) => {$(
        impl Variant for $inner {
            fn of(object: &Object) -> Option<&Arc<Self>> {
                if let Object::$variant(inner) = object { Some(inner) } else { None }
            }
        }

        impl From<$inner> for Object {
            fn from(inner: $inner) -> Self {
                Self::$variant(Arc::new(inner))
            }
        }

        $(impl Followed for $inner {
            const KIND: Kind = Kind::$kind;
        })?
    )*};
}

variants!(
    Account(Account), Rbac(Rbac), Loan(Loan) is Loan, Namespace(Namespace) is Namespace,
    Quota(ManagedQuota) is ResourceQuota, Limits(Limits) is LimitRange, Node(Node) is Node,
    DeviceClass(DeviceClass) is DeviceClass, ResourceSlice(ResourceSlice) is ResourceSlice
);
