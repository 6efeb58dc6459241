//! jq's operators.

use std::{collections::BTreeSet, ops, sync::Arc};

use jaq_core::ops::Math;

use super::{
    Error, Num, Object, Outcome, Text,
    Value::{self, Arr, Null, Obj, Str},
};
use crate::expr::meter::{self, Exceeded};

const MAX_INTEGER_BITS: u64 = 1 << 14;

fn number(result: Num) -> Value {
    match result {
        Num::BigInt(integer) if integer.bits() > MAX_INTEGER_BITS => Exceeded::Memory.raise(),
        result => Value::Num(result),
    }
}

fn operands(left: Value, right: Value) -> (Value, Value) {
    left.spend();
    right.spend();
    (left, right)
}

impl ops::Add for Value {
    type Output = Outcome;

    fn add(self, other: Self) -> Outcome {
        Ok(match operands(self, other) {
            (Null, value) | (value, Null) => value,
            (Self::Num(left), Self::Num(right)) => number(left + right),
            (Str(mut left), Str(right)) => {
                left.append(&right);
                Str(left)
            }
            (Arr(mut left), Arr(right)) => {
                let array = Arc::make_mut(&mut left);
                right.iter().for_each(|item| array.push(item.clone()));
                Arr(left)
            }
            (Obj(mut left), Obj(right)) => {
                meter::spend(right.len());
                let object = Arc::make_mut(&mut left);
                right.iter().for_each(|(key, value)| object.insert(key.clone(), value.clone()));
                Obj(left)
            }
            (left, right) => return Err(Error::math(left, Math::Add, right)),
        })
    }
}

impl ops::Sub for Value {
    type Output = Outcome;

    fn sub(self, other: Self) -> Outcome {
        match operands(self, other) {
            (Self::Num(left), Self::Num(right)) => Ok(number(left - right)),
            (Arr(left), Arr(right)) => {
                #[expect(
                    clippy::mutable_key_type,
                    reason = "building an unread part changes no order"
                )]
                let unwanted: BTreeSet<_> = right.iter().collect();
                Ok(left.iter().filter(|item| !unwanted.contains(item)).cloned().collect())
            }
            (left, right) => Err(Error::math(left, Math::Sub, right)),
        }
    }
}

impl ops::Mul for Value {
    type Output = Outcome;

    fn mul(self, other: Self) -> Outcome {
        Ok(match operands(self, other) {
            (Self::Num(left), Self::Num(right)) => number(left * right),
            (Str(text), times @ Self::Num(_)) | (times @ Self::Num(_), Str(text)) => {
                match jaq_std::ValT::as_f64(&times).filter(|times| *times > 0.0) {
                    Some(times) => {
                        let times = (times as usize).max(1);
                        Str(Text::build(text.len().saturating_mul(times), || text.repeat(times)))
                    }
                    None => Null,
                }
            }
            (Obj(left), Obj(right)) => merge(left, &right),
            (left, right) => return Err(Error::math(left, Math::Mul, right)),
        })
    }
}

fn merge(mut left: Arc<Object>, right: &Object) -> Value {
    meter::spend(right.len());
    let object = Arc::make_mut(&mut left);
    for (key, value) in right.iter() {
        let merged = match (object.take(key), value) {
            (Obj(inner), Obj(other)) => merge(inner, other),
            _ => value.clone(),
        };
        object.insert(key.clone(), merged);
    }
    Obj(left)
}

impl ops::Div for Value {
    type Output = Outcome;

    fn div(self, other: Self) -> Outcome {
        match operands(self, other) {
            (Self::Num(left), Self::Num(right)) if right != Num::Int(0) => Ok(number(left / right)),
            (Str(text), Str(separator)) => Ok(split(&text, &separator)),
            (left, right) => Err(Error::math(left, Math::Div, right)),
        }
    }
}

fn split(text: &Text, separator: &Text) -> Value {
    meter::spend_bytes(text.len());
    let (whole, separator) = (String::from_utf8_lossy(text), String::from_utf8_lossy(separator));
    let parts = whole.split(&*separator).filter(|part| !(part.is_empty() && separator.is_empty()));
    parts.filter(|_| !whole.is_empty()).map(Value::text).collect()
}

impl ops::Rem for Value {
    type Output = Outcome;

    fn rem(self, other: Self) -> Outcome {
        let (left, right) = operands(self, other);
        match (left.truncated(), right.truncated()) {
            (Some(left), Some(right)) if right != Num::Int(0) => Ok(number(left % right)),
            _ => Err(Error::math(left, Math::Rem, right)),
        }
    }
}

impl ops::Neg for Value {
    type Output = Outcome;

    fn neg(self) -> Outcome {
        self.spend();
        match self {
            Self::Num(value) => Ok(number(-value)),
            other => Err(Error::typ(other, "number")),
        }
    }
}

impl Value {
    /// The integer part of a number.
    pub(super) fn truncated(&self) -> Option<Num> {
        match self {
            Self::Num(integer @ (Num::Int(_) | Num::BigInt(_))) => Some(integer.clone()),
            other => jaq_std::ValT::as_f64(other).map(|float| Num::Int(float as isize)),
        }
    }
}
