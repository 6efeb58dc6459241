//! A request's URL and headers, in which a message's values stay values.

use hyper::{
    Uri,
    header::{HeaderName, HeaderValue},
};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    channel::{Context, StepError, text},
    expr::{Limits, Piece, Template},
    net::WebUrl,
    setting::is_credential,
};

/// What a browser would escape in a URL that someone typed.
const IN_LITERALS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
const MAX_HEADER_BYTES: usize = 16 << 10;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Template")]
#[schemars(inline, with = "String", !try_from)]
pub struct Url {
    pub origin: Uri,
    pub host: HeaderValue,
    template: Template,
    constant: Option<Uri>,
}

impl TryFrom<Template> for Url {
    type Error = String;

    fn try_from(template: Template) -> Result<Self, String> {
        const START: &str = "the URL must start with http:// or https:// and a host";
        let after_scheme = template.head().split_once("://").ok_or(START)?.1;
        if template.constant().is_none() && !after_scheme.contains(['/', '?']) {
            return Err("an expression may stand only in the path or query, after the host".into());
        }
        let example = utf8_percent_encode(template.example("x").trim(), IN_LITERALS).to_string();
        let url = WebUrl::try_from(example)?;
        let host = header_value(url.host()).map_err(|error| error.to_string())?;
        Ok(Self {
            constant: template.constant().map(|_| path_and_query(&url.0)),
            origin: url.0,
            host,
            template,
        })
    }
}

impl Url {
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { template: self.template.with_limits(limits), ..self }
    }

    /// Credentials in the query, and path segments that look like tokens, as in chat webhooks.
    pub fn secrets(&self) -> Vec<String> {
        let example = self.template.example("/");
        let (path, query) = example.split_once('?').unwrap_or((&example, ""));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let credentials = pairs.filter(|(name, value)| is_credential(name) || value.len() >= 20);
        let random = |it: &&str| {
            it.len() >= 16 && it.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
        };
        let tokens = path.split('/').skip(3).filter(random);
        credentials.map(|(_, value)| value).chain(tokens).map(str::to_owned).collect()
    }

    pub async fn render(&self, cx: &Context) -> Result<Uri, StepError> {
        if let Some(uri) = &self.constant {
            return Ok(uri.clone());
        }
        let (mut url, mut value_starts) = (String::new(), Vec::new());
        for piece in Box::pin(self.template.pieces(cx)).await? {
            match piece {
                Piece::Literal(text) => url.extend(utf8_percent_encode(text, IN_LITERALS)),
                Piece::Value(value) => {
                    value_starts.push(url.len());
                    url.extend(utf8_percent_encode(&value, text::IN_URLS));
                }
            }
        }
        let url = url.trim_start_matches("%20").trim_end_matches("%0A");
        let path = url.split(['?', '#']).next().unwrap_or_default();
        for start in value_starts.into_iter().filter(|start| *start <= path.len()) {
            let segment_start = path[..start].rfind('/').map_or(0, |slash| slash + 1);
            let segment = path[segment_start..].split('/').next().unwrap_or_default();
            // Some servers decode `%2F` before they resolve dots.
            let decoded = percent_decode_str(segment).decode_utf8_lossy();
            if decoded.is_empty()
                || decoded.split(['/', '\\']).any(|part| matches!(part, "." | ".."))
            {
                return Err(StepError::permanent(format!(
                    "the value {decoded:?} would change the path"
                )));
            }
        }
        url.parse().map(|uri| path_and_query(&uri)).map_err(StepError::permanent)
    }
}

fn path_and_query(uri: &Uri) -> Uri {
    WebUrl(uri.clone()).target().parse().unwrap_or_default()
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Template")]
#[schemars(inline, with = "String", !try_from)]
pub struct Header {
    template: Template,
    constant: Option<HeaderValue>,
}

impl TryFrom<Template> for Header {
    type Error = String;

    fn try_from(template: Template) -> Result<Self, String> {
        let example = header_value(&template.example("x")).map_err(|error| error.to_string())?;
        Ok(Self { constant: template.constant().map(|_| example), template })
    }
}

impl Header {
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { template: self.template.with_limits(limits), ..self }
    }

    pub fn constant(&self) -> Option<&str> {
        self.template.constant()
    }

    pub fn secrets(&self, name: &HeaderName) -> Option<String> {
        let value = self.template.constant().filter(|_| is_credential(name.as_str()))?;
        value.split_whitespace().last().map(str::to_owned)
    }

    pub async fn render(&self, cx: &Context) -> Result<HeaderValue, StepError> {
        if let Some(value) = &self.constant {
            return Ok(value.clone());
        }
        header_value(&Box::pin(self.template.render(cx, |value| value)).await?)
    }
}

pub fn header_value(text: &str) -> Result<HeaderValue, StepError> {
    if text.len() > MAX_HEADER_BYTES {
        return Err(StepError::permanent("a header cannot be longer than 16 KiB"));
    }
    let value = HeaderValue::from_bytes(text.trim().as_bytes());
    value.map_err(|_| {
        StepError::permanent("a header cannot hold a line break or other control character")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channel::{Content, Message};

    fn url(text: &str) -> Result<Url, String> {
        Template::try_from(text.to_owned())?.try_into()
    }

    async fn render(template: &str, value: &str) -> Option<String> {
        let cx = Context::new(Message::new(Content::json(value).unwrap()));
        url(template).unwrap().render(&cx).await.ok().map(|uri| uri.to_string())
    }

    #[tokio::test]
    async fn a_value_changes_neither_host_nor_path() {
        let escaped = render("http://a/{{ . }}/x?q={{ . }}", "b/c?d#é @").await.unwrap();
        assert_eq!(escaped, "/b%2Fc%3Fd%23%C3%A9%20%40/x?q=b%2Fc%3Fd%23%C3%A9%20%40");
        for value in ["", ".", "..", "../admin", "a\\..\\b"] {
            assert_eq!(render("http://a/orders/{{ . }}", value).await, None, "{value}");
        }
        assert_eq!(render("http://a/.{{ . }}/b", ".").await, None);
        assert_eq!(render("http://a/?q={{ . }}", "..").await.unwrap(), "/?q=..");
        for template in [
            "http://{{ . }}/",
            "http://a{{ . }}",
            "http://a:{{ . }}/",
            "{{ . }}",
            "ftp://a",
            "http://a:x/",
        ] {
            assert!(url(template).is_err(), "{template}");
        }
    }
}
