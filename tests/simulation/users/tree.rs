//! What users do to tenants in tenants.

use allotment::snapshot::Kind;
use serde_json::{Value, json};

use super::{NAMESPACES, NODES, POOL_CPUS, Users, environment, node};
use crate::{
    executor::EXTERNAL_PROCESS,
    server::{Request, Verb},
};

/// One more than a tree may have levels.
const TENANTS: [&str; 6] = ["t1", "t2", "t3", "t4", "t5", "t6"];

impl Users {
    /// A restore of Tenants with no status, mostly each below the one before. Some are missing, some
    /// do not fit, and some make a cycle.
    pub fn set_up_tree(&self) {
        let world = &self.world;
        self.restore(Kind::Node, NODES[0], &node(POOL_CPUS, false));
        self.restore(
            Kind::CapacityPool,
            "default",
            &json!({"spec": {"shortagePolicy": "Refuse"}}),
        );
        let mut above = None;
        for (level, tenant) in (0..).zip(TENANTS) {
            let parent = if world.one_in(6) {
                self.any_parent()
            } else {
                above
            };
            above = Some(tenant);
            if !world.one_in(8) {
                let spec = self.spec_in_tree(parent, 7 - level - world.sample_range(0..2));
                self.restore(Kind::Tenant, tenant, &json!({"spec": spec}));
            }
        }
    }

    fn any_parent(&self) -> Option<&'static str> {
        (!self.world.one_in(4)).then(|| self.world.pick(&TENANTS))
    }

    fn spec_in_tree(&self, parent: Option<&str>, cpus: i64) -> Value {
        let world = &self.world;
        json!({
            "parentName": parent,
            "budget": {"limits.cpu": cpus},
            "max": {"limits.cpu": world.pick(&[None, Some(8), Some(POOL_CPUS)])},
            "shortagePolicy": world.pick(&["Refuse", "Refuse", "Wait"]),
            "defaults": {"elastic": true},
        })
    }

    /// Changes one thing, anywhere in the tree.
    pub async fn act_in_tree(&self) {
        let world = &self.world;
        let (tenant, namespace) = (world.pick(&TENANTS), world.pick(&NAMESPACES));
        let request = match world.sample_range(0..12) {
            0..3 => {
                let ask = format!("limits.cpu={}", world.sample_range(0..3));
                self.request(Kind::Namespace, namespace, environment(tenant, ask.into()))
            }
            3..6 => {
                return self
                    .run_pods(&namespace.into(), world.sample_range(1..5))
                    .await;
            }
            6 => self.edit_in_tree(
                tenant,
                &json!({"budget": {"limits.cpu": world.sample_range(0..7)}}),
            ),
            7 => self.edit_in_tree(tenant, &json!({"parentName": self.any_parent()})),
            // A small subtree fits in the pool.
            8 => self.edit_in_tree(world.pick(&TENANTS[2..5]), &json!({"parentName": null})),
            9 => return self.race_into_a_cycle(tenant).await,
            10 if world.one_in(2) => return world.stop_pods(&namespace.into()),
            10 => return world.delete_namespace(&namespace.into()),
            _ => Request {
                verb: Verb::Delete,
                ..self.request(Kind::Tenant, tenant, Value::Null)
            },
        };
        self.send(request).await;
    }

    fn edit_in_tree(&self, tenant: &str, change: &Value) -> Request {
        let mut request = self.request(Kind::Tenant, tenant, json!({"spec": change}));
        if request.verb == Verb::Create {
            request.patch["spec"] =
                self.spec_in_tree(self.any_parent(), self.world.sample_range(0..3));
        }
        request
    }

    /// Two tenants are each put below the other at once. With no budgets, both moves fit.
    async fn race_into_a_cycle(&self, one: &'static str) {
        let other = self.world.pick(&TENANTS);
        let under = |tenant, parent| {
            self.edit_in_tree(
                tenant,
                &json!({"parentName": parent, "budget": {"limits.cpu": 0}, "max": {"limits.cpu": 8}}),
            )
        };
        let (users, first) = (self.clone(), under(one, other));
        self.world
            .time
            .spawn(EXTERNAL_PROCESS, async move { users.send(first).await });
        self.send(under(other, one)).await;
    }
}
