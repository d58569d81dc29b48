//! Races, crashes and a stalled etcd, with three replicas.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use serde_json::json;

use crate::{
    harness::{Cluster, Reply, wait_until, wait_until_eq},
    team::{Team, decided, file, race},
};

const RACERS: usize = 60;

fn create(team: &Team<'_>, index: usize) -> Reply {
    decided(|| {
        team.user
            .create(team.environment(&index.to_string(), "limits.cpu=1"))
    })
}

/// The sum of the CPUs that the tenant's quotas allow, at one moment.
fn enforced(team: &Team<'_>) -> u32 {
    let quotas = team
        .user
        .get(&format!(
            "resourcequotas?labelSelector=allot.dev/tenant%3D{}",
            team.name
        ))
        .ok();
    let cpus = |part: &serde_json::Value| {
        part["hard"]["limits.cpu"]
            .as_str()
            .map_or(0, |cpus| cpus.parse().unwrap())
    };
    quotas["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|quota| u32::max(cpus(&quota["spec"]), cpus(&quota["status"])))
        .sum()
}

/// Waits until every namespace that was stored has its quota, checks the budget all the while, and
/// counts them.
fn all_funded(team: &Team<'_>, budget: u32) -> usize {
    wait_until("every stored environment has its quota", || {
        let namespaces = team
            .user
            .get(&format!(
                "namespaces?labelSelector=allot.dev/tenant%3D{}",
                team.name
            ))
            .ok();
        let namespaces = namespaces["items"].as_array().unwrap();
        let enforced = enforced(team);
        assert!(
            enforced <= budget,
            "{enforced} CPUs are enforced, on a budget of {budget}"
        );
        let pending = namespaces
            .iter()
            .filter(|n| !n["metadata"]["labels"]["allot.dev/pending"].is_null())
            .count();
        if pending == 0 && enforced as usize == namespaces.len() {
            Ok(namespaces.len())
        } else {
            Err((pending, enforced))
        }
    })
}

#[test]
fn racing_creates_get_exactly_what_there_is() {
    let cluster = Cluster::private(3);
    for (name, budget) in [("tight", 10), ("ample", 60)] {
        let team = Team::create(
            &cluster,
            name,
            &format!("{{budget: {{limits.cpu: {budget}}}}}"),
        );
        let (admitted, refused): (Vec<_>, Vec<_>) = race(RACERS, |index| create(&team, index))
            .into_iter()
            .partition(Reply::is_ok);
        assert_eq!(admitted.len(), budget as usize);
        for reply in refused {
            reply.refused(403, "limits.cpu needs 1 more, 0 left of 10");
        }
        assert_eq!(all_funded(&team, budget), budget as usize);
    }
    for replica in cluster.replicas().iter() {
        assert!(
            replica.metric("allot_ledger_writes_total", &["step=\"reserve\""]) > 0.0,
            "a replica sat the race out"
        );
    }

    let team = Team::create(&cluster, "twins", "{budget: {limits.cpu: 1}}");
    let mut codes: Vec<_> = race(10, |_| create(&team, 0))
        .iter()
        .map(|reply| reply.code)
        .collect();
    codes.sort_unstable();
    assert_eq!(codes, [201, 409, 409, 409, 409, 409, 409, 409, 409, 409]);
    assert_eq!(all_funded(&team, 1), 1);
}

#[test]
fn a_killed_replica_or_a_stalled_etcd_overdraws_nothing_and_strands_nobody() {
    let cluster = Cluster::private(3);
    let burst = |name: &str, fault: &(dyn Fn() + Sync)| {
        let (team, answered) = (
            Team::create(&cluster, name, "{budget: {limits.cpu: 40}}"),
            AtomicUsize::new(0),
        );
        let replies = race(RACERS, |index| {
            // The second half starts as the fault strikes, so that some requests are sure to meet
            // it.
            if index >= RACERS / 2 {
                wait_until("the burst is under way", || {
                    answered.load(Ordering::SeqCst) >= 5
                });
            }
            if index == RACERS - 1 {
                fault();
            }
            let reply = team
                .user
                .create(team.environment(&index.to_string(), "limits.cpu=1"));
            answered.fetch_add(1, Ordering::SeqCst);
            reply
        });
        let admitted = replies.iter().filter(|reply| reply.is_ok()).count();
        assert!((admitted.max(5)..=40).contains(&all_funded(&team, 40)));
        team
    };
    let killed = burst("killed", &|| cluster.kill_replica());

    let calm = Team::create(&cluster, "calm", "{budget: {limits.cpu: 1}}");
    let stalled = burst("stalled", &|| {
        cluster.etcd().signal("STOP");
        // On a starved machine the API server can give up on a review before the replica does.
        let reply = wait_until("the replica answers", || {
            let reply = calm.user.create(calm.environment("a", "limits.cpu=1"));
            if reply.timed_out() {
                Err(reply)
            } else {
                Ok(reply)
            }
        });
        cluster.etcd().signal("CONT");
        assert_eq!(reply.object["details"]["retryAfterSeconds"], 1, "{reply:?}");
        reply.refused(429, "not decided yet: the API server did not answer");
    });

    // The holds of writes that never landed end by themselves, and then the whole budget can be
    // had.
    for team in [killed, stalled] {
        for index in 0..RACERS {
            let reply = create(&team, index);
            assert!([201, 403, 409].contains(&reply.code), "{reply:?}");
        }
        assert_eq!(all_funded(&team, 40), 40);
    }
}

#[test]
fn a_namespace_and_its_pod_apply_from_one_file_every_time() {
    let cluster = Cluster::private(3);
    let team = Team::create(
        &cluster,
        "first",
        "{budget: {limits.cpu: 100, limits.memory: 100Gi}}",
    );
    let apply = |index: usize| {
        let environment = index.to_string();
        let mut pod = team.pod(&environment, "app", "1");
        pod["spec"]["containers"][0]["resources"].take();
        let lines = file(&[
            &team.environment(&environment, "limits.cpu=1,limits.memory=1Gi"),
            &pod,
        ]);
        team.user
            .kubectl_with("apply --validate=false -f -", &lines)
            .ok();
        assert_eq!(
            team.user.get(&team.at(&environment, "/pods/app")).ok()["spec"]["containers"][0]["resources"],
            json!({
                "limits": {"cpu": "500m", "memory": "1Gi"},
                "requests": {"cpu": "10m", "memory": "10Mi"}
            })
        );
    };
    thread::scope(|scope| {
        for lane in 0..5 {
            scope.spawn(move || (lane..100).step_by(5).for_each(apply));
        }
    });

    // From here on, pods do not call Allotment.
    wait_until_eq("50", || team.status()["used"]["limits.cpu"].take());
    let calls = || cluster.metric("allot_reviews_total", &["kind=\"Pod\""]);
    let before = calls();
    team.user
        .create(team.pod("0", "second", "100m"))
        .refused(403, "exceeded quota: allot");
    assert!(before >= 100.0 && calls() <= before);
}
