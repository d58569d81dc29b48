//! One review from bytes to bytes, with the cluster in memory. Run `benches/run review`.

use std::{error::Error, hint::black_box, sync::Arc, time::Duration};

use allotment::{
    cluster::{Cache, Memory, SystemClock},
    controller,
    protocol::Context,
    webhook::{AdmissionHandler, Phase, StandaloneWebhook, Webhook},
};
use criterion::Criterion;
use serde_json::Value;

/// What the API server sends for `kubectl apply` of a new namespace with a profile and an ask.
const REVIEW: &str = include_str!("namespace-review.json");
const TENANT: &str = include_str!("../manifests/examples/00-tenant.yaml");
const TIME_LEFT: Duration = Duration::from_secs(10);

fn main() -> Result<(), Box<dyn Error>> {
    let cache = Arc::new(Cache::default());
    let watcher = Arc::clone(&cache);
    let memory = Memory::new(move |id, object| {
        object.map_or_else(|| watcher.remove(id), |o| watcher.put(o.clone()));
    });
    let memory = Arc::new(memory);
    let context = Arc::new(Context::new(
        memory.clone(),
        cache,
        Arc::new(SystemClock::default()),
        Arc::default(),
        1,
    ));
    let reviewer = || AdmissionHandler::new(Arc::clone(&context), "allot-system");

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    let controller = runtime.spawn(controller::run(
        Arc::clone(&context),
        controller::Settings::default(),
    ));
    runtime.block_on(
        StandaloneWebhook::new(reviewer(), memory)
            .create(&serde_saphyr::from_str::<Value>(TENANT)?),
    )?;
    let reviewer = reviewer();
    let review = |phase, body: &str| {
        runtime.block_on(reviewer.review(phase, black_box(body.as_bytes()), TIME_LEFT))
    };
    // This one waits until the controller has opened the tenant's ledger.
    review(Phase::Validate, REVIEW)?;
    controller.abort();

    let too_much = REVIEW.replace("limits.cpu=3", "requests.storage=2Ti");
    let mut criterion = Criterion::default().configure_from_args();
    for (name, phase, body, expected) in [
        ("review/mutate", Phase::Mutate, REVIEW, "JSONPatch"),
        (
            "review/validate and reserve",
            Phase::Validate,
            REVIEW,
            r#""allowed":true"#,
        ),
        (
            "review/refuse",
            Phase::Validate,
            &too_much,
            "has too little left",
        ),
    ] {
        let answer = String::from_utf8(review(phase, body)?)?;
        assert!(answer.contains(expected), "{name} answered {answer}");
        criterion.bench_function(name, |b| b.iter(|| review(phase, body)));
    }
    criterion.final_summary();
    Ok(())
}
