//! A namespace is handed to owners only by a user who may bind their roles in it.

use serde_json::{Value, json};

use super::{get_shared_cluster, grant_rules, owned_by, wait_for_permission};
use crate::{
    harness::{Cluster, Reply, User, wait_until},
    team::{Team, decided},
};

const WITHHELD: &str = "allot.dev/owners-withheld";
const BIND_DENIED: &str = "that needs the right to bind these ClusterRoles there: admin";

/// A user who may label every namespace, and use and release every tenant.
fn create_labeller(name: &str) -> User {
    let rules = json!([
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["namespaces/status"], "verbs": ["patch"]},
        {"apiGroups": ["allot.dev"], "resources": ["tenants"], "verbs": ["use", "release"]},
    ]);
    grant_rules(get_shared_cluster(), name, &rules)
}

fn create_plain_namespace(name: &str) {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    get_shared_cluster().admin().create(namespace).ok();
}

fn set_label(user: &User, path: &str, key: &str, value: &Value) -> Reply {
    decided(|| {
        user.patch(
            &format!("namespaces/{path}"),
            json!({"metadata": {"labels": {key: value}}}),
        )
    })
}

fn join_tenant(user: &User, path: &str, tenant: &str) -> Reply {
    set_label(user, path, "allot.dev/tenant", &tenant.into())
}

#[test]
fn a_join_or_a_move_to_a_tenant_with_owners_takes_the_right_to_bind() {
    let cluster = get_shared_cluster();
    let (admin, user) = (cluster.admin(), create_labeller("joiner"));
    Team::create(cluster, "joined", &format!("{{{}}}", owned_by("joiner")));
    Team::create(cluster, "joined-child", "{parentName: joined}");
    let neighbour = Team::create(cluster, "neighbour", "{}");
    neighbour.ask("web", "").ok();
    for name in ["secrets-a", "secrets-b"] {
        create_plain_namespace(name);
    }
    for path in ["secrets-a", "secrets-a/status", "neighbour-web"] {
        for tenant in ["joined", "joined-child"] {
            join_tenant(&user, path, tenant).refused(403, BIND_DENIED);
        }
    }

    // Creating RoleBindings is not enough without the permissions of the role.
    for command in [
        "role binder -n secrets-a --verb create --resource rolebindings",
        "rolebinding binder -n secrets-a --role binder --user joiner",
        "rolebinding editor -n secrets-a --clusterrole edit --user joiner",
        "role binder -n secrets-b --verb bind --resource clusterroles --resource-name admin",
        "rolebinding binder -n secrets-b --role binder --user joiner",
    ] {
        admin.kubectl(&format!("create {command}")).ok();
    }
    wait_for_permission(&user, true, "get secrets -n secrets-a");
    join_tenant(&user, "secrets-a", "joined").refused(403, BIND_DENIED);
    admin
        .kubectl("create rolebinding admin -n secrets-a --clusterrole admin --user joiner")
        .ok();
    for name in ["secrets-a", "secrets-b"] {
        let joined = wait_until("the join is admitted", || {
            join_tenant(&user, name, "joined").try_ok()
        });
        assert_eq!(joined["metadata"]["labels"][WITHHELD], Value::Null);
        wait_for_permission(&user, true, &format!("delete namespace/{name} -n {name}"));
    }
}

#[test]
fn owners_that_a_tenant_gets_after_an_unauthorized_join_get_no_role_there() {
    let cluster = get_shared_cluster();
    let (admin, user) = (cluster.admin(), create_labeller("patient"));
    let owners = format!("{{{}}}", owned_by("patient"));
    Team::create(cluster, "later-parent", &owners);
    for (name, exists, later_spec) in [
        ("owned-later", true, owners.as_str()),
        ("created-later", false, owners.as_str()),
        ("moved-later", true, "{parentName: later-parent}"),
    ] {
        let team = Team::named(cluster, name);
        if exists {
            Team::create(cluster, name, "{}");
        }
        let namespace = team.namespace("secrets");
        create_plain_namespace(&namespace);
        join_tenant(&user, &namespace, name).warns("no owner gets them until");
        let unchanged = set_label(&user, &namespace, WITHHELD, &Value::Null).ok();
        assert_eq!(unchanged["metadata"]["labels"][WITHHELD], "true");

        team.apply(later_spec).ok();
        // The bindings of a newer environment show that the controller has seen the owners.
        team.ask("new", "").ok();
        wait_for_permission(&user, true, &format!("get secrets -n {name}-new"));
        wait_until("the environment is configured", || {
            team.metadata("secrets")["labels"]["allot.dev/pending"].is_null()
        });
        user.get(&team.at("secrets", "/secrets"))
            .refused(403, "cannot list");

        set_label(admin, &namespace, WITHHELD, &Value::Null).ok();
        wait_for_permission(&user, true, &format!("get secrets -n {namespace}"));
    }
}

#[test]
fn a_join_without_self_service_is_marked_silently_unless_the_user_may_bind() {
    let cluster = Cluster::shared();
    let admin = cluster.admin();
    let team = Team::create(
        cluster,
        "early",
        &format!("{{{}}}", owned_by("early-joiner")),
    );
    for environment in ["plain", "creator", "binder", "admin"] {
        team.plain_namespace(environment);
    }
    for command in [
        "role joiner -n early-creator --verb create --resource rolebindings",
        "rolebinding joiner -n early-creator --role joiner --user early-joiner",
        "role joiner -n early-binder --verb bind --resource clusterroles --resource-name admin",
        "rolebinding joiner -n early-binder --role joiner --user early-joiner",
    ] {
        admin.kubectl(&format!("create {command}")).ok();
    }
    let rules = json!([
        {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["patch"]},
        {"apiGroups": ["allot.dev"], "resources": ["tenants"], "verbs": ["use"]},
    ]);
    let user = grant_rules(cluster, "early-joiner", &rules);
    wait_for_permission(&user, true, "create rolebindings -n early-creator");
    wait_for_permission(&user, true, "bind clusterroles/admin -n early-binder");

    for (joiner, namespace, expected) in [
        (&user, "early-plain", json!("true")),
        (&user, "early-creator", json!("true")),
        (&user, "early-binder", Value::Null),
        (admin, "early-admin", Value::Null),
    ] {
        let reply = join_tenant(joiner, namespace, "early");
        let warnings = reply.warnings.join("\n");
        assert!(!warnings.contains(WITHHELD), "{warnings}");
        let joined = reply.ok();
        assert_eq!(
            joined["metadata"]["labels"][WITHHELD], expected,
            "{namespace}"
        );
    }
    for (remover, expected) in [(&user, json!("true")), (admin, Value::Null)] {
        let updated = set_label(remover, "early-plain", WITHHELD, &Value::Null).ok();
        assert_eq!(updated["metadata"]["labels"][WITHHELD], expected);
    }
}
