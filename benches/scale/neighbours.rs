//! Whether one user's load slows another's admission.
//!
//! Any load slows a small machine. So each is compared with the same load on plain namespaces,
//! which Allotment has no part in, and each create is taken relative to a bare create beside it.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    figure::{Figure, Rounds, medians, time},
    objects::{self, AMPLE, SMALL},
    pods::{TWINS, create_twins},
    report::Report,
    rig::{Rig, pause},
};

/// For each round, under each load.
const SAMPLES: usize = 25;

/// Each sends its next request as soon as the last is answered.
const CLIENTS: usize = 4;

/// What still counts as no slower, given the noise of a machine under full load.
const TOLERANCE: f64 = 1.25;

pub fn run(report: &mut Report) {
    let rig = Rig::start(1);
    create_twins(&rig);
    rig.tenant("busy", AMPLE);
    for client in 0..CLIENTS {
        let model = rig.create(&objects::environment(
            &format!("busy-{client}"),
            "busy",
            SMALL,
        ));
        for object in objects::by_hand(&format!("plain-{client}"), &model) {
            rig.create(&object);
        }
    }
    rig.wait_for_quotas();
    let numbers = AtomicUsize::new(2);
    let next = || numbers.fetch_add(1, Ordering::Relaxed);

    let churn = |namespace: &str| {
        let name = format!("pod-{}", next());
        let reply = rig.user.create(objects::pod(namespace, &name));
        // Kubernetes gives up on a pod if its quota's status changes under it a few times in a row.
        if reply.code != 409 {
            reply.ok();
            rig.user
                .delete(&format!("namespaces/{namespace}/pods/{name}"))
                .ok();
        }
    };
    let [ours, plain] = Rounds::of(|_| {
        TWINS.map(|namespace| relative_create(&rig, "payments", &next, &|_| churn(namespace)))
    });
    let what = "Create while pods churn in its own tenant / while they churn in a plain namespace";
    report.add(Figure::ratio(what, &ours, &plain, "x").at_most(TOLERANCE));

    // Each edit is growth, so each one reserves.
    let ask = |client| {
        drop(
            rig.user
                .patch(
                    &format!("namespaces/busy-{client}"),
                    objects::ask_for(next()),
                )
                .ok(),
        );
    };
    let edit = |client| {
        let hard = json!({"spec": {"hard": {"limits.cpu": next()}}});
        rig.user
            .patch(
                &format!("namespaces/plain-{client}/resourcequotas/own"),
                hard,
            )
            .ok();
    };
    let [ours, plain] = Rounds::of(|round| {
        let tenant = format!("calm-{round}");
        rig.tenant(&tenant, AMPLE);
        [
            relative_create(&rig, &tenant, &next, &ask),
            relative_create(&rig, &tenant, &next, &edit),
        ]
    });
    let what = "Create while another tenant's asks keep growing / while plain quotas do";
    report.add(Figure::ratio(what, &ours, &plain, "x").at_most(TOLERANCE));
}

/// The time of a create in the tenant over that of a bare one, while each client repeats `load`.
fn relative_create(
    rig: &Rig,
    tenant: &str,
    next: &dyn Fn() -> usize,
    load: &(dyn Fn(usize) + Sync),
) -> f64 {
    let done = &CancellationToken::new();
    let [ours, bare] = thread::scope(|scope| {
        let _stop_even_on_panic = done.drop_guard_ref();
        for client in 0..CLIENTS {
            scope.spawn(move || {
                while !done.is_cancelled() {
                    load(client);
                }
            });
        }
        medians((0..SAMPLES).map(|_| next()).map(|n| {
            [
                objects::environment(&format!("new-{n}"), tenant, SMALL),
                objects::namespace(&format!("bare-{n}")),
            ]
            .map(|object| {
                pause(n);
                time(|| rig.user.create(&object).ok())
            })
        }))
    });
    ours / bare
}
