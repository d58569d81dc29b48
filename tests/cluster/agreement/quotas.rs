//! Quantities and quota keys, in dry runs of a ResourceQuota.

use allotment::{kubernetes::ResourceName, quantity::Quantity};
use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::{generate::pick, namespace, object};
use crate::harness::{Reply, User, wait_until_eq};

/// A key that takes any amount.
const ANY: &str = "requests.example.com/amount";

fn dry_run(admin: &User, namespace: &str, hard: &Value) -> Reply {
    admin.dry_run().create(object(
        "ResourceQuota",
        namespace,
        "quota",
        &json!({"hard": hard}),
    ))
}

fn ordinary(rng: &mut Rng) -> String {
    let suffixes = "n u m m k M G T P E Ki Mi Mi Gi Gi Ti Pi Ei e0 e3 E6 e-3 e+2 e-7 e12";
    let suffix = if rng.u8(..4) == 0 {
        ""
    } else {
        pick(rng, suffixes)
    };
    let most = match suffix {
        "Ei" => 7,
        "E" | "P" | "Pi" => 999,
        _ => 10_u64.pow(rng.u32(1..7)),
    };
    let whole = if rng.bool() {
        rng.u64(..=most)
    } else {
        (1 << rng.u32(..20)).min(most)
    };
    let fraction = match rng.u8(..6) {
        0 => format!(".{}", pick(rng, "5 25 125 0 500 1 001 0001")),
        1 => format!(".{:0width$}", rng.u32(..), width = rng.usize(..14)),
        2 => ".".to_owned(),
        _ => String::new(),
    };
    format!(
        "{}{whole}{fraction}{suffix}",
        ["", "", "", "+", "00"][rng.usize(..5)]
    )
}

#[test]
fn ordinary_quantities_read_and_print_as_in_kubernetes() {
    let (admin, mut rng) = (namespace("quantities"), Rng::with_seed(1));
    let mut rewritten = 0;
    for _ in 0..20 {
        let hard: Map<_, _> = (0..250)
            .map(|at| (format!("{ANY}{at}"), ordinary(&mut rng).into()))
            .collect();
        let stored = dry_run(admin, "quantities", &hard.clone().into()).ok();
        for (key, text) in &hard {
            let (text, theirs) = (
                text.as_str().unwrap(),
                stored["spec"]["hard"][key].as_str().unwrap(),
            );
            let ours = text.parse::<Quantity>().unwrap().round_up_to_milli();
            assert_eq!(theirs.parse(), Ok(ours), "{text}");
            // Kubernetes keeps some text as it was written, canonical or not.
            if theirs != text {
                assert_eq!(ours.to_string(), theirs, "{text}");
                rewritten += 1;
            }
        }
    }
    assert!(rewritten > 2000, "only {rewritten} of 5000 were rewritten");
}

#[test]
fn only_text_that_kubernetes_misreads_is_refused_by_allotment_alone() {
    let (admin, mut rng) = (namespace("garbled"), Rng::with_seed(2));
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..400 {
        let text: String = (0..rng.u8(1..5))
            .map(|_| pick(&mut rng, "0 1 1 5 5 7 . + - e E i K k M m G B , _ x"))
            .collect();
        // 422 is for a negative amount, which was read all the same.
        let theirs = dry_run(admin, "garbled", &json!({ANY: text}));
        match (text.parse::<Quantity>(), theirs.code) {
            (Ok(ours), 201 | 422) if ours.is_negative() == (theirs.code == 422) => accepted += 1,
            (Err(_), 400) => refused += 1,
            (Err(ours), 201 | 422)
                if ["start with a number", "out of range"]
                    .iter()
                    .any(|why| ours.to_string().contains(why)) => {}
            (ours, _) => panic!("{text:?}: ours is {ours:?}, and theirs is {theirs:?}"),
        }
    }
    assert!(
        accepted > 50 && refused > 50,
        "{accepted} accepted, {refused} refused"
    );

    for (text, misread) in [("Mi", "0"), ("1000E", "1"), ("16Ei", "9223372036854775807")] {
        assert_eq!(
            dry_run(admin, "garbled", &json!({ANY: text})).ok()["spec"]["hard"][ANY],
            misread
        );
        assert!(text.parse::<Quantity>().is_err(), "{text}");
    }
}

#[test]
fn quota_keys_are_valid_and_take_fractions_as_in_kubernetes() {
    let admin = namespace("keys");
    let long = |length| format!("example.com/{}", "x".repeat(length));
    let resources = format!(
        "cpu memory ephemeral-storage storage hugepages-2Mi hugepages-x hugepages- pods \
         services services.nodeports services.loadbalancers secrets configmaps \
         persistentvolumeclaims replicationcontrollers resourcequotas deployments \
         deployments.apps namespaces CPU gpu nvidia.com/gpu NVIDIA.com/gpu a/B_c.d a/b/c /a a/ \
         a..b/c a-/b kubernetes.io/x a.kubernetes.io/x \
         ssd.storageclass.storage.k8s.io/requests.storage é/a {} {}",
        long(63),
        long(64)
    );
    let mut valid = 0;
    for resource in resources.split(' ') {
        for key in
            ["", "requests.", "limits.", "count/"].map(|prefix| format!("{prefix}{resource}"))
        {
            let (ours, theirs) = (
                ResourceName::quota_key(&key),
                dry_run(admin, "keys", &json!({&key: 1})),
            );
            assert_eq!(
                if ours.is_ok() { 201 } else { 422 },
                theirs.code,
                "{key}: {ours:?}, {}",
                theirs.message
            );
            let Ok(canonical) = ours else { continue };
            for name in [ResourceName::verbatim(&key), canonical] {
                let theirs = dry_run(admin, "keys", &json!({name.as_str(): "1.5"}));
                assert_eq!(
                    theirs.message.contains("must be an integer"),
                    name.takes_integers_only(),
                    "{name}"
                );
                assert_eq!(
                    theirs.is_ok(),
                    !name.takes_integers_only(),
                    "{name}: {}",
                    theirs.message
                );
            }
            valid += 1;
        }
    }
    assert!(valid > 50, "only {valid} keys were valid");
}

#[test]
fn a_key_enforces_nothing_if_kubernetes_never_reports_its_usage() {
    let keys = "limits.cpu requests.hugepages-2Mi requests.nvidia.com/gpu pods services.nodeports \
             count/pods count/secrets count/secret count/deployments.apps count/deployments \
             count/deployment.apps count/cronjobs.batch count/ingresses.networking.k8s.io \
             count/ingreses.networking.k8s.io count/leases.coordination.k8s.io \
             count/horizontalpodautoscalers.autoscaling count/poddisruptionbudgets.policy \
             kubernetes.io/x ssd.storageclass.storage.k8s.io/requests.storage \
             ssd.storageclass.storage.k8s.io/storage";
    let hard: Map<_, _> = keys
        .split(' ')
        .map(|key| (key.to_owned(), 1.into()))
        .collect();
    let admin = namespace("idle-keys");
    admin
        .create(object(
            "ResourceQuota",
            "idle-keys",
            "quota",
            &json!({"hard": hard}),
        ))
        .ok();

    let enforced = hard
        .keys()
        .filter(|key| !ResourceName::quota_key(key).unwrap().enforces_nothing());
    wait_until_eq(enforced.cloned().collect::<Vec<_>>(), || {
        let quota = admin.get("namespaces/idle-keys/resourcequotas/quota").ok();
        quota["status"]["used"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .cloned()
            .collect::<Vec<_>>()
    });
}
