//! LimitRanges: what Kubernetes fills in, what it rejects, and what it stores although pods then
//! fail.

use allotment::kubernetes::{LimitRange, Violation};
use fastrand::Rng;
use serde_json::json;

use super::{generate, namespace, object, read};
use crate::harness::wait_until;

#[test]
fn limit_ranges_are_defaulted_and_rejected_as_in_kubernetes() {
    let (admin, mut rng) = (namespace("ranges").dry_run(), Rng::with_seed(3));
    let mut stored = 0;
    for _ in 0..1000 {
        let limits = generate::limit_range(&mut rng, 6);
        let ours = read::<LimitRange>(&limits).defaulted();
        let violations = ours.violations();
        let theirs = admin.create(object(
            "LimitRange",
            "ranges",
            "range",
            &json!({"limits": limits}),
        ));
        let code = if violations.iter().any(Violation::is_rejected_by_kubernetes) {
            422
        } else {
            201
        };
        assert_eq!(
            code, theirs.code,
            "{limits}\nours: {violations:?}\ntheirs: {}",
            theirs.message
        );
        if theirs.is_ok() {
            assert_eq!(read::<LimitRange>(&theirs.object["spec"]["limits"]), ours);
            stored += 1;
        }
    }
    assert!((300..700).contains(&stored), "{stored} of 1000 were stored");
}

#[test]
fn a_stored_limit_range_has_violations_if_it_fails_a_pod_that_relies_on_it() {
    let (admin, mut rng) = (namespace("defaults"), Rng::with_seed(44));
    let (mut sound, mut broken) = (0, 0);
    for round in 0..400 {
        let mut limits = generate::limit_range(&mut rng, 0);
        // More containers would reach a Pod min, so that one container does not is no violation.
        for item in limits
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .filter(|item| item["type"] == "Pod")
        {
            item["min"]
                .as_object_mut()
                .into_iter()
                .flatten()
                .for_each(|(_, min)| *min = 0.into());
        }
        let violations = read::<LimitRange>(&limits).defaulted().violations();
        if violations.iter().any(Violation::is_rejected_by_kubernetes) {
            continue;
        }
        // The API server reads LimitRanges from a cache. A bound on a name that only this round has
        // shows it is current.
        let marker = format!("example.com/round-{round}");
        let items = limits.as_array_mut().unwrap();
        items.retain(|item| item["type"] != "PersistentVolumeClaim");
        items.push(json!({"type": "PersistentVolumeClaim", "min": {"storage": 0, &marker: 0}}));
        admin
            .apply(object(
                "LimitRange",
                "defaults",
                "range",
                &json!({"limits": limits}),
            ))
            .ok();
        let claim = object(
            "PersistentVolumeClaim",
            "defaults",
            "probe",
            &generate::claim(&mut Rng::with_seed(0)),
        );
        wait_until("the LimitRange applies", || {
            admin.dry_run().create(&claim).try_refused(403, &marker)
        });

        let bare = json!({"containers": [{"name": "bare", "image": "app"}]});
        let theirs = admin
            .dry_run()
            .create(object("Pod", "defaults", "bare", &bare));
        assert_eq!(
            violations.is_empty(),
            theirs.is_ok(),
            "{limits}\nours: {violations:?}\ntheirs: {}",
            theirs.message
        );
        *if theirs.is_ok() {
            &mut sound
        } else {
            &mut broken
        } += 1;
    }
    assert!(sound > 50 && broken > 50, "{sound} sound, {broken} broken");
}
