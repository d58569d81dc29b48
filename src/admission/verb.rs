//! What a user may do with an account.

/// The RBAC verbs that Allotment defines on a Tenant. A CapacityPool has only `use`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Draw on its budget.
    Use,
    /// Take a namespace or a tenant out of it.
    Release,
    /// Override a refusal.
    Override,
    /// Create namespaces that are named after it, as its owners may.
    Own,
}

impl Verb {
    /// The verb as a role names it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Use => "use",
            Self::Release => "release",
            Self::Override => "override",
            Self::Own => "own",
        }
    }
}
