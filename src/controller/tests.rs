use std::sync::Arc;

use super::*;
use crate::{
    cluster::{Cache, Memory, SystemClock},
    ledger::{AccountId, fixtures::requested},
    snapshot::Object,
};

/// Delivers the next batch at its due time, and returns the tasks that it makes runnable.
fn run_resync_batch(
    controller: &mut Controller,
    context: &Context,
    resync: &mut Resync,
) -> Vec<Task> {
    let now = resync.next_time;
    let batch = resync.take_batch(&context.cache.read(), now);
    controller.update_queue(context, batch.into_iter().map(Trigger::Resync), now);
    std::iter::from_fn(|| controller.scheduler.pop_ready(now + Duration::from_mins(1))).collect()
}

/// A cluster of `tenant_count` new tenants, for which the controller gets no trigger.
fn create_cluster(tenant_count: usize) -> (Arc<Context>, Arc<Memory>) {
    let cache = Arc::new(Cache::default());
    let watcher = Arc::clone(&cache);
    let memory = Arc::new(Memory::new(move |id, object| {
        object.map_or_else(|| watcher.remove(id), |it| watcher.put(it.clone()));
    }));
    for index in 0..tenant_count {
        let id = AccountId::Tenant(format!("tenant-{index}").into());
        let tenant = Object::Account(Arc::new(requested(id, "{budget: {limits.cpu: 4}}")));
        memory
            .update(&tenant.id(), |_| Ok(Some(tenant.clone())))
            .unwrap();
    }
    let clock = Arc::new(SystemClock::default());
    let context = Context::new(memory.clone(), cache, clock, Arc::default(), 1);
    (Arc::new(context), memory)
}

#[tokio::test]
async fn resync_finds_work_without_a_trigger_and_then_writes_nothing() {
    let (context, memory) = create_cluster(1);
    let mut controller = Controller::new(&context, Settings::default());
    let mut resync = Resync::new(RESYNC_INTERVAL, Duration::ZERO);
    let mut outcomes = Vec::new();
    for _ in 0..3 {
        outcomes.clear();
        for task in run_resync_batch(&mut controller, &context, &mut resync) {
            let outcome = controller.start_task(&context, task.clone()).await;
            controller.scheduler.finish_task(task.clone(), &outcome);
            outcomes.push((task, outcome));
        }
    }
    let id = AccountId::Tenant("tenant-0".into());
    let tenant = memory.read().account(&id).cloned().unwrap();
    assert!(tenant.is_funded() && tenant.ledger().is_some());
    assert_eq!(outcomes, [(Task::Usage(id), Ok(false))]);
}

#[test]
fn resync_takes_one_batch_at_a_time_and_waits_between_passes() {
    let (context, _) = create_cluster(BATCH_SIZE + 3);
    let mut resync = Resync::new(Duration::from_mins(10), Duration::ZERO);
    let batch_sizes = [599, 600, 600, 601, 1200, 1201].map(|now| {
        resync
            .take_batch(&context.cache.read(), Duration::from_secs(now))
            .len()
    });
    assert_eq!(batch_sizes, [0, BATCH_SIZE, 0, 3, 0, BATCH_SIZE]);
}
