//! An array or object of a message that is built only once an expression looks inside it.

use std::sync::OnceLock;

use super::{Text, Value, read};
use crate::expr::meter::{self, Charge};

/// Building a value takes about a step for this many bytes.
const BYTES_PER_STEP: usize = 4;

#[derive(Debug)]
pub struct Unread {
    /// Already checked.
    json: Text,
    /// Whether it has no space and no escape, and so is what writing it would give.
    compact: bool,
    pub depth: usize,
    _as_if_built: Charge,
    built: OnceLock<Value>,
}

impl Unread {
    /// `weight` is the memory that it will take once it is built.
    pub fn new(json: Text, compact: bool, depth: usize, weight: usize) -> Self {
        let mut charge = Charge::default();
        charge.add(weight);
        Self { json, compact, depth, _as_if_built: charge, built: OnceLock::new() }
    }

    fn value(&self) -> &Value {
        if self.built.get().is_none() {
            meter::spend(self.json.len() / BYTES_PER_STEP);
        }
        let build = || read::parse(&self.json, usize::MAX).unwrap_or_default();
        self.built.get_or_init(|| meter::aside(build))
    }
}

/// An array or object, which may stand for one that is unread.
pub trait Container: Clone {
    fn standing_for(unread: Unread) -> Self;

    fn unread(&self) -> Option<&Unread>;

    fn inside(value: &Value) -> Option<&Self>;

    /// Its JSON, if that can be passed along as it is.
    fn verbatim(&self) -> Option<&[u8]> {
        self.unread().filter(|it| it.compact && it.built.get().is_none()).map(|it| &*it.json)
    }

    #[inline]
    fn built(&self) -> &Self {
        self.unread().and_then(|it| Self::inside(it.value())).unwrap_or(self)
    }

    /// To call before a change.
    #[inline]
    fn own(&mut self) {
        if self.unread().is_some() {
            *self = self.built().clone();
        }
    }
}
