use super::*;
use crate::grant::fixtures::{ask, list, resolved, yaml};

const ROOMY: &str = "limits.cpu=100,limits.memory=100Gi";

fn grant(quota: &str, limit_range: &str) -> Grant {
    resolved("{}", &ask("", quota, limit_range)).grant
}

fn inventory(pods: &[&str]) -> Inventory {
    let mut inventory = Inventory::default();
    for pod in pods {
        let now = "2027-01-01T00:10:00Z".parse().unwrap();
        inventory.add_pod(&serde_json::from_value(yaml(pod)).unwrap(), now);
    }
    inventory
}

fn stranded(inventory: &Inventory, before: Option<&Grant>, after: &Grant, own: &str) -> String {
    let own = [serde_json::from_value::<LimitRange>(yaml(own))
        .unwrap()
        .defaulted()];
    inventory
        .find_stranded(
            PodRules {
                grant: before,
                own: &own,
            },
            PodRules {
                grant: Some(after),
                own: &own,
            },
        )
        .to_string()
}

const LARGE: &str =
    "{metadata: {name: db}, spec: {containers: [{name: app, resources: {limits: {memory: 8Gi}}}]}}";

#[test]
fn a_change_is_blamed_only_for_what_it_breaks() {
    let (wide, narrow) = (
        grant(ROOMY, ""),
        grant(ROOMY, "[{type: Container, max: {memory: 4Gi}}]"),
    );
    let found = stranded(&inventory(&[LARGE]), Some(&wide), &narrow, "[]");
    assert!(
        found.starts_with(
            "pod \"db\" would be rejected: container \"app\" has a memory limit of 8Gi"
        ),
        "{found}"
    );

    let narrower = grant(ROOMY, "[{type: Container, max: {memory: 2Gi}}]");
    assert_eq!(
        stranded(&inventory(&[LARGE]), Some(&narrow), &narrower, "[]"),
        ""
    );
}

#[test]
fn a_pod_gets_the_new_defaults_in_place_of_those_that_it_got() {
    let defaulted = "{metadata: {name: web, annotations: {kubernetes.io/limit-ranger: 'LimitRanger \
             plugin set: cpu, memory request for container app; cpu, memory limit for container \
             app'}}, spec: {containers: [{name: app, resources: {requests: {cpu: 10m, memory: \
             10Mi}, limits: {cpu: 500m, memory: 1Gi}}}]}}";
    let (pods, quota) = (
        inventory(&[defaulted, defaulted]),
        "limits.cpu=1,limits.memory=2Gi",
    );
    let before = grant(quota, "");
    assert_eq!(
        stranded(
            &pods,
            Some(&before),
            &grant(quota, "[{type: Container, max: {memory: 256Mi}}]"),
            "[]"
        ),
        ""
    );
    assert_eq!(
        stranded(
            &pods,
            Some(&before),
            &grant(quota, "[{type: Container, default: {cpu: 2}}]"),
            "[]"
        ),
        "limits.cpu would be 1, and what runs needs 4"
    );
}

#[test]
fn defaults_must_pass_another_limit_range_in_either_order() {
    let own = "[{type: Container, min: {memory: 500Mi}, max: {memory: 1Gi}}]";
    let found = stranded(&Inventory::default(), None, &grant(ROOMY, ""), own);
    assert!(
        found.starts_with("a pod that relies on the defaults would be rejected"),
        "{found}"
    );
    assert_eq!(
        stranded(&Inventory::default(), None, &grant(ROOMY, own), own),
        ""
    );
}

#[test]
fn pods_are_charged_as_kubernetes_charges_them() {
    let spec = "spec: {containers: [{name: app, resources: {limits: {cpu: 1}}}]}";
    let deleted = |at: &str| {
        format!("metadata: {{deletionTimestamp: '{at}', deletionGracePeriodSeconds: 30}}")
    };
    let resizing =
        "containerStatuses: [{name: app, resources: {limits: {cpu: 500m}, requests: {cpu: 300m}}}]";
    let infeasible = "conditions: [{type: PodResizePending, reason: Infeasible}]";
    for (rest, usage) in [
        (
            "metadata: {}, status: {phase: Succeeded}".to_owned(),
            "count/pods=1",
        ),
        (deleted("2027-01-01T00:09:00Z"), "count/pods=1"),
        (
            deleted("2027-01-01T00:09:45Z"),
            "count/pods=1,limits.cpu=1,pods=1",
        ),
        (
            format!("metadata: {{}}, status: {{{resizing}}}"),
            "count/pods=1,limits.cpu=1,pods=1,requests.cpu=300m",
        ),
        (
            format!("metadata: {{}}, status: {{{resizing}, {infeasible}}}"),
            "count/pods=1,limits.cpu=500m,pods=1,requests.cpu=300m",
        ),
    ] {
        assert_eq!(
            *inventory(&[&format!("{{{spec}, {rest}}}")]).used(),
            list(usage),
            "{rest}"
        );
    }
}
