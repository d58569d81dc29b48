//! Allotment gives Kubernetes tenants budgets that cannot be overdrawn.
//!
//! The modules are layers, in the order below, and each uses only those before it. Those up to
//! `snapshot` know no runtime, client or clock, so the webhook, the controller, `allot check` and the
//! simulation all run the same decisions.
//!
//! [`quantity`] and [`api`] are the library's stable interface. The other modules are public only
//! for the binary, the tests and the benchmarks, and change without notice.

pub mod quantity;

pub mod api;

#[doc(hidden)]
pub mod kubernetes;

#[doc(hidden)]
pub mod input;

#[doc(hidden)]
pub mod grant;

#[doc(hidden)]
pub mod ledger;

#[doc(hidden)]
pub mod quota;

#[doc(hidden)]
pub mod environment;

#[doc(hidden)]
pub mod admission;

#[doc(hidden)]
pub mod plan;

#[doc(hidden)]
pub mod snapshot;

#[doc(hidden)]
pub mod manifest;

#[doc(hidden)]
pub mod telemetry;

#[doc(hidden)]
pub mod cluster;

#[doc(hidden)]
pub mod protocol;

#[doc(hidden)]
pub mod webhook;

#[doc(hidden)]
pub mod controller;

#[doc(hidden)]
pub mod server;

#[doc(hidden)]
pub mod analysis;

#[doc(hidden)]
pub mod cli;
