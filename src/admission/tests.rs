use std::sync::Arc;

use smol_str::SmolStr;

use super::{
    AdmissionDecision, Projection, Refusal,
    account::{
        TenantOverride, {self},
    },
    budget::{
        BudgetTightening, {self},
    },
    inventory::NamespaceContents,
    namespace::{
        NamespaceFacts, NamespaceRequest, ResolvedGrant, {self},
    },
};
use crate::{
    environment::{Environment, Namespace, fixtures::configured},
    grant::fixtures::{ask, list, terms},
    ledger::{
        Account, AccountId, ChildId,
        fixtures::{requested, tenant},
    },
};

/// Applies a judgement, and gives its code, its causes, how many warnings it has, and the CPUs that
/// are then allocated.
fn outcome(judgement: AdmissionDecision, mut account: Account) -> String {
    let AdmissionDecision {
        mut verdict,
        reserves,
        ..
    } = judgement;
    for reserve in reserves {
        reserve.apply_outcome(reserve.apply(&mut account), &mut verdict);
    }
    let causes: Vec<_> = verdict
        .list_causes("")
        .into_iter()
        .map(|cause| cause.reason)
        .collect();
    let cpus = account
        .allocated()
        .amount(&crate::kubernetes::ResourceName::LIMITS_CPU);
    format!(
        "{} {causes:?}, {} warnings, {cpus} allocated",
        verdict.code().unwrap_or(200),
        verdict.warnings.len()
    )
    .replace('"', "")
}

/// A tenant with 10 CPUs, of which `other` has 4 and, if there is an old namespace in it, `web` has
/// 2.
fn shop(policy: &str, has_web: bool) -> Account {
    let spec = format!(
        "{{budget: {{limits.cpu: 10, limits.memory: 9Gi}}, shortagePolicy: {policy}, defaults: \
         {{quota: {{limits.memory: 1Gi}}, max: {{limits.cpu: 8}}}}}}"
    );
    tenant(
        &spec,
        &[
            ("other", "limits.cpu=4"),
            (
                "web",
                if has_web {
                    "limits.cpu=2,limits.memory=1Gi"
                } else {
                    ""
                },
            ),
        ],
    )
}

fn judge_namespace(
    name: &str,
    label: &str,
    quota: &str,
    old: Option<&Environment>,
    shop: Account,
    used: &str,
) -> String {
    let (name, label, ask) = (
        SmolStr::from(name),
        SmolStr::from(label),
        ask("", quota, ""),
    );
    let request = NamespaceRequest {
        name: &name,
        tenant: (label != "-").then_some(&label),
        ask: &ask,
        old,
    };
    let offer = ResolvedGrant::new(shop.tenant_terms().unwrap(), &ask);
    let mut contents = NamespaceContents::default();
    contents.inventory.add_usage(&list(used));
    let facts = NamespaceFacts {
        home: "allot-system",
        tenant: (label == "shop").then_some(&shop),
        offer: Some(&offer),
        contents: request.needs_contents(&offer).then_some(&contents),
        ..NamespaceFacts::default()
    };
    outcome(namespace::evaluate_namespace(request, facts), shop)
}

#[test]
fn a_new_namespace() {
    for (name, label, quota, policy, expected) in [
        (
            "web",
            "shop",
            "limits.cpu=6",
            "Refuse",
            "200 [], 0 warnings, 10 allocated",
        ),
        (
            "web",
            "shop",
            "limits.cpu=7",
            "Refuse",
            "403 [BudgetShort], 0 warnings, 4 allocated",
        ),
        (
            "web",
            "shop",
            "limits.cpu=7",
            "Wait",
            "200 [], 1 warnings, 4 allocated",
        ),
        (
            "web",
            "shop",
            "limits.cpu=7",
            "Warn",
            "200 [], 1 warnings, 11 allocated",
        ),
        (
            "web",
            "shop",
            "limits.cpu=9",
            "Refuse",
            "403 [OverMax, BudgetShort], 0 warnings, 4 allocated",
        ),
        (
            "web",
            "shop",
            "limits.cpu=9",
            "Wait",
            "403 [OverMax], 0 warnings, 4 allocated",
        ),
        (
            "web",
            "shop",
            "limit.cpu=1",
            "Refuse",
            "422 [FieldValueInvalid], 0 warnings, 4 allocated",
        ),
        (
            "web",
            "gone",
            "limits.cpu=1",
            "Refuse",
            "200 [], 1 warnings, 4 allocated",
        ),
        (
            "web",
            "Shop",
            "limits.cpu=1",
            "Refuse",
            "422 [FieldValueInvalid], 0 warnings, 4 allocated",
        ),
        (
            "web",
            "-",
            "nonsense",
            "Refuse",
            "200 [], 0 warnings, 4 allocated",
        ),
        (
            "kube-x",
            "shop",
            "limits.cpu=1",
            "Refuse",
            "403 [Protected], 0 warnings, 4 allocated",
        ),
        (
            "allot-system",
            "shop",
            "limits.cpu=1",
            "Refuse",
            "403 [Protected], 0 warnings, 4 allocated",
        ),
    ] {
        assert_eq!(
            judge_namespace(name, label, quota, None, shop(policy, false), ""),
            expected,
            "{name} {label} {quota} {policy}"
        );
    }
}

#[test]
fn a_namespace_that_runs_two_cpus_of_pods() {
    let ours = configured(shop("Wait", true), "limits.cpu=2");
    let with = |namespace| Environment {
        namespace: Arc::new(namespace),
        ..ours.clone()
    };
    let foreign = with(Namespace {
        tenant: Some("mall".into()),
        ..Namespace::clone(&ours.namespace)
    });
    let plain = Environment::new(
        Arc::new(Namespace {
            id: ours.namespace.id.clone(),
            ..Namespace::default()
        }),
        None,
    );
    for (what, old, label, quota, expected) in [
        (
            "grows",
            &ours,
            "shop",
            "limits.cpu=6",
            "200 [], 0 warnings, 10 allocated",
        ),
        (
            "waits to grow",
            &ours,
            "shop",
            "limits.cpu=7",
            "200 [], 1 warnings, 6 allocated",
        ),
        (
            "shrinks below its usage",
            &ours,
            "shop",
            "limits.cpu=1",
            "200 [], 1 warnings, 6 allocated",
        ),
        (
            "leaves",
            &ours,
            "-",
            "limits.cpu=2",
            "200 [], 0 warnings, 6 allocated",
        ),
        (
            "moves to nowhere",
            &ours,
            "gone",
            "limits.cpu=2",
            "403 [TenantMissing], 0 warnings, 6 allocated",
        ),
        (
            "moves in",
            &foreign,
            "shop",
            "limits.cpu=2",
            "200 [], 0 warnings, 6 allocated",
        ),
        (
            "cannot wait to move in",
            &foreign,
            "shop",
            "limits.cpu=7",
            "403 [BudgetShort], 0 warnings, 4 allocated",
        ),
        (
            "joins with too little",
            &plain,
            "shop",
            "limits.cpu=1",
            "403 [InUse], 0 warnings, 4 allocated",
        ),
        (
            "joins, waits and is capped",
            &plain,
            "shop",
            "limits.cpu=7",
            "200 [], 2 warnings, 4 allocated",
        ),
    ] {
        let shop = shop("Wait", old.namespace.tenant.as_deref() == Some("shop"));
        assert_eq!(
            judge_namespace("web", label, quota, Some(old), shop, "limits.cpu=2"),
            expected,
            "it {what}"
        );
    }
}

#[test]
fn one_who_may_not_use_a_tenant_is_told_nothing_else() {
    let (shop, ask) = (shop("Refuse", false), ask("", "limits.cpu=99", ""));
    let request = NamespaceRequest {
        name: &"web".into(),
        tenant: Some(shop.name()),
        ask: &ask,
        old: None,
    };
    let offer = ResolvedGrant::new(shop.tenant_terms().unwrap(), &ask);
    let denials = vec![Refusal::Denied {
        user: "x".into(),
        verb: "use",
        account: shop.id.clone(),
    }];
    let judgement = namespace::evaluate_namespace(
        request,
        NamespaceFacts {
            denials,
            tenant: Some(&shop),
            offer: Some(&offer),
            ..NamespaceFacts::default()
        },
    );
    assert_eq!(
        outcome(judgement, shop),
        "403 [Denied], 0 warnings, 4 allocated"
    );
}

#[test]
fn a_tenant_of_4_cpus_with_3_allocated_in_a_pool_of_6() {
    let old = tenant("{budget: {limits.cpu: 4}}", &[("web", "limits.cpu=3")]);
    let web = configured(old.clone(), "limits.cpu=3");
    let mut pool = requested(
        AccountId::Pool("default".into()),
        "{capacity: {limits.cpu: 6, requests.cpu: 6}}",
    );
    let (capacity, _) = pool
        .compute_capacity([].into_iter(), [].into_iter(), &<_>::default())
        .unwrap();
    pool.initialize_ledger(crate::ledger::Supply::Nodes(capacity));

    for (spec, glass, expected) in [
        (
            "{budget: {limits.cpu: 6}}",
            TenantOverride::Absent,
            "200 [], 0 warnings, 6 allocated",
        ),
        (
            "{budget: {limits.cpu: 7}}",
            TenantOverride::Active,
            "403 [BudgetShort], 0 warnings, 0 allocated",
        ),
        (
            "{budget: {limits.cpu: 3}}",
            TenantOverride::Absent,
            "200 [], 0 warnings, 0 allocated",
        ),
        (
            "{budget: {limits.cpu: 2}}",
            TenantOverride::Absent,
            "403 [BelowAllocated], 0 warnings, 0 allocated",
        ),
        (
            "{budget: {limits.cpu: 2}}",
            TenantOverride::Active,
            "200 [], 1 warnings, 0 allocated",
        ),
        (
            "{budget: {limits.cpu: 2}}",
            TenantOverride::Expired(<_>::default()),
            "403 [BelowAllocated, OverrideExpired], 0 warnings, 0 allocated",
        ),
        (
            "{budget: {limits.cpu: 4, services.nodeports: 1}}",
            TenantOverride::Active,
            "403 [WouldCutOff], 0 warnings, 0 allocated",
        ),
    ] {
        let children = [(web.namespace.as_child(), web.as_child_of(&old.id))];
        let projection = Projection::new(
            &old,
            old.stored.supply.clone(),
            &children.clone().into(),
            <_>::default(),
        );
        let read = budget::BudgetFacts {
            projection: Some(projection),
            children: children.into(),
            namespaces: vec![web.namespace.clone()],
            tenants: Vec::new(),
        };
        let budget_refusals = BudgetTightening::compare(&old, &terms(spec))
            .map(|it| it.evaluate(&read).refusals)
            .unwrap_or_default();
        let facts = account::AccountFacts {
            old: Some(&old),
            glass,
            budget_refusals,
            ..<_>::default()
        };
        assert_eq!(
            outcome(
                account::evaluate_account(&requested(old.id.clone(), spec), facts),
                pool.clone()
            ),
            expected,
            "{spec}"
        );
    }
}

#[test]
fn new_keys_are_refused_if_the_ledger_could_not_record_them() {
    let keys = |amount: u32| {
        (0..240)
            .map(|key| format!("count/k{key}.example.org: {amount}"))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let old = tenant("{}", &[]);
    let child = configured(old.clone(), &format!("{{{}}}", keys(1))).as_child_of(&old.id);
    let tightening =
        BudgetTightening::compare(&old, &terms(&format!("{{budget: {{{}}}}}", keys(2000))))
            .unwrap();
    let refusals = |count: u32| {
        let children = (0..count).map(|index| {
            (
                ChildId::Environment(index.to_string().into()),
                child.clone(),
            )
        });
        let found = tightening.evaluate(&budget::BudgetFacts {
            children: children.collect(),
            ..<_>::default()
        });
        found
            .refusals
            .iter()
            .map(ToString::to_string)
            .collect::<String>()
    };
    assert_eq!(refusals(100), "");
    assert!(
        refusals(2000).starts_with("the ledger of tenant \"shop\" would pass its limit of 672 KiB")
    );
}
