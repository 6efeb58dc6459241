//! Describes a server, and starts its engine.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use super::{Server, ServerError, local};
use crate::{
    api::{App, Inlet},
    channel::{Channel, Destination, Processor},
    config::{Address, Config, DATA_FOLDER, Served, Steps},
    engine::{Engine, Hosted, Settings},
    push::{HttpSource, senders},
    setting::Secrets,
    store::{Location, SqlStore},
};

/// Made by [`Server::builder`]. What is set here wins over the config file.
#[derive(Default)]
#[must_use]
pub struct ServerBuilder {
    config_file: Option<PathBuf>,
    listen: Option<String>,
    database: Option<String>,
    require_database: bool,
    admin_token: Option<String>,
    read_token: Option<String>,
    channels: Vec<(Channel, HttpSource)>,
    steps: Steps,
}

impl ServerBuilder {
    /// Reads settings and channels from a `culvert.yaml`.
    pub fn config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.config_file = Some(path.into());
        self
    }

    /// The host and port to listen on. `127.0.0.1:8080` by default.
    pub fn listen(mut self, address: impl Into<String>) -> Self {
        self.listen = Some(address.into());
        self
    }

    /// `sqlite://…` or `postgres://…`. By default `DATABASE_URL`, or else
    /// `sqlite://culvert-data/culvert.db`.
    pub fn database(mut self, url: impl Into<String>) -> Self {
        self.database = Some(url.into());
        self
    }

    /// Refuses to fall back on the default file, as in a container, where it would not last.
    pub fn require_database(mut self) -> Self {
        self.require_database = true;
        self
    }

    /// The token for `/api`. By default `CULVERT_ADMIN_TOKEN`, or else one kept in a file.
    pub fn admin_token(mut self, token: impl Into<String>) -> Self {
        self.admin_token = Some(token.into());
        self
    }

    /// A token for `/api` that can look but not change. By default `CULVERT_READ_TOKEN`, or else none.
    pub fn read_token(mut self, token: impl Into<String>) -> Self {
        self.read_token = Some(token.into());
        self
    }

    /// Serves a channel written in Rust at `/push/{its name}`.
    pub fn channel(mut self, channel: Channel, source: HttpSource) -> Self {
        self.channels.push((channel, source));
        self
    }

    /// Lets the config file use this processor, as `rust: its-name`.
    pub fn processor(mut self, processor: Processor) -> Self {
        self.steps.processors.push(processor);
        self
    }

    /// Lets the config file use this destination, as `rust: its-name`.
    pub fn destination(mut self, destination: Destination) -> Self {
        self.steps.destinations.push(destination);
        self
    }

    /// Opens the database, recovers what an earlier run left, and starts delivering.
    pub async fn build(self) -> Result<Server, ServerError> {
        let setup = ServerError::Setup;
        let loaded = self.config_file.as_ref().map(|file| Config::load(file, &self.steps));
        let mut config = loaded.transpose()?.unwrap_or_default();
        let listen = self.listen.clone().map(Address::try_from).transpose().map_err(setup)?;
        let location = self.location(&config).map_err(setup)?;
        for (channel, source) in self.channels {
            let source = senders::http::source(source);
            let mut source =
                source.map_err(|why| setup(format!("channel {:?}: {why}", channel.name())))?;
            source.format = Some(channel.0.format);
            config.channels.push(Served {
                hosted: Hosted {
                    channel,
                    dedupe: None,
                    redaction: None,
                    retention: config.retention,
                },
                source,
            });
        }
        let proposals = config.proposals(self.steps);
        let (mut inlets, mut hosted) = (HashMap::new(), Vec::new());
        for served in config.channels {
            let name = served.hosted.channel.0.name.clone();
            let inlet =
                Inlet { channel: name.clone(), source: served.source, refusals: Arc::default() };
            if inlets.insert(name.clone(), Arc::new(inlet)).is_some() {
                return Err(setup(format!("two channels are named {name:?}")));
            }
            hosted.push(served.hosted);
        }

        if hosted.is_empty() {
            return Err(setup("there are no `channels` to serve".into()));
        }
        let store = SqlStore::open(location).await?;
        let admin_token = local::admin_token(self.admin_token, &config.folder.join(DATA_FOLDER))
            .map_err(setup)?;
        let read_token = self
            .read_token
            .or_else(|| std::env::var("CULVERT_READ_TOKEN").ok())
            .filter(|it| !it.is_empty());
        let read_token = read_token
            .map(|it| Secrets::new([it]))
            .transpose()
            .map_err(|why| setup(format!("the read token: {why}")))?;
        let database = store.file().map_or("Postgres".into(), |file| file.display().to_string());
        tracing::info!(database, channels = hosted.len(), "starting");
        let limits = config.limits;
        let settings = Settings {
            memory: limits.memory,
            buffer: limits.buffer,
            orphan_after: config.orphan_after,
            expression: limits.expression,
            proposals,
        };
        let engine = Engine::start(store, hosted, settings).await?;
        Ok(Server {
            tls: config.tls,
            public_url: config.public_url,
            app: Arc::new(App {
                engine,
                inlets: inlets.into(),
                unproven: tokio::sync::Semaphore::new(limits.memory / 2).into(),
                limits,
                admin_token,
                read_token,
            }),
            listen: listen.unwrap_or(config.listen),
            admin_listen: config.admin_listen,
            data_folder: config.folder.join(DATA_FOLDER),
            grace: config.shutdown_grace,
        })
    }

    fn location(&self, config: &Config) -> Result<Location, String> {
        let from_environment = std::env::var("DATABASE_URL").ok().filter(|url| !url.is_empty());
        match (&self.database, &config.database, from_environment) {
            (Some(url), ..) => Location::parse(url),
            (_, Some(location), _) => Ok(location.clone()),
            (.., Some(url)) => Location::parse(&url).map_err(|why| format!("DATABASE_URL: {why}")),
            _ if self.require_database => {
                Err("no database is named; set DATABASE_URL to postgres://… or to sqlite://… on a volume".into())
            }
            _ => Ok(Location::File(config.folder.join(DATA_FOLDER).join("culvert.db"))),
        }
    }
}
