//! A message's bytes, and how to read them.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::StepError;

const JSON: &str = "application/json";

/// How a channel reads the bytes of its messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// One JSON value.
    #[default]
    Json,
    /// A URL-encoded form. Reads as an object, with a repeated name as an array.
    Form,
    /// Text. Reads as a string.
    Text,
    /// Anything. Reads as a base64 string.
    Bytes,
}

/// The bytes of a message with their Content-Type. Cloning does not copy the bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    format: Format,
    content_type: Cow<'static, str>,
    #[serde(rename = "base64", with = "as_base64")]
    bytes: Bytes,
}

impl Content {
    /// Takes `bytes` as they are. A missing Content-Type gets the usual one for `format`.
    pub fn new(format: Format, bytes: impl Into<Bytes>, content_type: Option<&str>) -> Self {
        let content_type = match (format, content_type) {
            (Format::Json, None | Some(JSON)) => JSON.into(),
            (Format::Json, Some(declared)) => as_json_type(declared),
            (_, Some(declared)) => declared.to_owned().into(),
            (Format::Form, None) => "application/x-www-form-urlencoded".into(),
            (Format::Text, None) => "text/plain; charset=utf-8".into(),
            (Format::Bytes, None) => "application/octet-stream".into(),
        };
        Self { format, content_type, bytes: bytes.into() }
    }

    /// `value` as compact JSON.
    pub fn json(value: &(impl Serialize + ?Sized)) -> Result<Self, StepError> {
        let json = serde_json::to_vec(value).map_err(StepError::permanent)?;
        Ok(Self::new(Format::Json, json, None))
    }

    /// New content for a channel of `format`: JSON, except that a string stays text on a text channel.
    pub(crate) fn replacement(format: Format, json: Bytes) -> Self {
        let text = (format == Format::Text).then(|| serde_json::from_slice::<String>(&json).ok());
        match text.flatten() {
            Some(text) => Self::new(Format::Text, text, None),
            None => Self::new(Format::Json, json, None),
        }
    }

    /// How the bytes are read.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The Content-Type that goes out with the bytes.
    pub fn content_type(&self) -> &str {
        &self.content_type
    }

    /// The bytes, exactly as they came or as the last transformer left them.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The bytes as text. A byte order mark wins, then the declared charset, then UTF-8.
    pub fn text(&self) -> Result<Cow<'_, str>, StepError> {
        match self.encoding().decode(&self.bytes) {
            (text, _, false) => Ok(text),
            (text, encoding, true) => {
                let before = text.split('\u{fffd}').next().unwrap_or_default();
                Err(StepError::permanent(format!(
                    "the content is not valid {} at {}; send UTF-8, or name its charset in Content-Type",
                    encoding.name(),
                    super::text::place_after(before),
                )))
            }
        }
    }

    pub(crate) fn lossy_text(&self) -> Cow<'_, str> {
        self.encoding().decode(&self.bytes).0
    }

    /// Reads the content into a Rust type.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, StepError> {
        serde_json::from_slice(&self.to_json()?).map_err(StepError::permanent)
    }

    /// What steps see, as UTF-8 JSON text. Content in the JSON format is not checked here.
    pub(crate) fn to_json(&self) -> Result<Bytes, StepError> {
        let json = match self.format {
            Format::Json => {
                return Ok(match self.text()? {
                    Cow::Borrowed(text) => self.bytes.slice_ref(text.as_bytes()),
                    Cow::Owned(text) => text.into(),
                });
            }
            Format::Form => serde_json::to_vec(&self.form()?),
            Format::Text => serde_json::to_vec(&self.text()?),
            Format::Bytes => serde_json::to_vec(&self.to_base64()),
        };
        json.map(Bytes::from).map_err(StepError::permanent)
    }

    /// The reverse of [`to_json`](Self::to_json): content of this format that steps would see as `json`.
    pub(crate) fn rewritten(&self, json: Bytes) -> Result<Self, StepError> {
        let unfit = |needed: &str| {
            StepError::permanent(format!("on this channel, new content must be {needed}"))
        };
        let text = || serde_json::from_slice::<String>(&json);
        let bytes: Bytes = match self.format {
            Format::Json => json.clone(),
            Format::Text => text().map_err(|_| unfit("a string"))?.into(),
            Format::Bytes => text()
                .ok()
                .and_then(|it| BASE64_STANDARD.decode(it).ok())
                .ok_or_else(|| unfit("a base64 string"))?
                .into(),
            Format::Form => {
                let fields: IndexMap<String, &RawValue> =
                    serde_json::from_slice(&json).map_err(|_| unfit("an object"))?;
                let mut form = form_urlencoded::Serializer::new(String::new());
                for (name, field) in fields {
                    for value in serde_json::from_str(field.get()).unwrap_or(vec![field]) {
                        form.append_pair(
                            &name,
                            &serde_json::from_str(value.get())
                                .unwrap_or_else(|_| value.to_string()),
                        );
                    }
                }
                form.finish().into()
            }
        };
        let keeps_type =
            self.format == Format::Bytes || self.encoding() == UTF_8 && !self.is_multipart_form();
        Ok(Self::new(self.format, bytes, keeps_type.then_some(&self.content_type)))
    }

    /// One JSON array of what steps see in each of `all`.
    pub(crate) fn array_of(all: &[&Self]) -> Result<Self, StepError> {
        let all: Vec<_> = all.iter().map(|content| content.to_json()).collect::<Result<_, _>>()?;
        Ok(Self::new(Format::Json, [b"[", &all.join(&b","[..])[..], b"]"].concat(), None))
    }

    /// For showing a masked copy under the type of what it stands for. Its bytes are UTF-8 whatever that says.
    pub(crate) fn labelled(self, content_type: &str) -> Self {
        Self {
            content_type: content_type.split(';').next().unwrap_or_default().to_owned().into(),
            ..self
        }
    }

    pub(crate) fn to_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.bytes)
    }

    fn encoding(&self) -> &'static Encoding {
        let declared = || {
            let mime: mime::Mime = self.content_type.parse().ok()?;
            Encoding::for_label(mime.get_param(mime::CHARSET)?.as_str().as_bytes())
        };
        self.content_type.contains(';').then(declared).flatten().unwrap_or(UTF_8)
    }

    fn is_multipart_form(&self) -> bool {
        self.format == Format::Form
            && self.content_type.parse().is_ok_and(|it: mime::Mime| it.type_() == mime::MULTIPART)
    }

    fn form(&self) -> Result<IndexMap<String, FormValue>, StepError> {
        // The charset applies to what the percent escapes stand for.
        let decode = |part: &str| {
            let bytes: Vec<u8> = percent_encoding::percent_decode(
                &self.encoding().encode(&part.replace('+', " ")).0,
            )
            .collect();
            let part = Self { bytes: bytes.into(), ..self.clone() };
            part.text().map(Cow::into_owned)
        };
        let mut form = IndexMap::<String, FormValue>::new();
        let text = self.text()?;
        // Any text reads as a form, so these would become one field of nonsense.
        let unfit = |kind: &str, format: &str| {
            StepError::permanent(format!(
                "this is {kind}, not a URL-encoded form; it needs a channel with `format: {format}`"
            ))
        };
        if self.is_multipart_form() {
            return Err(unfit("a multipart body", "bytes"));
        }
        if text.trim_start().starts_with('{') {
            return Err(unfit("JSON", "json"));
        }
        for pair in text.trim_end_matches(['\r', '\n']).split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let in_field = |error| {
                StepError::permanent(format!("field {:?}: {error}", super::text::excerpt(name, 60)))
            };
            form.entry(decode(name).map_err(in_field)?)
                .or_default()
                .0
                .push(decode(value).map_err(in_field)?);
        }
        Ok(form)
    }
}

/// Keeps a JSON type, and replaces any other, keeping only its charset.
fn as_json_type(declared: &str) -> Cow<'static, str> {
    let Ok(mime) = declared.parse::<mime::Mime>() else { return JSON.into() };
    if mime.subtype() == mime::JSON || mime.suffix() == Some(mime::JSON) {
        return declared.to_owned().into();
    }
    match mime.get_param(mime::CHARSET) {
        Some(charset) if charset != mime::UTF_8 => format!("{JSON}; charset={charset}").into(),
        _ => JSON.into(),
    }
}

#[derive(Default)]
struct FormValue(Vec<String>);

impl Serialize for FormValue {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [only] => only.serialize(serializer),
            several => several.serialize(serializer),
        }
    }
}

mod as_base64 {
    use super::{BASE64_STANDARD, Bytes, Deserialize, Engine};

    pub fn serialize<S: serde::Serializer>(bytes: &Bytes, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(from)?);
        bytes.map(Bytes::from).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(format: Format, bytes: &'static [u8], content_type: Option<&str>) -> Value {
        Content::new(format, bytes, content_type).parse().unwrap()
    }

    #[test]
    fn a_byte_order_mark_wins_over_the_declared_charset() {
        let latin = Some("text/plain; charset=ISO-8859-1");
        assert_eq!(read(Format::Json, b"\"\xe9\"", latin), "é");
        assert_eq!(read(Format::Json, b"\xef\xbb\xbf\"\xc3\xa9\"", latin), "é");
        assert_eq!(read(Format::Json, b"\xff\xfe\"\0\xe9\0\"\0", None), "é");
    }

    #[test]
    fn undeclared_latin_1_is_refused_with_its_place() {
        let content = Content::new(Format::Text, &b"one\ncaf\xe9"[..], None);
        assert!(content.text().unwrap_err().to_string().contains("line 2, column 4"));
    }

    #[test]
    fn forms_read_as_objects() {
        let form = read(Format::Form, b"tag=a&tag=b&note=x+y%2Bz&empty=\r\n", None);
        assert_eq!(form, json!({"tag": ["a", "b"], "note": "x y+z", "empty": ""}));
        let latin = Some("application/x-www-form-urlencoded; charset=windows-1252");
        assert_eq!(read(Format::Form, b"name=caf%E9", latin), json!({"name": "café"}));
    }

    #[test]
    fn what_is_no_form_is_not_read_as_one() {
        for (body, declared, cause) in [
            (
                "--x\r\nname=\"a\"\r\n\r\n1\r\n--x--",
                Some("Multipart/form-data; boundary=x"),
                "multipart",
            ),
            (r#" {"a": 1}"#, None, "format: json"),
            ("n=1&city=K%F6ln", None, "field \"city\""),
        ] {
            let error = Content::new(Format::Form, body, declared).to_json().unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }

    #[test]
    fn json_goes_out_with_a_json_type() {
        for (declared, sent) in [
            ("text/plain; charset=UTF-8", JSON),
            ("application/x-www-form-urlencoded", JSON),
            ("application/fhir+json", "application/fhir+json"),
            ("Application/JSON; charset=utf-8", "Application/JSON; charset=utf-8"),
            ("text/plain; charset=latin1", "application/json; charset=latin1"),
        ] {
            assert_eq!(Content::new(Format::Json, "1", Some(declared)).content_type(), sent);
        }
    }
}
