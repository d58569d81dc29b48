//! Many clients create in one tenant at once, through several replicas. The budget fits them all,
//! with nothing over.

use std::time::Instant;

use parking_lot::Mutex;

use crate::{
    figure::{Figure, Rounds, millis, number},
    objects::{self, SMALL},
    report::Report,
    rig::{Rig, in_parallel},
};

const CREATES: usize = 500;
const CLIENTS: usize = 50;
const REPLICAS: usize = 3;

pub fn run(report: &mut Report) {
    let rig = Rig::start(REPLICAS);
    let reserves =
        |outcome: &str| rig.counted("allot_ledger_writes_total", &[r#"step="reserve""#, outcome]);
    let failures = Mutex::new(Vec::new());

    let [written, attempted, slowest] = Rounds::of(|round| {
        let tenant = format!("team-{round}");
        rig.tenant(&tenant, CREATES);
        let (before, times) = ([reserves("written"), reserves("")], Mutex::new(Vec::new()));
        in_parallel(CLIENTS, 0..CREATES, |n| {
            let started = Instant::now();
            let reply = rig.user.create(objects::environment(
                &format!("{tenant}-{n}"),
                &tenant,
                SMALL,
            ));
            times.lock().push(millis(started.elapsed()));
            failures.lock().extend(reply.try_ok().err());
        });
        rig.wait_for_quotas();
        let each = |outcome, before| (reserves(outcome) - before) / number(CREATES);
        [
            each("written", before[0]),
            each("", before[1]),
            Rounds(times.into_inner()).most(),
        ]
    });

    let failures = failures.into_inner();
    if let Some(first) = failures.first() {
        eprintln!("  the first failure: {first}");
    }
    report.add(
        Figure::count(
            "Creates refused, timed out or told to retry",
            number(failures.len()),
        )
        .at_most(0.0),
    );
    report.add(Figure::new("Reserve writes for each create", written, "", 2).at_most(0.25));
    report.add(Figure::new(
        "The same, with the attempts that met a conflict",
        attempted,
        "",
        2,
    ));
    report.add(Figure::new("The slowest create", slowest, " ms", 0));
}
