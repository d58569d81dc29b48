//! Elastic environments: quotas that follow their pods, out of one budget.

mod borrowing;
mod commands;
mod disabling;
mod faults;
mod requests_only;
mod sharing;
mod terms;
mod workloads;

use serde_json::Value;

use crate::{
    harness::{Reply, wait_until, wait_until_eq},
    team::{Team, decided},
};

/// The spec of a tenant whose environments are elastic, and are granted nothing.
fn elastic(cpus: u32, more: &str) -> String {
    format!(
        "{{budget: {{limits.cpu: {cpus}, limits.memory: 100Gi, requests.storage: 100Gi}}, \
         defaults: {{elastic: true}}, poolName: none, {more}}}"
    )
}

impl Team<'_> {
    /// Creates environments with no ask, and waits until pods can be created in them.
    pub fn open(&self, environments: &[&str]) {
        for environment in environments {
            self.ask(environment, "").ok();
        }
        for environment in environments {
            self.wait_until_open(environment);
        }
    }

    /// Waits until the API server's own caches have the environment as elastic and ready.
    fn wait_until_open(&self, environment: &str) {
        wait_until("the environment is open", || {
            let reply = self
                .user
                .dry_run()
                .create(self.pod(environment, "probe", "23"));
            let is_open = reply
                .warnings
                .iter()
                .any(|it| it.contains("not for a dry run"));
            if is_open && reply.message.contains("exceeded quota") {
                Ok(())
            } else {
                Err(reply)
            }
        });
    }

    /// Creates a pod as a client does that follows a 429, and nothing else.
    pub fn start(&self, environment: &str, name: &str, cpus: &str) -> Reply {
        decided(|| self.user.create(self.pod(environment, name, cpus)))
    }

    /// Deletes a pod, and waits until that leaves this many CPUs in use.
    pub fn stop(&self, environment: &str, name: &str, left: &str) {
        self.user
            .delete(&self.at(environment, &format!("/pods/{name}")))
            .ok();
        wait_until_eq(left, || {
            self.quota(environment).ok()["status"]["used"]["limits.cpu"].take()
        });
    }

    pub fn hard(&self, environment: &str) -> Value {
        self.quota(environment).ok()["spec"]["hard"].take()
    }

    pub fn pods(&self, environment: &str) -> usize {
        let pods = self.user.get(&self.at(environment, "/pods")).ok();
        pods["items"].as_array().unwrap().len()
    }

    pub fn wait_for_figure(&self, field: &str, cpus: &Value) {
        wait_until_eq(cpus.clone(), || self.status()[field]["limits.cpu"].take());
    }
}

/// A whole number of CPUs.
fn cpus(amounts: &Value) -> u32 {
    amounts["limits.cpu"]
        .as_str()
        .unwrap_or("0")
        .parse()
        .unwrap()
}
