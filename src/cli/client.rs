//! Finds a server, and calls its REST API.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use axum::body::Body;
use http_body_util::{BodyExt, Limited};
use hyper::{Method, Request, Uri, body::Incoming};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde_json::value::RawValue;

use super::{Failure, json::Json, terminal};
use crate::{
    channel::text,
    config::DATA_FOLDER,
    net::Connector,
    server::local::{ADDRESS_FILE, TOKEN_FILE},
};

const MAX_REPLY_BYTES: usize = 2 << 30;

pub type Parameters = Vec<(&'static str, String)>;

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Remote {
    /// The server [default: the one last started with the config]
    #[arg(long, env = "CULVERT_URL", global = true)]
    url: Option<String>,
    /// The admin token, or a read token [default: the local server's]
    #[arg(long, env = "CULVERT_ADMIN_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// The local server's config, beside which its address and token are found
    #[arg(
        short,
        long,
        env = "CULVERT_CONFIG",
        default_value = "culvert.yaml",
        value_name = "FILE",
        global = true
    )]
    pub config: PathBuf,
    /// Print the server's JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
}

pub struct Client {
    pub url: String,
    pub token: String,
    pub json: bool,
    pool: legacy::Client<HttpsConnector<HttpConnector>, Body>,
}

impl Remote {
    fn local(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(
            self.config.parent().unwrap_or(Path::new("")).join(DATA_FOLDER).join(name),
        )
        .ok()
    }

    /// The one that was given, or else the one that the local server wrote to `file`.
    pub fn find_url(&self, file: &str) -> String {
        let url = self.url.clone().or_else(|| self.local(file)).unwrap_or("127.0.0.1:8080".into());
        let url = url.trim().trim_end_matches('/');
        if url.contains("://") { url.to_owned() } else { format!("http://{url}") }
    }

    pub fn client(self) -> Result<Client, Failure> {
        let (url, local) = (self.find_url(ADDRESS_FILE), |name| self.local(name));
        let origin: Uri = url.parse().map_err(|error| format!("--url: {error}"))?;
        // The token in the file is this machine's, and is not sent to another.
        let is_local = matches!(origin.host(), Some("localhost" | "127.0.0.1" | "[::1]"))
            || local(ADDRESS_FILE).is_some_and(|address| address.trim() == url);
        let token = self
            .token
            .clone()
            .or_else(|| local(TOKEN_FILE).filter(|_| is_local))
            .or(std::env::var("CULVERT_READ_TOKEN").ok());
        let token = token.ok_or(
            "no token was found; set CULVERT_ADMIN_TOKEN, or run this beside the server's config",
        )?;
        let pool = legacy::Client::builder(TokioExecutor::new())
            .build(Connector::new(origin, Duration::from_secs(10), &Default::default())?.direct());
        Ok(Client {
            url,
            token: token.trim_start_matches('\u{feff}').trim().to_owned(),
            json: self.json,
            pool,
        })
    }
}

impl Client {
    /// The body of a successful answer to `/api/v1/{path}`.
    pub async fn stream(
        &self,
        method: Method,
        path: &str,
        parameters: &[(&str, String)],
        body: Body,
    ) -> Result<Incoming, Failure> {
        let uri =
            format!("{}/api/v1/{path}?{}", self.url, serde_urlencoded::to_string(parameters)?);
        let request = Request::builder()
            .method(method)
            .uri(uri)
            .header("authorization", format!("Bearer {}", self.token));
        let response = self.pool.request(request.body(body)?).await.map_err(|error| {
            format!(
                "cannot reach {}: {}; is the server running? Name another, or its scheme, with --url",
                self.url,
                text::with_sources(&error)
            )
        })?;
        let (head, body) = response.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let detail =
            read(body).await.map(|problem| Json(&problem).text("detail")).unwrap_or_default();
        let why = match head.status.as_u16() {
            _ if detail.is_empty() => {
                format!("{} does not answer as Culvert does; name another with --url", self.url)
            }
            401 => format!(
                "{} refused the token; give its own as --token or CULVERT_ADMIN_TOKEN",
                self.url
            ),
            _ => detail.replace("reveal=true", "--reveal"),
        };
        Err(format!("{why} (HTTP {})", head.status.as_u16()).into())
    }

    pub async fn call(
        &self,
        method: Method,
        path: &str,
        parameters: &[(&str, String)],
        body: impl Into<Body>,
    ) -> Result<Box<RawValue>, Failure> {
        read(self.stream(method, path, parameters, body.into()).await?).await
    }

    pub async fn get(
        &self,
        path: &str,
        parameters: &[(&str, String)],
    ) -> Result<Box<RawValue>, Failure> {
        self.call(Method::GET, path, parameters, ()).await
    }

    /// Prints a reply as JSON if that was asked for, and otherwise as `for_people` does.
    pub fn show(
        &self,
        reply: &RawValue,
        for_people: impl FnOnce(Json) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if self.json { terminal::line(&Json(reply).line()) } else { for_people(Json(reply)) }
    }
}

async fn read(body: Incoming) -> Result<Box<RawValue>, Failure> {
    let bytes = Limited::new(body, MAX_REPLY_BYTES)
        .collect()
        .await
        .map_err(|error| error.to_string())?
        .to_bytes();
    Ok(serde_json::from_slice(&bytes)
        .map_err(|_| "the answer is not JSON; is this a Culvert server?")?)
}

/// An id as it may stand in a path.
pub fn id(text: &str) -> Result<String, String> {
    if text == "latest" {
        Ok(text.into())
    } else {
        text.parse::<crate::channel::MessageId>().map(String::from)
    }
}
