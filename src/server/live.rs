//! What a reload replaces: the channels, their sources, the certificate and the alerts.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{ServerError, alerts::Rules};
use crate::{
    api::{App, Inlet, Reload, Reloaded},
    channel::{Channel, Name},
    config::{Config, Feed, Served, Steps},
    engine::Hosted,
    push::{HttpSource, senders},
};

/// Where the config comes from.
#[derive(Clone, Default)]
pub struct Origin {
    pub file: Option<PathBuf>,
    pub steps: Steps,
    pub channels: Vec<(Channel, HttpSource)>,
}

impl Origin {
    pub fn load(&self) -> Result<Config, ServerError> {
        let loaded = self.file.as_ref().map(|file| Config::load(file, &self.steps));
        let mut config = loaded.transpose()?.unwrap_or_default();
        for (channel, source) in self.channels.iter().cloned() {
            let failed = |why| ServerError::Setup(format!("channel {:?}: {why}", channel.name()));
            let mut source = senders::http::source(source).map_err(failed)?;
            source.format = Some(channel.0.format);
            let hosted = Hosted {
                channel,
                dedupe: None,
                redaction: None,
                retention: config.retention,
                fingerprints: Vec::new(),
            };
            let (feed, kind) = (Feed::Push(source), Some("http".into()));
            config.channels.push(Served {
                hosted,
                feed,
                kind,
                feed_fingerprint: [0; 2],
                hands_on_to: Vec::new(),
            });
        }
        let mut seen = HashSet::new();
        match config
            .channels
            .iter()
            .map(|it| it.hosted.channel.name())
            .find(|name| !seen.insert(*name))
        {
            Some(name) => Err(ServerError::Setup(format!("two channels are named {name:?}"))),
            None if seen.is_empty() => {
                Err(ServerError::Setup("there are no `channels` to serve".into()))
            }
            None => Ok(config),
        }
    }
}

pub struct Live {
    pub origin: Origin,
    read_at_start: Vec<(&'static str, i64)>,
    pub tls: Mutex<Option<Arc<rustls::ServerConfig>>>,
    pub alerts: Mutex<Option<Rules>>,
    /// Each with the fingerprint of its settings.
    consumers: Mutex<HashMap<Name, ([i64; 2], CancellationToken)>>,
    /// Ends the consumers and the alerts, which `tasks` waits for.
    pub stopping: CancellationToken,
    pub tasks: TaskTracker,
    reloading: tokio::sync::Mutex<()>,
    failed: AtomicBool,
}

/// A channel's source, apart from the channel.
pub struct Source {
    channel: Name,
    feed: Feed,
    kind: Option<String>,
    fingerprint: [i64; 2],
}

pub fn split(channels: Vec<Served>) -> (Vec<Hosted>, Vec<Source>) {
    let parts =
        channels.into_iter().map(|Served { hosted, feed, kind, feed_fingerprint, .. }| {
            let channel = hosted.channel.0.name.clone();
            (hosted, Source { channel, feed, kind, fingerprint: feed_fingerprint })
        });
    parts.unzip()
}

impl Live {
    pub fn new(origin: Origin, config: &Config) -> Self {
        Self {
            origin,
            read_at_start: config.read_at_start.clone(),
            tls: config.tls.clone().into(),
            alerts: Rules::of(config).into(),
            consumers: Mutex::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            reloading: Default::default(),
            failed: AtomicBool::new(false),
        }
    }

    /// Puts these sources in the place of all others. A consumer whose settings are the same runs on.
    pub fn connect(&self, app: &App, all: Vec<Source>) {
        let (mut inlets, mut sources, mut consumers) =
            (HashMap::new(), HashMap::new(), self.consumers.lock());
        let mut running = std::mem::take(&mut *consumers);
        for Source { channel, feed, kind, fingerprint } in all {
            let mut health = None;
            match feed {
                Feed::None => {}
                Feed::Push(source) => {
                    let refusals =
                        app.inlet(&channel).map(|it| it.refusals.clone()).unwrap_or_default();
                    inlets.insert(
                        channel.clone(),
                        Arc::new(Inlet { channel: channel.clone(), source, refusals }),
                    );
                }
                Feed::Pull(_)
                    if running.get(&channel).is_some_and(|(it, _)| *it == fingerprint) =>
                {
                    consumers.extend(running.remove_entry(&channel));
                    health =
                        app.sources.read().get(&channel).and_then(|(_, health)| health.clone());
                }
                Feed::Pull(puller) => {
                    let (stopping, health) =
                        (self.stopping.child_token(), health.get_or_insert_default());
                    consumers.insert(channel.clone(), (fingerprint, stopping.clone()));
                    self.tasks.spawn(puller.run(
                        channel.clone(),
                        app.engine.clone(),
                        app.limits.body,
                        Arc::clone(health),
                        stopping,
                    ));
                }
            }
            sources.extend(kind.map(|kind| (channel, (kind, health))));
        }
        running.values().for_each(|(_, stopping)| stopping.cancel());
        *app.inlets.write() = inlets;
        *app.sources.write() = sources;
    }

    async fn replace(&self, app: &App) -> Result<Reloaded, String> {
        let origin = self.origin.clone();
        if origin.file.is_none() || self.stopping.is_cancelled() {
            return Err("this server has no config file, or is stopping".into());
        }
        let loaded = tokio::task::spawn_blocking(move || origin.load()).await;
        let config = loaded.map_err(|it| it.to_string())?.map_err(|it| it.to_string())?;
        let changed = config.read_at_start.iter().filter(|it| !self.read_at_start.contains(it));
        let mut needs_restart: Vec<_> = changed.map(|(key, _)| *key).collect();
        match (&mut *self.tls.lock(), config.tls.clone()) {
            (Some(current), Some(renewed)) => *current = renewed,
            (None, None) => {}
            _ => needs_restart.push("tls"),
        }
        let (alerts, proposals) = (Rules::of(&config), config.proposals(self.origin.steps.clone()));
        let (hosted, sources) = split(config.channels);
        let channels = sources.iter().map(|it| it.channel.to_string()).collect();
        app.engine.reconfigure(hosted, proposals).await;
        self.connect(app, sources);
        *self.alerts.lock() = alerts;
        Ok(Reloaded { channels, needs_restart })
    }
}

#[async_trait]
impl Reload for Live {
    async fn reload(&self, app: &App) -> Result<Reloaded, String> {
        let _one_at_a_time = self.reloading.lock().await;
        let result = self.replace(app).await;
        self.failed.store(result.is_err(), Relaxed);
        match &result {
            Ok(it) if it.needs_restart.is_empty() => {
                tracing::info!(channels = it.channels.len(), "reloaded")
            }
            Ok(it) => tracing::warn!(
                needs_restart = it.needs_restart.join(", "),
                "reloaded, but for what is read only at start"
            ),
            Err(error) => tracing::error!(error, "cannot reload; the running config stays"),
        }
        result
    }

    fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }
}
