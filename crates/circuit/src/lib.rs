//! Graphs of gates over secret vectors, and the circuits built from them.
//!
//! A whole query becomes one [`Graph`]. Each node is a vector with a public number of rows: a plane of bits
//! ([`Bit`]), a column of numbers in a ring ([`Num`]), or a secret permutation ([`Permutation`]). Building a node folds
//! constants and returns the existing node if there is an equal one, so common parts of a query are shared with no
//! rule for it, and a circuit over constants is its own plain evaluator. Nodes that no output needs never run.
//!
//! [`Int`] is an integer of exactly the width that its range needs.

pub mod calendar;
mod graph;
mod int;
pub mod math;
mod text;

pub use graph::{Bit, Fingerprint, Graph, Input, InputVector, Kind, Node, NodeId, Nodes, Num, Op, Permutation, Vector};
pub use int::{Int, Quotient, WeightedSum};
pub use text::Text;
