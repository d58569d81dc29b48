//! Races that are too narrow to leave to chance, staged in a tenant with a budget of 4 CPUs.
//!
//! The first two are those that the order of Fund and Settle exists for, so each mutant meets its
//! own at once.

use std::{sync::Arc, time::Duration};

use allotment::{
    cluster::Write,
    snapshot::{Id, Kind},
};
use serde_json::json;
use smol_str::SmolStr;

use crate::{
    checker::FAR_END,
    executor::EXTERNAL_PROCESS,
    pods::PodDelays,
    quotas::{is_quota_replacement, is_stamp},
    users::Users,
    world::World,
};

/// A pod that the quota controller sees only after every staged race has ended.
const UNCACHED: PodDelays = PodDelays {
    store: Duration::ZERO,
    cache: Duration::from_secs(20),
};

/// Delays the next write of some sort, or the reply to it.
pub struct InjectedDelay {
    pub matches: fn(&Write) -> bool,
    pub request_delay: Duration,
    pub reply_delay: Duration,
}

fn inject_delay(
    world: &World,
    matches: fn(&Write) -> bool,
    [request_delay, reply_delay]: [u64; 2],
) {
    world.injected_delays.lock().push(InjectedDelay {
        matches,
        request_delay: Duration::from_secs(request_delay),
        reply_delay: Duration::from_secs(reply_delay),
    });
}

async fn wait_for_controller(world: &World) {
    world.time.sleep(Duration::from_millis(900)).await;
}

/// `a` grows, and Fund's write of its quota is slow. Meanwhile `a` shrinks again, and `b` asks for
/// the room.
pub async fn delay_fund(world: &World, users: &Users) {
    users.resize("a", Some(1)).await;
    users.resize("b", Some(1)).await;
    wait_for_controller(world).await;

    inject_delay(world, is_quota_replacement, [5, 0]);
    for (name, cpus) in [("a", 3), ("a", 1), ("b", 3)] {
        users.resize(name, Some(cpus)).await;
        wait_for_controller(world).await;
    }
}

/// `a` shrinks, and Settle is slow between its two writes. Meanwhile `a` is funded again, while `b`
/// waits for the room.
///
/// `a` follows the tenant's defaults, since a new ask would be reserved, and that stamps the claim
/// too.
pub async fn delay_settle(world: &World, users: &Users) {
    users.set_default(3).await;
    users.resize("a", None).await;
    users.resize("b", Some(1)).await;
    wait_for_controller(world).await;
    users.resize("b", Some(3)).await;

    inject_delay(world, is_quota_replacement, [2, 0]);
    users.set_default(1).await;
    wait_for_controller(world).await;
    inject_delay(world, |write| matches!(write, Write::Regrant(..)), [1, 0]);
    inject_delay(world, is_stamp, [0, 3]);
    users.set_default(3).await;
}

/// `a` fills its quota and shrinks, and Kubernetes' recount loses those pods. Then `b` asks for the
/// room.
pub async fn lose_pods(world: &Arc<World>, users: &Users) {
    users.resize("a", Some(3)).await;
    users.resize("b", Some(1)).await;
    wait_for_controller(world).await;
    for _ in 0..3 {
        world.start_pod(&"a".into(), UNCACHED).await;
    }
    for (name, cpus) in [("a", 1), ("b", 3)] {
        users.resize(name, Some(cpus)).await;
        wait_for_controller(world).await;
    }
}

/// The tenant moves to a small pool with a small budget, and that funding is slow. Meanwhile it
/// returns, and gives out more than the small pool has.
pub async fn delay_tenant_funding(world: &World, users: &Users) {
    users.add_pool("fast", 2);
    wait_for_controller(world).await;
    users.set_budget("fast", 2).await;
    inject_delay(
        world,
        |write| matches!(write, Write::Account(pool) if pool.pool_terms().is_some()),
        [0, 5],
    );
    wait_for_controller(world).await;
    users.set_budget("default", 4).await;
    users.resize("a", Some(4)).await;
}

/// The removal of `b`'s pending label is slow. Meanwhile the ledger is wiped, and the rebuild gives
/// the room to `a`, which is older and was waiting.
pub async fn delay_ungate(world: &World, users: &Users) {
    users.resize("a", Some(5)).await;
    wait_for_controller(world).await;
    inject_delay(world, |write| matches!(write, Write::Ungate(_)), [10, 0]);
    wait_for_controller(world).await;
    users.resize("b", Some(3)).await;
    wait_for_controller(world).await;
    users.resize("a", Some(3)).await;
    users.destroy_ledger(&Id::new(Kind::Tenant, &"red".into()));
}

/// Two environments grow and shrink at random, which under slow messages brings about races of this
/// kind.
pub async fn compete_for_budget(world: &World, users: &Users) {
    let by_defaults = world.one_in(2);
    users.set_default(1).await;
    users.resize("a", None).await;
    users.resize("b", Some(1)).await;
    let mut large = [false; 2];
    for _ in 0..12 {
        let which = usize::from(world.one_in(3));
        large[which] ^= true;
        let cpus = if large[which] { 3 } else { 1 };
        match which {
            0 if by_defaults => users.set_default(cpus).await,
            _ => users.resize(["a", "b"][which], Some(cpus)).await,
        }
        world.sleep_up_to(600).await;
    }
}

/// `a` and `b` are red's, and `c` is blue's. Their grants are 0.
async fn create_borrowers(world: &World, users: &Users) {
    for (namespace, tenant) in [("a", "red"), ("b", "red"), ("c", "blue")] {
        users.join(namespace, tenant).await;
    }
    world.time.sleep(Duration::from_secs(5)).await;
}

/// Pods come and go in three environments at once, which share two budgets and what the pool has
/// besides.
pub async fn run_pod_bursts(world: &Arc<World>, users: &Users) {
    create_borrowers(world, users).await;
    for _ in 0..12 {
        let name = SmolStr::from(world.pick(&["a", "b", "c"]));
        if world.one_in(3) {
            world.stop_pods(&name);
        } else {
            let (users, count) = (users.clone(), world.sample_range(1..4));
            world.time.spawn(EXTERNAL_PROCESS, async move {
                users.run_pods(&name, count).await;
            });
        }
        world.sleep_up_to(1_500).await;
    }
}

/// Each environment in turn fills all that it can get, and then ends its pods.
pub async fn alternate_pods(world: &Arc<World>, users: &Users) {
    create_borrowers(world, users).await;
    for name in ["a", "b", "c"].map(SmolStr::from) {
        users.run_pods(&name, 5).await;
        world.stop_pods(&name);
    }
}

/// Red borrows, and the write that uses the credit is slow. Meanwhile the pool settles red's
/// claim, and blue borrows that room.
pub async fn delay_borrowing(world: &Arc<World>, users: &Users) {
    create_borrowers(world, users).await;
    users.run_pods(&"a".into(), 2).await;
    wait_for_controller(world).await;
    let borrows = |write: &Write| matches!(write, Write::Account(it) if !it.borrowed().is_empty());
    inject_delay(world, borrows, [4, 0]);
    let borrower = Arc::clone(world);
    world.time.spawn(EXTERNAL_PROCESS, async move {
        borrower.start_pod(&"a".into(), PodDelays::default()).await;
    });
    world.time.sleep(Duration::from_secs(1)).await;
    users.run_pods(&"c".into(), 4).await;
}

async fn sleep_seconds(world: &World, seconds: u64) {
    world.time.sleep(Duration::from_secs(seconds)).await;
}

/// Creates or resizes a lasting loan to `a`.
async fn lend(users: &Users, name: &str, lender: &str, cpus: i64) {
    let (lender, amounts) = (
        json!({"kind": "Tenant", "name": lender}),
        json!({"limits.cpu": cpus}),
    );
    let spec = json!({"namespace": "a", "lender": lender, "amounts": amounts, "end": FAR_END});
    users.apply_loan(name, spec).await;
}

async fn end_loan(users: &Users, name: &str) {
    users
        .apply_loan(name, json!({"end": users.time_in(0)}))
        .await;
}

/// Pods start on a loan just before it ends, and the recount that follows loses them.
pub async fn lose_pods_on_loan(world: &Arc<World>, users: &Users) {
    sleep_seconds(world, 5).await;
    users.request_quota("a", "red", 1).await;
    lend(users, "l1", "blue", 3).await;
    sleep_seconds(world, 5).await;
    for _ in 0..3 {
        world.start_pod(&"a".into(), UNCACHED).await;
    }
    end_loan(users, "l1").await;
}

/// One payer's part of a quota shrinks, and its Settle is slow. Meanwhile a loan raises the same
/// quota, and more pods start than that payer has room for.
pub async fn delay_count(world: &Arc<World>, users: &Users, shrinks_loan: bool) {
    sleep_seconds(world, 5).await;
    users.request_quota("a", "teal", 2).await;
    if shrinks_loan {
        lend(users, "l1", "red", 4).await;
    }
    sleep_seconds(world, 5).await;
    inject_delay(world, is_stamp, [0, 8]);
    if shrinks_loan {
        lend(users, "l1", "red", 3).await;
    } else {
        users.request_quota("a", "teal", 1).await;
    }
    sleep_seconds(world, 3).await;
    lend(users, "l2", "blue", 4).await;
    sleep_seconds(world, 2).await;
    users.run_pods(&"a".into(), 9).await;
    sleep_seconds(world, 5).await;
}

/// `a` has all of teal's budget of 2, and a loan of 4. Its ask shrinks to 1, and the loan ends while
/// `status.hard` lags at 5. Five pods start while Settle waits to count them for teal.
pub async fn start_pods_on_ended_loan(world: &Arc<World>, users: &Users) {
    sleep_seconds(world, 5).await;
    users.request_quota("a", "teal", 2).await;
    lend(users, "l1", "red", 4).await;
    sleep_seconds(world, 5).await;
    // The first stamp conflicts with the end of the loan, so Settle starts again after that.
    inject_delay(world, is_stamp, [2, 0]);
    inject_delay(world, is_stamp, [0, 5]);
    users.request_quota("a", "teal", 1).await;
    wait_for_controller(world).await;
    *world.quota_controller_resumes_at.lock() = world.time.now() + Duration::from_secs(15);
    end_loan(users, "l1").await;
    sleep_seconds(world, 4).await;
    users.run_pods(&"a".into(), 5).await;
    sleep_seconds(world, 5).await;
}

/// `a` shrinks while three pods are charged and not stored yet, so Kubernetes' recount loses them.
/// Then `b` asks for the room.
pub async fn delay_pod_store(world: &Arc<World>, users: &Users) {
    users.resize("a", Some(3)).await;
    users.resize("b", Some(1)).await;
    wait_for_controller(world).await;
    for _ in 0..3 {
        let (store, server) = (Duration::from_millis(400), Arc::clone(world));
        world.time.spawn(EXTERNAL_PROCESS, async move {
            server
                .start_pod(&"a".into(), PodDelays { store, ..UNCACHED })
                .await;
        });
    }
    for (name, cpus) in [("a", 1), ("b", 3)] {
        users.resize(name, Some(cpus)).await;
        wait_for_controller(world).await;
    }
}

/// `a` is funded and still pending when its label comes to name a tenant that does not exist, so its
/// quota stays with red. Then `b` asks for that room.
pub async fn move_pending_namespace(world: &World, users: &Users) {
    users.set_shortage_policy("Refuse").await;
    inject_delay(world, |write| matches!(write, Write::Ungate(_)), [5, 0]);
    users.resize("a", Some(3)).await;
    wait_for_controller(world).await;
    users.request_quota("a", "blue", 3).await;
    sleep_seconds(world, 10).await;
    users.resize("b", Some(3)).await;
}
