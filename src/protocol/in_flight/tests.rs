use super::*;
use crate::{grant::fixtures::list, quota::ManagedObjectMeta};

/// A quota of `hard` CPUs, whose versions are told apart by what is used.
fn quota(hard: u64, used: u64) -> Arc<ManagedQuota> {
    let cpus = |count| list(&format!("limits.cpu={count}"));
    Arc::new(ManagedQuota {
        meta: ManagedObjectMeta {
            version: used + 1,
            ..ManagedObjectMeta::default()
        },
        hard: cpus(hard),
        enforced: cpus(hard),
        used: cpus(used),
        ..ManagedQuota::default()
    })
}

/// How many pods of one CPU pass at this millisecond.
fn passes(admission_state: &NamespaceAdmissionState, times: u32, millis: u64) -> usize {
    let (pod, now) = (list("limits.cpu=1"), Duration::from_millis(millis));
    let elastic = Elastic {
        keys: pod.names().cloned().collect(),
        max: ResourceList::default(),
    };
    std::iter::from_fn(|| {
        admission_state
            .try_admit(&pod, &elastic, times, now)
            .then_some(())
    })
    .count()
}

#[test]
fn a_burst_takes_one_share_of_the_room_until_it_is_quiet_whoever_is_charged() {
    let admission_state = NamespaceAdmissionState::new(&quota(18, 0));
    assert_eq!(passes(&admission_state, SHARES, 0), 6);
    admission_state.observe(&quota(18, 6), Duration::from_millis(10));
    assert_eq!(passes(&admission_state, SHARES, 20), 0);
    assert_eq!(passes(&admission_state, 1, 40), 0);
    assert_eq!(passes(&admission_state, SHARES, 260), 4);
}

#[test]
fn pods_that_come_one_by_one_take_all_the_room_at_once() {
    let admission_state = NamespaceAdmissionState::new(&quota(2, 0));
    let pod = list("limits.cpu=1");
    let elastic = Elastic {
        keys: pod.names().cloned().collect(),
        max: ResourceList::default(),
    };
    for used in 1..=2 {
        assert!(admission_state.try_admit(&pod, &elastic, 1, Duration::ZERO));
        admission_state.observe(&quota(2, used), Duration::ZERO);
    }
    assert_eq!(passes(&admission_state, 1, 0), 0);
}
