use serde_json::json;

use super::{admin, ask, configured, pod, quota, tenant, user_with};

fn namespace(name: &str, team: &str) {
    admin()
        .create(json!({
            "apiVersion": "v1", "kind": "Namespace",
            "metadata": {"name": name, "labels": {"team": team}}
        }))
        .ok();
}

fn deployment(namespace: &str, name: &str, resources: &str) {
    let template = format!(
        "{{metadata: {{labels: {{app: {name}}}}}, spec: {{containers: [{{name: app, image: app, \
         resources: {resources}}}]}}}}"
    );
    let spec = format!(
        "{{replicas: 0, selector: {{matchLabels: {{app: {name}}}}}, template: {template}}}"
    );
    let metadata = format!("{{name: {name}, namespace: {namespace}}}");
    admin()
        .create(format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {metadata}, spec: {spec}}}"
        ))
        .ok();
}

#[test]
fn asks_come_from_the_present_quota_or_else_from_usage() {
    namespace("adopt-a1", "adopt-a");
    pod("adopt-a1", "sized", "{limits: {cpu: 1500m, memory: 1Gi}}");
    pod("adopt-a1", "bare", "{}");
    let claim = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Gi}}}";
    admin()
        .post(
            "namespaces/adopt-a1/persistentvolumeclaims",
            format!("{{metadata: {{name: data}}, spec: {claim}}}"),
        )
        .ok();
    deployment("adopt-a1", "bare", "{}");
    deployment("adopt-a1", "greedy", "{requests: {cpu: 700m}}");
    deployment("adopt-a1", "sized", "{limits: {cpu: 1, memory: 1Gi}}");
    namespace("adopt-a2", "adopt-a");
    let old = "{metadata: {name: old}, spec: {hard: {cpu: 2, limits.cpu: 4, limits.memory: 8Gi, \
             services: 3}}}";
    admin().post("namespaces/adopt-a2/resourcequotas", old).ok();
    let roomy = "{metadata: {name: old}, spec: {limits: [{type: Container, default: {cpu: 2, \
             memory: 1Gi}}]}}";
    admin().post("namespaces/adopt-a2/limitranges", roomy).ok();
    deployment("adopt-a2", "relies", "{}");

    let planned = admin().allot("adopt -l team=adopt-a --tenant adopt-a --dry-run --force");
    let warnings = planned.stderr.clone();
    let plan = planned
        .ok()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(
        plan.contains("adopt-a1 limits.cpu 2800m usage of 2.2 plus headroom"),
        "{plan}"
    );
    assert!(
        plan.contains("adopt-a2 requests.cpu 2 ResourceQuota old"),
        "{plan}"
    );
    for warning in [
        "Deployment \"bare\" would change at its next restart: defaults bring a pod to \
         limits.cpu=700m,limits.memory=1Gi",
        "ResourceQuota old stays in force",
    ] {
        assert!(warnings.contains(warning), "{warnings}");
    }
    assert!(
        plan.contains("adopt-a1 Container.default.cpu 700m Deployment \"greedy\""),
        "{plan}"
    );
    assert!(
        !warnings.contains("\"sized\"") && !warnings.contains("\"relies\""),
        "{warnings}"
    );
    assert_eq!(ask("adopt-a1"), json!(null));

    // The budget that the plan asks for is enough, and has nothing to spare.
    tenant("adopt-a", "{}");
    admin()
        .allot("adopt adopt-a2 --tenant adopt-a")
        .fails("namespace/adopt-a2: tenant \"adopt-a\" has too little left");
    let needed = warnings
        .trim_end()
        .split_once("create tenant \"adopt-a\" with a budget of at least ")
        .unwrap()
        .1;
    let raise = format!("set tenant adopt-a {needed} --overwrite");
    assert!(
        admin()
            .allot("adopt -l team=adopt-a --tenant adopt-a --dry-run")
            .stderr
            .contains(&raise)
    );
    admin().allot(&raise).ok();
    assert_eq!(
        admin()
            .allot("adopt adopt-a1 adopt-a2 --tenant adopt-a --force")
            .ok(),
        "namespace/adopt-a1 adopted with limits.cpu=2800m,limits.memory=2560Mi,requests.storage=10Gi,\
         Container.default.cpu=700m,Container.default.memory=1Gi\n\
         namespace/adopt-a2 adopted with count/services=3,limits.cpu=4,limits.memory=8Gi,requests.cpu=2,\
         Container.defaultRequest.cpu=2,Container.defaultRequest.memory=1Gi,Container.default.cpu=2,\
         Container.default.memory=1Gi\n"
    );
    configured("adopt-a1");
    assert_eq!(quota("adopt-a1")["hard"]["limits.cpu"], "2800m");
    let left = admin().get("tenants/adopt-a").ok()["status"]["left"].take();
    assert!(
        left.as_object().unwrap().values().all(|left| left == "0"),
        "{left}"
    );

    assert!(
        admin()
            .allot("adopt adopt-a1 --tenant adopt-a")
            .stderr
            .contains("already belongs")
    );
}

#[test]
fn pods_that_request_more_than_the_default_limit_get_a_plan() {
    tenant("adopt-e", "{budget: {limits.cpu: 8, limits.memory: 8Gi}}");
    namespace("adopt-e1", "adopt-e");
    pod("adopt-e1", "api", "{requests: {cpu: 2, memory: 2Gi}}");
    deployment("adopt-e1", "api", "{requests: {cpu: 2, memory: 2Gi}}");
    let adopted = admin().allot("adopt namespace/adopt-e1 --tenant adopt-e");
    assert_eq!(
        adopted.ok(),
        "namespace/adopt-e1 adopted with \
         limits.cpu=2500m,limits.memory=2560Mi,Container.default.cpu=2,Container.default.memory=2Gi\n"
    );
    admin()
        .allot("adopt allot-system --tenant adopt-e --dry-run")
        .fails("namespace \"allot-system\" belongs to the control plane");
}

#[test]
fn a_tenant_without_cpu_limits_gets_none() {
    tenant(
        "adopt-b",
        "{budget: {requests.cpu: 8, limits.memory: 8Gi}, profiles: [{name: dev}]}",
    );
    namespace("adopt-b1", "adopt-b");
    pod(
        "adopt-b1",
        "web",
        "{requests: {cpu: 2}, limits: {memory: 1Gi}}",
    );
    admin()
        .allot("adopt adopt-b1 --tenant adopt-b --profile dve")
        .fails("dev");
    admin()
        .allot("adopt adopt-b1 --tenant adopt-bb")
        .fails("did you mean \"adopt-b\"?");

    let outcome = admin()
        .allot("adopt adopt-b1 adopt-b11 kube-system --tenant adopt-b --profile dev --headroom 50");
    assert_eq!(
        outcome.stdout,
        "namespace/adopt-b1 adopted with limits.memory=1536Mi,requests.cpu=3\n"
    );
    assert!(
        outcome.stderr.contains("did you mean \"adopt-b1\"?"),
        "{outcome:?}"
    );
    outcome.fails("namespace/kube-system: namespace \"kube-system\" belongs to the control plane");
    configured("adopt-b1");
    assert_eq!(quota("adopt-b1")["hard"]["limits.cpu"], json!(null));

    tenant("adopt-b-other", "{}");
    admin()
        .allot("adopt adopt-b1 --tenant adopt-b-other")
        .fails("it belongs to tenant \"adopt-b\"");
}

#[test]
fn objects_are_counted_so_that_no_default_cuts_a_namespace_off() {
    let quota = "{count/deployments.apps: 1, limits.cpu: 1, limits.memory: 1Gi}";
    tenant(
        "adopt-c",
        &format!("{{budget: {{limits.cpu: 1, limits.memory: 2Gi}}, defaults: {{quota: {quota}}}}}"),
    );
    namespace("adopt-c1", "adopt-c");
    // More than one page, and just within the built-in 512.
    for index in 0..504 {
        admin()
            .post(
                "namespaces/adopt-c1/secrets",
                json!({"metadata": {"name": format!("s{index}")}}),
            )
            .ok();
    }
    deployment("adopt-c1", "one", "{limits: {memory: 1Gi}}");
    deployment("adopt-c1", "two", "{limits: {memory: 1Gi}}");

    let rules = "{apiGroups: [apps, batch, networking.k8s.io, allot.dev], resources: ['*'], verbs: \
             [get, list]}, {apiGroups: [''], verbs: [get, list], resources: [namespaces, \
             resourcequotas, limitranges, pods, persistentvolumeclaims, services, \
             replicationcontrollers, configmaps]}";
    let blind = user_with("adopt-c", rules, "namespaces/adopt-c1")
        .allot("adopt adopt-c1 --tenant adopt-c --dry-run");
    assert!(
        blind
            .stderr
            .contains("count/secrets could not be counted, and will be limited to 512"),
        "{blind:?}"
    );
    assert_eq!(
        blind.stderr.matches("could not be counted").count(),
        1,
        "{blind:?}"
    );
    assert!(
        blind.stderr.contains("you may not list its autoscalers"),
        "{blind:?}"
    );
    assert!(
        blind.stderr.contains("the plan lacks admission's verdict"),
        "{blind:?}"
    );
    blind.ok();

    let adopted = admin().allot("adopt adopt-c1 --tenant adopt-c");
    assert!(
        !adopted.stderr.contains("could not be counted"),
        "{adopted:?}"
    );
    let adopted = adopted.ok();
    assert!(
        adopted.starts_with(
            "namespace/adopt-c1 adopted with count/deployments.apps=3,count/secrets=630,"
        ),
        "{adopted}"
    );
}

#[test]
fn waiting_for_what_was_adopted_can_print_it() {
    tenant("adopt-d", "{}");
    namespace("adopt-d1", "adopt-d");
    admin()
        .allot("adopt adopt-d1 --tenant adopt-d --force")
        .ok();
    let wait = |format| {
        admin()
            .allot(&format!(
                "wait ns/adopt-d1 tenant/adopt-d --timeout 2m -o {format}"
            ))
            .ok()
    };
    assert_eq!(
        wait("name"),
        "namespace/adopt-d1\ntenant.allot.dev/adopt-d\n"
    );
    for format in ["json", "yaml"] {
        let printed = allotment::manifest::parse(format, &wait(format)).objects;
        let found: Vec<_> = printed
            .iter()
            .map(|object| (object.kind(), object.name().unwrap()))
            .collect();
        assert_eq!(found, [("Namespace", "adopt-d1"), ("Tenant", "adopt-d")]);
    }
}
