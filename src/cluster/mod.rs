//! What the rest needs from Kubernetes and the clock: the real ones, and ones in memory.
//!
//! [`Cluster`] is the only way to the API server, and every write through it is a compare-and-swap.
//! A [`Cache`] follows the same objects with some delay: it says what is worth a look, and nothing
//! is refused or freed on its word alone.

mod cache;
mod clock;
mod error;
mod kube;
mod memory;
pub mod wire;
pub mod workloads;

use std::sync::Arc;

use async_trait::async_trait;
pub use cache::{Cache, Change};
pub use clock::{Backoff, Clock, Deadline, SystemClock, timeout};
pub use error::{Error, RequeueReason};
pub use memory::Memory;
use smol_str::SmolStr;

pub use self::kube::{Kube, PAGE_SIZE, connect, root_cause};
use crate::{
    admission::{EnvironmentState, LoanProgress, Verb, inventory::Inventory, workload},
    api::{DEFAULT_POOL, EnvironmentStatus, LoanStatus},
    environment::Limits,
    grant::Grant,
    kubernetes::{ResourceList, ServerVersion, pod_security::Level},
    ledger::{Account, AccountId, Identity},
    quota::{ManagedObjectMeta, QuotaWrite},
    snapshot::{Id, Kind, Object, rbac},
};

/// A set of objects to list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// Every Tenant.
    Tenants,
    /// Every CapacityPool.
    Pools,
    /// The Loans that lack the label `allot.dev/ended`.
    OpenLoans,
    /// Every Node.
    Nodes,
    /// Every DeviceClass. A cluster without that API has none.
    DeviceClasses,
    /// Every ResourceSlice, likewise.
    ResourceSlices,
    /// The namespaces whose label names this tenant.
    Environments(SmolStr),
    /// The `allot` quotas that this tenant pays for.
    Quotas(SmolStr),
    /// The `allot` quotas that loans pay a part of.
    LentQuotas,
    /// Every ResourceQuota, or every LimitRange, in this namespace.
    Within(Kind, SmolStr),
}

/// Objects of a kind that no cache holds, since there may be too many.
#[derive(Clone, Copy, Debug)]
pub enum Lookup<'a> {
    /// One workload.
    Workload {
        kind: workload::Kind,
        namespace: &'a str,
        name: &'a str,
    },
    /// The workloads of one kind that a label selector matches.
    Workloads {
        kind: workload::Kind,
        namespace: &'a str,
        selector: &'a str,
    },
    /// A namespace's Events of the type Warning.
    Warnings { namespace: &'a str },
    /// The RuntimeClass of this name.
    RuntimeClass(&'a str),
    /// The pods that a label selector matches. An empty one matches all.
    Pods {
        namespace: &'a str,
        selector: &'a str,
    },
    /// A namespace's volume claims.
    Claims { namespace: &'a str },
    /// A namespace's ResourceClaims. A cluster without that API has none.
    DeviceClaims { namespace: &'a str },
    /// A namespace's ResourceClaimTemplates, likewise.
    DeviceClaimTemplates { namespace: &'a str },
}

/// Takes one object's JSON.
pub type Visitor<'a> = dyn FnMut(&str) -> Result<(), serde_json::Error> + Send + 'a;

/// Takes the objects of a list as they arrive.
pub type Receiver<'a> = dyn FnMut(Object) + Send + 'a;

/// One write. Each lands only if the object is still at the version that it carries; version 0
/// creates. A [`QuotaWrite`] has its own condition.
#[derive(Clone, Debug)]
pub enum Write {
    /// Replace a Tenant's or a CapacityPool's status.
    Account(Arc<Account>),
    /// Replace a Loan's status.
    LoanStatus(Identity, Box<LoanStatus>),
    /// Set or remove a Loan's label `allot.dev/ended`.
    LabelEnded(Identity, bool),
    /// Create the pool `default`.
    DefaultPool,
    /// Set a namespace's grant, and the label that says whether it is elastic.
    Regrant(Identity, Grant),
    /// Remove a namespace's pending label, and its status.
    Ungate(Identity),
    /// Set a namespace's Pod Security level.
    PodSecurityLabel(Identity, Level),
    /// Set or remove a namespace's status.
    Publish(Identity, Option<EnvironmentStatus>),
    /// Set the namespace's UID, the root and the amendment on a LimitRange, and nothing else.
    MarkLimits(ManagedObjectMeta),
    /// Create or change a quota.
    Quota(QuotaWrite),
    /// Replace a LimitRange.
    Limits(Limits),
    /// Replace this version of a role or a binding.
    Rbac(Box<rbac::DesiredRbac>, u64),
    /// Delete an object at this version, whatever finalizers someone has put on it.
    Delete(Id, u64),
}

impl Write {
    /// The object that it writes, and the version that this must be at.
    pub fn target(&self) -> (Id, u64) {
        match self {
            Self::Account(account) => (Id::account(&account.id), account.meta.version),
            Self::LoanStatus(id, _) | Self::LabelEnded(id, _) => {
                (Id::new(Kind::Loan, &id.name), id.version)
            }
            Self::DefaultPool => (Id::new(Kind::CapacityPool, &DEFAULT_POOL.into()), 0),
            Self::Regrant(id, _)
            | Self::Ungate(id)
            | Self::Publish(id, _)
            | Self::PodSecurityLabel(id, _) => (Id::new(Kind::Namespace, &id.name), id.version),
            Self::Quota(QuotaWrite { observed, .. }) => (
                Id::managed(Kind::ResourceQuota, &observed.meta.namespace),
                observed.meta.version,
            ),
            Self::MarkLimits(meta) | Self::Limits(Limits { meta, .. }) => {
                (Id::managed(Kind::LimitRange, &meta.namespace), meta.version)
            }
            Self::Rbac(desired, version) => (desired.id.clone(), *version),
            Self::Delete(id, version) => (id.clone(), *version),
        }
    }
}

/// The spec of the pool that an install provides: it has every node, and only warns.
fn default_pool_spec() -> serde_json::Value {
    serde_json::json!({"shortagePolicy": "Warn"})
}

/// Who sent a request, as the API server tells it.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(default)]
pub struct User {
    /// The name.
    pub username: SmolStr,
    /// The identity provider's id for the user.
    pub uid: SmolStr,
    /// The groups.
    pub groups: Vec<SmolStr>,
    /// Whatever else an authorizer may need.
    pub extra: std::collections::BTreeMap<SmolStr, Vec<SmolStr>>,
}

/// Something to tell people through a Kubernetes Event.
#[derive(Clone, Debug)]
pub enum Event {
    /// An environment has come to be in this state, with this message. The version is that of the
    /// write which brought it about.
    Environment(Identity, EnvironmentState, String),
    /// An environment with owners did not get its Pod Security label, for this reason.
    PodSecurityNotEnforced(Identity, String),
    /// A loan has come this far.
    Loan(Identity, LoanProgress),
    /// The same, for those who work in this environment. The version is the Loan's.
    LoanTo(Identity, SmolStr, LoanProgress),
    /// The account's ledger was damaged, for this reason.
    LedgerDamaged(Arc<Account>, String),
    /// The account's ledger is a later release's, in this format.
    LedgerNewer(Arc<Account>, u64),
}

/// The API server. A read sees every write that was answered before it began.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// Reads one object.
    async fn get(&self, id: &Id) -> Result<Option<Object>, Error>;

    /// Passes each of a set of objects to `each`, as they all were at one moment.
    async fn list(&self, query: &Query, each: &mut Receiver<'_>) -> Result<(), Error>;

    /// Writes one object, and returns it as stored unless it was deleted.
    async fn write(&self, write: Write) -> Result<Option<Object>, Error>;

    /// What a namespace's pods, claims and Services would be charged, from the objects themselves.
    async fn usage(&self, namespace: &str) -> Result<ResourceList, Error>;

    /// All that a namespace runs. A cluster that stores no pods knows only what they use.
    async fn inventory(&self, namespace: &str) -> Result<Inventory, Error> {
        let mut inventory = Inventory::default();
        inventory.add_usage(&self.usage(namespace).await?);
        Ok(inventory)
    }

    /// The API server's version, which may be a minute old, or the default if it is not known.
    async fn fetch_server_version(&self) -> ServerVersion {
        ServerVersion::default()
    }

    /// Passes each object that a lookup finds to `visit`. A cluster that stores no such objects
    /// finds none.
    async fn look_up(&self, _lookup: Lookup<'_>, _visit: &mut Visitor<'_>) -> Result<(), Error> {
        Ok(())
    }

    /// Whether RBAC gives the user this verb on this account.
    async fn allows(&self, user: &User, verb: Verb, account: &AccountId) -> Result<bool, Error>;

    /// Whether the user may patch every Tenant, as the chart's `allot.notAdmin` checks too. Without
    /// RBAC, every user may.
    async fn is_admin(&self, _user: &User) -> Result<bool, Error> {
        Ok(true)
    }

    /// Whether the user may bind the ClusterRole `role` in `namespace`. Without RBAC, every user may.
    async fn can_bind(&self, _user: &User, _namespace: &str, _role: &str) -> Result<bool, Error> {
        Ok(true)
    }

    /// Records an Event.
    async fn announce(&self, event: Event) -> Result<(), Error>;
}
