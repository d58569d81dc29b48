//! How much of users' own ResourceQuotas and LimitRanges the cache keeps. Anyone with a namespace
//! can make any number of them, of a megabyte each, and all that they serve is to spare a
//! workload's review some reads.

use std::sync::Arc;

use smol_str::SmolStr;

use super::{Object, ObjectStore};
use crate::{
    api::MANAGED_NAME,
    environment::Limits,
    kubernetes::{LimitField, LimitItem, LimitRange, ResourceList},
    quota::{ManagedObjectMeta, ManagedQuota},
};

/// The most bytes that are kept for one namespace. An ordinary quota takes about 2 KiB.
const MAX_NAMESPACE_BYTES: usize = 64 << 10;

/// The same for the whole cluster.
const MAX_TOTAL_BYTES: usize = 32 << 20;

/// About what an object takes in memory before its amounts, and an amount before its name.
const OBJECT_BYTES: usize = 512;
const AMOUNT_BYTES: usize = 64;

/// About how many bytes of memory this takes if it is a user's own quota or LimitRange, and
/// otherwise 0.
pub(crate) fn estimate_bytes(object: &Object) -> usize {
    match object {
        Object::Quota(quota) if quota.meta.name != MANAGED_NAME => quota_bytes(quota),
        Object::Limits(limits) if limits.meta.name != MANAGED_NAME => limits_bytes(limits),
        _ => 0,
    }
}

/// Whether there is room to add this object, or to replace its older version.
pub(crate) fn has_room(objects: &ObjectStore, object: &Object) -> bool {
    let added = estimate_bytes(object);
    if added == 0 {
        return true;
    }
    let id = object.id();
    let replaced = objects.get(&id).map_or(0, estimate_bytes);
    weight_within(objects, &id.namespace) + added <= MAX_NAMESPACE_BYTES + replaced
        && objects.foreign_weight() + added <= MAX_TOTAL_BYTES + replaced
}

/// Empties an outsize object that is called `allot` and is not Allotment's. The controller must
/// know that it is there, but would only overwrite it.
pub(crate) fn empty_if_outsize(object: &mut Object) {
    let is_namesake = |meta: &ManagedObjectMeta| meta.name == MANAGED_NAME && meta.payer.is_none();
    let plain = |meta: &ManagedObjectMeta| ManagedObjectMeta {
        overridden: None,
        ..meta.clone()
    };
    match object {
        Object::Quota(quota)
            if is_namesake(&quota.meta) && quota_bytes(quota) > MAX_NAMESPACE_BYTES =>
        {
            *quota = Arc::new(ManagedQuota {
                meta: plain(&quota.meta),
                scoped: quota.scoped,
                ..ManagedQuota::default()
            });
        }
        Object::Limits(limits)
            if is_namesake(&limits.meta) && limits_bytes(limits) > MAX_NAMESPACE_BYTES =>
        {
            *limits = Arc::new(Limits {
                meta: plain(&limits.meta),
                items: None,
            });
        }
        _ => {}
    }
}

fn weight_within(objects: &ObjectStore, namespace: &SmolStr) -> usize {
    let quotas = objects
        .within::<ManagedQuota>(namespace)
        .cloned()
        .map(Object::Quota);
    let limits = objects
        .within::<Limits>(namespace)
        .cloned()
        .map(Object::Limits);
    quotas
        .chain(limits)
        .map(|object| estimate_bytes(&object))
        .sum()
}

fn quota_bytes(quota: &ManagedQuota) -> usize {
    marks_bytes(&quota.meta)
        + list_bytes(&quota.hard)
        + list_bytes(&quota.enforced)
        + list_bytes(&quota.used)
}

fn limits_bytes(limits: &Limits) -> usize {
    let item_bytes = |item: &LimitItem| {
        let amounts: usize = LimitField::ALL
            .into_iter()
            .map(|field| list_bytes(item.get(field)))
            .sum();
        OBJECT_BYTES + amounts
    };
    let items: usize = limits
        .items
        .iter()
        .flat_map(LimitRange::items)
        .map(item_bytes)
        .sum();
    marks_bytes(&limits.meta) + items
}

fn marks_bytes(meta: &ManagedObjectMeta) -> usize {
    let annotations: usize = meta
        .payer
        .iter()
        .chain(&meta.overridden)
        .map(SmolStr::len)
        .sum();
    OBJECT_BYTES + meta.name.len() + annotations
}

fn list_bytes(list: &ResourceList) -> usize {
    list.names()
        .map(|name| AMOUNT_BYTES + name.as_str().len())
        .sum()
}
