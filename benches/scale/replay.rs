//! The budget that serves bursts of pods in many namespaces, against the peak of their sum.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
};

use crate::{
    figure::{Figure, Rounds, number},
    harness::wait_until,
    objects::{self, NOTHING},
    report::Report,
    rig::{Rig, in_parallel},
};

const SEED: u64 = 7;
const NAMESPACES: usize = 100;
const BURSTS: usize = 150;

/// Some pods of one CPU each start or end in one namespace.
struct Change {
    burst: usize,
    namespace: usize,
    pods: usize,
    starts: bool,
}

/// One burst starts at each step. Most are small and short, and a few are large or long.
fn trace() -> Vec<Change> {
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut timed = Vec::new();
    for burst in 0..BURSTS {
        let namespace = random.usize(..NAMESPACES);
        let pods = random.choice([1, 1, 1, 2, 2, 3, 4, 8]).unwrap();
        let end = burst + random.choice([2, 5, 10, 20, 60]).unwrap();
        for (step, starts) in [(burst, true), (end, false)] {
            timed.push((
                step,
                Change {
                    burst,
                    namespace,
                    pods,
                    starts,
                },
            ));
        }
    }
    timed.sort_by_key(|(step, change)| (*step, change.starts));
    timed.into_iter().map(|(_, change)| change).collect()
}

/// The peak of the sum, and the sum of each namespace's peak.
fn peaks(trace: &[Change]) -> (usize, usize) {
    let (mut running, mut peaks, mut pooled) = (BTreeMap::new(), BTreeMap::new(), 0);
    for change in trace {
        let pods = running.entry(change.namespace).or_insert(0);
        *pods = if change.starts {
            *pods + change.pods
        } else {
            *pods - change.pods
        };
        let peak = peaks.entry(change.namespace).or_insert(0);
        *peak = (*pods).max(*peak);
        pooled = pooled.max(running.values().sum());
    }
    (pooled, peaks.values().sum())
}

/// Whether a tenant with this budget gets every pod. Its clients try again after a 429.
fn is_served(rig: &Rig, trace: &[Change], cpus: usize) -> bool {
    let tenant = format!("replay-{cpus}");
    rig.elastic_tenant(&tenant, cpus);
    in_parallel(8, 0..NAMESPACES, |n| {
        rig.create(&objects::environment(
            &format!("{tenant}-{n}"),
            &tenant,
            NOTHING,
        ));
    });
    rig.settle();
    let refused = AtomicBool::new(false);
    for change in trace {
        let namespace = format!("{tenant}-{}", change.namespace);
        in_parallel(change.pods, 0..change.pods, |n| {
            let name = format!("p{}-{n}", change.burst);
            if !change.starts {
                rig.user
                    .delete(&format!("namespaces/{namespace}/pods/{name}"))
                    .ok();
                return;
            }
            let pod = objects::unit_pod(&namespace, &name);
            let reply = wait_until("the pod is decided", || {
                Some(rig.user.create(&pod)).filter(|reply| reply.code != 429)
            });
            if !reply.is_ok() {
                println!("    with {cpus} CPUs: {}", reply.message);
                refused.store(true, Ordering::Relaxed);
            }
        });
        if refused.load(Ordering::Relaxed) {
            return false;
        }
    }
    true
}

pub fn run(report: &mut Report) {
    let rig = Rig::start(1);
    let trace = trace();
    let (pooled, fixed) = peaks(&trace);
    let elastic = (pooled..fixed)
        .find(|cpus| is_served(&rig, &trace, *cpus))
        .unwrap_or(fixed);
    let [elastic, fixed, pooled] = [elastic, fixed, pooled].map(|cpus| Rounds::from(number(cpus)));
    let what = "The least budget with which elastic environments get every pod / the pooled peak";
    report.add(Figure::ratio(what, &elastic, &pooled, " CPUs").at_most(1.0));
    let what = "Fixed grants, each at its namespace's own peak / the pooled peak";
    report.add(Figure::ratio(what, &fixed, &pooled, " CPUs"));
}
