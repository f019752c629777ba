//! The public shapes of secure operations, and what they cost.
//!
//! This is all that the planner and the protocols have in common. The planner describes a batch of work as an
//! [`Operation`], made of sizes alone. A protocol's [`CostModel`] rehearses its messages on a [`Cost`], and a
//! [`Network`] turns the tally into seconds.

mod cost;
mod network;
mod padding;
mod shape;

pub use cost::Cost;
pub use network::Network;
pub use padding::padded_rows;
pub use shape::{Conversion, Gate, Keep, Operation, Pattern, Route, SortAlgorithm, SortShape, Ties, bits_for};

/// The widest ring of arithmetic shares, in bits.
pub const MAX_RING_BITS: u32 = 256;

/// The ring in which owners share the arithmetic form of a number, in bits.
pub const INPUT_RING_BITS: u32 = 128;

/// The most rows in one vector: permutations hold 32-bit positions.
pub const MAX_ROWS: usize = u32::MAX as usize;

/// What one protocol sends and computes for each operation.
pub trait CostModel: Send + Sync {
    /// How many members send while a query runs: the computing parties, then the dealer if there is one.
    fn senders(&self) -> usize;

    /// How many components of each share a party holds.
    fn components(&self) -> usize;

    /// Into how many boolean-shared summands [`Operation::ArithmeticToBits`] splits a number.
    fn summands(&self) -> usize;

    /// Whether operations should run side by side, each on a lane that is opened for it.
    fn has_cheap_forks(&self) -> bool {
        true
    }

    /// Adds the operation's messages and work to `tally`. Exact, except that quicksort is charged its mean.
    fn charge(&self, operation: &Operation, tally: &mut Cost);

    /// The cost of one operation on its own.
    fn price(&self, operation: &Operation) -> Cost {
        let mut tally = Cost::new(self.senders());
        self.charge(operation, &mut tally);
        tally
    }
}
