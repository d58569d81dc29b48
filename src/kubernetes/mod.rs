//! Resources as Kubernetes names, bounds and charges them.
//!
//! This layer states Kubernetes' rules and takes no decision of its own. Its cluster tests put
//! generated cases to a real API server, and compare.

pub mod device;
mod device_pairs;
mod fault;
mod limit_range;
mod list;
mod name;
pub mod pod;
pub mod pod_security;
mod readable;
mod server_version;
pub mod service;
mod syntax;
#[cfg(test)]
mod tests;
mod violation;
pub mod volume;

pub use device_pairs::DevicePairs;
pub use fault::Fault;
pub use limit_range::{LimitField, LimitItem, LimitRange, LimitType, LimitValue};
pub use list::ResourceList;
pub use name::{NameError, ResourceName};
pub use readable::decimals;
use serde::{Deserialize, Deserializer};
pub use server_version::ServerVersion;
pub(crate) use syntax::{is_label_name, is_object_name, is_qualified};
pub use violation::{Violation, keeps_ratio};

/// The candidate that `word` is most likely a typo for, if any is close. Of equally close ones, the
/// first by name.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // One edit in three characters finds `memroy` and `limit.cpu`, and does not take `dev` for
    // `prod`.
    let reach = (word.len() / 3).max(1);
    let word = word.to_ascii_lowercase();
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= reach)
        .map(|candidate| {
            (
                strsim::osa_distance(&word, &candidate.to_ascii_lowercase()),
                candidate,
            )
        })
        .filter(|&(distance, _)| distance <= reach)
        .min()
        .map(|(_, candidate)| candidate)
}

/// For `deserialize_with`: reads `null` as Kubernetes does, like a field that was left out.
pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
