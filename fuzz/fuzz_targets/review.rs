//! Any body is malformed or gets an answer, and leaves a ledger that can be read and is within the
//! budget.
#![no_main]

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use allotment::{
    cluster::{Clock, Memory, wire},
    ledger::{AccountId, LedgerDecodeStatus, Limit, Stored},
    protocol::Context,
    snapshot::Kind,
    webhook::{AdmissionHandler, Phase, Webhook},
};
use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;

const TENANT: &str = r#"{"metadata": {"name": "payments"}, "spec": {"budget": {"limits.cpu": 9, "limits.memory": "9Gi"}}}"#;

/// Milliseconds that pass only while someone sleeps, and at once.
#[derive(Default)]
struct Hurried(Arc<AtomicU64>);

impl Clock for Hurried {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.uptime()
    }

    fn uptime(&self) -> Duration {
        Duration::from_millis(self.0.load(Ordering::Relaxed))
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let millis = Arc::clone(&self.0);
        Box::pin(async move {
            _ = millis.fetch_add(duration.as_millis().try_into().unwrap(), Ordering::Relaxed)
        })
    }
}

async fn review(body: &[u8]) {
    let (memory, id) = (
        Arc::new(Memory::new(|_, _| ())),
        AccountId::Tenant("payments".into()),
    );
    let object = wire::parse_object(Kind::Tenant, TENANT).unwrap();
    memory
        .update(&object.id(), |_| Ok(Some(object.clone())))
        .unwrap();
    let context = Arc::new(Context::new(
        memory,
        Arc::default(),
        Arc::new(Hurried::default()),
        Arc::default(),
        1,
    ));
    let tenant = async || context.api.fetch_account(&id).await.unwrap().unwrap();
    context.funder.fund_tenant(&*tenant().await).await.unwrap();
    context.rebuilder.rebuild_ledger(&id).await.unwrap();

    let reviewer = AdmissionHandler::new(Arc::clone(&context), "allot-system");
    for phase in [Phase::Mutate, Phase::Validate] {
        if let Ok(answer) = reviewer.review(phase, body, Duration::from_secs(10)).await {
            assert!(serde_json::from_slice::<serde_json::Value>(&answer).unwrap()["response"]["allowed"].is_boolean());
        }
    }
    let tenant = tenant().await;
    assert_eq!(
        Stored::decode(&id, &tenant.stored.encode().unwrap()),
        (tenant.stored.clone(), LedgerDecodeStatus::Current)
    );
    let left = Limit::Budget(tenant.budget().unwrap().clone()).left(&tenant.allocated());
    assert!(left.iter().all(|(_, left)| !left.is_negative()));
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| review(body).now_or_never().expect("nothing here waits"));
