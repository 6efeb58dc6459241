//! Reads `culvert.yaml`, and builds its channels.

mod channels;
mod limits;
mod sources;
#[cfg(test)]
mod tests;
mod yaml;

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use indexmap::IndexMap;
use serde::Deserialize;

pub use channels::Steps;
pub use limits::Limits;

use crate::{
    engine::{Hosted, Proposals},
    net::{WebUrl, tls::ServerSettings},
    push::Source,
    setting::{Span, read_text},
    store::{Location, lanes::Retention},
};
use channels::{Assembler, ChannelSettings};
use yaml::{At, Environment, Filled};

/// Beside the config file. Holds the default database and the admin token.
pub const DATA_FOLDER: &str = "culvert-data";

/// A config that cannot be used, with the file and line.
#[derive(Debug)]
pub struct ConfigError {
    file: PathBuf,
    error: yaml::Error,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.error.place.map(|it| format!(":{}:{}", it.line, it.column));
        write!(f, "{}{}: {}", self.file.display(), place.unwrap_or_default(), self.error)
    }
}

impl std::error::Error for ConfigError {}

#[derive(Deserialize)]
struct FileSettings {
    listen: Option<Address>,
    admin_listen: Option<Address>,
    public_url: Option<WebUrl>,
    tls: Option<At<ServerSettings>>,
    database: Option<At<String>>,
    retain: Option<Span>,
    keep_bodies: Option<bool>,
    shutdown_grace: Option<Span>,
    orphan_after: Option<Span>,
    limits: Option<Limits>,
    #[serde(default)]
    channels: IndexMap<String, At<ChannelSettings>>,
}

/// A host and port to listen on.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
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

/// A channel with the source that feeds it.
pub struct Served {
    pub hosted: Hosted,
    pub source: Source,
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
    pub channels: Vec<Served>,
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
            channels: Vec::new(),
            variables: Default::default(),
        }
    }
}

impl Config {
    /// Reads and checks a file. It touches neither the network nor the database.
    pub fn load(file: &Path, steps: &Steps) -> Result<Self, ConfigError> {
        let folder = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
        let text = read_text(file).map_err(|why| {
            let hint = if file.exists() { "" } else { "; name a config with --config" };
            yaml::Error {
                place: None,
                message: why.replace(&*file.to_string_lossy(), "the config") + hint,
            }
        });
        let config = text.and_then(|text| {
            Self::parse(&text, folder, Environment::new(&|name| std::env::var(name).ok()), steps)
        });
        config.map_err(|error| ConfigError { file: file.to_owned(), error })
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
            (environment.filled, environment.used, environment.masks_unset) =
                (filled.clone(), used.clone(), true);
            let failed = |error| ConfigError { file: "config".into(), error }.to_string();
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
    ) -> Result<Self, yaml::Error> {
        let file: FileSettings = yaml::parse(text, &mut environment)?.read()?;
        let defaults = Self::default();
        let database = file.database.map(|At(place, url)| match Location::parse(&url) {
            Ok(Location::File(path)) => Ok(Location::File(folder.join(path))),
            other => other.map_err(|why| place.error(why)),
        });
        let retention = Retention {
            retain: file.retain.map_or(defaults.retention.retain, |it| it.0),
            keep_bodies: file.keep_bodies.unwrap_or(defaults.retention.keep_bodies),
        };
        let limits = file.limits.unwrap_or_default();
        let assembler = Assembler {
            folder,
            public_url: file.public_url.as_ref(),
            limits: limits.expression,
            retention,
            secrets: &environment.used,
            steps,
        };
        let channels =
            file.channels.into_iter().map(|(name, settings)| assembler.channel(&name, settings));
        let channels = channels.collect::<Result<_, _>>()?;
        let tls = file.tls.map(|At(place, tls)| tls.config(folder).map_err(|why| place.error(why)));
        Ok(Self {
            folder: folder.to_owned(),
            public_url: file.public_url,
            tls: tls.transpose()?,
            listen: file.listen.unwrap_or(defaults.listen),
            admin_listen: file.admin_listen,
            database: database.transpose()?,
            retention,
            shutdown_grace: file.shutdown_grace.map_or(defaults.shutdown_grace, |it| it.0),
            orphan_after: file.orphan_after.map_or(defaults.orphan_after, |it| it.0),
            limits,
            channels,
            variables: (environment.filled, environment.used),
        })
    }
}
