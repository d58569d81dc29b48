//! One replica's copy of the objects that it follows.
//!
//! Watches feed it, so it may be behind. It never goes back to an older version of an object,
//! except after a relist. Versions are compared as numbers, which they are on every API server that
//! etcd backs.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use jiff::Timestamp;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::Serialize;
use smol_str::SmolStr;
use tokio::sync::Notify;

use crate::{
    grant::{Elastic, Grant, digest},
    kubernetes::{LimitRange, ResourceList},
    quota::ManagedQuota,
    snapshot::{Id, Kind, Object, ObjectStore, foreign},
};

/// One object appeared, changed or went.
#[derive(Clone, Debug)]
pub struct Change {
    /// What the cache had.
    pub old: Option<Object>,
    /// What it has now.
    pub new: Option<Object>,
}

/// The objects, and the changes to them that the controller has yet to hear of.
#[derive(Debug, Default)]
pub struct Cache {
    objects: RwLock<ObjectStore>,
    /// `None` until someone listens.
    changes: Mutex<Option<Vec<Change>>>,
    /// The environments in which a controller has told of a refusal.
    refused: Mutex<BTreeSet<SmolStr>>,
    changed: Notify,
    shared: Mutex<Interners>,
    /// Every change to a Tenant up to this version is here.
    tenants_through: AtomicU64,
}

impl Cache {
    /// The objects. Watches wait while the guard lives.
    pub fn read(&self) -> RwLockReadGuard<'_, ObjectStore> {
        self.objects.read()
    }

    /// Takes an object from a watch.
    pub fn put(&self, object: Object) {
        let (kind, version) = (object.id().kind, object.version());
        self.put_if(object, |old, new| {
            old.is_none_or(|old| old.version() <= new.version())
        });
        if kind == Kind::Tenant {
            self.tenants_through.store(version, Ordering::SeqCst);
        }
    }

    /// Whether it has every change to any Tenant up to this version.
    pub fn has_tenants_through(&self, version: u64) -> bool {
        self.tenants_through.load(Ordering::SeqCst) >= version
    }

    /// Takes an object from a list, whatever its version: after a restore of etcd, versions start
    /// lower.
    pub fn put_listed(&self, object: Object) {
        if object.id().kind == Kind::Tenant {
            self.tenants_through.store(0, Ordering::SeqCst);
        }
        self.put_if(object, |_, _| true);
    }

    /// Takes what a read or a write returned, ahead of the watch. It adds nothing: the watch may
    /// have reported the object's deletion already, and then would never remove it.
    pub fn observe(&self, object: &Object) {
        let newer = |old: Option<&Object>, new: &Object| {
            old.is_some_and(|old| old.version() < new.version())
        };
        if newer(self.read().get(&object.id()), object) {
            self.put_if(object.clone(), newer);
        }
    }

    /// The copy that is here if it equals `read`, and else `read`. Many reviews at once may each
    /// hold a long list, and so hold little more than pointers.
    pub fn own_copy(&self, read: Object) -> Object {
        match self.read().get(&read.id()) {
            Some(own) if is_same(own, &read) => own.clone(),
            _ => read,
        }
    }

    /// Takes a deletion from a watch.
    pub fn remove(&self, id: &Id) {
        let mut objects = self.objects.write();
        if let Some(old) = objects.remove(id) {
            self.record(Change {
                old: Some(old),
                new: None,
            });
        }
    }

    /// Takes note that a user's own quota or LimitRange is too large to keep. Reviews in its
    /// namespace then read afresh.
    pub(super) fn leave_out(&self, id: &Id) {
        self.objects.write().mark_partial(&id.namespace);
        self.remove(id);
    }

    /// Takes a count of what a namespace uses, beside what its quota stated.
    pub fn record_count(&self, quota: &ManagedQuota, counted: &ResourceList, now: Timestamp) {
        self.objects
            .write()
            .undercounts
            .record_count(quota, counted, now);
    }

    /// Removes the objects of one kind that a complete list did not have.
    pub fn retain(&self, kind: Kind, listed: &BTreeSet<Id>) {
        let gone: Vec<_> = self
            .read()
            .of_kind(kind)
            .map(|(id, _)| id)
            .filter(|id| !listed.contains(id))
            .cloned()
            .collect();
        for id in &gone {
            self.remove(id);
        }
    }

    /// The changes since the last call, oldest first. The first call reports every object as new.
    pub fn take_changes(&self) -> Vec<Change> {
        let objects = self.read();
        self.changes.lock().replace(Vec::new()).unwrap_or_else(|| {
            let all = Kind::CORE
                .into_iter()
                .chain(Kind::RBAC)
                .flat_map(|kind| objects.of_kind(kind));
            all.map(|(_, object)| Change {
                old: None,
                new: Some(object.clone()),
            })
            .collect()
        })
    }

    /// Takes note that something was refused in a namespace.
    pub(super) fn record_refusal(&self, namespace: &SmolStr) {
        if self
            .read()
            .get(&Id::new(Kind::Namespace, namespace))
            .is_some()
        {
            self.refused.lock().insert(namespace.clone());
            self.changed.notify_one();
        }
    }

    /// The environments in which that has happened since the last call.
    pub fn take_refusals(&self) -> BTreeSet<SmolStr> {
        std::mem::take(&mut self.refused.lock())
    }

    /// Waits until there may be changes to take.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    fn put_if(&self, mut object: Object, replaces: impl Fn(Option<&Object>, &Object) -> bool) {
        // Before it is shared, since the interner would hold on to it.
        foreign::empty_if_outsize(&mut object);
        let has_room = foreign::has_room(&self.read(), &object);
        if !has_room {
            return self.leave_out(&object.id());
        }
        self.share(&mut object);
        let mut objects = self.objects.write();
        let old = objects.get(&object.id());
        if !old.is_some_and(|old| is_same(old, &object)) && replaces(old, &object) {
            let old = objects.put(object.clone());
            self.record(Change {
                old,
                new: Some(object),
            });
        }
    }

    /// Called under the write lock, so that changes are recorded in the order in which they were
    /// made.
    fn record(&self, change: Change) {
        if let Some(changes) = self.changes.lock().as_mut() {
            changes.push(change);
            self.changed.notify_one();
        }
    }

    /// A grant, `spec.hard` and `status.hard` are mostly equal, and so are the grants of one
    /// profile, and the defaults of many tenants: keep one copy.
    fn share(&self, object: &mut Object) {
        let shared = &mut *self.shared.lock();
        match object {
            Object::Account(account) => {
                Arc::make_mut(account).share_grants(|grant| shared.share_grant(grant));
            }
            Object::Namespace(namespace) => {
                if let Some(grant) = &mut Arc::make_mut(namespace).grant {
                    shared.share_grant(grant);
                }
            }
            Object::Quota(quota) => {
                let quota = Arc::make_mut(quota);
                for list in [&mut quota.hard, &mut quota.enforced, &mut quota.used] {
                    shared.lists.share(list);
                }
            }
            Object::Limits(limits) => Arc::make_mut(limits)
                .items
                .iter_mut()
                .for_each(|items| shared.ranges.share(items)),
            Object::Loan(_)
            | Object::Node(_)
            | Object::DeviceClass(_)
            | Object::ResourceSlice(_)
            | Object::Rbac(_) => {}
        }
    }
}

/// Whether there is no news in `new`, as after a node's heartbeat, and for nearly all of a relist.
fn is_same(old: &Object, new: &Object) -> bool {
    match (old, new) {
        (Object::Namespace(old), Object::Namespace(new)) => old == new,
        (Object::Loan(old), Object::Loan(new)) => old == new,
        (Object::Quota(old), Object::Quota(new)) => old == new,
        (Object::Limits(old), Object::Limits(new)) => old == new,
        (Object::Node(old), Object::Node(new)) => old == new,
        (Object::DeviceClass(old), Object::DeviceClass(new)) => old == new,
        (Object::ResourceSlice(old), Object::ResourceSlice(new)) => old == new,
        (Object::Rbac(old), Object::Rbac(new)) => old == new,
        _ => false,
    }
}

/// A value whose clones share their memory.
trait Shared: Clone + Eq + Serialize {
    fn is_in_use(&self) -> bool;
}

impl Shared for ResourceList {
    fn is_in_use(&self) -> bool {
        self.is_shared()
    }
}

impl Shared for LimitRange {
    fn is_in_use(&self) -> bool {
        self.is_shared()
    }
}

impl Shared for Arc<Elastic> {
    fn is_in_use(&self) -> bool {
        Self::strong_count(self) > 1
    }
}

#[derive(Debug, Default)]
struct Interners {
    lists: Interner<ResourceList>,
    ranges: Interner<LimitRange>,
    elastics: Interner<Arc<Elastic>>,
}

impl Interners {
    fn share_grant(&mut self, grant: &mut Grant) {
        self.lists.share(&mut grant.quota);
        self.ranges.share(&mut grant.limit_range);
        if let Some(elastic) = &mut grant.elastic {
            self.elastics.share(elastic);
        }
    }
}

#[derive(Debug, Default)]
struct Interner<T> {
    /// By digest, so that `1Gi` never stands in for someone else's equal `1073741824`.
    values: HashMap<String, T>,
    /// The size at which to drop the values that nothing else holds.
    sweep_at: usize,
}

impl<T: Shared> Interner<T> {
    fn share(&mut self, value: &mut T) {
        let key = digest(value);
        if let Some(known) = self.values.get(&key).filter(|known| *known == value) {
            *value = known.clone();
            return;
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|_, known| known.is_in_use());
            self.sweep_at = self.values.len() * 5 / 4 + 64;
        }
        self.values.insert(key, value.clone());
    }
}

#[cfg(test)]
mod tests;
