//! `hmac`: any other sender that signs with a shared secret.

use async_trait::async_trait;
use hyper::header::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    net::WebUrl,
    push::{
        Draft, Opened, Push, Refusal, SecretSettings, Sender, Source, Surroundings,
        public_url::PublicUrl, signed::Signed,
    },
    setting::{Header, Secrets, Span},
    signature::{Algorithm, Encoding, Keys, Scheme, Stamp},
};

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Hmac")]
pub struct Settings {
    /// One, or a list while you rotate.
    secret: Secrets,
    /// How the secret spells the key, if it is not the key itself.
    secret_encoding: Option<Encoding>,
    /// The header that holds the signature.
    header: Header,
    #[serde(default)]
    algorithm: Algorithm,
    #[serde(default)]
    encoding: Encoding,
    /// What stands before the signature, such as `sha256=`.
    #[serde(default)]
    prefix: String,
    /// What stands between the header's items. `,` by default.
    separator: Option<char>,
    /// What is signed: text with `{body}`, and any of `{timestamp}`, `{id}` and `{url}`.
    signed: Option<String>,
    timestamp_header: Option<Header>,
    /// What stands before the timestamp in the signature's header, such as `t=`.
    timestamp_prefix: Option<String>,
    /// How far the timestamp may be from now. `5m` by default.
    tolerance: Option<Span>,
    id_header: Option<Header>,
    event_type_header: Option<Header>,
    /// The whole URL that the sender calls.
    public_url: Option<WebUrl>,
}

pub fn source(settings: Settings, around: &Surroundings) -> Result<Source, String> {
    let in_item = settings.timestamp_prefix.map(Stamp::Item);
    let scheme = Scheme {
        header: settings.header.0,
        prefix: settings.prefix,
        separator: settings.separator.unwrap_or(','),
        encoding: settings.encoding,
        signed: settings.signed.unwrap_or("{body}".into()),
        stamp: settings.timestamp_header.map(|it| Stamp::Header(it.0)).or(in_item),
        id_header: settings.id_header.map(|it| it.0),
    };
    let signs = |name| scheme.signed.contains(name);
    if !signs("{body}") {
        return Err("`signed` must hold {body}".into());
    } else if signs("{timestamp}") != scheme.stamp.is_some() {
        return Err(
            "{timestamp} in `signed` goes together with `timestamp_header` or `timestamp_prefix`"
                .into(),
        );
    } else if signs("{id}") && scheme.id_header.is_none() {
        return Err("{id} in `signed` needs an `id_header`".into());
    }
    let url = signs("{url}").then(|| PublicUrl::new(settings.public_url, around)).transpose()?;
    let keys = |secrets: &Secrets| {
        let key = |it: &str| {
            settings.secret_encoding.map_or(Some(it.into()), |spelling| spelling.decode(it))
        };
        let keys: Option<Vec<_>> = secrets.iter().map(key).collect();
        Ok(Keys::new(settings.algorithm, keys.ok_or("the secret is not in its `secret_encoding`")?))
    };
    let header = scheme.header.clone();
    let signing = SecretSettings {
        secret: Some(settings.secret),
        public: false,
        tolerance: settings.tolerance,
    };
    let event_type = settings.event_type_header.map(|it| it.0);
    let hmac = Hmac { signed: signing.signed_with(scheme, keys)?, url, event_type };
    Ok(Source::new(None, hmac).hiding(header.as_str()))
}

struct Hmac {
    signed: Signed,
    /// If it is signed.
    url: Option<PublicUrl>,
    event_type: Option<HeaderName>,
}

#[async_trait]
impl Sender for Hmac {
    async fn open(&self, push: &Push) -> Result<Opened, Refusal> {
        let urls = self.url.as_ref().map_or(vec![String::new()], |it| it.of(push));
        urls.iter().map(|url| self.signed.verify(push, url)).reduce(Result::or).transpose()?;
        let header = |name: &Option<HeaderName>| push.header(name.as_ref()?);
        let item = push.whole().with_id(header(&self.signed.scheme.id_header));
        Ok(item.with_type(header(&self.event_type)).into())
    }

    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        let event_type = self.event_type.clone().zip(draft.event_type.parse().ok());
        draft.headers.extend(event_type);
        let public = self.url.as_ref().and_then(PublicUrl::configured);
        let local = public.map(|url| std::mem::replace(&mut draft.url, url));
        self.signed.imitate(draft);
        local.into_iter().for_each(|url| draft.url = url);
        Ok(())
    }
}
