//! Writes compact JSON.

use std::{fmt, io::Write};

use super::{Num, Value, unread::Container};
use crate::expr::meter::{self, Charge, Exceeded};

/// Error messages quote values up to this long.
const QUOTED_BYTES: usize = 80;

/// The value as a result: it must be JSON, and within the limits.
pub fn strictly(value: &Value) -> Result<Vec<u8>, String> {
    let mut writer = Writer::new();
    writer.value(value, meter::limits().depth);
    if writer.not_finite {
        return Err("the result holds NaN or an infinite number, which JSON cannot express".into());
    }
    Ok(writer.json)
}

/// The value for `tojson` and `tostring`, where a number that is not finite is null.
pub fn leniently(value: &Value) -> Vec<u8> {
    let mut writer = Writer::new();
    writer.value(value, usize::MAX);
    writer.json
}

/// For error messages, which are stored and logged: a short value whole, and any other not at all.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Arr(_) | Self::Obj(_) => write!(f, "an {}", self.kind()),
            Self::Str(text) if text.len() > QUOTED_BYTES => f.write_str("a long string"),
            Self::Num(Num::Dec(digits)) if digits.len() > QUOTED_BYTES => {
                f.write_str("a long number")
            }
            _ => f.write_str(&String::from_utf8_lossy(&leniently(self))),
        }
    }
}

struct Writer {
    json: Vec<u8>,
    charge: Charge,
    charged: usize,
    not_finite: bool,
}

impl Writer {
    fn new() -> Self {
        let json = Vec::with_capacity(1024);
        Self { json, charge: Charge::default(), charged: 0, not_finite: false }
    }

    fn value(&mut self, value: &Value, depth: usize) {
        match value {
            Value::Null => self.json.extend_from_slice(b"null"),
            Value::Bool(true) => self.json.extend_from_slice(b"true"),
            Value::Bool(false) => self.json.extend_from_slice(b"false"),
            Value::Num(number) => self.number(number),
            Value::Str(text) => self.string(text),
            Value::Arr(_) | Value::Obj(_) if depth == 0 => Exceeded::Depth.raise(),
            Value::Arr(it) if let Some(json) = it.verbatim().filter(|_| it.depth() <= depth) => {
                self.json.extend_from_slice(json)
            }
            Value::Obj(it) if let Some(json) = it.verbatim().filter(|_| it.depth() <= depth) => {
                self.json.extend_from_slice(json)
            }
            Value::Arr(array) => self.list(*b"[]", array, |to, item| to.value(item, depth - 1)),
            Value::Obj(object) => self.list(*b"{}", object, |to, (key, value)| {
                to.string(key);
                to.json.push(b':');
                to.value(value, depth - 1);
            }),
        }
        if self.json.len() - self.charged > 256 {
            self.charge.add(self.json.len() - self.charged);
            self.charged = self.json.len();
        }
    }

    fn list<T>(&mut self, [open, close]: [u8; 2], items: &[T], write: impl Fn(&mut Self, &T)) {
        self.json.push(open);
        for (position, item) in items.iter().enumerate() {
            if position > 0 {
                self.json.push(b',');
            }
            write(self, item);
        }
        self.json.push(close);
    }

    fn number(&mut self, number: &Num) {
        // Writing to a vector cannot fail.
        match number {
            Num::Dec(literal) if is_json_number(literal) => self.json.extend(literal.as_bytes()),
            Num::Dec(literal) => self.number(&Num::from_dec_str(literal)),
            Num::Int(integer) => drop(serde_json::to_writer(&mut self.json, integer)),
            Num::BigInt(integer) => drop(write!(self.json, "{integer}")),
            Num::Float(float) if float.fract() == 0.0 && float.abs() < 1e17 => {
                write!(self.json, "{float}").ok();
            }
            Num::Float(float) => {
                self.not_finite |= !float.is_finite();
                serde_json::to_writer(&mut self.json, float).ok();
            }
        }
    }

    fn string(&mut self, text: &[u8]) {
        if super::read::plain_length(text) < text.len() {
            serde_json::to_writer(&mut self.json, &String::from_utf8_lossy(text)).ok();
        } else {
            self.json.push(b'"');
            self.json.extend_from_slice(text);
            self.json.push(b'"');
        }
    }
}

/// jq also takes literals such as `01.5`.
fn is_json_number(literal: &str) -> bool {
    !matches!(literal.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..] | [b'.', ..])
}
