//! From a graph of gates to the steps that a party takes, with their exact cost.
//!
//! Gates run on the main lane, a layer a round. Sorts, permutations and conversions take several rounds, so they start
//! on lanes of their own as soon as they can, and the main lane goes on. Local nodes are computed as late as memory
//! gains by it, and every value is freed after its last reader.

mod batch;
mod instruction;
mod lanes;
mod liveness;
mod memory;
mod program;
mod timeline;

pub use instruction::{Batch, BatchKind, Ending, Instruction};
pub use program::Program;
pub(crate) use program::schedule;
