//! Accepts connections and speaks HTTP/1.1 on them, within the limits.

use std::{convert::Infallible, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    ServerError,
    connections::{Connections, Ticket},
};
use crate::{
    api::{OnAuthorized, Site},
    config::{Address, Limits},
};

/// Also the most that a request's head may take.
const MAX_BUFFER_BYTES: usize = 64 << 10;
const BACKLOG: u32 = 4096;
const LINGER: Duration = Duration::from_secs(2);

pub async fn bind(Address(address): &Address) -> Result<(TcpListener, SocketAddr), ServerError> {
    let bind = async {
        let resolved =
            tokio::net::lookup_host(address).await?.min().ok_or(std::io::ErrorKind::NotFound)?;
        let socket = if resolved.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(resolved)?;
        let bound = socket.local_addr()?;
        Ok::<_, std::io::Error>((socket.listen(BACKLOG)?, bound))
    };
    bind.await.map_err(|error| {
        ServerError::Setup(format!(
            "cannot listen on {address}: {error}; choose another with --listen"
        ))
    })
}

/// Returns once `stopping` is cancelled and the requests under way are answered.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Arc<super::live::Live>>,
    site: Site,
    limits: Limits,
    stopping: CancellationToken,
) {
    let (connections, tasks) = (Connections::new(limits.connections), TaskTracker::new());
    let site = Arc::new(site);
    while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => {
                if let Some(ticket) = connections.admit() {
                    stream.set_nodelay(true).ok();
                    let (ticket, site, stopping) =
                        (Arc::new(ticket), site.clone(), stopping.child_token());
                    match tls.as_ref().and_then(|it| it.tls.lock().clone()) {
                        None => tasks.spawn(converse(stream, ticket, site, limits, stopping)),
                        Some(tls) => tasks.spawn(async move {
                            let handshake =
                                timeout(limits.read_timeout, TlsAcceptor::from(tls).accept(stream));
                            tokio::select! {
                                secured = handshake => if let Ok(Ok(stream)) = secured {
                                    converse(stream, ticket, site, limits, stopping).await;
                                },
                                () = ticket.evicted() => {}
                                () = stopping.cancelled() => {}
                            }
                        }),
                    };
                }
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

async fn converse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    ticket: Arc<Ticket>,
    site: Arc<Site>,
    limits: Limits,
    stopping: CancellationToken,
) {
    let trusting = ticket.clone();
    let on_authorized = OnAuthorized(Arc::new(move || trusting.trust()));
    let ticket = &*ticket;
    let service = service_fn(|mut request: Request<Incoming>| {
        ticket.begin_request();
        if !ticket.is_trusted() {
            request.extensions_mut().insert(on_authorized.clone());
        }
        futures_util::FutureExt::map(site.answer(request), |response| {
            ticket.end_request();
            Ok::<_, Infallible>(response)
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(limits.read_timeout)
        .max_buf_size(MAX_BUFFER_BYTES);
    // Answers are small, and a plain send costs less than a gathering write.
    http.writev(false);
    // Some senders shut down their side as soon as the request is out.
    http.half_close(true);
    let conversation = async {
        {
            let mut connection = pin!(http.serve_connection(TokioIo::new(&mut stream), service));
            if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                return drop(connection.await);
            }
        }
        // Closing on unread input resets the connection, and the sender would never see its 413 or 401.
        let mut nowhere = tokio::io::sink();
        let drain = timeout(LINGER, tokio::io::copy(&mut stream, &mut nowhere));
        stopping.run_until_cancelled(drain).await;
    };
    tokio::select! { biased; () = conversation => {}, () = ticket.evicted() => {} }
}
