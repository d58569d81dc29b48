//! Keeps a [`Cache`] filled from the API server's watches, for as long as it is polled.
//!
//! After a restore of etcd, the API server accepts a watch from a version that was lost, and sends
//! nothing until its own versions have passed that. What the restore undid is never sent at all.
//! But a restore takes the API servers down, so a watch is resumed only where it ran its full time,
//! and one that broke is followed by a new list.

use std::{
    collections::BTreeSet,
    pin::pin,
    time::{Duration, Instant},
};

use futures::{StreamExt, future::join_all};
use kube::core::{
    Request, WatchEvent,
    params::{ListParams, WatchParams},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use smol_str::SmolStr;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use super::{
    CALL_TIMEOUT, Kube, WARNINGS,
    list::{Listed, in_time},
    to_decode_error,
};
use crate::{
    admission::blocked::WarningEvent,
    api::{MANAGED_NAME, label},
    cluster::{Cache, Error, wire},
    snapshot::{Id, Kind, Object},
};

/// How long the API server is asked to keep one watch open. kube allows up to 294 s.
const WATCH_SECONDS: u32 = 290;

/// The pause after a failure. It doubles up to the longest, for as long as failures follow one
/// another.
const MIN_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(15);

/// A proxy may cut every watch short, and that must not cost a list each time: at most one in this
/// long.
const CUT_LIST_TIME: Duration = Duration::from_mins(10);

/// How often to look for an API that the cluster lacks, besides whenever an API server has
/// restarted.
const ABSENT_TIME: Duration = Duration::from_mins(1);

/// A user's own quota or LimitRange with more JSON than this is not worth reading, since the cache
/// would not keep it.
const MAX_FOREIGN_JSON_BYTES: usize = 512 << 10;

impl Kube {
    /// Follows these kinds, and sets `synced` once each has been listed. It outlasts any failure of
    /// the API server.
    pub async fn follow(&self, kinds: &[Kind], cache: &Cache, synced: &watch::Sender<bool>) {
        let progress = Progress {
            synced,
            kinds: kinds.len(),
            listed: <_>::default(),
            relisted: Notify::new(),
        };
        let follower = |kind| Follower {
            kube: self,
            cache,
            kind,
            progress: &progress,
            last_cut: None,
            absent: false,
        };
        join_all(kinds.iter().map(|&kind| follower(kind).run())).await;
    }
}

/// What the followers of all kinds share.
struct Progress<'a> {
    synced: &'a watch::Sender<bool>,
    kinds: usize,
    listed: parking_lot::Mutex<BTreeSet<Kind>>,
    /// Tenants were listed again, as they are after an API server has restarted.
    relisted: Notify,
}

impl Progress<'_> {
    fn note_listed(&self, kind: Kind) {
        let mut listed = self.listed.lock();
        let is_first = listed.insert(kind);
        if is_first && listed.len() == self.kinds {
            self.synced.send_replace(true);
        }
        if !is_first && kind == Kind::Tenant {
            self.relisted.notify_waiters();
        }
    }
}

/// Follows one kind.
struct Follower<'a> {
    kube: &'a Kube,
    cache: &'a Cache,
    kind: Kind,
    progress: &'a Progress<'a>,
    /// When a watch that was cut short last led to a list.
    last_cut: Option<Instant>,
    /// Whether the cluster lacked this kind at the last look.
    absent: bool,
}

/// How a watch ended, if not with an error.
enum End {
    /// It ran its full time.
    Completed,
    /// Its connection was closed before that.
    Cut,
    /// The API server no longer has the changes since its version.
    Expired,
}

impl Follower<'_> {
    async fn run(mut self) {
        let mut pause = MIN_BACKOFF;
        loop {
            let started = Instant::now();
            if let Err(error) = self.list_and_watch().await {
                tracing::warn!(
                    kind = self.kind.as_str(), %error, "the watch failed, and will be tried again"
                );
            }
            if started.elapsed() > MAX_BACKOFF * 4 {
                pause = MIN_BACKOFF;
            }
            // So that the replicas do not all list at once.
            sleep(pause.mul_f32(0.5 + fastrand::f32())).await;
            pause = MAX_BACKOFF.min(pause * 2);
        }
    }

    /// Returns when it is time for a new list.
    async fn list_and_watch(&mut self) -> Result<(), Error> {
        let mut listed = self.list_once_served().await?;
        loop {
            match self.watch(&mut listed).await? {
                End::Completed => {}
                End::Expired => return Ok(()),
                End::Cut if self.last_cut.is_some_and(|at| at.elapsed() < CUT_LIST_TIME) => {
                    if self.kube.current_version(&listed.path).await? < listed.version.parse().ok()
                    {
                        return Ok(());
                    }
                    sleep(MIN_BACKOFF).await;
                }
                End::Cut => {
                    self.last_cut = Some(Instant::now());
                    return Ok(());
                }
            }
        }
    }

    /// A kind that the cluster lacks has no objects, and holds up nothing.
    async fn list_once_served(&mut self) -> Result<Listed, Error> {
        let progress = self.progress;
        loop {
            let relisted = progress.relisted.notified();
            let listed = self.list().await?;
            progress.note_listed(self.kind);
            if listed.is_none() != self.absent {
                self.absent = listed.is_none();
                tracing::info!(
                    kind = self.kind.as_str(),
                    served = !self.absent,
                    "looked for an optional API"
                );
            }
            match listed {
                Some(listed) => return Ok(listed),
                None => drop(timeout(ABSENT_TIME, relisted).await),
            }
        }
    }

    async fn list(&self) -> Result<Option<Listed>, Error> {
        let params = ListParams {
            label_selector: self.label_selector(),
            field_selector: self.field_selector(),
            ..ListParams::default()
        };
        let mut found = BTreeSet::new();
        let take = |json: &str| {
            let id = Head::of(json)?.id(self.kind);
            if let Some(object) = self.read(&id, json) {
                self.cache.put_listed(object);
            }
            // What the cache did not keep must not pile up here.
            if self.cache.read().get(&id).is_some() {
                found.insert(id);
            }
            Ok(())
        };
        let listed = self.kube.each_of_kind(self.kind, "", params, take).await?;
        self.cache.retain(self.kind, &found);
        Ok(listed)
    }

    /// Takes the changes since the list's version, and moves that on.
    async fn watch(&self, listed: &mut Listed) -> Result<End, Error> {
        let params = WatchParams {
            label_selector: self.label_selector(),
            field_selector: self.field_selector(),
            ..WatchParams::default()
        };
        let request =
            Request::new(&listed.path).watch(&params.timeout(WATCH_SECONDS), &listed.version);
        let request = request.map_err(|error| Error::Refused(error.to_string()))?;
        let failed = |error: kube::Error| Error::Unavailable(error.to_string());

        let full_time = Duration::from_secs(WATCH_SECONDS.into());
        let started = Instant::now();
        let events = in_time(self.kube.client.request_events::<Box<RawValue>>(request)).await?;
        let mut events = pin!(events.map_err(failed)?);
        loop {
            let time_left = (full_time + CALL_TIMEOUT).saturating_sub(started.elapsed());
            let Ok(event) = timeout(time_left, events.next()).await else {
                return Err(Error::Unavailable("the watch went silent".into()));
            };
            listed.version = match event.transpose().map_err(failed)? {
                Some(WatchEvent::Added(json) | WatchEvent::Modified(json)) => {
                    let head = Head::of(json.get()).map_err(to_decode_error)?;
                    if let Some(object) = self.read(&head.id(self.kind), json.get()) {
                        self.cache.put(object);
                    }
                    head.resource_version
                }
                Some(WatchEvent::Deleted(json)) => {
                    let head = Head::of(json.get()).map_err(to_decode_error)?;
                    self.cache.remove(&head.id(self.kind));
                    head.resource_version
                }
                Some(WatchEvent::Bookmark(bookmark)) => bookmark.metadata.resource_version,
                Some(WatchEvent::Error(status)) if status.code == 410 => return Ok(End::Expired),
                Some(WatchEvent::Error(status)) => return Err(Error::Unavailable(status.message)),
                // The two machines' clocks may run at slightly different rates.
                None if started.elapsed().abs_diff(full_time) < Duration::from_secs(5) => {
                    return Ok(End::Completed);
                }
                None => return Ok(End::Cut),
            };
        }
    }

    /// An object that cannot be read stalls no list.
    fn read(&self, id: &Id, json: &str) -> Option<Object> {
        if id.kind == Kind::Event {
            if serde_json::from_str(json).is_ok_and(|it: WarningEvent| it.is_refusal()) {
                self.cache.record_refusal(&id.namespace);
            }
            return None;
        }
        if Kind::RBAC.contains(&id.kind) {
            // Anyone can put the label on a binding of their own.
            if id.kept_for().is_none() && *id != Id::owner_role() {
                return None;
            }
        } else if !id.namespace.is_empty()
            && id.name != MANAGED_NAME
            && json.len() > MAX_FOREIGN_JSON_BYTES
        {
            self.cache.leave_out(id);
            return None;
        }
        let skipped = |error: &serde_json::Error| {
            tracing::error!(
                kind = id.kind.as_str(), name = %id.name, %error, "an object cannot be read"
            );
        };
        wire::parse_object(id.kind, json).inspect_err(skipped).ok()
    }

    /// No selector can pick Events by their message, and operators choose their own reasons.
    fn field_selector(&self) -> Option<String> {
        (self.kind == Kind::Event).then(|| WARNINGS.to_owned())
    }

    fn label_selector(&self) -> Option<String> {
        match self.kind {
            Kind::Namespace => Some(label::TENANT.to_owned()),
            kind if Kind::RBAC.contains(&kind) => Some(label::OWNERS.to_owned()),
            _ => None,
        }
    }
}

/// What a watch needs of any object's metadata.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Head {
    name: SmolStr,
    namespace: SmolStr,
    resource_version: String,
}

impl Head {
    fn of(json: &str) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Outer {
            metadata: Head,
        }
        serde_json::from_str(json).map(|outer: Outer| outer.metadata)
    }

    fn id(&self, kind: Kind) -> Id {
        Id {
            kind,
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }
}
