//! Graphs of gates over secret-shared vectors, and the circuits built from them.
//!
//! A whole query becomes one [`Graph`]. Each node is a vector with a public number of rows: a *plane* of boolean shares
//! ([`Bit`]), a column of arithmetic shares ([`Num`]), or a secret permutation ([`Permutation`]). Circuits are
//! bit-sliced: a plane holds one bit of every row, so one gate works on all rows at once.
//!
//! The builder folds constants and keeps one copy of each node (hash-consing). So a query's common subexpressions are
//! shared with no rule for it, and a circuit over constants is its own plaintext evaluator. Nodes that no output needs
//! never run.
//!
//! Nodes are numbered in the order in which they are made, and a plan and its digest depend on those numbers.
//!
//! [`Int`] is an integer of exactly the width that its range needs, and [`Text`] is a string of hidden length.

pub mod calendar;
mod graph;
mod int;
pub mod math;
mod noise;
mod scan;
mod text;

pub use graph::{
    Bit, Fingerprint, Graph, Input, InputVector, Kind, LeadingRows, Node, NodeId, Nodes, Num, Op, OwnerOrder,
    Permutation, Vector,
};
pub use int::{Int, Quotient, WeightedSum};
pub use noise::NoiseScale;
pub use text::{Moment, MomentFormat, Regex, Text};
