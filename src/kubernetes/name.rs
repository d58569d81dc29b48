//! The names of resources and of a quota's keys.
//!
//! Kubernetes has several spellings for one quota key. [`ResourceName::quota_key`] gives the one
//! that Allotment uses, so that two names are equal exactly when they bound the same thing.

use std::fmt;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use super::{device, is_qualified, nearest};
use crate::quantity::Quantity;

const REQUESTS: &str = "requests.";
const LIMITS: &str = "limits.";
const HUGE_PAGES: &str = "hugepages-";
const COUNT: &str = "count/";
/// What follows a StorageClass's name in the keys that bound it.
pub(super) const STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";
/// What follows a DeviceClass's name in the key that bounds it.
const DEVICE_CLASS: &str = ".deviceclass.resource.k8s.io/";
/// What comes before a DeviceClass's name in the extended resource that every class has.
const CLASS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

/// How OpenShift's counts of image streams, images and tags start. Its network adapters share the
/// domain.
const OPENSHIFT_COUNT: &str = "openshift.io/image";

/// What a container may ask for, besides huge pages and names with a domain.
pub(super) const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// Each quota key that needs no slash, huge pages aside, and each retired one, with its canonical
/// spelling.
const SPELLINGS: [(&str, &str); 20] = [
    ("limits.cpu", "limits.cpu"),
    ("limits.memory", "limits.memory"),
    ("limits.ephemeral-storage", "limits.ephemeral-storage"),
    ("requests.cpu", "requests.cpu"),
    ("requests.memory", "requests.memory"),
    ("requests.ephemeral-storage", "requests.ephemeral-storage"),
    ("requests.storage", "requests.storage"),
    ("cpu", "requests.cpu"),
    ("memory", "requests.memory"),
    ("ephemeral-storage", "requests.ephemeral-storage"),
    ("pods", "pods"),
    ("services.loadbalancers", "services.loadbalancers"),
    ("services.nodeports", "services.nodeports"),
    ("configmaps", "count/configmaps"),
    ("persistentvolumeclaims", "count/persistentvolumeclaims"),
    ("replicationcontrollers", "count/replicationcontrollers"),
    ("resourcequotas", "count/resourcequotas"),
    ("secrets", "count/secrets"),
    ("services", "count/services"),
    (
        "count/ingresses.extensions",
        "count/ingresses.networking.k8s.io",
    ),
];

/// The counts of Kubernetes' own namespaced kinds, and `count/namespaces`, which a tenant's budget
/// enforces.
const COUNTS: [&str; 31] = [
    "count/configmaps",
    "count/controllerrevisions.apps",
    "count/cronjobs.batch",
    "count/csistoragecapacities.storage.k8s.io",
    "count/daemonsets.apps",
    "count/deployments.apps",
    "count/endpoints",
    "count/endpointslices.discovery.k8s.io",
    "count/horizontalpodautoscalers.autoscaling",
    "count/ingresses.networking.k8s.io",
    "count/jobs.batch",
    "count/leases.coordination.k8s.io",
    "count/limitranges",
    "count/namespaces",
    "count/networkpolicies.networking.k8s.io",
    "count/persistentvolumeclaims",
    "count/poddisruptionbudgets.policy",
    "count/pods",
    "count/podtemplates",
    "count/replicasets.apps",
    "count/replicationcontrollers",
    "count/resourceclaims.resource.k8s.io",
    "count/resourceclaimtemplates.resource.k8s.io",
    "count/resourcequotas",
    "count/rolebindings.rbac.authorization.k8s.io",
    "count/roles.rbac.authorization.k8s.io",
    "count/secrets",
    "count/serviceaccounts",
    "count/services",
    "count/statefulsets.apps",
    "count/volumesnapshots.snapshot.storage.k8s.io",
];

/// The name of a resource (`cpu`) or a quota key (`limits.cpu`). It is cheap to clone, and ordered
/// as its text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ResourceName(SmolStr);

impl ResourceName {
    pub const LIMITS_CPU: Self = Self::new_static("limits.cpu");
    pub const LIMITS_MEMORY: Self = Self::new_static("limits.memory");
    pub const REQUESTS_CPU: Self = Self::new_static("requests.cpu");
    pub const REQUESTS_MEMORY: Self = Self::new_static("requests.memory");
    pub const REQUESTS_STORAGE: Self = Self::new_static("requests.storage");
    pub const PODS: Self = Self::new_static("pods");
    pub const COUNT_PODS: Self = Self::new_static("count/pods");
    pub const NAMESPACES: Self = Self::new_static("count/namespaces");
    pub const CPU: Self = Self::new_static("cpu");
    pub const MEMORY: Self = Self::new_static("memory");
    pub const EPHEMERAL_STORAGE: Self = Self::new_static("ephemeral-storage");
    pub const STORAGE: Self = Self::new_static("storage");

    /// A name for a constant, unchecked.
    pub const fn new_static(name: &'static str) -> Self {
        Self(SmolStr::new_static(name))
    }

    /// The name as Kubernetes stored it, unchecked.
    pub fn verbatim(name: &str) -> Self {
        Self(name.into())
    }

    /// A key that a ResourceQuota accepts, in its canonical spelling.
    pub fn quota_key(key: &str) -> Result<Self, NameError> {
        if let Some((_, canonical)) = SPELLINGS.iter().find(|(spelling, _)| *spelling == key) {
            return Ok(Self::new_static(canonical));
        }
        if let Some(count) = COUNTS.iter().find(|count| **count == key) {
            return Ok(Self::new_static(count));
        }
        let name = Self::verbatim(key);
        // Only newer releases count this spelling. They all count the class's own key, and against
        // that also the claim that the scheduler makes for a pod which asks for the resource.
        if !name.is_limit()
            && let Some(class_key) = name.implied_device_class()
        {
            return Ok(class_key);
        }
        let bare = key == name.resource() && (name.is_huge_pages() || name.is_extended());
        let canonical = if bare { name.requests_key() } else { name };
        let known = key.contains('/') || (canonical.is_huge_pages() && !key.starts_with(LIMITS));
        if known && is_qualified(key) && is_qualified(canonical.as_str()) {
            Ok(canonical)
        } else {
            Err(NameError {
                key: key[..key.floor_char_boundary(NameError::SHOWN)].into(),
            })
        }
    }

    /// The key that bounds a DeviceClass; `None` if the class's name is invalid, or too long to be
    /// part of a key.
    pub fn of_device_class(class: &str) -> Option<Self> {
        let key = format_smolstr!("{class}{DEVICE_CLASS}devices");
        is_qualified(&key).then_some(Self(key))
    }

    /// The key of the class, if this is the extended resource that a DeviceClass has by its name,
    /// or a key for that.
    pub fn implied_device_class(&self) -> Option<Self> {
        Self::of_device_class(self.resource().strip_prefix(CLASS_RESOURCE)?)
    }

    /// Whether this is the key that bounds a DeviceClass.
    pub fn is_device_class(&self) -> bool {
        self.0
            .split_once(DEVICE_CLASS)
            .is_some_and(|(_, bound)| bound == "devices")
    }

    /// Whether this is an accelerator, or the key of one or of a DeviceClass: what is 0 unless it
    /// is budgeted.
    pub fn is_device(&self) -> bool {
        self.is_device_class() || (self.is_extended() && device::is_accelerator(self.resource()))
    }

    /// The canonical key of the usage that Kubernetes counts against this key of a stored quota.
    pub fn charged_as(&self) -> Self {
        // People mean requests by a bare `nvidia.com/gpu`, but Kubernetes counts nothing against
        // it.
        if self.is_extended() {
            self.clone()
        } else {
            Self::quota_key(&self.0).unwrap_or_else(|_| self.clone())
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name without `requests.` or `limits.`.
    pub fn resource(&self) -> &str {
        self.0
            .strip_prefix(REQUESTS)
            .or_else(|| self.0.strip_prefix(LIMITS))
            .unwrap_or(&self.0)
    }

    /// The quota key for requests of this resource.
    pub fn requests_key(&self) -> Self {
        match self.resource() {
            "cpu" => Self::REQUESTS_CPU,
            "memory" => Self::REQUESTS_MEMORY,
            "ephemeral-storage" => Self::new_static("requests.ephemeral-storage"),
            other => Self(format_smolstr!("{REQUESTS}{other}")),
        }
    }

    /// The quota key for limits of this resource.
    pub fn limits_key(&self) -> Self {
        match self.resource() {
            "cpu" => Self::LIMITS_CPU,
            "memory" => Self::LIMITS_MEMORY,
            "ephemeral-storage" => Self::new_static("limits.ephemeral-storage"),
            other => Self(format_smolstr!("{LIMITS}{other}")),
        }
    }

    /// The other side of a `requests.` and `limits.` pair.
    pub fn partner(&self) -> Option<Self> {
        if !(self.is_compute() || self.is_extended()) {
            None
        } else if self.0.starts_with(REQUESTS) {
            Some(self.limits_key())
        } else {
            self.0.starts_with(LIMITS).then(|| self.requests_key())
        }
    }

    /// Whether this quota key is the `limits.` side of a pair.
    pub fn is_limit(&self) -> bool {
        self.as_str().starts_with("limits.")
    }

    /// Whether this is an extended resource such as `nvidia.com/gpu`, or a key for one.
    pub fn is_extended(&self) -> bool {
        let resource = self.resource();
        !is_native(resource)
            && !resource.starts_with(COUNT)
            && !resource.starts_with(OPENSHIFT_COUNT)
            && !resource.contains(STORAGE_CLASS)
            && !resource.contains(DEVICE_CLASS)
    }

    pub(super) fn is_compute(&self) -> bool {
        COMPUTE.contains(&self.resource())
    }

    /// Whether this is one of the two resources that every running container uses.
    pub(super) fn is_cpu_or_memory(&self) -> bool {
        matches!(self.as_str(), "cpu" | "memory")
    }

    pub(super) fn is_huge_pages(&self) -> bool {
        self.resource().starts_with(HUGE_PAGES) && !self.0.contains('/')
    }

    /// The size of a page, if this names huge pages of a size that can exist.
    pub(super) fn page_size(&self) -> Option<Quantity> {
        let size: Quantity = self.resource().strip_prefix(HUGE_PAGES)?.parse().ok()?;
        (size > Quantity::ZERO && size.is_integer()).then_some(size)
    }

    /// Whether a container may have a limit for this resource above its request.
    pub fn can_overcommit(&self) -> bool {
        is_native(&self.0) && !self.is_huge_pages()
    }

    /// Whether a container may name this resource.
    pub(super) fn suits_container(&self) -> bool {
        if self.0.contains('/') {
            is_qualified(&self.0) && (is_native(&self.0) || self.takes_integers_only())
        } else {
            is_qualified(&self.0)
                && (COMPUTE.contains(&self.as_str()) || self.0.starts_with(HUGE_PAGES))
        }
    }

    /// Whether pods, volume claims or device claims are charged to this canonical key.
    pub fn follows_workloads(&self) -> bool {
        let counts = [
            "count/pods",
            "count/persistentvolumeclaims",
            "count/resourceclaims.resource.k8s.io",
        ];
        self.node_resource().is_some()
            || self.is_device_class()
            || self.0.contains(STORAGE_CLASS)
            || *self == Self::REQUESTS_STORAGE
            || counts.contains(&self.as_str())
    }

    /// Whether Kubernetes refuses a fraction of this.
    pub fn takes_integers_only(&self) -> bool {
        if self.0.contains('/') {
            !is_native(&self.0)
                && !self.0.starts_with(REQUESTS)
                && is_qualified(&format!("{REQUESTS}{self}"))
        } else {
            !(self.is_compute() || self.is_huge_pages() || self.resource() == "storage")
        }
    }

    /// Whether this valid, canonical key bounds nothing, which is nearly always a typo.
    ///
    /// Kubernetes ignores `limits.` of an extended resource too, but a grant pairs it with the
    /// `requests.` that counts.
    pub fn enforces_nothing(&self) -> bool {
        let key = self.as_str();
        if !key.contains('/') {
            self.is_huge_pages() && self.page_size().is_none()
        } else if let Some(counted) = key.strip_prefix(COUNT) {
            // A custom resource's group has a dot. It cannot be checked, except for being a near
            // miss of a known one.
            let custom = counted
                .split_once('.')
                .is_some_and(|(_, group)| group.contains('.'));
            !COUNTS.contains(&key)
                && (!custom
                    || COUNTS
                        .iter()
                        .any(|known| strsim::osa_distance(key, known) <= 2))
        } else if let Some((_, bound)) = key.split_once(STORAGE_CLASS) {
            !matches!(bound, "requests.storage" | "persistentvolumeclaims")
        } else if let Some((_, bound)) = key.split_once(DEVICE_CLASS) {
            bound != "devices"
        } else {
            !self.is_extended() && !key.starts_with(OPENSHIFT_COUNT)
        }
    }

    /// The known key that this one is most likely a typo for.
    pub fn likely_meant(&self) -> Option<&'static str> {
        likely_meant(&self.0)
    }

    /// The entry of a node's `allocatable` that this key draws on, if nodes report one.
    pub fn node_resource(&self) -> Option<&str> {
        (self.is_compute() || self.is_huge_pages() || self.is_extended() || self.0 == "pods")
            .then(|| self.resource())
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A key that a ResourceQuota does not accept. It displays the nearest one that it does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NameError {
    key: SmolStr,
}

impl NameError {
    /// How many bytes of the key are kept: enough to recognise it, however long it was.
    const SHOWN: usize = 100;
}

impl fmt::Display for NameError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.key.as_str();
        write!(f, "{key:?} is not a quota key; ")?;
        if let Some(size) = key
            .strip_prefix("limits.hugepages-")
            .filter(|size| is_qualified(size))
        {
            write!(f, "did you mean requests.hugepages-{size}?")
        } else if let Some(meant) = likely_meant(key) {
            write!(f, "did you mean {meant}?")
        } else {
            f.write_str(
                "write one such as limits.cpu, requests.storage, pods or count/deployments.apps",
            )
        }
    }
}

impl std::error::Error for NameError {}

fn likely_meant(key: &str) -> Option<&'static str> {
    match key {
        "storage" | "limits.storage" => return Some("requests.storage"),
        "gpu" | "gpus" | "requests.gpu" | "limits.gpu" => return Some("requests.nvidia.com/gpu"),
        _ => {}
    }
    // People leave out `count/` and the group, so counts are compared by their kind alone.
    let kind = |key| -> &str {
        let counted = str::strip_prefix(key, COUNT).unwrap_or(key);
        counted.split_once('.').map_or(counted, |(kind, _)| kind)
    };
    let count = || {
        let meant = nearest(kind(key), COUNTS.map(kind))?;
        COUNTS.into_iter().find(|count| kind(count) == meant)
    };
    let plain = || nearest(key, SPELLINGS.map(|(spelling, _)| spelling));
    if key.starts_with(COUNT) {
        count()
    } else {
        plain().or_else(count)
    }
}

/// Whether Kubernetes defines this resource itself.
fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}
