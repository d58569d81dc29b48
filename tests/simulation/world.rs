//! All that one schedule consists of, and its random numbers.

use std::{collections::BTreeMap, fmt, ops::Range, sync::Arc, time::Duration};

use allotment::{
    cluster::Memory,
    environment::Namespace,
    ledger::{Account, AccountId, Loan},
    snapshot::{Id, Object},
};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    checker::InvariantChecker,
    executor::Handle,
    faults::{Fault, FaultRates},
    mutants::Mutant,
    pods::Pod,
    races::InjectedDelay,
    replica::Replica,
    schedule::InitialState,
    trace::TraceEntry,
};

/// How often each thing of interest happened.
pub type Counters = BTreeMap<&'static str, u64>;

/// The locks only make it `Sync`, as the engine demands of a cluster: there is one thread.
pub struct World {
    pub time: Handle,
    /// The stored objects, as the engine reads them.
    pub store: Memory,
    /// The stored objects as JSON, but for LimitRanges. An account's status is in `store`.
    pub documents: Mutex<BTreeMap<Id, Value>>,
    /// Every version of every Tenant, from which a mutant tells what a write changes.
    pub history: Mutex<BTreeMap<u64, Arc<Account>>>,
    /// Those that are running.
    pub replicas: Mutex<Vec<Arc<Replica>>>,
    pub checker: Mutex<InvariantChecker>,
    pub mutant: Option<Mutant>,
    /// Whether every status goes through JSON, as in a cluster. That is slow, so most schedules
    /// leave it out.
    pub encodes_statuses: bool,
    pub fault_rates: Mutex<FaultRates>,
    pub pods: Mutex<Vec<Pod>>,
    /// Until this time the quota controller updates no status.
    pub quota_controller_resumes_at: Mutex<Duration>,
    pub injected_delays: Mutex<Vec<InjectedDelay>>,
    pub faults_ended_at: Mutex<Option<Duration>>,
    pub last_write: Mutex<Duration>,
    pub random: Mutex<Rng>,
    pub counters: Mutex<Counters>,
    pub faults: Mutex<[u64; Fault::ALL.len()]>,
    pub trace: Option<Mutex<String>>,
}

impl World {
    pub fn new(
        initial_state: InitialState,
        mut random: Rng,
        mutant: Option<Mutant>,
        traced: bool,
    ) -> Self {
        let world = Self {
            time: Handle::starting_at(initial_state.now),
            store: Memory::new(|_, _| {}),
            documents: Mutex::new(initial_state.documents),
            history: Mutex::default(),
            replicas: Mutex::default(),
            checker: Mutex::new(initial_state.checker),
            mutant,
            encodes_statuses: random.u8(..16) == 0,
            fault_rates: Mutex::default(),
            pods: Mutex::new(initial_state.pods),
            quota_controller_resumes_at: Mutex::default(),
            injected_delays: Mutex::default(),
            faults_ended_at: Mutex::default(),
            last_write: Mutex::default(),
            random: Mutex::new(random),
            counters: Mutex::default(),
            faults: Mutex::default(),
            trace: traced.then(Mutex::default),
        };
        for object in initial_state.objects {
            let id = object.id();
            let stored = world.store.update(&id, |_| Ok(Some(object))).unwrap();
            world.log(format_args!(
                "there is {}",
                TraceEntry(&id, stored.as_ref())
            ));
            world.record_history(stored.as_ref());
        }
        world
    }

    /// Adds to `history`, if a mutant needs that.
    pub fn record_history(&self, object: Option<&Object>) {
        if let (Some(Object::Account(tenant)), Some(_)) = (object, self.mutant)
            && matches!(tenant.id, AccountId::Tenant(_))
        {
            self.history
                .lock()
                .insert(tenant.meta.version, Arc::clone(tenant));
        }
    }

    /// Whether the replicas have a timer for as long as nobody changes anything: to try a grant that
    /// is held back, or to look at the time for a loan.
    pub fn has_lasting_timers(&self) -> bool {
        let objects = self.store.read();
        let mut statuses = objects
            .all::<Namespace>()
            .filter_map(|it| it.status.as_ref());
        statuses.any(|it| it.held_back.is_some()) || objects.all::<Loan>().any(|it| !it.has_ended())
    }

    pub fn sample_range(&self, range: Range<i64>) -> i64 {
        self.random.lock().i64(range)
    }

    pub fn one_in(&self, chances: i64) -> bool {
        self.sample_range(0..chances) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.random.lock().usize(..choices.len())].clone()
    }

    /// How long the fault lasts, if it occurs now.
    pub fn sample_fault(&self, fault: Fault) -> Option<Duration> {
        let mut random = self.random.lock();
        self.fault_rates.lock().sample(fault, &mut random).then(|| {
            self.faults.lock()[fault as usize] += 1;
            fault.duration(&mut random)
        })
    }

    /// A few milliseconds, or as long as the fault lasts if it occurs.
    pub fn latency(&self, fault: Fault) -> Duration {
        self.sample_fault(fault)
            .unwrap_or_else(|| Duration::from_micros(self.random.lock().u64(200..5_000)))
    }

    pub async fn delay(&self, fault: Fault) {
        self.time.sleep(self.latency(fault)).await;
    }

    /// Waits for up to this many milliseconds.
    pub async fn sleep_up_to(&self, longest: i64) {
        self.time
            .sleep(Duration::from_millis(
                self.sample_range(0..longest).unsigned_abs(),
            ))
            .await;
    }

    pub fn end_faults(&self) {
        self.log(format_args!("the faults end"));
        *self.fault_rates.lock() = FaultRates::default();
        *self.faults_ended_at.lock() = Some(self.time.now());
    }

    pub fn count_event(&self, what: &'static str) {
        *self.counters.lock().entry(what).or_default() += 1;
    }

    pub fn log(&self, line: fmt::Arguments<'_>) {
        if let Some(trace) = &self.trace {
            let line = format!("{:9.4}  {line}\n", self.time.now().as_secs_f64());
            trace.lock().push_str(&line);
        }
    }
}
