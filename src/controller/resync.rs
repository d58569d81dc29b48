//! A slow pass over the cache, which finds work whose trigger was missed.

use std::time::Duration;

use crate::snapshot::{Id, Kind, Object, ObjectStore};

/// How many objects are scheduled together, at start and in a resync. The tasks of all at once
/// would take a quarter of the replica's memory.
pub(super) const BATCH_SIZE: usize = 256;

const BATCH_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Resync {
    interval: Duration,
    /// The uptime at which the next batch is due.
    pub next_time: Duration,
    /// The objects that the current pass has not reached.
    remaining: Vec<Id>,
}

impl Resync {
    pub(super) fn new(interval: Duration, now: Duration) -> Self {
        Self {
            interval,
            next_time: now + interval,
            remaining: Vec::new(),
        }
    }

    /// The next batch, or no objects if `now` is before `next_time`.
    pub(super) fn take_batch(&mut self, objects: &ObjectStore, now: Duration) -> Vec<Object> {
        if now < self.next_time {
            return Vec::new();
        }
        if self.remaining.is_empty() {
            // Quotas and LimitRanges are reconciled with their namespace, and nodes with their pool.
            let kinds = [
                Kind::CapacityPool,
                Kind::Tenant,
                Kind::Namespace,
                Kind::Loan,
            ];
            let all = kinds
                .into_iter()
                .chain(Kind::RBAC)
                .flat_map(|kind| objects.of_kind(kind));
            self.remaining = all.map(|(id, _)| id.clone()).collect();
        }
        let batch = self
            .remaining
            .split_off(self.remaining.len().saturating_sub(BATCH_SIZE));
        self.next_time = now
            + if self.remaining.is_empty() {
                self.interval
            } else {
                BATCH_INTERVAL
            };
        batch
            .iter()
            .filter_map(|id| objects.get(id).cloned())
            .collect()
    }
}
