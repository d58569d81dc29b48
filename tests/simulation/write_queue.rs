//! The queue of changes to one account: every replica gets its turn, and only for callers that wait.

use std::{sync::Arc, time::Duration};

use allotment::{
    admission::Verb,
    api::DEFAULT_POOL,
    cluster::{Cache, Cluster, Error, Event, Memory, Query, Receiver, User, Write},
    kubernetes::ResourceList,
    ledger::AccountId,
    protocol::{AccountTransaction, Context},
    snapshot::{Id, Object},
};
use async_trait::async_trait;
use futures::FutureExt;
use jiff::SignedDuration;
use parking_lot::Mutex;

use crate::executor::{Executor, Handle, SkewedClock};

const BURST: Duration = Duration::from_secs(20);

/// A namespace's review has about 8 s, and makes other calls too.
const MAX_WRITE_WAIT: Duration = Duration::from_secs(6);

/// A busy API server: a call takes 50 to 150 ms, and has its effect halfway.
struct SlowServer {
    store: Memory,
    time: Handle,
    random: Mutex<fastrand::Rng>,
}

impl SlowServer {
    async fn add_latency<T>(&self, call: impl Future<Output = T>) -> T {
        let half = Duration::from_millis(self.random.lock().u64(25..75));
        self.time.sleep(half).await;
        let reply = call.await;
        self.time.sleep(half).await;
        reply
    }
}

#[async_trait]
impl Cluster for SlowServer {
    async fn get(&self, id: &Id) -> Result<Option<Object>, Error> {
        self.add_latency(self.store.get(id)).await
    }

    async fn list(&self, query: &Query, each: &mut Receiver<'_>) -> Result<(), Error> {
        self.add_latency(self.store.list(query, each)).await
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, Error> {
        self.add_latency(self.store.write(write)).await
    }

    async fn usage(&self, namespace: &str) -> Result<ResourceList, Error> {
        self.add_latency(self.store.usage(namespace)).await
    }

    async fn allows(&self, user: &User, verb: Verb, account: &AccountId) -> Result<bool, Error> {
        self.add_latency(self.store.allows(user, verb, account))
            .await
    }

    async fn announce(&self, event: Event) -> Result<(), Error> {
        self.add_latency(self.store.announce(event)).await
    }
}

/// The longest that a change waited for its write, with this many clients on each replica.
fn measure_longest_wait(seed: u64, clients: &[usize], watch_lag: Duration) -> Duration {
    let time = Handle::default();
    let caches: Vec<Arc<Cache>> = clients.iter().map(|_| Arc::default()).collect();
    let watch = {
        let (time, caches) = (time.clone(), caches.clone());
        move |_: &Id, written: Option<&Object>| {
            for cache in caches.clone() {
                let written = written.unwrap().clone();
                time.call_at(time.now() + watch_lag, move || cache.put(written));
            }
        }
    };
    let server = Arc::new(SlowServer {
        store: Memory::new(watch),
        time: time.clone(),
        random: Mutex::new(fastrand::Rng::with_seed(seed)),
    });
    let pool = server.store.apply(Write::DefaultPool).unwrap().unwrap();
    let waits = Arc::new(Mutex::new(Vec::new()));
    for (&count, cache) in clients.iter().zip(caches) {
        let clock = Arc::new(SkewedClock(time.clone(), SignedDuration::ZERO));

        cache.put(pool.clone());
        let seed = server.random.lock().u64(..);
        let context = Arc::new(Context::new(
            server.clone(),
            cache,
            clock,
            Arc::default(),
            seed,
        ));
        for _ in 0..count {
            let (context, server, waits) = (context.clone(), server.clone(), waits.clone());
            time.spawn(0, async move {
                let pool = AccountId::Pool(DEFAULT_POOL.into());
                while server.time.now() < BURST {
                    server.add_latency(async {}).await;
                    let started = server.time.now();
                    let written =
                        context
                            .accounts
                            .update_account(&pool, "reserve", |transaction| _ = transaction.edit());
                    assert!(matches!(written.await, Ok(Some(_))));
                    waits.lock().push(server.time.now().saturating_sub(started));
                }
            });
        }
    }
    let mut executor = Executor::new(time, seed);
    while executor.step() {}
    waits.lock().iter().copied().max().unwrap()
}

#[test]
fn in_a_burst_no_replica_waits_until_its_reviews_time_out() {
    for clients in [&[16, 16, 16][..], &[2, 16, 16], &[1, 16]] {
        for lag in [75, 2_000].map(Duration::from_millis) {
            let waits = (0..50).map(|seed| measure_longest_wait(seed, clients, lag));
            let longest = waits.max().unwrap();
            assert!(
                longest < MAX_WRITE_WAIT,
                "{clients:?}, {lag:?}: {longest:?}"
            );
        }
    }
}

#[test]
fn a_change_whose_caller_has_gone_is_not_tried_again_after_a_conflict() {
    let time = Handle::default();
    let server = Arc::new(SlowServer {
        store: Memory::new(|_, _| {}),
        time: time.clone(),
        random: Mutex::new(fastrand::Rng::with_seed(0)),
    });
    let pool = server.store.apply(Write::DefaultPool).unwrap().unwrap();
    let [ahead, behind] = [1, 2].map(|seed| {
        let cache = Arc::<Cache>::default();
        cache.put(pool.clone());
        let clock = Arc::new(SkewedClock(time.clone(), SignedDuration::ZERO));
        Context::new(server.clone(), cache, clock, Arc::default(), seed)
    });
    let runs = Arc::new(Mutex::new(Vec::new()));
    let change = {
        let runs = runs.clone();
        move |name| {
            let runs = runs.clone();
            move |transaction: &mut AccountTransaction| {
                transaction.edit();
                runs.lock().push(name);
            }
        }
    };
    time.spawn(0, async move {
        let pool = AccountId::Pool(DEFAULT_POOL.into());
        let first = ahead
            .accounts
            .update_account(&pool, "reserve", change("ahead"));
        first.await.unwrap();
        let mut gone = Box::pin(
            behind
                .accounts
                .update_account(&pool, "reserve", change("gone")),
        );
        let mut stays = Box::pin(
            behind
                .accounts
                .update_account(&pool, "reserve", change("stays")),
        );
        assert!(gone.as_mut().now_or_never().is_none());
        assert!(stays.as_mut().now_or_never().is_none());
        drop(gone);
        stays.await.unwrap();
    });
    let mut executor = Executor::new(time, 0);
    while executor.step() {}
    assert_eq!(*runs.lock(), ["ahead", "gone", "stays"]);
}
