//! Real control planes on loopback, with or without Allotment, and the tools to talk to them.
//!
//! | A test that needs | Takes |
//! | --- | --- |
//! | only an API server | [`ControlPlane::shared`] |
//! | Allotment | [`Cluster::shared`], and names that no other test uses |
//! | to break something | [`Cluster::private`] or [`Cluster::builder`] |
//!
//! Everything here blocks, so a test is a plain `#[test]` and a race is a `thread::scope`. Each
//! process's log is kept in `target/tmp/logs`, in a folder named after the test. The benchmarks
//! include this module by its path.
#![allow(
    dead_code,
    unused_imports,
    reason = "the tests and the benchmarks each use a part"
)]

mod cluster;
mod control_plane;
mod load;
mod meddler;
mod process;
mod proxy;
mod replica;
mod user;

use std::{
    fmt::Debug,
    path::{Path, PathBuf},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

pub use cluster::{Cluster, NAMESPACE};
pub use control_plane::ControlPlane;
pub use meddler::meddle;
pub use process::{Output, Process, TempDirectory, free_port, run, tool};
pub use proxy::connect_from;
pub use replica::{Replica, http_get, sum_of};
use tokio::runtime::Runtime;
pub use user::{Reply, User};

/// How long a condition may take. Only a failing test waits this long, so it is generous to busy
/// machines.
const WAIT_TIMEOUT: Duration = Duration::from_mins(2);

/// One runtime for all tests, since a shared client must outlive the test that made it.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Runs a future, such as a call through [`User::client`], to its end.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// What one look at a condition found: a `bool`, an `Option`, or a `Result` whose error is shown if
/// time runs out.
pub trait Attempt {
    type Value;
    fn into_result(self) -> Result<Self::Value, String>;
}

impl Attempt for bool {
    type Value = ();
    fn into_result(self) -> Result<(), String> {
        self.then_some(()).into_result()
    }
}

impl<T> Attempt for Option<T> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "not so".to_owned())
    }
}

impl<T, E: Debug> Attempt for Result<T, E> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

/// Looks again and again until the condition holds, and returns what it found.
#[track_caller]
pub fn wait_until<A: Attempt>(what: &str, mut look: impl FnMut() -> A) -> A::Value {
    let start = Instant::now();
    loop {
        match look().into_result() {
            Ok(value) => return value,
            Err(last) => assert!(
                start.elapsed() < WAIT_TIMEOUT,
                "waited {WAIT_TIMEOUT:?} until {what}; at last: {last}"
            ),
        }
        thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        );
    }
}

/// Waits until `look` returns `expected`, and shows the last value if it never does.
#[track_caller]
pub fn wait_until_eq<T: PartialEq<E> + Debug, E: Debug>(expected: E, mut look: impl FnMut() -> T) {
    wait_until(&format!("the value is {expected:?}"), move || {
        let found = look();
        if found == expected {
            Ok(())
        } else {
            Err(found)
        }
    });
}
