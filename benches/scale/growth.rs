//! One cluster, grown through 100, 1,000 and 10,000 elastic environments, and measured at each
//! size. They are in tenants of 10, ten tenants are in a unit, and one in each tenant has a loan.

use std::{ops::Range, thread, time::Duration};

use futures::future::join_all;
use http_body_util::BodyExt;
use hyper::Request;

use crate::{
    create::Stopwatch,
    figure::{Figure, ROUNDS, Rounds, millis, number, time},
    harness::{Replica, block_on, wait_until},
    objects::{
        AMPLE, LATER, {self},
    },
    plot::{
        Chart, {self},
    },
    report::Report,
    rig::{QUIET, Rig, Usage, in_parallel},
};

const SIZES: [usize; 3] = [100, 1_000, 10_000];
const TENANT_SIZE: usize = 10;
const UNIT_SIZE: usize = 100;
const LARGE_TENANT_SIZE: usize = 1_000;

/// For each round. The creates that are timed are the last that bring the cluster to its size.
const SAMPLES: usize = 16;

/// The cluster is filled by so many clients, in batches that the controller finishes within the
/// harness's patience.
const CLIENTS: usize = 20;
const BATCH: usize = 1_000;

const MEMORY_TARGET: f64 = 64.0;

/// All that a replica lists when it starts.
const LISTS: [&str; 7] = [
    "/apis/allot.dev/v1/loans",
    "/apis/allot.dev/v1/tenants",
    "/apis/allot.dev/v1/capacitypools",
    "/api/v1/namespaces?labelSelector=allot.dev/tenant",
    "/api/v1/resourcequotas",
    "/api/v1/limitranges",
    "/api/v1/nodes",
];

/// The measurements at one size.
struct Stage {
    size: usize,
    bare: Rounds,
    create: Rounds,
    list: Rounds,
    start: Rounds,
    /// Of a replica that has just started, at the peak.
    memory: f64,
    /// The replica's milliseconds of CPU for each environment since the last size.
    cpu: f64,
}

pub fn run(report: &mut Report) {
    let rig = Rig::start(1);
    let mut reached = 0;
    let stages = SIZES.map(|size| grow(&rig, std::mem::replace(&mut reached, size)..size));
    let [small, _, large] = &stages;

    for Stage {
        size, create, bare, ..
    } in &stages
    {
        report.add(Figure::ratio(
            format!("Create / a bare create, with {size} environments"),
            create,
            bare,
            " ms",
        ));
    }
    let relative = |stage: &Stage| stage.create.over(&stage.bare);
    let what = format!(
        "That ratio with {} environments / with {}",
        large.size, small.size
    );
    report.add(Figure::ratio(what, &relative(large), &relative(small), "x").at_most(1.25));
    for Stage {
        size, start, list, ..
    } in &stages
    {
        let figure = Figure::ratio(
            format!("Start to ready / listing the objects, with {size}"),
            start,
            list,
            " ms",
        );
        report.add(if *size == large.size {
            figure.at_most(2.0)
        } else {
            figure
        });
    }
    for Stage { size, cpu, .. } in &stages {
        report.add(Figure::new(
            format!("A replica's CPU for each new environment, up to {size}"),
            *cpu,
            " ms",
            1,
        ));
    }
    for Stage { size, memory, .. } in &stages {
        report.add(
            Figure::memory(format!("Peak memory at start-up, with {size}"), *memory)
                .at_most(MEMORY_TARGET),
        );
    }
    report.plot = Some(draw(&stages));

    at_rest(&rig, report);
    relist(&rig, report);
    large_tenant(&rig, report);
}

fn tenant_of(environment: usize) -> String {
    format!("team-{}", environment / TENANT_SIZE)
}

fn unit_of(environment: usize) -> String {
    format!("unit-{}", environment / UNIT_SIZE)
}

/// Creates the environments with these numbers, and measures the cluster that results.
fn grow(rig: &Rig, numbers: Range<usize>) -> Stage {
    let (size, timed) = (numbers.end, numbers.end - ROUNDS * SAMPLES);
    in_parallel(CLIENTS, numbers.start / UNIT_SIZE..size / UNIT_SIZE, |n| {
        // One share more is for its loans.
        rig.create_tenant(&objects::unit(
            &unit_of(n * UNIT_SIZE),
            UNIT_SIZE / TENANT_SIZE + 1,
            AMPLE,
        ));
    });
    in_parallel(
        CLIENTS,
        numbers.start / TENANT_SIZE..size / TENANT_SIZE,
        |n| {
            let tenant = objects::elastic_tenant(&tenant_of(n * TENANT_SIZE), AMPLE);
            rig.create_tenant(&objects::below(&unit_of(n * TENANT_SIZE), tenant));
        },
    );

    let before = rig.usage().cpu;
    fill(rig, numbers.start..timed, tenant_of);
    rig.settle();

    let stopwatch = Stopwatch::new(&rig.user);
    let [bare, create, _] = Rounds::sampled(SAMPLES, |n| {
        let tenant = tenant_of(timed + n);
        stopwatch.pair(n, &format!("{tenant}-timed-{n}"), &tenant)
    });
    rig.settle();
    let cpu = (rig.usage().cpu - before) * 1e3 / number(numbers.len());
    in_parallel(
        CLIENTS,
        numbers.start / TENANT_SIZE..size / TENANT_SIZE,
        |n| {
            let first = n * TENANT_SIZE;
            let name = match first.checked_sub(timed) {
                Some(sample) => format!("{}-timed-{sample}", tenant_of(first)),
                None => format!("{}-service-{first}", tenant_of(first)),
            };
            rig.create(&objects::loan(&name, &name, &unit_of(first), LATER));
        },
    );
    rig.settle();

    let [list, start, memory] = Rounds::of(|_| {
        let list = time(|| list_everything(rig));
        let (replica, start) = rig.another_replica();
        wait_until_idle(&replica);
        [list, millis(start), Usage::of(&replica.process).peak]
    });
    println!("  measured with {size} environments");
    Stage {
        size,
        bare,
        create,
        list,
        start,
        memory: memory.most(),
        cpu,
    }
}

/// The asks take 256 different values, so that the replica cannot keep one grant for all.
fn fill(rig: &Rig, numbers: Range<usize>, tenant_of: fn(usize) -> String) {
    for first in numbers.clone().step_by(BATCH) {
        in_parallel(CLIENTS, first..numbers.end.min(first + BATCH), |n| {
            let (tenant, ask) = (
                tenant_of(n),
                format!(
                    "limits.cpu={},limits.memory={}Gi",
                    1 + n % 16,
                    2 + n / 16 % 16
                ),
            );
            rig.create(&objects::environment(
                &format!("{tenant}-service-{n}"),
                &tenant,
                &ask,
            ));
        });
        rig.wait_for_quotas();
    }
}

/// The quickest way: all lists at once, unpaged, and their bytes thrown away unread.
fn list_everything(rig: &Rig) {
    let client = rig.user.client();
    block_on(join_all(LISTS.map(async |path| {
        let mut response = client
            .send(Request::get(path).body(Vec::new().into()).unwrap())
            .await
            .unwrap();
        assert!(
            response.status().is_success(),
            "{path}: {}",
            response.status()
        );
        while response.frame().await.transpose().unwrap().is_some() {}
    })));
}

/// The controller looks at every object once the replica is ready, and that counts towards the
/// peak.
fn wait_until_idle(replica: &Replica) {
    wait_until("the replica is idle", || {
        let before = Usage::of(&replica.process).cpu;
        thread::sleep(Duration::from_millis(500));
        Usage::of(&replica.process).cpu <= before
    });
}

fn at_rest(rig: &Rig, report: &mut Report) {
    report.add(
        Figure::memory(
            "Peak memory of the replica that admitted them all",
            rig.usage().peak,
        )
        .at_most(MEMORY_TARGET),
    );
    let writes = rig.writes_at_rest();
    let what = format!(
        "API writes while a replica starts in the settled cluster, and for {:?} after",
        2 * QUIET
    );
    report.add(Figure::count(what, writes).at_most(0.0));
}

/// An API server that has restarted cannot resume a watch, so the replica lists everything again,
/// beside what it has.
fn relist(rig: &Rig, report: &mut Report) {
    rig.restart_api_server(|| ());
    let replica = &rig.replicas()[0];
    // The new API server counts from 0, and each environment is three objects.
    let pages = number(3 * SIZES[2]) / f64::from(allotment::cluster::PAGE_SIZE);
    wait_until("the replica has listed again", || rig.calls() >= pages);
    wait_until_idle(replica);
    report.add(
        Figure::memory("The same after a relist", Usage::of(&replica.process).peak)
            .at_most(MEMORY_TARGET),
    );

    let page = replica.scrape_metrics();
    let what = format!(
        "The same after a scrape of all metrics, which are {:.0} MB",
        number(page.len()) / 1e6
    );
    report.add(Figure::memory(what, Usage::of(&replica.process).peak).at_most(MEMORY_TARGET));
}

fn large_tenant(rig: &Rig, report: &mut Report) {
    rig.tenant("large", AMPLE);
    fill(rig, 0..LARGE_TENANT_SIZE, |_| "large".to_owned());
    rig.settle();
    let stopwatch = Stopwatch::new(&rig.user);
    let [large, small] = Rounds::sampled(SAMPLES, |n| {
        ["large".to_owned(), tenant_of(n * TENANT_SIZE)].map(|tenant| {
            stopwatch.enforce(
                n,
                &[objects::environment(
                    &format!("{tenant}-extra-{n}"),
                    &tenant,
                    objects::SMALL,
                )],
            )[0]
        })
    });
    let what = format!(
        "Create in a tenant of {LARGE_TENANT_SIZE} environments / in a tenant of {TENANT_SIZE}"
    );
    report.add(Figure::ratio(what, &large, &small, " ms").at_most(3.0));
}

fn draw(stages: &[Stage]) -> String {
    let line = |name, value: fn(&Stage) -> f64| {
        (
            name,
            stages
                .iter()
                .map(|it| (number(it.size), value(it)))
                .collect(),
        )
    };
    let chart = |title, lines| Chart {
        title,
        across: "environments",
        lines,
    };
    plot::draw(&[
        chart(
            "Namespace create, ms",
            vec![
                line("takes budget", |it| it.create.median()),
                line("bare", |it| it.bare.median()),
            ],
        ),
        chart(
            "Start-up, ms",
            vec![
                line("until ready", |it| it.start.median()),
                line("raw lists", |it| it.list.median()),
            ],
        ),
        chart(
            "Memory, MiB",
            vec![line("peak at start-up", |it| it.memory)],
        ),
    ])
}
