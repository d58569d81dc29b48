//! Pods and volume claims, really created under a LimitRange and a quota: who is admitted, and what
//! is charged.

use std::collections::BTreeMap;

use allotment::{
    admission::workload::{Kind, NamespaceConstraints, Workload},
    api::WorkloadPolicy,
    grant::Grant,
    kubernetes::{LimitRange, ResourceList, ResourceName, Violation, volume::VolumeClaimSpec},
};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{generate, namespace, object, read};
use crate::harness::{ControlPlane, Reply, User, wait_until};

const NAMESPACES: u64 = 100;
const PODS_IN_EACH: usize = 15;
const CLAIMS_IN_EACH: usize = 3;

const RUNTIME_CLASS: &str = "sandbox";

/// A namespace with a generated LimitRange and quota, both in force.
struct Bench {
    admin: &'static User,
    name: String,
    grant: Grant,
    /// The quota's `status.used`.
    used: ResourceList,
}

impl Bench {
    fn new(name: String, rng: &mut Rng) -> Self {
        let admin = namespace(&name);
        // A LimitRange that fails every pod teaches little, so only a few are let through.
        let limits = std::iter::repeat_with(|| (generate::limit_range(rng, 0), rng.u8(..8) == 0))
            .find(|(limits, lax)| {
                let violations = read::<LimitRange>(limits).defaulted().violations();
                violations.is_empty()
                    || (*lax && !violations.iter().any(Violation::is_rejected_by_kubernetes))
            });
        let (limits, mut hard) = (limits.unwrap().0, generate::quota(rng));
        hard["secrets"] = 0.into();
        admin
            .create(object(
                "LimitRange",
                &name,
                "range",
                &json!({"limits": limits}),
            ))
            .ok();
        admin
            .create(object(
                "ResourceQuota",
                &name,
                "quota",
                &json!({"hard": hard}),
            ))
            .ok();
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "probe", "namespace": name}
        });
        wait_until("the quota is enforced", || {
            admin
                .dry_run()
                .create(&secret)
                .try_refused(403, "exceeded quota")
        });
        let grant = Grant {
            quota: read(&hard),
            limit_range: read::<LimitRange>(&limits).defaulted(),
            ..Grant::default()
        };
        Self {
            admin,
            name,
            grant,
            used: ResourceList::default(),
        }
    }

    fn ranges(&self) -> &[LimitRange] {
        std::slice::from_ref(&self.grant.limit_range)
    }

    /// Creates an object, and checks that the quota is charged `cost` if it is admitted.
    fn create(&mut self, kind: &str, at: usize, spec: &Value, cost: &ResourceList) -> Reply {
        let reply = self
            .admin
            .create(object(kind, &self.name, &format!("case-{at}"), spec));
        if reply.is_ok() {
            let charged = self
                .grant
                .quota
                .names()
                .map(|key| (key.clone(), cost.amount(&key.charged_as())));
            self.used = self.used.plus(&charged.collect()).without_zeros();
            let quota = self
                .admin
                .get(&format!("namespaces/{}/resourcequotas/quota", self.name))
                .ok();
            let theirs = read::<ResourceList>(&quota["status"]["used"]).without_zeros();
            assert_eq!(
                self.used, theirs,
                "in {}, the charge for {spec}\nunder {:?}",
                self.name, self.grant
            );
        }
        reply
    }

    fn try_pod(&mut self, at: usize, spec: &Value, overhead: &ResourceList) -> &'static str {
        let mut workload =
            Workload::parse(Kind::Job, &json!({"spec": {"template": {"spec": spec}}}))
                .unwrap()
                .unwrap();
        if workload.pod.runtime_class_name.is_some() {
            workload.pod.overhead = overhead.clone();
        }
        let room = NamespaceConstraints::new(&self.name, &self.grant, &self.used);
        let findings = workload.evaluate(None, &room, None, WorkloadPolicy::Refuse);
        let [pod] = workload
            .pod
            .defaulted(self.ranges())
            .unwrap()
            .try_into()
            .unwrap();
        let bounded = self
            .grant
            .quota
            .iter()
            .map(|(key, amount)| (key.charged_as(), amount))
            .collect();
        // Kubernetes admits a pod that escapes its limits. Only an environment's admission policy
        // refuses that.
        let (faults, escapes) = (pod.faults(self.ranges(), &bounded), pod.escapes(&bounded));
        assert_eq!(
            findings.invalid.is_none(),
            faults.is_empty() && escapes.is_empty()
        );

        let ours = outcome(faults.is_empty(), findings.short.is_none());
        let theirs = self.create("Pod", at, spec, &pod.usage());
        assert_eq!(
            ours,
            outcome_of(&theirs),
            "{spec}\nunder {:?}\n{findings:?}\n{}",
            self.grant,
            theirs.message
        );
        ours
    }

    fn try_claim(&mut self, at: usize, spec: &Value) -> &'static str {
        let claim: VolumeClaimSpec = read(spec);
        let cost = claim.usage();
        let fits = |(key, hard): (&ResourceName, _)| {
            self.used
                .amount(key)
                .saturating_add(cost.amount(&key.charged_as()))
                <= hard
        };
        let ours = outcome(
            claim.faults(self.ranges()).is_empty(),
            self.grant.quota.iter().all(fits),
        );
        let theirs = self.create("PersistentVolumeClaim", at, spec, &cost);
        assert_eq!(
            ours,
            outcome_of(&theirs),
            "{spec}\nunder {:?}\n{}",
            self.grant,
            theirs.message
        );
        ours
    }
}

fn outcome(sound: bool, fits: bool) -> &'static str {
    match (sound, fits) {
        (false, _) => "never admitted",
        (true, false) => "out of room",
        (true, true) => "admitted",
    }
}

fn outcome_of(reply: &Reply) -> &'static str {
    assert!(matches!(reply.code, 201 | 403 | 422), "{reply:?}");
    let full = reply.message.contains("exceeded quota");
    outcome(reply.is_ok() || full, !full)
}

#[test]
fn pods_and_claims_are_admitted_and_charged_as_in_kubernetes() {
    let admin = ControlPlane::shared().admin();
    let overhead = json!({"cpu": "250m", "memory": "120Mi"});
    let class = json!({
        "metadata": {"name": RUNTIME_CLASS}, "handler": "sandbox",
        "overhead": {"podFixed": overhead}
    });
    admin
        .post("/apis/node.k8s.io/v1/runtimeclasses", class)
        .ok();
    // Before 1.34 the API server drops pod-level resources, from a workload too, so Allotment never
    // sees them.
    let probe =
        json!({"containers": [{"name": "a", "image": "a"}], "resources": {"limits": {"cpu": 1}}});
    let has_pod_level = admin
        .dry_run()
        .create(object("Pod", "default", "probe", &probe))
        .ok()["spec"]["resources"]
        .is_object();

    let mut outcomes = BTreeMap::<_, usize>::new();
    for seed in 0..NAMESPACES {
        let mut rng = Rng::with_seed(seed);
        let mut bench = Bench::new(format!("pods-{seed}"), &mut rng);
        for at in 0..PODS_IN_EACH {
            let mut spec = generate::pod(&mut rng, RUNTIME_CLASS);
            if !has_pod_level {
                spec["resources"] = Value::Null;
            }
            *outcomes
                .entry(("pod", bench.try_pod(at, &spec, &read(&overhead))))
                .or_default() += 1;
        }
        for at in 0..CLAIMS_IN_EACH {
            *outcomes
                .entry(("claim", bench.try_claim(at, &generate::claim(&mut rng))))
                .or_default() += 1;
        }
    }
    println!("{outcomes:?}");
    let enough =
        |(&(kind, _), &count): (&(&str, _), _)| count >= if kind == "pod" { 200 } else { 30 };
    assert!(
        outcomes.len() == 6 && outcomes.iter().all(enough),
        "{outcomes:?}"
    );
}
