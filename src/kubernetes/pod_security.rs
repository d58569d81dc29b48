//! The Pod Security Standards, evaluated on a pod or a pod template.
//!
//! The rules differ between Kubernetes releases. These allow only what every release from 1.30 on
//! allows, so a pod that passes here is admitted by all of them.

use serde_json::Value;

/// The namespace label that selects the level which the API server enforces.
pub const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";

const APPARMOR_ANNOTATION_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
const CONFINED_PROFILE_TYPES: &str = "RuntimeDefault Localhost";
const SELINUX_TYPES: &str = "container_t container_init_t container_kvm_t";
const BASELINE_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
const SAFE_SYSCTLS: &str = "kernel.shm_rmid_forced net.ipv4.ip_local_port_range \
    net.ipv4.ip_local_reserved_ports net.ipv4.ip_unprivileged_port_start net.ipv4.ping_group_range \
    net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes \
    net.ipv4.tcp_keepalive_time net.ipv4.tcp_syncookies";
const RESTRICTED_VOLUME_SOURCES: &str =
    "configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret";

/// A Pod Security level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[expect(missing_docs, reason = "they are Kubernetes' levels")]
pub enum Level {
    #[default]
    Privileged,
    Baseline,
    Restricted,
}

impl Level {
    /// The value of [`ENFORCE_LABEL`].
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }

    /// The first field of `pod`, an object with `metadata` and `spec`, that this level forbids.
    pub fn find_violation(self, pod: &Value) -> Option<&'static str> {
        let pod = PodFields::new(pod);
        match self {
            Self::Privileged => None,
            Self::Baseline => pod.find_baseline_violation(),
            Self::Restricted => pod
                .find_baseline_violation()
                .or_else(|| pod.find_restricted_violation()),
        }
    }
}

struct PodFields<'a> {
    annotations: &'a Value,
    spec: &'a Value,
    containers: Vec<&'a Value>,
}

impl<'a> PodFields<'a> {
    fn new(pod: &'a Value) -> Self {
        let spec = &pod["spec"];
        let lists = ["containers", "initContainers", "ephemeralContainers"].into_iter();
        Self {
            annotations: &pod["metadata"]["annotations"],
            spec,
            containers: lists.flat_map(|list| iter_items(&spec[list])).collect(),
        }
    }

    /// Whether `predicate` holds for the `securityContext` of any container.
    fn any_container_context(&self, predicate: impl Fn(&Value) -> bool) -> bool {
        let mut containers = self.containers.iter();
        containers.any(|container| predicate(&container["securityContext"]))
    }

    /// Whether `predicate` holds for the `securityContext` of the pod or of any container.
    fn any_context(&self, predicate: impl Fn(&Value) -> bool) -> bool {
        predicate(&self.spec["securityContext"]) || self.any_container_context(predicate)
    }

    fn adds_capability_outside(&self, allowed: &str) -> bool {
        self.any_container_context(|context| {
            iter_items(&context["capabilities"]["add"]).any(|name| is_outside(name, allowed))
        })
    }

    /// Whether a container has no `field` in its `securityContext`, and inherits none from the pod.
    fn lacks_inherited_field(&self, field: &str) -> bool {
        self.spec["securityContext"][field].is_null()
            && self.any_container_context(|context| context[field].is_null())
    }

    fn has_unconfined_apparmor_annotation(&self) -> bool {
        let mut annotations = self.annotations.as_object().into_iter().flatten();
        annotations.any(|(key, profile)| {
            key.starts_with(APPARMOR_ANNOTATION_PREFIX)
                && is_outside(profile, "runtime/default")
                && !profile
                    .as_str()
                    .is_some_and(|it| it.starts_with("localhost/"))
        })
    }

    fn find_baseline_violation(&self) -> Option<&'static str> {
        let (spec, containers) = (self.spec, || self.containers.iter());
        let is_unconfined = |field: &str| {
            self.any_context(|it| is_outside(&it[field]["type"], CONFINED_PROFILE_TYPES))
        };
        let has_host_path = iter_items(&spec["volumes"]).any(|it| !it["hostPath"].is_null());
        let mut ports = containers().flat_map(|it| iter_items(&it["ports"]));
        let mut sysctls = iter_items(&spec["securityContext"]["sysctls"]);
        let has_custom_selinux = self.any_context(|context| {
            let options = &context["seLinuxOptions"];
            is_outside(&options["type"], SELINUX_TYPES)
                || is_set(&options["user"])
                || is_set(&options["role"])
        });
        find_first_violated([
            ("hostNetwork", spec["hostNetwork"] == true),
            ("hostPID", spec["hostPID"] == true),
            ("hostIPC", spec["hostIPC"] == true),
            (
                "hostCgroupNamespace",
                containers().any(|it| it["hostCgroupNamespace"] == true),
            ),
            ("hostPath", has_host_path),
            (
                "hostPort",
                ports.any(|it| it["hostPort"].as_i64().unwrap_or(0) != 0),
            ),
            ("host", containers().any(|it| has_handler_host(it))),
            (
                "hostProcess",
                self.any_context(|it| it["windowsOptions"]["hostProcess"] == true),
            ),
            (
                "privileged",
                self.any_container_context(|it| it["privileged"] == true),
            ),
            (
                "capabilities",
                self.adds_capability_outside(BASELINE_CAPABILITIES),
            ),
            (
                "procMount",
                self.any_container_context(|it| is_outside(&it["procMount"], "Default")),
            ),
            (
                "appArmorProfile",
                is_unconfined("appArmorProfile") || self.has_unconfined_apparmor_annotation(),
            ),
            ("seccompProfile", is_unconfined("seccompProfile")),
            ("seLinuxOptions", has_custom_selinux),
            (
                "sysctls",
                sysctls.any(|it| is_outside(&it["name"], SAFE_SYSCTLS)),
            ),
        ])
    }

    fn find_restricted_violation(&self) -> Option<&'static str> {
        let is_linux = self.spec["os"]["name"] != "windows";
        let has_other_volume = iter_items(&self.spec["volumes"]).any(|volume| {
            RESTRICTED_VOLUME_SOURCES
                .split(' ')
                .all(|source| volume[source].is_null())
        });
        let may_run_as_root = self.any_context(|it| it["runAsNonRoot"] == false)
            || self.lacks_inherited_field("runAsNonRoot");
        let may_escalate = self.any_container_context(|it| it["allowPrivilegeEscalation"] != false);
        let has_capabilities = self.adds_capability_outside("NET_BIND_SERVICE")
            || self.any_container_context(|it| {
                iter_items(&it["capabilities"]["drop"]).all(|name| name != "ALL")
            });
        let has_writable_cgroup = self
            .any_container_context(|it| is_outside(&it["cgroupOptions"]["mountMode"], "ReadOnly"));
        find_first_violated([
            ("volumes", has_other_volume),
            ("runAsNonRoot", may_run_as_root),
            ("runAsUser", self.any_context(|it| it["runAsUser"] == 0)),
            ("cgroupOptions", has_writable_cgroup),
            ("allowPrivilegeEscalation", is_linux && may_escalate),
            ("capabilities", is_linux && has_capabilities),
            (
                "seccompProfile",
                is_linux && self.lacks_inherited_field("seccompProfile"),
            ),
        ])
    }
}

/// Whether a probe or a lifecycle hook of `container` sets `host`.
fn has_handler_host(container: &Value) -> bool {
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|it| &container[it]);
    let hooks = ["postStart", "preStop"].map(|it| &container["lifecycle"][it]);
    let mut handlers = probes.into_iter().chain(hooks);
    handlers.any(|it| is_set(&it["httpGet"]["host"]) || is_set(&it["tcpSocket"]["host"]))
}

fn find_first_violated<const N: usize>(rules: [(&'static str, bool); N]) -> Option<&'static str> {
    let mut rules = rules.into_iter();
    rules.find_map(|(field, is_violated)| is_violated.then_some(field))
}

fn iter_items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn is_set(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.is_empty())
}

/// Whether `value` is set, and is not in the space-separated list `allowed`.
fn is_outside(value: &Value, allowed: &str) -> bool {
    is_set(value) && allowed.split(' ').all(|name| value != name)
}
