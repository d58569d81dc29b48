//! The precondition of a quota write, on a real API server.

use std::sync::Arc;

use allotment::{
    cluster::{Cluster as _, Error, Kube, Write},
    kubernetes::{ResourceList, ResourceName},
    ledger::Stamp,
    quota::{ManagedObjectMeta, ManagedQuota, QuotaUpdate, QuotaWrite},
    snapshot::{Id, Kind, Variant},
};
use serde_json::{Value, json};

use crate::harness::{ControlPlane, User, block_on, wait_until, wait_until_eq};

/// A namespace with an `allot` quota, and no controller of Allotment's.
struct Fixture {
    namespace: &'static str,
    admin: &'static User,
}

impl Fixture {
    fn create(namespace: &'static str) -> Self {
        let admin = ControlPlane::shared().admin();
        admin
            .create(
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
            )
            .ok();
        let fixture = Self { namespace, admin };
        fixture.create_quota();
        fixture
    }

    fn create_quota(&self) {
        let absent = Arc::new(ManagedQuota {
            meta: ManagedObjectMeta {
                namespace: self.namespace.into(),
                payer: Some("shop".into()),
                ..ManagedObjectMeta::default()
            },
            ..ManagedQuota::default()
        });
        self.replace(&absent, 5, 1).unwrap();
    }

    fn get_path(&self) -> String {
        format!("namespaces/{}/resourcequotas/allot", self.namespace)
    }

    fn get_json(&self) -> Value {
        self.admin.get(&self.get_path()).ok()
    }

    fn fetch_quota(&self) -> Arc<ManagedQuota> {
        let id = Id::managed(Kind::ResourceQuota, &self.namespace.into());
        let object = block_on(Kube::new(self.admin.client()).get(&id));
        Arc::clone(ManagedQuota::of(&object.unwrap().unwrap()).unwrap())
    }

    fn write(
        &self,
        observed: &Arc<ManagedQuota>,
        update: QuotaUpdate,
    ) -> Result<Arc<ManagedQuota>, Error> {
        let observed = Arc::clone(observed);
        let write = Write::Quota(QuotaWrite { observed, update });
        let stored = block_on(Kube::new(self.admin.client()).write(write))?;
        Ok(Arc::clone(ManagedQuota::of(&stored.unwrap()).unwrap()))
    }

    fn replace(
        &self,
        observed: &Arc<ManagedQuota>,
        pod_count: i64,
        serial: u32,
    ) -> Result<Arc<ManagedQuota>, Error> {
        let hard = ResourceList::from_iter([(ResourceName::PODS, pod_count.into())]);
        let next =
            observed.to_replacement(observed.meta.clone(), hard, Stamp { author: 1, serial });
        self.write(observed, QuotaUpdate::Replace(Box::new(next)))
    }

    fn annotate(&self, key: &str, value: &str) {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        self.admin.patch(&self.get_path(), patch).ok();
    }
}

#[test]
fn a_write_lands_after_a_pod_was_charged_and_returns_that_charge() {
    let fixture = Fixture::create("fenced-busy");
    wait_until_eq("5", || fixture.get_json()["status"]["hard"]["pods"].take());
    let observed = fixture.fetch_quota();
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "fenced-busy"},
        "spec": {"containers": [{"name": "app", "image": "app"}]}
    });
    wait_until("the pod is admitted", || {
        fixture.admin.create(&pod).try_ok()
    });
    assert!(fixture.fetch_quota().meta.version > observed.meta.version);

    let stored = fixture.replace(&observed, 7, 2).unwrap();
    assert_eq!(stored.hard.to_string(), "pods=7");
    assert_eq!(stored.used.to_string(), "pods=1");
}

#[test]
fn a_write_conflicts_with_a_stamp_an_override_or_a_recreation_since_its_read() {
    let fixture = Fixture::create("fenced-stale");
    let observed = fixture.fetch_quota();
    fixture.admin.delete(&fixture.get_path()).ok();
    assert_eq!(fixture.replace(&observed, 9, 2), Err(Error::CONFLICT));
    fixture.create_quota();
    assert_eq!(fixture.fetch_quota().stamp, observed.stamp);
    assert_eq!(fixture.replace(&observed, 9, 2), Err(Error::CONFLICT));

    let observed = fixture.fetch_quota();
    let fence = QuotaUpdate::Stamp(Stamp {
        author: 2,
        serial: 1,
    });
    let stamped = fixture.write(&observed, fence).unwrap();
    assert_eq!(fixture.replace(&observed, 9, 2), Err(Error::CONFLICT));

    fixture.annotate("allot.dev/override", "incident");
    assert_eq!(fixture.replace(&stamped, 9, 2), Err(Error::CONFLICT));
    assert_eq!(fixture.get_json()["spec"]["hard"], json!({"pods": "5"}));
    let stored = fixture.replace(&fixture.fetch_quota(), 9, 2).unwrap();
    assert_eq!(stored.meta.overridden.as_deref(), Some("incident"));
}

#[test]
fn a_quota_without_a_valid_stamp_is_written_at_its_version_and_loses_planted_metadata() {
    let fixture = Fixture::create("fenced-planted");
    wait_until_eq("5", || fixture.get_json()["status"]["hard"]["pods"].take());
    fixture.annotate("allot.dev/stamp", "+1");
    let observed = fixture.fetch_quota();
    let planted = json!({"metadata": {"finalizers": ["example.test/keep"], "labels": {"a": "b"}}});
    fixture.admin.patch(&fixture.get_path(), planted).ok();
    assert_eq!(fixture.replace(&observed, 9, 2), Err(Error::CONFLICT));

    fixture.replace(&fixture.fetch_quota(), 9, 2).unwrap();
    let metadata = fixture.get_json()["metadata"].take();
    assert_eq!(
        [&metadata["finalizers"], &metadata["labels"]["a"]],
        [&Value::Null; 2]
    );
}

#[test]
fn an_invalid_write_is_a_refusal_and_no_conflict() {
    let fixture = Fixture::create("fenced-invalid");
    let result = fixture.replace(&fixture.fetch_quota(), -1, 2);
    assert!(
        matches!(&result, Err(Error::Refused(message)) if message.contains("must be greater than or equal to 0")),
        "{result:?}"
    );
}
