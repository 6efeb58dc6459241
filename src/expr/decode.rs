//! Checks content against its format, and parses it for expressions.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;

use super::{
    Limits,
    heavy::Share,
    meter::{self, Exceeded, Tier},
    value::{
        Text, Value,
        read::{self, ReadError},
        write,
    },
};
use crate::channel::{Content, Context, Facts, Flow, Format, Process, StepError};

/// Content up to this size is parsed on the thread that received it.
pub const QUICK_BYTES: usize = 64 << 10;
/// The parsed message may take this many times what an expression may build.
const INPUT_ALLOWANCE: usize = 4;
/// What a parsed message may hold until its commit, as its connection's buffer may.
const KEPT_MEMORY: usize = 64 << 10;
const KEPT_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unavailable(String),
}

/// As [`decode`], and keeps a small message parsed for the expressions that follow.
pub async fn decode_and_keep(cx: &mut Context, limits: &Limits) -> Result<(), DecodeError> {
    let content = cx.message().content();
    let small = Limits { memory: KEPT_MEMORY / INPUT_ALLOWANCE, ..*limits };
    let keeps = content.format() == Format::Json && content.bytes().len() <= KEPT_BYTES;
    match keeps.then(|| parse(content, Tier::Quick, &small)) {
        Some(Ok(value)) => cx.view = Some(Arc::new(value.map_err(DecodeError::Invalid)?)),
        _ => decode(content, limits).await?,
    }
    Ok(())
}

/// Checks that the content is what its format says, and builds nothing.
pub async fn decode(content: &Content, limits: &Limits) -> Result<(), DecodeError> {
    static THREADS: LazyLock<Share> = LazyLock::new(Share::default);
    if content.format() == Format::Bytes {
        return Ok(());
    }
    if content.bytes().len() <= QUICK_BYTES {
        return check(content, limits.depth).map_err(DecodeError::Invalid);
    }
    let (content, depth) = (content.clone(), limits.depth);
    let checked = THREADS.run(move || check(&content, depth)).await;
    checked.map_err(|it| DecodeError::Unavailable(it.to_string()))?.map_err(DecodeError::Invalid)
}

/// The first step of a channel whose source stores what it cannot read, since its sender would
/// retry it forever or discard it.
pub struct Decoder(pub Limits);

#[async_trait]
impl Process for Decoder {
    async fn process(&self, cx: &mut Context) -> Result<Flow, StepError> {
        // An edit stands in for the message that could not be taken out.
        if let Some(why) = Facts::envelope_error_in(cx.message().metadata()).filter(|_| !cx.changed)
        {
            return Err(StepError::permanent(why));
        }
        match decode_and_keep(cx, &self.0).await {
            Ok(()) => Ok(Flow::Keep),
            Err(DecodeError::Invalid(why)) if why.contains("line 1, column 1:") => {
                Err(StepError::permanent(why + "; for other content, set the channel's `format`"))
            }
            Err(DecodeError::Invalid(why)) => Err(StepError::permanent(why)),
            Err(DecodeError::Unavailable(why)) => Err(StepError::transient(why)),
        }
    }
}

/// For a text search: small content as compact JSON, if that spells its strings more plainly than its bytes do.
pub fn unescaped(content: &Content) -> Option<String> {
    let escaped = content.format() == Format::Form
        || content.format() == Format::Json && content.bytes().contains(&b'\\');
    let value =
        parse(Some(content).filter(|_| escaped)?, Tier::Quick, &Limits::default()).ok()?.ok()?;
    Some(String::from_utf8(write::leniently(&value)).ok()?.replace("\\\"", "\""))
}

fn check(content: &Content, depth: usize) -> Result<(), String> {
    with_json(content, |json| read::check(json, depth))
}

pub(super) fn parse(
    content: &Content,
    tier: Tier,
    limits: &Limits,
) -> Result<Result<Value, String>, Exceeded> {
    let (memory, time) = (limits.memory.saturating_mul(INPUT_ALLOWANCE), std::time::Duration::MAX);
    let for_input = Limits { memory, time, ..*limits };
    let tier = if tier == Tier::Chaining { Tier::Full } else { tier };
    meter::run(tier, &for_input, || {
        with_json(content, |json| read::parse_lazily(json, limits.depth))
    })
}

fn with_json<T>(
    content: &Content,
    read: impl FnOnce(&Text) -> Result<T, ReadError>,
) -> Result<T, String> {
    let json = content.to_json().map_err(|error| error.to_string())?;
    read(&Text::input(json)).map_err(|error| error.to_string())
}
