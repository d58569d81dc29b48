//! What another webhook made of an `allot` object.
//!
//! Policy engines add defaults and bounds to every LimitRange and quota that they see. An addition
//! can only tighten, so it is accepted. Anything else would leave the environment with something
//! other than its grant.

use serde::Serialize;

use crate::{
    grant::digest,
    input::listed,
    kubernetes::{LimitField, LimitRange, ResourceList},
    quota::ManagedObjectMeta,
};

/// The spec of an `allot` object.
pub trait Spec: Serialize + PartialEq + Sized {
    /// Each of our values that `stored` has changed or dropped, in words.
    fn changes_in(&self, stored: &Self) -> Vec<String>;

    /// What is wrong with `stored`, unless it is this spec or only adds to it.
    fn describe_difference(&self, stored: &Self) -> Option<String> {
        listed(self.changes_in(stored))
    }

    /// The mark of an object that was sent as this spec, and stored as that one.
    fn compute_amendment(&self, stored: &Self) -> String {
        digest(&(self, stored))
    }

    /// Whether the stored object is this spec. Additions count only with the mark, or a value that
    /// a grant has dropped would pass for one, and stay.
    fn is_stored_as(&self, stored: &Self, meta: &ManagedObjectMeta) -> bool {
        let is_accepted = |mark: &str| {
            mark == self.compute_amendment(stored) && self.changes_in(stored).is_empty()
        };
        self == stored || meta.amended.as_deref().is_some_and(is_accepted)
    }
}

impl Spec for ResourceList {
    fn changes_in(&self, stored: &Self) -> Vec<String> {
        let change = |(key, sent)| match stored.get(key) {
            Some(amount) if amount == sent => None,
            Some(amount) => Some(format!("{key}={sent} became {amount}")),
            None => Some(format!("{key}={sent} was removed")),
        };
        self.iter().filter_map(change).collect()
    }
}

impl Spec for LimitRange {
    fn changes_in(&self, stored: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        for item in self.items() {
            for field in LimitField::ALL {
                let kept = stored
                    .item(&item.kind)
                    .map(|kept| kept.get(field).clone())
                    .unwrap_or_default();
                let found = item.get(field).changes_in(&kept);
                changes.extend(
                    found
                        .into_iter()
                        .map(|change| format!("{} {field} {change}", item.kind)),
                );
            }
        }
        changes
    }
}
