//! Kubernetes' quota controller and namespace controller.

use std::{sync::Arc, time::Duration};

use allotment::{
    cluster::Error,
    environment::Namespace,
    snapshot::{Id, Kind},
};
use serde_json::json;
use smol_str::SmolStr;

use crate::{executor::EXTERNAL_PROCESS, faults::Fault, world::World};

/// The quota controller counts every quota again this often, whatever has happened.
pub const RESYNC: Duration = Duration::from_mins(2);

impl World {
    /// Whether objects can be created in the namespace.
    pub fn accepts_content(&self, namespace: &SmolStr) -> Result<(), Error> {
        match self.store.read().named::<Namespace>(namespace) {
            None => Err(Error::CONFLICT),
            Some(namespace) if namespace.deleting => {
                Err(Error::Refused("the namespace is being deleted".into()))
            }
            Some(_) => Ok(()),
        }
    }

    /// The quota controller acts on a new `spec.hard`, some time later.
    pub fn sync_quota_soon(self: &Arc<Self>, namespace: &SmolStr) {
        if self
            .get_quota(namespace)
            .is_some_and(|quota| quota.enforced != quota.render_spec())
        {
            self.recount_after(namespace, self.latency(Fault::SlowKubernetes));
        }
    }

    /// It copies the spec to the status, and counts the pods in its cache. Any other drops out of
    /// `status.used`.
    pub fn recount_after(self: &Arc<Self>, namespace: &SmolStr, delay: Duration) {
        let (world, namespace) = (Arc::clone(self), namespace.clone());
        let at = (self.time.now() + delay).max(*self.quota_controller_resumes_at.lock());
        self.time.call_at(at, move || {
            let Some(quota) = world.get_quota(&namespace) else {
                return;
            };
            let now = world.time.now();
            let used = world.sum_pods(&namespace, |pod| pod.cached_at <= now);
            if used != world.sum_pods(&namespace, |_| true) {
                world.count_event("a recount loses pods");
                world.recount_after(&namespace, RESYNC);
            }
            let used = used.filter(|name, _| quota.hard.contains(name));
            if quota.enforced != quota.render_spec() || quota.used != used {
                world.set_quota_status(&namespace, &used, true);
            }
        });
    }

    /// Marks the namespace. The namespace controller then empties it, in any order, and removes it.
    pub fn delete_namespace(self: &Arc<Self>, name: &SmolStr) {
        if self.accepts_content(name).is_err() {
            return;
        }
        let id = Id::new(Kind::Namespace, name);
        let mark =
            json!({"metadata": {"deletionTimestamp": format!("{:.0}", self.time.time_of_day())}});
        self.put(
            "kubernetes",
            &id,
            Some(self.patched(&id, self.document(&id), &mark)),
        );

        let world = Arc::clone(self);
        self.time.spawn(EXTERNAL_PROCESS, async move {
            let mut content = [None, Some(Kind::ResourceQuota), Some(Kind::LimitRange)];
            world.random.lock().shuffle(&mut content);
            for kind in content {
                world.delay(Fault::SlowKubernetes).await;
                match kind.map(|kind| Id::managed(kind, &id.name)) {
                    None => world.remove_pods(&id.name, |_| true),
                    Some(id) if world.stored(&id).is_none() => {}
                    Some(id) => drop(world.put("kubernetes", &id, None)),
                }
            }
            world.delay(Fault::SlowKubernetes).await;
            world.put("kubernetes", &id, None);
            world.count_event("a namespace is deleted");
        });
    }
}
