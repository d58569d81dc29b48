//! `allot adopt` writes an ask under which everything still works, or leaves the namespace alone.

use serde_json::{Value, json};

use super::{
    admin,
    running::{Running, spec, storage},
    tenant,
};
use crate::harness::Output;

pub(super) const ROOMY: &str = "limits.cpu: 100, limits.memory: 500Gi, requests.storage: 10Ti";
pub(super) const ONE_CPU: &str = "{limits: {cpu: 1, memory: 1Gi}}";

/// A namespace, and a tenant of the same name with more keys in its budget and more `fields`.
pub(super) fn candidate(name: &str, budget: &str, fields: &str) -> Running<'static> {
    tenant(name, &format!("{{{fields} budget: {{{budget} {ROOMY}}}}}"));
    Running::new(admin(), name)
}

pub(super) fn adopt(namespace: &Running<'_>, flags: &str) -> Output {
    admin().allot(&format!("adopt {0} --tenant {0} {flags}", namespace.name))
}

#[test]
fn the_limit_range_fits_pods_and_claims_that_the_built_in_one_would_reject() {
    let db = candidate("fit-big", "", "");
    let sizes = [
        "{requests: {cpu: 2, memory: 4Gi}}",
        "{limits: {cpu: 30, memory: 70Gi}}",
    ];
    db.pod("operated", sizes[0]).pod("huge", sizes[1]).add(
        "persistentvolumeclaims",
        "data",
        storage("2Ti"),
    );
    let claims = format!(
        "replicas: 0, volumeClaimTemplates: [{{metadata: {{name: a}}, spec: {}}}]",
        storage("3Ti")
    );
    db.workload("statefulsets", "later", &claims, &spec(ONE_CPU));

    let adopted = adopt(&db, "").ok();
    let fitted = "Container.default.cpu=2,Container.default.memory=4Gi,Container.max.cpu=30,Container.max.memory=70Gi,Pod.max.memory=70Gi,PersistentVolumeClaim.max.storage=3Ti\n";
    assert!(adopted.ends_with(fitted), "{adopted}");
    db.hard();
    admin()
        .patch(
            &db.path("persistentvolumeclaims/data"),
            "{metadata: {labels: {still: editable}}}",
        )
        .ok();
    for (name, resources) in ["operated", "huge"].into_iter().zip(sizes) {
        admin().delete(&db.path(&format!("pods/{name}"))).ok();
        db.pod(name, resources);
    }
}

#[test]
fn the_ask_takes_over_a_limit_range_so_that_no_pod_is_rejected_at_random() {
    let web = candidate(
        "fit-own",
        "",
        "defaults: {quota: {limits.cpu: 4, limits.memory: 8Gi}},",
    );
    web.add(
        "limitranges",
        "bounds",
        "{limits: [{type: Container, min: {memory: 500Mi}, max: {memory: 1Gi}}]}",
    );
    let planned = adopt(&web, "--dry-run");
    let adopted = adopt(&web, "");
    assert_eq!(planned.stderr, adopted.stderr);
    assert!(
        adopted
            .stderr
            .contains("LimitRange bounds stays in force: the ask has taken over its values")
    );
    adopted.ok();
    web.hard();
    for _ in 0..40 {
        let resources = web.try_pod("{}");
        assert_eq!(
            [
                &resources["requests"]["memory"],
                &resources["limits"]["memory"]
            ],
            ["1Gi", "1Gi"]
        );
    }
}

#[test]
fn several_limit_ranges_and_the_tenants_defaults_are_put_in_order() {
    let defaults =
        "defaults: {limitRange: [{type: Container, default: {cpu: 250m}, min: {memory: 64Mi}}]},";
    let web = candidate("fit-many", "", defaults);
    web.add(
        "limitranges",
        "floor",
        "{limits: [{type: Container, min: {cpu: 600m}}]}",
    );
    web.add(
        "limitranges",
        "small",
        "{limits: [{type: Container, default: {memory: 128Mi}}]}",
    );
    web.add(
        "limitranges",
        "whole",
        "{limits: [{type: Pod, max: {memory: 512Mi}}]}",
    );
    web.pod("tiny", "{limits: {memory: 32Mi}}");
    adopt(&web, "--headroom 400%").ok();
    web.hard();
    for _ in 0..20 {
        assert_eq!(
            web.try_pod("{}")["limits"],
            json!({"cpu": "600m", "memory": "128Mi"})
        );
        web.try_pod("{limits: {memory: 32Mi}}");
    }
}

#[test]
fn the_quota_has_room_for_each_kind_of_peak() {
    let surge =
        |most: &str| format!("replicas: 3, strategy: {{rollingUpdate: {{maxSurge: {most}}}}}");
    let cpus = |name: &str, pods, build: &dyn Fn(&Running<'_>)| {
        let namespace = candidate(&format!("fit-{name}"), "", "");
        build(&namespace);
        adopt(namespace.wait_for_pods(pods), "--headroom 0").ok();
        namespace.hard()["limits.cpu"].take()
    };
    assert_eq!(
        cpus("surge", 2, &|it| _ =
            it.deployment("web", "replicas: 2", ONE_CPU)),
        "3"
    );
    assert_eq!(
        cpus("percent", 3, &|it| _ =
            it.deployment("web", &surge("50%"), ONE_CPU)),
        "5"
    );
    assert_eq!(
        cpus("number", 3, &|it| _ =
            it.deployment("web", &surge("10"), ONE_CPU)),
        "6"
    );
    assert_eq!(
        cpus("recreate", 1, &|it| _ =
            it.deployment("web", "strategy: {type: Recreate}", ONE_CPU)),
        "1"
    );
    assert_eq!(
        cpus("scaled", 1, &|it| _ = it
            .deployment("web", "", ONE_CPU)
            .autoscaler("Deployment", "web", 8)),
        "10"
    );
    assert_eq!(
        cpus("forbid", 0, &|it| _ =
            it.cron_job("sum", "Forbid", 3, ONE_CPU)),
        "3"
    );
    assert_eq!(
        cpus("allow", 1, &|it| _ = it
            .cron_job("sum", "Allow", 3, ONE_CPU)
            .pod("other", ONE_CPU)),
        "7"
    );
}

#[test]
fn storage_is_counted_by_class_and_for_the_claims_that_a_stateful_set_may_make() {
    let db = candidate(
        "fit-class",
        "fast.storageclass.storage.k8s.io/requests.storage: 1Ti,",
        "",
    );
    let metadata = "{name: old, annotations: {volume.beta.kubernetes.io/storage-class: fast}}";
    admin()
        .post(
            &db.path("persistentvolumeclaims"),
            format!("{{metadata: {metadata}, spec: {}}}", storage("20Gi")),
        )
        .ok();
    let claims = format!(
        "volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {}}}]",
        storage("10Gi")
    );
    db.workload("statefulsets", "db", &claims, &spec(ONE_CPU))
        .autoscaler("StatefulSet", "db", 4)
        .wait_for_pods(1);
    adopt(&db, "").ok();
    let hard = db.hard();
    assert_eq!(
        hard["fast.storageclass.storage.k8s.io/requests.storage"],
        "25Gi"
    );
    assert_eq!(
        [&hard["requests.storage"], &hard["limits.cpu"]],
        ["60Gi", "4"]
    );
}

#[test]
fn ceilings_and_scoped_quotas_are_named_and_are_no_ask() {
    let web = candidate(
        "fit-ceiling",
        "pods: 200,",
        "defaults: {quota: {pods: 20}},",
    );
    web.deployment("web", "", ONE_CPU).wait_for_pods(1);
    web.add(
        "resourcequotas",
        "gke-resource-quotas",
        "{hard: {pods: 1500, count/jobs.batch: 50}}",
    );
    web.add(
        "resourcequotas",
        "guard",
        "{hard: {secrets: 5000, services: 4}}",
    );
    web.add(
        "resourcequotas",
        "batch",
        "{hard: {limits.cpu: 1}, scopes: [Terminating]}",
    );
    let adopted = adopt(&web, "");
    for warning in [
        "ResourceQuota gke-resource-quotas stays in force: it is the provider's ceiling, and no \
         ask",
        "ResourceQuota guard stays in force: the ask does not have its secrets=5k",
        "ResourceQuota batch stays in force: it has scopes",
    ] {
        assert!(adopted.stderr.contains(warning), "{adopted:?}");
    }
    assert_eq!(
        adopted.ok(),
        "namespace/fit-ceiling adopted with count/services=4,limits.cpu=2,limits.memory=2Gi\n"
    );
    assert_eq!(web.hard()["pods"], "20");
}

#[test]
fn a_key_that_is_no_device_is_kept_as_written() {
    let web = candidate("fit-key", "", "");
    web.add(
        "resourcequotas",
        "counts",
        "{hard: {limits.cpu: 2, limits.memory: 4Gi, openshift.io/imagestreams: 10}}",
    );
    adopt(&web, "").ok();
    assert_eq!(
        web.annotation("allot.dev/quota"),
        "limits.cpu=2,limits.memory=4Gi,openshift.io/imagestreams=10"
    );
    assert_eq!(web.hard()["openshift.io/imagestreams"], "10");

    let other = candidate("fit-vendor", "", "");
    other.add(
        "resourcequotas",
        "counts",
        "{hard: {limits.cpu: 2, limits.memory: 4Gi, example.com/widgets: 10}}",
    );
    let adopted = adopt(&other, "");
    assert!(
        adopted.stderr.contains("example.com/widgets=10"),
        "{adopted:?}"
    );
    assert_eq!(
        other.annotation("allot.dev/quota"),
        "limits.cpu=2,limits.memory=4Gi"
    );
}

#[test]
fn a_plan_names_the_accelerators_that_a_new_tenant_must_budget() {
    let train = Running::new(admin(), "fit-gpu");
    train
        .deployment(
            "train",
            "",
            "{limits: {cpu: 1, memory: 1Gi, amd.com/gpu: 2}}",
        )
        .wait_for_pods(1);
    let planned = adopt(&train, "--dry-run");
    let budget = "a budget of at least limits.cpu=2,limits.memory=2Gi,requests.amd.com/gpu=4\n";
    assert!(
        planned.code == 0 && planned.stderr.ends_with(budget),
        "{planned:?}"
    );
}

#[test]
fn a_plan_has_the_devices_that_are_claimed_and_those_that_a_job_will_claim() {
    let train = Running::new(admin(), "fit-claims");
    let request =
        json!({"name": "gpu", "exactly": {"deviceClassName": "fit.example.org", "count": 2}});
    let claim = json!({"devices": {"requests": [request]}});
    let post = |plural: &str, spec: Value| {
        let path = format!("/apis/resource.k8s.io/v1/{}", train.path(plural));
        admin().post(&path, json!({"metadata": {"name": "gpu"}, "spec": spec}))
    };
    let is_served = admin().get("/apis/resource.k8s.io/v1").is_ok();
    if is_served {
        post("resourceclaims", claim.clone()).ok();
        post("resourceclaimtemplates", json!({"spec": claim})).ok();
    }
    let claims =
        "{restartPolicy: Never, resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}], ";
    let job = format!(
        "{{spec: {{parallelism: 3, template: {{spec: {}}}}}}}",
        spec(ONE_CPU).replacen('{', claims, 1)
    );
    train.add(
        "cronjobs",
        "train",
        format!("{{schedule: '0 0 31 2 *', concurrencyPolicy: Forbid, jobTemplate: {job}}}"),
    );

    // A cluster without that API gets a plan with no devices.
    let planned = adopt(&train, "--dry-run");
    let devices = if is_served {
        "fit.example.org.deviceclass.resource.k8s.io/devices=8,"
    } else {
        ""
    };
    let budget = format!("a budget of at least {devices}limits.cpu=3,limits.memory=3Gi\n");
    assert!(
        planned.code == 0 && planned.stderr.ends_with(&budget),
        "{planned:?}"
    );
}
