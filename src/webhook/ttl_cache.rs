//! A bounded map whose entries expire.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use smol_str::SmolStr;

/// Each `now` is a [`Clock::uptime`](crate::cluster::Clock::uptime).
pub(super) struct TtlCache<V> {
    ttl: Duration,
    max_entries: usize,
    /// Each value, and the uptime at which it expires.
    entries: Mutex<HashMap<SmolStr, (V, Duration)>>,
}

impl<V: Clone> TtlCache<V> {
    pub(super) fn new(ttl: Duration, max_entries: usize) -> Self {
        Self {
            ttl,
            max_entries,
            entries: Mutex::default(),
        }
    }

    pub(super) fn get(&self, key: &str, now: Duration) -> Option<V> {
        let entries = self.entries.lock();
        let (value, expiry) = entries.get(key)?;
        (now < *expiry).then(|| value.clone())
    }

    /// Drops a new `key` if `max_entries` entries are unexpired.
    pub(super) fn insert(&self, key: SmolStr, value: V, now: Duration) {
        let mut entries = self.entries.lock();
        if entries.len() >= entries.capacity().min(self.max_entries) {
            entries.retain(|_, (_, expiry)| now < *expiry);
        }
        if entries.len() < self.max_entries || entries.contains_key(&key) {
            entries.insert(key, (value, now + self.ttl));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_expire_after_the_ttl_and_never_exceed_max_entries() {
        let at = Duration::from_secs;
        let cache = TtlCache::new(at(5), 1);
        cache.insert("a".into(), 1, at(0));
        cache.insert("b".into(), 2, at(1));
        assert_eq!(cache.get("b", at(1)), None);
        cache.insert("a".into(), 3, at(1));
        assert_eq!(cache.get("a", at(5)), Some(3));
        assert_eq!(cache.get("a", at(6)), None);
        cache.insert("b".into(), 2, at(6));
        assert_eq!(cache.get("b", at(6)), Some(2));
    }
}
