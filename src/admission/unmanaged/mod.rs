//! Verdicts on the ResourceQuotas and LimitRanges that users make in an environment, beside the
//! `allot` ones.
//!
//! Kubernetes applies all of them, so a user's own can only tighten. The mistakes to catch are a
//! quota that promises what the tenant cannot give, and a LimitRange under which pods fail. An edit
//! is judged only on what it changes.

mod limit_range;
mod quota;
#[cfg(test)]
mod tests;

pub use limit_range::UnmanagedLimitRange;
pub use quota::{PayingTenant, UnmanagedQuota};
