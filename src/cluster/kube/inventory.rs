//! Reads what a namespace runs, a page at a time. These are consistent reads, so they miss nothing
//! that is stored.

use jiff::Timestamp;
use kube::core::params::ListParams;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Kube;
use crate::{
    admission::{
        inventory::Inventory,
        workload::{Kind, Workload},
    },
    cluster::{Error, Lookup, wire::Parts, workloads::each},
    kubernetes::{pod::LivePod, service::Service, volume::VolumeClaim},
};

impl Kube {
    /// All that a quota is charged for.
    pub(super) async fn charged_objects(&self, namespace: &str) -> Result<Inventory, Error> {
        let path = |plural| format!("/api/v1/namespaces/{namespace}/{plural}");
        let now = Timestamp::now();
        let mut inventory = Inventory::new(self.refresh_server_version().await);
        self.each_as(path("pods"), |pod: LivePod| inventory.add_pod(&pod, now))
            .await?;
        self.each_as(path("persistentvolumeclaims"), |claim: VolumeClaim| {
            inventory.add_claim(&claim);
        })
        .await?;
        self.each_as(path("services"), |service: Parts<Service>| {
            inventory.add_usage(&service.spec.usage());
        })
        .await?;
        inventory.add_usage(&self.device_usage(namespace).await?);
        Ok(inventory)
    }

    /// Adds the templates of the namespace's workloads, also of those that have no pod now.
    pub(super) async fn add_templates(
        &self,
        namespace: &str,
        inventory: &mut Inventory,
    ) -> Result<(), Error> {
        for kind in Kind::ALL {
            let add = |object: Value| {
                if let Some(workload) = Workload::parse_template(kind, &object) {
                    inventory.add_workload(&workload);
                }
            };
            each(self, Lookup::build_for_kind(kind, namespace), add).await?;
        }
        Ok(())
    }

    async fn each_as<T: DeserializeOwned>(
        &self,
        path: String,
        mut take: impl FnMut(T),
    ) -> Result<(), Error> {
        self.each(path, ListParams::default(), |json| {
            serde_json::from_str(json).map(&mut take)
        })
        .await
    }
}
