//! Wording and list arithmetic. Agreement with Kubernetes is tested against a real API server.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde::de::DeserializeOwned;

use super::{pod::Pod, volume::VolumeClaimSpec, *};
use crate::quantity::Quantity;

fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(serde_saphyr::from_str(text).unwrap()).unwrap()
}

fn key(text: &str) -> ResourceName {
    ResourceName::quota_key(text).unwrap()
}

fn lines<T: ToString>(found: &[T]) -> String {
    found
        .iter()
        .map(T::to_string)
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn each_quota_key_has_one_spelling() {
    for (written, canonical) in [
        ("cpu", "requests.cpu"),
        ("hugepages-2Mi", "requests.hugepages-2Mi"),
        ("nvidia.com/gpu", "requests.nvidia.com/gpu"),
        ("services", "count/services"),
        (
            "count/ingresses.extensions",
            "count/ingresses.networking.k8s.io",
        ),
    ] {
        assert_eq!(key(written).as_str(), canonical);
        assert_eq!(key(canonical).as_str(), canonical);
    }
    for kept in [
        "pods",
        "count/pods",
        "limits.nvidia.com/gpu",
        "ssd.storageclass.storage.k8s.io/requests.storage",
    ] {
        assert_eq!(key(kept).as_str(), kept);
    }
}

#[test]
fn a_bad_key_gets_the_nearest_good_one() {
    for (written, meant) in [
        ("limit.cpu", "limits.cpu"),
        ("Limits.Memroy", "limits.memory"),
        ("storage", "requests.storage"),
        ("limits.hugepages-2Mi", "requests.hugepages-2Mi"),
        ("deployments", "count/deployments.apps"),
        ("count/config maps", "count/configmaps"),
        ("gpu", "requests.nvidia.com/gpu"),
    ] {
        let error = ResourceName::quota_key(written).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("{written:?} is not a quota key; did you mean {meant}?")
        );
    }
    let error = ResourceName::quota_key(&"é\n".repeat(9000))
        .unwrap_err()
        .to_string();
    assert!(
        error.len() < 300 && !error.contains('\n') && error.ends_with("or count/deployments.apps"),
        "{error}"
    );
    assert_eq!(
        (
            nearest("prdo", ["dev", "prod"]),
            nearest("qa", ["dev", "prod"])
        ),
        (Some("prod"), None)
    );
}

#[test]
fn a_key_knows_its_partner_and_what_nodes_call_it() {
    for (name, partner, on_nodes) in [
        ("limits.cpu", Some("requests.cpu"), Some("cpu")),
        (
            "requests.amd.com/gpu",
            Some("limits.amd.com/gpu"),
            Some("amd.com/gpu"),
        ),
        ("requests.hugepages-1Gi", None, Some("hugepages-1Gi")),
        ("pods", None, Some("pods")),
        ("requests.storage", None, None),
        ("count/pods", None, None),
        (
            "ssd.storageclass.storage.k8s.io/requests.storage",
            None,
            None,
        ),
    ] {
        assert_eq!(
            (key(name).partner(), key(name).node_resource()),
            (partner.map(key), on_nodes),
            "{name}"
        );
    }
}

#[test]
fn a_mistyped_count_enforces_nothing_and_a_custom_one_may() {
    for (written, meant) in [
        ("count/deployments", "count/deployments.apps"),
        ("count/secret", "count/secrets"),
        (
            "count/ingress.networking.k8s.io",
            "count/ingresses.networking.k8s.io",
        ),
    ] {
        assert_eq!(
            (key(written).enforces_nothing(), key(written).likely_meant()),
            (true, Some(meant))
        );
    }
    assert!(!key("count/certificates.cert-manager.io").enforces_nothing());
}

#[test]
fn each_violation_says_what_to_do() {
    for (limits, words) in [
        (
            "[{type: container}]",
            r#""container" is not a type: write Container"#,
        ),
        (
            "[{type: Pod}, {type: Pod}]",
            "there are two items of type Pod: merge them",
        ),
        (
            "[{type: PersistentVolumeClaim}]",
            "a PersistentVolumeClaim item needs a min or a max for storage",
        ),
        (
            "[{type: Pod, max: {memroy: 1}}]",
            "Pod max memroy=1 names no resource that this type can bound: write memory",
        ),
        (
            "[{type: Pod, default: {cpu: 1}}]",
            "Pod default cpu=1 is not allowed: move it to the Container item",
        ),
        (
            "[{type: Container, default: {cpu: 500m}, defaultRequest: {cpu: 0.6}}]",
            "Container defaultRequest cpu=600m is above Container default cpu=500m: lower the \
             first or raise the second",
        ),
        (
            "[{type: Container, default: {cpu: 1}, maxLimitRequestRatio: {cpu: 0.5}}]",
            "Container maxLimitRequestRatio cpu=500m is below 1: write 1 or more",
        ),
        (
            "[{type: Container, min: {cpu: 1}, max: {cpu: 2}, maxLimitRequestRatio: {cpu: 3}}]",
            "Container maxLimitRequestRatio cpu=3 is more than Container max cpu=2 divided by \
             Container min cpu=1: lower the ratio",
        ),
        (
            "[{type: Container, default: {a.io/b: 2}, defaultRequest: {a.io/b: 1}}]",
            "Container defaultRequest a.io/b=1 differs from Container default a.io/b=2: make \
             them equal, as a.io/b cannot be overcommitted",
        ),
        (
            "[{type: Container, default: {cpu: 1}, min: {cpu: -1}}]",
            "Container min cpu=-1 is negative: write 0 or more",
        ),
        (
            "[{type: Container, default: {a.io/b: 0.5}}]",
            "Container default a.io/b=500m would make containers invalid: write whole devices \
             or pages",
        ),
        (
            "[{type: Container, max: {cpu: 0}}]",
            "Container default cpu=0 would leave containers with no limit: write more than 0",
        ),
        (
            "[{type: Container, default: {cpu: 2}}, {type: Pod, max: {cpu: 1}}]",
            "Container default cpu=2 is above Pod max cpu=1: lower the first or raise the second",
        ),
        (
            "[{type: Container, default: {cpu: 5}, defaultRequest: {cpu: 1}, \
             maxLimitRequestRatio: {cpu: 4}}]",
            "Container default cpu=5 divided by Container defaultRequest cpu=1 breaks Container \
             maxLimitRequestRatio cpu=4, so defaulted containers would be rejected: raise the \
             request",
        ),
        (
            "[{type: Pod, max: {cpu: 1}}]",
            "Pod max cpu=1 would reject every pod that does not state cpu: add a Container \
             default for it",
        ),
        (
            "[{type: Container, default: {hugepages-2Mi: 4Mi}}]",
            "Container default hugepages-2Mi=4Mi would make containers invalid by itself: add a \
             default for cpu or memory",
        ),
        ("[{type: openshift.io/Image, max: {storage: 1Gi}}]", ""),
        ("null", ""),
    ] {
        assert_eq!(
            lines(&yaml::<LimitRange>(limits).defaulted().violations()),
            words
        );
    }
}

#[test]
fn a_pod_costs_its_busiest_moment_plus_overhead() {
    let pod: Pod = yaml(
        "
        overhead: {cpu: 250m, memory: 100Mi}
        initContainers:
          - {name: proxy, restartPolicy: Always, resources: {requests: {cpu: 1, memory: 1Gi}}}
          - {name: migrate, resources: {requests: {cpu: 4}, limits: {cpu: 5}}}
        containers:
          - {name: app, resources: {requests: {cpu: 2, memory: 2Gi, nvidia.com/gpu: 1}, limits: null}}
          - {name: idle, resources: null}",
    );
    let cost = "count/pods=1,limits.cpu=5250m,pods=1,requests.cpu=5250m,requests.memory=3172Mi,requests.nvidia.com/gpu=1";
    assert_eq!(pod.usage().to_string(), cost);
}

#[test]
fn each_fault_says_what_to_do() {
    let ranges: [LimitRange; 1] = [yaml(
        "
        - {type: Container, default: {cpu: 500m}, defaultRequest: {cpu: 200m}, min: {cpu: 100m}, max: {cpu: 4},
           maxLimitRequestRatio: {cpu: 10}}
        - {type: PersistentVolumeClaim, max: {storage: 1Ti}}",
    )];
    let faults = |spec: &str, bounded: &str| {
        let pod = yaml::<Pod>(spec).defaulted(&ranges).unwrap().remove(0);
        lines(
            &[
                pod.faults(&ranges, &yaml(bounded)),
                pod.escapes(&yaml(bounded)),
            ]
            .concat(),
        )
    };
    for (resources, words) in [
        (
            "{requests: {cpu: 700m}}",
            "has a cpu request of 700m, above its cpu limit of 500m (a LimitRange's default): \
             set resources.limits.cpu to at least 700m",
        ),
        (
            "{limits: {cpu: 5}}",
            "has a cpu limit of 5, above the LimitRange's Container max cpu=4: lower \
             resources.limits.cpu",
        ),
        (
            "{requests: {cpu: 50m}}",
            "has a cpu request of 50m, below the LimitRange's Container min cpu=100m: raise \
             resources.requests.cpu",
        ),
        (
            "{requests: {cpu: 100m}, limits: {cpu: 2}}",
            "has a cpu limit of 2 and a cpu request of 100m, which break the LimitRange's \
             Container maxLimitRequestRatio cpu=10: bring them closer",
        ),
        (
            "{requests: {a.io/b: 1}}",
            "has a a.io/b request of 1 and no limit: set resources.limits.a.io/b to the same \
             amount",
        ),
        (
            "{limits: {a.io/b: 0.5}}",
            "has a a.io/b limit of 500m: set whole devices or pages",
        ),
        (
            "{limits: {gpu: 1}}",
            r#"names "gpu", which is not a resource that it can have: remove it"#,
        ),
    ] {
        let spec = format!("containers: [{{name: app, resources: {resources}}}]");
        assert_eq!(faults(&spec, "{}"), format!(r#"container "app" {words}"#));
    }
    let zero = "containers: [{name: app, resources: {limits: {memory: 0}}}]";
    let words = r#"container "app" has a memory limit of 0, which means no limit: raise resources.limits.memory"#;
    assert_eq!(
        [faults(zero, "limits.memory: 1Gi"), faults(zero, "{}")],
        [words, ""]
    );
    let unbounded = r#"container "app" has no memory limit, which the quota requires: set resources.limits.memory"#;
    assert_eq!(
        faults("containers: [{name: app}]", "limits.memory: 1Gi"),
        unbounded
    );
    assert_eq!(
        faults(
            "{containers: [{name: app}], resources: {requests: {cpu: 1}}}",
            "limits.memory: 1Gi"
        ),
        unbounded
    );
    assert_eq!(
        faults(
            "{containers: [{name: app}], resources: {limits: {cpu: 100m}}}",
            "{}"
        ),
        "the pod has a cpu request of 100m, below its containers' 200m: raise resources.requests.cpu\n\
         container \"app\" has a cpu limit of 500m (a LimitRange's default), above the pod's 100m: lower \
         resources.limits.cpu"
    );
    assert_eq!(
        lines(&yaml::<VolumeClaimSpec>("resources: {requests: {storage: 2Ti}}").faults(&ranges)),
        "a volume claim has a storage request of 2Ti, above the LimitRange's \
         PersistentVolumeClaim max storage=1Ti: lower resources.requests.storage"
    );
}

#[test]
fn two_limit_ranges_give_two_possible_pods() {
    let range = |cpu| {
        yaml::<LimitRange>(&format!("[{{type: Container, default: {{cpu: {cpu}}}}}]")).defaulted()
    };
    let bare: Pod = yaml("containers: [{name: app}]");
    let pods = bare.defaulted(&[range(1), range(2), range(1)]).unwrap();
    let limits: Vec<_> = pods
        .iter()
        .map(|pod| pod.usage().amount(&ResourceName::LIMITS_CPU))
        .collect();
    assert_eq!(limits, [1.into(), 2.into()]);
    assert_eq!(bare.defaulted(&vec![range(1); 6]), None);
}

type Model = BTreeMap<ResourceName, Quantity>;

fn entries() -> impl Strategy<Value = Vec<(ResourceName, Quantity)>> {
    vec(
        ("[a-f]", -3..4_i64)
            .prop_map(|(name, amount)| (ResourceName::verbatim(&name), amount.into())),
        0..8,
    )
}

fn model(list: &ResourceList) -> Model {
    assert!(list.names().is_sorted_by(|a, b| a < b), "{list}");
    list.iter()
        .map(|(name, amount)| (name.clone(), amount))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn list_arithmetic_agrees_with_a_plain_map(a in entries(), b in entries()) {
        let (ours, theirs) = (
            ResourceList::from_iter(a.clone()), ResourceList::from_iter(b.clone())
        );
        let (a, b) = (Model::from_iter(a), Model::from_iter(b));
        let at = |of: &Model, name| of.get(name).copied().unwrap_or_default();
        let zip = |merge: fn(Quantity, Quantity) -> Quantity| -> Model {
            a.keys().chain(b.keys()).map(
                |name| (name.clone(), merge(at(&a, name), at(&b, name)))
            ).collect()
        };
        prop_assert_eq!(model(&ours.plus(&theirs)), zip(Quantity::saturating_add));
        prop_assert_eq!(model(&ours.minus(&theirs)), zip(Quantity::saturating_sub));
        prop_assert_eq!(model(&ours.max(&theirs)), zip(Quantity::max));
        prop_assert_eq!(model(&ours.with_defaults(&theirs)), b.clone().into_iter().chain(a.clone()).collect());
        prop_assert_eq!(
            ours.covers(&theirs), b.iter().all(|(name, amount)| *amount <= at(&a, name))
        );
        prop_assert_eq!(
            model(
                &ours.without_zeros()
            ), a.clone().into_iter().filter(|(_, n)| !n.is_zero()).collect()
        );
    }

    #[test]
    fn edits_agree_with_a_plain_map_and_leave_clones_alone(start in entries(), edits in entries()) {
        let mut expected = Model::from_iter(start.clone());
        let original = ResourceList::from_iter(start.clone());
        let mut list = original.clone();
        for (name, amount) in edits {
            if amount.is_negative() {
                list.remove(&name);
                expected.remove(&name);
            } else {
                list.insert(name.clone(), amount);
                expected.insert(name, amount);
            }
        }
        prop_assert_eq!((model(&list), model(&original)), (expected, Model::from_iter(start)));
        prop_assert_eq!(
            serde_json::from_value::<ResourceList>(serde_json::to_value(&list)?)?, list
        );
    }
}

#[test]
fn accelerators_are_known_by_their_vendors_and_network_adapters_are_not_among_them() {
    let accelerators = "nvidia.com/gpu nvidia.com/gpu.shared nvidia.com/mig-3g.40gb nvidia.com/GA102GL_A10 \
             amd.com/gpu amd.com/cpx_nps4 amd.com/gpu_vf gpu.intel.com/i915 \
             fpga.intel.com/af-d84 npu.intel.com/accel habana.ai/gaudi google.com/tpu \
             cloud-tpus.google.com/v3 aws.amazon.com/neuroncore huawei.com/Ascend910 \
             aliyun.com/gpu-mem xilinx.com/fpga-u250 ibm.com/spyre_vf requests.amd.com/gpu \
             limits.gpu.intel.com/xe any.deviceclass.resource.k8s.io/devices";
    let others = "nvidia.com/hostdev nvidia.com/rdma_shared_device_a nvidia.com/mlnxnics \
             nvidia.com/roce_gdr nvidia.com/sriov_rdma nvidia.com/ib0 nvidia.com/rail-1 \
             nvidia.com/cx7_vfs nvidia.com/gpudirect_rdma amd.com/nic amd.com/vnic \
             intel.com/sriov_netdevice intel.com/fronthaul sgx.intel.com/epc \
             vpc.amazonaws.com/efa vpc.amazonaws.com/pod-eni rdma/hca mellanox.com/cx5 \
             notnvidia.com/gpu nvidia.com.example/gpu cpu count/gpus.nvidia.com \
             nvidia.com.storageclass.storage.k8s.io/requests.storage";
    for (names, expected) in [(accelerators, true), (others, false)] {
        for name in names.split_whitespace() {
            assert_eq!(ResourceName::verbatim(name).is_device(), expected, "{name}");
        }
    }
}

#[test]
fn a_device_class_has_one_key() {
    for written in [
        "requests.deviceclass.resource.kubernetes.io/gpu",
        "deviceclass.resource.kubernetes.io/gpu",
    ] {
        assert_eq!(
            key(written).as_str(),
            "gpu.deviceclass.resource.k8s.io/devices"
        );
        assert!(!key(written).enforces_nothing());
    }
    assert_eq!(ResourceName::of_device_class(&"x".repeat(226)), None);
    let beta: device::DeviceClaim = yaml("devices: {requests: [{deviceClassName: gpu, count: 2}]}");
    assert_eq!(
        beta.usage()
            .amount(&key("deviceclass.resource.kubernetes.io/gpu")),
        Quantity::from(2)
    );
}
