//! jq expressions and templates, run so that no message can take the server down.
//!
//! jaq compiles and interprets. The values it works on are ours, because only the value type sees
//! every allocation, comparison and level of nesting, and so can hold them to the [`Limits`].

mod builtins;
mod decode;
mod diff;
mod expression;
mod heavy;
mod library;
mod meter;
mod plan;
mod program;
mod redaction;
mod regex;
mod template;
#[cfg(test)]
mod tests;
mod value;

pub use decode::{DecodeError, Decoder, QUICK_BYTES, decode, decode_and_keep, unescaped};
pub use diff::{Difference, diff};
pub use expression::Expression;
pub use heavy::Share;
pub use meter::Limits;
pub use program::Program;
pub use redaction::{Path, Redaction};
pub use template::{Piece, Template};
