//! Reads `culvert.yaml`, and builds its channels.

mod channels;
mod destinations;
mod limits;
mod links;
mod processors;
mod queues;
mod schema;
mod sources;
#[cfg(test)]
mod tests;
pub mod yaml;

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use channels::{Served, Steps};
pub use limits::Limits;
pub use schema::schema;
pub use sources::Feed;

use crate::{
    channel::Mask,
    engine::Proposals,
    net::{WebUrl, tls::ServerSettings},
    setting::{Span, read_text},
    store::{Location, lanes::Retention},
};
use channels::{Assembler, ChannelSettings};
use yaml::{At, Environment, Filled, Node, Unset};

const READ_AT_START: [&str; 6] =
    ["listen", "admin_listen", "database", "limits", "shutdown_grace", "orphan_after"];
/// Beside the config file. Holds the default database and the admin token.
pub const DATA_FOLDER: &str = "culvert-data";

/// A config that cannot be used, with the file and line of each problem.
#[derive(Debug)]
pub struct ConfigError {
    file: PathBuf,
    errors: Vec<yaml::Error>,
}

impl ConfigError {
    pub(crate) fn new(file: &Path, errors: Vec<yaml::Error>) -> Self {
        Self { file: file.to_owned(), errors }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.errors.iter().map(|error| {
            let place = error.place.map(|it| format!(":{}:{}", it.line, it.column));
            format!("{}{}: {error}", self.file.display(), place.unwrap_or_default())
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for ConfigError {}

#[derive(Deserialize, JsonSchema)]
struct FileSettings {
    /// `127.0.0.1:8080` by default.
    listen: Option<Address>,
    /// Moves everything but `/push` and the health routes to this address.
    admin_listen: Option<Address>,
    /// Where senders reach this server, for signatures that cover the URL.
    public_url: Option<WebUrl>,
    tls: Option<At<ServerSettings>>,
    /// `sqlite://FILE` or `postgres://…`.
    database: Option<At<String>>,
    /// How long finished messages are kept, which is also the dedupe window. `7d` by default.
    retain: Option<Span>,
    /// With false, a finished message keeps only its ids, keys and outcomes.
    keep_bodies: Option<bool>,
    /// How long a stop waits for sends under way. `20s` by default.
    shutdown_grace: Option<Span>,
    /// How long work waits for a node that has its channel and destination. `10m` by default.
    orphan_after: Option<Span>,
    #[schemars(with = "Option<limits::Settings>")]
    limits: Option<Limits>,
    alerts: Option<AlertSettings>,
    #[serde(default)]
    channels: IndexMap<String, At<ChannelSettings>>,
}

#[derive(Deserialize, JsonSchema)]
pub struct AlertSettings {
    /// The channel that gets each alert as a message.
    pub channel: At<String>,
    /// How long a message may be pending. `15m` by default.
    pub backlog_age: Option<Span>,
    /// How many refusals of one cause make a run. 10 by default.
    pub refusals: Option<u32>,
}

/// A host and port to listen on.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", !try_from)]
pub struct Address(pub String);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().rsplit_once(':') {
            Some((host, port))
                if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() =>
            {
                Ok(Self(text.trim().to_owned()))
            }
            _ => Err(format!(
                "{text:?} is not an address; give a host and port, such as 127.0.0.1:8080"
            )),
        }
    }
}

pub struct Config {
    /// What relative paths start from.
    pub folder: PathBuf,
    pub listen: Address,
    pub admin_listen: Option<Address>,
    pub public_url: Option<WebUrl>,
    pub tls: Option<std::sync::Arc<rustls::ServerConfig>>,
    pub database: Option<Location>,
    pub retention: Retention,
    pub shutdown_grace: Duration,
    pub orphan_after: Duration,
    pub limits: Limits,
    pub alerts: Option<AlertSettings>,
    pub channels: Vec<Served>,
    /// Fingerprints of the settings that a reload cannot change.
    pub read_at_start: Vec<(&'static str, i64)>,
    variables: (Filled, Vec<String>),
}

impl Default for Config {
    fn default() -> Self {
        Self {
            folder: ".".into(),
            listen: Address("127.0.0.1:8080".into()),
            admin_listen: None,
            public_url: None,
            tls: None,
            database: None,
            retention: Retention::default(),
            shutdown_grace: Duration::from_secs(20),
            orphan_after: Duration::from_secs(600),
            limits: Limits::default(),
            alerts: None,
            channels: Vec::new(),
            read_at_start: Vec::new(),
            variables: Default::default(),
        }
    }
}

impl Config {
    /// Reads and checks a file. It touches neither the network nor the database.
    pub fn load(file: &Path, steps: &Steps) -> Result<Self, ConfigError> {
        let folder = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
        let text = read_text(file).map_err(|why| {
            let hint = if file.exists() {
                ""
            } else {
                "; name one with --config, or make one with `culvert init`"
            };
            vec![yaml::Error {
                place: None,
                message: why.replace(&*file.to_string_lossy(), "the config") + hint,
            }]
        });
        let mut environment = Environment::new(&|name| std::env::var(name).ok());
        environment.unset = if steps.offline { Unset::StandIn } else { Unset::Error };
        let config = text.and_then(|text| Self::parse(&text, folder, environment, steps));
        config.map_err(|errors| ConfigError::new(file, errors))
    }

    /// Reads configs that come with a request, to rehearse with.
    ///
    /// Such a config gets a variable's value only where this one has the same key with the same text,
    /// so that it cannot move a secret to where it would be shown.
    pub fn proposals(&self, steps: Steps) -> Proposals {
        let (folder, (filled, used), limits) =
            (self.folder.clone(), self.variables.clone(), self.limits);
        std::sync::Arc::new(move |text| {
            let mut environment = Environment::new(&|_| None);
            (environment.filled, environment.used, environment.unset) =
                (filled.clone(), used.clone(), Unset::Mask);
            let failed = |errors| ConfigError::new("config".as_ref(), errors).to_string();
            let config =
                Self::parse(text.trim_start_matches('\u{feff}'), &folder, environment, &steps)
                    .map_err(failed)?;
            let (theirs, ours) = (config.limits.expression, limits.expression);
            if theirs.time > ours.time.max(Limits::default().expression.time) * 10 {
                return Err(
                    "config: limits.expression_time is more than ten times the server's".into()
                );
            }
            Ok(config.channels.into_iter().map(|it| it.hosted.channel).collect())
        })
    }

    fn parse(
        text: &str,
        folder: &Path,
        mut environment: Environment,
        steps: &Steps,
    ) -> Result<Self, Vec<yaml::Error>> {
        let (root, problems) = yaml::parse(text, &mut environment).map_err(|it| vec![it])?;
        let names: Vec<_> = root
            .get("channels")
            .into_iter()
            .flat_map(Node::entries)
            .map(|(name, _)| name.to_owned())
            .collect();
        let read =
            |root: &Node, whole| Self::read(root, &names, whole, folder, &environment.used, steps);
        let config = yaml::every_problem(root, problems, read).map_err(|mut errors| {
            let secrets = Mask::new(environment.used.iter().map(String::as_str), 8);
            errors.iter_mut().for_each(|it| it.message = secrets.apply(&it.message));
            errors
        })?;
        Ok(Self { variables: (environment.filled, environment.used), ..config })
    }

    /// `names` are the file's channels, of which `root` lacks some unless it is `whole`.
    fn read(
        root: &Node,
        names: &[String],
        whole: bool,
        folder: &Path,
        secrets: &[String],
        steps: &Steps,
    ) -> Result<Self, yaml::Error> {
        let (mut file, defaults): (FileSettings, _) = (root.read()?, Self::default());
        links::inherit_redaction(&mut file.channels);
        let database = file.database.filter(|_| !steps.offline).map(|At(place, url)| {
            match Location::parse(&url) {
                Ok(Location::File(path)) => Ok(Location::File(folder.join(path))),
                other => other.map_err(|why| place.error(why)),
            }
        });
        let tls = file
            .tls
            .filter(|_| !steps.offline)
            .map(|At(place, tls)| tls.config(folder).map_err(|why| place.error(why)));
        let retention = Retention {
            retain: file.retain.map_or(defaults.retention.retain, |it| it.0),
            keep_bodies: file.keep_bodies.unwrap_or(defaults.retention.keep_bodies),
        };
        let in_rust = steps.channels.iter().map(|(name, format)| (name.clone(), Some(*format)));
        let formats = file
            .channels
            .iter()
            .map(|(name, it)| (name.clone(), it.1.format))
            .chain(in_rust)
            .collect();
        links::check_cycles(&file.channels)?;
        let exists = |name: &str| {
            names.iter().chain(steps.channels.iter().map(|(it, _)| it)).any(|it| it == name)
        };
        links::check_ends(
            &file.channels,
            exists,
            file.alerts.as_ref().map(|it| &it.channel),
            whole,
        )?;
        let (limits, public_url) = (file.limits.unwrap_or_default(), file.public_url.as_ref());
        let assembler = Assembler {
            folder,
            public_url,
            limits: limits.expression,
            retention,
            secrets,
            steps,
            formats,
        };
        let nodes = root.get("channels").into_iter().flat_map(Node::entries);
        let channels = file
            .channels
            .into_iter()
            .zip(nodes)
            .map(|((name, it), (_, node))| assembler.channel(&name, it, node));
        Ok(Self {
            channels: channels.collect::<Result<_, _>>()?,
            folder: folder.to_owned(),
            listen: file.listen.unwrap_or(defaults.listen),
            admin_listen: file.admin_listen,
            public_url: file.public_url,
            tls: tls.transpose()?,
            database: database.transpose()?,
            retention,
            shutdown_grace: file.shutdown_grace.map_or(defaults.shutdown_grace, |it| it.0),
            orphan_after: file.orphan_after.map_or(defaults.orphan_after, |it| it.0),
            limits,
            alerts: file.alerts,
            read_at_start: READ_AT_START
                .iter()
                .map(|key| (*key, Node::fingerprint(root.get(key))))
                .collect(),
            variables: defaults.variables,
        })
    }
}
