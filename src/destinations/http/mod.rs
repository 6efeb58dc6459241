//! `http`: sends each message as the body of a request.

mod client;
mod reply;
mod target;

use std::time::Duration;

use async_trait::async_trait;
use http_body_util::Full;
use hyper::{
    Method, Request,
    header::{self, HeaderName, HeaderValue},
};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::{
    channel::{Context, Deliver, Mask, PLACEHOLDER, Preview, Receipt, StepError, text},
    expr::Limits,
    setting::is_credential,
};
use reply::Judge;
use target::{Header, Name, Url};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const SHORTEST_SECRET: usize = 6;
const USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("culvert/", env!("CARGO_PKG_VERSION")));

#[derive(Debug, Deserialize)]
pub struct Settings {
    url: Url,
    #[serde(default)]
    method: Verb,
    #[serde(default)]
    headers: IndexMap<Name, Header>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Verb {
    #[default]
    Post,
    Put,
    Patch,
    Delete,
}

/// What the destination takes from the config around it.
pub struct Surroundings<'a> {
    pub limits: Limits,
    pub timeout: Duration,
    /// The statuses that are retried, in place of the usual ones.
    pub retry_on: Option<Vec<u16>>,
    /// Values that must not be stored, should a receiver echo them.
    pub secrets: &'a [String],
}

pub struct Http {
    client: client::Client,
    method: Method,
    url: Url,
    headers: Vec<(HeaderName, Header)>,
    judge: Judge,
    secrets: Mask,
}

impl Http {
    pub fn new(settings: Settings, around: Surroundings) -> Result<Self, String> {
        let Settings { url, method, headers } = settings;
        let mut secrets = around.secrets.to_vec();
        secrets.extend(url.secrets());
        secrets.extend(headers.iter().flat_map(|(name, value)| value.secrets(name)));
        let headers =
            headers.into_iter().map(|(name, value)| (name.0, value.with_limits(around.limits)));
        Ok(Self {
            client: client::Client::new(url.origin.clone(), around.timeout)?,
            method: match method {
                Verb::Post => Method::POST,
                Verb::Put => Method::PUT,
                Verb::Patch => Method::PATCH,
                Verb::Delete => Method::DELETE,
            },
            url: url.with_limits(around.limits),
            headers: headers.collect(),
            judge: Judge { retry_on: around.retry_on, timeout: around.timeout },
            secrets: Mask::new(secrets.iter().map(String::as_str), SHORTEST_SECRET),
        })
    }

    async fn request(&self, cx: &Context) -> Result<Request<Full<bytes::Bytes>>, StepError> {
        let content = cx.message().content();
        let mut request = Request::new(Full::new(content.bytes().clone()));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.url.render(cx).await.map_err(|error| error.about("url"))?;
        let headers = request.headers_mut();
        headers.reserve(5 + self.headers.len());
        headers.insert(header::HOST, self.url.host.clone());
        headers.insert(header::CONTENT_TYPE, target::header_value(content.content_type())?);
        headers.insert(IDEMPOTENCY_KEY, target::header_value(&cx.idempotency_key())?);
        headers.insert(header::USER_AGENT, USER_AGENT);
        for (name, value) in &self.headers {
            headers
                .insert(name, value.render(cx).await.map_err(|error| error.about(name.as_str()))?);
        }
        Ok(request)
    }

    async fn exchange(&self, cx: &Context) -> Result<Receipt, StepError> {
        let started = tokio::time::Instant::now();
        let request = self.request(cx).await?;
        let mut connection = self.client.connection().await?;
        cx.check_lease()?;
        let (head, body) = connection.send(request).await?.into_parts();
        let (answer, complete) = connection.drive(self.judge.read(body, started)).await;
        if complete {
            self.client.keep(connection);
        }
        self.judge.decide(&head, answer, &self.secrets.and(&cx.hidden))
    }
}

#[async_trait]
impl Deliver for Http {
    async fn deliver(&self, cx: &Context) -> Result<Receipt, StepError> {
        let mut error = match self.exchange(cx).await {
            Ok(receipt) => return Ok(receipt),
            Err(error) => error,
        };
        // Kept so that a rehearsal can say what has changed since.
        if let Ok(Preview { url, headers_digest, .. }) = self.preview(cx).await {
            (error.0.receipt.url, error.0.receipt.headers_digest) = (url, headers_digest);
        }
        Err(error)
    }

    async fn preview(&self, cx: &Context) -> Result<Preview, StepError> {
        let (request, mask) = (self.request(cx).await?, self.secrets.and(&cx.hidden));
        let origin = &self.url.origin;
        let host = origin.authority().map(|it| it.as_str()).unwrap_or_default();
        let url = format!("{}://{host}{}", origin.scheme_str().unwrap_or_default(), request.uri());
        let shown = request.headers().iter().filter(|(name, _)| *name != header::HOST).map(
            |(name, value)| {
                let value = String::from_utf8_lossy(value.as_bytes());
                (
                    name.to_string(),
                    if is_credential(name.as_str()) {
                        PLACEHOLDER.into()
                    } else {
                        mask.apply(&value)
                    },
                )
            },
        );
        let configured = self
            .headers
            .iter()
            .flat_map(|(name, _)| [name.as_ref(), request.headers()[name].as_bytes()]);
        Ok(Preview {
            method: Some(self.method.to_string()),
            url: Some(text::excerpt(&mask.apply(&url), 2048)),
            headers: shown.collect(),
            // Sixteen bits tell a change, and are too few to tell a secret.
            headers_digest: Some(
                text::fingerprint(&configured.collect::<Vec<&[u8]>>().join(&0)) as u16
            ),
        })
    }
}
