//! jq's order of values. Metered, since shared parts can make a small value slow to compare.

use std::cmp::Ordering;

use super::{Num, Object, Text, Value};
use crate::expr::meter;

impl Value {
    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Bool(value) => 1 + u8::from(*value),
            Self::Num(Num::Float(float)) if float.is_nan() => 3,
            Self::Num(_) => 4,
            Self::Str(_) => 5,
            Self::Arr(_) => 6,
            Self::Obj(_) => 7,
        }
    }

    /// Pays for reading a number or string once.
    pub(super) fn spend(&self) {
        meter::spend(1);
        match self {
            Self::Num(Num::Dec(digits)) => meter::spend_bytes(digits.len()),
            Self::Num(Num::BigInt(integer)) => meter::spend_bytes(integer.bits() as usize),
            _ => {}
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        self.spend();
        other.spend();
        self.rank().cmp(&other.rank()).then_with(|| match (self, other) {
            (Self::Num(Num::Float(float)), _) if float.is_nan() => Ordering::Equal,
            (Self::Num(left), Self::Num(right)) => left.cmp(right),
            (Self::Str(left), Self::Str(right)) => compare_text(left, right),
            (Self::Arr(left), Self::Arr(right)) => left.iter().cmp(right.iter()),
            (Self::Obj(left), Self::Obj(right)) => compare_objects(left, right),
            _ => Ordering::Equal,
        })
    }
}

fn compare_text(left: &Text, right: &Text) -> Ordering {
    meter::spend_bytes(left.len().min(right.len()));
    (**left).cmp(right)
}

fn compare_objects(left: &Object, right: &Object) -> Ordering {
    fn sorted(object: &Object) -> (Vec<&[u8]>, Vec<&Value>) {
        let mut entries: Vec<_> = object.iter().collect();
        entries.sort_by(|(left, _), (right, _)| compare_text(left, right));
        meter::spend(entries.len());
        entries.into_iter().map(|(key, value)| (&**key, value)).unzip()
    }
    if left.is_empty() || right.is_empty() {
        return left.len().cmp(&right.len());
    }
    sorted(left).cmp(&sorted(right))
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}
