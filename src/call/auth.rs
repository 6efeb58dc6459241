//! The `Authorization` header of a request: a password, or an OAuth 2 token that is kept fresh.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{
    Request,
    header::{self, HeaderValue},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

use crate::{
    channel::{StepError, text},
    net::{Endpoint, WebUrl, tls::Tls},
};

const MAX_ANSWER_BYTES: usize = 64 << 10;
/// For a token that does not say how long it lasts.
const DEFAULT_LIFE: Duration = Duration::from_secs(300);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
/// A receiver that refuses every token, or a token server that is down, gets one request this often.
const FETCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Auth")]
pub enum Settings {
    Basic(Basic),
    /// The client credentials grant.
    Oauth2(Box<Grant>),
}

#[derive(Deserialize, JsonSchema)]
pub struct Basic {
    username: String,
    #[serde(default)]
    password: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Grant {
    token_url: WebUrl,
    client_id: String,
    client_secret: String,
    #[serde(default)]
    #[schemars(with = "crate::setting::Texts")]
    scope: Vec<String>,
    audience: Option<String>,
    /// Sends the client's id and secret as form fields, in place of a Basic header.
    #[serde(default)]
    credentials_in_body: bool,
}

pub enum Auth {
    Basic(HeaderValue),
    Oauth2(Box<Oauth2>),
}

pub struct Oauth2 {
    endpoint: Endpoint,
    form: String,
    basic: Option<HeaderValue>,
    /// The last answer, and until when it stands.
    current: Mutex<Option<(Result<HeaderValue, StepError>, Instant)>>,
    last_refusal: parking_lot::Mutex<Option<Instant>>,
}

impl Auth {
    /// Adds to `secrets` what a receiver must not be able to echo into a dead letter.
    pub fn new(
        settings: Settings,
        tls: &Tls,
        timeout: Duration,
        secrets: &mut Vec<String>,
    ) -> Result<Self, String> {
        let mut basic = |user: &str, password: &str| {
            let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
            secrets.extend([password.to_owned(), encoded.clone()]);
            HeaderValue::try_from(format!("Basic {encoded}")).map_err(|error| error.to_string())
        };
        let grant = match settings {
            // A secret that was read from a file ends in a line break.
            Settings::Basic(it) => {
                return basic(&it.username, it.password.trim_end_matches(['\r', '\n']))
                    .map(Self::Basic);
            }
            Settings::Oauth2(grant) => *grant,
        };
        let (id, secret) = (grant.client_id.trim(), grant.client_secret.trim());
        let escaped = |it: &str| form_urlencoded::byte_serialize(it.as_bytes()).collect::<String>();
        let header = basic(&escaped(id), &escaped(secret))?;
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs((!grant.scope.is_empty()).then(|| ("scope", grant.scope.join(" "))));
        form.extend_pairs(grant.audience.map(|it| ("audience", it)));
        if grant.credentials_in_body {
            form.extend_pairs([("client_id", id), ("client_secret", secret)]);
        }
        secrets.push(secret.to_owned());
        // A token server is often public where the receiver has a private authority.
        let tls = &Tls { also_system: true, ..tls.clone() };
        Ok(Self::Oauth2(Box::new(Oauth2 {
            // Short of the send's own deadline, so that it is known that nothing was sent.
            endpoint: Endpoint::new(grant.token_url, tls, timeout / 3, MAX_ANSWER_BYTES)?,
            form: form.finish(),
            basic: (!grant.credentials_in_body).then_some(header),
            current: None.into(),
            last_refusal: None.into(),
        })))
    }

    pub async fn header(&self) -> Result<HeaderValue, StepError> {
        let oauth = match self {
            Self::Basic(header) => return Ok(header.clone()),
            Self::Oauth2(oauth) => oauth,
        };
        let mut current = oauth.current.lock().await;
        if let Some((answer, _)) = current.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return answer.clone();
        }
        let (answer, life) = match oauth.fetch().await {
            Ok((header, life)) => (Ok(header), life),
            Err(why) => {
                (Err(StepError::transient(format!("cannot get a token: {why}"))), FETCH_INTERVAL)
            }
        };
        current.insert((answer, Instant::now() + life)).0.clone()
    }

    /// Takes in that the receiver answered 401 to `used`, and says whether another token is worth a try.
    pub async fn replace(&self, used: &HeaderValue) -> bool {
        let Self::Oauth2(oauth) = self else { return false };
        let mut current = oauth.current.lock().await;
        if !matches!(&*current, Some((Ok(header), _)) if header == used) {
            return true;
        }
        let mut last = oauth.last_refusal.lock();
        let due = last.is_none_or(|at| at.elapsed() >= FETCH_INTERVAL);
        if due {
            (*current, *last) = (None, Some(Instant::now()));
        }
        due
    }
}

impl Oauth2 {
    async fn fetch(&self) -> Result<(HeaderValue, Duration), StepError> {
        let mut request = Request::post(self.endpoint.url.target())
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(header::ACCEPT, "application/json")
            .body(self.form.clone().into())?;
        request.headers_mut().extend(self.basic.clone().map(|it| (header::AUTHORIZATION, it)));
        let answer = self.endpoint.call(request).await?;
        let body: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        let Some(token) = body["access_token"].as_str().filter(|_| answer.status().is_success())
        else {
            // Only the standard's error code, since the rest may quote the request.
            let code = body["error"]
                .as_str()
                .filter(|it| it.chars().all(|c| c.is_ascii_lowercase() || c == '_'));
            let code = text::excerpt(code.unwrap_or("with no access_token"), 40);
            return Err(StepError::transient(format!(
                "the token server answered {} {code}",
                answer.status().as_u16()
            )));
        };
        let seconds =
            body["expires_in"].as_u64().or_else(|| body["expires_in"].as_str()?.parse().ok());
        let life = seconds.map_or(DEFAULT_LIFE, Duration::from_secs).min(LONGEST_LIFE);
        Ok((format!("Bearer {token}").try_into()?, life.mul_f64(0.9)))
    }
}
