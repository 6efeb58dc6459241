//! Messages from a file or standard input.

use std::{io::Read, path::Path};

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::Failure;
use crate::channel::{Content, Format};

const MAX_BYTES: u64 = 1 << 30;

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Bytes, Failure> {
    let unreadable = |error| format!("cannot read {}: {error}", path.display());
    let from: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(path).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    if from.take(MAX_BYTES).read_to_end(&mut bytes).map_err(unreadable)? as u64 == MAX_BYTES {
        return Err(format!("{} is larger than 1 GiB; split it", path.display()).into());
    }
    Ok(bytes.into())
}

/// The whole as one message, or each line that is not blank, with its number. JSON tells which by itself.
pub fn messages(whole: Content, lines: bool) -> Result<Vec<(usize, Content)>, Failure> {
    let is_json = whole.format() == Format::Json;
    if !lines && (!is_json || whole.parse::<IgnoredAny>().is_ok()) {
        return Ok(vec![(1, whole)]);
    }
    let text = whole.text()?;
    // Files that were joined keep their byte order marks.
    let numbered = (1..)
        .zip(text.lines().map(|it| it.trim_start_matches('\u{feff}')))
        .filter(|(_, it)| !it.trim().is_empty());
    let content_type = whole.content_type().split(';').next();
    let all: Vec<_> = numbered
        .map(|(number, it)| (number, Content::new(whole.format(), it.to_owned(), content_type)))
        .collect();
    // Checked first, so that a bad line leaves nothing half sent.
    let bad = all
        .iter()
        .filter(|_| is_json)
        .find_map(|(number, it)| Some((number, it.parse::<IgnoredAny>().err()?)));
    match (bad, all.first()) {
        (_, None) => Err("the input is empty".into()),
        (Some((number, _)), Some((first, _))) if number == first && !lines => Err(format!(
            "the input is not JSON: {}; give one JSON value, or one on each line, and nothing else",
            whole.parse::<IgnoredAny>().err().map(|it| it.to_string()).unwrap_or_default()
        )
        .into()),
        (Some((number, error)), _) => {
            Err(format!("line {number} is not JSON: {}", error.to_string().replace("line 1 ", ""))
                .into())
        }
        (None, _) => Ok(all),
    }
}
