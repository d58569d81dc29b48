//! The CA that the replicas share in a Secret, and its place in the webhook configurations.
//!
//! Every replica runs the same steps, and each write is a compare-and-swap, so there is no leader.
//! A change of CA, whether a renewal or a deleted Secret, keeps this order, so that the API server
//! trusts every replica throughout:
//!
//! 1. The new CA is added to each `caBundle`, beside the old.
//! 2. A moment later, each replica shows a certificate from the new CA.
//! 3. Long after that, the old CA leaves the bundles.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{
            MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
        },
        core::v1::Secret,
    },
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams},
    runtime::{WatchStreamExt, watcher::watch_object},
};
use rustls::pki_types::CertificateDer;
use serde::Deserialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{
    Tls,
    authority::{Authority, Validity},
    certificates, to_pem,
};

/// The names that the chart's RBAC allows.
const SECRET: &str = "allot-ca";
const CONFIGURATION: &str = "allot";

/// Issuing costs no API call, so a serving certificate can be short-lived.
const SERVING_LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

/// For a changed `caBundle` to reach every API server, which takes milliseconds when they are well.
const PROPAGATION: Duration = Duration::from_secs(2);

/// For every other replica to change over, even one that has lost its watches and needs a
/// [`RECHECK`].
const OVERLAP: SignedDuration = SignedDuration::from_mins(10);

/// Watches report changes. This is for the passing of time, and for a watch that died silently.
const RECHECK: Duration = Duration::from_mins(1);
const RETRY: Duration = Duration::from_secs(2);

/// The client has no read timeout of its own.
const STEP_TIMEOUT: Duration = Duration::from_secs(20);

type Ca = CertificateDer<'static>;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Certificate(#[from] super::Error),
    #[error("a webhook configuration is unreadable: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error(
        "no webhook configuration is named {CONFIGURATION:?}, so there is no name to certify; \
         install the chart"
    )]
    NotInstalled,
    #[error("the API server did not answer within {STEP_TIMEOUT:?}")]
    Timeout,
}

/// The certificate that this replica shows.
struct Serving {
    ca: Ca,
    /// Since when this replica has used that CA.
    since: Timestamp,
    names: BTreeSet<String>,
    validity: Validity,
}

struct Keeper {
    secrets: Api<Secret>,
    configurations: [Api<DynamicObject>; 2],
    tls: Arc<Tls>,
    serving: Option<Serving>,
}

/// Keeps the Secret, the bundles and this replica's certificate right, for ever. It writes only
/// what is wrong.
pub async fn keep(client: Client, namespace: String, tls: Arc<Tls>) {
    let kinds = [
        ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
    ];
    let configurations = kinds.map(|kind| Api::all_with(client.clone(), &kind));
    let secret = Api::namespaced_with(
        client.clone(),
        &namespace,
        &ApiResource::erase::<Secret>(&()),
    );
    let objects = configurations
        .iter()
        .map(|api| (api.clone(), CONFIGURATION))
        .chain([(secret, SECRET)]);
    let watches = objects.map(|(api, name)| {
        watch_object::<DynamicObject>(api, name)
            .default_backoff()
            .boxed()
    });
    let mut changes = stream::select_all(watches).ready_chunks(16);

    let mut keeper = Keeper {
        secrets: Api::namespaced(client, &namespace),
        configurations,
        tls,
        serving: None,
    };
    loop {
        let pause = match timeout(STEP_TIMEOUT, keeper.step())
            .await
            .unwrap_or(Err(Error::Timeout))
        {
            Ok(()) => RECHECK,
            // Another replica wrote first, most likely the same.
            Err(Error::Api(kube::Error::Api(status))) if status.code == 409 => RETRY,
            Err(error) => {
                tracing::warn!(%error, "cannot keep the certificates current");
                RETRY
            }
        };
        let _ = timeout(pause, changes.next()).await;
    }
}

impl Keeper {
    async fn step(&mut self) -> Result<(), Error> {
        let now = Timestamp::now();
        let authority = self.authority(now).await?;
        let ca = authority.certificate();
        let (mut names, mut published) = (BTreeSet::new(), false);
        for api in &self.configurations {
            let Some(configuration) = api.get_opt(CONFIGURATION).await? else {
                continue;
            };
            let webhooks = Option::<Vec<Webhook>>::deserialize(&configuration.data["webhooks"])?
                .unwrap_or_default();
            names.extend(webhooks.iter().filter_map(Webhook::host));
            let changes = webhooks.iter().filter_map(|webhook| {
                let bundle = next_bundle(webhook.trusted(), ca, self.serving.as_ref(), now)?;
                Some(json!({
                    "name": webhook.name,
                    "clientConfig": {"caBundle": ByteString(to_pem(&bundle).into())}
                }))
            });
            let changes: Vec<_> = changes.collect();
            if !changes.is_empty() {
                let version = &configuration.metadata.resource_version;
                let patch = json!({"metadata": {"resourceVersion": version}, "webhooks": changes});
                api.patch(
                    CONFIGURATION,
                    &PatchParams::apply("allot"),
                    &Patch::Strategic(patch),
                )
                .await?;
                tracing::info!(
                    kind = configuration.types.map(|types| types.kind),
                    "updated the caBundle"
                );
                published = true;
            }
        }
        if names.is_empty() {
            return Err(Error::NotInstalled);
        }

        let since = match &self.serving {
            Some(old) if old.ca == *ca && old.names == names && !old.validity.is_due(now) => {
                return Ok(());
            }
            Some(old) if old.ca == *ca => old.since,
            None if !published => now,
            _ => {
                sleep(PROPAGATION).await;
                now
            }
        };
        let identity = authority.issue(&names, now, SERVING_LIFETIME)?;
        self.serving = Some(Serving {
            ca: ca.clone(),
            since,
            names,
            validity: identity.validity,
        });
        self.tls.present(identity);
        Ok(())
    }

    /// The CA in the Secret, or a new one put there if that is absent, damaged or due.
    async fn authority(&self, now: Timestamp) -> Result<Authority, Error> {
        let stored = self.secrets.get_opt(SECRET).await?;
        let read = |secret: &Secret| {
            let field = |key| {
                secret
                    .data
                    .as_ref()
                    .and_then(|data| data.get(key))
                    .map_or(&[][..], |bytes| &bytes.0)
            };
            Authority::from_pem(field("ca.crt"), field("ca.key"))
        };
        let reason = match stored.as_ref().map(read) {
            Some(Ok(authority)) if !authority.validity.is_due(now) => return Ok(authority),
            Some(Ok(_)) => "it was due for renewal".to_owned(),
            Some(Err(damage)) => damage.to_string(),
            None => "there was none".to_owned(),
        };

        let authority = Authority::generate(now)?;
        let (certificate, key) = authority.to_pem();
        let data = [("ca.crt", certificate), ("ca.key", key)]
            .map(|(key, pem)| (key.into(), ByteString(pem.into())));
        let (data, params) = (Some(data.into()), PostParams::default());
        if let Some(stored) = stored {
            self.secrets
                .replace(SECRET, &params, &Secret { data, ..stored })
                .await?;
        } else {
            let metadata = ObjectMeta {
                name: Some(SECRET.to_owned()),
                ..ObjectMeta::default()
            };
            self.secrets
                .create(
                    &params,
                    &Secret {
                        metadata,
                        data,
                        ..Secret::default()
                    },
                )
                .await?;
        }
        tracing::info!(
            secret = SECRET, reason, expires = %authority.validity.until, "made a new CA"
        );
        Ok(authority)
    }
}

/// What a bundle that holds `trusted` should hold, if that differs.
fn next_bundle(
    mut trusted: Vec<Ca>,
    ca: &Ca,
    serving: Option<&Serving>,
    now: Timestamp,
) -> Option<Vec<Ca>> {
    if serving
        .is_some_and(|serving| serving.ca == *ca && now.duration_since(serving.since) >= OVERLAP)
    {
        return (trusted != [ca.clone()]).then(|| vec![ca.clone()]);
    }
    let before = trusted.len();
    for needed in serving.map(|serving| &serving.ca).into_iter().chain([ca]) {
        if !trusted.contains(needed) {
            trusted.push(needed.clone());
        }
    }
    (trusted.len() > before).then_some(trusted)
}

/// What mutating and validating webhooks have in common.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: WebhookClientConfig,
}

impl Webhook {
    /// The name that the API server expects in the certificate.
    fn host(&self) -> Option<String> {
        if let Some(service) = &self.client_config.service {
            return Some(format!("{}.{}.svc", service.name, service.namespace));
        }
        let url: hyper::Uri = self.client_config.url.as_ref()?.parse().ok()?;
        Some(url.host()?.trim_matches(['[', ']']).to_owned())
    }

    fn trusted(&self) -> Vec<Ca> {
        self.client_config
            .ca_bundle
            .as_ref()
            .and_then(|bundle| certificates(&bundle.0).ok())
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_ca_stays_trusted_until_the_new_one_has_been_served_for_the_overlap() {
        let start = Timestamp::now();
        let [old, new] = [(); 2].map(|()| Authority::generate(start).unwrap());
        let serving = |authority: &Authority| Serving {
            ca: authority.certificate().clone(),
            since: start,
            names: BTreeSet::new(),
            validity: authority.validity,
        };
        let both = vec![old.certificate().clone(), new.certificate().clone()];
        let next = |trusted: &[Ca], serving: Option<&Serving>, after| {
            next_bundle(trusted.to_vec(), new.certificate(), serving, start + after)
        };

        assert_eq!(
            next(&both[..1], None, OVERLAP),
            Some(both.clone()),
            "a new replica removes nothing"
        );
        assert_eq!(
            next(&[], Some(&serving(&old)), OVERLAP),
            Some(both.clone()),
            "a wiped bundle gets what is served"
        );
        assert_eq!(next(&both, Some(&serving(&old)), OVERLAP), None);
        assert_eq!(next(&both, Some(&serving(&new)), OVERLAP / 2), None);
        assert_eq!(
            next(&both, Some(&serving(&new)), OVERLAP),
            Some(both[1..].to_vec())
        );
        assert_eq!(next(&both[1..], Some(&serving(&new)), OVERLAP), None);
    }

    #[test]
    fn the_certified_name_is_the_one_that_the_api_server_dials() {
        for (config, host) in [
            (
                json!({"service": {"name": "allot", "namespace": "ops"}}),
                "allot.ops.svc",
            ),
            (
                json!({"url": "https://allot.example:8443/mutate"}),
                "allot.example",
            ),
            (json!({"url": "https://[::1]:8443/mutate"}), "::1"),
        ] {
            let webhook =
                Webhook::deserialize(json!({"name": "a", "clientConfig": config})).unwrap();
            assert_eq!(webhook.host().as_deref(), Some(host));
        }
    }
}
