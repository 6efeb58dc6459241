//! Connections to RabbitMQ. Each has a thread, so queues on one server share them.

use std::sync::{Arc, Weak};

use lapin::{
    Channel, Connection, ConnectionProperties,
    tcp::{OwnedIdentity, OwnedTLSConfig},
    uri::AMQPUri,
};
use parking_lot::Mutex;

use crate::{
    channel::StepError,
    net::tls::{self, Pems},
    queues::link::Link,
};

/// So that a server that is gone without a word is noticed within half a minute.
const HEARTBEAT_SECONDS: u16 = 15;

static SERVERS: Mutex<Vec<Weak<Server>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
pub enum Role {
    Consuming,
    /// Apart, since a server that is short of memory stops reading from those who publish.
    Publishing,
}

pub struct Server {
    uri: AMQPUri,
    pems: Pems,
    connections: [Link<Connection>; 2],
}

impl Server {
    pub fn shared(url: &str, pems: Pems) -> Result<Arc<Self>, String> {
        // The parser's error would quote the password.
        let mut uri: AMQPUri = url
            .trim()
            .parse()
            .map_err(|_| "`url` is not like amqp://user:password@host:5672/%2f")?;
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        tls::install_provider();
        let mut servers = SERVERS.lock();
        servers.retain(|it| it.strong_count() > 0);
        let known =
            servers.iter().filter_map(Weak::upgrade).find(|it| it.uri == uri && it.pems == pems);
        Ok(known.unwrap_or_else(|| {
            let server = Arc::new(Self { uri, pems, connections: Default::default() });
            servers.push(Arc::downgrade(&server));
            server
        }))
    }

    pub async fn channel(&self, role: Role) -> Result<Channel, StepError> {
        let connect = async {
            let Pems { ca, identity } = self.pems.clone();
            let identity = identity
                .map(|(pem, key)| OwnedIdentity::PKCS8 { pem: pem.into(), key: key.into() });
            let properties = ConnectionProperties::default().with_connection_name("culvert".into());
            let (tls, runtime) =
                (OwnedTLSConfig { identity, cert_chain: ca }, lapin::runtime::default_runtime()?);
            Ok(Connection::connect_uri_with_config(self.uri.clone(), properties, tls, runtime)
                .await?)
        };
        let connection =
            self.connections[role as usize].get(|it| it.status().connected(), connect).await?;
        Ok(connection.create_channel().await?)
    }
}
