//! The labels and annotations that an owner may change.

use serde_json::{Value, json};

use super::{
    ENFORCE, create_namespace, get_shared_cluster, grant_rules, open, owned_by, wait_for_permission,
};
use crate::{
    harness::{Cluster, wait_until},
    team::Team,
    tree::root,
};

const STRICTER_ONLY: &str = "may only be made stricter";

#[test]
fn an_owner_changes_only_allowed_keys_and_only_tightens_pod_security() {
    let cluster = get_shared_cluster();
    let (admin, owner) = (cluster.admin(), cluster.user("keys-owner"));
    let team = Team::create(cluster, "keys", &root(8, &owned_by("keys-owner")));
    open(&owner, "keys-web");
    let as_owner = team.as_user(&owner);
    team.edit("web", &json!({"labels": {"policy": "strict"}}))
        .ok();
    let subresource_rules = json!([{"apiGroups": [""], "resources": ["namespaces/status", "namespaces/finalize"], "verbs": ["update"]}]);
    grant_rules(cluster, "keys-owner", &subresource_rules);

    let version = format!("{ENFORCE}-version");
    for (field, key, value, expected) in [
        (
            "labels",
            "control-plane",
            json!("true"),
            "the label control-plane",
        ),
        ("labels", "name", json!("monitoring"), "the label name"),
        ("labels", "policy", Value::Null, "the label policy"),
        (
            "labels",
            "argocd.argoproj.io/managed-by",
            json!("argocd"),
            "chart value ownerLabels",
        ),
        (
            "annotations",
            "linkerd.io/inject",
            json!("disabled"),
            "chart value ownerAnnotations",
        ),
        ("labels", ENFORCE, json!("privileged"), STRICTER_ONLY),
        ("labels", ENFORCE, Value::Null, STRICTER_ONLY),
        ("labels", version.as_str(), json!("v1.0"), STRICTER_ONLY),
        (
            "labels",
            "pod-security.kubernetes.io/audit",
            json!("privileged"),
            STRICTER_ONLY,
        ),
    ] {
        as_owner
            .edit("web", &json!({field: {key: value}}))
            .refused(403, expected);
        for subresource in ["/status", "/finalize"] {
            let mut namespace = admin.get("namespaces/keys-web").ok();
            let metadata = &mut namespace["metadata"];
            json_patch::merge(
                metadata,
                &json!({"resourceVersion": null, field: {key: value}}),
            );
            owner
                .put(&team.at("web", subresource), namespace)
                .refused(403, expected);
        }
        if !value.is_null() {
            create_namespace(&owner, &json!({"name": "keys-new", field: {key: value}}))
                .refused(403, expected);
        }
    }

    let withheld = json!({"name": "keys-new", "labels": {"allot.dev/owners-withheld": "true"}});
    create_namespace(&owner, &withheld).refused(403, "only Allotment sets the label");

    // The owner may replace a pinned version with `latest`, but not with another one.
    team.edit("web", &json!({"labels": {&version: "v1.25"}}))
        .ok();
    as_owner
        .edit("web", &json!({"labels": {&version: "v1.24"}}))
        .refused(403, STRICTER_ONLY);
    let allowed = json!({
        "labels": {
            ENFORCE: "restricted", &version: "latest", "pod-security.kubernetes.io/warn": "restricted",
            "pod-security.kubernetes.io/audit": "restricted", "name": "keys-web",
            "app.kubernetes.io/part-of": "keys", "kustomize.toolkit.fluxcd.io/name": "apps"
        },
        "annotations": {"kubernetes.io/description": "web", "meta.helm.sh/release-name": "web"}
    });
    as_owner.edit("web", &allowed).ok();
    as_owner
        .edit("web", &json!({"labels": {ENFORCE: "baseline"}}))
        .refused(403, STRICTER_ONLY);
    let strict = create_namespace(
        &owner,
        &json!({"name": "keys-strict", "labels": {ENFORCE: "restricted"}}),
    )
    .ok();
    assert_eq!(strict["metadata"]["labels"][ENFORCE], "restricted");

    let exemption = json!([{"apiGroups": [""], "resources": ["namespaces"], "resourceNames": ["keys-web"], "verbs": ["label", "patch"]}]);
    let exempt = grant_rules(cluster, "keys-exempt", &exemption);
    team.as_user(&exempt)
        .edit(
            "web",
            &json!({"labels": {ENFORCE: "privileged", "policy": null}}),
        )
        .ok();
}

#[test]
fn chart_values_set_the_level_and_extend_the_allow_lists() {
    let values = "--set selfService=true,ownerPodSecurity=restricted --set ownerLabels[0]=team \
         --set ownerLabels[1]=pod-security.kubernetes.io/* --set ownerAnnotations[0]=example.com/*";
    let deployment = crate::chart::rendered("Deployment", values).unwrap();
    let flag = "--owner-pod-security=restricted";
    assert!(deployment.to_string().contains(flag), "{deployment}");
    let cluster = Cluster::builder()
        .helm_flags(values)
        .serve_flag("--self-service")
        .serve_flag(flag)
        .start(1);
    let owner = cluster.user("owner");
    let team = Team::create(&cluster, "shop", &root(8, &owned_by("owner")));
    wait_for_permission(&owner, true, "get tenants/shop");
    assert_eq!(
        open(&owner, "shop-web")["metadata"]["labels"][ENFORCE],
        "restricted"
    );
    wait_until("the policy is in force", || {
        let metadata = json!({"name": "shop-x", "labels": {ENFORCE: "baseline"}});
        create_namespace(&owner.dry_run(), &metadata).try_refused(403, STRICTER_ONLY)
    });
    let as_owner = team.as_user(&owner);
    as_owner
        .edit(
            "web",
            &json!({"labels": {"team": "web"}, "annotations": {"example.com/pager": "web"}}),
        )
        .ok();
    as_owner
        .edit("web", &json!({"labels": {"teams": "web"}}))
        .refused(403, "the label teams");
    as_owner
        .edit("web", &json!({"labels": {ENFORCE: "baseline"}}))
        .refused(403, STRICTER_ONLY);
}
