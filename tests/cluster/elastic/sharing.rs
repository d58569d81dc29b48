//! Namespaces share one budget exactly.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{cpus, elastic};
use crate::{
    harness::{Cluster, wait_until, wait_until_eq},
    team::{Team, decided, race},
};

#[test]
fn two_namespaces_share_a_budget_and_extra_in_use_is_never_taken() {
    let team = Team::shared("share", &elastic(10, ""));
    team.open(&["a", "b"]);
    let before = team.metadata("a");
    assert_eq!(before["labels"]["allot.dev/elastic"], "true");

    team.start("a", "six", "6").ok();
    team.start("b", "four", "4").ok();
    let refused = team.start("b", "more", "1");
    let warning = refused.warnings.concat();
    assert!(
        warning.contains(
            "limits.cpu needs 1 more, 0 left of 10 (largest holders: share-a 6 including 6 extra)"
        ),
        "{refused:?}"
    );
    refused.refused(403, "exceeded quota: allot");
    team.wait_for_figure("extra", &json!("10"));
    team.ask("fixed", "limits.cpu=1")
        .refused(403, "limits.cpu needs 1 more, 0 left of 10");

    team.stop("a", "six", "0");
    team.start("b", "more", "6").ok();
    assert_eq!([cpus(&team.hard("a")), cpus(&team.hard("b"))], [0, 10]);
    assert_eq!(team.metadata("a")["annotations"], before["annotations"]);
}

#[test]
fn idle_extra_gives_way_to_an_ask_a_new_namespace_and_a_budget_cut() {
    let team = Team::shared("idle", &elastic(10, ""));
    team.open(&["a", "b"]);
    let fill_and_empty = |cpus| {
        team.start("a", "p", cpus).ok();
        team.stop("a", "p", "0");
    };
    fill_and_empty("10");
    team.as_user(&team.user.dry_run())
        .ask("b", "limits.cpu=3")
        .ok();
    assert_eq!(cpus(&team.hard("a")), 10, "a dry run takes nothing back");
    team.ask("b", "limits.cpu=3").ok();

    fill_and_empty("7");
    team.ask("c", "limits.cpu=2").ok();

    fill_and_empty("5");
    team.as_user(&team.user.dry_run())
        .apply(&elastic(5, ""))
        .ok();
    team.apply(&elastic(6, "")).ok();
    team.start("a", "p", "1").ok();
    team.apply(&elastic(5, ""))
        .refused(403, "limits.cpu would be 5, and 6 is allocated");
}

#[test]
fn a_grant_is_always_there_and_a_ceiling_holds() {
    let spec = "{budget: {limits.cpu: 10, limits.memory: 10Gi}, poolName: none, \
                defaults: {elastic: true, quota: {limits.cpu: 2}, max: {limits.cpu: 9}}}";
    let team = Team::shared("bounds", spec);
    team.open(&["a", "b"]);
    let over = team.start("a", "p", "10");
    assert!(
        over.warnings
            .concat()
            .contains("this environment's max is limits.cpu=9"),
        "{over:?}"
    );
    over.refused(403, "exceeded quota: allot");
    team.start("a", "p", "9")
        .refused(403, "exceeded quota: allot");
    team.start("a", "p", "8").ok();
    team.start("b", "p", "2").ok();
    team.wait_for_figure("extra", &json!("6"));
}

#[test]
fn a_grant_that_waits_gets_extra_as_soon_as_it_is_idle() {
    let team = Team::shared("queue", &elastic(4, "shortagePolicy: Wait"));
    team.open(&["a"]);
    team.start("a", "p", "4").ok();
    team.ask("b", "limits.cpu=3").warns("The grant waits");
    team.stop("a", "p", "0");
    team.wait_for_quota("b", "3");
}

#[test]
fn extra_is_not_charged_past_the_budget_under_warn() {
    let team = Team::shared("lenient", &elastic(2, "shortagePolicy: Warn"));
    team.open(&["a"]);
    team.start("a", "p", "3")
        .refused(403, "exceeded quota: allot");
}

#[test]
fn a_dry_run_raises_nothing_and_a_stranger_learns_no_numbers() {
    let cluster = Cluster::shared();
    let team = Team::shared("quiet", &elastic(2, ""));
    team.open(&["a"]);
    let dry = team.user.dry_run().create(team.pod("a", "p", "1"));
    assert!(
        dry.warnings
            .concat()
            .contains("where the real request would pass"),
        "{dry:?}"
    );
    assert_eq!(cpus(&team.hard("a")), 0);

    team.user
        .kubectl("create rolebinding dev -n quiet-a --clusterrole edit --user quiet-dev")
        .ok();
    let developer = cluster.user("quiet-dev");
    let developer = team.as_user(&developer);
    wait_until("the developer's pod starts", || {
        developer.start("a", "p", "2").try_ok()
    });
    let warning = developer.start("a", "q", "1").warnings.concat();
    assert!(
        warning.contains("has too little left of limits.cpu; for details"),
        "{warning}"
    );
}

/// `ALLOT_TRIALS=20` is the full measure.
#[test]
fn sixteen_clients_in_ten_namespaces_fill_a_budget_of_a_hundred_exactly() {
    let cluster = Cluster::private(3);
    let runs = std::env::var("ALLOT_TRIALS").map_or(2, |runs| runs.parse().unwrap());
    let names: Vec<_> = (0..10).map(|number| number.to_string()).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    for run in 0..runs {
        let team = Team::create(&cluster, &format!("fill{run}"), &elastic(100, ""));
        team.open(&names);
        let (sent, early) = (AtomicUsize::new(0), AtomicUsize::new(0));
        race(16, |client| {
            let mut random = fastrand::Rng::with_seed(run * 16 + client as u64);
            loop {
                let name = format!("p{}", sent.fetch_add(1, Ordering::Relaxed));
                let pod = team.pod(names[random.usize(..10)], &name, "1");
                let reply = decided(|| team.user.create(&pod));
                if reply.warnings.concat().contains("too little left") && !reply.is_ok() {
                    return reply;
                }
                // Replicas can let two pods race for one place, and then Kubernetes refuses one.
                early.fetch_add(usize::from(!reply.is_ok()), Ordering::Relaxed);
            }
        });
        let pods: usize = names.iter().map(|name| team.pods(name)).sum();
        let quotas: u32 = names.iter().map(|name| cpus(&team.hard(name))).sum();
        println!("run {run}: {pods} pods, and {early:?} lost a race");
        assert_eq!((pods, quotas), (100, 100), "in run {run}");
        wait_until_eq(Value::from("0"), || {
            team.status()["left"]["limits.cpu"].take()
        });
    }
}
