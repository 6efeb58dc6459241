//! Opens a connection to one origin: directly, or through the proxy that the environment names.

use std::{sync::Arc, time::Duration};

use hyper::{Request, Uri, header};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy::Tunnel},
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, Service};

use super::tls::Tls;

pub type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

pub struct Connector {
    origin: Uri,
    secure: bool,
    tcp: HttpConnector,
    tls: Arc<ClientConfig>,
    proxy: Option<Intercept>,
}

impl Connector {
    /// `timeout` is shared out among the host's addresses.
    pub fn new(origin: Uri, timeout: Duration, tls: &Tls) -> Result<Self, String> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(timeout));
        let proxy = Matcher::from_env().intercept(&origin);
        if proxy.as_ref().is_some_and(|it| it.uri().scheme_str() != Some("http")) {
            return Err("the proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY must start with \
                http://; or name this host in NO_PROXY"
                .into());
        }
        let secure = origin.scheme_str() == Some("https");
        Ok(Self { tls: tls.config(secure)?.into(), origin, secure, tcp, proxy })
    }

    /// For a client with a pool of its own. It uses no proxy.
    pub fn direct(&self) -> HttpsConnector<HttpConnector> {
        (self.tcp.clone(), self.tls.clone()).into()
    }

    pub async fn connect(&self) -> Result<Stream, BoxError> {
        match &self.proxy {
            None => self.direct().call(self.origin.clone()).await,
            Some(proxy) if !self.secure => self.direct().call(proxy.uri().clone()).await,
            Some(proxy) => {
                let tunnel = Tunnel::new(proxy.uri().clone(), self.tcp.clone());
                let tunnel =
                    proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
                HttpsConnector::from((tunnel, self.tls.clone())).call(self.origin.clone()).await
            }
        }
    }

    /// A proxy that is not a tunnel reads the whole URL from the request.
    pub fn address<B>(&self, request: &mut Request<B>) {
        let Some(proxy) = self.proxy.as_ref().filter(|_| !self.secure) else { return };
        let mut whole = self.origin.clone().into_parts();
        whole.path_and_query = request.uri().path_and_query().cloned();
        *request.uri_mut() = Uri::from_parts(whole).unwrap_or_default();
        let credentials = proxy.basic_auth().map(|it| (header::PROXY_AUTHORIZATION, it.clone()));
        request.headers_mut().extend(credentials);
    }
}
