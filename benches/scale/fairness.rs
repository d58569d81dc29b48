//! Whether one tenant's work for the controller delays another's first pod.

use std::net::{Ipv4Addr, TcpListener};

use serde_json::json;

use crate::{
    figure::{Figure, Rounds, time},
    harness::wait_until,
    objects::{self, AMPLE, SMALL},
    report::Report,
    rig::{Rig, in_parallel},
};

/// The environments of the tenant whose defaults change.
const CROWD: usize = 400;

pub const TOLERANCE: f64 = 2.0;

pub fn run(report: &mut Report) {
    let rig = Rig::start(1);
    rig.tenant("crowd", AMPLE);
    rig.tenant("other", AMPLE);
    in_parallel(8, 0..CROWD, |number| {
        rig.create(&objects::environment(
            &format!("crowd-{number}"),
            "crowd",
            SMALL,
        ));
    });
    rig.wait_for_quotas();
    let mut secrets = 100;
    let mut change_defaults = || {
        secrets += 1;
        rig.user
            .patch(
                "tenants/crowd",
                json!({"spec": {"defaults": {"quota": {"count/secrets": secrets}}}}),
            )
            .ok();
        secrets
    };
    let wait_for = |secrets: &str| {
        wait_until("the defaults have rolled out", || {
            let quotas = rig
                .user
                .get("resourcequotas?labelSelector=allot.dev/tenant%3Dcrowd")
                .ok();
            let mut quotas = quotas["items"].as_array().into_iter().flatten();
            quotas.all(|quota| quota["status"]["hard"]["count/secrets"] == *secrets)
        });
    };

    let [quiet, rolling] = Rounds::of(|round| {
        let quiet = first_pod(&rig, &format!("quiet-{round}"));
        let secrets = change_defaults();
        let rolling = first_pod(&rig, &format!("rolling-{round}"));
        wait_for(&secrets.to_string());
        [quiet, rolling]
    });
    let what = format!(
        "First pod while another tenant's defaults roll out over {CROWD} environments / at rest"
    );
    report.add(Figure::ratio(what, &rolling, &quiet, "s").at_most(TOLERANCE));

    // It takes connections and never answers.
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let webhook = json!({
        "name": "hangs.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://{}/", silent.local_addr().unwrap())},
        "namespaceSelector": {"matchLabels": {"allot.dev/tenant": "crowd"}},
        "rules": [{
            "apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"],
            "resources": ["resourcequotas"]
        }],
    });
    let (version, kind) = (
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
    );
    rig.create(&json!({
        "apiVersion": version, "kind": kind, "metadata": {"name": "hangs"},
        "webhooks": [webhook]
    }));
    change_defaults();
    in_parallel(8, CROWD..CROWD + 40, |number| {
        rig.create(&objects::environment(
            &format!("crowd-{number}"),
            "crowd",
            SMALL,
        ));
    });
    let [hanging] = Rounds::of(|round| [first_pod(&rig, &format!("hanging-{round}"))]);
    let what = "First pod while a webhook hangs on another tenant's quotas / at rest";
    report.add(Figure::ratio(what, &hanging, &quiet, "s").at_most(TOLERANCE));
}

/// Seconds from the create of an environment until its first pod is admitted.
pub fn first_pod(rig: &Rig, namespace: &str) -> f64 {
    let millis = time(|| {
        rig.create(&objects::environment(namespace, "other", SMALL));
        wait_until("the pod is admitted", || {
            rig.user.create(objects::pod(namespace, "first")).try_ok()
        });
    });
    millis / 1000.0
}
