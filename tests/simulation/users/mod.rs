//! What users do to the cluster. There are few names and small numbers, so that they get in each
//! other's way.

mod elastic;
mod mixed;
mod tampering;
mod tree;

use std::{sync::Arc, time::Duration};

use allotment::{
    api::{annotation, label},
    environment::Namespace,
    snapshot::{Id, Kind},
};
pub use mixed::Disruption;
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::{
    checker::{Expectation, Rule},
    server::{Rejection, Request, Verb},
    world::World,
};

/// The capacity of the one pool of a tree, or of a mixed schedule.
const POOL_CPUS: i64 = 12;

const NAMESPACES: [&str; 3] = ["a", "b", "c"];
const TENANTS: [&str; 2] = ["red", "blue"];
const POOLS: [&str; 2] = ["default", "fast"];
const NODES: [&str; 3] = ["n1", "n2", "n3"];

/// As kubectl does, a client that is told to try again does so this many times in all.
const MAX_ATTEMPTS: usize = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Ask,
    Move,
    Release,
    DeleteNamespace,
    Forge,
    Plant,
    Pods,
    Budget,
    Defaults,
    BudgetKey,
    ChangePool,
    DeleteTenant,
    EditPool,
    Node,
    Wipe,
    Policy,
    ForcedCut,
    HandEdit,
    Elastic,
    Max,
}

#[derive(Clone)]
pub struct Users {
    world: Arc<World>,
    /// Whether requests come one at a time, so that the checker can predict their verdicts.
    is_sequential: bool,
    /// Whether new tenants have elastic environments.
    pub is_elastic: bool,
    namespaces: &'static [&'static str],
}

impl Users {
    pub fn new(world: &Arc<World>, is_sequential: bool) -> Self {
        Self {
            world: Arc::clone(world),
            is_sequential,
            is_elastic: world.one_in(2),
            namespaces: &NAMESPACES[..world.pick(&[2, 2, 3])],
        }
    }

    fn restore(&self, kind: Kind, name: &str, content: &Value) {
        let id = Id::new(kind, &name.into());
        self.world
            .put("a user", &id, Some(self.world.patched(&id, None, content)));
    }

    /// One tenant with a budget of 4 CPUs, whose environments wait for room.
    pub fn set_up_small_budget(&self) {
        let spec = json!({"budget": {"limits.cpu": 4}, "shortagePolicy": "Wait"});
        self.restore(Kind::Node, NODES[0], &node(8, false));
        self.restore(Kind::Tenant, TENANTS[0], &json!({"spec": spec}));
    }

    /// Objects with no status, as after an install or a restore. Some are left for later.
    pub fn set_up_random_cluster(&self) {
        let world = &self.world;
        self.restore(Kind::Node, NODES[0], &node(world.sample_range(5..9), false));
        self.restore(Kind::Node, NODES[1], &node(world.sample_range(3..9), true));
        for pool in POOLS
            .into_iter()
            .filter(|pool| !world.one_in(if *pool == POOLS[0] { 8 } else { 2 }))
        {
            self.restore(
                Kind::CapacityPool,
                pool,
                &json!({"spec": self.pool_spec(pool)}),
            );
        }
        for tenant in TENANTS
            .into_iter()
            .filter(|tenant| !world.one_in(if *tenant == TENANTS[0] { 8 } else { 2 }))
        {
            self.restore(Kind::Tenant, tenant, &json!({"spec": self.tenant_spec()}));
        }
    }

    /// A pool with one node of its own.
    pub fn add_pool(&self, name: &str, cpus: i64) {
        self.restore(Kind::Node, NODES[1], &node(cpus, true));
        let spec =
            json!({"shortagePolicy": "Refuse", "nodeSelector": {"matchLabels": {"fast": "yes"}}});
        self.restore(Kind::CapacityPool, name, &json!({"spec": spec}));
    }

    pub async fn set_budget(&self, pool: &str, cpus: i64) {
        self.send(self.edit_tenant(
            TENANTS[0],
            &json!({"poolName": pool, "budget": {"limits.cpu": cpus}}),
        ))
        .await;
    }

    /// Asks for this many CPUs in the first tenant, or for its default.
    pub async fn resize(&self, namespace: &str, cpus: Option<i64>) {
        let ask = cpus.map(|cpus| format!("limits.cpu={cpus}"));
        self.send(self.request(
            Kind::Namespace,
            namespace,
            environment(TENANTS[0], ask.into()),
        ))
        .await;
    }

    pub async fn set_shortage_policy(&self, policy: &str) {
        self.send(self.edit_tenant(TENANTS[0], &json!({"shortagePolicy": policy})))
            .await;
    }

    pub async fn set_default(&self, cpus: i64) {
        self.send(self.edit_tenant(
            TENANTS[0],
            &json!({"defaults": {"quota": {"limits.cpu": cpus}}}),
        ))
        .await;
    }

    #[expect(clippy::too_many_lines, reason = "it has one arm for each variant")]
    pub async fn act(&self, action: Action) {
        let world = &self.world;
        let (namespace, pool) = (world.pick(self.namespaces), world.pick(&POOLS));
        let (name, tenant) = (SmolStr::from(namespace), world.pick(&TENANTS));
        let stored = world.store.read().named::<Namespace>(&name).cloned();
        let usual = world.pick(&[TENANTS[0], TENANTS[0], tenant]);
        let edit = |patch| self.request(Kind::Namespace, namespace, patch);
        let request = match action {
            Action::Ask => {
                let label = stored.as_ref().and_then(|stored| stored.tenant.as_deref());
                edit(environment(label.unwrap_or(usual), self.ask()))
            }
            Action::Move if world.one_in(2) => edit(environment(tenant, self.ask())),
            Action::Move => edit(json!({"metadata": {"labels": {label::TENANT: tenant}}})),
            Action::Release => edit(json!({"metadata": {"labels": {label::TENANT: null}}})),
            Action::Forge => {
                let grant = world.pick(&[
                    None,
                    Some(r#"{"quota":{"limits.cpu":"9"},"limitRange":[]}"#),
                ]);
                let pending = world.pick(&[None, Some("new")]);
                edit(json!({
                    "metadata": {
                        "labels": {label::PENDING: pending},
                        "annotations": {annotation::GRANT: grant}
                    }
                }))
            }
            Action::Budget => self.edit_tenant(
                tenant,
                &json!({"budget": {"limits.cpu": world.sample_range(1..8)}}),
            ),
            Action::Defaults => {
                let balancers = world.pick(&[None, Some(0), Some(1)]);
                let quota = json!({"limits.cpu": world.sample_range(0..4), "services.loadbalancers": balancers});
                self.edit_tenant(usual, &json!({"defaults": {"quota": quota}}))
            }
            Action::BudgetKey => {
                let key = world.pick(&[
                    "services.loadbalancers",
                    "services.loadbalancers",
                    "count/namespaces",
                ]);
                self.edit_tenant(
                    usual,
                    &json!({"budget": {key: world.pick(&[None, Some(1), Some(2), Some(3)])}}),
                )
            }
            Action::Policy => self.edit_tenant(
                usual,
                &json!({"shortagePolicy": world.pick(&["Warn", "Warn", "Refuse", "Wait"])}),
            ),
            Action::ForcedCut => return self.cut_by_override(usual).await,
            Action::HandEdit => return self.edit_by_hand(&name).await,
            Action::ChangePool => self.edit_tenant(tenant, &json!({"poolName": pool})),
            Action::DeleteTenant if world.one_in(2) => {
                self.edit_tenant(tenant, &self.tenant_spec())
            }
            Action::DeleteTenant => Request {
                verb: Verb::Delete,
                ..self.request(Kind::Tenant, tenant, Value::Null)
            },
            Action::EditPool => {
                let request = self.request(
                    Kind::CapacityPool,
                    pool,
                    json!({"spec": self.pool_spec(pool)}),
                );
                if world.one_in(5) {
                    Request {
                        verb: Verb::Delete,
                        ..request
                    }
                } else {
                    request
                }
            }
            Action::DeleteNamespace => return world.delete_namespace(&name),
            Action::Pods if world.one_in(3) => return world.stop_pods(&name),
            Action::Pods => return self.run_pods(&name, world.sample_range(1..5)).await,
            Action::Elastic => {
                let defaults = json!({"elastic": !world.one_in(3), "max": self.ceiling()});
                self.edit_tenant(usual, &json!({"defaults": defaults}))
            }
            Action::Max => self.edit_tenant(usual, &json!({"max": self.max()})),
            Action::Plant => {
                if stored.is_none() {
                    self.send(edit(environment(usual, self.ask()))).await;
                }
                return self.create_forged_quota(&name);
            }
            Action::Node => return self.change_node(),
            Action::Wipe if world.one_in(3) => {
                return self.destroy_ledger(&Id::new(Kind::CapacityPool, &pool.into()));
            }
            Action::Wipe => return self.destroy_ledger(&Id::new(Kind::Tenant, &usual.into())),
        };
        self.send(Request {
            dry_run: world.one_in(30),
            ..request
        })
        .await;
    }

    /// As `kubectl apply` would: a create if the object is not there now.
    fn request(&self, kind: Kind, name: &str, patch: Value) -> Request {
        let id = Id::new(kind, &name.into());
        let verb = if self.world.stored(&id).is_some() {
            Verb::Patch
        } else {
            Verb::Create
        };
        Request {
            user: "a user",
            verb,
            id,
            patch,
            dry_run: false,
        }
    }

    fn edit_tenant(&self, name: &str, change: &Value) -> Request {
        let mut request = self.request(Kind::Tenant, name, json!({"spec": change}));
        if request.verb == Verb::Create {
            request.patch["spec"] = self.tenant_spec();
            json_patch::merge(&mut request.patch["spec"], change);
        }
        request
    }

    /// Sends a request until it is decided. In a sequential schedule, the verdict must be the one that
    /// the checker expects.
    async fn send(&self, request: Request) {
        let (
            world,
            Request {
                verb,
                id,
                patch,
                dry_run,
                ..
            },
        ) = (&self.world, &request);
        let what = format_args!("{verb:?} of {} {}", id.kind.as_str(), id.name).to_string();
        world.log(format_args!(
            "a user sends the {what}{}: {patch}",
            if *dry_run { ", as a dry run" } else { "" }
        ));
        let expected = (self.is_sequential && *verb != Verb::Delete).then(|| {
            let document = world.patched(id, world.document(id), patch);
            world.checker.lock().predict_verdict(id, &document)
        });

        let mut result = Err(Rejection::Failed);
        for _ in 0..MAX_ATTEMPTS {
            result = world.serve(&request).await.map(drop);
            world.log(format_args!("the {what} ends: {result:?}"));
            let Err(Rejection::Refused(status)) = &result else {
                break;
            };
            world.count_event(match status.code {
                429 => "a request is undecided",
                _ if status.message.starts_with("pool") => "a pool refuses",
                _ if status.message.contains("too little left") => "a tenant refuses",
                _ if status.message.contains("allocated more") => "a budget cut is refused",
                _ => "a request is refused for another reason",
            });
            let Some(seconds) = status.details["retryAfterSeconds"].as_u64() else {
                break;
            };
            world.time.sleep(Duration::from_secs(seconds)).await;
        }
        match (expected.flatten(), &result) {
            (None, _) | (_, Err(Rejection::Conflict)) => {}
            (Some(Expectation::Admitted), Ok(())) => {
                world.count_event("an admission was predicted");
            }
            (Some(Expectation::Refused), Err(_)) => world.count_event("a refusal was predicted"),
            (Some(expected), _) => {
                world.checker.lock().report_violation(
                    Rule::RightVerdict,
                    format!("the {what} should be {expected:?}: {result:?}"),
                );
            }
        }
    }

    fn ask(&self) -> Value {
        let cpus = self.world.sample_range(1..5);
        if self.is_elastic && self.world.one_in(2) {
            return Value::Null;
        }
        match self.world.sample_range(0..6) {
            0 => Value::Null,
            1 | 2 => format!(
                "limits.cpu={cpus},services.loadbalancers={}",
                self.world.sample_range(0..3)
            )
            .into(),
            _ => format!("limits.cpu={cpus}").into(),
        }
    }

    fn tenant_spec(&self) -> Value {
        let world = &self.world;
        let mut spec = json!({
            "budget": {"limits.cpu": world.sample_range(3..7)},
            "shortagePolicy": world.pick(&["Refuse", "Wait"]),
            "poolName": world.pick(&[POOLS[0], POOLS[0], POOLS[0], POOLS[1]]),
            "defaults": {"quota": {"limits.cpu": world.sample_range(1..3)}},
        });
        if self.is_elastic {
            let quota = json!({"limits.cpu": world.sample_range(0..2)});
            spec["defaults"] = json!({"elastic": true, "quota": quota, "max": self.ceiling()});
            spec["max"] = self.max();
        }
        spec
    }

    fn pool_spec(&self, name: &str) -> Value {
        let world = &self.world;
        json!({
            "shortagePolicy": "Refuse",
            "nodeSelector": (name != POOLS[0]).then(|| json!({"matchLabels": {"fast": "yes"}})),
            "reserved": {"limits.cpu": world.sample_range(0..2)},
            "capacity": {"services.loadbalancers": world.sample_range(2..5)},
            "restricted": world.one_in(6).then_some(["services.loadbalancers"]),
        })
    }

    fn change_node(&self) {
        let world = &self.world;
        let id = Id::new(Kind::Node, &world.pick(&NODES).into());
        let comes = world.stored(&id).is_none();
        world.count_event(if comes { "a node comes" } else { "a node goes" });
        let node = comes
            .then(|| world.patched(&id, None, &node(world.sample_range(2..6), world.one_in(2))));
        world.put("a user", &id, node);
    }
}

fn environment(tenant: &str, ask: Value) -> Value {
    let mut patch = json!({"metadata": {"labels": {label::TENANT: tenant}}});
    patch["metadata"]["annotations"][annotation::QUOTA] = ask;
    patch
}

fn node(cpus: i64, fast: bool) -> Value {
    let labels = json!({"fast": if fast { "yes" } else { "no" }});
    json!({"metadata": {"labels": labels}, "status": {"allocatable": {"cpu": cpus}}})
}
