//! A body made from templates, in place of the message's content.

use indexmap::IndexMap;

use crate::{
    channel::{Content, Context, Format, StepError, text},
    expr::Template,
    setting::is_credential,
};

pub enum Body {
    Content,
    Form(IndexMap<String, Template>),
    /// With the Content-Type that the config gives it, in lower case.
    Text(Template, String),
}

impl Body {
    pub fn secrets(&self) -> Vec<String> {
        let Self::Form(fields) = self else { return Vec::new() };
        let credentials = fields.iter().filter(|(name, _)| is_credential(name));
        credentials.filter_map(|(_, it)| it.constant()).map(str::to_owned).collect()
    }

    pub async fn render(&self, cx: &Context) -> Result<Option<Content>, StepError> {
        Ok(match self {
            Self::Content => None,
            Self::Form(fields) => {
                let mut pairs = Vec::new();
                for (name, template) in fields {
                    pairs.push((
                        name,
                        template.render(cx, |value| value).await.map_err(|it| it.about(name))?,
                    ));
                }
                Some(Content::new(Format::Form, serde_urlencoded::to_string(pairs)?, None))
            }
            Self::Text(template, content_type) => {
                let text = template
                    .render(cx, |value| escaped(value, content_type))
                    .await
                    .map_err(|it| it.about("text"))?;
                let is_json = content_type
                    .split(';')
                    .next()
                    .is_some_and(|it| it.ends_with("/json") || it.ends_with("+json"));
                if is_json && serde_json::from_str::<serde::de::IgnoredAny>(&text).is_err() {
                    return Err(StepError::permanent(
                        "text: the result is not JSON; put each {{ }} inside quotes, or use a transform",
                    ));
                }
                Some(Content::new(Format::Text, text, None))
            }
        })
    }
}

/// So that a value stays one value in a body of this type.
fn escaped(value: String, content_type: &str) -> String {
    let replaced = |table: &[(char, &str)]| {
        table.iter().fold(value.clone(), |text, (from, to)| text.replace(*from, to))
    };
    let is = |kind| content_type.contains(kind);
    if is("json") {
        text::in_json(&value)
    } else if is("hl7") {
        replaced(&[
            ('\\', r"\E\"),
            ('|', r"\F\"),
            ('^', r"\S\"),
            ('&', r"\T\"),
            ('~', r"\R\"),
            ('\r', r"\X0D\"),
            ('\n', r"\X0A\"),
        ])
    } else if is("xml") || is("html") {
        replaced(&[('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")])
    } else if is("urlencoded") {
        form_urlencoded::byte_serialize(value.as_bytes()).collect()
    } else {
        value
    }
}
