//! A pool of connections to one destination, over TLS where its URL asks for it.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::connect::HttpConnector,
    rt::{TokioExecutor, TokioTimer},
};
use rustls::{ClientConfig, RootCertStore};

/// Shorter than common servers' keep-alive, so that a request seldom meets a closing connection,
/// which would leave its outcome unknown.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub type Client = hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

/// The system's trusted certificates, or those that `SSL_CERT_FILE` or `SSL_CERT_DIR` names.
static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

pub fn new(timeout: Duration) -> Result<Client, String> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but needs only a C compiler"
    )]
    let tls = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(ROOTS.clone())
        .with_no_client_auth();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // Before the deadline of the whole exchange, so that it is known that nothing was sent.
    tcp.set_connect_timeout(Some(timeout.mul_f64(0.8)));
    let connector =
        HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
    let mut pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    pool.pool_idle_timeout(IDLE_TIMEOUT).pool_timer(TokioTimer::new());
    Ok(pool.build(connector.wrap_connector(tcp)))
}
