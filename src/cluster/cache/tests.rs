use super::*;
use crate::{
    environment::Namespace,
    grant::fixtures::list,
    kubernetes::ResourceName,
    ledger::Identity,
    quota::{ManagedObjectMeta, ManagedQuota},
};

fn namespace(name: &str, version: u64) -> Object {
    let id = Identity {
        name: name.into(),
        version,
        ..Identity::default()
    };
    Namespace {
        id,
        tenant: Some("payments".into()),
        ..Namespace::default()
    }
    .into()
}

fn versions(cache: &Cache) -> Vec<u64> {
    cache
        .read()
        .environments(&"payments".into())
        .map(|namespace| namespace.id.version)
        .collect()
}

#[test]
fn a_late_watch_does_not_undo_what_a_read_saw() {
    let cache = Cache::default();
    cache.put(namespace("a", 1));
    cache.observe(&namespace("a", 3));
    cache.put(namespace("a", 2));
    assert_eq!(versions(&cache), [3]);
}

#[test]
fn a_late_read_does_not_bring_back_what_the_watch_deleted() {
    let cache = Cache::default();
    cache.put(namespace("a", 1));
    cache.remove(&namespace("a", 2).id());
    cache.observe(&namespace("a", 1));
    assert_eq!(versions(&cache), [0; 0]);
}

#[test]
fn equal_amounts_are_kept_once_and_each_as_it_is_spelled() {
    let mut interner = Interner::default();
    let lists = ["1Gi", "1073741824", "1Gi"].map(|amount| {
        let mut amounts = list(&format!("limits.memory={amount}"));
        interner.share(&mut amounts);
        amounts
    });
    let spelled = lists
        .each_ref()
        .map(|it| it.amount(&ResourceName::LIMITS_MEMORY).to_string());
    assert_eq!(spelled, ["1Gi", "1073741824", "1Gi"]);
    drop(interner);
    assert_eq!(
        lists.each_ref().map(ResourceList::is_shared),
        [true, false, true]
    );
}

#[test]
fn only_so_much_is_kept_of_users_own_quotas() {
    let quota = |namespace: &str, name: &str, keys: usize| -> Object {
        let hard = (0..keys)
            .map(|key| (ResourceName::verbatim(&format!("count/k{key}")), 1.into()))
            .collect();
        let meta = ManagedObjectMeta {
            namespace: namespace.into(),
            name: name.into(),
            ..ManagedObjectMeta::default()
        };
        ManagedQuota {
            meta,
            hard,
            ..ManagedQuota::default()
        }
        .into()
    };
    let cache = Cache::default();
    let kept = |namespace: &str| {
        let (objects, namespace) = (cache.read(), namespace.into());
        let keys: usize = objects
            .within::<ManagedQuota>(&namespace)
            .map(|quota| quota.hard.len())
            .sum();
        (keys, objects.has_all_within(&namespace))
    };
    cache.put(quota("grown", "own", 10));
    assert_eq!(kept("grown"), (10, true));
    cache.put(quota("grown", "own", 2000));
    assert_eq!(kept("grown"), (0, false));

    for index in 0..10 {
        cache.put(quota("many", &format!("own-{index}"), 400));
    }
    assert_eq!(kept("many"), (800, false));

    cache.put(quota("namesake", "allot", 2000));
    assert_eq!(kept("namesake"), (0, true));
    assert!(
        cache
            .read()
            .managed::<ManagedQuota>(&"namesake".into())
            .is_some()
    );

    for index in 0..600 {
        cache.put(quota(&format!("wide-{index}"), "own", 800));
    }
    assert_eq!(
        [kept("wide-0"), kept("wide-599")],
        [(800, true), (0, false)]
    );
    cache.retain(Kind::ResourceQuota, &BTreeSet::new());
    assert_eq!(cache.read().foreign_weight(), 0);
}

#[test]
fn a_relist_replaces_everything_and_reports_only_what_changed_or_went() {
    let cache = Cache::default();
    cache.put(namespace("a", 8));
    cache.put(namespace("b", 9));
    cache.put(namespace("c", 1));
    assert_eq!(cache.take_changes().len(), 3);

    let listed = [namespace("a", 2), namespace("c", 1)];
    for object in &listed {
        cache.put_listed(object.clone());
    }
    cache.retain(Kind::Namespace, &listed.iter().map(Object::id).collect());
    assert_eq!(versions(&cache), [2, 1]);
    let now: Vec<_> = cache
        .take_changes()
        .iter()
        .map(|change| change.new.as_ref().map(Object::version))
        .collect();
    assert_eq!(now, [Some(2), None]);
}

#[test]
fn a_listed_object_is_the_caches_copy_only_if_the_two_are_equal() {
    let cache = Cache::default();
    cache.put(namespace("a", 1));
    let own = Arc::clone(cache.read().named::<Namespace>(&"a".into()).unwrap());
    let copy = |version| match cache.own_copy(namespace("a", version)) {
        Object::Namespace(copy) => (copy.id.version, Arc::ptr_eq(&copy, &own)),
        other => panic!("{other:?}"),
    };
    assert_eq!([copy(1), copy(2)], [(1, true), (2, false)]);
}
