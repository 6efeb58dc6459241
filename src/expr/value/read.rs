//! Reads strict JSON: validates, checks depth and builds the value in one pass.

use std::cell::Cell;

use hifijson::{
    Expect, Read, SliceLexer,
    escape::Lex as _,
    num::{Lex as _, LexWrite},
    token::Lex,
};

use super::{
    Array, Object, Text, Value,
    containers::CONTAINER_BYTES,
    unread::{Container, Unread},
};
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
    read::<true>(json, max_depth, None)
}

/// As [`parse`], but the arrays and objects inside the outermost are only checked until they are needed.
pub fn parse_lazily(json: &Text, max_depth: usize) -> Result<Value, ReadError> {
    read::<true>(json, max_depth, max_depth.checked_sub(1))
}

/// Checks `json` without building anything.
pub fn check(json: &Text, max_depth: usize) -> Result<(), ReadError> {
    read::<false>(json, max_depth, None).map(drop)
}

fn read<const BUILD: bool>(
    json: &Text,
    max_depth: usize,
    lazy_at: Option<usize>,
) -> Result<Value, ReadError> {
    let mut lexer = SliceLexer::new(json);
    let reader = Reader::<BUILD>::new(json, lazy_at);
    let value = lexer.exactly_one(Lex::ws_peek, |next, lexer| reader.value(next, lexer, max_depth));
    value.map_err(|fault| match fault {
        Fault::Depth => ReadError::TooDeep(max_depth),
        Fault::Syntax(error) => {
            let before = String::from_utf8_lossy(&json[..json.len() - lexer.as_slice().len()]);
            ReadError::Invalid { place: place_after(&before), cause: error.to_string() }
        }
    })
}

struct Reader<'a, const BUILD: bool> {
    json: &'a Text,
    /// The depth left at which containers stay unread.
    lazy_at: Option<usize>,
    /// What building would take, counted while only checking.
    weight: Cell<usize>,
    least_depth_left: Cell<usize>,
    compact: Cell<bool>,
}

impl<'a, const BUILD: bool> Reader<'a, BUILD> {
    fn new(json: &'a Text, lazy_at: Option<usize>) -> Self {
        Self {
            json,
            lazy_at,
            weight: 0.into(),
            least_depth_left: usize::MAX.into(),
            compact: true.into(),
        }
    }

    /// The next byte that is not space.
    #[inline]
    fn peek(&self, lexer: &mut SliceLexer) -> Option<u8> {
        lexer.peek_next().filter(|byte| *byte > b' ').or_else(|| {
            self.compact.set(false);
            lexer.ws_peek()
        })
    }

    fn unread(&self, next: u8, lexer: &mut SliceLexer, depth: usize) -> Result<Value, Fault> {
        let (checker, start) = (Reader::<false>::new(self.json, None), lexer.as_slice());
        checker.value(next, lexer, depth)?;
        let json = self.json.share(&start[..start.len() - lexer.as_slice().len()]);
        let levels = depth - checker.least_depth_left.get() + 1;
        let unread = Unread::new(json, checker.compact.get(), levels, checker.weight.get());
        Ok(if next == b'[' {
            Array::standing_for(unread).into()
        } else {
            Object::standing_for(unread).into()
        })
    }

    /// Inlined, so that only a container costs a call.
    #[inline(always)]
    fn value(&self, next: u8, lexer: &mut SliceLexer, depth: usize) -> Result<Value, Fault> {
        if !BUILD {
            self.weight.update(|it| it + size_of::<Value>());
        }
        Ok(match next {
            b'"' => Value::Str(self.string(lexer.discarded())?),
            b'-' | b'0'..=b'9' if BUILD => {
                Value::number(lexer.num_string().validated().map_err(number_fault)?.0)
            }
            b'-' | b'0'..=b'9' => {
                lexer.num_ignore().validate().map(|_| Value::Null).map_err(number_fault)?
            }
            b'[' | b'{' => self.container(next, lexer, depth)?,
            b'n' if lexer.strip_prefix(b"null") => Value::Null,
            b't' if lexer.strip_prefix(b"true") => Value::Bool(true),
            b'f' if lexer.strip_prefix(b"false") => Value::Bool(false),
            _ => return Err(Expect::Value.into()),
        })
    }

    fn container(&self, next: u8, lexer: &mut SliceLexer, depth: usize) -> Result<Value, Fault> {
        if !BUILD {
            self.weight.update(|it| it + CONTAINER_BYTES);
            self.least_depth_left.update(|it| it.min(depth));
        }
        let peek = |lexer: &mut SliceLexer| self.peek(lexer);
        Ok(match next {
            _ if depth == 0 => return Err(Fault::Depth),
            _ if BUILD && self.lazy_at == Some(depth) => self.unread(next, lexer, depth)?,
            b'[' => {
                let mut array = Array::default();
                lexer.discarded().seq(b']', peek, |next, lexer| {
                    let item = self.value(next, lexer, depth - 1)?;
                    if BUILD {
                        array.push(item);
                    }
                    Ok::<_, Fault>(())
                })?;
                if BUILD { array.into() } else { Value::Null }
            }
            _ => {
                let mut object = Object::default();
                lexer.discarded().seq(b'}', peek, |next, lexer| {
                    if next != b'"' {
                        return Err(Expect::String.into());
                    }
                    let key = self.string(lexer.discarded())?;
                    lexer.expect(peek, b':').ok_or(Expect::Colon)?;
                    let next = peek(lexer).ok_or(Expect::Value)?;
                    let value = self.value(next, lexer, depth - 1)?;
                    if BUILD {
                        object.insert(key, value);
                    } else {
                        self.weight.update(|it| it + size_of::<Text>());
                    }
                    Ok::<_, Fault>(())
                })?;
                if BUILD { object.into() } else { Value::Null }
            }
        })
    }

    /// Reads from after the opening quote to after the closing one.
    #[inline(always)]
    fn string(&self, lexer: &mut SliceLexer) -> Result<Text, Fault> {
        use hifijson::str::Error;
        let mut unescaped = Vec::new();
        loop {
            let rest = lexer.as_slice();
            let (run, after) = rest.split_at(plain_length(rest));
            *lexer = SliceLexer::new(after);
            match lexer.peek_next().ok_or(Error::Eof)? {
                b'"' => {
                    lexer.take_next();
                    if !BUILD {
                        return Ok(Text::EMPTY);
                    }
                    if unescaped.is_empty() {
                        return Ok(self.json.share(run));
                    }
                    unescaped.extend_from_slice(run);
                    return Ok(Text::copy(&unescaped));
                }
                b'\\' => {
                    self.compact.set(false);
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

/// How many bytes come before the first quote, backslash or control character.
#[inline]
pub fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Eight at a time: the lowest byte that is below `limit` gets its top bit set.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().map(|it| u64::from_le_bytes(*it)).enumerate() {
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = equal(b'"') | equal(b'\\') | below(word, 0x20);
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|it| !matches!(it, b'"' | b'\\' | ..0x20)).count()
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
