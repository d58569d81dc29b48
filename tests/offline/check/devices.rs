//! Accelerators, DeviceClasses and ResourceClaims in the files.

use super::{assert_check, environment, tenant};

const GPUS: &str = "gpu.deviceclass.resource.k8s.io/devices";

fn object(kind: &str, metadata: &str, spec: &str) -> String {
    let version = match kind {
        "Deployment" => "apps/v1",
        "Pod" => "v1",
        "CapacityPool" => "allot.dev/v1",
        _ => "resource.k8s.io/v1",
    };
    format!(
        "--- {{apiVersion: {version}, kind: {kind}, metadata: {{{metadata}}}, spec: {{{spec}}}}}\n"
    )
}

fn team(budget: &str) -> String {
    tenant(
        "t",
        &format!("workloadPolicy: Refuse, budget: {{limits.cpu: 9, limits.memory: 9Gi, {budget}}}"),
    )
}

fn ask(more: &str) -> String {
    environment("a", &format!("limits.cpu=9,limits.memory=9Gi{more}"))
}

fn gpus(count: u32) -> String {
    format!(
        "devices: {{requests: [{{name: r, exactly: {{deviceClassName: gpu, count: {count}}}}}]}}"
    )
}

#[test]
fn a_shared_claim_counts_once_and_a_template_for_each_pod() {
    let pod = "containers: [{name: c}], resourceClaims: [{resourceClaimName: one}, \
             {resourceClaimTemplateName: pair}]";
    let files = |replicas: u32| {
        [
            team(&format!("{GPUS}: 5")),
            ask(&format!(",{GPUS}=5")),
            object(
                "Deployment",
                "name: d, namespace: a",
                &format!("replicas: {replicas}, template: {{spec: {{{pod}}}}}"),
            ),
            object("ResourceClaim", "name: one, namespace: a", &gpus(1)),
            object(
                "ResourceClaimTemplate",
                "name: pair, namespace: a",
                &format!("spec: {{{}}}", gpus(2)),
            ),
        ]
    };
    assert_check(&files(2), 0, &[]);
    let short = "3: error: deployment/d: Deployment \"d\" does not fit in environment \"a\"";
    assert_check(
        &files(3),
        1,
        &[&format!("{short}: {GPUS} needs 6 more, 4 left of 5.")],
    );
}

#[test]
fn a_device_that_is_not_budgeted_is_zero_though_no_file_says_that_it_exists() {
    let pod = |resource: &str| {
        let spec = format!("containers: [{{name: c, resources: {{limits: {{{resource}: 1}}}}}}]");
        [
            team(""),
            ask(""),
            object("Pod", "name: p, namespace: a", &spec),
        ]
    };
    let short =
        |key: &str| format!("3: error: pod/p: it does not fit: {key} needs 1 more, 0 left of 0.");
    assert_check(&pod("amd.com/gpu"), 1, &[&short("requests.amd.com/gpu")]);
    assert_check(
        &pod("deviceclass.resource.kubernetes.io/gpu"),
        1,
        &[&short(GPUS)],
    );
    assert_check(&pod("nvidia.com/hostdev"), 0, &[]);
}

#[test]
fn a_class_in_the_files_is_restricted_and_is_counted_only_if_slices_are_there_too() {
    let class = object("DeviceClass", "name: gpu", "");
    let unbudgeted =
        format!("2: error: namespace/a: tenant \"t\" has too little left: {GPUS} needs 1 more");
    assert_check(
        &[team(""), ask(&format!(",{GPUS}=1")), class.clone()],
        1,
        &[&unbudgeted],
    );

    let node = "--- {apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: \
             9, memory: 9Gi}}}\n";
    let pool = object("CapacityPool", "name: default", "shortagePolicy: Refuse");
    let mut files = vec![team(&format!("{GPUS}: 2")), class, node.to_owned(), pool];
    assert_check(&files, 0, &[]);
    files.push(object(
        "ResourceSlice",
        "name: s",
        "driver: d, nodeName: n1, devices: [{name: only}]",
    ));
    let short = format!(
        "1: error: tenant/t: pool \"default\" has too little left: {GPUS} needs 2 more, 1 left of 1"
    );
    assert_check(&files, 1, &[&short]);
}

#[test]
fn a_class_with_an_extended_resource_is_budgeted_and_asked_for_by_either_key() {
    let files = |class_spec: &str, count: u32| {
        [
            team("nvidia.com/gpu: 4"),
            ask(",nvidia.com/gpu=3"),
            object("ResourceClaim", "name: c, namespace: a", &gpus(count)),
            object("DeviceClass", "name: gpu", class_spec),
        ]
    };
    let paired = "extendedResourceName: nvidia.com/gpu";
    let expected = |needed, left| {
        format!(
            "3: error: resourceclaim/c: it does not fit: {GPUS} needs {needed} more, {left} left"
        )
    };
    assert_check(&files(paired, 3), 0, &[]);
    assert_check(&files(paired, 4), 1, &[&expected(4, 3)]);
    assert_check(&files("", 3), 1, &[&expected(3, 0)]);
}
