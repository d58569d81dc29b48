//! The three ValidatingAdmissionPolicies, and which requests reach a webhook at all. No replica
//! runs here, because none of this may depend on one.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::harness::{Cluster, ControlPlane, NAMESPACE, User, wait_until};

const NO_REPLICA: &str = "failed calling webhook";
const TEAM: &str = "policies";

fn namespace(name: &str, labels: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

fn object(kind: &str, namespace: &str, name: &str, spec: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace},
        "spec": spec
    })
}

/// A pod whose one container has these limits, and whose spec has `more`.
fn pod(namespace: &str, limits: &Value, more: &Value) -> Value {
    let mut spec =
        json!({"containers": [{"name": "app", "image": "app", "resources": {"limits": limits}}]});
    json_patch::merge(&mut spec, more);
    object("Pod", namespace, "pod", &spec)
}

/// The chart over environments that were there before it, as after an outage began.
fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let plane = ControlPlane::private(&[]);
        let admin = plane.admin();
        for name in [
            "guarded",
            "glass",
            "leaving",
            "limited",
            "no-cpu-limit",
            "edited",
            "gated",
            "plain",
        ] {
            let tenant = (name != "plain").then_some(TEAM);
            let pending = ["gated", "plain"].contains(&name).then_some("new");
            let quota = if name == "no-cpu-limit" {
                "requests.cpu"
            } else {
                "limits.cpu"
            };
            let grant = json!({"quota": {quota: "4", "limits.memory": "4Gi"}}).to_string();
            admin.create(namespace(name, &json!({}))).ok();
            let labels = json!({"allot.dev/tenant": tenant, "allot.dev/pending": pending});
            let metadata = json!({"labels": labels, "annotations": {"allot.dev/grant": grant}});
            admin
                .patch(&format!("namespaces/{name}"), json!({"metadata": metadata}))
                .ok();
            wait_until("pods have an account", || {
                admin
                    .get(&format!("namespaces/{name}/serviceaccounts/default"))
                    .try_ok()
            });
        }
        let cluster = Cluster::builder().start_on(plane, 0);
        let admin = cluster.admin().dry_run();
        let zero = pod("limited", &json!({"cpu": 0}), &json!({}));
        wait_until("the policies are in force", || {
            admin.create(&zero).try_refused(403, "allot-limits")
        });
        cluster
    });
    &CLUSTER
}

/// Creates the `allot` objects, as a restore would, and returns their paths.
fn restore(namespace: &str) -> [String; 2] {
    let admin = cluster().admin();
    admin
        .create(object(
            "ResourceQuota",
            namespace,
            "allot",
            &json!({"hard": {"pods": 1}}),
        ))
        .ok();
    admin
        .create(object(
            "LimitRange",
            namespace,
            "allot",
            &json!({"limits": []}),
        ))
        .ok();
    ["resourcequotas", "limitranges"]
        .map(|resource| format!("namespaces/{namespace}/{resource}/allot"))
}

/// Someone who may edit quotas and LimitRanges anywhere, and override this tenant.
fn editor(name: &str, overrides: &str) -> User {
    let rules = json!([
        {"apiGroups": [""], "resources": ["resourcequotas", "limitranges"], "verbs": ["*"]},
        {
            "apiGroups": ["allot.dev"], "resources": ["tenants"], "resourceNames": [overrides],
            "verbs": ["override"]
        },
    ]);
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": name}, "rules": rules
    });
    cluster().admin().create(role).ok();
    cluster()
        .admin()
        .kubectl(&format!(
            "create clusterrolebinding {name} --clusterrole {name} --user {name}"
        ))
        .ok();
    let user = cluster().user(name);
    wait_until("the role is in force", || {
        user.get("resourcequotas").try_ok()
    });
    user
}

#[test]
fn the_guard_refuses_edits_and_deletes_with_the_proper_command() {
    let admin = cluster().admin();
    let [quota, limit_range] = restore("guarded");
    let edit = json!({"metadata": {"labels": {"a": "b"}}});
    wait_until("the guard is in force", || {
        admin
            .dry_run()
            .delete(&quota)
            .try_refused(403, "allot-guard")
    });

    admin
        .patch(&quota, &edit)
        .refused(403, "allot set namespace guarded KEY=AMOUNT --overwrite");
    admin
        .patch(&limit_range, &edit)
        .refused(403, "allot set limit-range guarded");
    admin.delete(&quota).refused(
        403,
        r#"Allotment manages this ResourceQuota for tenant "policies""#,
    );
    admin
        .delete("namespaces/guarded/limitranges")
        .refused(403, "Allotment manages this LimitRange");

    admin
        .create(object("ResourceQuota", "guarded", "mine", &json!({})))
        .ok();
    admin.delete("namespaces/guarded/resourcequotas/mine").ok();
    for path in restore("plain") {
        admin.delete(&path).ok();
    }
    cluster()
        .service_account(NAMESPACE, "allot")
        .delete(&quota)
        .ok();
}

#[test]
fn the_glass_breaks_only_with_the_annotation_and_the_verb() {
    let (on_call, neighbour) = (editor("on-call", TEAM), editor("neighbour", "another"));
    let [quota, _] = restore("glass");
    let annotate =
        |reason: Value| json!({"metadata": {"annotations": {"allot.dev/override": reason}}});
    let raise = json!({"spec": {"hard": {"pods": 9}}});
    let lacks = r#"needs the RBAC verb "override" on tenant "policies""#;

    wait_until("the guard is in force", || {
        on_call
            .dry_run()
            .patch(&quota, &raise)
            .try_refused(403, "allot-guard")
    });
    neighbour
        .patch(&quota, annotate("outage".into()))
        .refused(403, lacks);
    on_call.patch(&quota, annotate("outage".into())).ok();
    neighbour.patch(&quota, &raise).refused(403, lacks);
    neighbour
        .patch(&quota, annotate(Value::Null))
        .refused(403, lacks);
    assert_eq!(
        on_call.patch(&quota, &raise).ok()["spec"]["hard"]["pods"],
        "9"
    );
    on_call.dry_run().patch(&quota, annotate(Value::Null)).ok();

    on_call.delete(&quota).ok();
    let mut planted = object("ResourceQuota", "glass", "allot", &json!({}));
    json_patch::merge(&mut planted, &annotate("planted".into()));
    neighbour.create(&planted).refused(403, lacks);
    on_call.create(&planted).ok();
}

#[test]
fn an_environment_can_be_deleted() {
    let admin = cluster().admin();
    restore("leaving");
    let mut held = object("ConfigMap", "leaving", "held", &Value::Null);
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    admin.create(held).ok();
    admin.delete("namespaces/leaving").ok();
    wait_until("the quota is gone", || {
        admin.get("namespaces/leaving/resourcequotas/allot").code == 404
    });
    admin
        .patch(
            "namespaces/leaving/configmaps/held",
            json!({"metadata": {"finalizers": null}}),
        )
        .ok();
    wait_until("the namespace is gone", || {
        admin.get("namespaces/leaving").code == 404
    });
}

#[test]
fn a_pod_may_not_run_unlimited_for_nothing() {
    let (admin, none) = (cluster().admin().dry_run(), json!({}));
    let bounded = json!({"cpu": 1, "memory": "1Gi"});
    for zero in [
        json!({"cpu": 0}),
        json!({"cpu": 1, "memory": "0Gi"}),
        json!({"cpu": "+0.0"}),
    ] {
        admin
            .create(pod("limited", &zero, &none))
            .refused(403, r#"or leave it out, in: container "app""#);
        let init = json!({
            "initContainers": [{"name": "init", "image": "init", "resources": {"limits": zero}}]
        });
        admin
            .create(pod("limited", &bounded, &init))
            .refused(403, r#"in: container "init""#);
        admin.create(pod("plain", &zero, &none)).ok();
    }
    admin
        .create(pod(
            "limited",
            &json!({"cpu": "1m", "example.com/gpu": 0}),
            &none,
        ))
        .ok();
    admin.create(pod("limited", &none, &none)).ok();

    // Pod-level resources and the subresource `resize` are on by default from these releases.
    if cluster().minor_version() >= 34 {
        let at_pod_level = |resources: Value| json!({"resources": resources});
        let zero = at_pod_level(json!({"limits": {"cpu": 0, "memory": "1Gi"}}));
        admin
            .create(pod("limited", &none, &zero))
            .refused(403, "in: spec.resources");
        let requests = at_pod_level(json!({"requests": {"cpu": "1"}}));
        admin
            .create(pod("limited", &none, &requests))
            .refused(403, "the quota bounds limits.cpu and limits.memory");
        admin.create(pod("limited", &bounded, &requests)).ok();
        let memory = at_pod_level(json!({"limits": {"memory": "1Gi"}}));
        admin
            .create(pod("limited", &none, &memory))
            .refused(403, "the quota bounds limits.cpu, but");
        admin.create(pod("no-cpu-limit", &none, &memory)).ok();
    }
    if cluster().minor_version() >= 33 {
        let resources = |cpu| {
            json!({
                "requests": {"cpu": 0, "memory": "1Mi"}, "limits": {"cpu": cpu, "memory": "1Gi"}
            })
        };
        let spec = |cpu| {
            json!({
                "containers": [{"name": "app", "image": "app", "resources": resources(cpu)}]
            })
        };
        let mut stored = cluster()
            .admin()
            .create(pod("limited", &none, &spec(1)))
            .ok();
        stored["spec"]["containers"][0]["resources"] = resources(0);
        admin
            .put("namespaces/limited/pods/pod/resize", &stored)
            .refused(403, "limit of 0 means no limit");
        cluster().admin().delete("namespaces/limited/pods/pod").ok();
    }
}

#[test]
fn only_a_change_to_allotments_labels_and_annotations_needs_a_replica() {
    let admin = cluster().admin().dry_run();
    admin
        .create(namespace("unrelated", &json!({"allot.dev/profile": "dev"})))
        .ok();
    admin
        .create(namespace("new", &json!({"allot.dev/tenant": TEAM})))
        .refused(500, NO_REPLICA);
    admin
        .patch(
            "namespaces/plain",
            json!({"metadata": {"labels": {"allot.dev/tenant": TEAM}}}),
        )
        .refused(500, NO_REPLICA);

    let stored = admin.get("namespaces/edited").ok();
    for path in [
        "namespaces/edited",
        "namespaces/edited/status",
        "namespaces/edited/finalize",
    ] {
        let put = |metadata: Value| {
            let mut changed = stored.clone();
            json_patch::merge(&mut changed["metadata"], &metadata);
            admin.put(path, changed)
        };
        put(json!({"labels": {"owner": "me"}, "annotations": {"note": "allot.dev/"}})).ok();
        for change in [
            json!({"labels": {"allot.dev/tenant": "another"}}),
            json!({"labels": {"allot.dev/tenant": null}}),
            json!({"labels": {"allot.dev/pending": "new"}}),
            json!({"annotations": {"allot.dev/quota": ""}}),
            json!({"annotations": {"allot.dev/grant": "{}"}}),
            json!({"annotations": null}),
        ] {
            put(change).refused(500, NO_REPLICA);
        }
    }
}

#[test]
fn the_gate_sees_only_what_costs_budget_in_a_new_environment() {
    let (admin, none) = (cluster().admin(), json!({}));
    let service = |kind| {
        object(
            "Service",
            "gated",
            "web",
            &json!({"type": kind, "ports": [{"port": 80}]}),
        )
    };
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = object("PersistentVolumeClaim", "gated", "data", &claim);
    for gated in [
        pod("gated", &none, &none),
        claim,
        service("NodePort"),
        service("LoadBalancer"),
    ] {
        admin.create(gated).refused(500, "gate.allot.dev");
    }
    admin.create(service("ClusterIP")).ok();
    admin
        .patch(
            "namespaces/gated/services/web",
            json!({"spec": {"type": "LoadBalancer"}}),
        )
        .refused(500, "gate.allot.dev");
    // Anyone who can label a namespace can mark it as pending.
    admin.dry_run().create(pod("plain", &none, &none)).ok();
}

#[test]
fn require_tenant_warns_or_refuses_all_but_the_exempt() {
    let exempt = r#"--set 'requireTenantExempt.names={monitoring,ci-*}' --set-json 'requireTenantExempt.groups=["o\"ps"]'"#;
    let cluster = Cluster::builder().helm_flags(exempt).start(0);
    let (admin, advice) = (
        cluster.admin().dry_run(),
        "create it with the label allot.dev/tenant=TENANT",
    );
    let create = |user: &User, name| user.create(namespace(name, &json!({})));
    assert_eq!(create(&admin, "stray").warnings, [""; 0]);

    cluster.install("--set requireTenant=Warn");
    wait_until("it warns", || !create(&admin, "stray").warnings.is_empty());
    create(&admin, "stray").warns(advice);

    cluster.install("--set requireTenant=Refuse");
    wait_until("it refuses", || {
        create(&admin, "stray").try_refused(403, advice)
    });
    create(&admin, "monitoring-2").refused(403, advice);
    for name in ["monitoring", "ci-42", "kube-flannel"] {
        create(&admin, name).ok();
    }
    create(
        &admin.impersonate("operator", &["system:masters", "o\"ps"]),
        "stray",
    )
    .ok();
}
