//! An API server in memory, for `--standalone` and the simulation: versions, compare-and-swap, and
//! nothing else.
//!
//! It calls no webhook, enforces no quota and allows everyone everything.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use uuid::Uuid;

use super::{Cluster, Error, Event, Query, Receiver, User, Write, default_pool_spec};
use crate::{
    admission::Verb,
    api::DEFAULT_POOL,
    environment::{Limits, Namespace},
    kubernetes::ResourceList,
    ledger::{Account, AccountId, Identity, Loan},
    quota::{ManagedObjectMeta, ManagedQuota, QuotaUpdate, QuotaWrite},
    snapshot::{Id, Kind, Object, ObjectStore, Variant},
};

/// Hears of each write as it lands: the object's id, and the object unless it was deleted.
type Watcher = Box<dyn Fn(&Id, Option<&Object>) + Send + Sync>;

/// The stored objects.
pub struct Memory {
    state: Mutex<State>,
    watcher: Watcher,
    enforces_at_once: bool,
}

#[derive(Default)]
struct State {
    objects: ObjectStore,
    version: u64,
}

impl Memory {
    /// An empty one. `watcher` is called under its lock, and so in the order of the writes.
    pub fn new(watcher: impl Fn(&Id, Option<&Object>) + Send + Sync + 'static) -> Self {
        Self {
            state: Mutex::default(),
            watcher: Box::new(watcher),
            enforces_at_once: false,
        }
    }

    /// Copies each quota's spec to its status as it is written, which in a cluster the quota
    /// controller does later.
    pub fn enforcing_at_once(self) -> Self {
        Self {
            enforces_at_once: true,
            ..self
        }
    }

    /// The objects as they are.
    pub fn read(&self) -> impl std::ops::Deref<Target = ObjectStore> {
        MutexGuard::map(self.state.lock(), |state| &mut state.objects)
    }

    /// Replaces or removes one object, given what is stored, as one write.
    pub fn update(
        &self,
        id: &Id,
        change: impl FnOnce(Option<&Object>) -> Result<Option<Object>, Error>,
    ) -> Result<Option<Object>, Error> {
        let mut state = self.state.lock();
        let old = state.objects.get(id);
        let mut new = change(old)?.map(|new| new.at_version(state.version + 1));
        if let Some(Object::Quota(quota)) = &mut new {
            let generated = Uuid::from_u128(quota.meta.version.into());
            Arc::make_mut(quota).uid = old
                .and_then(ManagedQuota::of)
                .map_or(generated, |old| old.uid);
        }
        state.version += 1;
        match &new {
            Some(new) => state.objects.put(new.clone()),
            None => state.objects.remove(id),
        };
        (self.watcher)(id, new.as_ref());
        Ok(new)
    }

    /// [`Cluster::list`], at once.
    pub fn select(&self, query: &Query) -> Vec<Object> {
        let objects = self.read();
        let all = |kind| {
            objects
                .of_kind(kind)
                .map(|(_, object)| object.clone())
                .collect()
        };
        match query {
            Query::Tenants => all(Kind::Tenant),
            Query::Pools => all(Kind::CapacityPool),
            Query::OpenLoans => {
                let open = objects.all::<Loan>().filter(|loan| !loan.has_ended_label);
                open.cloned().map(Object::Loan).collect()
            }
            Query::LentQuotas => {
                let lent = objects
                    .all::<ManagedQuota>()
                    .filter(|quota| !quota.loans.is_empty());
                lent.cloned().map(Object::Quota).collect()
            }
            Query::Nodes => all(Kind::Node),
            Query::DeviceClasses => all(Kind::DeviceClass),
            Query::ResourceSlices => all(Kind::ResourceSlice),
            Query::Environments(tenant) => objects
                .environments(tenant)
                .cloned()
                .map(Object::Namespace)
                .collect(),
            Query::Within(kind, namespace) => objects
                .of_kind(*kind)
                .filter(|(id, _)| id.namespace == *namespace)
                .map(|(_, it)| it.clone())
                .collect(),
            Query::Quotas(tenant) => {
                let paid = objects
                    .all::<ManagedQuota>()
                    .filter(|quota| quota.meta.payer.as_ref() == Some(tenant));
                paid.cloned().map(Object::Quota).collect()
            }
        }
    }

    /// [`Cluster::write`], at once.
    pub fn apply(&self, write: Write) -> Result<Option<Object>, Error> {
        let (id, version) = write.target();
        self.update(&id, |old| {
            if let Write::Quota(write) = write {
                return self
                    .apply_to_quota(write, old.and_then(ManagedQuota::of))
                    .map(|it| Some(it.into()));
            }
            if old.map_or(0, Object::version) != version {
                return Err(Error::CONFLICT);
            }
            Ok(Some(match (write, old) {
                (Write::Delete(..), _) => return Ok(None),
                (Write::Account(account), Some(_)) => Object::Account(account),
                (Write::LoanStatus(_, status), Some(Object::Loan(old))) => Loan {
                    status: *status,
                    ..Loan::clone(old)
                }
                .into(),
                (Write::LabelEnded(_, has_ended_label), Some(Object::Loan(old))) => Loan {
                    has_ended_label,
                    ..Loan::clone(old)
                }
                .into(),
                (Write::DefaultPool, _) => {
                    let id = Identity {
                        name: DEFAULT_POOL.into(),
                        ..Identity::default()
                    };
                    Account::decode(
                        AccountId::Pool(id.name.clone()),
                        id,
                        1,
                        &default_pool_spec(),
                        &Value::Null,
                    )
                    .into()
                }
                (Write::Regrant(_, grant), Some(Object::Namespace(old))) => Namespace {
                    has_elastic_label: grant.elastic.is_some(),
                    grant: Some(grant),
                    ..Namespace::clone(old)
                }
                .into(),
                (Write::Ungate(_), Some(Object::Namespace(old))) => Namespace {
                    pending: None,
                    status: None,
                    ..Namespace::clone(old)
                }
                .into(),
                (Write::Publish(_, status), Some(Object::Namespace(old))) => Namespace {
                    status: status.map(Arc::new),
                    ..Namespace::clone(old)
                }
                .into(),
                (Write::MarkLimits(meta), Some(Object::Limits(old))) => Limits {
                    meta,
                    ..Limits::clone(old)
                }
                .into(),
                (Write::Limits(limits), _) => limits.into(),
                _ => return Err(Error::CONFLICT),
            }))
        })
    }

    fn apply_to_quota(
        &self,
        write: QuotaWrite,
        stored: Option<&Arc<ManagedQuota>>,
    ) -> Result<ManagedQuota, Error> {
        let mut quota = match stored {
            Some(stored) if stored.has_revision_of(&write.observed) => ManagedQuota::clone(stored),
            None if write.observed.meta.version == 0 => ManagedQuota::default(),
            _ => return Err(Error::CONFLICT),
        };
        match write.update {
            QuotaUpdate::Replace(next) => {
                quota = ManagedQuota {
                    enforced: if self.enforces_at_once {
                        next.render_spec()
                    } else {
                        quota.enforced
                    },
                    used: quota.used,
                    ..*next
                };
            }
            QuotaUpdate::Stamp(stamp) => quota.stamp = Some(stamp),
            QuotaUpdate::Blocked(stamp, blocked) => {
                quota.stamp = Some(stamp);
                quota.blocked = blocked;
            }
            QuotaUpdate::Meta(meta) => {
                quota.meta = ManagedObjectMeta {
                    namespace_uid: meta.namespace_uid,
                    root: meta.root,
                    amended: meta.amended,
                    ..quota.meta
                };
            }
        }
        Ok(quota)
    }
}

#[async_trait]
impl Cluster for Memory {
    async fn get(&self, id: &Id) -> Result<Option<Object>, Error> {
        Ok(self.read().get(id).cloned())
    }

    async fn list(&self, query: &Query, each: &mut Receiver<'_>) -> Result<(), Error> {
        self.select(query).into_iter().for_each(each);
        Ok(())
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, Error> {
        self.apply(write)
    }

    async fn usage(&self, _namespace: &str) -> Result<ResourceList, Error> {
        Ok(ResourceList::default())
    }

    async fn allows(&self, _user: &User, _verb: Verb, _account: &AccountId) -> Result<bool, Error> {
        Ok(true)
    }

    async fn announce(&self, _event: Event) -> Result<(), Error> {
        Ok(())
    }
}
