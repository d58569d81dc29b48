use serde_json::{Value, json};

use super::*;
use crate::{admission::Findings, api::ShortagePolicy, grant::Grant, kubernetes::ResourceList};

fn object(rest: &str) -> Value {
    let mut object: Value = serde_saphyr::from_str(rest).unwrap();
    object["metadata"] = json!({"name": "team"});
    object
}

fn list(text: &str) -> ResourceList {
    serde_json::from_value(serde_saphyr::from_str(text).unwrap()).unwrap()
}

/// In an environment with 4 CPUs, of a tenant that has 6 more and is overdrawn on memory.
fn quota(old: Option<&str>, new: &str, shortage_policy: ShortagePolicy) -> Findings {
    let read = |text| UnmanagedQuota::parse(&object(text)).unwrap();
    let granted = list("{limits.cpu: 4, requests.cpu: 4, limits.memory: 4Gi, pods: 100}");
    let payer = PayingTenant {
        tenant: "shop",
        left: &list("{requests.cpu: 6, limits.memory: -1Gi}"),
        shortage_policy,
    };
    read(new).evaluate(old.map(read).as_ref(), &granted, payer)
}

#[test]
fn a_quota_past_what_the_tenant_could_give_is_refused_with_the_numbers() {
    let big = "spec: {hard: {cpu: 11, limits.memory: 5Gi}}";
    let message = "ResourceQuota \"team\" is more than tenant \"shop\" could give: cpu is 11, and at \
             most 10 could be had (4 granted, 6 left); limits.memory is 5Gi, and at most 4Gi \
             could be had (4Gi granted, 0 left). Such a quota can only tighten the grant. To get \
             more, raise the namespace's allot.dev/quota annotation";
    assert_eq!(
        quota(None, big, ShortagePolicy::Refuse),
        Findings {
            short: Some(message.into()),
            ..Findings::default()
        }
    );
    for policy in [ShortagePolicy::Wait, ShortagePolicy::Warn] {
        assert_eq!(
            quota(None, big, policy),
            Findings::from_warning(message.into())
        );
    }
}

#[test]
fn only_growth_of_an_unscoped_quota_is_judged() {
    let judge = |old, new| quota(old, new, ShortagePolicy::Refuse);
    let scoped =
        "spec: {hard: {cpu: 50}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass}]}}";
    assert!(judge(None, scoped).is_empty());
    assert!(judge(None, "spec: {hard: {cpu: 4, count/secrets: 900}}").is_empty());
    assert!(
        judge(
            Some("spec: {hard: {cpu: 50}}"),
            "spec: {hard: {cpu: 40, pods: 1}}"
        )
        .is_empty()
    );
    assert!(
        judge(Some(scoped), "spec: {hard: {cpu: 50}}")
            .short
            .unwrap()
            .contains("cpu is 50, and at most 10")
    );
}

#[test]
fn a_quota_that_does_not_do_what_it_says_gets_a_warning() {
    for (old, new, words) in [
        (
            None,
            "{cpu: 10, pods: 101}",
            "above the environment's grant: cpu is 10, and 4 is granted; pods is 101, and 100",
        ),
        (
            None,
            "{limits.a.io/gpu: 1}",
            "limits.a.io/gpu enforces nothing (did you mean requests.a.io/gpu?)",
        ),
        (
            None,
            "{count/jobs: 1}",
            "count/jobs enforces nothing (did you mean count/jobs.batch?)",
        ),
        (
            None,
            "{count/ingresses.extensions: 1}",
            "(did you mean count/ingresses.networking.k8s.io?)",
        ),
        (
            Some("{spec: {hard: {cpu: 4}}, status: {used: {cpu: 3}}}"),
            "{cpu: 2}",
            "cpu=2 is below the 3 in use",
        ),
    ] {
        let findings = quota(
            old,
            &format!("spec: {{hard: {new}}}"),
            ShortagePolicy::Refuse,
        );
        assert!(
            findings.format_refusal().is_none() && findings.warnings.concat().contains(words),
            "{findings:?}"
        );
    }
    assert!(
        quota(
            None,
            "spec: {hard: {limits.a.io/gpu: 1, requests.a.io/gpu: 1}}",
            ShortagePolicy::Refuse
        )
        .is_empty()
    );
}

#[test]
fn a_quota_that_kubernetes_would_not_store_is_invalid_under_any_policy() {
    assert_eq!(
        quota(
            None,
            "spec: {hard: {cpu: -1, limit.cpu: 1, pods: 1.5}}",
            ShortagePolicy::Warn
        )
        .invalid
        .unwrap(),
        "ResourceQuota \"team\" is invalid: cpu=-1 is negative: write 0 or more; \"limit.cpu\" \
         is not a quota key; did you mean limits.cpu?; pods=1500m is a fraction: write a whole \
         number"
    );
    let unreadable = UnmanagedQuota::parse(&object("spec: {hard: {memory: 1GB}}")).unwrap_err();
    assert_eq!(
        unreadable.to_string(),
        r#"spec.hard.memory: "1GB" is not a quantity: "GB" is not a unit; write 1G or 1Gi"#
    );
}

fn limit_range(old: Option<&str>, new: &str) -> Findings {
    let read = |limits| {
        UnmanagedLimitRange::parse(&object(&format!("spec: {{limits: [{limits}]}}"))).unwrap()
    };
    let granted =
        read("{type: Container, default: {cpu: 500m}, defaultRequest: {cpu: 10m}, max: {cpu: 24}}")
            .items;
    read(new).evaluate(
        old.map(read).as_ref(),
        &Grant {
            limit_range: granted,
            ..Grant::default()
        },
        &<_>::default(),
    )
}

#[test]
fn a_limit_range_under_which_defaulted_pods_fail_is_refused() {
    for (limits, words) in [
        (
            "{type: Container, default: {cpu: 1}, defaultRequest: {cpu: 2}}",
            "is invalid: Container defaultRequest cpu=2 is above",
        ),
        (
            "{type: Container, defaultRequest: {cpu: 600m}}",
            "a cpu request of 600m (a LimitRange's default), above its cpu limit",
        ),
        (
            "{type: Container, default: {cpu: 30}}",
            "above the LimitRange's Container max cpu=24",
        ),
        (
            "{type: Container, maxLimitRequestRatio: {cpu: 4}}",
            "break the LimitRange's Container maxLimitRequestRatio cpu=4",
        ),
        (
            "{type: Pod, max: {cpu: 200m}}",
            "the pod has a cpu limit of 500m, above the LimitRange's Pod max cpu=200m",
        ),
        (
            "{type: Pod, max: {ephemeral-storage: 1Gi}}",
            "the pod has no ephemeral-storage limit",
        ),
    ] {
        let findings = limit_range(None, limits);
        assert!(
            findings
                .invalid
                .as_ref()
                .is_some_and(|message| message.contains(words)),
            "{findings:?}"
        );
        assert!(
            limit_range(Some(limits), limits).is_empty(),
            "an edit elsewhere passes"
        );
    }
}

#[test]
fn a_limit_range_that_rejects_the_grants_defaults_is_refused_whichever_applies_first() {
    let findings = limit_range(
        None,
        "{type: Container, default: {cpu: 100m}, max: {cpu: 200m}}",
    );
    assert!(
        findings
            .invalid
            .unwrap()
            .contains("cpu limit of 500m (a LimitRange's default), above")
    );
}

#[test]
fn a_limit_range_that_can_work_gets_warnings() {
    for (limits, words) in [
        (
            "{type: Pod, max: {cpu: 2}, min: {cpu: 100m}}",
            "is a second LimitRange",
        ),
        (
            "{type: Container, max: {a.io/gpu: 2}}",
            "makes its max a.io/gpu=2 the default of every container",
        ),
    ] {
        let findings = limit_range(None, limits);
        assert!(
            findings.format_refusal().is_none() && findings.warnings.concat().contains(words),
            "{findings:?}"
        );
    }
}
