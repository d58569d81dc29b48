//! Tests against a real API server, a file for each subject. `tests/run` provides the programs that
//! they start.
#![cfg(test)]

mod harness;
mod team;

mod agreement;
mod blocked;
mod callers;
mod certificates;
mod chart;
mod check;
mod cli;
mod control_plane;
mod devices;
mod elastic;
mod gitops;
mod healing;
mod history;
mod lifecycle;
mod loans;
mod loopholes;
mod main_job;
mod manual;
mod monitoring;
mod namespaces;
mod objects;
mod ordering;
mod overrides;
mod owners;
mod permissions;
mod policies;
mod pools;
mod quota_writes;
mod races;
mod refusals;
mod require_tenant;
mod stored;
mod stranding;
mod suspension;
mod tenants;
mod tree;
mod upgrade;
mod usage;
mod watches;
mod workloads;
