//! What Allotment costs a cluster, measured against a real API server. Run `benches/run`.
//!
//! Machines are noisy, so a time is never judged alone: two things are measured in turn, in several
//! rounds, and the figure is their ratio. Each benchmark starts a control plane of its own.
#![cfg(test)]

mod burst;
mod churn;
mod cpu;
mod create;
mod elastic;
mod fairness;
mod figure;
mod growth;
#[path = "../../tests/cluster/harness/mod.rs"]
mod harness;
mod loans;
mod neighbours;
mod nodes;
mod objects;
mod plot;
mod pods;
mod replay;
mod report;
mod rig;
mod soak;
mod tree;

use std::{
    env,
    process::ExitCode,
    time::{Duration, Instant},
};

use report::Report;

const SOAK_MINUTES: u64 = 20;

fn main() -> ExitCode {
    let mut missed = 0;
    // Cargo adds `--bench`.
    for argument in env::args().skip(1).filter(|argument| argument != "--bench") {
        let (name, minutes) = argument
            .split_once('=')
            .map_or((&*argument, None), |(name, n)| (name, n.parse().ok()));
        println!("\n{name}");
        let (started, mut report) = (Instant::now(), Report::new(name));
        match name {
            "create" => create::run(&mut report),
            "pods" => pods::run(&mut report),
            "elastic" => elastic::run(&mut report),
            "tree" => tree::run(&mut report),
            "replay" => replay::run(&mut report),
            "burst" => burst::run(&mut report),
            "neighbours" => neighbours::run(&mut report),
            "fairness" => fairness::run(&mut report),
            "loans" => loans::run(&mut report),
            "churn" => churn::run(&mut report),
            "cpu" => cpu::run(&mut report),
            "nodes" => nodes::run(&mut report),
            "growth" => growth::run(&mut report),
            "soak" => soak::run(
                &mut report,
                Duration::from_mins(minutes.unwrap_or(SOAK_MINUTES)),
            ),
            _ => panic!("there is no benchmark {name:?}"),
        }
        missed += report.missed();
        println!(
            "  took {:.0?}; wrote {}",
            started.elapsed(),
            report.save().display()
        );
    }
    println!("\ntargets missed: {missed}");
    if missed == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
