//! The connections to the API server.

mod fault;

use hyper::Uri;
use hyper_util::{
    client::legacy::{Builder, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{AuthError, ConfigExt},
};
use tower::{BoxError, ServiceBuilder, service_fn};

use self::fault::Fault;
pub use self::fault::root_cause;

/// What a connection reads ahead, which also bounds an answer's headers. By default one long list
/// would leave it with 400 KB for as long as it lives.
const MAX_BUFFER_BYTES: usize = 32 << 10;

/// A client that never retries, and does its reading and writing on the present runtime.
///
/// A repeated compare-and-swap would report a conflict for a write that landed, and a review has a
/// deadline to keep.
pub fn connect(config: Config) -> Result<Client, Fault> {
    let plugin = config.auth_info.exec.clone();
    build(config).map_err(|error| Fault::of_settings(&error, plugin.as_ref()))
}

fn build(mut config: Config) -> Result<Client, kube::Error> {
    let plugin = config.auth_info.exec.clone();
    let authorization = config.auth_layer()?;
    if authorization.is_some() {
        // kube would ask these again, in case they give a certificate, and a plugin may prompt or
        // open a browser each time.
        config.auth_info.exec = None;
        config.auth_info.auth_provider = None;
    }
    let proxy = config.proxy_url.as_ref().map(host_and_port);
    let is_proxied = proxy.is_some();
    let explain = move |error: BoxError| -> BoxError {
        match (error.downcast_ref::<AuthError>(), &proxy) {
            (Some(error), _) => Fault::of_credentials(error, plugin.as_ref()).into(),
            (None, Some(proxy)) => Fault::through_proxy(&*error, proxy).into(),
            (None, None) => error,
        }
    };
    let layers = ServiceBuilder::new()
        .map_err(explain)
        .option_layer(authorization);
    if is_proxied {
        config.default_retry = false;
        let client = Client::try_from(config)?;
        let namespace = client.default_namespace().to_owned();
        let send = service_fn(move |request| {
            let client = client.clone();
            async move { client.send(request).await.map_err(BoxError::from) }
        });
        return Ok(Client::new(layers.service(send), namespace));
    }
    // kube's own client leaves Nagle's algorithm on. The first request on each connection then
    // waits 40 ms for the end of the handshake to be acknowledged, and in a quiet cluster most
    // reviews open one.
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    tcp.enforce_http(false);
    let tls = config.rustls_https_connector_with_connector(tcp)?;
    let service = layers
        .layer(config.base_uri_layer())
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(
            Builder::new(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .http1_max_buf_size(MAX_BUFFER_BYTES)
                .build(tls),
        );
    Ok(Client::new(service, config.default_namespace))
}

/// The part of a proxy's URL that may be shown: the rest can hold a password.
fn host_and_port(url: &Uri) -> String {
    let host = url.host().unwrap_or_default();
    match url.port() {
        Some(port) => format!("{host}:{port}"),
        None => host.to_owned(),
    }
}
