//! Allotment repairs its roles and bindings, and removes them when their cause goes.

use serde_json::Value;

use super::{cluster, open, owned_by, wait_for_permission};
use crate::{
    harness::{NAMESPACE, User, wait_until_eq},
    team::Team,
    tree::{child, root},
};

/// Each role and binding that Allotment keeps, with its subjects' names.
fn kept(admin: &User) -> Vec<String> {
    let list = "get clusterroles,clusterrolebindings,rolebindings -A -l app.kubernetes.io/managed-by=allot -o json";
    let list: Value = serde_json::from_str(&admin.kubectl(list).ok()).unwrap();
    let describe = |it: &Value| {
        let subjects = it["subjects"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| &it["name"]);
        let words = [&it["metadata"]["name"], &it["roleRef"]["name"]]
            .into_iter()
            .chain(subjects);
        words
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join(" ")
    };
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

#[test]
fn roles_and_bindings_are_repaired_and_go_with_an_owner_an_environment_and_the_install() {
    let cluster = cluster();
    let (admin, head, lead) = (cluster.admin(), cluster.user("head"), cluster.user("lead"));
    Team::create(&cluster, "retail", &root(8, &owned_by("head")));
    Team::create(&cluster, "other", &root(8, ""));
    let shop = Team::create(&cluster, "shop", &child("retail", 4, &owned_by("lead")));
    open(&lead, "shop-web");
    let whole = kept(admin);
    assert_eq!(whole.len(), 8, "{whole:?}");
    assert!(
        whole.contains(&"allot:owners:admin admin head lead".to_owned()),
        "{whole:?}"
    );

    let bindings = "/apis/rbac.authorization.k8s.io/v1/namespaces/shop-web/rolebindings";
    let binding = format!("{bindings}/allot:owners:admin");
    let forged =
        "{subjects: [{kind: User, name: stranger}], metadata: {labels: {allot.dev/owners: null}}}";
    admin.patch(&binding, forged).ok();
    admin
        .kubectl("delete clusterrolebinding allot:tenant:shop")
        .ok();
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/allot:tenant:retail";
    let rules = admin.get(role).ok()["rules"].take();
    admin.patch(role, "{rules: []}").ok();
    wait_until_eq(whole.clone(), || kept(admin));
    wait_until_eq(rules, || admin.get(role).ok()["rules"].take());

    // A binding's role cannot be changed, so one with another is replaced.
    cluster.stop_replica();
    cluster.stop_replica();
    admin.delete(&binding).ok();
    admin
        .kubectl(
            "create rolebinding allot:owners:admin -n shop-web --clusterrole view --user stranger",
        )
        .ok();
    cluster.start_replicas(1);
    wait_until_eq(whole, || kept(admin));

    shop.apply(&child("other", 4, &owned_by("lead"))).ok();
    wait_for_permission(&head, false, "get pods -n shop-web");
    wait_for_permission(&head, false, "delete tenants/shop");
    shop.apply(&child("retail", 4, "")).ok();
    wait_for_permission(&lead, false, "get pods -n shop-web");
    wait_for_permission(&lead, false, "get tenants/shop");
    wait_for_permission(&head, true, "get pods -n shop-web");
    wait_until_eq(5, || kept(admin).len());

    open(&head, "shop-old");
    admin
        .kubectl("label namespace shop-old allot.dev/tenant-")
        .ok();
    wait_until_eq(5, || kept(admin).len());

    admin.helm(&format!("uninstall allot -n {NAMESPACE}")).ok();
    wait_until_eq(0, || kept(admin).len());
    admin.get("namespaces/shop-web/resourcequotas/allot").ok();
}
