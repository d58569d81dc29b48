//! One run of the simulation, from a seed to the checker's finding.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, time::Duration};

use allotment::snapshot::{Id, Kind, Object};
use fastrand::Rng;
use serde_json::Value;

use crate::{
    checker::{InvariantChecker, Rule, Violation},
    executor::{EXTERNAL_PROCESS, Executor},
    faults::Fault,
    mutants::Mutant,
    pods::Pod,
    scenarios::Scenario,
    world::{Counters, World},
};

/// From the end of the faults until all must be idle: a late write, a hold on a wrong clock, a
/// client's retries, and the time for which extra may be idle.
const QUIESCENCE_TIMEOUT: Duration = Duration::from_mins(16);

/// A grant that is held back is tried again for ever, by reads alone. With one, or with a loan that
/// lasts, this long without a write is quiescence.
const WRITE_IDLE_TIMEOUT: Duration = Duration::from_mins(6);

/// Far more than any schedule takes. It ends one in which tasks wake each other and no time passes.
const MAX_STEPS: u32 = 1_000_000;

/// This many seeds in a row start their short races from one state, which costs more to set up than a
/// short race does.
const SEEDS_PER_INITIAL_STATE: u64 = 128;

thread_local! {
    static CACHED_INITIAL_STATE: RefCell<Option<(u64, InitialState)>> = const { RefCell::new(None) };
}

/// An idle cluster, with no replica running.
#[derive(Clone, Default)]
pub struct InitialState {
    pub now: Duration,
    /// In the order of their last writes.
    pub objects: Vec<Object>,
    pub documents: BTreeMap<Id, Value>,
    pub pods: Vec<Pod>,
    pub checker: InvariantChecker,
}

impl InitialState {
    /// The state after `Scenario::Setup` with this seed. A violation in that is kept.
    fn run_setup(seed: u64) -> Self {
        let (world, violation) = Schedule {
            seed,
            scenario: Scenario::Setup,
            mutant: None,
        }
        .execute(Self::default(), false);
        let mut objects = Vec::new();
        for kind in Kind::CORE {
            objects.extend(
                world
                    .store
                    .read()
                    .of_kind(kind)
                    .map(|(_, object)| object.clone()),
            );
        }
        objects.sort_by_key(Object::version);
        let mut checker = world.checker.lock().clone();
        (checker.violation, checker.counters) = (violation, Counters::new());
        Self {
            now: world.time.now(),
            objects,
            documents: world.documents.lock().clone(),
            pods: world.pods.lock().clone(),
            checker,
        }
    }

    fn for_short_race(seed: u64) -> Self {
        let number = seed / SEEDS_PER_INITIAL_STATE;
        let last = CACHED_INITIAL_STATE
            .take()
            .filter(|(last, _)| *last == number);
        let initial_state = last.map_or_else(
            || Self::run_setup(number),
            |(_, initial_state)| initial_state,
        );
        CACHED_INITIAL_STATE.set(Some((number, initial_state.clone())));
        initial_state
    }
}

/// These fields decide a run entirely.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub seed: u64,
    pub scenario: Scenario,
    pub mutant: Option<Mutant>,
}

pub struct Outcome {
    pub violation: Option<Violation>,
    pub counters: Counters,
    pub faults: [u64; Fault::ALL.len()],
    /// Empty unless it was asked for.
    pub trace: String,
}

impl Schedule {
    pub fn new(seed: u64, mutant: Option<Mutant>) -> Self {
        Self {
            seed,
            scenario: Scenario::of(seed),
            mutant,
        }
    }

    pub fn run(self, traced: bool) -> Outcome {
        let mut initial_state = if self.scenario == Scenario::ShortRace {
            InitialState::for_short_race(self.seed)
        } else {
            InitialState::default()
        };
        initial_state.checker.checks_only_totals =
            self.scenario.is_staged() && self.scenario != Scenario::LostPodsOnLoan;
        let (world, violation) = self.execute(initial_state, traced);
        let mut counters = std::mem::take(&mut *world.counters.lock());
        counters.append(&mut world.checker.lock().counters);
        let trace = world
            .trace
            .as_ref()
            .map(|trace| trace.lock().clone())
            .unwrap_or_default();
        Outcome {
            violation,
            counters,
            faults: *world.faults.lock(),
            trace,
        }
    }

    /// Runs until all is idle, or a rule is violated.
    fn execute(self, initial_state: InitialState, traced: bool) -> (Arc<World>, Option<Violation>) {
        let mut random = Rng::with_seed(self.seed);
        let order = random.u64(..);
        let world = Arc::new(World::new(initial_state, random, self.mutant, traced));
        let mut executor = Executor::new(world.time.clone(), order);
        world
            .time
            .spawn(EXTERNAL_PROCESS, self.scenario.execute(Arc::clone(&world)));

        let overdue = || {
            world
                .faults_ended_at
                .lock()
                .is_some_and(|since| world.time.now() > since + QUIESCENCE_TIMEOUT)
        };
        let only_retries = || {
            let last_change = world
                .faults_ended_at
                .lock()
                .map(|since| since.max(*world.last_write.lock()));
            last_change.is_some_and(|at| world.time.now() > at + WRITE_IDLE_TIMEOUT)
                && world.has_lasting_timers()
        };
        let mut steps = 0..MAX_STEPS;
        let violation = loop {
            let busy = executor.step();
            if let Some(violation) = world.checker.lock().violation.take() {
                break Some(violation);
            } else if !busy || only_retries() {
                break world.checker.lock().check_quiescent().err();
            } else if overdue() || steps.next().is_none() {
                break Some(Violation(
                    Rule::Quiescence,
                    "the replicas are still at work".into(),
                ));
            }
        };
        drop(executor);
        world.replicas.lock().clear();
        (world, violation)
    }
}
