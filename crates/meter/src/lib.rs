//! Counts the work and the memory of planning on one thread, and stops it at a bound.
//!
//! Code that runs inside [`measure`] calls [`spend`] wherever its work grows with its input. A step is a count and not
//! a time, so every member stops the same queries. Outside [`measure`], nothing is ever stopped.
//!
//! Most of the work is in operations that cannot fail, such as making a gate or walking an expression. So a stop
//! unwinds the stack up to [`measure`]. It is no panic, and prints nothing. Measured code must keep no state that
//! outlives a stop half changed, and must not spend in a destructor.

mod account;
mod allocator;
mod bounds;
mod meter;
#[cfg(test)]
mod tests;

pub use allocator::CountingAllocator;
pub use bounds::{Bounds, Stop, Usage};
pub use meter::{hold, hold_gates, measure, optional, spend};
