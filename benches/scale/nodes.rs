//! What the largest cluster that Kubernetes supports costs in memory, and in writes when its nodes
//! report in.

use std::thread;

use crate::{
    figure::{Figure, number},
    harness::wait_until_eq,
    objects,
    report::Report,
    rig::{QUIET, Rig, Usage, in_parallel},
};

const NODES: usize = 5_000;
const HEARTBEATS: usize = 500;
const CLIENTS: usize = 4;

pub fn run(report: &mut Report) {
    let rig = Rig::start(1);
    let before = rig.usage();
    report
        .add(Figure::memory("Memory of a replica in an empty cluster", before.peak).at_most(20.0));

    in_parallel(CLIENTS, 0..NODES, |n| {
        drop(rig.user.create(objects::node(n)).ok());
    });
    wait_until_eq(NODES, || {
        rig.user.get("capacitypools/default").ok()["status"]["nodes"]["counted"].take()
    });
    rig.settle();
    let size = number(
        rig.user
            .get(&format!("nodes/{}", objects::node_name(0)))
            .ok()
            .to_string()
            .len(),
    ) / 1e3;
    let what = format!("Its growth at the peak, as {NODES} nodes of {size:.0} KB each join");
    report.add(Figure::memory(what, rig.usage().peak - before.peak).at_most(10.0));

    let (started, _) = rig.another_replica();
    let writes = rig.writes_during("nodes", || {
        let heartbeat = objects::heartbeat("2026-01-15T09:35:00Z");
        let path = |n| format!("nodes/{}/status", objects::node_name(n));
        in_parallel(CLIENTS, 0..HEARTBEATS, |n| {
            drop(rig.user.patch(&path(n), &heartbeat).ok());
        });
        thread::sleep(QUIET);
    });
    let growth = Usage::of(&started.process).peak - before.peak;
    report
        .add(Figure::memory("The same for a replica that starts among them", growth).at_most(10.0));
    report.add(
        Figure::count(
            format!("API writes caused by {HEARTBEATS} heartbeats"),
            writes,
        )
        .at_most(0.0),
    );
}
