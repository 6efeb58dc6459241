//! Describes a server, and starts its engine.

use std::{path::PathBuf, sync::Arc};

use super::{
    Server, ServerError, alerts,
    live::{self, Live, Origin},
    local, triggers,
};
use crate::{
    api::App,
    channel::{Channel, Destination, Processor},
    config::{Address, Config, DATA_FOLDER},
    engine::{Engine, Settings},
    push::HttpSource,
    setting::{Secrets, read_text},
    store::{Location, SqlStore},
};

/// Made by [`Server::builder`]. What is set here wins over the config file.
#[derive(Default)]
#[must_use]
pub struct ServerBuilder {
    origin: Origin,
    watch: bool,
    listen: Option<String>,
    database: Option<String>,
    require_database: bool,
    admin_token: Option<String>,
    read_token: Option<String>,
}

impl ServerBuilder {
    /// Reads settings and channels from a `culvert.yaml`.
    pub fn config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.origin.file = Some(path.into());
        self
    }

    /// Reloads the config file whenever it changes.
    pub fn watch(mut self) -> Self {
        self.watch = true;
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
        self.origin.steps.channels.push((channel.name().to_owned(), channel.0.format));
        self.origin.channels.push((channel, source));
        self
    }

    /// Lets the config file use this processor, as `rust: its-name`.
    pub fn processor(mut self, processor: Processor) -> Self {
        self.origin.steps.processors.push(processor);
        self
    }

    /// Lets the config file use this destination, as `rust: its-name`.
    pub fn destination(mut self, destination: Destination) -> Self {
        self.origin.steps.destinations.push(destination);
        self
    }

    /// Opens the database, recovers what an earlier run left, and starts delivering.
    pub async fn build(self) -> Result<Server, ServerError> {
        let setup = ServerError::Setup;
        let watched = self
            .origin
            .file
            .clone()
            .filter(|_| self.watch)
            .map(|file| (read_text(&file).ok(), file));
        let config = self.origin.load()?;
        let listen = self.listen.clone().map(Address::try_from).transpose().map_err(setup)?;
        let location = self.location(&config).map_err(setup)?;
        let proposals = config.proposals(self.origin.steps.clone());
        let live = Arc::new(Live::new(self.origin, &config));
        let (hosted, sources) = live::split(config.channels);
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
        };
        let engine = Engine::start(store, hosted, proposals, settings).await?;
        live.origin.steps.intake.set(Arc::downgrade(&engine) as _).ok();
        let app = Arc::new(App {
            engine,
            inlets: Default::default(),
            sources: Default::default(),
            reload: live.clone(),
            unproven: tokio::sync::Semaphore::new(limits.memory / 2).into(),
            limits,
            admin_token,
            read_token,
        });
        live.connect(&app, sources);
        live.tasks.spawn(alerts::run(app.clone(), live.clone()));
        if let Some((loaded, file)) = watched {
            live.tasks.spawn(live.stopping.clone().run_until_cancelled_owned(triggers::watch(
                app.clone(),
                file,
                loaded,
            )));
        }
        Ok(Server {
            app,
            live,
            public_url: config.public_url,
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
