//! The steps of a program.

use std::ops::Range;

use orq_circuit::NodeId;
use orq_cost::Cost;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Instruction {
    /// Computes a node that needs no message, or reads it from the store.
    Local(NodeId),
    /// Runs a batch on the main lane.
    Run(usize),
    /// Starts batches on lanes of their own.
    Start(Range<usize>),
    /// Waits for a started batch.
    Finish(usize),
    Free(NodeId),
}

/// Which call of the protocol a batch is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BatchKind {
    Gates,
    Convert,
    ArithmeticToBits,
    /// All nodes of the batch apply one permutation by one route.
    ApplyPermutation,
    Sort,
    CoinToss,
    SecretSeed,
}

/// Nodes that do not depend on each other and share their messages.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub kind: BatchKind,
    pub nodes: Vec<NodeId>,
    /// The cost of the batch alone, with clocks that start at zero.
    pub cost: Cost,
}

/// What becomes of a program's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ending {
    /// They go to the analyst.
    Deliver,
    /// They are opened to the parties, as a constraint's verdict.
    Verdict,
    /// There are none: the program only builds permutations to keep.
    Store,
}
