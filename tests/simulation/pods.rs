//! Pods. The API server creates one in two steps: it charges the pod to the quota's `status.used`,
//! and then stores it. Each pod has a limit of one CPU.

use std::{sync::Arc, time::Duration};

use allotment::{
    environment::{Namespace, Pending},
    kubernetes::{ResourceList, ResourceName},
    webhook::Phase,
};
use serde_json::json;
use smol_str::SmolStr;

use crate::{faults::Fault, kubernetes::RESYNC, server::Rejection, world::World};

/// The first promise covers pods that are stored within this time of their charge.
pub const MAX_STORE_DELAY: Duration = Duration::from_millis(500);

/// A pod that has been charged.
#[derive(Clone, PartialEq, Eq)]
pub struct Pod {
    namespace: SmolStr,
    id: u64,
    /// From this time a list returns it.
    pub stored_at: Duration,
    /// From this time the quota controller counts it.
    pub cached_at: Duration,
}

#[derive(Clone, Copy, Default)]
pub struct PodDelays {
    /// From its charge until it is stored.
    pub store: Duration,
    /// From then until it is in the quota controller's cache.
    pub cache: Duration,
}

/// The result of creating a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Started,
    /// The quota has no room.
    Refused,
    /// Allotment says to try again, or the storage failed.
    Undecided,
    /// The namespace takes no pods.
    Forbidden,
}

impl World {
    /// The usage of the namespace's pods that match `filter`.
    pub fn sum_pods(&self, namespace: &str, filter: impl Fn(&Pod) -> bool) -> ResourceList {
        let pods = self.pods.lock();
        let pods = pods
            .iter()
            .filter(|it| it.namespace == namespace && filter(it));
        to_usage(pods.count())
    }

    /// Creates a pod, unless the gate or `status.hard` forbids it.
    pub async fn start_pod(self: &Arc<Self>, name: &SmolStr, delays: PodDelays) -> Outcome {
        let Some(namespace) = self
            .store
            .read()
            .named::<Namespace>(name)
            .filter(|it| !it.deleting)
            .cloned()
        else {
            return Outcome::Forbidden;
        };
        if namespace.tenant.is_some() && namespace.pending == Some(Pending::New) {
            let review = json!({
                "uid": "1", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": name
            });
            assert!(
                self.call_webhook(Phase::Mutate, &review.to_string())
                    .await
                    .is_err(),
                "the gate admitted a pod"
            );
            self.count_event("the gate holds a pod back");
            return Outcome::Forbidden;
        }
        if namespace.tenant.is_some() && namespace.has_elastic_label && !self.review_pod(name).await
        {
            return Outcome::Undecided;
        }
        if self.accepts_content(name).is_err()
            || self
                .store
                .read()
                .named::<Namespace>(name)
                .is_some_and(|now| now.id.uid != namespace.id.uid)
        {
            return Outcome::Forbidden;
        }
        if let Some(quota) = self
            .get_quota(name)
            .filter(|quota| quota.enforced.contains(&ResourceName::LIMITS_CPU))
        {
            let used = quota.used.plus(&to_usage(1));
            let is_suspended = quota.enforced.get(&ResourceName::PODS) == Some(0.into());
            if is_suspended || !quota.enforced.covers(&used) {
                self.count_event("a quota refuses a pod");
                return Outcome::Refused;
            }
            self.set_quota_status(name, &used, false);
        }
        self.store_pod(name, delays).await
    }

    async fn store_pod(self: &Arc<Self>, name: &SmolStr, delays: PodDelays) -> Outcome {
        self.log(format_args!("a pod in {name} is admitted"));
        let is_lost = self.sample_fault(Fault::Loss).is_some();
        let stored_at = if is_lost {
            Duration::MAX
        } else {
            self.time.now() + delays.store
        };
        let pod = Pod {
            namespace: name.clone(),
            id: self.random.lock().u64(..),
            stored_at,
            cached_at: stored_at.saturating_add(delays.cache),
        };
        self.pods.lock().push(pod.clone());
        let is_late = delays.store > MAX_STORE_DELAY;
        self.checker.lock().observe_new_pod(name, is_late);

        self.time.sleep(delays.store).await;
        if is_late {
            self.checker.lock().observe_late_store(name);
        }
        if !is_lost {
            self.log(format_args!("a pod in {name} is stored"));
            return Outcome::Started;
        }
        self.count_event("a charged pod is never stored");
        if self.pods.lock().extract_if(.., |it| *it == pod).count() > 0 {
            self.checker.lock().observe_ended_pods(name, 1);
            self.recount_after(name, RESYNC);
        }
        Outcome::Undecided
    }

    /// Calls the webhook of an elastic environment, which fails open. False if it says to try again.
    async fn review_pod(&self, name: &SmolStr) -> bool {
        let pod = json!({"metadata": {}, "spec": {"containers": [{"resources": {"limits": {"cpu": 1}}}]}});
        let review = json!({
            "uid": "1", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": name,
            "object": pod
        });
        self.log(format_args!("a pod in {name} is reviewed"));
        match self
            .call_webhook(Phase::Validate, &review.to_string())
            .await
        {
            Ok(_) => true,
            Err(Rejection::Refused(status)) => {
                assert_eq!(status.code, 429, "{status:?}");
                self.count_event("a pod is told to try again");
                false
            }
            Err(_) => {
                self.count_event("a pod meets its quota with no review");
                true
            }
        }
    }

    /// Deletes the namespace's stored pods.
    pub fn stop_pods(self: &Arc<Self>, namespace: &SmolStr) {
        self.remove_pods(namespace, |pod| pod.stored_at <= self.time.now());
    }

    pub fn remove_pods(self: &Arc<Self>, namespace: &SmolStr, filter: impl Fn(&Pod) -> bool) {
        let is_removed = |pod: &mut Pod| pod.namespace == *namespace && filter(pod);
        let count = self.pods.lock().extract_if(.., is_removed).count();
        if count > 0 {
            self.log(format_args!("{count} pods in {namespace} end"));
            let count = i64::try_from(count).unwrap();
            self.checker.lock().observe_ended_pods(namespace, count);
            self.recount_after(namespace, self.latency(Fault::SlowKubernetes));
        }
    }
}

fn to_usage(pod_count: usize) -> ResourceList {
    let cpus = i64::try_from(pod_count).unwrap();
    ResourceList::from_iter([(ResourceName::LIMITS_CPU, cpus.into())]).without_zeros()
}
