//! The objects that use what is overdue of a loan.

use std::{cmp::Reverse, time::Duration};

use jiff::Timestamp;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};

use crate::{
    analysis::{
        client::{ApiClient, ignore_forbidden},
        error::AnalysisError,
        object::{ApiKind, get_name, read_part},
    },
    cluster::{Lookup, wire::Parts, workloads},
    kubernetes::{
        ResourceList, ResourceName, device::DeviceClaim, pod::LivePod, service::Service,
        volume::VolumeClaim,
    },
};

/// The most objects that are named for one loan.
const MAX_HOLDERS: usize = 10;

/// The most objects of a kind that is only counted that are read, and the timeout of that request.
const MAX_COUNTED_OBJECTS: u32 = 1_000;
const COUNTED_LIST_TIMEOUT: Duration = Duration::from_secs(10);

const SERVICE: ApiKind = ApiKind::new("v1", "Service", "services");

/// The resources whose objects are costed one by one, which covers their `count/` keys.
const COSTED_RESOURCES: [&str; 4] = [
    "pods",
    "persistentvolumeclaims",
    "services",
    "resourceclaims.resource.k8s.io",
];

/// An object's creation time, and its `KIND/NAME` as kubectl accepts it.
type LoanHolder = (Option<Timestamp>, String);

/// The objects in `namespace` that are charged to a key of `outstanding`, newest first, as far as the
/// user may list them.
pub(super) async fn list_holders(
    client: &ApiClient,
    namespace: &str,
    outstanding: &ResourceList,
) -> Result<Vec<String>, AnalysisError> {
    let mut holders = list_core_holders(client, namespace, outstanding).await?;
    holders.extend(list_device_claim_holders(client, namespace, outstanding).await);
    for key in outstanding.names() {
        holders.extend(
            list_counted(client, namespace, key)
                .await
                .unwrap_or_default(),
        );
    }
    holders.sort_by_key(|(created, name)| (Reverse(*created), name.clone()));
    let omitted_count = holders.len().saturating_sub(MAX_HOLDERS);
    holders.truncate(MAX_HOLDERS);
    let mut names: Vec<_> = holders.into_iter().map(|(_, name)| name).collect();
    if omitted_count > 0 {
        names.push(format!("{omitted_count} more"));
    }
    Ok(names)
}

/// Pods, volume claims and Services.
async fn list_core_holders(
    client: &ApiClient,
    namespace: &str,
    outstanding: &ResourceList,
) -> Result<Vec<LoanHolder>, AnalysisError> {
    let server_version = client.fetch_server_version().await;
    let mut holders = Vec::new();
    for (kind, prefix) in [
        (ApiKind::POD, "pod"),
        (ApiKind::CLAIM, "pvc"),
        (SERVICE, "service"),
    ] {
        let listed = client.list_in(kind, namespace);
        for object in ignore_forbidden(listed.await)?.unwrap_or_default() {
            let usage = match kind {
                ApiKind::POD => {
                    read_part::<LivePod>(kind, &object, "")?.usage(Timestamp::now(), server_version)
                }
                SERVICE => read_part::<Service>(kind, &object, "/spec")?.usage(),
                _ => read_part::<VolumeClaim>(kind, &object, "")?.spec.usage(),
            };
            if !usage.min(outstanding).is_empty() {
                let created = read_part(kind, &object, "/metadata/creationTimestamp")?;
                holders.push((created, format!("{prefix}/{}", get_name(&object))));
            }
        }
    }
    Ok(holders)
}

async fn list_device_claim_holders(
    client: &ApiClient,
    namespace: &str,
    outstanding: &ResourceList,
) -> Vec<LoanHolder> {
    let mut holders = Vec::new();
    let add_holder = |Parts { metadata, spec, .. }: Parts<DeviceClaim>| {
        if !spec.usage().min(outstanding).is_empty() {
            let name = format!("resourceclaim/{}", metadata.name);
            holders.push((metadata.creation_timestamp, name));
        }
    };
    let lookup = Lookup::DeviceClaims { namespace };
    let listed = workloads::each(&client.cluster(), lookup, add_holder).await;
    listed.map(|()| holders).unwrap_or_default()
}

/// The objects that a key such as `count/secrets` counts. Only their metadata is read. `None` for any
/// other key, and for a resource that the user cannot list at version `v1`.
async fn list_counted(
    client: &ApiClient,
    namespace: &str,
    key: &ResourceName,
) -> Option<Vec<LoanHolder>> {
    let resource = key.as_str().strip_prefix("count/");
    let resource = resource.filter(|it| !COSTED_RESOURCES.contains(it))?;
    let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
    let kind = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", ""), plural);
    let api = Api::<DynamicObject>::namespaced_with(client.kube_client().clone(), namespace, &kind);
    let params = ListParams::default().limit(MAX_COUNTED_OBJECTS);
    let listed = tokio::time::timeout(COUNTED_LIST_TIMEOUT, api.list_metadata(&params)).await;
    let holders = listed.ok()?.ok()?.into_iter().map(|object| {
        let name = object.metadata.name.unwrap_or_default();
        let created = object.metadata.creation_timestamp.map(|time| time.0);
        (created, format!("{resource}/{name}"))
    });
    Some(holders.collect())
}
