//! Strings that are cheap to make from a message and to clone.

use std::{ops::Deref, sync::Arc};

use bytes::Bytes;

use crate::expr::meter::Charge;

const INLINE_BYTES: usize = 22;

#[derive(Clone, Debug)]
pub enum Text {
    Inline(u8, [u8; INLINE_BYTES]),
    /// A start and end in a buffer, which the limits keep below 4 GiB.
    Shared(u32, u32, Arc<Buffer>),
}

#[derive(Debug)]
pub enum Buffer {
    Input(Bytes),
    Built(Vec<u8>, Charge),
}

impl Buffer {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Input(bytes) => bytes,
            Self::Built(bytes, _) => bytes,
        }
    }
}

impl Text {
    pub const EMPTY: Self = Self::Inline(0, [0; INLINE_BYTES]);

    pub fn copy(bytes: &[u8]) -> Self {
        Self::inline(bytes).unwrap_or_else(|| Self::build(bytes.len(), || bytes.to_vec()))
    }

    /// Charges for `length` bytes before `make` allocates them.
    pub fn build(length: usize, make: impl FnOnce() -> Vec<u8>) -> Self {
        let mut charge = Charge::default();
        charge.add(length);
        Self::Shared(0, length as u32, Arc::new(Buffer::Built(make(), charge)))
    }

    /// All of `bytes`, not copied.
    pub fn input(bytes: Bytes) -> Self {
        Self::Shared(0, bytes.len() as u32, Arc::new(Buffer::Input(bytes)))
    }

    fn inline(bytes: &[u8]) -> Option<Self> {
        let mut inline = [0; INLINE_BYTES];
        inline.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(Self::Inline(bytes.len() as u8, inline))
    }

    /// `part`, which is a slice of this text, without copying it.
    pub fn share(&self, part: &[u8]) -> Self {
        match self {
            Self::Shared(.., buffer) if part.len() > INLINE_BYTES => {
                let start = part.as_ptr().addr() - buffer.bytes().as_ptr().addr();
                Self::Shared(start as u32, (start + part.len()) as u32, buffer.clone())
            }
            _ => Self::copy(part),
        }
    }

    /// Appends in place where it can, so that joining many strings stays linear.
    pub fn append(&mut self, more: &[u8]) {
        if let Self::Shared(_, end, buffer) = self
            && let Some(Buffer::Built(bytes, charge)) = Arc::get_mut(buffer)
            && bytes.len() == *end as usize
        {
            charge.add(more.len());
            bytes.extend_from_slice(more);
            *end = bytes.len() as u32;
        } else {
            *self = Self::build(self.len() + more.len(), || [self, more].concat());
        }
    }

    /// The byte offset of each character.
    pub fn char_starts(&self) -> impl Iterator<Item = usize> {
        crate::expr::meter::spend_bytes(self.len());
        self.iter().enumerate().filter(|(_, byte)| **byte & 0xc0 != 0x80).map(|(start, _)| start)
    }
}

impl Deref for Text {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Self::Shared(start, end, buffer) => &buffer.bytes()[*start as usize..*end as usize],
        }
    }
}

impl PartialEq for Text {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            // The padding is zeros, and a fixed size compares without a call.
            (Self::Inline(a, left), Self::Inline(b, right)) => a == b && left == right,
            _ => **self == **other,
        }
    }
}

impl Eq for Text {}

impl std::hash::Hash for Text {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write(self);
    }
}
