//! `allot check` on 10,000 namespaces, against only parsing them. The aim is a ratio of at most
//! 1.5.

use std::fmt::Write;
use std::hint::black_box;
use std::time::Instant;

use allotment::{analysis::check::CheckResult, manifest};

const NAMESPACES: usize = 10_000;

/// Each round parses and then checks, so that a noisy machine slows both.
const ROUNDS: usize = 9;

/// A repository that passes. Every third namespace has an ask of its own, which no other in its
/// tenant shares.
fn repository(tenants: usize) -> String {
    let mut text = String::new();
    for tenant in 0..tenants {
        let _ = write!(
            text,
            "---
apiVersion: allot.dev/v1
kind: Tenant
metadata:
  name: team-{tenant}
spec:
  budget: {{limits.cpu: 20k, limits.memory: 40Ti, requests.storage: 100Ti, count/namespaces: 2000}}
  defaults:
    quota: {{limits.cpu: 2, limits.memory: 4Gi, requests.storage: 20Gi}}
  profiles:
    - name: dev
      max: {{limits.cpu: 16}}
      limitRange: [{{type: Container, default: {{cpu: 250m}}}}]
    - name: prod
      quota: {{limits.cpu: 16, limits.memory: 32Gi}}
"
        );
    }
    for at in 0..NAMESPACES {
        let (tenant, profile) = (
            at % tenants,
            if (at / tenants).is_multiple_of(4) {
                "prod"
            } else {
                "dev"
            },
        );
        let _ = write!(
            text,
            "---
apiVersion: v1
kind: Namespace
metadata:
  name: team-{tenant}-app-{at}
  labels:
    allot.dev/tenant: team-{tenant}
    allot.dev/profile: {profile}
    pod-security.kubernetes.io/enforce: restricted
"
        );
        if at % 3 == 0 {
            let _ = writeln!(
                text,
                "  annotations:\n    allot.dev/quota: limits.cpu={}m,limits.memory=6Gi",
                1000 + at
            );
        }
    }
    text
}

fn main() {
    for tenants in [10, 1000] {
        let text = repository(tenants);
        let mut ratios = [(); ROUNDS].map(|()| {
            let started = Instant::now();
            let manifests = manifest::parse("repository.yaml", black_box(&text));
            let parsed = started.elapsed();
            let result = CheckResult::from_objects(&manifests.objects);
            let checked = started.elapsed();
            assert_eq!(
                (result.environments.len(), result.findings.first()),
                (NAMESPACES, None)
            );
            checked.div_duration_f64(parsed)
        });
        ratios.sort_by(f64::total_cmp);
        let [least, median, most] = [0, ROUNDS / 2, ROUNDS - 1].map(|at| ratios[at]);
        println!("Parse and check / parse alone, {NAMESPACES} namespaces in {tenants} tenants");
        println!("  {median:.2}x ({least:.2} to {most:.2})   at most 1.5x");
    }
}
