//! What a workload is told at apply counts those that wait already, and reaches autoscalers and
//! Jobs that are made by hand.

use serde_json::json;

use super::{cpus, run, team};
use crate::{harness::wait_until, team::Team, tree::root};

impl Team<'_> {
    /// A review that is slow leaves out the other workloads, so this repeats a dry run.
    #[track_caller]
    fn hint_for(&self, object: &serde_json::Value, words: &str) -> String {
        wait_until(&format!("a warning has {words:?}"), || {
            let warnings = self.user.dry_run().apply(object).warnings;
            warnings
                .iter()
                .find(|it| it.contains(words))
                .cloned()
                .ok_or(warnings)
        })
    }
}

#[test]
fn the_last_hint_of_a_shop_makes_room_for_all_of_it() {
    let team = team("shop-sum", &root(20, ""), "2");
    let kinds = [
        "Deployment",
        "StatefulSet",
        "Job",
        "ReplicaSet",
        "Deployment",
        "Deployment",
        "Deployment",
    ];
    for (index, kind) in kinds.into_iter().enumerate() {
        team.deploy(kind, &format!("part-{index}"), 1, "800m").ok();
    }
    team.reach_pods(2);
    wait_until("the environment is blocked", || {
        team.status()["blocked"].is_array()
    });

    let set = "allot set namespace shop-sum-a limits.cpu=6200m requests.cpu=6200m --overwrite";
    let large = team.workload("Deployment", "large", 1, cpus("600m"));
    team.hint_for(
        &large,
        &format!("To ask for more, counting 5 other workloads that wait for pods: {set}"),
    );

    // This one would start, and leave the others even less.
    let small = team.workload("Deployment", "small", 1, cpus("100m"));
    let hint = team.hint_for(&small, "but not together with 5 other workloads that wait for pods: limits.cpu needs 4100m more, 400m left of 2");
    team.user.apply(small).ok();
    let (_, command) = hint.split_once("To ask for enough: ").unwrap();
    assert_eq!(command, set.replace("6200m", "5700m"));
    run(team.user, &format!("{command} && allot unblock shop-sum-a"));
    team.reach_pods(8);
}

#[test]
fn workloads_that_each_fit_alone_are_summed_before_their_pods_exist() {
    let cluster = crate::harness::Cluster::private(1);
    let team = Team::create(&cluster, "quick", &root(20, "workloadPolicy: Refuse"));
    team.grant("a", "2");
    // With no such account, its pods are not created, and no quota is to blame.
    let mut first = team.workload("Deployment", "first", 2, cpus("1"));
    first["spec"]["template"]["spec"]["serviceAccountName"] = "absent".into();
    let second = team.workload("Deployment", "second", 1, cpus("1"));
    wait_until("the second is warned, and not refused", || {
        team.user
            .kubectl("delete deployment first -n quick-a --ignore-not-found")
            .ok();
        assert_eq!(team.user.apply(&first).warnings, [""; 0]);
        let reply = team.user.dry_run().apply(&second);
        assert!(reply.is_ok(), "{reply:?}");
        reply
            .warnings
            .iter()
            .any(|it| it.contains("1 other workload that waits") && it.contains("limits.cpu=3"))
    });
}

#[test]
fn an_autoscaler_is_warned_of_each_bound_that_cannot_fit_and_never_refused() {
    let team = team("scaling", &root(20, "workloadPolicy: Refuse"), "3");
    team.deploy("Deployment", "web", 1, "1").ok();
    team.reach_pods(1);
    let autoscaler = |version, target, least, most| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": target});
        json!({
            "apiVersion": format!("autoscaling/{version}"), "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "web", "namespace": "scaling-a"},
            "spec": {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
        })
    };
    let start = "HorizontalPodAutoscaler \"web\" cannot scale Deployment \"web\" to its";
    for version in ["v1", "v2"] {
        let hint = team.hint_for(
            &autoscaler(version, "web", 1, 10),
            &format!("{start} maxReplicas of 10: limits.cpu needs 9 more, 2 left of 3"),
        );
        assert!(hint.ends_with("3 replicas would fit. To ask for more: allot set namespace scaling-a limits.cpu=10 requests.cpu=10 --overwrite"), "{hint}");
    }
    team.hint_for(
        &autoscaler("v2", "web", 4, 10),
        &format!("{start} minReplicas of 4: limits.cpu needs 3 more"),
    );
    for quiet in [
        autoscaler("v2", "web", 1, 3),
        autoscaler("v2", "absent", 1, 99),
    ] {
        assert_eq!(team.user.dry_run().apply(quiet).warnings, [""; 0]);
    }
    team.user.apply(autoscaler("v2", "web", 4, 10)).ok();
}

#[test]
fn a_job_that_a_person_makes_from_a_cron_job_is_checked() {
    let team = team("by-hand", &root(20, "workloadPolicy: Refuse"), "1");
    let job = team.workload("Job", "nightly", 1, cpus("2"));
    let mut cron = job.clone();
    (cron["kind"], cron["spec"]) = (
        "CronJob".into(),
        json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job["spec"]}}),
    );
    team.user
        .apply(cron)
        .warns("does not fit in environment \"by-hand-a\" at present");
    team.user.kubectl("create job now --from cronjob/nightly -n by-hand-a").fails("Job \"now\" does not fit in environment \"by-hand-a\": limits.cpu needs 2 more, 1 left of 1");
}
