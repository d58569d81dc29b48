//! Seeded LimitRanges, quotas and pods. Amounts come from short scales, so that they often meet a
//! bound exactly.

use fastrand::Rng;
use serde_json::{Value, json};

/// Each resource, how often in 100 it is named, and its amounts in rising order.
const RESOURCES: [(&str, u8, [&str; 8]); 5] = [
    (
        "cpu",
        85,
        ["0", "0.0105", "100m", "110m", "0.5", "700m", "2", "4"],
    ),
    (
        "memory",
        85,
        ["0", "10Mi", "100M", "128Mi", "0.5Gi", "1Gi", "1.1Gi", "4Gi"],
    ),
    (
        "ephemeral-storage",
        15,
        ["0", "1Mi", "500M", "1Gi", "1e9", "2Gi", "5Gi", "8Gi"],
    ),
    (
        "example.com/gpu",
        12,
        ["0", "1", "1", "1", "1", "1.5", "2", "2"],
    ),
    (
        "hugepages-2Mi",
        8,
        ["0", "2Mi", "2Mi", "4Mi", "4Mi", "5Mi", "8Mi", "8Mi"],
    ),
];

/// One of some words.
pub fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}

fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}

/// `spec.limits`, in which `slips` in 100 values are out of order, misnamed or misplaced.
pub fn limit_range(rng: &mut Rng, slips: u8) -> Value {
    let mut items = Vec::new();
    for (kind, likelihood) in [("Container", 90), ("Pod", 30)] {
        let mut item = json!({
            "type": if chance(rng, slips / 2) {
                pick(rng, "Pod Container pod a.io/Image")
            } else { kind }
        });
        for (resource, often, amounts) in RESOURCES {
            if !chance(rng, if kind == "Pod" { often / 2 } else { often }) {
                continue;
            }
            let fields = [
                ("min", 30, 0..3),
                ("defaultRequest", 50, 2..5),
                ("default", 70, 4..7),
                ("max", 50, 6..8),
            ];
            for (field, likelihood, usual) in fields {
                let misplaced = kind == "Pod" && field.starts_with("default");
                if chance(rng, if misplaced { slips } else { likelihood }) {
                    let amount = if chance(rng, slips) {
                        rng.usize(..9)
                    } else {
                        rng.usize(usual)
                    };
                    let name = if chance(rng, slips / 2) {
                        pick(rng, "storage gpu requests.cpu requests.a.io/b")
                    } else {
                        resource
                    };
                    item[field][name] = amounts.get(amount).copied().unwrap_or("-1").into();
                }
            }
            if chance(rng, 15) {
                item["maxLimitRequestRatio"][resource] =
                    pick(rng, "0.9 1 1.1 4 5 7 20 20 50 50").into();
            }
        }
        items.extend(chance(rng, likelihood).then_some(item));
    }
    if chance(rng, 40) {
        let name = if chance(rng, slips * 3) {
            pick(rng, "cpu requests.storage size a.io/b")
        } else {
            "storage"
        };
        let (min, max) = (pick(rng, "0 1Gi 1Gi 3Gi"), pick(rng, "2Gi 5Gi 10Gi"));
        items
            .push(json!({"type": "PersistentVolumeClaim", "min": {name: min}, "max": {name: max}}));
    }
    items.into()
}

/// `spec.hard`, with room for a few pods and claims.
pub fn quota(rng: &mut Rng) -> Value {
    let mut hard = json!({});
    for (keys, likelihood, amounts) in [
        ("cpu requests.cpu", 60, "3 8500m 20 100"),
        ("limits.cpu", 60, "6 15 30 100"),
        ("memory requests.memory", 60, "3Gi 10G 20Gi 100Gi"),
        ("limits.memory", 60, "6Gi 15Gi 30Gi 100Gi"),
        (
            "ephemeral-storage requests.ephemeral-storage limits.ephemeral-storage",
            60,
            "0 5Gi 100Gi",
        ),
        (
            "requests.example.com/gpu requests.example.com/gpu limits.example.com/gpu \
             example.com/gpu",
            70,
            "0 2 50",
        ),
        ("hugepages-2Mi requests.hugepages-2Mi", 60, "0 8Mi 1Gi"),
        ("pods count/pods", 50, "5 50"),
        ("requests.storage", 70, "4Gi 50Gi"),
        (
            "persistentvolumeclaims count/persistentvolumeclaims \
             ssd.storageclass.storage.k8s.io/persistentvolumeclaims",
            70,
            "1 9",
        ),
        (
            "ssd.storageclass.storage.k8s.io/requests.storage",
            50,
            "2Gi 50Gi",
        ),
    ] {
        if chance(rng, likelihood) {
            let key = pick(rng, keys);
            hard[key] = pick(rng, amounts).into();
        }
    }
    hard
}

/// A pod spec, with init containers, sidecars, pod-level resources and a RuntimeClass now and then.
pub fn pod(rng: &mut Rng, runtime_class: &str) -> Value {
    let container = |rng: &mut Rng, name: String| {
        json!({
            "name": name, "image": "app", "resources": requirements(rng)
        })
    };
    let containers: Vec<_> = (0..rng.u8(1..4))
        .map(|at| container(rng, format!("main-{at}")))
        .collect();
    let mut init: Vec<_> = (0..rng.u8(..7).saturating_sub(3))
        .map(|at| container(rng, format!("init-{at}")))
        .collect();
    for sidecar in init.iter_mut().filter(|_| rng.bool()) {
        sidecar["restartPolicy"] = "Always".into();
    }
    let mut spec = json!({"containers": containers, "initContainers": init});
    if chance(rng, 20) {
        spec["runtimeClassName"] = runtime_class.into();
    }
    if chance(rng, 25) {
        for (side, resource, likelihood, amounts) in [
            ("requests", "cpu", 35, "0 500m 2 4"),
            ("limits", "cpu", 50, "0 700m 4 4 8"),
            ("requests", "memory", 35, "1Gi 4Gi"),
            ("limits", "memory", 50, "1Gi 4Gi 8Gi"),
            ("limits", "hugepages-2Mi", 10, "4Mi 16Mi"),
            ("limits", "ephemeral-storage", 2, "1Gi"),
        ] {
            if chance(rng, likelihood) {
                spec["resources"][side][resource] = pick(rng, amounts).into();
            }
        }
    }
    spec
}

fn requirements(rng: &mut Rng) -> Value {
    let mut resources = json!({});
    for (resource, often, amounts) in RESOURCES {
        if !chance(rng, often * 2 / 3) {
            continue;
        }
        let request = if chance(rng, 10) {
            rng.usize(..8)
        } else {
            rng.usize(2..5)
        };
        let limit = if chance(rng, 4) {
            rng.usize(..8)
        } else {
            rng.usize(request..8)
        };
        let limit = if often < 15 && chance(rng, 90) {
            request
        } else {
            limit
        };
        for (side, likelihood, amount) in [("requests", 70, request), ("limits", 80, limit)] {
            if chance(rng, likelihood) {
                resources[side][resource] = amounts[amount].into();
            }
        }
    }
    resources
}

/// A PersistentVolumeClaim spec.
pub fn claim(rng: &mut Rng) -> Value {
    let storage = pick(rng, "500M 1Gi 1.1Gi 2Gi 5Gi 20Gi");
    let class = ["ssd", "hdd", ""].get(rng.usize(..4));
    json!({
        "accessModes": ["ReadWriteOnce"], "storageClassName": class,
        "resources": {"requests": {"storage": storage}}
    })
}
