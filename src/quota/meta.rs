//! The metadata that Allotment keeps on a ResourceQuota or a LimitRange.

use smol_str::SmolStr;

/// Which ResourceQuota or LimitRange this is, and the marks on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManagedObjectMeta {
    /// `metadata.namespace`
    pub namespace: SmolStr,
    /// `metadata.name`
    pub name: SmolStr,
    /// `metadata.resourceVersion`
    pub version: u64,
    /// The tenant that pays for it. Without one, it is not Allotment's to delete.
    pub payer: Option<SmolStr>,
    /// The UID of the namespace that Allotment wrote it for. A copy elsewhere is not Allotment's to
    /// delete either.
    pub namespace_uid: Option<SmolStr>,
    /// The tenant at the top of its payer's tree, if that is another.
    pub root: Option<SmolStr>,
    /// The digest of what Allotment sent and what was stored, if another webhook added to it.
    pub amended: Option<SmolStr>,
    /// The reason that someone gave for breaking the glass.
    pub overridden: Option<SmolStr>,
    /// Whether it is deleted, and only a finalizer keeps it.
    pub deleting: bool,
}
