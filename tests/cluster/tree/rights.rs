//! The verbs that a child takes on its parent and on its root.

use serde_json::json;

use super::{absent, child, root};
use crate::{
    harness::{Cluster, User, wait_until},
    team::Team,
};

/// Gives the user these verbs on one tenant, and waits until the API server knows.
pub fn allow(user: &User, name: &str, verb: &str, tenant: &str) {
    let (admin, role) = (Cluster::shared().admin(), format!("{name}-{verb}-{tenant}"));
    admin.create(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": role},
        "rules": [
            {"apiGroups": ["allot.dev"], "resources": ["tenants"], "verbs": [verb], "resourceNames": [tenant]},
            {"apiGroups": ["allot.dev"], "resources": ["tenants"], "verbs": ["get", "create", "patch"]},
            {"apiGroups": [""], "resources": ["resourcequotas"], "verbs": ["patch"]},
        ]
    })).ok();
    admin
        .kubectl(&format!(
            "create clusterrolebinding {role} --clusterrole {role} --user {name}"
        ))
        .ok();
    let attributes =
        json!({"group": "allot.dev", "resource": "tenants", "verb": verb, "name": tenant});
    let review = json!({"spec": {"resourceAttributes": attributes}});
    wait_until("the right is in force", || {
        user.post(
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            &review,
        )
        .ok()["status"]["allowed"]
            == true
    });
}

#[test]
fn a_child_takes_use_and_release_on_its_parent_and_an_overdraft_takes_override_on_the_root() {
    Team::shared("verbs", &root(8, ""));
    Team::shared("verbs-unit", &child("verbs", 6, ""));
    let user = Cluster::shared().user("verbs-head");
    let allow = |verb, tenant| allow(&user, "verbs-head", verb, tenant);
    let team = absent("verbs-team").as_user(&user);

    allow("override", "verbs-team");
    let message = team
        .apply(&child("verbs-unit", 7, ""))
        .refused(403, "may not use tenant \"verbs-unit\"");
    assert!(!message.contains("left"), "{message}");
    allow("use", "verbs-unit");
    team.apply(&child("verbs-unit", 2, "")).ok();
    team.apply(&root(2, ""))
        .refused(403, "may not release tenant \"verbs-unit\"");
    absent("verbs-team").settle_at("a", "2");

    let warn = child("verbs-unit", 2, "shortagePolicy: Warn");
    let glass = "{metadata: {annotations: {allot.dev/override: drill}}}";
    let objects = [team.path(), team.at("a", "/resourcequotas/allot")];
    team.apply(&warn)
        .refused(403, "may not override tenant \"verbs\"");
    for path in &objects {
        user.patch(path, glass)
            .refused(403, "\"override\" on tenant \"verbs\",");
    }
    allow("override", "verbs");
    team.apply(&warn).ok();
    for path in &objects {
        user.patch(path, glass).ok();
    }

    absent("verbs-next").ask("a", "").ok();
    absent("verbs-next")
        .as_user(&user)
        .apply(&child("verbs-unit", 1, ""))
        .refused(403, "may not use tenant \"verbs-next\"");
    allow("release", "verbs-unit");
    team.apply(&root(2, "")).ok();
}
