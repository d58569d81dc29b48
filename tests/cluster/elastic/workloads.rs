//! Every source of pods, and every kind of thing that is charged.

use serde_json::{Value, json};

use super::{cpus, elastic};
use crate::{
    harness::{Cluster, ControlPlane, meddle, wait_until, wait_until_eq},
    team::{Team, claim_of, decided, pod_with},
};

const CONTAINERS: &str =
    "containers: [{name: app, image: app, resources: {limits: {cpu: 1, memory: 64Mi}}}]";

fn workload(kind: &str, fields: &str) -> String {
    format!(
        "apiVersion: apps/v1, kind: {kind}, spec: {{selector: {{matchLabels: {{app: web}}}}, \
         template: {{metadata: {{labels: {{app: web}}}}, spec: {{{CONTAINERS}}}}}, {fields}}}"
    )
}

impl Team<'_> {
    /// Waits for this many pods, none of which a quota refused at first.
    #[track_caller]
    fn wait_for_pods(&self, count: usize) {
        wait_until_eq(count, || self.pods("a"));
        let events = self
            .user
            .get(&self.at("a", "/events?fieldSelector=reason%3DFailedCreate"));
        let events = events.ok()["items"].to_string();
        assert!(!events.contains("exceeded quota"), "{events}");
    }
}

#[test]
fn a_deployment_scales_from_nothing_and_rolls_out_of_a_full_quota() {
    let team = Team::shared("rolling", &elastic(40, ""));
    team.ask("a", "limits.cpu=2,limits.memory=1Gi").ok();
    team.wait_until_open("a");
    let created = team.try_put(
        "a",
        "web",
        &workload(
            "Deployment",
            "replicas: 2, strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}",
        ),
    );
    assert!(
        created.is_ok() && created.warnings.is_empty(),
        "{created:?}"
    );
    team.wait_for_pods(2);

    let restarted = team
        .user
        .kubectl("rollout restart deployment web -n rolling-a");
    assert_eq!((restarted.code, restarted.stderr.as_str()), (0, ""));
    team.wait_for_pods(3);
    assert!(cpus(&team.hard("a")) >= 3);
}

#[test]
fn an_autoscalers_scale_gets_its_pods_and_one_past_the_budget_is_warned_of() {
    let team = Team::shared("scaled", &elastic(90, ""));
    team.open(&["a"]);
    team.put("a", "web", &workload("Deployment", "replicas: 1"));
    let scale = |replicas| {
        team.user.patch(
            &team.at("a", "/deployments/web/scale"),
            json!({"spec": {"replicas": replicas}}),
        )
    };
    let scaled = scale(12);
    assert!(scaled.is_ok() && scaled.warnings.is_empty(), "{scaled:?}");
    team.wait_for_pods(12);
    let warning = scale(95).warnings.concat();
    assert!(
        warning.contains("limits.cpu needs 83 more, 78 left of 90 that it could grow to"),
        "{warning}"
    );
    assert!(warning.contains("or have its budget raised"), "{warning}");
}

#[test]
fn a_cron_job_and_a_stateful_set_with_volumes_get_what_they_need() {
    let team = Team::shared("stateful", &elastic(40, ""));
    team.open(&["a"]);
    let claim = "{metadata: {name: data}, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], \
                 resources: {requests: {storage: 10Gi}}}}";
    let fields =
        format!("replicas: 3, podManagementPolicy: Parallel, volumeClaimTemplates: [{claim}]");
    team.put("a", "db", &workload("StatefulSet", &fields));
    team.wait_for_pods(3);
    assert_eq!(
        team.quota("a").ok()["status"]["used"]["requests.storage"],
        "30Gi"
    );

    let job = format!(
        "{{spec: {{parallelism: 4, template: {{spec: {{restartPolicy: Never, {CONTAINERS}}}}}}}}}"
    );
    let spec = format!("{{schedule: '* * * * *', concurrencyPolicy: Forbid, jobTemplate: {job}}}");
    team.put(
        "a",
        "report",
        &format!("apiVersion: batch/v1, kind: CronJob, spec: {spec}"),
    );
    // Its last run was long ago, so the next is due at once.
    let long_ago = json!({"status": {"lastScheduleTime": format!("{:.0}", jiff::Timestamp::now() - jiff::SignedDuration::from_mins(5))}});
    team.user
        .patch(&team.at("a", "/cronjobs/report/status"), long_ago)
        .ok();
    team.wait_for_pods(7);
}

#[test]
fn a_pod_is_costed_with_what_admission_adds_to_it() {
    let team = Team::shared("injected", &elastic(3, ""));
    team.open(&["a"]);
    let class = json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "injected"},
        "handler": "vm", "overhead": {"podFixed": {"cpu": "500m"}}
    });
    team.user.create(class).ok();
    let sidecar = json!({"name": "proxy", "image": "proxy", "resources": {"limits": {"cpu": "1500m", "memory": "1Gi"}}});
    meddle(
        team.user,
        &team.name,
        "pods",
        &json!([{"op": "add", "path": "/spec/containers/-", "value": sidecar}]),
    );
    let mut pod = team.pod("a", "p", "1");
    pod["spec"]["runtimeClassName"] = "injected".into();
    wait_until("the sidecar and the overhead are added", || {
        team.user
            .dry_run()
            .create(&pod)
            .try_refused(403, "requested: limits.cpu=3,")
    });
    decided(|| team.user.create(&pod)).ok();
    assert_eq!(cpus(&team.hard("a")), 3);
}

#[test]
fn a_resize_and_an_accelerator_grow_the_quota() {
    let plane: &ControlPlane = Cluster::shared();
    let spec = "{budget: {limits.cpu: 4, limits.memory: 9Gi, requests.storage: 9Gi, example.com/card: 2}, \
                poolName: none, defaults: {elastic: true}}";
    let team = Team::shared("resized", spec);
    team.open(&["a"]);
    let cards = |name| {
        decided(|| {
            team.try_put(
                "a",
                name,
                &pod_with("{limits: {cpu: 1, memory: 1Gi, example.com/card: 2}}"),
            )
        })
    };
    cards("p").ok();
    cards("q").refused(403, "limited: requests.example.com/card=2");
    assert_eq!(team.hard("a")["limits.example.com/card"], "2");

    // Only a bound claim of a class that allows it can grow.
    team.user.create(json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "resized"},
        "provisioner": "example.com/disk", "allowVolumeExpansion": true
    })).ok();
    let claim = claim_of("1Gi").replace("spec: {", "spec: {storageClassName: resized, ");
    decided(|| team.try_put("a", "data", &claim)).ok();
    let path = team.at("a", "/persistentvolumeclaims/data");
    team.user
        .patch(
            &format!("{path}/status"),
            json!({"status": {"phase": "Bound"}}),
        )
        .ok();
    let larger = json!({"spec": {"resources": {"requests": {"storage": "9Gi"}}}});
    wait_until("the claim grows", || {
        team.user.patch(&path, &larger).try_ok()
    });
    assert_eq!(team.hard("a")["requests.storage"], "9Gi");

    // Pods can be resized from Kubernetes 1.33.
    let path = team.at("a", "/pods/p");
    let mut pod = team.user.get(&path).ok();
    for side in ["limits", "requests"] {
        pod["spec"]["containers"][0]["resources"][side]["cpu"] = Value::from("4");
    }
    let resized = decided(|| team.user.put(&format!("{path}/resize"), &pod));
    if plane.minor_version() >= 33 {
        resized.ok();
        assert_eq!(cpus(&team.hard("a")), 4);
    } else {
        resized.refused(404, "could not find");
    }
}

#[test]
fn a_device_claim_grows_the_quota() {
    let key = "elastic.example.com.deviceclass.resource.k8s.io/devices";
    let team = Team::shared(
        "claimed",
        &format!("{{budget: {{{key}: 3}}, poolName: none, defaults: {{elastic: true}}}}"),
    );
    team.open(&["a"]);
    let claim = |name, count| {
        decided(|| {
            team.try_put("a", name, &format!(
        "apiVersion: resource.k8s.io/v1, kind: ResourceClaim, spec: {{devices: {{requests: \
         [{{name: r, exactly: {{deviceClassName: elastic.example.com, count: {count}}}}}]}}}}"))
        })
    };
    if Cluster::shared().minor_version() >= 34 {
        claim("three", 3).ok();
        claim("fourth", 1).refused(403, &format!("limited: {key}=3"));
    } else {
        assert_eq!(claim("three", 3).code, 404);
    }
}
