//! What a quota charges for a volume claim, and whether Kubernetes admits it.

use serde::Deserialize;
use smol_str::SmolStr;

use super::{
    Fault, LimitField, LimitRange, LimitType, ResourceList, ResourceName,
    fault::{Setting, Side, Subject},
    name::STORAGE_CLASS,
    or_default,
    pod::Requirements,
};
use crate::quantity::Quantity;

/// The parts of a PersistentVolumeClaim's spec that decide its cost.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeClaimSpec {
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
    storage_class_name: Option<SmolStr>,
    /// `status.allocatedResources`, which stays high when a request is lowered after a failed
    /// expansion.
    #[serde(skip)]
    allocated: Quantity,
}

/// A whole PersistentVolumeClaim, or the template from which a controller makes one for each pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Written")]
pub struct VolumeClaim {
    name: SmolStr,
    pub spec: VolumeClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    #[serde(deserialize_with = "or_default")]
    metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    spec: VolumeClaimSpec,
    #[serde(deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: SmolStr,
    #[serde(deserialize_with = "or_default")]
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    /// The older way to name a class. It still wins over `storageClassName`.
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    storage_class: Option<SmolStr>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocated_resources: ResourceList,
}

impl From<Written> for VolumeClaim {
    fn from(
        Written {
            metadata,
            spec,
            status,
        }: Written,
    ) -> Self {
        let spec = VolumeClaimSpec {
            storage_class_name: metadata
                .annotations
                .storage_class
                .or(spec.storage_class_name),
            allocated: status.allocated_resources.amount(&ResourceName::STORAGE),
            resources: spec.resources,
        };
        Self {
            name: metadata.name,
            spec,
        }
    }
}

impl VolumeClaim {
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl VolumeClaimSpec {
    /// Why these LimitRanges, as stored, reject this claim. Only a claim's requests are bounded.
    pub fn faults(&self, limit_ranges: &[LimitRange]) -> Vec<Fault> {
        let items = limit_ranges
            .iter()
            .filter_map(|range| range.item(&LimitType::PersistentVolumeClaim));
        let bounds = items.flat_map(|item| {
            item.values(LimitField::Min)
                .chain(item.values(LimitField::Max))
        });
        let requests = self.resources.requests.round_up_to_milli();
        bounds
            .filter_map(|bound| {
                let request = requests.get(&bound.resource);
                let request = request.map(|amount| Setting {
                    side: Side::Request,
                    amount,
                    defaulted: false,
                });
                Fault::against_bound(&Subject::Claim, Side::Request, request, &bound)
            })
            .collect()
    }

    /// What a quota is charged for this claim as it stands, by canonical key.
    pub fn usage(&self) -> ResourceList {
        let one = Quantity::from(1);
        let storage = self
            .resources
            .requests
            .amount(&ResourceName::STORAGE)
            .max(self.allocated)
            .ceil();
        let by_class = self
            .storage_class_name
            .iter()
            .filter(|class| !class.is_empty())
            .flat_map(|class| {
                [
                    ("persistentvolumeclaims", one),
                    ("requests.storage", storage),
                ]
                .map(|(key, amount)| {
                    (
                        ResourceName::verbatim(&format!("{class}{STORAGE_CLASS}{key}")),
                        amount,
                    )
                })
            });
        [
            (
                ResourceName::new_static("count/persistentvolumeclaims"),
                one,
            ),
            (ResourceName::REQUESTS_STORAGE, storage),
        ]
        .into_iter()
        .chain(by_class)
        .collect()
    }
}
