//! `allot serve`: the webhook and the controller, in one process.

mod standalone;

use std::{
    hash::{BuildHasher, RandomState},
    path::PathBuf,
    sync::Arc,
};

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{Api, Client};
use smol_str::SmolStr;
use tokio::{
    runtime::{
        Handle, {self},
    },
    sync::watch,
};
use tracing::Level;

use super::{connection::ConnectionArgs, error::CommandError};
use crate::{
    cluster::{Cache, Cluster, Kube, SystemClock, connect},
    controller::{
        Settings, {self},
    },
    kubernetes::pod_security::Level as PodSecurityLevel,
    protocol::Context,
    server::{
        Callers, Gauges, Mode, Server, {self},
    },
    snapshot::Kind,
    telemetry::{
        Metrics, {self},
    },
    webhook::AdmissionHandler,
};

/// Run the webhook and the controller
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Try it with no cluster
  allot serve --standalone manifests/examples

  # Outside a cluster whose chart has webhook.url=https://127.0.0.1:8443
  allot serve --kubeconfig allot.kubeconfig --listen 127.0.0.1:8443")]
pub struct Args {
    /// Use no cluster: load Tenants, pools, Nodes and Namespaces from these files or folders, and
    /// keep them in memory
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with = "kubeconfig")]
    standalone: Vec<PathBuf>,

    /// A kubeconfig for the chart's ServiceAccount [default: $KUBECONFIG, ~/.kube/config, or the
    /// pod's own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The namespace that the chart is installed in
    #[arg(long, default_value = super::HOME_NAMESPACE)]
    namespace: String,

    /// Create the CapacityPool `default` if it is absent
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set)]
    default_pool: bool,

    /// Keep roles and bindings for tenants' owners; the chart must have selfService=true
    #[arg(long, conflicts_with = "standalone")]
    self_service: bool,

    /// The ClusterRoles that owners get with --self-service; joins are checked for them
    #[arg(
        long,
        value_name = "ROLES",
        value_delimiter = ',',
        default_value = "admin"
    )]
    owner_roles: Vec<String>,

    /// The Pod Security level of environments that have owners, or that no admin creates
    #[arg(long, value_name = "LEVEL", default_value = "baseline")]
    owner_pod_security: PodSecurityLevel,

    /// The least severe log lines to write: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,

    #[command(flatten)]
    server: server::Options,
}

pub fn run(args: Args) -> Result<(), CommandError> {
    // Reviews have one thread. Each takes microseconds, and handing it to another thread would take
    // longer.
    let runtime = runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(CommandError::new)?;
    if args.standalone.is_empty() {
        // The watches and the controller have another, so that no review waits for a relist.
        let background = runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build();
        runtime.block_on(in_cluster(
            args,
            background.map_err(CommandError::new)?.handle(),
        ))
    } else {
        runtime.block_on(standalone::run(args))
    }
}

async fn in_cluster(args: Args, background: &Handle) -> Result<(), CommandError> {
    telemetry::init_logs(args.log_level);
    let stop = server::stop_signal().map_err(CommandError::new)?;
    let config = ConnectionArgs::to(args.kubeconfig.clone())
        .config()
        .await
        .map_err(|why| CommandError::new(format!("{why}; or try --standalone PATH")))?;
    let client = connect(config.clone()).map_err(CommandError::new)?;
    let context = context(Arc::new(Kube::new(client.clone())), Arc::default());

    let (synced, ready) = watch::channel(false);
    let callers_client = connect(config.clone()).map_err(CommandError::new)?;
    let callers = Arc::new(Callers::new(
        callers_client,
        &args.namespace,
        Arc::clone(&context.cache),
        ready.clone(),
    ));
    let mode = Mode::Cluster {
        client: client.clone(),
        namespace: args.namespace.clone(),
        callers,
    };
    let server = Server::bind(&args.server, mode).map_err(CommandError::new)?;

    let mut kinds = Kind::CORE.to_vec();
    let roles = args.owner_roles.iter().filter(|role| !role.is_empty());
    let owner_roles: Arc<[SmolStr]> = roles.map(SmolStr::from).collect();
    let settings = Settings {
        default_pool: args.default_pool,
        owner_roles: args.self_service.then(|| Arc::clone(&owner_roles)),
        owner_pod_security: args.owner_pod_security,
        resync_interval: Some(controller::RESYNC_INTERVAL),
    };
    if args.self_service {
        kinds.extend(Kind::RBAC);
    }
    let cache = Arc::clone(&context.cache);
    let watches = background.spawn(async move {
        // A client of their own, so that lists are read on this thread too.
        let kube = Kube::new(connect(config)?);
        // No review waits for Events, and one counts only if its environment is known.
        let events = async {
            if synced.subscribe().wait_for(|filled| *filled).await.is_ok() {
                kube.follow(&[Kind::Event], &cache, &watch::channel(false).0)
                    .await;
            }
        };
        tokio::join!(kube.follow(&kinds, &cache, &synced), events);
        Ok::<_, kube::Error>(())
    });
    let reviewer = AdmissionHandler::new(Arc::clone(&context), &args.namespace)
        .with_owner_settings(args.self_service, owner_roles, args.owner_pod_security);
    let mut filled = ready.clone();
    let controller_context = Arc::clone(&context);
    let controller = background.spawn(async move {
        if filled.wait_for(|filled| *filled).await.is_ok() {
            controller::run(controller_context, settings).await;
        }
    });
    let (metrics, webhook) = (Arc::clone(&context.metrics), Arc::new(reviewer));

    // A replica that admits and no longer funds would look healthy, so it ends, and is restarted.
    tokio::select! {
        () = server.run(webhook, metrics, ready, stop) => Ok(()),
        Err(error) = check_identity(client, &args.namespace) => Err(error),
        ended = watches => Err(CommandError::new(format_args!("the watches ended: {ended:?}"))),
        ended = controller => Err(CommandError::new(format_args!("the controller ended: {ended:?}"))),
    }
}

fn context(cluster: Arc<dyn Cluster>, cache: Arc<Cache>) -> Arc<Context> {
    // Seeded by the operating system, so that no two processes make the same stamps.
    let seed = RandomState::new().hash_one(());
    let metrics = Arc::<Metrics>::default();
    metrics.collect(Gauges(Arc::clone(&cache)));
    Arc::new(Context::new(
        cluster,
        cache,
        Arc::new(SystemClock::default()),
        metrics,
        seed,
    ))
}

/// As any other user, the controller could neither change a quota nor open the gate.
async fn check_identity(client: Client, namespace: &str) -> Result<(), CommandError> {
    let review = Api::<SelfSubjectReview>::all(client)
        .create(&<_>::default(), &<_>::default())
        .await;
    let expected = AdmissionHandler::format_controller_username(namespace);
    match review
        .ok()
        .and_then(|review| review.status?.user_info?.username)
    {
        Some(user) if user != expected => Err(CommandError::new(format_args!(
            "the API server takes this process for {user}, and it must be {expected}: use a \
             kubeconfig with a token from `kubectl create token allot -n {namespace}`, or name \
             the chart's namespace with --namespace"
        ))),
        _ => Ok(()),
    }
}
