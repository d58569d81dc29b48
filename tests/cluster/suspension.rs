//! `spec.suspend`: nothing new starts, all that runs stays, and only the supplier's side lifts it.

use serde_json::{Value, json};

use crate::{
    harness::{Cluster, NAMESPACE, wait_until, wait_until_eq},
    team::{Team, claim_of},
    tree::{child, rights::allow, root},
};

/// Kubernetes' refusal lists only the keys that the pod exceeds.
const STOPPED: &str = "pods=0";

/// Waits until the API server's own cache of quotas refuses pods.
fn wait_until_stopped(team: &Team<'_>, environment: &str) {
    wait_until("pods are refused", || {
        team.user
            .dry_run()
            .create(team.pod(environment, "new", "1m"))
            .try_refused(403, STOPPED)
    });
}

/// Whoever's pod is refused can find out why.
fn assert_is_told(retail: &Team<'_>, shop: &Team<'_>, why: &str) {
    let admin = retail.user;
    let reply = shop.start("web", "p", "1");
    assert!(reply.warnings[0].contains(why), "{reply:?}");
    reply.refused(403, STOPPED);
    assert_eq!(shop.hard("web")["limits.cpu"], "0");
    assert!(
        retail.wait_for_status("a", "Suspended")["message"]
            .as_str()
            .unwrap()
            .contains(why)
    );
    assert!(retail.wait_for_event("a", "Suspended").contains(why));
    assert!(admin.allot("status -n retail-a").ok().contains(why));
    assert!(
        admin
            .kubectl("create deployment web --image app -n retail-a")
            .stderr
            .contains(why)
    );
}

#[test]
fn nothing_gets_around_a_suspension_and_resuming_cannot_fail() {
    let cluster = Cluster::private(2);
    let admin = cluster.admin();
    let spec =
        "{budget: {limits.cpu: 20, limits.memory: 64Gi, requests.storage: 9Gi}, poolName: none}";
    let retail = Team::create(&cluster, "retail", spec);
    let shop = Team::create(
        &cluster,
        "shop",
        &child("retail", 8, "defaults: {elastic: true}"),
    );
    let other = Team::create(&cluster, "other", &root(8, ""));
    retail
        .ask("a", "limits.cpu=2,limits.memory=1Gi,requests.storage=5Gi")
        .ok();
    retail.wait_for_quota("a", "2");
    retail.grant("edited", "1");
    other.grant("a", "1");
    shop.open(&["web"]);
    retail.run_pod("a", "p", "1");
    let by_hand = "{metadata: {annotations: {allot.dev/override: drill}}, spec: {hard: {pods: 7}}}";
    admin
        .patch(&retail.at("edited", "/resourcequotas/allot"), by_hand)
        .ok();
    let (before, allocated) = (retail.hard("a"), retail.status()["allocated"].take());

    assert!(
        admin
            .allot("suspend retail")
            .ok()
            .starts_with("tenant.allot.dev/retail suspended")
    );
    for (team, environment) in [(&retail, "a"), (&retail, "edited"), (&shop, "web")] {
        assert_eq!(team.quota(environment).ok()["status"]["hard"]["pods"], "0");
        wait_until_stopped(team, environment);
    }
    retail
        .try_put("a", "data", &claim_of("1Gi"))
        .refused(403, "limited: count/persistentvolumeclaims=0");
    assert_eq!(retail.status()["allocated"], allocated);
    admin.get(&retail.at("a", "/pods/p")).ok();
    shop.wait_for_condition("Suspended", "True");

    let why = "tenant \"retail\" is suspended";
    assert_is_told(&retail, &shop, why);

    retail
        .ask(
            "a",
            "limits.cpu=3,limits.memory=1Gi,requests.storage=5Gi,pods=50",
        )
        .ok();
    retail
        .loan("more", "a", 1)
        .with("amounts", json!({"pods": 5, "limits.cpu": 1}))
        .create()
        .warns(why);
    retail.wait_for_quota("a", "4");
    retail.grant("new", "1");
    for environment in ["a", "new"] {
        assert_eq!(retail.hard(environment)["pods"], "0");
    }
    other
        .loan("out", "a", 1)
        .from(&shop)
        .create()
        .refused(403, "lends to no other tenant while it is suspended");
    assert!(
        admin
            .allot("resume shop")
            .ok()
            .contains("it stays suspended, since tenant \"retail\"")
    );

    admin
        .allot("move limits.cpu=1 --from retail-new --to retail-a --dry-run")
        .ok();

    cluster.kill_replica();
    cluster.kill_replica();
    admin
        .create(retail.pod("a", "q", "1"))
        .refused(403, STOPPED);
    cluster.start_replicas(1);

    admin.allot("resume retail").ok();
    let after = retail.hard("a");
    assert_eq!(after["pods"], "55");
    assert_eq!(
        after.as_object().unwrap().len(),
        before.as_object().unwrap().len()
    );
    assert_eq!(retail.hard("edited")["pods"], "7");
    retail.run_pod("a", "q", "1");
    wait_until("the elastic one grows", || {
        shop.start("web", "p", "1").try_ok()
    });
    wait_until_eq(json!(null), || {
        retail.metadata("a")["annotations"]["allot.dev/status"].take()
    });
    assert!(retail.status()["suspension"].is_null());
}

#[test]
fn only_the_suppliers_side_lifts_a_suspension() {
    let parent = Team::shared("frozen", &root(8, "suspend: true"));
    let team = Team::shared("frozen-team", &child("frozen", 2, "suspend: true"));
    let lead = Cluster::shared().user("frozen-lead");
    allow(&lead, "frozen-lead", "use", &team.name);
    lead.allot("resume frozen-team")
        .fails("may not use tenant \"frozen\"");
    team.as_user(&lead)
        .apply(&root(2, ""))
        .refused(403, "may not release tenant \"frozen\"");
    allow(&lead, "frozen-lead", "use", &parent.name);
    lead.allot("resume frozen-team").ok();
    lead.allot("resume frozen").fails("may not use pool");
    // Nor can it be handed to a supplier that would let it go.
    Team::shared("frozen-haven", &root(8, ""));
    allow(&lead, "frozen-lead", "use", "frozen-haven");
    for supplier in [
        json!({"poolName": "other"}),
        json!({"poolName": null, "parentName": "frozen-haven"}),
    ] {
        lead.patch("tenants/frozen", json!({"spec": supplier}))
            .refused(403, "may not use pool \"none\"");
    }
    lead.allot("suspend namespace/frozen")
        .fails("\"namespace\" is not one of tenant");
}

#[test]
fn a_stored_suspension_without_the_job_count_gains_it_and_resumes_whole() {
    const JOBS: &str = "count/jobs.batch";
    let cluster = Cluster::private(1);
    let team = Team::create(&cluster, "stored", &root(8, ""));
    let environments = [("default", "512"), ("no-jobs", "0"), ("edited", "9")];
    team.grant("default", "1");
    team.grant("edited", "1");
    team.ask("no-jobs", "limits.cpu=1,count/jobs.batch=0").ok();
    team.wait_for_quota("no-jobs", "1");
    let get_quota_path = |environment| team.at(environment, "/resourcequotas/allot");
    let hand_edit = json!({
        "metadata": {"annotations": {"allot.dev/override": "drill"}}, "spec": {"hard": {JOBS: 9}}
    });
    team.user.patch(&get_quota_path("edited"), hand_edit).ok();
    let before = environments.map(|(environment, _)| team.hard(environment));
    team.user.allot("suspend stored").ok();

    cluster.kill_replica();
    let controller = cluster.user(&format!("system:serviceaccount:{NAMESPACE}:allot"));
    let stored = r#"{"by":"stored","hard":{"count/persistentvolumeclaims":"512","pods":"5120"}}"#;
    for (environment, job_count) in environments {
        let patch = json!({
            "metadata": {"annotations": {"allot.dev/suspended": stored}},
            "spec": {"hard": {JOBS: job_count}}
        });
        controller.patch(&get_quota_path(environment), patch).ok();
    }
    cluster.start_replicas(1);

    for (environment, job_count) in environments {
        wait_until_eq(json!([job_count, "0", "0"]), || {
            let quota = team.quota(environment).ok();
            let annotation = quota["metadata"]["annotations"]["allot.dev/suspended"].as_str();
            let annotation: Value = serde_json::from_str(annotation.unwrap()).unwrap();
            let enforced = &quota["status"]["hard"];
            json!([annotation["hard"][JOBS], enforced[JOBS], enforced["pods"]])
        });
    }
    team.wait_for_status("default", "Suspended");
    team.user.allot("resume stored").ok();
    assert_eq!(
        environments.map(|(environment, _)| team.hard(environment)),
        before
    );
}
