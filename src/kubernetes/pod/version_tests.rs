//! The expected values for Kubernetes 1.37 are worked out from the source of v1.37.0-rc.1:
//! `DefaultPodLevelResources`, `AggregateContainerRequests` and `AggregateContainerLimits`.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{LivePod, Pod};
use crate::kubernetes::{
    LimitRange, ResourceList, ResourceName, ServerVersion, device::DeviceClaimObject,
};

/// The CPU request and limit in `usage`, separated by a slash.
fn format_cpu(usage: &ResourceList) -> String {
    let [request, limit] =
        [ResourceName::REQUESTS_CPU, ResourceName::LIMITS_CPU].map(|key| usage.amount(&key));
    format!("{request}/{limit}")
}

/// What a pod with these resources is charged on 1.36 and on 1.37, under a default of 100m/500m.
fn charge_new_pod(pod_level: &Value, containers: &[Value], has_defaults: bool) -> [String; 2] {
    let item =
        json!({"type": "Container", "default": {"cpu": "500m"}, "defaultRequest": {"cpu": "100m"}});
    let range: LimitRange = serde_json::from_value(json!([item])).unwrap();
    let ranges = Vec::from_iter(has_defaults.then_some(range));
    let containers: Vec<_> = containers
        .iter()
        .map(|it| json!({"resources": it}))
        .collect();
    let spec = json!({"resources": pod_level, "containers": containers});
    [36, 37].map(|minor| {
        let pod: Pod = serde_json::from_value(spec.clone()).unwrap();
        let pod = pod.with_server_version(ServerVersion::from_minor(minor));
        let defaulted = pod.defaulted_in_order(&ranges);
        assert_eq!(
            pod.defaulted(&ranges).unwrap(),
            std::slice::from_ref(&defaulted)
        );
        format_cpu(&defaulted.usage())
    })
}

#[test]
fn pod_level_defaults_follow_the_limit_ranges_from_1_37() {
    let bare = [json!({}), json!({})];
    let (limit, request) = (
        json!({"limits": {"cpu": 4}}),
        json!({"requests": {"cpu": 3}}),
    );
    assert_eq!(charge_new_pod(&limit, &bare, true), ["4/4", "200m/4"]);
    assert_eq!(charge_new_pod(&limit, &bare, false), ["4/4", "4/4"]);
    assert_eq!(charge_new_pod(&request, &bare, true), ["3/1", "3/3"]);
    assert_eq!(
        charge_new_pod(&json!({}), &bare, true),
        ["200m/1", "200m/1"]
    );
}

#[test]
fn a_pod_level_limit_is_defaulted_only_if_every_container_has_a_limit() {
    let request = json!({"requests": {"cpu": 3}});
    let limited = |cpus: u32| json!({"requests": {"cpu": 1}, "limits": {"cpu": cpus}});
    let charge = |containers: &[Value]| charge_new_pod(&request, containers, false);
    assert_eq!(charge(&[limited(1), limited(1)]), ["3/2", "3/3"]);
    assert_eq!(charge(&[limited(2), limited(3)]), ["3/5", "3/5"]);
    assert_eq!(charge(&[limited(1), json!({})]), ["3/1", "3/1"]);
}

/// What a pod is charged on 1.36 and on 1.37. Each container has its desired, allocated and actuated
/// CPUs, and a limit of twice its request.
fn charge_resize(containers: &[[u32; 3]], reason: &str) -> [String; 2] {
    let to_resources = |cpus: u32| json!({"requests": {"cpu": cpus}, "limits": {"cpu": 2 * cpus}});
    let (mut specs, mut statuses) = (Vec::new(), Vec::new());
    for (index, [desired, allocated, actuated]) in containers.iter().enumerate() {
        let name = index.to_string();
        specs.push(json!({"name": name, "resources": to_resources(*desired)}));
        statuses.push(json!({
            "name": name, "allocatedResources": {"cpu": allocated}, "resources": to_resources(*actuated)
        }));
    }
    let conditions = json!([{"type": "PodResizePending", "reason": reason}]);
    let pod: LivePod = serde_json::from_value(json!({
        "metadata": {}, "spec": {"containers": specs},
        "status": {"conditions": conditions, "containerStatuses": statuses}
    }))
    .unwrap();
    [36, 37].map(|minor| {
        format_cpu(&pod.usage(Timestamp::UNIX_EPOCH, ServerVersion::from_minor(minor)))
    })
}

#[test]
fn a_resize_is_charged_the_largest_of_three_sums_from_1_37() {
    assert_eq!(
        charge_resize(&[[3, 1, 1], [1, 3, 3]], "Deferred"),
        ["6/12", "4/8"]
    );
    assert_eq!(
        charge_resize(&[[1, 4, 2], [2, 1, 1]], "Deferred"),
        ["6/8", "5/6"]
    );
    assert_eq!(
        charge_resize(&[[9, 1, 2], [9, 2, 1]], "Infeasible"),
        ["4/6", "3/6"]
    );
}

#[test]
fn the_version_of_a_managed_or_emulating_server_selects_its_rules() {
    let get_rules = |json| {
        let version = ServerVersion::parse(json)?;
        Some([
            version.charges_claims_to_extended_resources(),
            version.defaults_pod_level_resources_last(),
            version.charges_resizes_by_sums(),
        ])
    };
    assert_eq!(get_rules(r#"{"minor": "34"}"#), Some([false; 3]));
    assert_eq!(get_rules(r#"{"minor": "36"}"#), Some([true, false, false]));
    assert_eq!(get_rules(r#"{"minor": "37+"}"#), Some([true; 3]));
    let emulating = r#"{"minor": "37", "emulationMinor": "36"}"#;
    assert_eq!(get_rules(emulating), Some([true, false, true]));
    assert_eq!(get_rules(r#"{"minor": ""}"#), None);
}

/// As `addExtendedResourceQuota` in the source of v1.37.0-rc.1.
#[test]
fn a_claim_is_charged_to_the_extended_resource_unless_its_pod_is() {
    let resource = ResourceName::verbatim("requests.nvidia.com/gpu");
    let pairs = [(
        ResourceName::of_device_class("gpu").unwrap(),
        resource.clone(),
    )];
    let pairs = pairs.into_iter().collect();
    let requests = json!([
        {"exactly": {"deviceClassName": "gpu", "count": 2}},
        {"exactly": {"deviceClassName": "nic", "count": 5}}
    ]);
    let charge_claim = |annotations| {
        let claim = json!({
            "metadata": {"annotations": annotations}, "spec": {"devices": {"requests": requests}}
        });
        let claim: DeviceClaimObject = serde_json::from_value(claim).unwrap();
        claim.compute_usage(&pairs).amount(&resource).to_string()
    };
    assert_eq!(charge_claim(Value::Null), "2");
    let of_scheduler = json!({"resource.kubernetes.io/extended-resource-claim": "true"});
    assert_eq!(charge_claim(of_scheduler), "0");
}
