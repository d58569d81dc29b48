//! Pods, and the terms that let quotas follow them.

use std::time::Duration;

use allotment::snapshot::Kind;
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::{MAX_ATTEMPTS, NODES, TENANTS, Users, node};
use crate::{
    checker::{Expectation, Rule},
    faults::Fault,
    pods::{Outcome, PodDelays},
};

/// Long enough for the controller to catch up with a request, where nothing goes wrong.
const RECONCILE_DELAY: Duration = Duration::from_secs(5);

impl Users {
    /// Two tenants with 2 CPUs each, in a pool of 6. Either may borrow all the rest.
    pub fn set_up_borrowing(&self) {
        self.restore(Kind::Node, NODES[0], &node(6, false));
        let pool = json!({"spec": {"shortagePolicy": "Refuse"}});
        self.restore(Kind::CapacityPool, "default", &pool);
        for tenant in TENANTS {
            let spec = json!({
                "budget": {"limits.cpu": 2}, "max": {"limits.cpu": 6}, "defaults": {"elastic": true}
            });
            self.restore(Kind::Tenant, tenant, &json!({"spec": spec}));
        }
    }

    /// Creates an environment that has its tenant's defaults.
    pub async fn join(&self, namespace: &str, tenant: &str) {
        let environment = super::environment(tenant, Value::Null);
        self.send(self.request(Kind::Namespace, namespace, environment))
            .await;
    }

    /// Creates pods one after another, each until it is decided. In a sequential schedule each must start
    /// if the checker knows of room for it.
    pub async fn run_pods(&self, namespace: &SmolStr, count: i64) {
        let world = &self.world;
        let is_predicted = self.is_sequential && world.checker.lock().has_elastic_tenants();
        if is_predicted {
            world.time.sleep(RECONCILE_DELAY).await;
        }
        for _ in 0..count {
            let expected = world
                .checker
                .lock()
                .predict_pod_verdict(namespace)
                .filter(|_| is_predicted);
            let mut outcome = Outcome::Undecided;
            for _ in 0..MAX_ATTEMPTS {
                let delays = PodDelays {
                    store: world.latency(Fault::SlowPodStore),
                    cache: world.sample_fault(Fault::StalePods).unwrap_or_default(),
                };
                outcome = world.start_pod(namespace, delays).await;
                if outcome != Outcome::Undecided {
                    break;
                }
                world.time.sleep(Duration::from_secs(1)).await;
            }
            match (expected, outcome) {
                (None, _) => {}
                (Some(Expectation::Admitted), Outcome::Started) => {
                    world.count_event("a pod's start was predicted");
                }
                (Some(Expectation::Refused), Outcome::Refused) => {
                    world.count_event("a pod's refusal was predicted");
                }
                (Some(expected), _) => {
                    let message =
                        format!("a pod in {namespace} should be {expected:?}: {outcome:?}");
                    world
                        .checker
                        .lock()
                        .report_violation(Rule::RightVerdict, message);
                }
            }
        }
    }

    /// A ceiling that is above every ask, or none.
    pub(super) fn ceiling(&self) -> Value {
        json!({"limits.cpu": self.world.pick(&[None, None, Some(4), Some(5)])})
    }

    /// A `spec.max` that is above every budget, or none.
    pub(super) fn max(&self) -> Value {
        json!({"limits.cpu": self.world.pick(&[None, Some(7), Some(9)])})
    }
}
