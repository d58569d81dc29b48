//! The objects of `allot.dev/v1`, and the labels and annotations that make a namespace an
//! environment.
//!
//! These types say what can be stored, and keep it as it was written. They do not say whether it
//! makes sense: the webhook judges that, so a stored object may hold an amount that is no quantity.
//! The doc comments on their fields are what `kubectl explain` prints.
//!
//! ```
//! use allotment::api::{Tenant, TenantSpec};
//! use allotment::quantity::Quantity;
//!
//! let budget = [("limits.cpu".to_owned(), Quantity::from(32).into())].into();
//! let tenant = Tenant::new("payments", TenantSpec { budget, ..TenantSpec::default() });
//! assert_eq!(serde_json::to_string(&tenant.spec)?, r#"{"budget":{"limits.cpu":"32"}}"#);
//! # Ok::<(), serde_json::Error>(())
//! ```

mod amount;
mod crd;
mod listing;
mod loan;
mod pool;
mod status;
mod tenant;

pub use amount::{Amount, Amounts};
pub use crd::crds;
pub use listing::{EnvironmentGroup, LoanClaim};
pub use loan::{Lender, Loan, LoanSpec, LoanState, LoanStatus};
pub use pool::{
    CapacityPool, CapacityPoolSpec, CapacityPoolStatus, NodeCounts, PoolShortagePolicy,
};
pub use status::EnvironmentStatus;
pub use tenant::{
    Blocked, Defaults, Hold, LimitRangeItem, Override, Owner, PoolKeys, Profile, ShortagePolicy,
    State, Suspension, Tenant, TenantSpec, TenantStatus, Unready, WorkloadPolicy,
};

/// The API group of [`Tenant`], [`CapacityPool`] and [`Loan`], and the prefix of every label and
/// annotation.
pub const GROUP: &str = "allot.dev";

/// The name of the ResourceQuota and of the LimitRange that Allotment keeps in each environment.
pub const MANAGED_NAME: &str = "allot";

/// The pool of a tenant that names none. It gets the nodes that no other pool selects.
pub const DEFAULT_POOL: &str = "default";

/// Labels on a namespace, and on other objects where they say so.
pub mod label {
    /// Makes the namespace an environment of the Tenant with this name.
    pub const TENANT: &str = "allot.dev/tenant";

    /// Picks one of the tenant's profiles.
    pub const PROFILE: &str = "allot.dev/profile";

    /// Written by Allotment until the first grant is enforced: `new` on a namespace that was
    /// created as an environment, `joining` on one that was labelled later.
    pub const PENDING: &str = "allot.dev/pending";
    /// Written by Allotment, as `true`, on an environment whose quota follows its pods.
    pub const ELASTIC: &str = "allot.dev/elastic";

    /// Written by Allotment, as `true`, on a namespace that joined through a user who may not bind
    /// the owners' roles in it. Owners get no role there until a user who may removes the label.
    pub const OWNERS_WITHHELD: &str = "allot.dev/owners-withheld";

    /// Marks the roles and bindings that Allotment keeps for owners, as `true`.
    pub const OWNERS: &str = "allot.dev/owners";
    /// Written by Allotment, as `true`, on a Loan whose end has come.
    pub const ENDED: &str = "allot.dev/ended";
    /// Written by Allotment, as `true`, on a managed ResourceQuota that Loans pay a part of.
    pub const LENT: &str = "allot.dev/lent";
}

/// Annotations on a namespace, a Tenant or a managed ResourceQuota or LimitRange.
pub mod annotation {
    /// The quota that a namespace asks for: `limits.cpu=3,limits.memory=6Gi`, or a YAML or JSON
    /// map.
    pub const QUOTA: &str = "allot.dev/quota";

    /// The LimitRange items that a namespace asks for, in YAML or JSON, or `none`.
    pub const LIMIT_RANGE: &str = "allot.dev/limit-range";

    /// Written by Allotment on a namespace: the complete quota and LimitRange that follow from its
    /// ask, as JSON.
    pub const GRANT: &str = "allot.dev/grant";

    /// Written by Allotment on a namespace while it is Waiting or Failed: an
    /// [`EnvironmentStatus`](super::EnvironmentStatus) as JSON.
    pub const STATUS: &str = "allot.dev/status";

    /// The reason for breaking the glass, on a Tenant or a managed object. It needs the RBAC verb
    /// `override`. On a Tenant it lasts an hour.
    pub const OVERRIDE: &str = "allot.dev/override";

    /// Written by Allotment on a managed ResourceQuota: the tenant whose budget it counts against.
    pub const PAYER: &str = "allot.dev/payer";

    /// Written by Allotment on a managed object: the UID of the namespace that it was written for.
    /// A copy in another namespace is not Allotment's to delete.
    pub const NAMESPACE_UID: &str = "allot.dev/namespace-uid";

    /// Written by Allotment on a managed object whose tenant has a parent: the tenant at the top of
    /// the tree, on which an override needs the verb.
    pub const ROOT: &str = "allot.dev/root";

    /// Written by Allotment on a managed object to which another webhook adds values that loosen
    /// nothing: a digest of the object as it was sent and as it was stored.
    pub const AMENDED: &str = "allot.dev/amended";

    /// Written by Allotment on a managed ResourceQuota. It is new at each write, which makes older
    /// writes conflict.
    pub const STAMP: &str = "allot.dev/stamp";
    /// Written by Allotment on a managed ResourceQuota: the part that each Loan pays for, as JSON.
    pub const LOANS: &str = "allot.dev/loans";
    /// Written by Allotment on a Loan whose `spec.end` was moved earlier: the previous values, in
    /// RFC 3339 and separated by commas. Applying one of them does not restart an ended Loan.
    pub const PREVIOUS_ENDS: &str = "allot.dev/previous-ends";
    /// Written by Allotment on a managed ResourceQuota while it is suspended: by which tenant, and
    /// the amounts to go back to, as JSON.
    pub const SUSPENDED: &str = "allot.dev/suspended";

    /// Written by Allotment on a managed ResourceQuota while pods are refused in its namespace: a
    /// [`Blocked`](super::Blocked) as JSON.
    pub const BLOCKED: &str = "allot.dev/blocked";
}
