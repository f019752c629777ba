//! From a graph of gates to the steps that a party takes, with their exact cost.
//!
//! Gates run on the main lane, a layer a round. Sorts, permutations and conversions take several rounds, so they start
//! on lanes of their own as soon as they can, and the main lane goes on. Local nodes are computed as late as memory
//! gains by it, and every value is freed after its last reader.
//!
//! A program that needs more memory than the parties have also gets a [`BlockPlan`], which takes the same batches in
//! another order, and a chunk of rows at a time.

mod batch;
mod block_cost;
mod block_plan;
mod instruction;
mod lanes;
mod liveness;
mod memory;
mod pipeline;
mod program;
mod spread;
mod stored_view;
mod timeline;

pub use block_plan::{BlockPlan, BlockStep, BlockWork};
pub use instruction::{Batch, BatchKind, Ending, Instruction};
pub use pipeline::Pipeline;
pub use program::Program;
pub(crate) use program::schedule;
pub(crate) use spread::WorkerNeeds;
pub use stored_view::StoredView;
