//! A deterministic simulation: the production webhook, ledger and controller against an API server
//! that misbehaves.
//!
//! `docs/simulation.md` says what is modelled and checked, and how to run more schedules or replay
//! one.

#![cfg(test)]

mod checker;
mod executor;
mod faults;
mod kubernetes;
mod model;
mod mutants;
mod pods;
mod quotas;
mod races;
mod regressions;
mod replica;
mod scenarios;
mod schedule;
mod server;
mod trace;
mod users;
mod world;
mod write_queue;

use std::{
    env,
    num::NonZero,
    ops::Range,
    panic::catch_unwind,
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Instant,
};

use parking_lot::Mutex;

use faults::Fault;
use mutants::Mutant;

use schedule::Schedule;
use world::Counters;

/// The schedules of a plain `cargo test`. It adds `EXTRA_SCHEDULE_COUNT` at a time while one of
/// `REQUIRED_EVENTS` has yet to happen, up to the maximum.
const DEFAULT_SCHEDULE_COUNT: u64 = 1_000;
const MAX_DEFAULT_SCHEDULE_COUNT: u64 = 6_000;

const EXTRA_SCHEDULE_COUNT: u64 = 250;

/// A long run says how far it is after this many.
const PROGRESS_INTERVAL: u64 = 50_000;

/// A run stops after this many failures.
const MAX_FAILURES: usize = 20;

/// What the default schedules must bring about, besides every [`Fault`], for their passing to mean
/// anything.
const REQUIRED_EVENTS: [&str; 48] = [
    "excused: a budget cut waits",
    "a charged pod is never stored",
    "an allowance expires",
    "excused: Kubernetes admits a pod past its quota",
    "excused: a pod is stored after the count",
    "a loan has ended",
    "a loan is active",
    "a loan is overdue",
    "a loan waits",
    "a suspension holds",
    "two tenants lend to each other",
    "a child waits for its parent",
    "a cycle or a sixth level funds nothing",
    "a fifth level is funded",
    "a subtree moves",
    "a pod is told to try again",
    "a pod meets its quota with no review",
    "a pod's refusal was predicted",
    "a pod's start was predicted",
    "a quota gets extra",
    "a tenant borrows",
    "extra goes back",
    "a budget cut is refused",
    "a conflict",
    "a damaged ledger is reported",
    "a duplicate create",
    "a namespace is deleted",
    "a node comes",
    "a node goes",
    "a pool refuses",
    "a quota is planted",
    "a quota refuses a pod",
    "a recount loses pods",
    "a grant is held back",
    "a refusal was predicted",
    "a request is admitted again",
    "a request is undecided",
    "a review is dropped midway",
    "a tenant moves to another supplier",
    "a tenant refuses",
    "a write lands after its caller gave up",
    "an admission was predicted",
    "an admitted write lands after its hold",
    "an admitted write never lands",
    "an environment is left waiting, with cause",
    "excused: Warn charges past the budget",
    "excused: a budget is cut by override",
    "excused: a quota is raised by hand",
];

fn read_setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|value| {
        value
            .parse()
            .unwrap_or_else(|_| panic!("{name}={value} is not a whole number"))
    })
}

fn schedule(seed: u64) -> Schedule {
    let mutant = env::var("ALLOT_MUTANT").ok().map(|name| {
        let named = Mutant::ALL
            .into_iter()
            .find(|mutant| format!("{mutant:?}") == name);
        named.unwrap_or_else(|| panic!("ALLOT_MUTANT={name} is none of {:?}", Mutant::ALL))
    });
    Schedule::new(seed, mutant)
}

#[derive(Default)]
struct Summary {
    counters: Counters,
    faults: [u64; Fault::ALL.len()],
    failures: Vec<(u64, String)>,
}

impl Summary {
    fn missing(&self) -> Vec<&'static str> {
        REQUIRED_EVENTS
            .into_iter()
            .filter(|what| !self.counters.contains_key(what))
            .collect()
    }
}

/// Runs these seeds on all cores, and adds them to a summary.
fn run(seeds: Range<u64>, summary: Summary) -> Summary {
    let (next, summary) = (AtomicU64::new(seeds.start), Mutex::new(summary));
    let work = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
            && summary.lock().failures.len() < MAX_FAILURES
        {
            if seed > seeds.start && (seed - seeds.start).is_multiple_of(PROGRESS_INTERVAL) {
                println!(
                    "at seed {seed}, with {} failures",
                    summary.lock().failures.len()
                );
            }
            let (outcome, mut summary) =
                (catch_unwind(|| schedule(seed).run(false)), summary.lock());
            let Ok(outcome) = outcome else {
                summary.failures.push((seed, "it panicked".into()));
                continue;
            };
            if let Some(violation) = outcome.violation {
                println!("seed {seed}: {violation}");
                summary.failures.push((seed, violation.to_string()));
            }
            summary.faults =
                std::array::from_fn(|fault| summary.faults[fault] + outcome.faults[fault]);
            for (what, count) in outcome.counters {
                *summary.counters.entry(what).or_default() += count;
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    summary.into_inner()
}

#[test]
fn schedules_keep_the_promises() {
    if let Some(seed) = read_setting("ALLOT_SEED") {
        let outcome = schedule(seed).run(true);
        println!("{}", outcome.trace);
        return assert_eq!(outcome.violation, None);
    }
    let (first, mut count) = (
        read_setting("ALLOT_FIRST_SEED").unwrap_or(0),
        read_setting("ALLOT_SCHEDULES").unwrap_or(DEFAULT_SCHEDULE_COUNT),
    );
    let started = Instant::now();
    let mut summary = run(first..first + count, Summary::default());
    while (DEFAULT_SCHEDULE_COUNT..MAX_DEFAULT_SCHEDULE_COUNT).contains(&count)
        && summary.failures.is_empty()
        && !summary.missing().is_empty()
    {
        summary = run(first + count..first + count + EXTRA_SCHEDULE_COUNT, summary);
        count += EXTRA_SCHEDULE_COUNT;
    }
    let missing = summary.missing();
    let Summary {
        counters,
        faults,
        mut failures,
    } = summary;

    failures.sort();
    if let Some((seed, _)) = failures.first() {
        let trace = catch_unwind(|| schedule(*seed).run(true).trace).unwrap_or_default();
        let list: Vec<_> = failures
            .iter()
            .map(|(seed, failure)| format!("seed {seed}: {failure}"))
            .collect();
        let replay =
            format!("ALLOT_SEED={seed} cargo test --test simulation schedules -- --nocapture");
        panic!(
            "the trace of seed {seed}:\n{trace}\n{}\n\nTo replay it: {replay}",
            list.join("\n")
        );
    }
    println!(
        "{count} schedules from seed {first} passed in {:.1?}",
        started.elapsed()
    );
    for (what, count) in &counters {
        println!("{count:>12}  {what}");
    }
    for ((fault, _), count) in Fault::ALL.into_iter().zip(faults) {
        println!("{count:>12}  fault: {fault:?}");
    }
    if count >= DEFAULT_SCHEDULE_COUNT {
        assert!(
            missing.is_empty() && !faults.contains(&0),
            "these never happened: {missing:?}; faults: {faults:?}"
        );
    }
}

#[test]
fn a_seed_decides_the_whole_run() {
    for seed in [0, 1, 3, 4, 501, 502] {
        let [first, second] = [(); 2].map(|()| Schedule::new(seed, None).run(true).trace);
        assert!(
            first.lines().count() > 5 && first == second,
            "seed {seed}:\n{first}\nand then:\n{second}"
        );
    }
}
