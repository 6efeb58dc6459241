//! Arrays and objects that charge for their memory and refuse to nest without end.

use std::{collections::HashMap, ops::Deref, sync::Arc};

use super::{
    Text, Value,
    unread::{Container, Unread},
};
use crate::expr::meter::{self, Charge, Exceeded};

/// Up to this many keys, a scan beats a hash table.
const MAX_SCANNED_KEYS: usize = 32;
/// What a container costs its parent besides its slot: its allocation and reference counts.
pub const CONTAINER_BYTES: usize = 96;

#[derive(Clone, Debug, Default)]
struct Weight {
    inner_depth: usize,
    charge: Charge,
}

impl Weight {
    fn of(unread: &Unread) -> Self {
        Self { inner_depth: unread.depth - 1, ..Self::default() }
    }

    #[inline]
    fn hold(&mut self, value: &Value, slot_bytes: usize) {
        let depth = value.depth();
        self.charge.add(if depth > 0 { slot_bytes + CONTAINER_BYTES } else { slot_bytes });
        self.deepen(depth);
    }

    #[inline]
    fn deepen(&mut self, depth: usize) {
        if depth > self.inner_depth {
            // Builtins wrap values for a moment; the limit itself applies to the result.
            if depth > 2 * meter::limits().depth {
                Exceeded::Depth.raise();
            }
            self.inner_depth = depth;
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Array {
    weight: Weight,
    items: Vec<Value>,
    /// Stands in for the items.
    unread: Option<Arc<Unread>>,
}

impl Container for Array {
    fn standing_for(unread: Unread) -> Self {
        Self { weight: Weight::of(&unread), unread: Some(unread.into()), ..Self::default() }
    }

    fn unread(&self) -> Option<&Unread> {
        self.unread.as_deref()
    }

    fn inside(value: &Value) -> Option<&Self> {
        if let Value::Arr(it) = value { Some(it) } else { None }
    }
}

impl Array {
    pub fn depth(&self) -> usize {
        self.weight.inner_depth + 1
    }

    pub fn push(&mut self, value: Value) {
        self.own();
        self.weight.hold(&value, size_of::<Value>());
        self.items.push(value);
    }

    /// Leaves null in the item's place.
    pub fn take(&mut self, position: usize) -> Value {
        self.own();
        self.items.get_mut(position).map(std::mem::take).unwrap_or_default()
    }

    /// Pads with null up to `position`, as jq does.
    pub fn set(&mut self, position: usize, value: Value) {
        self.own();
        while self.items.len() <= position {
            self.push(Value::Null);
        }
        self.weight.deepen(value.depth());
        self.items[position] = value;
    }

    pub fn remove(&mut self, position: usize) {
        self.own();
        if position < self.items.len() {
            meter::spend_bytes(self.items.len() - position);
            self.items.remove(position);
        }
    }
}

impl Deref for Array {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.built().items
    }
}

/// Keys stay in the order they were first set.
#[derive(Clone, Debug, Default)]
pub struct Object {
    weight: Weight,
    entries: Vec<(Text, Value)>,
    #[expect(clippy::box_collection, reason = "few objects have one, and all pay for its size")]
    positions: Option<Box<HashMap<Text, usize>>>,
    /// Stands in for the entries.
    unread: Option<Arc<Unread>>,
}

impl Container for Object {
    fn standing_for(unread: Unread) -> Self {
        Self { weight: Weight::of(&unread), unread: Some(unread.into()), ..Self::default() }
    }

    fn unread(&self) -> Option<&Unread> {
        self.unread.as_deref()
    }

    fn inside(value: &Value) -> Option<&Self> {
        if let Value::Obj(it) = value { Some(it) } else { None }
    }
}

impl Object {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { entries: Vec::with_capacity(capacity), ..Self::default() }
    }

    pub fn depth(&self) -> usize {
        self.weight.inner_depth + 1
    }

    #[inline]
    fn position(&self, key: &Text) -> Option<usize> {
        meter::spend_bytes(key.len());
        match &self.positions {
            Some(positions) => positions.get(key).copied(),
            None => self.entries.iter().position(|(other, _)| other == key),
        }
    }

    pub fn get(&self, key: &Text) -> Option<&Value> {
        let built = self.built();
        built.position(key).map(|position| &built.entries[position].1)
    }

    /// Leaves null in the value's place.
    pub fn take(&mut self, key: &Text) -> Value {
        self.own();
        let position = self.position(key);
        position.map(|position| std::mem::take(&mut self.entries[position].1)).unwrap_or_default()
    }

    pub fn insert(&mut self, key: Text, value: Value) {
        self.own();
        if let Some(position) = self.position(&key) {
            self.weight.deepen(value.depth());
            self.entries[position].1 = value;
            return;
        }
        if self.positions.is_none() && self.entries.len() == MAX_SCANNED_KEYS {
            let keys = self.entries.iter().map(|(key, _)| key.clone());
            self.positions = Some(Box::new(keys.zip(0..).collect()));
        }
        if let Some(positions) = &mut self.positions {
            self.weight.charge.add(size_of::<(Text, usize)>());
            positions.insert(key.clone(), self.entries.len());
        }
        self.weight.hold(&value, size_of::<(Text, Value)>());
        self.entries.push((key, value));
    }

    pub fn remove(&mut self, key: &Text) {
        self.own();
        let Some(removed) = self.position(key) else { return };
        meter::spend(self.entries.len() / 4);
        self.entries.remove(removed);
        if let Some(positions) = &mut self.positions {
            positions.remove(key);
            positions.values_mut().filter(|it| **it > removed).for_each(|later| *later -= 1);
        }
    }
}

impl Deref for Object {
    type Target = [(Text, Value)];

    fn deref(&self) -> &[(Text, Value)] {
        &self.built().entries
    }
}
