//! Whether loans that end together delay another tenant's first pod, and what ended ones cost.

use std::{thread, time::Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{
    fairness::{TOLERANCE, first_pod},
    figure::{Figure, Rounds},
    harness::wait_until,
    objects::{self, AMPLE, LATER, SMALL},
    report::Report,
    rig::{Rig, in_parallel},
};

/// Each is to an environment of its own.
const LOANS: usize = 1_000;

pub fn run(report: &mut Report) {
    let rig = Rig::start(1);
    for tenant in ["lender", "crowd", "other"] {
        rig.tenant(tenant, AMPLE);
    }
    let name = |number| format!("crowd-{number}");
    in_parallel(8, 0..LOANS, |number| {
        rig.create(&objects::environment(&name(number), "crowd", SMALL));
    });
    rig.wait_for_quotas();

    let started = Instant::now();
    in_parallel(8, 0..LOANS, |number| {
        rig.create(&objects::loan(
            &name(number),
            &name(number),
            "lender",
            LATER,
        ));
    });
    rig.settle();
    let [quiet] = Rounds::of(|round| [first_pod(&rig, &format!("quiet-{round}"))]);

    // To set their end takes less time than it did to make them.
    let end = Timestamp::now() + started.elapsed();
    in_parallel(8, 0..LOANS, |number| {
        let patch = json!({"spec": {"end": format!("{end:.0}")}});
        rig.user
            .patch(&format!("loans/{}", name(number)), patch)
            .ok();
    });
    let left = end.duration_since(Timestamp::now()) - SignedDuration::from_secs(1);
    thread::sleep(left.try_into().expect("the end is still to come"));

    let is_lent = || !rig.user.get("tenants/lender").ok()["status"]["lent"].is_null();
    let mut ending = Vec::new();
    while is_lent() {
        ending.push(first_pod(&rig, &format!("ending-{}", ending.len())));
    }
    let returned = Timestamp::now().duration_since(end).as_secs_f64();
    let (ending, quiet) = (Rounds(ending), Rounds::from(quiet.median()));
    for (which, seconds) in [("Median", ending.median()), ("Slowest", ending.most())] {
        let what = format!("{which} first pod while {LOANS} loans of others end / at rest");
        report.add(Figure::ratio(what, &seconds.into(), &quiet, "s").at_most(TOLERANCE));
    }
    report.add(Figure::new(
        "Until the lender has them all back",
        returned,
        " s",
        0,
    ));

    wait_until("all are labelled as ended", || {
        let open = rig.user.get("loans?labelSelector=!allot.dev/ended&limit=1");
        open.ok()["items"] == json!([])
    });
    rig.settle();
    report.add(
        Figure::count(
            "Writes at rest with those ended loans",
            rig.writes_at_rest(),
        )
        .at_most(0.0),
    );
}
