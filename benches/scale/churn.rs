//! How long a change of a fixed quota takes to land while pods are created and deleted.

use std::{thread, time::Instant};

use jiff::Timestamp;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    figure::{Figure, Rounds},
    harness::wait_until_eq,
    objects::{self, AMPLE, LATER},
    report::Report,
    rig::Rig,
};

const CLIENT_COUNT: usize = 8;
const INITIAL_CPUS: usize = 100;
const TARGET_SECONDS: f64 = 1.0;

pub fn run(report: &mut Report) {
    let rig = Rig::start(2);
    rig.tenant("shop", AMPLE);
    rig.tenant("lender", AMPLE);
    let ask = format!("limits.cpu={INITIAL_CPUS},limits.memory=100Gi");
    rig.create(&objects::environment("busy", "shop", &ask));
    rig.settle();

    let done = CancellationToken::new();
    let rounds = thread::scope(|scope| {
        let _stop_even_on_panic = done.drop_guard_ref();
        for client in 0..CLIENT_COUNT {
            let (rig, done) = (&rig, &done);
            scope.spawn(move || {
                let name = format!("client-{client}");
                while !done.is_cancelled() {
                    drop(rig.user.create(objects::pod("busy", &name)));
                    drop(rig.user.delete(&format!("namespaces/busy/pods/{name}")));
                }
            });
        }
        let mut cpus = INITIAL_CPUS;
        Rounds::of(|round| {
            let loan = format!("loan-{round}");
            rig.create(&objects::loan(&loan, "busy", "lender", LATER));
            let start = time_until_hard_is(&rig, cpus + 1);

            let end = json!({"spec": {"end": format!("{:.0}", Timestamp::now())}});
            rig.user.patch(&format!("loans/{loan}"), end).ok();
            let end = time_until_hard_is(&rig, cpus);

            cpus += 2;
            let ask = format!("limits.cpu={cpus},limits.memory=100Gi");
            let patch = json!({"metadata": {"annotations": {"allot.dev/quota": ask}}});
            rig.user.patch("namespaces/busy", patch).ok();
            [start, end, time_until_hard_is(&rig, cpus)]
        })
    });
    for (change, seconds) in ["start of a loan", "end of a loan", "raise of an ask"]
        .into_iter()
        .zip(rounds)
    {
        let what = format!("Slowest {change}, until the quota has it");
        report.add(Figure::new(what, seconds.most(), " s", 2).at_most(TARGET_SECONDS));
    }
}

fn time_until_hard_is(rig: &Rig, cpus: usize) -> f64 {
    let started = Instant::now();
    wait_until_eq(cpus.to_string(), || {
        rig.user.get("namespaces/busy/resourcequotas/allot").ok()["spec"]["hard"]["limits.cpu"]
            .take()
    });
    started.elapsed().as_secs_f64()
}
