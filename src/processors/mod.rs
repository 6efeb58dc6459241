//! The processors that a config file can name.

mod filter;
pub mod lookup;
mod set;
mod transform;
mod validate;

pub use filter::Filter;
pub use set::{Set, Target};
pub use transform::Transform;
pub use validate::Validate;
