//! The names that an owner and a team lead may choose.

use serde_json::{Value, json};

use super::{
    ENFORCE, apply_lead_role, create_namespace, get_shared_cluster, grant_rules, open, owned_by,
    wait_for_permission,
};
use crate::{
    harness::{Cluster, Reply, User, wait_until},
    team::{Team, decided},
    tree::{child, root},
};

fn build_metadata(name: &str, tenant: &str) -> Value {
    json!({"name": name, "labels": {"allot.dev/tenant": tenant}})
}

fn create_child(user: &User, metadata: &Value, parent: &str) -> Reply {
    decided(|| {
        user.create(json!({
            "apiVersion": "allot.dev/v1", "kind": "Tenant", "metadata": metadata,
            "spec": {"parentName": parent}
        }))
    })
}

#[test]
fn an_owner_names_children_and_namespaces_after_their_own_tenant() {
    let cluster = get_shared_cluster();
    let owner = cluster.user("names-owner");
    for name in ["acme", "xn", "kube", "cert"] {
        Team::create(cluster, name, &root(8, &owned_by("names-owner")));
        wait_for_permission(&owner, true, &format!("get tenants/{name}"));
    }
    Team::create(cluster, "acme-eu", &root(8, ""));
    // An existing child keeps a name that its owner could not choose now.
    Team::create(cluster, "legacy", &child("acme", 1, ""));
    open(&owner, "acme-web");

    for metadata in [
        json!({"name": "com"}),
        json!({"name": "cert-manager"}),
        json!({"name": "acmeplus"}),
        json!({"generateName": "com-"}),
    ] {
        create_child(&owner, &metadata, "acme")
            .refused(403, "a child of tenant \"acme\" must start with \"acme-\"");
    }
    create_child(&owner, &json!({"name": "xn--p1ai"}), "xn")
        .refused(403, "must not start with \"xn--\"");
    create_child(&owner, &json!({"name": "acme-eu-x"}), "acme")
        .refused(403, "reserved for tenant \"acme-eu\"");
    create_child(&owner, &json!({"generateName": "acme-"}), "acme").ok();
    create_child(&owner, &json!({"name": "acme-us"}), "acme").ok();
    wait_for_permission(&owner, true, "patch tenants/acme-us");
    decided(|| owner.patch("tenants/acme-us", "{spec: {parentName: cert}}"))
        .refused(403, "may not release tenant \"acme\"");

    for (name, tenant, expected) in [
        ("acme", "acme", "must start with \"acme-\""),
        ("legacy", "legacy", "must start with \"legacy-\""),
        ("com", "acme", "must start with \"acme-\""),
        ("xn--p1ai", "xn", "must not start with \"xn--\""),
        ("kube-flannel", "kube", "reserved for Kubernetes"),
        ("cert-manager", "cert", "reserved for Kubernetes"),
        ("acme-eu", "acme", "reserved for tenant \"acme-eu\""),
        ("acme-eu-web", "acme", "reserved for tenant \"acme-eu\""),
    ] {
        create_namespace(&owner, &build_metadata(name, tenant)).refused(403, expected);
        assert_eq!(
            create_namespace(&owner, &json!({"name": name})).code,
            403,
            "{name}"
        );
    }
    let generated = json!({"generateName": "com", "labels": {"allot.dev/tenant": "acme"}});
    create_namespace(&owner, &generated).refused(403, "must start with \"acme-\"");
    for (metadata, tenant) in [
        (json!({"generateName": "acme-"}), "acme"),
        (json!({"name": "acme-europe"}), "acme"),
        (json!({"name": "acme-us-web"}), "acme-us"),
        (json!({"name": "legacy-web"}), "legacy"),
    ] {
        let created = create_namespace(&owner, &metadata).ok();
        assert_eq!(created["metadata"]["labels"]["allot.dev/tenant"], tenant);
    }

    // An admin chooses any name, and the owner works in that namespace.
    create_namespace(cluster.admin(), &build_metadata("acme", "acme")).ok();
    wait_for_permission(&owner, true, "patch namespace/acme -n acme");
    owner
        .allot("set namespace acme limits.cpu=1 limits.memory=1Gi")
        .ok();
}

#[test]
fn a_team_lead_is_confined_with_and_without_self_service() {
    for cluster in [Cluster::shared(), get_shared_cluster()] {
        let team = Team::create(cluster, "confined", &root(8, ""));
        let lead = apply_lead_role(cluster, "confined");
        for name in ["com", "confined", "xn--p1ai"] {
            create_namespace(&lead, &build_metadata(name, "confined"))
                .refused(403, "must start with \"confined-\"");
            create_namespace(&lead, &json!({"name": name})).refused(403, "named TENANT-SOMETHING");
        }
        let created = team.as_user(&lead).ask("dev", "limits.cpu=1").ok();
        assert_eq!(created["metadata"]["labels"][ENFORCE], "baseline");
        team.as_user(&lead)
            .edit("dev", &json!({"labels": {ENFORCE: "privileged"}}))
            .refused(403, "may only be made stricter");
        team.as_user(&lead)
            .edit("dev", &json!({"labels": {"control-plane": "true"}}))
            .refused(403, "the label control-plane");
    }
}

#[test]
fn only_an_admin_gives_an_environment_any_name() {
    let cluster = Cluster::shared();
    Team::shared("freely", &root(8, ""));
    let create_rules = |verbs: Value| {
        json!([
            {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]},
            {"apiGroups": ["allot.dev"], "resources": ["tenants"], "verbs": verbs},
        ])
    };
    let gitops = grant_rules(
        cluster,
        "freely-gitops",
        &create_rules(json!(["use", "patch"])),
    );
    let pipeline = grant_rules(cluster, "freely-pipeline", &create_rules(json!(["use"])));
    wait_until("the policy is in force", || {
        create_namespace(&pipeline.dry_run(), &build_metadata("unprefixed", "freely"))
            .try_refused(403, "must start with \"freely-\"")
    });
    // A namespace without a tenant is left to `requireTenant`.
    create_namespace(&pipeline.dry_run(), &json!({"name": "unprefixed"})).ok();
    let created = create_namespace(&gitops, &build_metadata("unprefixed", "freely")).ok();
    assert_eq!(created["metadata"]["labels"][ENFORCE], Value::Null);
}
