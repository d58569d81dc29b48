//! The built-in layer: an environment starts with no compute or storage, and with room for a sane
//! number of objects.

use std::sync::LazyLock;

use crate::{
    kubernetes::{LimitItem, LimitRange, LimitType, ResourceList, ResourceName},
    quantity::Quantity,
};

const LIMITS_GPU: ResourceName = ResourceName::new_static("limits.nvidia.com/gpu");
const REQUESTS_GPU: ResourceName = ResourceName::new_static("requests.nvidia.com/gpu");

/// What costs money is 0 in a budget until an admin says otherwise.
const BUDGET_ZEROS: [ResourceName; 5] = [
    ResourceName::LIMITS_CPU,
    ResourceName::LIMITS_MEMORY,
    ResourceName::REQUESTS_STORAGE,
    REQUESTS_GPU,
    LIMITS_GPU,
];

/// Bounded so that a runaway controller cannot fill etcd, and high enough not to be noticed
/// otherwise.
const COUNTED: [&str; 10] = [
    "count/configmaps",
    "count/cronjobs.batch",
    "count/daemonsets.apps",
    "count/deployments.apps",
    "count/ingresses.networking.k8s.io",
    "count/jobs.batch",
    "count/persistentvolumeclaims",
    "count/secrets",
    "count/services",
    "count/statefulsets.apps",
];

/// The quota of an environment for which nobody names anything.
pub(super) static QUOTA: LazyLock<ResourceList> = LazyLock::new(|| {
    let zeros = BUDGET_ZEROS
        .into_iter()
        .chain([ResourceName::REQUESTS_CPU, ResourceName::REQUESTS_MEMORY]);
    let counts = COUNTED.map(|key| (ResourceName::new_static(key), Quantity::from(512)));
    zeros
        .map(|key| (key, Quantity::ZERO))
        .chain(counts)
        .chain([(ResourceName::PODS, Quantity::from(5120))])
        .collect()
});

/// The built-in LimitRange. A grant leaves out the values that its quota has no need of.
pub(super) static LIMIT_RANGE: LazyLock<LimitRange> = LazyLock::new(|| {
    let compute = |cpu, memory| list([(ResourceName::CPU, cpu), (ResourceName::MEMORY, memory)]);
    let storage = |amount| list([(ResourceName::STORAGE, amount)]);
    let scratch = |amount| list([(ResourceName::EPHEMERAL_STORAGE, amount)]);
    let container = LimitItem {
        min: compute("0", "0"),
        default_request: compute("10m", "10Mi").with_defaults(&scratch("10Mi")),
        default: compute("500m", "1Gi").with_defaults(&scratch("1Gi")),
        max: compute("24", "48Gi"),
        ..LimitItem::new(LimitType::Container)
    };
    let pod = LimitItem {
        min: compute("0", "0"),
        max: compute("48", "64Gi"),
        ..LimitItem::new(LimitType::Pod)
    };
    let claim = LimitItem {
        min: storage("0"),
        max: storage("1Ti"),
        ..LimitItem::new(LimitType::PersistentVolumeClaim)
    };
    [container, pod, claim].into_iter().collect()
});

/// A test pins every value, so one that did not parse would not go unnoticed.
fn list<const N: usize>(entries: [(ResourceName, &str); N]) -> ResourceList {
    entries
        .into_iter()
        .filter_map(|(name, amount)| Some((name, amount.parse().ok()?)))
        .collect()
}

/// A budget with the built-in zeros, except for a pair of which it names either side.
pub(super) fn with_budget_zeros(written: &ResourceList) -> ResourceList {
    let unnamed = BUDGET_ZEROS.into_iter().filter(|key| {
        !key.partner()
            .is_some_and(|partner| written.contains(&partner))
    });
    written.with_defaults(&unnamed.map(|key| (key, Quantity::ZERO)).collect())
}
