//! The certificate that the server shows and the CAs whose clients it takes, both replaced without
//! a restart.
//!
//! A change applies to new connections. Those that are open go on as they are, so no request
//! notices.

mod authority;
mod files;
mod shared;

use std::{
    fs, io,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::RwLock;
use rustls::{
    RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer},
    server::{
        ClientHello, NoServerSessionStorage, ResolvesServerCert, WebPkiClientVerifier,
        danger::ClientCertVerifier,
    },
    sign::CertifiedKey,
};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use self::authority::{Authority, CA_LIFETIME, Validity};
use super::{Mode, Options};

/// What is wrong with a certificate, a key or their file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {verb} {}: {cause}", path.display())]
    File {
        verb: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    #[error("cannot use {files}: {cause}")]
    Unusable { files: String, cause: Box<Self> },
    #[error("found no {0} in PEM form")]
    Missing(&'static str),
    #[error("the PEM text is damaged: {0}")]
    Pem(#[from] pem::PemError),
    #[error("the certificate is damaged: {0}")]
    Damaged(String),
    #[error("the private key does not belong to the first certificate")]
    Mismatch,
    #[error("the certificate is not a CA's")]
    NotAuthority,
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    ClientCa(#[from] rustls::server::VerifierBuilderError),
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
}

/// Loads what `options` names, and starts the tasks that keep it current.
pub fn start(
    options: &Options,
    mode: Mode,
    address: IpAddr,
) -> Result<(Arc<Tls>, JoinSet<()>), Error> {
    let (tls, mut upkeep) = (Arc::new(Tls::new()?), JoinSet::new());
    if let Some(client_ca) = &options.client_ca {
        let tls = tls.clone();
        upkeep.spawn(files::follow([client_ca.clone()], move |[pem]| {
            tls.require_clients_of(pem)
        })?);
    }
    match (options.tls_cert.clone().zip(options.tls_key.clone()), mode) {
        (Some(pair), _) => {
            let tls = tls.clone();
            let load = move |[chain, key]: &[Vec<u8>; 2]| {
                Identity::from_pem(chain, key).map(|new| tls.present(new))
            };
            upkeep.spawn(files::follow(pair.into(), load)?);
        }
        (
            None,
            Mode::Cluster {
                client, namespace, ..
            },
        ) => {
            upkeep.spawn(shared::keep(client, namespace, tls.clone()));
        }
        (None, Mode::Standalone) => tls.present(standalone(&options.cert_dir, address)?),
    }
    Ok((tls, upkeep))
}

/// A certificate for this host from a new CA, whose key is never written down.
fn standalone(folder: &Path, address: IpAddr) -> Result<Identity, Error> {
    let now = Timestamp::now();
    let authority = Authority::generate(now)?;
    let path = folder.join("ca.crt");
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&path, to_pem([authority.certificate()])))
        .map_err(|cause| Error::File {
            verb: "write",
            path,
            cause,
        })?;
    let names = ["localhost", "127.0.0.1", "::1", &address.to_string()].map(str::to_owned);
    authority.issue(&names.into(), now, CA_LIFETIME)
}

/// A certificate chain with its key.
#[derive(Debug)]
struct Identity {
    key: Arc<CertifiedKey>,
    validity: Validity,
    /// Known only of a CA of our own.
    ca_expiry: Option<Timestamp>,
}

impl Identity {
    fn new(
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self, Error> {
        let validity = Validity::of(chain.first().ok_or(Error::Missing("certificate"))?)?;
        let key = CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => Error::Mismatch,
            other => other.into(),
        })?;
        Ok(Self {
            key: Arc::new(key),
            validity,
            ca_expiry: None,
        })
    }

    fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        Self::new(certificates(chain)?, private_key(key)?)
    }
}

#[derive(Debug, Default)]
struct Presented(RwLock<Option<Identity>>);

impl ResolvesServerCert for Presented {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().as_ref().map(|identity| identity.key.clone())
    }
}

/// The TLS settings as they stand.
pub struct Tls {
    presented: Arc<Presented>,
    config: RwLock<Arc<ServerConfig>>,
}

impl Tls {
    fn new() -> Result<Self, Error> {
        let presented = Arc::<Presented>::default();
        let config = RwLock::new(config(
            presented.clone(),
            WebPkiClientVerifier::no_client_auth(),
        )?);
        Ok(Self { presented, config })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.config.read().clone().into()
    }

    /// When each certificate in use expires. Empty until there is one to show.
    pub fn expiries(&self) -> Vec<(&'static str, Timestamp)> {
        let Some(identity) = &*self.presented.0.read() else {
            return Vec::new();
        };
        [("serving", identity.validity.until)]
            .into_iter()
            .chain(identity.ca_expiry.map(|at| ("ca", at)))
            .collect()
    }

    fn present(&self, identity: Identity) {
        let expires = identity.validity.until;
        if expires < Timestamp::now() {
            tracing::error!(
                %expires, "the serving certificate has expired, so the API server will reject it"
            );
        } else {
            tracing::info!(%expires, "serving a new certificate");
        }
        *self.presented.0.write() = Some(identity);
    }

    fn require_clients_of(&self, pem: &[u8]) -> Result<(), Error> {
        let mut roots = RootCertStore::empty();
        certificates(pem)?
            .into_iter()
            .try_for_each(|certificate| roots.add(certificate))?;
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build()?;
        *self.config.write() = config(self.presented.clone(), verifier)?;
        Ok(())
    }
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but kube's client links it already"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn config(
    presented: Arc<Presented>,
    clients: Arc<dyn ClientCertVerifier>,
) -> Result<Arc<ServerConfig>, Error> {
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(presented);
    // The API server offers h2 to a loopback URL, and would use it if it were not told otherwise.
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    // The API server resumes no session.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}

/// The certificates in PEM text: at least one.
fn certificates(text: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let blocks = pem::parse_many(text)?
        .into_iter()
        .filter(|block| block.tag() == "CERTIFICATE");
    let found: Vec<_> = blocks.map(|block| block.into_contents().into()).collect();
    if found.is_empty() {
        Err(Error::Missing("certificate"))
    } else {
        Ok(found)
    }
}

fn private_key(text: &[u8]) -> Result<PrivateKeyDer<'static>, Error> {
    let key = pem::parse_many(text)?
        .into_iter()
        .find(|block| block.tag().ends_with("PRIVATE KEY"));
    key.and_then(|block| block.into_contents().try_into().ok())
        .ok_or(Error::Missing("unencrypted private key"))
}

fn to_pem<'a>(certificates: impl IntoIterator<Item = &'a CertificateDer<'static>>) -> String {
    let unix = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    certificates
        .into_iter()
        .map(|der| pem::encode_config(&pem::Pem::new("CERTIFICATE", der.to_vec()), unix))
        .collect()
}
