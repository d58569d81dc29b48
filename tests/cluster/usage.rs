//! What a namespace uses is counted as Kubernetes' quota evaluators count it.

use allotment::{
    cluster::{Cluster as _, Kube},
    kubernetes::{ResourceList, ResourceName},
};
use serde_json::json;

use crate::{
    harness::{Cluster, block_on, wait_until},
    team::{Team, claim_of, pod_with},
};

/// Puts objects whose cost is not plain into the namespace `ns`.
fn populate(team: &Team<'_>) {
    let at = |rest: &str| team.at("ns", rest);
    let sized = pod_with("{limits: {cpu: 1, memory: 1Gi}}");
    for name in ["plain", "finished", "resizing"] {
        team.put("ns", name, &sized);
    }
    team.user
        .patch(&at("/pods/finished/status"), "{status: {phase: Succeeded}}")
        .ok();
    let actual = "{limits: {cpu: 3, memory: 1Gi}, requests: {cpu: 3, memory: 1Gi}}";
    let status = format!(
        "{{name: app, image: app, imageID: '', ready: true, restartCount: 0, resources: {actual}}}"
    );
    // Before 1.33 no kubelet reports this by default, and no quota counts it.
    if Cluster::shared().minor_version() >= 33 {
        team.user
            .patch(
                &at("/pods/resizing/status"),
                format!("{{status: {{containerStatuses: [{status}]}}}}"),
            )
            .ok();
    }
    team.put(
        "ns",
        "stuck",
        &format!("{sized}, metadata: {{finalizers: [example.com/keep]}}"),
    );
    team.user
        .delete(&at("/pods/stuck?gracePeriodSeconds=0"))
        .ok();

    let classed = "metadata: {annotations: {volume.beta.kubernetes.io/storage-class: fast}}";
    team.put(
        "ns",
        "annotated",
        &format!("{}, {classed}", claim_of("20Gi")),
    );
    team.put("ns", "expanded", &claim_of("1Gi"));
    team.user
        .patch(
            &at("/persistentvolumeclaims/expanded/status"),
            "{status: {allocatedResources: {storage: 5Gi}}}",
        )
        .ok();
    let ports = "[{name: a, port: 80}, {name: b, port: 81}]";
    team.put(
        "ns",
        "nodes",
        &format!("apiVersion: v1, kind: Service, spec: {{type: NodePort, ports: {ports}}}"),
    );
    let balancer =
        format!("{{type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: {ports}}}");
    team.put(
        "ns",
        "balanced",
        &format!("apiVersion: v1, kind: Service, spec: {balancer}"),
    );
}

#[test]
fn our_count_equals_that_of_kubernetes() {
    let team = Team::shared(
        "tallied",
        "{budget: {limits.cpu: 50, limits.memory: 50Gi, requests.storage: 100Gi}}",
    );
    team.plain_namespace("ns");
    populate(&team);

    let keys = [
        "pods",
        "count/pods",
        "limits.cpu",
        "requests.cpu",
        "requests.storage",
        "fast.storageclass.storage.k8s.io/requests.storage",
        "services.nodeports",
        "services.loadbalancers",
    ];
    let mut round = 0;
    let ours = wait_until("the two counts agree", || {
        // A new amount makes Kubernetes count again.
        round += 1;
        let hard: ResourceList = keys
            .map(|key| {
                (
                    ResourceName::verbatim(key),
                    (i64::MAX / 2000 + round).into(),
                )
            })
            .into_iter()
            .collect();
        let metadata = json!({"name": "count", "namespace": team.namespace("ns")});
        let quota = json!({
            "apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata,
            "spec": {"hard": hard}
        });
        let theirs: ResourceList =
            serde_json::from_value(team.user.apply(quota).ok()["status"]["used"].take()).unwrap();
        let ours = block_on(Kube::new(team.user.client()).usage(&team.namespace("ns"))).unwrap();
        let ours = ours.filter(|key, _| hard.contains(key));
        if ours == theirs {
            Ok(ours)
        } else {
            Err((ours, theirs))
        }
    });
    let counts = ours.filter(|key, _| {
        !matches!(
            key.as_str(),
            "limits.cpu" | "requests.cpu" | "requests.storage"
        )
    });
    let expected = "count/pods=4,fast.storageclass.storage.k8s.io/requests.storage=20Gi,pods=2,services.loadbalancers=1,services.nodeports=2";
    assert_eq!(counts.to_string(), expected);

    // The pod that is stuck stands in no join's way.
    let cpus = ours.amount(&ResourceName::LIMITS_CPU);
    team.ask(
        "ns",
        &format!("limits.cpu={cpus},limits.memory=2Gi,requests.storage=25Gi"),
    )
    .ok();
}

#[test]
fn a_limit_of_zero_is_refused_only_where_the_grant_bounds_it() {
    let team = Team::shared(
        "zero-unbounded",
        "{budget: {requests.cpu: 20, limits.memory: 40Gi}}",
    );
    team.ask("dev", "requests.cpu=2,limits.memory=4Gi").ok();
    team.put(
        "dev",
        "cpu",
        &pod_with("{requests: {cpu: 0}, limits: {cpu: 0}}"),
    );
    team.try_put("dev", "memory", &pod_with("{limits: {memory: 0}}"))
        .refused(403, "memory limit of 0 means no limit");
}
