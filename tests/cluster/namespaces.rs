//! Each refusal and warning for a namespace, with its code and its words.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::{Team, decided, file},
};

const TEN_CPUS: &str = "{budget: {limits.cpu: 10, limits.memory: 20Gi}}";

fn with(mut namespace: Value, map: &str, key: &str, value: &str) -> Value {
    namespace["metadata"][map][key] = value.into();
    namespace
}

#[test]
fn a_shortage_names_every_resource_the_largest_holders_and_what_would_fit() {
    let team = Team::shared("short", "{budget: {limits.cpu: 32, limits.memory: 64Gi}}");
    team.ask("prod", "limits.cpu=16,limits.memory=32Gi").ok();
    team.ask("qa", "limits.cpu=10,limits.memory=30Gi").ok();
    team.ask("ml", "limits.cpu=8,limits.memory=8Gi").refused(
        403,
        "tenant \"short\" has too little left: limits.cpu needs 8 more, 6 left of 32 (largest \
         holders: short-prod 16, short-qa 10); limits.memory needs 8Gi more, 2Gi left of 64Gi. \
         At most limits.cpu=6,limits.memory=2Gi would fit.",
    );
    team.ask("qa", "limits.cpu=17,limits.memory=30Gi")
        .refused(403, "needs 7 more, 6 left of 32");
    team.ask("ml", "limits.cpu=6,limits.memory=2Gi").ok();
    team.ask("gpu", "nvidia.com/gpu=1")
        .refused(403, "requests.nvidia.com/gpu needs 1 more, 0 left of 0");
}

#[test]
fn each_environment_claims_one_namespace() {
    let team = Team::shared("counted", "{budget: {count/namespaces: 1}}");
    team.ask("a", "").ok();
    team.ask("b", "").refused(
        403,
        "count/namespaces needs 1 more, 0 left of 1. Delete an environment, or raise the budget.",
    );
}

#[test]
fn wrong_content_is_refused_with_the_field_the_value_and_the_fix() {
    let team = Team::shared(
        "wrong",
        "{budget: {limits.cpu: 10}, profiles: [{name: dev, max: {limits.cpu: 4}}]}",
    );
    let range = |items| {
        with(
            team.environment("a", ""),
            "annotations",
            "allot.dev/limit-range",
            items,
        )
    };
    for (namespace, words) in [
        (
            team.environment("a", "limits.memory=4GB"),
            &[
                "namespace \"wrong-a\" is invalid",
                "limits.memory",
                "4GB",
                "4Gi",
            ][..],
        ),
        (
            team.environment("a", "limits.cpu=-1"),
            &["limits.cpu", "negative"],
        ),
        (
            team.environment("a", "limit.cpu=1"),
            &["limit.cpu", "limits.cpu"],
        ),
        (
            team.environment("a", "cpu=1,requests.cpu=2"),
            &["requests.cpu"],
        ),
        (
            team.environment("a", "requests.cpu=2,limits.cpu=1"),
            &["requests.cpu", "limits.cpu"],
        ),
        (
            with(
                team.environment("a", ""),
                "labels",
                "allot.dev/profile",
                "deb",
            ),
            &["deb", "dev"],
        ),
        (
            with(
                team.environment("a", ""),
                "labels",
                "allot.dev/tenant",
                "Wrong",
            ),
            &["cannot be the name of a Tenant"],
        ),
        (
            range("[{type: Container, defaultRequest: {cpu: 600m}}]"),
            &["600m", "500m", "built-in"],
        ),
        (range("[{type: Container"), &["allot.dev/limit-range"]),
    ] {
        let message = team.user.create(namespace).refused(422, words[0]);
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
    }
    assert_eq!(team.status()["allocated"]["limits.cpu"], "0");
}

#[test]
fn every_problem_is_told_at_once() {
    let team = Team::shared(
        "all",
        "{budget: {limits.cpu: 10}, defaults: {max: {limits.cpu: 4}}}",
    );
    let message = team.ask("a", "limits.cpu=11").refused(403, "max");
    assert!(
        message.contains(". Also, tenant \"all\" has too little left: limits.cpu needs 11 more"),
        "{message}"
    );

    let upside_down = "[{type: Container, defaultRequest: {cpu: 600m}}]";
    let namespace = with(
        team.environment("a", "limits.cpu=11"),
        "annotations",
        "allot.dev/limit-range",
        upside_down,
    );
    team.user
        .create(namespace)
        .refused(422, "Also, tenant \"all\" has too little left");
}

#[test]
fn a_max_bars_growth_and_lets_an_environment_above_it_shrink() {
    let team = Team::shared("capped", TEN_CPUS);
    team.settle_at("a", "8");
    team.apply("{budget: {limits.cpu: 10, limits.memory: 20Gi}, defaults: {max: {limits.cpu: 4}}}")
        .warns("capped-a");
    assert_eq!(team.wait_for_unready("a", "OverMax")["state"], "Failed");
    team.ask("a", "limits.cpu=9,limits.memory=0")
        .refused(403, "max");
    team.settle_at("a", "6");
    team.wait_for_allocated("6");
}

#[test]
fn a_dry_run_takes_nothing_and_shows_the_grant() {
    let team = Team::shared("dry", TEN_CPUS);
    let (dry, before) = (team.user.dry_run(), team.status()["claims"].take());
    let shown = team.as_user(&dry).ask("a", "limits.cpu=10").ok();
    let grant: Value = serde_json::from_str(
        shown["metadata"]["annotations"]["allot.dev/grant"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    assert_eq!(grant["quota"]["requests.cpu"], "10");
    team.as_user(&dry)
        .ask("a", "limits.cpu=11")
        .refused(403, "needs 11 more, 10 left of 10");
    assert_eq!(team.status()["claims"]["entries"], before["entries"]);
}

#[test]
fn what_is_admitted_and_likely_unmeant_gets_a_warning() {
    let team = Team::shared("warned", TEN_CPUS);
    team.ask("tiny", "limits.cpu=100m,limits.memory=1Gi")
        .warns("500m");
    team.ask("typo", "count/deployments=3")
        .warns("count/deployments.apps");
    let lone_max = "[{type: Container, max: {nvidia.com/gpu: 2}}]";
    team.user
        .create(with(
            team.environment("max", ""),
            "annotations",
            "allot.dev/limit-range",
            lone_max,
        ))
        .warns("nvidia.com/gpu");

    team.ask("busy", "limits.cpu=4,limits.memory=1Gi").ok();
    team.run_pod("busy", "app", "3");
    let dry = team.user.dry_run();
    wait_until("the replica has seen the usage", || {
        let warnings = team
            .as_user(&dry)
            .ask("busy", "limits.cpu=2,limits.memory=1Gi")
            .warnings;
        let expected = "the quota goes down to limits.cpu=2,requests.cpu=2, and \
                 limits.cpu=3,requests.cpu=3 is in use";
        warnings.iter().any(|warning| warning.starts_with(expected))
    });

    team.user
        .create(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "warned-old"}}),
        )
        .ok();
    let own = "{apiVersion: v1, kind: LimitRange, metadata: {name: own, namespace: warned-old}, \
             spec: {limits: [{type: Container, default: {cpu: 100m}}]}}";
    team.user.create(own).ok();
    wait_until("the replica has seen the LimitRange", || {
        team.as_user(&dry)
            .ask("old", "")
            .warnings
            .iter()
            .any(|warning| warning.contains("also has LimitRange \"own\""))
    });
}

#[test]
fn a_misspelt_or_misplaced_mark_gets_a_warning_when_it_is_added() {
    let team = Team::shared("stray", "{budget: {limits.cpu: 10}}");
    team.user
        .create(with(
            team.environment("a", "limits.cpu=1"),
            "annotations",
            "allot.dev/profile",
            "dev",
        ))
        .warns(
            "the annotation \"allot.dev/profile\" has no effect on a namespace: did you \
                 mean the label",
        );
    let reply = team.edit(
        "a",
        &json!({"annotations": {"allot.dev/qouta": "limits.cpu=2"}}),
    );
    assert_eq!(reply.warnings.len(), 1, "{:?}", reply.warnings);
    reply.warns("did you mean the annotation allot.dev/quota?");
}

#[test]
fn a_namespace_that_joins_and_waits_is_told_what_limits_it() {
    let team = Team::shared(
        "latecomer",
        "{budget: {limits.cpu: 1}, shortagePolicy: Wait}",
    );
    team.user.create(
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team.namespace("a")}})
    ).ok();
    let joins = json!({
        "labels": {"allot.dev/tenant": team.name},
        "annotations": {"allot.dev/quota": "limits.cpu=2"}
    });
    team.edit("a", &joins).warns(
        "until its grant is funded this namespace is held to what it uses now, and one more pod",
    );
}

#[test]
fn the_control_planes_namespaces_cannot_be_environments() {
    let team = Team::shared("protect", TEN_CPUS);
    for name in ["kube-system", "kube-public", "allot-system"] {
        let join = json!({"metadata": {"labels": {"allot.dev/tenant": "protect"}}});
        team.user
            .patch(&format!("namespaces/{name}"), join)
            .refused(403, &format!("\"{name}\" belongs to the control plane"));
    }
}

#[test]
fn a_namespace_joins_only_with_a_grant_that_covers_its_pods_and_volumes() {
    let team = Team::shared(
        "join",
        "{budget: {limits.cpu: 10, limits.memory: 20Gi, requests.storage: 10Gi}}",
    );
    team.user
        .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "join-a"}}))
        .ok();
    team.run_pod("a", "app", "3");
    let volume = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: \
             join-a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: \
             5Gi}}}}";
    team.user.create(volume).ok();

    team.ask("a", "limits.cpu=2,limits.memory=1Gi").refused(
        403,
        "already uses limits.cpu=3,requests.cpu=3,requests.storage=5Gi, and would be granted only \
         limits.cpu=2,requests.cpu=2,requests.storage=0",
    );
    let joined = team
        .ask("a", "limits.cpu=3,limits.memory=1Gi,requests.storage=5Gi")
        .ok();
    assert_eq!(joined["metadata"]["labels"]["allot.dev/pending"], "joining");
    team.wait_for_quota("a", "3");
}

#[test]
fn a_grant_or_a_pending_label_that_is_forged_or_stripped_is_put_back() {
    let team = Team::shared("forged", "{budget: {limits.cpu: 10}, shortagePolicy: Wait}");
    let forgery = r#"{"quota": {"limits.cpu": "99"}, "limitRange": []}"#;
    let created = team
        .user
        .create(with(
            team.environment("a", "limits.cpu=1"),
            "annotations",
            "allot.dev/grant",
            forgery,
        ))
        .ok();
    let grant = &created["metadata"]["annotations"]["allot.dev/grant"];
    assert!(
        grant.as_str().unwrap().contains(r#""limits.cpu":"1""#),
        "{grant}"
    );
    team.wait_for_quota("a", "1");
    team.ask("waiting", "limits.cpu=20").ok();

    for subresource in ["", "/status", "/finalize"] {
        let replace = |environment: &str, change: &dyn Fn(&mut Value)| {
            wait_until("the update lands", || {
                let mut namespace = team.user.get(&team.at(environment, "")).ok();
                change(&mut namespace["metadata"]);
                team.user
                    .put(&team.at(environment, subresource), namespace)
                    .try_ok()
            })["metadata"]
                .take()
        };
        let remove = |map: &mut Value, key: &str| drop(map.as_object_mut().unwrap().remove(key));
        let forged = replace("a", &|metadata| {
            metadata["annotations"]["allot.dev/grant"] = forgery.into();
            metadata["labels"]["allot.dev/pending"] = "new".into();
        });
        assert_eq!(
            (
                &forged["annotations"]["allot.dev/grant"],
                &forged["labels"]["allot.dev/pending"]
            ),
            (grant, &Value::Null)
        );
        assert_eq!(
            &replace("a", &|metadata| remove(
                &mut metadata["annotations"],
                "allot.dev/grant"
            ))["annotations"]["allot.dev/grant"],
            grant
        );
        assert_eq!(
            replace("waiting", &|metadata| remove(
                &mut metadata["labels"],
                "allot.dev/pending"
            ))["labels"]["allot.dev/pending"],
            "new"
        );

        let mut namespace = team.user.get(&team.at("a", "")).ok();
        namespace["metadata"]["annotations"]["allot.dev/quota"] = "limits.cpu=x".into();
        team.user
            .put(&team.at("a", subresource), namespace)
            .refused(403, "is invalid");
    }
}

#[test]
fn the_limit_range_follows_the_ask_and_none_removes_it() {
    let team = Team::shared("ranges", TEN_CPUS);
    team.settle_at("a", "2");
    let default_cpu = || {
        team.user.get(
            &team.at("a", "/limitranges/allot")
        ).object["spec"]["limits"][0]["default"]["cpu"].clone()
    };
    assert_eq!(default_cpu(), "500m");
    team.edit(
        "a",
        &json!({"annotations": {"allot.dev/limit-range": "[{type: Container, max: {cpu: 200m}}]"}}),
    )
    .ok();
    wait_until_eq("200m", default_cpu);
    team.edit(
        "a",
        &json!({"annotations": {"allot.dev/limit-range": "none"}}),
    )
    .ok();
    wait_until_eq(404, || {
        team.user.get(&team.at("a", "/limitranges/allot")).code
    });
}

#[test]
fn a_generated_name_is_charged_like_any_other() {
    let team = Team::shared("generated", TEN_CPUS);
    let mut namespace = team.environment("", "limits.cpu=6");
    namespace["metadata"]["generateName"] = namespace["metadata"]["name"].take();
    team.user.create(&namespace).ok();
    decided(|| team.user.create(&namespace)).refused(403, "needs 6 more, 4 left of 10");
}

#[test]
fn what_a_person_wrote_stays_as_written_and_shows_no_drift() {
    let team = Team::named(Cluster::shared(), "drift");
    let tenant = team.manifest("{budget: {cpu: 4000m, limits.cpu: 8.5, limits.memory: 8192Mi}}");
    let manifests = file(&[
        &tenant,
        &team.environment("a", "limits.cpu=1000m, limits.memory=1024Mi"),
    ]);
    team.user
        .kubectl_with("apply --server-side -f -", &manifests)
        .ok();
    team.wait_for_quota("a", "1");
    wait_until("the status is at rest", || {
        team.status()["used"]["limits.cpu"] == "0" && team.status()["unready"].is_null()
    });

    assert_eq!(
        team.user
            .kubectl_with("diff --server-side -f -", &manifests)
            .ok(),
        ""
    );
    let (stored, metadata) = (team.user.get(&team.path()).ok(), team.metadata("a"));
    assert_eq!(
        stored["spec"],
        json!({"budget": {"cpu": "4000m", "limits.cpu": 8.5, "limits.memory": "8192Mi"}})
    );
    for metadata in [
        &stored["metadata"],
        &metadata,
        &team.quota("a").ok()["metadata"],
    ] {
        assert_eq!(
            (&metadata["finalizers"], &metadata["ownerReferences"]),
            (&Value::Null, &Value::Null)
        );
    }
}
