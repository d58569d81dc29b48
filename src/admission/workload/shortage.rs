//! Growth that does not fit an environment's quotas, with its numbers and what would make room.

use std::fmt;

use super::room::{LimitingFactor, NamespaceConstraints, QuotaBound};
use crate::{
    api::MANAGED_NAME,
    input::{listed, quoted, shell_word},
    kubernetes::ResourceList,
    quantity::Quantity,
};

/// The bounds that some growth would pass.
pub struct QuotaShortage<'a> {
    pub(super) room: &'a NamespaceConstraints,
    /// Each with its share of the growth.
    pub passed: Vec<(&'a QuotaBound, Quantity)>,
}

impl QuotaShortage<'_> {
    /// What the fixed keys of the `allot` quota would have to come to.
    fn needed(&self) -> ResourceList {
        let fixed = self
            .passed
            .iter()
            .filter(|(bound, _)| bound.is_managed() && bound.stop == LimitingFactor::Fixed);
        let mut needed: ResourceList = fixed
            .map(|(bound, more)| (bound.key.clone(), bound.used.saturating_add(*more)))
            .collect();
        // A grant cannot have requests above its limits, so those must rise with them.
        for limits in self.room.managed() {
            let requests = needed.amount(&limits.key.requests_key());
            if limits.key == limits.key.limits_key()
                && requests > limits.hard.max(needed.amount(&limits.key))
            {
                needed.insert(limits.key.clone(), requests);
            }
        }
        needed
    }

    /// What to ask for of those keys, beside what is lent.
    pub fn compute_ask(&self) -> ResourceList {
        self.needed().saturating_sub(&self.room.lent)
    }

    /// The commands that would raise the exceeded bounds, if any would.
    pub(super) fn format_commands(&self) -> String {
        let namespace = shell_word(self.room.namespace());
        // Without the number, which is the tenant's.
        let needed = self.needed();
        let over_max = self
            .room
            .max
            .iter()
            .find(|(key, max)| needed.amount(key) > *max);
        let first = over_max
            .map(|(key, _)| format!("have the Tenant's max for {key} raised, and then run "));
        let ask = self.compute_ask();
        let ask: Vec<_> = ask
            .iter()
            .map(|(key, amount)| shell_word(&format!("{key}={amount}")))
            .collect();
        let set = (!ask.is_empty()).then(|| {
            format!(
                "allot set namespace {namespace} {} --overwrite",
                ask.join(" ")
            )
        });

        let bounds = || self.passed.iter().map(|(bound, _)| bound);
        let own = bounds().filter(|bound| !bound.is_managed());
        let mut own: Vec<_> = own.map(|bound| shell_word(&bound.quota)).collect();
        own.dedup();
        let edit = (!own.is_empty()).then(|| {
            format!(
                "kubectl edit quota {} --namespace {namespace}",
                own.join(" ")
            )
        });
        let commands: Vec<_> = set.into_iter().chain(edit).collect();
        let commands = first.unwrap_or_default() + &commands.join(" && ");

        // No ask helps an elastic key, which grows by itself as far as it can.
        let Some(QuotaBound { key, stop, .. }) =
            bounds().find(|bound| bound.stop != LimitingFactor::Fixed)
        else {
            return commands;
        };
        let advice = match stop {
            LimitingFactor::Ceiling => format!("have the Tenant's max for {key} raised"),
            _ => {
                format!("free {key} in the tenant's other environments, or have its budget raised")
            }
        };
        if commands.is_empty() {
            advice
        } else {
            format!("{advice}, and then run {commands}")
        }
    }
}

impl NamespaceConstraints {
    /// As in Kubernetes, a key that does not grow passes even if it is overfull.
    pub fn find_shortage(&self, growth: &ResourceList) -> Option<QuotaShortage<'_>> {
        let needs = self
            .bounds
            .iter()
            .map(|bound| (bound, growth.amount(&bound.key)));
        let passed: Vec<_> = needs.filter(|(bound, more)| *more > bound.left()).collect();
        (!passed.is_empty()).then_some(QuotaShortage { room: self, passed })
    }

    /// Like [`Self::find_shortage`], once the workloads that wait have taken what they need.
    pub(super) fn find_total_shortage(&self, growth: &ResourceList) -> Option<QuotaShortage<'_>> {
        self.find_shortage(
            &growth
                .saturating_sub(&ResourceList::default())
                .plus(&self.awaited),
        )
    }

    /// The workloads that wait, as a sentence names them.
    pub(super) fn describe_waiting_workloads(&self) -> Option<String> {
        match self.waiting {
            0 => None,
            1 => Some("1 other workload that waits for pods".to_owned()),
            count => Some(format!("{count} other workloads that wait for pods")),
        }
    }

    /// The last sentence of a message about growth that does not fit. Its amounts take in what the
    /// workloads that wait need, so that the last of several hints is enough for all.
    pub(super) fn format_hint(&self, growth: &ResourceList) -> String {
        let commands = self
            .find_total_shortage(growth)
            .map(|short| short.format_commands())
            .unwrap_or_default();
        match self.describe_waiting_workloads() {
            Some(others) => format!("To ask for more, counting {others}: {commands}"),
            None => format!("To ask for more: {commands}"),
        }
    }
}

impl QuotaBound {
    /// Whether it is of the `allot` quota.
    pub fn is_managed(&self) -> bool {
        self.quota == MANAGED_NAME
    }

    /// Describes how `more` would exceed this bound.
    pub fn describe_shortage(&self, more: Quantity) -> String {
        let [more, left, hard] = self.key.readable_all([more, self.left(), self.hard]);
        let line = format!("{} needs {more} more, {left} left of {hard}", self.key);
        match self.stop {
            LimitingFactor::Fixed if self.is_managed() => line,
            LimitingFactor::Fixed => format!("{line} in quota {}", quoted(&self.quota)),
            LimitingFactor::Ceiling | LimitingFactor::Tenant => {
                format!("{line} that it could grow to")
            }
        }
    }
}

impl fmt::Display for QuotaShortage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self
            .passed
            .iter()
            .map(|(bound, more)| bound.describe_shortage(*more));
        f.write_str(&listed(lines).unwrap_or_default())
    }
}
