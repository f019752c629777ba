//! Aggregate functions as associative operations, which groupings, joins and windows share.

mod distinct;
mod partial;
mod reduction;

pub use distinct::without_distinct;
pub use partial::{Combine, Partial};
pub use reduction::Reduction;
