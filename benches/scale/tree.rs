//! What depth costs a create, and what owners cost at rest.

use serde_json::{Value, json};

use crate::{
    create::Stopwatch,
    figure::{Figure, Rounds, time},
    harness::{Cluster, ControlPlane, wait_until},
    objects::{self, AMPLE, SMALL},
    report::Report,
    rig::{QUIET, Rig, in_parallel, pause},
};

/// For each round.
const SAMPLES: usize = 20;

const OWNED_TENANTS: usize = 1_000;

pub fn run(report: &mut Report) {
    depth(report);
    owners(report);
}

fn depth(report: &mut Report) {
    let rig = Rig::start(1);
    rig.tenant("root", AMPLE);
    rig.tenant("level-1", AMPLE);
    for level in 2..=5 {
        let tenant = objects::tenant(&format!("level-{level}"), AMPLE);
        rig.create_tenant(&objects::below(&format!("level-{}", level - 1), tenant));
    }
    let stopwatch = Stopwatch::new(&rig.user);
    let [deep, shallow] = Rounds::sampled(SAMPLES, |n| {
        ["level-5", "root"].map(|tenant| {
            let environment = objects::environment(&format!("{tenant}-{n}"), tenant, SMALL);
            stopwatch.enforce(n, &[environment])[0]
        })
    });
    let what = "Create five levels down / in a root tenant";
    report.add(Figure::ratio(what, &deep, &shallow, " ms").at_most(1.25));
}

fn owned_tenant(name: &str, owner: &str) -> Value {
    let mut tenant = objects::tenant(name, AMPLE);
    tenant["spec"]["owners"] = json!([{"kind": "User", "name": owner}]);
    tenant
}

fn owners(report: &mut Report) {
    let builder = Cluster::builder()
        .helm_flags("--set selfService=true")
        .serve_flag("--self-service");
    let rig = Rig::of(builder.start_on(ControlPlane::private(&[]), 1));
    rig.create_tenant(&owned_tenant("shop", "lead"));
    let lead = rig.admin().impersonate("lead", &[]);
    wait_until("the lead has its rights", || {
        lead.get("tenants/shop").try_ok()
    });
    let [wait, create] = Rounds::sampled(SAMPLES, |n| {
        let name = format!("shop-{n}");
        pause(n);
        let create = time(|| lead.create(objects::namespace(&name)).ok());
        let pods = format!("namespaces/{name}/pods");
        // With no pause between the tries, which would be most of the time.
        let wait = time(|| assert!((0..10_000).any(|_| lead.get(&pods).is_ok())));
        [wait, create]
    });
    let what = "From an owner's create until their first request in it passes / that create";
    report.add(Figure::ratio(what, &wait, &create, " ms"));

    in_parallel(8, 0..OWNED_TENANTS, |n| {
        let name = format!("team-{n}");
        rig.create_tenant(&owned_tenant(&name, &name));
        rig.create(&objects::environment(&name, &name, SMALL));
    });
    rig.settle();
    for n in [0, OWNED_TENANTS - 1] {
        let owner = rig.admin().impersonate(&format!("team-{n}"), &[]);
        owner.get(&format!("namespaces/team-{n}/pods")).ok();
    }
    let writes = rig.writes_at_rest();
    let what = format!(
        "API writes with {OWNED_TENANTS} tenants that have owners, while a replica starts and for {:?} after",
        2 * QUIET
    );
    report.add(Figure::count(what, writes).at_most(0.0));
    report.add(Figure::memory(
        "Peak memory of the replica that admitted them",
        rig.usage().peak,
    ));
}
