//! Devices: which extended resources are accelerators, and what a quota charges for a
//! ResourceClaim.

use serde::Deserialize;
use smol_str::SmolStr;

use super::{DevicePairs, ResourceList, ResourceName, or_default};
use crate::quantity::Quantity;

/// All that is under these domains, or their subdomains, is an accelerator unless it is named like
/// a network adapter.
const ACCELERATOR_VENDORS: [&str; 22] = [
    "amd.com",
    "birentech.com",
    "cambricon.com",
    "cerebras.net",
    "enflame.com",
    "furiosa.ai",
    "graphcore.ai",
    "groq.com",
    "habana.ai",
    "hailo.ai",
    "hygon.com",
    "iluvatar.ai",
    "iluvatar.com",
    "kunlunxin.com",
    "metax-tech.com",
    "mthreads.com",
    "nec.com",
    "nvidia.com",
    "rebellions.ai",
    "sambanova.ai",
    "tenstorrent.com",
    "xilinx.com",
];

/// These name much else besides, so only what has one of [`ACCELERATOR_WORDS`] counts. `intel.com`,
/// for one, is the default prefix of every SR-IOV network resource, whatever an admin calls it.
const GENERAL_VENDORS: [&str; 13] = [
    "alibabacloud.com",
    "aliyun.com",
    "amazon.com",
    "amazonaws.com",
    "baidu.com",
    "google.com",
    "huawei.com",
    "ibm.com",
    "intel.com",
    "koordinator.sh",
    "qualcomm.com",
    "tencent.com",
    "volcano.sh",
];

/// How a word that means an accelerator starts.
const ACCELERATOR_WORDS: [&str; 21] = [
    "aiu",
    "ascend",
    "dlb",
    "dsa",
    "fpga",
    "gaudi",
    "gpu",
    "iaa",
    "inferentia",
    "neuron",
    "npu",
    "ppu",
    "qaic",
    "qat",
    "spyre",
    "tpu",
    "vcuda",
    "vgpu",
    "vnpu",
    "vpu",
    "xpu",
];

/// Words that make an accelerator of a name that has a network word too, as `amd.com/gpu_vf` has.
const DECISIVE_WORDS: [&str; 7] = ["aiu", "fpga", "gpu", "mig", "qat", "spyre", "vgpu"];

/// Words that mean a network adapter, and are too short to look for inside other words.
const NETWORK_WORDS: [&str; 21] = [
    "ainic", "bf", "cx", "dpu", "efa", "eni", "eth", "hca", "ib", "ibp", "net", "nic", "nics",
    "rail", "roce", "rocev", "sf", "sfc", "vf", "vfs", "vnic",
];

/// These mean a network adapter anywhere in a name.
const NETWORK_PARTS: [&str; 15] = [
    "bluefield",
    "connectx",
    "dpdk",
    "ethernet",
    "hostdev",
    "infiniband",
    "mellanox",
    "mlnx",
    "mlx",
    "netdev",
    "network",
    "onload",
    "rdma",
    "sriov",
    "vdpa",
];

/// What Kubernetes charges for `allocationMode: All`: the most devices that one claim can be given.
const MAX_DEVICES_PER_CLAIM: i64 = 32;

/// The key that counts ResourceClaims.
const CLAIM_COUNT: ResourceName = ResourceName::new_static("count/resourceclaims.resource.k8s.io");

/// Whether an extended resource, such as `amd.com/gpu`, is an accelerator.
pub(super) fn is_accelerator(resource: &str) -> bool {
    let Some((domain, _)) = resource.split_once('/') else {
        return false;
    };
    let is_under = |vendor: &&str| {
        domain
            .strip_suffix(vendor)
            .is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
    };
    let Some(vendor) = ACCELERATOR_VENDORS
        .into_iter()
        .chain(GENERAL_VENDORS)
        .find(is_under)
    else {
        return false;
    };

    let name = resource.replacen(vendor, "", 1).to_ascii_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphabetic()).collect();
    if words.iter().any(|word| DECISIVE_WORDS.contains(word)) {
        return true;
    }
    if words.iter().any(|word| NETWORK_WORDS.contains(word))
        || NETWORK_PARTS.iter().any(|part| name.contains(part))
    {
        return false;
    }
    ACCELERATOR_VENDORS.contains(&vendor)
        || words.iter().any(|word| {
            ACCELERATOR_WORDS
                .iter()
                .any(|start| word.starts_with(start))
        })
}

/// The parts of a ResourceClaim's spec that decide its cost.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DeviceClaim {
    #[serde(deserialize_with = "or_default")]
    devices: Requests,
}

/// A whole ResourceClaim, as far as that decides its cost.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct DeviceClaimObject {
    #[serde(deserialize_with = "or_default")]
    metadata: ClaimMetadata,
    /// Its spec.
    #[serde(deserialize_with = "or_default")]
    pub spec: DeviceClaim,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ClaimMetadata {
    #[serde(deserialize_with = "or_default")]
    annotations: ClaimAnnotations,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ClaimAnnotations {
    /// `true` on a claim that the scheduler makes for a pod that requests an extended resource.
    #[serde(rename = "resource.kubernetes.io/extended-resource-claim")]
    extended_resource_claim: SmolStr,
}

impl DeviceClaimObject {
    /// What a quota is charged for it by a server that also charges the resources in `pairs`. For a
    /// claim that the scheduler has made, the pod is charged that resource already.
    pub fn compute_usage(&self, pairs: &DevicePairs) -> ResourceList {
        let usage = self.spec.usage();
        if self.metadata.annotations.extended_resource_claim == "true" {
            return usage;
        }
        usage.plus(&pairs.sum_by_resource(&usage))
    }
}

/// A ResourceClaimTemplate's spec.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DeviceClaimTemplate {
    /// The claim that each pod gets.
    #[serde(deserialize_with = "or_default")]
    pub spec: DeviceClaim,
}

/// An entry of a pod's `resourceClaims`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodClaim {
    /// `None` if the pod shares a claim that exists, and is charged, by itself.
    pub resource_claim_template_name: Option<SmolStr>,
    /// The name of that claim.
    pub resource_claim_name: Option<SmolStr>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Requests {
    #[serde(deserialize_with = "or_default")]
    requests: Vec<Request>,
}

/// A request, its `exactly`, or one of its `firstAvailable`. In `v1beta1` a request names its class
/// itself.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    exactly: Option<Box<Self>>,
    #[serde(deserialize_with = "or_default")]
    first_available: Vec<Self>,
    device_class_name: Option<SmolStr>,
    allocation_mode: Option<SmolStr>,
    count: Option<i64>,
}

impl DeviceClaim {
    /// What a quota is charged for this claim, allocated or not, by canonical key.
    pub fn usage(&self) -> ResourceList {
        let claim = ResourceList::from_iter([(CLAIM_COUNT, Quantity::from(1))]);
        self.devices
            .requests
            .iter()
            .fold(claim, |sum, request| sum.plus(&request.usage()))
    }

    /// How many requests and alternatives there are. The work of costing a claim grows with its
    /// square.
    pub fn size(&self) -> usize {
        self.devices
            .requests
            .iter()
            .map(|request| 1 + request.first_available.len())
            .sum()
    }
}

impl Request {
    fn usage(&self) -> ResourceList {
        if self.first_available.is_empty() {
            return self.exactly.as_deref().unwrap_or(self).devices();
        }
        // Any of them may be chosen, so each class is charged its largest.
        self.first_available
            .iter()
            .fold(ResourceList::default(), |most, choice| {
                most.max(&choice.devices())
            })
    }

    fn devices(&self) -> ResourceList {
        let Some(key) = self
            .device_class_name
            .as_deref()
            .and_then(ResourceName::of_device_class)
        else {
            return ResourceList::default();
        };
        let count = match self.allocation_mode.as_deref() {
            None | Some("" | "ExactCount") => self.count.unwrap_or(1).max(1),
            Some("All") => MAX_DEVICES_PER_CLAIM,
            // Kubernetes charges nothing for a mode that it does not know.
            Some(_) => 0,
        };
        ResourceList::from_iter([(key, Quantity::from(count))])
    }
}
