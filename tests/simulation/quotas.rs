//! The API server's storage of ResourceQuotas. They are kept as JSON: a write is the request that
//! the real client sends, and a read goes through the real client's decoder.

use std::{fmt, sync::Arc};

use allotment::{
    cluster::{Error, Write},
    kubernetes::ResourceList,
    quota::{ManagedQuota, QuotaUpdate},
    snapshot::{Id, Kind, Object},
};
use hyper::Method;
use json_patch::{Patch, PatchOperation};
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::{checker::Writer, world::World};

impl World {
    pub fn get_quota(&self, namespace: &SmolStr) -> Option<Arc<ManagedQuota>> {
        self.store.read().managed(namespace).cloned()
    }

    /// Executes one of the controller's writes of a quota.
    pub fn write_quota(
        self: &Arc<Self>,
        by: impl fmt::Display,
        write: &Write,
        observed: &ManagedQuota,
    ) -> Result<Option<Object>, Error> {
        let (id, request) = (write.target().0, write.to_request().unwrap());
        let old = self.document(&id);
        let new = match (request.method(), &old) {
            (&Method::POST, None) => {
                let content = serde_json::from_slice(request.body()).unwrap();
                self.patched(&id, None, &content)
            }
            (&Method::POST, Some(_)) | (_, None) => return Err(Error::CONFLICT),
            (method, Some(old)) => {
                assert_eq!(method, Method::PATCH);
                let patch = serde_json::from_slice(request.body()).unwrap();
                // The client reads the quota to tell a failed `test` from a refusal.
                apply_patch(old.clone(), &patch).map_err(|error| {
                    match self.get_quota(&id.namespace) {
                        Some(stored) if stored.has_revision_of(observed) => {
                            panic!(
                                "the patch {patch} fails on the observed revision {old}: {error}"
                            )
                        }
                        _ => Error::CONFLICT,
                    }
                })?
            }
        };
        if let Some(old) = &old {
            if new["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"] {
                return Err(Error::CONFLICT);
            }
            if new == *old {
                return Ok(self.stored(&id));
            }
        }
        let writer = if is_quota_replacement(write) {
            Writer::Allotment
        } else {
            Writer::Other
        };
        Ok(self.store_document(by, writer, &id, Some(new)))
    }

    /// Sets `status.used`, and with `syncs_hard` copies `spec.hard` to `status.hard`.
    pub fn set_quota_status(
        self: &Arc<Self>,
        namespace: &SmolStr,
        used: &ResourceList,
        syncs_hard: bool,
    ) {
        let id = Id::managed(Kind::ResourceQuota, namespace);
        let mut document = self.document(&id).unwrap();
        document["status"]["used"] = json!(used);
        if syncs_hard {
            document["status"]["hard"] = document["spec"]["hard"].clone();
        }
        self.put("kubernetes", &id, Some(document));
    }
}

/// Applies a JSON patch as the API server does: a `test` of null passes for an absent key.
fn apply_patch(mut document: Value, patch: &Patch) -> Result<Value, json_patch::PatchError> {
    for operation in patch.iter() {
        if let PatchOperation::Test(test) = operation
            && test.value.is_null()
            && document.pointer(test.path.as_str()).is_none()
        {
            continue;
        }
        json_patch::patch(&mut document, std::slice::from_ref(operation))?;
    }
    Ok(document)
}

/// Whether a write sets a quota's spec.
pub fn is_quota_replacement(write: &Write) -> bool {
    matches!(write, Write::Quota(it) if matches!(it.update, QuotaUpdate::Replace(_)))
}

/// Whether a write sets a quota's stamp and nothing else, as Settle's does.
pub fn is_stamp(write: &Write) -> bool {
    matches!(write, Write::Quota(it) if matches!(it.update, QuotaUpdate::Stamp(_)))
}
