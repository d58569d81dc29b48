//! What users do past admission: overrides, forged quotas and lost ledgers.

use std::time::Duration;

use allotment::{
    api::annotation,
    environment::Namespace,
    snapshot::{Id, Kind},
};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::{TENANTS, Users};

impl Users {
    /// Cuts a Tenant's budget under an override, and removes the annotation.
    pub(super) async fn cut_by_override(&self, tenant: &str) {
        let mut cut = self.edit_tenant(
            tenant,
            &json!({"budget": {"limits.cpu": self.world.sample_range(0..3)}}),
        );
        cut.patch["metadata"]["annotations"][annotation::OVERRIDE] = "drill".into();
        self.send(cut).await;
        self.remove_override(&Id::new(Kind::Tenant, &tenant.into()));
    }

    fn remove_override(&self, id: &Id) {
        let mut document = self.world.document(id);
        let annotations = document
            .as_mut()
            .and_then(|it| it.pointer_mut("/metadata/annotations"));
        let annotations = annotations.and_then(Value::as_object_mut);
        if annotations.is_some_and(|it| it.remove(annotation::OVERRIDE).is_some()) {
            self.world.put("a user", id, document);
        }
    }

    /// Raises a running environment's quota under an override, which is removed once that has been
    /// charged, or sooner.
    pub(super) async fn edit_by_hand(&self, name: &SmolStr) {
        let (world, id) = (&self.world, Id::managed(Kind::ResourceQuota, name));
        let is_running = || {
            world
                .store
                .read()
                .named::<Namespace>(name)
                .is_some_and(|it| it.is_running() && !it.deleting)
        };
        let Some(mut edited) = world.document(&id).filter(|_| is_running()) else {
            return;
        };
        let (added, cpus) = (
            world.sample_range(1..4),
            &mut edited["spec"]["hard"]["limits.cpu"],
        );
        *cpus = (cpus.as_str().unwrap().parse::<i64>().unwrap() + added)
            .to_string()
            .into();
        edited["metadata"]["annotations"][annotation::OVERRIDE] = "drill".into();
        world.checker.lock().allow_manual_edit(name, added);
        world.put("a user", &id, Some(edited));

        world.sleep_up_to(10_000).await;
        // If it is never charged, the schedule never becomes quiescent.
        let waits_for_charge = world.one_in(2);
        while waits_for_charge
            && is_running()
            && world
                .get_quota(name)
                .is_some_and(|it| it.meta.overridden.is_some())
            && !world.checker.lock().is_charged(name)
        {
            world.time.sleep(Duration::from_secs(5)).await;
        }
        self.remove_override(&id);
    }

    /// Creates an `allot` quota where there is none, as a restore or a tenant's user can. It may
    /// have any annotations.
    pub(super) fn create_forged_quota(&self, namespace: &SmolStr) {
        let (world, id) = (&self.world, Id::managed(Kind::ResourceQuota, namespace));
        let Some(stored) = world.store.read().named::<Namespace>(namespace).cloned() else {
            return;
        };
        if stored.deleting || world.stored(&id).is_some() {
            return;
        }
        let (tenant, any_tenant) = (stored.tenant.as_deref(), world.pick(&TENANTS));
        let annotations = json!({
            annotation::NAMESPACE_UID: world.one_in(2).then_some(&stored.id.uid),
            annotation::PAYER: world.pick(&[None, tenant, tenant, Some(any_tenant)]),
            annotation::OVERRIDE: world.one_in(6).then_some("restored"),
            annotation::STAMP: world.checker.lock().get_last_stamp(namespace),
        });
        let hard = match stored.grant.as_ref().filter(|_| world.one_in(2)) {
            Some(grant) => json!(grant.quota),
            None => json!({"limits.cpu": "9"}),
        };
        let spec = json!({"hard": hard, "scopes": world.one_in(6).then_some(["NotTerminating"])});
        let content = json!({"metadata": {"annotations": annotations}, "spec": spec});
        world.count_event("a quota is planted");
        world.put("a user", &id, Some(world.patched(&id, None, &content)));
    }

    /// Removes an account's status, as a restore from a backup does, or damages its ledger.
    pub fn destroy_ledger(&self, id: &Id) {
        let Some(mut document) = self.world.document(id) else {
            return;
        };
        if self.world.one_in(2) {
            document["status"] = json!({});
        } else {
            document["status"]["claims"]["entries"] = "damaged".into();
        }
        self.world.count_event("a ledger is wiped or damaged");
        self.world.put("a user", id, Some(document));
    }
}
