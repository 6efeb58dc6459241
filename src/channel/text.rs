//! Outside text, made safe to store.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

/// What a value must have escaped to stay one value, wherever it stands in a URL.
pub const IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Cuts `text` to about `limit` bytes and replaces NUL, which Postgres cannot hold.
pub fn excerpt(text: &str, limit: usize) -> String {
    let kept = &text[..text.floor_char_boundary(limit)];
    let mut excerpt = kept.replace('\0', "\u{fffd}");
    if kept.len() < text.len() {
        excerpt.push('…');
    }
    excerpt
}

/// An error followed by its sources, leaving out those that it already quotes.
pub fn with_sources(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| error.source()) {
        let source = source.to_string();
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    text
}

/// The first eight bytes of the SHA-256 of `bytes`.
pub fn fingerprint(bytes: &[u8]) -> i64 {
    use sha2::Digest;
    let hash = sha2::Sha256::digest(bytes);
    i64::from_be_bytes(std::array::from_fn(|index| hash[index]))
}

/// The line and column of whatever follows `before`.
pub fn place_after(before: &str) -> String {
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    format!("line {}, column {}", before.matches('\n').count() + 1, last_line.chars().count() + 1)
}

/// Splits an error after the `HTTP 422` that it may start with.
pub fn split_status(error: &str) -> (&str, &str) {
    let has_status =
        error.starts_with("HTTP ") && error.get(5..8).is_some_and(|it| it.parse::<u16>().is_ok());
    error.split_at(if has_status { 8 } else { 0 })
}

/// As it stands between the quotes of a JSON string.
pub fn in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
