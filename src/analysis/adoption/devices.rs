//! The devices that a namespace claims through Dynamic Resource Allocation.

use std::collections::HashMap;

use crate::{
    analysis::{
        client::ApiClient,
        error::AnalysisError,
        object::{ApiKind, get_name, read_part},
    },
    kubernetes::{
        ResourceList,
        device::{DeviceClaimObject, DeviceClaimTemplate},
        pod::Pod,
    },
};

/// The newest first. A cluster may serve any of them, or none.
const API_VERSIONS: [&str; 3] = [
    "resource.k8s.io/v1",
    "resource.k8s.io/v1beta2",
    "resource.k8s.io/v1beta1",
];

#[derive(Default)]
pub struct DeviceUsage {
    /// What its ResourceClaims are charged.
    pub claimed: ResourceList,
    /// What a claim from each ResourceClaimTemplate is charged.
    templates: HashMap<String, ResourceList>,
}

impl DeviceUsage {
    /// `None` if the user may not list them.
    pub async fn fetch(client: &ApiClient, namespace: &str) -> Result<Option<Self>, AnalysisError> {
        let list = async |kind| client.list_in(kind, namespace).await;
        let mut devices = Self::default();
        let pairs = client.cluster().fetch_charged_pairs().await?;
        for version in API_VERSIONS {
            let claim_kind = ApiKind::new(version, "ResourceClaim", "resourceclaims");
            let template_kind =
                ApiKind::new(version, "ResourceClaimTemplate", "resourceclaimtemplates");
            let (claims, templates) = match tokio::try_join!(list(claim_kind), list(template_kind))
            {
                Err(error) if error.is_not_served() => continue,
                Err(error) if error.is_forbidden() => return Ok(None),
                listed => listed?,
            };
            for claim in &claims {
                devices.claimed.add(
                    &read_part::<DeviceClaimObject>(claim_kind, claim, "")?.compute_usage(&pairs),
                );
            }
            for template in &templates {
                let claim =
                    read_part::<DeviceClaimTemplate>(template_kind, template, "/spec")?.spec;
                let usage = claim.usage().plus(&pairs.sum_by_resource(&claim.usage()));
                devices
                    .templates
                    .insert(get_name(template).to_owned(), usage);
            }
            break;
        }
        Ok(Some(devices))
    }

    /// What is charged for the claims that Kubernetes makes for one pod.
    pub fn of_pod(&self, pod: &Pod) -> ResourceList {
        let claims = pod
            .claim_templates()
            .filter_map(|name| self.templates.get(name.as_str()));
        claims.fold(pod.implied_devices(), |sum, claim| sum.plus(claim))
    }
}
