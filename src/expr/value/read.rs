//! Reads strict JSON: validates, checks depth and builds the value in one pass.

use hifijson::{Expect, Read, SliceLexer, escape::Lex as _, num::LexWrite, token::Lex};

use super::{Array, Object, Text, Value};
use crate::channel::text::place_after;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("invalid JSON at {place}: {cause}")]
    Invalid { place: String, cause: String },
    #[error("the JSON nests deeper than {0} levels (limits.depth)")]
    TooDeep(usize),
}

enum Fault {
    Syntax(hifijson::Error),
    Depth,
}

impl From<Expect> for Fault {
    fn from(expected: Expect) -> Self {
        Self::Syntax(expected.into())
    }
}

impl From<hifijson::str::Error> for Fault {
    fn from(error: hifijson::str::Error) -> Self {
        Self::Syntax(error.into())
    }
}

/// Reads `json`, which is UTF-8. Long strings in the value share its bytes.
pub fn parse(json: &Text, max_depth: usize) -> Result<Value, ReadError> {
    read::<true>(json, max_depth)
}

/// Checks `json` without building anything.
pub fn check(json: &Text, max_depth: usize) -> Result<(), ReadError> {
    read::<false>(json, max_depth).map(drop)
}

fn read<const BUILD: bool>(json: &Text, max_depth: usize) -> Result<Value, ReadError> {
    let mut lexer = SliceLexer::new(json);
    let reader = Reader::<BUILD>(json);
    let value = lexer.exactly_one(Lex::ws_peek, |next, lexer| reader.value(next, lexer, max_depth));
    value.map_err(|fault| match fault {
        Fault::Depth => ReadError::TooDeep(max_depth),
        Fault::Syntax(error) => {
            let before = String::from_utf8_lossy(&json[..json.len() - lexer.as_slice().len()]);
            ReadError::Invalid { place: place_after(&before), cause: error.to_string() }
        }
    })
}

struct Reader<'a, const BUILD: bool>(&'a Text);

impl<const BUILD: bool> Reader<'_, BUILD> {
    fn value(&self, next: u8, lexer: &mut SliceLexer, depth: usize) -> Result<Value, Fault> {
        Ok(match next {
            b'"' => Value::Str(self.string(lexer.discarded())?),
            b'-' | b'0'..=b'9' => {
                let (literal, _) = lexer.num_string().validated().map_err(number_fault)?;
                if BUILD { Value::number(literal) } else { Value::Null }
            }
            b'[' | b'{' if depth == 0 => return Err(Fault::Depth),
            b'[' => {
                let mut array = Array::default();
                lexer.discarded().seq(b']', Lex::ws_peek, |next, lexer| {
                    let item = self.value(next, lexer, depth - 1)?;
                    if BUILD {
                        array.push(item);
                    }
                    Ok::<_, Fault>(())
                })?;
                if BUILD { array.into() } else { Value::Null }
            }
            b'{' => {
                let mut object = Object::default();
                lexer.discarded().seq(b'}', Lex::ws_peek, |next, lexer| {
                    if next != b'"' {
                        return Err(Expect::String.into());
                    }
                    let key = self.string(lexer.discarded())?;
                    lexer.expect(Lex::ws_peek, b':').ok_or(Expect::Colon)?;
                    let next = lexer.ws_peek().ok_or(Expect::Value)?;
                    let value = self.value(next, lexer, depth - 1)?;
                    if BUILD {
                        object.insert(key, value);
                    }
                    Ok::<_, Fault>(())
                })?;
                if BUILD { object.into() } else { Value::Null }
            }
            b'n' if lexer.strip_prefix(b"null") => Value::Null,
            b't' if lexer.strip_prefix(b"true") => Value::Bool(true),
            b'f' if lexer.strip_prefix(b"false") => Value::Bool(false),
            _ => return Err(Expect::Value.into()),
        })
    }

    /// Reads from after the opening quote to after the closing one.
    fn string(&self, lexer: &mut SliceLexer) -> Result<Text, Fault> {
        use hifijson::str::Error;
        let mut unescaped = Vec::new();
        loop {
            let rest = lexer.as_slice();
            // Long strings are passed sixteen bytes at a time, with no early exit, so that this vectorises.
            let is_plain = |chunk: &&[u8; 16]| {
                !chunk.iter().fold(false, |found, byte| found | is_special(*byte))
            };
            *lexer = SliceLexer::new(
                &rest[rest.as_chunks().0.iter().take_while(is_plain).count() * 16..],
            );
            lexer.skip_until(is_special);
            let run = &rest[..rest.len() - lexer.as_slice().len()];
            let run = if BUILD { run } else { &[] };
            match lexer.peek_next().ok_or(Error::Eof)? {
                b'"' => {
                    lexer.take_next();
                    if unescaped.is_empty() {
                        return Ok(self.0.share(run));
                    }
                    unescaped.extend_from_slice(run);
                    return Ok(Text::copy(&unescaped));
                }
                b'\\' => {
                    let escaped = escape(lexer.discarded()).map_err(Error::Escape)?;
                    if BUILD {
                        unescaped.extend_from_slice(run);
                        unescaped.extend_from_slice(escaped.encode_utf8(&mut [0; 4]).as_bytes());
                    }
                }
                _ => return Err(Error::Control.into()),
            }
        }
    }
}

fn is_special(byte: u8) -> bool {
    matches!(byte, b'"' | b'\\' | ..0x20)
}

/// Half a surrogate pair is valid JSON, which JavaScript writes when it cuts an emoji in two.
fn escape(lexer: &mut SliceLexer) -> Result<char, hifijson::escape::Error> {
    let kind = lexer.take_next().ok_or(hifijson::escape::Error::Eof)?;
    let after_kind = lexer.as_slice();
    lexer.escape(kind).or_else(|error| {
        *lexer = SliceLexer::new(after_kind);
        let lone = kind == b'u' && lexer.hex::<u16>().is_ok();
        if lone { Ok(char::REPLACEMENT_CHARACTER) } else { Err(error) }
    })
}

fn number_fault(error: hifijson::num::Error) -> Fault {
    Fault::Syntax(error.into())
}
