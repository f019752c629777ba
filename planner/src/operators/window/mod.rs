//! Window functions: a sort, a segmented scan within each partition, and the way back to the rows' own places.

mod calls;
mod segments;
mod value_range;

pub use calls::window_operator;
