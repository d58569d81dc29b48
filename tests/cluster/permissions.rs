//! The RBAC verbs `use`, `release` and `override`, and what someone without them learns.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, User, wait_until},
    team::Team,
};

/// A user who may do anything to namespaces and pods, may patch Tenants, and has these verbs on
/// this Tenant.
fn user(name: &str, tenant: &str, verbs: &[&str]) -> User {
    let (cluster, group) = (Cluster::shared(), "rbac.authorization.k8s.io");
    let object = |kind: &str, mut rest: Value| {
        (rest["apiVersion"], rest["kind"], rest["metadata"]) = (
            format!("{group}/v1").into(),
            kind.into(),
            json!({"name": name}),
        );
        cluster.admin().create(rest).ok();
    };
    let verbs = [&["patch"], verbs].concat();
    object(
        "ClusterRole",
        json!({"rules": [
            {
                "apiGroups": [""], "resources": ["namespaces", "pods", "resourcequotas"],
                "verbs": ["*"]
            },
            {
                "apiGroups": ["allot.dev"], "resources": ["tenants"], "resourceNames": [tenant],
                "verbs": verbs
            },
        ]}),
    );
    object(
        "ClusterRoleBinding",
        json!({
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": name},
            "subjects": [{"apiGroup": group, "kind": "User", "name": name}],
        }),
    );
    let user = cluster.user(name);
    wait_until("the role applies", || {
        user.get("namespaces/default").try_ok()
    });
    user
}

#[test]
fn without_use_nothing_is_taken_and_no_number_is_told() {
    let team = Team::shared(
        "secret",
        "{budget: {limits.cpu: 77}, shortagePolicy: Wait, defaults: {max: {limits.cpu: 99}}}",
    );
    team.settle_at("a", "1");
    let outsider = user("outsider", "secret", &[]);
    let denial = "admission webhook \"namespaces.allot.dev\" denied the request: user \"outsider\" \
             may not use tenant \"secret\": that needs a ClusterRole with the verb `use` on \
             tenants.allot.dev named \"secret\"";
    for (environment, ask) in [
        ("b", "limits.cpu=1"),
        ("b", "limits.cpu=100"),
        ("a", "limits.cpu=2"),
    ] {
        let reply = team.as_user(&outsider).ask(environment, ask);
        assert_eq!(
            (reply.code, reply.message.as_str(), reply.warnings.len()),
            (403, denial, 0)
        );
    }
    team.as_user(&outsider)
        .edit("a", &json!({"labels": {"allot.dev/profile": "big"}}))
        .refused(403, "may not use");
    team.as_user(&outsider)
        .edit("a", &json!({"labels": {"owner": "outsider"}}))
        .ok();
    assert!(
        !team.status()["claims"]["entries"]
            .as_str()
            .unwrap()
            .contains("secret-b")
    );

    let own = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: own, namespace: secret-a}, \
             spec: {hard: {limits.cpu: 1M}}}";
    let reply = outsider.create(own);
    assert!(!reply.warnings.concat().contains("left"), "{reply:?}");
    reply.warns("above the environment's grant");

    team.ask("waiting", "limits.cpu=88").ok();
    let gate = wait_until("the gate says why", || {
        outsider
            .create(team.pod("waiting", "app", "1"))
            .try_refused(403, "no quota yet")
    });
    for message in [gate, team.wait_for_event("waiting", "BudgetShort")] {
        assert!(
            message.contains("too little left of limits.cpu")
                && !message.contains(char::is_numeric),
            "{message}"
        );
    }
}

#[test]
fn use_is_needed_even_where_the_tenant_does_not_exist() {
    let hopeful = user("hopeful", "elsewhere", &["use"]);
    Team::named(Cluster::shared(), "unborn")
        .as_user(&hopeful)
        .ask("a", "")
        .refused(403, "may not use tenant \"unborn\"");
}

#[test]
fn leaving_a_tenant_needs_release() {
    let team = Team::shared("leave", "{budget: {limits.cpu: 10}}");
    let (lead, admin) = (
        user("leave-lead", "leave", &["use"]),
        user("leave-admin", "leave", &["release"]),
    );
    team.as_user(&lead).ask("a", "limits.cpu=1").ok();

    let label = |tenant: Value| json!({"labels": {"allot.dev/tenant": tenant}});
    team.as_user(&lead)
        .edit("a", &label(Value::Null))
        .refused(403, "user \"leave-lead\" may not release tenant \"leave\"");
    let both = team
        .as_user(&lead)
        .edit("a", &label("other".into()))
        .refused(403, "may not release tenant \"leave\"");
    assert!(both.contains("may not use tenant \"other\""), "{both}");
    team.as_user(&admin).edit("a", &label(Value::Null)).ok();
}

#[test]
fn the_override_annotation_needs_the_verb() {
    let team = Team::shared("verb", "{budget: {limits.cpu: 10}}");
    team.settle_at("a", "8");
    let cut = json!({
        "metadata": {"annotations": {"allot.dev/override": "why not"}},
        "spec": {"budget": {"limits.cpu": 5}}
    });
    let (editor, denial) = (
        user("verb-editor", "verb", &[]),
        "needs the RBAC verb \"override\" on tenant \"verb\"",
    );
    editor.patch(&team.path(), &cut).refused(403, denial);

    // Nor can one who lacks the verb use an override that another has set.
    user("verb-setter", "verb", &["override"])
        .patch(&team.path(), json!({"metadata": cut["metadata"]}))
        .ok();
    let message = editor
        .patch(&team.path(), &cut)
        .refused(403, "limits.cpu would be 5, and 8 is allocated");
    assert!(
        message.contains("user \"verb-editor\" may not override tenant \"verb\""),
        "{message}"
    );
    user("verb-on-call", "verb", &["override"])
        .patch(&team.path(), &cut)
        .warns("admitted by override");
}

#[test]
fn the_example_role_lets_a_lead_use_one_tenant() {
    let cluster = Cluster::shared();
    let role = std::fs::read_to_string(crate::harness::repository("manifests/rbac/team-lead.yaml"))
        .unwrap();
    cluster
        .admin()
        .kubectl_with("apply -f -", &role.replace("payments", "led"))
        .ok();
    let team = Team::shared("led", "{budget: {limits.cpu: 10}}");
    let lead = cluster.admin().impersonate("lead", &["led-leads"]);
    wait_until("the role applies", || lead.get("tenants/led").try_ok());

    lead.create(team.environment("dev", "limits.cpu=1")).ok();
    team.as_user(&lead)
        .edit(
            "dev",
            &json!({"annotations": {"allot.dev/quota": "limits.cpu=11"}}),
        )
        .refused(403, "9 left of 10");
    lead.create(Team::named(cluster, "unled").environment("dev", ""))
        .refused(403, "for a tenant that they own");
    lead.patch(
        "tenants/led",
        json!({"spec": {"budget": {"limits.cpu": 99}}}),
    )
    .refused(403, "cannot patch resource");
}
