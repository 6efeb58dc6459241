//! How jaq reads and updates parts of a value.

use std::{ops::Range, sync::Arc};

use jaq_core::{Exn, ValX, box_iter::box_once, path::Opt, val};

use super::{
    Array, Error, Num, Object, Outcome, Text,
    Value::{self, Arr, Null, Obj, Str},
    write,
};
use crate::expr::meter;

impl Value {
    /// The number as a position in `length` items, counting a negative one from the end.
    fn position(&self, length: usize) -> Option<isize> {
        let position = self.truncated()?.as_isize().unwrap_or(isize::MAX);
        Some(if position < 0 { position.saturating_add_unsigned(length) } else { position })
    }

    /// A slice, as it stands in a path.
    fn as_range(&self) -> Option<val::Range<&Self>> {
        let Obj(bounds) = self else { return None };
        Some(bounds.get(&Text::copy(b"start"))..bounds.get(&Text::copy(b"end")))
    }

    pub fn child(&self, index: &Self) -> Result<Option<&Self>, Error> {
        match (self, index) {
            (Obj(object), Str(key)) => Ok(object.get(key)),
            (Arr(array), Self::Num(_)) => {
                let position = index.position(array.len()).and_then(|it| usize::try_from(it).ok());
                Ok(position.and_then(|position| array.get(position)))
            }
            (Null, _) => Ok(None),
            _ if meter::limits().tolerant => Ok(None),
            _ => Err(Error::index(self.clone(), index.clone())),
        }
    }

    /// Each child, as `entry` makes it from a way to get its key, and its value.
    fn entries<T: 'static>(
        self,
        entry: fn(&dyn Fn() -> Self, Self) -> T,
    ) -> Box<dyn Iterator<Item = Result<T, Error>>> {
        let steps = |length: usize| (0..length).inspect(|_| meter::spend(1));
        match self {
            Arr(array) => Box::new(
                steps(array.len()).map(move |at| Ok(entry(&|| at.into(), array[at].clone()))),
            ),
            Obj(object) => Box::new(steps(object.len()).map(move |at| {
                let (key, value) = &object[at];
                Ok(entry(&|| Str(key.clone()), value.clone()))
            })),
            _ if meter::limits().tolerant => Box::new(std::iter::empty()),
            other => box_once(Err(not_iterable(other))),
        }
    }
}

fn not_iterable(value: Value) -> Error {
    Error::typ(value, "an array or object")
}

fn clamp(range: val::Range<&Value>, length: usize) -> Result<Range<usize>, Error> {
    let bound = |bound: Option<&Value>, default: usize| match bound {
        None | Some(Null) => Ok(default),
        Some(bound) => match bound.position(length) {
            Some(position) => Ok(usize::try_from(position).unwrap_or(0).min(length)),
            None => Err(Error::typ(bound.clone(), "a position")),
        },
    };
    let start = bound(range.start, 0)?;
    Ok(start..bound(range.end, length)?.max(start))
}

impl jaq_core::ValT for Value {
    fn from_num(literal: &str) -> Outcome {
        Ok(Self::number(literal))
    }

    fn from_map<I: IntoIterator<Item = (Self, Self)>>(entries: I) -> Outcome {
        let mut object = Object::default();
        for (key, value) in entries {
            let Str(key) = key else { return Err(Error::typ(key, "an object key")) };
            object.insert(key, value);
        }
        Ok(object.into())
    }

    fn key_values(self) -> Box<dyn Iterator<Item = Result<(Self, Self), Error>>> {
        self.entries(|key, value| (key(), value))
    }

    fn values(self) -> Box<dyn Iterator<Item = Outcome>> {
        self.entries(|_, value| value)
    }

    fn index(self, index: &Self) -> Outcome {
        match (&self, index.as_range()) {
            (Arr(_) | Str(_), Some(range)) => self.range(range),
            _ => Ok(self.child(index)?.cloned().unwrap_or_default()),
        }
    }

    fn range(self, range: val::Range<&Self>) -> Outcome {
        match self {
            Null => Ok(Null),
            Arr(array) => Ok(array[clamp(range, array.len())?].iter().cloned().collect()),
            Str(text) => {
                let range = clamp(range, text.char_starts().count())?;
                let offset = |chars| text.char_starts().nth(chars).unwrap_or(text.len());
                Ok(Str(text.share(&text[offset(range.start)..offset(range.end)])))
            }
            other => Err(Error::typ(other, "an array or string")),
        }
    }

    fn map_values<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        let update = |value: &Self| {
            meter::spend(1);
            update(value.clone()).next()
        };
        match self {
            Arr(array) => array.iter().filter_map(update).collect(),
            Obj(object) => {
                let mut updated = Object::with_capacity(object.len());
                for (key, value) in object.iter() {
                    if let Some(value) = update(value) {
                        updated.insert(key.clone(), value?);
                    }
                }
                Ok(updated.into())
            }
            other => opt.fail(other, |other| Exn::from(not_iterable(other))),
        }
    }

    fn map_index<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        index: &Self,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        if let (Arr(_), Some(range)) = (&self, index.as_range()) {
            return self.map_range(range, opt, update);
        }
        match (self, index) {
            (Null, Str(_)) => Self::from(Object::default()).map_index(index, opt, update),
            (Null, Self::Num(_)) => Self::from(Array::default()).map_index(index, opt, update),
            (Obj(mut shared), Str(key)) => {
                let object = Arc::make_mut(&mut shared);
                match update(object.take(key)).next() {
                    Some(value) => object.insert(key.clone(), value?),
                    None => object.remove(key),
                }
                Ok(Obj(shared))
            }
            (Arr(mut shared), Self::Num(_)) => {
                let position = index.position(shared.len()).and_then(|it| it.try_into().ok());
                let Some(position) = position else {
                    let error = Error::str(format!("index {index} is before the array's start"));
                    return opt.fail(Arr(shared), |_| Exn::from(error));
                };
                let array = Arc::make_mut(&mut shared);
                match update(array.take(position)).next() {
                    Some(value) => array.set(position, value?),
                    None => array.remove(position),
                }
                Ok(Arr(shared))
            }
            (other, _) => opt.fail(other, |other| Exn::from(Error::index(other, index.clone()))),
        }
    }

    fn map_range<'a, I: Iterator<Item = ValX<'a, Self>>>(
        self,
        range: val::Range<&Self>,
        opt: Opt,
        update: impl Fn(Self) -> I,
    ) -> ValX<'a, Self> {
        let not_an_array = |value| Exn::from(Error::typ(value, "an array"));
        let Arr(array) = self else { return opt.fail(self, not_an_array) };
        let range = clamp(range, array.len())?;
        let middle = match update(array[range.clone()].iter().cloned().collect()).next() {
            None => Arc::default(),
            Some(Ok(Arr(middle))) => middle,
            Some(other) => return Err(not_an_array(other?)),
        };
        let parts = [&array[..range.start], &middle[..], &array[range.end..]];
        Ok(parts.into_iter().flatten().cloned().collect())
    }

    fn as_bool(&self) -> bool {
        !matches!(self, Null | Self::Bool(false))
    }

    fn into_string(self) -> Self {
        match self {
            Str(_) => self,
            other => Self::text(write::leniently(&other)),
        }
    }
}

impl jaq_std::ValT for Value {
    fn into_seq<S: FromIterator<Self>>(self) -> Result<S, Self> {
        let Arr(array) = self else { return Err(self) };
        meter::spend(array.len());
        Ok(array.iter().cloned().collect())
    }

    fn is_int(&self) -> bool {
        matches!(self, Self::Num(Num::Int(_) | Num::BigInt(_)))
    }

    fn as_isize(&self) -> Option<isize> {
        let whole = self.is_int() || self.as_f64()?.fract() == 0.0;
        whole.then(|| self.truncated()?.as_isize()).flatten()
    }

    fn as_f64(&self) -> Option<f64> {
        self.spend();
        let Self::Num(number) = self else { return None };
        jaq_json::Val::Num(number.clone()).as_f64()
    }

    fn is_utf8_str(&self) -> bool {
        matches!(self, Str(_))
    }

    fn as_bytes(&self) -> Option<&[u8]> {
        let Str(text) = self else { return None };
        meter::spend_bytes(text.len());
        Some(text)
    }

    fn as_sub_str(&self, part: &[u8]) -> Self {
        match self {
            Str(text) => Str(text.share(part)),
            _ => Self::text(part),
        }
    }

    fn from_utf8_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self::text(String::from_utf8_lossy(bytes.as_ref()).as_bytes())
    }
}
