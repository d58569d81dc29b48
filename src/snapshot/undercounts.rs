//! Quotas whose `status.used` a count of the pods has shown to be too low.
//!
//! Kubernetes may take five minutes to notice. Meanwhile the difference looks idle, and whoever
//! needs room would try in vain to take it back.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use smol_str::SmolStr;

use crate::{kubernetes::ResourceList, quota::ManagedQuota};

/// How long a count is believed. If the very pods that Kubernetes has missed are deleted, nothing
/// in the quota changes.
const COUNT_TTL: SignedDuration = SignedDuration::from_secs(5);

/// The recent undercounts, by namespace.
#[derive(Clone, Debug, Default)]
pub struct Undercounts(BTreeMap<SmolStr, Undercount>);

#[derive(Clone, Debug)]
struct Undercount {
    stated: ResourceList,
    counted: ResourceList,
    time: Timestamp,
}

impl Undercount {
    fn is_recent(&self, now: Timestamp) -> bool {
        now.duration_since(self.time).abs() < COUNT_TTL
    }
}

impl Undercounts {
    /// Records what was `counted` in the namespace of `quota`.
    pub(crate) fn record_count(
        &mut self,
        quota: &ManagedQuota,
        counted: &ResourceList,
        now: Timestamp,
    ) {
        let namespace = &quota.meta.namespace;
        self.0
            .retain(|name, earlier| name != namespace && earlier.is_recent(now));
        if !quota.get_missed_usage(counted).is_empty() {
            let undercount = Undercount {
                stated: quota.used.clone(),
                counted: counted.clone(),
                time: now,
            };
            self.0.insert(namespace.clone(), undercount);
        }
    }

    /// What is really in use, if `quota` still states what a recent count found too low.
    pub fn get_counted_usage(&self, quota: &ManagedQuota, now: Timestamp) -> Option<&ResourceList> {
        let found = self.0.get(&quota.meta.namespace)?;
        (found.stated == quota.used && found.is_recent(now)).then_some(&found.counted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grant::fixtures::list;

    #[test]
    fn a_count_holds_until_the_usage_changes_another_count_is_made_or_it_is_old() {
        let (one, four) = (list("limits.cpu=1"), list("limits.cpu=4"));
        let at = |second| Timestamp::from_second(second).unwrap();
        let quota = ManagedQuota {
            used: one.clone(),
            ..ManagedQuota::default()
        };
        let mut undercounts = Undercounts::default();
        undercounts.record_count(&quota, &four, at(10));
        assert_eq!(undercounts.get_counted_usage(&quota, at(14)), Some(&four));
        assert_eq!(undercounts.get_counted_usage(&quota, at(15)), None);
        assert_eq!(
            undercounts.get_counted_usage(&ManagedQuota::default(), at(10)),
            None
        );

        undercounts.record_count(&quota, &one, at(11));
        assert_eq!(undercounts.get_counted_usage(&quota, at(11)), None);
    }
}
