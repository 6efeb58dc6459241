//! The processors that a config file can name.

mod filter;
mod set;
mod transform;

pub use filter::Filter;
pub use set::{Set, Target};
pub use transform::Transform;
