//! What users do in a mixed schedule: loans and suspensions, in a tree of tenants that changes, with
//! `Warn`, overrides and lost ledgers.

use std::time::Duration;

use allotment::{
    api::label,
    snapshot::{Id, Kind},
};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::{NAMESPACES, NODES, POOL_CPUS, POOLS, Users, environment, node};
use crate::{
    checker::{FAR_END, FAR_START},
    server::{Request, Verb},
};

/// The last is a child of the one before.
const TENANTS: [&str; 3] = ["red", "blue", "teal"];
const LOANS: [&str; 4] = ["l1", "l2", "l3", "l4"];

/// What a mixed schedule does besides loans, asks, pods and suspensions. Each schedule picks a few.
#[derive(Clone, Copy)]
pub enum Disruption {
    Budget,
    Parent,
    Elastic,
    Warn,
    ForcedCut,
    ManualEdit,
    LostTenantLedger,
    LostPoolLedger,
}

impl Disruption {
    pub const ALL: [Self; 8] = [
        Self::Budget,
        Self::Parent,
        Self::Elastic,
        Self::Warn,
        Self::ForcedCut,
        Self::ManualEdit,
        Self::LostTenantLedger,
        Self::LostPoolLedger,
    ];
}

impl Users {
    /// Tenants that leave 2 CPUs of their pool unallocated. Unless `is_random`, their environments
    /// are fixed and they do not borrow.
    pub fn set_up_lending(&self, is_random: bool) {
        self.restore(Kind::Node, NODES[0], &node(POOL_CPUS, false));
        self.restore(
            Kind::CapacityPool,
            "default",
            &json!({"spec": {"shortagePolicy": "Refuse"}}),
        );
        for tenant in TENANTS {
            let mut spec = self.lender_spec(tenant);
            if !is_random {
                json_patch::merge(&mut spec, &json!({"max": null, "defaults": null}));
            }
            self.restore(Kind::Tenant, tenant, &json!({"spec": spec}));
        }
    }

    fn lender_spec(&self, tenant: &str) -> Value {
        let world = &self.world;
        let (cpus, parent) = match tenant {
            "red" => (4, None),
            "blue" => (6, None),
            _ => (2, Some("blue")),
        };
        json!({
            "parentName": parent,
            "budget": {"limits.cpu": cpus},
            "max": {"limits.cpu": world.pick(&[None, None, Some(8)])},
            "shortagePolicy": world.pick(&["Refuse", "Wait"]),
            "defaults": {"elastic": world.one_in(3)},
        })
    }

    /// Gives a namespace to a tenant, with an ask of `cpus`.
    pub async fn request_quota(&self, namespace: &str, tenant: &str, cpus: i64) {
        let ask = format!("limits.cpu={cpus}");
        self.send(self.request(Kind::Namespace, namespace, environment(tenant, ask.into())))
            .await;
    }

    /// The tenants of the first two namespaces each lend to the other's.
    pub async fn lend_to_each_other(&self) {
        for (loan, namespace, lender) in [("l1", "a", "blue"), ("l2", "b", "red")] {
            let lender = json!({"kind": "Tenant", "name": lender});
            let amounts = json!({"limits.cpu": self.world.sample_range(1..3)});
            let ends = [self.time_in(10), self.time_in(90), FAR_END.to_owned()];
            let end = self.world.pick(&ends);
            self.apply_loan(
                loan,
                json!({"namespace": namespace, "lender": lender, "amounts": amounts, "end": end}),
            )
            .await;
        }
    }

    /// Creates a loan, or changes one.
    pub async fn apply_loan(&self, name: &str, spec: Value) {
        self.send(self.request(Kind::Loan, name, json!({"spec": spec})))
            .await;
    }

    /// That many seconds from now.
    pub fn time_in(&self, seconds: i64) -> String {
        let time = self.world.time.time_of_day() + Duration::from_secs(seconds.unsigned_abs());
        format!("{time:.0}")
    }

    /// Changes one thing about a loan, or about what it joins.
    pub async fn act_on_loans(&self) {
        let world = &self.world;
        let (tenant, loan) = (world.pick(&TENANTS), world.pick(&LOANS));
        let namespace = SmolStr::from(world.pick(&NAMESPACES));
        let delete = |kind, name| Request {
            verb: Verb::Delete,
            ..self.request(kind, name, Value::Null)
        };
        match world.sample_range(0..23) {
            0..9 => {
                self.apply_loan(loan, self.loan_change(loan, &namespace))
                    .await;
            }
            9 | 10 => self.send(delete(Kind::Loan, loan)).await,
            11..15 if self.is_running(&namespace) => {
                self.run_pods(&namespace, world.sample_range(1..6)).await;
            }
            11..17 => {
                self.request_quota(&namespace, tenant, world.sample_range(0..4))
                    .await;
            }
            17 | 18 => world.stop_pods(&namespace),
            19 => world.delete_namespace(&namespace),
            20 => {
                let release = json!({"metadata": {"labels": {label::TENANT: null}}});
                self.send(self.request(Kind::Namespace, &namespace, release))
                    .await;
            }
            21 => self.send(delete(Kind::Tenant, tenant)).await,
            _ => {
                let mut request = self.request(
                    Kind::Tenant,
                    tenant,
                    json!({"spec": {"suspend": world.one_in(2)}}),
                );
                if request.verb == Verb::Create {
                    request.patch["spec"] = self.lender_spec(tenant);
                }
                self.send(request).await;
            }
        }
    }

    pub async fn disrupt(&self, disruption: Disruption) {
        let world = &self.world;
        let tenant = world.pick(&TENANTS);
        let id = Id::new(Kind::Tenant, &tenant.into());
        if world.stored(&id).is_none() {
            return;
        }
        let change = match disruption {
            Disruption::Budget => json!({"budget": {"limits.cpu": world.sample_range(1..8)}}),
            Disruption::Parent => {
                json!({"parentName": (!world.one_in(4)).then(|| world.pick(&TENANTS))})
            }
            Disruption::Elastic => json!({"defaults": {"elastic": world.one_in(2)}}),
            Disruption::Warn => json!({"shortagePolicy": world.pick(&["Warn", "Warn", "Wait"])}),
            Disruption::ForcedCut => return self.cut_by_override(tenant).await,
            Disruption::ManualEdit => {
                return self.edit_by_hand(&world.pick(&NAMESPACES).into()).await;
            }
            Disruption::LostTenantLedger => return self.destroy_ledger(&id),
            Disruption::LostPoolLedger => {
                return self.destroy_ledger(&Id::new(Kind::CapacityPool, &POOLS[0].into()));
            }
        };
        self.send(self.edit_tenant(tenant, &change)).await;
    }

    fn is_running(&self, name: &SmolStr) -> bool {
        let objects = self.world.store.read();
        objects
            .environment(name)
            .is_some_and(|it| it.namespace.is_running())
    }

    fn loan_change(&self, loan: &str, namespace: &str) -> Value {
        let world = &self.world;
        let amounts = json!({"limits.cpu": world.sample_range(1..4)});
        let end = if world.one_in(3) {
            FAR_END.to_owned()
        } else {
            self.time_in(world.pick(&[1, 3, 10, 90]))
        };
        if world.stored(&Id::new(Kind::Loan, &loan.into())).is_some() {
            return world.pick(&[
                json!({"amounts": amounts}),
                json!({"end": end}),
                json!({"end": self.time_in(0)}),
            ]);
        }
        let lender = match world.sample_range(0..6) {
            0 => Value::Null,
            1 => json!({"kind": "CapacityPool", "name": "default"}),
            _ => json!({"kind": "Tenant", "name": world.pick(&TENANTS)}),
        };
        let start = match world.sample_range(0..8) {
            0 if end == FAR_END => Some(FAR_START.to_owned()),
            1 | 2 => Some(self.time_in(2)),
            _ => None,
        };
        json!({"namespace": namespace, "lender": lender, "amounts": amounts, "start": start, "end": end})
    }
}
