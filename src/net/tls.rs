//! Whom to trust, and which certificate to show.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::setting::read_text;

/// The system's trusted certificates, or those that `SSL_CERT_FILE` or `SSL_CERT_DIR` names.
static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// TLS for an outgoing connection. Each is a PEM file.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Tls {
    /// The authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// A client certificate to show, with its chain.
    pub certificate: Option<PathBuf>,
    /// That certificate's private key.
    pub key: Option<PathBuf>,
    /// Trusts the system's authorities as well as `ca`.
    #[serde(default)]
    pub also_system: bool,
}

/// The server's own certificate. Each is a PEM file.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(rename = "ServerTls")]
pub struct ServerSettings {
    /// With its chain.
    certificate: PathBuf,
    key: PathBuf,
}

/// For a library that takes certificates as text.
#[cfg(any(feature = "rabbitmq", feature = "redis"))]
#[derive(Clone, PartialEq, Eq)]
pub struct Pems {
    pub ca: Option<String>,
    /// A certificate and its key.
    pub identity: Option<(String, String)>,
}

/// For libraries that would otherwise panic in a program that has two providers.
#[cfg(any(feature = "rabbitmq", feature = "redis"))]
pub fn install_provider() {
    CryptoProvider::clone(&provider()).install_default().ok();
}

impl Tls {
    #[cfg(any(feature = "rabbitmq", feature = "redis"))]
    pub(crate) fn pems(&self) -> Result<Pems, String> {
        self.config(false)?;
        let read = |path: &Option<PathBuf>| path.as_deref().map(read_text).transpose();
        Ok(Pems { ca: read(&self.ca)?, identity: read(&self.certificate)?.zip(read(&self.key)?) })
    }

    pub(crate) fn within(self, folder: &Path) -> Self {
        let [ca, certificate, key] =
            [self.ca, self.certificate, self.key].map(|path| path.map(|it| folder.join(it)));
        Self { ca, certificate, key, ..self }
    }

    /// Unless `secure`, it trusts nobody, which saves reading the system's certificates.
    pub(crate) fn config(&self, secure: bool) -> Result<ClientConfig, String> {
        let mut own =
            if self.also_system { RootCertStore::clone(&ROOTS) } else { RootCertStore::empty() };
        for certificate in self.ca.as_deref().map(certificates).transpose()?.unwrap_or_default() {
            own.add(certificate).map_err(|error| format!("tls.ca: {error}"))?;
        }
        let roots = if secure && self.ca.is_none() { ROOTS.clone() } else { own.into() };
        let versions = ClientConfig::builder_with_provider(provider());
        let trusting = versions
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(roots);
        match (&self.certificate, &self.key) {
            (None, None) => Ok(trusting.with_no_client_auth()),
            (Some(chain), Some(key)) => trusting
                .with_client_auth_cert(certificates(chain)?, private_key(key)?)
                .map_err(mismatch),
            _ => Err("tls: give both `certificate` and `key`, or neither".into()),
        }
    }
}

impl ServerSettings {
    pub fn config(&self, folder: &Path) -> Result<Arc<ServerConfig>, String> {
        let chain = certificates(&folder.join(&self.certificate))?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_no_client_auth()
            .with_single_cert(chain, private_key(&folder.join(&self.key))?);
        config.map(Arc::new).map_err(mismatch)
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn mismatch(error: rustls::Error) -> String {
    format!("tls: the certificate cannot be used with this key: {error}")
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem = read_text(path)?;
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| format!("{} holds no certificate in PEM form", path.display()))
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(read_text(path)?.as_bytes())
        .map_err(|_| format!("{} holds no unencrypted private key in PEM form", path.display()))
}
