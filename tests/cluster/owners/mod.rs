//! Owners who serve themselves: a head, a lead, a CI ServiceAccount and a stranger.

mod confinement;
mod joins;
mod labels;
mod names;
mod pod_security;
mod priority;
mod upkeep;

use std::{fs, sync::LazyLock};

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, ControlPlane, NAMESPACE, Reply, User, repository, wait_until},
    team::{Team, decided},
    tree::{child, root},
};

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

pub fn cluster() -> Cluster {
    Cluster::builder()
        .helm_flags("--set selfService=true --set requireTenant=Refuse")
        .serve_flag("--self-service")
        .start(2)
}

/// A cluster with `selfService` and otherwise default values, for tests that use distinct names.
fn get_shared_cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        Cluster::builder()
            .helm_flags("--set selfService=true")
            .serve_flag("--self-service")
            .start_on(ControlPlane::named("self-service", &[]), 2)
    });
    &CLUSTER
}

/// Binds a ClusterRole with `rules` to the user `name`, and waits until its first rule is in force.
fn grant_rules(cluster: &Cluster, name: &str, rules: &Value) -> User {
    let admin = cluster.admin();
    admin
        .create(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
            "metadata": {"name": name}, "rules": rules
        }))
        .ok();
    admin
        .kubectl(&format!(
            "create clusterrolebinding {name} --clusterrole {name} --user {name}"
        ))
        .ok();
    let (user, rule) = (cluster.user(name), &rules[0]);
    let review = json!({"spec": {"resourceAttributes": {
        "group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": rule["verbs"][0],
        "name": rule["resourceNames"][0]
    }}});
    wait_until("the role is in force", || {
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        user.post(path, &review).ok()["status"]["allowed"] == true
    });
    user
}

/// Applies manifests/rbac/team-lead.yaml for `tenant`, and returns a lead.
fn apply_lead_role(cluster: &Cluster, tenant: &str) -> User {
    let role = fs::read_to_string(repository("manifests/rbac/team-lead.yaml")).unwrap();
    let admin = cluster.admin();
    admin
        .kubectl_with("apply -f -", &role.replace("payments", tenant))
        .ok();
    let lead = admin.impersonate(&format!("{tenant}-lead"), &[&format!("{tenant}-leads")]);
    wait_for_permission(&lead, true, &format!("get tenants/{tenant}"));
    lead
}

/// A tenant's spec whose environments have quota for a few pods, with `extra_fields`.
fn build_tenant_spec(extra_fields: &str) -> String {
    format!(
        "{{budget: {{limits.cpu: 40, limits.memory: 80Gi}}, defaults: {{quota: {{limits.cpu: 4, limits.memory: 8Gi}}}}, {extra_fields}}}"
    )
}

/// A Pod named `app`, or a workload that creates no pods yet, with `pod_fields` in its pod spec.
fn build_workload(kind: &str, namespace: &str, pod_fields: &Value) -> Value {
    let mut pod_spec = json!({"containers": [{"name": "app", "image": "app"}]});
    if kind.ends_with("Job") {
        pod_spec["restartPolicy"] = "Never".into();
    }
    json_patch::merge(&mut pod_spec, pod_fields);
    let labels = json!({"kind": kind});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec});
    let selector = json!({"matchLabels": labels});
    let (version, spec) = match kind {
        "Pod" => ("v1", pod_spec),
        "ReplicationController" => ("v1", json!({"replicas": 0, "template": template})),
        "Job" => ("batch/v1", json!({"suspend": true, "template": template})),
        "CronJob" => (
            "batch/v1",
            json!({"suspend": true, "schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}),
        ),
        "DaemonSet" => (
            "apps/v1",
            json!({"selector": selector, "template": template}),
        ),
        _ => (
            "apps/v1",
            json!({"replicas": 0, "selector": selector, "template": template}),
        ),
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "app", "namespace": namespace}, "spec": spec})
}

fn owned_by(user: &str) -> String {
    format!("owners: [{{kind: User, name: {user}}}]")
}

fn create_namespace(user: &User, metadata: &Value) -> Reply {
    decided(|| user.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})))
}

/// Creates a namespace with no label, once the user may, and waits until they may work in it.
fn open(user: &User, name: &str) -> Value {
    let created = wait_until("the owner may create it", || {
        create_namespace(user, &json!({"name": name})).try_ok()
    });
    wait_for_permission(user, true, &format!("create pods -n {name}"));
    wait_for_permission(user, true, &format!("patch namespace/{name} -n {name}"));
    created
}

fn wait_for_permission(user: &User, may: bool, request: &str) {
    wait_until(&format!("can-i {request} is {may}"), || {
        user.kubectl(&format!("auth can-i {request}")).stdout.trim()
            == if may { "yes" } else { "no" }
    });
}

#[test]
fn a_head_divides_a_budget_and_a_lead_runs_environments_with_no_admin() {
    let cluster = cluster();
    let [head, lead, stranger] = ["head", "lead", "stranger"].map(|name| cluster.user(name));
    let retail = Team::create(&cluster, "retail", &root(20, &owned_by("head")));
    let other = Team::create(&cluster, "other", &root(20, ""));
    other.settle_at("a", "1");
    let shop = Team::named(&cluster, "retail-shop");
    let create =
        |user: &User, team: &Team<'_>, spec: &str| decided(|| user.create(team.manifest(spec)));
    let spec = child("retail", 8, &owned_by("lead"));
    wait_until("the head may", || create(&head, &shop, &spec).try_ok());
    wait_for_permission(&head, true, "patch tenants/retail-shop");

    let (budget, spare) = (
        "{spec: {budget: {limits.cpu: 9}}}",
        Team::named(&cluster, "retail-spare"),
    );
    decided(|| head.patch(&shop.path(), budget)).ok();
    head.patch(&retail.path(), budget)
        .refused(403, "cannot patch");
    lead.patch(&shop.path(), budget)
        .refused(403, "cannot patch");
    lead.get(&retail.path()).refused(403, "cannot get");
    head.patch(&shop.path(), "{spec: {parentName: null}}")
        .refused(403, "may not release");
    head.patch(&shop.path(), "{spec: {shortagePolicy: Warn}}")
        .refused(403, "may not override");
    create(&head, &spare, &root(1, "")).refused(403, "only below one that they own");
    create(
        &head,
        &Team::named(&cluster, "other-spare"),
        &child("other", 1, ""),
    )
    .refused(403, "only below one that they own");
    create(&stranger, &spare, &child("retail", 1, "")).refused(403, "cannot create");

    let created = open(&lead, "retail-shop-web");
    assert_eq!(
        created["metadata"]["labels"]["allot.dev/tenant"],
        "retail-shop"
    );
    lead.allot("set namespace retail-shop-web limits.cpu=4 limits.memory=1Gi")
        .ok();
    shop.as_user(&lead).run_pod("web", "p", "4");
    head.get("namespaces/retail-shop-web/pods").ok();
    stranger
        .get("namespaces/retail-shop-web/pods")
        .refused(403, "cannot list");
    lead.get("namespaces/other-a").refused(403, "cannot get");
    lead.delete("namespaces/other-a")
        .refused(403, "cannot delete");
    lead.patch(
        "namespaces/retail-shop-web",
        "{metadata: {labels: {allot.dev/tenant: null}}}",
    )
    .refused(403, "may not release");
    create_namespace(&lead, &json!({"name": "retail-shopping"})).refused(403, "tenant");
    create_namespace(&stranger, &json!({"name": "retail-shop-x"})).refused(403, "cannot create");
    for (name, tenant) in [("other-b", "other"), ("retail-b", "retail")] {
        create_namespace(
            &lead,
            &json!({"name": name, "labels": {"allot.dev/tenant": tenant}}),
        )
        .refused(
            403,
            "an owner may create only namespaces that are named TENANT",
        );
    }

    let sees = |user: &User| user.allot("status -o name").ok();
    assert_eq!(
        [sees(&lead), sees(&head)],
        ["namespace/retail-shop-web\n"; 2]
    );
    let table = head.allot("status").ok();
    assert!(
        table.contains("\n  retail-shop ") && !table.contains("other"),
        "{table}"
    );
    stranger
        .allot("status")
        .fails("you may not list tenants, and own none");
    lead.kubectl("delete namespace retail-shop-web --timeout=110s")
        .ok();
    wait_until("the head deletes the team", || {
        head.delete(&shop.path()).try_ok()
    });
}

#[test]
fn a_pipeline_installs_a_chart_and_a_name_goes_only_to_a_tenant_that_the_user_owns() {
    let cluster = cluster();
    let admin = cluster.admin();
    admin
        .kubectl("create serviceaccount deployer -n default")
        .ok();
    let (ci, lead, both) = (
        cluster.service_account("default", "deployer"),
        cluster.user("lead"),
        cluster.user("both"),
    );
    let pipeline = "{kind: ServiceAccount, name: deployer, namespace: default}";
    Team::create(
        &cluster,
        "shop",
        &root(
            8,
            &format!("owners: [{pipeline}, {{kind: User, name: both}}]"),
        ),
    );
    Team::create(
        &cluster,
        "shop-eu",
        &root(
            8,
            "owners: [{kind: User, name: lead}, {kind: User, name: both}]",
        ),
    );
    for tenant in ["shop", "shop-eu"] {
        wait_for_permission(&both, true, &format!("get tenants/{tenant}"));
    }
    for (user, name, tenant) in [
        (&ci, "shop-a", "shop"),
        (&lead, "shop-eu-b", "shop-eu"),
        (&both, "shop-eu-c", "shop-eu"),
        (&both, "shop-eu", "shop"),
    ] {
        assert_eq!(
            open(user, name)["metadata"]["labels"]["allot.dev/tenant"],
            tenant
        );
    }
    create_namespace(&lead, &json!({"name": "shop-us"})).refused(403, "tenant");
    // An admin's right is no owner's, so nothing is read into the name.
    create_namespace(admin, &json!({"name": "shop-x"})).refused(403, "must belong to a tenant");

    let chart = tempfile::tempdir().unwrap();
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    std::fs::write(
        chart.path().join("Chart.yaml"),
        "{apiVersion: v2, name: web, version: 0.1.0}",
    )
    .unwrap();
    std::fs::write(
        chart.path().join("templates/a.yaml"),
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n",
    )
    .unwrap();
    let install = format!(
        "install web {} -n shop-pr-1 --create-namespace",
        chart.path().display()
    );
    // Helm looks for the chart's objects before it creates the namespace, where no right can exist yet.
    ci.helm(&install)
        .fails("cannot get resource \"configmaps\"");
    open(&ci, "shop-pr-1");
    ci.helm(&install).ok();
    ci.kubectl("delete namespace shop-pr-1 --timeout=110s").ok();
}

#[test]
fn an_owner_sets_no_label_that_kubernetes_acts_on_and_gains_nothing_in_an_outage() {
    let cluster = cluster();
    let (lead, friend) = (cluster.user("lead"), cluster.user("friend"));
    let shop = Team::create(
        &cluster,
        "shop",
        &root(
            8,
            &format!(
                "defaults: {{quota: {{limits.cpu: 2, limits.memory: 1Gi}}}}, {}",
                owned_by("lead")
            ),
        ),
    );
    open(&lead, "shop-web");
    shop.wait_for_quota("web", "2");
    let (path, refusal) = ("namespaces/shop-web", "an owner may not");
    create_namespace(
        &lead,
        &json!({"name": "shop-x", "labels": {ENFORCE: "privileged"}}),
    )
    .refused(403, refusal);
    lead.kubectl(
        "create rolebinding friend -n shop-web --clusterrole allot-environment-owner --user friend",
    )
    .ok();
    wait_for_permission(&friend, true, "patch namespace/shop-web -n shop-web");

    cluster.kill_replica();
    cluster.kill_replica();
    for user in [&lead, &friend] {
        for metadata in [
            json!({"labels": {ENFORCE: "privileged"}}),
            json!({"labels": {ENFORCE: null}}),
            json!({"labels": {"control-plane": "true"}}),
            json!({"annotations": {"scheduler.alpha.kubernetes.io/node-selector": "gpu=yes"}}),
        ] {
            user.patch(path, json!({"metadata": metadata}))
                .refused(403, refusal);
        }
    }
    lead.patch(
        path,
        "{metadata: {labels: {app.kubernetes.io/part-of: shop}}}",
    )
    .ok();
    shop.as_user(&lead).run_pod("web", "p", "2");
    create_namespace(&lead, &json!({"name": "shop-y"})).refused(403, "tenant");
    create_namespace(
        &lead,
        &json!({"name": "shop-y", "labels": {"allot.dev/tenant": "shop"}}),
    )
    .refused(500, "namespaces.allot.dev");
}

#[test]
fn without_the_chart_value_allotment_has_no_right_to_rbac_and_says_so() {
    let cluster = Cluster::shared();
    Team::named(cluster, "ownerless")
        .apply(&root(1, &owned_by("nobody")))
        .warns("installed without the chart value selfService=true");
    let allotment = cluster.service_account(NAMESPACE, "allot");
    for kind in ["clusterroles", "clusterrolebindings", "rolebindings"] {
        allotment
            .get(&format!("/apis/rbac.authorization.k8s.io/v1/{kind}"))
            .refused(403, "cannot list");
    }
}
