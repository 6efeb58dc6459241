//! `redact`: masks the values at some paths, and the same values wherever else they turn up.

use async_trait::async_trait;
use bytes::Bytes;
use serde::Deserialize;

use super::{
    Expression, Limits, Program, meter,
    value::{Object, Value, write},
};
use crate::channel::{
    Content, Context, Fields, Format, Mask, Message, PLACEHOLDER, Record, Redact, StepError,
};

/// With more, every text of the message is masked whole.
const MAX_VALUES: usize = 500;
const SHORTEST_VALUE: usize = 3;

/// One jq path expression.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Path(String);

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        // Anything else would mask nothing, silently.
        source.parse::<Program>()?;
        let check: Program = format!("path({source}\n)").parse()?;
        let nothing = Context::new(Message::new(Content::new(Format::Json, "null", None)));
        let run = |program: &Program| {
            meter::run(meter::Tier::Quick, &Limits::default(), || {
                program.run(&Value::Null, &nothing)
            })
        };
        match run(&check) {
            Ok(Err(error)) if error.contains("invalid path") => {
                Err("this is not a path, such as .card.number".into())
            }
            _ => Ok(Self(source)),
        }
    }
}

pub struct Redaction {
    /// Gives the values at the paths.
    values: Expression,
    /// Gives the content with the paths masked.
    masked: Expression,
    identity: Expression,
}

impl Redaction {
    pub fn new(paths: &[Path], limits: Limits) -> Result<Self, String> {
        let all: Vec<_> = paths
            .iter()
            .map(|Path(source)| format!("({source}\n)?"))
            .chain(["empty".into()])
            .collect();
        let all = all.join(", ");
        let expression =
            |source: String| Ok::<_, String>(Expression::new(source.parse()?, limits).tolerant());
        Ok(Self {
            values: expression(format!(
                "[limit({MAX_VALUES} + 1; {all} | .. | strings, numbers | tostring)]"
            ))?,
            masked: expression(format!(
                "reduce path({all}) as $path (.; if getpath($path) != null then setpath($path; \"{PLACEHOLDER}\") end)"
            ))?,
            identity: expression(".".into())?,
        })
    }

    /// The content as JSON, masked. If that fails, nothing of it is shown.
    pub async fn content(&self, content: &Content, mask: &Mask) -> Content {
        let json = self.json(&self.masked, content, mask).await;
        Content::new(
            Format::Json,
            json.unwrap_or_else(|_| format!("\"{PLACEHOLDER}\"").into()),
            None,
        )
    }

    async fn fields(&self, fields: &Fields, mask: &Mask) -> Fields {
        let content = Content::new(Format::Json, fields.as_json().to_owned(), None);
        let json = self.json(&self.identity, &content, mask).await.unwrap_or_default();
        str::from_utf8(&json)
            .ok()
            .filter(|it| !it.is_empty())
            .map(Fields::from_json)
            .unwrap_or_default()
    }

    async fn json(
        &self,
        expression: &Expression,
        content: &Content,
        mask: &Mask,
    ) -> Result<Bytes, StepError> {
        let mask = mask.clone();
        let finish = move |value| write::strictly(&mask_values(&value, &mask));
        Ok(expression.evaluate(&Context::of(content), finish).await?.0.into())
    }

    /// All that is hidden in a message: in its original, its edit, and as its stored contexts knew it.
    pub async fn mask_of(&self, record: &Record) -> Mask {
        let contexts = record.parts.values().filter_map(|part| part.context.as_ref());
        let mut mask =
            contexts.clone().fold(Mask::handed_on(&record.message.metadata), |mask, context| {
                mask.and(&context.hidden)
            });
        let changed = contexts.filter(|it| it.changed).map(|it| &it.message.content);
        let original = Some(&record.message.content).filter(|_| !record.body_discarded);
        for content in original.into_iter().chain(&record.edit).chain(changed).collect::<Vec<_>>() {
            mask = mask.and(&self.hidden(&Context::of(content)).await);
        }
        mask
    }

    /// The record as it may be shown.
    pub async fn record(&self, mut record: Record) -> Record {
        let mask = self.mask_of(&record).await;
        self.message(&mut record.message, &mask).await;
        if let Some(edit) = &mut record.edit {
            *edit = self.content(edit, &mask).await;
        }
        for context in
            record.parts.values_mut().filter_map(|part| part.context.as_mut()).collect::<Vec<_>>()
        {
            self.message(&mut context.message, &mask).await;
            context.properties = self.fields(&context.properties, &mask).await;
        }
        record.mask_texts(&mask);
        record
    }

    async fn message(&self, message: &mut Message, mask: &Mask) {
        let masked = self.content(&message.content, mask).await;
        message.content = masked.labelled(message.content.content_type());
        message.metadata = self.fields(&message.metadata, mask).await;
    }

    /// Puts the true values back into JSON that someone edited from the masked view of `truth`.
    pub async fn unmask(
        &self,
        edited: Content,
        truth: &Content,
        mask: &Mask,
    ) -> Result<Content, StepError> {
        let shown = self.content(truth, mask).await;
        let all = Content::array_of(&[&edited, &shown, truth])?;
        let finish = |all: Value| match &all {
            Value::Arr(all) if all.len() == 3 => {
                write::strictly(&restore(&all[0], &all[1], &all[2])?)
            }
            _ => Err("the content cannot be read".to_owned()),
        };
        let (json, _) = self.identity.evaluate(&Context::of(&all), finish).await?;
        Ok(Content::new(Format::Json, json, None))
    }
}

#[async_trait]
impl Redact for Redaction {
    async fn hidden(&self, cx: &Context) -> Mask {
        let values = self.values.evaluate(cx, |values| write::strictly(&values)).await;
        match values.ok().and_then(|(json, _)| serde_json::from_slice::<Vec<String>>(&json).ok()) {
            Some(values) if values.len() <= MAX_VALUES => {
                Mask::new(values.iter().map(String::as_str), SHORTEST_VALUE)
                    .and(&Mask::handed_on(cx.message().metadata()))
            }
            _ => Mask::Everything,
        }
    }
}

fn mask_values(value: &Value, mask: &Mask) -> Value {
    let masked = |text: &[u8]| {
        meter::spend_bytes(text.len() * mask.searches());
        let text = String::from_utf8_lossy(text);
        Some(mask.apply(&text)).filter(|masked| *masked != text)
    };
    meter::spend(1);
    match value {
        Value::Str(text) => masked(text).map_or_else(|| value.clone(), Value::from),
        Value::Num(_) if masked(&write::leniently(value)).is_some() => Value::text(PLACEHOLDER),
        Value::Arr(items) => items.iter().map(|item| mask_values(item, mask)).collect(),
        Value::Obj(entries) => {
            let mut object = Object::with_capacity(entries.len());
            entries
                .iter()
                .for_each(|(key, value)| object.insert(key.clone(), mask_values(value, mask)));
            object.into()
        }
        _ => value.clone(),
    }
}

fn restore(edited: &Value, shown: &Value, truth: &Value) -> Result<Value, String> {
    let child =
        |of: &Value, index: &Value| of.child(index).ok().flatten().cloned().unwrap_or_default();
    match edited {
        Value::Str(_) if edited == shown => Ok(truth.clone()),
        Value::Str(text) if String::from_utf8_lossy(text).contains(PLACEHOLDER) => Err(format!(
            "the content holds {PLACEHOLDER} where no redacted value stood; leave masked values in place and change one item of their list at most, or use `patch`"
        )),
        Value::Arr(items) => {
            // Once items have come, gone or moved, their positions no longer say which is which.
            // A move changes at least two positions.
            let aligned = matches!(shown, Value::Arr(shown) if shown.len() == items.len()
                && items.iter().zip(shown.iter()).filter(|(now, before)| now != before).count() <= 1);
            let shown = if aligned { shown } else { &Value::Null };
            let each = items.iter().enumerate().map(|(at, item)| {
                restore(item, &child(shown, &at.into()), &child(truth, &at.into()))
            });
            each.collect()
        }
        Value::Obj(entries) => {
            let mut object = Object::with_capacity(entries.len());
            for (key, value) in entries.iter() {
                let index = Value::Str(key.clone());
                object.insert(
                    key.clone(),
                    restore(value, &child(shown, &index), &child(truth, &index))?,
                );
            }
            Ok(object.into())
        }
        _ => Ok(edited.clone()),
    }
}
