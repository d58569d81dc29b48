//! The objects at one moment, and what is available in their tree of accounts.
//!
//! [`Snapshot::available`] is the only walk of the tree. A replica's cache and a set of manifests
//! both fill an [`ObjectStore`].

mod availability;
pub(crate) mod foreign;
mod object;
pub mod rbac;
mod store;
mod undercounts;

pub use availability::{
    MAX_CONCURRENT_RECLAIMS, RoomAction, SearchScope, Snapshot, get_cached_claimant,
};
pub use object::{Followed, Id, Kind, Object, Variant};
pub use store::ObjectStore;
pub use undercounts::Undercounts;
