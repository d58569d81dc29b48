use serde_json::{Value, json};

use super::*;

const NOON: &str = "2027-01-15T12:00:00Z";
const QUOTA: &str = "exceeded quota: allot, requested: limits.memory=63139048Ki,pods=1, used: limits.memory=0,pods=2, limited: limits.memory=1Gi,pods=2";

fn at(seconds: i64) -> Timestamp {
    NOON.parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)
}

fn event(kind: &str, name: &str, seconds: i64, message: &str) -> WarningEvent {
    let about = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name});
    let event = json!({
        "metadata": {"creationTimestamp": NOON}, "involvedObject": about, "reason": "FailedCreate",
        "lastTimestamp": at(seconds), "eventTime": null, "message": message,
    });
    serde_json::from_value(event).unwrap()
}

fn refused(kind: &str, cause: &str) -> CreateRejection {
    let message = format!("Error creating: pods \"web-0\" is forbidden: {cause}");
    event(kind, "web", 0, &message).parse_rejection().unwrap()
}

fn pod(name: &str, owner: &str, seconds: i64) -> CreatedObject {
    let metadata = json!({"name": name, "uid": name, "creationTimestamp": at(seconds), "ownerReferences": [{"uid": owner}]});
    serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap()
}

fn object(status: &Value) -> Value {
    let spec = json!({"replicas": 3, "template": {"spec": {"containers": []}}});
    json!({"metadata": {"name": "web", "uid": "web"}, "spec": spec, "status": status})
}

#[test]
fn only_a_refusal_of_what_a_pod_needs_counts() {
    let rule = |message: &str| {
        event("Cluster", "db", 0, message)
            .parse_rejection()
            .map(|it| it.rule)
            .filter(|it| *it != RejectingRule::Other)
    };
    for (object, expected) in [
        (
            "(combined from similar events): Error creating: pods",
            Some(RejectingRule::QuotaExceeded),
        ),
        (
            "failed to create PVC data-0: persistentvolumeclaims",
            Some(RejectingRule::QuotaExceeded),
        ),
        (
            "Error creating job: jobs.batch",
            Some(RejectingRule::QuotaExceeded),
        ),
        ("[pods", Some(RejectingRule::QuotaExceeded)),
        ("secrets", None),
    ] {
        assert_eq!(
            rule(&format!("{object} \"x\" is forbidden: {QUOTA}")),
            expected,
            "{object}"
        );
    }
    assert_eq!(
        rule("pods \"x\" is forbidden: failed quota: allot: must specify limits.cpu for: app"),
        Some(RejectingRule::LimitMissing)
    );
    assert_eq!(
        rule("pods \"x\" is forbidden: violates PodSecurity \"restricted:latest\""),
        None
    );
    assert_eq!(
        rule("Pod \"x\" is invalid: spec.activeDeadlineSeconds: must be less than or equal to 5"),
        None
    );
    assert_eq!(rule("exceeded quota: of our cloud account"), None);
    let message = format!("pods \"x\" is forbidden: {QUOTA}");
    assert!(
        event("Cluster", "../secrets/x", 0, &message)
            .parse_rejection()
            .is_none()
    );
}

#[test]
fn the_numbers_are_read_from_the_cause() {
    let exceeded = refused("Cluster", QUOTA);
    let (quota, requested) = exceeded.parse_exceeded_quota().unwrap();
    assert_eq!(
        (quota, &*requested.to_string()),
        ("allot", "limits.memory=63139048Ki,pods=1")
    );
    let cause = "[maximum cpu usage per Container is 2, but limit is 4, minimum memory usage per Pod is 1Gi, but request is 16777216]";
    let bounds: Vec<_> = refused("Cluster", cause)
        .get_required_bounds()
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(bounds, ["Container max cpu=4", "Pod min memory=16777216"]);
    assert!(
        refused("Cluster", cause)
            .format_cause()
            .ends_with("Pod min memory=1Gi, and it needs 16Mi")
    );
}

#[test]
fn a_later_failure_of_another_kind_ends_a_refusal_in_any_order() {
    let quota = format!("pods \"x\" is forbidden: {QUOTA}");
    let other = "pods \"x\" is forbidden: serviceaccount \"x\" not found";
    for (times, expected) in [([0, 1], 0), ([1, 0], 1), ([0, 0], 1)] {
        for order in [[0, 1], [1, 0]] {
            let events = [
                event("ReplicaSet", "web", times[0], &quota),
                event("ReplicaSet", "web", times[1], other),
            ];
            let mut refusals = CreateRejections::default();
            for index in order {
                refusals.add_event(&events[index]);
            }
            assert_eq!(
                refusals
                    .into_latest()
                    .filter(|it| it.rule != RejectingRule::Other)
                    .count(),
                expected,
                "{times:?} {order:?}"
            );
        }
    }
}

#[test]
fn only_those_that_spoke_last_are_kept() {
    let mut refusals = CreateRejections::default();
    for index in 0..2100 {
        refusals.add_event(&event(
            "Job",
            &format!("job-{index}"),
            index,
            &format!("pods \"x\" is forbidden: {QUOTA}"),
        ));
    }
    let times: Vec<_> = refusals.into_latest().map(|it| it.time).collect();
    assert_eq!(
        (times.len(), times.iter().min()),
        (CreateRejections::MAX_SUBJECTS, Some(&at(100)))
    );
}

#[test]
fn a_stateful_set_that_has_made_a_pod_since_waits_for_something_else() {
    let lacking = object(&json!({"replicas": 1, "updatedReplicas": 1}));
    let mut stopped = refused("StatefulSet", QUOTA)
        .check_workload_blocked(&lacking)
        .unwrap();
    for (name, owner, seconds, stands) in [
        ("web-1", "web", -1, true),
        ("web-1", "web", 0, true),
        ("other", "other", 1, true),
        ("web-1", "web", 1, false),
        ("web-0", "web", -1, false),
    ] {
        assert_eq!(
            stopped.verify_against(&pod(name, owner, seconds)),
            stands,
            "{name} {seconds}"
        );
    }
    let whole = object(&json!({"replicas": 3, "updatedReplicas": 3}));
    assert!(
        refused("StatefulSet", QUOTA)
            .check_workload_blocked(&whole)
            .is_none()
    );
}

#[test]
fn an_operators_refusal_ends_with_its_pod_or_once_it_should_have_been_repeated() {
    let mut stopped = refused("Cluster", QUOTA)
        .check_operator_blocked(at(350))
        .unwrap();
    let blocked = summarize_blocked("a", std::slice::from_ref(&stopped), None, at(0)).unwrap();
    assert_eq!(
        blocked.message,
        "Cluster/web cannot start pods: quota \"allot\" has no room for limits.memory=60.2Gi,pods=1"
    );
    assert!(!stopped.verify_against(&pod("web-0", "nobody", 5)));
    for (tried, last_moment) in [(0, 360), (100, 560), (5000, 1200)] {
        let refused = || CreateRejection {
            first: at(-tried),
            ..refused("Cluster", QUOTA)
        };
        assert!(refused().check_operator_blocked(at(last_moment)).is_some());
        assert!(
            refused()
                .check_operator_blocked(at(last_moment + 1))
                .is_none()
        );
    }
}

#[test]
fn a_pod_whose_claim_was_refused_counts_only_while_it_is_there() {
    let mut stopped = refused("Pod", QUOTA).check_operator_blocked(at(0)).unwrap();
    assert!(stopped.verify_against(&pod("other", "x", 0)) && !stopped.is_confirmed());
    assert!(stopped.verify_against(&pod("web", "x", 0)) && stopped.is_confirmed());
}

#[test]
fn the_gate_is_retryable_while_waiting_and_is_parsed_as_no_quota() {
    use crate::{
        admission::{EnvironmentState as State, Refusal},
        ledger::{Full, FundingFailure},
    };
    for (state, is_retryable) in [
        (State::TenantMissing, true),
        (State::Unfunded(FundingFailure::PoolShort), true),
        (State::Unfunded(FundingFailure::ParentShort), true),
        (State::Unfunded(FundingFailure::ParentMissing), true),
        (State::TenantFull(Full::Claims), true),
        (State::Suspended("t".into()), true),
        (State::TenantInvalid, false),
        (State::OverMax(String::new()), false),
    ] {
        let expected_cause = format!(
            "namespace \"a\" has no quota yet: {}",
            state.format_public_message("t")
        );
        let (namespace, tenant) = ("a".into(), "t".into());
        let refusal = Refusal::Gated {
            namespace,
            tenant,
            state,
        };
        let message = format!("admission webhook \"gate.allot.dev\" denied the request: {refusal}");
        assert_eq!(
            message.contains("is forbidden: exceeded quota: "),
            is_retryable,
            "{message}"
        );
        let parsed = event("ReplicaSet", "web", 0, &message)
            .parse_rejection()
            .unwrap();
        assert_eq!(
            (parsed.rule, parsed.cause),
            (RejectingRule::NoQuota, expected_cause)
        );
    }
}
