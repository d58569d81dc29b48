//! Pods and Deployments in a ready environment, against a plain namespace with the same quota and
//! LimitRange.

use serde_json::Value;

use crate::{
    create::Stopwatch,
    figure::{Figure, ROUNDS, Rounds, number, time},
    objects::{self, AMPLE, LARGE},
    report::Report,
    rig::{Rig, pause},
};

/// For each round.
const SAMPLES: usize = 40;

/// The environment, and the plain namespace.
pub const TWINS: [&str; 2] = ["environment", "plain"];

/// Creates the tenant `payments` and the [`TWINS`].
pub fn create_twins(rig: &Rig) {
    rig.tenant("payments", AMPLE);
    let model = rig.create(&objects::environment(TWINS[0], "payments", LARGE));
    Stopwatch::new(&rig.user).enforce(0, &objects::by_hand(TWINS[1], &model));
    rig.wait_for_quotas();
}

pub fn run(report: &mut Report) {
    let rig = Rig::start(1);
    create_twins(&rig);
    let compare = |object: fn(&str, &str) -> Value, send: &dyn Fn(&Value) -> Value| {
        let before = rig.counted("allot_reviews_total", &[]);
        let times = Rounds::sampled(SAMPLES, |n| {
            TWINS.map(|namespace| {
                let object = object(namespace, &format!("web-{n}"));
                pause(n);
                time(|| send(&object))
            })
        });
        (times, rig.counted("allot_reviews_total", &[]) - before)
    };

    let ([ours, plain], reviews) = compare(objects::pod, &|pod| rig.user.create(pod).ok());
    report.add(
        Figure::ratio(
            "Pod create in an environment / in the plain namespace",
            &ours,
            &plain,
            " ms",
        )
        .at_most(1.2),
    );
    report.add(
        Figure::count(
            format!("Calls to Allotment for {} pods", ROUNDS * SAMPLES),
            reviews,
        )
        .at_most(0.0),
    );

    let ([ours, plain], reviews) = compare(objects::deployment, &|deployment| {
        rig.user.apply(deployment).ok()
    });
    assert!(
        reviews >= number(ROUNDS * SAMPLES),
        "only {reviews} Deployments were checked"
    );
    report.add(
        Figure::ratio(
            "Deployment apply with the workload check / without",
            &ours,
            &plain,
            " ms",
        )
        .at_most(1.5),
    );
}
