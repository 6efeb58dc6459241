//! Text with `{{ jq }}` in it. Whoever uses one escapes its values for where they land.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Expression, Limits, Program};
use crate::channel::{Context, StepError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Written by the config's author.
    Literal(&'a str),
    /// Taken from the message.
    Value(String),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Source")]
#[schemars(with = "String", !try_from)]
pub struct Template {
    /// The text before the first expression.
    head: String,
    /// Each expression, with the text after it.
    tail: Vec<(Expression, String)>,
}

impl Template {
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.tail.iter_mut().for_each(|(expression, _)| expression.set_limits(limits));
        self
    }

    pub fn head(&self) -> &str {
        &self.head
    }

    /// The whole text, if it has no expression.
    pub fn constant(&self) -> Option<&str> {
        self.tail.is_empty().then_some(&self.head)
    }

    /// The text with `filler` in each expression's place.
    pub fn example(&self, filler: &str) -> String {
        self.tail.iter().fold(self.head.clone(), |text, (_, after)| text + filler + after)
    }

    pub async fn render(
        &self,
        cx: &Context,
        escape: impl Fn(String) -> String,
    ) -> Result<String, StepError> {
        let mut text = self.head.clone();
        for (expression, after) in &self.tail {
            text.extend([&*escape(expression.text(cx).await?), after]);
        }
        Ok(text)
    }

    pub async fn pieces(&self, cx: &Context) -> Result<Vec<Piece<'_>>, StepError> {
        let mut pieces = vec![Piece::Literal(&self.head)];
        for (expression, after) in &self.tail {
            pieces.extend([Piece::Value(expression.text(cx).await?), Piece::Literal(after)]);
        }
        Ok(pieces)
    }
}

#[derive(Deserialize)]
#[serde(rename = "$template")]
struct Source(String);

impl TryFrom<Source> for Template {
    type Error = String;

    fn try_from(Source(text): Source) -> Result<Self, String> {
        text.try_into()
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        fn literal(text: &str) -> (String, Option<&str>) {
            let (before, rest) = text.split_once("{{").unzip();
            (before.unwrap_or(text).to_owned(), rest)
        }
        let (head, mut rest) = literal(&text);
        let mut tail = Vec::new();
        while let Some(open) = rest {
            let (program, closed) = expression(open)?;
            let after;
            (after, rest) = literal(closed);
            tail.push((Expression::new(program, Limits::default()), after));
        }
        Ok(Self { head, tail })
    }
}

/// jq may hold `}}` itself, so the expression ends at the first one before which it compiles.
fn expression(text: &str) -> Result<(Program, &str), String> {
    let mut first_error = None;
    let ends = (0..text.len()).filter(|&end| text.as_bytes()[end..].starts_with(b"}}"));
    for end in ends.take(32) {
        match text[..end].parse() {
            Ok(program) => return Ok((program, &text[end + 2..])),
            Err(error) => first_error.get_or_insert(error),
        };
    }
    Err(first_error.unwrap_or_else(|| "`{{` has no closing `}}`".into()))
}
