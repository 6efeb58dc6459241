//! Small whole exchanges with one origin, such as for a key, a token or a queue's API.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Request, Response, Uri,
    header::{self, HeaderValue},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Client, tls::Tls};
use crate::channel::StepError;

/// An `http` or `https` URL with no user or password.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", !try_from)]
pub struct WebUrl(pub Uri);

impl TryFrom<String> for WebUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const START: &str = "the URL must start with http:// or https:// and a host";
        if !text.contains("://") {
            return Err(START.into());
        }
        let uri: Uri = text.trim().parse().map_err(|it| format!("the URL is not valid: {it}"))?;
        let authority = uri.authority().filter(|it| !it.host().is_empty());
        match authority.filter(|_| matches!(uri.scheme_str(), Some("http" | "https"))) {
            None => Err(START.into()),
            Some(it) if it.as_str().contains('@') => {
                Err("the URL cannot hold a user or password; they have settings of their own"
                    .into())
            }
            Some(it) if it.as_str() != it.host() && it.port_u16().is_none() => {
                Err("the URL's port is not a number up to 65535".into())
            }
            Some(_) => Ok(Self(uri)),
        }
    }
}

impl WebUrl {
    pub fn host(&self) -> &str {
        self.0.authority().map_or("", |it| it.as_str())
    }

    /// The scheme, host and port, with no slash after them.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.0.scheme_str().unwrap_or_default(), self.host())
    }

    /// The part that stands in the request line.
    pub fn target(&self) -> String {
        let query = self.0.query().map(|query| format!("?{query}"));
        format!("{}{}", self.0.path(), query.unwrap_or_default())
    }
}

pub struct Endpoint {
    pub url: WebUrl,
    client: Client,
    timeout: Duration,
    max_bytes: usize,
}

impl Endpoint {
    /// `timeout` covers a whole exchange, and `max_bytes` its answer. Redirects are not followed.
    pub fn new(
        url: WebUrl,
        tls: &Tls,
        timeout: Duration,
        max_bytes: usize,
    ) -> Result<Self, String> {
        let client = Client::new(url.0.clone(), timeout.min(Duration::from_secs(15)), tls)?;
        Ok(Self { url, client, timeout, max_bytes })
    }

    /// Only the path and query of the request's URI are used. Any status is an answer.
    pub async fn call(&self, request: Request<Bytes>) -> Result<Response<Bytes>, StepError> {
        let mut request = request.map(Full::new);
        *request.uri_mut() = WebUrl(request.uri().clone()).target().parse()?;
        let headers = request.headers_mut();
        headers.entry(header::HOST).or_insert(HeaderValue::try_from(self.url.host())?);
        headers.entry(header::USER_AGENT).or_insert(Client::USER_AGENT);
        let exchange = async {
            let mut connection = self.client.connection().await?;
            let (head, body) = self.client.send(&mut connection, request).await?.into_parts();
            let body = connection.drive(Limited::new(body, self.max_bytes).collect()).await;
            let body =
                body.map_err(|error| match error.is::<http_body_util::LengthLimitError>() {
                    true => StepError::permanent(format!(
                        "the answer is larger than {}",
                        bytesize::ByteSize(self.max_bytes as u64)
                    )),
                    false => StepError::unknown(format!("the answer is incomplete: {error}")),
                })?;
            self.client.keep(connection);
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        let late = |_| StepError::unknown(format!("no answer within {:?}", self.timeout));
        tokio::time::timeout(self.timeout, exchange).await.map_err(late)?
    }

    /// The body of a successful answer.
    pub async fn get(&self, target: &str) -> Result<Bytes, StepError> {
        let answer = self.call(Request::get(target).body(Bytes::new())?).await?;
        match answer.status() {
            status if status.is_success() => Ok(answer.into_body()),
            status => Err(StepError::transient(format!("HTTP {}", status.as_u16()))),
        }
    }
}
