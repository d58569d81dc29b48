//! The API server: admission, storage, and the watches that follow. Every write passes the checker
//! as it lands.

use std::{fmt, sync::Arc, time::Duration};

use allotment::{
    api::label,
    cluster::{Error, Write, wire},
    snapshot::{Id, Kind, Object},
    webhook::Phase,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{checker::Writer, faults::Fault, replica::CONTROLLER, trace::TraceEntry, world::World};

/// The life of a hold, to tell which writes outlast theirs.
const HOLD: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// It is admitted even if the object exists, and only then found to be a duplicate.
    Create,
    /// It is admitted again after each conflict.
    Patch,
    /// A patch that names the version.
    PatchAt(u64),
    Delete,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub user: &'static str,
    pub verb: Verb,
    pub id: Id,
    /// A JSON merge patch, for a create too.
    pub patch: Value,
    pub dry_run: bool,
}

#[derive(Debug)]
pub enum Rejection {
    Refused(Status),
    /// The object exists, does not exist, or is at another version.
    Conflict,
    /// A webhook or the storage did not answer.
    Failed,
}

#[derive(Debug, Deserialize)]
pub struct Status {
    pub code: u16,
    pub message: String,
    #[serde(default)]
    pub details: Value,
}

#[derive(Deserialize)]
struct Response {
    status: Option<Status>,
    patch: Option<String>,
}

impl World {
    /// Takes a request through the webhooks to storage.
    pub async fn serve(self: &Arc<Self>, request: &Request) -> Result<Option<Object>, Rejection> {
        let Request { verb, id, .. } = request;
        loop {
            let old = if *verb == Verb::Create {
                None
            } else {
                Some(self.document(id).ok_or(Rejection::Conflict)?)
            };
            let version = if old.is_some() { self.version(id) } else { 0 };
            if matches!(verb, Verb::PatchAt(at) if *at != version) {
                return Err(Rejection::Conflict);
            }
            let mut new =
                (*verb != Verb::Delete).then(|| self.patched(id, old.clone(), &request.patch));
            self.admit(request, old.as_ref(), &mut new).await?;
            if request.dry_run {
                return Ok(None);
            }

            let lateness = self.latency(Fault::LateWrite);
            self.time.sleep(lateness).await;
            if self.sample_fault(Fault::Loss).is_some() {
                self.count_event("an admitted write never lands");
                return Err(Rejection::Failed);
            }
            if self.version(id) == version {
                if lateness > HOLD {
                    self.count_event("an admitted write lands after its hold");
                }
                // A write that changes nothing keeps its version.
                return Ok(if new == old {
                    self.stored(id)
                } else {
                    self.put(request.user, id, new)
                });
            }
            if *verb == Verb::Create {
                self.count_event("a duplicate create");
                return Err(Rejection::Conflict);
            }
            self.count_event("a request is admitted again");
        }
    }

    /// The object with a merge patch applied, or a new one.
    pub fn patched(&self, id: &Id, old: Option<Value>, patch: &Value) -> Value {
        let mut new = old.unwrap_or_else(|| {
            let (uid, created) = (
                self.sample_range(0..i64::MAX).to_string(),
                format!("{:.0}", self.time.time_of_day()),
            );
            let mut new =
                json!({"metadata": {"name": id.name, "uid": uid, "creationTimestamp": created}});
            if !id.namespace.is_empty() {
                new["metadata"]["namespace"] = id.namespace.as_str().into();
            }
            new
        });
        let spec = new.get("spec").cloned();
        json_patch::merge(&mut new, patch);
        if new.get("spec") != spec.as_ref() {
            new["metadata"]["generation"] =
                (new["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
        }
        new
    }

    /// Calls the webhooks that the chart would have called.
    async fn admit(
        &self,
        request: &Request,
        old: Option<&Value>,
        new: &mut Option<Value>,
    ) -> Result<(), Rejection> {
        let kind = request.id.kind;
        for phase in [Phase::Mutate, Phase::Validate] {
            let differs = |pointer| {
                old.map(|old| old.pointer(pointer)) != new.as_ref().map(|new| new.pointer(pointer))
            };
            let labelled = old
                .into_iter()
                .chain(&*new)
                .any(|it| !it["metadata"]["labels"][label::TENANT].is_null());
            let matches = match kind {
                Kind::Namespace => {
                    labelled && (differs("/metadata/labels") || differs("/metadata/annotations"))
                }
                Kind::Loan => differs("/spec") && (phase == Phase::Validate || new.is_some()),
                _ => phase == Phase::Validate && differs("/spec"),
            };
            if !matches {
                continue;
            }
            match self
                .call_webhook(phase, &review(request, old, new.as_ref()))
                .await
            {
                Ok(Some(patch)) => {
                    json_patch::patch(new.as_mut().unwrap(), &patch).expect("the patch applies");
                }
                Ok(None) => {}
                Err(Rejection::Failed) if kind == Kind::CapacityPool => {}
                Err(rejection) => return Err(rejection),
            }
        }
        Ok(())
    }

    /// Sends a review to any replica, and returns its patch.
    pub async fn call_webhook(
        &self,
        phase: Phase,
        request: &str,
    ) -> Result<Option<json_patch::Patch>, Rejection> {
        #[derive(Deserialize)]
        struct Envelope {
            response: Response,
        }
        self.delay(Fault::Stall).await;
        let replica = Some(self.replicas.lock().clone())
            .filter(|up| !up.is_empty())
            .map(|up| self.pick(&up));
        let body = format!(
            r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{request}}}"#
        );
        let answer = replica
            .ok_or(Rejection::Failed)?
            .review(phase, body)
            .await
            .ok_or(Rejection::Failed)?;
        let Response { status, patch } = serde_json::from_slice::<Envelope>(&answer)
            .unwrap()
            .response;
        let patch = patch
            .map(|patch| serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap());
        status.map_or(Ok(patch), |status| Err(Rejection::Refused(status)))
    }

    /// Carries out one of the controller's writes.
    pub async fn write(
        self: &Arc<Self>,
        by: impl fmt::Display,
        write: Write,
    ) -> Result<Option<Object>, Error> {
        let (id, version) = write.target();
        let patch: Value = match &write {
            Write::Regrant(..) | Write::Ungate(_) | Write::Publish(..) | Write::LabelEnded(..) => {
                serde_json::from_slice(write.to_request().unwrap().body()).unwrap()
            }
            Write::DefaultPool if self.version(&id) == 0 => {
                let pool = self.patched(&id, None, &json!({"spec": {"shortagePolicy": "Warn"}}));
                return Ok(self.put(CONTROLLER, &id, Some(pool)));
            }
            _ => {
                return self
                    .write_unreviewed(by, write)
                    .inspect_err(|_| self.count_event("a conflict"));
            }
        };
        assert_eq!(patch["metadata"]["resourceVersion"], version.to_string());
        let request = Request {
            user: CONTROLLER,
            verb: Verb::PatchAt(version),
            id,
            patch,
            dry_run: false,
        };
        self.serve(&request)
            .await
            .map_err(|rejection| match rejection {
                Rejection::Conflict => Error::CONFLICT,
                Rejection::Refused(status) if status.code != 429 => Error::Refused(status.message),
                _ => Error::Unavailable("a webhook or the storage failed".into()),
            })
    }

    fn write_unreviewed(
        self: &Arc<Self>,
        by: impl fmt::Display,
        write: Write,
    ) -> Result<Option<Object>, Error> {
        let (id, version) = write.target();
        if version == 0 && !id.namespace.is_empty() {
            self.accepts_content(&id.namespace)?;
        }
        if let Write::Quota(quota_write) = &write {
            return self.write_quota(by, &write, &quota_write.observed);
        }
        let mut stored = self.store.apply(write)?;
        if matches!(id.kind, Kind::Tenant | Kind::CapacityPool | Kind::Loan) {
            self.documents
                .lock()
                .get_mut(&id)
                .unwrap()
                .as_object_mut()
                .unwrap()
                .remove("status");
            if self.encodes_statuses {
                let decoded =
                    wire::parse_object(id.kind, &self.document(&id).unwrap().to_string()).unwrap();
                stored = self.store.update(&id, |_| Ok(Some(decoded)))?;
            }
        }
        self.publish(by, Writer::Other, &id, stored.as_ref());
        Ok(stored)
    }

    /// Stores a document or removes any object, past all admission.
    pub fn put(self: &Arc<Self>, by: &str, id: &Id, document: Option<Value>) -> Option<Object> {
        if by == CONTROLLER {
            return self.store_document("allot", Writer::Allotment, id, document);
        }
        self.store_document(by, Writer::Other, id, document)
    }

    pub fn store_document(
        self: &Arc<Self>,
        by: impl fmt::Display,
        writer: Writer,
        id: &Id,
        document: Option<Value>,
    ) -> Option<Object> {
        let decode = |document: &Value| wire::parse_object(id.kind, &document.to_string()).unwrap();
        let object = document.as_ref().map(decode);
        if let Some(document) = document {
            self.documents.lock().insert(id.clone(), document);
        }
        let stored = self.store.update(id, |_| Ok(object)).unwrap();
        self.publish(by, writer, id, stored.as_ref());
        stored
    }

    fn publish(
        self: &Arc<Self>,
        by: impl fmt::Display,
        writer: Writer,
        id: &Id,
        object: Option<&Object>,
    ) {
        self.log(format_args!("{by} stores {}", TraceEntry(id, object)));
        self.count_event("writes");
        if object.is_none() {
            self.documents.lock().remove(id);
        }
        *self.last_write.lock() = self.time.now();
        self.checker
            .lock()
            .observe(writer, id, object, self.documents.lock().get(id));
        for replica in self.replicas.lock().iter() {
            replica.notify(id, object);
        }
        self.record_history(object);
        if id.kind == Kind::ResourceQuota {
            self.sync_quota_soon(&id.namespace);
        }
    }

    pub fn stored(&self, id: &Id) -> Option<Object> {
        self.store.read().get(id).cloned()
    }

    fn version(&self, id: &Id) -> u64 {
        self.store.read().get(id).map_or(0, Object::version)
    }

    /// The whole object, as a review would carry it.
    pub fn document(&self, id: &Id) -> Option<Value> {
        let (mut document, object) = (self.documents.lock().get(id)?.clone(), self.stored(id)?);
        document["metadata"]["resourceVersion"] = object.version().to_string().into();
        match object {
            // The store assigns a quota's uid.
            Object::Quota(it) => document["metadata"]["uid"] = it.uid.to_string().into(),
            _ if document.get("status").is_some() => {}
            Object::Loan(it) => document["status"] = json!(it.status),
            Object::Account(it) if it.stored.stamp != <_>::default() => {
                document["status"] = it.encode_status().unwrap();
            }
            _ => {}
        }
        Some(document)
    }
}

/// The `request` of an AdmissionReview.
fn review(request: &Request, old: Option<&Value>, new: Option<&Value>) -> String {
    let Request {
        user,
        verb,
        id: Id { kind, name, .. },
        dry_run,
        ..
    } = request;
    let group = if *kind == Kind::Namespace {
        ""
    } else {
        "allot.dev"
    };
    let operation = match verb {
        Verb::Create => "CREATE",
        Verb::Patch | Verb::PatchAt(_) => "UPDATE",
        Verb::Delete => "DELETE",
    };
    let [old, new] = [old, new].map(|object| serde_json::to_string(&object).unwrap());
    format!(
        r#"{{"uid":"1","kind":{{"group":"{group}","kind":"{}"}},"operation":"{operation}","name":"{name}",
        "userInfo":{{"username":"{user}"}},"dryRun":{dry_run},"object":{new},"oldObject":{old}}}"#,
        kind.as_str()
    )
}
