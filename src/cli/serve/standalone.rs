//! `allot serve --standalone`: the same webhook and controller, on objects from files.

mod readable;

use std::{net::SocketAddr, path::Path, sync::Arc};

use serde_json::json;
use tokio::sync::watch;

use self::readable::Readable;
use super::{Args, context};
use crate::{
    admission::Warning,
    api::{DEFAULT_POOL, annotation, label},
    cli::{error::CommandError, output},
    cluster::{Cache, Memory},
    controller,
    kubernetes::ResourceName,
    ledger::Account,
    manifest::{
        Object, {self},
    },
    quantity::Quantity,
    server::{
        Mode, Server, {self},
    },
    snapshot::Kind,
    telemetry,
    webhook::{AdmissionHandler, StandaloneWebhook},
};

/// Each kind is judged by those before it.
const ORDER: [Kind; 8] = [
    Kind::Node,
    Kind::DeviceClass,
    Kind::ResourceSlice,
    Kind::CapacityPool,
    Kind::Tenant,
    Kind::Namespace,
    Kind::ResourceQuota,
    Kind::LimitRange,
];

pub(super) async fn run(args: Args) -> Result<(), CommandError> {
    if args
        .server
        .listen
        .is_some_and(|address| !address.ip().is_loopback())
    {
        return Err(CommandError::usage(
            "--standalone lets every caller do everything, so --listen must be a loopback address",
        ));
    }
    let stop = server::stop_signal().map_err(CommandError::new)?;
    let cache = Arc::new(Cache::default());
    let watcher = Arc::clone(&cache);
    let memory = Memory::new(move |id, object| {
        object.map_or_else(|| watcher.remove(id), |o| watcher.put(o.clone()));
    });
    let memory = Arc::new(memory.enforcing_at_once());
    let context = context(memory.clone(), cache);
    let webhook = StandaloneWebhook::new(
        AdmissionHandler::new(Arc::clone(&context), &args.namespace),
        memory,
    );

    let manifests = manifest::read(&args.standalone);
    manifests.errors.iter().for_each(output::error);
    // The pool that an install provides would only warn that there are no nodes, and one in the
    // files takes its place.
    let is_default = |object: &Object| {
        object.kind() == Kind::CapacityPool.as_str() && object.name() == Some(DEFAULT_POOL)
    };
    let has_nodes = manifests
        .objects
        .iter()
        .any(|object| object.kind() == Kind::Node.as_str());
    tokio::spawn(controller::run(
        Arc::clone(&context),
        controller::Settings {
            default_pool: args.default_pool
                && has_nodes
                && !manifests.objects.iter().any(is_default),
            ..controller::Settings::default()
        },
    ));
    if !load(&webhook, &manifests.objects).await || !manifests.errors.is_empty() {
        return Err(CommandError::Reported);
    }

    let ca = args
        .server
        .tls_cert
        .clone()
        .unwrap_or_else(|| args.server.cert_dir.join("ca.crt"));
    let server = Server::bind(&args.server, Mode::Standalone).map_err(CommandError::new)?;
    output::note(format_args!(
        "Serving reviews at https://{}, with no cluster. Ctrl-C stops it.",
        server.address()
    ));
    let tenant = context.cache.read().tenants().next().cloned();
    if let Some(tenant) = tenant {
        output::print(format_args!(
            "{}\n",
            examples(&tenant, server.address(), &ca)
        ))?;
    }
    telemetry::init_logs(args.log_level);
    server
        .run(
            Arc::new(Readable(webhook)),
            Arc::clone(&context.metrics),
            watch::channel(true).1,
            stop,
        )
        .await;
    Ok(())
}

/// Creates the objects through their reviews, and says whether all were admitted.
async fn load(webhook: &StandaloneWebhook, objects: &[Object]) -> bool {
    // Files with no Nodes are not about pools, and here there is no RBAC.
    let no_default = Warning::NoPool {
        pool: DEFAULT_POOL.into(),
        nearest: None,
    };
    let beside_the_point = [no_default, Warning::NoSelfService].map(|it| it.to_string());
    let mut admitted = true;
    for kind in ORDER {
        for object in objects
            .iter()
            .filter(|object| Kind::of(object.api_version(), object.kind()) == Some(kind))
        {
            let refusal = match webhook.create(&object.value).await {
                Ok(verdict) => {
                    for warning in verdict
                        .warnings
                        .iter()
                        .filter(|warning| !beside_the_point.contains(warning))
                    {
                        output::warn(format_args!("{}: {warning}", object.source));
                    }
                    verdict.code().map(|_| verdict.format_message())
                }
                Err(error) => Some(error.0),
            };
            if let Some(refusal) = refusal {
                output::error(format_args!("{}: {refusal}", object.source));
                admitted = false;
            }
        }
    }
    admitted
}

/// Two commands for this tenant: one shows a grant, and one a refusal.
fn examples(tenant: &Account, address: SocketAddr, ca: &Path) -> String {
    let curl = |route: &str, annotations| {
        let metadata = json!({
            "name": "demo", "labels": {label::TENANT: tenant.name()}, "annotations": annotations
        });
        let request = json!({
            "uid": "1", "kind": {"kind": "Namespace"}, "operation": "CREATE",
            "object": {"metadata": metadata},
        });
        let review = json!({
            "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request,
            "readable": true,
        });
        let (ca, review) = (quote(&ca.to_string_lossy()), quote(&review.to_string()));
        format!(
            "curl -sS -w '\\n' --cacert {ca} https://{address}/{route} -H 'Content-Type: \
             application/json' -d {review}"
        )
    };
    let grant = format!(
        "# A new namespace of tenant {} gets a ResourceQuota and a LimitRange:\n{}",
        tenant.name(),
        curl("mutate", json!({}))
    );

    let budget = tenant.budget().cloned().unwrap_or_default();
    let askable = budget
        .iter()
        .filter(|(name, _)| **name != ResourceName::NAMESPACES);
    let Some((name, amount)) = askable.min_by_key(|(name, _)| **name != ResourceName::LIMITS_CPU)
    else {
        return grant;
    };
    let ask = format!("{name}={}", amount.saturating_add(Quantity::from(1)));
    format!(
        "{grant}\n\n# One that asks for more than the budget is refused:\n{}",
        curl("validate", json!({annotation::QUOTA: ask}))
    )
}

/// One word for a POSIX shell, whatever the text.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
