//! One replica: the production webhook and controller, and the network between them and the API
//! server.

use std::{
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use allotment::{
    admission::Verb,
    cluster::{Cache, Cluster, Error, Event, Query, Receiver, User, Write, timeout},
    controller,
    kubernetes::ResourceList,
    ledger::AccountId,
    protocol::Context,
    snapshot::{Id, Kind, Object},
    webhook::{AdmissionHandler, Phase, Webhook},
};
use async_trait::async_trait;
use futures::channel::oneshot;
use jiff::SignedDuration;
use parking_lot::Mutex;

use crate::{
    executor::{EXTERNAL_PROCESS, Process, SkewedClock},
    faults::Fault,
    mutants::MutantState,
    trace::TraceEntry,
    world::World,
};

pub const CONTROLLER: &str = "system:serviceaccount:allot-system:allot";

/// What the real client waits for a call, and the API server for a review.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(9);

/// The watch on one kind.
#[derive(Clone, Copy, Default)]
struct Watch {
    /// Counts its breaks. Events that were on their way at a break are lost.
    breaks: u32,
    broken: bool,
    /// When its last event arrives: later ones wait for that.
    busy_until: Duration,
}

pub struct Replica {
    connection: Arc<Connection>,
    cache: Arc<Cache>,
    reviewer: AdmissionHandler,
    watches: Mutex<[Watch; Kind::CORE.len()]>,
}

impl Replica {
    /// Starts one, with all kinds listed.
    pub fn start(world: &Arc<World>, process: Process) {
        let skew =
            SignedDuration::try_from(world.sample_fault(Fault::Skew).unwrap_or_default()).unwrap();
        let clock = Arc::new(SkewedClock(world.time.clone(), skew * world.pick(&[-1, 1])));
        world.log(format_args!(
            "replica {process} starts, with its clock off by {:#}",
            clock.1
        ));
        let seed = world.random.lock().u64(..);
        let replica = Arc::new_cyclic(|replica| {
            let connection = Connection {
                world: Arc::clone(world),
                process,
                replica: replica.clone(),
                mutant_state: <_>::default(),
            };
            let (connection, cache) = (Arc::new(connection), Arc::<Cache>::default());
            let context = Arc::new(Context::new(
                connection.clone(),
                Arc::clone(&cache),
                clock,
                Arc::default(),
                seed,
            ));
            world.time.spawn(
                process,
                controller::run(
                    Arc::clone(&context),
                    controller::Settings {
                        default_pool: true,
                        ..controller::Settings::default()
                    },
                ),
            );
            Self {
                connection,
                cache,
                reviewer: AdmissionHandler::new(context, "allot-system"),
                watches: Mutex::default(),
            }
        });
        for kind in Kind::CORE {
            replica.fill(kind, replica.list(kind));
        }
        world.replicas.lock().push(replica);
    }

    /// `None` if the replica crashed, or the API server hung up.
    pub async fn review(self: Arc<Self>, phase: Phase, body: String) -> Option<Vec<u8>> {
        let (connection, (reply, answer)) = (Arc::clone(&self.connection), oneshot::channel());
        let hangup = connection
            .world
            .sample_fault(Fault::Hangup)
            .unwrap_or(REVIEW_TIMEOUT);
        connection.world.time.spawn(connection.process, async move {
            let clock = SkewedClock(self.connection.world.time.clone(), SignedDuration::ZERO);
            match timeout(
                &clock,
                hangup,
                self.reviewer.review(phase, body.as_bytes(), REVIEW_TIMEOUT),
            )
            .await
            {
                Some(answer) => drop(reply.send(answer.expect("the review is well formed"))),
                None => self
                    .connection
                    .world
                    .count_event("a review is dropped midway"),
            }
        });
        answer.await.ok()
    }

    /// Sends a write on its way to this replica's cache.
    pub fn notify(self: &Arc<Self>, id: &Id, object: Option<&Object>) {
        let (world, id, object) = (
            &self.connection.world,
            id.clone(),
            object.filter(|it| is_watched(it)).cloned(),
        );
        let kind = id.kind;
        if self.watches.lock()[kind as usize].broken {
            return;
        }
        let Some(gap) = world.sample_fault(Fault::Relist) else {
            return self.deliver(kind, move |replica| match object {
                Some(object) => replica.cache.put(object),
                None => replica.cache.remove(&id),
            });
        };
        world.log(format_args!(
            "{} loses its watch on {}",
            self.connection,
            kind.plural()
        ));
        let watch = &mut self.watches.lock()[kind as usize];
        *watch = Watch {
            breaks: watch.breaks + 1,
            broken: true,
            ..Watch::default()
        };
        let replica = Arc::clone(self);
        world.time.call_at(world.time.now() + gap, move || {
            replica.watches.lock()[kind as usize].broken = false;
            let listed = replica.list(kind);
            replica.deliver(kind, move |replica| replica.fill(kind, listed));
        });
    }

    fn deliver(self: &Arc<Self>, kind: Kind, event: impl FnOnce(&Self) + Send + 'static) {
        let (world, watch) = (
            &self.connection.world,
            &mut self.watches.lock()[kind as usize],
        );
        watch.busy_until = watch
            .busy_until
            .max(world.time.now() + world.latency(Fault::StaleWatch));
        let (replica, breaks) = (Arc::clone(self), watch.breaks);
        world.time.call_at(watch.busy_until, move || {
            if replica.watches.lock()[kind as usize].breaks == breaks {
                event(&replica);
            }
        });
    }

    fn list(&self, kind: Kind) -> Vec<Object> {
        self.connection
            .world
            .store
            .read()
            .of_kind(kind)
            .map(|(_, it)| it)
            .filter(|it| is_watched(it))
            .cloned()
            .collect()
    }

    fn fill(&self, kind: Kind, listed: Vec<Object>) {
        let ids = listed.iter().map(Object::id).collect();
        for object in listed {
            self.cache.put_listed(object);
        }
        self.cache.retain(kind, &ids);
    }
}

/// The watch on namespaces selects by the tenant label.
fn is_watched(object: &Object) -> bool {
    !matches!(object, Object::Namespace(namespace) if namespace.tenant.is_none())
}

/// A replica's connection to the API server.
pub struct Connection {
    pub world: Arc<World>,
    process: Process,
    replica: Weak<Replica>,
    pub mutant_state: Mutex<MutantState>,
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "replica {}", self.process)
    }
}

impl Connection {
    /// The usage of the pods that were stored at least `min_age` ago.
    pub fn list_stored_pods(&self, namespace: &str, min_age: Duration) -> ResourceList {
        let stored_by = self.world.time.now().saturating_sub(min_age);
        let usage = self
            .world
            .sum_pods(namespace, |pod| pod.stored_at <= stored_by);
        self.world
            .log(format_args!("  {self} counts [{usage}] in {namespace}"));
        usage
    }

    /// The replica may die here, with the call that it has just sent still on its way.
    fn inject_crash(&self) {
        let Some(downtime) = self.world.sample_fault(Fault::Crash) else {
            return;
        };
        let (world, process) = (Arc::clone(&self.world), self.process);
        let Some(up) = world
            .replicas
            .lock()
            .iter()
            .position(|up| Arc::as_ptr(up) == self.replica.as_ptr())
        else {
            return;
        };
        world.log(format_args!("{self} crashes"));
        world.replicas.lock().remove(up);
        world.time.kill(process);
        self.world
            .time
            .call_at(world.time.now() + downtime, move || {
                Replica::start(&world, process);
            });
    }

    async fn read<T>(&self, read: impl FnOnce() -> T) -> Result<T, Error> {
        self.inject_crash();
        self.world.delay(Fault::Stall).await;
        let found = self
            .world
            .sample_fault(Fault::Loss)
            .map_or_else(|| Ok(read()), |_| Err(unavailable()));
        self.world.delay(Fault::Stall).await;
        found
    }

    /// Sends a write, which from then on needs neither its caller nor the replica to land.
    pub fn send(
        &self,
        write: Write,
        mut latency: Duration,
    ) -> oneshot::Receiver<Result<Option<Object>, Error>> {
        let (world, process, (reply, answer)) =
            (Arc::clone(&self.world), self.process, oneshot::channel());
        let injected = world
            .injected_delays
            .lock()
            .extract_if(.., |delay| (delay.matches)(&write))
            .next();
        let (request_delay, reply_delay) = injected
            .map(|delay| (delay.request_delay, delay.reply_delay))
            .unwrap_or_default();
        latency += request_delay;
        self.world.time.spawn(EXTERNAL_PROCESS, async move {
            world.time.sleep(latency).await;
            if world.sample_fault(Fault::Loss).is_some() {
                return;
            }
            let sent = Sent { process, latency };
            let result = world.write(sent, write).await;
            if result.is_ok() && reply.is_canceled() {
                world.count_event("a write lands after its caller gave up");
            }
            world
                .time
                .sleep(reply_delay + world.latency(Fault::Stall))
                .await;
            if world.sample_fault(Fault::LostReply).is_none() {
                drop(reply.send(result));
            }
        });
        answer
    }

    pub async fn call(&self, write: Write) -> Result<Option<Object>, Error> {
        let latency = self
            .world
            .sample_fault(Fault::LateWrite)
            .unwrap_or_else(|| self.world.latency(Fault::Stall));
        let answer = self.send(write, latency);
        self.inject_crash();
        let clock = SkewedClock(self.world.time.clone(), SignedDuration::ZERO);
        timeout(&clock, CALL_TIMEOUT, answer)
            .await
            .and_then(Result::ok)
            .unwrap_or_else(|| Err(unavailable()))
    }
}

/// Who sent a write and how long it took, for the trace.
struct Sent {
    process: Process,
    latency: Duration,
}

impl fmt::Display for Sent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "replica {}", self.process)?;
        if self.latency.as_millis() < 10 {
            Ok(())
        } else {
            write!(f, ", {:.2?} late,", self.latency)
        }
    }
}

fn unavailable() -> Error {
    Error::Unavailable("the call was lost".into())
}

#[async_trait]
impl Cluster for Connection {
    async fn get(&self, id: &Id) -> Result<Option<Object>, Error> {
        if let Some(stale) = self.mutant_state.lock().take_stale_read(id) {
            return Ok(Some(stale));
        }
        let log = |found: &Option<Object>| {
            self.world.log(format_args!(
                "  {self} reads {}",
                TraceEntry(id, found.as_ref())
            ));
        };
        self.read(|| Some(self.world.stored(id)).inspect(log).flatten())
            .await
    }

    async fn list(&self, query: &Query, each: &mut Receiver<'_>) -> Result<(), Error> {
        let objects = self
            .read(|| {
                self.world.log(format_args!("  {self} lists {query:?}"));
                self.world.store.select(query)
            })
            .await?;
        objects.into_iter().for_each(each);
        Ok(())
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, Error> {
        match self.world.mutant {
            Some(mutant) => mutant.write(self, write).await,
            None => self.call(write).await,
        }
    }

    async fn usage(&self, namespace: &str) -> Result<ResourceList, Error> {
        let count = || match self.world.mutant {
            Some(mutant) => mutant.count_pods(self, namespace),
            None => self.list_stored_pods(namespace, Duration::ZERO),
        };
        self.read(count).await
    }

    async fn allows(&self, _user: &User, _verb: Verb, _account: &AccountId) -> Result<bool, Error> {
        self.read(|| true).await
    }

    async fn announce(&self, event: Event) -> Result<(), Error> {
        if matches!(event, Event::LedgerDamaged(..)) {
            self.world.count_event("a damaged ledger is reported");
        }
        self.read(|| ()).await
    }
}
