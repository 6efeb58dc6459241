//! Wires the engine and the HTTP interface together, from a config file or from code.

mod alerts;
mod builder;
mod connections;
mod listener;
mod live;
pub(crate) mod local;
mod triggers;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use tokio::{net::TcpListener, time::Instant};
use tokio_util::sync::CancellationToken;

pub use builder::ServerBuilder;

use crate::{
    api::{self, App, Audience},
    config::{Address, ConfigError},
    net::WebUrl,
    store::DbError,
};

/// Why a server cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// The config file is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The database cannot be used.
    #[error(transparent)]
    Database(#[from] DbError),
    /// Anything else, such as an address that is in use.
    #[error("{0}")]
    Setup(String),
}

/// Channels behind the durable engine. It delivers from the moment it is built.
///
/// End it with [`run`](Self::run) or [`shutdown`](Self::shutdown): dropping it stops nothing.
pub struct Server {
    app: Arc<App>,
    listen: Address,
    admin_listen: Option<Address>,
    live: Arc<live::Live>,
    public_url: Option<WebUrl>,
    grace: Duration,
    data_folder: std::path::PathBuf,
}

impl Server {
    /// Starts to describe a server.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// Every route, to mount in an app of your own, which then sets the limits on connections.
    pub fn router(&self) -> axum::Router {
        api::mountable(self.app.clone())
    }

    /// Serves until SIGTERM or Ctrl-C, then stops cleanly. SIGHUP reloads the config file.
    pub async fn run(self) -> Result<(), ServerError> {
        let signal = triggers::signals(self.app.clone())
            .map_err(|error| ServerError::Setup(format!("cannot watch for signals: {error}")))?;
        self.bind().await?.run_until(signal).await;
        Ok(())
    }

    /// Opens the addresses to listen on.
    pub async fn bind(self) -> Result<BoundServer, ServerError> {
        let bind = async {
            let (main, address) = listener::bind(&self.listen).await?;
            let Some(admin) = &self.admin_listen else {
                return Ok((vec![(main, Audience::Everyone)], address, address));
            };
            let (admin, admin_address) = listener::bind(admin).await?;
            Ok((
                vec![(main, Audience::Senders), (admin, Audience::Operators)],
                address,
                admin_address,
            ))
        };
        match bind.await {
            Ok((listeners, address, admin_address)) => {
                Ok(BoundServer { server: self, listeners, address, admin_address })
            }
            Err(error) => {
                self.shutdown().await;
                Err(error)
            }
        }
    }

    /// Lets sends under way finish within the grace period, records them, and gives back the rest.
    pub async fn shutdown(self) {
        self.stop(Instant::now() + self.grace, async {}).await;
    }

    /// Stops taking messages in, waits for those that are on their way, and then for the engine.
    async fn stop(&self, deadline: Instant, pushes: impl Future) {
        self.live.stopping.cancel();
        self.live.tasks.close();
        self.app.engine.begin_stop();
        tokio::time::timeout_at(deadline, async { tokio::join!(pushes, self.live.tasks.wait()) })
            .await
            .ok();
        self.app.engine.stop(deadline).await;
    }
}

/// A [`Server`] whose addresses are open.
pub struct BoundServer {
    server: Server,
    listeners: Vec<(TcpListener, Audience)>,
    address: SocketAddr,
    admin_address: SocketAddr,
}

impl BoundServer {
    /// The address that takes pushes.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` ends, then stops cleanly.
    pub async fn run_until(self, stop: impl Future<Output = ()>) {
        let Self { server, listeners, address, admin_address } = self;
        let Server { app, live, grace, data_folder, public_url, .. } = &server;
        let (stopping, mut serving) = (CancellationToken::new(), tokio::task::JoinSet::new());
        // An admin address that only this machine can reach stays plain, since no certificate names it.
        let is_plain =
            |audience| audience == Audience::Operators && admin_address.ip().is_loopback();
        let mut urls = Vec::new();
        for ((listener, audience), address) in listeners.into_iter().zip([address, admin_address]) {
            let tls =
                Some(live.clone()).filter(|it| it.tls.lock().is_some() && !is_plain(audience));
            urls.push((if tls.is_some() { "https" } else { "http" }, address));
            let site = api::Site::new(app.clone(), audience);
            serving.spawn(listener::serve(listener, tls, site, app.limits, stopping.clone()));
        }
        if let Some(((scheme, _), (admin_scheme, _))) = urls.first().zip(urls.last()) {
            let named = public_url
                .as_ref()
                .filter(|_| *scheme == "https" && urls.len() == 1)
                .map(|it| it.origin());
            let local = |scheme, address| named.clone().unwrap_or(local::url(scheme, address));
            local::publish_addresses(
                data_folder,
                [local(admin_scheme, admin_address), local(scheme, address)],
            );
            let (url, docs) =
                (format!("{scheme}://{address}"), format!("{admin_scheme}://{admin_address}/docs"));
            tracing::info!(%url, %docs, "listening");
        }
        stop.await;
        tracing::info!(?grace, "stopping");
        stopping.cancel();
        server.stop(Instant::now() + *grace, serving.join_all()).await;
        tracing::info!("stopped");
    }
}
