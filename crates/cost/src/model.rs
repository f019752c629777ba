//! The interface through which the planner asks a protocol what an operation costs.

use crate::cost::Cost;
use crate::shape::Operation;

/// What one protocol sends and computes for each operation.
pub trait CostModel: Send + Sync {
    /// Returns how many members send while a query runs: the computing parties, then the dealer if there is one.
    fn senders(&self) -> usize;

    /// Returns how many components of each share a party holds.
    fn components(&self) -> usize;

    /// Returns into how many boolean-shared summands [`Operation::ArithmeticToBits`] splits a number.
    fn summands(&self) -> usize;

    /// Returns whether operations should run side by side, each on a lane that is opened for it.
    fn has_cheap_forks(&self) -> bool {
        true
    }

    /// Returns whether a permutation can be applied a block at a time.
    fn permutes_in_blocks(&self) -> bool {
        false
    }

    /// Returns whether the protocol can sort by [`SortAlgorithm::Digits`](crate::SortAlgorithm::Digits).
    fn compares_digits(&self) -> bool {
        false
    }

    /// Adds the operation's messages and work to `cost`. The count is exact, except that quicksort is charged its mean.
    fn charge(&self, operation: &Operation, cost: &mut Cost);

    /// Returns the cost of one operation on its own.
    fn price(&self, operation: &Operation) -> Cost {
        let mut cost = Cost::new(self.senders());
        self.charge(operation, &mut cost);
        cost
    }
}
