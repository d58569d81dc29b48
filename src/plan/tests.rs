use std::sync::Arc;

use super::Step;
use crate::{
    admission::{EnvironmentState, inventory::NamespaceContents},
    environment::{Environment, Namespace, Pending, fixtures::configured},
    grant::fixtures::list,
    kubernetes::{ResourceList, ResourceName},
    ledger::{FundingFailure, fixtures::tenant},
    quota::ManagedQuota,
};

const SPEC: &str = "{budget: {limits.cpu: 10}}";

fn namespace(environment: &mut Environment) -> &mut Namespace {
    Arc::make_mut(&mut environment.namespace)
}

fn quota(environment: &mut Environment) -> &mut ManagedQuota {
    Arc::make_mut(environment.quota.as_mut().unwrap())
}

/// Stores a new ask and its grant, with these claims in the tenant.
fn ask(environment: &mut Environment, quota: &str, claims: &[(&str, &str)]) {
    let Environment {
        namespace, tenant, ..
    } = configured(tenant(SPEC, claims), quota);
    environment.namespace = namespace;
    environment.tenant = tenant;
}

/// Its state and its next step.
fn summary(environment: &Environment) -> String {
    let plan = environment.plan();
    let cpus = |quota: &ResourceList| quota.amount(&ResourceName::LIMITS_CPU);
    let step = match &plan.step {
        None => "rests".to_owned(),
        Some(Step::Regrant(grant)) => format!("Regrant {}", cpus(&grant.quota)),
        Some(Step::Lower(hard)) => format!("Tighten {}", cpus(hard)),
        Some(Step::Fund(funding)) => format!("Fund {}", cpus(&funding.hard)),
        Some(step) => format!("{step:?}"),
    };
    format!("{}, {step}", plan.state.map_or("-", |state| state.reason()))
}

#[test]
fn each_departure_from_a_configured_environment_has_its_state_and_its_step() {
    type Case = (&'static str, fn(&mut Environment));
    let cases: [Case; 22] = [
        ("Configured, rests", |_| {}),
        ("Configuring, Open", |it| it.quota = None),
        ("Configuring, WriteLimits", |it| it.limits = None),
        ("Configuring, DeleteQuota", |it| quota(it).scoped = true),
        ("Configuring, Fund 2", |it| {
            quota(it).hard = list("limits.cpu=1");
        }),
        ("Configuring, rests", |it| quota(it).enforced = list("")),
        ("Configuring, Ungate", |it| {
            namespace(it).pending = Some(Pending::New);
        }),
        ("Configured, Mark", |it| {
            quota(it).meta.namespace_uid = None;
        }),
        ("Overridden, rests", |it| {
            quota(it).meta.overridden = Some("incident".into());
        }),
        ("Configuring, Fund 5", |it| {
            ask(it, "limits.cpu=5", &[("web", "limits.cpu=5")]);
        }),
        ("Configuring, Fund 1", |it| {
            ask(it, "limits.cpu=1", &[("web", "limits.cpu=2")]);
        }),
        ("BudgetShort, rests", |it| {
            ask(
                it,
                "limits.cpu=5",
                &[("web", "limits.cpu=2"), ("other", "limits.cpu=6")],
            );
        }),
        ("Configuring, Regrant 3", |it| {
            namespace(it).ask.quota = Some("limits.cpu=3".into());
        }),
        ("InvalidGrant, rests", |it| {
            namespace(it).ask.profile = Some("gone".into());
        }),
        ("TenantMissing, rests", |it| it.tenant = None),
        ("TenantInvalid, rests", |it| {
            it.tenant = Some(tenant("{budget: 7}", &[]).into());
        }),
        ("-, rests", |it| namespace(it).deleting = true),
        ("-, DeleteQuota", |it| namespace(it).tenant = None),
        // It moves in from another tenant, and shrinks first.
        ("Configuring, Tighten 1", |it| {
            ask(it, "limits.cpu=1", &[("web", "limits.cpu=1")]);
            quota(it).meta.payer = Some("mall".into());
        }),
        // A restored quota in a pending namespace is not paid for.
        ("Configuring, Tighten 0", |it| {
            ask(it, "limits.cpu=2", &[("other", "limits.cpu=10")]);
            namespace(it).pending = Some(Pending::New);
        }),
        // It joins, and its pods get defaults before a quota demands them.
        ("Configuring, WriteLimits", |it| {
            (it.quota, it.limits) = (None, None);
            namespace(it).pending = Some(Pending::Joining);
        }),
        // These are copies in a namespace that is no environment.
        ("-, rests", |it| {
            namespace(it).tenant = None;
            namespace(it).id.uid = "2".into();
        }),
    ];
    for (index, (expected, change)) in cases.into_iter().enumerate() {
        let mut environment = configured(tenant(SPEC, &[("web", "limits.cpu=2")]), "limits.cpu=2");
        change(&mut environment);
        assert_eq!(summary(&environment), expected, "case {index}");
    }
}

#[test]
fn an_environment_with_no_valid_grant_is_still_held_in_a_newly_budgeted_key() {
    let mut environment = configured(tenant(SPEC, &[]), "limits.cpu=2");
    namespace(&mut environment).ask.profile = Some("gone".into());
    environment.tenant = Some(
        tenant(
            "{budget: {limits.cpu: 10, amd.com/gpu: 0}}",
            &[("web", "limits.cpu=2")],
        )
        .into(),
    );

    let state = environment.state().unwrap();
    let mut status = environment.status(&state).unwrap();
    environment.extend_cap(&mut status, &environment.uncapped(&state), &<_>::default());
    let cap = ResourceList::from_amounts(&status.cap);
    assert_eq!(cap, list("requests.amd.com/gpu=0"));
    namespace(&mut environment).status = Some(Arc::new(status));
    assert_eq!(
        environment.plan().step,
        Some(Step::Lower(
            quota(&mut environment).hard.with_defaults(&cap)
        ))
    );
}

fn using(usage: &str) -> NamespaceContents {
    let mut contents = NamespaceContents::default();
    contents.inventory.add_usage(&list(usage));
    contents
}

#[test]
fn a_status_that_holds_back_a_join_is_written_once() {
    let mut environment = configured(tenant(SPEC, &[]), "limits.cpu=2");
    namespace(&mut environment).pending = Some(Pending::Joining);
    let grant = environment.namespace.grant.clone().unwrap();
    let status = environment.status_holding(
        &grant,
        &environment.stranded_by(&grant, &using("limits.cpu=3")),
    );
    namespace(&mut environment).status = status.clone().map(Arc::new);
    assert_eq!(environment.status(&environment.state().unwrap()), status);
}

#[test]
fn a_grant_that_has_waited_is_tried_again_in_the_keys_that_its_owner_did_not_choose() {
    for (ask, strands) in [
        ("pods=9", true),
        ("limits.memory=8Gi", false),
        ("memory=8Gi", false),
    ] {
        let spec = "{budget: {limits.cpu: 10, limits.memory: 20Gi}, defaults: {quota: \
                 {limits.memory: 8Gi}}}";
        let mut environment = configured(tenant(spec, &[("web", "limits.memory=16Gi")]), ask);
        quota(&mut environment)
            .hard
            .insert(ResourceName::LIMITS_MEMORY, "16Gi".parse().unwrap());
        let fund = environment.plan().step.unwrap();
        assert_eq!(environment.untried(&fund), None);

        namespace(&mut environment).status = environment
            .status(&EnvironmentState::Unfunded(FundingFailure::PoolShort))
            .map(Arc::new);
        let stranded = environment.stranded_by(
            environment.untried(&fund).unwrap(),
            &using("limits.memory=14Gi"),
        );
        assert_eq!(!stranded.is_empty(), strands, "{ask}");
    }
}

#[test]
fn a_quota_that_moves_with_no_claim_asks_only_for_its_grant() {
    let full = tenant(SPEC, &[("other", "limits.cpu=8")]);
    let mut moved = configured(tenant(SPEC, &[]), "limits.cpu=2");
    let quota = Arc::make_mut(moved.quota.as_mut().unwrap());
    quota.meta.payer = Some("former".into());
    quota.hard.insert(ResourceName::LIMITS_CPU, 5.into());
    moved.tenant = Some(Arc::new(full));
    let wants = moved.plan().wants.unwrap();
    assert_eq!(wants.amount(&ResourceName::LIMITS_CPU), 2.into());
}
