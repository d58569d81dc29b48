//! What a pod pays in an elastic environment, against a plain namespace with a quota that has room.

use std::thread;

use serde_json::{Value, json};

use crate::{
    create::Stopwatch,
    figure::{Figure, ROUNDS, Rounds, number, time},
    harness::{ControlPlane, wait_until, wait_until_eq},
    objects::{self, AMPLE, LARGE, NOTHING},
    report::Report,
    rig::{QUIET, Rig, in_parallel, pause},
};

/// For each round: pods that fit, pods that need a raise, and pods that need a sibling's extra.
const FITS: usize = 30;
const RAISES: usize = 8;
const RECLAIMS: usize = 3;
const CROWD: usize = 1_000;
const REPLICAS: usize = 100;

pub fn run(report: &mut Report) {
    let rig = set_up(ControlPlane::private(&[]));
    fits(&rig, report);
    raises(&rig, report, "");
    reclaims(&rig, report);
    crowd(&rig, report);
    rig.settle();
    let writes = rig.writes_during("", || thread::sleep(2 * QUIET));
    let what = format!("API writes in {:?} of steady usage", 2 * QUIET);
    report.add(Figure::count(what, writes).at_most(0.0));
    drop(rig);
    deployment(&Rig::start(3), report, "");

    let slowly = ", at the controller manager's default rate";
    let rig = set_up(ControlPlane::private(&[]).at_default_rate());
    raises(&rig, report, slowly);
    drop(rig);
    deployment(
        &Rig::start_on(ControlPlane::private(&[]).at_default_rate(), 3),
        report,
        slowly,
    );
}

/// One replica, the tenant `few`, its environment `roomy` and the namespace `plain`.
fn set_up(plane: ControlPlane) -> Rig {
    let rig = Rig::start_on(plane, 1);
    rig.elastic_tenant("few", AMPLE);
    let model = rig.create(&objects::environment("roomy", "few", LARGE));
    Stopwatch::new(&rig.user).enforce(0, &objects::by_hand("plain", &model));
    rig.settle();
    rig
}

/// Milliseconds until the pod is created, by a client that tries again after a 429 and nothing else.
fn create(rig: &Rig, namespace: &str, name: &str) -> f64 {
    let pod = objects::unit_pod(namespace, name);
    pause(name.len() + namespace.len());
    time(|| rig.create(&pod))
}

fn empty_environments(rig: &Rig, tenant: &str, names: &[String]) {
    in_parallel(8, 0..names.len(), |n| {
        rig.create(&objects::environment(&names[n], tenant, NOTHING));
    });
    rig.settle();
}

fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}-{n}")).collect()
}

fn fits(rig: &Rig, report: &mut Report) {
    // The Tenant's `status.used` is written every few seconds, for fixed environments too.
    let calls = || rig.calls() - rig.counted("allot_ledger_writes_total", &[r#"step="report""#]);
    let before = calls();
    let [ours, plain] = Rounds::sampled(FITS, |n| {
        ["roomy", "plain"].map(|namespace| create(rig, namespace, &format!("fits-{n}")))
    });
    let what = "Pod create that fits the present quota / under a plain quota";
    report.add(Figure::ratio(what, &ours, &plain, " ms").at_most(1.4));
    thread::sleep(QUIET);
    let what = format!("Allotment's API calls for {} such pods", ROUNDS * FITS);
    report.add(Figure::count(what, calls() - before).at_most(0.0));
}

fn raises(rig: &Rig, report: &mut Report, setting: &str) {
    let names = numbered("raised", ROUNDS * RAISES);
    empty_environments(rig, "few", &names);
    let [ours, plain] = Rounds::sampled(RAISES, |n| {
        [&names[n], "plain"].map(|namespace| create(rig, namespace, &format!("raise-{n}")))
    });
    let what = format!("Pod create that needs a raise / under a plain quota{setting}");
    report.add(Figure::ratio(what, &ours, &plain, " ms").at_most(8.0));
}

/// Two environments take turns with a budget of one pod.
fn reclaims(rig: &Rig, report: &mut Report) {
    rig.elastic_tenant("tight", 1);
    let names = numbered("tight", 2);
    empty_environments(rig, "tight", &names);
    let take_turn = |n: usize| {
        let millis = create(rig, &names[n % 2], "turn");
        rig.user
            .delete(&format!("namespaces/{}/pods/turn", names[n % 2]))
            .ok();
        millis
    };
    take_turn(1);
    let [ours, plain] = Rounds::sampled(RECLAIMS, |n| {
        [take_turn(n), create(rig, "plain", &format!("turn-{n}"))]
    });
    let what = "The same when the room must come from a sibling, whose pod has just gone";
    report.add(Figure::ratio(what, &ours, &plain, " ms"));
}

fn crowd(rig: &Rig, report: &mut Report) {
    rig.elastic_tenant("crowd", AMPLE);
    rig.create(&objects::environment("crowd", "crowd", LARGE));
    let crowd = numbered("crowd", CROWD - 1);
    empty_environments(rig, "crowd", &crowd);
    // Tenants of 10, one for each round.
    let small: Vec<_> = numbered("ten", ROUNDS)
        .into_iter()
        .map(|tenant| {
            rig.elastic_tenant(&tenant, AMPLE);
            rig.create(&objects::environment(&tenant, &tenant, LARGE));
            let names = numbered(&tenant, 9);
            for name in &names {
                rig.create(&objects::environment(name, &tenant, NOTHING));
            }
            (tenant, names)
        })
        .collect();
    rig.settle();

    let [many, few] = Rounds::sampled(FITS, |n| {
        ["crowd", &small[n / FITS].0].map(|namespace| create(rig, namespace, &format!("p{n}")))
    });
    let what = format!("Pod create that fits, among {CROWD} elastic environments / among 10");
    report.add(Figure::ratio(what, &many, &few, " ms").at_most(1.25));
    let [many, few] = Rounds::sampled(RAISES, |n| {
        [&crowd[n], &small[n / RAISES].1[n % RAISES]].map(|namespace| create(rig, namespace, "p"))
    });
    report.add(Figure::ratio("The same if it needs a raise", &many, &few, " ms").at_most(3.0));
}

fn deployment(rig: &Rig, report: &mut Report, setting: &str) {
    rig.elastic_tenant("web", AMPLE);
    empty_environments(rig, "web", &numbered("web", ROUNDS));
    let list = |path: String| {
        rig.user.get(&path).ok()["items"]
            .as_array()
            .unwrap()
            .clone()
    };
    let [raises, failures, seconds] = Rounds::of(|round| {
        let namespace = format!("web-{round}");
        let mut deployment = objects::deployment(&namespace, "web");
        json_patch::merge(
            &mut deployment["spec"],
            &json!({"replicas": REPLICAS, "paused": false}),
        );
        let raises = || rig.counted("allot_resizes_total", &[r#"direction="up""#]);
        let before = raises();
        let millis = time(|| {
            rig.create(&deployment);
            let quota = format!("namespaces/{namespace}/resourcequotas/allot");
            wait_until_eq(REPLICAS.to_string(), || {
                rig.user.get(&quota).ok()["status"]["used"]["pods"].take()
            });
        });
        // Events are written a little later than the pods.
        let events = |reason| {
            list(format!(
                "namespaces/{namespace}/events?fieldSelector=reason%3D{reason}"
            ))
        };
        wait_until("the Events are in", || {
            !events("SuccessfulCreate").is_empty()
        });
        let failures: Vec<Value> = events("FailedCreate");
        [raises() - before, number(failures.len()), millis / 1000.0]
    });
    let what =
        format!("Raises as a Deployment goes from 0 to {REPLICAS} pods, with 3 replicas{setting}");
    report.add(Figure::new(what, raises, "", 0).at_most(8.0));
    let failures = failures.0.iter().sum();
    report.add(
        Figure::count(
            format!("FailedCreate Events in {ROUNDS} such runs"),
            failures,
        )
        .at_most(0.0),
    );
    report.add(Figure::new("The time for one", seconds, " s", 1));
}
