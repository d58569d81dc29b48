//! Reads the objects that no cache holds.

use kube::core::{Request, params::ListParams};

use super::{Kube, WARNINGS, to_decode_error};
use crate::{
    admission::workload::Kind,
    cluster::{Error, Lookup, Visitor},
};

impl Kube {
    /// Passes each object that a lookup finds to `visit`.
    pub(super) async fn find(
        &self,
        lookup: Lookup<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<(), Error> {
        let all = ListParams::default();
        let core = |namespace, plural| format!("/api/v1/namespaces/{namespace}/{plural}");
        let (path, params) = match lookup {
            Lookup::Pods {
                namespace,
                selector,
            } => (core(namespace, "pods"), all.labels(selector)),
            Lookup::Claims { namespace } => (core(namespace, "persistentvolumeclaims"), all),
            Lookup::Warnings { namespace } => (core(namespace, "events"), all.fields(WARNINGS)),
            Lookup::Workloads {
                kind,
                namespace,
                selector,
            } => (workloads(kind, namespace), all.labels(selector)),
            Lookup::DeviceClaims { namespace } => {
                return self.devices(namespace, "resourceclaims", visit).await;
            }
            Lookup::DeviceClaimTemplates { namespace } => {
                return self
                    .devices(namespace, "resourceclaimtemplates", visit)
                    .await;
            }
            Lookup::RuntimeClass(name) => {
                return self
                    .one("/apis/node.k8s.io/v1/runtimeclasses", name, visit)
                    .await;
            }
            Lookup::Workload {
                kind,
                namespace,
                name,
            } => {
                return self.one(&workloads(kind, namespace), name, visit).await;
            }
        };
        self.each(path, params, visit).await
    }

    async fn devices(
        &self,
        namespace: &str,
        plural: &str,
        visit: &mut Visitor<'_>,
    ) -> Result<(), Error> {
        let resource = format!("namespaces/{namespace}/{plural}");
        self.each_in_device_api(&resource, ListParams::default(), visit)
            .await
            .map(drop)
    }

    async fn one(&self, path: &str, name: &str, visit: &mut Visitor<'_>) -> Result<(), Error> {
        let found = self
            .call(Request::new(path).get(name, &<_>::default()))
            .await?;
        found.map_or(Ok(()), |json| visit(&json).map_err(to_decode_error))
    }
}

/// The path of a namespace's workloads of one kind.
fn workloads(kind: Kind, namespace: &str) -> String {
    match kind.group() {
        "" => format!("/api/v1/namespaces/{namespace}/{}", kind.plural()),
        group => format!("/apis/{group}/v1/namespaces/{namespace}/{}", kind.plural()),
    }
}
