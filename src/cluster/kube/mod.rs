//! The real API server.

mod access;
mod client;
mod inventory;
mod list;
mod lookup;
mod quota_patch;
mod requests;
mod server_version;
mod watch;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client,
    core::{Request, params::ListParams},
};
use serde::de::Error as _;
use serde_json::json;
use smol_str::SmolStr;

pub use self::{
    client::{connect, root_cause},
    list::PAGE_SIZE,
};
use self::{list::Listed, server_version::CachedVersion};
use super::{
    Cluster, Error, Event, Lookup, Query, Receiver, User, Visitor, Write,
    wire::{
        Metadata, {self},
    },
};
use crate::{
    admission::{Verb, inventory::Inventory},
    api::{GROUP, MANAGED_NAME, label},
    kubernetes::{ResourceList, ServerVersion, device::DeviceClaimObject},
    ledger::AccountId,
    quota::ManagedQuota,
    snapshot::{Id, Kind, Object},
};

/// kube's client would wait for ever. This is longer than any review, and well within the life of a
/// hold.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

/// The most JSON that a review reads of one namespace's quotas, or of its LimitRanges.
const MAX_NAMESPACE_LIST_BYTES: usize = 2 << 20;

/// The API server passes these on from etcd and from its gRPC client, with the code 500.
const TOO_LARGE: [&str; 2] = ["request is too large", "message larger than max"];

/// Selects the Events that may tell of a refusal.
const WARNINGS: &str = "type=Warning";

type HttpRequest = hyper::Request<Vec<u8>>;

/// A [`Cluster`] behind a client.
#[derive(Clone)]
pub struct Kube {
    client: Client,
    cached_version: Arc<parking_lot::Mutex<CachedVersion>>,
}

impl Kube {
    /// The client must not retry by itself: see [`connect`].
    pub fn new(client: Client) -> Self {
        Self {
            client,
            cached_version: Arc::default(),
        }
    }

    /// Sends one request, and returns the answer's body; `None` if the object, or its namespace,
    /// does not exist.
    async fn call(
        &self,
        request: Result<HttpRequest, kube::core::request::Error>,
    ) -> Result<Option<String>, Error> {
        let request = request.map_err(|error| Error::Refused(error.to_string()))?;
        let path = request.uri().path().to_owned();
        let answer = tokio::time::timeout(CALL_TIMEOUT, self.client.request_text(request)).await;
        match answer.map_err(|_| {
            Error::Unavailable(format!("nothing came in {} s", CALL_TIMEOUT.as_secs()))
        })? {
            Ok(body) => Ok(Some(body)),
            Err(kube::Error::Api(status)) => match status.code {
                // An API server that is starting gives a bare 404 for every custom resource, which
                // is no "absent".
                404 if status.is_not_found()
                    && status.details.as_ref().is_some_and(|d| !d.name.is_empty()) =>
                {
                    Ok(None)
                }
                404 => Err(self.not_served(&path).await),
                409 => Err(Error::CONFLICT),
                400 | 403 | 413 | 422 => Err(Error::Refused(status.message)),
                500 if TOO_LARGE.iter().any(|words| status.message.contains(words)) => {
                    Err(Error::Refused(status.message))
                }
                _ => Err(Error::Unavailable(status.message)),
            },
            Err(error) => Err(Error::Unavailable(error.to_string())),
        }
    }

    /// A failed `test` in a patch is a 422 that names no cause, so only a read tells a conflict from
    /// a refusal.
    async fn classify_quota_refusal(
        &self,
        observed: &ManagedQuota,
        refusal: Error,
    ) -> Result<Error, Error> {
        if observed.fencing_token().is_none() {
            return Ok(refusal);
        }
        let id = Id::managed(Kind::ResourceQuota, &observed.meta.namespace);
        Ok(match self.get(&id).await? {
            Some(Object::Quota(stored)) if stored.has_revision_of(observed) => refusal,
            _ => Error::CONFLICT,
        })
    }

    /// Why a path is not served: for good if it is one of Allotment's kinds and its definition is
    /// gone, and else for the moment.
    async fn not_served(&self, path: &str) -> Error {
        let for_now = Error::Unavailable(format!("it does not serve {path}"));
        let Some(rest) = path.strip_prefix("/apis/allot.dev/v1/") else {
            return for_now;
        };
        let name = format!("{}.{GROUP}", rest.split('/').next().unwrap_or_default());
        let definitions = Api::<CustomResourceDefinition>::all(self.client.clone());
        match tokio::time::timeout(CALL_TIMEOUT, definitions.get_metadata_opt(&name)).await {
            Ok(Ok(None)) => Error::Refused(format!(
                "the CustomResourceDefinition {name} is gone: install the chart again"
            )),
            _ => for_now,
        }
    }

    /// Passes each object of a kind to `each`. `None` if the kind is one that a cluster may lack,
    /// and this one does.
    async fn each_of_kind(
        &self,
        kind: Kind,
        namespace: &str,
        params: ListParams,
        each: impl FnMut(&str) -> Result<(), serde_json::Error>,
    ) -> Result<Option<Listed>, Error> {
        match kind {
            Kind::DeviceClass | Kind::ResourceSlice => {
                self.each_in_device_api(kind.plural(), params, each).await
            }
            _ => self
                .each_at(&get_collection_path(kind, namespace), params, each)
                .await
                .map(Some),
        }
    }

    /// What the ResourceClaims in a namespace are charged.
    async fn device_usage(&self, namespace: &str) -> Result<ResourceList, Error> {
        let pairs = self.fetch_charged_pairs().await?;
        let mut sum = ResourceList::default();
        let mut add = |json: &str| {
            serde_json::from_str(json)
                .map(|claim: DeviceClaimObject| sum.add(&claim.compute_usage(&pairs)))
        };
        self.look_up(Lookup::DeviceClaims { namespace }, &mut add)
            .await?;
        Ok(sum)
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
fn to_decode_error(error: serde_json::Error) -> Error {
    Error::Unavailable(format!("its answer cannot be read: {error}"))
}

/// The path of a kind's objects in one namespace or, if that is empty, in all.
fn get_collection_path(kind: Kind, namespace: &str) -> String {
    let (version, plural) = (kind.api_version(), kind.plural());
    let root = if version.contains('/') { "apis" } else { "api" };
    if namespace.is_empty() {
        format!("/{root}/{version}/{plural}")
    } else {
        format!("/{root}/{version}/namespaces/{namespace}/{plural}")
    }
}

#[async_trait]
impl Cluster for Kube {
    async fn get(&self, id: &Id) -> Result<Option<Object>, Error> {
        let request = Request::new(get_collection_path(id.kind, &id.namespace))
            .get(&id.name, &<_>::default());
        self.call(request)
            .await?
            .map(|json| wire::parse_object(id.kind, &json).map_err(to_decode_error))
            .transpose()
    }

    async fn list(&self, query: &Query, each: &mut Receiver<'_>) -> Result<(), Error> {
        let of =
            |tenant: &SmolStr| ListParams::default().labels(&format!("{}={tenant}", label::TENANT));
        let managed = format!("metadata.name={MANAGED_NAME}");
        let (kind, params) = match query {
            Query::Tenants => (Kind::Tenant, ListParams::default()),
            Query::Pools => (Kind::CapacityPool, ListParams::default()),
            Query::OpenLoans => (
                Kind::Loan,
                ListParams::default().labels(&format!("!{}", label::ENDED)),
            ),
            Query::LentQuotas => (
                Kind::ResourceQuota,
                ListParams::default().labels(label::LENT).fields(&managed),
            ),
            Query::Nodes => (Kind::Node, ListParams::default()),
            Query::DeviceClasses => (Kind::DeviceClass, ListParams::default()),
            Query::ResourceSlices => (Kind::ResourceSlice, ListParams::default()),
            Query::Environments(tenant) => (Kind::Namespace, of(tenant)),
            Query::Quotas(tenant) => (Kind::ResourceQuota, of(tenant).fields(&managed)),
            Query::Within(kind, _) => (*kind, ListParams::default()),
        };
        let namespace = if let Query::Within(_, namespace) = query {
            namespace
        } else {
            ""
        };
        let mut bytes = 0;
        self.each_of_kind(kind, namespace, params, |json| {
            bytes += json.len();
            if matches!(query, Query::Within(..)) && bytes > MAX_NAMESPACE_LIST_BYTES {
                let (plural, most) = (kind.plural(), MAX_NAMESPACE_LIST_BYTES >> 20);
                return Err(serde_json::Error::custom(format!(
                    "the namespace has more than {most} MiB of {plural}"
                )));
            }
            wire::parse_object(kind, json).map(&mut *each)
        })
        .await
        .map(drop)
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, Error> {
        let json = match (self.call(requests::write(&write)).await, &write) {
            (Err(refusal @ Error::Refused(_)), Write::Quota(write)) => {
                return Err(self
                    .classify_quota_refusal(&write.observed, refusal)
                    .await?);
            }
            (result, _) => result?.ok_or(Error::CONFLICT)?,
        };
        // An account was stored as it was sent, and reading a large ledger back would cost more
        // than writing it.
        let stored = |account: Object| {
            Metadata::of(&json).map(|metadata| account.at_version(metadata.version()))
        };
        let object = match write {
            Write::Delete(id, _) => {
                let deleted = Metadata::of(&json).map_err(to_decode_error)?;
                if deleted
                    .finalizers
                    .as_ref()
                    .is_some_and(|finalizers| !finalizers.is_empty())
                {
                    self.call(requests::finalize(&id, deleted.version()))
                        .await?;
                }
                return Ok(None);
            }
            Write::Account(account) => stored(Object::Account(account)),
            other => wire::parse_object(other.target().0.kind, &json),
        };
        object.map(Some).map_err(to_decode_error)
    }

    async fn usage(&self, namespace: &str) -> Result<ResourceList, Error> {
        Ok(self.charged_objects(namespace).await?.used().clone())
    }

    async fn inventory(&self, namespace: &str) -> Result<Inventory, Error> {
        let mut inventory = self.charged_objects(namespace).await?;
        self.add_templates(namespace, &mut inventory).await?;
        Ok(inventory)
    }

    async fn fetch_server_version(&self) -> ServerVersion {
        self.refresh_server_version().await
    }

    async fn look_up(&self, lookup: Lookup<'_>, visit: &mut Visitor<'_>) -> Result<(), Error> {
        self.find(lookup, visit).await
    }

    async fn allows(&self, user: &User, verb: Verb, account: &AccountId) -> Result<bool, Error> {
        let attributes = json!({
            "group": GROUP, "resource": account.plural(), "verb": verb.as_str(), "name": account.name()
        });
        self.is_authorized(user, attributes).await
    }

    async fn is_admin(&self, user: &User) -> Result<bool, Error> {
        let attributes =
            json!({"group": GROUP, "resource": Kind::Tenant.plural(), "verb": "patch"});
        self.is_authorized(user, attributes).await
    }

    async fn can_bind(&self, user: &User, namespace: &str, role: &str) -> Result<bool, Error> {
        self.check_bind_permission(user, namespace, role).await
    }

    async fn announce(&self, event: Event) -> Result<(), Error> {
        match self.call(requests::event(&event)).await {
            Ok(_) | Err(Error::CONFLICT) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
