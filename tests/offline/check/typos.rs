//! Typos that would hide something from the check.

use super::{assert_check, deployment, environment, inside, namespace, ten_cpus, tenant};

#[test]
fn a_typo_that_would_have_no_effect_or_not_apply_is_found() {
    let ours = "labels: {allot.dev/tenant: t}";
    for (object, code, expected) in [
        (
            namespace("a", "labels: {allot.dev/tennant: t}"),
            0,
            "warning: namespace/a: the label \"allot.dev/tennant\" has no effect on a \
             namespace: did you mean the label allot.dev/tenant?",
        ),
        (
            namespace("a", "annotations: {allot.dev/tenant: t}"),
            0,
            "warning: namespace/a: the annotation \"allot.dev/tenant\" has no effect on a \
             namespace: did you mean the label",
        ),
        (
            namespace("a", "annotations: {allot.dev/quota: pods=1}"),
            0,
            "warning: namespace/a: its profile and ask have no effect",
        ),
        (
            namespace(
                "a",
                &format!("{ours}, annotations: {{allot.dev/quota: {{pods: 1}}}}"),
            ),
            1,
            "error: namespace/a: allot.dev/quota: must be a string",
        ),
        (
            namespace("A_b", ours),
            1,
            "error: namespace/A_b: metadata.name: use at most 63 lowercase",
        ),
        (
            namespace("null", ours),
            1,
            "error: namespace: metadata.name: is required",
        ),
        (
            namespace("a", ours).replace("Namespace", "namespace"),
            1,
            "error: namespace/a: apiVersion \"v1\" has no kind \"namespace\": did you mean \
             Namespace in v1?",
        ),
        (
            deployment("x", 1).replace("apps/v1", "v1"),
            1,
            "error: deployment/x: apiVersion \"v1\" has no kind \"Deployment\": did you mean \
             Deployment in apps/v1?",
        ),
        (
            "--- {apiVersion: v1, kind: LIST, items: []}".to_owned(),
            1,
            "error: list: apiVersion \"v1\" has no kind \"LIST\": did you mean List in v1?",
        ),
        (
            tenant("U", ""),
            1,
            "error: tenant/U: metadata.name: use lowercase",
        ),
        (
            tenant("u", "").replace("spec", "budget"),
            1,
            "error: tenant/u: unknown field \"budget\": settings belong under spec",
        ),
        (
            tenant("u", "").replace("/v1", "/v2"),
            1,
            "error: tenant/u: apiVersion: there is no version \"v2\": use allot.dev/v1",
        ),
        (
            tenant("u", "").replace("Tenant", "Pool"),
            1,
            "error: pool/u: allot.dev has no kind \"Pool\"",
        ),
    ] {
        assert_check(&[ten_cpus(""), object], code, &[&format!("2: {expected}")]);
    }
    assert_check(
        &[tenant("u", "owners: []").replace("allot.dev", "other.example.com")],
        0,
        &[],
    );
    let others = [
        "ConfigMap",
        "Endpoints",
        "Event",
        "PersistentVolume",
        "PodTemplate",
        "Secret",
        "Service",
        "ServiceAccount",
    ];
    assert_check(&others.map(|kind| inside(kind, "x", "")), 0, &[]);
}

#[test]
fn a_mistyped_group_does_not_pass_for_another_kind() {
    for version in [
        "allot.dev",
        "alot.dev/v1",
        "allot.io/v1",
        "Allot.dev/v1",
        "v1",
    ] {
        let error = format!(
            "1: error: tenant/u: apiVersion {version:?} has no kind \"Tenant\": did you mean \
             Tenant in allot.dev/v1?"
        );
        assert_check(
            &[tenant("u", "").replace("allot.dev/v1", version)],
            1,
            &[&error],
        );
    }
    for version in ["app/v1", "apps", "extensions/v1beta1"] {
        let error =
            format!("1: error: deployment/x: apiVersion {version:?} has no kind \"Deployment\"");
        assert_check(
            &[deployment("x", 1).replace("apps/v1", version)],
            1,
            &[&error],
        );
    }
    assert_check(
        &[inside("StatefulSet", "x", "").replace("apps/v1", "apps.kruise.io/v1beta1")],
        0,
        &[],
    );
}

#[test]
fn labels_and_annotations_that_would_be_overlooked_are_found() {
    for field in ["labels", "annotations"] {
        let error = format!("1: error: namespace/a: metadata.{field}: must be a map");
        assert_check(
            &[namespace(
                "a",
                &format!("{field}: [{{allot.dev/tenant: t}}]"),
            )],
            1,
            &[&error],
        );
    }
    for key in [
        "alot.dev/tenant",
        "allot.io/tenant",
        "allot/tenant",
        "allot.dev.tenant",
    ] {
        let warning = format!(
            "1: warning: namespace/a: the label {key:?} has no effect on a namespace: did you \
             mean the label allot.dev/tenant?"
        );
        assert_check(
            &[namespace("a", &format!("labels: {{{key}: t}}"))],
            0,
            &[&warning],
        );
    }
    assert_check(
        &[namespace(
            "a",
            "labels: {tenant: t, acme.dev/tenant: t, alloy.grafana.com/scrape: x}",
        )],
        0,
        &[],
    );
}

#[test]
fn a_typo_that_would_hide_an_ask_or_a_cost_is_an_error() {
    let error = "1: error: namespace/a: metadata: unknown field \"lables\": did you mean labels?";
    assert_check(
        &[namespace("a", "lables: {allot.dev/tenant: t}")],
        1,
        &[error],
    );
    let astray =
        "{apiVersion: v1, kind: Namespace, metadata: {name: a}, labels: {allot.dev/tenant: t}}"
            .to_owned();
    assert_check(
        &[astray],
        1,
        &["1: error: namespace/a: labels: belongs under metadata"],
    );

    let containers = "[{name: c, resource: {}, resizePolicy: []}, {name: d, resources: {limit: {}, \
             claims: []}}]";
    let slips = inside(
        "Deployment",
        "x",
        &format!("replica: 20, template: {{spec: {{containers: {containers}}}}}"),
    );
    assert_check(
        &[ten_cpus(""), environment("a", ""), slips],
        1,
        &[
            "3: error: deployment/x: spec: unknown field \"replica\": did you mean replicas?",
            "3: error: deployment/x: spec.template.spec.containers[0]: unknown field \"resource\"",
            "3: error: deployment/x: spec.template.spec.containers[1].resources: unknown field \
             \"limit\"",
        ],
    );
}

#[test]
fn a_typo_in_a_cron_jobs_or_a_pods_own_cost_is_an_error() {
    let job = "--- {apiVersion: batch/v1, kind: CronJob, metadata: {name: a}, spec: {jobTemplate: \
             {spec: {paralelism: 9}}}}\n";
    let pod = "--- {apiVersion: v1, kind: Pod, metadata: {name: b}, spec: {resourceClaims: [], \
             resources: {limit: {}}}}\n";
    assert_check(
        &[job.to_owned(), pod.to_owned()],
        1,
        &[
            "1: error: cronjob/a: spec.jobTemplate.spec: unknown field \"paralelism\": did you \
             mean parallelism?",
            "2: error: pod/b: spec.resources: unknown field \"limit\": did you mean limits?",
        ],
    );
}
